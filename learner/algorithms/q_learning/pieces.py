"""Cuts trajectories into the items that replay holds."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from protocols.arrays import Ints
from protocols.trajectory import STEP, Trajectory

SPAN = 8  # steps of an item without a history, which make a minibatch less alike than a column's


class Pieces(NamedTuple):
    """Runs of rows of one trajectory."""

    start: Ints  # [P]
    length: Ints  # [P]
    column: Ints  # [P]
    item: Ints  # [P] counted from 0. A team's item has a piece for each seat.


def cut(data: Mapping[str, Trajectory], *, whole: bool, joint: bool) -> dict[str, Pieces]:
    """Into `whole` columns, or into a few steps and the row that follows them."""
    found, keys = {}, {}
    for name, trajectory in data.items():
        entries, columns = trajectory.entries, np.arange(len(trajectory.lengths))
        start, length, part = trajectory.starts, trajectory.lengths, 0 * columns
        if not whole:
            (rows,) = (entries.kind == STEP).nonzero()
            columns = np.repeat(columns, length)[rows]
            ordinal = np.arange(len(rows)) - np.searchsorted(columns, columns)
            part = (entries.tick[rows] if joint else ordinal) // SPAN
            (firsts,) = (np.diff(columns, prepend=-1) | np.diff(part, prepend=-1)).nonzero()
            start, columns, part = rows[firsts], columns[firsts], part[firsts]
            length = rows[np.append(firsts[1:], len(rows)) - 1] + 2 - start
        found[name] = start, length, columns
        keys[name] = ((trajectory.game[columns] if joint else columns) << 40) + part
    items = np.unique(np.concatenate(list(keys.values())))
    return {name: Pieces(*found[name], np.searchsorted(items, keys[name])) for name in data}
