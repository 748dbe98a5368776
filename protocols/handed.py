"""Functions and classes that are given as Python objects, and the names that stand for them.

Settings hold text. What cannot be imported gets a name such as `<python-3fa2b1c8>:make`, which has
a meaning only where it was handed over, and in the workers that it is sent to. No file holds it.
"""

import hashlib
import inspect
import io
import pickle
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from importlib.machinery import PathFinder
from types import CodeType, ModuleType
from typing import Any
from uuid import uuid4

from protocols.errors import InputError, blame

NAME = re.compile(r"<python-[0-9a-f]{8}>:\w+")


@dataclass
class _Call:
    """One call of the API. A closure's state may change in it, and its name must not."""

    names: dict[int, tuple[object, str]] = field(default_factory=dict)  # by `id`
    used: set[str] = field(default_factory=set)


_objects: dict[str, object] = {}
_arrived: dict[str, bytes] = {}  # A worker unpacks only what it needs.
_call: ContextVar[_Call] = ContextVar("call")
_outside = _Call()


@contextmanager
def one_call() -> Iterator[None]:
    """Workers are sent what is used while this lasts, and nothing of earlier calls."""
    token = _call.set(_call.get(_Call()))
    try:
        yield
    finally:
        _call.reset(token)


def is_name(text: str) -> bool:
    return bool(NAME.match(text))


def label(thing: object) -> str:
    """What a person would call it."""
    inner = thing.func if isinstance(thing, partial) else thing
    return re.sub(r"\W", "", getattr(inner, "__name__", type(inner).__name__), flags=re.A) or "code"


def name_of(thing: object) -> str:
    """Equal code with equal values gets the same name, in another process too."""
    call = _call.get(_outside)
    if id(thing) not in call.names:
        call.names[id(thing)] = thing, f"<python-{_fingerprint(thing)}>:{label(thing)}"
    name = call.names[id(thing)][1]
    _objects[name] = thing
    call.used.add(name)
    return name


def is_here(text: str) -> bool:
    """Whether this process has what `text` names. If so, workers will get it too."""
    found = NAME.match(text)
    if not (found and (found[0] in _objects or found[0] in _arrived)):
        return False
    _call.get(_outside).used.add(found[0])
    return True


def get(name: str) -> object:
    if not is_here(name):
        raise InputError(f"{name} stands for Python code that is not here. Give the code itself.")
    if name not in _objects:
        with blame(f"Unpacking {name}"):
            _objects[name] = pickle.loads(_arrived[name])
    return _objects[name]


def in_use() -> set[str]:
    return set(_call.get(_outside).used)


def packed(names: Iterable[str] | None = None) -> dict[str, bytes]:
    """For `arrive` in another process. By default, all that this call has used."""
    names = filter(is_here, sorted(in_use() if names is None else names))
    return {name: _arrived.get(name) or _pickled(name) for name in names}


def arrive(code: Mapping[str, bytes]) -> None:
    _arrived.update({name: data for name, data in code.items() if name not in _objects})
    _call.get(_outside).used.update(code)


def can_be_imported(module: ModuleType) -> bool:
    """Whether its name would lead another process to it, as it does not after a load by path."""
    top, *steps = module.__name__.split(".")
    finders = (finder for finder in sys.meta_path if hasattr(finder, "find_spec"))
    spec = next(filter(None, (finder.find_spec(top, None) for finder in finders)), None)
    for step in steps:
        folders = list(spec.submodule_search_locations or ()) if spec else []
        spec = spec and PathFinder.find_spec(f"{spec.name}.{step}", folders)
    file = getattr(module, "__file__", None)
    return spec is not None and (not spec.has_location or spec.origin == file)


def _pickled(name: str) -> bytes:
    import cloudpickle

    thing = _objects[name]
    home = inspect.getmodule(thing.func if isinstance(thing, partial) else thing)
    if home and home.__name__ in sys.modules and not can_be_imported(home):
        cloudpickle.register_pickle_by_value(home)
    try:
        data: bytes = cloudpickle.dumps(thing)
    except Exception as error:
        raise InputError(
            f"{label(thing)} cannot be sent to other processes: {error}. Make that object inside "
            "the function or class, or train with actors=0."
        ) from None
    return data


def _fingerprint(thing: object) -> str:
    """Of its code and all that this refers to, but not of the file, line or cell that holds it."""
    import cloudpickle

    class Describer(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, part: Any) -> Any:
            if isinstance(part, CodeType):
                return tuple, ((part.co_code, part.co_consts, part.co_names, part.co_varnames),)
            if isinstance(part, type) and _is_made_here(part):  # Its pickle has a random number.
                own = {k: v for k, v in vars(part).items() if _is_content(k, v)}
                return str, (part.__name__,), (part.__bases__, own)
            return super().reducer_override(part)

    try:
        Describer(content := io.BytesIO()).dump(thing)
    except Exception:  # It can still be used in this process.
        return uuid4().hex[:8]
    return hashlib.sha256(content.getbuffer()).hexdigest()[:8]


def _is_made_here(kind: type) -> bool:
    return kind.__module__ == "__main__" or "<locals>" in kind.__qualname__


def _is_content(key: str, value: object) -> bool:
    return inspect.isfunction(value) or not key.startswith(("__", "_abc_"))
