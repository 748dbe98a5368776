"""Summarises a test's episodes as the metrics that are reported."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sparring.actors.workers.isolation import Failures
from sparring.protocols.arrays import Array, Doubles, Ints
from sparring.protocols.messages import Lineup
from sparring.protocols.results import TestMetric


@dataclass
class Outcomes:
    """The outcome of each episode of a test, in arrays [passes, opponents, episodes].

    A trial is listed under the opponent that it meets first.
    """

    metrics: dict[str, Doubles]  # reward, then the game's statistics
    length: Array
    incomplete: Array
    identified: Doubles  # the share of opponents identified at the episode's last step, or NaN
    latents: dict[str, Array]  # a row for each step, if they were asked for
    returns: Doubles | None = None  # of every seat, along a further axis
    failures: Failures = field(default_factory=Failures)


def sampled_families(lineups: Sequence[Lineup]) -> Ints | None:
    """Return the number of each line-up's family, if the line-ups are a sample of strangers.

    They are not if the agent has met them all, or if they all come from one family.
    """
    numbers: dict[str, int] = {}
    families = np.array([numbers.setdefault(one.family, len(numbers)) for one in lineups])
    return None if len(numbers) < 2 or all(one.in_training for one in lineups) else families


def summarise(outcomes: Outcomes, families: Ints | None = None) -> dict[str, object]:
    """Return the keys of a test's result that follow from its outcomes.

    With the opponents' `families` [opponents], the errors cover the draw of opponents too.
    """
    result: dict[str, object] = {}
    for name, values in outcomes.metrics.items():
        if name == "reward" or np.isfinite(values).all():
            result |= _summarise_complete(values, families).keyed(name)
        elif np.isfinite(values).any():
            result |= _summarise_with_gaps(np.ma.masked_invalid(values), families).keyed(name)
    if families is not None:
        result["opponent_families"] = families.tolist()
        by_trial = outcomes.metrics["reward"].mean(2)
        result["reward_trial_stderr"] = _to_list(
            standard_error(by_trial) if len(by_trial) > 1 else None
        )
    known = ~np.isnan(outcomes.identified)
    if known.any():
        hits = np.nansum(outcomes.identified, (0, 1))
        result["identification_accuracy"] = float(hits.sum() / known.sum())
        result["cur_identification_accuracy"] = (hits / np.maximum(known.sum((0, 1)), 1)).tolist()
    result["episode_length"] = float(outcomes.length.mean())
    result["incomplete_episodes"] = int(outcomes.incomplete.sum())
    result["game_errors"] = outcomes.failures.count
    if outcomes.failures.count:
        result["first_game_error"] = outcomes.failures.first
    return result


def _summarise_complete(values: Doubles, families: Ints | None) -> TestMetric:
    """Summarise a metric that every episode reported."""
    by_episode = values.mean((0, 1))
    return TestMetric(
        mean=float(values.mean()),
        stderr=_to_list(standard_error(values.mean(2), families)),
        by_opponent=values.mean((0, 2)).tolist(),
        by_episode=by_episode.tolist(),
        by_episode_stderr=_to_list(standard_error(values, families)),
        so_far=(by_episode.cumsum() / np.arange(1, len(by_episode) + 1)).tolist(),
    )


def _summarise_with_gaps(
    values: "np.ma.MaskedArray[Any, Any]", families: Ints | None
) -> TestMetric:
    """Summarise a metric over the episodes that reported it. Means over no episode are None."""
    counts, sums = values.count((0, 1)), values.filled(0).sum((0, 1))
    errors: list[Any] = [
        _ratio_error(values[..., e, None], families) for e in range(values.shape[2])
    ]
    return TestMetric(
        mean=float(values.mean()),
        stderr=_ratio_error(values, families),
        by_opponent=values.mean((0, 2)).tolist(),
        by_episode=values.mean((0, 1)).tolist(),
        by_episode_stderr=errors if values[..., 0].size > 1 else None,
        so_far=np.ma.divide(sums.cumsum(), counts.cumsum()).tolist(),
    )


def _ratio_error(values: "np.ma.MaskedArray[Any, Any]", families: Ints | None) -> float | None:
    """Return the standard error of the mean of the unmasked values, by the delta method.

    That mean is a ratio of two sums over trials: of the values, and of their counts.
    """
    counts = values.count(2)  # [passes, opponents]
    if np.count_nonzero(counts) < 2:
        return None
    residuals = (values.filled(0).sum(2) - values.mean() * counts) / counts.mean()
    error = standard_error(residuals, families)
    return None if error is None else float(error)


def standard_error(values: Doubles, families: Ints | None = None) -> Doubles | None:
    """Return the standard error of the mean over [passes, opponents, ...], or None for one trial.

    With `families`, the opponents are the samples, and their spread holds the trials' noise too.
    Otherwise the pool is fixed and trials are the samples, since the episodes of one depend on each
    other. With one pass, the spread among opponents then has to stand in for that among passes.
    """
    passes, opponents = values.shape[:2]
    if families is not None:
        error, of_trials = family_stderr(values.mean(0), families), standard_error(values)
        # Returns take few values, so a few opponents can tie by chance.
        return error if of_trials is None else np.where(error > 1e-9 * of_trials, error, of_trials)
    if passes > 1:
        return np.asarray(np.sqrt(values.var(0, ddof=1).mean(0) / (passes * opponents)))
    if opponents > 1:
        return np.asarray(values[0].std(0, ddof=1) / np.sqrt(opponents))
    return None


def family_stderr(values: Doubles, families: Ints) -> Doubles:
    """Return the standard error of the mean of values [opponents, ...], if families are the draws.

    This is the cluster-robust error, with Bell and McCaffrey's correction for few clusters. If each
    opponent is a family of its own, it is the usual one.
    """
    _, index, sizes = np.unique(families, return_inverse=True, return_counts=True)
    totals = np.zeros((len(sizes), *values.shape[1:]))
    np.add.at(totals, index, (values - values.mean(0)) / len(values))
    return np.asarray(np.sqrt(np.tensordot(1 / (1 - sizes / len(values)), totals**2, 1)))


def _to_list(values: Doubles | None) -> Any:
    return None if values is None else values.tolist()
