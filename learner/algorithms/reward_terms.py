"""Rewards that training adds to the game's own, for exploration and for diverse populations.

Each is centred on 0, since a reward with another mean would favour long episodes or short ones.
"""

import numpy as np

from sparring.actors.policy.distribution import action_features
from sparring.actors.policy.ops import Params, Values
from sparring.actors.policy.policy import Policy
from sparring.learner.algorithms.base import RewardTerm
from sparring.learner.algorithms.data_parallel import Mean, local_mean
from sparring.learner.algorithms.minibatch import Minibatch, Outputs
from sparring.protocols.arrays import Floats
from sparring.protocols.checkpoint import read_checkpoint
from sparring.protocols.errors import InputError
from sparring.protocols.settings.learning import TermSettings
from sparring.protocols.streams import Purpose, stream

MIN_VARIANCE = 1e-8  # With it, an element of the observation that never changes is not novel.
ROUNDING = 1e-6  # Rewards that differ by less, in reward scales, are alike.
MIN_PROBABILITY = 1e-5  # It bounds the reward for an action that the population never takes.


class Surprise(RewardTerm):
    """Curiosity: reward the error of the prediction term's guess at the next features.

    Once the history holds what a probing move reveals, that move is no longer rewarded. So the
    agent probes once in a trial. Pure chance is rewarded too, which is why this reward fades.
    """

    supports_fused = True

    def __init__(self, policy: Policy, settings: TermSettings) -> None:
        super().__init__(policy, settings)
        self.weight = settings.surprise_weight

    def __call__(self, params: Params, batch: Minibatch, out: Outputs) -> Values:
        error = out.shared["prediction_error"]
        _, reward_std = batch.statistics.get("reward_moments", (0, batch.reward_scale))
        weight = self.weight * batch.schedule.exploration * float(reward_std)
        return weight * (error - batch.mean(error))


class Novelty(RewardTerm):
    """Reward rare observations, so that no action is dropped before its reward has been found.

    In a minibatch whose rewards are all alike, any rarity counts. Elsewhere flags go first,
    since the reward for running to extremes would outweigh the game's own.
    """

    supports_fused = True

    def __init__(self, policy: Policy, settings: TermSettings) -> None:
        super().__init__(policy, settings)
        self.weight = settings.novelty_weight

    def __call__(self, params: Params, batch: Minibatch, out: Outputs) -> Floats:
        next_obs = batch.trajectory.entries.obs.take(batch.steps.rows + 1, 0)
        floats = self.policy.spec.seat.observation.split(next_obs)[0]
        reward = batch.trajectory.entries.reward[batch.steps.rows]  # without any bonus
        is_searching = batch.mean(abs(reward - batch.mean(reward))) <= ROUNDING * batch.reward_scale
        scores = (novelty if is_searching else flag_novelty)(floats, batch.mean)
        return batch.reward_scale * (self.weight - self.weight * batch.schedule.done) * scores


class Habit(RewardTerm):
    """Reward randomisation: a fixed random reward for each action, which we call a habit.

    Each seed draws its own, so the members of a pool learn to play in different ways.
    """

    supports_fused = True

    def __init__(self, policy: Policy, settings: TermSettings) -> None:
        super().__init__(policy, settings)
        self.weight = settings.habit_weight
        rng = stream(settings.seed, Purpose.HABITS)
        self.action_rewards = rng.standard_normal(policy.action_size, dtype=np.float32)
        if options := policy.spec.seat.action.options:
            self.action_rewards[:options] -= self.action_rewards[:options].mean()

    def __call__(self, params: Params, batch: Minibatch, out: Outputs) -> Floats:
        action = batch.trajectory.entries.action[batch.steps.rows]
        reward = action_features(self.policy.spec.seat.action, action) @ self.action_rewards
        unit = step_reward_size(batch) if self.settings.habit_unit == "step" else batch.reward_scale
        return np.asarray(unit * (self.weight * reward), np.float32)


class PopulationEntropy(RewardTerm):
    """MEP: reward the actions that a population seldom takes. The reward fades over the run.

    The population is the frozen members and the policy that acted. See Zhao et al., "Maximum
    Entropy Population-Based Training for Zero-Shot Human-AI Coordination", 2023.
    """

    supports_fused = True

    def __init__(self, policy: Policy, settings: TermSettings) -> None:
        super().__init__(policy, settings)
        self.weight = settings.population_weight if settings.population else 0.0
        self.members = [_load_member(path, policy) for path in settings.population]

    def __call__(self, params: Params, batch: Minibatch, out: Outputs) -> Floats:
        steps = batch.trajectory.entries.take(batch.steps.rows)
        log_probs = [steps.behaviour_log_prob]
        for member, arrays in self.members:
            features = member.features(arrays, steps.obs, steps.extras)
            ensemble_draw = steps.extras[:, member.extra_feature_size :]
            distribution = member.distribution(arrays, features, ensemble_draw, steps.legal)
            log_probs.append(distribution.log_prob(steps.action))
        surprisal = population_surprisal(np.array(log_probs))
        fading = 1 - batch.schedule.done
        weight = self.settings.population_weight * fading * step_reward_size(batch)
        return np.asarray(weight * (surprisal - batch.mean(surprisal)), np.float32)


def novelty(obs: Floats, mean: Mean = local_mean) -> Floats:
    """Return [Q] how rare each observation [Q, F] is, less the mean.

    The rarest element counts by its logarithm. All count by their standardised sum, so that one
    rarity that is easy to keep does not end the search for others.
    """
    rarities = _rarities(obs, mean)
    total = rarities.sum(1)
    total -= mean(total)
    # With the 1, sums that differ only by rounding are not magnified.
    return np.asarray(_rarest(rarities, mean) + total / np.sqrt(1 + mean(total**2)), np.float32)


def flag_novelty(obs: Floats, mean: Mean = local_mean) -> Floats:
    """Return [Q] how rare each observation [Q, F] is in its rarest flag, less the mean.

    If no flag varies, the other elements count.
    """
    is_flag = (mean(np.abs(obs * (1 - obs))) == 0) & (mean(obs) % 1 > 0)
    return _rarest(_rarities(obs, mean) * (is_flag | ~is_flag.any()), mean)


def _rarities(obs: Floats, mean: Mean) -> Floats:
    """Return squared z-scores [Q, F]. A flag that is set in a share p of the rows has 1/p - 1."""
    squares = np.square(obs - mean(obs))
    return np.asarray(squares / (mean(squares) + MIN_VARIANCE))


def _rarest(rarities: Floats, mean: Mean) -> Floats:
    rarest = np.log1p(rarities.max(1, initial=0))
    return np.asarray(rarest - mean(rarest), np.float32)


def population_surprisal(log_probs: Floats) -> Floats:
    """Return [Q] minus the log of K members' mean probability of each action, from [K, Q]."""
    log_mean = np.logaddexp.reduce(log_probs, 0) - np.log(len(log_probs))
    return np.asarray(-np.maximum(log_mean, np.log(MIN_PROBABILITY)), np.float32)


def step_reward_size(batch: Minibatch) -> float:
    """Return how much a step's reward exceeds the mean reward, on average.

    An extra reward in this unit cannot swamp the game's own. The unit is 0 until the game first
    gives a reward, and it shrinks again if the policy gives up that reward for the extra one.
    """
    reward = batch.steps.reward
    return float(batch.mean(np.maximum(reward - batch.mean(reward), 0)))


def _load_member(path: str, policy: Policy) -> tuple[Policy, Params]:
    """Return the checkpoint's policy for the seat of `policy`, and its weights."""
    weights = read_checkpoint(path).weights
    name = weights.policy_for(policy.spec.seat)
    if name is None or (member := Policy(weights.specs[name])).encoder:
        raise InputError(
            f"{path} has no policy without history for {policy.spec.seat.name}, and so cannot be "
            "in --population. Name a run of this game with --encoder none."
        )
    if (member.hint_size, member.spec.flagged_seats, member.settings.ensemble) != (
        policy.hint_size,
        policy.spec.flagged_seats,
        policy.settings.ensemble,
    ):
        raise InputError(f"{path} has other inputs than this run. Train both with equal settings.")
    return member, weights.arrays[name]
