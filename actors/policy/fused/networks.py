"""A stack of linear layers, forwards and backwards, on one flat vector of weights.

`table` [layers, 5] has a row for each layer: where its weights and its biases begin, its inputs,
its outputs, and whether a ReLU follows. `hidden` [N, any] holds all but the last layer's outputs.
"""

import numpy as np

from actors.policy.fused.products import NO_FLOOR, NOTHING, matrix, multiply, turned
from actors.policy.kernels import kernel
from protocols.arrays import Floats, Ints

BLOCK = 96  # rows that pass through all layers together, so that they stay in the nearest cache
ZERO = np.float32(0)


@kernel
def forward(flat: Floats, table: Ints, x: Floats, hidden: Floats, out: Floats) -> None:
    span = hidden.shape[1]
    for row in range(0, len(x), BLOCK):
        rows, source, place = min(BLOCK, len(x) - row), matrix(x, row * x.shape[1], x.shape[1]), 0
        for i in range(len(table)):
            inputs, outputs = table[i, 2], table[i, 3]
            target = matrix(out, row * outputs, outputs)
            if i < len(table) - 1:
                target = matrix(hidden, row * span + place, span)
            weight, bias = matrix(flat, table[i, 0], outputs), matrix(flat, table[i, 1], 0 * i)
            floor = ZERO if table[i, 4] else NO_FLOOR
            multiply(target, source, weight, (rows, inputs, outputs), bias, floor, NOTHING)
            source, place = target, place + outputs


@kernel
def backward(
    flat: Floats,
    table: Ints,
    x: Floats,
    hidden: Floats,
    d_out: Floats,
    d_flat: Floats,
    d_x: Floats,
    first: int,
    turns: Floats,
    deltas: Floats,
) -> None:
    """Adds to `d_flat`, and writes `d_x` for the columns of `x` from `first` on.

    `d_out` has passed the last layer's ReLU already. `turns` has room for the layers' weights, and
    `deltas` for BLOCK rows of `hidden`.
    """
    span, last, size = hidden.shape[1], len(table) - 1, 0
    for i in range(last + 1):
        skipped, wanted = (0, table[i, 2]) if i else (first, d_x.shape[1])
        turn(flat[table[i, 0] + skipped * table[i, 3] :], turns[size:], wanted, table[i, 3])
        size += wanted * table[i, 3]

    for row in range(0, len(x), BLOCK):
        rows, place, end = min(BLOCK, len(x) - row), span, size
        own = matrix(d_out, row * d_out.shape[1], d_out.shape[1])
        for i in range(last, -1, -1):
            inputs, outputs = table[i, 2], table[i, 3]
            d_bias = d_flat[table[i, 1] :]
            for n in range(rows):
                delta = d_out[row + n] if i == last else deltas[n, place:]
                for j in range(outputs):
                    d_bias[j] += delta[j]
            place -= inputs
            if i:
                source, wanted = matrix(hidden, row * span + place, span), inputs
                target, gate = matrix(deltas, place, span), source
            else:
                source, wanted = matrix(x, row * inputs, inputs), d_x.shape[1]
                target, gate = matrix(d_x, row * wanted, wanted), NOTHING
            d_weight, end = matrix(d_flat, table[i, 0], outputs), end - wanted * outputs
            shape = inputs, rows, outputs
            multiply(d_weight, turned(source), own, shape, d_weight, NO_FLOOR, NOTHING)
            weight = matrix(turns, end, wanted)
            multiply(target, own, weight, (rows, outputs, wanted), NOTHING, NO_FLOOR, gate)
            own = target


@kernel
def gated(gradient: Floats, result: Floats) -> Floats:
    """[N] the gradient before a ReLU, from that after it and its result."""
    before = np.empty_like(gradient)
    for i in range(len(gradient)):
        slope = gradient[i]  # Loaded whatever the result, or the loop would branch.
        before[i] = slope if result[i] > 0 else ZERO
    return before


@kernel
def turn(source: Floats, target: Floats, rows: int, columns: int) -> None:
    """Transposes the matrix at the start of `source`."""
    for column in range(columns):
        for row in range(rows):
            target[np.uint64(column * rows + row)] = source[np.uint64(row * columns + column)]
