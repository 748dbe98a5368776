"""Payoff matrices: among a league's snapshots, and among the members of a pool."""

from math import ceil
from pathlib import Path

import numpy as np

from sparring.learner.config.names import short_names
from sparring.learner.config.opponents import LEAGUE
from sparring.learner.report import drawing
from sparring.learner.report.game_runs import GameRuns
from sparring.learner.report.page import Plot, Section, Table, TableCell, number_cell
from sparring.learner.report.runs import LEAGUE_TABLE, Run
from sparring.learner.storage.pool_file import POOL_FILE, StoredPool, is_pool, open_pool
from sparring.learner.storage.versioned_json import explain_read_errors
from sparring.protocols.arrays import Doubles
from sparring.protocols.errors import InputError
from sparring.protocols.origin import NAMED_FILE, Origin

# With more rows than these, a heatmap's cells are too small for their numbers.
MAX_ANNOTATED_SNAPSHOTS, MAX_ANNOTATED_MEMBERS = 12, 18
MAX_SNAPSHOT_TICKS, MAX_MEMBER_TICKS = 12, 40
MAX_TABLE_ROWS = 40


def league_section(game: GameRuns) -> Section | None:
    """Show the payoffs and ratings of each run's league."""
    plots, tables = [], []
    for position, run in enumerate(game.runs, 1):
        if not run.league or not run.league.get("snapshots"):
            if any(LEAGUE in spec for spec in run.settings.opponents):
                why = "The league has rated no snapshot yet."
                game.leave_out("The league's payoff table", why, [run])
            continue
        with explain_read_errors(run.path / LEAGUE_TABLE):
            versions = [int(version) for version in run.league["snapshots"]]
            ratings = np.array(run.league["ratings"], float).reshape(len(versions))
            payoffs = np.array(run.league["payoffs"], float).reshape(len(versions), len(versions))
        plots.append(_league_plot(f"league-{position}", run, versions, ratings, payoffs))
        newest = slice(-MAX_TABLE_ROWS, None)
        rows = [
            [TableCell(str(version)), *map(number_cell, (rating, *row[newest]))]
            for version, rating, row in zip(versions, ratings, payoffs, strict=True)
        ][newest]
        header = ["snapshot", "rating", *map(str, versions[newest])]
        caption = f"The payoffs of the newest {len(rows)} snapshots of {run.label}."
        tables.append(Table(caption, header, rows, collapsed=True))
    return Section("League", plots, tables) if plots else None


def _league_plot(
    name: str, run: Run, versions: list[int], ratings: Doubles, payoffs: Doubles
) -> Plot:
    """Draw ratings [K], and payoffs [K, K] that are NaN for pairs that have not met."""
    figure, (heatmap, curve) = drawing.make_figure(1, 2, 3.8)
    largest = np.abs(np.nan_to_num(payoffs)).max() or 1
    image = heatmap.imshow(payoffs, "RdBu", vmin=-largest, vmax=largest, aspect="auto")
    figure.colorbar(image, label="mean return of the row").outline.set(visible=False)
    if len(versions) <= MAX_ANNOTATED_SNAPSHOTS:
        drawing.annotate_heatmap(heatmap, image, payoffs)
    ticks = range(0, len(versions), ceil(len(versions) / MAX_SNAPSHOT_TICKS))
    labels = [str(versions[tick]) for tick in ticks]
    heatmap.set_xticks(ticks, labels, rotation=90 if versions[-1] > 999 else 0)
    heatmap.set_yticks(ticks, labels)
    heatmap.set(title="Payoffs", xlabel="against snapshot", ylabel="snapshot", facecolor="#c9ccd2")
    heatmap.grid(False)
    curve.plot(versions, ratings, "o-", color=drawing.colour(0))
    curve.set(title="Ratings", xlabel="snapshot", ylabel="rating")
    curve.locator_params("x", integer=True)
    caption = (
        f"{run.label}: snapshots go by their weights' version, and grey pairs have not met. Where "
        "later snapshots beat earlier ones, the lower left is blue; stripes mean a cycle."
    )
    return drawing.to_plot(name, figure, caption)


def cross_play_section(game: GameRuns) -> Section | None:
    """Show the cross-play matrix of each pool that the runs were trained or tested with."""
    run_by_pool = {folder: run for run in game.runs for folder in _pool_folders(run)}
    titles = short_names(list(run_by_pool))
    plots, tables = [], []
    for position, (folder, title) in enumerate(zip(run_by_pool, titles, strict=True), 1):
        try:
            pool = open_pool(folder)
            members = short_names([*pool.train, *pool.test])
            with explain_read_errors(Path(folder, POOL_FILE)):
                returns = np.array(pool.cross_play, float).reshape(len(members), len(members))
        except InputError as error:
            game.leave_out("The cross-play table", str(error), [run_by_pool[folder]])
            continue
        plots.append(_cross_play_plot(f"cross-play-{position}", title, pool, members, returns))
        shown = range(min(len(members), MAX_TABLE_ROWS))
        rows = [
            [
                TableCell(f"{i + 1} {members[i]}", "held out" if i >= len(pool.train) else ""),
                *map(number_cell, returns[i, shown]),
            ]
            for i in shown
        ]
        header = ["member", *(str(i + 1) for i in shown)]
        tables.append(Table(f"The cross-play of {title}.", header, rows, collapsed=True))
    return Section("Cross-play", plots, tables) if plots else None


def _pool_folders(run: Run) -> list[str]:
    """Return the pools from which the run's training or tests took opponents."""
    origin = Origin.of(run.path / "settings.yaml", run.settings.out)
    specs = [*run.settings.opponents, *run.settings.test_opponents]
    specs += [spec for test in run.tests for spec in test.settings.test_opponents]
    files = dict.fromkeys(file for spec in specs for file in NAMED_FILE.findall(spec))
    folders = (str(origin.find_file(file).parent) for file in files)
    return [folder for folder in dict.fromkeys(folders) if is_pool(folder)]


def _cross_play_plot(
    name: str, title: str, pool: StoredPool, members: list[str], returns: Doubles
) -> Plot:
    """Draw the returns [K, K] of each member with each other, training members first."""
    count = len(members)
    figure, (axes,) = drawing.make_figure(1, 1, float(np.clip(1.2 + 0.24 * count, 2.6, 8)))
    low, high = np.nanmin(returns), np.nanmax(returns)
    if low < 0 < high:
        largest = max(-low, high)
        image = axes.imshow(returns, "RdBu", vmin=-largest, vmax=largest, aspect="auto")
    else:
        image = axes.imshow(returns, "Blues", aspect="auto")
    figure.colorbar(image, label="mean return of the row").outline.set(visible=False)
    if count <= MAX_ANNOTATED_MEMBERS:
        drawing.annotate_heatmap(axes, image, returns)
    ticks = range(0, count, ceil(count / MAX_MEMBER_TICKS))
    axes.set_xticks(ticks, [str(i + 1) for i in ticks])
    axes.set_yticks(ticks, [f"{drawing.truncate(members[i], 28)}  {i + 1}" for i in ticks])
    for draw_line in (axes.axhline, axes.axvline):
        draw_line(len(pool.train) - 0.5, color=drawing.INK, linewidth=1.2)
    axes.set(title=drawing.truncate(title, 80), xlabel="with member")
    axes.grid(False)
    caption = (
        "Members beyond the lines are held out. In a team, a dark diagonal shows competence, and "
        "its lead over the rest diversity. A row that is dark throughout suits the whole pool."
    )
    return drawing.to_plot(name, figure, " ".join([caption, *pool.warnings]))
