"""Whatever happens to its processes, a run ends as if nothing had."""

import os
import random
import resource
import signal
import sys

import pytest

import sparring
from benchmarks.soak import actors_of, memory_bytes, spilled_bytes
from sparring.protocols.checkpoint import checkpoints_of, read_checkpoint
from tests.faults.conftest import results
from tests.faults.processes import LearnerProcess, flags, is_alive
from tests.support import command

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="processes are watched in /proc"),
]

MB = 2**20


def saved_update(run):
    return read_checkpoint(run).training.progress.update


def kill_an_actor(started, rng):
    victim = rng.choice(started.until(lambda: actors_of(started.process)))
    victim.kill()
    started.until(lambda: not is_alive(victim))


def test_random_kills_and_a_sigterm_change_nothing(scene):
    rng = random.Random(1)
    scene.gate(19)
    with LearnerProcess(**scene.settings, actors=2) as started:
        for update in sorted(rng.sample(range(1, 14), 2)):
            started.reach(update)
            kill_an_actor(started, rng)
        started.reach(17)
        started.process.kill()
        assert started.finish() == -signal.SIGKILL

    scene.gate(32)
    for moment, gains in (("writing", 0), ("pruning", 4)):
        before = saved_update(scene.run)
        dying = ("tests.faults.dying", moment)
        with LearnerProcess(program=dying, resume=scene.run, actors=0) as started:
            assert started.finish() == -signal.SIGKILL, started.output
        assert len(started.rows()) == before + 4
        assert saved_update(scene.run) == before + gains

    with LearnerProcess(resume=scene.run, actors=1) as started:
        started.reach(rng.randrange(28, 31))
        kill_an_actor(started, rng)
        started.until(lambda: "actor was lost" in started.output)
        scene.gate(37)
        started.reach(36)
        started.process.terminate()
        assert started.finish() == 0, started.output
    assert sum(fleet["restarts"] for fleet in started.rows()[-1]["fleets"].values()) >= 1
    assert 36 <= saved_update(scene.run) == len(started.rows())

    scene.gate()
    sparring.train(resume=scene.run, actors=0)
    assert sorted((scene.run / "checkpoints").iterdir()) == checkpoints_of(scene.run)
    assert results(scene.run)["validation"] == scene.undisturbed["validation"] != []
    scene.check_ending()


def test_a_hung_actor_a_lost_evaluator_and_a_throwing_game_are_counted(scene):
    scene.order("rollout.hang")
    scene.order("evaluator.die")
    with LearnerProcess(**scene.settings, actors=2, deadline_s=6) as started:
        started.until(lambda: "evaluator actor was lost" in started.output)
        assert started.finish() == 0, started.output
        assert "rollout actor gave no answer in 6 s" in started.output
    assert started.rows()[-1]["fleets"]["rollout"]["timeouts"] >= 1
    assert sum(row["game_errors"] for row in started.rows()) > 0
    # The test that was lost with its evaluator is done again.
    assert started.rows("test")[0]["weights_version"] == 5
    scene.check_ending()


def test_a_running_learner_holds_its_folder_and_ctrl_c_stops_it_with_a_checkpoint(scene, capfd):
    scene.gate(5)
    with LearnerProcess(**scene.settings, actors=1) as started:
        started.reach(5)
        for again in (["--resume", scene.run], ["--out", scene.run]):
            status, _, said = command(capfd, "train", *again)
            assert status == 2
            assert ("Another command" if "--resume" in again else "already exists") in said

        scene.gate(13)
        started.reach(13)
        os.killpg(started.process.pid, signal.SIGINT)
        assert started.finish() == 0, started.output
        assert "trainer.py" not in started.output  # Only the game's traceback is shown.
        assert f"sparring train --resume {scene.run}" in started.output
    assert started.rows()[-1]["fleets"]["rollout"]["restarts"] == 0
    assert saved_update(scene.run) == len(started.rows())

    scene.gate()
    sparring.train(resume=scene.run, actors=0)
    scene.check_ending()


def test_a_game_that_always_throws_stops_the_run_with_its_traceback(scene, capfd):
    scene.settings["game_args"]["chance"] = 1
    line = [*flags(scene.settings), "--actors", 0, "--metrics-port", 0]
    status, _, errors = command(capfd, "train", *line)
    assert status == 1 and 'raise RuntimeError("the simulator fell over")' in errors
    assert "trainer.py" not in errors  # It is the game's traceback, not ours.


def test_a_full_disk_keeps_the_last_good_checkpoint(scene):
    scene.gate(5)
    with LearnerProcess(**scene.settings, actors=0) as started:
        started.reach(5)
        kept = {path: path.read_bytes() for path in checkpoints_of(scene.run)}
        room = len(kept[max(kept)]) // 2  # A limit on file size fails writes as a full disk does.
        started.process.rlimit(resource.RLIMIT_FSIZE, (room, room))
        scene.gate()
        assert started.finish() == 1
        assert f"Make room, then go on with --resume {scene.run}" in started.output
        assert "trainer.py" not in started.output  # Only the game's traceback is shown.
    assert {path: path.read_bytes() for path in (scene.run / "checkpoints").iterdir()} == kept
    sparring.train(resume=scene.run)
    scene.check_ending()


def test_actors_that_outrun_the_learner_keep_few_bytes_in_flight(tmp_path):
    """Each update is two rollouts of five 1 MB observations, so 120 MB pass through the store."""
    shape = {"shards": 2, "games_per_shard": 1, "passes": 1, "minibatches": 1, "evaluators": 0}
    shape["picture_side"] = 0
    with LearnerProcess(game="tests.games:Heavy", out=tmp_path, actors=2, **shape) as started:
        started.reach(12)
        touched = memory_bytes(started.process)["store"]  # A page stays once it has been used.
        assert spilled_bytes(started.process, started.temp) == 0
    assert max(row["fleets"]["rollout"]["in_flight"] for row in started.rows()) <= 4
    assert 10 * MB < touched < 60 * MB
