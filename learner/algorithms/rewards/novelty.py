"""Pay for rare observations, so that no option is dropped before its reward is met."""

import numpy as np

from actors.policy.ops import Params
from actors.policy.policy import Policy
from learner.algorithms.minibatch import Minibatch, Outputs
from learner.algorithms.seams import RewardTerm
from learner.algorithms.sharing import Mean, mean_alone
from protocols.arrays import Floats
from protocols.settings.learning import TermSettings

LEAST_VARIANCE = 1e-8  # An element that never changes is not a novelty.


class Novelty(RewardTerm):
    reads_outputs = False

    def __init__(self, policy: Policy, settings: TermSettings) -> None:
        super().__init__(policy, settings)
        self.weight = settings.novelty_weight

    def __call__(self, params: Params, batch: Minibatch, out: Outputs) -> Floats:
        reached = batch.trajectory.entries.obs.take(batch.steps.rows + 1, 0)
        rare = novelty(self.policy.spec.seat.observation.split(reached)[0], batch.mean)
        return batch.reward_scale * (self.weight - self.weight * batch.schedule.done) * rare


def novelty(seen: Floats, mean: Mean = mean_alone) -> Floats:
    """[Q] how rare the rarest element of each observation [Q, F] is among them.

    For a flag that is set in a share p of them, it is -ln p. The mean is taken off, so that it
    favours neither long episodes nor short ones.
    """
    squares = np.square(seen - mean(seen))
    squares /= mean(squares) + LEAST_VARIANCE
    rarity = np.log1p(squares.max(1, initial=0))
    return np.asarray(rarity - mean(rarity), np.float32)
