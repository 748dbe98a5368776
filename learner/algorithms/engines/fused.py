"""The fused tape, and the optimiser of plain.py compiled: a whole step is one call."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np

from actors.policy.fused.networks import turn
from actors.policy.fused.products import NO_FLOOR, NOTHING, matrix, multiply, turned
from actors.policy.fused.tape import run_backwards
from actors.policy.fused.weights import Packed, Taped, aligned
from actors.policy.kernels import kernel
from actors.policy.ops import Params, Values
from actors.policy.policy import is_untrained
from actors.workers.isolation import one_blas_thread
from learner.algorithms.engines import (
    BETA1,
    BETA2,
    DECAY,
    EPSILON,
    Engine,
    Figures,
    rotatable,
)
from protocols.arrays import Array, Floats, Ints

TINY, ZERO, ONE = np.float32(1e-30), np.float32(0), np.float32(1)  # Denormals are slow.
SIDES = "row", "column"


class FusedEngine(Engine):
    def __init__(self, arrays: Mapping[str, Floats], kind: str = "adam") -> None:
        self.weights = weights = Packed({k: v for k, v in arrays.items() if not is_untrained(k)})
        self._mean, self._square = aligned(len(weights.flat)), aligned(len(weights.flat))
        self._count = np.zeros((), np.float32)
        self._state = {"mean": self._mean, "square": self._square, "count": self._count}

        shapes = {name: shape for name, shape in weights.shapes.items() if rotatable(shape, kind)}
        self._sides = dict.fromkeys(shapes, SIDES[: 1 + (kind == "soap")])
        squares = {
            f"{name}.{side}_{part}": np.eye(size, dtype=np.float32) * (part == "basis")
            for name, shape in shapes.items()
            for side, size in zip(self._sides[name], shape, strict=False)
            for part in ("covariance", "basis")
        }
        self._squares = Packed({"": aligned(0)} | squares)
        self._state |= {name: self._squares[name] for name in squares}
        starts = self._squares.starts
        # For each matrix: where it begins, its shape, and where each side's covariance begins.
        rows = [
            (
                weights.starts[name],
                *shape,
                *(starts.get(f"{name}.{s}_covariance", -1) for s in SIDES),
            )
            for name, shape in shapes.items()
        ]
        self._table = np.array(rows, np.int64).reshape(-1, 5)
        largest = max((max(shape) ** 2 for shape in shapes.values()), default=0)
        self._room = aligned(largest), aligned(largest)

    @contextmanager
    def updating(self, fixed: Mapping[str, Floats], threads: int) -> Iterator[None]:
        self._fixed = fixed
        with np.errstate(all="ignore"):  # A gradient that is not finite is counted instead.
            yield

    def params(self, beside: Params | None = None) -> Params:
        return Taped(self.weights, self._fixed, beside.tape if isinstance(beside, Taped) else [])

    def gradient(self, params: Params, loss: Values) -> Floats:
        assert isinstance(params, Taped)
        run_backwards(loss)  # A second call finds the tape empty.
        return params.gradient

    def constant(self, arrays: Mapping[str, Floats]) -> Params:
        return Packed({**arrays, **self._fixed})

    def step(self, gradient: Floats, learning_rate: float, max_norm: float) -> Figures:
        if not math.isfinite(norm := _norm(gradient)):
            return {"gradient_norm": norm, "non_finite_share": 1.0}
        self._count += 1
        gradient *= min(max_norm / (norm + 1e-12), 1)
        soap = self._table, self._squares.flat, *self._room
        if has_bases := len(self._table) > 0:
            _rotate(gradient, *soap, False)
        count, beta2 = float(self._count), BETA2[has_bases]
        rates = beta2, learning_rate / (1 - BETA1**count), 1 / math.sqrt(1 - beta2**count)
        _adam(gradient, self._mean, self._square, np.array(rates, np.float32))
        if has_bases:
            _rotate(gradient, *soap, True)
        self.weights.flat += gradient
        return {"gradient_norm": norm, "non_finite_share": 0.0}

    def renew_bases(self) -> None:
        if not self._sides:
            return
        means, squares = self.weights.views(self._mean), self.weights.views(self._square)
        with one_blas_thread():
            for name, sides in self._sides.items():
                mean, square = means[name], squares[name]
                for side in sides:
                    basis = self._squares[f"{name}.{side}_basis"]
                    covariance = self._squares[f"{name}.{side}_covariance"]
                    # Doubles, since the solver may not converge on floats when many units are dead.
                    new = np.linalg.eigh(covariance.astype(np.float64)).eigenvectors
                    new[abs(new) < 1e-9] = 0
                    change = new.T @ basis
                    mean[:], square[:], basis[:] = change @ mean, np.square(change) @ square, new
                    mean, square = mean.T, square.T

    def means(self, reports: Sequence[Figures]) -> dict[str, float]:
        return {k: float(sum(report[k] for report in reports)) / len(reports) for k in reports[0]}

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
def _adam(gradient: Floats, mean: Floats, square: Floats, rates: Floats) -> None:
    """The gradient becomes the change of the weights."""
    beta1, beta2, rate, correction = np.float32(BETA1), rates[0], rates[1], rates[2]
    for i in range(len(gradient)):
        own = gradient[i] if abs(gradient[i]) > np.float32(1e-15) else ZERO
        first = beta1 * mean[i] + (ONE - beta1) * own
        second = beta2 * square[i] + (ONE - beta2) * own * own
        mean[i], square[i] = first if abs(first) > TINY else ZERO, second if second > TINY else ZERO
        gradient[i] = -rate * mean[i] / (np.sqrt(square[i]) * correction + np.float32(EPSILON))


@kernel
def _rotate(
    flat: Floats, table: Ints, squares: Floats, room: Floats, spare: Floats, back: bool
) -> None:
    """Each matrix of `flat` into its eigenbases, which first take it in, or `back` out of them."""
    for i in range(len(table)):
        start, rows, columns, left, right = (
            table[i, 0],
            table[i, 1],
            table[i, 2],
            table[i, 3],
            table[i, 4],
        )
        own, result = matrix(flat, start, columns), matrix(room, 0 * i, columns)
        if not back:
            turn(flat[start:], room, rows, columns)
            factors = own, matrix(room, 0 * i, rows)
            for side in range(1 + (right >= 0)):
                first, size, depth = table[i, 3 + side], table[i, 1 + side], table[i, 2 - side]
                covariance = squares[first : first + size * size]
                for j in range(len(covariance)):
                    kept = np.float32(DECAY) * covariance[j]
                    covariance[j] = kept if abs(kept) > TINY else ZERO
                total, shape = matrix(squares, first, size), (size, depth, size)
                multiply(total, factors[side], factors[1 - side], shape, total, NO_FLOOR, NOTHING)

        basis = matrix(squares, left + rows * rows, rows)
        shape = rows, rows, columns
        multiply(result, basis if back else turned(basis), own, shape, NOTHING, NO_FLOOR, NOTHING)
        if right < 0:
            target = flat[start:]
            for j in range(rows * columns):
                target[j] = room[j]
            continue
        basis = matrix(squares, right + columns * columns, columns)
        if back:
            turn(squares[right + columns * columns :], spare, columns, columns)
            basis = matrix(spare, 0 * i, columns)
        multiply(own, result, basis, (rows, columns, columns), NOTHING, NO_FLOOR, NOTHING)
