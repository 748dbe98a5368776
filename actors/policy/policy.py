"""The policy: observation and history in; actions, a value and beliefs about opponents out.

observation -> features -+-> entry -> encoder -> latent -> beliefs
                         +-> [features, latent] -> actor, critic
"""

from collections.abc import Sequence

import numpy as np

from actors.policy import ops
from actors.policy.distribution import Distribution, action_features, one_hot
from actors.policy.encoders import Encoder, Sizes
from actors.policy.ensembles import make_actor
from actors.policy.layers import Layer, Linear, Mlp, initial_params
from actors.policy.ops import Params, Values
from protocols.arrays import Array, Floats, Ints
from protocols.messages import PolicySpec
from protocols.registries import ENCODERS, look_up
from protocols.trajectory import Entries, Kind

# These travel with the weights, untrained. The last is the mean and spread of a step's reward.
STATISTICS = ("obs_mean", "obs_scale", "reward_scale", "reward_moments")
BUFFERS = "buffers."  # begins the names of a user's network's own
NORMALISED_LIMIT = 10.0


def is_untrained(name: str) -> bool:
    return name in STATISTICS or name.startswith(BUFFERS)


class Policy:
    def __init__(self, spec: PolicySpec) -> None:
        self.spec = spec
        self.settings = settings = spec.settings
        observation, action = spec.seat.observation, spec.seat.action
        self.action_size = outputs = action.options + action.reals

        self.torso = None
        if observation.images or settings.network:
            from actors.policy.torso import Torso

            self.torso = Torso(observation, settings.network)
        self.frozen = self.torso.frozen if self.torso else frozenset()
        self.hint_size = (
            2 * settings.all_has_all_time_steps
            + 2 * settings.all_has_rew_done
            + outputs * settings.all_has_last_action
            + (settings.reward_change_gain > 0)
        )
        self.feature_size = (self.torso.size if self.torso else observation.floats) + self.hint_size
        self.opponent_obs_size = sum(seat.observation.floats for seat in spec.others)
        self.opponent_options = [seat.action.options for seat in spec.others]

        entry_size = (
            (self.feature_size if settings.self_obs_mode else self.opponent_obs_size)
            + (outputs if settings.self_action_mode else sum(self.opponent_options))
            + 2 * settings.has_rew_done
            + settings.has_meta_time_step
        )
        self.encoder = None
        if settings.encoder != "none":
            kind = look_up(ENCODERS, settings.encoder, Encoder)
            self.encoder = kind(settings, Sizes(entry_size, self.feature_size, outputs))
        self.state_size = self.encoder.state_size if self.encoder else 0
        latent_size = self.encoder.latent_size if self.encoder else 0
        self.input_size = inputs = self.feature_size + latent_size

        self.actor = make_actor(settings, inputs, outputs)
        self.critic = Mlp("critic", [inputs + self.actor.draw_size, *settings.hidden, 1], 1)

        self.identifier = None
        if spec.classes:
            self.identifier = Linear("identifier", latent_size, sum(spec.classes), 0.1)

    def initial(self, rng: np.random.Generator, more: Sequence[Layer] = ()) -> dict[str, Floats]:
        """`more` are the layers that only training uses."""
        own = [self.torso, self.encoder, self.actor, self.critic, self.identifier]
        params = initial_params([*own, *more], rng)
        floats, reals = self.spec.seat.observation.floats, self.spec.seat.action.reals
        if self.encoder and self.encoder.standardises_rewards:
            params["reward_moments"] = np.array([0, 1], np.float32)
        return params | {
            "log_std": np.full(reals, -0.5, np.float32),
            "obs_mean": np.zeros(floats, np.float32),
            "obs_scale": np.ones(floats, np.float32),
            "reward_scale": np.ones(1, np.float32),
        }

    def floats(self, params: Params, obs: Array) -> Values:
        """[N, F] the observations' floats, normalised."""
        floats = ops.like(params["obs_mean"], self.spec.seat.observation.split(obs)[0])
        if not self.spec.seat.observation.unscaled:
            return floats
        normalised = (floats - params["obs_mean"]) / params["obs_scale"]
        return normalised.clip(-NORMALISED_LIMIT, NORMALISED_LIMIT)

    def features(self, params: Params, obs: Array, extras: Floats) -> Values:
        """[N, feature_size] from observations [N, O] and their extras."""
        features = self.floats(params, obs)
        if self.torso:
            features = self.torso(params, features, self.spec.seat.observation.split(obs)[1])
        if self.hint_size:
            features = ops.concat([features, ops.like(features, extras[:, : self.hint_size])])
        return features

    def entry(self, features: Values, entries: Entries, rows: Ints, statistics: Params) -> Values:
        """The encoder's input for `rows` of `entries`, whose features are given."""
        settings, ending = self.settings, entries.kind.take(rows) >= Kind.TERMINATED
        notes: list[Array] = [] if settings.self_obs_mode else [entries.opponent_obs.take(rows, 0)]
        if settings.self_action_mode:
            action = action_features(self.spec.seat.action, entries.action.take(rows, 0))
            notes.append(action * ~ending[:, None])
        else:
            seen = entries.opponent_action.take(rows, 0)
            notes += [one_hot(seen[:, j], size) for j, size in enumerate(self.opponent_options)]
        if settings.has_rew_done:
            mean, spread = statistics.get("reward_moments", (0, statistics["reward_scale"][0]))
            reward = (entries.reward.take(rows) - mean * ~ending) / spread
            notes += [reward.clip(-NORMALISED_LIMIT, NORMALISED_LIMIT)[:, None], ending[:, None]]
        if settings.has_meta_time_step:
            notes.append(entries.episode.take(rows)[:, None] / settings.history_size)
        noted = ops.like(features, np.concatenate(notes, axis=1, dtype=np.float32))
        return ops.concat([features, noted]) if settings.self_obs_mode else noted

    def distribution(
        self, params: Params, inputs: Values, draw: Values, legal: Values
    ) -> Distribution:
        """`inputs` are features and latent, side by side."""
        outputs = self.actor(params, inputs, draw)
        return Distribution(self.spec.seat.action, outputs, params["log_std"], legal)

    def value(self, params: Params, inputs: Values, draw: Values) -> Values:
        """[N] in units of the reward scale."""
        return self.critic(params, ops.concat([inputs, draw]))[:, 0]

    def beliefs(self, params: Params, latent: Values) -> list[Values]:
        """For each other seat, log-probabilities [N, K] over its training opponents."""
        if not self.identifier:
            return []
        return split_log_softmax(self.identifier(params, latent), self.spec.classes)


def split_log_softmax(logits: Values, sizes: Sequence[int]) -> list[Values]:
    return [ops.log_softmax(part) if part.shape[1] else part for part in ops.split(logits, sizes)]
