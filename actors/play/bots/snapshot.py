"""Copies and compares the values that a bot keeps outside itself.

A snapshot is a pickle that never leaves the process. It holds data by value. Code, generators,
a library's networks and whatever cannot be pickled are held by reference, so all copies share them.
"""

import gc
import io
import operator
import pickle
import sys
from collections import deque
from functools import cache, lru_cache, partial
from pathlib import Path
from types import BuiltinFunctionType, FunctionType, GeneratorType, MethodType, ModuleType
from typing import Any

import numpy as np

from sparring.actors.play.bots.generators import is_generator
from sparring.protocols import user_code
from sparring.protocols.arrays import Array

CODE = (type, FunctionType, ModuleType)
CACHED_FUNCTION = type(cache(id))


class Snapshot:
    """A value as it was when the snapshot was made."""

    def __init__(self, value: object) -> None:
        pickler = _Pickler(file := io.BytesIO(), pickle.HIGHEST_PROTOCOL)
        pickler.references = []
        pickler.dump(value)
        self.data, self.references = file.getvalue(), pickler.references

    def copy(self) -> Any:
        unpickler = _Unpickler(io.BytesIO(self.data))
        unpickler.references = self.references
        return unpickler.load()

    def count_models(self) -> int:
        """Return how many networks and other uncopied objects, such as sessions, it holds."""
        plain = (*CODE, BuiltinFunctionType, GeneratorType)
        return sum(
            not (isinstance(one, plain) or type(one) is object or is_generator(one))
            for one in self.references
        )

    def matches(self, value: object) -> bool:
        now = Snapshot(value)
        return now.data == self.data and all(map(operator.is_, now.references, self.references))


def restore(value: Any, earlier: Any, seen: set[int] | None = None) -> Any:
    """Give `value` the content of its `earlier` copy, and return it, or else return that copy.

    It works in place where it can, since the user's code may know one object by several names.
    """
    seen = set() if seen is None else seen
    if value is earlier or type(value) is not type(earlier) or isinstance(value, CODE):
        return earlier
    if id(value) in seen:
        return value
    seen.add(id(value))
    if isinstance(value, dict):
        items = {key: restore(value.get(key), item, seen) for key, item in earlier.items()}
        value.clear()
        for key, item in items.items():
            value[key] = item
    elif isinstance(value, list | deque | tuple):
        restored = [*map(partial(restore, seen=seen), value, earlier), *[*earlier][len(value) :]]
        if isinstance(value, tuple):
            return value if all(map(operator.is_, restored, value)) and len(value) else earlier
        value.clear()
        value.extend(restored)
    elif isinstance(value, set):
        value.clear()
        value.update(earlier)
    elif isinstance(value, np.ndarray) and value.shape == earlier.shape and value.flags.writeable:
        value[...] = earlier
    elif isinstance(value, partial):
        restore((value.func, value.args), (earlier.func, earlier.args), seen)
        restore(value.keywords, earlier.keywords, seen)
    elif isinstance(value, CACHED_FUNCTION):
        value.cache_clear()
    elif isinstance(value, MethodType):
        restore(value.__self__, earlier.__self__, seen)
    elif getattr(value, "__dict__", None) and not _pickles_itself(type(value)):
        restore(vars(value), vars(earlier), seen)
    else:
        seen.remove(id(value))
        return earlier
    return value


def is_library(module: str | None) -> bool:
    """Return whether the module of this name is Python's, Sparring's or an installed one."""
    file = getattr(sys.modules.get(module or ""), "__file__", None)
    return module in sys.builtin_module_names or (isinstance(file, str) and _is_installed(file))


@cache
def _is_installed(file: str) -> bool:
    return user_code.is_installed(Path(file))


def _reference(number: int, *state: object) -> None:
    """Stands for an object in a pickle. Its `state` is only there to be compared."""


def _with_empty_cache(function: Any, options: dict[str, Any], *results: object) -> Any:
    """Stands for a cached function in a pickle. Its `results` are only there to be compared."""
    return lru_cache(**options)(function)


class _Pickler(pickle.Pickler):
    references: list[Any]

    def reducer_override(self, value: Any) -> Any:
        if value is _reference:
            return NotImplemented
        if isinstance(value, CACHED_FUNCTION) and not is_library(value.__module__):
            # A bot may keep its memory in a cached result, which only the collector can show.
            results = gc.get_referents(value)
            return _with_empty_cache, (value.__wrapped__, value.cache_parameters(), results)
        if type(value) is np.ndarray and _is_view(value):  # Its copy must be a view too.
            offset = value.ctypes.data - value.base.ctypes.data  # type: ignore[union-attr]
            return np.ndarray, (value.shape, value.dtype, value.base, offset, value.strides)
        state: object = None
        kind: type = type(value)
        if not (isinstance(value, CODE) or _is_shared(kind) or is_generator(value)):
            try:
                if not isinstance(reduced := value.__reduce_ex__(4), str):
                    return reduced
            except Exception:
                frame = value.gi_frame if isinstance(value, GeneratorType) else None
                if all(value is not known for known in self.references):  # It may hold itself.
                    state = frame and (frame.f_lasti, {**frame.f_locals})
                    state = state or dict(getattr(value, "__dict__", {}))
        self.references.append(value)
        return _reference, (len(self.references) - 1, state)


class _Unpickler(pickle.Unpickler):
    references: list[Any]

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == (__name__, _reference.__name__):
            return lambda number, state: self.references[number]
        return super().find_class(module, name)


def _pickles_itself(kind: type) -> bool:
    """Return whether its objects may have state beside their attributes, as tensors do."""
    return any("__reduce_ex__" in vars(base) for base in kind.__mro__[:-1])


def _is_view(array: Array) -> bool:
    base = array.base
    is_plain = type(base) is np.ndarray and base.flags.c_contiguous and not base.dtype.hasobject
    return is_plain and array.size > 0


@cache
def _is_shared(kind: type) -> bool:
    """Return whether objects of this class are no memory, and too large or too special to copy."""
    layers = sys.modules.get("torch.nn")
    is_network = layers is not None and issubclass(kind, (layers.Module, layers.Parameter))
    return kind is object or (is_network and is_library(kind.__module__))
