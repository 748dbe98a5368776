"""League play, in which the learner meets snapshots of its earlier self."""

import math
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import lru_cache
from itertools import cycle
from pathlib import Path
from shlex import quote
from typing import Any

import msgspec
import numpy as np

from sparring.actors.fleet import Cluster, Shared
from sparring.learner.config.opponents import LEAGUE
from sparring.learner.config.plan import Plan
from sparring.learner.storage.run_folder import RunFolder
from sparring.learner.training.matchmaking.fixed import Matchmaker, stratified_sample
from sparring.learner.training.matchmaking.payoffs import Payoffs, priorities
from sparring.protocols import codec
from sparring.protocols.checkpoint import (
    Checkpoint,
    Provenance,
    read_checkpoint,
    write_atomically,
    write_checkpoint,
)
from sparring.protocols.errors import InputError
from sparring.protocols.messages import Lineup, Rollout, Weights, agent_steps
from sparring.protocols.rows import Row
from sparring.protocols.settings.fields import part
from sparring.protocols.settings.league import LeagueSettings
from sparring.protocols.streams import Purpose, stream

# A snapshot is named by this and its version. A path would break when the run is moved.
SOURCE_PREFIX = f"{LEAGUE}:"
SHARED_SNAPSHOTS = 32  # So many stay in memory, and the others are read from disk.
REPORTED_SNAPSHOTS = 32  # A row of metrics lists only the newest.
LEAGUE_STREAM = 1  # It sets the league's random stream apart from that of the line-ups.
TABLE_FORMAT_VERSION = 1


class League(Matchmaker):
    """Until the first snapshot, the league's seats play the current weights."""

    def __init__(self, plan: Plan, cluster: Cluster, run: Path) -> None:
        super().__init__(plan, cluster)
        self.snapshots = Snapshots(run, asdict(plan.settings), plan.spaces, plan.provenance)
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
        # game with a snapshot of its own, so the draw is kept until the league grows.
        key = versions[-1] if settings.segment_length else update
        drawn = stratified_sample(
            priorities(self.rules.matchmaking, self.payoffs.recent_means()),
            settings.shards * self.rules.snapshots_per_shard,
            stream(settings.seed, Purpose.MATCHMAKING, key, LEAGUE_STREAM),
        )
        by_shard = np.take(versions, drawn).reshape(settings.shards, -1).tolist()
        return [_assign_snapshots(*pair) for pair in zip(shards, by_shard, strict=True)]

    def _shared_weights(self, source: str) -> Shared[codec.Packet]:
        if source.startswith(SOURCE_PREFIX):
            return self._share(int(source.removeprefix(SOURCE_PREFIX)))
        return super()._shared_weights(source)

    def record(self, rollouts: Sequence[Rollout], weights: Weights) -> list[Row]:
        rows = super().record(rollouts, weights)
        for rollout in rollouts:
            self._add_results(rollout)
        if weights.version % self.rules.snapshot_every:
            return rows
        self.snapshots.write(weights)
        self.payoffs.add_snapshot(weights.version)
        self.payoffs.thin_out(self.rules.league_size)
        self.snapshots.write_table(self.payoffs)
        return [*rows, self._league_row()]

    def state(self) -> dict[str, Any]:
        return super().state() | {"steps": self.steps, "payoffs": self.payoffs.state()}

    def load(self, state: dict[str, Any]) -> None:
        super().load(state)
        self.steps, self.payoffs = state["steps"], Payoffs.from_state(state["payoffs"])
        self.snapshots.rewind(self.payoffs.versions)
        self.snapshots.write_table(self.payoffs)

    def _add_results(self, rollout: Rollout) -> None:
        self.steps += agent_steps(rollout.trajectories)
        episodes = rollout.episodes
        for number, lineup in enumerate(rollout.lineups):
            sources = [occupant.source for occupant in lineup.occupants]
            if seats := [
                seat for seat, source in enumerate(sources) if source.startswith(SOURCE_PREFIX)
            ]:
                met = episodes.lineup == number
                self.payoffs.add_results(
                    int(sources[seats[0]].removeprefix(SOURCE_PREFIX)),
                    ours=episodes.reward[met],
                    theirs=episodes.returns[met][:, seats].mean(1),
                )

    def _league_row(self) -> Row:
        versions, newest = self.payoffs.versions, np.s_[-REPORTED_SNAPSHOTS:]
        ratings, recent = self.payoffs.ratings().tolist(), self.payoffs.recent_means().tolist()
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


class Snapshots:
    """The league on disk. RUN/league/ holds a checkpoint for each snapshot, and table.json."""

    def __init__(
        self,
        run: Path,
        settings: dict[str, Any],
        spaces: dict[str, list[Any]] | None,
        provenance: Provenance,
    ) -> None:
        """Each snapshot stores the last three, so that it can be opened on its own."""
        self.run, self.folder = run, run / "league"
        self.settings, self.spaces, self.provenance = settings, spaces, provenance

    def path(self, version: int) -> Path:
        return self.folder / f"update-{version:08d}.ckpt"

    def read(self, version: int) -> Weights:
        if not (path := self.path(version)).is_file():
            raise InputError(
                f"The league's snapshot {path} is missing. Restore it, or begin a new league "
                f"from this run's weights with --start-from {quote(str(self.run))}."
            )
        return read_checkpoint(path).weights

    def write(self, weights: Weights) -> None:
        with RunFolder(self.run).writing():
            checkpoint = Checkpoint(self.settings, weights, None, self.spaces, self.provenance)
            write_checkpoint(self.path(weights.version), checkpoint)

    def write_table(self, payoffs: Payoffs) -> None:
        table = {
            "format_version": TABLE_FORMAT_VERSION,
            "snapshots": payoffs.versions,
            "ratings": payoffs.ratings().tolist() if payoffs.versions else [],
            "payoffs": payoffs.means().tolist(),  # NaN is written as null.
        }
        with RunFolder(self.run).writing():
            write_atomically(self.folder / "table.json", msgspec.json.encode(table) + b"\n")

    def rewind(self, versions: Sequence[int]) -> None:
        """Check that these snapshots can be read, and delete later ones, which a resume remakes."""
        for version in versions:
            self.read(version)
        newest = self.path(max(versions, default=0))
        with RunFolder(self.run).writing():
            for path in self.folder.glob("update-*.ckpt"):
                if path > newest:
                    path.unlink()


def _assign_snapshots(lineups: Sequence[Lineup], versions: Sequence[int]) -> list[Lineup]:
    """Deal out `versions` in turn to each line-up's games, so that each is met in every seat."""
    turns = {
        lineup: cycle([_with_snapshot(lineup, version) for version in versions])
        for lineup in set(lineups)
    }
    return [next(turns[lineup]) for lineup in lineups]


def _with_snapshot(lineup: Lineup, version: int) -> Lineup:
    """Return the line-up with this snapshot in each of the league's seats."""
    occupants = tuple(
        replace(who, kind="saved", source=f"{SOURCE_PREFIX}{version}")
        if who.source == LEAGUE
        else who
        for who in lineup.occupants
    )
    return replace(lineup, occupants=occupants)
