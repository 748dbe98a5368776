"""Code as a setting: from an object to its name, and the arguments of `file.py:name(p=0.3)`."""

import inspect
import math
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from functools import partial, partialmethod, reduce
from types import ModuleType
from typing import Any

from protocols import handed, imports
from protocols.errors import InputError, suggestion

PIECE = re.compile(r"""(?<=[=\[{,\s])(?:"(?:\\.|[^"\\])*"|'[^']*')|.""", re.DOTALL)
FACTORIES = ("env", "parallel_env", "raw_env")  # as PettingZoo's convention has them
PLAIN_TEXT = re.compile(r"[\w ./-]*")


def text_of(value: object) -> str:
    """The name of a function or class. A mapping is a line-up, by seat."""
    if isinstance(value, Mapping):
        return "+".join(f"{seat}={text_of(who)}" for seat, who in value.items())
    if isinstance(value, str) or hasattr(value, "__fspath__"):
        return str(value)
    is_network = hasattr(value, "state_dict") and not inspect.isclass(value)
    if is_network or not callable(value):
        kind = type(value).__name__
        raise InputError(
            f"This {kind} is already made, and each worker has to make its own. Give the function "
            f"or class that makes it, with any arguments as functools.partial({kind}, ...)."
        )
    return _import_path(value) or _with_arguments(value) or handed.name_of(value)


def written(arguments: str) -> dict[str, str]:
    """The text of each KEY=VALUE between commas. Brackets and quotes may hold commas too."""
    items, depth = [""], 0
    for piece in PIECE.findall(arguments):
        depth += (piece in ("(", "[", "{")) - (piece in (")", "]", "}"))
        if piece == "," and not depth:
            items.append("")
        else:
            items[-1] += piece
    pairs = [item.partition("=") for item in items if item.strip()]
    table = {key.strip(): value.strip() for key, equals, value in pairs if equals}
    if depth or len(table) < len(pairs) or not all(map(str.isidentifier, table)):
        raise InputError(
            f"({arguments}) must be KEY=VALUE, with commas between and each key once. Put text "
            "that holds a comma or a bracket in quotes."
        )
    return table


def applied(target: Any, name: str, arguments: Mapping[str, Any]) -> Any:
    """`target` with these keywords filled in."""
    if not arguments:
        return target
    try:
        parameters = inspect.signature(target).parameters
    except (TypeError, ValueError):
        raise InputError(f"{name} takes no arguments. Leave them out.") from None
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        for key in sorted(arguments.keys() - parameters.keys()):
            known = f"It has {', '.join(parameters)}." if parameters else "Leave it out."
            raise InputError(f"{name} has no option {key}.{suggestion(key, parameters)} {known}")
    return partial(target, **arguments)


def as_class(found: Any) -> Any:
    """An opponent's class stays a class with its arguments filled in, so `act` can be read."""
    if not (isinstance(found, partial) and inspect.isclass(kind := found.func)):
        return found
    if not hasattr(kind, "act"):
        return found
    start = partialmethod(kind.__init__, *found.args, **found.keywords)
    return type(kind.__name__, (kind,), {"__init__": start, "__module__": kind.__module__})


def text_options(make: Callable[..., Any]) -> dict[str, bool]:
    """The parameters that take text, and whether each may be None too.

    By annotation, else by default. Annotations are compared as text, as many are stored so.
    """
    found = {}
    for name, parameter in inspect.signature(make).parameters.items():
        note = parameter.annotation
        if note is parameter.empty:
            words = {type(parameter.default).__name__}
        else:
            text = note.__name__ if type(note) is type else str(note)
            words = set(re.findall(r"\w+", re.sub(r"'[^']*'|\"[^\"]*\"", "str", text)))
        if words - {"typing", "Literal", "Union", "Optional", "None", "NoneType"} == {"str"}:
            found[name] = parameter.default is None or bool(words & {"Optional", "None"})
    return found


def _import_path(thing: object) -> str | None:
    """By which another process would find this very function or class, if there is one."""
    for home, name in _places(thing):
        if home == "__main__" or not (module := sys.modules.get(home)):
            continue  # To import a script would run it.
        found = reduce(partial(inspect.getattr_static, default=None), name.split("."), module)
        if (found.__func__ if isinstance(found, staticmethod) else found) is not thing:
            continue
        # The user's envs/ is merged into ours, where no finder looks for it.
        if home.partition(".")[0] in imports.OUR_PACKAGES or handed.can_be_imported(module):
            return f"{home}:{name}"
    return None


def _places(thing: object) -> Iterator[tuple[str, str]]:
    """Modules that may hold it, each with its name there."""
    yield getattr(thing, "__module__", ""), getattr(thing, "__qualname__", "")
    # PettingZoo's factories are closures, which lie beside the game's raw_env.
    modules = [(name, m) for name, m in list(sys.modules.items()) if type(m) is ModuleType]
    for home in sorted(name for name, module in modules if "raw_env" in vars(module)):
        yield from ((home, name) for name in FACTORIES)


def _with_arguments(value: object) -> str | None:
    """A partial has an import path too, if its keywords read back as they are."""
    if type(value) is not partial or value.args or not (path := _import_path(value.func)):
        return None
    if not all(key.isidentifier() and _is_plain(item) for key, item in value.keywords.items()):
        return None
    given = ",".join(f"{key}={item!r}" for key, item in sorted(value.keywords.items()))
    return f"{path}({given})" if given else path


def _is_plain(value: object) -> bool:
    if type(value) is str:
        return bool(PLAIN_TEXT.fullmatch(value))
    if type(value) is float:
        return math.isfinite(value)
    return value is None or type(value) in (int, bool)
