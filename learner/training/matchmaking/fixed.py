"""Draws each game's line-up from a fixed pool. The other matchmakers build on this one."""

from collections.abc import Sequence, Set
from typing import Any

import numpy as np

from actors.fleet import Cluster, Shared
from learner.setup.plan import Plan
from protocols import codec
from protocols.arrays import Doubles, Ints
from protocols.messages import Assignment, Lineup, Rollout, Weights, sources_in
from protocols.rows import Row
from protocols.settings.fields import part
from protocols.settings.schema import PlaySettings
from protocols.streams import Purpose, stream
from protocols.trajectory import Trajectory


def spread(weights: Doubles, count: int, rng: np.random.Generator) -> Ints:
    """`count` indices in random order, each as near to its share of the weights as can be."""
    edges = np.cumsum(weights) / weights.sum()
    points = (np.arange(count) + rng.random()) / count
    return rng.permutation(np.searchsorted(edges[:-1], points, side="right"))


def recombined(
    games: Sequence[Lineup], share: float, held_out: Set[tuple[int, ...]], rng: np.random.Generator
) -> list[Lineup]:
    """This share of the games trade opponents seat by seat, but never for held-out labels.

    One opponent then says nothing about the next, so the agent must get to know each of them.
    """
    sides: dict[tuple[bool, ...], list[int]] = {}
    for game in np.flatnonzero(rng.random(len(games)) < share).tolist():
        sides.setdefault(tuple(games[game].learning), []).append(game)
    result = list(games)
    for learning, traders in sides.items():
        donors = np.transpose([rng.permutation(traders) for _ in learning])  # [traders, S]
        for game, row in zip(traders, donors, strict=True):
            occupants = tuple(games[donor].occupants[seat] for seat, donor in enumerate(row))
            labels = tuple(games[donor].labels[seat] for seat, donor in enumerate(row))
            if labels not in held_out:
                result[game] = Lineup("mixed", occupants, labels)
    return result


class Matchmaker:
    """Spreads the games evenly over a fixed pool."""

    def __init__(self, plan: Plan, cluster: Cluster) -> None:
        self.settings = part(PlaySettings, plan.settings)
        self.train, self.test = plan.train, plan.test
        self._saved = {key: cluster.share(codec.encode(w)) for key, w in plan.saved.items()}

    def assign(self, update: int, weights_version: int) -> list[Assignment]:
        assignments = []
        for shard, games in enumerate(self.draw(update)):
            numbers: dict[Lineup, int] = {}
            distinct = {id(game): game for game in games}  # A line-up is slow to hash.
            number = {key: numbers.setdefault(game, len(numbers)) for key, game in distinct.items()}
            lineup = np.array([number[id(game)] for game in games])
            assignments.append(Assignment(update, shard, weights_version, tuple(numbers), lineup))
        return assignments

    def draw(self, update: int) -> list[list[Lineup]]:
        """Each game's line-up, by shard."""
        settings, pool = self.settings, self.train
        rng = stream(settings.seed, Purpose.MATCHMAKING, update)
        drawn = spread(np.array([lineup.weight for lineup in pool]), settings.games_per_update, rng)
        shards = [[pool[i] for i in games] for games in np.split(drawn, settings.shards)]
        held_out = {lineup.labels for lineup in self.test} - {lineup.labels for lineup in pool}
        return [recombined(games, settings.mixed_lineups, held_out, rng) for games in shards]

    def saved(self, lineups: Sequence[Lineup]) -> dict[str, Shared[codec.Packet]]:
        """The weights of these line-ups' saved opponents."""
        return {key: self.shared(key) for key in sources_in(lineups, "saved")}

    def shared(self, source: str) -> Shared[codec.Packet]:
        return self._saved[source]

    def paid(self, rollout: Rollout, trajectory: Trajectory) -> Trajectory:
        """One of the rollout's trajectories, with the rewards that it is to be trained on."""
        return trajectory

    def record(self, rollouts: Sequence[Rollout], weights: Weights) -> list[Row]:
        """Take in an update's results and the weights after it. Returns rows to report."""
        return []

    def state(self) -> dict[str, Any]:
        return {}

    def load(self, state: dict[str, Any]) -> None:
        """A fixed pool has no state."""
