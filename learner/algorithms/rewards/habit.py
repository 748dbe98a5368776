"""A random liking for each action. Each seed has its own, so a pool's members differ."""

import numpy as np

from actors.policy.distribution import action_features
from actors.policy.ops import Params
from actors.policy.policy import Policy
from learner.algorithms.minibatch import Minibatch, Outputs
from learner.algorithms.rewards.pay import step_pay
from learner.algorithms.seams import RewardTerm
from protocols.arrays import Floats
from protocols.settings.learning import TermSettings
from protocols.streams import Purpose, stream


class Habit(RewardTerm):
    reads_outputs = False

    def __init__(self, policy: Policy, settings: TermSettings) -> None:
        super().__init__(policy, settings)
        self.weight, options = settings.habit_weight, policy.spec.seat.action.options
        rng = stream(settings.seed, Purpose.HABITS)
        self.liking = rng.standard_normal(policy.action_size, dtype=np.float32)
        if options:  # Or the seed would also like long episodes, or short ones.
            self.liking[:options] -= self.liking[:options].mean()

    def __call__(self, params: Params, batch: Minibatch, out: Outputs) -> Floats:
        action = batch.trajectory.entries.action[batch.steps.rows]
        liked = action_features(self.policy.spec.seat.action, action) @ self.liking
        unit = step_pay(batch) if self.settings.habit_unit == "step" else batch.reward_scale
        return np.asarray(unit * (self.weight * liked), np.float32)
