"""Plays generated partners of every kind as one batch."""

from collections.abc import Mapping

import numpy as np

from sparring.actors.partners.flaws import spoil_actions
from sparring.actors.partners.generator import Generator, Records
from sparring.actors.partners.heedless import imagine_others
from sparring.actors.partners.orders import reorder
from sparring.actors.partners.reciprocity import note_treatment, reciprocate
from sparring.actors.partners.scripts import end_episodes, follow_scripts
from sparring.actors.play.player import Player
from sparring.actors.play.slots import HELD_OUT, KIND, NUMBER, SlotBuffers
from sparring.actors.policy.fused import action_distribution
from sparring.protocols.arrays import Array, Bools, Doubles, Floats, Ints


class GeneratedPlayer(Player):
    """Each slot's partner follows from a seed: its trial's, or the number in its name."""

    def __init__(self, buffers: SlotBuffers, generator: Generator) -> None:
        self.buffers, self.generator, self.spec = buffers, generator, generator.seat.action
        self.obs, count = buffers.obs(generator.seat), buffers.count
        self.records = Records.empty(count)
        self.partners, self.scripts, self.tempers, self.flaws = self.records
        self.clock = np.zeros(count, np.int64)  # its steps in this episode
        self.strategy = np.zeros((count, generator.population.strategy_size), np.float32)

    def reset(self, slots: Ints) -> None:
        name, partners = self.buffers.partner[slots], self.partners
        partners["seat"][slots], games = np.divmod(slots, self.buffers.width)
        partners["trial_seed"][slots] = drawn = self.buffers.trial_seed[games]
        number = name[:, NUMBER]
        partners["seed"][slots] = np.where(number < 0, drawn, number.astype(np.uint64))
        partners["kind"][slots], partners["held_out"][slots] = name[:, KIND], name[:, HELD_OUT]
        partners["episode"][slots] = self.clock[slots] = 0
        self._draw(slots)

    def act(self, slots: Ints, rng: np.random.Generator) -> None:
        action, is_script = self.buffers.action, self.partners["is_script"][slots]
        for follow, own in (self._script_actions, is_script), (self._network_actions, ~is_script):
            if len(chosen := slots[own]):
                action[chosen, : self.spec.size] = follow(chosen, rng)
        self.buffers.log_prob[slots] = np.nan
        self.clock[slots] += 1

    def finish(self, slots: Ints, scores: Doubles) -> None:
        partners, scripted = self.partners, slots[self.partners["is_script"][slots]]
        situations = self._situations(scripted)
        end_episodes(self.scripts, scripted, situations, self.generator.variables)
        self._note_treatment(scripted, situations, ended=True)
        self.clock[slots] = 0
        partners["episode"][slots] += 1
        if len(replaced := slots[partners["episode"][slots] == partners["leaves"][slots]]):
            self._draw(replaced)

    def state(self, slots: Ints) -> dict[str, Array]:
        return {name: array[slots] for name, array in self._slot_bytes().items()}

    def load(self, slots: Ints, state: Mapping[str, Array]) -> None:
        for name, array in self._slot_bytes().items():
            array[slots] = state[name]
        self.strategy[slots] = self.generator.strategies(self.partners[slots])

    def _slot_bytes(self) -> dict[str, Array]:
        names, count = (*Records._fields, "clock"), self.buffers.count
        return {name: getattr(self, name).view(np.uint8).reshape(count, -1) for name in names}

    def _draw(self, slots: Ints) -> None:
        self.generator.draw(self.records, slots)
        if len(members := slots[~self.partners["is_script"][slots]]):
            self.strategy[members] = self.generator.strategies(self.partners[members])

    def _legal(self, slots: Ints) -> Bools:
        return np.ascontiguousarray(self.buffers.legal.take(slots, 0)[:, : self.spec.options])

    def _situations(self, slots: Ints) -> Floats:
        """Return rows as `Sample.situations` has them."""
        floats, clock = self.generator.seat.observation.split(self.obs[slots])[0], self.clock[slots]
        last = np.where(clock[:, None] > 0, self.buffers.action[slots, : self.spec.size], -1)
        reward = self.buffers.reward[slots] * (clock > 0)
        return np.concatenate([floats, last, reward[:, None], clock[:, None]], 1, dtype=np.float32)

    def _script_actions(self, slots: Ints, rng: np.random.Generator) -> Floats:
        actions, generator = np.zeros((len(slots), self.spec.size), np.float32), self.generator
        situations, legal = self._situations(slots), self._legal(slots)
        known = generator.variables, generator.payoffs, generator.choices
        follow_scripts(self.scripts, slots, situations, legal, *known, actions)
        if generator.dilemma.share:
            self._note_treatment(slots, situations, ended=False)
            reciprocate(self.tempers, slots, legal, generator.dilemma, actions)
        return actions

    def _note_treatment(self, slots: Ints, situations: Floats, *, ended: bool) -> None:
        if (dilemma := self.generator.dilemma).share:
            last, reward = situations[:, self.generator.seat.observation.floats], situations[:, -2]
            may_forget = (self.clock[slots] > 1) & ended
            note_treatment(self.tempers, slots, last.copy(), reward.copy(), dilemma, may_forget)

    def _seen(self, slots: Ints) -> Array:
        """Return the observations [N, O] on which these members of the population act."""
        obs, generator, partners = self.obs[slots], self.generator, self.partners
        floats = generator.seat.observation.split(obs)[0]
        if (rows := np.flatnonzero(partners["is_heedless"][slots])).size:
            seeds, clock = partners["heedless_seed"][slots[rows]], self.clock[slots[rows]]
            known = generator.variables.situations, generator.moved_by_others
            imagine_others(seeds, clock, *known, rows, floats)
        if len(generator.listing.columns):
            rows = np.flatnonzero(seeds := partners["order_seed"][slots])
            whims = partners["episode"][slots] * partners["is_fickle"][slots]
            reorder((seeds + whims.astype(np.uint64))[rows], generator.listing, rows, floats)
        return obs

    def _network_actions(self, slots: Ints, rng: np.random.Generator) -> Floats:
        generator, strategy, legal = self.generator, self.strategy[slots], self._legal(slots)
        policy, obs, stage = generator.policy, self._seen(slots), self.partners["stage"][slots]
        flags = np.tile(policy.spec.seat_flags(generator.seat.name), (len(slots), 1))
        actions = np.empty((len(slots), self.spec.size), np.float32)
        for index, params in enumerate(generator.stages):
            if (rows := np.flatnonzero(stage == index)).size:
                features = policy.features(params, obs[rows], flags[rows])
                outputs = policy.actor(params, features, strategy[rows])
                actions[rows], _ = action_distribution.sample(
                    self.spec, outputs, params["log_std"], legal[rows], rng
                )
        if (rows := np.flatnonzero(self.partners["is_flawed"][slots])).size:
            slots, intended = slots[rows], actions[rows]
            last = self.buffers.action[slots, : self.spec.size]
            last = np.where(self.clock[slots, None] > 0, last, intended)
            rest = legal[rows], generator.idle, generator.choices
            spoil_actions(self.flaws, slots, last, *rest, intended)
            actions[rows] = intended
        return actions
