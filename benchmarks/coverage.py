"""How often each interval that is called 95% covers the truth, in simulation.

    python -m benchmarks.coverage [--tries 1500] [--only PATTERN]

Each row draws returns whose truth is known, and gives them to the product's own functions. A return
is the sum of a seed's effect, an opponent's effect and noise. Rows begin with the fewest seeds,
opponents and trials for which the interval is shown, and each is tried with several mixes of the
three. The effects are normal, except in the last rows, which show what that assumption costs.
"""

import argparse
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, cast

import numpy as np
from scipy.special import ndtri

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
from sparring.protocols.arrays import Doubles, Ints
from sparring.protocols.results import Interval, Share, TestMetric, degrees_of_freedom

Rng = np.random.Generator
Trial = Callable[[Rng], bool]  # It draws data, and says whether the interval covers the truth.
Mix = tuple[float, float, float]  # the deviations of seeds, of opponents and of the noise

MIXES: list[Mix] = [(0, 0, 1), (1, 0, 0.3), (0, 1, 0.3), (1, 1, 1), (1, 0.3, 0.3), (0.3, 1, 0.3)]
OF_ONE_RUN: list[Mix] = [(0, 0, 1), (0, 1, 1), (0, 1, 0.1)]
POOL = [3, 3]  # The default pool holds out two seeds, with three members each.


def covers(interval: Interval | None, truth: float = 0.0) -> bool:
    return bool(interval and interval["low"] <= truth <= interval["high"])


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


def covers_with_tests(tests: Sequence[Any], truth: float = 0.0) -> bool:
    """Return whether the report's interval for these runs' tests covers the truth."""
    means, errors = (np.array([[t[key]] for t in tests]) for key in ("reward", "reward_stderr"))
    band = mean_over_runs(means, errors, degrees_of_freedom(tests[0]), shared_part(tests, "reward"))
    return bool(band.low[0] <= truth <= band.high[0])


def known_opponents(passes: int, opponents: int, rng: Rng) -> bool:
    return covers_with_tests([as_test(rng.normal(size=(passes, opponents)), None)])


def report(runs: int, sizes: Sequence[int], mix: Mix, rng: Rng) -> bool:
    families = families_of(sizes)
    by_run = returns(rng, runs, families, mix)
    return covers_with_tests([as_test(own[None], families) for own in by_run])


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


def strangers_shares(key: str, sizes: Sequence[int], mix: Mix, rng: Rng) -> bool:
    families = families_of(sizes)
    truths = 0.6 + 0.2 * returns(rng, 1, families, mix)[0]
    rows = [share_row(rng, 10, x, 0.1, int(k)) for x, k in zip(truths, families, strict=True)]
    return covers(cast(Any, summarise_shares(rows, None, False))[key], 0.6)


def experiment(
    trimmed: bool, runs: int, sizes: Sequence[int], mix: Mix, rng: Rng, *, shares: bool = False
) -> bool:
    """With `shares`, a run's value is the interquartile mean over its opponents."""
    families = families_of(sizes)
    values = returns(rng, runs, families, mix)
    by_run = np.array([aggregates.centre(own, shares) for own in values])
    shared = aggregates.opponent_variance(values, families, shares)
    return covers(aggregates.over_runs([by_run], [shared], trimmed))


def games(trimmed: bool, runs: int, count: int, spread: float, gap: float, rng: Rng) -> bool:
    """The games' means lie `gap` apart, and the first game's seeds vary by `spread`, not by 1."""
    means = gap * (np.arange(count) - (count - 1) / 2)
    deviations = np.where(np.arange(count) == count // 2, spread, 1)
    scores = list(rng.normal(means, deviations, (runs, count)).T)
    return covers(aggregates.over_runs(scores, [None] * count, trimmed))


def improvement(runs: int, truths: Sequence[float], rng: Rng) -> bool:
    ours = [rng.normal(ndtri(truth) * 2**0.5, 1, runs) for truth in truths]
    theirs = list(rng.normal(size=(len(truths), runs)))
    return covers(aggregates.probability_of_improvement(ours, theirs), float(np.mean(truths)))


def offline(groups: int, rng: Rng) -> bool:
    means = bootstrap_counts(np.ones(groups, bool), rng) @ rng.normal(size=groups) / groups
    return covers(bootstrap_interval(means, groups))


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
    pools = [[1] * 2, [1] * 3, [1] * 4, [1] * 5, [1] * 10, POOL, [3] * 4, [1, 2, 3]]
    for sizes in pools:
        yield f"test: {name_of(sizes)}", [partial(report, 1, sizes, mix) for mix in OF_ONE_RUN]
    for trials in (2, 3, 10):
        for key, count in (("mean", 1), ("mean", 4), ("iqm", 4)):
            name = f"share, {key}: {trials} passes, {count} known"
            yield name, [partial(known_shares, key, trials, count, x) for x in (0.03, 0.1, 0.3)]
    for key in ("mean", "iqm"):
        for sizes in pools:
            name = f"share, {key}: {name_of(sizes)}"
            yield name, [partial(strangers_shares, key, sizes, mix) for mix in OF_ONE_RUN]
    for runs in (2, 3, 4, 5, 10):
        for key, trimmed in (("mean", False), ("iqm", True))[: 1 + (runs > 4)]:
            yield f"seeds, {key}: {runs}, known opponents", [partial(games, trimmed, runs, 1, 1, 0)]
    for runs in (2, 3, 5):
        for sizes in ([1] * 2, POOL, [1] * 3, [1] * 4, [1] * 10):
            name = f"{runs} seeds, {name_of(sizes)}"
            yield f"experiment: {name}", [partial(experiment, False, runs, sizes, m) for m in MIXES]
    for sizes in ([1] * 3, [1] * 10):
        name = name_of(sizes)
        yield f"report: 3 seeds, {name}", [partial(report, 3, sizes, mix) for mix in MIXES]
        yield (
            f"experiment, iqm: 5 seeds, {name}",
            [partial(experiment, True, 5, sizes, m) for m in MIXES],
        )
    for sizes in (POOL, [1] * 4, [1] * 10):
        trials_ = [partial(experiment, False, 3, sizes, mix, shares=True) for mix in MIXES]
        yield f"experiment, share: 3 seeds, {name_of(sizes)}", list[Trial](trials_)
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
    shapes_: dict[str, tuple[Callable[[Rng, int], Doubles], float]] = {
        "uniform": (lambda rng, n: rng.random(n), 0.5),
        "exponential": (lambda rng, n: rng.exponential(size=n), 1),
        "one in ten fails": (lambda rng, n: rng.normal(rng.random(n) > 0.1, 0.05), 0.9),
    }
    for name, shape in shapes_.items():
        yield f"{name}: 3, 10 or 50 draws", [partial(not_normal, *shape, n) for n in (3, 10, 50)]


def coverage(trial: Trial, tries: int) -> float:
    rng = np.random.default_rng(0)
    return sum(trial(rng) for _ in range(tries)) / tries


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tries", type=int, default=1500)
    parser.add_argument("--only", default="", help="only the rows that match this pattern")
    arguments = parser.parse_args()
    error = (0.95 * 0.05 / arguments.tries) ** 0.5
    print(f"Coverage in percent, each ± {100 * error:.1f}. A * marks one outside 93 to 97.")
    for name, trials in cases():
        if re.search(arguments.only, name):
            found = [round(100 * coverage(trial, arguments.tries), 1) for trial in trials]
            cells = (f"{value:5.1f}{' ' if 93 <= value <= 97 else '*'}" for value in found)
            print(f"{name:48}{' '.join(cells)}", flush=True)


if __name__ == "__main__":
    main()
