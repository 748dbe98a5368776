"""The league: the learner meets snapshots of its earlier self."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np

from actors.fleet import Cluster, Shared
from learner.maths.payoffs import Payoffs, priorities
from learner.setup.opponents import LEAGUE
from learner.setup.plan import Plan
from learner.storage.snapshots import Snapshots
from learner.training.matchmaking.fixed import Matchmaker, spread
from protocols import codec
from protocols.messages import Lineup, Rollout, Weights
from protocols.rows import Row
from protocols.settings.fields import part
from protocols.settings.league import LeagueSettings
from protocols.streams import Purpose, stream

PREFIX = f"{LEAGUE}:"  # A snapshot's source is this and its version, wherever the run is moved.
SHARED_SNAPSHOTS = 32  # The others wait on disk.
REPORTED_SNAPSHOTS = 32
DRAW = 1  # sets the league's random stream apart from that of the line-ups


class League(Matchmaker):
    """Until the first snapshot, the league's seats play the current weights."""

    def __init__(self, plan: Plan, cluster: Cluster, run: Path) -> None:
        super().__init__(plan, cluster)
        self.snapshots = Snapshots(run, plan.settings, plan.spaces)
        self.payoffs, self.steps = Payoffs(), 0
        self.rules = part(LeagueSettings, plan.settings)
        self._share = lru_cache(SHARED_SNAPSHOTS)(
            lambda version: cluster.share(codec.encode(self.snapshots.read(version)))
        )

    def draw(self, update: int) -> list[list[Lineup]]:
        shards, settings, versions = super().draw(update), self.settings, self.payoffs.versions
        if not versions:
            return shards
        # In segments a trial can outlast many updates. A new draw for each would leave every
        # game with a snapshot of its own, so theirs holds until the league grows.
        key = versions[-1] if settings.segment_length else update
        drawn = spread(
            priorities(self.rules.matchmaking, self.payoffs.recent()),
            settings.shards * self.rules.snapshots_per_shard,
            stream(settings.seed, Purpose.MATCHMAKING, key, DRAW),
        )
        met = np.take(versions, drawn).reshape(settings.shards, -1).tolist()
        return [_dealt(lineups, own) for lineups, own in zip(shards, met, strict=True)]

    def shared(self, source: str) -> Shared[codec.Packet]:
        if source.startswith(PREFIX):
            return self._share(int(source.removeprefix(PREFIX)))
        return super().shared(source)

    def record(self, rollouts: Sequence[Rollout], weights: Weights) -> list[Row]:
        for rollout in rollouts:
            self._tally(rollout)
        if weights.version % self.rules.snapshot_every:
            return []
        self.snapshots.write(weights)
        self.payoffs.add_snapshot(weights.version)
        self.payoffs.thin_out(self.rules.league_size)
        self.snapshots.write_table(self.payoffs)
        return [self._row()]

    def state(self) -> dict[str, Any]:
        return {"steps": self.steps, "payoffs": self.payoffs.state()}

    def load(self, state: dict[str, Any]) -> None:
        self.steps, self.payoffs = state["steps"], Payoffs.from_state(state["payoffs"])
        self.snapshots.rewind(self.payoffs.versions)
        self.snapshots.write_table(self.payoffs)

    def _tally(self, rollout: Rollout) -> None:
        self.steps += sum(trajectory.steps for trajectory in rollout.trajectories.values())
        episodes = rollout.episodes
        for number, lineup in enumerate(rollout.lineups):
            sources = [occupant.source for occupant in lineup.occupants]
            if seats := [seat for seat, source in enumerate(sources) if source.startswith(PREFIX)]:
                met = episodes.lineup == number
                self.payoffs.add_results(
                    int(sources[seats[0]].removeprefix(PREFIX)),
                    ours=episodes.reward[met],
                    theirs=episodes.returns[met][:, seats].mean(1),
                )

    def _row(self) -> Row:
        versions, newest = self.payoffs.versions, np.s_[-REPORTED_SNAPSHOTS:]
        ratings, recent = self.payoffs.ratings().tolist(), self.payoffs.recent().tolist()
        return {
            "kind": "league",
            "update": versions[-1],
            "steps": self.steps,
            "size": len(versions),
            "rating": ratings[-1],
            "snapshots": versions[newest],
            "ratings": ratings[newest],
            "payoffs": [None if math.isnan(mean) else mean for mean in recent[newest]],
        }


def _dealt(lineups: Sequence[Lineup], versions: Sequence[int]) -> list[Lineup]:
    """Each line-up's games go to `versions` in turn, so that every snapshot is met in each seat."""
    turns = {
        lineup: cycle([_against(lineup, version) for version in versions])
        for lineup in set(lineups)
    }
    return [next(turns[lineup]) for lineup in lineups]


def _against(lineup: Lineup, version: int) -> Lineup:
    occupants = tuple(
        replace(who, kind="saved", source=f"{PREFIX}{version}") if who.source == LEAGUE else who
        for who in lineup.occupants
    )
    return replace(lineup, occupants=occupants)
