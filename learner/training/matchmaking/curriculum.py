"""Shares the games among the kinds of generated partners, by how much there is to learn with each.

A kind's *learnability* is how much the return changes from one episode of a trial to the next. That
is 0 where the agent always fails, and where it always succeeds at once.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sparring.protocols.arrays import Doubles
from sparring.protocols.messages import Lineup, Rollout, agent_steps
from sparring.protocols.partners import KINDS, drawn_kind
from sparring.protocols.rows import PartnersRow

RESULT_DECAY = 0.9  # for each update
FLOOR = 0.3  # A kind keeps this part of its share, so that it is not forgotten.
MAX_GAIN = 2.0  # Luck changes returns too, so no kind may take over.
REPORT_EVERY = 5  # updates
OTHER = len(KINDS)  # stands for the opponents that are not drawn from a kind


class Curriculum:
    """Moves weight among the line-ups that draw their partners. The others keep theirs."""

    def __init__(self, train: Sequence[Lineup], games: tuple[int, int]) -> None:
        """`games` are the numbers of shards, and of games in each."""
        self.priors = np.array([lineup.weight for lineup in train])
        self.kinds = np.array([_kind_of(lineup) for lineup in train])
        self.last_returns = np.full(games, np.nan)  # of each game's latest episode
        # By kind, decaying sums of: episodes, returns, pairs of episodes, and changes of return.
        self.sums = np.zeros((4, OTHER + 1))
        self.steps = 0

    def weights(self) -> Doubles:
        """Return how often to draw each of the training line-ups."""
        is_drawn, (pairs, changes) = self.kinds != OTHER, self.sums[2:, self.kinds]
        learnability = np.divide(changes, pairs, np.full(len(pairs), np.nan), where=pairs > 0)
        weights = self.priors.copy()
        weights[is_drawn] = reweigh(priors=weights[is_drawn], learnability=learnability[is_drawn])
        return weights

    def record(self, rollouts: Sequence[Rollout]) -> list[PartnersRow]:
        """Take in an update's episodes. Every few updates, return a row to report."""
        self.sums *= RESULT_DECAY
        for rollout in rollouts:
            self.steps += agent_steps(rollout.trajectories)
            self._add_episodes(rollout)
        update = rollouts[0].update + 1
        return [self._row(update)] if update == 1 or update % REPORT_EVERY == 0 else []

    def state(self) -> dict[str, Any]:
        arrays = {"sums": self.sums.tolist(), "last_returns": self.last_returns.tolist()}
        return arrays | {"steps": self.steps}

    def load(self, state: dict[str, Any]) -> None:
        self.sums, self.last_returns = np.array(state["sums"]), np.array(state["last_returns"])
        self.steps = state["steps"]

    def _add_episodes(self, rollout: Rollout) -> None:
        episodes, last_returns = rollout.episodes, self.last_returns[rollout.shard]
        order = np.argsort(episodes.game, kind="stable")
        game, reward = episodes.game[order], episodes.reward[order]
        kind = np.array([_kind_of(lineup) for lineup in rollout.lineups])[episodes.lineup[order]]
        follows = np.diff(game, prepend=-1) == 0
        change = np.abs(reward - np.where(follows, np.roll(reward, 1), last_returns[game]))
        is_pair = (episodes.index[order] > 0) & ~np.isnan(change)
        is_last = np.diff(game, append=-1) != 0
        last_returns[game[is_last]] = reward[is_last]
        summands = np.ones(len(game)), reward, is_pair, np.where(is_pair, change, 0)
        self.sums += [np.bincount(kind, values, OTHER + 1) for values in summands]

    def _row(self, update: int) -> PartnersRow:
        weights = self.weights()
        shares = np.bincount(self.kinds, weights / weights.sum(), OTHER + 1)
        met = {name: kind for kind, name in enumerate([*KINDS, "other"]) if shares[kind]}
        episodes, returns = self.sums[:2]
        return PartnersRow(
            kind="partners",
            update=update,
            steps=self.steps,
            shares={name: float(shares[kind]) for name, kind in met.items()},
            rewards={
                name: float(returns[k] / episodes[k]) for name, k in met.items() if episodes[k]
            },
        )


def reweigh(*, priors: Doubles, learnability: Doubles) -> Doubles:
    """Return `priors` [N] scaled by `learnability` [N], with the same sum. NaN is the mean."""
    known = ~np.isnan(learnability)
    if not (total := (priors * learnability)[known].sum()) > 0:
        return priors
    relative = np.where(known, learnability * priors[known].sum() / total, 1)
    weights = priors * np.clip(relative, FLOOR, MAX_GAIN)
    return np.asarray(weights * priors.sum() / weights.sum())


def _kind_of(lineup: Lineup) -> int:
    kind = drawn_kind(lineup)
    return list(KINDS).index(kind) if kind else OTHER
