"""Measures a game by a little random play: the length of its episodes and the kind of its rewards.

Shapes: S seats, B games, N episodes or steps.
"""

import logging
import math
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from typing import Literal

import numpy as np

from sparring.actors.fleet.interface import PATIENCE_S
from sparring.actors.play.arena import Arena
from sparring.actors.play.network_player import NetworkPlayer
from sparring.actors.play.player_factory import PlayerFactory
from sparring.actors.workers.isolation import isolated
from sparring.envs.game import Game
from sparring.protocols.arrays import Bools, Doubles
from sparring.protocols.errors import UserCodeError
from sparring.protocols.messages import Episodes, Lineup, Occupant, Weights
from sparring.protocols.streams import Purpose, stream

MAX_EPISODES = 24  # In each copy of the game.
MAX_TICKS = 400  # A slow simulator should spend less time here than on its first update.
SLOW_NOTICE = f"The game is slow. It is being measured, for up to {MAX_TICKS} turns of random play."
BATCHED_COPIES = 32  # A batched game plays this many at once, so that even rare rewards are seen.
MIN_EPISODES = 5  # With fewer, the steps' rewards are used in place of the episodes' returns.
# Rewards are sparse if less than this share of the episodes, or of the steps, is unusual.
SPARSE_EPISODES, SPARSE_STEPS = 0.2, 0.005
MAX_SIDE_PAY = 0.1  # The deviation of two rivals' sum, as a part of each one's own.

Relation = Literal["alone", "team", "rivals", "mixed", "unknown"]


@dataclass(frozen=True)
class Measurements:
    """What random play showed. An episode's length counts the steps of the seat that made most."""

    mean_length: float
    longest: int | None  # None if no episode ended.
    fixed_length: bool  # Several episodes ended, all after the same number of steps.
    rewards_survival: bool  # Episodes will grow longer as the agent learns, as in CartPole.
    return_std: float
    relation: Relation  # How the seats' rewards relate; "unknown" if they never varied.
    opposed: bool  # Two seats are rivals, or nearly so, as when each step also costs a little.
    teams: tuple[tuple[int, ...], ...]  # The seats, grouped by rewards that rise and fall together.
    sparse: bool  # Random play hardly ever earns anything.
    takes_turns: bool  # No two seats ever move at once.
    dense: bool  # Seats that move together are rewarded at most of their steps.
    terminal_reward_only: bool  # As in a board game.
    # The median change from one step's reward to the next, as a part of the rewards' mean size.
    reward_drift: float


def play_at_random(game: Game, seats: list[int]) -> Measurements:
    """Measure the game. Only `seats` count for the relation, the sparsity and the turns."""
    episodes, rewards = _play(game, seats)
    enough_episodes = len(episodes.game) >= MIN_EPISODES
    earned = episodes.returns[:, seats] if enough_episodes else rewards.by_step()  # [N, S]
    sparse = _unusual_share(earned) < (SPARSE_EPISODES if enough_episodes else SPARSE_STEPS)
    # A team's returns differ if some seats end early, so equal rewards at each step count first.
    shared_reward = rewards.rewarded_joint_steps and not rewards.differ_among_seats
    lengths = np.maximum(episodes.length, 1)  # [N]
    any_ended = len(lengths) > 0
    return Measurements(
        mean_length=float(lengths.mean()) if any_ended else game.spec.max_steps or MAX_TICKS,
        longest=int(lengths.max()) if any_ended else None,
        fixed_length=len(lengths) > 1 and not np.ptp(lengths),
        rewards_survival=any_ended and _rewards_survival(episodes),
        return_std=(any_ended and float(episodes.returns.std(0).mean())) or 1.0,
        relation="team" if shared_reward else _relation(earned),
        opposed=len(seats) == 2 and not shared_reward and _are_opposed(earned),
        teams=_teams(earned, seats),
        sparse=sparse,
        takes_turns=len(seats) > 1 and not rewards.simultaneous,
        dense=2 * rewards.rewarded_joint_steps > rewards.joint_steps and not sparse,
        terminal_reward_only=bool(episodes.returns.any()) and not rewards.before_the_end,
        reward_drift=rewards.drift(),
    )


class _RewardLog:
    """Watches an arena, and records the rewards of some of its seats step by step."""

    def __init__(self, arena: Arena, seats: list[int]) -> None:
        self.view, self.steps, self.seats = arena.view, arena.steps, seats
        self.simultaneous = self.differ_among_seats = self.before_the_end = False
        self.joint_steps = self.rewarded_joint_steps = 0  # Steps that several seats made at once.
        self._rewards = [np.zeros((0, len(seats)))]
        self._latest = np.zeros_like(self.view.reward[seats])  # [S, B]
        self._pairs = [np.zeros((2, 0))]  # the rewards of two steps in a row

    def by_step(self) -> Doubles:
        """Return [N, S] each seat's reward so far, at each moment when some seat's step ended."""
        return np.concatenate(self._rewards)

    def drift(self) -> float:
        earlier, later = np.hstack(self._pairs)
        return float(np.median(abs(later - earlier)) / abs(later).mean()) if later.any() else 0.0

    def record(self, moving: Bools) -> None:
        """`moving` [S, B] marks the seats whose previous step ends now."""
        moving, reward = moving[self.seats], self.view.reward[self.seats]
        self.simultaneous |= (moving.sum(0) > 1).any()
        moving &= self.steps[self.seats] > 0  # A seat's first turn ends no step.
        self._rewards.append(reward.T[moving.any(0)])
        follows = moving & (self.steps[self.seats] > 1)
        self._pairs.append(np.array([self._latest[follows], reward[follows]]))
        self._latest[moving] = reward[moving]
        self.before_the_end |= bool(reward[moving & ~self.view.over].any())
        joint = moving.sum(0) > 1  # [B]
        highest = reward.max(0, where=moving, initial=-np.inf)[joint]
        lowest = reward.min(0, where=moving, initial=np.inf)[joint]
        self.joint_steps += len(highest)
        self.rewarded_joint_steps += int(np.count_nonzero(highest))
        self.differ_among_seats |= (highest != lowest).any()


@contextmanager
def random_arena(game: Game, episodes: int) -> Iterator[tuple[Arena, Iterator[None]]]:
    """Yield an arena of random players, and an iterator that plays one of its ticks at a time.

    The random stream is fixed, so that a game's runs get the same defaults with every --seed.
    """
    count, rng = len(game.spec.seats), stream(0, Purpose.MEASURES)
    lineup = Lineup("random", (Occupant("random"),) * count, (-1,) * count)
    is_small = all(seat.observation.nbytes < 2**14 for seat in game.spec.seats)
    copies = BATCHED_COPIES if game.cheap and is_small else 1

    def ticks() -> Iterator[None]:
        warn_after_s = PATIENCE_S
        # Training will report the game's errors. The play so far is enough here.
        with suppress(UserCodeError):
            while arena.running and arena.buffers.tick < MAX_TICKS:
                arena.tick(rng)
                if arena.game_s > warn_after_s:  # No measurement depends on the clock.
                    warn_after_s = math.inf
                    logging.getLogger("sparring").warning(SLOW_NOTICE)
                yield

    with isolated(rng), closing(game.batch(copies)) as batch:
        player_factory = PlayerFactory(NetworkPlayer)
        player_factory.use_weights(Weights(0, game.spec, {}, {}, {}), {})
        arena = Arena(game, batch, player_factory, 1)
        arena.start([lineup], np.zeros((copies, episodes), np.int64))
        yield arena, ticks()


def _play(game: Game, seats: list[int]) -> tuple[Episodes, _RewardLog]:
    """Return the episodes that ended, and the rewards of the `seats`."""
    with random_arena(game, MAX_EPISODES) as (arena, ticks):
        view, rewards = arena.view, _RewardLog(arena, seats)
        arena.on_moves = lambda: rewards.record(view.turn)
        arena.on_endings = lambda _: rewards.record(view.moved & view.over)
        for _ in ticks:
            pass
    return arena.take_episodes(), rewards


def _relation(earned: Doubles) -> Relation:
    """Classify returns or rewards [N, S]. A team's correlate, but need not be equal."""
    if earned.shape[1] == 1:
        return "alone"
    if not earned.any():
        return "unknown"
    totals, tolerance = earned.sum(1), 1e-6 * np.abs(earned).max()
    varies = np.ptp(earned, axis=0).max() > tolerance
    if np.ptp(totals) <= tolerance and (varies or abs(totals[0]) <= tolerance):
        return "rivals"
    if not varies:
        return "unknown"
    centred = earned - earned.mean(0)
    covariances, norms = centred.T @ centred, np.linalg.norm(centred, axis=0)
    return "team" if (covariances >= 0.5 * np.outer(norms, norms)).all() else "mixed"


def _are_opposed(earned: Doubles) -> bool:
    """Whether the sum of two seats' returns or rewards [N, 2] varies far less than each does."""
    return _relation(earned) == "rivals" or bool(
        len(earned) and earned.sum(1).std() < MAX_SIDE_PAY * earned.std(0).min()
    )


def _teams(earned: Doubles, seats: list[int]) -> tuple[tuple[int, ...], ...]:
    """Group `seats` by their returns or rewards [N, S]. Each joins the first team that it fits."""
    teams: list[list[int]] = []
    for place in range(len(seats)):
        fitting = (team for team in teams if _relation(earned[:, [*team, place]]) == "team")
        if not (team := next(fitting, [])):
            teams.append(team)
        team.append(place)
    return tuple(tuple(seats[place] for place in team) for team in teams)


def _unusual_share(earned: Doubles) -> float:
    """Return the share of rows [N, S] that differ from the median, be that 0 or a fixed cost."""
    if not len(earned):
        return 0.0
    return float((~np.isclose(earned, np.median(earned, axis=0)).all(1)).mean())


def _rewards_survival(episodes: Episodes) -> bool:
    """Whether longer episodes earn more, or every one ends in a loss that can be put off."""
    earned, length = episodes.returns.sum(1), episodes.length
    covariance = np.mean((earned - earned.mean()) * (length - length.mean()))
    return bool(covariance > 0.7 * earned.std() * length.std() or (earned < 0).all())
