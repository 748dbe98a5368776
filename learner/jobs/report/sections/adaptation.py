"""Adaptation: how the agent does in each episode of a trial."""

import numpy as np

from learner.jobs.report import drawing
from learner.jobs.report.chapter import Chapter, Section, words
from learner.jobs.report.statistics import even_spans

POINTS = 10


def adaptation(chapter: Chapter) -> Section | None:
    longest = max((sample.result["episodes"] for sample in chapter.samples), default=0)
    if longest == 1:
        why = "The test plays one episode against each opponent."
        chapter.evidence.leave_out("Reward by episode", why, chapter.runs)
    if longest <= 1:
        return None

    figure, axes = drawing.panels(len(chapter.figures), 2, 3.3)
    for name, by_episode, so_far in zip(chapter.figures, axes[::2], axes[1::2], strict=True):
        so_far.sharey(by_episode)
        for sample in chapter.samples:
            style = sample.group.number, sample.group.label
            starts, stops = even_spans(sample.result["episodes"], POINTS)
            middles = (starts + stops + 1) / 2
            drawing.draw_estimate(by_episode, middles, sample.over(name, starts, stops), *style)
            drawing.draw_estimate(so_far, stops, sample.over(name, 0 * starts, stops), *style)
        by_episode.set(title="By episode", ylabel=words(name))
        so_far.set_title("Mean so far")
        for panel in (by_episode, so_far):
            drawing.count_episodes(panel)
            drawing.draw_limits(panel, chapter.limits(name), named=panel is so_far)
    drawing.add_legend(figure)

    width = int(np.ceil(longest / POINTS))
    caption = "The weights are frozen, so any rise comes from the history."
    if width > 1:
        caption += f" A point on the left is the mean of up to {width} episodes."
    if any(map(chapter.limits, chapter.figures)):
        caption += (
            " Dashed lines are known limits on the mean of a whole standard trial. Compare them "
            "with the last point on the right, as single episodes may pass them."
        )
    return Section("Within a trial", [drawing.picture("adaptation", figure, caption)])
