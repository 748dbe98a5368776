from dataclasses import replace

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from sparring.protocols import checkpoint, codec, migrations
from sparring.protocols.errors import InputError
from sparring.protocols.messages import Assignment, Rollout, Weights
from tests.support import TINY_KUHN, lively_weights, make_plan, play


@pytest.fixture(scope="module")
def weights():
    return lively_weights(make_plan(**TINY_KUHN))


@pytest.fixture(scope="module")
def packet():
    return codec.encode(play(make_plan(**TINY_KUHN))[0])


@given(
    arrays.arrays(
        st.sampled_from([bool, np.uint8, np.int64, np.float32]),
        arrays.array_shapes(min_dims=0, min_side=0),
    )
)
def test_any_array_round_trips(array):
    found = codec.decode(codec.encode(Assignment(1, 2, 3, (), array.T)), Assignment).lineup
    np.testing.assert_array_equal(found, array.T, strict=True)


def test_weights_round_trip_without_a_copy(weights):
    found = codec.decode(codec.encode(weights), Weights)
    assert (found.sha256, found.specs, found.game) == (weights.sha256, weights.specs, weights.game)
    assert np.shares_memory(*(w.arrays["shared"]["actor.0.weight"] for w in (found, weights)))


@given(st.floats(0, 0.999))
def test_a_cut_header_is_refused(packet, share):
    with pytest.raises(codec.ProtocolError):
        codec.decode(
            packet._replace(header=packet.header[: int(share * len(packet.header))]), Rollout
        )


def test_cut_or_missing_buffers_are_refused(packet):
    with pytest.raises(codec.ProtocolError, match="bytes do not make"):
        codec.decode(packet._replace(buffers=[b[:-1] for b in packet.buffers]), Rollout)
    with pytest.raises(codec.ProtocolError, match="buffers"):
        codec.decode(packet._replace(buffers=packet.buffers[:-1]), Rollout)


def test_another_kind_or_version_is_refused(packet):
    with pytest.raises(codec.ProtocolError, match="expected a Weights message, not Rollout"):
        codec.decode(packet, Weights)
    newer = msgspec.msgpack.encode(msgspec.msgpack.decode(packet.header) | {"version": 2})
    with pytest.raises(codec.ProtocolError, match="version 2"):
        codec.decode(packet._replace(header=newer), Rollout)


def test_a_trajectory_whose_parts_disagree_is_refused(packet):
    rollout = codec.decode(packet, Rollout)
    trajectory = rollout.trajectories["shared"]
    short = replace(trajectory.entries, reward=trajectory.entries.reward[1:])
    object.__setattr__(trajectory, "entries", short)
    with pytest.raises(codec.ProtocolError, match="reward must have shape"):
        codec.decode(codec.encode(rollout), Rollout)


@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[:-1], lambda b: b[:900] + bytes([b[900] ^ 1]) + b[901:]]
)
def test_a_damaged_checkpoint_is_refused(tmp_path, weights, damage):
    path = tmp_path / "a.ckpt"
    checkpoint.write_checkpoint(path, checkpoint.Checkpoint({}, weights))
    assert checkpoint.read_checkpoint(path).weights.sha256 == weights.sha256
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match="damaged"):
        checkpoint.read_checkpoint(path)


def test_a_newer_checkpoint_asks_for_an_upgrade(tmp_path, weights, monkeypatch):
    with monkeypatch.context() as future:
        future.setattr(migrations, "CHECKPOINT", migrations.Format([dict] * 98))
        checkpoint.write_checkpoint(tmp_path / "a.ckpt", checkpoint.Checkpoint({}, weights))
    with pytest.raises(InputError, match=r"version 99.*Upgrade"):
        checkpoint.read_checkpoint(tmp_path / "a.ckpt")
