"""Computes an experiment's statistics over seeds, under the keys of results.json.

In those keys, `figure` is the metric that is compared, and `marks` are the reference scores.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import permutations
from typing import Any, NamedTuple, TypedDict

import numpy as np

from sparring.learner.evaluation import aggregates
from sparring.learner.evaluation.intervals import (
    Variance,
    interval,
    mean_and_stderr,
    total_variance,
    with_noise_of_a_tie,
)
from sparring.learner.evaluation.opponent_draw import shared_variance
from sparring.learner.evaluation.shares import on_one_scale
from sparring.learner.experiment.cells import Cell
from sparring.learner.experiment.config import SHARE
from sparring.learner.training.parallel_runs import RunOutcome
from sparring.protocols.arrays import Doubles
from sparring.protocols.results import Interval, TestResult, degrees_of_freedom

MAX_METHODS_FOR_ALL_PAIRS = 8  # With more methods, each is compared only with the first.

ScoresByCell = Mapping[tuple[str, str], Doubles]  # [seeds], by game and method


class RunResult(TypedDict):
    """One run that finished, with its test's value of the metric."""

    game: str
    method: str
    seed: int
    figure: str
    value: float
    stderr: float | None  # of the test
    score: float  # the value on the game's scale from 0 to 1, or as it is if there is no scale
    steps: int
    updates: int
    wall_s: float
    weights_sha256: str
    run: str


class FailedRun(TypedDict):
    """A run whose training or test failed."""

    game: str
    method: str
    seed: int
    run: str
    error: str


class Aggregate(TypedDict):
    """One method's statistics over its seeds."""

    game: str | None  # None for all games together
    method: str
    figure: str  # the game's metric, or "score"
    runs: int
    mean: Interval
    stderr: float  # of the mean, over seeds and any strangers
    iqm: Interval


class Comparison(TypedDict):
    """The probability that a run of `method` beats a run of `other`."""

    game: str | None
    method: str
    other: str
    probability_of_improvement: Interval


class ExperimentResult(TypedDict):
    """What results.json holds, and `sparring.experiment` returns."""

    out: str
    games: list[str]
    methods: list[str]
    seeds: list[int]
    marks: dict[str, list[float]]  # by game, the values that score 0 and 1
    results: list[Aggregate]
    comparisons: list[Comparison]
    runs: list[RunResult]
    failures: list[FailedRun]
    notes: list[str]  # caveats that a reader of the results has to know


class CellRun(NamedTuple):
    """One seed of one cell. The outcome holds only this cell's test, or none after an error."""

    cell: Cell
    seed: int
    outcome: RunOutcome

    @property
    def test(self) -> TestResult:
        return self.outcome.tests[0]


def summarise_experiment(cell_runs: Sequence[CellRun], out: str) -> ExperimentResult:
    """Return each method's statistics for each game and over all games, and their comparisons."""
    cell_runs = _on_one_scale(cell_runs)
    games = list(dict.fromkeys(each.cell.game.name for each in cell_runs))
    methods = list(dict.fromkeys(each.cell.method.name for each in cell_runs))
    seeds = list(dict.fromkeys(each.seed for each in cell_runs))
    failures = [failure for each in cell_runs if (failure := _failure(each))]
    finished = [each for each in cell_runs if not _failure(each)]
    runs = [_run_result(each) for each in finished]

    given_scales = {
        cell.game.name: cell.reference_scores for cell, _, _ in cell_runs if cell.reference_scores
    }
    # Games can only be averaged on a common scale, so one without reference scores is scaled from
    # its worst run to its best. With a single method, that range would say nothing.
    min_max_games = []
    if len(games) > 1 and len(methods) > 1:
        min_max_games = [game for game in games if game not in given_scales]
    scales = given_scales | {
        game: _min_max([run["value"] for run in runs if run["game"] == game])
        for game in min_max_games
    }
    indices_by_cell: dict[tuple[str, str], list[int]] = {}
    for index, run in enumerate(runs):
        low, high = scales.get(run["game"], (0, 1))
        run["score"] = (run["value"] - low) / (high - low)
        indices_by_cell.setdefault((run["game"], run["method"]), []).append(index)

    results, scores, shared = [], {}, {}
    for (game, method), indices in indices_by_cell.items():
        own = [runs[i] for i in indices]
        tests = [finished[i].test for i in indices]
        variance = shared_variance(tests, own[0]["figure"])
        variance = with_noise_of_a_tie(variance, list(map(_test_interval, own, tests)))
        results.append(aggregate := _cell_aggregate(own, variance))
        low, high = scales.get(game, (0, 1))
        shared[game, method] = variance and variance.times(1 / (high - low))
        if given_scales.get(game, (0, 1)) != (0, 1):
            results.append(_as_score(aggregate, *given_scales[game]))
        scores[game, method] = np.array([runs[i]["score"] for i in indices])
    comparisons = [pair for game in games for pair in _compare(scores, [game], game, methods)]
    if len(games) > 1:
        in_all_games = [m for m in methods if all((game, m) in scores for game in games)]
        comparisons += _compare(scores, games, None, in_all_games)
        if len(scales) == len(games):
            results += [
                _overall(m, [scores[g, m] for g in games], [shared[g, m] for g in games])
                for m in in_all_games
            ]
    return {
        "out": out,
        "games": games,
        "methods": methods,
        "seeds": seeds,
        "marks": {game: list(scale) for game, scale in scales.items()},
        "results": results,
        "comparisons": comparisons,
        "runs": runs,
        "failures": failures,
        "notes": _notes(finished, len(seeds), min_max_games, len(failures)),
    }


def metric_value(test: Mapping[str, Any], metric: str) -> float | None:
    """Return a stored test's value of the metric, or None if it is missing or was not finite."""
    if metric == SHARE:
        value = (test.get("normalised", {}).get("iqm") or {}).get("value")
    else:
        value = test.get(metric)
    return None if value is None else float(value)


def _failure(cell_run: CellRun) -> FailedRun | None:
    cell, seed, outcome = cell_run
    error = outcome.error
    if error is None:
        if metric_value(cell_run.test, cell.game.metric) is not None:
            return None
        error = f"Its test gave no number for {cell.game.metric}."
    return FailedRun(
        game=cell.game.name, method=cell.method.name, seed=seed, run=str(outcome.run), error=error
    )


def _run_result(cell_run: CellRun) -> RunResult:
    cell, seed, outcome = cell_run
    summary, metric = outcome.summary, cell.game.metric
    test: Mapping[str, Any] = cell_run.test
    value = metric_value(test, metric)
    assert summary is not None and value is not None
    return {
        "game": cell.game.name,
        "method": cell.method.name,
        "seed": seed,
        "figure": metric,
        "value": value,
        "stderr": test.get(f"{metric}_stderr"),
        "score": value,
        "steps": summary["steps"],
        "updates": summary["updates"],
        "wall_s": summary["wall_s"],
        "weights_sha256": summary["weights_sha256"],
        "run": str(outcome.run),
    }


def _min_max(values: Sequence[float]) -> tuple[float, float]:
    """Return the values' range. If they are all equal, it is widened so that each scores 0.5."""
    low, high = min(values, default=0), max(values, default=0)
    return (low, high) if low < high else (low - 0.5, low + 0.5)


def _on_one_scale(cell_runs: Sequence[CellRun]) -> list[CellRun]:
    """Return the runs with their shares worked out against the same best responses."""
    scored = [each for each in cell_runs if each.outcome.tests and "normalised" in each.test]
    rescaled = dict(
        zip(map(id, scored), on_one_scale([x.test["normalised"] for x in scored]), strict=True)
    )

    def with_shares(each: CellRun) -> CellRun:
        test = each.test | {"normalised": rescaled[id(each)]}
        return each._replace(outcome=replace(each.outcome, tests=[test]))

    return [with_shares(each) if id(each) in rescaled else each for each in cell_runs]


def _test_interval(run: RunResult, test: TestResult) -> Interval:
    """Return a run's value with the interval of its own test."""
    if run["figure"] == SHARE and (iqm := test["normalised"]["iqm"]):
        return iqm
    stderr = np.array(run["stderr"], float)  # None becomes NaN.
    return interval(run["value"], [Variance(stderr**2, degrees_of_freedom(test))])


def _cell_aggregate(runs: Sequence[RunResult], shared: Variance | None) -> Aggregate:
    """Return the statistics of one method's runs on one game."""
    values = np.array([run["value"] for run in runs], float)
    return {
        "game": runs[0]["game"],
        "method": runs[0]["method"],
        "figure": runs[0]["figure"],
        "runs": len(runs),
        "mean": aggregates.over_runs([values], [shared], trimmed=False),
        "stderr": _stderr([values], [shared]),
        "iqm": aggregates.over_runs([values], [shared], trimmed=True),
    }


def _stderr(scores: aggregates.Scores, shared: Sequence[Variance | None]) -> float:
    """Return the standard error of the mean of the games' means."""
    parts = [Variance(mean_and_stderr(game)[1] ** 2, len(game) - 1) for game in scores]
    return math.sqrt(total_variance([*parts, *filter(None, shared)])) / len(scores)


def _as_score(aggregate: Aggregate, zero: float, one: float) -> Aggregate:
    """Return the same statistics on the scale on which `zero` scores 0 and `one` scores 1."""

    def rescale(interval: Interval) -> Interval:
        numbers = interval["value"], interval["low"], interval["high"]
        value, *ends = ((number - zero) / (one - zero) for number in numbers)
        return {"value": value, "low": min(ends), "high": max(ends)}

    return aggregate | {
        "figure": "score",
        "mean": rescale(aggregate["mean"]),
        "stderr": aggregate["stderr"] / abs(one - zero),
        "iqm": rescale(aggregate["iqm"]),
    }


def _overall(
    method: str, scores: aggregates.Scores, shared: Sequence[Variance | None]
) -> Aggregate:
    """Return a method's statistics over all games, from an array of its scores for each game."""
    return {
        "game": None,
        "method": method,
        "figure": "score",
        "runs": sum(map(len, scores)),
        "mean": aggregates.over_runs(scores, shared, trimmed=False),
        "stderr": _stderr(scores, shared),
        "iqm": aggregates.over_runs(scores, shared, trimmed=True),
    }


def _compare(
    scores: ScoresByCell, games: Sequence[str], label: str | None, methods: Sequence[str]
) -> list[Comparison]:
    """Return the probability of improvement over `games` for ordered pairs of methods."""
    by_method = {m: [scores[game, m] for game in games] for m in methods if (games[0], m) in scores}
    intervals: dict[tuple[str, str], Interval] = {}
    for method, other in permutations(by_method, 2):
        if reverse := intervals.get((other, method)):
            value, low, high = 1 - reverse["value"], 1 - reverse["high"], 1 - reverse["low"]
            intervals[method, other] = {"value": value, "low": low, "high": high}
        elif len(by_method) <= MAX_METHODS_FOR_ALL_PAIRS or method == methods[0]:
            intervals[method, other] = aggregates.probability_of_improvement(
                by_method[method], by_method[other]
            )
    return [
        Comparison(game=label, method=method, other=other, probability_of_improvement=interval)
        for (method, other), interval in intervals.items()
    ]


def _notes(
    finished: Sequence[CellRun], seeds: int, min_max_games: Sequence[str], failures: int
) -> list[str]:
    """Return the caveats that apply to these results."""

    def games_where(applies: Callable[[CellRun], object]) -> str:
        return ", ".join(dict.fromkeys(run.cell.game.name for run in finished if applies(run)))

    def stopped_early(run: CellRun) -> bool:
        return bool(run.outcome.summary and run.outcome.summary["stopped_by"] != "steps")

    warned = games_where(lambda run: run.test.get("normalised", {}).get("warnings"))
    scaled = ", ".join(min_max_games)
    compares = len({run.cell.method.name for run in finished}) > 1
    met = games_where(lambda run: run.test.get("opponents_in_training"))
    sampled = games_where(lambda run: "opponent_families" in run.test)
    early = games_where(stopped_early)
    cut = games_where(lambda run: run.test["incomplete_episodes"])
    raised = games_where(lambda run: run.test.get("game_errors"))
    failed = games_where(lambda run: run.outcome.summary and run.outcome.summary.get("game_errors"))
    privileged = games_where(lambda run: run.test["privileged_history"])
    notes = {
        f"sparring test --normalise has warnings about the shares in: {warned}.": warned,
        f"Failed runs are left out of every statistic: {failures}.": failures,
        "One seed gives no intervals.": seeds == 1,
        "With under five seeds, P(one is better) has no interval and says little.": compares
        and 1 < seeds < 5,
        f"The intervals of means cover the draw of opponents too in: {sampled}.": sampled
        and seeds > 1,
        f"Scores run from the worst run here to the best in: {scaled}.": scaled,
        f"Training met opponents of the test in: {met}.": met,
        f"Runs stopped before their steps were up in: {early}.": early,
        f"Test episodes were cut at --step-cap in: {cut}.": cut,
        f"Test trials in which the game raised are left out in: {raised}.": raised,
        f"The game or an opponent raised during training in: {failed}.": failed,
        f"A history held the opponents' own actions or observations in: {privileged}.": privileged,
    }
    of_training = (
        f"{run.cell.game.name}, {run.cell.method.name}: {warning}"
        for run in finished
        if run.outcome.summary
        for warning in run.outcome.summary.get("warnings", ())
    )
    return [*(note for note, applies in notes.items() if applies), *dict.fromkeys(of_training)]
