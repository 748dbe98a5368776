import numpy as np
import pytest
import torch

from learner.algorithms.engines.fused import FusedEngine
from learner.algorithms.engines.plain import PlainEngine

GRADIENTS = np.random.default_rng(0).standard_normal((12, 4, 3)).astype(np.float32)
BOTH = pytest.mark.parametrize("fused", [False, True])


def engine_for(fused, arrays, kind):
    return FusedEngine(arrays, kind) if fused else PlainEngine(arrays, "cpu", kind)


def step(engine, gradient, max_norm=np.inf):
    flat = np.float32(gradient).flatten()
    return engine.step(
        flat if isinstance(engine, FusedEngine) else torch.tensor(flat), 0.1, max_norm
    )


def optimised(fused, kind, restored_at=None, restored_fused=None, max_norm=np.inf):
    engine = engine_for(fused, {"weight": np.zeros((4, 3), np.float32)}, kind)
    for number, gradient in enumerate(GRADIENTS, 1):
        if number == restored_at:
            state, engine = engine.state(), engine_for(restored_fused, engine.arrays(), kind)
            engine.load(state)
        step(engine, gradient, max_norm)
        if number % 4 == 0:
            engine.renew_bases()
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
    np.testing.assert_allclose(optimised(fused, "soap"), weight, atol=1e-4)
    assert np.abs(optimised(fused, "adam") - weight).max() > 0.02


@BOTH
@pytest.mark.parametrize("kind", ["adam", "half-soap", "soap"])
def test_a_restored_engine_goes_on_exactly_and_the_other_one_nearly(kind, fused):
    whole = optimised(fused, kind, max_norm=3)
    assert (optimised(fused, kind, 7, fused, 3) == whole).all()
    np.testing.assert_allclose(optimised(fused, kind, 2, not fused, 3), whole, atol=1e-4)


@BOTH
@pytest.mark.parametrize("kind", ["adam", "soap"])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_gradient_that_is_not_finite_changes_nothing(kind, bad, fused):
    engine = engine_for(fused, {"weight": np.ones((2, 3), np.float32)}, kind)
    figures = step(engine, [1, 2, bad, 4, 5, 6], 1.0)
    engine.renew_bases()
    assert figures["non_finite_share"] == 1 and (engine.arrays()["weight"] == 1).all()
    assert all(np.isfinite(array).all() for array in engine.state().values())


@BOTH
def test_half_soap_is_soap_whose_outputs_need_no_turning(fused):
    def weights(kind):
        engine = engine_for(fused, {"weight": np.zeros((4, 1), np.float32)}, kind)
        for gradient in GRADIENTS[:, :, 0]:
            step(engine, gradient)
            engine.renew_bases()
        return engine.arrays()["weight"]

    np.testing.assert_allclose(weights("half-soap"), weights("soap"), atol=1e-5)
    assert np.abs(weights("half-soap") - weights("adam")).max() > 0.02
