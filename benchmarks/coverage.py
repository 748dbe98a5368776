"""How often each interval that is called 95% covers the truth, in simulation.

    python -m benchmarks.coverage [--tries 1500] [--only PATTERN] [--save]

Each row draws returns whose truth is known, and gives them to the product's own functions. A return
is the sum of a seed's effect, an opponent's effect and noise. Rows begin with the fewest seeds,
opponents and trials for which the interval is shown, and each is tried with several mixes of the
three. The effects are normal, except in the last rows, which show what that assumption costs.

The mean of normal returns is independent of their deviations from it. So where an interval moves
with that mean, a try gives its chance of covering over all means, which is far less noisy.
"""

import argparse
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any, cast

import numpy as np
from scipy.special import ndtr, ndtri
from scipy.stats import binomtest

from sparring.actors.workers.online_test.results import standard_error
from sparring.learner.evaluation import aggregates
from sparring.learner.evaluation.intervals import (
    bootstrap_counts,
    bootstrap_interval,
    margin_of_error,
    mean_and_stderr,
    mean_over_runs,
)
from sparring.learner.evaluation.opponent_draw import shared_part
from sparring.learner.evaluation.scales import MIN_REFERENCE_TRIALS
from sparring.learner.evaluation.shares import summarise_shares
from sparring.learner.experiment.results import CellRun, summarise_experiment
from sparring.learner.training.parallel_runs import RunOutcome
from sparring.protocols.arrays import Doubles, Ints
from sparring.protocols.results import Interval, Share, TestMetric, degrees_of_freedom

from .figures import Table, add_save_flag

Rng = np.random.Generator
Trial = Callable[[Rng], float]  # It draws data, and gives the chance that the interval covers.
Mix = tuple[float, float, float]  # the deviations of seeds, of opponents and of the noise

MIXES: list[Mix] = [(0, 0, 1), (1, 0, 0.3), (0, 1, 0.3), (1, 1, 1), (1, 0.3, 0.3), (0.3, 1, 0.3)]
OF_ONE_RUN: list[Mix] = [(0, 0, 1), (0, 1, 1), (0, 1, 0.1)]
POOL = [3, 3, 3]  # The default pool holds out three seeds, with three members each.


def covers(interval: Interval | None, truth: float = 0.0) -> bool:
    return bool(interval and interval["low"] <= truth <= interval["high"])


def chance(interval: Any, mean: float, deviation: float) -> float:
    """Return how often the interval would cover 0, if the data's `mean` were drawn again."""
    low, high = ((np.ravel(interval[end])[0] - mean) / deviation for end in ("low", "high"))
    return float(ndtr(high) - ndtr(low))


def mean_and_deviation(values: Doubles, families: Ints, mix: Mix) -> tuple[float, float]:
    """Return the least-squares mean of `returns`, and its deviation.

    With several runs, the families must be of one size.
    """
    (seeds, opponents, noise), runs, sizes = mix, len(values), np.bincount(families)
    precisions = 1 / (opponents**2 + noise**2 / (runs * sizes))
    mean = np.average(np.bincount(families, values.mean(0)) / sizes, weights=precisions)
    return float(mean), float(seeds**2 / runs + 1 / precisions.sum()) ** 0.5


def families_of(sizes: Sequence[int]) -> Ints:
    return np.repeat(np.arange(len(sizes)), sizes)


def returns(rng: Rng, runs: int, families: Ints, mix: Mix) -> Doubles:
    """Return [runs, opponents] around 0. The members of a family share its effect."""
    seeds, opponents, noise = mix
    effects = rng.normal(0, seeds, (runs, 1)) + rng.normal(0, opponents, families[-1] + 1)[families]
    return np.asarray(effects + rng.normal(0, noise, effects.shape))


def as_test(values: Doubles, families: Ints | None) -> Any:
    """Return a test's result with these returns [passes, opponents]."""
    stderr = float(cast(Doubles, standard_error(values, families)))
    metric = TestMetric(values.mean(), stderr, values.mean(0).tolist(), [], None, [])
    result = {"passes": len(values), "opponents": [""] * values.shape[1], **metric.keyed("reward")}
    return result if families is None else result | {"opponent_families": families.tolist()}


def reported(tests: Sequence[Any]) -> dict[str, Doubles]:
    """Return the report's interval for these runs' tests."""
    means, errors = (np.array([[t[key]] for t in tests]) for key in ("reward", "reward_stderr"))
    freedom, shared = degrees_of_freedom(tests[0]), shared_part(tests, "reward")
    return vars(mean_over_runs(means, errors, freedom, shared))


def known_opponents(passes: int, opponents: int, rng: Rng) -> float:
    values = rng.normal(size=(passes, opponents))
    return chance(reported([as_test(values, None)]), values.mean(), values.size**-0.5)


def report(runs: int, sizes: Sequence[int], mix: Mix, rng: Rng) -> float:
    values = returns(rng, runs, families := families_of(sizes), mix)
    found = reported([as_test(own[None], families) for own in values])
    return chance(found, *mean_and_deviation(values, families, mix))


def share_row(rng: Rng, trials: int, truth: float, noise: float, family: int | None) -> Share:
    """Return an opponent with whom random play earns 0, the best 1 and the agent `truth`."""
    reward, reward_stderr = map(float, mean_and_stderr(rng.normal(truth, noise, trials)))
    references = rng.normal([0, 1], 0.3, (MIN_REFERENCE_TRIALS, 2))
    (random, best), (random_stderr, best_stderr) = mean_and_stderr(references)
    return {
        "opponent": "",
        "reward": reward,
        "random": random,
        "best": best,
        "response": None,
        "share": None,
        "beaten": False,
        "scale": "",
        "family": family,
        "trials": trials,
        "reward_stderr": reward_stderr,
        "random_stderr": random_stderr,
        "best_stderr": best_stderr,
        "by_episode": [reward],
        "by_episode_stderr": [reward_stderr],
    }


def known_shares(key: str, trials: int, opponents: int, noise: float, rng: Rng) -> bool:
    truths = 0.6 + 0.3 * (np.arange(opponents) - (opponents - 1) / 2)
    rows = [share_row(rng, trials, truth, noise, None) for truth in truths]
    return covers(cast(Any, summarise_shares(rows, None, False))[key], 0.6)


def exact_shares(values: Doubles, families: Ints) -> Any:
    """Return a test with these shares, whose noise is all in the values."""
    exact = share_row(np.random.default_rng(0), 2, 0, 0, None)
    exact |= {"random": 0, "best": 1, "random_stderr": 0, "best_stderr": 0}
    rows = [
        exact | {"reward": value, "family": int(family), "scale": str(number)}
        for number, (value, family) in enumerate(zip(values, families, strict=True))
    ]
    return {"opponents": [""] * len(rows), "normalised": summarise_shares(rows, None, False)}


def strangers_shares(key: str, sizes: Sequence[int], mix: Mix, rng: Rng) -> float:
    values = returns(rng, 1, families := families_of(sizes), mix)
    found = exact_shares(values[0], families)["normalised"][key]
    return chance(found, *mean_and_deviation(values, families, mix))


def last_row(tests_by_game: Sequence[Sequence[Any]]) -> Any:
    """Return the last row of the table of an experiment whose runs had these tests."""
    summary: Any = {"steps": 0, "updates": 0, "wall_s": 0, "weights_sha256": "", "stopped_by": ""}
    usual, cell_runs = {"incomplete_episodes": 0, "privileged_history": False}, []
    for name, tests in enumerate(tests_by_game):
        game = SimpleNamespace(
            name=str(name), metric="share" if "normalised" in tests[0] else "reward"
        )
        cell: Any = SimpleNamespace(
            game=game, method=SimpleNamespace(name=""), reference_scores=(0, 1)
        )
        for seed, test in enumerate(tests):
            cell_runs.append(CellRun(cell, seed, RunOutcome(Path(), summary, [test | usual])))
    return summarise_experiment(cell_runs, "")["results"][-1]


def experiment(key: str, runs: int, sizes: Sequence[int], count: int, mix: Mix, rng: Rng) -> float:
    """Each of `count` games has its own strangers. The key "share" is the mean of that figure."""
    families = families_of(sizes)
    by_game = [returns(rng, runs, families, mix) for _ in range(count)]
    make = exact_shares if key == "share" else lambda own, families: as_test(own[None], families)
    row = last_row([[make(own, families) for own in values] for values in by_game])
    mean, deviation = np.mean([mean_and_deviation(x, families, mix) for x in by_game], 0)
    return chance(row["iqm" if key == "iqm" else "mean"], mean, deviation / count**0.5)


def experiment_on_one_scale(runs: int, spread: float, rng: Rng) -> bool:
    """All runs meet one known opponent, and share the noise of its best response."""
    row = share_row(rng, 10, 0, 0.01, None)
    rows = [row | {"reward": reward} for reward in rng.normal(0.6, spread, runs)]
    tests = [{"opponents": [""], "normalised": summarise_shares([x], None, False)} for x in rows]
    return covers(last_row([tests])["mean"], 0.6)


def games(trimmed: bool, runs: int, count: int, spread: float, gap: float, rng: Rng) -> float:
    """The games' means lie `gap` apart, and the middle game's seeds vary by `spread`, not by 1."""
    means = gap * (np.arange(count) - (count - 1) / 2)
    deviations = np.where(np.arange(count) == count // 2, spread, 1.0)
    scores = rng.normal(means, deviations, (runs, count))
    found = aggregates.over_runs(list(scores.T), [None] * count, trimmed)
    mean = np.average(scores.mean(0) - means, weights=deviations**-2)
    return chance(found, mean, (runs * np.sum(deviations**-2)) ** -0.5)


def improvement(runs: int, truths: Sequence[float], rng: Rng) -> bool:
    ours = [rng.normal(ndtri(truth) * 2**0.5, 1, runs) for truth in truths]
    theirs = list(rng.normal(size=(len(truths), runs)))
    return covers(aggregates.probability_of_improvement(ours, theirs), float(np.mean(truths)))


def offline(groups: int, rng: Rng) -> bool:
    means = bootstrap_counts(np.ones(groups, bool), rng) @ rng.normal(size=groups) / groups
    return covers(bootstrap_interval(means, groups))


def answers(participants: int, truth: float, rng: Rng) -> bool:
    """A study's share of one answer. Its scores have the interval of a mean over seeds."""
    count = int(rng.binomial(participants, truth))
    low, high = binomtest(count, participants).proportion_ci(method="wilson")
    return bool(low <= truth <= high)


def not_normal(draw: Callable[[Rng, int], Doubles], truth: float, count: int, rng: Rng) -> bool:
    mean, stderr = mean_and_stderr(draw(rng, count))
    return bool(abs(mean - truth) <= margin_of_error(stderr, count - 1))


def name_of(sizes: Sequence[int]) -> str:
    if set(sizes) == {1}:
        return f"{len(sizes)} strangers"
    return f"families of {'+'.join(map(str, sizes))}"


def cases() -> Iterator[tuple[str, list[Trial]]]:
    """Yield each row's name, and a trial for each of its mixes."""
    yield "test: 2 passes, 1 or 3 known opponents", [partial(known_opponents, 2, k) for k in (1, 3)]
    pools = [
        [1] * 2,
        [1] * 3,
        [1] * 4,
        [1] * 5,
        [1] * 10,
        [3, 3],
        POOL,
        [3] * 6,
        [1, 2, 3],
        [1, 1, 3, 3],
    ]
    for sizes in pools:
        yield f"test: {name_of(sizes)}", [partial(report, 1, sizes, mix) for mix in OF_ONE_RUN]
    for trials in (2, 3, 10):
        for key, count in (("mean", 1), ("mean", 4), ("iqm", 4)):
            name = f"share, {key}: {trials} passes, {count} known"
            yield name, [partial(known_shares, key, trials, count, x) for x in (0.03, 0.1, 0.3)]
    for sizes in pools[2:]:  # The others' means are those of a test.
        name = f"share, iqm: {name_of(sizes)}"
        yield name, [partial(strangers_shares, "iqm", sizes, mix) for mix in OF_ONE_RUN]
    for runs in (2, 3, 4, 5, 10):
        for key, trimmed in (("mean", False), ("iqm", True))[: 1 + (runs > 4)]:
            yield f"seeds, {key}: {runs}, known opponents", [partial(games, trimmed, runs, 1, 1, 0)]
    tables = [("mean", runs, [1] * count, 1) for runs in (2, 3, 5) for count in (2, 3, 10)]
    tables += [("mean", 3, POOL, 1), ("mean", 3, POOL, 2), ("iqm", 5, POOL, 1)]
    tables += [("share", 3, POOL, 1), ("share", 3, [1] * 4, 1), ("share", 3, [1] * 10, 1)]
    for key, runs, sizes, count in tables:
        name = f"experiment, {key}: {runs} seeds, {name_of(sizes)}" + ", 2 games" * (count > 1)
        yield name, [partial(experiment, key, runs, sizes, count, mix) for mix in MIXES]
    for runs in (2, 3):
        name = f"experiment, share: {runs} seeds, 1 known"
        yield name, [partial(experiment_on_one_scale, runs, x) for x in (0.003, 0.05, 0.3)]
    yield "report: 3 seeds, 3 strangers", [partial(report, 3, [1] * 3, mix) for mix in MIXES]
    for key, trimmed in (("mean", False), ("iqm", True)):
        for runs, count in ((2, 2), (2, 5), (3, 2), (3, 5), (5, 2), (5, 5))[2 * trimmed :]:
            shapes = [(1, 0), (1, 1), (3, 1)] if count % 2 or not trimmed else [(1, 0), (1, 1)]
            name = f"all games, {key}: {runs} seeds, {count} games"
            yield name, [partial(games, trimmed, runs, count, *shape) for shape in shapes]
    for runs in (aggregates.MIN_RUNS_TO_COMPARE, 10):
        for label, sets in [
            ("1 game", [[0.5], [0.7], [0.9]]),
            ("3 games", [[0.5] * 3, [0.8] * 3, [0.2, 0.6, 0.9]]),
        ]:
            yield (
                f"improvement: {runs} seeds, {label}",
                [partial(improvement, runs, s) for s in sets],
            )
    yield "offline estimate: 2, 5 or 30 trials", [partial(offline, n) for n in (2, 5, 30)]
    for count in (10, 30):
        trial = [lambda rng, n=count: answers(n, rng.uniform(0.05, 0.95), rng)]
        yield f"study, share of an answer: {count} participants", trial
    shapes_: dict[str, tuple[Callable[[Rng, int], Doubles], float]] = {
        "uniform": (lambda rng, n: rng.random(n), 0.5),
        "exponential": (lambda rng, n: rng.exponential(size=n), 1),
        "one in ten fails": (lambda rng, n: rng.normal(rng.random(n) > 0.1, 0.05), 0.9),
    }
    for name, shape in shapes_.items():
        yield f"{name}: 3, 10 or 50 draws", [partial(not_normal, *shape, n) for n in (3, 10, 50)]


def coverage(trial: Trial, tries: int) -> tuple[float, float]:
    """Return the coverage and its standard error."""
    rng = np.random.default_rng(0)
    mean, stderr = mean_and_stderr([trial(rng) for _ in range(tries)])
    return float(mean), float(stderr)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tries", type=int, default=1500)
    parser.add_argument("--only", default="", help="only the rows that match this pattern")
    add_save_flag(parser, "coverage")
    arguments = parser.parse_args()
    table, by_interval = (
        Table(None if arguments.only else arguments.save, "Interval", [0]),
        defaultdict[str, list[float]](list),
    )
    print("Coverage in percent, after the row's largest error. A * marks one outside 93 to 97.")
    for name, trials in cases():
        if re.search(arguments.only, name):
            found, errors = 100 * np.array([coverage(one, arguments.tries) for one in trials]).T
            cells = (f"{x:5.1f}{' ' if 93 <= round(x, 1) <= 97 else '*'}" for x in found)
            print(f"{name:56}±{errors.max():.1f} {' '.join(cells)}", flush=True)
            by_interval[name.partition(":")[0]] += found.tolist()
    for interval, all_found in by_interval.items():
        cells = {
            "Lowest": min(all_found),
            "Median": np.median(all_found),
            "Highest": max(all_found),
        }
        table.save(interval, {"Cases": len(all_found), **cells})


if __name__ == "__main__":
    main()
