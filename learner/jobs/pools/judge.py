"""Says whether a pool is worth training with: are its members any good, and do they differ?"""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from learner.maths.cross_play import knowing_and_single
from learner.maths.intervals import mean_and_error
from protocols.arrays import Doubles
from protocols.results import Competence, Diversity, Verdict

ERRORS = 2  # A gain counts once it is so many standard errors.
LEAST_SKILL = 0.1  # of the way from random play to the best trial seen, for a team
LEAST_DIVERSITY = 0.1
LEAST_KINSHIP = 0.1  # of what a held-out member gains with itself
RANDOM = -1  # its row and column

Partner = Literal["itself", "random"]
PARTNERS: dict[str, tuple[Partner, ...]] = {
    "team": ("itself",),
    "rivals": ("random",),  # Against itself, any policy breaks even.
}


def judge(
    returns: Doubles, *, trained: Sequence[bool], training: int, relation: str, if_alike: str
) -> Verdict:
    """`returns` are [K + 1, K + 1, seatings, passes], with a random mover last.

    The first `training` members are those that an agent will train with.
    """
    competence = [_competence(returns, k, relation, last) for k, last in enumerate(trained)]
    diversity = _diversity(returns, training)
    training_fault = _incompetence("training", competence[:training])
    faults = [
        training_fault or _likeness(diversity, if_alike),  # Poor players' likeness says nothing.
        _incompetence("held-out", competence[training:]),
    ]
    if relation == "team" and not any(faults):
        faults.append(_foreignness(returns.mean((2, 3)), competence, training))
    warnings = [fault for fault in faults if fault]
    return {"competence": competence, "diversity": diversity, "warnings": warnings}


def _incompetence(part: str, members: Sequence[Competence]) -> str | None:
    poor = [not member["competent"] for member in members if member["trained"]]
    if 2 * sum(poor) < len(poor):
        return None
    return (
        f"The {part} members are incompetent: of the fully trained, {sum(poor)} of {len(poor)} do "
        "hardly better than random play. Raise --steps; sparring train shows how many it takes."
    )


def _foreignness(means: Doubles, members: Sequence[Competence], training: int) -> str | None:
    """`means` [K + 1, K + 1]. No training member gets on with a held-out one."""
    lead = means[:, :-1] - means[RANDOM, :-1]  # over a random mover, with each column's member
    foreign = [
        lead[:training, k].max() < LEAST_KINSHIP * lead[k, k]
        for k, member in enumerate(members)
        if k >= training and member["trained"] and member["competent"]
    ]
    if not any(foreign):
        return None
    return (
        f"Of the fully trained held-out members, {sum(foreign)} of {len(foreign)} have a "
        "convention that no training member has, and an agent will hardly learn it. Raise --seeds."
    )


def _likeness(diversity: Diversity, remedy: str) -> str | None:
    if (diversity["share"] or 0) < LEAST_DIVERSITY:
        return (
            "The training members are all alike: one fixed policy suits them about as well as "
            f"knowing which is which, so a history has little to learn. {remedy}"
        )
    if diversity["gain"] <= ERRORS * (diversity["stderr"] or 0):
        return (
            "The training members may be all alike: what knowing them gains is within the noise. "
            f"More --cross-play-passes would tell. {remedy}"
        )
    return None


def _competence(returns: Doubles, member: int, relation: str, trained: bool) -> Competence:
    random = returns[RANDOM, RANDOM].mean(0)
    own = {"itself": returns[member, member].mean(0), "random": returns[member, RANDOM].mean(0)}
    partner = max(PARTNERS.get(relation, ("itself", "random")), key=lambda who: own[who].mean())
    gain, error = map(float, mean_and_error(own[partner] - random))
    # With a sparse reward, a hundredth of the prize is clearly more than random play earns.
    least = LEAST_SKILL * (returns.max() - random.mean()) * (relation in ("team", "unknown"))
    return {
        "partner": partner,
        "reward": float(own[partner].mean()),
        "random": float(random.mean()),
        "stderr": _known(error),
        "competent": bool(gain > np.fmax(ERRORS * error, least)),
        "trained": trained,
    }


def _diversity(returns: Doubles, training: int) -> Diversity:
    knowing, single = knowing_and_single(returns[:training, :training])
    gain, error = map(float, mean_and_error(knowing - single))
    whole = float(knowing.mean() - returns[RANDOM, :training].mean())
    share = gain / whole if whole > 0 else None
    return {"gain": gain, "stderr": _known(error), "share": share}


def _known(error: float) -> float | None:
    return None if np.isnan(error) else error
