"""Name the opponents (Ma et al., 2024), or predict what they do and see (Papoudakis et al., 2021).

Only training has these targets. They never reach the policy's inputs.
"""

import numpy as np

from actors.policy import ops
from actors.policy.fused import choices
from actors.policy.layers import Linear
from actors.policy.ops import Params, Values
from actors.policy.policy import Policy, split_log_softmax
from learner.algorithms.minibatch import Minibatch, Outputs
from learner.algorithms.seams import LossTerm
from protocols.arrays import Array
from protocols.settings.learning import TermSettings


class Identification(LossTerm):
    """Its layer is the policy's own, since actors need it for the bonus."""

    name, warms_up, tapes = "identification_loss", True, True

    def __init__(self, policy: Policy, settings: TermSettings) -> None:
        super().__init__(policy, settings)
        self.weight = policy.settings.identification_weight if policy.identifier else 0

    def __call__(self, params: Params, batch: Minibatch, out: Outputs) -> Values:
        policy, labels = self.policy, batch.trajectory.entries.labels[batch.steps.rows]
        assert policy.identifier
        latent = out.latent if policy.settings.identification_shapes else ops.detach(out.latent)
        logits = policy.identifier(params, out.at_steps(latent))
        return _cross_entropy(logits, policy.spec.classes, labels, batch)


class OpponentAction(LossTerm):
    name, tapes = "opponent_action_loss", True

    def __init__(self, policy: Policy, settings: TermSettings) -> None:
        super().__init__(policy, settings)
        self.head = Linear("opponent_action", policy.input_size, sum(policy.opponent_options), 0.1)
        self.weight, self.layers = policy.settings.opponent_action_weight, [self.head]

    def __call__(self, params: Params, batch: Minibatch, out: Outputs) -> Values:
        logits = self.head(params, out.step_inputs)
        played = batch.trajectory.entries.opponent_action[batch.steps.rows]
        return _cross_entropy(logits, self.policy.opponent_options, played, batch)


class OpponentObs(LossTerm):
    name, tapes = "opponent_obs_loss", True

    def __init__(self, policy: Policy, settings: TermSettings) -> None:
        super().__init__(policy, settings)
        self.head = Linear("opponent_obs", policy.input_size, policy.opponent_obs_size, 0.1)
        self.weight, self.layers = policy.settings.opponent_obs_weight, [self.head]

    def __call__(self, params: Params, batch: Minibatch, out: Outputs) -> Values:
        seen = out.tensor(batch.trajectory.entries.opponent_obs[batch.steps.rows])
        error = self.head(params, out.step_inputs) - seen
        return error.square().mean()


def _cross_entropy(
    logits: Values, classes: tuple[int, ...], labels: Array, batch: Minibatch
) -> Values:
    """The mean over the labels [Q, J] that are known."""
    known = len(labels) * float(batch.mean((labels >= 0).sum(1))) or 1
    if ops.on_host(logits):
        return choices.cross_entropy(logits, classes, labels) / known
    import torch

    terms = [
        torch.nn.functional.nll_loss(
            part, ops.like(part, labels[:, j].astype(np.int64)), ignore_index=-1, reduction="sum"
        )
        for j, part in enumerate(split_log_softmax(logits, classes))
        if part.shape[1]
    ]
    return torch.stack(terms).sum() / known
