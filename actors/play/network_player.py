"""A policy at the table: it keeps each slot's history, and acts for all of them at once."""

from collections.abc import Callable

import numpy as np

from actors.play.history import Forgetting, make_history
from actors.play.log import Log
from actors.play.player import Player, Slots
from actors.policy import identification, ops
from actors.policy.distribution import Distribution, action_features
from actors.policy.encoders.base import Moment
from actors.policy.ops import Params
from actors.policy.policy import Policy
from protocols.arrays import Array, Doubles, Floats, Ints
from protocols.trajectory import Kind


class NetworkPlayer(Player):
    """A step enters the history when its seat next moves or ends, as its reward is known then."""

    def __init__(
        self,
        table: Slots,
        policy: Policy,
        params: Params,
        *,
        temperature: float = 1.0,
        forgetting: Forgetting | None = None,
    ) -> None:
        self.table, self.policy, self.params, self.temperature = table, policy, params, temperature
        self.settings, self.action_spec = policy.settings, policy.spec.seat.action
        self.watches = self.settings.needs_opponent_action
        self.obs = table.obs(policy.spec.seat)
        forgetting = forgetting or Forgetting(self.settings.history_size)
        self.history = make_history(policy, table.count, forgetting)
        self.log = Log(policy)
        self.latest = np.full(table.count, -1)  # the log's row of the history's latest step
        self.features = np.zeros((table.count, policy.feature_size), np.float32)  # of that step
        self.early_reward = np.zeros(table.count)  # paid before the episode's first turn
        self.last_reward = np.zeros(table.count)  # of the latest completed step
        self.draw = np.zeros((table.count, policy.actor.draw_size), np.float32)
        self.bonus_memory = np.zeros((table.count, len(policy.spec.classes)), np.float32)
        # Called with the slots and their latents [N, W] whenever they act.
        self.witness: Callable[[Ints, Floats], None] | None = None

    def sit(self, slots: Ints) -> None:
        self.history.clear(slots)
        self._begin_history(slots)

    def act(self, slots: Ints, rng: np.random.Generator) -> None:
        distribution = self.decide(slots, rng)
        action = distribution.sample(rng, self.temperature)
        self.commit(slots, action, distribution.log_prob(action))

    def decide(self, slots: Ints, rng: np.random.Generator) -> Distribution:
        """Take in what these slots see. `commit` must follow, with what they then do."""
        policy, params, history = self.policy, self.params, self.history
        clock, episode = history.clock[slots], history.episode[slots]
        if self.draw.size:
            starting = slots[clock == 0]
            self.draw[starting] = policy.actor.draw(rng, len(starting))
        obs, extras = self.obs.take(slots, 0), self._extras(slots, ended=False)
        legal = self.table.legal.take(slots, 0)[:, : self.action_spec.options]
        self._complete_steps(slots)
        self._make_room()
        self.latest[slots] = self.log.append(
            slots,
            episode=episode,
            clock=clock,
            obs=obs,
            extras=extras,
            legal=legal,
            lead=self.early_reward[slots] * (clock == 0),
        )
        history.clock[slots] = clock + 1
        if self.settings.needs_opponent_obs:
            self.log.entries.opponent_obs[self.latest[slots]] = self._opponent_obs(slots)

        inputs = features = policy.features(params, obs, extras)
        if policy.encoder:
            self.features[slots] = features
            now = Moment(features, episode, clock)
            latent = policy.encoder.read(params, history.state, slots, now)
            self._reflect(slots, latent)
            inputs = ops.concat([features, latent])
        return policy.distribution(params, inputs, extras[:, policy.hint_size :], legal)

    def commit(self, slots: Ints, action: Floats, log_prob: Floats) -> None:
        rows = np.s_[self.log.size - len(slots) : self.log.size]
        self.table.action[slots, : action.shape[1]] = self.log.entries.action[rows] = action
        self.table.log_prob[slots] = self.log.entries.behaviour_log_prob[rows] = log_prob

    def watch(self) -> None:
        slots = np.flatnonzero(self.history.clock)
        others = self.table.others[slots]
        waiting, place = np.nonzero(self.table.moved[others])
        action = self.table.action[others[waiting, place], 0]
        self.log.entries.opponent_action[self.latest[slots[waiting]], place] = action

    def finish(self, slots: Ints, scores: Doubles) -> None:
        history, table = self.history, self.table
        clock = history.clock[slots]
        obs, extras = self.obs.take(slots, 0), self._extras(slots, ended=True)
        self._complete_steps(slots)
        self._make_room()
        rows = self.log.append(
            slots,
            kind=Kind.TERMINATED + table.truncated[slots],
            episode=history.episode[slots],
            clock=clock,
            obs=obs,
            extras=extras,
            reward=self.early_reward[slots],
            lead=self.early_reward[slots] * (clock == 0),
        )
        if self.policy.encoder and history.size > 1:
            features = self.policy.features(self.params, obs, extras)
            history.add_endings(self.params, slots, self._entry(features, rows))
        history.close_episodes(slots, scores)
        self._begin_history(slots[history.episode[slots] == 0])

    def beliefs(self, latent: Floats) -> list[Floats]:
        return self.policy.beliefs(self.params, latent)

    def bonus(self, slots: Ints, latent: Floats) -> Floats:
        """[N] the identification bonus of the steps that `latent` chooses. Call it once a step."""
        labels = self.labels(slots)
        score = identification.scores(self.settings.bonus_type, self.beliefs(latent), labels)
        bonus, self.bonus_memory[slots] = identification.bonus(
            self.settings.bonus_mode, score=score, memory=self.bonus_memory[slots]
        )
        known = labels >= 0
        return np.asarray((bonus * known).sum(1) / np.maximum(known.sum(1), 1), np.float32)

    def labels(self, slots: Ints) -> Array:
        """[N, J] the other seats' classes, in the order in which the game shows them."""
        return self.table.labels[self.table.others[slots]]

    def _reflect(self, slots: Ints, latent: Floats) -> None:
        if self.witness:
            self.witness(slots, latent)

    def _begin_history(self, slots: Ints) -> None:
        self.latest[slots] = -1
        self.bonus_memory[slots] = identification.initial_memory(
            self.settings.bonus_type, self.settings.bonus_mode
        )

    def _complete_steps(self, slots: Ints) -> None:
        has_stepped = self.history.clock[slots] > 0
        self.early_reward[slots[~has_stepped]] = self.table.reward[slots[~has_stepped]]
        slots = slots[has_stepped]
        rows = self.latest[slots]
        self.log.entries.reward[rows] = self.last_reward[slots] = self.table.reward[slots]
        if self.policy.encoder and len(slots):
            entry = self._entry(self.features.take(slots, 0), rows)
            self.history.add_steps(self.params, slots, entry)

    def _entry(self, features: Floats, rows: Ints) -> Floats:
        return np.asarray(self.policy.entry(features, self.log.entries, rows, self.params))

    def _extras(self, slots: Ints, ended: bool) -> Floats:
        """[N, E] the hints that the settings ask for, then the ensemble's draw."""
        if not self.policy.hint_size:
            return self.draw.take(slots, 0)
        settings, clock = self.settings, self.history.clock[slots]
        hints: list[Array] = []
        if settings.all_has_all_time_steps:
            hints.append(clock / ((self.policy.spec.max_steps or 0) + 1))
            hints.append(self.history.episode[slots] / settings.history_size)
        if settings.all_has_rew_done:
            hints.append(self.table.reward[slots] * (clock > 0) / self.params["reward_scale"])
            hints.append(np.full(len(slots), ended))
        if settings.all_has_last_action:
            last = self.table.action[slots, : self.action_spec.size]
            hints.append(action_features(self.action_spec, last) * (clock > 0)[:, None])
        if settings.reward_change_gain:
            change = (self.table.reward[slots] - self.last_reward[slots]) * (clock > 1)
            gain = settings.reward_change_gain / self.params["reward_scale"]
            hints.append(np.tanh(gain * change))
        return np.column_stack([*hints, self.draw[slots]]).astype(np.float32)

    def _opponent_obs(self, slots: Ints) -> Floats:
        others = enumerate(self.policy.spec.others)
        return np.hstack([self.table.obs(seat)[self.table.others[slots, j]] for j, seat in others])

    def _make_room(self) -> None:
        """Only each slot's latest step is needed again."""
        if self.log.size > 4 * self.table.count:
            slots = np.flatnonzero(self.latest >= 0)
            self.log.keep(self.latest[slots])
            self.latest[slots] = np.arange(len(slots))
