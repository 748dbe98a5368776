"""The league's payoff table, with its ratings and priorities. N counts the snapshots."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sparring.protocols.arrays import Doubles

LEARNER = -1  # The learner's row and column come after the snapshots'.
RESULT_DECAY = 0.5  # for each later snapshot
MIN_PRIORITY = 0.05  # No snapshot is so easy that it may be forgotten.
# Consecutive snapshots count as having drawn so many episodes, so that every one can be rated.
NEIGHBOUR_PRIOR = 1e-3


@dataclass
class Payoffs:
    """A snapshot's results are those of the learner in the updates that led up to it."""

    versions: list[int] = field(default_factory=list)  # [N] oldest first
    # [N + 1, N + 1] the sum of the row's returns against the column, and the number of episodes
    totals: Doubles = field(default_factory=lambda: np.zeros((1, 1)))
    episodes: Doubles = field(default_factory=lambda: np.zeros((1, 1)))

    def add_results(self, version: int, *, ours: Doubles, theirs: Doubles) -> None:
        """Add both sides' returns [episodes] from games of the learner against a snapshot."""
        if version in self.versions:  # A trial can outlast its opponent's place in the league.
            other = self.versions.index(version)
            pair = [LEARNER, other], [other, LEARNER]
            self.totals[pair] += ours.sum(), theirs.sum()
            self.episodes[pair] += len(ours)

    def add_snapshot(self, version: int) -> None:
        """Make the learner's row that of a new snapshot, and give the learner an empty one."""
        self.versions.append(version)
        self.totals, self.episodes = np.pad(self.totals, (0, 1)), np.pad(self.episodes, (0, 1))

    def thin_out(self, size: int) -> None:
        """Keep `size` snapshots that span the run, by dropping those that leave the least gap."""
        while len(self.versions) > size:
            gaps = np.subtract(self.versions[2:], self.versions[:-2])
            dropped = 1 + int(gaps.argmin())
            del self.versions[dropped]
            kept = np.delete(np.arange(len(self.totals)), dropped)
            self.totals, self.episodes = self.totals[kept][:, kept], self.episodes[kept][:, kept]

    def means(self) -> Doubles:
        """Return [N, N] the row's mean return against the column, or NaN if they never met."""
        return _ratio(self.totals, self.episodes)[:-1, :-1]

    def recent_means(self) -> Doubles:
        """Return [N] the learner's recency-weighted mean return against each, or NaN."""
        count = len(self.versions)
        ages = np.arange(count)[::-1, None]
        weights = (
            np.tri(count, k=-1) * RESULT_DECAY**ages
        )  # Below the diagonal, the row was learning.
        totals, episodes = self.totals[:-1, :-1], self.episodes[:-1, :-1]
        return _ratio((weights * totals).sum(0), (weights * episodes).sum(0))

    def ratings(self) -> Doubles:
        """Return [N] Massey's least-squares ratings, with the oldest snapshot at 0.

        The difference of two ratings predicts half the difference of their returns, which in a
        zero-sum game is the first one's return.
        """
        count = len(self.versions)
        links = self.episodes[:-1, :-1] + NEIGHBOUR_PRIOR * (
            np.eye(count, k=1) + np.eye(count, k=-1)
        )
        laplacian = np.diag(links.sum(1)) - links
        margins = (self.totals - self.totals.T)[:-1, :-1].sum(1) / 2
        return np.append(0.0, np.linalg.solve(laplacian[1:, 1:], margins[1:]))

    def state(self) -> dict[str, Any]:
        totals, episodes = self.totals.tolist(), self.episodes.tolist()
        return {"versions": list(self.versions), "totals": totals, "episodes": episodes}

    @staticmethod
    def from_state(state: dict[str, Any]) -> "Payoffs":
        totals, episodes = np.array(state["totals"]), np.array(state["episodes"])
        return Payoffs(list(state["versions"]), totals, episodes)


def priorities(matchmaking: str, recent: Doubles) -> Doubles:
    """Return [N] how often to meet each snapshot, from the learner's `recent` [N] returns.

    `prioritised` is prioritised fictitious self-play, (1 - win rate)². The win rate is a return's
    place between the worst and the best. A snapshot that was never met counts as the hardest.
    """
    if matchmaking == "latest":
        return np.append(np.zeros(len(recent) - 1), 1.0)
    known = recent[~np.isnan(recent)]
    if matchmaking == "uniform" or not len(known) or not np.ptp(known):
        return np.ones(len(recent))
    hardness = np.nan_to_num((known.max() - recent) / np.ptp(known), nan=1.0)
    return np.asarray(np.maximum(hardness**2, MIN_PRIORITY))


def _ratio(totals: Doubles, counts: Doubles) -> Doubles:
    return totals / np.where(counts > 0, counts, np.nan)
