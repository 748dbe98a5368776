"""Predict the reward and the next observation, as LILI does (Xie et al., 2020)."""

from actors.policy import ops
from actors.policy.distribution import action_features
from actors.policy.layers import Mlp
from actors.policy.ops import Params, Values
from actors.policy.policy import Policy
from learner.algorithms.minibatch import Minibatch, Outputs
from learner.algorithms.seams import LossTerm
from protocols.settings.learning import TermSettings


class Dynamics(LossTerm):
    name, tapes = "dynamics_loss", True

    def __init__(self, policy: Policy, settings: TermSettings) -> None:
        super().__init__(policy, settings)
        inputs, outputs = (
            policy.input_size + policy.action_size,
            1 + policy.spec.seat.observation.floats,
        )
        self.head = Mlp("dynamics", [inputs, *policy.settings.hidden, outputs], 0.1)
        self.weight, self.layers = policy.settings.dynamics_weight, [self.head]

    def __call__(self, params: Params, batch: Minibatch, out: Outputs) -> Values:
        policy, entries, rows = self.policy, batch.trajectory.entries, batch.steps.rows
        action = out.tensor(action_features(policy.spec.seat.action, entries.action[rows]))
        reward = out.tensor(entries.reward[rows, None] / batch.reward_scale)
        outcome = ops.concat([reward, policy.floats(params, entries.obs[rows + 1])])
        error = self.head(params, ops.concat([out.step_inputs, action])) - outcome
        return error.square().mean()
