"""Weights & Biases, in its offline mode alone."""

import sys
from types import SimpleNamespace

import pytest

import learner
from learner.jobs import boards
from tests.faults.processes import rows_of
from tests.support import sparring, train

TINY = {"game": "tests.games:Bandit", "shards": 1, "games_per_shard": 4, "test_pass": 4}


@pytest.fixture
def wandb(tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")  # It turns off the telemetry too.
    for folder in ("CONFIG", "CACHE", "DATA"):
        monkeypatch.setenv(f"WANDB_{folder}_DIR", str(tmp_path / folder))
    import wandb

    yield wandb
    wandb.teardown()


def test_it_gets_the_rows_and_the_settings_and_goes_on_after_a_resume(wandb, tmp_path, monkeypatch):
    logged, real = [], wandb.Run.log
    monkeypatch.setattr(wandb.Run, "log", lambda *call: logged.append(call[1]) or real(*call))
    monkeypatch.setattr(boards, "MOST_UPDATES", 5)
    train(run := tmp_path / "run", **TINY, steps=40, wandb=True, callbacks=lambda row: True)
    learner.train(resume=run)

    updates = {row["steps"]: row["reward"] for row in rows_of(run, "update")}
    shown = [(row["steps"], row["update/reward"]) for row in logged if "update/reward" in row]
    assert shown == [(steps, updates[steps]) for steps in range(8, 41, 8)]
    tests = [row["test/reward"] for row in logged if "test/reward" in row]
    assert tests == [row["reward"] for row in rows_of(run, "test")]
    files = sorted(run.glob("wandb/offline-run-*/*.wandb"))
    assert {file.name for file in files} == {f"run-{(run / 'wandb/id').read_text()}.wandb"}
    assert b"games_per_shard" in files[-1].read_bytes()
    assert b"validation/best_reward" in files[-1].read_bytes()


def test_its_failure_does_not_end_the_run(wandb, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(wandb, "init", lambda **_: 1 / 0)
    assert train(tmp_path / "run", **TINY, steps=8, wandb=True)["steps"] == 8
    assert "goes on without it" in caplog.text


def test_without_its_extra_or_an_account_it_is_refused_at_the_start(tmp_path, capfd, monkeypatch):
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    online = SimpleNamespace(settings=SimpleNamespace(mode="online"))
    stand_in = SimpleNamespace(__spec__=1, run=None, setup=lambda: online, login=lambda **_: False)
    for module, remedy in ((None, "pip install '.[wandb]'"), (stand_in, "wandb login")):
        monkeypatch.setitem(sys.modules, "wandb", module)
        status, _, said = sparring(capfd, "train", "--wandb", "--out", tmp_path / "run")
        assert status == 2 and remedy in said
        assert not (tmp_path / "run").exists()
