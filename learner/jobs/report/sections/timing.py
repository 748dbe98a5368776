"""Where the time went."""

from collections.abc import Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from learner.jobs.report import drawing
from learner.jobs.report.chapter import Cell, Chapter, PageTable, Section
from learner.jobs.report.runs import Run
from protocols.arrays import Doubles

LEARNER = {
    "start-up": "#b8bcc4",
    "waiting for actors": "#56b4e9",
    "learning": "#0072b2",
    "tests, checkpoints and the rest": "#666c76",
}
ACTORS = {"game": "#009e73", "inference": "#e69f00"}


def timing(chapter: Chapter) -> Section | None:
    if not (runs := [run for group in chapter.groups for run in group.runs if run.updates]):
        return None
    seconds = np.array([seconds_of(run) for run in runs])  # [R, parts]
    figure, (learner, actors) = drawing.panels(1, 2, 1.1 + 0.27 * len(runs))
    entries = _stack(learner, LEARNER, seconds[:, : len(LEARNER)])
    entries |= _stack(actors, ACTORS, seconds[:, len(LEARNER) :])
    learner.set_yticks(range(len(runs)), [drawing.shortened(run.label, 28) for run in runs])
    learner.set(title="The learner", xlabel="seconds on the clock")
    actors.set(title="The rollout actors", xlabel="seconds, summed over actors", yticks=[])
    drawing.add_legend(figure, entries)
    caption = (
        "Up to the last update. A learner that mostly waits needs more actors, and one that never "
        "does is itself the limit. With --actors 0, waiting is the time in which it plays."
    )
    rows = [
        [Cell(run.label), *(Cell(f"{part:,.1f}") for part in parts)]
        for run, parts in zip(runs, seconds, strict=True)
    ]
    table = PageTable("The same, in seconds.", ["run", *LEARNER, *ACTORS], rows, folded=True)
    return Section("Time", [drawing.picture("time", figure, caption)], [table])


def seconds_of(run: Run) -> Sequence[float]:
    """In the order of LEARNER, then of ACTORS."""
    first, last = run.updates[0], run.updates[-1]
    times = [(r["wait_s"], r["learn_s"], r["game_s"], r["inference_s"]) for r in run.updates]
    wait, learn, game, inference = np.sum(times, axis=0)
    start_up = max(first["wall_s"] - first["wait_s"] - first["learn_s"], 0)
    return start_up, wait, learn, max(last["wall_s"] - start_up - wait - learn, 0), game, inference


def _stack(axes: Axes, parts: dict[str, str], seconds: Doubles) -> dict[str, Artist]:
    """A bar for each row of seconds [R, parts]. Returns the legend's entries."""
    starts, entries = seconds.cumsum(1) - seconds, dict[str, Artist]()
    for (name, colour), length, start in zip(parts.items(), seconds.T, starts.T, strict=True):
        entries[name] = axes.barh(range(len(seconds)), length, 0.68, start, color=colour)[0]
    axes.invert_yaxis()
    axes.grid(False, axis="y")
    axes.tick_params(axis="y", length=0)
    return entries
