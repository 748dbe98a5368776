"""What each option pays a seat at once, as far as a linear fit to random play can tell.

Where that depends on the situation, as it does for taking an offer, nobody follows an arbitrary
rule. A *sensible* script takes the option that pays most beyond its aspiration, which is a part of
what that option pays in some other situation. Its rule only breaks the near ties.
"""

import numpy as np

from sparring.envs.jit import compiled
from sparring.protocols.arrays import Bools, Doubles, Floats
from sparring.protocols.partners import Payoffs

MAX_FLOATS, MIN_STEPS = 256, 100
RIDGE = 10.0  # in steps
ASPIRATIONS = 64
# The share of sensible scripts rises to the first, which it reaches where the fit explains the
# second as a part of the rewards' variance.
MAX_SHARE, CLEAR_FIT = 0.85, 0.1


def fit_payoffs(seen: Floats, taken: Bools, reward: Floats) -> Payoffs:
    """Fit the rewards [M] of random steps that saw [M, F] and took the options [M, L]."""
    (count, floats), options = seen.shape, taken.shape[1]
    none = Payoffs(np.zeros((0, options), np.float32), np.zeros((1, options), np.float32), 0.0)
    if count < MIN_STEPS or not (0 < floats <= MAX_FLOATS and options and reward.std()):
        return none
    mean, scale = seen.mean(0, np.float64), seen.std(0, np.float64) + 1e-3
    inputs = np.column_stack([(seen - mean) / scale, np.ones(count)])
    # Only what neither the situation nor the option explains alone calls for sense.
    alone = np.hstack([inputs, taken])
    rest = reward - alone @ _ridge(alone, reward)
    guess, is_even = np.zeros(count), np.arange(count) % 2 == 0
    for half in is_even, ~is_even:  # Each half is predicted from the other, or noise would fit.
        weights = _by_option(inputs[~half], taken[~half], rest[~half])
        guess[half] = (inputs[half] @ weights * taken[half]).sum(1)
    explained = (rest.var() - np.mean(np.square(rest - guess))) / reward.var()
    if explained <= 0:
        return none
    weights = _by_option(inputs, taken, rest)
    weights[-1] += _ridge(alone, reward)[floats + 1 :]
    weights /= np.sqrt(explained * reward.var())
    slopes = weights[:-1] / scale[:, None]
    return Payoffs(
        weights=np.vstack([slopes, weights[-1] - mean @ slopes]).astype(np.float32),
        aspirations=(inputs[:ASPIRATIONS] @ weights).astype(np.float32),
        share=MAX_SHARE * min(float(explained) / CLEAR_FIT, 1),
    )


@compiled
def payoff(payoffs: Payoffs, situation: Floats, option: int) -> float:
    """Return what the option pays, in a situation that begins with the observation's floats."""
    total = float(payoffs.weights[-1, option])
    for column in range(len(payoffs.weights) - 1):
        total += situation[column] * payoffs.weights[column, option]
    return total


def _by_option(inputs: Doubles, taken: Bools, target: Doubles) -> Doubles:
    """Return weights [D, L] that predict the `target` from the steps that took each option."""
    return np.column_stack([_ridge(inputs[own], target[own]) for own in taken.T])


def _ridge(inputs: Doubles, target: Floats | Doubles) -> Doubles:
    gram = inputs.T @ inputs + RIDGE * np.eye(inputs.shape[1])
    return np.asarray(np.linalg.solve(gram, inputs.T @ target))
