"""A map of the latents: whether the history tells opponents apart, and how soon."""

from pathlib import Path

import numpy as np

from learner.jobs.report import drawing
from learner.jobs.report.chapter import Chapter, Picture, Section
from learner.jobs.report.groups import Group
from learner.jobs.report.runs import Run, Test, reading
from learner.jobs.report.statistics import principal_plane, share_between
from learner.setup.titles import short_names
from protocols.arrays import Array

MOST_TRIALS = 3000  # More dots would only hide each other.
OTHERS = "#d3d6db"  # for the opponents that are left when the colours run out


def latents(chapter: Chapter) -> Section | None:
    pictures = []
    for group in chapter.groups:
        # Each seed has a latent space of its own, so one run stands for its group.
        for run in group.runs:
            if (test := chapter.evidence.latent_test(run)) and test.latents_file:
                pictures.append(_map(group, run, test, test.latents_file))
                break
    return Section("Latents", pictures) if pictures else None


def last_steps(steps: dict[str, Array], episode: int) -> Array:
    """The row of each trial's last step in `episode`, for the first seat that has any."""
    rows = np.flatnonzero((steps["episode"] == episode) & (steps["seat"] == steps["seat"].min()))
    rows = rows[np.argsort(-steps["step"][rows], kind="stable")]
    return rows[np.unique(steps["trial"][rows], return_index=True)[1]][:MOST_TRIALS]


def _map(group: Group, run: Run, test: Test, file: Path) -> Picture:
    with reading(file), np.load(file, allow_pickle=False) as content:
        steps = {key: content[key] for key in ("latent", "trial", "episode", "step", "seat")}
        opponent = content["opponent"]
    length = min(test.settings.history_size, test.result["episodes"])
    chosen = sorted({(length - 1) // 10, (length - 1) // 2, length - 1})
    rows = {episode: found for episode in chosen if len(found := last_steps(steps, episode))}
    # All latents drift as the history grows, which would take up a component of its own.
    clouds = [steps["latent"][own] for own in rows.values()]
    points, shares = principal_plane(np.concatenate([cloud - cloud.mean(0) for cloud in clouds]))
    parts = np.split(points, np.cumsum([len(each) for each in rows.values()]))

    names, entries = short_names(test.result["opponents"]), {}
    figure, axes = drawing.panels(1, len(rows), 3.2)
    for panel, (episode, own), part in zip(axes, rows.items(), parts, strict=False):
        for number in np.unique(opponent[own]).tolist():
            named, (x, y) = number < len(drawing.COLOURS), part[opponent[own] == number].T
            name = drawing.shortened(names[number]) if named else "others"
            ink = drawing.colour(number) if named else OTHERS
            entries[name] = panel.scatter(x, y, 13, ink, alpha=0.8, linewidths=0, zorder=1 + named)
        between = share_between(steps["latent"][own], opponent[own])
        panel.set_title(f"Episode {episode + 1}")
        panel.set_title(f"{between:.0%} between opponents", loc="right", size=8, weight="normal")
        panel.set_xlabel(f"component 1 ({shares[0]:.0%})")
        panel.update_datalim(points)  # All panels share one scale.
        panel.tick_params(labelleft=panel is axes[0])
    axes[0].set_ylabel(f"component 2 ({shares[1]:.0%})")
    drawing.add_legend(figure, entries, scale=1.8)
    caption = (
        f"{group.label} ({run.label}): a dot for each trial, at the last step of an episode, on "
        "the first two principal components, with each panel centred. The share of variance that "
        "lies between opponents is of the whole latent, not of its projection."
    )
    return drawing.picture(f"latents-{group.number + 1}", figure, caption)
