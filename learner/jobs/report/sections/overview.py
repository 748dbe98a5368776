"""The tables that say what was run, and with what result."""

from collections.abc import Mapping, Sequence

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
from learner.jobs.report.drawing import colour
from learner.jobs.report.groups import describe, essential, show, with_short_pools
from learner.jobs.report.runs import Run, Test

STOPPED = {
    "steps": "finished",
    "reward": "reached --stop-reward",
    "time": "reached --time-limit",
    "signal": "interrupted",
}


def overview(chapter: Chapter) -> Section:
    figures = chapter.figures
    rows = [
        [
            Cell(sample.group.label, _caveats(sample), colour(sample.group.number)),
            Cell(str(len(sample.tests))),
            Cell(f"{sum(test.trials for test in sample.tests):,}"),
            *(_whole_trial(sample, figure) for figure in figures),
        ]
        for sample in chapter.samples
    ]
    for name in dict.fromkeys(name for figure in figures for name in chapter.limits(figure)):
        marks = (Cell(number(chapter.limits(figure).get(name))) for figure in figures)
        rows.append([Cell(name, "known limit"), Cell(""), Cell(""), *marks])
    results = PageTable(
        "The online test: means for an episode, with 95% intervals.",
        ["settings", "runs", "trials", *map(words, figures)],
        rows,
    )
    runs = PageTable(
        "The runs.",
        ["run", "state", "seed", "steps", "updates", "steps/s"],
        [_run_row(run, colour(group.number)) for group in chapter.groups for run in group.runs],
        text_columns=2,
        folded=len(chapter.runs) > 8,
    )
    return Section("Results", tables=[results, runs] if rows else [runs])


def other_tests(chapter: Chapter) -> Section | None:
    """Comes after the sections that use tests, and lists the rest."""
    rows = [
        [
            Cell(run.label, colour=colour(group.number)),
            Cell(describe(*with_short_pools([test.choices])), doubts([test])),
            Cell(f"{test.trials:,}"),
            *(_whole_trial(Sample(group, [test]), figure) for figure in chapter.figures),
        ]
        for group in chapter.groups
        for run in group.runs
        for test in run.tests
        if test.choices and test not in chapter.evidence.used
    ]
    header = ["run", "options", "trials", *map(words, chapter.figures)]
    table = PageTable("Saved tests of the newest weights under other options.", header, rows, 2)
    return Section("Other tests", tables=[table]) if rows else None


def settings(chapter: Chapter) -> Section:
    groups = chapter.groups
    differences = PageTable(
        "Where the groups differ.",
        ["setting", *(group.label for group in groups)],
        [
            [Cell(name), *(Cell(show(group.differences[name])) for group in groups)]
            for name in groups[0].differences
        ],
        text_columns=1 + len(groups),
    )
    shared = PageTable(
        "The settings that all runs share.",
        ["setting", "value"],
        [
            [Cell(name), Cell(show(value))]
            for name, value in sorted(essential(chapter.runs[0]).items())
            if name not in groups[0].differences
        ],
        text_columns=2,
        folded=True,
    )
    return Section("Settings", tables=[differences, shared] if differences.rows else [shared])


def _whole_trial(sample: Sample, figure: str) -> Cell:
    return cells(sample.over(figure, np.array([0]), np.array([sample.result["episodes"]])))[0]


def _caveats(sample: Sample) -> str:
    def is_stale(test: Test) -> bool:
        return all(test not in run.tests for run in sample.group.runs)

    seeds = [run.settings.seed for run in sample.group.runs]
    notes = {
        "a seed is repeated, so the interval is too narrow": len(set(seeds)) < len(seeds),
        "not the newest saved weights": any(map(is_stale, sample.tests)),
        "greedy": any(test.result["greedy"] for test in sample.tests),
    }
    return "; ".join(filter(None, [_listed(notes), doubts(sample.tests)]))


def doubts(tests: Sequence[Test]) -> str:
    """What may make their figures mislead."""
    results = [test.result for test in tests]
    errors = sum(result.get("game_errors", 0) for result in results)
    met, of = max((r.get("opponents_in_training", 0), len(r["opponents"])) for r in results)
    notes = {
        "the history held the opponents' own moves or views": results[0]["privileged_history"],
        "episodes were cut at --step-cap": any(r["incomplete_episodes"] for r in results),
        f"deals in which the game raised are left out ({errors:,})": errors,
        f"{met} of {of} test line-ups were met in training": met,
    }
    return _listed(notes)


def _listed(texts: Mapping[str, object]) -> str:
    return "; ".join(text for text, applies in texts.items() if applies)


def _run_row(run: Run, dot: str) -> list[Cell]:
    last = run.updates[-1] if run.updates else None
    counts = (last["steps"], last["update"], last["steps_per_s"]) if last else (0, 0, 0)
    state = "unfinished"
    # A run that was resumed keeps its earlier summary until it ends again.
    if run.summary and run.summary["updates"] >= counts[1]:
        state = STOPPED.get(run.summary["stopped_by"], run.summary["stopped_by"])
    figures = (Cell(f"{count:,.0f}") for count in counts)
    return [Cell(run.label, colour=dot), Cell(state), Cell(str(run.settings.seed)), *figures]
