"""The batched game interface: all that the play loop knows of any game."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from sparring.envs.scene import Scene
from sparring.protocols.arrays import Array, Bytes, Doubles, Floats, Ints, Seeds
from sparring.protocols.errors import InputError
from sparring.protocols.specs import GameSpec, ObservationSpec

if TYPE_CHECKING:
    from sparring.envs.spaces.codec import SeatCodec

Chances = Callable[[Floats], Doubles]  # from observations [N, O] to probabilities [N, L]


class View:
    """The buffers through which B games of S seats talk to the play loop.

    They are allocated once and written in place. Seats with smaller spaces use the start of
    their rows.
    """

    def __init__(self, spec: GameSpec, width: int) -> None:
        self.seat_names, shape = spec.seat_names, (len(spec.seats), width)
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
        self.learning = np.ones(shape, bool)  # [S, B] whose metrics count in `statistics`

    def obs(self, spec: ObservationSpec) -> Array:
        """Return the rows [S, B, O] with the size and dtype of `spec`.

        A row is valid on its seat's turn. Once the game is over it is the seat's terminal
        observation, even if that seat ended earlier than the others.
        """
        return self.rows[..., : spec.nbytes].view(spec.dtype)


class Batch(ABC):
    """Games that are stepped together. In each game under way, some seat has a turn."""

    spiel_game: Any = None  # the `pyspiel.Game`, if it is one of OpenSpiel's

    def __init__(self, spec: GameSpec, width: int) -> None:
        self.spec, self.view = spec, View(spec, width)
        self.obs = self.view.obs(spec.seats[0].observation)  # [S, B, O] of seats like the first

    @cached_property
    def codecs(self) -> Sequence["SeatCodec"]:
        # Imported here, so that a built-in game trains without importing Gymnasium.
        from sparring.envs.spaces.codec import codec_from_spec

        return list(map(codec_from_spec, self.spec.seats))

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
        """Return the global state [N, Game.world_size] of `games`, ended or not, for a critic."""
        return np.zeros((len(games), 0), np.float32)

    def render(self, game: int) -> Bytes:
        """Draw the whole state as an image [height, width, 3]."""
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

    def put_bots_action(self, seat: int, game: int, action: Any) -> bool:
        """Like `put_raw_action`, but a continuous action may be beyond its bounds.

        The view gets it clipped. Returns whether that is also what the game gets.
        """
        try:
            self.put_raw_action(seat, game, action)
        except ValueError:
            self.put_raw_action(seat, game, self.codecs[seat].conform(action, clip=True))
        return True

    def raw_env(self, game: int) -> Any:
        """Return the user's own env that plays `game`, if there is one in this process."""
        return None

    def spiel_state(self, game: int) -> Any:
        """Return a copy of the `pyspiel.State` of `game`, if it is one of OpenSpiel's."""
        return None

    def close(self) -> None:  # noqa: B027
        """Release what the games hold."""


class Game(ABC):
    """A game's rules and options. Cheap to keep: the state lives in its batches."""

    spec: GameSpec
    cheap = True  # whether a step costs so little that wide batches are worthwhile
    needs_seat_flags = False  # whether seats that see the same may have to act differently
    score: str | None = None  # the statistic that says how well an episode went, if not its return
    world_size = 0  # floats in `Batch.world`; at 0, a central critic reads all seats' observations
    action_names: tuple[str, ...] = ()
    observation_range = (-math.inf, math.inf)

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
        from sparring.envs.spaces.codec import codec_from_spec

        spec = self.spec.seats[self.spec.seat_names.index(seat)]
        return codec_from_spec(spec, self.observation_range)

    def scene(self, observation: Any, seat: int) -> Scene | None:
        """Return how `sparring play` shows a `Batch.raw_observation` to the person in `seat`."""
        return None

    @property
    def notices(self) -> Sequence[str]:
        """Sentences for the start of a run, on where the game is not played just as it is given."""
        return ()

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
        """Return the opponent's policy, if its moves can only be recorded by giving it turns.

        That is so where the opponent replies within `step`, without an observation of its own.
        """
        return None

    def best_response(self, seat: int, members: Callable[[Floats], Floats]) -> float | None:
        """Return the value of the best response in `seat` to a memoryless mixture, if known.

        The opponent is one of K members, drawn for each episode. `members` maps an observation to
        their action probabilities [K, L].
        """
        return None

    def value(self, seat: int) -> float | None:
        """The mean return that `seat` can secure against any rival, if known."""
        return None

    def optimum(self, text: str) -> float | None:
        """The mean return of the best response to the game's own opponent `text`, if known."""
        return None

    @property
    def limits(self) -> Mapping[str, Mapping[str, float]]:
        """Known reference scores on the standard test pool, by metric and then by player."""
        return {}
