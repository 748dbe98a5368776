"""The league in training: its files, its rows, its bounds, and resuming."""

import gc
import json
import shutil
import weakref
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import sparring
from sparring.actors.fleet import Shared
from sparring.actors.play.player_factory import CACHED_WEIGHTS
from sparring.actors.workers.rollout import RolloutWorker
from sparring.learner.storage.run_folder import read_metrics
from sparring.learner.training.learners import initial_weights
from sparring.learner.training.matchmaking.league import (
    REPORTED_SNAPSHOTS,
    SHARED_SNAPSHOTS,
    League,
)
from sparring.protocols import codec
from sparring.protocols.checkpoint import checkpoints_of, read_checkpoint
from sparring.protocols.errors import InputError
from sparring.protocols.messages import Rollout
from tests.learner.algorithms.cases import toy
from tests.support import CONSTANTS, make_plan, train

GUESS = toy("Guess") | {"hidden": 8, "games_per_shard": 8, "snapshot_every": 2}
RUN = GUESS | {"opponents": ["league@3", CONSTANTS[0]], "shards": 2, "steps": 16 * 12}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    out = tmp_path_factory.mktemp("league") / "run"
    train(out, checkpoint_every=16 * 5, keep_checkpoints=0, **RUN)
    return out


def league_rows(run):
    return [row for row in read_metrics(run) if row["kind"] == "league"]


def weights_hash(run):
    return read_checkpoint(run).weights.sha256


def back_at_update_5(run, folder):
    """A copy as a crash would have left it, with snapshots that are newer than its checkpoint."""
    copy = shutil.copytree(run, folder / "moved")
    for path in checkpoints_of(copy)[2:]:
        path.unlink()
    return copy


class LeagueHarness:
    """A league and a worker without a learner. Version v always plays action v % 2."""

    def __init__(self, folder, **settings):
        self.plan = make_plan(opponents="league", **GUESS | {"snapshot_every": 1} | settings)
        self.alive = weakref.WeakSet()
        self.league = League(self.plan, SimpleNamespace(share=self._share), folder)
        self.worker, self.weights = (
            RolloutWorker(self.plan.settings, False),
            initial_weights(self.plan),
        )

    def update(self):
        version, league = self.weights.version, self.league
        (assignment,) = league.assign(version, version)
        current, saved = Shared(codec.encode(self.weights)), league.saved(assignment.lineups)
        rollout = codec.decode(self.worker.run(codec.encode(assignment), current, saved), Rollout)
        arrays = self.weights.arrays["shared"]
        bias = max(name for name in arrays if name.startswith("actor") and "bias" in name)
        arrays = arrays | {bias: 99 * np.eye(2, dtype=np.float32)[(version + 1) % 2]}
        self.weights = replace(self.weights, version=version + 1, arrays={"shared": arrays})
        self.rows = league.record([rollout], self.weights)
        return rollout

    def _share(self, packet):
        self.alive.add(shared := Shared(packet))
        return shared


def snapshots_met(rollout):
    return {int(key.partition(":")[2]) for o in rollout.lineups for key in o.sources("saved")}


def test_snapshots_rows_and_table_agree(run):
    rows, table = league_rows(run), json.loads((run / "league" / "table.json").read_text())
    assert [(row["update"], row["steps"], row["size"]) for row in rows] == [
        (2 * n, 32 * n, n) for n in range(1, 7)
    ]
    assert rows[-1]["snapshots"] == table["snapshots"] == [2, 4, 6, 8, 10, 12]
    assert rows[-1]["ratings"] == table["ratings"]
    assert rows[-1]["payoffs"][-1] is None
    payoffs = np.array(table["payoffs"], float)
    assert set(np.round(payoffs + payoffs.T, 9)[~np.isnan(payoffs)]) == {1}  # One of two scores.


def test_a_snapshot_loads_alone(run, tmp_path):
    snapshot = shutil.copy(run / "league" / "update-00000004.ckpt", tmp_path)
    assert read_checkpoint(snapshot).training is None
    assert sparring.test(snapshot, test_pass=2)["weights_version"] == 4


def test_a_moved_run_resumes_to_the_same_weights_and_league(run, tmp_path):
    copy = back_at_update_5(run, tmp_path)
    shutil.copy(copy / "league/update-00000002.ckpt", copy / "league/update-00000099.ckpt")
    assert sparring.train(resume=copy)["weights_sha256"] == weights_hash(run)
    assert league_rows(copy) == league_rows(run)
    assert (copy / "league/table.json").read_text() == (run / "league/table.json").read_text()
    assert not (copy / "league/update-00000099.ckpt").exists()


@pytest.mark.slow
def test_the_number_of_actors_changes_nothing(run, tmp_path):
    assert train(tmp_path, actors=2, evaluators=0, **RUN)["weights_sha256"] == weights_hash(run)


def test_a_deleted_snapshot_is_named_before_training_goes_on(run, tmp_path):
    copy = back_at_update_5(run, tmp_path)
    (copy / "league" / "update-00000002.ckpt").unlink()
    with pytest.raises(InputError, match=r"snapshot .*update-00000002.ckpt is missing"):
        sparring.train(resume=copy)


def test_the_table_holds_the_known_payoffs(tmp_path):
    harness = LeagueHarness(tmp_path, seat="guesser", matchmaking="uniform")
    for _ in range(8):
        harness.update()
    # Snapshot v's results are those of version v - 1, which guesses the snapshots of its parity.
    later, earlier = np.tril_indices(8, -1)
    means = harness.league.payoffs.means()[later, earlier]
    played = ~np.isnan(means)
    assert played.sum() >= 10
    assert (means == (later - earlier) % 2)[played].all()


def test_matchmaking_prefers_what_it_should(tmp_path):
    shares = {}
    for rule in ("uniform", "latest", "prioritised"):
        league = LeagueHarness(tmp_path, matchmaking=rule).league
        for version in (1, 2, 3):
            league.payoffs.add_results(1, ours=np.ones(1), theirs=np.zeros(1))
            league.payoffs.add_results(2, ours=np.zeros(1), theirs=np.ones(1))
            league.payoffs.add_snapshot(version)
        games = [lineup for update in range(150) for lineup in league.draw(update)[0]]
        shares[rule] = [
            np.mean([f"league:{v}" in game.sources("saved") for game in games]) for v in (1, 2, 3)
        ]
    assert shares["uniform"] == pytest.approx([1 / 3] * 3, abs=0.05)
    assert shares["latest"] == [0, 0, 1]
    assert shares["prioritised"] == pytest.approx(np.array([0.05, 1, 1]) / 2.05, abs=0.05)


@pytest.mark.slow
def test_100_snapshots_leave_memory_batches_and_rows_bounded(tmp_path):
    harness = LeagueHarness(tmp_path, matchmaking="uniform", games_per_shard=4)
    opponents = [snapshots_met(harness.update()) for _ in range(100)]
    gc.collect()
    assert len(set().union(*opponents)) > max(CACHED_WEIGHTS, SHARED_SNAPSHOTS)
    assert max(map(len, opponents)) == harness.plan.settings.snapshots_per_shard
    assert len(harness.alive) <= SHARED_SNAPSHOTS
    assert len(harness.worker.player_factory._cache) <= CACHED_WEIGHTS
    assert (harness.rows[0]["size"], len(harness.rows[0]["ratings"])) == (100, REPORTED_SNAPSHOTS)


def test_a_running_trial_keeps_its_opponent_while_the_league_moves_on(tmp_path):
    settings = {"history_size": 7, "segment_length": 2, "league_size": 2, "matchmaking": "latest"}
    harness = LeagueHarness(tmp_path, seat="guesser", games_per_shard=1, **settings)
    hidden = []
    for _ in range(14):
        rollout = harness.update()
        guess = rollout.weights_version % 2
        hidden += [guess if right else 1 - guess for right in rollout.episodes.reward]
    # The trials begin in updates 3, 7 and 10. Before them, there was no snapshot to meet.
    assert np.reshape(hidden, (4, 7))[1:].tolist() == [[1] * 7, [1] * 7, [0] * 7]
