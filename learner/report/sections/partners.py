"""Generated partners: each kind's share of the training games, and the agent's return with it."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from sparring.learner.report import drawing
from sparring.learner.report.game_runs import GameRuns
from sparring.learner.report.page import Plot, Section, Table, TableCell, number_cell
from sparring.learner.report.runs import Run
from sparring.protocols.arrays import Doubles
from sparring.protocols.rows import PartnersRow

MAX_PLOTS = 4  # Further runs have their tables alone.


def partners_section(game: GameRuns) -> Section | None:
    """Show the curriculum of each run that trained with generated partners."""
    runs = [run for run in game.runs if run.partners]
    plots = [_plot(f"partners-{place}", run) for place, run in enumerate(runs[:MAX_PLOTS], 1)]
    tables = [_table(run, collapsed=len(runs) > 1) for run in runs]
    return Section("Generated partners", plots, tables) if runs else None


def _series(rows: Sequence[PartnersRow], key: Literal["shares", "rewards"], kind: str) -> Doubles:
    return np.array([row[key].get(kind) for row in rows], float)


def _plot(name: str, run: Run) -> Plot:
    figure, (shares, returns) = drawing.make_figure(1, 2)
    steps, kinds = [row["steps"] for row in run.partners], list(run.partners[-1]["shares"])
    colours = [drawing.colour(index) for index in range(len(kinds))]
    shares.stackplot(steps, [_series(run.partners, "shares", k) for k in kinds], colors=colours)
    for kind, colour in zip(kinds, colours, strict=True):
        returns.plot(steps, _series(run.partners, "rewards", kind), color=colour, label=kind)
    shares.set(title="Share of the games", ylim=(0, 1))
    returns.set(title="The agent's return", ylabel="reward")
    for axes in (shares, returns):
        drawing.set_steps_axis(axes)
    drawing.add_legend(figure)
    caption = f"{run.label}: the curriculum favours the kinds with which the return still varies."
    return drawing.to_plot(name, figure, caption)


def _table(run: Run, collapsed: bool) -> Table:
    last = run.partners[-1]
    tested = [test.result.get("generated", {}) for test in run.tests if not test.overrides]
    held_out = tested[-1] if tested else {}
    rows = [
        [
            TableCell(kind),
            TableCell(f"{_series(run.partners, 'shares', kind).mean():.0%}"),
            number_cell(last["rewards"].get(kind)),
            number_cell(held_out.get(kind)),
        ]
        for kind in last["shares"]
    ]
    header = ["kind", "share of the games", "return as training ends", "with held-out partners"]
    return Table(f"The kinds that {run.label} met.", header, rows, collapsed=collapsed)
