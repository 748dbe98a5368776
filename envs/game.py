"""The batched game interface: all that the play loop knows of any game."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from protocols.arrays import Array, Bytes, Doubles, Floats, Ints, Seeds
from protocols.errors import InputError
from protocols.specs import GameSpec, ObservationSpec

if TYPE_CHECKING:
    from envs.adapters.spaces import SeatCodec

Chances = Callable[[Floats], Doubles]  # from observations [N, O] to each option's chance [N, L]


class Scene(NamedTuple):
    text: str  # an observation in words
    moves: tuple[str, ...] = ()  # by action, if it is the seat's turn


class View:
    """The buffers through which B games of S seats talk to the play loop.

    They are allocated once and written in place. Seats with smaller spaces use the start of
    their rows.
    """

    def __init__(self, spec: GameSpec, width: int) -> None:
        shape = (len(spec.seats), width)
        nbytes = max(seat.observation.nbytes for seat in spec.seats)
        options = max(seat.action.options for seat in spec.seats)
        action_size = max(seat.action.size for seat in spec.seats)

        # Written by the game.
        self.rows = np.zeros((*shape, -(-nbytes // 4) * 4), np.uint8)  # bytes; see `obs`
        self.turn = np.zeros(shape, bool)  # [S, B] must act now; never a scripted seat
        self.legal = np.ones((*shape, options), bool)  # [S, B, L] for the seats whose turn it is
        self.reward = np.zeros(shape)  # [S, B] the game adds; the loop takes it and zeroes it
        self.over = np.zeros(width, bool)  # [B] the episode has ended for every seat
        self.truncated = np.zeros(shape, bool)  # [S, B] once over: cut short, not terminated
        self.incomplete = np.zeros(width, bool)  # [B] once over: stopped by the step cap
        self.statistics = np.zeros((width, len(spec.statistics)))  # [B, K] once over
        self.order = np.tile(np.arange(shape[0]), (width, 1))  # [B, S] seat shown in each place

        # Written by the loop for the seats whose turn it is, and by the game for scripted ones.
        self.action = np.zeros((*shape, action_size), np.float32)  # [S, B, A]
        self.moved = np.zeros(shape, bool)  # [S, B] acted in the last step; the loop clears it

        # Written by the loop before a reset.
        self.scripted = np.zeros(shape, bool)  # [S, B] the game plays this seat itself
        self.script = np.zeros((*shape, spec.script_size))  # [S, B, P] from `Game.script`
        self.learning = np.ones(shape, bool)  # [S, B] whose figures count in `statistics`

    def obs(self, spec: ObservationSpec) -> Array:
        """[S, B, O] as seats of this spec read it.

        A row is valid on its seat's turn. Once the game is over it is the seat's terminal
        observation, even if that seat ended earlier than the others.
        """
        return self.rows[..., : spec.nbytes].view(spec.dtype)


class Batch(ABC):
    """Games that are stepped together. One that is neither over nor unstarted has a turn."""

    def __init__(self, spec: GameSpec, width: int) -> None:
        self.spec, self.view = spec, View(spec, width)
        self.obs = self.view.obs(spec.seats[0].observation)  # [S, B, O] of seats like the first

    @cached_property
    def codecs(self) -> Sequence["SeatCodec"]:
        from envs.adapters.spaces import plain_codec  # Training has no need of Gymnasium.

        return list(map(plain_codec, self.spec.seats))

    def begin_trial(self, games: Ints, seeds: Seeds) -> None:  # noqa: B027
        """Forget or redraw whatever lasts for a trial. Comes before the trial's first reset."""

    @abstractmethod
    def reset(self, games: Ints, seeds: Seeds) -> None:
        """Start an episode in each of `games`. All of its randomness follows from its seed."""

    @abstractmethod
    def step(self) -> None:
        """In each game that has a turn, play `view.action`, then the scripted seats' moves.

        Afterwards each of them has a turn again, or is over and has none.
        """

    def world(self, games: Ints) -> Floats:
        """[N, Game.world_size] the whole state of `games`, ended or not. Only critics read it."""
        return np.zeros((len(games), 0), np.float32)

    def render(self, game: int) -> Bytes:
        """A picture [height, width, 3] of the whole state."""
        raise InputError(f"{self.spec.name} draws no pictures.")

    def raw_observation(self, seat: int, game: int) -> tuple[Any, Mapping[str, Any]]:
        """The seat's observation and info, as the game's PettingZoo form gives them."""
        return self.view.obs(self.spec.seats[seat].observation)[seat, game].copy(), {}

    def put_raw_action(self, seat: int, game: int, action: Any) -> None:
        """Write an action of the game's own space to the view; ValueError if it is illegal."""
        row = self.codecs[seat].encode(action)
        first_flag = 0
        for count, index in zip(self.spec.seats[seat].action.choices, row.tolist(), strict=False):
            if not self.view.legal[seat, game, first_flag + int(index)]:
                raise ValueError(f"{action!r} is not legal now, by the action mask")
            first_flag += count
        self.view.action[seat, game, : len(row)] = row

    def close(self) -> None:  # noqa: B027
        """Release what the games hold."""


class Game(ABC):
    """A game's rules and options. Cheap to keep: the state lives in its batches."""

    spec: GameSpec
    cheap = True  # whether a step costs so little that wide batches pay
    score: str | None = None  # the statistic that says how well an episode went, if not its return
    world_size = 0  # floats in `Batch.world`; at 0, a central critic reads all seats' observations
    action_names: tuple[str, ...] = ()
    observation_range = (-math.inf, math.inf)
    scene: Callable[[Floats, int, bool], Scene] | None = None  # of observation, seat, and if over

    @abstractmethod
    def batch(
        self, width: int, *, reveal: bool = False, step_cap: int | None = None, render: bool = False
    ) -> Batch:
        """Make `width` games.

        With `reveal`, scripted seats get observations too. An episode in which a seat reaches
        `step_cap` steps is truncated and marked incomplete; games that always end may ignore it.
        """

    def codec(self, seat: str) -> "SeatCodec":
        """Converts between the seat's own spaces and the view's rows."""
        from envs.adapters.spaces import plain_codec

        spec = self.spec.seats[self.spec.seat_names.index(seat)]
        return plain_codec(spec, self.observation_range)

    @property
    def pools(self) -> Mapping[str, tuple[str, ...]]:
        """The game's own pools of SPECs, `train`, `validation` and `test`, if it has any."""
        return {}

    def script(self, text: str, seat: int) -> Doubles:
        """The numbers [P] with which the game's own opponent `text` plays `seat`.

        Equal numbers mean the same opponent, and so the same identification label.
        """
        raise InputError(f"{self.spec.name} has no opponents of its own, such as {text!r}.")

    def script_policy(self, text: str, seat: int) -> Chances | None:
        """How `text` chooses, if it replies unseen, and so has to take turns to be recorded."""
        return None

    def best_response(self, seat: int, members: Callable[[Floats], Floats]) -> float | None:
        """The most that `seat` can win against a player without history, if that is known.

        That is one of K members, drawn for each episode. `members` gives their chances [K, L].
        """
        return None

    def optimum(self, text: str) -> float | None:
        """The mean return of the best response to the game's own opponent `text`, if known."""
        return None

    @property
    def limits(self) -> Mapping[str, Mapping[str, float]]:
        """Known marks on the standard test pool, by figure and then by who reaches them."""
        return {}
