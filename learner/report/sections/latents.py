"""A PCA map of the latents, which shows whether the history tells opponents apart, and how soon."""

from pathlib import Path

import numpy as np

from sparring.learner.config.names import short_names
from sparring.learner.report import drawing
from sparring.learner.report.game_runs import GameRuns
from sparring.learner.report.groups import Group
from sparring.learner.report.page import Plot, Section
from sparring.learner.report.runs import OnlineTest, Run
from sparring.learner.report.statistics import pca_2d, variance_explained
from sparring.learner.storage.versioned_json import explain_read_errors
from sparring.protocols.arrays import Array

MAX_TRIALS = 3000  # More dots would only hide each other.
OTHERS_COLOUR = "#d3d6db"  # for the opponents that remain when the colours run out


def latents_section(game: GameRuns) -> Section | None:
    """Plot the latents of one run of each group. Seeds cannot be merged: each has its own space."""
    plots = []
    for group in game.groups:
        for run in group.runs:
            if (test := game.finder.latents_test(run)) and test.latents_file:
                plots.append(_latents_plot(group, run, test, test.latents_file))
                break
    return Section("Latents", plots) if plots else None


def last_step_rows(steps: dict[str, Array], episode: int) -> Array:
    """Return the row of each trial's last step in `episode`, for the first seat that has steps.

    `steps` holds the columns [N] of a test's latents file.
    """
    rows = np.flatnonzero((steps["episode"] == episode) & (steps["seat"] == steps["seat"].min()))
    latest_first = rows[np.argsort(-steps["step"][rows], kind="stable")]
    _, first_of_each_trial = np.unique(steps["trial"][latest_first], return_index=True)
    return latest_first[first_of_each_trial][:MAX_TRIALS]


def _latents_plot(group: Group, run: Run, test: OnlineTest, file: Path) -> Plot:
    """Draw a panel for an early, a middle and the last episode of a trial."""
    columns = "latent", "trial", "episode", "step", "seat", "opponent"
    with explain_read_errors(file), np.load(file, allow_pickle=False) as content:
        steps = {name: content[name] for name in columns}
    last = min(test.settings.history_size, test.result["episodes"]) - 1
    rows_by_episode = {
        episode: rows
        for episode in sorted({last // 10, last // 2, last})
        if len(rows := last_step_rows(steps, episode))
    }
    # All latents drift as the history grows. Centring each episode keeps that out of the PCA.
    latents = [steps["latent"][rows] for rows in rows_by_episode.values()]
    points, explained = pca_2d(np.concatenate([each - each.mean(0) for each in latents]))
    points_by_panel = np.split(points, np.cumsum([len(each) for each in latents[:-1]], dtype=int))

    names, legend = short_names(test.result["opponents"]), {}
    figure, panels = drawing.make_figure(1, len(rows_by_episode), 3.2)
    for panel, (episode, rows), panel_points in zip(
        panels, rows_by_episode.items(), points_by_panel, strict=True
    ):
        opponents = steps["opponent"][rows]
        for index in np.unique(opponents).tolist():
            name, colour, zorder = "others", OTHERS_COLOUR, 1
            if index < len(drawing.COLOURS):
                name, colour, zorder = drawing.truncate(names[index]), drawing.colour(index), 2
            x, y = panel_points[opponents == index].T
            legend[name] = panel.scatter(x, y, 13, colour, alpha=0.8, linewidths=0, zorder=zorder)
        between = variance_explained(steps["latent"][rows], opponents)
        panel.set_title(f"Episode {episode + 1}")
        panel.set_title(f"{between:.0%} between opponents", loc="right", size=8, weight="normal")
        panel.set_xlabel(f"component 1 ({explained[0]:.0%})")
        panel.update_datalim(points)  # All panels share one scale.
        panel.tick_params(labelleft=panel is panels[0])
    panels[0].set_ylabel(f"component 2 ({explained[1]:.0%})")
    drawing.add_legend(figure, legend, marker_scale=1.8)
    caption = (
        f"{group.label} ({run.label}): a dot for each trial, at the last step of an episode, on "
        "the first two principal components, with each panel centred. The share of variance that "
        "lies between opponents is of the whole latent, not of its projection."
    )
    return drawing.to_plot(f"latents-{group.index + 1}", figure, caption)
