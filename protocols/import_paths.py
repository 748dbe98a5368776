"""Import paths, the text by which a setting names code: `module:name` or `file.py:name(p=0.3)`.

This module reads and writes that text. `user_code` imports what it names.
"""

import inspect
import math
import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from functools import partial, reduce
from pathlib import Path
from types import ModuleType

from sparring.protocols import python_objects
from sparring.protocols.errors import InputError

PETTINGZOO_FACTORIES = ("env", "parallel_env", "raw_env")
# A model's file stands where a module would, and the name says how it plays: model.onnx:greedy.
MODEL_SUFFIXES = (".onnx", ".zip", ".pt", ".pth", ".pt2", ".ts", ".safetensors", ".pkl")
MODEL_MODES = ("model", "greedy", "sample")
WITH_ARGUMENTS = re.compile(r"(.+?):([\w.]+)\((.*)\)", re.DOTALL)
ITEM_KEYS = re.compile(r"(?:\[\w[\w .-]*\])+$")  # as in POOL[3], an item of a list or dictionary
# A whole quoted string, or else one character.
ARGUMENT_TOKEN = re.compile(r"""(?<=[=\[{,\s])(?:"(?:\\.|[^"\\])*"|'[^']*')|.""", re.DOTALL)
UNESCAPED_TEXT = re.compile(r"[\w ./-]*")


def split(text: str) -> tuple[str, str, str]:
    """Return the module or file, the name, and the text in the brackets of `name(p=0.3)`."""
    if found := WITH_ARGUMENTS.fullmatch(text):
        return found[1], found[2], found[3]
    source, _, name = text.rpartition(":")
    return source, name, ""


def is_import_path(text: str) -> bool:
    source, name, _ = split(text)
    attributes = ITEM_KEYS.sub("", name).split(".")
    return bool(source) and all(part.isidentifier() for part in attributes)


def is_file(source: str) -> bool:
    """Return whether the source is a file's path. A module may end like a model: `bots.onnx`."""
    is_model = source.endswith(MODEL_SUFFIXES) and ("/" in source or os.path.isfile(source))  # noqa: PTH113
    return is_model or source.endswith(".py")


def with_absolute_file(text: str) -> str:
    """Return the import path with its file made absolute, so that it works from any folder."""
    source = split(text)[0]
    if not is_file(source):
        return text
    return f"{Path(source).expanduser().absolute()}{text.removeprefix(source)}"


def absolute_path(path: str | Path) -> Path:
    """Return the path as an absolute one without `..`. Links are not followed."""
    return Path(os.path.abspath(os.path.expanduser(path)))  # noqa: PTH100, PTH111


def split_arguments(arguments: str) -> dict[str, str]:
    """Return the text of each KEY=VALUE between commas. Brackets and quotes may hold commas."""
    items, depth = [""], 0
    for token in ARGUMENT_TOKEN.findall(arguments):
        depth += (token in ("(", "[", "{")) - (token in (")", "]", "}"))
        if token == "," and not depth:
            items.append("")
        else:
            items[-1] += token
    pairs = [item.partition("=") for item in items if item.strip()]
    table = {key.strip(): value.strip() for key, equals, value in pairs if equals}
    if depth or len(table) < len(pairs) or not all(map(str.isidentifier, table)):
        raise InputError(
            f"({arguments}) must be KEY=VALUE, with commas between and each key once. Put text "
            "that holds a comma or a bracket in quotes."
        )
    return table


def text_options(make: Callable[..., object]) -> dict[str, bool]:
    """Return the parameters of `make` that take text, and whether each may be None too.

    A parameter's annotation decides, or else its default. Annotations are compared as text,
    since many modules store them so.
    """
    found = {}
    for name, parameter in inspect.signature(make).parameters.items():
        annotation = parameter.annotation
        if annotation is parameter.empty:
            words = {type(parameter.default).__name__}
        else:
            text = annotation.__name__ if type(annotation) is type else str(annotation)
            words = set(re.findall(r"\w+", re.sub(r"'[^']*'|\"[^\"]*\"", "str", text)))
        if words - {"typing", "Literal", "Union", "Optional", "None", "NoneType"} == {"str"}:
            found[name] = parameter.default is None or bool(words & {"Optional", "None"})
    return found


def name_code(value: object, is_opponent: bool = False) -> str:
    """Return the text that stands for a function or class in the settings.

    That is its import path if it has one, and else a name from `python_objects`.
    A mapping is a line-up of opponents, by seat. An opponent may be an object that is already made.
    """
    if isinstance(value, Mapping):
        return "+".join(f"{seat}={name_code(opponent, True)}" for seat, opponent in value.items())
    if isinstance(value, str) or hasattr(value, "__fspath__"):
        return str(value)
    is_network = hasattr(value, "state_dict") and not inspect.isclass(value)
    if (is_network or not callable(value)) and not is_opponent:
        kind = type(value).__name__
        raise InputError(
            f"This {kind} is already made, and each worker has to make its own. Give the function "
            f"or class that makes it, with any arguments as functools.partial({kind}, ...)."
        )
    return _import_path(value) or _import_path_of_partial(value) or python_objects.register(value)


def _import_path(code: object) -> str | None:
    """Return the path by which another process would find this very function or class, if any."""
    for module_name, name in _candidate_places(code):
        if module_name == "__main__" or not (module := sys.modules.get(module_name)):
            continue  # To import a script would run it.
        found = reduce(partial(inspect.getattr_static, default=None), name.split("."), module)
        if (found.__func__ if isinstance(found, staticmethod) else found) is not code:
            continue
        if python_objects.can_be_imported(module):
            return f"{module_name}:{name}"
    return None


def _candidate_places(code: object) -> Iterator[tuple[str, str]]:
    """Yield each module that may hold `code`, with the name that it would have there."""
    yield getattr(code, "__module__", ""), getattr(code, "__qualname__", "")
    # PettingZoo's factories are closures, which lie beside the game's raw_env.
    modules = [(name, m) for name, m in list(sys.modules.items()) if type(m) is ModuleType]
    for module_name in sorted(name for name, module in modules if "raw_env" in vars(module)):
        yield from ((module_name, name) for name in PETTINGZOO_FACTORIES)


def _import_path_of_partial(value: object) -> str | None:
    """Return `module:name(key=value)` for a partial whose keywords would read back unchanged."""
    if type(value) is not partial or value.args or not (path := _import_path(value.func)):
        return None
    if not all(key.isidentifier() and _reads_back(item) for key, item in value.keywords.items()):
        return None
    keywords = ",".join(f"{key}={item!r}" for key, item in sorted(value.keywords.items()))
    return f"{path}({keywords})" if keywords else path


def _reads_back(value: object) -> bool:
    if type(value) is str:
        return bool(UNESCAPED_TEXT.fullmatch(value))
    if type(value) is float:
        return math.isfinite(value)
    return value is None or type(value) in (int, bool)
