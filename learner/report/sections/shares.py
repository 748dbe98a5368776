"""The results of `sparring test --normalise`.

A *share* is a return on the scale on which a random mover scores 0 and the best response 1.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from sparring.learner.config.names import short_names
from sparring.learner.evaluation import aggregates
from sparring.learner.evaluation.intervals import (
    ConfidenceBand,
    mean_over_runs,
    with_noise_of_a_tie,
)
from sparring.learner.evaluation.opponent_draw import shared_part
from sparring.learner.evaluation.shares import on_one_scale, shared_share_variance
from sparring.learner.report import drawing
from sparring.learner.report.game_runs import GameRuns
from sparring.learner.report.groups import Group
from sparring.learner.report.page import (
    Plot,
    Section,
    Table,
    TableCell,
    band_cells,
    join_notes,
    number_cell,
)
from sparring.learner.report.runs import OnlineTest
from sparring.learner.report.sections.overview import caveats_of
from sparring.learner.report.statistics import even_spans, span_centres, span_means
from sparring.protocols.results import Interval, TestResult, degrees_of_freedom

CURVE_POINTS, MAX_DRAWN_OPPONENTS = 10, 24
REFERENCE_SCORES = {"random mover": 0.0, "best response": 1.0}


class GroupShares:
    """One normalised test, as played by each of R runs of a group."""

    def __init__(self, group: Group, tests: list[OnlineTest]) -> None:
        self.group, self.tests = group, tests
        self.results = [test.result["normalised"] for test in tests]  # [R]
        by_run = [{row["opponent"]: row["share"] for row in r["opponents"]} for r in self.results]
        # [K] those against whom every run has a share
        self.opponents = [name for name in by_run[0] if all(run[name] for run in by_run)]
        self.shares = [[run[name] for run in by_run] for name in self.opponents]  # [K, R]
        values = [[share["value"] for share in row if share] for row in self.shares]
        self.values = np.array(values, float).reshape(len(self.opponents), len(tests))  # [K, R]

    def by_opponent(self) -> ConfidenceBand:
        """Return the share [K] against each opponent. A single run keeps its test's intervals."""
        if len(self.tests) == 1:
            return _to_band([row[0] for row in self.shares])
        return mean_over_runs(self.values.T)

    def iqm_and_mean(self) -> ConfidenceBand:
        """Return the interquartile mean and the mean [2] over opponents, averaged over runs."""
        if not self.opponents:
            return _to_band([None, None])
        if len(self.tests) == 1:
            return _to_band([self.results[0]["iqm"], self.results[0]["mean"]])
        intervals = []
        rows = [
            [row for row in result["opponents"] if row["opponent"] in self.opponents]
            for result in self.results
        ]
        iqms, means = [r["iqm"] for r in self.results], [r["mean"] for r in self.results]
        for trimmed, own_intervals in ((True, iqms), (False, means)):
            by_run = np.array([aggregates.centre(own, trimmed) for own in self.values.T])
            shared = shared_share_variance(rows, trimmed)
            shared = with_noise_of_a_tie(shared, list(filter(None, own_intervals)))
            intervals.append(aggregates.over_runs([by_run], [shared], trimmed=False))
        return _to_band(intervals)


def _to_band(intervals: Sequence[Interval | None]) -> ConfidenceBand:
    rows = [(i["value"], i["low"], i["high"]) if i else (None, None, None) for i in intervals]
    return ConfidenceBand(*np.array(rows, float).reshape(-1, 3).T)


def shares_section(game: GameRuns) -> Section | None:
    """Show a plot and two tables for each test pool that has a normalised test."""
    plots, tables = [], []
    for position, groups in enumerate(_shares_by_pool(game), 1):
        opponents = [row["opponent"] for row in groups[0].results[0]["opponents"]]
        labels = dict(zip(opponents, short_names(opponents), strict=True))
        pool_name = ", ".join(list(labels.values())[:3])
        if len(opponents) > 3:
            pool_name += f" and {len(opponents) - 3} more"
        if groups[0].tests[0].result["greedy"]:
            pool_name += ", met greedily"
        if any(shares.opponents for shares in groups):
            plots.append(_shares_plot(f"shares-{position}", groups, labels, pool_name))
        tables += [_summary_table(groups, pool_name), _opponent_table(groups, labels)]
    return Section("Share of the best response", plots, tables) if tables else None


def _shares_by_pool(game: GameRuns) -> list[list[GroupShares]]:
    """Return the groups' shares for each test pool. Greedy tests, or other scales, are another."""

    def thoroughness(test: OnlineTest) -> tuple[int, int]:
        return test.result["normalised"]["response_steps"] or 0, test.trials

    def pool_of(result: TestResult) -> object:
        scales = (row.get("scale") for row in result["normalised"]["opponents"])
        return *result["opponents"], *scales, result["greedy"]

    pools: dict[object, dict[int, list[OnlineTest]]] = {}
    for group in game.groups:
        for run in group.runs:
            # A run's most thorough test of a pool comes last, and so replaces its others.
            tests = sorted((t for t in run.tests if "normalised" in t.result), key=thoroughness)
            by_pool = {pool_of(test.result): test for test in tests}
            for pool, test in by_pool.items():
                pools.setdefault(pool, {}).setdefault(group.index, []).append(test)
                game.finder.shown.append(test)
    return [_on_one_scale(game, by_group) for by_group in pools.values()]


def _on_one_scale(game: GameRuns, by_group: dict[int, list[OnlineTest]]) -> list[GroupShares]:
    """Return the groups' shares, all worked out against the same best responses."""
    results = [test.result["normalised"] for tests in by_group.values() for test in tests]
    rescaled = iter(on_one_scale(results))
    return [
        GroupShares(
            game.groups[index],
            [replace(test, result=test.result | {"normalised": next(rescaled)}) for test in tests],
        )
        for index, tests in by_group.items()
    ]


def _shares_plot(
    name: str, groups: Sequence[GroupShares], labels: dict[str, str], pool_name: str
) -> Plot:
    # The first group that has a share against an opponent decides that opponent's rank.
    means: dict[str, float] = {}
    for shares in reversed(groups):
        means |= zip(shares.opponents, shares.values.mean(1), strict=True)
    hardest = sorted(means, key=means.__getitem__)[:MAX_DRAWN_OPPONENTS]
    with_curves = [g for g in groups if all(len(r["by_episode"]) > 1 for r in g.results)]
    height_in = max(1.3 + (len(hardest) + 1) * (0.14 + 0.06 * len(groups)), 2.8)
    figure, panels = drawing.make_figure(1, 2 if with_curves else 1, height_in)
    legend = _draw_by_opponent(panels[0], groups, hardest, labels)
    if with_curves:
        _draw_by_episode(panels[1], with_curves)
    drawing.add_legend(figure, legend)
    caption = f"With {pool_name}. 0 is a random mover in the agent's place, 1 the best response."
    if len(hardest) < len(means):
        caption += f" The {len(hardest)} hardest opponents are drawn."
    return drawing.to_plot(name, figure, caption)


def _draw_by_opponent(
    axes: Axes, groups: Sequence[GroupShares], opponents: list[str], labels: dict[str, str]
) -> dict[str, Artist]:
    """Draw a row for the interquartile mean and one for each opponent. Return the legend."""
    legend: dict[str, Artist] = {}
    for position, shares in enumerate(groups):
        by_opponent, overall = shares.by_opponent(), shares.iqm_and_mean()
        drawn = [k for k, name in enumerate(shares.opponents) if name in opponents]
        y = np.array([0, *(1 + opponents.index(shares.opponents[k]) for k in drawn)], float)
        y += 0.6 * ((position + 0.5) / len(groups) - 0.5)  # Groups lie side by side in a row.
        mean, low, high = (
            np.append(getattr(overall, part)[0], getattr(by_opponent, part)[drawn])
            for part in ("mean", "low", "high")
        )
        colour = drawing.colour(shares.group.index)
        axes.hlines(y, low, high, color=colour, alpha=0.5)
        [legend[shares.group.label]] = axes.plot(mean, y, "o", color=colour, markersize=5)
    ticks = ["interquartile mean", *(drawing.truncate(labels[name], 28) for name in opponents)]
    axes.set_yticks(range(len(ticks)), ticks)
    axes.get_yticklabels()[0].set(weight="bold", color=drawing.INK)
    axes.set(title="By opponent", xlabel="share", ylim=(len(ticks) - 0.5, -0.5))
    for score in REFERENCE_SCORES.values():
        axes.axvline(score, **drawing.GUIDE_LINE)
    return legend


def _draw_by_episode(axes: Axes, groups: Sequence[GroupShares]) -> None:
    for shares in groups:
        episodes = min(len(result["by_episode"]) for result in shares.results)
        starts, stops = even_spans(episodes, CURVE_POINTS)
        means, errors = [], []
        for result in shares.results:
            curve = np.array(result["by_episode"], float)
            means.append(span_means(curve, starts=starts, stops=stops))
            # A span gets the mean error of its episodes, which errs on the wide side.
            if stderr := result["by_episode_stderr"]:
                errors.append(span_means(np.array(stderr, float), starts=starts, stops=stops))
        band = mean_over_runs(
            np.array(means),
            np.array(errors) if len(errors) == len(means) else None,
            min(degrees_of_freedom(test.result) for test in shares.tests),
            shared_part([test.result for test in shares.tests], "reward"),
        )
        group = shares.group
        drawing.draw_band(axes, span_centres(starts, stops), band, group.index, group.label)
    axes.set(title="By episode", ylabel="mean share")
    drawing.set_episode_axis(axes)
    drawing.draw_limits(axes, REFERENCE_SCORES)


def _summary_table(groups: Sequence[GroupShares], pool_name: str) -> Table:
    rows = []
    for shares in groups:
        total = len(shares.results[0]["opponents"])
        dropped = total - len(shares.opponents)
        budgets = sorted({result["response_steps"] or 0 for result in shares.results})  # 0: exact
        notes = {
            f"{dropped} of {total} opponents are left out, as the best response does hardly "
            "better than a random mover": dropped,
            "an agent beats a trained response, and sets that scale": any(
                row.get("beaten") for row in shares.results[0]["opponents"]
            ),
            caveats_of(shares.tests): True,
        }
        group = shares.group
        rows.append(
            [
                TableCell(group.label, join_notes(notes), drawing.colour(group.index)),
                TableCell(str(len(shares.tests))),
                *band_cells(shares.iqm_and_mean()),
                number_cell(min(shares.values.mean(1), default=None)),
                TableCell(", ".join(f"{steps:,}" if steps else "exact" for steps in budgets)),
            ]
        )
    header = ["settings", "runs", "interquartile mean", "mean", "worst", "response steps"]
    caption = f"With {pool_name}. The intervals cover the runs, and any draw of strangers."
    return Table(caption, header, rows)


def _opponent_table(groups: Sequence[GroupShares], labels: dict[str, str]) -> Table:
    columns = [dict(zip(g.opponents, band_cells(g.by_opponent()), strict=True)) for g in groups]
    rows = [
        [
            TableCell(labels[row["opponent"]]),
            number_cell(row["random"]),
            number_cell(row["best"], "trained" if row["response"] else "exact"),
            *(column.get(row["opponent"], number_cell(None)) for column in columns),
        ]
        for row in groups[0].results[0]["opponents"]
    ]
    header = ["opponent", "random mover", "best response", *(g.group.label for g in groups)]
    caption = "The two returns that set each scale, and the shares."
    return Table(caption, header, rows, collapsed=True)
