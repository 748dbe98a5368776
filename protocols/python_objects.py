"""Functions and classes that have no import path, such as a lambda or a class in a notebook.

Settings hold only text, so each such object gets a name like `<python-3fa2b1c8>:make`. The name has
a meaning only in the process that was given the object, and in the workers that it is sent to.
The object itself is never written to a file.
"""

import hashlib
import inspect
import io
import pickle
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from importlib.machinery import PathFinder
from types import CodeType, FunctionType, ModuleType
from typing import Any
from uuid import uuid4

from sparring.protocols.errors import InputError, blame

NAME = re.compile(r"<python-[0-9a-f]{8}>:\w+")


@dataclass
class _Scope:
    """The objects of one call of the API, such as one `sparring.train`."""

    # By `id`. A closure's state may change during the call, and its name must not.
    names: dict[int, tuple[object, str]] = field(default_factory=dict)
    used: set[str] = field(default_factory=set)


_objects: dict[str, object] = {}
_received: dict[str, bytes] = {}  # Pickles from the driver. A worker loads only those it needs.
_scope: ContextVar[_Scope] = ContextVar("scope")
_default_scope = _Scope()


@contextmanager
def call_scope() -> Iterator[None]:
    """Send workers only the objects that are used in this block, and none of earlier calls."""
    token = _scope.set(_scope.get(_Scope()))
    try:
        yield
    finally:
        _scope.reset(token)


def is_name(text: str) -> bool:
    """Return whether `text` begins with the name of a Python object."""
    return bool(NAME.match(text))


def register(code: object) -> str:
    """Keep `code` and return its name. Equal code with equal values is named alike everywhere."""
    scope = _scope.get(_default_scope)
    if id(code) not in scope.names:
        scope.names[id(code)] = code, f"<python-{_fingerprint(code)}>:{_label(code)}"
    name = scope.names[id(code)][1]
    _objects[name] = code
    scope.used.add(name)
    return name


def is_available(text: str) -> bool:
    """Return whether this process has the object that `text` names. Workers then get it too."""
    found = NAME.match(text)
    if not (found and (found[0] in _objects or found[0] in _received)):
        return False
    _scope.get(_default_scope).used.add(found[0])
    return True


def get(name: str) -> object:
    if not is_available(name):
        raise InputError(f"{name} stands for Python code that is not here. Give the code itself.")
    if name not in _objects:
        with blame(f"Unpacking {name}"):
            _objects[name] = pickle.loads(_received[name])
    return _objects[name]


def in_use() -> set[str]:
    """Return the names of the objects that this call of the API has used."""
    return set(_scope.get(_default_scope).used)


def pack(names: Iterable[str] | None = None) -> dict[str, bytes]:
    """Pickle the named objects, by default all in use, for `receive` in another process."""
    names = filter(is_available, sorted(in_use() if names is None else names))
    return {name: _received.get(name) or _pickle(_objects[name]) for name in names}


def receive(pickles: Mapping[str, bytes]) -> None:
    """Make the objects that another process has packed available under their names."""
    _received.update({name: data for name, data in pickles.items() if name not in _objects})
    _scope.get(_default_scope).used.update(pickles)


def imported_parts(name: str) -> list[object]:
    """Return the modules, functions and classes that the object takes from importable modules.

    Its name covers none of their content, since a pickle only refers to them.
    """
    import cloudpickle

    parts: dict[int, object] = {}

    class Collector(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, part: Any) -> Any:
            if isinstance(part, ModuleType | FunctionType | type):
                module = part if isinstance(part, ModuleType) else sys.modules.get(part.__module__)
                if module and module.__name__ != "__main__" and can_be_imported(module):
                    parts[id(part)] = part
            return super().reducer_override(part)

    with suppress(Exception):  # What cannot be pickled has a name that nothing else has.
        Collector(io.BytesIO()).dump(get(name))
    return list(parts.values())


def can_be_imported(module: ModuleType) -> bool:
    """Return whether another process would find the module by its name.

    It would not if the module was loaded from a file's path.
    """
    top, *steps = module.__name__.split(".")
    finders = (finder for finder in sys.meta_path if hasattr(finder, "find_spec"))
    spec = next(filter(None, (finder.find_spec(top, None) for finder in finders)), None)
    for step in steps:
        folders = list(spec.submodule_search_locations or ()) if spec else []
        spec = spec and PathFinder.find_spec(f"{spec.name}.{step}", folders)
    file = getattr(module, "__file__", None)
    return spec is not None and (not spec.has_location or spec.origin == file)


def _label(code: object) -> str:
    inner = code.func if isinstance(code, partial) else code
    return re.sub(r"\W", "", getattr(inner, "__name__", type(inner).__name__), flags=re.A) or "code"


def _pickle(code: object) -> bytes:
    import cloudpickle

    module = inspect.getmodule(code.func if isinstance(code, partial) else code)
    if module and module.__name__ in sys.modules and not can_be_imported(module):
        cloudpickle.register_pickle_by_value(module)
    try:
        data: bytes = cloudpickle.dumps(code)
    except Exception as error:
        raise InputError(
            f"{_label(code)} cannot be sent to other processes: {error}. Make that object inside "
            "the function or class, or train with actors=0."
        ) from None
    return data


def _fingerprint(code: object) -> str:
    """Hash the code and all that it refers to, but not the file, line or cell that holds it."""
    import cloudpickle

    class ContentPickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, part: Any) -> Any:
            if isinstance(part, CodeType):
                return tuple, ((part.co_code, part.co_consts, part.co_names, part.co_varnames),)
            # cloudpickle would put a random number in the pickle of such a class.
            if isinstance(part, type) and _is_local_class(part):
                members = {k: v for k, v in vars(part).items() if _is_written_member(k, v)}
                return str, (part.__name__,), (part.__bases__, members)
            return super().reducer_override(part)

    try:
        ContentPickler(content := io.BytesIO()).dump(code)
    except Exception:  # What cannot be pickled can still be used in this process.
        return uuid4().hex[:8]
    return hashlib.sha256(content.getbuffer()).hexdigest()[:8]


def _is_local_class(kind: type) -> bool:
    return kind.__module__ == "__main__" or "<locals>" in kind.__qualname__


def _is_written_member(key: str, value: object) -> bool:
    """Return whether the class's author wrote this member, and Python did not add it."""
    return inspect.isfunction(value) or not key.startswith(("__", "_abc_"))
