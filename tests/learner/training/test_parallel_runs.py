"""Many runs at once: reuse, failures, Ctrl-C, nodes without a shared disk, and Ray."""

import json
import shutil
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import pytest

import sparring
from sparring.learner.config import resolve
from sparring.learner.evaluation.online_test import run_saved_test
from sparring.learner.storage.locks import FolderInUse, locked
from sparring.learner.training import parallel_runs, remote_run
from sparring.learner.training.parallel_runs import RunTask, RunWorker, run_in_parallel
from sparring.protocols import consent
from sparring.protocols.checkpoint import checkpoints_of
from sparring.protocols.errors import InputError
from tests.support import TINY_KUHN, train

TINY = TINY_KUHN | {"game": "kuhn", "steps": 1000, "evaluators": 0}
TEST = {"test_pass": 2}

run_with_tests = partial(run_in_parallel, run_test=run_saved_test)


def task(out, tests=(TEST,), **settings):
    return RunTask(resolve.resolve_for_game(None, TINY | {"out": str(out)} | settings), tests)


def broken(observation):
    raise RuntimeError("the opponent fell over")


def hashes(outcomes):
    return [outcome.summary["weights_sha256"] for outcome in outcomes]


def reused(finished):
    """Return the outcome of a finished task, and check that nothing was done again."""
    messages = []
    (outcome,) = run_with_tests([finished], actors=0, log=messages.append)
    assert messages == ["1 of 1 runs are finished already."]
    return outcome


@pytest.fixture(scope="module")
def plain_run(tmp_path_factory):
    """The summary of `sparring.train` with the same settings as the tasks."""
    return train(tmp_path_factory.mktemp("lone") / "run", **TINY)


@pytest.fixture
def ctrl_c(monkeypatch):
    """A function that makes the next update end with Ctrl-C."""
    from sparring.learner.training.trainer import Trainer

    def update(trainer, real=Trainer._update):
        real(trainer)
        monkeypatch.setattr(Trainer, "_update", real)
        signal.raise_signal(signal.SIGINT)

    return lambda: monkeypatch.setattr(Trainer, "_update", update)


@pytest.mark.slow
def test_a_failed_run_leaves_the_others_and_finished_ones_are_reused(
    tmp_path, plain_run, monkeypatch
):
    bad = task(tmp_path / "bad", opponents=[f"{__file__}:broken"])
    failed, good = run_with_tests([bad, task(tmp_path / "good")], actors=0)
    assert "the opponent fell over" in failed.error
    assert hashes([good]) == [plain_run["weights_sha256"]]
    assert good.tests[0]["reward"] == sparring.test(plain_run["run"], **TEST)["reward"]

    monkeypatch.setattr(parallel_runs, "start_run", None)
    (more,) = run_with_tests([task(tmp_path / "good", [TEST, {"test_pass": 3}])], actors=0)
    assert [result["passes"] for result in more.tests] == [2, 3]
    (again,) = run_in_parallel([task(tmp_path / "good")], run_test=pytest.fail, actors=0)
    assert again.tests == good.tests


@pytest.mark.slow
@pytest.mark.parametrize("name", ["summary.json", "tested.json"])
def test_a_newer_releases_file_is_refused_and_left_untouched(tmp_path, plain_run, name):
    run = shutil.copytree(plain_run["run"], tmp_path / "run")
    newer = json.dumps({"format_version": 99, "stopped_by": "steps", "results": {}})
    (run / name).write_text(newer)
    with pytest.raises(InputError, match=f"{name} has format version 99"):
        run_with_tests([task(run)], actors=0)
    assert (run / name).read_text() == newer


def test_tests_need_a_function_that_plays_them(tmp_path):
    with pytest.raises(TypeError, match="need run_test"):
        run_in_parallel([task(tmp_path)], actors=0)


@pytest.mark.slow
def test_another_run_in_the_folder_is_refused_before_any_starts(tmp_path, plain_run):
    with pytest.raises(InputError, match="seed 1, and now it is 2"):
        run_with_tests([task(tmp_path / "new"), task(plain_run["run"], seed=2)], actors=0)
    assert not (tmp_path / "new").exists()


@pytest.mark.slow
def test_a_run_that_another_command_is_training_is_waited_for_and_reused(
    tmp_path, plain_run, caplog, monkeypatch
):
    monkeypatch.setattr(parallel_runs, "start_run", None)
    with ThreadPoolExecutor(1) as other, locked(run := tmp_path / "run"):
        waiting = other.submit(run_in_parallel, [task(run, ())], actors=0)
        while "Waiting for another command" not in caplog.text and not waiting.done():
            time.sleep(0.01)
        shutil.copytree(plain_run["run"], run, dirs_exist_ok=True)
    assert hashes(waiting.result()) == [plain_run["weights_sha256"]]


def test_a_node_without_the_drivers_disk_locks_the_drivers_run(tmp_path):
    driver, run = remote_run.DriverFiles(tmp_path), tmp_path / "run"
    with locked(run):
        assert not driver.try_lock(run)
    assert driver.try_lock(run) and driver.try_lock(run)
    with pytest.raises(FolderInUse), locked(run):
        pass
    driver.unlock(run)
    with locked(run):
        pass


@pytest.mark.slow
def test_ctrl_c_stops_them_all_and_they_resume(tmp_path, plain_run, ctrl_c):
    tasks = [task(tmp_path / "first"), task(tmp_path / "second")]
    ctrl_c()
    with pytest.raises(KeyboardInterrupt):
        run_with_tests(tasks, actors=0)
    assert len(checkpoints_of(tmp_path / "first")) > 1 and not (tmp_path / "second").exists()
    assert hashes(run_with_tests(tasks, actors=0)) == [plain_run["weights_sha256"]] * 2


@pytest.mark.slow
def test_a_node_without_the_drivers_disk_gives_the_same_run(
    tmp_path, plain_run, ctrl_c, monkeypatch
):
    shutil.copytree(plain_run["run"], tmp_path / "rival")
    own = {"opponents": [str(tmp_path / "rival"), "random"], "start_from": str(tmp_path / "rival")}
    (local,) = run_with_tests([task(tmp_path / "home", **own)], actors=0)
    monkeypatch.setattr(remote_run, "_shares_disk", lambda *_: False)
    worker, remote = (
        RunWorker(remote_run.DriverFiles(tmp_path), consent.Consent(), run_saved_test),
        task(tmp_path / "far", **own),
    )
    ctrl_c()
    for stopped_by in ("signal", "steps"):
        assert worker.run(*parallel_runs._plan_task(remote)) is None
        assert json.loads((remote.run / "summary.json").read_text())["stopped_by"] == stopped_by
    back = reused(remote)
    assert hashes([back]) == hashes([local])
    assert back.tests[0]["reward"] == sparring.test(remote.run, **TEST)["reward"]
    assert [p.name for p in checkpoints_of(remote.run)] == [
        p.name for p in checkpoints_of(local.run)
    ]


@pytest.mark.slow
def test_on_ray_the_weights_equal_a_plain_runs_and_ctrl_c_saves(tmp_path, plain_run):
    short, long = task(tmp_path / "short"), task(tmp_path / "long", (), steps="1B")
    long = replace(long, settings=replace(long.settings, checkpoint_every=10**9))
    messages, done = [], threading.Event()

    def interrupt():
        while not done.is_set():
            if "[1/2] short is finished." in messages and (long.run / "metrics.jsonl").exists():
                return signal.raise_signal(signal.SIGINT)
            time.sleep(0.05)
        return None

    threading.Thread(target=interrupt, daemon=True).start()
    try:
        with pytest.raises(KeyboardInterrupt):
            run_with_tests([short, long], actors=2, address="local", log=messages.append)
    finally:
        done.set()
    assert json.loads((long.run / "summary.json").read_text())["stopped_by"] == "signal"
    assert hashes([reused(short)]) == [plain_run["weights_sha256"]]
