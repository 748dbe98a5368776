"""The base class of the suite's games, and the batch that plays any of them."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from sparring.envs.game import Batch
from sparring.envs.games import options
from sparring.envs.games.base import BuiltInGame
from sparring.envs.games.drawing import OTHER, OWN, Canvas
from sparring.envs.scene import Scene
from sparring.envs.suite.episode import NO_MOVE, Episode, one_hot
from sparring.envs.suite.reference_scores import ReferenceScores
from sparring.envs.suite.scenes import SCENES
from sparring.protocols.arrays import Array, Bools, Bytes, Doubles, Ints, Seeds
from sparring.protocols.errors import InputError
from sparring.protocols.specs import ActionSpec, GameSpec, ObservationSpec, SeatSpec

if TYPE_CHECKING:
    from sparring.envs.spaces.codec import SeatCodec

CANDIDATES = 30_000  # draws from the prior, of which the pools take the first that differ
DECIMALS = 4  # of a real trait in a pool
WIDTH, ROW_HEIGHT = 14, 1.8  # of the picture, in the canvas's units


class SuiteGame(BuiltInGame):
    """A small game whose rules are pure functions of a batch of episodes. The first seat learns.

    A subclass sets the attributes below and writes the four abstract methods. An opponent is a row
    of hidden numbers, its traits, which its SPEC lists. Several scripted seats split the row
    evenly.
    """

    seats: tuple[str, ...]
    actions: tuple[ActionSpec, ...]  # for each seat
    turns: tuple[tuple[int, ...], ...] = ((0, 1),)  # a round's turns, and who moves in each
    rounds = 1  # in an episode
    trial_length: int  # episodes
    masked = False  # whether `legal` ever forbids a move

    traits: tuple[range | tuple[float, float], ...]  # each one's integer values, or real bounds
    distinct = 0  # this many of the first traits must all differ
    train_pool_size: int
    eval_pool_size: int | None = 100  # None if opponents are so few that training meets them all

    def __init__(self, *, pool_seed: int = 1) -> None:
        self._pool_seed = options.seed("pool_seed", pool_seed)
        self.turn_based = len(self.turns) > 1
        blank = Episode(len(self.seats), 1, self.rounds, self.actions[0].size)
        [row] = np.column_stack(self.observe(blank, 0))
        # As in a user's game, flags are left as they are, and a row of numbers is normalised.
        seen = ObservationSpec(len(row), unscaled=() if row.dtype == bool else ((0, len(row)),))
        self.spec = GameSpec(
            f"suite/{type(self).__name__.lower()}",
            tuple(SeatSpec(n, seen, a) for n, a in zip(self.seats, self.actions, strict=True)),
            max_steps=self.rounds,
            script_size=len(self.traits) // (len(self.seats) - 1),
        )

    @abstractmethod
    def observe(self, episode: Episode, seat: int) -> Sequence[Array]:
        """Return the observation's parts, each [B] or [B, K]. All seats' must be of one size."""

    @abstractmethod
    def opponent(self, episode: Episode, seat: int, traits: Doubles) -> Array:
        """Return the moves, [B] or [B, A], of scripted opponents with traits [B, P]."""

    @abstractmethod
    def rewards(self, episode: Episode) -> Sequence[Array]:
        """Return each seat's reward [B] for the round whose moves have just been made."""

    @abstractmethod
    def compute_reference_scores(self, pool: Doubles) -> ReferenceScores:
        """Return the reference scores against opponents [N, traits] that are met equally often."""

    def legal(self, episode: Episode, seat: int) -> Bools:
        """Return the action mask [B, L]. Only a `masked` game is asked for it."""
        raise NotImplementedError

    def sample_traits(self, rng: np.random.RandomState, count: int) -> Doubles:
        """Draw opponents [count, traits] from the prior. They need not respect `distinct`."""
        columns = [
            rng.choice(trait, count) if isinstance(trait, range) else rng.uniform(*trait, count)
            for trait in self.traits
        ]
        return np.column_stack(columns).astype(float)

    def reference_scores(self, pool: Sequence[str]) -> ReferenceScores:
        """Return the reference scores against these SPECs, in a trial of `trial_length`."""
        return self.compute_reference_scores(np.array([self._parse_spec(text) for text in pool]))

    @cached_property
    def limits(self) -> Mapping[str, Mapping[str, float]]:
        scores = self.reference_scores(self.pools["test"])
        return {
            "reward": {"best without history": scores.blind, "Bayesian player": scores.bayesian}
        }

    @cached_property
    def pools(self) -> Mapping[str, tuple[str, ...]]:
        # `RandomState` never changes between NumPy's releases, so neither do the standard pools.
        rng = np.random.RandomState(self._pool_seed)
        rows = self.sample_traits(rng, CANDIDATES).round(DECIMALS)
        rows = rows[self._all_differ(rows)]
        rows = rows[np.sort(np.unique(rows, axis=0, return_index=True)[1])]
        if size := self.eval_pool_size:
            parts = np.split(rows, np.cumsum([size, size, self.train_pool_size]))[:3]
        else:
            parts = [np.unique(rows, axis=0)] * 3
        return {
            name: tuple(f"{self.spec.name}:{','.join(f'{x:g}' for x in row)}" for row in part)
            for name, part in zip(("test", "validation", "train"), parts, strict=True)
        }

    def script(self, text: str, seat: int) -> Doubles:
        if seat == 0:
            first = self.seats[0]
            raise InputError(f"{text} cannot play {first}. Let {first} be the seat that learns.")
        return np.asarray(self._parse_spec(text).reshape(-1, self.spec.script_size)[seat - 1])

    def batch(self, width: int, *, reveal: bool = False, **_: object) -> "SuiteBatch":
        return SuiteBatch(self, width, reveal)

    def scene(self, observation: Any, seat: int) -> Scene | None:
        describe = SCENES.get(self.spec.name)
        return describe and describe(
            observation["observation"] if self.masked else observation, seat
        )

    def codec(self, seat: str) -> "SeatCodec":
        from gymnasium import spaces  # Training has no need of Gymnasium.

        from sparring.envs.spaces.codec import SeatCodec
        from sparring.envs.spaces.masks import MASK_KEY

        plain = super().codec(seat)
        if not self.masked:
            return plain
        mask = spaces.Box(0, 1, (plain.spec.action.options,), np.int8)
        seen = spaces.Dict({"observation": plain.observation_space, MASK_KEY: mask})
        return SeatCodec(seat, seen, plain.action_space)

    def _parse_spec(self, text: str) -> Doubles:
        """Return the traits that an opponent's SPEC lists, or raise `InputError`."""
        try:
            row = np.array([float(field) for field in self.script_fields(text)])
        except ValueError:
            row = np.zeros(0)
        if len(row) != len(self.traits):
            raise self.script_error(text)
        for place, (value, trait) in enumerate(zip(row.tolist(), self.traits, strict=True), 1):
            name = f"Number {place} of {text}"
            if isinstance(trait, range):
                options.integer(name, int(value) if value % 1 == 0 else value, trait[0], trait[-1])
            else:
                options.number(name, value, *trait)
        if not self._all_differ(row[None])[0]:
            raise InputError(f"The first {self.distinct} numbers of {text} must all differ.")
        return row

    def _all_differ(self, rows: Doubles) -> Bools:
        return np.asarray(np.diff(np.sort(rows[:, : self.distinct])).all(1))


class SuiteBatch(Batch):
    """Plays the rules of any game of the suite, whichever of its seats are scripted."""

    def __init__(self, game: SuiteGame, width: int, reveal: bool) -> None:
        super().__init__(game.spec, width)
        self.game, self._reveal = game, reveal
        seats, _, action_size = self.view.action.shape
        self.episode = Episode(seats, width, game.rounds, action_size)
        self._continuous = game.spec.seats[0].action.reals > 0
        # [S, turns] whether the seat moves in each turn of a round
        self._movers = np.array([one_hot(np.array(t), seats).any(0) for t in game.turns]).T
        self._turn = np.zeros(width, np.int64)  # [B] within the round
        self._running = np.zeros(width, bool)  # [B]
        self._episodes_begun = np.zeros(width, np.int64)  # [B] episodes of this trial
        self._returns = np.zeros((seats, width))  # [S, B] for the picture

    def begin_trial(self, games: Ints, seeds: Seeds) -> None:
        self._episodes_begun[games] = 0

    def reset(self, games: Ints, seeds: Seeds) -> None:
        episode = self.episode
        episode.seed[games], episode.number[games] = seeds, self._episodes_begun[games]
        episode.round[games] = self._turn[games] = self._returns[:, games] = 0
        episode.action[:, games] = 0 if self._continuous else NO_MOVE
        episode.moves[:, games] = NO_MOVE
        self._episodes_begun[games] += 1
        self._running = np.asarray(self.view.turn.any(0))  # The loop may have abandoned some.
        self._running[games], self.view.over[games] = True, False
        self._play_scripted_turns()

    def step(self) -> None:
        self._running = np.asarray(self.view.turn.any(0))
        self._play_turn(self._running.copy())
        self._play_scripted_turns()

    def _seats_to_move(self) -> Bools:
        """Return which seats [S, B] move next, scripted or not."""
        return np.asarray(self._movers.take(self._turn, 1) & self._running)

    def _only_scripts_move(self) -> Bools:
        """Return the running games [B] in whose next turn only scripted seats move."""
        return np.asarray(self._running & ~(self._seats_to_move() & ~self.view.scripted).any(0))

    def _play_scripted_turns(self) -> None:
        """Play the turns in which only scripted seats move, then write the view."""
        view, game = self.view, self.game
        while (games := self._only_scripts_move()).any():
            self._play_turn(games)
        view.turn[:] = self._seats_to_move() & ~view.scripted
        for seat in range(len(view.turn)):
            if self._reveal or not view.scripted[seat].all():
                self.obs[seat] = np.column_stack(game.observe(self.episode, seat))
                if game.masked:
                    view.legal[seat] = game.legal(self.episode, seat)

    def _play_turn(self, games: Bools) -> None:
        """Play one turn in each game that `games` [B] marks, and reward a completed round."""
        view, episode, to_move = self.view, self.episode, self._seats_to_move() & games
        scripted = to_move & view.scripted
        for seat in np.flatnonzero(scripted.any(1)).tolist():
            moves = self.game.opponent(episode, seat, view.script[seat]).reshape(len(games), -1)
            np.copyto(view.action[seat], moves, where=scripted[seat, :, None])
        view.moved |= scripted
        action = view.action.clip(-1, 1) if self._continuous else view.action
        np.copyto(episode.action, action, where=to_move[..., None])
        seats, columns = np.nonzero(to_move)
        episode.moves[seats, columns, episode.round[columns]] = action[seats, columns, 0]

        self._turn += games
        complete = self._turn == len(self.game.turns)
        if complete.any():
            reward = np.where(complete, self.game.rewards(episode), 0)
            view.reward += reward
            self._returns += reward
            self._turn[complete] = 0
            episode.round += complete
            ended = complete & (episode.round == self.game.rounds)
            view.over |= ended
            self._running &= ~ended

    def raw_observation(self, seat: int, game: int) -> tuple[Any, Mapping[str, Any]]:
        seen, info = super().raw_observation(seat, game)
        if self.game.masked:
            seen = {"observation": seen, "action_mask": self.view.legal[seat, game].astype(np.int8)}
        return seen, info

    def render(self, game: int) -> Bytes:
        view, episode, names = self.view, self.episode, self.game.action_names
        rows = []
        for index, seat in enumerate(self.spec.seats):
            if self._continuous:
                moves = [f"{x:+.2f}" for x in episode.action[index, game] if episode.round[game]]
            else:
                made = [move for move in episode.moves[index, game] if move != NO_MOVE]
                moves = [names[move] if names else str(move) for move in made]
            traits = ", ".join(f"{x:g}" for x in view.script[index, game])
            who = f"{seat.name} ({traits})" if view.scripted[index, game] else seat.name
            rows.append((who, moves, float(self._returns[index, game])))
        return _draw_moves(f"{self.spec.name}, episode {episode.number[game] + 1}", rows)


def _draw_moves(title: str, seats: Sequence[tuple[str, Sequence[str], float]]) -> Bytes:
    """Draw an episode as a score sheet. `seats` holds each seat's occupant, moves and return."""
    canvas = Canvas(WIDTH, 1.2 + ROW_HEIGHT * len(seats), unit_px=40)
    canvas.text((WIDTH / 2, 0.5), title, 18)
    for index, (who, moves, total) in enumerate(seats):
        y, colour = 1.4 + ROW_HEIGHT * index, OTHER if index else OWN
        canvas.text((WIDTH / 2, y), f"{who}: {total:.3g}", 15, colour)
        for place, move in enumerate(moves):
            centre = WIDTH / 2 + 1.36 * (place - (len(moves) - 1) / 2), y + 0.75
            canvas.box(centre, (1.3, 0.7), "white", colour)
            canvas.text(centre, move, 10, colour)
    return canvas.picture()
