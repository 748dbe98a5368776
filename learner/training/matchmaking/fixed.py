"""Draws each game's line-up from a fixed pool. The other matchmakers build on this one."""

from collections.abc import Mapping, Sequence, Set
from typing import Any

import numpy as np

from sparring.actors.fleet import Cluster, Shared
from sparring.learner.config.plan import Plan
from sparring.learner.training.matchmaking.curriculum import Curriculum
from sparring.protocols import codec
from sparring.protocols.arrays import Doubles, Ints
from sparring.protocols.messages import Assignment, Lineup, Rollout, Weights, weight_sources
from sparring.protocols.partners import drawn_kind
from sparring.protocols.rows import Row
from sparring.protocols.settings.fields import part
from sparring.protocols.settings.schema import PlaySettings
from sparring.protocols.streams import Purpose, stream
from sparring.protocols.trajectory import Trajectory


def stratified_sample(weights: Doubles, count: int, rng: np.random.Generator) -> Ints:
    """Return `count` indices in random order, each as near to its share of `weights` as can be."""
    edges = np.cumsum(weights) / weights.sum()
    points = (np.arange(count) + rng.random()) / count
    return rng.permutation(np.searchsorted(edges[:-1], points, side="right"))


def mix_lineups(
    games: Sequence[Lineup], share: float, held_out: Set[tuple[int, ...]], rng: np.random.Generator
) -> list[Lineup]:
    """Shuffle the opponents of this `share` of the games, seat by seat.

    One opponent then says nothing about the others, so the agent must get to know each of them.
    A game keeps its line-up if the new one's labels are `held_out` for the test.
    """
    by_learning_seats: dict[tuple[bool, ...], list[int]] = {}
    for game in np.flatnonzero(rng.random(len(games)) < share).tolist():
        if not games[game].has_adversary:
            by_learning_seats.setdefault(tuple(games[game].learning), []).append(game)
    result = list(games)
    for learning, group in by_learning_seats.items():
        donors = np.transpose([rng.permutation(group) for _ in learning])  # [group, S]
        for game, row in zip(group, donors, strict=True):
            occupants = tuple(games[donor].occupants[seat] for seat, donor in enumerate(row))
            labels = tuple(games[donor].labels[seat] for seat, donor in enumerate(row))
            if labels not in held_out:
                result[game] = Lineup("mixed", occupants, labels)
    return result


class Matchmaker:
    """Spreads the games over a fixed pool by its weights, which a curriculum may move."""

    def __init__(self, plan: Plan, cluster: Cluster) -> None:
        self.settings = part(PlaySettings, plan.settings)
        self.train, self.test = plan.train, plan.test
        self.adversaries, self.safety = plan.adversaries, plan.settings.safety
        self._saved = {key: cluster.share(codec.encode(w)) for key, w in plan.saved.items()}
        self.curriculum = None
        if any(map(drawn_kind, self.train)):
            games = self.settings.shards, self.settings.games_per_shard
            self.curriculum = Curriculum(self.train, games)

    def assign(self, update: int, weights_version: int) -> list[Assignment]:
        """Return the update's assignment for each shard."""
        assignments = []
        for shard, games in enumerate(self.draw(update)):
            # A shard lists the adversaries even if it drew none, so that it keeps their players.
            numbers = {lineup: number for number, lineup in enumerate(self.adversaries)}
            distinct = {id(game): game for game in games}  # A line-up is slow to hash.
            number = {key: numbers.setdefault(game, len(numbers)) for key, game in distinct.items()}
            lineup = np.array([number[id(game)] for game in games])
            assignments.append(Assignment(update, shard, weights_version, tuple(numbers), lineup))
        return assignments

    def draw(self, update: int) -> list[list[Lineup]]:
        """Return each game's line-up, by shard."""
        settings, pool = self.settings, self.train
        rng = stream(settings.seed, Purpose.MATCHMAKING, update)
        weights = np.array([lineup.weight for lineup in pool])
        weights = self.curriculum.weights() if self.curriculum else weights
        if self.adversaries:
            hostile = np.array([lineup.weight for lineup in self.adversaries])
            hostile *= self.safety * weights.sum() / hostile.sum()
            pool, weights = pool + self.adversaries, np.r_[(1 - self.safety) * weights, hostile]
        drawn = stratified_sample(weights, settings.games_per_update, rng)
        shards = [[pool[i] for i in games] for games in np.split(drawn, settings.shards)]
        held_out = {lineup.labels for lineup in self.test} - {lineup.labels for lineup in pool}
        return [mix_lineups(games, settings.mixed_lineups, held_out, rng) for games in shards]

    def saved(self, lineups: Sequence[Lineup]) -> dict[str, Shared[codec.Packet]]:
        """Return the weights of these line-ups' saved opponents, by source, ready for a job."""
        return {key: self._shared_weights(key) for key in weight_sources(lineups)}

    def _shared_weights(self, source: str) -> Shared[codec.Packet]:
        return self._saved[source]

    def training_data(self, rollout: Rollout) -> Mapping[str, Trajectory]:
        """Return the rollout's trajectories by policy, with the rewards that are to be learned."""
        return rollout.trajectories

    def record(self, rollouts: Sequence[Rollout], weights: Weights) -> list[Row]:
        """Take in an update's results and the weights after it. Return rows to report."""
        return [*self.curriculum.record(rollouts)] if self.curriculum else []

    def state(self) -> dict[str, Any]:
        """Return what a checkpoint must hold. A fixed pool has no state."""
        return {"curriculum": self.curriculum.state()} if self.curriculum else {}

    def load(self, state: dict[str, Any]) -> None:
        """Restore the result of `state`."""
        if self.curriculum:
            self.curriculum.load(state["curriculum"])
