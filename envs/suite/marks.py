"""The two marks of a game, and the ways in which they are worked out."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from protocols.arrays import Array, Doubles

TIE = 1e-9  # Choices whose values are this close are made equally often.


@dataclass(frozen=True)
class Marks:
    """Mean episode returns over a trial, against one pool."""

    blind: float  # the most that a policy of the current observation alone can get; exact
    bayesian: float  # of the best player who knows the rules and the prior, but not the pool
    error: float = 0.0  # the standard error of `bayesian`, where that is simulated


class Outcome(NamedTuple):
    chance: float  # as the Bayesian sees it
    reward: float
    belief: Hashable  # all that matters afterwards, the time included
    actual: Doubles | None = None  # [N] its chance against each opponent, if they differ


def planned_return(start: Hashable, choices: Callable[[Any], Sequence[Sequence[Outcome]]]) -> float:
    """What a Bayesian gets in a whole trial, by dynamic programming over its beliefs.

    `choices(belief)` gives each action's outcomes, and no actions once the trial is over.
    """

    def worth(action: Sequence[Outcome]) -> float:
        return sum([o.chance * (o.reward + hoped(o.belief)) for o in action])

    @cache
    def hoped(belief: Hashable) -> float:
        return max(map(worth, choices(belief)), default=0.0)

    @cache
    def earned(belief: Hashable) -> Any:
        best = [action for action in choices(belief) if worth(action) >= hoped(belief) - TIE]
        return sum(
            (o.chance if o.actual is None else o.actual) * (o.reward + earned(o.belief)) / len(best)
            for action in best
            for o in action
        )

    return float(np.mean(earned(start)))


def best_guess(joint: Array, payoff: Array) -> float:
    """The reward of the best action for each observation, where actions change nothing else.

    joint [..., X] is the chance of each observation with each outcome; payoff is [actions, X].
    """
    return float((joint @ payoff.T).max(-1).sum())


def watched_rewards(prior: Doubles, pool: Doubles, payoff: Array, trials: int) -> Doubles:
    """[trials, N, T] a Bayesian's rewards where it sees each outcome, whatever it does.

    There is then nothing to explore, and the best action for the next step is the best of all.
    prior [H, T, X] and pool [N, T, X] hold the chances of each step's outcomes, for equally likely
    hypotheses and for the real opponents; payoff is [actions, X].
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


def simulated(blind: float, returns: Doubles) -> Marks:
    """From the Bayesian's mean episode returns [trials, N]."""
    error = np.sqrt(returns.var(0, ddof=1).mean() / returns.size)
    return Marks(blind, float(returns.mean()), float(error))
