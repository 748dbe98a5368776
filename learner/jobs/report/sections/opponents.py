"""The result against each opponent."""

from itertools import chain

import numpy as np

from learner.jobs.report.chapter import (
    Cell,
    Chapter,
    PageTable,
    Sample,
    Section,
    cells,
    number,
    words,
)
from learner.maths.intervals import over_runs
from learner.setup.titles import short_names

OPEN_ROWS, EXTREMES = 30, 5


def opponents(chapter: Chapter) -> Section | None:
    tables = [table for figure in chapter.figures for table in _tables(chapter.samples, figure)]
    return Section("By opponent", tables=tables) if tables else None


def _tables(samples: list[Sample], figure: str) -> list[PageTable]:
    """Of a large pool, the extremes are shown, and the whole is folded away."""
    header = ["opponent", *(sample.group.label for sample in samples)]
    # Each is by opponent, since groups may have met different ones.
    columns, optima, means = [], dict[str, Cell](), dict[str, float]()
    for sample in samples:
        names = sample.result["opponents"]
        values = np.array([each.by_opponent for each in sample.figures(figure)], float)
        columns.append(dict(zip(names, cells(over_runs(values)), strict=True)))
        means = dict(zip(names, values.mean(0), strict=True)) | means
        if figure == "reward" and (best := sample.result.get("optimum_per_opponent")):
            optima |= {name: Cell(number(value)) for name, value in zip(names, best, strict=True)}
    if optima:
        header.append("optimum")
        columns.append(optima)
    names = list(dict.fromkeys(chain(*columns)))
    rows = {
        name: [Cell(short), *(column.get(name, Cell(number(None))) for column in columns)]
        for name, short in zip(names, short_names(names), strict=True)
    }
    note = " The optimum is the best response of a player who is told the opponent." * bool(optima)
    caption = f"Mean {words(figure)} against each test opponent.{note}"
    if len(rows) <= OPEN_ROWS:
        return [PageTable(caption, header, list(rows.values()))]
    ranked = [rows[name] for name in sorted(means, key=means.__getitem__)]
    caption = f"Mean {words(figure)}: the {EXTREMES} lowest and highest.{note}"
    return [
        PageTable(caption, header, ranked[:EXTREMES] + ranked[-EXTREMES:]),
        PageTable(f"All {len(rows)} opponents.", header, list(rows.values()), folded=True),
    ]
