"""What a user's torch module may hold."""

import numpy as np
import pytest
import torch
from torch import nn

import sparring
from sparring.actors.policy.policy import Policy
from sparring.actors.policy.torso import CONVOLUTIONS, Torso
from sparring.protocols.checkpoint import checkpoints_of, read_checkpoint
from sparring.protocols.settings import PolicySettings
from sparring.protocols.specs import ObservationSpec
from tests.actors.policy.devices import needs_cuda

RNNS = ["GRU", "LSTM", "RNN"]


def pretrained(spec):
    norm, frozen = nn.BatchNorm1d(spec.floats), nn.Linear(spec.floats, 5).requires_grad_(False)
    norm.running_mean += 0.25  # as if it was loaded from a file
    return nn.Sequential(norm, frozen, nn.LazyLinear(7))


class Recurrent(nn.Module):
    """Reads the floats as a sequence."""

    def __init__(self, kind):
        super().__init__()
        self.rnn = getattr(nn, kind)(1, 4, batch_first=True)

    def forward(self, floats):
        return self.rnn(floats[:, :, None])[0][:, -1]


@pytest.fixture(scope="module")
def first_and_last_weights(tmp_path_factory):
    run, network = tmp_path_factory.mktemp("run"), f"{__file__}:pretrained"
    quiet = {"actors": 0, "evaluators": 0, "metrics_port": 0, "checkpoint_every": "1B"}
    sparring.train(out=run, game="tests.games:Cue", network=network, steps=100, **quiet)
    first, *_, last = checkpoints_of(run)
    return read_checkpoint(first).weights, read_checkpoint(last).weights


@pytest.mark.slow
def test_frozen_layers_and_buffers_stay_while_lazy_layers_learn(first_and_last_weights):
    (first,), (last,) = (weights.arrays.values() for weights in first_and_last_weights)
    unchanged = {name for name in first if np.array_equal(first[name], last[name])}
    assert {"torso.1.weight", "torso.1.bias", "buffers.0.running_mean"} <= unchanged
    assert not {"torso.0.weight", "torso.2.weight"} & unchanged


@pytest.mark.slow
def test_buffers_travel_with_the_weights(first_and_last_weights):
    _, weights = first_and_last_weights
    (spec,), (params,) = weights.specs.values(), weights.arrays.values()
    policy, obs = Policy(spec), np.ones((1, spec.seat.observation.size), np.float32)
    before = policy.features(params, obs, obs[:, :0])
    with torch.no_grad():
        policy.torso.module[0].running_mean += 1
    assert (policy.features(params, obs, obs[:, :0]) == before).all()
    shifted = params | {"buffers.0.running_mean": params["buffers.0.running_mean"] + 1}
    assert (policy.features(shifted, obs, obs[:, :0]) != before).any()


@pytest.fixture(params=RNNS)
def recurrent_torso(request, monkeypatch):
    monkeypatch.setitem(CONVOLUTIONS, "overlapping", lambda _: Recurrent(request.param))
    return Torso(ObservationSpec(3), PolicySettings())


def descend(torso, device):
    """Return the losses of gradient descent on one flat vector, whose views the torso is given."""
    arrays = torso.initial(np.random.default_rng(0))
    flat = torch.tensor(np.concatenate([x.ravel() for x in arrays.values()]), device=device)
    parts = zip(arrays.items(), flat.split([x.size for x in arrays.values()]), strict=True)
    params = {name: part.view(x.shape).detach().requires_grad_() for (name, x), part in parts}
    floats, losses = torch.linspace(-1, 1, 15, device=device).view(5, 3), []
    for _ in range(4):
        # The torso is called twice for one gradient, as some loss terms do.
        loss = sum((torso(params, x, []) - 0.5).square().mean() for x in (floats, -floats))
        gradients = torch.autograd.grad(loss, list(params.values()))
        flat -= 0.1 * torch.cat([gradient.flatten() for gradient in gradients])
        losses.append(loss.item())
    return losses


def test_an_rnn_that_moves_its_weights_in_memory_still_learns(recurrent_torso, monkeypatch):
    def move_as_cudnn_does(rnn):
        with torch.no_grad():
            for weight in rnn._flat_weights:
                weight.set_(weight.clone())

    expected = descend(recurrent_torso, "cpu")
    monkeypatch.setattr(nn.RNNBase, "flatten_parameters", move_as_cudnn_does)
    assert descend(recurrent_torso, "cpu") == pytest.approx(expected)
    assert expected[-1] < 0.9 * expected[0]


@needs_cuda
def test_an_rnn_learns_on_cuda_as_on_the_cpu(recurrent_torso):
    expected = descend(recurrent_torso, "cpu")
    assert descend(recurrent_torso, "cuda") == pytest.approx(expected, rel=5e-3)
