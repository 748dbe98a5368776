"""The torch engine on a GPU. The tests named `cuda` need a card, and none of them needs Ray.

The others use torch's meta device, which has shapes but no numbers, in place of a card.
"""

import subprocess
import sys

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from sparring.learner.algorithms.cloning import Cloning
from sparring.learner.algorithms.torch_engine import TorchEngine
from sparring.learner.training.learners import learner_from_weights
from sparring.protocols.registries import ALGORITHMS, ENCODERS
from tests.learner.algorithms.cases import DEVICE_CASES, SCHEDULE, played
from tests.support import TINY_KUHN, train

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
pytestmark = pytest.mark.slow
OPTIMISERS = ("adam", "half-soap", "soap")


def make_learner(case, device, algorithm=None, **changes):
    run, two_steps = played(case), {"passes": 1, "minibatches": 2}
    settings = run.settings(**two_steps | changes)
    return learner_from_weights(run.torch_weights(), settings, algorithm, device)


def update(case, device, algorithm=None, **changes):
    """Return the gradients, the metrics and the new weights of one update."""
    learner, gradients = make_learner(case, device, algorithm, **changes), []
    for policy in learner.policies.values():

        def step(gradient, *arguments, real_step=policy.engine.step):
            gradients.append(gradient.cpu().numpy().copy())
            return real_step(gradient, *arguments)

        policy.engine.step = step
    metrics = learner.update(played(case).data, SCHEDULE)
    return gradients, metrics, learner.weights


def assert_same_update(found, expected):
    (gradients, metrics, weights), (cpu_gradients, cpu_metrics, cpu_weights) = found, expected
    assert cpu_gradients[0].any()
    assert np.linalg.norm(gradients[0] - cpu_gradients[0]) < 1e-3 * np.linalg.norm(cpu_gradients[0])
    for policy, arrays in cpu_weights.arrays.items():
        assert metrics[policy] == pytest.approx(cpu_metrics[policy], rel=2e-2, abs=1e-3)
        # Adam makes a whole step of a gradient that is only rounding, so a few weights may differ.
        errors = [weights.arrays[policy][name] - array for name, array in arrays.items()]
        assert np.abs(np.concatenate(errors, axis=None)).mean() < 0.02 * SCHEDULE.learning_rate


def test_every_algorithm_and_encoder_has_a_case():
    assert {*ALGORITHMS, *ENCODERS} <= set(DEVICE_CASES)


@needs_gpu
@pytest.mark.parametrize("case", DEVICE_CASES)
def test_an_update_on_cuda_is_the_cpus(case):
    assert_same_update(update(case, "cuda"), update(case, "cpu"))


@needs_gpu
def test_cloning_on_cuda_is_the_cpus():
    assert_same_update(update("mean", "cuda", Cloning), update("mean", "cpu", Cloning))


@needs_gpu
@pytest.mark.parametrize("optimiser", OPTIMISERS)
def test_an_optimiser_on_cuda_steps_as_on_the_cpu(optimiser):
    rng, shapes = np.random.default_rng(0), {"a": (3, 5), "bias": (5,), "b": (6, 2)}
    arrays = {name: rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    gradients = rng.standard_normal((20, 32), np.float32)
    gradients[9] = np.nan
    results = []
    for device in ("cuda", "cpu"):
        engine = TorchEngine(arrays, device, optimiser)
        for number, gradient in enumerate(gradients, 1):
            metrics = engine.step(torch.tensor(gradient, device=device), 0.1, 1)
            assert metrics["non_finite_share"] == (number == 10)
            if number % 8 == 0:
                engine.update_bases()
        results.append(engine.arrays())
    torch.testing.assert_close(*results, rtol=0, atol=1e-3)


@needs_gpu
@pytest.mark.parametrize("case", DEVICE_CASES)
def test_on_cuda_an_update_repeats_exactly(case):
    assert update(case, "cuda")[2].sha256 == update(case, "cuda")[2].sha256


@needs_gpu
@pytest.mark.parametrize("optimiser", OPTIMISERS)
def test_on_cuda_the_same_seed_gives_the_same_weights(optimiser, tmp_path):
    settings = TINY_KUHN | {"encoder": "recall", "steps": 1000, "evaluators": 0}
    first, again, other = (
        train(tmp_path / str(number), **settings, optimiser=optimiser, device="cuda", seed=seed)
        for number, seed in enumerate((1, 1, 2))
    )
    assert first["device"].startswith("cuda")
    assert first["weights_sha256"] == again["weights_sha256"] != other["weights_sha256"]


@pytest.mark.parametrize("case", ["mean", "gru", "lili", "reals", "images"])
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
def test_mixed_precision_is_near_to_float32(case, device):
    (found,) = update(case, device, mixed_precision=True, minibatches=1)[1].values()
    (expected,) = update(case, "cpu", minibatches=1)[1].values()
    for name in ("value_loss", "entropy", "gradient_norm"):
        assert found[name] == pytest.approx(expected[name], rel=0.1)


class MetaDevice(TorchDispatchMode):
    """Logs each copy from the meta device to the host, and refuses to mix the two in one call."""

    def __init__(self):
        super().__init__()
        self.log = []

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        options = options or {}
        if operator is torch.ops.aten._to_copy.default and "device" in options:
            source = arguments[0]
            if source.is_meta and options["device"].type == "cpu":
                self.log.append("wait")
                return torch.zeros(source.shape, dtype=source.dtype)
        flat = [x for each in arguments for x in (each if isinstance(each, list) else [each])]
        assert len({x.device for x in flat if torch.is_tensor(x) and x.ndim}) <= 1, operator
        return operator(*arguments, **options)


@pytest.mark.parametrize("case", DEVICE_CASES)
def test_gradient_steps_stay_on_the_device_and_never_wait_for_it(case, monkeypatch):
    learner, device = make_learner(case, "meta"), MetaDevice()
    policy = list(learner.policies.values())[-1]
    step = policy.step
    monkeypatch.setattr(policy, "step", lambda *given: (step(*given), device.log.append("step")))
    if torso := policy.policy.torso:
        torso.module.to("meta")
    with device:
        learner.update(played(case).data, SCHEDULE)
    assert device.log[device.log.index("step") + 1] == "step"


def gpu_flags():
    return (
        torch.are_deterministic_algorithms_enabled(),
        torch.backends.cudnn.allow_tf32,
        torch.utils.deterministic.fill_uninitialized_memory,
    )


@pytest.mark.parametrize("algorithm", [None, Cloning])
def test_an_update_is_deterministic_and_without_tf32_and_restores_both(algorithm, monkeypatch):
    before, during, gradient = gpu_flags(), set(), TorchEngine.gradient
    monkeypatch.setattr(
        TorchEngine, "gradient", lambda *given: (during.add(gpu_flags()), gradient(*given))[1]
    )
    with MetaDevice():
        make_learner("appo", "meta", algorithm).update(played("appo").data, SCHEDULE)
    assert during == {(True, False, False)}
    assert gpu_flags() == before == (False, True, True)


def test_deterministic_mode_does_not_load_torchs_compiler():
    code = (
        "import sys\n"
        "from sparring.learner.algorithms.torch_engine import reproducible_cuda\n"
        "with reproducible_cuda(): print({'torch._dynamo', 'torch._inductor'} & set(sys.modules))"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.stdout.strip() == "set()", result.stderr
