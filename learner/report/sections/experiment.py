"""An experiment's chapter: its methods compared over all games, and then game by game."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from sparring.learner.evaluation.intervals import mean_over_runs
from sparring.learner.experiment.folder import read_run_test
from sparring.learner.experiment.results import ExperimentResult
from sparring.learner.experiment.tables import (
    ALL_GAMES,
    ResultTable,
    column_names,
    describe_failure,
    result_tables,
)
from sparring.learner.report import drawing
from sparring.learner.report.groups import Group, format_value
from sparring.learner.report.page import (
    LeftOut,
    Plot,
    Section,
    Table,
    TableCell,
    format_number,
    interval_cell,
    metric_label,
    number_cell,
)
from sparring.learner.report.runs import read_run
from sparring.learner.report.sections.learning import draw_learning_curves, training_curve
from sparring.learner.report.sections.methods import describe_methods
from sparring.learner.report.statistics import Curve, align_curves, downsample
from sparring.learner.training.parallel_runs import differing_settings
from sparring.protocols.errors import InputError
from sparring.protocols.migrations import NewerFormat
from sparring.protocols.results import Interval, TestResult, metrics_of

MAX_EPISODE_POINTS = 40  # on a curve
MAX_METHODS_WITH_CURVES = 12

EpisodeCurves = dict[str, list[Curve]]  # by method: each run's test metric against the episode


def experiment_sections(result: ExperimentResult, left_out: LeftOut) -> list[Section]:
    """Return a section for all games together if there is one, one for each game, and the notes.

    The statistics are those of results.json. Only curves and settings are read from the runs.
    """
    for run_name, cause in map(describe_failure, result["failures"]):
        left_out.add("A failed run", cause, [run_name])
    all_tables, sections = result_tables(result), []
    for game in [None, *result["games"]]:
        if tables := [table for table in all_tables if table.game == game]:
            sections.append(_game_section(result, game, tables, left_out))
    return [*sections, _method_section(result)]


def _game_section(
    result: ExperimentResult, game: str | None, results: Sequence[ResultTable], left_out: LeftOut
) -> Section:
    """Compare the methods on one game, or on all together if `game` is None."""
    tables = [_results_table(result, table) for table in results]
    if game is None:
        plot = _intervals_plot("all-games-intervals", result, results[-1])
        return Section(ALL_GAMES.capitalize(), [plot], tables)
    stem = f"game-{result['games'].index(game) + 1}"
    plots = [_intervals_plot(f"{stem}-intervals", result, results[-1])]
    methods, episode_curves, tests = _read_runs(result, game, left_out)
    if methods and len(result["methods"]) <= MAX_METHODS_WITH_CURVES:
        plots += _curves_plots(f"{stem}-curves", methods, episode_curves, results[0].metric)
    paragraphs = [
        (f"Methods: {each.label}", describe_methods(each, tests[each.label]))
        for each in methods[:MAX_METHODS_WITH_CURVES]
    ]
    return Section(game, plots, [*tables, *_settings_tables(methods)], paragraphs)


def _read_runs(
    result: ExperimentResult, game: str, left_out: LeftOut
) -> tuple[list[Group], EpisodeCurves, dict[str, TestResult | None]]:
    """Read one game's runs: a group, curves and a test for each method. Some may be gone."""
    methods: dict[str, Group] = {}
    episode_curves: EpisodeCurves = {}
    tests: dict[str, TestResult | None] = {}
    for entry in result["runs"]:
        if entry["game"] != game:
            continue
        method = entry["method"]
        try:
            run, test = read_run(entry["run"]), read_run_test(entry)
        except NewerFormat:
            raise
        except InputError as error:
            left_out.add("A run's curves", str(error), [f"{game}, {method}, seed {entry['seed']}"])
            continue
        group = methods.setdefault(method, Group(method, result["methods"].index(method), []))
        group.runs.append(run)
        tests[method] = tests.get(method) or test
        if curve := test and _episode_curve(test, entry["figure"]):
            episode_curves.setdefault(method, []).append(curve)
    return list(methods.values()), episode_curves, tests


def _episode_curve(test: TestResult, metric: str) -> Curve | None:
    """Return the metric by episode of the test, unless that is unknown or a single point."""
    values = metrics_of(test).get(metric)
    if values is None or len(values.by_episode) < 2:
        return None
    episodes = np.arange(1, len(values.by_episode) + 1).astype(np.float64)
    return downsample(episodes, np.array(values.by_episode, float), MAX_EPISODE_POINTS)


def _method_colour(result: ExperimentResult, method: str) -> str:
    return drawing.colour(result["methods"].index(method))


def _results_table(result: ExperimentResult, table: ResultTable) -> Table:
    def cell(interval: Interval | None) -> TableCell:
        return interval_cell(**interval) if interval else TableCell("")

    header = ["method", *column_names(result)]
    rows = [
        [
            TableCell(aggregate["method"], colour=_method_colour(result, aggregate["method"])),
            TableCell(str(aggregate["runs"])),
            *map(cell, [aggregate["mean"], aggregate["iqm"], first_is_better]),
        ][: len(header)]
        for aggregate, first_is_better in table.rows
    ]
    caption = f"The test's {metric_label(table.metric)}, with 95% intervals."
    return Table(caption, header, rows)


def _intervals_plot(name: str, result: ExperimentResult, table: ResultTable) -> Plot:
    """Draw each method's statistics as dots with their intervals, a panel for each statistic."""
    titles = [f"mean {metric_label(table.metric)}", "interquartile mean"]
    if len(result["methods"]) > 1:
        titles.append("P(the first is better)")
    count = len(table.rows)
    figure, panels = drawing.make_figure(1, len(titles), min(0.8 + 0.3 * count, 40))
    for y, (aggregate, first_is_better) in enumerate(table.rows):
        colour = _method_colour(result, aggregate["method"])
        intervals = aggregate["mean"], aggregate["iqm"], first_is_better
        for panel, interval in zip(panels, intervals, strict=False):
            if interval:
                panel.hlines(y, interval["low"], interval["high"], colour, lw=6, alpha=0.35)
                panel.plot(interval["value"], y, "o", color=colour, markersize=5)
    names = [drawing.truncate(row.aggregate["method"]) for row in table.rows]
    for panel, title in zip(panels, titles, strict=True):
        panel.set(title=title, ylim=(count - 0.4, -0.6))
        panel.set_yticks(range(count), names if panel is panels[0] else [""] * count)
        panel.locator_params(axis="x", nbins=4)
    for probability_panel in panels[2:]:
        probability_panel.set(xlim=(-0.05, 1.05), xticks=[0, 0.5, 1])
    return drawing.to_plot(name, figure, "Each method, with its 95% interval.")


def _curves_plots(
    name: str, methods: Sequence[Group], episode_curves: EpisodeCurves, metric: str
) -> list[Plot]:
    """Draw the learning curves and the test by episode. Return no plot if neither exists."""
    read_reward = partial(training_curve, "reward")
    has_training = any(len(read_reward(run)[0]) > 1 for method in methods for run in method.runs)
    if not (columns := has_training + bool(episode_curves)):
        return []
    figure, panels = drawing.make_figure(1, columns)
    if has_training:
        draw_learning_curves(panels[0], methods, read_reward)
        panels[0].set_title("reward in training")
    if episode_curves:
        for method in methods:
            if curves := episode_curves.get(method.label):
                episodes, values = align_curves(curves)
                band = mean_over_runs(values)
                drawing.draw_band(panels[-1], episodes, band, method.index, method.label)
        panels[-1].set_title(f"{metric_label(metric)} by episode of the test")
        drawing.set_episode_axis(panels[-1])
    drawing.add_legend(figure)
    caption = (
        "Means with 95% intervals over seeds, for these opponents. Thin lines are single runs."
    )
    return [drawing.to_plot(name, figure, caption)]


def _settings_tables(methods: Sequence[Group]) -> list[Table]:
    """Return a table of the settings in which the methods differ, if there are any."""
    settings = [method.runs[0].settings for method in methods]
    names = sorted(
        {n for each in settings for n in differing_settings(each, settings[0])} - {"seed"}
    )
    if not names:
        return []
    rows = [
        [TableCell(method.label), *(TableCell(format_value(getattr(each, n))) for n in names)]
        for method, each in zip(methods, settings, strict=True)
    ]
    caption = "The settings in which the methods differ."
    return [Table(caption, ["method", *names], rows, text_columns=1 + len(names), collapsed=True)]


def _method_section(result: ExperimentResult) -> Section:
    """Explain the statistics, and list every run."""
    notes = [
        "A game's mean has Student's interval. The interquartile mean, which leaves out the lowest "
        "and the highest quarter of the runs, has Yuen's, all games' mean has Welch's, and the "
        "probabilities have Newcombe's.",
        "P is the probability that a run of the first method beats a run of the row's.",
        *(
            f"In {game}, {format_number(low)} scores 0 and {format_number(high)} scores 1."
            for game, (low, high) in result["marks"].items()
        ),
        *result["notes"],
    ]
    rows = [
        [
            *map(TableCell, (run["game"], run["method"], str(run["seed"]))),
            number_cell(run["value"]),
            *(TableCell(f"{n:,.0f}") for n in (run["steps"], run["updates"], run["wall_s"])),
        ]
        for run in result["runs"]
    ]
    header = ["game", "method", "seed", "value", "steps", "updates", "seconds"]
    tables = [
        Table("How to read the results.", ["note"], [[TableCell(note)] for note in notes]),
        Table("The runs.", header, rows, text_columns=2, collapsed=True),
    ]
    return Section("Method", tables=tables)
