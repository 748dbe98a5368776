"""The distribution over actions, on NumPy and on torch."""

import numpy as np
import pytest
import torch

from sparring.actors.policy.distribution import Distribution
from sparring.protocols.specs import ActionSpec

SPEC = ActionSpec(choices=(3, 2), reals=1)
OUTPUTS = np.float32([[0.3, 5, -1, 1, 0, 0.25]])
LEGAL = np.array([[True, False, True, True, True]])
LOG_STD = np.float32([-0.7])


def test_log_probability_and_entropy_match_torchs_distributions():
    parts = [
        torch.distributions.Categorical(logits=torch.tensor([0.3, -torch.inf, -1])),
        torch.distributions.Categorical(logits=torch.tensor([1.0, 0])),
        torch.distributions.Normal(0.25, np.exp(-0.7)),
    ]
    action = torch.tensor([[2, 1, -0.5]])
    for kind in (np.asarray, torch.as_tensor):
        ours = Distribution(SPEC, kind(OUTPUTS), kind(LOG_STD), kind(LEGAL))
        expected = sum(part.log_prob(value) for part, value in zip(parts, action[0], strict=True))
        assert float(ours.log_prob(kind(action))[0]) == pytest.approx(float(expected))
        assert float(ours.entropy()[0]) == pytest.approx(float(sum(p.entropy() for p in parts)))


def test_samples_follow_the_distribution_and_are_never_illegal():
    distribution = Distribution(SPEC, OUTPUTS.repeat(20_000, 0), LOG_STD, LEGAL)
    actions = distribution.sample(np.random.default_rng(0))
    assert set(actions[:, 0]) == {0, 2}
    assert (actions[:, 0] == 0).mean() == pytest.approx(1 / (1 + np.exp(-1.3)), abs=0.01)
    assert actions[:, 2].std() == pytest.approx(np.exp(-0.7), abs=0.01)
    assert distribution.sample(np.random.default_rng(0), 0)[0].tolist() == [0, 0, 0.25]


def test_an_all_zero_mask_has_finite_gradients():
    outputs = torch.tensor(OUTPUTS, requires_grad=True)
    distribution = Distribution(SPEC, outputs, torch.tensor(LOG_STD), torch.zeros(1, 5).bool())
    (distribution.entropy() + distribution.log_prob(torch.zeros(1, 3))).sum().backward()
    assert outputs.grad.isfinite().all()
