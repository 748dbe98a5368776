"""Pay for what the history does not yet explain: the error in predicting the next observation.

So a look is paid once in a trial, and the agent keeps looking for long enough to learn what the
look is good for. Dice are paid for too, which is why the reward fades.
"""

from actors.policy.ops import Params, Values
from actors.policy.policy import Policy
from learner.algorithms.minibatch import Minibatch, Outputs
from learner.algorithms.seams import RewardTerm
from protocols.settings.learning import TermSettings


class Surprise(RewardTerm):
    reads_outputs = False  # but only what the prediction has left there

    def __init__(self, policy: Policy, settings: TermSettings) -> None:
        super().__init__(policy, settings)
        self.weight = settings.surprise_weight

    def __call__(self, params: Params, batch: Minibatch, out: Outputs) -> Values:
        error = out.shared["prediction_error"]
        _, spread = batch.statistics.get("reward_moments", (0, batch.reward_scale))
        weight = self.weight * batch.schedule.exploring * float(spread)
        return weight * (error - batch.mean(error))  # or it would favour long episodes
