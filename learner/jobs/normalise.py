"""A test's returns as shares of what a best response to each opponent earns."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from actors.play.cast import at_random
from actors.workers.online_test.evaluator import Evaluator
from actors.workers.online_test.results import Outcomes, standard_error
from learner.jobs.responses import Seatings, budget, exact_response, trained_responses
from learner.jobs.test import shared_opponents, watched_test
from learner.maths import aggregates
from learner.maths.shares import Mean, interval, over_opponents, share
from learner.metrics.tables import opponent_of
from learner.setup.plan import Plan
from learner.setup.titles import short_names
from protocols.arrays import Doubles
from protocols.checkpoint import read_checkpoint
from protocols.errors import InputError
from protocols.messages import Lineup, Occupant, Weights, sources_in
from protocols.results import Normalised, Share
from protocols.settings.league import ResponseSettings
from protocols.streams import Purpose, stream

# That a random mover and a response play with each opponent, in a batched game and in any other.
STEPS = {True: 100_000, False: 5_000}
TRIALS = 20, 20_000  # the fewest and the most
SCALE_ERRORS = 5  # Dividing by a gap of fewer standard errors would give wild shares.
NAMED = 5  # opponents, in a warning


def check_normalisable(plan: Plan) -> None:
    if plan.settings.opponent_switch_schedule or plan.settings.opponent_switch_period_min:
        raise InputError("--normalise scores one opponent at a time. Leave out the switches.")
    if any(all(lineup.learning) for lineup in plan.test):
        raise InputError(
            "--normalise needs opponents, and in this test the agent fills every seat. "
            "Name some with --opponents, such as a pool."
        )


def normalise(
    plan: Plan, outcomes: Outcomes, agent: Path, weights: Weights, options: ResponseSettings
) -> Normalised:
    """`outcomes` are those of the test `plan`, and `agent` is the checkpoint of `weights`."""
    plan = _with_saved_copies(plan, str(agent.resolve()), weights)
    places: dict[str, list[int]] = {}
    for place, lineup in enumerate(plan.test):
        places.setdefault(opponent_of(lineup.name), []).append(place)
    opponents: dict[str, Seatings] = {n: [plan.test[i] for i in own] for n, own in places.items()}
    exact = {name: exact_response(plan, seatings) for name, seatings in opponents.items()}
    unknown = {name: own for name, own in opponents.items() if exact[name] is None}
    runs = trained_responses(plan, unknown, options) if unknown else {}

    rng, length = stream(plan.settings.seed, Purpose.SHARES), float(outcomes.length.mean())
    rows, draws, curves, beaten = list[Share](), list[Doubles](), list[Doubles](), list[str]()
    for name, seatings in opponents.items():
        played = outcomes.figures["reward"][:, places[name]].mean(1)  # [passes, episodes]
        reward, random = Mean.of(played.mean(1)), _play(plan, seatings, weights, length, True)
        if (value := exact[name]) is None:
            best = _play(plan, seatings, read_checkpoint(runs[name]).weights, length)
            beaten += [name] * reward.exceeds(best)
        else:
            best = Mean(value)
        if scored := best.exceeds(random, SCALE_ERRORS):
            low, high = random.draws(rng), best.draws(rng)
            draws.append(share(reward=reward.draws(rng), random=low, best=high))
            curves.append(share(reward=played, random=low[0], best=high[0]))
        rows.append(
            {
                "opponent": name,
                "reward": reward.value,
                "random": random.value,
                "best": best.value,
                "response": str(runs[name]) if name in runs else None,
                "share": interval(draws[-1]) if scored else None,
            }
        )

    by_trial = np.stack(curves, 1) if curves else None  # [passes, opponents, episodes]
    errors = standard_error(by_trial) if by_trial is not None else None
    return {
        "opponents": rows,
        "iqm": over_opponents(aggregates.interquartile_mean, np.array(draws)) if draws else None,
        "mean": over_opponents(aggregates.mean, np.array(draws)) if draws else None,
        "worst": min((float(own[0]) for own in draws), default=None),
        "iqm_from_zero": _from_zero(rows) if outcomes.figures["reward"].min() >= 0 else None,
        "by_episode": [] if by_trial is None else by_trial.mean((0, 1)).tolist(),
        "by_episode_stderr": None if errors is None else errors.tolist(),
        "response_steps": budget(plan, options) if runs else None,
        "warnings": _warnings(rows, beaten),
    }


def _with_saved_copies(plan: Plan, source: str, weights: Weights) -> Plan:
    """`self` must stay the agent when a response takes the agent's seat."""

    def saved(who: Occupant) -> Occupant:
        return replace(who, kind="saved", source=source) if who.kind == "self" else who

    test = tuple(replace(one, occupants=tuple(map(saved, one.occupants))) for one in plan.test)
    return (
        plan
        if test == plan.test
        else replace(plan, test=test, saved={**plan.saved, source: weights})
    )


def _play(
    plan: Plan, seatings: Sequence[Lineup], weights: Weights, length: float, randomly: bool = False
) -> Mean:
    """With trials like the test's, but as many for every agent, and none of the agent's options."""
    steps = max(length, 1) * plan.settings.episodes_per_pass * len(seatings)
    settings = replace(
        plan.settings,
        test_pass=int(np.clip(STEPS[plan.game.cheap] / steps, *TRIALS)),
        greedy=False,
        pop_oldest_episode=False,
        last_episode_only=False,
        reward_drop_ratio=None,
    )
    met = {key: plan.saved[key] for key in sources_in(seatings, "saved")}
    unlabelled = [replace(one, labels=(-1,) * len(one.labels)) for one in seatings]
    with closing(Evaluator(settings, unlabelled)) as evaluator, watched_test(settings):
        if randomly:
            evaluator.cast.make_learner = at_random
        outcomes = evaluator.play(weights, shared_opponents(replace(plan, saved=met)))
    return Mean.of(outcomes.figures["reward"].mean((1, 2)))


def _from_zero(rows: Sequence[Share]) -> float | None:
    """As papers normalise where returns are never negative."""
    ratios = [row["reward"] / row["best"] for row in rows if row["share"] and row["random"] >= 0]
    return float(aggregates.interquartile_mean([np.array(ratios)])) if ratios else None


def _warnings(rows: Sequence[Share], beaten: Sequence[str]) -> list[str]:
    names = [row["opponent"] for row in rows]
    short = dict(zip(names, short_names(names), strict=True))
    flat = [row["opponent"] for row in rows if row["share"] is None]
    said = {
        "Left out, as the best response does hardly better than a random mover: {}. Nothing can be "
        "won there, or the response needs more --response-steps.": flat,
        "The agent beats the trained response to {}, so those shares are above 1 and flatter it. "
        "Raise --response-steps.": beaten,
    }
    return [
        text.format(", ".join([short[name] for name in own[:NAMED]] + ["..."] * (len(own) > NAMED)))
        for text, own in said.items()
        if own
    ]
