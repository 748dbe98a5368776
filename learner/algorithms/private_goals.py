"""Private rewards for events, which give the members of a population goals of their own.

The idea is that of Yu et al., "Learning Zero-Shot Cooperation with Humans, Assuming Humans Are
Biased", 2023. Here the events are read off the observation, so they need no knowledge of the game.
"""

import numpy as np

from sparring.actors.policy.distribution import action_features
from sparring.actors.policy.ops import Params
from sparring.actors.policy.policy import Policy
from sparring.actors.policy.population import watched_floats
from sparring.learner.algorithms.base import RewardTerm
from sparring.learner.algorithms.data_parallel import Mean, local_mean
from sparring.learner.algorithms.minibatch import Minibatch, Outputs
from sparring.learner.algorithms.reward_terms import step_reward_size
from sparring.protocols.arrays import Floats
from sparring.protocols.settings.learning import TermSettings
from sparring.protocols.streams import Purpose, stream

MAX_DEVIATIONS = 10.0  # An event that a minibatch holds only once must not swamp it.
HABIT_SIZE = 0.5


class PrivateGoals(RewardTerm):
    """Pay each step's events by the weights that the episode's strategy gives them.

    Each convention but the common one is also paid for its habits: a fixed random liking for each
    action in each situation. Without those, all heads would find the same way to play.
    """

    supports_fused = True

    def __init__(self, policy: Policy, settings: TermSettings) -> None:
        super().__init__(policy, settings)
        self.weight = float(policy.settings.ensemble == "population")
        heads, floats = policy.settings.ensemble_size, len(watched_floats(policy.spec.seat))
        shape = int(self.weight) * heads, 1 + floats, policy.action_size
        self.habits = stream(settings.seed, Purpose.HABITS).standard_normal(shape, np.float32)

    def __call__(self, params: Params, batch: Minibatch, out: Outputs) -> Floats:
        entries, rows, seat = batch.trajectory.entries, batch.steps.rows, self.policy.spec.seat
        floats = seat.observation.split(entries.obs)[0].take(watched_floats(seat), 1)
        before, action = floats[rows], action_features(seat.action, entries.action[rows])
        scores = event_scores(before=before, after=floats[rows + 1], action=action, mean=batch.mean)
        strategy, heads = entries.extras[rows, self.policy.extra_feature_size :], len(self.habits)
        head = strategy[:, :heads].argmax(1)
        situation = np.column_stack([np.ones(len(rows), np.float32), z_scores(before, batch.mean)])
        likings = (situation.clip(-2, 2)[:, None] @ self.habits[head])[:, 0]  # [Q, L + reals]
        habit = z_scores((likings * action).sum(1), batch.mean) * (head > 0)
        total = (strategy[:, heads:-1] * scores).sum(1) + HABIT_SIZE * habit
        return np.asarray(step_reward_size(batch) * total, np.float32)


def event_scores(
    *, before: Floats, after: Floats, action: Floats, mean: Mean = local_mean
) -> Floats:
    """Return the z-scores [Q, E] of the events of steps from `before` to `after` [Q, W].

    A float's first event is its value. Its second is, for a flag, that it has just been set, as by
    picking something up. For a number it is being near 0, which is where an offset leads.
    """
    is_flag = mean(np.abs(after * (1 - after))) == 0
    second = np.where(is_flag, after > before, -np.abs(after))
    return z_scores(np.hstack([after, second, action]), mean)


def z_scores(values: Floats, mean: Mean) -> Floats:
    """Return `values` [Q, ...] in standard deviations from their mean, clipped."""
    centred = values - mean(values)
    # The floor keeps the rounding errors of a constant from counting as events.
    deviation = np.sqrt(mean(np.square(centred))) + 1e-3
    return np.asarray((centred / deviation).clip(-MAX_DEVIATIONS, MAX_DEVIATIONS))
