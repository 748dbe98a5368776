"""Gain against worst case: each agent's test beside what an adversary left it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes

from sparring.learner.evaluation.intervals import ConfidenceBand, mean_over_runs
from sparring.learner.report import drawing
from sparring.learner.report.game_runs import GameRuns, GroupTest
from sparring.learner.report.page import Section, Table, TableCell, band_cells, number_cell
from sparring.learner.report.runs import Run
from sparring.protocols.arrays import Doubles, Ints
from sparring.protocols.results import ExploitResult

CAPTION = (
    "Left: the return in the test against that with the strongest adversary that `sparring "
    "exploit` trained. The line joins the agents that no other beats in both. Right: the return "
    "with that adversary, by episode. A better adversary might leave less."
)


@dataclass(frozen=True)
class Point:
    """One group of runs. Both bands have a single point."""

    test: GroupTest
    exploits: list[ExploitResult]  # the strongest adversary of each run
    gain: ConfidenceBand
    worst: ConfidenceBand


def safety_section(game: GameRuns) -> Section | None:
    """Show the runs that have been exploited by a rival."""
    points = [point for test in game.main_tests if (point := _point(test))]
    if not points:
        return None
    figure, (frontier, episodes) = drawing.make_figure(1, 2, 3.4)
    _draw_frontier(frontier, points)
    for point in points:
        group, exploits = point.test.group, point.exploits
        band = _band(exploits, "agent_reward_by_episode")
        drawing.draw_band(episodes, np.arange(len(band.mean)) + 1, band, group.index, group.label)
    episodes.set(title="Against the adversary", ylabel="reward")
    drawing.set_episode_axis(episodes)
    values = {round(x["value"], 9) for point in points for x in point.exploits if "value" in x}
    if len(values) == 1:
        frontier.axvline(value := values.pop(), **drawing.GUIDE_LINE)
        drawing.draw_limits(episodes, {"the game's value": value})
    drawing.add_legend(figure)
    return Section("Safety", [drawing.to_plot("safety", figure, CAPTION)], [_table(points)])


def on_frontier(*, worst: Doubles, gain: Doubles) -> Ints:
    """Return those of the points [N] that no other beats in both, from the safest on."""
    order = np.lexsort((-gain, -worst))
    return order[gain[order] >= np.maximum.accumulate(gain[order])]


def _point(test: GroupTest) -> Point | None:
    if not (exploits := [result for run in test.group.runs if (result := _strongest(run))]):
        return None
    gain = test.span_band("reward", np.array([0]), np.array([test.result["episodes"]]))
    return Point(test, exploits, gain, _band(exploits, "agent_reward"))


def _strongest(run: Run) -> ExploitResult | None:
    """Return the adversary that left the least, of those that met the agent as it was trained."""
    results = [
        result
        for result in run.exploits
        if result["relation"] == "rivals"
        and len(result["agent_reward_by_episode"]) == run.settings.history_size
    ]
    return min(results, key=lambda result: result["agent_reward"], default=None)


def _band(exploits: Sequence[ExploitResult], key: str) -> ConfidenceBand:
    """Return the mean over runs of the results' `key`, with its interval."""
    means, stderrs = (
        np.array([dict(result)[name] for result in exploits], float).reshape(len(exploits), -1)
        for name in (key, f"{key}_stderr")
    )
    freedom = min(result["passes"] for result in exploits) - 1
    return mean_over_runs(means, None if np.isnan(stderrs).any() else stderrs, freedom)


def _draw_frontier(axes: Axes, points: Sequence[Point]) -> None:
    worst = np.array([point.worst.mean[0] for point in points])
    gain = np.array([point.gain.mean[0] for point in points])
    best = on_frontier(worst=worst, gain=gain)
    axes.plot(worst[best], gain[best], color=drawing.GREY, linewidth=1)
    for point, x, y in zip(points, worst, gain, strict=True):
        colour = drawing.colour(point.test.group.index)
        axes.hlines(y, point.worst.low, point.worst.high, color=colour, alpha=0.5)
        axes.vlines(x, point.gain.low, point.gain.high, color=colour, alpha=0.5)
        axes.plot(x, y, "o", color=colour, markersize=6)
    axes.set(title="The frontier", xlabel="reward against the adversary", ylabel="test reward")


def _table(points: Sequence[Point]) -> Table:
    rows = [
        [
            TableCell(point.test.group.label, colour=drawing.colour(point.test.group.index)),
            TableCell(f"{point.test.group.runs[0].settings.safety:g}"),
            *band_cells(point.gain),
            *band_cells(point.worst),
            number_cell(float(np.mean([x.get("beyond_value", np.nan) for x in point.exploits]))),
        ]
        for point in points
    ]
    header = ["agent", "safety", "test reward", "against the adversary", "lost beyond the value"]
    return Table("Mean returns for an episode, with 95% intervals.", header, rows)
