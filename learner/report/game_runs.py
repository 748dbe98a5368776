"""One game's runs, grouped and with their tests: what the sections of a chapter are made from."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from sparring.actors.workers.games import open_game
from sparring.envs.catalogue import BUILT_IN
from sparring.learner.config.names import short_names
from sparring.learner.evaluation.intervals import ConfidenceBand, mean_over_runs
from sparring.learner.evaluation.opponent_draw import shared_part
from sparring.learner.metrics.text import HEADLINE_METRICS
from sparring.learner.report.groups import Group, group_runs
from sparring.learner.report.online_tests import OnlineTestFinder
from sparring.learner.report.runs import OnlineTest, Run
from sparring.learner.report.statistics import span_means, span_stderr
from sparring.protocols.arrays import Ints
from sparring.protocols.errors import InputError
from sparring.protocols.results import TestMetric, TestResult, degrees_of_freedom, metrics_of


@dataclass(frozen=True)
class GroupTest:
    """One kind of online test, as played by each of a group's runs that has it."""

    group: Group
    tests: list[OnlineTest]

    @property
    def result(self) -> TestResult:
        """The first run's result. Read from it only what all share, such as the opponents."""
        return self.tests[0].result

    def metric_by_run(self, metric: str) -> list[TestMetric]:
        return [metrics_of(test.result)[metric] for test in self.tests]

    def span_band(self, metric: str, starts: Ints, stops: Ints) -> ConfidenceBand:
        """Return the metric's mean over runs, with its interval, for each span [N] of episodes."""
        means, stderrs = [], []
        for values in self.metric_by_run(metric):
            means.append(span_means(np.array(values.by_episode, float), starts=starts, stops=stops))
            if values.stderr is not None:
                by_episode = np.array(values.by_episode_stderr, float)
                stderrs.append(
                    span_stderr(by_episode, trial_stderr=values.stderr, starts=starts, stops=stops)
                )
        stderr = np.array(stderrs) if len(stderrs) == len(means) else None
        results = [test.result for test in self.tests]
        freedom, shared = min(map(degrees_of_freedom, results)), shared_part(results, metric)
        return mean_over_runs(np.array(means), stderr, freedom, shared)


class GameRuns:
    """All runs of one game, in groups of seeds, with each group's test under its own settings."""

    def __init__(self, runs: list[Run], finder: OnlineTestFinder) -> None:
        self.runs, self.finder = runs, finder
        for run, short_name in zip(runs, short_names([run.name for run in runs]), strict=True):
            run.label = short_name if run.name.startswith("/") else run.name
        self.groups = group_runs(runs)
        self.main_tests: list[GroupTest] = []
        for group in self.groups:
            if tests := [test for run in group.runs if (test := finder.main_test(run))]:
                self.main_tests.append(GroupTest(group, tests))
        self._limits_by_group = [_known_limits(each.tests[0]) for each in self.main_tests]

    @property
    def metrics(self) -> list[str]:
        """The headline metrics that every group's test has."""
        results = [each.result for each in self.main_tests]
        return [name for name in HEADLINE_METRICS if results and all(name in r for r in results)]

    def limits(self, metric: str) -> dict[str, float]:
        """Return the metric's known limits by name, but only those that hold for every group."""
        first, *others = [limits.get(metric, {}) for limits in self._limits_by_group] or [{}]
        return {k: v for k, v in first.items() if all(other.get(k) == v for other in others)}

    def leave_out(self, what: str, why: str, runs: Iterable[Run]) -> None:
        """Note, for the end of the page, that `what` cannot be shown for these runs."""
        self.finder.left_out.add(what, why, (run.name for run in runs))


def _known_limits(test: OnlineTest) -> dict[str, Mapping[str, float]]:
    """Return what known players would score in this test, by metric and then by player."""
    limits: dict[str, Mapping[str, float]] = {}
    # Only built-in games state limits, and they hold only against the standard test pool.
    if test.settings.game in BUILT_IN and not test.has_switches:
        with suppress(InputError):  # The game's extra may not be installed here.
            game = open_game(test.settings)
            if tuple(test.result["opponents"]) == game.pools.get("test"):
                limits |= game.limits
    if (optimum := test.result.get("optimum")) is not None:
        limits["reward"] = {**limits.get("reward", {}), "optimum": optimum}
    return limits
