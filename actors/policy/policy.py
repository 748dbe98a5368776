"""The policy: observation and history in; actions, a value and beliefs about opponents out.

observation -> features -+-> entry -> encoder -> latent -> beliefs
                         +-> [features, latent] -> actor, critic
"""

from collections.abc import Sequence

import numpy as np

from actors.policy import inputs, ops
from actors.policy.distribution import Distribution
from actors.policy.encoders import Encoder, Sizes
from actors.policy.ensembles import make_actor
from actors.policy.fused.choices import sizes
from actors.policy.fused.weights import Packed
from actors.policy.greedy import epsilon_greedy
from actors.policy.layers import Layer, Linear, Mlp, initial_params
from actors.policy.ops import Params, Values
from protocols.arrays import Array, Floats, Ints, expect
from protocols.messages import PolicySpec
from protocols.registries import ENCODERS, look_up
from protocols.trajectory import Entries

# These travel with the weights, untrained. The last is the mean and spread of a step's reward.
STATISTICS = (
    *("epsilon", "obs_mean", "obs_scale", "world_mean", "world_scale"),
    *("reward_scale", "reward_moments"),
)
BUFFERS = "buffers."  # begins the names of a user's network's own
NO_MOMENTS = np.zeros(0, np.float32)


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
        self.opponent_options = tuple(seat.action.options for seat in spec.others)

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
        self.input_size = self.feature_size + latent_size
        self.fused = settings.fused and not self.torso

        self.actor = make_actor(settings, self.input_size, outputs)
        self.critic_world = 0 if settings.greedy_values else spec.world  # Then a mixer reads it.
        judged = self.input_size + self.actor.draw_size + self.critic_world
        self.critic = Mlp("critic", [judged, *settings.hidden, 1], 1)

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
        if self.settings.greedy_values:
            params["epsilon"] = np.ones(1, np.float32)
        if world := self.spec.world:
            params["world_mean"] = np.zeros(world, np.float32)
            params["world_scale"] = np.ones(world, np.float32)
        return params | {
            "log_std": np.full(reals, -0.5, np.float32),
            "obs_mean": np.zeros(floats, np.float32),
            "obs_scale": np.ones(floats, np.float32),
            "reward_scale": np.ones(1, np.float32),
        }

    def for_acting(self, arrays: Params) -> Params:
        seat = self.spec.seat  # Compiled loops take their lengths from these.
        for name in ("obs_mean", "obs_scale"):
            expect(name, arrays[name], (seat.observation.floats,), None)
        expect("log_std", arrays["log_std"], (seat.action.reals,), None)
        return Packed(arrays) if self.fused and not isinstance(arrays, Packed) else arrays

    def floats(self, params: Params, obs: Array) -> Values:
        """[N, F] the observations' floats, normalised."""
        floats = ops.like(params["obs_mean"], self.spec.seat.observation.split(obs)[0])
        if not self.spec.seat.observation.unscaled:
            return floats
        return _normalised(floats, params["obs_mean"], params["obs_scale"])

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
        settings, spec, moments = self.settings, self.spec.seat.action, NO_MOMENTS
        action, choices, width = entries.action, spec.choices, self.action_size
        if not settings.self_action_mode:
            entries, rows = entries.take(rows), np.arange(len(rows))
            action, choices = entries.opponent_action.astype(np.float32), self.opponent_options
            width = sum(choices)
        if settings.has_rew_done:
            moments = statistics.get("reward_moments", NO_MOMENTS)
            if not len(moments):
                moments = np.array([0, statistics["reward_scale"][0]], np.float32)
        notes = np.zeros((len(rows), width + len(moments) + settings.has_meta_time_step), "f")
        inputs.note(rows, entries.kind, action, entries.reward, sizes(choices), moments, notes)
        if settings.has_meta_time_step:
            notes[:, -1] = entries.episode.take(rows) / settings.history_size
        seen = features if settings.self_obs_mode else ops.like(features, entries.opponent_obs)
        return ops.concat([seen, ops.like(features, notes)])

    def distribution(
        self, params: Params, seen: Values, draw: Values, legal: Values
    ) -> Distribution:
        """`seen` are features and latent, side by side."""
        outputs = self.outputs(params, seen, draw, legal)
        return Distribution(self.spec.seat.action, outputs, params["log_std"], legal)

    def outputs(
        self,
        params: Params,
        seen: Values,
        draw: Values,
        legal: Values,
        epsilon: Floats | None = None,
    ) -> Values:
        """[N, L + reals] logits, then means. Only training explores, with `epsilon` [N]."""
        outputs = self.actor(params, seen, draw)
        if not self.settings.greedy_values:
            return outputs
        epsilon = np.zeros(len(seen), np.float32) if epsilon is None else epsilon
        return epsilon_greedy(self.spec.seat.action, outputs, np.ascontiguousarray(legal), epsilon)

    def value(
        self, params: Params, seen: Values, draw: Values, world: Floats | None = None
    ) -> Values:
        """[N] in units of the reward scale. A central critic needs the `world` [N, any]."""
        parts = [seen, draw]
        if self.critic_world:
            parts.append(self.world(params, world))
        return self.critic(params, ops.concat(parts)).reshape(-1)

    def world(self, params: Params, world: Floats | None) -> Values:
        """Normalised. No actor calls this."""
        assert world is not None
        mean = params["world_mean"]
        return _normalised(ops.like(mean, world), mean, params["world_scale"])

    def beliefs(self, params: Params, latent: Values) -> list[Values]:
        """For each other seat, log-probabilities [N, K] over its training opponents."""
        if not self.identifier:
            return []
        return split_log_softmax(self.identifier(params, latent), self.spec.classes)


def _normalised(floats: Values, mean: Values, scale: Values) -> Values:
    if not isinstance(floats, np.ndarray):
        return ((floats - mean) / scale).clip(-float(inputs.LIMIT), float(inputs.LIMIT))
    out = np.empty(floats.shape, np.float32)
    inputs.normalise(np.ascontiguousarray(floats), mean, scale, out)
    return out


def split_log_softmax(logits: Values, counts: Sequence[int]) -> list[Values]:
    return [ops.log_softmax(part) if part.shape[1] else part for part in ops.split(logits, counts)]
