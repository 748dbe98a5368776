"""From a test's episodes to the figures that are reported."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from actors.workers.isolation import Failures
from protocols.arrays import Array, Doubles
from protocols.results import Figure


@dataclass
class Outcomes:
    """Arrays [passes, opponents, episodes]; a trial goes by the opponent that it meets first."""

    figures: dict[str, Doubles]  # reward, then the game's statistics
    length: Array
    incomplete: Array
    identified: Doubles  # share of opponents named rightly at the episode's last step, or NaN
    latents: dict[str, Array]  # a row for each step, if they were asked for
    failures: Failures = field(default_factory=Failures)


def summarise(outcomes: Outcomes) -> dict[str, object]:
    result: dict[str, object] = {}
    for name, values in outcomes.figures.items():
        if name == "reward" or np.isfinite(values).all():
            result |= _whole(values).keyed(name)
        elif np.isfinite(values).any():
            result |= _with_gaps(np.ma.masked_invalid(values)).keyed(name)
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


def _whole(values: Doubles) -> Figure:
    by_episode = values.mean((0, 1))
    return Figure(
        mean=float(values.mean()),
        stderr=_plain(standard_error(values.mean(2))),
        by_opponent=values.mean((0, 2)).tolist(),
        by_episode=by_episode.tolist(),
        by_episode_stderr=_plain(standard_error(values)),
        so_far=(by_episode.cumsum() / np.arange(1, len(by_episode) + 1)).tolist(),
    )


def _with_gaps(values: "np.ma.MaskedArray[Any, Any]") -> Figure:
    """Means over the episodes that gave the figure, and None where none did."""
    counts, sums = values.count((0, 1)), values.filled(0).sum((0, 1))
    errors: list[Any] = [_ratio_error(values[..., e, None]) for e in range(values.shape[2])]
    return Figure(
        mean=float(values.mean()),
        stderr=_ratio_error(values),
        by_opponent=values.mean((0, 2)).tolist(),
        by_episode=values.mean((0, 1)).tolist(),
        by_episode_stderr=errors if values[..., 0].size > 1 else None,
        so_far=np.ma.divide(sums.cumsum(), counts.cumsum()).tolist(),
    )


def _ratio_error(values: "np.ma.MaskedArray[Any, Any]") -> float | None:
    """Of the mean of the given values, which is a ratio of two sums over trials (delta method)."""
    counts = values.count(2)  # [passes, opponents]
    if np.count_nonzero(counts) < 2:
        return None
    error = standard_error((values.filled(0).sum(2) - values.mean() * counts) / counts.mean())
    return None if error is None else float(error)


def standard_error(values: Doubles) -> Doubles | None:
    """Of the mean over [passes, opponents, ...], or None for a single trial.

    Episodes of one trial depend on each other, so trials are the samples. The pool is fixed, so
    only the spread among passes counts; with one pass, that among opponents has to stand in.
    """
    passes, opponents = values.shape[:2]
    if passes > 1:
        return np.asarray(np.sqrt(values.var(0, ddof=1).mean(0) / (passes * opponents)))
    if opponents > 1:
        return np.asarray(values[0].std(0, ddof=1) / np.sqrt(opponents))
    return None


def _plain(values: Doubles | None) -> Any:
    return None if values is None else values.tolist()
