"""An algorithm and two terms, as a contributor would write them: in torch, and in no other form."""

import torch

from sparring.learner.algorithms.base import Algorithm, LossTerm, RewardTerm


class Reinforce(Algorithm):
    """The policy gradient for games of one step."""

    def loss(self, params, batch, out, reward):
        loss = -(out.at_steps(out.log_prob) * (reward - batch.mean(reward))).mean()
        return loss, {"reinforce_loss": loss}


class SmallLogits(LossTerm):
    name, weight = "logit_loss", 1e-3

    def __call__(self, params, batch, out):
        return torch.linalg.vector_norm(out.actor, dim=1).mean()


class Contrary(RewardTerm):
    """Turns the game's reward upside down."""

    def __call__(self, params, batch, out):
        return -2 * out.tensor(batch.steps.reward)
