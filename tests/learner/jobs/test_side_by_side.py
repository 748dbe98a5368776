import json
import shutil
import signal
import threading
import time
from dataclasses import replace

import pytest

import learner
from learner.jobs import away
from learner.jobs import side_by_side as module
from learner.jobs.side_by_side import Runner, Task, side_by_side
from learner.setup import resolve
from protocols import consent
from protocols.checkpoint import checkpoints_of
from protocols.errors import InputError
from tests.support import TINY_KUHN, train

TINY = TINY_KUHN | {"game": "kuhn", "steps": 1000, "evaluators": 0}
TEST = {"test_pass": 2}


def task(out, tests=(TEST,), **settings):
    return Task(resolve.sized(None, TINY | {"out": str(out)} | settings), tests)


def broken(observation):
    raise RuntimeError("the opponent fell over")


def hashes(outcomes):
    return [outcome.summary["weights_sha256"] for outcome in outcomes]


def reused(finished):
    heard = []
    (outcome,) = side_by_side([finished], actors=0, say=heard.append)
    assert heard == ["1 of 1 runs are finished already."]
    return outcome


@pytest.fixture(scope="module")
def lone(tmp_path_factory):
    return train(tmp_path_factory.mktemp("lone") / "run", **TINY)


@pytest.fixture
def ctrl_c(monkeypatch):
    """The first update of the next run ends with Ctrl-C."""
    from learner.training.trainer import Trainer

    def update(trainer, real=Trainer._update):
        real(trainer)
        monkeypatch.setattr(Trainer, "_update", real)
        signal.raise_signal(signal.SIGINT)

    return lambda: monkeypatch.setattr(Trainer, "_update", update)


def test_a_failed_run_leaves_the_others_and_finished_ones_are_reused(tmp_path, lone, monkeypatch):
    bad = task(tmp_path / "bad", opponents=[f"{__file__}:broken"])
    failed, good = side_by_side([bad, task(tmp_path / "good")], actors=0)
    assert "the opponent fell over" in failed.error
    assert hashes([good]) == [lone["weights_sha256"]]
    assert good.tests[0]["reward"] == learner.test(lone["run"], **TEST)["reward"]

    monkeypatch.setattr(module, "start_run", None)
    (more,) = side_by_side([task(tmp_path / "good", [TEST, {"test_pass": 3}])], actors=0)
    assert [result["passes"] for result in more.tests] == [2, 3]
    monkeypatch.setattr(module, "run_saved_test", None)
    (again,) = side_by_side([task(tmp_path / "good")], actors=0)
    assert again.tests == good.tests


def test_another_run_in_the_folder_is_refused_before_any_starts(tmp_path, lone):
    with pytest.raises(InputError, match="seed 1, and now it is 2"):
        side_by_side([task(tmp_path / "new"), task(lone["run"], seed=2)], actors=0)
    assert not (tmp_path / "new").exists()


def test_ctrl_c_stops_them_all_and_they_resume(tmp_path, lone, ctrl_c):
    tasks = [task(tmp_path / "first"), task(tmp_path / "second")]
    ctrl_c()
    with pytest.raises(KeyboardInterrupt):
        side_by_side(tasks, actors=0)
    assert len(checkpoints_of(tmp_path / "first")) > 1 and not (tmp_path / "second").exists()
    assert hashes(side_by_side(tasks, actors=0)) == [lone["weights_sha256"]] * 2


def test_a_node_without_our_disk_gives_the_same_run(tmp_path, lone, ctrl_c, monkeypatch):
    shutil.copytree(lone["run"], tmp_path / "rival")
    own = {"opponents": [str(tmp_path / "rival"), "random"], "start_from": str(tmp_path / "rival")}
    (home,) = side_by_side([task(tmp_path / "home", **own)], actors=0)
    monkeypatch.setattr(away, "_shares_disk", lambda *_: False)
    runner, far = Runner(away.Desk(tmp_path), consent.Consent()), task(tmp_path / "far", **own)
    monkeypatch.setattr(module, "keep_freed_memory", lambda: None)
    ctrl_c()
    for stopped_by in ("signal", "steps"):
        assert runner.run(*module._pack(far)) is None
        assert json.loads((far.run / "summary.json").read_text())["stopped_by"] == stopped_by
    back = reused(far)
    assert hashes([back]) == hashes([home])
    assert back.tests[0]["reward"] == learner.test(far.run, **TEST)["reward"]
    assert [p.name for p in checkpoints_of(far.run)] == [p.name for p in checkpoints_of(home.run)]


def test_on_ray_the_weights_are_a_lone_runs_and_ctrl_c_saves(tmp_path, lone):
    short, long = task(tmp_path / "short"), task(tmp_path / "long", (), steps="1B")
    long = replace(long, settings=replace(long.settings, checkpoint_every=10**9))
    heard, over = [], threading.Event()

    def interrupt():
        while not over.is_set():
            if "[1/2] short is finished." in heard and (long.run / "metrics.jsonl").exists():
                return signal.raise_signal(signal.SIGINT)
            time.sleep(0.05)
        return None

    threading.Thread(target=interrupt, daemon=True).start()
    try:
        with pytest.raises(KeyboardInterrupt):
            side_by_side([short, long], actors=2, address="local", say=heard.append)
    finally:
        over.set()
    assert json.loads((long.run / "summary.json").read_text())["stopped_by"] == "signal"
    assert hashes([reused(short)]) == [lone["weights_sha256"]]
