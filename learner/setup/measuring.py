"""What a little random play tells of a game, before its defaults are worked out."""

import logging
import math
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from actors.fleet.interface import PATIENCE_S
from actors.play.arena import Arena
from actors.play.cast import Cast
from actors.play.network_player import NetworkPlayer
from actors.workers.isolation import isolated
from envs.game import Game
from protocols.arrays import Bools, Doubles
from protocols.errors import UserCodeError
from protocols.messages import Episodes, Lineup, Occupant, Weights
from protocols.streams import Purpose, stream

EPISODES = 24
TICKS = 400  # at most, so that a slow simulator spends less here than on its first update
SLOW = f"The game is slow. It is being measured, for up to {TICKS} turns of random play."
WIDTH = 32  # of a cheap game, so that even rare rewards are seen
LEAST_EPISODES = 5
RARE_EPISODES, RARE_STEPS = 0.2, 0.005
FEW_VALUES = 128

Relation = Literal["alone", "team", "rivals", "mixed", "unknown"]


@dataclass(frozen=True)
class Measures:
    """Lengths count the steps of the seat that made most."""

    mean_length: float
    longest: int | None  # None if no episode ended
    is_fixed: bool  # Several episodes ended, all after the same number of steps.
    pays_to_last: bool  # Episodes will grow as the agent learns, as in keeping one's balance.
    reward_spread: float  # of an episode's return
    relation: Relation = "alone"  # of the seats' rewards; "unknown" if there were none
    sparse: bool = False  # Random play hardly ever earns anything.
    takes_turns: bool = False  # No two seats ever move at once.
    dense: bool = False  # Seats that move together are paid at most of their steps.
    pays_at_end: bool = False  # and at no other time, as in a board game
    few_values: bool = False  # Observations hold flags and counts, and no real-valued quantity.


def measure(game: Game, among: Sequence[int] = ()) -> Measures:
    """The same for every --seed, so that a game's runs all get the same defaults.

    The relation and the turns are those `among` these seats, or all.
    """
    seats, rng = len(game.spec.seats), stream(0, Purpose.MEASURES)
    notice_at, own = PATIENCE_S, list(among or range(seats))
    lineup = Lineup("random", (Occupant("random"),) * seats, (-1,) * seats)
    is_small = all(seat.observation.nbytes < 2**14 for seat in game.spec.seats)
    width = WIDTH if game.cheap and is_small else 1
    with isolated(rng), closing(game.batch(width)) as batch:
        cast = Cast(NetworkPlayer)
        cast.use(Weights(0, game.spec, {}, {}, {}), {})
        arena = Arena(game, batch, cast, 1)
        arena.start([lineup], np.zeros((width, EPISODES), np.int64))

        moves, values = _Moves(arena, own), np.zeros(0, np.float32)
        observation = game.spec.seats[own[0]].observation
        seen = observation.split(arena.view.obs(observation))[0][own[0], 0]  # [F], live
        try:
            for _ in range(TICKS):
                if arena.running:
                    arena.tick(rng)
                    values = np.union1d(values, seen)[: FEW_VALUES + 1]
                if arena.game_s > notice_at:  # The clock decides nothing but this.
                    notice_at = math.inf
                    logging.getLogger("sparring").warning(SLOW)
        except UserCodeError:
            pass  # Training counts and reports a game's errors. What has ended so far will do.
    episodes = arena.take_episodes()
    # Too few episodes say nothing of how rewards vary. Their steps then do.
    by_episode = len(episodes.game) >= LEAST_EPISODES
    pay = episodes.returns[:, own] if by_episode else moves.rewards()
    relation = "team" if moves.paid and not moves.paid_apart else _relation(pay)
    is_sparse = _unusual(pay) < (RARE_EPISODES if by_episode else RARE_STEPS)
    found = partial(
        Measures,
        relation=relation,
        sparse=is_sparse,
        takes_turns=len(own) > 1 and not moves.together,
        dense=2 * moves.paid > moves.count and not is_sparse,
        pays_at_end=bool(episodes.returns.any()) and not moves.paid_early,
        few_values=len(values) <= FEW_VALUES,
    )
    if not len(lengths := np.maximum(episodes.length, 1)):
        return found(game.spec.max_steps or TICKS, None, False, False, 1.0)
    is_fixed = len(lengths) > 1 and not np.ptp(lengths)
    spread = float(episodes.returns.std(0).mean()) or 1.0
    times = float(lengths.mean()), int(lengths.max()), is_fixed, _pays_to_last(episodes)
    return found(*times, spread)


class _Moves:
    """What the seats are paid, step by step. A team's returns differ if some seats end early."""

    def __init__(self, arena: Arena, seats: list[int]) -> None:
        self.view, self.steps, self.seats = arena.view, arena.steps, seats
        self.together = self.paid_apart = self.paid_early = False
        self.count = self.paid = 0  # of the steps that several seats made at once
        self._rewards = [np.zeros((0, len(seats)))]
        arena.on_moves = lambda: self._note(self.view.turn)
        arena.on_endings = lambda _: self._note(self.view.moved & self.view.over)

    def rewards(self) -> Doubles:
        """[N, S] what was owed to each seat whenever some seat's step was over."""
        return np.concatenate(self._rewards)

    def _note(self, moving: Bools) -> None:
        moving, paid = moving[self.seats], self.view.reward[self.seats]
        self.together |= (moving.sum(0) > 1).any()
        moving &= self.steps[self.seats] > 0  # or else there is no step to pay for
        self._rewards.append(paid.T[moving.any(0)])
        self.paid_early |= bool(paid[moving & ~self.view.over].any())
        several = moving.sum(0) > 1
        most = paid.max(0, where=moving, initial=-np.inf)[several]
        least = paid.min(0, where=moving, initial=np.inf)[several]
        self.count, self.paid = self.count + len(most), self.paid + int(np.count_nonzero(most))
        self.paid_apart |= (most != least).any()


def _relation(pay: Doubles) -> Relation:
    """From returns or rewards [N, S]. A team's rise and fall together, but need not be equal."""
    if pay.shape[1] == 1:
        return "alone"
    if not pay.any():
        return "unknown"
    totals, noise = pay.sum(1), 1e-6 * np.abs(pay).max()
    varies = np.ptp(pay, axis=0).max() > noise
    if np.ptp(totals) <= noise and (varies or abs(totals[0]) <= noise):
        return "rivals"
    if not varies:
        return "unknown"
    centred = pay - pay.mean(0)
    covariances, spreads = centred.T @ centred, np.linalg.norm(centred, axis=0)
    return "team" if (covariances >= 0.5 * np.outer(spreads, spreads)).all() else "mixed"


def _unusual(pay: Doubles) -> float:
    """The share of rows [N, S] that are not the usual one, be that nothing or a fixed cost."""
    return float((~np.isclose(pay, np.median(pay, axis=0)).all(1)).mean()) if len(pay) else 0.0


def _pays_to_last(episodes: Episodes) -> bool:
    """Longer episodes earn the seats more, or every one ends in a loss that they can put off."""
    earned, length = episodes.returns.sum(1), episodes.length
    covariance = np.mean((earned - earned.mean()) * (length - length.mean()))
    return bool(covariance > 0.7 * earned.std() * length.std() or (earned < 0).all())
