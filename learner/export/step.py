"""One call of `Agent.act` as a torch module, for a batch of games and with the state as an input.

It follows the network player in actors/play, and runs the policy's own layers and encoder. Some
rows of a batch act while others end their episode. A graph cannot branch, so it computes both for
every row, and `ended` picks the next state.
"""

from typing import TypeAlias

import numpy as np
import torch
from torch import Tensor, nn

from sparring.actors.policy import ops
from sparring.actors.policy.encoders import CurrentStep
from sparring.actors.policy.ops import Params
from sparring.actors.policy.policy import Policy, normalise, reward_moments
from sparring.actors.policy.torso import to_pixels
from sparring.envs.spaces.codec import SeatCodec
from sparring.learner.export.actions import choose_action
from sparring.learner.export.observations import Observation, read_observation
from sparring.learner.export.ports import Ports, one_hot
from sparring.protocols.errors import InputError

State: TypeAlias = dict[str, Tensor]  # Each part is [B, any].


class AgentStep(nn.Module):
    """Maps the file's inputs to its outputs, in the order in which `run` declares them."""

    def __init__(self, policy: Policy, arrays: Params, codec: SeatCodec) -> None:
        super().__init__()
        self.seat_flags = torch.tensor(policy.spec.seat_flags(codec.spec.name))  # [K]
        self.policy, self.settings, self.codec = policy, policy.settings, codec
        self.params = {name: torch.tensor(array) for name, array in arrays.items()}
        self.reward_mean, self.reward_std = reward_moments(arrays).tolist()
        # Torch cannot trace a module that is called with outside weights, so this holds its own.
        self.torso = policy.torso.copy_with_weights(arrays) if policy.torso else None
        # After so many episodes, the state is zeros again.
        self.trial_length = self.settings.history_size if self.settings.across_episodes else 1
        sizes = {
            "episode": 1,
            "clock": 1,
            "early_reward": 1,  # received before the episode's first turn
            "last_reward": 1,
            "last_action": policy.action_size,
            "last_features": policy.feature_size if policy.encoder else 0,
            "strategy": policy.actor.strategy_size,
            "history": policy.state_size,  # the encoder's state
        }
        self.state_sizes = {name: size for name, size in sizes.items() if size}
        self.eval()

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.run(Ports(inputs)).results)

    def run(self, ports: Ports) -> Ports:
        """Take one step with the inputs of `ports`, and return it with the outputs."""
        observation = read_observation(ports, self.codec)
        meaning = "paid to the seat since the call before"
        reward = ports.input("reward", np.float32, [], meaning)[:, None]
        meaning = "true if this is the episode's last observation: terminated or truncated"
        ended = ports.input("ended", bool, [], meaning)[:, None]
        meaning = "zeros at first and before a new opponent, else the last call's next_state"
        sizes = list(self.state_sizes.values())
        packed = ports.input("state", np.float32, [sum(sizes)], meaning)
        state = dict(zip(self.state_sizes, ops.split(packed, sizes), strict=True))

        features = self._features(observation, state, reward, ended)
        state = self._complete_step(state, reward)
        after_action, after_ending = self._act(ports, state, features), self._end(state, features)
        parts = [torch.where(ended, after_ending[name], after_action[name]) for name in state]
        trial_is_over = ended & (state["episode"] + 1 >= self.trial_length)
        packed = torch.where(trial_is_over, 0.0, torch.cat(parts, 1))
        ports.output("next_state", packed, "for the next call, at an episode's end too")
        return ports

    def _features(
        self, observation: Observation, state: State, reward: Tensor, ended: Tensor
    ) -> Tensor:
        """Return the features [B, F], as `Policy.features` does."""
        settings, clock, reward_scale = self.settings, state["clock"], self.params["reward_scale"]
        features = torch.cat(observation.floats, 1) if observation.floats else reward[:, :0]
        if self.policy.spec.seat.observation.unscaled:
            features = normalise(features, self.params["obs_mean"], self.params["obs_scale"])
        if self.torso is not None:
            features = self.torso(features, *map(to_pixels, observation.images))

        parts = [features]
        if settings.all_has_all_time_steps:
            parts.append(clock / ((self.policy.spec.max_steps or 0) + 1))
            parts.append(state["episode"] / settings.history_size)
        if settings.all_has_rew_done:
            parts += [torch.where(clock > 0, reward, 0.0) / reward_scale, ended.float()]
        if settings.all_has_last_action:
            parts.append(torch.where(clock > 0, state["last_action"], 0.0))
        if settings.reward_change_gain:
            change = torch.where(clock > 1, reward - state["last_reward"], 0.0)
            parts.append((change * (settings.reward_change_gain / reward_scale)).tanh())
        if len(self.seat_flags):
            parts.append(torch.zeros_like(clock) + self.seat_flags)
        return torch.cat(parts, 1)

    def _complete_step(self, state: State, reward: Tensor) -> State:
        """Return the state with the latest step in its history, now that its reward is known."""
        has_moved = state["clock"] > 0
        if encoder := self.policy.encoder:
            entry = self._entry(state, state["last_features"], state["last_action"], reward, False)
            history, slots = _copy_history(state)
            encoder.add_step(self.params, history, slots, entry)
            state = state | {"history": torch.where(has_moved, history, state["history"])}
        early_reward = torch.where(has_moved, state["early_reward"], reward)
        return state | {"early_reward": early_reward, "last_reward": reward}

    def _act(self, ports: Ports, state: State, features: Tensor) -> State:
        """Output an action, and return the state after it."""
        inputs, clock = features, state["clock"]
        if encoder := self.policy.encoder:
            history, slots = _copy_history(state)
            now = CurrentStep(features, state["episode"][:, 0], clock[:, 0])
            inputs = torch.cat([features, encoder.read(self.params, history, slots, now)], 1)
            state = state | {"history": history, "last_features": features}
        if "strategy" in state:
            strategy = torch.where(clock > 0, state["strategy"], self._new_strategy(ports))
            state = state | {"strategy": strategy}
        outputs = self.policy.actor(self.params, inputs, state.get("strategy"))
        log_std, space = self.params["log_std"], self.codec.action_space
        action = choose_action(ports, self.policy, outputs, log_std, space)
        return state | {"clock": clock + 1, "last_action": action}

    def _end(self, state: State, features: Tensor) -> State:
        """Return the state after an episode whose last observation has these features."""
        if (encoder := self.policy.encoder) and self.trial_length > 1:
            no_action = torch.zeros_like(state["last_action"])
            entry = self._entry(state, features, no_action, state["early_reward"], True)
            history, slots = _copy_history(state)
            encoder.add_ending(self.params, history, slots, entry, state["clock"][:, 0])
            state = state | {"history": history}
        return state | {"episode": state["episode"] + 1, "clock": torch.zeros_like(state["clock"])}

    def _entry(
        self, state: State, features: Tensor, action: Tensor, reward: Tensor, is_ending: bool
    ) -> Tensor:
        """Return the encoder's input [B, any], as `Policy.entry` does."""
        parts = [features, action]
        if self.settings.has_rew_done:
            parts.append(normalise(reward, 0.0 if is_ending else self.reward_mean, self.reward_std))
            parts.append(torch.full_like(reward, float(is_ending)))
        if self.settings.has_meta_time_step:
            parts.append(state["episode"] / self.settings.history_size)
        return torch.cat(parts, 1)

    def _new_strategy(self, ports: Ports) -> Tensor:
        """Declare an ensemble's noise, and return the strategy [B, any] that it picks."""
        if self.settings.ensemble == "population":
            raise InputError("A population is many partners, and no agent. Export a run's agent.")
        size = self.policy.actor.strategy_size
        meaning = "fresh standard normal numbers, which pick the strategy as an episode begins"
        noise = ports.input("strategy", np.float32, [size], meaning)
        is_simple = self.settings.ensemble == "simple"
        return one_hot(noise.argmax(1, keepdim=True), size) if is_simple else noise


def _copy_history(state: State) -> tuple[Tensor, Tensor]:
    """Return a copy of the encoder's state, which it may change in place, and all its slots [B]."""
    history = state["history"]
    return history.clone(), torch.arange(history.shape[0])
