"""Recovery after a switch: another opponent takes the seat, and nobody tells the agent."""

from itertools import accumulate

import numpy as np

from learner.jobs.report import drawing
from learner.jobs.report.chapter import Cell, Chapter, PageTable, Sample, Section, cells, words
from learner.jobs.report.evidence import switches_to_show
from learner.jobs.report.sections.overview import doubts
from learner.jobs.report.statistics import even_spans
from learner.maths.intervals import Band
from protocols.settings import Settings

POINTS = 12


def recovery(chapter: Chapter) -> Section | None:
    if not (by_pattern := _samples(chapter)):
        return None
    name = (chapter.figures or ["reward"])[-1]
    figure, axes = drawing.panels(len(by_pattern), 1)
    rows, variants = [], dict[str, int]()
    for panel, (pattern, samples) in zip(axes, by_pattern.items(), strict=True):
        episodes, switches = samples[0].result["episodes"], _switches(samples[0].tests[0].settings)
        starts, stops = even_spans(episodes, POINTS, switches)
        for sample in samples:
            label, number = sample.group.label, sample.group.number
            if forgetting := _forgetting(sample.tests[0].settings):
                label += f"; {forgetting}"
                number = variants.setdefault(label, len(chapter.groups) + len(variants))
            found = sample.over(name, starts, stops)
            drawing.draw_estimate(panel, (starts + stops + 1) / 2, found, number, label)
            if switches:
                around = cells(_around(sample, name, switches))
                test = Cell(pattern, doubts(sample.tests))
                rows.append([Cell(label, colour=drawing.colour(number)), test, *around])
        for switch in switches:
            panel.axvline(switch + 0.5, color=drawing.GREY, linewidth=1, linestyle=(0, (4, 3)))
        panel.set(title=pattern.capitalize(), ylabel=words(name))
        drawing.count_episodes(panel)
    drawing.add_legend(figure)

    caption = "At a dashed line the pool's next opponent takes the seat, unannounced."
    if not all(_switches(samples[0].tests[0].settings) for samples in by_pattern.values()):
        caption += " Stays of random length end at other moments in each trial, and have no line."
    table = PageTable(
        f"Mean {words(name)} around the first switch, each over a fifth of a stay.",
        ["settings", "test", "before", "just after", "end of the stay"],
        rows,
        text_columns=2,
    )
    pictures = [drawing.picture("recovery", figure, caption)]
    return Section("After a switch", pictures, [table] if rows else [])


def _samples(chapter: Chapter) -> dict[str, list[Sample]]:
    """By the pattern of their switches."""
    evidence, by_pattern = chapter.evidence, dict[str, list[Sample]]()
    for group in chapter.groups:
        if not (ways := switches_to_show(chapter.runs, group.runs[0])):
            evidence.leave_out("Recovery after a switch", "A trial is one episode.", group.runs)
        for choices in ways:
            if tests := [
                test for run in group.runs if (test := evidence.switch_test(run, choices))
            ]:
                by_pattern.setdefault(_pattern(tests[0].settings), []).append(Sample(group, tests))
    return by_pattern


def _pattern(settings: Settings) -> str:
    if stays := settings.opponent_switch_schedule:
        return f"stays of {' + '.join(map(str, stays))} episodes"
    low, high = settings.opponent_switch_period_min, settings.opponent_switch_period_max
    lengths = low if low == high else f"{low} to {high}"
    return f"stays of {lengths} episodes, {settings.episodes_per_pass} in all"


def _switches(settings: Settings) -> list[int]:
    """How many episodes come before each switch, if that is the same in every trial."""
    low, high = settings.opponent_switch_period_min, settings.opponent_switch_period_max
    if low and low == high:
        return list(range(low, settings.episodes_per_pass, low))
    return list(accumulate(settings.opponent_switch_schedule[:-1]))


def _forgetting(settings: Settings) -> str:
    ways = ["history slides"] if settings.pop_oldest_episode else []
    if (ratio := settings.reward_drop_ratio) is not None:
        ways.append(f"history clears on a drop ({ratio:g})")
    return ", ".join(ways)


def _around(sample: Sample, figure: str, switches: list[int]) -> Band:
    switch, end = [*switches, sample.result["episodes"]][:2]
    before, after = max(switch // 5, 1), max((end - switch) // 5, 1)
    starts = np.array([switch - before, switch, end - after])
    return sample.over(figure, starts, np.array([switch, switch + after, end]))
