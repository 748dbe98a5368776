"""The league's payoff table, and what follows from it. N counts the snapshots."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from protocols.arrays import Doubles

LEARNER = -1  # its row and column come after the snapshots'
MEMORY = 0.5  # what a result still counts for after one more snapshot
LEAST_PRIORITY = 0.05  # No snapshot is so easy that it may be forgotten.
KINSHIP = 1e-3  # episodes' worth of belief that neighbours are equal; it rates those never met


@dataclass
class Payoffs:
    """A snapshot's results are those of the learner in the updates that led up to it."""

    versions: list[int] = field(default_factory=list)  # [N] oldest first
    # [N + 1, N + 1] the row's returns against the column, and how many there were
    totals: Doubles = field(default_factory=lambda: np.zeros((1, 1)))
    episodes: Doubles = field(default_factory=lambda: np.zeros((1, 1)))

    def add_results(self, version: int, *, ours: Doubles, theirs: Doubles) -> None:
        """Both sides' returns [episodes] when the learner met a snapshot."""
        if version in self.versions:  # A trial can outlast its opponent's place in the league.
            other = self.versions.index(version)
            pair = [LEARNER, other], [other, LEARNER]
            self.totals[pair] += ours.sum(), theirs.sum()
            self.episodes[pair] += len(ours)

    def add_snapshot(self, version: int) -> None:
        """The learner's row becomes the snapshot's, and the learner starts another."""
        self.versions.append(version)
        self.totals, self.episodes = np.pad(self.totals, (0, 1)), np.pad(self.episodes, (0, 1))

    def thin_out(self, size: int) -> None:
        """Drop whichever snapshot leaves the smallest gap, so that the rest span the whole run."""
        while len(self.versions) > size:
            gaps = np.subtract(self.versions[2:], self.versions[:-2])
            dropped = 1 + int(gaps.argmin())
            del self.versions[dropped]
            kept = np.delete(np.arange(len(self.totals)), dropped)
            self.totals, self.episodes = self.totals[kept][:, kept], self.episodes[kept][:, kept]

    def means(self) -> Doubles:
        """[N, N] the row's mean return against the column, or NaN if they never met."""
        return _ratio(self.totals, self.episodes)[:-1, :-1]

    def recent(self) -> Doubles:
        """[N] the learner's mean return against each up to the newest snapshot, or NaN."""
        count = len(self.versions)
        ages = np.arange(count)[::-1, None]
        weights = np.tri(count, k=-1) * MEMORY**ages  # Below the diagonal, the row was learning.
        totals, episodes = self.totals[:-1, :-1], self.episodes[:-1, :-1]
        return _ratio((weights * totals).sum(0), (weights * episodes).sum(0))

    def ratings(self) -> Doubles:
        """[N] Massey's least-squares ratings, with the oldest snapshot at 0.

        The difference of two ratings predicts half the difference of their returns, which in a
        zero-sum game is the first one's return.
        """
        count = len(self.versions)
        links = self.episodes[:-1, :-1] + KINSHIP * (np.eye(count, k=1) + np.eye(count, k=-1))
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
    """[N] how often to meet each snapshot, given the learner's `recent` [N] returns against them.

    `prioritised` is prioritised fictitious self-play, (1 - win rate)², with a return's place
    between the worst and the best for a win rate. A snapshot not yet met counts as the hardest.
    """
    if matchmaking == "latest":
        return np.append(np.zeros(len(recent) - 1), 1.0)
    known = recent[~np.isnan(recent)]
    if matchmaking == "uniform" or not len(known) or not np.ptp(known):
        return np.ones(len(recent))
    hardness = np.nan_to_num((known.max() - recent) / np.ptp(known), nan=1.0)
    return np.asarray(np.maximum(hardness**2, LEAST_PRIORITY))


def _ratio(totals: Doubles, counts: Doubles) -> Doubles:
    return totals / np.where(counts > 0, counts, np.nan)
