"""The fused engine: gradients from a tape of compiled calls, and the optimisers, compiled.

It computes what torch_engine.py does, where Adam and SOAP are easier to read.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np

from sparring.actors.policy.constants import is_untrained
from sparring.actors.policy.fused.jit import aligned_zeros, kernel
from sparring.actors.policy.fused.matmul import NO_FLOOR, NO_MATRIX, matrix_at, multiply, transposed
from sparring.actors.policy.fused.networks import transpose_into
from sparring.actors.policy.fused.tape import run_backwards
from sparring.actors.policy.fused.weights import FlatWeights, TapedWeights
from sparring.actors.policy.ops import Params, Values
from sparring.actors.workers.isolation import one_blas_thread
from sparring.learner.algorithms.engine import (
    ADAM_BETA2,
    BETA1,
    COVARIANCE_DECAY,
    EPSILON,
    SOAP_BETA2,
    Engine,
    Metrics,
    uses_soap,
)
from sparring.protocols.arrays import Array, Floats, Ints

TINY = np.float32(1e-30)  # Smaller values become 0, because denormals are slow.
ZERO, ONE = np.float32(0), np.float32(1)
SIDES = "row", "column"


class FusedEngine(Engine):
    def __init__(self, arrays: Mapping[str, Floats], optimiser: str = "adam") -> None:
        self.weights = weights = FlatWeights(
            {k: v for k, v in arrays.items() if not is_untrained(k)}
        )
        self._mean, self._square = (
            aligned_zeros((len(weights.flat),)),
            aligned_zeros((len(weights.flat),)),
        )
        self._count = np.zeros((), np.float32)
        self._state = {"mean": self._mean, "square": self._square, "count": self._count}

        shapes = {k: shape for k, shape in weights.shapes.items() if uses_soap(shape, optimiser)}
        self._sides = dict.fromkeys(shapes, SIDES if optimiser == "soap" else SIDES[:1])
        # `_rotate` relies on each basis lying right behind its covariance.
        soap_state = {
            f"{name}.{side}_{part}": np.eye(size, dtype=np.float32) * (part == "basis")
            for name, shape in shapes.items()
            for side, size in zip(self._sides[name], shape, strict=False)
            for part in ("covariance", "basis")
        }
        self._soap = FlatWeights(
            {"": aligned_zeros((0,))} | soap_state
        )  # The empty array lets Adam pack none.
        self._state |= {name: self._soap[name] for name in soap_state}
        layout = [
            (
                weights.starts[name],
                *shape,
                *(self._soap.starts.get(f"{name}.{side}_covariance", -1) for side in SIDES),
            )
            for name, shape in shapes.items()
        ]
        self._layout = np.array(layout, np.int64).reshape(-1, 5)
        largest = max((max(shape) ** 2 for shape in shapes.values()), default=0)
        self._scratch = aligned_zeros((largest,)), aligned_zeros((largest,))

    @contextmanager
    def updating(self, statistics: Mapping[str, Floats], threads: int) -> Iterator[None]:
        self._statistics = statistics
        # `step` counts the gradients that are not finite.
        with np.errstate(all="ignore"), one_blas_thread():
            yield

    def params(self, joint_with: Params | None = None) -> Params:
        tape = joint_with.tape if isinstance(joint_with, TapedWeights) else []
        return TapedWeights(self.weights, self._statistics, tape)

    def constant_params(self, arrays: Mapping[str, Floats]) -> Params:
        return FlatWeights({**arrays, **self._statistics})

    def gradient(self, params: Params, loss: Values) -> Floats:
        assert isinstance(params, TapedWeights)
        run_backwards(loss)  # For a team, the first call fills in every policy's gradient.
        return params.gradient

    def step(self, gradient: Floats, learning_rate: float, max_norm: float) -> Metrics:
        if not math.isfinite(norm := _norm(gradient)):
            return {"gradient_norm": norm, "non_finite_share": 1.0}
        self._count += 1
        gradient *= min(max_norm / (norm + 1e-12), 1)
        soap = self._layout, self._soap.flat, *self._scratch
        if self._sides:
            _rotate(gradient, *soap, False)
        count, beta2 = float(self._count), SOAP_BETA2 if self._sides else ADAM_BETA2
        constants = beta2, learning_rate / (1 - BETA1**count), 1 / math.sqrt(1 - beta2**count)
        _adam(gradient, self._mean, self._square, np.array(constants, np.float32))
        if self._sides:
            _rotate(gradient, *soap, True)
        self.weights.flat += gradient
        return {"gradient_norm": norm, "non_finite_share": 0.0}

    def update_bases(self) -> None:
        if not self._sides:
            return
        means, squares = self.weights.views(self._mean), self.weights.views(self._square)
        for name, sides in self._sides.items():
            mean, square = means[name], squares[name]
            for side in sides:
                basis = self._soap[f"{name}.{side}_basis"]
                covariance = self._soap[f"{name}.{side}_covariance"]
                # In float32 the solver may not converge when many units are dead.
                new_basis = np.linalg.eigh(covariance.astype(np.float64)).eigenvectors
                new_basis[abs(new_basis) < 1e-9] = 0
                rotation = new_basis.T @ basis
                mean[:] = rotation @ mean
                square[:] = np.square(rotation) @ square
                basis[:] = new_basis
                mean, square = mean.T, square.T

    def average(self, metrics: Sequence[Metrics]) -> dict[str, float]:
        return {key: float(sum(row[key] for row in metrics)) / len(metrics) for key in metrics[0]}

    def arrays(self) -> dict[str, Floats]:
        return self.weights.views(self.weights.flat.copy())

    def state(self) -> dict[str, Array]:
        return {name: value.copy() for name, value in self._state.items()}

    def load(self, state: Mapping[str, Array]) -> None:
        for name, value in self._state.items():
            value[...] = state[name].reshape(value.shape)


@kernel
def _norm(gradient: Floats) -> float:
    total = ZERO
    for i in range(len(gradient)):
        total += gradient[i] * gradient[i]
    return math.sqrt(total)


@kernel
def _adam(gradient: Floats, mean: Floats, square: Floats, constants: Floats) -> None:
    """Update Adam's moments, and overwrite `gradient` with the change of the weights."""
    beta1, beta2, rate, correction = np.float32(BETA1), constants[0], constants[1], constants[2]
    for i in range(len(gradient)):
        g = gradient[i] if abs(gradient[i]) > np.float32(1e-15) else ZERO
        first = beta1 * mean[i] + (ONE - beta1) * g
        second = beta2 * square[i] + (ONE - beta2) * g * g
        mean[i], square[i] = first if abs(first) > TINY else ZERO, second if second > TINY else ZERO
        gradient[i] = -rate * mean[i] / (np.sqrt(square[i]) * correction + np.float32(EPSILON))


@kernel
def _rotate(
    flat: Floats, layout: Ints, soap: Floats, scratch: Floats, spare: Floats, back: bool
) -> None:
    """Rotate each matrix of `flat` into its eigenbases, or `back` out of them, in place.

    On the way in, each matrix is first added to its covariances. A row of `layout` [matrices, 5]
    holds a matrix's start in `flat`, its shape, and the starts of its two covariances in `soap`.
    The second of those is -1 for half-soap.
    """
    for i in range(len(layout)):
        start, rows, columns = layout[i, 0], layout[i, 1], layout[i, 2]
        left, right = layout[i, 3], layout[i, 4]
        zero = 0 * i  # Numba gives a literal 0 a type of its own, and would compile more.
        source, result = matrix_at(flat, start, columns), matrix_at(scratch, zero, columns)
        if not back:
            transpose_into(flat[start:], scratch, rows, columns)
            factors = source, matrix_at(scratch, zero, rows)  # the gradient and its transpose
            for side in range(1 + (right >= 0)):
                first, size, depth = layout[i, 3 + side], layout[i, 1 + side], layout[i, 2 - side]
                covariance = soap[first : first + size * size]
                for j in range(len(covariance)):
                    kept = np.float32(COVARIANCE_DECAY) * covariance[j]
                    covariance[j] = kept if abs(kept) > TINY else ZERO
                total, shape = matrix_at(soap, first, size), (size, depth, size)
                multiply(total, factors[side], factors[1 - side], shape, total, NO_FLOOR, NO_MATRIX)

        basis = matrix_at(soap, left + rows * rows, rows)
        basis, shape = basis if back else transposed(basis), (rows, rows, columns)
        multiply(result, basis, source, shape, NO_MATRIX, NO_FLOOR, NO_MATRIX)
        if right < 0:
            target = flat[start:]
            for j in range(rows * columns):
                target[j] = scratch[j]
            continue
        basis = matrix_at(soap, right + columns * columns, columns)
        if back:
            transpose_into(soap[right + columns * columns :], spare, columns, columns)
            basis = matrix_at(spare, zero, columns)
        multiply(source, result, basis, (rows, columns, columns), NO_MATRIX, NO_FLOOR, NO_MATRIX)
