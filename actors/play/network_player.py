"""A policy at the table: it keeps each slot's history, and acts for all of them at once."""

from collections.abc import Callable, Mapping

import numpy as np

from actors.play import log
from actors.play.history import Forgetting, SelectiveHistory, make_history
from actors.play.player import Player, Slots
from actors.policy import identification
from actors.policy.distribution import Distribution, action_features
from actors.policy.encoders.base import Moment
from actors.policy.fused import choices
from actors.policy.ops import Params
from actors.policy.policy import Policy
from protocols.arrays import Array, Bools, Doubles, Floats, Ints
from protocols.trajectory import NAMES, TERMINATED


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
        self.log = log.Log(policy)
        self.latest = np.full(table.count, -1)  # the log's row of the history's latest step
        width = policy.feature_size if policy.encoder else 0
        self.features = np.zeros((table.count, width), np.float32)  # of that step
        self.early_reward = np.zeros(table.count)  # paid before the episode's first turn
        self.last_reward = np.zeros(table.count)  # of the latest completed step
        self.draw = np.zeros((table.count, policy.actor.draw_size), np.float32)
        self.bonus_memory = np.zeros((table.count, len(policy.spec.classes)), np.float32)
        # Called with the slots and their latents [N, W] whenever they act.
        self.witness: Callable[[Ints, Floats], None] | None = None

    @property
    def params(self) -> Params:
        return self._params

    @params.setter
    def params(self, arrays: Params) -> None:
        self._params = self.policy.for_acting(arrays)

    def sit(self, slots: Ints) -> None:
        self.history.clear(slots)
        self._begin_history(slots)

    def act(self, slots: Ints, rng: np.random.Generator) -> None:
        self.commit(slots, *self._choose(slots, self._take_in(slots, rng), rng))

    def decide(self, slots: Ints, rng: np.random.Generator) -> Distribution:
        """Take in what these slots see. `commit` must follow, with what they then do."""
        return self.policy.distribution(self.params, *self._take_in(slots, rng))

    def commit(self, slots: Ints, action: Floats, log_prob: Floats) -> None:
        table, entries = self.table, self.log.entries
        chosen = np.ascontiguousarray(action, np.float32), np.asarray(log_prob, np.float32)
        shown, logged = (table.action, table.log_prob), (entries.action, entries.behaviour_log_prob)
        log.commit(slots, self.log.size - len(slots), chosen, shown, logged)

    def watch(self) -> None:
        slots = np.flatnonzero(self.history.clock)
        others = self.table.others[slots]
        waiting, place = np.nonzero(self.table.moved[others])
        action = self.table.action[others[waiting, place], 0]
        self.log.entries.opponent_action[self.latest[slots[waiting]], place] = action

    def finish(self, slots: Ints, scores: Doubles) -> None:
        history, rows = self.history, self._add_entries(slots, ended=True)
        entries = self.log.entries
        entries.kind[rows] = self.table.truncated.take(slots) + TERMINATED
        entries.reward[rows] = self.early_reward.take(slots)
        if self.policy.encoder and history.size > 1:
            features = self.policy.features(self.params, entries.obs[rows], entries.extras[rows])
            entry = self._entry(features, np.arange(rows.start, rows.stop))
            history.add_endings(self.params, slots, entry)
        if history.size > 1:
            history.close_episodes(slots, scores)
            slots = slots[history.episode.take(slots) == 0]
        else:
            history.clear(slots)
        self._begin_history(slots)

    def state(self, slots: Ints) -> dict[str, Array] | None:
        if isinstance(self.history, SelectiveHistory):
            return None
        self._make_room(spare=0)
        logged = zip(("slot", *NAMES), (self.log.slot, *self.log.entries.arrays), strict=True)
        rows = {f"log.{name}": x[: self.log.size].copy() for name, x in logged if x.size}
        return rows | {name: x.take(slots, 0) for name, x in self._memories().items() if x.size}

    def load(self, slots: Ints, state: Mapping[str, Array]) -> None:
        rows = self.log.extend(len(state.get("log.slot", ())))
        for name, array in zip(
            ("slot", *NAMES), (self.log.slot, *self.log.entries.arrays), strict=True
        ):
            array[rows] = state.get(f"log.{name}", 0)
        for name, array in self._memories().items():
            if name in state:
                array[slots] = state[name]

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

    def _epsilon(self, slots: Ints) -> Floats | None:
        return None

    def _reflect(self, slots: Ints, latent: Floats) -> None:
        if self.witness:
            self.witness(slots, latent)

    def _choose(
        self, slots: Ints, given: tuple[Floats, Floats, Bools], rng: np.random.Generator
    ) -> tuple[Floats, Floats]:
        """Actions and their log-probabilities, given what `_take_in` returns."""
        spec, params, legal = self.action_spec, self.params, given[2]
        outputs = self.policy.outputs(params, *given, self._epsilon(slots))
        if self.policy.fused and self.temperature == 1:
            return choices.sample(spec, outputs, params["log_std"], legal, rng)
        distribution = Distribution(spec, outputs, params["log_std"], legal)
        action = distribution.sample(rng, self.temperature)
        return action, distribution.log_prob(action)

    def _memories(self) -> dict[str, Array]:
        """Each has a row for each slot."""
        own = "latest", "features", "early_reward", "last_reward", "draw", "bonus_memory"
        history = {name: getattr(self.history, name) for name in ("state", "episode", "clock")}
        return {name: getattr(self, name) for name in own} | history

    def _take_in(self, slots: Ints, rng: np.random.Generator) -> tuple[Floats, Floats, Bools]:
        """The actor's inputs, the ensemble's draw and the mask."""
        policy, params, history = self.policy, self.params, self.history
        if self.draw.size:
            starting = slots[history.clock[slots] == 0]
            self.draw[starting] = policy.actor.draw(rng, len(starting))
        rows, entries = self._add_entries(slots, ended=False), self.log.entries
        log.open_steps(
            slots, rows.start, history.clock, self.latest, self.table.legal, entries.legal
        )
        if entries.opponent_obs.size:
            entries.opponent_obs[rows] = self._opponent_obs(slots)

        extras = entries.extras[rows]
        seen = features = policy.features(params, entries.obs[rows], extras)
        if policy.encoder:
            self.features[slots] = features
            now = Moment(features, entries.episode[rows], entries.clock[rows])
            latent = policy.encoder.read(params, history.state, slots, now)
            self._reflect(slots, latent)
            seen = np.concatenate([features, latent], 1)
        return seen, extras[:, policy.hint_size :], entries.legal[rows]

    def _add_entries(self, slots: Ints, ended: bool) -> slice:
        """Their rows in the log."""
        extras = self._extras(slots, ended) if self.policy.hint_size or self.draw.size else None
        self._complete_steps(slots)
        self._make_room()
        history, table, rows = self.history, self.table, self.log.extend(len(slots))
        own = self.log.entries
        given = history.episode, history.clock, self.early_reward, table.rows
        logged = self.log.slot, own.episode, own.clock, own.tick, own.lead, self.log.bytes
        log.write(slots, rows.start, table.tick, given, logged)
        if extras is not None:
            own.extras[rows] = extras
        if table.world and self.log.world:
            own.world[rows] = table.world(slots)
        return rows

    def _begin_history(self, slots: Ints) -> None:
        self.latest[slots] = -1
        if self.bonus_memory.size:
            self.bonus_memory[slots] = identification.initial_memory(
                self.settings.bonus_type, self.settings.bonus_mode
            )

    def _complete_steps(self, slots: Ints) -> None:
        stepped, paid = (
            np.empty_like(slots),
            (self.table.reward, self.early_reward, self.last_reward),
        )
        count = log.complete(
            slots, self.history.clock, self.latest, *paid, self.log.entries.reward, stepped
        )
        if self.policy.encoder and count:
            slots = stepped[:count]
            entry = self._entry(self.features.take(slots, 0), self.latest.take(slots))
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

    def _make_room(self, spare: int = 4) -> None:
        """Only each slot's latest step is needed again."""
        if self.log.size > spare * (self.table.count + 16):
            slots = np.flatnonzero(self.latest >= 0)
            self.log.keep(self.latest[slots])
            self.latest[slots] = np.arange(len(slots))
