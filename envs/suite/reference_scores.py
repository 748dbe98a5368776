"""A suite game's two reference scores, and general ways of computing them."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from sparring.protocols.arrays import Array, Doubles

TIE = 1e-9  # Choices whose values are this close are made equally often.


@dataclass(frozen=True)
class ReferenceScores:
    """The best mean episode returns over a trial against one pool, without history and with it."""

    blind: float  # the best return without history, from the current observation alone; exact
    bayesian: float  # the best return given the rules and the prior, but not the pool
    error: float = 0.0  # the standard error of `bayesian`, where that is simulated


class Outcome(NamedTuple):
    """One possible result of an action."""

    chance: float  # its probability under the Bayesian player's belief
    reward: float
    belief: Hashable  # the next belief state, which includes the time
    actual: Doubles | None = None  # [N] its true probability against each opponent, if not `chance`


def bayes_optimal_return(
    start: Hashable, outcomes: Callable[[Any], Sequence[Sequence[Outcome]]]
) -> float:
    """Return a Bayes-optimal player's total over a trial, by dynamic programming over beliefs.

    `outcomes(belief)` lists each action's outcomes, and no actions once the trial is over. The
    player chooses by its beliefs, and its return is averaged over the real opponents.
    """

    def action_value(action: Sequence[Outcome]) -> float:
        return sum([o.chance * (o.reward + believed_value(o.belief)) for o in action])

    @cache
    def believed_value(belief: Hashable) -> float:
        return max(map(action_value, outcomes(belief)), default=0.0)

    @cache
    def actual_value(belief: Hashable) -> Any:
        best = [
            action
            for action in outcomes(belief)
            if action_value(action) >= believed_value(belief) - TIE
        ]
        return sum(
            (o.chance if o.actual is None else o.actual)
            * (o.reward + actual_value(o.belief))
            / len(best)
            for action in best
            for o in action
        )

    return float(np.mean(actual_value(start)))


def best_expected_reward(joint: Array, payoff: Array) -> float:
    """Return the expected reward of playing the best action for each observation.

    Actions must affect nothing but their reward. `joint` [..., X] is the probability of each
    observation together with each outcome, and `payoff` is [actions, X].
    """
    return float((joint @ payoff.T).max(-1).sum())


def full_feedback_rewards(prior: Doubles, pool: Doubles, payoff: Array, trials: int) -> Doubles:
    """Simulate the rewards [trials, N, T] of a Bayesian who sees each outcome, whatever it does.

    There is then nothing to explore, so the greedy action is optimal. `prior` [H, T, X] and `pool`
    [N, T, X] hold the probabilities of each step's outcomes, for H equally likely hypotheses and
    for the real opponents. `payoff` is [actions, X].
    """
    rng = np.random.default_rng(0)
    belief = np.ones((trials * len(pool), len(prior)))
    rewards = np.zeros((len(belief), pool.shape[1]))
    for step in range(pool.shape[1]):
        belief /= belief.sum(1, keepdims=True)
        actual = np.tile(pool[:, step], (trials, 1))
        values = belief @ (prior[:, step] @ payoff.T)
        best = values >= values.max(1, keepdims=True) - TIE
        rewards[:, step] = (best * (actual @ payoff.T)).sum(1) / best.sum(1)
        seen = (rng.random((len(actual), 1)) > actual.cumsum(1)[:, :-1]).sum(1)
        belief *= prior[:, step].T[seen]
    return rewards.reshape(trials, len(pool), -1)


def scores_from_samples(blind: float, returns: Doubles) -> ReferenceScores:
    """Return reference scores from the Bayesian's simulated mean episode returns [trials, N]."""
    error = np.sqrt(returns.var(0, ddof=1).mean() / returns.size)
    return ReferenceScores(blind, float(returns.mean()), float(error))
