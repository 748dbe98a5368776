"""Runs a stack of linear layers forwards and backwards, on one flat vector of weights.

`table` [layers, 5] has a row for each layer: where its weights begin, where its biases begin, its
inputs, its outputs, and whether a ReLU follows. `hidden` [N, any] holds the outputs of all layers
but the last, side by side.
"""

import numpy as np

from sparring.actors.policy.fused.jit import aligned_empty, kernel
from sparring.actors.policy.fused.matmul import NO_FLOOR, NO_MATRIX, matrix_at, multiply, transposed
from sparring.actors.policy.fused.vectors import LANES, load, store
from sparring.protocols.arrays import Floats, Ints

# So many rows pass through all layers together, so that they stay in the fastest cache.
BLOCK = 96
ZERO = np.float32(0)


@kernel
def apply(flat: Floats, table: Ints, x: Floats) -> Floats:
    """Return the network's outputs for `x`, and keep nothing for a backward pass."""
    hidden_size = 0
    for i in range(len(table) - 1):
        hidden_size += table[i, 3]
    out = aligned_empty((len(x), table[-1, 3]))
    forward(flat, table, x, aligned_empty((len(x), hidden_size)), out)
    return out


@kernel
def forward(flat: Floats, table: Ints, x: Floats, hidden: Floats, out: Floats) -> None:
    """Write the network's outputs for `x` to `out`, and its activations to `hidden`."""
    hidden_size = hidden.shape[1]
    for row in range(0, len(x), BLOCK):
        rows, source, column = (
            min(BLOCK, len(x) - row),
            matrix_at(x, row * x.shape[1], x.shape[1]),
            0,
        )
        for i in range(len(table)):
            inputs, outputs = table[i, 2], table[i, 3]
            target = matrix_at(out, row * outputs, outputs)
            if i < len(table) - 1:
                target = matrix_at(hidden, row * hidden_size + column, hidden_size)
            # The bias is a matrix whose rows are 0 floats apart, and so all the same.
            weight, bias = (
                matrix_at(flat, table[i, 0], outputs),
                matrix_at(flat, table[i, 1], 0 * i),
            )
            floor = ZERO if table[i, 4] else NO_FLOOR
            multiply(target, source, weight, (rows, inputs, outputs), bias, floor, NO_MATRIX)
            source, column = target, column + outputs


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
    transposes: Floats,
    deltas: Floats,
) -> None:
    """Add the weights' gradient to `d_flat`, and write the inputs' gradient to `d_x`.

    `d_x` covers the columns of `x` from `first` on. `d_out` is the gradient before the last layer's
    ReLU, if it has one. The last two arguments are scratch space: `transposes` for the layers'
    transposed weights, and `deltas` for the gradient of BLOCK rows of `hidden`.
    """
    hidden_size, last, size = hidden.shape[1], len(table) - 1, 0
    for i in range(last + 1):
        skipped, d_columns = (0, table[i, 2]) if i else (first, d_x.shape[1])
        transpose_into(
            flat[table[i, 0] + skipped * table[i, 3] :], transposes[size:], d_columns, table[i, 3]
        )
        size += d_columns * table[i, 3]

    for row in range(0, len(x), BLOCK):
        rows, column, end = min(BLOCK, len(x) - row), hidden_size, size
        d_layer = matrix_at(d_out, row * d_out.shape[1], d_out.shape[1])
        for i in range(last, -1, -1):
            inputs, outputs = table[i, 2], table[i, 3]
            _add_rows(
                d_flat[table[i, 1] :],
                deltas if i < last else d_out[row:],
                rows,
                column * (i < last),
                outputs,
            )
            column -= inputs
            if i:
                source, d_columns = (
                    matrix_at(hidden, row * hidden_size + column, hidden_size),
                    inputs,
                )
                target, gate = matrix_at(deltas, column, hidden_size), source
            else:
                source, d_columns = matrix_at(x, row * inputs, inputs), d_x.shape[1]
                target, gate = matrix_at(d_x, row * d_columns, d_columns), NO_MATRIX
            d_weight, end = matrix_at(d_flat, table[i, 0], outputs), end - d_columns * outputs
            shape = inputs, rows, outputs
            multiply(d_weight, transposed(source), d_layer, shape, d_weight, NO_FLOOR, NO_MATRIX)
            weight = matrix_at(transposes, end, d_columns)
            multiply(target, d_layer, weight, (rows, outputs, d_columns), NO_MATRIX, NO_FLOOR, gate)
            d_layer = target


@kernel
def _add_rows(sums: Floats, x: Floats, rows: int, first: int, columns: int) -> None:
    """Add the first `rows` of `x` to `sums`, taking so many `columns` from `first` on."""
    whole = columns - columns % LANES
    for j in range(0, whole, LANES):
        total = load(sums, j)
        for n in range(rows):
            total += load(x, (n, first + j))
        store(sums, j, total)
    for j in range(whole, columns):
        number = sums[j]
        for n in range(rows):
            number += x[np.uint64(n), np.uint64(first + j)]
        sums[j] = number


@kernel
def relu_backward(gradient: Floats, result: Floats) -> Floats:
    """Return the gradient [N] before a ReLU, given the gradient after it and its result."""
    before = aligned_empty(gradient.shape)
    for i in range(len(gradient)):
        slope = gradient[i]  # It is loaded in either case, so that the loop has no branch.
        before[i] = slope if result[i] > 0 else ZERO
    return before


@kernel
def transpose_into(source: Floats, target: Floats, rows: int, columns: int) -> None:
    """Write the transpose of the matrix at the start of `source` to the start of `target`."""
    for column in range(columns):
        for row in range(rows):
            target[np.uint64(column * rows + row)] = source[np.uint64(row * columns + column)]
