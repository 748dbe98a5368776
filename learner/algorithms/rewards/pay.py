"""The unit for a training reward that must never swamp the game's own."""

import numpy as np

from learner.algorithms.minibatch import Minibatch


def step_pay(batch: Minibatch) -> float:
    """What a step earns above the mean, on average.

    Where rewards are sparse that is their mean, so it is 0 until the game first pays. It shrinks
    again if the policy gives up the game's reward for the one that is measured in it.
    """
    reward = batch.steps.reward
    return float(batch.mean(np.maximum(reward - batch.mean(reward), 0)))
