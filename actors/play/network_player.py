"""Players that act with a policy network, for all their slots in one forward pass."""

from collections.abc import Callable, Mapping

import numpy as np

from sparring.actors.play import entry_log
from sparring.actors.play.history import Forgetting, SelectiveHistory, make_history
from sparring.actors.play.player import Player
from sparring.actors.play.slots import SlotBuffers
from sparring.actors.policy import identification
from sparring.actors.policy.distribution import Distribution, action_features
from sparring.actors.policy.encoders import CurrentStep
from sparring.actors.policy.fused import action_distribution
from sparring.actors.policy.ops import Params
from sparring.actors.policy.policy import Policy
from sparring.protocols.arrays import Array, Bools, Doubles, Floats, Ints
from sparring.protocols.trajectory import NAMES, TERMINATED


class NetworkPlayer(Player):
    """Acts with a policy, and keeps a history for each slot.

    A step enters the history when its seat next moves or its episode ends, because only then is its
    reward known.
    """

    def __init__(
        self,
        buffers: SlotBuffers,
        policy: Policy,
        params: Params,
        *,
        temperature: float = 1.0,
        forgetting: Forgetting | None = None,
    ) -> None:
        self.buffers, self.policy, self.temperature = buffers, policy, temperature
        self.params = params
        self.settings, self.action_spec = policy.settings, policy.spec.seat.action
        self.observes_others = self.settings.needs_opponent_action
        self.obs = buffers.obs(policy.spec.seat)
        forgetting = forgetting or Forgetting(self.settings.history_size)
        self.history = make_history(policy, buffers.count, forgetting)
        self.log = entry_log.EntryLog(policy)
        self.latest = np.full(buffers.count, -1)  # each slot's latest step: a log row, or -1
        width = policy.feature_size if policy.encoder else 0
        self.features = np.zeros((buffers.count, width), np.float32)  # of that step
        self.early_reward = np.zeros(buffers.count)  # received before the episode's first turn
        self.last_reward = np.zeros(buffers.count)  # of the latest completed step
        # The random numbers that pick an ensemble's strategy, which last for an episode.
        self.draw = np.zeros((buffers.count, policy.actor.strategy_size), np.float32)
        flags = [policy.spec.seat_flags(name) for name in buffers.view.seat_names]
        self.seat_flags = np.repeat(flags, buffers.width, axis=0)  # [slots, K]
        self.bonus_memory = np.zeros((buffers.count, len(policy.spec.classes)), np.float32)
        # Called with the slots and their latents [N, W] whenever they act.
        self.on_latent: Callable[[Ints, Floats], None] | None = None

    @property
    def params(self) -> Params:
        return self._params

    @params.setter
    def params(self, arrays: Params) -> None:
        self._params = self.policy.prepare_for_acting(arrays)

    def reset(self, slots: Ints) -> None:
        self.history.clear(slots)
        self._begin_history(slots)

    def act(self, slots: Ints, rng: np.random.Generator) -> None:
        self.commit(slots, *self._sample(slots, self._observe(slots, rng), rng))

    def decide(self, slots: Ints, rng: np.random.Generator) -> Distribution:
        """Observe, and return the action distribution. The caller must then `commit` actions."""
        return self.policy.distribution(self.params, *self._observe(slots, rng))

    def commit(self, slots: Ints, action: Floats, log_prob: Floats) -> None:
        """Write the chosen actions and their log-probabilities to the buffers and the log."""
        buffers, entries = self.buffers, self.log.entries
        chosen = np.ascontiguousarray(action, np.float32), np.asarray(log_prob, np.float32)
        by_slot = buffers.action, buffers.log_prob
        logged = entries.action, entries.behaviour_log_prob
        entry_log.write_actions(slots, self.log.size - len(slots), chosen, by_slot, logged)

    def observe_others(self) -> None:
        slots = np.flatnonzero(self.history.clock)
        others = self.buffers.others[slots]
        waiting, place = np.nonzero(self.buffers.moved[others])
        action = self.buffers.action[others[waiting, place], 0]
        self.log.entries.opponent_action[self.latest[slots[waiting]], place] = action

    def finish(self, slots: Ints, scores: Doubles) -> None:
        history, rows = self.history, self._add_entries(slots, ended=True)
        entries = self.log.entries
        entries.kind[rows] = self.buffers.truncated.take(slots) + TERMINATED  # or TRUNCATED
        entries.reward[rows] = self.early_reward.take(slots)
        if self.policy.encoder and history.size > 1:
            features = self.policy.features(self.params, entries.obs[rows], entries.extras[rows])
            entry = self._entry(features, np.arange(rows.start, rows.stop))
            history.add_endings(self.params, slots, entry)
        if history.size > 1:
            history.close_episodes(slots, scores)
            slots = slots[history.episode.take(slots) == 0]  # those whose history was cleared
        else:
            history.clear(slots)
        self._begin_history(slots)

    def state(self, slots: Ints) -> dict[str, Array] | None:
        if isinstance(self.history, SelectiveHistory):
            return None
        self._trim_log(spare=0)
        rows = {name: x[: self.log.size].copy() for name, x in self._log_arrays().items() if x.size}
        return rows | {name: x.take(slots, 0) for name, x in self._slot_arrays().items() if x.size}

    def load(self, slots: Ints, state: Mapping[str, Array]) -> None:
        rows = self.log.extend(len(state.get("log.slot", ())))
        for name, array in self._log_arrays().items():
            array[rows] = state.get(name, 0)
        for name, array in self._slot_arrays().items():
            if name in state:
                array[slots] = state[name]

    def beliefs(self, latent: Floats) -> list[Floats]:
        """Return, for each other seat, the log-probabilities [N, K] of its K classes."""
        return self.policy.beliefs(self.params, latent)

    def bonus(self, slots: Ints, latent: Floats) -> Floats:
        """Return the identification bonus [N] of the steps taken with `latent`.

        It updates the bonus's memory, so call it once for each step.
        """
        labels = self.labels(slots)
        score = identification.scores(self.settings.bonus_type, self.beliefs(latent), labels)
        bonus, self.bonus_memory[slots] = identification.bonus(
            self.settings.bonus_mode, score=score, memory=self.bonus_memory[slots]
        )
        known = labels >= 0
        return np.asarray((bonus * known).sum(1) / np.maximum(known.sum(1), 1), np.float32)

    def labels(self, slots: Ints) -> Array:
        """Return the other seats' true classes [N, J], in the order that the game shows them."""
        return self.buffers.labels[self.buffers.others[slots]]

    def _epsilon(self, slots: Ints) -> Floats | None:
        """Return each slot's ε, if this player explores ε-greedily."""
        return None

    def _use_latent(self, slots: Ints, latent: Floats) -> None:
        """Receive the latents [N, W] of the steps that have just been added to the log."""
        if self.on_latent:
            self.on_latent(slots, latent)

    def _sample(
        self, slots: Ints, inputs: tuple[Floats, Floats, Bools], rng: np.random.Generator
    ) -> tuple[Floats, Floats]:
        """Return actions and their log-probabilities, for the `inputs` that `_observe` returned."""
        spec, params, legal = self.action_spec, self.params, inputs[2]
        outputs = self.policy.outputs(params, *inputs, self._epsilon(slots))
        if self.policy.fused and self.temperature == 1:
            return action_distribution.sample(spec, outputs, params["log_std"], legal, rng)
        distribution = Distribution(spec, outputs, params["log_std"], legal)
        action = distribution.sample(rng, self.temperature)
        return action, distribution.log_prob(action)

    def _log_arrays(self) -> dict[str, Array]:
        """Return the log's columns, by the keys under which checkpoints store them."""
        arrays = self.log.slot, *self.log.entries.arrays
        return {f"log.{name}": x for name, x in zip(("slot", *NAMES), arrays, strict=True)}

    def _slot_arrays(self) -> dict[str, Array]:
        """Return the arrays that have a row for each slot, by their keys in checkpoints."""
        names = "latest", "features", "early_reward", "last_reward", "draw", "bonus_memory"
        history = {name: getattr(self.history, name) for name in ("state", "episode", "clock")}
        return {name: getattr(self, name) for name in names} | history

    def _observe(self, slots: Ints, rng: np.random.Generator) -> tuple[Floats, Floats, Bools]:
        """Log a new step in each slot. Return the actor's input, ensemble draw and mask."""
        policy, params, history = self.policy, self.params, self.history
        if self.draw.size:
            starting = slots[history.clock[slots] == 0]
            if len(starting):
                seeds = self.buffers.trial_seed[starting % self.buffers.width]
                self.draw[starting] = policy.actor.sample_strategies(rng, seeds)
        rows, entries = self._add_entries(slots, ended=False), self.log.entries
        entry_log.begin_steps(
            slots, rows.start, history.clock, self.latest, self.buffers.legal, entries.legal
        )
        if entries.opponent_obs.size:
            entries.opponent_obs[rows] = self._opponent_obs(slots)

        extras = entries.extras[rows]
        inputs = features = policy.features(params, entries.obs[rows], extras)
        if policy.encoder:
            self.features[slots] = features
            now = CurrentStep(features, entries.episode[rows], entries.clock[rows])
            latent = policy.encoder.read(params, history.state, slots, now)
            self._use_latent(slots, latent)
            inputs = np.concatenate([features, latent], 1)
        return inputs, extras[:, policy.extra_feature_size :], entries.legal[rows]

    def _add_entries(self, slots: Ints, ended: bool) -> slice:
        """Complete each slot's previous step, log a new entry, and return the new rows."""
        extras = (
            self._extras(slots, ended) if self.policy.extra_feature_size or self.draw.size else None
        )
        self._complete_steps(slots)
        self._trim_log()
        history, buffers, rows = self.history, self.buffers, self.log.extend(len(slots))
        entries = self.log.entries
        by_slot = history.episode, history.clock, self.early_reward, buffers.rows
        logged = (
            self.log.slot,
            entries.episode,
            entries.clock,
            entries.tick,
            entries.lead,
            self.log.obs_bytes,
        )
        entry_log.write_entries(slots, rows.start, buffers.tick, by_slot, logged)
        if extras is not None:
            entries.extras[rows] = extras
        if buffers.global_state and self.log.global_state_size:
            entries.world[rows] = buffers.global_state.of_slots(slots)
        return rows

    def _begin_history(self, slots: Ints) -> None:
        self.latest[slots] = -1
        if self.bonus_memory.size:
            self.bonus_memory[slots] = identification.initial_memory(
                self.settings.bonus_type, self.settings.bonus_mode
            )

    def _complete_steps(self, slots: Ints) -> None:
        """Give each slot's latest step its reward, and add that step to the history."""
        stepped = np.empty_like(slots)
        rewards = self.buffers.reward, self.early_reward, self.last_reward
        count = entry_log.complete_steps(
            slots, self.history.clock, self.latest, *rewards, self.log.entries.reward, stepped
        )
        if self.policy.encoder and count:
            slots = stepped[:count]
            entry = self._entry(self.features.take(slots, 0), self.latest.take(slots))
            self.history.add_steps(self.params, slots, entry)

    def _entry(self, features: Floats, rows: Ints) -> Floats:
        return np.asarray(self.policy.entry(features, self.log.entries, rows, self.params))

    def _extras(self, slots: Ints, ended: bool) -> Floats:
        """Return the inputs [N, E] beside the observation: hints, seat flags, the ensemble's draw.

        The hints are those that the settings ask for, such as the time, last reward and last
        action.
        """
        if not (self.policy.hint_size or (self.draw.size and self.seat_flags.size)):
            return (self.draw if self.draw.size else self.seat_flags).take(slots, 0)
        settings, clock = self.settings, self.history.clock[slots]
        hints: list[Array] = []
        if settings.all_has_all_time_steps:
            hints.append(clock / ((self.policy.spec.max_steps or 0) + 1))
            hints.append(self.history.episode[slots] / settings.history_size)
        if settings.all_has_rew_done:
            hints.append(self.buffers.reward[slots] * (clock > 0) / self.params["reward_scale"])
            hints.append(np.full(len(slots), ended))
        if settings.all_has_last_action:
            last = self.buffers.action[slots, : self.action_spec.size]
            hints.append(action_features(self.action_spec, last) * (clock > 0)[:, None])
        if settings.reward_change_gain:
            change = (self.buffers.reward[slots] - self.last_reward[slots]) * (clock > 1)
            gain = settings.reward_change_gain / self.params["reward_scale"]
            hints.append(np.tanh(gain * change))
        return np.column_stack([*hints, self.seat_flags[slots], self.draw[slots]]).astype(
            np.float32
        )

    def _opponent_obs(self, slots: Ints) -> Floats:
        others = enumerate(self.policy.spec.others)
        return np.hstack(
            [self.buffers.obs(seat)[self.buffers.others[slots, j]] for j, seat in others]
        )

    def _trim_log(self, spare: int = 4) -> None:
        """Drop all but each slot's latest step, once the log has about `spare` rows a slot."""
        if self.log.size > spare * (self.buffers.count + 16):
            slots = np.flatnonzero(self.latest >= 0)
            self.log.keep(self.latest[slots])
            self.latest[slots] = np.arange(len(slots))


def is_stateless(policy: Policy) -> bool:
    """Return whether the policy is fused and reads only its seat and current observation."""
    return policy.fused and not (policy.encoder or policy.hint_size or policy.actor.strategy_size)


class StatelessPlayer(NetworkPlayer):
    """A cheaper player for a policy that `is_stateless`. It keeps no history and no log."""

    def reset(self, slots: Ints) -> None:
        pass

    def act(self, slots: Ints, rng: np.random.Generator) -> None:
        buffers, inputs = self.buffers, self.policy.normalise_obs(self.params, self.obs[slots])
        if self.seat_flags.size:
            inputs = np.concatenate([inputs, self.seat_flags.take(slots, 0)], 1)
        legal = np.ascontiguousarray(buffers.legal.take(slots, 0)[:, : self.action_spec.options])
        action, buffers.log_prob[slots] = self._sample(slots, (inputs, inputs[:, :0], legal), rng)
        buffers.action[slots, : action.shape[1]] = action

    def observe_others(self) -> None:
        pass

    def finish(self, slots: Ints, scores: Doubles) -> None:
        pass

    def state(self, slots: Ints) -> dict[str, Array]:
        return {}
