"""Plays the user's own opponent, in many games at once, as a plain PettingZoo loop would in one."""

import copy
import json
import math
import random
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from time import monotonic
from typing import Any

import numpy as np

from sparring.actors.play.bots import generators
from sparring.actors.play.bots.actions import action_among, without_tensors
from sparring.actors.play.bots.interface import Call, Interface
from sparring.actors.play.bots.jobs import abandon_job
from sparring.actors.play.bots.maker import BotMaker
from sparring.actors.play.bots.timeout import CallTimeout
from sparring.actors.play.player import Player
from sparring.actors.play.slots import SlotBuffers
from sparring.envs.game import Batch
from sparring.envs.randomness import reseed
from sparring.protocols.arrays import Array, Doubles, Ints
from sparring.protocols.errors import InputError, RunError, failure
from sparring.protocols.specs import SeatSpec

INTEGERS = (int, np.integer)
SINGLE_MOVES = (
    12  # If a variable has its first value after a third of them, 2 in a million miss it.
)


class SeatedBot:
    """A bot in one slot, and how far its episode is."""

    __slots__ = ("bot", "interface", "is_new_episode", "move", "state")

    def __init__(self, bot: Any, interface: Interface) -> None:
        self.bot, self.interface, self.is_new_episode = bot, interface, True
        self.move = getattr(bot, interface.method) if interface.method else bot
        self.state: Any = None  # what its last move returned beside the action


class CodePlayer(Player):
    """Calls the user's code for one seat. A class gets an instance for each game and trial."""

    def __init__(
        self,
        buffers: SlotBuffers,
        batch: Batch,
        seat: SeatSpec,
        maker: BotMaker,
        timeout_s: float | None,
    ) -> None:
        self.buffers, self.batch, self.seat = buffers, batch, seat
        self.maker, self.code, self.memory = maker, maker.code, maker.memory
        self.timeout = CallTimeout(self.code.name, timeout_s)
        # The user's code may keep this generator, so it must not be the play loop's.
        # The worker has seeded `random`, so this seed repeats too.
        self.rng = np.random.default_rng(random.getrandbits(64))
        self._seat_index = index = batch.spec.seats.index(seat)
        self._first_slot, self._codec = index * buffers.width, batch.codecs[index]
        # Indexing a memoryview takes a third of the time of indexing an array.
        self._legal: Any = buffers.legal.data
        self._action: Any = buffers.action.data
        self._log_prob: Any = buffers.log_prob.data

        self._in_job = self._follows_episodes = False
        self._next_check = math.inf  # of the variables that it reads, in moves of all bots
        self._has_ended = False  # whether the running call is at an episode's end
        self._has_unlogged_actions = False  # whether the game got one that the view cannot hold
        self._remembered = self.memory.remembered_among(maker.variables)
        self._has_own_memory = False  # whether each game has copies of variables that it reads
        # A bot that keeps nothing is the same in all slots, and needs no `reset`.
        bot = None if self._remembered else maker.stateless_bot()
        self._stateless = None if bot is None else SeatedBot(bot, self.code.interface(bot))
        self._seated: list[Any] = [self._stateless] * buffers.count

    def begin_job(self) -> None:
        self._in_job = self.memory.join_job()
        self._next_check = (
            self.memory.next_check(self.maker.variables) if self._in_job else math.inf
        )
        if self._remembered != self.memory.remembered_among(self.maker.variables):
            abandon_job()  # Its running trials began before that memory was known.
        may_copy = self._in_job or self.memory.copies_all
        self._has_own_memory = may_copy and self.memory.is_apart(self.maker.variables)
        if self._has_own_memory:
            self._stateless = None
        for generator in self.maker.generators:
            reseed(generator, int(self.rng.integers(2**31)))

    def reset(self, slots: Ints) -> None:
        if self._stateless:
            return
        maker = self.maker
        # What only constructors change cannot mix games, and so stays shared.
        written = maker.variables if maker.changed_by_making is None else maker.changed_by_making
        if written and self._in_job:
            self.memory.check_now(written)
        self._guard(self._make_bots, slots)
        if written and self._in_job:
            changed = self.memory.accept_changes(written)
            maker.changed_by_making = maker.changed_by_making or changed
        if maker.seeds_globals:
            generators.reseed_globals(self.rng)

    def act(self, slots: Ints, rng: np.random.Generator) -> None:
        memory = self.memory
        memory.moves += len(slots)
        if memory.moves < self._next_check:
            self._guard(self._act, slots)
            return
        # One game's move may put back what another's has changed, so look between single moves.
        due = memory.due_among(self.maker.variables)
        singles = min(len(slots), SINGLE_MOVES) if due else 0
        for place in range(singles):
            self._guard(self._act, slots[place : place + 1])
            memory.check_now(due)
        self._guard(self._act, slots[singles:])
        self._next_check = memory.check(self.buffers, slots, self.maker.variables)

    def finish(self, slots: Ints, scores: Doubles) -> None:
        if self._follows_episodes:
            self._guard(self._finish, slots)

    def state(self, slots: Ints) -> dict[str, Array] | None:
        # A bot's memory, or a space that has been sampled, has state that we cannot copy.
        if not self._stateless or "_action_space" in vars(self) or self._has_unlogged_actions:
            return None
        return {"rng": np.frombuffer(json.dumps(self.rng.bit_generator.state).encode(), np.uint8)}

    def load(self, slots: Ints, state: Mapping[str, Array]) -> None:
        self.rng.bit_generator.state = json.loads(state["rng"].tobytes())

    def _guard(self, calls: Callable[[list[int]], None], slots: Ints) -> None:
        """Run `calls` under the timeout, and name the opponent in any error that it raises.

        A context manager would cost too much here, as a large pool leaves each player few slots.
        """
        if self._has_own_memory:
            calls = partial(self._with_own_memory, calls)
        try:
            self.timeout.guard(calls, slots.tolist())
        except (InputError, RunError):
            raise
        except (Exception, SystemExit) as error:
            raise failure(f"As {self.seat.name}, {self.code.name}", error) from None

    def _with_own_memory(self, calls: Callable[[list[int]], None], slots: list[int]) -> None:
        for slot in slots:
            with self.memory.of_game(self.buffers, slot - self._first_slot, self.code.name):
                calls([slot])

    def _make_bots(self, slots: list[int]) -> None:
        for slot in slots:
            bot = self.maker.make(self, slot)
            self._seated[slot] = SeatedBot(bot, interface := self.code.interface(bot))
            self._follows_episodes |= interface.follows_episodes

    def _act(self, slots: list[int]) -> None:
        timeout, options = self.timeout, self._codec.options
        observe, seat, first_slot = self.batch.raw_observation, self._seat_index, self._first_slot
        for slot in slots:
            seated = self._seated[slot]
            interface = seated.interface
            if interface.takes_observation_alone:
                observation = observe(seat, slot - first_slot)[0]
                timeout.call_started = monotonic()
                action = seated.move(observation)
            else:
                if seated.is_new_episode and interface.reset:
                    self.call(seated.bot.reset, interface.reset, slot)
                action = self.call(seated.move, interface.move, slot)
                seated.is_new_episode = False
            self._log_prob[slot] = math.nan
            # A legal integer is the usual answer, and skips the codec's slower checks.
            if isinstance(action, INTEGERS) and (number := int(action)) in options:
                option = number - options.start
                if self._legal[slot, option]:
                    self._action[slot, 0] = option
                    continue
            self._put_checked_action(slot, action)

    def _put_checked_action(self, slot: int, result: Any) -> None:
        """Play an action of any space, which may be a tensor, or the first of several results."""
        seated, action = self._seated[slot], result
        if seated.interface.state_name and isinstance(result, tuple) and len(result) == 2:
            action, seated.state = result
        try:
            try:
                self._put(slot, action)
            except ValueError:
                returns_state = seated.interface.method == "predict"
                if (action := action_among(action, returns_state)) is None:
                    raise
                self._put(slot, action)
        except ValueError as error:
            raise InputError(
                f"{self.code.name} played an illegal move as {self.seat.name}: {error}. "
                "Make it return a legal action of the game's own space."
            ) from None

    def _put(self, slot: int, action: Any) -> None:
        action = action if type(action) is np.ndarray else without_tensors(action)
        if not self.batch.put_bots_action(self._seat_index, slot - self._first_slot, action):
            self._has_unlogged_actions = True

    def _finish(self, slots: list[int]) -> None:
        for slot in slots:
            seated = self._seated[slot]
            interface = seated.interface
            if interface.end or interface.moves_at_end:
                if seated.is_new_episode and interface.reset:  # The seat has never moved.
                    self.call(seated.bot.reset, interface.reset, slot)
                last_call = seated.bot.end_episode if interface.end else seated.move
                self._has_ended = True
                self.call(last_call, interface.end or interface.move, slot)
                self._has_ended = False
            seated.is_new_episode, seated.state = True, None

    def call(self, function: Callable[..., Any], call: Call, slot: int) -> Any:
        """Call the user's function with the arguments that it asks for, on a clock of its own."""
        named = {}
        for name in call.names:
            named[name] = self.argument(name, slot)
        try:
            if call.takes_observation:
                game = slot - self._first_slot
                observation = self.batch.raw_observation(self._seat_index, game)[0]
                self.timeout.call_started = monotonic()
                return function(observation, **named)
            self.timeout.call_started = monotonic()
            return function(**named)
        except TypeError as error:
            if not call.drop_refused(error):
                raise
        abandon_job()  # The call that failed may have changed the bot.
        return self.call(function, call, slot)

    def argument(self, name: str, slot: int) -> Any:
        buffers, seat, game = self.buffers, self._seat_index, slot - self._first_slot
        match name:
            case "rng":
                return self.rng
            case "reward":  # since the seat's last move
                return buffers.reward.item(slot)
            case "action_mask":
                return buffers.legal[slot, : self.seat.action.options].astype(np.int8)
            case "agent":
                return self.seat.name
            case "observation" | "obs":
                return self.batch.raw_observation(seat, game)[0]
            case "info":
                return self.batch.raw_observation(seat, game)[1]
            case "terminated":
                return self._has_ended and not buffers.truncated.item(slot)
            case "truncated":
                return self._has_ended and buffers.truncated.item(slot)
            case "action_space":
                return self._action_space
            case "action_masks" | "mask":
                return self.argument("action_mask", slot)
            case "legal_actions":
                legal = np.flatnonzero(self.argument("action_mask", slot))
                return (legal + self._codec.options.start).tolist()
            case "episode_start":  # An array, as Stable-Baselines3 takes it.
                return np.array([self._seated[slot].is_new_episode])
            case "seed":
                return int(self.rng.integers(2**31))
            case "player_id":
                return seat
            case "observation_space":
                return self._codec.observation_space
            case "env":
                return self._needed(self.batch.raw_env(game), "an env", "Try --no-twin")
            case "spiel_state":
                return self._needed(self.batch.spiel_state(game), "OpenSpiel's state")
            case "game":
                return self._needed(self.batch.spiel_game, "OpenSpiel's game")
            case "evaluator":
                from sparring.actors.play.bots.openspiel import rollout_evaluator

                return rollout_evaluator(self.rng)
        return self._seated[slot].state

    def _needed(self, value: Any, what: str, remedy: str = "Name an openspiel/ game") -> Any:
        if value is None:
            raise InputError(
                f"{self.code.name} needs {what}, which {self.batch.spec.name} does not have as it "
                f"is played here. {remedy}, or let the bot read its observation."
            )
        return value

    @cached_property
    def _action_space(self) -> Any:
        """A seeded copy of the action space, so that its `sample` is reproducible."""
        space = copy.deepcopy(self._codec.action_space)
        space.seed(int(self.rng.integers(2**31)))
        return space
