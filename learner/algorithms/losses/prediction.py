"""Predict what comes of each step. That teaches the history's use long before reward can.

It needs no opponent's name, and nothing that the seat cannot see.
"""

from actors.policy import ops
from actors.policy.distribution import action_features
from actors.policy.layers import Mlp
from actors.policy.ops import Params, Values
from actors.policy.policy import Policy
from learner.algorithms.minibatch import Minibatch, Outputs
from learner.algorithms.seams import LossTerm
from protocols.arrays import Floats, Ints
from protocols.settings.learning import TermSettings

LEAST_VARIANCE = 0.05  # of the observation, so that one which hardly varies is not magnified


class Prediction(LossTerm):
    """The reward and the next observation count alike, each as a share of its own variance."""

    name, tapes = "prediction_loss", True

    def __init__(self, policy: Policy, settings: TermSettings) -> None:
        super().__init__(policy, settings)
        self.seen = policy.feature_size - policy.hint_size
        sizes = [policy.input_size + policy.action_size, policy.settings.history_width]
        self.head = Mlp("prediction", [*sizes, 1 + self.seen], 0.1)
        self.weight, self.layers = settings.prediction_weight, [self.head]

    def host_arrays(self, batch: Minibatch) -> tuple[Floats, Floats, Ints]:
        entries, rows = batch.trajectory.entries, batch.steps.rows
        mean, spread = batch.statistics.get("reward_moments", (0, batch.reward_scale))
        return (
            action_features(self.policy.spec.seat.action, entries.action[rows]),
            ((entries.reward[rows] - mean) / spread).clip(-10, 10),
            rows + 1 if self.policy.encoder else batch.sources(rows + 1),
        )

    def __call__(self, params: Params, batch: Minibatch, out: Outputs) -> Values:
        action, reward, rows = batch.arrays(self, self.host_arrays)
        after = out.features_at(rows) if out.features is None else ops.take(out.features, rows)
        after = ops.single(ops.detach(after)[:, : self.seen])
        variance = batch.variance(after).sum() + LEAST_VARIANCE
        action, reward = out.tensor(action), out.tensor(reward)
        paid, seen = ops.split(
            self.head(params, ops.concat([out.step_inputs, action])), (1, self.seen)
        )
        missed = (seen - after).square().sum(1) / variance  # [Q]
        out.shared["prediction_error"] = ops.detach(missed)
        return ((paid.reshape(-1) - reward).square() + missed).mean()
