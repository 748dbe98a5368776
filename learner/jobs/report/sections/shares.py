"""Scores as shares of a best response, from `sparring test --normalise`."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from learner.jobs.report import drawing
from learner.jobs.report.chapter import Cell, Chapter, PageTable, Picture, Section, cells, number
from learner.jobs.report.groups import Group
from learner.jobs.report.runs import Test
from learner.jobs.report.sections.overview import doubts
from learner.jobs.report.statistics import even_spans, span_means
from learner.maths import aggregates
from learner.maths.intervals import Band, over_runs
from learner.setup.titles import short_names
from protocols.results import Interval, freedom_of
from protocols.streams import Purpose, stream

POINTS, DRAWN_OPPONENTS = 10, 24
MARKS = {"random mover": 0.0, "best response": 1.0}


class Scores:
    """One normalised test, of each of a group's runs. K opponents have a share in all of them."""

    def __init__(self, group: Group, tests: list[Test]) -> None:
        self.group, self.tests = group, tests
        self.found = [test.result["normalised"] for test in tests]
        shares = [{row["opponent"]: row["share"] for row in own["opponents"]} for own in self.found]
        self.names = [name for name in shares[0] if all(own[name] for own in shares)]
        self.shares = [[own[name] for own in shares] for name in self.names]  # [K, runs]
        values = [[share["value"] for share in own if share] for own in self.shares]
        self.values = np.array(values, float).reshape(len(self.names), len(tests))

    def by_opponent(self) -> Band:
        return over_runs(self.values.T) if self.tests[1:] else _band([s[0] for s in self.shares])

    def overall(self) -> Band:
        """The interquartile mean, then the mean."""
        if not self.tests[1:] or not self.names:
            return _band([self.found[0][name] if self.names else None for name in ("iqm", "mean")])
        return _band(
            [
                aggregates.stratified_bootstrap(
                    statistic, list(self.values), rng=stream(0, Purpose.SHARES)
                )
                for statistic in (aggregates.interquartile_mean, aggregates.mean)
            ]
        )


def shares(chapter: Chapter) -> Section | None:
    """A picture and tables for each test pool."""
    pools: dict[object, dict[int, list[Test]]] = {}
    for group in chapter.groups:
        for run in group.runs:
            tests = sorted((t for t in run.tests if "normalised" in t.result), key=_thoroughness)
            for key, test in {
                (*t.result["opponents"], t.result["greedy"]): t for t in tests
            }.items():
                pools.setdefault(key, {}).setdefault(group.number, []).append(test)
                chapter.evidence.used.append(test)
    pictures, tables = [], []
    for place, by_group in enumerate(pools.values(), 1):
        scores = [Scores(chapter.groups[group], tests) for group, tests in by_group.items()]
        names = [row["opponent"] for row in scores[0].found[0]["opponents"]]
        short = dict(zip(names, short_names(names), strict=True))
        pool = ", ".join([*short.values()][:3]) + f" and {len(names) - 3} more" * (len(names) > 3)
        pool += ", met greedily" * scores[0].tests[0].result["greedy"]
        if any(each.names for each in scores):
            pictures.append(_picture(f"shares-{place}", scores, short, pool))
        tables += [_summary(scores, pool), _by_opponent(scores, short)]
    return Section("Share of the best response", pictures, tables) if pools else None


def _thoroughness(test: Test) -> tuple[int, int]:
    return test.result["normalised"]["response_steps"] or 0, test.trials


def _band(intervals: Sequence[Interval | None]) -> Band:
    rows = [(one["value"], one["low"], one["high"]) if one else (None,) * 3 for one in intervals]
    return Band(*np.array(rows, float).reshape(-1, 3).T)


def _picture(name: str, scores: Sequence[Scores], short: dict[str, str], pool: str) -> Picture:
    means = {
        n: mean for s in scores[::-1] for n, mean in zip(s.names, s.values.mean(1), strict=True)
    }
    drawn = sorted(means, key=means.__getitem__)[:DRAWN_OPPONENTS]
    curves = [each for each in scores if all(own["by_episode"][1:] for own in each.found)]
    height = max(1.3 + (len(drawn) + 1) * (0.14 + 0.06 * len(scores)), 2.8)
    figure, (dots, *by_episode) = drawing.panels(1, 1 + bool(curves), height)
    entries = {}
    for place, each in enumerate(scores):
        found, overall = each.by_opponent(), each.overall()
        shown = [i for i, name in enumerate(each.names) if name in drawn]
        rows = np.array([0, *(1 + drawn.index(each.names[i]) for i in shown)], float)
        rows += 0.6 * ((place + 0.5) / len(scores) - 0.5)
        mean, low, high = (
            np.append(getattr(overall, part)[0], getattr(found, part)[shown])
            for part in ("mean", "low", "high")
        )
        colour = drawing.colour(each.group.number)
        dots.hlines(rows, low, high, color=colour, alpha=0.5)
        [entries[each.group.label]] = dots.plot(mean, rows, "o", color=colour, markersize=5)
    labels = ["interquartile mean", *(drawing.shortened(short[name], 28) for name in drawn)]
    dots.set_yticks(range(len(labels)), labels)
    dots.get_yticklabels()[0].set(weight="bold", color=drawing.INK)
    dots.set(title="By opponent", xlabel="share", ylim=(len(labels) - 0.5, -0.5))
    for mark in MARKS.values():
        dots.axvline(mark, color=drawing.GREY, linewidth=0.9, linestyle=(0, (4, 3)), zorder=1.5)
    for axes in by_episode:
        _draw_curves(axes, curves)
    drawing.add_legend(figure, entries)
    caption = f"With {pool}. 0 is a random mover in the agent's place, and 1 the best response."
    caption += f" The {len(drawn)} hardest opponents are drawn." * (len(drawn) < len(means))
    return drawing.picture(name, figure, caption)


def _draw_curves(axes: Axes, scores: Sequence[Scores]) -> None:
    for each in scores:
        starts, stops = even_spans(min(len(own["by_episode"]) for own in each.found), POINTS)
        # A span's error is taken to be its episodes' own, which errs on the wide side.
        values, errors = (
            [
                span_means(np.array(curve, float), starts=starts, stops=stops)
                for curve in own
                if curve
            ]
            for own in zip(
                *((f["by_episode"], f["by_episode_stderr"]) for f in each.found), strict=True
            )
        )
        stderr = np.array(errors) if len(errors) == len(values) else None
        band = over_runs(np.array(values), stderr, min(freedom_of(t.result) for t in each.tests))
        middles = (starts + stops + 1) / 2
        drawing.draw_estimate(axes, middles, band, each.group.number, each.group.label)
    axes.set(title="By episode", ylabel="mean share")
    drawing.count_episodes(axes)
    drawing.draw_limits(axes, MARKS)


def _summary(scores: Sequence[Scores], pool: str) -> PageTable:
    rows = []
    for each in scores:
        total = len(each.found[0]["opponents"])
        budgets = sorted({own["response_steps"] or 0 for own in each.found})
        notes = [
            f"{total - len(each.names)} of {total} opponents are left out, as the best response "
            "does hardly better than a random mover" * (len(each.names) < total),
            "it beats a trained response"
            * (budgets[-1] > 0 and (each.by_opponent().low > 1).any().item()),
            doubts(each.tests),
        ]
        rows.append(
            [
                Cell(
                    each.group.label,
                    "; ".join(filter(None, notes)),
                    drawing.colour(each.group.number),
                ),
                Cell(str(len(each.tests))),
                *cells(each.overall()),
                Cell(number(min(each.values.mean(1), default=None))),
                Cell(", ".join(f"{steps:,}" if steps else "exact" for steps in budgets)),
            ]
        )
    header = ["settings", "runs", "interquartile mean", "mean", "worst", "response steps"]
    caption = f"With {pool}. For several runs, the intervals are a bootstrap over the runs."
    return PageTable(caption, header, rows)


def _by_opponent(scores: Sequence[Scores], short: dict[str, str]) -> PageTable:
    columns = [dict(zip(s.names, cells(s.by_opponent()), strict=True)) for s in scores]
    rows = [
        [
            Cell(short[row["opponent"]]),
            Cell(number(row["random"])),
            Cell(number(row["best"]), "trained" if row["response"] else "exact"),
            *(column.get(row["opponent"], Cell(number(None))) for column in columns),
        ]
        for row in scores[0].found[0]["opponents"]
    ]
    header = ["opponent", "random mover", "best response", *(s.group.label for s in scores)]
    return PageTable(
        "The two returns that set each scale, and the shares.", header, rows, folded=True
    )
