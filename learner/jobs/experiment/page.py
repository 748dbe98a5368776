"""An experiment's report, made of the parts of `sparring report`."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np

from learner.jobs.experiment.exports import ALL_GAMES, Line, blocks, header, in_brief
from learner.jobs.experiment.results import ExperimentResult, Played
from learner.jobs.report import drawing
from learner.jobs.report.chapter import (
    Cell,
    PageTable,
    Picture,
    Section,
    interval_cell,
    number,
    words,
)
from learner.jobs.report.groups import show
from learner.jobs.report.page import render
from learner.jobs.report.statistics import Curve, aligned, thinned
from learner.jobs.side_by_side import differences
from learner.maths.intervals import over_runs
from learner.storage.run_folder import read_metrics
from protocols.results import Interval, figures_of

POINTS = 40  # of a curve
MOST_CURVES = 12


def as_page(result: ExperimentResult, played: Sequence[Played]) -> tuple[str, list[Picture]]:
    counted = {(run["game"], run["method"], run["seed"]) for run in result["runs"]}
    good = [one for one in played if (one[0].game.name, one[0].method.name, one[1]) in counted]
    with drawing.house_style():
        games = [*[None] * (len(result["games"]) > 1), *result["games"]]
        sections = [section for game in games if (section := _section(result, game, good))]
    sections.append(_method(result))
    gaps: dict[tuple[str, str], list[str]] = {}
    for run, cause in map(in_brief, result["failures"]):
        gaps.setdefault(("A failed run", cause), []).append(run)
    page = render(chapters={Path(result["out"]).name: sections}, runs=len(played), gaps=gaps)
    return page, [picture for section in sections for picture in section.pictures]


def _section(result: ExperimentResult, game: str | None, good: Sequence[Played]) -> Section | None:
    own = [(figure, lines) for name, figure, lines in blocks(result) if name == game]
    if not own:
        return None
    stem = "all-games" if game is None else f"game-{result['games'].index(game) + 1}"
    pictures = [_intervals(result, *own[-1], stem)]
    tables = [_table(result, figure, lines) for figure, lines in own]
    if game is not None:
        runs = [one for one in good if one[0].game.name == game]
        pictures += _curves(result, runs, stem)
        tables += _settings(runs)
    return Section(game or ALL_GAMES.capitalize(), pictures, tables)


def _table(result: ExperimentResult, figure: str, lines: Sequence[Line]) -> PageTable:
    rows = [
        [
            Cell(found["method"], colour=drawing.colour(result["methods"].index(found["method"]))),
            Cell(str(found["runs"])),
            *map(_cell, [found["mean"], found["iqm"], beaten][: len(header(result)) - 1]),
        ]
        for found, beaten in lines
    ]
    caption = f"The test's {words(figure)}, with 95% intervals over seeds."
    return PageTable(caption, ["method", *header(result)], rows)


def _cell(found: Interval | None) -> Cell:
    return interval_cell(found["value"], found["low"], found["high"]) if found else Cell("")


def _intervals(result: ExperimentResult, figure: str, lines: Sequence[Line], stem: str) -> Picture:
    titles = [f"mean {words(figure)}", "interquartile mean", "P(the first is better)"]
    titles = titles[: len(header(result)) - 1]
    drawn, panels = drawing.panels(1, len(titles), min(0.8 + 0.3 * len(lines), 40))
    for place, (found, beaten) in enumerate(lines):
        colour = drawing.colour(result["methods"].index(found["method"]))
        for axes, interval in zip(panels, [found["mean"], found["iqm"], beaten], strict=False):
            if interval:
                axes.hlines(place, interval["low"], interval["high"], colour, lw=6, alpha=0.35)
                axes.plot(interval["value"], place, "o", color=colour, markersize=5)
    names = [drawing.shortened(line.found["method"]) for line in lines]
    for axes, title in zip(panels, titles, strict=True):
        axes.set(title=title, ylim=(len(lines) - 0.4, -0.6))
        axes.set_yticks(range(len(lines)), names if axes is panels[0] else [""] * len(lines))
        axes.locator_params(axis="x", nbins=4)
    for axes in panels[2:]:
        axes.set(xlim=(-0.05, 1.05), xticks=[0, 0.5, 1])
    return drawing.picture(f"{stem}-intervals", drawn, "Each method, with its 95% interval.")


def _curves(result: ExperimentResult, runs: Sequence[Played], stem: str) -> Iterator[Picture]:
    figure = runs[0][0].game.figure
    kinds = {
        "reward in training": [_training(outcome.run) for _, _, outcome in runs],
        f"{words(figure)} by episode of the test": [_by_episode(one, figure) for one in runs],
    }
    kinds = {title: curves for title, curves in kinds.items() if any(curves)}
    if not kinds or len(result["methods"]) > MOST_CURVES:
        return
    drawn, panels = drawing.panels(1, len(kinds))
    for axes, (title, curves) in zip(panels, kinds.items(), strict=True):
        for place, method in enumerate(result["methods"]):
            pairs = zip(runs, curves, strict=True)
            if own := [curve for one, curve in pairs if curve and one[0].method.name == method]:
                x, y = aligned(own)
                drawing.draw_estimate(axes, x, over_runs(y), place, method)
        axes.set_title(title)
        (drawing.count_steps if title.endswith("training") else drawing.count_episodes)(axes)
    drawing.add_legend(drawn)
    yield drawing.picture(f"{stem}-curves", drawn, "Means over seeds, with 95% intervals.")


def _training(run: Path) -> Curve | None:
    updates = (row for row in read_metrics(run) if row["kind"] == "update")
    points = [(row["steps"], row["reward"]) for row in updates if row.get("reward") is not None]
    if len(points) < 2:
        return None
    steps, rewards = np.array(points, float).T
    return thinned(steps, rewards, POINTS)


def _by_episode(played: Played, figure: str) -> Curve | None:
    found = figures_of(played[2].tests[0]).get(figure)
    if found is None or len(found.by_episode) < 2:
        return None
    episodes = np.arange(1, len(found.by_episode) + 1).astype(np.float64)
    return thinned(episodes, np.array(found.by_episode, float), POINTS)


def _settings(runs: Sequence[Played]) -> Iterator[PageTable]:
    cells = list({cell.method.name: cell for cell, _, _ in runs}.values())
    names = sorted(
        {name for cell in cells for name in differences(cell.settings, cells[0].settings)}
    )
    if names:
        rows = [
            [Cell(c.method.name), *(Cell(show(asdict(c.settings)[n])) for n in names)]
            for c in cells
        ]
        caption = "The settings in which the methods differ."
        yield PageTable(caption, ["method", *names], rows, 1 + len(names), folded=True)


def _method(result: ExperimentResult) -> Section:
    notes = [
        "A game's mean has Student's interval. The interquartile mean, which leaves out the lowest "
        "and the highest quarter of the runs, the probabilities and all games' mean have those of "
        "a bootstrap that redraws each game's runs.",
        "P is the probability that a run of the first method beats a run of the row's.",
        *(
            f"In {game}, {number(low)} scores 0 and {number(high)} scores 1."
            for game, (low, high) in result["marks"].items()
        ),
        *result["notes"],
    ]
    rows = [
        [
            *(Cell(run["game"]), Cell(run["method"]), Cell(str(run["seed"]))),
            Cell(number(run["value"])),
            *(Cell(f"{count:,.0f}") for count in (run["steps"], run["updates"], run["wall_s"])),
        ]
        for run in result["runs"]
    ]
    columns = ["game", "method", "seed", "value", "steps", "updates", "seconds"]
    tables = [
        PageTable("How to read the figures.", ["note"], [[Cell(note)] for note in notes]),
        PageTable("The runs.", columns, rows, text_columns=2, folded=True),
    ]
    return Section("Method", tables=tables)
