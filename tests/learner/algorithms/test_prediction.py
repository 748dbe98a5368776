"""Prediction and surprise by hand, and what they and recall are for."""

from dataclasses import replace

import numpy as np
import pytest

from actors.policy.policy import Policy
from learner.algorithms.losses.prediction import LEAST_VARIANCE, Prediction
from learner.algorithms.minibatch import Minibatch, Outputs
from learner.algorithms.rewards.surprise import Surprise
from learner.algorithms.schedules import Schedule
from learner.algorithms.transitions import transitions
from learner.jobs.learners import learner_for
from tests.support import TINY_KUHN, lively_weights, make_plan, play, tensors

START = Schedule(learning_rate=1e-3, entropy_weight=0, bonus_weight=0, warming_up=False)


def test_a_head_that_always_guesses_zero_is_charged_and_paid_by_the_formula():
    plan = make_plan(**TINY_KUHN, encoder="recall", surprise_weight=0.5)
    weights, policy = lively_weights(plan), Policy(plan.specs["shared"])
    data, arrays = play(plan, weights)[0].trajectories["shared"], dict(weights.arrays["shared"])
    arrays |= {name: 0 * array for name, array in arrays.items() if name.startswith("prediction")}
    arrays["reward_moments"] = np.float32([1, 4])
    batch = Minibatch(data, transitions(data, plan.settings, True, 0), START, arrays)
    params, rows = tensors(arrays), batch.steps.rows
    out, after = Outputs(policy, params, batch), data.entries.obs[rows + 1]

    missed = np.square(after).sum(1) / (after.var(0).sum() + LEAST_VARIANCE)
    wanted = np.mean(missed + np.square((data.entries.reward[rows] - 1) / 4))
    assert Prediction(policy, plan.settings)(params, batch, out).item() == pytest.approx(wanted)
    for done, weight in [(0, 0.5), (0.3, 0.25), (0.7, 0)]:
        later = replace(batch, schedule=replace(START, done=done))
        paid = Surprise(policy, plan.settings)(params, later, out)
        np.testing.assert_allclose(paid, weight * 4 * (missed - missed.mean()), atol=1e-5)


def test_who_the_opponent_is_changes_nothing_but_the_head_that_names_it():
    unpaid = TINY_KUHN | {"bonus_weight": 0}
    plan = make_plan(**unpaid, encoder="recall", max_gradient_norm="inf")
    weights, after = lively_weights(plan), []
    for shift in (0, 1):
        data, learner = play(plan, weights)[0].trajectories, learner_for(weights, plan.settings)
        labels = data["shared"].entries.labels
        labels[:] = (labels + shift) % 40
        learner.update(data, START)
        after.append(learner.weights.arrays["shared"])
    differing = {name for name, array in after[0].items() if (array != after[1][name]).any()}
    assert differing == {"identifier.weight", "identifier.bias"}
