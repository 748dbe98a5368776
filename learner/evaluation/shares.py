"""The maths of shares: a return as a part of the way from random play to a best response.

    share = (agent − random) / (best − random)

Each of the three is a noisy mean, and the delta method gives the noise of the share.
Axes: K opponents that have a share, E episodes.
"""

from collections.abc import Sequence
from statistics import fmean
from typing import cast

import numpy as np

from sparring.actors.workers.online_test.results import family_stderr
from sparring.learner.config.names import short_names
from sparring.learner.evaluation import aggregates
from sparring.learner.evaluation.intervals import Variance, interval
from sparring.learner.evaluation.scales import MIN_REFERENCE_TRIALS, MeanReturn
from sparring.protocols.arrays import Doubles, Ints
from sparring.protocols.results import Interval, Normalised, Share

MAX_NAMES_IN_WARNING = 5
BEST_KEYS = ("best", "best_stderr", "response", "beaten")


def share(*, reward: Doubles, random: float, best: float) -> Doubles:
    """Rescale `reward` so that random play scores 0 and the best response scores 1."""
    return np.asarray((reward - random) / (best - random))


def summarise_shares(rows: Sequence[Share], response_steps: int | None, paid: bool) -> Normalised:
    """Fill in each row's share, and aggregate them. `paid` says that no return was negative."""
    rows = [row | {"share": _share_interval(row)} for row in rows]
    scored = [row for row in rows if row["share"]]
    result: Normalised = {
        "opponents": rows,
        "iqm": None,
        "mean": None,
        "worst": None,
        "iqm_from_zero": _iqm_from_zero(scored) if paid else None,
        "by_episode": [],
        "by_episode_stderr": None,
        "response_steps": response_steps,
        "warnings": _warnings(rows),
    }
    if not scored:
        return result
    values, families = shares_and_families(scored)
    for name, trimmed in (("iqm", True), ("mean", False)):
        if families is None:  # The opponents are fixed, and only the trials are noisy.
            variances = _noise_of_centre(scored, values, trimmed)
        else:
            variances = [aggregates.opponent_variance(values[None], families, trimmed)]
        result[name] = interval(aggregates.centre(values, trimmed), variances)  # type: ignore[literal-required]
    curves = np.array([_share_of(row, np.array(row["by_episode"])) for row in scored])  # [K, E]
    if families is None:
        errors = [
            np.array(r["by_episode_stderr"], float) / (r["best"] - r["random"]) for r in scored
        ]
        stderr = np.linalg.norm(errors, axis=0) / len(scored)
    else:
        stderr = family_stderr(curves, families)
    result["worst"] = float(values.min())
    result["by_episode"] = curves.mean(0).tolist()
    result["by_episode_stderr"] = stderr.tolist() if np.isfinite(stderr).all() else None
    return result


def shares_and_families(rows: Sequence[Share]) -> tuple[Doubles, Ints | None]:
    """Return the shares [K], and their opponents' families unless the pool counts as fixed."""
    scored = [(row["share"]["value"], row.get("family")) for row in rows if row["share"]]
    families = [family for _, family in scored]
    is_sample = None not in families and len(set(families)) > 1
    return np.array([value for value, _ in scored]), np.array(families) if is_sample else None


def shared_share_variance(by_run: Sequence[Sequence[Share]], trimmed: bool) -> Variance | None:
    """Return the variance that several runs' centres of their shares have in common.

    It comes from the draw of opponents. If those are fixed, it is the noise of their scales.
    """
    scored = [rows for rows in zip(*by_run, strict=True) if all(row["share"] for row in rows)]
    if not scored:
        return None
    values = np.array([shares_and_families(rows)[0] for rows in scored]).T  # [runs, K]
    typical = [rows[0] | {"reward": fmean(row["reward"] for row in rows)} for rows in scored]
    if (families := shares_and_families(typical)[1]) is not None:
        return aggregates.opponent_variance(values, families, trimmed)
    _, random, best = _noise_of_centre(typical, values.mean(0), trimmed)
    return Variance(random.value + best.value, best.freedom)


def on_one_scale(results: Sequence[Normalised]) -> list[Normalised]:
    """Score all results against the highest return that any of them knows for each opponent.

    A scale rises when an agent beats its response, and the tests before that one have not seen it.
    """
    highest: dict[str | None, Share] = {}
    for row in (row for result in results for row in result["opponents"] if "scale" in row):
        if row["best"] > highest.setdefault(row["scale"], row)["best"]:
            highest[row["scale"]] = row

    def rescaled(result: Normalised) -> Normalised:
        pairs = [(row, highest.get(row.get("scale"), row)) for row in result["opponents"]]
        if all(row["best"] == top["best"] for row, top in pairs):
            return result
        rows = [cast(Share, {**row, **{key: top[key] for key in BEST_KEYS}}) for row, top in pairs]  # type: ignore[literal-required]
        paid = result["iqm_from_zero"] is not None
        return summarise_shares(rows, result["response_steps"], paid)

    return list(map(rescaled, results))


def list_names(chosen: Sequence[str], among: Sequence[str]) -> str:
    """Return the short names of the first few `chosen` opponents, for a warning."""
    short = dict(zip(among, short_names(among), strict=True))
    shown = ", ".join(short[name] for name in chosen[:MAX_NAMES_IN_WARNING])
    return f"{shown}, ..." if len(chosen) > MAX_NAMES_IN_WARNING else shown


def _share_of(row: Share, reward: Doubles) -> Doubles:
    return share(reward=reward, random=row["random"], best=row["best"])


def _share_interval(row: Share) -> Interval | None:
    best = MeanReturn(row["best"], row["best_stderr"])
    if not best.clearly_exceeds(MeanReturn(row["random"], row["random_stderr"])):
        return None
    return interval(float(_share_of(row, np.array(row["reward"]))), _share_variances(row))


def _share_variances(row: Share) -> list[Variance]:
    """Return what the noise of each of the three returns adds to the share's variance."""
    value, gap = _share_of(row, np.array(row["reward"])), row["best"] - row["random"]
    reward_stderr = np.array(row["reward_stderr"], float)  # None becomes NaN.
    return [
        Variance((reward_stderr / gap) ** 2, row["trials"] - 1),
        Variance(((1 - value) * row["random_stderr"] / gap) ** 2, MIN_REFERENCE_TRIALS - 1),
        Variance((value * row["best_stderr"] / gap) ** 2, MIN_REFERENCE_TRIALS - 1),
    ]


def _noise_of_centre(rows: Sequence[Share], values: Doubles, trimmed: bool) -> list[Variance]:
    """As `_share_variances`, for the centre of the rows' shares `values` [K]."""
    weights = aggregates.weights(values, trimmed)
    by_source = np.array(list(map(_share_variances, rows)), float).transpose(1, 2, 0)
    return [
        Variance(weights**2 @ variances, float(freedoms[weights > 0].sum()))
        for variances, freedoms, _ in by_source
    ]


def _iqm_from_zero(rows: Sequence[Share]) -> float | None:
    """Return the interquartile mean of agent / best, as papers do if no return is negative."""
    ratios = [row["reward"] / row["best"] for row in rows if row["random"] >= 0]
    return aggregates.centre(np.array(ratios), trimmed=True) if ratios else None


def _warnings(rows: Sequence[Share]) -> list[str]:
    """Warn of opponents that have no share, and of trained responses that an agent has beaten."""
    names, warnings = [row["opponent"] for row in rows], []
    if unscored := [row["opponent"] for row in rows if row["share"] is None]:
        warnings.append(
            "Left out, as the best response does hardly better than a random mover: "
            f"{list_names(unscored, names)}. Nothing can be won there, or the response needs more "
            "--response-steps."
        )
    if beaten := [row["opponent"] for row in rows if row["beaten"]]:
        warnings.append(
            f"An agent beats every trained response to {list_names(beaten, names)}, and so sets "
            "that scale itself. More --response-steps may find a higher one."
        )
    return warnings
