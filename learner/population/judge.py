"""Judges a pool by its cross-play: are its members competent, and do they differ?

`returns` are always [K + 1, K + 1, seatings, passes]: what the row's member earns with the
column's. The training members come first, then the held-out ones, and random play is last.
"""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from scipy.special import stdtrit

from sparring.learner.evaluation.intervals import mean_and_stderr
from sparring.protocols.arrays import Doubles
from sparring.protocols.results import Competence, Diversity, Verdict

RANDOM = -1  # the row and the column of random play
MIN_STDERRS = 2  # A gain counts if it exceeds this many standard errors.
FALSE_ALARMS = 0.01  # the chance that noise alone makes any of many gains count
MIN_TEAM_SKILL = 0.1  # as a share of the way from random play to the best trial seen
MIN_DIVERSITY = 0.1  # as a share of what knowing the partner gains over random play
MIN_COMPATIBILITY = 0.1  # as a share of what a held-out member gains with a copy of itself

Partner = Literal["itself", "random"]
# With whom a member shows its competence. In any other kind of game, the better of both counts.
PARTNERS_BY_RELATION: dict[str, tuple[Partner, ...]] = {
    "team": ("itself",),
    "rivals": ("random",),  # Against itself, any policy breaks even.
}


def judge_pool(
    returns: Doubles,
    *,
    fully_trained: Sequence[bool],
    train_size: int,
    relation: str,
    advice_if_alike: str,
    team_returns: Doubles | None = None,
) -> Verdict:
    """Return each member's competence, the training members' diversity, and any warnings.

    `fully_trained` [K] marks the last checkpoints of runs, and `train_size` counts the training
    members. `relation` says how the seats' rewards relate: team, rivals, mixed or unknown.
    In a game of several teams, `team_returns` are those of a member that fills a whole team. Its
    skill may not show beside a random teammate, so they decide its competence.
    """
    table = returns if team_returns is None else team_returns
    competence = [
        _competence(table, member, relation, is_last)
        for member, is_last in enumerate(fully_trained)
    ]
    if relation == "rivals" and _random_play_breaks_even(table):
        competence = [_lead_over_a_rival(table, k, own) for k, own in enumerate(competence)]
    # In such a game some members must lose. That any wins shows that they have learned.
    excused = any(own["trained"] and own["partner"] == "a rival" for own in competence)
    parts = {"training": competence[:train_size], "held-out": competence[train_size:]}
    training, held_out = (
        None if excused else _incompetence_warning(name, own) for name, own in parts.items()
    )
    diversity = _diversity(returns, train_size)
    # It does not matter whether incompetent members are also alike.
    problems = [training or _similarity_warning(diversity, advice_if_alike), held_out]
    if relation == "team" and not any(problems):
        problems.append(_unseen_convention_warning(returns, competence, train_size))
    return {
        "competence": competence,
        "competent": not (training or held_out),
        "diversity": diversity,
        "warnings": [problem for problem in problems if problem],
    }


def best_response_returns(returns: Doubles) -> tuple[Doubles, Doubles]:
    """Return what is earned with the best row for each column, and with one best row for all.

    `returns` are [rows, columns, seatings, passes], and both results are [passes]. The best of
    noisy means looks better than it is, so rows are chosen on one half of the passes and scored on
    the other. A single pass has to serve for both.
    """
    passes = returns.shape[3]
    even = np.arange(passes) % 2 == 0
    splits = [(even, ~even), (~even, even)] if passes > 1 else [(even, even)]
    per_partner, single = np.zeros((2, passes))
    for scored, choosing in splits:
        means = returns[..., choosing].mean(3, keepdims=True)
        for result, table in ((per_partner, means), (single, means.mean(1, keepdims=True))):
            best = table.argmax(0, keepdims=True)
            result[scored] = np.take_along_axis(returns[..., scored], best, 0).mean((0, 1, 2))
    return per_partner, single


def _competence(returns: Doubles, member: int, relation: str, fully_trained: bool) -> Competence:
    """Compare a member's return with that of random play in every seat."""
    random = returns[RANDOM, RANDOM].mean(0)
    earned = {"itself": returns[member, member].mean(0), "random": returns[member, RANDOM].mean(0)}
    partners = PARTNERS_BY_RELATION.get(relation, ("itself", "random"))
    partner = max(partners, key=lambda name: earned[name].mean())
    gain, stderr = map(float, mean_and_stderr(earned[partner] - random))
    # If a team's reward is sparse, a hundredth of it already beats random play significantly.
    is_team = relation in ("team", "unknown")
    min_gain = MIN_TEAM_SKILL * (returns.max() - random.mean()) if is_team else 0
    return {
        "partner": partner,
        "reward": float(earned[partner].mean()),
        "random": float(random.mean()),
        "stderr": _none_if_nan(stderr),
        "competent": bool(gain > np.fmax(MIN_STDERRS * stderr, min_gain)),
        "trained": fully_trained,
    }


def _random_play_breaks_even(returns: Doubles) -> bool:
    """Whether no member wins or loses against a random mover, as in rock-paper-scissors."""
    gains = (returns[:RANDOM, RANDOM] - returns[RANDOM, RANDOM]).mean(1)  # [K, passes]
    limit = _stderrs_among(len(gains), returns.shape[3])
    return all(abs(gain) <= limit * stderr for gain, stderr in map(mean_and_stderr, gains))


def _stderrs_among(gains: int, passes: int) -> float:
    """Return the standard errors that the largest of so many gains must exceed (Bonferroni)."""
    return float(stdtrit(passes - 1, 1 - FALSE_ALARMS / gains))


def _lead_over_a_rival(returns: Doubles, member: int, otherwise: Competence) -> Competence:
    """Compare a member with a random mover against the rival whom it beats most, if any."""
    earned, random = (returns[row, :RANDOM].mean(1) for row in (member, RANDOM))  # [K, passes]
    rival = (earned - random).mean(1).argmax()
    gain, stderr = map(float, mean_and_stderr(earned[rival] - random[rival]))
    if not gain > _stderrs_among(len(earned) ** 2, returns.shape[3]) * stderr > 0:
        return otherwise
    return otherwise | {
        "partner": "a rival",
        "reward": float(earned[rival].mean()),
        "random": float(random[rival].mean()),
        "stderr": stderr,
        "competent": True,
    }


def _diversity(returns: Doubles, train_size: int) -> Diversity:
    """Measure what an agent gains by knowing which training member it plays with."""
    per_partner, single = best_response_returns(returns[:train_size, :train_size])
    gain, stderr = map(float, mean_and_stderr(per_partner - single))
    lead_over_random = float(per_partner.mean() - returns[RANDOM, :train_size].mean())
    share = gain / lead_over_random if lead_over_random > 0 else None
    return {"gain": gain, "stderr": _none_if_nan(stderr), "share": share}


def _incompetence_warning(split: str, members: Sequence[Competence]) -> str | None:
    """Warn if half or more of the fully trained members are incompetent."""
    incompetent = [not member["competent"] for member in members if member["trained"]]
    if 2 * sum(incompetent) < len(incompetent):
        return None
    return (
        f"The {split} members are incompetent: of the fully trained, {sum(incompetent)} of "
        f"{len(incompetent)} do hardly better than random play. Raise --steps, with a new --out; "
        "sparring train shows how many it takes."
    )


def _similarity_warning(diversity: Diversity, advice: str) -> str | None:
    """Warn if telling the training members apart gains little, or nothing beyond the noise."""
    if (diversity["share"] or 0) < MIN_DIVERSITY:
        return (
            "The training members are all alike: one fixed policy suits them about as well as "
            f"knowing which is which, so a history has little to learn. {advice}"
        )
    if diversity["gain"] <= MIN_STDERRS * (diversity["stderr"] or 0):
        return (
            "The training members may be all alike: what knowing them gains is within the noise. "
            f"More --cross-play-passes would tell. {advice}"
        )
    return None


def _unseen_convention_warning(
    returns: Doubles, members: Sequence[Competence], train_size: int
) -> str | None:
    """Warn if no training member plays well with some competent held-out member."""
    means = returns.mean((2, 3))
    lead = means[:, :-1] - means[RANDOM, :-1]  # over random play with the same partner
    unseen = [
        lead[:train_size, k].max() < MIN_COMPATIBILITY * lead[k, k]
        for k, member in enumerate(members)
        if k >= train_size and member["trained"] and member["competent"]
    ]
    if not any(unseen):
        return None
    return (
        f"Of the fully trained held-out members, {sum(unseen)} of {len(unseen)} have a "
        "convention that no training member has, and an agent will hardly learn it. Raise --seeds: "
        "the pool keeps the members that it has."
    )


def _none_if_nan(value: float) -> float | None:
    return None if np.isnan(value) else value
