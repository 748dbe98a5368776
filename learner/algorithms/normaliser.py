"""Running statistics, so that observations and rewards of any scale train alike."""

from collections.abc import Mapping

import numpy as np

from actors.policy.policy import Policy
from actors.policy.recurrence import later_sums
from learner.algorithms.transitions import transitions
from learner.maths.moments import column_moments, merge_moments, pooled, spread
from protocols.arrays import Array, Doubles, Floats, Ints
from protocols.settings.learning import ReturnSettings
from protocols.trajectory import Kind, Trajectory


class Normaliser:
    def __init__(self, policy: Policy, settings: ReturnSettings) -> None:
        spec = policy.spec
        self.spec, self.settings = spec.seat.observation, settings
        self.across_episodes = spec.settings.across_episodes
        ranges = self.spec.unscaled if settings.normalise_observations else ()
        self.columns = np.array([i for start, stop in ranges for i in range(start, stop)], np.int64)
        self.moments = {"obs": np.zeros((3, len(self.columns))), "returns": np.zeros((3, 1))}
        if policy.encoder and policy.encoder.standardises_rewards:
            self.moments["rewards"] = np.zeros((3, 1))
        if spec.world:
            self.moments["world"] = np.zeros((3, spec.world))
        self.fused = policy.fused

    def load(self, state: Mapping[str, Array]) -> None:
        fitting = (k for k, v in self.moments.items() if k in state and state[k].shape == v.shape)
        self.moments |= {name: state[name] for name in fitting}

    def update(self, trajectory: Trajectory, bonus_weight: float) -> dict[str, Floats]:
        """Take in a trajectory, and give those of the policy's statistics that change."""
        statistics: dict[str, Doubles] = {}
        if len(self.columns):
            floats = self.spec.split(trajectory.entries.obs)[0]
            self.moments["obs"] = self._merged("obs", floats, self.columns)
            _, mean, variance = self.moments["obs"]
            shift, scale = np.zeros(self.spec.floats), np.ones(self.spec.floats)
            shift[self.columns] = mean
            scale[self.columns] = spread(mean, variance)
            statistics |= {"obs_mean": shift, "obs_scale": scale}
        if "world" in self.moments and (world := trajectory.entries.world).size:
            self.moments["world"] = self._merged("world", world, np.arange(world.shape[1]))
            _, mean, variance = self.moments["world"]
            statistics |= {"world_mean": mean, "world_scale": spread(mean, variance)}
        if "rewards" in self.moments:
            paid = trajectory.entries.reward[trajectory.entries.kind == Kind.STEP, None]
            self.moments["rewards"] = merge_moments(self.moments["rewards"], paid)
            _, mean, variance = self.moments["rewards"]
            statistics["reward_moments"] = np.append(mean, spread(mean, variance))
        if self.settings.reward_scale is None:
            steps = transitions(trajectory, self.settings, self.across_episodes, bonus_weight)
            returns = later_sums(steps.discount * ~steps.truncated, steps.reward)
            self.moments["returns"] = merge_moments(self.moments["returns"], returns[:, None])
            _, mean, variance = self.moments["returns"]
            size = np.sqrt(variance + mean**2)
            statistics["reward_scale"] = np.where(size > 0, size, 1)
        return {name: value.astype(np.float32) for name, value in statistics.items()}

    def _merged(self, name: str, samples: Floats, columns: Ints) -> Doubles:
        if not self.fused:
            return merge_moments(self.moments[name], samples[:, columns])
        own = column_moments(np.ascontiguousarray(samples))[:, columns]
        return pooled(self.moments[name], len(samples), own[0], own[1])
