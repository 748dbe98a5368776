"""What a user's torch module may hold."""

import numpy as np
import pytest
import torch
from torch import nn

from actors.policy.policy import Policy
from protocols.checkpoint import checkpoints_of, read_checkpoint
from tests.support import train


def pretrained(spec):
    norm, frozen = nn.BatchNorm1d(spec.floats), nn.Linear(spec.floats, 5).requires_grad_(False)
    norm.running_mean += 0.25  # as if loaded from a file
    return nn.Sequential(norm, frozen, nn.LazyLinear(7))


@pytest.fixture(scope="module")
def ends(tmp_path_factory):
    run, network = tmp_path_factory.mktemp("run"), f"{__file__}:pretrained"
    train(run, game="tests.games:Cue", network=network, steps=100, evaluators=0)
    return [read_checkpoint(path).weights for path in checkpoints_of(run)]


def test_frozen_layers_and_buffers_stay_while_lazy_layers_learn(ends):
    (first,), (last,) = ends[0].arrays.values(), ends[-1].arrays.values()
    still = {name for name in first if np.array_equal(first[name], last[name])}
    assert {"torso.1.weight", "torso.1.bias", "buffers.0.running_mean"} <= still
    assert not {"torso.0.weight", "torso.2.weight"} & still


def test_buffers_travel_with_the_weights_and_old_weights_take_the_factorys(ends):
    (spec,), (params,) = ends[-1].specs.values(), ends[-1].arrays.values()
    policy, obs = Policy(spec), np.ones((1, spec.seat.observation.size), np.float32)
    old = {name: array for name, array in params.items() if "buffers" not in name}
    before = policy.features(params, obs, obs[:, :0])
    assert (policy.features(old, obs, obs[:, :0]) == before).all()
    with torch.no_grad():
        policy.torso.module[0].running_mean += 1
    assert (policy.features(params, obs, obs[:, :0]) == before).all()
    assert (policy.features(old, obs, obs[:, :0]) != before).any()
