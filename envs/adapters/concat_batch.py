"""Several batches as one.

Each may be in another process, so work is submitted to all of them before any result is awaited.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any, Protocol

import numpy as np

from sparring.envs.game import Batch, View
from sparring.envs.spaces.codec import SeatCodec
from sparring.protocols.arrays import Array, Bools, Bytes, Floats, Ints, Seeds
from sparring.protocols.specs import GameSpec


class SubBatch(Protocol):
    def submit(self, function: Callable[..., Any], *args: object) -> None:
        """Start `function(batch, *args)`."""

    def result(self) -> Any:
        """Wait for the submitted call, and return its result."""

    def close(self) -> None: ...


class LocalSubBatch:
    """A sub-batch in this process."""

    def __init__(self, batch: Batch) -> None:
        self.batch = batch

    def submit(self, function: Callable[..., Any], *args: object) -> None:
        self._result = function(self.batch, *args)

    def result(self) -> Any:
        return self._result

    def close(self) -> None:
        self.batch.close()


class ConcatBatch(Batch):
    """Game b is number b % `size` of part b // `size`."""

    def __init__(
        self,
        spec: GameSpec,
        codecs: Sequence[SeatCodec],
        parts: Sequence[SubBatch],
        size: int,
        width: int,
    ) -> None:
        super().__init__(spec, width)
        self.codecs, self.parts, self.size = codecs, parts, size
        self.reset_part = reset_part

    def reset(self, games: Ints, seeds: Seeds) -> None:
        for number in (numbers := set((games // self.size).tolist())):
            own = games // self.size == number
            place = self._columns(number)
            flags = self.view.turn[:, place], self.view.learning[:, place]
            self.parts[number].submit(self.reset_part, *flags, games[own] % self.size, seeds[own])
        self._gather(games, numbers)

    def step(self) -> None:
        games = np.flatnonzero(self.view.turn.any(0))
        for number in (numbers := set((games // self.size).tolist())):
            place = self._columns(number)
            self.parts[number].submit(
                _step_part, self.view.turn[:, place], self.view.action[:, place]
            )
        self._gather(games, numbers)

    def call(self, game: int, function: Callable[..., Any], *args: object) -> Any:
        """Return `function(batch, *args)` for the sub-batch that holds `game`."""
        part = self.parts[game // self.size]
        part.submit(function, *args)
        return part.result()

    def raw_observation(self, seat: int, game: int) -> tuple[Any, Mapping[str, Any]]:
        observation, info = self.call(game, _call_method, "raw_observation", seat, game % self.size)
        return observation, info

    def put_bots_action(self, seat: int, game: int, action: Any) -> bool:
        super().put_bots_action(seat, game, action)
        if not self.spec.seats[seat].action.reals:
            return True
        return bool(
            self.call(game, _call_method, "put_bots_action", seat, game % self.size, action)
        )

    def render(self, game: int) -> Bytes:
        return np.asarray(self.call(game, _call_method, "render", game % self.size))

    def close(self) -> None:
        with ExitStack() as stack:
            for part in self.parts:
                stack.callback(part.close)

    def _columns(self, number: int) -> slice:
        return slice(number * self.size, (number + 1) * self.size)

    def _gather(self, games: Ints, numbers: set[int]) -> None:
        """Copy the results for `games` from the parts with these `numbers` to the view."""
        for number in numbers:
            own = games[games // self.size == number]
            reward, *arrays = (array[:, own % self.size] for array in self.parts[number].result())
            self.view.reward[:, own] += reward
            for ours, theirs in zip(_outputs(self.view), arrays, strict=True):
                ours[:, own] = theirs


def _outputs(view: View) -> tuple[Array, ...]:
    """Return the arrays that a game writes, each with the games along its second axis."""
    endings = view.truncated, view.over[None], view.incomplete[None], view.statistics.T
    return view.rows, view.turn, view.legal, *endings


def reset_part(
    batch: Batch, turn: Bools, learning: Bools, games: Ints, seeds: Seeds
) -> tuple[Array, ...]:
    _prepare_part(batch.view, turn)
    batch.view.learning[:, : turn.shape[1]] = learning
    batch.reset(games, seeds)
    return batch.view.reward, *_outputs(batch.view)


def _step_part(batch: Batch, turn: Bools, action: Floats) -> tuple[Array, ...]:
    _prepare_part(batch.view, turn)
    batch.view.action[:, : turn.shape[1]] = action
    batch.step()
    return batch.view.reward, *_outputs(batch.view)


def _prepare_part(view: View, turn: Bools) -> None:
    """Copy the turns [S, b] to a part, since the play loop abandons a game by clearing them.

    The last part may hold more than b games, which stay unused.
    """
    view.turn[:, : turn.shape[1]] = turn
    view.reward.fill(0)


def _call_method(batch: Batch, method: str, *args: object) -> Any:
    return getattr(batch, method)(*args)
