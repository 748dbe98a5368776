"""A GPU's path without a card: on the CPU for its numbers, on torch's meta device for its calls."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from learner.algorithms.cloning import Cloning
from learner.algorithms.engines.plain import PlainEngine
from learner.algorithms.schedules import Schedule
from learner.jobs.learners import learner_for
from protocols.registries import ALGORITHMS, ENCODERS, LOSS_TERMS, REWARD_TERMS
from tests.support import TINY_KUHN, lively_weights, make_plan, play

EXAMPLES = Path(__file__).parents[3] / "examples/extending"
SCHEDULE = Schedule(learning_rate=1e-3, entropy_weight=0.1, bonus_weight=0, warming_up=False)
KUHN = TINY_KUHN | {"fused": False}
TERMS = {f"{name}_weight": 1 for name in (*LOSS_TERMS, *REWARD_TERMS) if "population" not in name}
TEAM = {"game": "tests.games:EarlyExit", "fused": False}
CARTPOLE = {"game": "CartPole-v1", "segment_length": 20, "fused": False}
OWN = {
    "encoder": f"{EXAMPLES}/last_entry.py:LastEntry",
    "loss_terms": [f"{EXAMPLES}/terms.py:GuessReward"],
    "reward_terms": [f"{EXAMPLES}/terms.py:Boldness"],
}
IN_SEGMENTS = KUHN | {"segment_length": 7, "gradient_span": 3}
A_THIRD = 178  # of the 534 calls that the first release made in the case "kuhn"
# Each with the most calls that a minibatch may make.
CASES = {
    "kuhn": (KUHN | {"history_size": 100}, A_THIRD),
    "recall": (IN_SEGMENTS | {"encoder": "recall"}, 350),
    "mean": (IN_SEGMENTS | {"encoder": "mean"}, 190),
    "gru": (IN_SEGMENTS | {"encoder": "gru"}, A_THIRD),
    "multiscale": (IN_SEGMENTS | {"encoder": "multiscale"}, 190),
    "gru, others' view": (
        IN_SEGMENTS | {"encoder": "gru", "self_obs_mode": False, "self_action_mode": False},
        A_THIRD,
    ),
    "last episode": (IN_SEGMENTS | {"encoder": "mean", "last_episode_only": True}, 190),
    "appo": (CARTPOLE, A_THIRD),
    "impala": (CARTPOLE | {"algo": "impala", "clip_c": 0.9}, A_THIRD),
    "ppo": (CARTPOLE | {"algo": "ppo", "prediction_weight": 1, "optimiser": "adam"}, A_THIRD),
    "a2c": (KUHN | {"algo": "a2c"}, A_THIRD),
    "dqn": (CARTPOLE | {"algo": "dqn"}, A_THIRD),
    "apex": (CARTPOLE | {"algo": "apex"}, A_THIRD),
    "vdn": (TEAM | {"algo": "vdn"}, A_THIRD),
    "qmix": (TEAM | {"algo": "qmix", "sharing": "agent"}, 500),
    "every term": (KUHN | TERMS | {"all_has_last_action": True}, 285),
    "central critic": (TEAM | {"central_critic": True}, A_THIRD),
    "magnet and barrier": (KUHN | {"magnet_weight": 1, "barrier_weight": 1}, 245),
    "lili": (KUHN | {"baseline": "lili", "ensemble": "implicit"}, 325),
    "images and reals": (
        {"game": "tests.games:Nested", "history_size": 2, "encoder": "mean"},
        A_THIRD,
    ),
    "users' own": (KUHN | OWN, 190),
}


def prepared(case):
    plan = make_plan(**{"games_per_shard": 4} | CASES[case][0] | {"passes": 1, "minibatches": 2})
    weights = lively_weights(plan)
    return plan.settings, weights, play(plan, weights, updates=2)[-1].trajectories


class Calls(TorchDispatchMode):
    """Notes each operator that is not a view, forwards and backwards, and each copy to or fro."""

    def __init__(self):
        super().__init__()
        self.log = []

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        options = options or {}
        tensors = [x for x in arguments if isinstance(x, torch.Tensor)]
        if operator is torch.ops.aten._to_copy.default and "device" in options:
            (x,), to = tensors, options["device"].type
            if x.is_meta and to == "cpu":
                self.log.append("wait")
                return torch.zeros(x.shape, dtype=x.dtype)
            if x.is_cpu and to == "meta":
                self.log.append("upload")
                return operator(*arguments, **options)
        # Reading a number fails on this device. An index on the host would be uploaded in silence.
        tensors += [
            x for own in arguments if isinstance(own, list) for x in own if torch.is_tensor(x)
        ]
        assert len({x.device for x in tensors if x.ndim}) <= 1, operator
        if not operator.is_view and "view" not in operator.__name__:
            self.log.append(operator.__name__)
        return operator(*arguments, **options)


class FusedGru(torch.autograd.Function):
    """One call each way, as cuDNN's. The meta device would loop over time."""

    @staticmethod
    def forward(context, x, state, *weights):
        context.shapes = [own.shape for own in (x, state, *weights)]
        return x.new_zeros(len(x), *state.shape[1:])

    @staticmethod
    def backward(context, gradient):
        zero = gradient.new_zeros(())
        return tuple(zero.expand(shape) for shape in context.shapes)


def test_every_algorithm_and_encoder_has_a_case():
    assert {*ALGORITHMS, *ENCODERS} <= set(CASES)


@pytest.mark.parametrize("case", CASES)
def test_a_minibatch_makes_few_calls_and_no_upload_and_never_waits(case, monkeypatch):
    settings, weights, data = prepared(case)
    learner, calls = learner_for(weights, settings, device="meta"), Calls()
    monkeypatch.setattr(torch, "gru", lambda x, h, w, *_: (FusedGru.apply(x, h, *w), None))
    last = list(learner.policies.values())[-1]
    step = last.step
    monkeypatch.setattr(last, "step", lambda *given: (step(*given), calls.log.append("stepped")))
    if torso := last.policy.torso:
        torso.module.to("meta")  # as its first call does
    with calls:
        learner.update(data, SCHEDULE)

    ends = [i for i, name in enumerate(calls.log) if name == "stepped"]
    second = calls.log[ends[0] + 1 : ends[1]]
    loop = calls.log[calls.log.index("addmm.default") : ends[-1]]
    assert "wait" not in loop and len(second) <= CASES[case][1]
    if case != "users' own":  # Theirs upload what they ask for.
        assert "upload" not in loop
        # The statistics and a lagging network of each policy, and the minibatches.
        assert calls.log.count("upload") <= 2 * len(learner.policies) + 1


@pytest.mark.parametrize("case", CASES)
def test_the_gradients_and_figures_are_the_cpus(case, monkeypatch):
    settings, weights, data = prepared(case)
    results = []
    for stages in (False, True):
        learner, gradients = learner_for(weights, settings), []
        for own in learner.policies.values():
            own.stages = stages

            def step(gradient, rate, limit, own=own, gradients=gradients):
                gradients.append(gradient)
                own.engine.flat.mul_(0.9)  # so that the next minibatch is off policy
                return {}

            monkeypatch.setattr(own.engine, "step", step)
        figures = learner.update(data, SCHEDULE)
        state = learner.state()
        priorities = [v for own in state.values() for k, v in own.items() if "priorities" in k]
        results.append((gradients, figures, priorities))
    assert any(gradient.any() for gradient in results[0][0])
    torch.testing.assert_close(*results, rtol=1e-3, atol=2e-5)


@pytest.mark.parametrize("kind", ["soap", "half-soap"])
def test_stacked_matrices_step_as_single_ones_do(kind):
    rng, shapes = np.random.default_rng(0), {"a": (3, 5), "bias": (5,), "b": (6, 2)}
    arrays = {name: rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    single, stacked = (PlainEngine(arrays, "cpu", kind, stacked=own) for own in (False, True))
    for step, gradient in enumerate(torch.tensor(rng.standard_normal((12, 32), np.float32))):
        for engine in (single, stacked):
            engine.step(gradient * (torch.nan if step == 9 else 1), 0.1, 1)
        if step == 7:
            torch.testing.assert_close(single.state(), stacked.state())
            single.renew_bases()
            stacked.load(single.state())
    torch.testing.assert_close(single.arrays(), stacked.arrays())


def test_cloning_is_as_deterministic_as_training(monkeypatch):
    settings, weights, data = prepared("appo")
    gradient, found = PlainEngine.gradient, []

    def watched(*given):
        found.append(torch.are_deterministic_algorithms_enabled())
        return gradient(*given)

    monkeypatch.setattr(PlainEngine, "gradient", watched)
    for algorithm in (None, Cloning):
        learner = learner_for(weights, replace(settings, minibatches=1), algorithm, "meta")
        with Calls():
            learner.update(data, SCHEDULE)
    assert found == [True, True] and not torch.are_deterministic_algorithms_enabled()
