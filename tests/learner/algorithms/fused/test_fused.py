"""The compiled forms against the plain ones, which are their definitions."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sparring.actors.policy.distribution import Distribution
from sparring.actors.policy.fused import action_distribution
from sparring.actors.policy.fused.jit import exp
from sparring.actors.policy.fused.weights import FlatWeights
from sparring.actors.policy.layers import Mlp
from sparring.learner.algorithms.fused.engine import FusedEngine
from sparring.learner.algorithms.schedules import Schedule
from sparring.learner.algorithms.torch_engine import TorchEngine
from sparring.learner.training.learners import learner_from_weights
from sparring.protocols.specs import ActionSpec
from tests.learner.algorithms.cases import toy
from tests.support import TINY_KUHN, lively_weights, make_plan, play

SCHEDULE = Schedule(learning_rate=1e-3, entropy_weight=0.1, bonus_weight=0.5, warming_up=False)
TERMS = ("opponent_action", "opponent_obs", "dynamics", "prediction", "surprise", "novelty")
CASES = {
    "none": TINY_KUHN | {"encoder": "none", "hidden": [70, 9, 130]},
    "mean, with every term": TINY_KUHN | {f"{name}_weight": 0.5 for name in TERMS},
    "multiscale in segments": TINY_KUHN | {"encoder": "multiscale", "segment_length": 3},
    "recall": TINY_KUHN | {"encoder": "recall", "games_per_shard": 30},
    "recall in segments": TINY_KUHN | {"encoder": "recall", "segment_length": 3},
    "simple ensemble": TINY_KUHN | {"ensemble": "simple"},
    "masks, impala": toy("Masked") | {"algo": "impala", "barrier_weight": 1},
    "reals": toy("Target") | {"history_size": 2, "magnet_weight": 1},
    "truncation": toy("TimeLimit") | {"segment_length": 8, "clip_c": 0.9},
    "central critic": toy("Tolls") | {"central_critic": True},
}


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_the_gradient_and_metrics_are_torchs(case):
    plan = make_plan(**CASES[case])
    weights = lively_weights(plan)
    ((name, data),) = play(plan, updates=3)[-1].trajectories.items()  # off policy
    learner, results = learner_from_weights(weights, plan.settings).policies[name], []
    assert isinstance(learner.engine, FusedEngine)
    for engine in (learner.engine, TorchEngine(weights.arrays[name], "cpu")):
        with engine.updating(learner.statistics, 1):
            learner.algorithm.begin_update(engine, 0, SCHEDULE)
            params = engine.params()
            batch = learner.objective.make_minibatch(data, SCHEDULE, learner.statistics)
            loss, metrics = learner.objective.loss(params, batch)
            results.append(
                (engine.gradient(params, loss), {k: float(v) for k, v in metrics.items()})
            )
    (gradient, metrics), (expected, expected_metrics) = results
    np.testing.assert_allclose(
        gradient, expected, rtol=1e-3, atol=1e-5 * float(expected.abs().max())
    )
    assert metrics == pytest.approx(expected_metrics, 1e-3, 1e-5)


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.integers(0, 200), st.lists(st.integers(1, 150), min_size=2, max_size=4), st.booleans())
def test_a_network_of_any_shape_gives_numpys_outputs(rows, sizes, has_head):
    rng, network = np.random.default_rng(0), Mlp("mlp", sizes, 1 if has_head else None)
    arrays = {name: array + np.float32(0.01) for name, array in network.initial(rng).items()}
    x = rng.standard_normal((rows, sizes[0]), np.float32)
    np.testing.assert_allclose(network(FlatWeights(arrays), x), network(arrays, x), 1e-4, 1e-4)


def test_inputs_of_the_wrong_width_are_refused():
    network = Mlp("mlp", [3, 4])
    with pytest.raises(ValueError, match="3 inputs was given 2"):
        network(FlatWeights(network.initial(np.random.default_rng(0))), np.zeros((1, 2)))


def test_samples_follow_the_distribution_and_are_never_illegal():
    spec, rng, count = ActionSpec((4, 2), 1), np.random.default_rng(0), 20_000
    outputs = np.tile(np.float32([0.5, 9, -1, 0, 1, 0, 0.3]), (count, 1))
    legal, log_std = np.tile([True, False, True, True, True, True], (count, 1)), np.float32([-1])
    action, log_prob = action_distribution.sample(spec, outputs, log_std, legal, rng)
    plain = Distribution(spec, outputs, log_std, legal)
    np.testing.assert_allclose(log_prob, plain.log_prob(action), atol=1e-4)
    for part, log_probs in enumerate(plain.log_probs):
        shares = np.bincount(action[:, part].astype(int)) / count
        np.testing.assert_allclose(shares, np.exp(log_probs[0]), atol=0.01)
    assert not (action[:, 0] == 1).any()
    assert (action[:, 2].mean(), action[:, 2].std()) == pytest.approx((0.3, np.exp(-1)), abs=0.01)


def test_the_vectorised_exponential_is_exact_enough():
    points = np.linspace(-49, 21, 301, dtype=np.float32)
    np.testing.assert_allclose([exp(x) for x in points], np.exp(points), rtol=5e-6)
    assert exp(np.float32(-1e9)) == 0 and np.isnan(exp(np.float32("nan")))


@pytest.mark.parametrize(
    "other", [{"encoder": "gru"}, {"ensemble": "implicit"}, {"fused": False}, {"hidden": [300]}]
)
def test_what_it_cannot_learn_is_left_to_torch(other):
    plan = make_plan(**TINY_KUHN | other)
    (learner,) = learner_from_weights(lively_weights(plan), plan.settings).policies.values()
    assert isinstance(learner.engine, TorchEngine)


@pytest.mark.slow
def test_threads_change_the_weights_by_rounding_alone():
    plan = make_plan(**TINY_KUHN, encoder="recall", optimiser="adam", learning_rate=1e-3)
    weights, after = lively_weights(plan), []
    for threads in (1, 2):
        learner = learner_from_weights(weights, replace(plan.settings, learner_threads=threads))
        learner.update(play(plan, weights)[0].trajectories, SCHEDULE)
        after.append(learner.weights.arrays["shared"]["actor.2.weight"])
    np.testing.assert_allclose(*after, atol=1e-4)


@pytest.mark.slow
def test_a_run_needs_no_torch(tmp_path):
    code = (
        "import sys, sparring; sparring.train(game='suite/naming', history_size=4, steps=100, "
        "actors=0, metrics_port=0, test_pass=1, out=sys.argv[1]); print('torch' in sys.modules)"
    )
    found = subprocess.run([sys.executable, "-c", code, tmp_path / "run"], capture_output=True)
    assert found.stdout.split() == [b"False"], found.stderr
