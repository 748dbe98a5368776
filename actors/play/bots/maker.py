"""Makes the bots of one SPEC for a worker's trials."""

import pkgutil
from collections.abc import Callable
from functools import cache
from typing import Any, Protocol

import numpy as np

from sparring.actors.play.bots import generators
from sparring.actors.play.bots.interface import METHODS, Call, OpponentCode, foreign_kind
from sparring.actors.play.bots.memory import SharedMemory
from sparring.actors.play.bots.variables import Variable
from sparring.protocols.errors import InputError


class Caller(Protocol):
    """Calls the user's code with the arguments of a slot."""

    rng: np.random.Generator

    def call(self, function: Callable[..., Any], call: Call, slot: int) -> Any: ...

    def argument(self, name: str, slot: int) -> Any: ...


class BotMaker:
    """Holds what a worker has found out about a SPEC, which is too slow to find for each job."""

    def __init__(self, source: str, memory: SharedMemory) -> None:
        self.code, self.memory = OpponentCode(source), memory
        # The bot itself may be an object that remembers, so it is a variable like the others.
        self._holder = {"target": self.code.target}
        target = Variable(self._holder, "target", source.rpartition(":")[2])
        found = memory.add_bot(self.code.name, target, (*METHODS, self.code.method or ""))
        self.variables, self.generators = found.variables, found.generators
        self.seeds_globals = False  # whether making a bot seeds a global generator
        # The variables that making a bot changes, such as a count of instances, once known.
        self.changed_by_making: list[Variable] | None = None if self.code.init else []
        self._routes: dict[type, list[generators.Route]] = {}  # by the class of the bot
        self._plain_kind: type | None = None  # a class whose bots play just as they are made
        self._restarted: dict[str, Any] = {}  # by seat: a compiled bot that plays all its games
        self._can_restart = True

    def stateless_bot(self) -> Any:
        """Return the bot if all slots can share it as it is, and else None."""
        bot = self._holder["target"]
        if self.code.init or _adapter(bot) or self.code.interface(bot).follows_episodes:
            return None
        return bot

    def make(self, caller: Caller, slot: int) -> Any:
        """Return the bot for a new trial in `slot`."""
        bot, init = self._holder["target"], self.code.init
        if self._restarted and (seat := caller.argument("agent", slot)) in self._restarted:
            return self._restarted[seat]
        if not init:
            return self._adapt(bot, caller, slot, is_seeded=False)
        before = None if self._routes else generators.global_seeds(renewals=2)
        bot = caller.call(bot, init, slot)
        if type(bot) is self._plain_kind:
            return bot

        is_seeded = "seed" in init.names or ("rng" in init.names and "rng" not in init.unasked)
        if (routes := self._routes.get(type(bot))) is None:
            self.seeds_globals |= before is not None and not generators.global_seeds() <= before
            routes = [] if is_seeded else generators.routes_to_generators(bot, caller.rng)
            self._routes[type(bot)] = routes
            self._plain_kind = None if routes or _adapter(bot) else type(bot)
        generators.reseed_along(routes, bot, caller.rng)
        return self._adapt(bot, caller, slot, is_seeded)

    def _adapt(self, bot: Any, caller: Caller, slot: int, is_seeded: bool) -> Any:
        """Wrap a bot of another library's kind, so that it is called as the others are."""
        if not (adapter := _adapter(bot)):
            return bot
        if type(bot).__module__ == "pyspiel" and not is_seeded and self._can_restart:
            from sparring.actors.play.bots.openspiel import RestartedBot, can_restart_anywhere

            self._can_restart = can_restart_anywhere(bot, caller.argument("game", slot))
            if self._can_restart:
                return self._restarted.setdefault(caller.argument("agent", slot), RestartedBot(bot))
            if not self.code.init:
                raise InputError(
                    f"{self.code.name} is a compiled bot that cannot be copied, and each game "
                    "needs its own. Name a function that makes it, such as make(game, player_id)."
                )
        return adapter(bot)


def _adapter(bot: object) -> Any:
    """Return the class that wraps such a bot, or None if it needs none."""
    kind: type = type(bot)
    return _adapter_of(kind)


@cache
def _adapter_of(kind: type) -> Any:
    name = foreign_kind(kind)
    return name and pkgutil.resolve_name(f"{__package__}.{name}")
