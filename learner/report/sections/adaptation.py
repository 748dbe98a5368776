"""How the agent adapts: episode by episode within a trial, and after its opponent is switched."""

from itertools import accumulate
from math import ceil

import numpy as np

from sparring.learner.evaluation.intervals import ConfidenceBand
from sparring.learner.report import drawing
from sparring.learner.report.game_runs import GameRuns, GroupTest
from sparring.learner.report.online_tests import SWITCH_TOPIC, switch_options
from sparring.learner.report.page import Section, Table, TableCell, band_cells, metric_label
from sparring.learner.report.sections.overview import caveats_of
from sparring.learner.report.statistics import even_spans, span_centres
from sparring.protocols.settings import Settings

TRIAL_POINTS, SWITCH_POINTS = 10, 12  # on a curve


def adaptation_section(game: GameRuns) -> Section | None:
    """Plot each headline metric by episode of a trial, and its running mean."""
    longest = max((test.result["episodes"] for test in game.main_tests), default=0)
    if longest == 1:
        why = "The test plays one episode against each opponent."
        game.leave_out("Reward by episode", why, game.runs)
    if longest <= 1:
        return None

    figure, panels = drawing.make_figure(len(game.metrics), 2, 3.3)
    for metric, by_episode, so_far in zip(game.metrics, panels[::2], panels[1::2], strict=True):
        so_far.sharey(by_episode)
        for test in game.main_tests:
            style = test.group.index, test.group.label
            starts, stops = even_spans(test.result["episodes"], TRIAL_POINTS)
            means = test.span_band(metric, starts, stops)
            running_means = test.span_band(metric, np.zeros_like(starts), stops)
            drawing.draw_band(by_episode, span_centres(starts, stops), means, *style)
            drawing.draw_band(so_far, stops, running_means, *style)
        by_episode.set(title="By episode", ylabel=metric_label(metric))
        so_far.set_title("Mean so far")
        for panel in (by_episode, so_far):
            drawing.set_episode_axis(panel)
            drawing.draw_limits(panel, game.limits(metric), with_names=panel is so_far)
    drawing.add_legend(figure)

    caption = "The weights are frozen, so any rise comes from the history."
    if (span := ceil(longest / TRIAL_POINTS)) > 1:
        caption += f" A point on the left is the mean of up to {span} episodes."
    if any(map(game.limits, game.metrics)):
        caption += (
            " Dashed lines are known limits on the mean of a whole standard trial. Compare them "
            "with the last point on the right, as single episodes may pass them."
        )
    return Section("Within a trial", [drawing.to_plot("adaptation", figure, caption)])


def switch_section(game: GameRuns) -> Section | None:
    """Show how the agent recovers when another opponent takes the seat without notice.

    A *stay* is the run of episodes that one opponent plays before the next switch.
    """
    if not (tests_by_schedule := _switch_tests(game)):
        return None
    metric = (game.metrics or ["reward"])[-1]
    figure, panels = drawing.make_figure(len(tests_by_schedule), 1)
    rows, extra_colours, has_random_stays = [], dict[str, int](), False
    for panel, (schedule, tests) in zip(panels, tests_by_schedule.items(), strict=True):
        switches = _switch_episodes(tests[0].tests[0].settings)
        has_random_stays |= not switches
        starts, stops = even_spans(tests[0].result["episodes"], SWITCH_POINTS, switches)
        for test in tests:
            label, index = test.group.label, test.group.index
            if forgetting := _describe_forgetting(test.tests[0].settings):
                label += f"; {forgetting}"
                index = extra_colours.setdefault(label, len(game.groups) + len(extra_colours))
            band = test.span_band(metric, starts, stops)
            drawing.draw_band(panel, span_centres(starts, stops), band, index, label)
            if switches:
                rows.append(
                    [
                        TableCell(label, colour=drawing.colour(index)),
                        TableCell(schedule, caveats_of(test.tests)),
                        *band_cells(_around_first_switch(test, metric, switches)),
                    ]
                )
        for switch in switches:
            panel.axvline(switch + 0.5, **drawing.GUIDE_LINE)
        panel.set(title=schedule.capitalize(), ylabel=metric_label(metric))
        drawing.set_episode_axis(panel)
    drawing.add_legend(figure)

    caption = "At a dashed line the pool's next opponent takes the seat, unannounced."
    if has_random_stays:
        caption += " Stays of random length end at other moments in each trial, and have no line."
    table = Table(
        f"Mean {metric_label(metric)} around the first switch, each over a fifth of a stay.",
        ["settings", "test", "before", "just after", "end of the stay"],
        rows,
        text_columns=2,
    )
    plots = [drawing.to_plot("recovery", figure, caption)]
    return Section("After a switch", plots, [table] if rows else [])


def _switch_tests(game: GameRuns) -> dict[str, list[GroupTest]]:
    """Find or play each group's switching tests. Return them by their schedule, in words."""
    by_schedule: dict[str, list[GroupTest]] = {}
    for group in game.groups:
        if not (all_options := switch_options(game.runs, group.runs[0])):
            game.leave_out(SWITCH_TOPIC, "A trial is one episode.", group.runs)
        for options in all_options:
            if tests := [t for run in group.runs if (t := game.finder.switch_test(run, options))]:
                schedule = _describe_schedule(tests[0].settings)
                by_schedule.setdefault(schedule, []).append(GroupTest(group, tests))
    return by_schedule


def _describe_schedule(settings: Settings) -> str:
    if stays := settings.opponent_switch_schedule:
        return f"stays of {' + '.join(map(str, stays))} episodes"
    low, high = settings.opponent_switch_period_min, settings.opponent_switch_period_max
    lengths = low if low == high else f"{low} to {high}"
    return f"stays of {lengths} episodes, {settings.episodes_per_pass} in all"


def _describe_forgetting(settings: Settings) -> str:
    """Return how the test makes the agent drop old episodes, or "" if it does not."""
    ways = ["history slides"] if settings.pop_oldest_episode else []
    if (ratio := settings.reward_drop_ratio) is not None:
        ways.append(f"history clears on a drop ({ratio:g})")
    return ", ".join(ways)


def _switch_episodes(settings: Settings) -> list[int]:
    """Return how many episodes precede each switch, or [] if that varies between trials."""
    low, high = settings.opponent_switch_period_min, settings.opponent_switch_period_max
    if low and low == high:
        return list(range(low, settings.episodes_per_pass, low))
    return list(accumulate(settings.opponent_switch_schedule[:-1]))


def _around_first_switch(test: GroupTest, metric: str, switches: list[int]) -> ConfidenceBand:
    """Return the means [3] just before the switch, just after it, and at the next stay's end."""
    switch, end = [*switches, test.result["episodes"]][:2]
    before, after = max(switch // 5, 1), max((end - switch) // 5, 1)
    starts = np.array([switch - before, switch, end - after])
    return test.span_band(metric, starts, np.array([switch, switch + after, end]))
