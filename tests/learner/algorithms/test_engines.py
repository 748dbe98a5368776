"""Both engines' optimisers, against a transcription of SOAP and against each other."""

import numpy as np
import pytest
import torch

from sparring.learner.algorithms.fused.engine import FusedEngine
from sparring.learner.algorithms.torch_engine import TorchEngine

GRADIENTS = np.random.default_rng(0).standard_normal((12, 4, 3)).astype(np.float32)
BOTH = pytest.mark.parametrize("fused", [False, True])


def make_engine(fused, arrays, optimiser):
    return FusedEngine(arrays, optimiser) if fused else TorchEngine(arrays, "cpu", optimiser)


def step(engine, gradient, max_norm=np.inf):
    flat = np.float32(gradient).flatten()
    return engine.step(
        flat if isinstance(engine, FusedEngine) else torch.tensor(flat), 0.1, max_norm
    )


def final_weight(fused, optimiser, restored_at=None, restored_fused=None, max_norm=np.inf):
    engine = make_engine(fused, {"weight": np.zeros((4, 3), np.float32)}, optimiser)
    for number, gradient in enumerate(GRADIENTS, 1):
        if number == restored_at:
            state, engine = engine.state(), make_engine(restored_fused, engine.arrays(), optimiser)
            engine.load(state)
        step(engine, gradient, max_norm)
        if number % 4 == 0:
            engine.update_bases()
    return engine.arrays()["weight"]


@BOTH
def test_soap_is_adam_in_the_eigenbasis_of_the_gradients(fused):
    weight = mean = square = np.zeros((4, 3))
    rows, columns, left, right = 0, 0, np.eye(4), np.eye(3)
    for count, gradient in enumerate(GRADIENTS, 1):
        rows, columns = 0.98 * rows + gradient @ gradient.T, 0.98 * columns + gradient.T @ gradient
        mean = 0.9 * mean + 0.1 * gradient  # Unrotated, as in the paper.
        square = 0.99 * square + 0.01 * (left.T @ gradient @ right) ** 2
        change = left.T @ mean @ right / (1 - 0.9**count) / np.sqrt(square / (1 - 0.99**count))
        weight = weight - 0.1 * left @ change @ right.T
        if count % 4 == 0:
            old = left, right
            left, right = np.linalg.eigh(rows)[1], np.linalg.eigh(columns)[1]
            square = (left.T @ old[0]) ** 2 @ square @ (old[1].T @ right) ** 2
    np.testing.assert_allclose(final_weight(fused, "soap"), weight, atol=1e-4)
    assert np.abs(final_weight(fused, "adam") - weight).max() > 0.02


@BOTH
@pytest.mark.parametrize("optimiser", ["adam", "half-soap", "soap"])
def test_a_restored_engine_goes_on_exactly_and_the_other_one_nearly(optimiser, fused):
    whole = final_weight(fused, optimiser, max_norm=3)
    assert (final_weight(fused, optimiser, 7, fused, 3) == whole).all()
    np.testing.assert_allclose(final_weight(fused, optimiser, 2, not fused, 3), whole, atol=1e-4)


@BOTH
@pytest.mark.parametrize("optimiser", ["adam", "soap"])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_gradient_that_is_not_finite_changes_nothing(optimiser, bad, fused):
    engine = make_engine(fused, {"weight": np.ones((2, 3), np.float32)}, optimiser)
    metrics = step(engine, [1, 2, bad, 4, 5, 6], 1.0)
    engine.update_bases()
    assert metrics["non_finite_share"] == 1 and (engine.arrays()["weight"] == 1).all()
    assert all(np.isfinite(array).all() for array in engine.state().values())


@BOTH
def test_half_soap_is_soap_whose_outputs_need_no_rotation(fused):
    def weights(optimiser):
        engine = make_engine(fused, {"weight": np.zeros((4, 1), np.float32)}, optimiser)
        for gradient in GRADIENTS[:, :, 0]:
            step(engine, gradient)
            engine.update_bases()
        return engine.arrays()["weight"]

    np.testing.assert_allclose(weights("half-soap"), weights("soap"), atol=1e-5)
    assert np.abs(weights("half-soap") - weights("adam")).max() > 0.02
