"""Our messages and checkpoints are plain msgpack: the reference library reads them alone."""

import hashlib
from dataclasses import asdict

import msgpack
import numpy as np

from sparring.protocols import codec
from sparring.protocols.checkpoint import Checkpoint, write_checkpoint
from tests.support import TINY_KUHN, lively_weights, make_plan, play


def array(description, buffers):
    dtype, shape, index = description
    return np.frombuffer(buffers[index], dtype).reshape(shape)


def test_a_message_is_a_header_that_describes_its_buffers():
    rollout = play(make_plan(**TINY_KUHN))[0]
    packet = codec.encode(rollout)
    header = msgpack.unpackb(packet.header)
    assert (header["kind"], header["buffers"]) == ("Rollout", len(packet.buffers))
    assert header["body"]["weights_version"] == rollout.weights_version
    found = array(header["body"]["episodes"]["returns"], packet.buffers)
    assert found.any()
    np.testing.assert_array_equal(found, rollout.episodes.returns, strict=True)


def test_a_checkpoint_is_one_object_and_its_checksum(tmp_path):
    plan, path = make_plan(**TINY_KUHN), tmp_path / "a.ckpt"
    weights = lively_weights(plan)
    write_checkpoint(path, Checkpoint(asdict(plan.settings), weights))
    content, digest = path.read_bytes()[:-32], path.read_bytes()[-32:]
    assert hashlib.sha256(content).digest() == digest

    _, _, header, buffers = msgpack.unpackb(content)
    body = msgpack.unpackb(header)["body"]
    assert body["settings"]["game"] == "kuhn"
    for name, values in weights.arrays["shared"].items():
        found = array(body["weights"]["arrays"]["shared"][name], buffers)
        np.testing.assert_array_equal(found, values, strict=True)
