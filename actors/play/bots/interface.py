"""Works out how to call a user's bot: which of its methods, and with which arguments.

The first parameter of a move gets the observation. All others ask by their names.
"""

import dis
import inspect
import re
import sys
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import cached_property, partial
from types import MethodType
from typing import Any

from sparring.protocols import user_code
from sparring.protocols.errors import InputError, suggestion

# The first that a bot has is its move. `predict` and `step` often mean something else.
MOVE_METHODS = (
    *("act", "get_action", "select_action", "choose_action", "compute_single_action"),
    *("compute_action", "predict", "eval_step", "step", "__call__"),
)
METHODS = (*MOVE_METHODS, "forward", "reset", "end_episode", "restart_at", "inform_action")

# What the constructor, a move and `end_episode` may ask for. `**kwargs` gets all of these.
INIT_PARAMETERS = ("agent", "action_space", "rng")
ACT_PARAMETERS = (*INIT_PARAMETERS, "observation", "info", "reward", "action_mask")
END_PARAMETERS = (*INIT_PARAMETERS, "observation", "info", "reward", "terminated", "truncated")
# Other libraries' names. A parameter with a default other than None is left alone.
INIT_EXTRAS = ("seed", "player_id", "observation_space", "env", "game", "evaluator")
END_EXTRAS = (*INIT_EXTRAS, "obs", "spiel_state")
ONLY_IF_REQUIRED = ("env", "game", "evaluator", "spiel_state")  # Not every game has these.
STATE_NAMES = ("state", "hidden", "hidden_state", "lstm_states")  # what the last move returned
ACT_EXTRAS = (*END_EXTRAS, *STATE_NAMES, "episode_start", "action_masks", "mask", "legal_actions")
ENDINGS = ("terminated", "truncated")  # A move that asks for these is also called at the end.

MOVE_ONLY = {*ACT_PARAMETERS, *ACT_EXTRAS} - {*INIT_PARAMETERS, *INIT_EXTRAS}
OBSERVATION_NAMES = ("observation", "obs")
FACTORY_NAME = re.compile(r"(make|create|build|load|new)(_|$)")
VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


@dataclass
class Call:
    """The arguments with which one function is called."""

    names: list[str] = field(default_factory=list)
    takes_observation: bool = False  # as its first argument
    unasked: list[str] = field(default_factory=list)  # those of `names` that go to its **kwargs

    def drop_refused(self, error: TypeError) -> bool:
        """Stop giving **kwargs what they were passed on to has refused. Return whether it did."""
        if not re.search(r"keyword argument|values for argument|__init__\(\) takes", str(error)):
            return False
        refused = [name for name in self.unasked if f"'{name}'" in str(error)] or self.unasked
        self.names = [name for name in self.names if name not in refused]
        self.unasked = [name for name in self.unasked if name not in refused]
        return bool(refused)


@dataclass(frozen=True)
class Interface:
    """How to call one kind of bot."""

    method: str | None  # None for a function
    move: Call
    reset: Call | None = None
    end: Call | None = None

    @cached_property
    def state_name(self) -> str | None:
        return next((name for name in self.move.names if name in STATE_NAMES), None)

    @cached_property
    def moves_at_end(self) -> bool:
        return not self.end and "terminated" in self.move.names

    @cached_property
    def follows_episodes(self) -> bool:
        """Whether the player has to keep track of this bot's episodes."""
        asks = self.state_name or "episode_start" in self.move.names
        return bool(self.reset or self.end or asks or self.moves_at_end)

    @cached_property
    def takes_observation_alone(self) -> bool:
        return self.move.takes_observation and not (self.move.names or self.reset)


class OpponentCode:
    """The user's bot, or the class or function that makes one. Mistakes are refused here."""

    def __init__(self, source: str) -> None:
        self.name, self.target = f"The opponent {source}", user_code.load(source)
        self.method: str | None = None
        if isinstance(self.target, user_code.ModelFile):
            from sparring.actors.play.bots.model_files import open_model

            self.target = open_model(self.target)
        elif _is_method_of_bot(self.target):
            self.target, self.method = self.target.__self__, self.target.__name__
        self._interfaces: dict[object, Interface] = {}
        self.init: Call | None = None  # if each trial gets a new bot
        if _is_factory(self.target):
            self.init = self._call(self.target, INIT_PARAMETERS, INIT_EXTRAS)
        if inspect.isclass(kind := unbound(self.target)):
            if not foreign_kind(kind):
                self.interface(kind, on_class=True)
        elif not (self.init or foreign_kind(type(self.target))):
            self.interface(self.target)

    def interface(self, bot: Any, on_class: bool = False) -> Interface:
        """Return how to call `bot`, or with `on_class` an instance of it."""
        key = bot if on_class else type(bot)
        if key in self._interfaces:
            return self._interfaces[key]
        if isinstance(bot, partial) or inspect.isroutine(bot):
            key = getattr(unbound(bot), "__code__", bot), *getattr(bot, "keywords", ())
        if key not in self._interfaces:
            self._interfaces[key] = self._inspect(bot, on_class)
        return self._interfaces[key]

    def _inspect(self, bot: Any, on_class: bool) -> Interface:
        if isinstance(bot, partial) or inspect.isroutine(bot):
            return Interface(None, self._move(bot))
        methods = {name: found for name in METHODS if (found := _method(bot, name, on_class))}
        if not (name := self.method or next(filter(methods.get, MOVE_METHODS), None)):
            raise InputError(
                f"{self.name} must be a function of the observation, or a class with a method "
                "act(self, observation)."
                + ("" if on_class else f" Its type is {type(bot).__name__}.")
            )
        move = self._move(methods.get(name) or getattr(bot, name))
        reset, end = (methods.get(hook) for hook in ("reset", "end_episode"))
        if type(bot).__module__ == "sparring.actors.agent":  # Its `reset` is for a new opponent.
            reset = None
        return Interface(
            name,
            move,
            reset and self._call(reset, INIT_PARAMETERS, (*END_EXTRAS, "observation", "info")),
            end and self._call(end, END_PARAMETERS, END_EXTRAS),
        )

    def _move(self, function: Callable[..., Any]) -> Call:
        if (parameters := _parameters(function)) is None:
            return Call(takes_observation=True)
        if not parameters:
            raise InputError(f"{self.name} must take the observation as its first parameter.")
        first, *rest = parameters
        is_first = not (
            first.kind in (first.KEYWORD_ONLY, first.VAR_KEYWORD)
            or first.name in ("env", "spiel_state")
            or any(p.name in OBSERVATION_NAMES and p.default is p.empty for p in rest)
        )
        offered = [name for name in ACT_PARAMETERS if not (is_first and name == "observation")]
        call = self._call(function, offered, ACT_EXTRAS, skip=is_first, asked=ENDINGS)
        call.takes_observation = is_first
        return call

    def _call(
        self,
        function: Callable[..., Any],
        offered: Collection[str],
        extras: Collection[str],
        skip: int = 0,
        asked: Collection[str] = (),
    ) -> Call:
        """Return what `function` asks for after `skip` parameters.

        `asked` are offered like the others, but not to **kwargs.
        """
        call, parameters = Call(), _parameters(function) or []
        for parameter in parameters[skip:]:
            name, default = parameter.name, parameter.default
            if parameter.kind is parameter.VAR_KEYWORD and _uses(function, name):
                taken = {own.name for own in parameters} | {*getattr(function, "keywords", ())}
                call.unasked = [own for own in offered if own not in taken]
                call.names += call.unasked
            elif parameter.kind in VARIADIC:
                continue
            elif name in (*offered, *asked) or (name in extras and _is_open(parameter)):
                call.names.append(name)
            elif default is parameter.empty:
                raise InputError(
                    f"{self.name} asks for {name!r}, which we cannot give it there."
                    f"{suggestion(name, [*offered, *extras])} Give it a default, or a value in "
                    f"brackets after its name, or ask for {', '.join(offered)}."
                )
        return call


def unbound(target: Any) -> Any:
    """Return the function or class without the arguments that its SPEC has given it."""
    return target.func if isinstance(target, partial) else target


def foreign_kind(kind: type) -> str | None:
    """Return the name of the adapter that bots of this class need, if they need one."""
    spiel, layers = sys.modules.get("pyspiel"), sys.modules.get("torch.nn")
    if spiel and issubclass(kind, spiel.Bot) and not hasattr(kind, "act"):
        return "openspiel:SpielBot"
    if hasattr(kind, "step") and not hasattr(kind, "act"):
        names = [parameter.name for parameter in _parameters(kind.step) or ()]
        if names[1:2] == ["time_step"]:
            return "openspiel:TimeStepAgent"
    if layers and issubclass(kind, layers.Module):
        return None if any(hasattr(kind, name) for name in MOVE_METHODS[:-1]) else "models:TorchBot"
    return None


def _is_method_of_bot(target: Any) -> bool:
    """Return whether it is the move of an object, whose `reset` then belongs to it."""
    if not isinstance(target, MethodType) or inspect.isclass(target.__self__):
        return False
    return getattr(target.__self__, target.__name__, None) == target and not _is_factory(target)


def _is_factory(target: Any) -> bool:
    """Return whether it makes a bot: a class does, and a function that takes no observation."""
    if inspect.isclass(function := unbound(target)):
        return True
    if not inspect.isroutine(function) or (parameters := _parameters(target)) is None:
        return False
    names = [parameter.name for parameter in parameters]
    if {*names} & {*OBSERVATION_NAMES}:
        return False
    is_named_so = FACTORY_NAME.match(function.__name__) is not None
    if not names or names[0] in {*INIT_PARAMETERS, *INIT_EXTRAS} - {"env"}:
        return MOVE_ONLY.isdisjoint(names) and (is_named_so or "env" not in names)
    return is_named_so and (names[0] == "env" or parameters[0].default is not parameters[0].empty)


def _is_open(parameter: inspect.Parameter) -> bool:
    """Return whether the bot's author has left the parameter's value to the caller."""
    may_be_none = parameter.name not in ONLY_IF_REQUIRED
    return parameter.default is parameter.empty or (parameter.default is None and may_be_none)


def _method(bot: Any, name: str, on_class: bool) -> Callable[..., Any] | None:
    """Return the method with the signature that it has on an instance, if there is one."""
    if on_class and not any(name in vars(kind) for kind in bot.__mro__):
        return None
    if not callable(method := getattr(bot, name, None)):
        return None
    is_bound = isinstance(inspect.getattr_static(bot, name, None), staticmethod | classmethod)
    return MethodType(method, bot) if on_class and not is_bound else method


def _parameters(function: Callable[..., Any]) -> list[inspect.Parameter] | None:
    try:
        return list(inspect.signature(function).parameters.values())
    except ValueError:  # A compiled function may have no signature.
        return None


def _uses(function: Any, name: str) -> bool:
    """Return whether the function's code mentions its parameter. Arguments cost time to make."""
    function = unbound(function)
    function = inspect.unwrap(function.__init__ if inspect.isclass(function) else function)
    code = getattr(function, "__code__", None)
    if code is None or name not in (*code.co_varnames, *code.co_cellvars):
        return True
    mentioned = (instruction.argval for instruction in dis.get_instructions(code))
    return any(name in (one if isinstance(one, tuple) else (one,)) for one in mentioned)
