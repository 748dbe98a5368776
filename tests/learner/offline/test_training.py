"""Offline evaluation during training, and behaviour cloning."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

import sparring
from benchmarks.offline import KUHN_POLICIES, kuhn_run
from sparring import clone, estimate, record
from sparring.learner.storage.run_folder import read_metrics
from sparring.learner.training.trainer import Trainer
from sparring.protocols.errors import InputError
from tests.learner.offline.logs import FIXTURES, point_estimates, two_step_rows, write
from tests.support import TINY_KUHN, command, train

DATA = FIXTURES / "version-1"
TINY = TINY_KUHN | {"history_size": 3, "shards": 1, "test_pass": 1, "steps": 150}
ROW = (
    "format_version kind weights_version steps estimates effective_sample_size loss "
    "evaluated_steps evaluated_steps_lifetime passes passes_lifetime episode_length"
)


def rows(run, kind="offline"):
    return [row for row in read_metrics(run) if row["kind"] == kind]


@pytest.mark.slow
def test_rows_come_every_n_updates_and_leave_training_alone(tmp_path):
    run = tmp_path / "run"
    summary = train(run, offline_data=DATA, offline_every=2, offline_passes=2, **TINY)
    found, last = rows(run), summary["updates"]
    assert [row["weights_version"] for row in found] == [*range(2, last, 2), last]
    assert set(found[0]) == set(ROW.split())
    assert [row["passes_lifetime"] for row in found] == [2 * (i + 1) for i in range(len(found))]
    assert rows(run, "update")[0]["fleets"]["offline"]["ready"] == 1

    alone = estimate(run, DATA, estimators=list(found[-1]["estimates"]))
    assert point_estimates(found[-1]) == pytest.approx(point_estimates(alone))
    assert found[-1]["effective_sample_size"] == pytest.approx(alone["effective_sample_size"])
    assert found[-1]["evaluated_steps"] == 2 * alone["steps"]
    assert summary["weights_sha256"] == train(tmp_path / "plain", **TINY)["weights_sha256"]


@pytest.mark.slow
def test_totals_survive_a_resume_from_another_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(FIXTURES)
    train(tmp_path, offline_data="version-1", offline_passes=0.5, offline_batch_size=4, **TINY)
    before = len(rows(tmp_path))
    monkeypatch.chdir(tmp_path)
    sparring.train(resume=tmp_path, steps=300)
    found = rows(tmp_path)
    assert len(found) > before
    assert 0.5 <= found[-1]["passes"] < 0.8
    assert found[-1]["evaluated_steps_lifetime"] == sum(row["evaluated_steps"] for row in found)


def test_bad_data_is_refused_before_training(tmp_path):
    with pytest.raises(InputError, match="line 1: obs"):
        train(tmp_path / "run", offline_data=write(tmp_path / "a.jsonl", two_step_rows()), **TINY)
    assert not (tmp_path / "run" / "checkpoints").exists()


@pytest.mark.slow
def test_three_kinds_of_actor_share_ray_and_agree_with_inline(tmp_path):
    settings = TINY | {"offline_data": DATA, "offline_every": 1000}
    train(tmp_path / "ray", actors=1, **settings)
    train(tmp_path / "inline", **settings)
    assert set(rows(tmp_path / "ray", "update")[-1]["fleets"]) == {
        "rollout",
        "evaluator",
        "offline",
    }
    assert rows(tmp_path / "ray") == rows(tmp_path / "inline") != []


@pytest.mark.slow
def test_a_clone_is_a_run_like_any_other(tmp_path, capfd):
    teacher, truth = kuhn_run(tmp_path / "teacher", KUHN_POLICIES["sound"])
    data, run = tmp_path / "data", tmp_path / "clone"
    record(teacher, data, episodes=5000, actors=0)
    flags = ["--out", run, "--steps", "240k", "--offline-every", 180, "--json"]
    status, out, _ = command(capfd, "clone", data, *flags)
    assert status == 0
    assert [row["weights_version"] for row in rows(run)] == [180, 360, json.loads(out)["updates"]]
    assert rows(run)[-1]["loss"] == pytest.approx(
        -pd.read_parquet(data).action_logp.mean(), abs=0.01
    )
    assert sparring.test(run, test_pass=10_000)["reward"] == pytest.approx(truth, abs=0.02)
    further = TINY | {"history_size": 1, "start_from": run, "opponents": [run]}
    assert train(tmp_path / "further", **further)["steps"] >= 150


@pytest.mark.slow
def test_a_clone_has_met_the_opponents_of_all_its_recordings_and_no_others(tmp_path):
    first, second = "kuhn:0.1,0.2", "kuhn:0.3,0.4"
    for name, opponent in (("a", first), ("b", second)):
        options = {"game": "kuhn", "history_size": 1, "episodes": 20, "actors": 0}
        record("random", tmp_path / "data" / name, opponents=opponent, **options)
    clone(tmp_path / "data", out=tmp_path / "run", steps=20, hidden=4)
    tested = sparring.test(tmp_path / "run", opponents=[first, second, "kuhn:train"], test_pass=1)
    assert tested["opponents_in_training"] == 2


@pytest.mark.slow
def test_cloning_streams_data_that_is_too_large_to_keep(tmp_path, monkeypatch):
    monkeypatch.setattr("sparring.learner.offline.clone.MAX_CACHED_BYTES", 0)
    clone(DATA, out=tmp_path, steps=600, offline_every=5)
    assert rows(tmp_path)[-1]["loss"] < rows(tmp_path)[0]["loss"]


@pytest.mark.slow
@pytest.mark.parametrize("history_size", [1, 2])
def test_a_killed_cloning_goes_on_to_the_same_weights(tmp_path, monkeypatch, history_size):
    data, run = tmp_path / "data", tmp_path / "run"
    record("random", data, game="kuhn", history_size=history_size, episodes=40, actors=0)
    more = tmp_path / "more"
    record("random", more, game="kuhn", history_size=history_size, episodes=44, actors=0)
    options = {"steps": 300, "batch_size": 10, "hidden": 4}
    whole = clone(data, out=tmp_path / "whole", **options)

    def update(trainer, real=Trainer._update):
        if trainer.progress.update == 14:
            raise MemoryError
        real(trainer)

    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr(Trainer, "_update", update)
        clone(data, out=run, **options)
    with pytest.raises(InputError, match="unfinished clone that was begun with --steps 300"):
        clone(data, out=run, **options | {"steps": 400})
    with pytest.raises(InputError, match="unfinished clone that was begun with other data"):
        clone(more, out=run, **options)
    with pytest.raises(InputError, match="sparring clone command again"):
        sparring.train(resume=run)
    assert clone(data, out=run, **options)["weights_sha256"] == whole["weights_sha256"]
    assert rows(run) == rows(tmp_path / "whole") and whole["needs"] == {}
    with pytest.raises(InputError, match="--start-from"):
        sparring.train(resume=run)


@pytest.mark.slow
def test_a_clone_is_judged_on_trials_that_it_has_not_learned(tmp_path):
    """The actions are random, and so can only be memorised."""
    rng, step = np.random.default_rng(0), {"rewards": 0, "terminateds": True, "action_prob": 0.5}
    steps = [
        step | {"obs": rng.random(4).tolist(), "actions": int(rng.integers(2))} for _ in range(200)
    ]
    data = write(tmp_path / "log.jsonl", steps)
    options = {
        "game": "CartPole-v1",
        "steps": 150_000,
        "learning_rate": 0.02,
        "offline_every": 10**6,
    }
    learned = clone(data, out=tmp_path / "all", offline_data=data, **options)["offline"]
    held_out = clone(data, out=tmp_path / "most", **options)["offline"]
    assert learned["loss"] < 0.5 < np.log(2) < held_out["loss"]
    assert 10 <= held_out["evaluated_steps"] <= 30


def test_foreign_data_needs_its_game(tmp_path):
    with pytest.raises(InputError, match="Add --game"):
        clone(FIXTURES / "rllib-episodes", out=tmp_path)


@pytest.mark.slow
def test_a_clone_with_separate_test_data_prints_its_training_datas_warnings(tmp_path, capfd):
    data = shutil.copytree(DATA, tmp_path / "data")
    (data / "notes.txt").touch()
    clone(data, out=tmp_path / "run", steps=20, offline_data=DATA, history_size=1, hidden=4)
    assert "Not read: notes.txt" in capfd.readouterr().err
