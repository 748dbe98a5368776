import numpy as np
import pytest
import torch

from sparring.actors.policy.scored_options import ScoredOptions


class Head:
    """It gives its first inputs as two logits, a mean and two weights."""

    strategy_size = 0

    def __call__(self, params, x, strategy):
        return x[:, :5]


@pytest.mark.parametrize("convert", [np.float32, torch.tensor])
def test_each_options_scores_move_its_own_logit_and_no_mean(convert):
    outputs, scores = [0.1, 0.2, 7, 0.5, -1], [1, 2, 10, 30]
    found = ScoredOptions(Head(), 2, (1, 0))({}, convert([outputs + scores]), None)
    assert found.tolist() == [pytest.approx([0.1 + 2 * 1 - 2 * 10, 0.2 + 2 * 2 - 2 * 30, 7])]
