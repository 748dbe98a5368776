"""One call of `Agent.act`, as a graph. It follows actors.play.network_player.

Rows of a batch may act or end, so both are worked out, and `ended` picks the next state.
"""

from itertools import accumulate, pairwise

import numpy as np

from actors.policy.inputs import LIMIT
from actors.policy.ops import Params
from actors.policy.policy import Policy
from envs.adapters.spaces import SeatCodec
from learner.jobs.export.actions import act
from learner.jobs.export.encoders import FORMS, Moment, State, choose
from learner.jobs.export.graph import Constants, Graph, Tensor, concat, one_hot, where, zeros
from learner.jobs.export.observations import Seen, observe


def trial_length(policy: Policy) -> int:
    """The episodes after which the state is zeros again."""
    return policy.settings.history_size if policy.settings.across_episodes else 1


class GraphPlayer:
    def __init__(self, policy: Policy, arrays: Params) -> None:
        self.policy, self.settings, self.arrays = policy, policy.settings, arrays
        self.graph = Graph()
        self.params = Constants(self.graph, arrays)
        encoder = policy.encoder
        self.form = FORMS[type(encoder)](encoder, self.params) if encoder else None
        sizes = {
            "episode": 1,
            "clock": 1,
            "early_reward": 1,  # paid before the episode's first turn
            "last_reward": 1,
            "last_action": policy.action_size,
            "last_features": policy.feature_size * bool(self.form),
            "draw": policy.actor.draw_size,
        }
        history = self.form.parts() if self.form else {}
        self.parts = {name: size for name, size in (sizes | history).items() if size}

    def build(self, codec: SeatCodec) -> Graph:
        graph, form, size = self.graph, self.form, sum(self.parts.values())
        seen = observe(graph, codec)
        meaning = "paid to the seat since the call before"
        reward = graph.input("reward", np.float32, [], meaning).flatten()
        meaning = "true if this is the episode's last observation: terminated or truncated"
        ended = graph.input("ended", bool, [], meaning)[:, None]
        meaning = "zeros at first and before a new opponent, else the last call's next_state"
        state = self._unpack(graph.input("state", np.float32, [size], meaning))

        clock, episode = state["clock"], state["episode"]
        features = concat([*self._features(seen, reward), *self._hints(state, reward, ended)])
        state = self._complete_step(state, reward)

        acting, inputs = state, features
        if form:
            acting, latent = form.read(state, Moment(features, episode, clock))
            acting, inputs = (
                state | acting | {"last_features": features},
                concat([features, latent]),
            )
        if "draw" in state:
            acting = acting | {"draw": where(clock > 0, state["draw"], self._draw())}
        outputs = self.policy.actor(self.params, inputs, acting.get("draw"))
        action = act(self.policy, self.params, outputs, codec.action_space)
        acting = acting | {"clock": clock + 1, "last_action": action}

        following = choose(ended, self._finish(state, features), acting)
        full = ended & (episode + 2 > trial_length(self.policy))
        packed = where(full, 0, concat([following[name] for name in self.parts]))
        graph.output("next_state", packed, [size], "for the next call, at an episode's end too")
        return graph

    def _unpack(self, state: Tensor) -> State:
        bounds = pairwise(accumulate(self.parts.values(), initial=0))
        return {name: state[:, slice(*own)] for name, own in zip(self.parts, bounds, strict=True)}

    def _features(self, seen: Seen, rows: Tensor) -> list[Tensor]:
        floats = concat(seen.floats) if seen.floats else zeros(rows, 0)
        if self.policy.spec.seat.observation.unscaled:
            floats = (floats - self.params["obs_mean"]) / self.params["obs_scale"]
            floats = floats.clip(-LIMIT, LIMIT)
        if not self.policy.torso:
            return [floats]
        from learner.jobs.export.network import through_network  # It needs torch.

        return [through_network(self.policy.torso, self.arrays, floats, seen.images)]

    def _hints(self, state: State, reward: Tensor, ended: Tensor) -> list[Tensor]:
        settings, clock, hints = self.settings, state["clock"], []
        if settings.all_has_all_time_steps:
            hints.append(clock / ((self.policy.spec.max_steps or 0) + 1))
            hints.append(state["episode"] / settings.history_size)
        if settings.all_has_rew_done:
            hints += [where(clock > 0, reward, 0) / self.params["reward_scale"], ended.float()]
        if settings.all_has_last_action:
            hints.append(where(clock > 0, state["last_action"], 0))
        if settings.reward_change_gain:
            change = where(clock > 1, reward - state["last_reward"], 0)
            gain = settings.reward_change_gain / self.arrays["reward_scale"]
            hints.append((change * gain).tanh())
        return hints

    def _complete_step(self, state: State, reward: Tensor) -> State:
        """The reward belongs to the latest step, if there is one, which so enters the history."""
        has_moved = state["clock"] > 0
        if self.form:
            entry = self._entry(state, state["last_features"], state["last_action"], reward, False)
            state = choose(has_moved, state | self.form.add_step(state, entry), state)
        early_reward = where(has_moved, state["early_reward"], reward)
        return state | {"early_reward": early_reward, "last_reward": reward}

    def _finish(self, state: State, features: Tensor) -> State:
        clock = state["clock"]
        if self.form and trial_length(self.policy) > 1:
            no_action = zeros(clock, self.policy.action_size)
            entry = self._entry(state, features, no_action, state["early_reward"], True)
            state = state | self.form.add_ending(state, entry, clock)
        return state | {"episode": state["episode"] + 1, "clock": zeros(clock, 1)}

    def _entry(
        self, state: State, features: Tensor, action: Tensor, reward: Tensor, ending: bool
    ) -> Tensor:
        parts = [features, action]
        if self.settings.has_rew_done:
            mean, spread = self.arrays.get("reward_moments", (0, *self.arrays["reward_scale"]))
            centred = reward if ending else reward - mean
            parts += [(centred / spread).clip(-LIMIT, LIMIT), zeros(reward, 1) + ending]
        if self.settings.has_meta_time_step:
            parts.append(state["episode"] / self.settings.history_size)
        return concat(parts)

    def _draw(self) -> Tensor:
        size = self.policy.actor.draw_size
        meaning = "fresh standard normal numbers, which pick the strategy as an episode begins"
        normal = self.graph.input("strategy", np.float32, [size], meaning)
        return one_hot(normal.argmax(), size) if self.settings.ensemble == "simple" else normal
