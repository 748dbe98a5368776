import numpy as np
import pytest
import torch

from learner.algorithms.optimiser import Optimiser

CPU = torch.device("cpu")
GRADIENTS = np.random.default_rng(0).standard_normal((12, 4, 3)).astype(np.float32)


def optimised(soap, restored_at=None):
    optimiser = Optimiser({"weight": np.zeros((4, 3), np.float32)}, CPU, "soap" if soap else "adam")
    for step, gradient in enumerate(GRADIENTS, 1):
        if step == restored_at:
            state, optimiser = (
                optimiser.state(),
                Optimiser(optimiser.arrays(), CPU, "soap" if soap else "adam"),
            )
            optimiser.load(state)
        optimiser.step(torch.tensor(gradient).flatten(), 0.1, np.inf)
        if step % 4 == 0:
            optimiser.renew_bases()
    return optimiser.arrays()["weight"]


def test_soap_is_adam_in_the_eigenbasis_of_the_gradients():
    weight = mean = square = np.zeros((4, 3))
    rows, columns, left, right = 0, 0, np.eye(4), np.eye(3)
    for step, gradient in enumerate(GRADIENTS, 1):
        rows, columns = 0.98 * rows + gradient @ gradient.T, 0.98 * columns + gradient.T @ gradient
        mean = 0.9 * mean + 0.1 * gradient  # Unrotated, as in the paper.
        square = 0.99 * square + 0.01 * (left.T @ gradient @ right) ** 2
        change = left.T @ mean @ right / (1 - 0.9**step) / np.sqrt(square / (1 - 0.99**step))
        weight = weight - 0.1 * left @ change @ right.T
        if step % 4 == 0:
            old = left, right
            left, right = np.linalg.eigh(rows)[1], np.linalg.eigh(columns)[1]
            square = (left.T @ old[0]) ** 2 @ square @ (old[1].T @ right) ** 2
    np.testing.assert_allclose(optimised(soap=True), weight, atol=1e-4)
    assert np.abs(optimised(soap=False) - weight).max() > 0.02


@pytest.mark.parametrize("soap", [False, True])
def test_a_restored_optimiser_goes_on_exactly(soap):
    assert (optimised(soap, restored_at=7) == optimised(soap)).all()


@pytest.mark.parametrize("soap", [False, True])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_gradient_that_is_not_finite_changes_nothing(soap, bad):
    optimiser = Optimiser({"weight": np.ones((2, 3), np.float32)}, CPU, "soap" if soap else "adam")
    figures = optimiser.step(torch.tensor([1, 2, bad, 4, 5, 6]), 0.1, 1.0)
    optimiser.renew_bases()
    assert figures["non_finite_share"] == 1 and (optimiser.arrays()["weight"] == 1).all()
    assert all(np.isfinite(array).all() for array in optimiser.state().values())


def test_half_soap_is_soap_whose_outputs_need_no_turning():
    def weights(kind):
        optimiser = Optimiser({"weight": np.zeros((4, 1), np.float32)}, CPU, kind)
        for gradient in GRADIENTS[:, :, 0]:
            optimiser.step(torch.tensor(gradient), 0.1, np.inf)
            optimiser.renew_bases()
        return optimiser.arrays()["weight"]

    np.testing.assert_allclose(weights("half-soap"), weights("soap"), atol=1e-5)
    assert np.abs(weights("half-soap") - weights("adam")).max() > 0.02
