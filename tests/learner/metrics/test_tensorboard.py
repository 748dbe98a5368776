import struct
import sys

import pytest
from tensorboardX.proto.event_pb2 import Event, SessionLog

import learner
from protocols.checkpoint import checkpoints_of
from tests.faults.processes import rows_of
from tests.support import sparring, train


def read_events(path):
    """A record is a length, its checksum, an event and its checksum."""
    data = path.read_bytes()
    while data:
        (length,) = struct.unpack_from("<Q", data)
        yield Event.FromString(data[12 : 12 + length])
        data = data[16 + length :]


def shown(run, tag):
    """Steps and values as TensorBoard shows them: a start hides all from its step on."""
    points = []
    for path in sorted((run / "tensorboard").glob("events.out.tfevents.*")):
        for event in read_events(path):
            if event.session_log.status == SessionLog.START:
                points = [point for point in points if point[0] < event.step]
            points += [(event.step, v.simple_value) for v in event.summary.value if v.tag == tag]
    return points


def test_the_events_follow_the_rows_across_a_resume(tmp_path):
    settings = {"shards": 1, "steps": 96, "checkpoint_every": 48, "test_every": 32, "test_pass": 5}
    train(tmp_path, game="tests.games:Bandit", tensorboard=True, games_per_shard=16, **settings)
    checkpoints_of(tmp_path)[-1].unlink()
    learner.train(resume=tmp_path)

    updates, tests = rows_of(tmp_path, "update"), rows_of(tmp_path, "test")
    assert (len(updates), len(tests)) == (6, 3)
    (policy,) = updates[0]["policies"]
    for tag, expected in {
        "update/reward": [(row["steps"], row["reward"]) for row in updates],
        f"update/kl/{policy}": [(row["steps"], row["policies"][policy]["kl"]) for row in updates],
        "test/reward": [(row["steps"], row["reward"]) for row in tests],
    }.items():
        assert shown(tmp_path, tag) == [pytest.approx(point) for point in expected]


def test_without_its_extra_it_is_refused_at_the_start(tmp_path, capfd, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorboardX", None)
    status, _, said = sparring(capfd, "train", "--tensorboard", "--out", tmp_path / "run")
    assert status == 2
    assert "pip install '.[tensorboard]'" in said
    assert not (tmp_path / "run").exists()
