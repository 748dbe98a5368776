"""The user's own opponent: a function, or a class with `act` and optionally `end_episode`.

The first parameter of the function and of `act` gets the observation. All others ask by name.
"""

import copy
import inspect
import json
import math
import random
from collections.abc import Callable, Collection, Mapping
from functools import cached_property
from time import monotonic
from types import MethodType
from typing import Any

import numpy as np

from actors.play.alarm import Alarm
from actors.play.player import Player, Slots
from envs.game import Batch
from protocols import imports
from protocols.arrays import Array, Doubles, Ints
from protocols.errors import InputError, RunError, failure, suggestion
from protocols.specs import SeatSpec

AT_START = ("agent", "action_space", "rng")
AT_MOVE = (*AT_START, "observation", "info", "reward", "action_mask")
AT_END = (*AT_START, "observation", "info", "reward", "terminated", "truncated")
WHOLE = (int, np.integer)
STARRED = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


class Code:
    """The user's function or class, and what each of its parts asks for."""

    def __init__(self, source: str) -> None:
        self.name, self.target = f"The opponent {source}", imports.load(source)
        self.is_class = inspect.isclass(self.target)
        if not callable(getattr(self.target, "act", None) if self.is_class else self.target):
            raise InputError(
                f"{self.name} must be a function of the observation, or a class with a method "
                "act(self, observation)."
            )
        self.at_start: list[str] = []
        self.at_end: list[str] | None = None
        if not self.is_class:
            self.at_move = self._asked(self.target, AT_MOVE, skip=1)
            return
        self.at_start = self._asked(self.target, AT_START)
        self.at_move = self._asked(self._method("act"), AT_MOVE, skip=1)
        if hasattr(self.target, "end_episode"):
            self.at_end = self._asked(self._method("end_episode"), AT_END)

    def _method(self, name: str) -> Any:
        """As an instance has it, without `self`."""
        method = getattr(self.target, name)
        plain = inspect.isfunction(inspect.getattr_static(self.target, name))
        return MethodType(method, self.target) if plain else method

    def _asked(
        self, function: Callable[..., Any], offered: Collection[str], skip: int = 0
    ) -> list[str]:
        """The names that it asks for, after `skip` parameters that are filled by position."""
        try:
            parameters = list(inspect.signature(function).parameters.values())
        except ValueError:  # Compiled code may not tell.
            return []
        if len(parameters) < skip:
            raise InputError(f"{self.name} must take the observation as its first parameter.")
        asked = []
        for parameter in parameters[skip:]:
            name, starred = parameter.name, parameter.kind in STARRED
            if name in offered and not starred:
                asked.append(name)
            elif parameter.default is parameter.empty and not starred:
                raise InputError(
                    f"{self.name} asks for {name!r}, which we cannot give it there."
                    f"{suggestion(name, offered)} Give it a default, or ask for "
                    f"{', '.join(offered)}."
                )
        return asked


class CodePlayer(Player):
    """Plays one seat. A class has an instance for each game and trial."""

    def __init__(
        self, table: Slots, batch: Batch, seat: SeatSpec, source: str, timeout_s: float | None
    ) -> None:
        self.table, self.batch, self.seat, self.code = table, batch, seat, Code(source)
        self.alarm = Alarm(self.code.name, timeout_s)
        # Instances may keep it, so it cannot be the loop's. `isolated` has seeded `random`.
        self.rng = np.random.default_rng(random.getrandbits(64))
        self.instances: dict[int, Any] = {}
        self._index = index = batch.spec.seats.index(seat)
        self._first, self._codec = index * table.width, batch.codecs[index]
        # A memoryview's single items cost a third of an array's.
        self._legal: Any = table.legal.data
        self._action: Any = table.action.data
        self._log_prob: Any = table.log_prob.data

    def sit(self, slots: Ints) -> None:
        if self.code.is_class:
            self._guard(self._sit, slots)

    def act(self, slots: Ints, rng: np.random.Generator) -> None:
        self._guard(self._act, slots)

    def finish(self, slots: Ints, scores: Doubles) -> None:
        if self.code.at_end is not None:
            self._guard(self._finish, slots)

    def state(self, slots: Ints) -> dict[str, Array] | None:
        """An instance, or a space that has been sampled, may remember anything."""
        if self.code.is_class or "action_space" in self.code.at_move:
            return None
        return {"rng": np.frombuffer(json.dumps(self.rng.bit_generator.state).encode(), np.uint8)}

    def load(self, slots: Ints, state: Mapping[str, Array]) -> None:
        self.rng.bit_generator.state = json.loads(state["rng"].tobytes())

    def _guard(self, calls: Callable[[list[int]], None], slots: Ints) -> None:
        """As `blame` does, at less cost: a large pool leaves each player few slots."""
        try:
            self.alarm.guard(calls, slots.tolist())
        except (InputError, RunError):
            raise
        except (Exception, SystemExit) as error:
            raise failure(self.code.name, error) from None

    def _sit(self, slots: list[int]) -> None:
        for slot in slots:
            self.instances[slot] = self.code.target(**self._offers(self.code.at_start, slot))

    def _act(self, slots: list[int]) -> None:
        code, alarm, options = self.code, self.alarm, self._codec.options
        for slot in slots:
            move = self.instances[slot].act if code.is_class else code.target
            seen = self.batch.raw_observation(self._index, slot - self._first)[0]
            if code.at_move:
                action = move(seen, **self._offers(code.at_move, slot))
            else:
                alarm.began = monotonic()
                action = move(seen)
            self._log_prob[slot] = math.nan
            if isinstance(action, WHOLE) and (number := int(action)) in options:
                option = number - options.start
                if self._legal[slot, option]:
                    self._action[slot, 0] = option
                    continue
            self._put(slot, action)

    def _put(self, slot: int, action: Any) -> None:
        try:
            self.batch.put_raw_action(self._index, slot - self._first, action)
        except ValueError as error:
            raise InputError(
                f"{self.code.name} played an illegal move as {self.seat.name}: {error}. "
                "Make it return a legal action of the game's own space."
            ) from None

    def _finish(self, slots: list[int]) -> None:
        for slot in slots:
            self.instances[slot].end_episode(**self._offers(self.code.at_end or [], slot))

    def _offers(self, asked: list[str], slot: int) -> dict[str, Any]:
        """The keywords for a call that is about to begin."""
        named = {name: self._offer(name, slot) for name in asked}
        self.alarm.began = monotonic()
        return named

    def _offer(self, name: str, slot: int) -> Any:
        table = self.table
        match name:
            case "rng":
                return self.rng
            case "observation":
                return self.batch.raw_observation(self._index, slot - self._first)[0]
            case "info":
                return self.batch.raw_observation(self._index, slot - self._first)[1]
            case "reward":  # since the seat's last move
                return table.reward.item(slot)
            case "action_mask":
                return table.legal[slot, : self.seat.action.options].astype(np.int8)
            case "terminated":
                return not table.truncated.item(slot)
            case "truncated":
                return table.truncated.item(slot)
            case "action_space":
                return self._action_space
        return self.seat.name

    @cached_property
    def _action_space(self) -> Any:
        """A seeded copy, so that even its `sample` repeats."""
        space = copy.deepcopy(self._codec.action_space)
        space.seed(int(self.rng.integers(2**31)))
        return space
