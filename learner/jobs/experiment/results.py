"""What an experiment finds, under the keys of results.json."""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import permutations
from typing import Any, TypedDict

import numpy as np

from learner.jobs.experiment.cells import Cell
from learner.jobs.experiment.design import SHARE
from learner.jobs.side_by_side import Outcome
from learner.maths import aggregates
from learner.maths.intervals import mean_and_error, over_runs
from protocols.arrays import Doubles
from protocols.results import Interval, TestResult, freedom_of

ALL_PAIRS = 8  # With more methods, each is compared with the first alone.


class RunResult(TypedDict):
    game: str
    method: str
    seed: int
    figure: str
    value: float
    stderr: float | None  # of its test
    score: float  # on the game's scale from 0 to 1; the value itself if it has none
    steps: int
    updates: int
    wall_s: float
    weights_sha256: str
    run: str


class Failure(TypedDict):
    game: str
    method: str
    seed: int
    run: str
    error: str


class Aggregate(TypedDict):
    game: str | None  # None for all games together
    method: str
    figure: str  # the game's, or "score"
    runs: int
    mean: Interval
    stderr: float  # of the mean, over seeds
    iqm: Interval


class Comparison(TypedDict):
    game: str | None
    method: str
    other: str
    probability_of_improvement: Interval


class ExperimentResult(TypedDict):
    out: str
    games: list[str]
    methods: list[str]
    seeds: list[int]
    marks: dict[str, list[float]]  # by game, the values that score 0 and 1
    results: list[Aggregate]
    comparisons: list[Comparison]
    runs: list[RunResult]
    failures: list[Failure]
    notes: list[str]  # what a reader of the figures has to know


Played = tuple[Cell, int, Outcome]  # with the seed, and the cell's own test alone


def summarise(played: Sequence[Played], out: str) -> ExperimentResult:
    games = list(dict.fromkeys(cell.game.name for cell, _, _ in played))
    methods = list(dict.fromkeys(cell.method.name for cell, _, _ in played))
    seeds = list(dict.fromkeys(seed for _, seed, _ in played))
    found = [(each, _failure(*each)) for each in played]
    good = [each for each, failure in found if not failure]
    marks = {cell.game.name: cell.marks for cell, _, _ in played if cell.marks}
    runs, tests = [_run(*each) for each in good], [outcome.tests[0] for _, _, outcome in good]
    # Rewards of different games do not add up. With one method, its own range says nothing.
    ranged = [game for game in games if game not in marks and len(games) > 1 < len(methods)]
    scales = marks | {
        game: _range([r["value"] for r in runs if r["game"] == game]) for game in ranged
    }
    cells: dict[tuple[str, str], list[int]] = {}
    for number, run in enumerate(runs):
        low, high = scales.get(run["game"], (0, 1))
        run["score"] = (run["value"] - low) / (high - low)
        cells.setdefault((run["game"], run["method"]), []).append(number)

    results = []
    for (game, _), own in cells.items():
        plain = _of_game([runs[n] for n in own], [tests[n] for n in own])
        results += [
            plain,
            *([_scaled(plain, *marks[game])] if marks.get(game, (0, 1)) != (0, 1) else []),
        ]
    scores = {key: np.array([runs[n]["score"] for n in own]) for key, own in cells.items()}
    comparisons = [one for game in games for one in _compared(scores, [game], game, methods)]
    if len(games) > 1:
        whole = [method for method in methods if all((game, method) in cells for game in games)]
        comparisons += _compared(scores, games, None, whole)
        if len(scales) == len(games):
            results += [_overall(m, [scores[game, m] for game in games]) for m in whole]
    failures = [failure for _, failure in found if failure]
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
        "notes": _notes(good, len(seeds), ranged, len(failures)),
    }


def _value(test: Mapping[str, Any], figure: str) -> float | None:
    """Results have been through JSON, so what is not finite is None."""
    found = (test["normalised"]["iqm"] or {}).get("value") if figure == SHARE else test.get(figure)
    return None if found is None else float(found)


def _failure(cell: Cell, seed: int, outcome: Outcome) -> Failure | None:
    error, figure = outcome.error, cell.game.figure
    if error is None:
        if _value(outcome.tests[0], figure) is not None:
            return None
        error = f"Its test gave no number for {figure}."
    names = cell.game.name, cell.method.name
    return Failure(game=names[0], method=names[1], seed=seed, run=str(outcome.run), error=error)


def _run(cell: Cell, seed: int, outcome: Outcome) -> RunResult:
    assert outcome.summary is not None
    summary, figure = outcome.summary, cell.game.figure
    test: Mapping[str, Any] = outcome.tests[0]
    value = _value(test, figure)
    assert value is not None
    return {
        "game": cell.game.name,
        "method": cell.method.name,
        "seed": seed,
        "figure": figure,
        "value": value,
        "stderr": test.get(f"{figure}_stderr"),
        "score": value,
        "steps": summary["steps"],
        "updates": summary["updates"],
        "wall_s": summary["wall_s"],
        "weights_sha256": summary["weights_sha256"],
        "run": str(outcome.run),
    }


def _range(values: Sequence[float]) -> tuple[float, float]:
    low, high = min(values, default=0), max(values, default=0)
    return (low, high) if low < high else (low - 0.5, low + 0.5)


def _interval(statistic: Callable[..., Doubles], *methods: aggregates.Scores) -> Interval:
    """Each from the same draws, so that none depends on what else the file holds."""
    return aggregates.stratified_bootstrap(statistic, *methods, rng=np.random.default_rng(0))


def _of_game(runs: Sequence[RunResult], tests: Sequence[TestResult]) -> Aggregate:
    values = np.array([run["value"] for run in runs], float)
    errors = np.array([run["stderr"] for run in runs], float)  # None becomes NaN.
    # One run's test says nothing of other seeds.
    noise = errors[:, None] if len(runs) > 1 and np.isfinite(errors).all() else None
    band = over_runs(values[:, None], noise, min(map(freedom_of, tests)))
    return {
        "game": runs[0]["game"],
        "method": runs[0]["method"],
        "figure": runs[0]["figure"],
        "runs": len(runs),
        "mean": {"value": band.mean.item(), "low": band.low.item(), "high": band.high.item()},
        "stderr": float(mean_and_error(values)[1]),
        "iqm": _interval(aggregates.interquartile_mean, [values]),
    }


def _scaled(plain: Aggregate, zero: float, one: float) -> Aggregate:
    def scaled(found: Interval) -> Interval:
        value, *ends = (
            (x - zero) / (one - zero) for x in (found["value"], found["low"], found["high"])
        )
        return {"value": value, "low": min(ends), "high": max(ends)}

    return plain | {
        "figure": "score",
        "mean": scaled(plain["mean"]),
        "stderr": plain["stderr"] / abs(one - zero),
        "iqm": scaled(plain["iqm"]),
    }


def _overall(method: str, scores: aggregates.Scores) -> Aggregate:
    return {
        "game": None,
        "method": method,
        "figure": "score",
        "runs": sum(map(len, scores)),
        "mean": _interval(aggregates.mean, scores),
        "stderr": math.hypot(*(mean_and_error(game)[1] for game in scores)) / len(scores),
        "iqm": _interval(aggregates.interquartile_mean, scores),
    }


def _compared(
    scores: Mapping[tuple[str, str], Doubles],
    games: Sequence[str],
    label: str | None,
    methods: Sequence[str],
) -> list[Comparison]:
    own = {m: [scores[game, m] for game in games] for m in methods if (games[0], m) in scores}
    found: dict[tuple[str, str], Interval] = {}
    for ours, theirs in permutations(own, 2):
        if mirror := found.get((theirs, ours)):
            value, low, high = 1 - mirror["value"], 1 - mirror["high"], 1 - mirror["low"]
            found[ours, theirs] = {"value": value, "low": low, "high": high}
        elif len(own) <= ALL_PAIRS or ours == methods[0]:
            statistic = aggregates.probability_of_improvement
            found[ours, theirs] = _interval(statistic, own[ours], own[theirs])
    return [
        Comparison(game=label, method=ours, other=theirs, probability_of_improvement=interval)
        for (ours, theirs), interval in found.items()
    ]


def _notes(good: Sequence[Played], seeds: int, ranged: Sequence[str], failed: int) -> list[str]:
    def where(applies: Callable[[Outcome], object]) -> str:
        return ", ".join(dict.fromkeys(cell.game.name for cell, _, o in good if applies(o)))

    met = where(lambda outcome: outcome.tests[0].get("opponents_in_training"))
    early = where(lambda outcome: outcome.summary and outcome.summary["stopped_by"] != "steps")
    cut = where(lambda outcome: outcome.tests[0]["incomplete_episodes"])
    raised = where(lambda outcome: outcome.tests[0].get("game_errors"))
    privileged = where(lambda outcome: outcome.tests[0]["privileged_history"])
    doubtful = where(lambda outcome: outcome.tests[0].get("normalised", {}).get("warnings"))
    notes = {
        f"sparring test --normalise has warnings about the shares in: {doubtful}.": doubtful,
        f"Failed runs are left out of every figure: {failed}.": failed,
        "One seed gives no intervals.": seeds == 1,
        f"With {seeds} seeds, bootstrap intervals are too narrow.": 1 < seeds < 5,
        f"Scores run from the worst run here to the best in: {', '.join(ranged)}.": ranged,
        f"Training met opponents of the test in: {met}.": met,
        f"Runs stopped before their steps were up in: {early}.": early,
        f"Test episodes were cut at --step-cap in: {cut}.": cut,
        f"Test deals in which the game raised are left out in: {raised}.": raised,
        f"A history held the opponents' own moves or views in: {privileged}.": privileged,
    }
    return [note for note, applies in notes.items() if applies]
