"""Predict the reward and the next observation, as LILI does (Xie et al., 2020)."""

from actors.policy import ops
from actors.policy.distribution import action_features
from actors.policy.layers import Mlp
from actors.policy.ops import Params, Values
from actors.policy.policy import Policy
from learner.algorithms.minibatch import Minibatch, Outputs
from learner.algorithms.seams import LossTerm
from protocols.arrays import Floats, Ints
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

    def host_arrays(self, batch: Minibatch) -> tuple[Floats, Floats, Ints]:
        entries, rows = batch.trajectory.entries, batch.steps.rows
        action = action_features(self.policy.spec.seat.action, entries.action[rows])
        return action, entries.reward[rows, None] / batch.reward_scale, batch.sources(rows + 1)

    def __call__(self, params: Params, batch: Minibatch, out: Outputs) -> Values:
        action, reward, after = batch.arrays(self, self.host_arrays)
        outcome = ops.concat([out.tensor(reward), out.floats_at(after)])
        error = self.head(params, ops.concat([out.step_inputs, out.tensor(action)])) - outcome
        return error.square().mean()
