"""What a run makes of a folder or a port that is not as it should be."""

import os
import resource
import socket

import pytest

from sparring.learner.storage.run_folder import RunFolder, default_path, read_metrics
from sparring.protocols import checkpoint, migrations
from sparring.protocols.checkpoint import checkpoints_of, read_checkpoint
from sparring.protocols.errors import RunError
from tests.faults.processes import flags
from tests.faults.steered import Steered
from tests.support import command


@pytest.fixture
def finished(scene):
    scene.train()
    return scene


def contents(run):
    return {path: path.read_bytes() for path in run.rglob("*") if path.is_file()}


@pytest.mark.slow
def test_resume_passes_over_damaged_checkpoints_and_keeps_them(finished, capfd):
    _, flipped, halved = checkpoints_of(finished.run)
    flipped.write_bytes(flipped.read_bytes().replace(b"sparring", b"sparrinG"))
    halved.write_bytes(halved.read_bytes()[:1000])
    damaged = {flipped.read_bytes(), halved.read_bytes()}
    with (finished.run / "metrics.jsonl").open("a") as file:
        file.write('{"kind": "upd')

    status, _, said = command(capfd, "train", "--resume", finished.run)
    assert status == 0
    assert f"{flipped} is damaged" in said and f"{halved} is damaged" in said
    assert "from update 32" in said
    assert damaged <= set(contents(finished.run).values())
    finished.check_ending()


@pytest.mark.slow
def test_a_resume_that_fails_leaves_no_summary_of_the_earlier_start(finished, capfd, monkeypatch):
    monkeypatch.setattr(Steered, "step", lambda *_: 1 / 0)
    status, _, said = command(capfd, "train", "--resume", finished.run, "--steps", 10_000)
    assert (status, "ZeroDivisionError" in said) == (1, True)
    assert not (finished.run / "summary.json").exists()


@pytest.mark.slow
def test_a_resume_that_is_refused_changes_nothing(finished, capfd, monkeypatch):
    def refusal(*arguments):
        before = contents(finished.run)
        status, _, said = command(capfd, "train", "--resume", finished.run, *arguments)
        assert status == 2
        assert contents(finished.run) == before
        return said

    oldest, middle, newest = checkpoints_of(finished.run)
    whole = read_checkpoint(newest)
    with monkeypatch.context() as patched:
        newer = migrations.Format([*migrations.CHECKPOINT.steps, dict])
        patched.setattr(migrations, "CHECKPOINT", newer)
        checkpoint.write_checkpoint(newest, whole)
    assert "Upgrade" in refusal()  # It is not damaged, so an older one must not replace it.

    newest.write_bytes(b"")
    assert "--device" in refusal("--device", "abacus")

    oldest.write_bytes(b"")
    middle.write_bytes(b"")
    assert f"No checkpoint of {finished.run} is whole" in refusal()


@pytest.mark.slow
def test_a_start_that_was_killed_before_its_first_checkpoint_can_be_made_again(scene):
    (scene.run / "checkpoints").mkdir(parents=True)
    (scene.run / "checkpoints" / ".update-00000000.ckpt.partial").write_bytes(b"half")
    (scene.run / ".lock").touch()
    scene.train()
    scene.check_ending()


def test_runs_that_start_in_the_same_second_get_folders_of_their_own():
    assert len({default_path("kuhn") for _ in range(3)}) == 3


def test_two_writers_of_one_file_both_succeed_and_leave_it_whole(tmp_path, monkeypatch):
    def overtaken(descriptor, real=os.fsync):
        monkeypatch.setattr(os, "fsync", real)
        checkpoint.write_atomically(tmp_path / "file", b"the other's, which is longer")

    monkeypatch.setattr(os, "fsync", overtaken)
    checkpoint.write_atomically(tmp_path / "file", b"ours")
    assert contents(tmp_path) == {tmp_path / "file": b"ours"}


def test_a_row_that_does_not_fit_is_not_left_torn(tmp_path):
    folder, limits = RunFolder(tmp_path), resource.getrlimit(resource.RLIMIT_FSIZE)
    folder.append_metrics({"kind": "first"})
    before = contents(tmp_path)
    with pytest.raises(RunError, match="Make room"):
        try:
            resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
            folder.append_metrics({"kind": "long" * 100})
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert contents(tmp_path) == before
    folder.append_metrics({"kind": "second"})
    assert [row["kind"] for row in read_metrics(tmp_path)] == ["first", "second"]


@pytest.mark.slow
def test_a_busy_port_is_refused_before_a_folder_is_made(scene, capfd):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = busy.getsockname()[1]
        status, _, said = command(capfd, "train", *flags(scene.settings), "--metrics-port", port)
    assert status == 2
    assert f"port {port}: Address already in use. Choose another --metrics-port" in said
    assert not scene.run.exists()
