"""Running statistics, so that observations and rewards of any scale train alike.

Moments are arrays [3, F] of the count, the mean and the variance of F quantities.
"""

from collections.abc import Mapping

import numpy as np

from sparring.actors.policy.fused.scan import discounted_sums
from sparring.actors.policy.policy import Policy
from sparring.learner.algorithms.fused.moments import mean_and_variance
from sparring.learner.algorithms.transitions import find_transitions
from sparring.protocols.arrays import Array, Doubles, Floats, Ints
from sparring.protocols.settings.learning import ReturnSettings
from sparring.protocols.trajectory import Kind, Trajectory

# In reward scales. A first rare reward would be thousands, and drown all that the critic knew.
MAX_RETURN = 40


class Normaliser:
    """Keeps the moments of all data so far, from which the policy's statistics follow."""

    def __init__(self, policy: Policy, settings: ReturnSettings) -> None:
        spec = policy.spec
        self._observation = spec.seat.observation
        self._settings = settings
        self._across_episodes = spec.settings.across_episodes
        self._fused = policy.fused
        ranges = self._observation.unscaled if settings.normalise_observations else ()
        columns = [i for start, stop in ranges for i in range(start, stop)]
        self._columns = np.array(columns, np.int64)  # the observation's floats of unknown scale
        self._moments = {"obs": np.zeros((3, len(columns))), "returns": np.zeros((3, 1))}
        self._largest_return = np.zeros(1)
        if policy.encoder and policy.encoder.standardises_rewards:
            self._moments["rewards"] = np.zeros((3, 1))
        if spec.world:  # The size of the global state.
            self._moments["world"] = np.zeros((3, spec.world))

    def update(self, trajectory: Trajectory, bonus_weight: float) -> dict[str, Floats]:
        """Add a trajectory to the moments, and return the policy's statistics that change."""
        entries, moments = trajectory.entries, self._moments
        statistics: dict[str, Doubles] = {}
        if len(self._columns):
            floats = self._observation.split(entries.obs)[0]
            _, mean, variance = self._add_columns("obs", floats, self._columns)
            shift, scale = np.zeros(self._observation.floats), np.ones(self._observation.floats)
            shift[self._columns] = mean
            scale[self._columns] = _safe_std(mean, variance)
            statistics |= {"obs_mean": shift, "obs_scale": scale}
        if "world" in moments and (global_state := entries.world).size:
            all_columns = np.arange(global_state.shape[1])
            _, mean, variance = self._add_columns("world", global_state, all_columns)
            statistics |= {"world_mean": mean, "world_scale": _safe_std(mean, variance)}
        if "rewards" in moments:
            rewards = entries.reward[entries.kind == Kind.STEP, None]
            moments["rewards"] = add_samples(moments["rewards"], rewards)
            _, mean, variance = moments["rewards"]
            statistics["reward_moments"] = np.append(mean, _safe_std(mean, variance))
        if self._settings.reward_scale is None:
            steps = find_transitions(
                trajectory, self._settings, self._across_episodes, bonus_weight
            )
            returns = discounted_sums(steps.discount * ~steps.truncated, steps.reward)
            moments["returns"] = add_samples(moments["returns"], returns[:, None])
            _, mean, variance = moments["returns"]
            self._largest_return = np.maximum(self._largest_return, abs(returns).max(initial=0))
            scale = np.maximum(np.sqrt(variance + mean**2), self._largest_return / MAX_RETURN)
            statistics["reward_scale"] = np.where(scale > 0, scale, 1)
        return {name: value.astype(np.float32) for name, value in statistics.items()}

    def state(self) -> dict[str, Array]:
        return self._moments | {"largest_return": self._largest_return}

    def load(self, state: Mapping[str, Array]) -> None:
        """Restore the moments that fit. With --start-from, `state` is from another run."""
        for name, moments in self._moments.items():
            if name in state and state[name].shape == moments.shape:
                self._moments[name] = state[name]
        self._largest_return = state.get("largest_return", self._largest_return)

    def _add_columns(self, name: str, samples: Floats, columns: Ints) -> Doubles:
        """Add some columns of `samples` [N, any] to the moments `name`, and return those."""
        if self._fused:
            mean, variance = mean_and_variance(np.ascontiguousarray(samples))[:, columns]
            self._moments[name] = _merge(self._moments[name], len(samples), mean, variance)
        else:
            self._moments[name] = add_samples(self._moments[name], samples[:, columns])
        return self._moments[name]


def add_samples(moments: Doubles, samples: Array) -> Doubles:
    """Return the moments [3, F] after further samples [N, F]."""
    mean, variance = samples.mean(0, dtype=np.float64), samples.var(0, dtype=np.float64)
    return _merge(moments, len(samples), mean, variance)


def _merge(moments: Doubles, new_count: int, new_mean: Doubles, new_variance: Doubles) -> Doubles:
    """Return the moments of two sets of samples together (Chan et al., 1979)."""
    count, mean, variance = moments
    total = count + new_count
    share, shift = new_count / total, new_mean - mean
    within = (1 - share) * variance + share * new_variance
    return np.array([total, mean + share * shift, within + share * (1 - share) * shift**2])


def _safe_std(mean: Doubles, variance: Doubles) -> Doubles:
    """Return the standard deviation, or 1 for a quantity that has never varied."""
    return np.where(variance > 1e-14 * mean**2, np.sqrt(variance), 1)
