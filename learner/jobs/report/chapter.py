"""A chapter is all that the report knows of one game's runs. Its sections are made from it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from actors.workers.games import open_game
from envs.catalogue import BUILT_IN
from learner.jobs.report.evidence import Evidence
from learner.jobs.report.groups import Group, group_runs
from learner.jobs.report.runs import Run, Test
from learner.jobs.report.statistics import span_means, span_stderr
from learner.maths.intervals import Band, over_runs
from learner.metrics.tables import HEADLINES
from learner.setup.titles import short_names
from protocols.arrays import Ints
from protocols.errors import InputError
from protocols.results import Figure, TestResult, figures_of, freedom_of


@dataclass(frozen=True)
class Picture:
    name: str  # of its file, and so never the user's words
    png: bytes
    caption: str


@dataclass(frozen=True)
class Cell:
    text: str
    detail: str = ""  # in small print
    colour: str = ""  # of a dot before the text


@dataclass(frozen=True)
class PageTable:
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    text_columns: int = 1  # The rest hold numbers.
    folded: bool = False


@dataclass(frozen=True)
class Section:
    title: str
    pictures: Sequence[Picture] = ()
    tables: Sequence[PageTable] = ()


@dataclass(frozen=True)
class Sample:
    """The same test, of each of a group's runs that has it."""

    group: Group
    tests: list[Test]

    @property
    def result(self) -> TestResult:
        """For what all of them share, such as the opponents."""
        return self.tests[0].result

    def figures(self, name: str) -> list[Figure]:
        return [figures_of(test.result)[name] for test in self.tests]

    def over(self, name: str, starts: Ints, stops: Ints) -> Band:
        """The figure's mean over each span of episodes."""
        values, stderrs = [], []
        for figure in self.figures(name):
            curve = np.array(figure.by_episode, float)
            values.append(span_means(curve, starts=starts, stops=stops))
            if (whole := figure.stderr) is not None:
                each = np.array(figure.by_episode_stderr, float)
                stderrs.append(span_stderr(each, whole=whole, starts=starts, stops=stops))
        known, freedom = len(stderrs) == len(values), min(freedom_of(t.result) for t in self.tests)
        return over_runs(np.array(values), np.array(stderrs) if known else None, freedom)


@dataclass
class Chapter:
    runs: list[Run]
    evidence: Evidence
    groups: list[Group] = field(init=False)
    samples: list[Sample] = field(init=False)  # each group's own test

    def __post_init__(self) -> None:
        for run, short in zip(self.runs, short_names([r.name for r in self.runs]), strict=True):
            run.label = short if run.name.startswith("/") else run.name
        self.groups, self.samples = group_runs(self.runs), []
        for group in self.groups:
            if tests := [test for run in group.runs if (test := self.evidence.own_test(run))]:
                self.samples.append(Sample(group, tests))
        self._limits = [known_limits(sample.tests[0]) for sample in self.samples]

    @property
    def figures(self) -> list[str]:
        """Those that say how well the agent does."""
        results = [sample.result for sample in self.samples]
        return [name for name in HEADLINES if results and all(name in each for each in results)]

    def limits(self, figure: str) -> dict[str, float]:
        """The known marks that hold for every group, as a line across a plot claims to."""
        first, *others = [limits.get(figure, {}) for limits in self._limits] or [{}]
        return {k: v for k, v in first.items() if all(other.get(k) == v for other in others)}


def known_limits(test: Test) -> dict[str, Mapping[str, float]]:
    """By figure, then by who reaches it. The game's own hold only on its standard test pool."""
    limits: dict[str, Mapping[str, float]] = {}
    if test.settings.game in BUILT_IN and not test.switches:  # Only those have any.
        try:
            game = open_game(test.settings)
            if tuple(test.result["opponents"]) == game.pools.get("test"):
                limits |= game.limits
        except InputError:
            pass  # Its extra is not installed here, as the tests that are left out will say.
    if (optimum := test.result.get("optimum")) is not None:
        limits["reward"] = {**limits.get("reward", {}), "optimum": optimum}
    return limits


def number(value: float | None) -> str:
    if value is None or not np.isfinite(value):
        return "–"
    decimals = 4 - sum(abs(value) >= size for size in (1, 10, 100, 1000))
    return f"{value:z,.{decimals}f}".replace("-", "−")


def interval_cell(value: float, low: float, high: float) -> Cell:
    return Cell(number(value), f"{number(low)} to {number(high)}" if np.isfinite(low) else "")


def cells(found: Band) -> list[Cell]:
    return [interval_cell(*each) for each in zip(found.mean, found.low, found.high, strict=True)]


def words(name: str) -> str:
    return name.replace("_", " ")
