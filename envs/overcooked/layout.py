"""A layout as a record that compiled code can read. Cells are numbered in reading order."""

from collections.abc import Sequence

import numpy as np

from protocols.arrays import Array

MOST_CELLS, COOKS = 48, 2
MARKS = ".#PODS"
FLOOR, COUNTER, POT, ONIONS, DISHES, HATCH = range(len(MARKS))
UP, DOWN, RIGHT, LEFT, WAIT, USE = range(6)
DIRECTIONS = 4

LAYOUT = np.dtype(
    [
        ("tile", np.int64, MOST_CELLS),
        ("stride", np.int64, DIRECTIONS),  # from a cell to its neighbour
        ("start", np.int64, COOKS),
        ("floor_number", np.int64, MOST_CELLS),  # by cell
        ("floors", np.int64),
        ("pot", np.int64, MOST_CELLS),  # their cells
        ("pots", np.int64),
        ("counter", np.int64, MOST_CELLS),  # the cells of those that a cook can face
        ("counters", np.int64),
    ]
)


def read_layout(rows: Sequence[str]) -> Array:
    """[1] records: Numba is quicker to take an array than a lone record."""
    layouts, text, width = np.zeros(1, LAYOUT), "".join(rows), len(rows[0])
    layout = layouts[0]
    tiles = np.array([FLOOR if mark.isdigit() else MARKS.index(mark) for mark in text])
    layout["tile"][: len(tiles)] = tiles
    layout["stride"] = -width, width, 1, -1
    layout["start"] = text.index("1"), text.index("2")
    (floors,) = np.nonzero(tiles == FLOOR)
    layout["floor_number"][floors], layout["floors"] = np.arange(len(floors)), len(floors)
    faced = np.unique(floors[:, None] + layout["stride"])
    for name, tile in (("pot", POT), ("counter", COUNTER)):
        cells = faced[tiles[faced] == tile]
        layout[name][: len(cells)], layout[f"{name}s"] = cells, len(cells)
    return layouts
