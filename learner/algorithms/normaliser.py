"""Running statistics, so that observations and rewards of any scale train alike."""

from collections.abc import Mapping

import numpy as np
import torch

from learner.algorithms.transitions import transitions
from learner.maths.moments import merge_moments
from learner.vtrace import discounted_sums
from protocols.arrays import Array, Doubles, Floats
from protocols.messages import PolicySpec
from protocols.settings.learning import ReturnSettings
from protocols.trajectory import Trajectory


class Normaliser:
    def __init__(self, spec: PolicySpec, settings: ReturnSettings) -> None:
        self.spec, self.settings = spec.seat.observation, settings
        self.across_episodes = spec.settings.across_episodes
        ranges = self.spec.unscaled if settings.normalise_observations else ()
        self.columns = np.array([i for start, stop in ranges for i in range(start, stop)], np.int64)
        self.moments = {"obs": np.zeros((3, len(self.columns))), "returns": np.zeros((3, 1))}

    def load(self, state: Mapping[str, Array]) -> None:
        self.moments |= {k: state[k] for k, v in self.moments.items() if state[k].shape == v.shape}

    def update(self, trajectory: Trajectory, bonus_weight: float) -> dict[str, Floats]:
        """Take in a trajectory, and give those of the policy's statistics that change."""
        statistics: dict[str, Doubles] = {}
        if len(self.columns):
            floats = self.spec.split(trajectory.entries.obs)[0]
            self.moments["obs"] = merge_moments(self.moments["obs"], floats[:, self.columns])
            _, mean, variance = self.moments["obs"]
            shift, scale = np.zeros(self.spec.floats), np.ones(self.spec.floats)
            shift[self.columns] = mean
            # A float that has never varied is only centred.
            scale[self.columns] = np.where(variance > 1e-14 * mean**2, np.sqrt(variance), 1)
            statistics |= {"obs_mean": shift, "obs_scale": scale}
        if self.settings.reward_scale is None:
            steps = transitions(trajectory, self.settings, self.across_episodes, bonus_weight)
            discounts = torch.tensor(steps.discount * ~steps.truncated)
            returns = discounted_sums(discounts, torch.tensor(steps.reward)).numpy()
            self.moments["returns"] = merge_moments(self.moments["returns"], returns[:, None])
            _, mean, variance = self.moments["returns"]
            size = np.sqrt(variance + mean**2)
            statistics["reward_scale"] = np.where(size > 0, size, 1)
        return {name: value.astype(np.float32) for name, value in statistics.items()}
