"""The loss terms and reward terms, against their formulas and by their effects."""

from dataclasses import replace

import numpy as np
import pytest

from sparring.actors.policy.policy import Policy
from sparring.learner.algorithms.loss_terms import MIN_VARIANCE, Prediction
from sparring.learner.algorithms.minibatch import Minibatch, Outputs
from sparring.learner.algorithms.reward_terms import Surprise, flag_novelty, novelty
from sparring.learner.algorithms.transitions import find_transitions
from sparring.learner.training.learners import learner_from_weights
from tests.games import Cue
from tests.learner.algorithms.cases import SCHEDULE
from tests.support import TINY_KUHN, lively_weights, make_plan, play, tensors, train


def test_a_head_that_always_guesses_zero_has_the_formulas_loss_and_surprise():
    plan = make_plan(**TINY_KUHN, encoder="recall", surprise_weight=0.5)
    weights, policy = lively_weights(plan), Policy(plan.specs["shared"])
    data, arrays = play(plan, weights)[0].trajectories["shared"], dict(weights.arrays["shared"])
    arrays |= {name: 0 * array for name, array in arrays.items() if name.startswith("prediction")}
    arrays["reward_moments"] = np.float32([1, 4])
    batch = Minibatch(data, find_transitions(data, plan.settings, True, 0), SCHEDULE, arrays)
    params, rows = tensors(arrays), batch.steps.rows
    out, after = Outputs(policy, params, batch), data.entries.obs[rows + 1]

    error = np.square(after).sum(1) / (after.var(0).sum() + MIN_VARIANCE)
    expected = np.mean(error + np.square((data.entries.reward[rows] - 1) / 4))
    assert Prediction(policy, plan.settings)(params, batch, out).item() == pytest.approx(expected)
    for done, weight in [(0, 0.5), (0.3, 0.25), (0.7, 0)]:
        later = replace(batch, schedule=replace(SCHEDULE, done=done))
        surprise = Surprise(policy, plan.settings)(params, later, out)
        np.testing.assert_allclose(surprise, weight * 4 * (error - error.mean()), atol=1e-5)


def test_who_the_opponent_is_changes_nothing_but_the_head_that_names_it():
    no_bonus = TINY_KUHN | {"bonus_weight": 0}
    plan = make_plan(**no_bonus, encoder="recall", max_gradient_norm="inf")
    weights, after = lively_weights(plan), []
    for shift in (0, 1):
        data, learner = (
            play(plan, weights)[0].trajectories,
            learner_from_weights(weights, plan.settings),
        )
        labels = data["shared"].entries.labels
        labels[:] = (labels + shift) % 40
        learner.update(data, SCHEDULE)
        after.append(learner.weights.arrays["shared"])
    differing = {name for name, array in after[0].items() if (array != after[1][name]).any()}
    assert differing == {"identifier.weight", "identifier.bias"}


class Mirror(Cue):
    """Action k pays k, and is what the seat sees next."""

    def observe(self, agent):
        return self.chosen[agent] if self.t else 0

    def reward(self, agent, actions):
        self.chosen = actions
        return float(actions[agent])


def test_a_rare_flag_is_worth_the_logarithm_of_its_rarity_and_its_part_of_the_sum():
    seen = np.zeros((100, 3), np.float32)
    seen[:, 0], seen[:50, 1], seen[0, 2] = 7, 1, 1  # never changes; set in half; set once
    rare, sums = novelty(seen), np.array([99, *[1 / 99] * 99])
    wanted = np.log(100) - np.log(2) + (99 - 1 / 99) / np.sqrt(1 + sums.var())
    assert rare[0] - rare[1:] == pytest.approx(wanted, abs=1e-3)
    assert rare.mean() == pytest.approx(0, abs=1e-5)


def test_a_second_rare_flag_adds_to_the_first():
    seen = np.zeros((100, 2), np.float32)
    seen[:2, 0], seen[1:3, 1] = 1, 1
    one, both = novelty(seen)[:2]
    assert both > one + 1


def test_once_there_is_a_reward_only_flags_are_novel():
    seen = np.zeros((100, 3), np.float32)
    seen[:50, 0], seen[0, 1], seen[1, 2] = 1, 1, 9  # set in half; set once; an extreme number
    rare = flag_novelty(seen)
    assert rare[0] - rare[1:] == pytest.approx(np.log(100) - np.log(2), abs=1e-4)
    assert flag_novelty(seen[:, 2:]).argmax() == 1  # There is no flag to go by.


def test_novelty_does_not_depend_on_units():
    seen = np.random.default_rng(0).standard_normal((50, 2), np.float32)
    assert novelty(seen * [1000, 0.1] + 3) == pytest.approx(novelty(seen), abs=1e-4)


@pytest.mark.parametrize("shape", [(5, 0), (1, 4), (5, 4)])
def test_without_differences_nothing_is_novel(shape):
    assert novelty(np.ones(shape, np.float32)).tolist() == [0] * shape[0]


@pytest.mark.slow
@pytest.mark.parametrize(("weight", "least", "most"), [(0, 0.95, 1), (20, 0.3, 0.8)])
def test_novelty_keeps_the_worse_action_in_use(weight, least, most, tmp_path):
    settings = {"steps": 2500, "hidden": 8, "learning_rate": 0.02, "reward_scale": 1, "lag": 0}
    summary = train(
        tmp_path,
        game=f"{__file__}:Mirror",
        novelty_weight=weight,
        levels={},
        one_copy=False,
        **settings,
    )
    assert least <= summary["test"]["reward"] <= most
