"""Several batches as one. Each may be in another process, so all are told before any is heard."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any, Protocol

import numpy as np

from envs.adapters.spaces import SeatCodec
from envs.game import Batch, View
from protocols.arrays import Array, Bools, Bytes, Floats, Ints, Seeds
from protocols.specs import GameSpec


class Part(Protocol):
    def tell(self, function: Callable[..., Any], *args: object) -> None:
        """Begin `function(batch, *args)`."""

    def hear(self) -> Any:
        """Its result."""

    def close(self) -> None: ...


class Local:
    """A part in this process."""

    def __init__(self, batch: Batch) -> None:
        self.batch = batch

    def tell(self, function: Callable[..., Any], *args: object) -> None:
        self._result = function(self.batch, *args)

    def hear(self) -> Any:
        return self._result

    def close(self) -> None:
        self.batch.close()


class JoinedBatch(Batch):
    """Game b is number b % `size` of part b // `size`."""

    def __init__(
        self,
        spec: GameSpec,
        codecs: Sequence[SeatCodec],
        parts: Sequence[Part],
        size: int,
        width: int,
    ) -> None:
        super().__init__(spec, width)
        self.codecs, self.parts, self.size = codecs, parts, size
        self.reset_part = reset_part

    def reset(self, games: Ints, seeds: Seeds) -> None:
        for number in (numbers := set((games // self.size).tolist())):
            own = games // self.size == number
            place = self._place(number)
            flags = self.view.turn[:, place], self.view.learning[:, place]
            self.parts[number].tell(self.reset_part, *flags, games[own] % self.size, seeds[own])
        self._gather(games, numbers)

    def step(self) -> None:
        games = np.flatnonzero(self.view.turn.any(0))
        for number in (numbers := set((games // self.size).tolist())):
            place = self._place(number)
            self.parts[number].tell(_step, self.view.turn[:, place], self.view.action[:, place])
        self._gather(games, numbers)

    def ask(self, game: int, function: Callable[..., Any], *args: object) -> Any:
        """`function(batch, *args)` of the part that holds `game`."""
        part = self.parts[game // self.size]
        part.tell(function, *args)
        return part.hear()

    def raw_observation(self, seat: int, game: int) -> tuple[Any, Mapping[str, Any]]:
        seen, info = self.ask(game, _call, "raw_observation", seat, game % self.size)
        return seen, info

    def render(self, game: int) -> Bytes:
        return np.asarray(self.ask(game, _call, "render", game % self.size))

    def close(self) -> None:
        with ExitStack() as stack:
            for part in self.parts:
                stack.callback(part.close)

    def _place(self, number: int) -> slice:
        return slice(number * self.size, (number + 1) * self.size)

    def _gather(self, games: Ints, numbers: set[int]) -> None:
        for number in numbers:
            own = games[games // self.size == number]
            reward, *arrays = (array[:, own % self.size] for array in self.parts[number].hear())
            self.view.reward[:, own] += reward
            for ours, theirs in zip(_outputs(self.view), arrays, strict=True):
                ours[:, own] = theirs


def _outputs(view: View) -> tuple[Array, ...]:
    """Each with the games along its second axis."""
    endings = view.truncated, view.over[None], view.incomplete[None], view.statistics.T
    return view.rows, view.turn, view.legal, *endings


def reset_part(
    batch: Batch, turn: Bools, learning: Bools, games: Ints, seeds: Seeds
) -> tuple[Array, ...]:
    _follow(batch.view, turn)
    batch.view.learning[:, : turn.shape[1]] = learning
    batch.reset(games, seeds)
    return batch.view.reward, *_outputs(batch.view)


def _step(batch: Batch, turn: Bools, action: Floats) -> tuple[Array, ...]:
    _follow(batch.view, turn)
    batch.view.action[:, : turn.shape[1]] = action
    batch.step()
    return batch.view.reward, *_outputs(batch.view)


def _follow(view: View, turn: Bools) -> None:
    """The loop abandons a game by taking its turns away. The last part may have games to spare."""
    view.turn[:, : turn.shape[1]] = turn
    view.reward.fill(0)


def _call(batch: Batch, method: str, *args: object) -> Any:
    return getattr(batch, method)(*args)
