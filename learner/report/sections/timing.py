"""Where each run's time went, in the learner and in the rollout actors."""

from collections.abc import Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from sparring.learner.report import drawing
from sparring.learner.report.game_runs import GameRuns
from sparring.learner.report.page import Section, Table, TableCell
from sparring.learner.report.runs import Run
from sparring.protocols.arrays import Doubles

# Each part of the time, with its colour.
LEARNER_PARTS = {
    "start-up": "#b8bcc4",
    "waiting for actors": "#56b4e9",
    "learning": "#0072b2",
    "tests, checkpoints and the rest": "#666c76",
}
ACTOR_PARTS = {"game": "#009e73", "inference": "#e69f00"}


def timing_section(game: GameRuns) -> Section | None:
    """Show a stacked bar of each run's time, and the same as a table."""
    if not (runs := [run for group in game.groups for run in group.runs if run.updates]):
        return None
    seconds = np.array([time_breakdown(run) for run in runs])  # [runs, parts]
    figure, (learner, actors) = drawing.make_figure(1, 2, 1.1 + 0.27 * len(runs))
    legend = _draw_stacked_bars(learner, LEARNER_PARTS, seconds[:, : len(LEARNER_PARTS)])
    legend |= _draw_stacked_bars(actors, ACTOR_PARTS, seconds[:, len(LEARNER_PARTS) :])
    learner.set_yticks(range(len(runs)), [drawing.truncate(run.label, 28) for run in runs])
    learner.set(title="The learner", xlabel="seconds on the clock")
    actors.set(title="The rollout actors", xlabel="seconds, summed over actors", yticks=[])
    drawing.add_legend(figure, legend)
    caption = (
        "Up to the last update. A learner that mostly waits needs more actors, and one that never "
        "does is itself the limit. With --actors 0, waiting is the time in which it plays."
    )
    rows = [
        [TableCell(run.label), *(TableCell(f"{part:,.1f}") for part in parts)]
        for run, parts in zip(runs, seconds, strict=True)
    ]
    header = ["run", *LEARNER_PARTS, *ACTOR_PARTS]
    table = Table("The same, in seconds.", header, rows, collapsed=True)
    return Section("Time", [drawing.to_plot("time", figure, caption)], [table])


def time_breakdown(run: Run) -> Sequence[float]:
    """Return the seconds of each of the LEARNER_PARTS, and then of the ACTOR_PARTS."""
    first, last = run.updates[0], run.updates[-1]
    times = [(r["wait_s"], r["learn_s"], r["game_s"], r["inference_s"]) for r in run.updates]
    wait, learn, game, inference = np.sum(times, axis=0)
    start_up = max(first["wall_s"] - first["wait_s"] - first["learn_s"], 0)
    rest = max(last["wall_s"] - start_up - wait - learn, 0)
    return start_up, wait, learn, rest, game, inference


def _draw_stacked_bars(axes: Axes, parts: dict[str, str], seconds: Doubles) -> dict[str, Artist]:
    """Draw a bar for each row of seconds [runs, parts], and return the legend's entries."""
    starts, legend = seconds.cumsum(1) - seconds, dict[str, Artist]()
    for (name, colour), length, start in zip(parts.items(), seconds.T, starts.T, strict=True):
        legend[name] = axes.barh(range(len(seconds)), length, 0.68, start, color=colour)[0]
    axes.invert_yaxis()
    axes.grid(False, axis="y")
    axes.tick_params(axis="y", length=0)
    return legend
