"""Learning curves, and the learner's health."""

from collections.abc import Callable, Iterable
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from learner.jobs.report import drawing
from learner.jobs.report.chapter import Chapter, Picture, Section, words
from learner.jobs.report.runs import Run
from learner.jobs.report.statistics import Curve, aligned, thinned
from learner.maths.intervals import over_runs
from protocols.results import freedom_of

POINTS, OWN_FIGURES = 80, 16
HEALTH = {
    "entropy": "Entropy",
    "identification_loss": "Identification loss",
    "explained_variance": "Explained variance",
    "kl": "KL from the actors",
}

CurveOf = Callable[[Run], Curve]


def learning(chapter: Chapter) -> Section | None:
    if idle := [run for run in chapter.runs if not run.updates]:
        chapter.evidence.leave_out("Learning curves", "No update has been recorded.", idle)
    if len(idle) == len(chapter.runs):
        return None
    return Section("Learning curves", [_progress(chapter), *_own(chapter), *_health(chapter)])


def _progress(chapter: Chapter) -> Picture:
    names = chapter.figures or ["reward"]
    tested = any(run.progress_tests for run in chapter.runs)
    figure, axes = drawing.panels(len(names), 2) if tested else drawing.panels(1, len(names))
    for name, training in zip(names, axes[:: 1 + tested], strict=True):
        _draw(training, chapter, partial(_training, name))
        training.set(title="Training pool", ylabel=words(name))
    for name, test in zip(names, axes[1::2] if tested else (), strict=False):
        _draw(test, chapter, partial(_tested, name), partial(_tested, f"{name}_stderr"))
        test.set_title("Online test")
        drawing.draw_limits(test, chapter.limits(name))
    drawing.add_legend(figure)
    caption = "Means for an episode as training goes on, without any bonus."
    if len(chapter.runs) > len(chapter.groups):
        caption += " Thin lines are single runs, and their mean ends with the shortest of them."
    return drawing.picture("learning", figure, caption)


def _own(chapter: Chapter) -> list[Picture]:
    given = (n for run in chapter.runs for row in run.updates for n in row.get("statistics", ()))
    names = [name for name in dict.fromkeys(given) if name not in chapter.figures][:OWN_FIGURES]
    if not names:
        return []
    columns = min(len(names), 4)
    figure, axes = drawing.panels(-(-len(names) // columns), columns, 2.2)
    for name, panel in zip(names, axes, strict=False):
        _draw(panel, chapter, partial(_statistic, name))
        panel.set_title(drawing.shortened(words(name), 24), size=9)
        panel.locator_params("x", nbins=3)
    for panel in axes[len(names) :]:
        panel.set_visible(False)
    drawing.add_legend(figure)
    caption = "The game's own figures in training, as means over the episodes that gave them."
    return [drawing.picture("statistics", figure, caption)]


def _health(chapter: Chapter) -> list[Picture]:
    names = [name for name in HEALTH if any(len(_learner(name, r)[0]) for r in chapter.runs)]
    if not names:
        return []
    figure, axes = drawing.panels(1, len(names), 2.2)
    for name, panel in zip(names, axes, strict=True):
        _draw(panel, chapter, partial(_learner, name))
        panel.set_title(HEALTH[name], size=9)
        panel.locator_params("x", nbins=3)
    drawing.add_legend(figure)
    return [drawing.picture("learner", figure, "The learner's figures, as means over policies.")]


def _draw(
    axes: Axes, chapter: Chapter, curve_of: CurveOf, stderr_of: CurveOf | None = None
) -> None:
    for group in chapter.groups:
        if not (curves := [curve for curve in map(curve_of, group.runs) if len(curve[0])]):
            continue
        for curve in curves if len(curves) > 1 else ():
            axes.plot(*curve, color=drawing.colour(group.number), linewidth=0.5, alpha=0.45)
        steps, values = aligned(curves)
        errors = [e for e in map(stderr_of, group.runs) if len(e[0])] if stderr_of else []
        known = len(errors) == len(curves)
        stderr = np.array([np.interp(steps, *error) for error in errors]) if known else None
        tests = (test for run in group.runs for test in run.progress_tests)
        band = over_runs(values, stderr, min(map(freedom_of, tests), default=0))
        drawing.draw_estimate(axes, steps, band, group.number, group.label)
    drawing.count_steps(axes)


def _training(name: str, run: Run) -> Curve:
    return _curve((r["steps"], r.get(name, r.get("statistics", {}).get(name))) for r in run.updates)


def _statistic(name: str, run: Run) -> Curve:
    return _curve((row["steps"], row.get("statistics", {}).get(name)) for row in run.updates)


def _tested(name: str, run: Run) -> Curve:
    return _curve((row["steps"], row.get(name)) for row in run.progress_tests)


def _learner(name: str, run: Run) -> Curve:
    def mean(policies: Iterable[dict[str, float]]) -> float | None:
        values = [each[name] for each in policies if each.get(name) is not None]
        return sum(values) / len(values) if values else None

    return _curve((row["steps"], mean(row["policies"].values())) for row in run.updates)


def _curve(points: Iterable[tuple[int, object]]) -> Curve:
    """Of the steps that have a value, with neighbours averaged where there are many."""
    known = [(steps, value) for steps, value in points if value is not None]
    if not known:
        return np.zeros(0), np.zeros(0)
    steps, values = np.array(known).T
    return thinned(steps, values, POINTS)
