"""Plays the `MlpPolicy` in a Stable-Baselines3 archive, without that library or its pickles.

The archive's JSON names the policy's class and activation beside their pickles, and torch reads
`policy.pth` as weights alone.
"""

import io
import json
import re
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium import spaces

from sparring.actors.play.bots import models
from sparring.protocols.arrays import Array
from sparring.protocols.errors import InputError

# By the module of the policy's class: the prefixes of the actor's hidden layers and of its last.
LAYERS = {
    "stable_baselines3.common.policies": ("mlp_extractor.policy_net.", "action_net"),
    "sb3_contrib.common.maskable.policies": ("mlp_extractor.policy_net.", "action_net"),
    "stable_baselines3.dqn.policies": ("q_net.q_net.", None),
    "stable_baselines3.sac.policies": ("actor.latent_pi.", "actor.mu"),
    "stable_baselines3.td3.policies": ("actor.mu.", None),
}
LOG_STD_RANGE = (-20, 2)  # of SAC's actor


class StableBaselinesBot:
    """Acts as the model's `predict` does, but only among the legal actions."""

    def __init__(self, path: Path, samples: bool) -> None:
        with zipfile.ZipFile(path) as archive:
            data = json.loads(archive.read("data"))
            file = io.BytesIO(archive.read("policy.pth"))
        weights = torch.load(file, map_location="cpu", weights_only=True)
        self.path, self.samples = path, samples
        self.weights = {name: tensor.numpy() for name, tensor in weights.items()}
        module, options = data["policy_class"].get("__module__", ""), data["policy_kwargs"]
        self.family = module.split(".")[-2] if module in LAYERS else ""
        default = "Tanh" if self.family in ("common", "maskable") else "ReLU"
        activation = re.fullmatch(
            r"<class 'torch\.nn\.modules\.activation\.(\w+)'>",
            options.get("activation_fn", f"<class 'torch.nn.modules.activation.{default}'>"),
        )
        has_extractor = "features_extractor_class" in options or any(
            "features_extractor" in name or "shared_net" in name for name in weights
        )
        if not (self.family and activation) or has_extractor or data.get("use_sde"):
            raise InputError(
                f"{path} cannot be read without running its pickles: only a plain MlpPolicy of "
                f"PPO, A2C, MaskablePPO, DQN, SAC, TD3 or DDPG can. {models.WRAP_IT}"
            )
        if data.get("_last_original_obs") and self.family in ("common", "maskable"):
            raise InputError(
                f"{path} was trained inside VecNormalize, whose statistics are in another file. "
                + models.WRAP_IT
            )
        self.activation = getattr(torch.nn, activation[1])()
        prefix, self.last = LAYERS[module]
        numbers = {int(name.split(".")[-2]) for name in weights if name.startswith(prefix)}
        self.hidden = [f"{prefix}{number}" for number in sorted(numbers)]
        self.last = self.last or self.hidden.pop()
        self.epsilon = data.get("exploration_rate", 0)

    def act(
        self,
        observation: Any,
        observation_space: Any,
        action_space: Any,
        action_mask: Any,
        rng: Any,
    ) -> Any:
        features = self._features(observation, observation_space)
        for layer in self.hidden:
            features = self.activation(torch.from_numpy(self._linear(layer, features))).numpy()
        output = self._linear(self.last or "", features)
        if self.family == "dqn":
            explores = self.samples and rng.random() < self.epsilon
            scores = rng.random(len(output)) if explores else output
            return models.choose(scores, action_space, action_mask, None)
        if isinstance(action_space, spaces.MultiBinary):
            noise = rng.logistic(size=len(output)) * self.samples
            return (output + noise > 0).astype(action_space.dtype)
        if not isinstance(action_space, spaces.Box):
            return models.choose(output, action_space, action_mask, rng if self.samples else None)

        if self.samples and self.family != "td3":
            log_std = self.weights.get("log_std")
            if log_std is None:
                log_std = self._linear("actor.log_std", features).clip(*LOG_STD_RANGE)
            output = output + np.exp(log_std) * rng.standard_normal(len(output))
        low, high, output = action_space.low, action_space.high, output.reshape(action_space.shape)
        if self.family in ("sac", "td3"):
            return low + (np.tanh(output) + 1) / 2 * (high - low)
        return output.clip(low, high)

    def _features(self, observation: Any, space: Any) -> Array:
        """Return the flat input, with discrete values as one-hots, and parts in key order."""
        inputs = self.weights[f"{[*self.hidden, self.last][0]}.weight"].shape[1]
        if isinstance(space, spaces.Dict) and spaces.flatdim(space) != inputs:
            # PettingZoo's tutorial trains on the array alone, and gives the mask separately.
            observation, space = models.without_mask(observation), models.without_mask(space)
        if space.dtype == np.uint8 and len(space.shape) == 3 and (space.high == 255).all():
            raise InputError(f"{self.path} reads pictures in a way of its own. {models.WRAP_IT}")
        features = np.asarray(spaces.flatten(space, observation), np.float32)
        if len(features) != inputs:
            raise InputError(
                f"{self.path} takes {inputs} numbers, and the game shows {len(features)}. If it "
                f"was trained with wrappers, it needs them here too. {models.WRAP_IT}"
            )
        return features

    def _linear(self, layer: str, inputs: Array) -> Array:
        return self.weights[f"{layer}.weight"] @ inputs + self.weights[f"{layer}.bias"]  # type: ignore[no-any-return]
