"""TensorBoard, and Weights & Biases in its offline mode."""

import struct
import sys
from importlib import import_module
from types import SimpleNamespace
from unittest.mock import create_autospec

import pytest
from tensorboardX.proto.event_pb2 import Event, SessionLog

import sparring
from sparring.learner.metrics import loggers
from sparring.protocols.checkpoint import checkpoints_of
from tests.faults.processes import rows_of
from tests.support import command, train

TINY = {"game": "tests.games:Bandit", "shards": 1, "games_per_shard": 4, "test_pass": 4}


def read_events(path):
    """Yield the file's events. A record is a length, its checksum, an event and its checksum."""
    data = path.read_bytes()
    while data:
        (length,) = struct.unpack_from("<Q", data)
        yield Event.FromString(data[12 : 12 + length])
        data = data[16 + length :]


def tensorboard_points(run, tag):
    """Return steps and values as TensorBoard shows them: a resume hides all later steps."""
    points = []
    for path in sorted((run / "tensorboard").glob("events.out.tfevents.*")):
        for event in read_events(path):
            if event.session_log.status == SessionLog.START:
                points = [point for point in points if point[0] < event.step]
            points += [(event.step, v.simple_value) for v in event.summary.value if v.tag == tag]
    return points


@pytest.mark.slow
def test_tensorboard_follows_the_rows_across_a_resume(tmp_path):
    settings = {"shards": 1, "steps": 96, "checkpoint_every": 48, "test_every": 32, "test_pass": 5}
    train(tmp_path, game="tests.games:Bandit", tensorboard=True, games_per_shard=16, **settings)
    checkpoints_of(tmp_path)[-1].unlink()
    sparring.train(resume=tmp_path)

    updates, tests = rows_of(tmp_path, "update"), rows_of(tmp_path, "test")
    assert (len(updates), len(tests)) == (6, 3)
    (policy,) = updates[0]["policies"]
    for tag, expected in {
        "update/reward": [(row["steps"], row["reward"]) for row in updates],
        f"update/kl/{policy}": [(row["steps"], row["policies"][policy]["kl"]) for row in updates],
        "test/reward": [(row["steps"], row["reward"]) for row in tests],
    }.items():
        assert tensorboard_points(tmp_path, tag) == [pytest.approx(point) for point in expected]


def test_tensorboard_without_its_extra_is_refused_at_the_start(tmp_path, capfd, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorboardX", None)
    status, _, error = command(capfd, "train", "--tensorboard", "--out", tmp_path / "run")
    assert status == 2
    assert "pip install '.[tensorboard]'" in error
    assert not (tmp_path / "run").exists()


@pytest.fixture
def wandb(tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")  # It turns off the telemetry too.
    for folder in ("CONFIG", "CACHE", "DATA"):
        monkeypatch.setenv(f"WANDB_{folder}_DIR", str(tmp_path / folder))
    import wandb

    yield wandb
    wandb.teardown()


@pytest.mark.slow
def test_wandb_gets_the_rows_and_the_settings_across_a_resume(wandb, tmp_path, monkeypatch):
    logged, real = [], wandb.Run.log
    monkeypatch.setattr(wandb.Run, "log", lambda *call: logged.append(call[1]) or real(*call))
    monkeypatch.setattr(loggers, "MAX_LOGGED_UPDATES", 5)
    train(run := tmp_path / "run", **TINY, steps=40, wandb=True, callbacks=lambda row: True)
    sparring.train(resume=run)

    updates = {row["steps"]: row["reward"] for row in rows_of(run, "update")}
    shown = [(row["steps"], row["update/reward"]) for row in logged if "update/reward" in row]
    assert shown == [(steps, updates[steps]) for steps in range(8, 41, 8)]
    tests = [row["test/reward"] for row in logged if "test/reward" in row]
    assert tests == [row["reward"] for row in rows_of(run, "test")]
    files = sorted(run.glob("wandb/offline-run-*/*.wandb"))
    assert {file.name for file in files} == {f"run-{(run / 'wandb/id').read_text()}.wandb"}
    assert b"games_per_shard" in files[-1].read_bytes()
    assert b"validation/best_reward" in files[-1].read_bytes()


@pytest.mark.slow
def test_a_failure_of_wandb_does_not_end_the_run(wandb, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(wandb, "init", lambda **_: 1 / 0)
    assert train(tmp_path / "run", **TINY, steps=8, wandb=True)["steps"] == 8
    assert "goes on without it" in caplog.text


def test_wandb_without_its_extra_or_an_account_is_refused(tmp_path, capfd, monkeypatch):
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    online = SimpleNamespace(settings=SimpleNamespace(mode="online"))
    # With the real signature, a wandb that is too old for our call fails this test.
    login = create_autospec(import_module("wandb").login, return_value=False)
    stand_in = SimpleNamespace(__spec__=1, run=None, setup=lambda: online, login=login)
    for module, remedy in ((None, "pip install '.[wandb]'"), (stand_in, "wandb login")):
        monkeypatch.setitem(sys.modules, "wandb", module)
        status, _, error = command(capfd, "train", "--wandb", "--out", tmp_path / "run")
        assert status == 2 and remedy in error
        assert not (tmp_path / "run").exists()
