"""The cross-play table of each pool that the runs were trained or tested with."""

from pathlib import Path

import numpy as np

from learner.jobs.report import drawing
from learner.jobs.report.chapter import Cell, Chapter, PageTable, Picture, Section, number
from learner.jobs.report.runs import Run, reading
from learner.setup.titles import short_names
from learner.storage.pool_file import POOL_FILE, StoredPool, is_pool, open_pool
from protocols.arrays import Doubles
from protocols.errors import InputError
from protocols.origin import NAMED_FILE, Origin

WRITTEN_MEMBERS = 18  # Beyond this the cells are too small for their numbers.
NAMED_MEMBERS = 40


def pools(chapter: Chapter) -> Section | None:
    users = {folder: run for run in chapter.runs for folder in _pools_of(run)}
    pictures, tables = [], []
    for place, (folder, name) in enumerate(zip(users, short_names([*users]), strict=True), 1):
        try:
            pool = open_pool(folder)
            names = short_names([*pool.train, *pool.test])
            with reading(Path(folder, POOL_FILE)):
                returns = np.array(pool.cross_play, float).reshape(len(names), len(names))
        except InputError as error:
            chapter.evidence.leave_out("The cross-play table", str(error), [users[folder]])
            continue
        pictures.append(_picture(f"cross-play-{place}", name, pool, names, returns))
        shown = range(min(len(names), NAMED_MEMBERS))
        rows = [
            [
                Cell(f"{row + 1} {names[row]}", "held out" * (row >= len(pool.train))),
                *(Cell(number(value)) for value in returns[row, shown]),
            ]
            for row in shown
        ]
        header = ["member", *(str(column + 1) for column in shown)]
        tables.append(PageTable(f"The cross-play of {name}.", header, rows, folded=True))
    return Section("Cross-play", pictures, tables) if pictures else None


def _pools_of(run: Run) -> list[str]:
    origin = Origin.of(run.path / "settings.yaml", run.settings.out)
    specs = [*run.settings.opponents, *run.settings.test_opponents]
    specs += [spec for test in run.tests for spec in test.settings.test_opponents]
    files = dict.fromkeys(file for spec in specs for file in NAMED_FILE.findall(spec))
    folders = (str(origin.place(file).parent) for file in files)
    return [folder for folder in dict.fromkeys(folders) if is_pool(folder)]


def _picture(
    name: str, title: str, pool: StoredPool, names: list[str], returns: Doubles
) -> Picture:
    count = len(names)
    figure, (axes,) = drawing.panels(1, 1, float(np.clip(1.2 + 0.24 * count, 2.6, 8)))
    low, high = np.nanmin(returns), np.nanmax(returns)
    reach = max(-low, high) or 1
    signed = low < 0 < high
    colours = {"cmap": "RdBu", "vmin": -reach, "vmax": reach} if signed else {"cmap": "Blues"}
    image = axes.imshow(returns, aspect="auto", **colours)
    figure.colorbar(image, label="mean return of the row").outline.set(visible=False)
    if count <= WRITTEN_MEMBERS:
        drawing.write_cells(axes, image, returns)
    ticks = range(0, count, -(-count // NAMED_MEMBERS))
    axes.set_xticks(ticks, [str(tick + 1) for tick in ticks])
    axes.set_yticks(ticks, [f"{drawing.shortened(names[tick], 28)}  {tick + 1}" for tick in ticks])
    for draw in (axes.axhline, axes.axvline):
        draw(len(pool.train) - 0.5, color=drawing.INK, linewidth=1.2)
    axes.set(title=drawing.shortened(title, 80), xlabel="with member")
    axes.grid(False)
    caption = (
        "Members beyond the lines are held out. In a team, a dark diagonal shows competence, and "
        "its lead over the rest diversity. A row that is dark throughout suits the whole pool."
    )
    return drawing.picture(name, figure, " ".join([caption, *pool.warnings]))
