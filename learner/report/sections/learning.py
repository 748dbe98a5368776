"""Learning curves: reward, the game's own metrics, and the learner's diagnostics."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from math import ceil

import numpy as np
from matplotlib.axes import Axes

from sparring.learner.evaluation.intervals import mean_over_runs
from sparring.learner.evaluation.opponent_draw import shared_part
from sparring.learner.report import drawing
from sparring.learner.report.game_runs import GameRuns
from sparring.learner.report.groups import Group
from sparring.learner.report.page import Plot, Section, metric_label
from sparring.learner.report.runs import Run
from sparring.learner.report.statistics import Curve, align_curves, downsample
from sparring.protocols.results import degrees_of_freedom

MAX_POINTS = 80  # on a curve
MAX_GAME_METRICS = 16
DIAGNOSTICS = {
    "entropy": "Entropy",
    "identification_loss": "Identification loss",
    "explained_variance": "Explained variance",
    "kl": "KL from the actors",
}

CurveReader = Callable[
    [Run], Curve
]  # It gives steps and values, which are empty if there are none.


def learning_section(game: GameRuns) -> Section | None:
    """Plot what metrics.jsonl holds against the steps."""
    if without_updates := [run for run in game.runs if not run.updates]:
        game.leave_out("Learning curves", "No update has been recorded.", without_updates)
    if len(without_updates) == len(game.runs):
        return None
    plots = _reward_plot(game), _game_metrics_plot(game), _diagnostics_plot(game)
    return Section("Learning curves", [plot for plot in plots if plot])


def draw_learning_curves(
    axes: Axes,
    groups: Sequence[Group],
    read_curve: CurveReader,
    read_stderr: CurveReader | None = None,
) -> None:
    """Draw each group's mean with its interval, and behind it a thin line for each of its runs."""
    for group in groups:
        if not (curves := _read_curves(read_curve, group.runs)):
            continue
        if len(curves) > 1:
            for curve in curves:
                axes.plot(*curve, color=drawing.colour(group.index), linewidth=0.5, alpha=0.45)
        steps, values = align_curves(curves)
        errors = _read_curves(read_stderr, group.runs) if read_stderr else []
        stderr = None
        if len(errors) == len(curves):
            stderr = np.array([np.interp(steps, *error) for error in errors])
        tests = [run.training_tests[-1] for run in group.runs if run.training_tests]
        freedom = min(map(degrees_of_freedom, tests), default=0)
        band = mean_over_runs(values, stderr, freedom, shared_part(tests, "reward"))
        drawing.draw_band(axes, steps, band, group.index, group.label)
    drawing.set_steps_axis(axes)


def _reward_plot(game: GameRuns) -> Plot:
    """Draw each headline metric in training, and beside it in the online tests if any."""
    metrics = game.metrics or ["reward"]
    if any(run.training_tests for run in game.runs):
        figure, panels = drawing.make_figure(len(metrics), 2)
        training_panels, test_panels = panels[::2], panels[1::2]
    else:
        figure, training_panels = drawing.make_figure(1, len(metrics))
        test_panels = []
    for metric, panel in zip(metrics, training_panels, strict=True):
        draw_learning_curves(panel, game.groups, partial(training_curve, metric))
        panel.set(title="Training pool", ylabel=metric_label(metric))
    for metric, panel in zip(metrics, test_panels, strict=False):
        readers = partial(_test_curve, metric), partial(_test_curve, f"{metric}_stderr")
        draw_learning_curves(panel, game.groups, *readers)
        panel.set_title("Online test")
        drawing.draw_limits(panel, game.limits(metric))
    drawing.add_legend(figure)
    caption = "Means for an episode as training goes on, without any bonus."
    if len(game.runs) > len(game.groups):
        caption += " Thin lines are single runs, and their mean ends with the shortest of them."
    return drawing.to_plot("learning", figure, caption)


def _game_metrics_plot(game: GameRuns) -> Plot | None:
    names = (name for run in game.runs for row in run.updates for name in row.get("statistics", ()))
    others = [name for name in dict.fromkeys(names) if name not in game.metrics]
    panels = [
        (drawing.truncate(metric_label(name), 24), partial(_game_metric_curve, name))
        for name in others[:MAX_GAME_METRICS]
    ]
    caption = "The game's own metrics in training, as means over the episodes that gave them."
    return _small_panels_plot("statistics", game.groups, panels, caption)


def _diagnostics_plot(game: GameRuns) -> Plot | None:
    readers = {title: partial(_diagnostic_curve, name) for name, title in DIAGNOSTICS.items()}
    panels = [(title, read) for title, read in readers.items() if _read_curves(read, game.runs)]
    caption = "The learner's diagnostics, as means over policies."
    return _small_panels_plot("learner", game.groups, panels, caption)


def _small_panels_plot(
    name: str, groups: Sequence[Group], curves: Sequence[tuple[str, CurveReader]], caption: str
) -> Plot | None:
    """Draw a small panel for each title and reader in `curves`, four to a row."""
    if not curves:
        return None
    columns = min(len(curves), 4)
    figure, panels = drawing.make_figure(ceil(len(curves) / columns), columns, 2.2)
    for (title, read_curve), panel in zip(curves, panels, strict=False):
        draw_learning_curves(panel, groups, read_curve)
        panel.set_title(title, size=9)
        panel.locator_params("x", nbins=3)
    for panel in panels[len(curves) :]:
        panel.set_visible(False)
    drawing.add_legend(figure)
    return drawing.to_plot(name, figure, caption)


def training_curve(metric: str, run: Run) -> Curve:
    """Return the reward, or one of the game's own metrics, in each update."""
    return _make_curve(
        (row["steps"], row.get(metric, row.get("statistics", {}).get(metric)))
        for row in run.updates
    )


def _game_metric_curve(metric: str, run: Run) -> Curve:
    return _make_curve((row["steps"], row.get("statistics", {}).get(metric)) for row in run.updates)


def _test_curve(key: str, run: Run) -> Curve:
    return _make_curve((row["steps"], row.get(key)) for row in run.training_tests)


def _diagnostic_curve(name: str, run: Run) -> Curve:
    def mean(policies: Iterable[Mapping[str, float]]) -> float | None:
        values = [policy[name] for policy in policies if policy.get(name) is not None]
        return sum(values) / len(values) if values else None

    return _make_curve((row["steps"], mean(row["policies"].values())) for row in run.updates)


def _make_curve(points: Iterable[tuple[int, object]]) -> Curve:
    """Drop the points that have no value, and average neighbours if too many remain."""
    known = [(steps, value) for steps, value in points if value is not None]
    if not known:
        return np.zeros(0), np.zeros(0)
    steps, values = np.array(known).T
    return downsample(steps, values, MAX_POINTS)


def _read_curves(read_curve: CurveReader, runs: Iterable[Run]) -> list[Curve]:
    """Return the curves of those runs that have one."""
    return [(steps, values) for steps, values in map(read_curve, runs) if len(steps)]
