"""The policy: observation and history in; actions, a value and beliefs about opponents out.

observation -> features -+-> entry -> encoder -> latent -> beliefs
                         +-> [features, latent] -> actor, critic
"""

from collections.abc import Callable, Sequence

import numpy as np

from sparring.actors.policy import ops
from sparring.actors.policy.constants import NORMALISED_LIMIT
from sparring.actors.policy.distribution import Distribution
from sparring.actors.policy.encoders import Encoder, Sizes
from sparring.actors.policy.ensembles import (
    ActorNetwork,
    ImplicitEnsemble,
    SimpleEnsemble,
    SingleNetwork,
)
from sparring.actors.policy.fused import inputs as fused_inputs
from sparring.actors.policy.fused.action_distribution import as_int_array, epsilon_greedy
from sparring.actors.policy.fused.weights import FlatWeights
from sparring.actors.policy.layers import Layer, Linear, Mlp, initial_params
from sparring.actors.policy.ops import Params, Values
from sparring.actors.policy.population import Population
from sparring.actors.policy.scored_options import ScoredOptions
from sparring.protocols.arrays import Array, Floats, Ints, expect
from sparring.protocols.messages import PolicySpec
from sparring.protocols.registries import ENCODERS
from sparring.protocols.trajectory import Entries
from sparring.protocols.user_code import look_up

NO_MOMENTS = np.zeros(0, np.float32)
ACTOR_NETWORKS: dict[str, Callable[[PolicySpec, int, int], ActorNetwork]] = {
    "single": SingleNetwork,
    "simple": SimpleEnsemble,
    "implicit": ImplicitEnsemble,
    "population": Population,
}


class Policy:
    """The networks of one policy. It holds no weights: each method is given them as `params`.

    The `inputs` [N, input_size] of actor and critic are the features and the latent, side by side.
    A `strategy` [N, any] says which member of an ensemble plays.
    """

    def __init__(self, spec: PolicySpec) -> None:
        self.spec = spec
        self.settings = settings = spec.settings
        observation, action = spec.seat.observation, spec.seat.action
        self.action_size = action.options + action.reals

        self.torso = None
        if observation.images or settings.network:
            from sparring.actors.policy.torso import Torso  # Only this needs torch.

            self.torso = Torso(observation, settings)
        self.frozen = self.torso.frozen if self.torso else frozenset()
        # The settings may append clocks and the last step's action and reward to the features.
        self.hint_size = (
            2 * settings.all_has_all_time_steps
            + 2 * settings.all_has_rew_done
            + self.action_size * settings.all_has_last_action
            + (settings.reward_change_gain > 0)
        )
        self.extra_feature_size = self.hint_size + len(spec.flagged_seats)
        obs_feature_size = self.torso.size if self.torso else observation.floats
        self.feature_size = obs_feature_size + self.extra_feature_size
        self.opponent_obs_size = sum(seat.observation.floats for seat in spec.others)
        self.opponent_options = tuple(seat.action.options for seat in spec.others)

        entry_size = (
            (self.feature_size if settings.self_obs_mode else self.opponent_obs_size)
            + (self.action_size if settings.self_action_mode else sum(self.opponent_options))
            + 2 * settings.has_rew_done
            + settings.has_meta_time_step
        )
        self.encoder = None
        if settings.encoder != "none":
            encoder_class = look_up(ENCODERS, settings.encoder, Encoder)
            sizes = Sizes(
                entry_size, self.feature_size, self.action_size, action.choices, spec.variables
            )
            self.encoder = encoder_class(settings, sizes)
        self.state_size = self.encoder.state_size if self.encoder else 0
        latent_size = self.encoder.latent_size if self.encoder else 0
        self.input_size = self.feature_size + latent_size
        self.fused = settings.fused and not self.torso

        weights = self.encoder.score_weights if self.encoder else ()
        outputs = self.action_size + len(weights)
        self.actor = ACTOR_NETWORKS[settings.ensemble](spec, self.input_size, outputs)
        if weights:
            self.actor = ScoredOptions(self.actor, action.options, weights)
        # In Q-learning the global state goes to the mixer, and not to the critic.
        self.critic_global_state_size = 0 if settings.greedy_values else spec.world
        critic_size = self.input_size + self.actor.strategy_size + self.critic_global_state_size
        self.critic = Mlp("critic", [critic_size, *settings.hidden, 1], head_gain=1)

        self.identifier = None
        if spec.classes:
            self.identifier = Linear("identifier", latent_size, sum(spec.classes), gain=0.1)

    def initial(
        self, rng: np.random.Generator, training_layers: Sequence[Layer] = ()
    ) -> dict[str, Floats]:
        """Return the initial weights and statistics, with those of the `training_layers`."""
        layers = [self.torso, self.encoder, self.actor, self.critic, self.identifier]
        params = initial_params([*layers, *training_layers], rng)
        floats, reals = self.spec.seat.observation.floats, self.spec.seat.action.reals
        if self.encoder and self.encoder.standardises_rewards:
            params["reward_moments"] = np.array([0, 1], np.float32)
        if self.settings.greedy_values:
            params["epsilon"] = np.ones(1, np.float32)
        if global_state_size := self.spec.world:
            params["world_mean"] = np.zeros(global_state_size, np.float32)
            params["world_scale"] = np.ones(global_state_size, np.float32)
        return params | {
            "log_std": np.full(reals, -0.5, np.float32),
            "obs_mean": np.zeros(floats, np.float32),
            "obs_scale": np.ones(floats, np.float32),
            "reward_scale": np.ones(1, np.float32),
        }

    def prepare_for_acting(self, arrays: Params) -> Params:
        """Return `arrays` in the form in which this policy acts fastest."""
        # Compiled loops take their lengths from these arrays, and check no bounds.
        seat = self.spec.seat
        for name in ("obs_mean", "obs_scale"):
            expect(name, arrays[name], (seat.observation.floats,), None)
        expect("log_std", arrays["log_std"], (seat.action.reals,), None)
        return FlatWeights(arrays) if self.fused and not isinstance(arrays, FlatWeights) else arrays

    def normalise_obs(self, params: Params, obs: Array) -> Values:
        """Return the normalised floats [N, F] of the observations [N, O], without their images."""
        floats = ops.like(params["obs_mean"], self.spec.seat.observation.split(obs)[0])
        if not self.spec.seat.observation.unscaled:
            return floats
        return normalise(floats, params["obs_mean"], params["obs_scale"])

    def normalise_global_state(self, params: Params, global_state: Floats | None) -> Values:
        """Return the normalised global state [N, any], which only critics and mixers read."""
        assert global_state is not None
        mean = params["world_mean"]
        return normalise(ops.like(mean, global_state), mean, params["world_scale"])

    def features(self, params: Params, obs: Array, extras: Floats) -> Values:
        """Return the features [N, feature_size] of observations [N, O] and their extras [N, E]."""
        features = self.normalise_obs(params, obs)
        if self.torso:
            features = self.torso(params, features, self.spec.seat.observation.split(obs)[1])
        if size := self.extra_feature_size:
            features = ops.concat([features, ops.like(features, extras[:, :size])])
        return features

    def entry(self, features: Values, entries: Entries, rows: Ints, statistics: Params) -> Values:
        """Return the encoder's input [N, any] for `rows` [N] of `entries`, given their features."""
        settings, moments = self.settings, NO_MOMENTS
        action, choices, width = entries.action, self.spec.seat.action.choices, self.action_size
        if not settings.self_action_mode:
            entries, rows = entries.take(rows), np.arange(len(rows))
            action, choices = entries.opponent_action.astype(np.float32), self.opponent_options
            width = sum(choices)
        if settings.has_rew_done:
            moments = reward_moments(statistics)
        rest = np.zeros((len(rows), width + len(moments) + settings.has_meta_time_step), np.float32)
        fused_inputs.write_actions_and_rewards(
            rows, entries.kind, action, entries.reward, as_int_array(choices), moments, rest
        )
        if settings.has_meta_time_step:
            rest[:, -1] = entries.episode.take(rows) / settings.history_size
        obs = features if settings.self_obs_mode else ops.like(features, entries.opponent_obs)
        return ops.concat([obs, ops.like(features, rest)])

    def distribution(
        self, params: Params, inputs: Values, strategy: Values, legal: Values
    ) -> Distribution:
        """Return the distribution over actions, given the mask `legal` [N, L]."""
        outputs = self.outputs(params, inputs, strategy, legal)
        return Distribution(self.spec.seat.action, outputs, params["log_std"], legal)

    def outputs(
        self,
        params: Params,
        inputs: Values,
        strategy: Values,
        legal: Values,
        epsilon: Floats | None = None,
    ) -> Values:
        """Return the logits and then the means [N, L + R].

        A Q-learning policy's logits are those of ε-greedy play. `epsilon` [N] defaults to 0.
        """
        outputs = self.actor(params, inputs, strategy)
        if not self.settings.greedy_values:
            return outputs
        epsilon = np.zeros(len(inputs), np.float32) if epsilon is None else epsilon
        return epsilon_greedy(self.spec.seat.action, outputs, np.ascontiguousarray(legal), epsilon)

    def value(
        self, params: Params, inputs: Values, strategy: Values, global_state: Floats | None = None
    ) -> Values:
        """Return the values [N], in units of the reward scale.

        A central critic needs the `global_state` [N, any].
        """
        parts = [inputs, strategy]
        if self.critic_global_state_size:
            parts.append(self.normalise_global_state(params, global_state))
        return self.critic(params, ops.concat(parts)).reshape(-1)

    def beliefs(self, params: Params, latent: Values) -> list[Values]:
        """Return, for each other seat, log-probabilities [N, K] over its training opponents."""
        if not self.identifier:
            return []
        return split_log_softmax(self.identifier(params, latent), self.spec.classes)


def normalise(floats: Values, mean: Values, scale: Values) -> Values:
    """Return (floats - mean) / scale, clipped."""
    if not isinstance(floats, np.ndarray):
        return ((floats - mean) / scale).clip(-NORMALISED_LIMIT, NORMALISED_LIMIT)
    out = np.empty(floats.shape, np.float32)
    fused_inputs.normalise(np.ascontiguousarray(floats), mean, scale, out)
    return out


def reward_moments(statistics: Params) -> Floats:
    """Return the mean and the scale [2] by which an entry's reward is normalised."""
    moments: Floats | None = statistics.get("reward_moments")
    return np.array([0, statistics["reward_scale"][0]], np.float32) if moments is None else moments


def split_log_softmax(logits: Values, sizes: Sequence[int]) -> list[Values]:
    """Split logits [N, any] into parts of the given sizes, and take the log-softmax of each."""
    return [ops.log_softmax(part) if part.shape[1] else part for part in ops.split(logits, sizes)]
