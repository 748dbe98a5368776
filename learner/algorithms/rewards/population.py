"""Pay for actions that a population seldom takes.

Zhao et al., *Maximum Entropy Population-Based Training for Zero-Shot Human-AI Coordination*, 2023.
"""

import numpy as np

from actors.policy.ops import Params
from actors.policy.policy import Policy
from learner.algorithms.minibatch import Minibatch, Outputs
from learner.algorithms.rewards.pay import step_pay
from learner.algorithms.seams import RewardTerm
from protocols.arrays import Floats
from protocols.checkpoint import read_checkpoint
from protocols.errors import InputError
from protocols.settings.learning import TermSettings

LEAST_CHANCE = 1e-5


class PopulationEntropy(RewardTerm):
    """The population is the frozen members and the policy that acted. It fades over the run."""

    reads_outputs = False

    def __init__(self, policy: Policy, settings: TermSettings) -> None:
        super().__init__(policy, settings)
        self.weight = settings.population_weight if settings.population else 0.0
        self.members = [_member(path, policy) for path in settings.population]

    def __call__(self, params: Params, batch: Minibatch, out: Outputs) -> Floats:
        steps = batch.trajectory.entries.take(batch.steps.rows)
        log_probs = [steps.behaviour_log_prob]
        for member, arrays in self.members:
            features = member.features(arrays, steps.obs, steps.extras)
            draw = steps.extras[:, member.hint_size :]
            chosen = member.distribution(arrays, features, draw, steps.legal)
            log_probs.append(chosen.log_prob(steps.action))
        rare = rarity(np.array(log_probs))
        weight = self.settings.population_weight * (1 - batch.schedule.done) * step_pay(batch)
        # Less the mean, or it would favour long episodes.
        return np.asarray(weight * (rare - batch.mean(rare)), np.float32)


def rarity(log_probs: Floats) -> Floats:
    """[Q] minus the log of the mean chance that K members give to each action, from [K, Q]."""
    log_mean = np.logaddexp.reduce(log_probs, 0) - np.log(len(log_probs))
    return np.asarray(-np.maximum(log_mean, np.log(LEAST_CHANCE)), np.float32)


def _member(path: str, policy: Policy) -> tuple[Policy, Params]:
    weights, ours = read_checkpoint(path).weights, policy.settings
    name = weights.policy_for(policy.spec.seat)
    if name is None or (member := Policy(weights.specs[name])).encoder:
        raise InputError(
            f"{path} has no policy without history for {policy.spec.seat.name}, and so cannot be "
            "in --population. Name a run of this game with --encoder none."
        )
    theirs = member.settings
    if (member.hint_size, theirs.ensemble) != (policy.hint_size, ours.ensemble):
        raise InputError(f"{path} has other inputs than this run. Train both with equal settings.")
    return member, weights.arrays[name]
