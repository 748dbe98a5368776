"""What a gradient step learns from, and what the current weights make of it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from actors.policy import ops
from actors.policy.distribution import Distribution
from actors.policy.encoders.base import LaidOutEncoder
from actors.policy.fused import choices
from actors.policy.fused.tape import Traced
from actors.policy.ops import Params, Values
from actors.policy.policy import Policy
from learner.algorithms.schedules import Schedule
from learner.algorithms.sharing import Mean, mean_alone
from learner.algorithms.transitions import Transitions
from protocols.arrays import Array, Bools, Bytes, Floats, Ints
from protocols.trajectory import Trajectory

T = TypeVar("T")


@dataclass(frozen=True)
class Minibatch:
    trajectory: Trajectory  # whole columns, N rows in all
    steps: Transitions  # the Q steps among them, and the V rows that need a value
    schedule: Schedule
    statistics: Mapping[str, Floats]  # the policy's, on the host
    # Over the first axis, and over the other threads' parts too. Not for values with gradients.
    mean: Mean = mean_alone
    # Only on a GPU, where staging.py fills them in.
    origin: Ints | None = None  # [N] the rows in the update's data, if it is cut from that
    ahead: Mapping[int, Any] = field(default_factory=dict)  # by the id of their owner

    def arrays(self, owner: object, make: Callable[["Minibatch"], T]) -> T:
        """What `make` computes on the host for `owner`. If that was done ahead, it has tensors."""
        return self.ahead[id(owner)] if self.ahead else make(self)

    def sources(self, rows: Ints) -> Ints:
        """Where `Outputs` finds the observations of `rows`."""
        return rows if self.origin is None else self.origin[rows]

    def variance(self, values: Values) -> Values:
        return self.mean(ops.square(values - self.mean(values)))

    @property
    def reward_scale(self) -> float:
        return float(self.statistics["reward_scale"][0])


class Sights(NamedTuple):
    """Observations, as they lie on a GPU."""

    floats: Floats  # [N, F] normalised
    images: list[Bytes]
    hints: Floats  # [N, hint size]


def sights(policy: Policy, data: Trajectory, statistics: Mapping[str, Floats]) -> Sights:
    obs, hints = data.entries.obs, data.entries.extras[:, : policy.hint_size]
    return Sights(policy.floats(statistics, obs), policy.spec.seat.observation.split(obs)[1], hints)


class Links(NamedTuple):
    """[Q] each, as in `Transitions`."""

    following: Values
    discount: Values
    carried: Values  # the discount, where the next step is what follows
    behaviour_log_prob: Values


class Given(NamedTuple):
    """What `Outputs` needs of a minibatch."""

    seen: Ints  # the sources of all N rows if there is an encoder, or else of the V
    valued: Ints  # [V]
    step: Ints  # [Q]
    reward: Floats  # [Q]
    draw: Floats  # [V, D] of the ensemble
    legal: Bools  # [V, L]
    action: Floats  # [V, A]
    behaviour_log_prob: Floats  # [V]
    world: Floats | None  # [V, any] for a central critic
    notes: Floats | None  # [N, any] the entries, but for the seat's own features
    layout: Any  # the encoder's
    sights: Sights | None  # on a GPU
    links: Links | None  # the same


def given(policy: Policy, batch: Minibatch, seen: Sights | None = None) -> Given:
    entries, steps = batch.trajectory.entries, batch.steps
    rows, notes, layout, links = steps.valued, None, None, None
    if policy.encoder:
        rows, nothing = np.arange(len(entries)), np.empty((len(entries), 0), np.float32)
        notes = policy.entry(nothing, entries, rows, batch.statistics)
    if isinstance(policy.encoder, LaidOutEncoder):
        layout = policy.encoder.lay_out(_with_state(policy, batch.trajectory), steps.valued)
    if seen:
        carried, acted = steps.discount * ~steps.truncated, entries.behaviour_log_prob[steps.rows]
        links = Links(steps.following, steps.discount, carried, acted)
    return Given(
        seen=batch.sources(rows),
        valued=steps.valued,
        step=steps.step,
        reward=steps.reward,
        draw=entries.extras.take(steps.valued, 0)[:, policy.hint_size :],
        legal=entries.legal.take(steps.valued, 0),
        action=entries.action.take(steps.valued, 0),
        behaviour_log_prob=entries.behaviour_log_prob.take(steps.valued),
        world=entries.world.take(steps.valued, 0) if policy.critic_world else None,
        notes=notes,
        layout=layout,
        sights=seen,
        links=links,
    )


def _with_state(policy: Policy, trajectory: Trajectory) -> Trajectory:
    """Whole trials begin with empty histories, and send none."""
    if trajectory.state.size:
        return trajectory
    empty = np.zeros((len(trajectory.lengths), policy.state_size), np.float32)
    return replace(trajectory, state=empty)


class Outputs:
    """The policy's sequence form. The history is computed anew, so gradients reach the encoder."""

    def __init__(self, policy: Policy, params: Params, batch: Minibatch) -> None:
        self._policy, self._params, self._entries = policy, params, batch.trajectory.entries
        self.given = own = batch.arrays(policy, partial(given, policy))
        self.inputs: Values  # [V, features + latent]
        self.latent: Values  # [V, W]
        self.features: Values | None = None  # [N, F] of every row, if there is an encoder
        self.shared: dict[str, Values] = {}  # what a loss term leaves for a reward term
        features = self.features_at(own.seen)
        if encoder := policy.encoder:
            self.features, entry = features, ops.like(features, own.notes)
            if policy.settings.self_obs_mode:
                entry = ops.concat([features, entry])
            if isinstance(encoder, LaidOutEncoder):
                self.latent = encoder.follow(params, entry, features, own.layout)
            else:
                trajectory, rows = _with_state(policy, batch.trajectory), batch.steps.valued
                self.latent = encoder.unroll(params, entry, features, trajectory, rows)
            self.inputs = ops.concat([ops.take(features, own.valued), self.latent])
        else:
            self.inputs, self.latent = features, features[:, :0]
        self.draw, self.legal, self.action = map(self.tensor, (own.draw, own.legal, own.action))
        self.actor = policy.actor(params, self.inputs, self.draw)  # [V, L + reals] its outputs
        if not (ops.on_host(self.actor) or policy.settings.greedy_values):
            # Now, since the order in which torch is told of them decides its rounding.
            _ = self.log_prob

    def floats_at(self, sources: Ints) -> Values:
        """As `Policy.floats`, for `Minibatch.sources`."""
        if seen := self.given.sights:
            return ops.take(seen.floats, sources)
        return self._policy.floats(self._params, self._entries.obs.take(sources, 0))

    def features_at(self, sources: Ints) -> Values:
        """The same for `Policy.features`."""
        policy, params, entries = self._policy, self._params, self._entries
        if not (seen := self.given.sights):
            obs, extras = entries.obs, entries.extras
            if len(sources) < len(obs):
                obs, extras = obs.take(sources, 0), extras.take(sources, 0)
            return policy.features(params, obs, extras)
        features = self.floats_at(sources)
        if policy.torso:
            features = policy.torso(params, features, [ops.take(x, sources) for x in seen.images])
        if policy.hint_size:
            features = ops.concat([features, ops.take(seen.hints, sources)])
        return features

    @cached_property
    def distribution(self) -> Distribution:
        """Not on the fused tape."""
        spec = self._policy.spec.seat.action
        return Distribution(spec, self.actor, self._params["log_std"], self.legal)

    @cached_property
    def log_prob(self) -> Values:
        """[V] of the action taken."""
        is_traced = isinstance(self.actor, Traced)
        return self.judged[0] if is_traced else self.distribution.log_prob(self.action)

    def breadth(self) -> Values:
        """[V] as `Distribution`'s."""
        return self.judged[2] if isinstance(self.actor, Traced) else self.distribution.breadth()

    @cached_property
    def judged(self) -> Traced:
        """[3, V] on the fused tape: the log-probability, the entropy and the breadth."""
        spec, log_std = self._policy.spec.seat.action, self._params["log_std"]
        return choices.judge(spec, self.actor, log_std, self.legal, self.action)

    def values(self) -> Values:
        """[V] the critic's."""
        world = self.given.world
        return ops.single(self._policy.value(self._params, self.inputs, self.draw, world))

    def tensor(self, array: Array) -> Values:
        """`array` on the learner's device."""
        return ops.like(self.inputs, array)

    def at_steps(self, values: Values) -> Values:
        """[Q, ...] of values [V, ...]."""
        step = self.given.step
        return values if len(values) == len(step) else ops.take(values, step)

    @cached_property
    def step_inputs(self) -> Values:
        """[Q, features + latent]"""
        return self.at_steps(self.inputs)
