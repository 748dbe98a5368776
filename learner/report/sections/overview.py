"""The sections that are only tables: results, results by opponent, other tests and settings."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from sparring.learner.config.names import short_names
from sparring.learner.evaluation.intervals import mean_over_runs
from sparring.learner.report.drawing import colour
from sparring.learner.report.game_runs import GameRuns, GroupTest
from sparring.learner.report.groups import (
    defining_settings,
    format_settings,
    format_value,
    shorten_pools,
)
from sparring.learner.report.page import (
    Section,
    Table,
    TableCell,
    band_cells,
    join_notes,
    metric_label,
    number_cell,
)
from sparring.learner.report.runs import OnlineTest, Run

RUN_STATES = {  # by the summary's `stopped_by`
    "steps": "finished",
    "reward": "reached --stop-reward",
    "time": "reached --time-limit",
    "signal": "interrupted",
}
# Longer tables are collapsed. Of a large pool, only the EXTREMES at each end stay in view.
MAX_OPEN_RUNS, MAX_OPEN_OPPONENTS, EXTREMES = 8, 30, 5


def results_section(game: GameRuns) -> Section:
    """List each group's main test beside the game's known limits, and the state of each run."""
    metrics = game.metrics
    rows = [
        [
            TableCell(test.group.label, _group_caveats(test), colour(test.group.index)),
            TableCell(str(len(test.tests))),
            TableCell(f"{sum(each.trials for each in test.tests):,}"),
            *(_trial_mean_cell(test, metric) for metric in metrics),
        ]
        for test in game.main_tests
    ]
    for name in dict.fromkeys(name for metric in metrics for name in game.limits(metric)):
        limits = (number_cell(game.limits(metric).get(name)) for metric in metrics)
        rows.append([TableCell(name, "known limit"), TableCell(""), TableCell(""), *limits])
    results = Table(
        "The online test: means for an episode, with 95% intervals.",
        ["settings", "runs", "trials", *map(metric_label, metrics)],
        rows,
    )
    runs = Table(
        "The runs.",
        ["run", "state", "seed", "steps", "updates", "steps/s"],
        [_run_row(run, colour(group.index)) for group in game.groups for run in group.runs],
        text_columns=2,
        collapsed=len(game.runs) > MAX_OPEN_RUNS,
    )
    return Section("Results", tables=[results, runs] if rows else [runs])


def _run_row(run: Run, dot_colour: str) -> list[TableCell]:
    last = run.updates[-1] if run.updates else None
    steps, updates, rate = (
        (last["steps"], last["update"], last["steps_per_s"]) if last else (0, 0, 0)
    )
    state = "unfinished"
    # A summary with fewer updates than the metrics is left over from before a resume.
    if run.summary and run.summary["updates"] >= updates:
        state = RUN_STATES.get(run.summary["stopped_by"], run.summary["stopped_by"])
    return [
        TableCell(run.label, colour=dot_colour),
        TableCell(state),
        TableCell(str(run.settings.seed)),
        *(TableCell(f"{count:,.0f}") for count in (steps, updates, rate)),
    ]


def _trial_mean_cell(test: GroupTest, metric: str) -> TableCell:
    whole_trial = np.array([0]), np.array([test.result["episodes"]])
    return band_cells(test.span_band(metric, *whole_trial))[0]


def _group_caveats(test: GroupTest) -> str:
    runs = test.group.runs
    seeds = [run.settings.seed for run in runs]
    is_stale = any(all(each not in run.tests for run in runs) for each in test.tests)
    notes = {
        "a seed is repeated, so the interval is too narrow": len(set(seeds)) < len(seeds),
        "not the newest saved weights": is_stale,
        "greedy": any(each.result["greedy"] for each in test.tests),
        caveats_of(test.tests): True,
    }
    return join_notes(notes)


def caveats_of(tests: Sequence[OnlineTest]) -> str:
    """Return the reasons for which these tests' results may mislead, or "" if there are none."""
    results = [test.result for test in tests]
    errors = sum(result.get("game_errors", 0) for result in results)
    met, total = max((r.get("opponents_in_training", 0), len(r["opponents"])) for r in results)
    privileged = results[0]["privileged_history"]
    notes = {
        "the history held the opponents' own actions or observations": privileged,
        "episodes were cut at --step-cap": any(r["incomplete_episodes"] for r in results),
        f"trials in which the game raised are left out ({errors:,})": errors,
        f"{met} of {total} test line-ups were met in training": met,
    }
    return join_notes(notes)


def opponents_section(game: GameRuns) -> Section | None:
    """List each group's result against each test opponent."""
    tables = [t for metric in game.metrics for t in _opponent_tables(game.main_tests, metric)]
    return Section("By opponent", tables=tables) if tables else None


def _opponent_tables(tests: Sequence[GroupTest], metric: str) -> list[Table]:
    header = ["opponent", *(test.group.label for test in tests)]
    # These are keyed by the opponent's name, since groups may have met different opponents.
    columns, optima, means = [], dict[str, TableCell](), dict[str, float]()
    for test in tests:
        names = test.result["opponents"]
        values = np.array([run.by_opponent for run in test.metric_by_run(metric)], float)
        columns.append(dict(zip(names, band_cells(mean_over_runs(values)), strict=True)))
        means = dict(zip(names, values.mean(0), strict=True)) | means
        if metric == "reward" and (best := test.result.get("optimum_per_opponent")):
            optima |= dict(zip(names, map(number_cell, best), strict=True))
    note = ""
    if optima:
        header.append("optimum")
        columns.append(optima)
        note = " The optimum is the best response of a player who is told the opponent."
    names = list(dict.fromkeys(chain(*columns)))
    rows = {
        name: [TableCell(short_name), *(column.get(name, number_cell(None)) for column in columns)]
        for name, short_name in zip(names, short_names(names), strict=True)
    }
    if len(rows) <= MAX_OPEN_OPPONENTS:
        caption = f"Mean {metric_label(metric)} against each test opponent.{note}"
        return [Table(caption, header, list(rows.values()))]
    ranked = [rows[name] for name in sorted(means, key=means.__getitem__)]
    caption = f"Mean {metric_label(metric)}: the {EXTREMES} lowest and highest.{note}"
    return [
        Table(caption, header, ranked[:EXTREMES] + ranked[-EXTREMES:]),
        Table(f"All {len(rows)} opponents.", header, list(rows.values()), collapsed=True),
    ]


def other_tests_section(game: GameRuns) -> Section | None:
    """List the saved tests with other options that no earlier section has shown."""
    rows = [
        [
            TableCell(run.label, colour=colour(group.index)),
            TableCell(format_settings(*shorten_pools([test.overrides])), caveats_of([test])),
            TableCell(f"{test.trials:,}"),
            *(_trial_mean_cell(GroupTest(group, [test]), metric) for metric in game.metrics),
        ]
        for group in game.groups
        for run in group.runs
        for test in run.tests
        if test.overrides and test not in game.finder.shown
    ]
    header = ["run", "options", "trials", *map(metric_label, game.metrics)]
    caption = "Saved tests of the newest weights under other options."
    table = Table(caption, header, rows, text_columns=2)
    return Section("Other tests", tables=[table]) if rows else None


def settings_section(game: GameRuns) -> Section:
    """List the settings in which the groups differ, and those that they share."""
    groups = game.groups
    differences = Table(
        "Where the groups differ.",
        ["setting", *(group.label for group in groups)],
        [
            [TableCell(name), *(TableCell(format_value(g.differences[name])) for g in groups)]
            for name in groups[0].differences
        ],
        text_columns=1 + len(groups),
    )
    shared = Table(
        "The settings that all runs share.",
        ["setting", "value"],
        [
            [TableCell(name), TableCell(format_value(value))]
            for name, value in sorted(defining_settings(game.runs[0]).items())
            if name not in groups[0].differences
        ],
        text_columns=2,
        collapsed=True,
    )
    return Section("Settings", tables=[differences, shared] if differences.rows else [shared])
