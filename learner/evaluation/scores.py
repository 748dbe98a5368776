"""`sparring test --normalise`: scores a test on the scale of each of its opponents."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from sparring.actors.workers.online_test.results import Outcomes, sampled_families
from sparring.learner.config.plan import Plan
from sparring.learner.evaluation.best_responses import exact_response_return, train_responses
from sparring.learner.evaluation.intervals import mean_and_stderr
from sparring.learner.evaluation.scales import MeanReturn, Record, Scale
from sparring.learner.evaluation.shares import list_names, summarise_shares
from sparring.learner.metrics.text import strip_seat
from sparring.protocols.errors import InputError
from sparring.protocols.messages import Occupant, Weights
from sparring.protocols.results import Normalised, Share
from sparring.protocols.settings.league import ResponseSettings

Agent = tuple[Path, Weights]  # a checkpoint's file and its weights


def check_normalisable(plan: Plan) -> None:
    """Refuse a test whose returns cannot be compared with best responses."""
    if plan.settings.opponent_switch_schedule or plan.settings.opponent_switch_period_min:
        raise InputError("--normalise scores one opponent at a time. Leave out the switches.")
    if any(all(lineup.learning) for lineup in plan.test):
        raise InputError(
            "--normalise needs opponents, and in this test the agent fills every seat. "
            "Name some with --opponents, such as a pool."
        )


def normalise(
    plan: Plan, outcomes: Outcomes, agents: Sequence[Agent], options: ResponseSettings
) -> Normalised:
    """Score the `outcomes` of the test `plan` against a best response to each opponent.

    `agents` are those that played, one for each line-up. A best response that cannot be computed
    exactly is trained, unless the cache already holds it.
    """
    families = sampled_families(plan.test)
    plan = _freeze_self_opponents(plan, *agents[0])
    places: dict[str, list[int]] = {}  # of each opponent's line-ups in the test
    for place, lineup in enumerate(plan.test):
        places.setdefault(strip_seat(lineup.name), []).append(place)
    scales = {
        name: Scale(plan, [plan.test[place] for place in own], agents[0][1], options.responses)
        for name, own in places.items()
    }
    # [passes, episodes] for each opponent
    returns = {name: outcomes.metrics["reward"][:, own].mean(1) for name, own in places.items()}
    earned = {name: MeanReturn.from_trials(own.mean(1)) for name, own in returns.items()}
    exact = {name: exact_response_return(plan, scale.lineups) for name, scale in scales.items()}
    trained = {name: scale for name, scale in scales.items() if exact[name] is None}
    improving = train_responses(plan, trained, earned, options) if trained else []

    # An agent that is shown what its seat cannot see sets no scale for others.
    is_fair = plan.settings.self_obs_mode and plan.settings.self_action_mode
    for name, scale in trained.items():
        if is_fair and earned[name].value > scale.best.earned.value:
            scale.add_agent(*agents[places[name][0]])
    rows: list[Share] = []
    for name, scale in scales.items():
        best = scale.best if (value := exact[name]) is None else Record(MeanReturn(value))
        by_episode, by_episode_stderr = mean_and_stderr(returns[name])
        rows.append(
            {
                "opponent": name,
                "reward": earned[name].value,
                "random": scale.random.value,
                "best": best.earned.value,
                "response": best.source or None,
                "share": None,
                "beaten": name in trained and best.earned.exceeds(max(scale.responses.values())),
                "scale": scale.key,
                "family": None if families is None else int(families[places[name][0]]),
                "trials": len(returns[name]),
                "reward_stderr": earned[name].stderr,
                "random_stderr": scale.random.stderr,
                "best_stderr": best.earned.stderr,
                "by_episode": by_episode.tolist(),
                "by_episode_stderr": by_episode_stderr.tolist(),
            }
        )
    steps = max((max(scale.responses) for scale in trained.values()), default=None)
    result = summarise_shares(rows, steps, bool(np.min(outcomes.metrics["reward"]) >= 0))
    if improving:
        result["warnings"].append(
            f"The response to {list_names(improving, [*scales])} was still improving at its last "
            "attempt. Give it more --response-steps."
        )
    return result


def _freeze_self_opponents(plan: Plan, checkpoint: Path, weights: Weights) -> Plan:
    """Replace the opponent `self` by the agent's checkpoint.

    Otherwise `self` would mean the best response, once that takes the agent's seat.
    """
    source = str(checkpoint)

    def freeze(who: Occupant) -> Occupant:
        return replace(who, kind="saved", source=source) if who.kind == "self" else who

    test = tuple(replace(one, occupants=tuple(map(freeze, one.occupants))) for one in plan.test)
    if test == plan.test:
        return plan
    return replace(plan, test=test, saved={**plan.saved, source: weights})
