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
from protocols.arrays import Array, Floats
from protocols.settings.learning import TermSettings


class Identification(LossTerm):
    """Its layer is the policy's own, since actors need it for the bonus."""

    name, warms_up, tapes = "identification_loss", True, True

    def __init__(self, policy: Policy, settings: TermSettings) -> None:
        super().__init__(policy, settings)
        self.weight = policy.settings.identification_weight if policy.identifier else 0

    def host_arrays(self, batch: Minibatch) -> tuple[Array, float]:
        return _labels(batch.trajectory.entries.labels, batch)

    def __call__(self, params: Params, batch: Minibatch, out: Outputs) -> Values:
        policy = self.policy
        assert policy.identifier
        latent = out.latent if policy.settings.identification_shapes else ops.detach(out.latent)
        logits = policy.identifier(params, out.at_steps(latent))
        return _cross_entropy(logits, policy.spec.classes, *batch.arrays(self, self.host_arrays))


class OpponentAction(LossTerm):
    name, tapes = "opponent_action_loss", True

    def __init__(self, policy: Policy, settings: TermSettings) -> None:
        super().__init__(policy, settings)
        self.head = Linear("opponent_action", policy.input_size, sum(policy.opponent_options), 0.1)
        self.weight, self.layers = policy.settings.opponent_action_weight, [self.head]

    def host_arrays(self, batch: Minibatch) -> tuple[Array, float]:
        return _labels(batch.trajectory.entries.opponent_action, batch)

    def __call__(self, params: Params, batch: Minibatch, out: Outputs) -> Values:
        logits, played = self.head(params, out.step_inputs), batch.arrays(self, self.host_arrays)
        return _cross_entropy(logits, self.policy.opponent_options, *played)


class OpponentObs(LossTerm):
    name, tapes = "opponent_obs_loss", True

    def __init__(self, policy: Policy, settings: TermSettings) -> None:
        super().__init__(policy, settings)
        self.head = Linear("opponent_obs", policy.input_size, policy.opponent_obs_size, 0.1)
        self.weight, self.layers = policy.settings.opponent_obs_weight, [self.head]

    def host_arrays(self, batch: Minibatch) -> Floats:
        return batch.trajectory.entries.opponent_obs[batch.steps.rows]

    def __call__(self, params: Params, batch: Minibatch, out: Outputs) -> Values:
        seen = out.tensor(batch.arrays(self, self.host_arrays))
        error = self.head(params, out.step_inputs) - seen
        return error.square().mean()


def _labels(classes: Array, batch: Minibatch) -> tuple[Array, float]:
    """[Q, J] the steps' classes or -1, and how many of them are known."""
    labels = classes[batch.steps.rows].astype(np.int64)
    return labels, len(labels) * float(batch.mean((labels >= 0).sum(1))) or 1


def _cross_entropy(logits: Values, classes: tuple[int, ...], labels: Array, known: float) -> Values:
    """The mean over the labels that are known."""
    if ops.on_host(logits):
        return choices.cross_entropy(logits, classes, labels) / known
    import torch

    terms = [
        torch.nn.functional.nll_loss(
            part, ops.like(part, labels[:, j]), ignore_index=-1, reduction="sum"
        )
        for j, part in enumerate(split_log_softmax(logits, classes))
        if part.shape[1]
    ]
    return (torch.stack(terms).sum() if len(terms) > 1 else terms[0]) / known
