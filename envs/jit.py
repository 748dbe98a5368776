"""Compiles functions with Numba, and holds the helpers that compiled games share.

A compiled game keeps one NumPy record for each game of a batch, so its rules read as those of a
single game.
"""

import hashlib
import inspect
import logging
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, cast

import numba
import numpy as np
from numba.core import caching, event

from sparring.protocols.arrays import Bools, Doubles, Floats, Ints

if TYPE_CHECKING:
    from sparring.envs.game import View

Record = Any  # one row of a structured array, whose fields compiled code reads as attributes
Function = TypeVar("Function", bound=Callable[..., Any])

CACHE_REMEDY = "Set NUMBA_CACHE_DIR to a folder that can be written and has free space."

# By module with compiled functions: the files whose code or constants those may use.
_source_files: dict[str, frozenset[Path]] = {__name__: frozenset({Path(__file__)})}


def compiled(function: Function, uses: tuple[Path, ...] = (), **options: Any) -> Function:
    """Compile `function` on first use, and cache the result on disk. `options` are Numba's.

    The cached code is used until one of these changes: the function's own file, the files that it
    `uses` (by default, all of its folder), or those of any compiled module that it imports.
    """
    if function.__module__ not in _source_files:
        _source_files[function.__module__] = _find_source_files(function, uses)
    # Numba checks only a function's own file, and would keep running an edited callee's old code.
    # The cache's files are named after the function, so a digest in its name prevents that.
    function.__qualname__ += "_" + _digest(_source_files[function.__module__])
    dispatcher = numba.njit(**options)(function)
    try:
        dispatcher._cache = _TolerantCache(function)  # `cache=True` would set Numba's own.
    except RuntimeError:  # No folder is writable, as in a read-only container.
        _warn_once(
            "Warning: Numba can write to no cache folder, so every start compiles anew. "
            + CACHE_REMEDY
        )
    return cast(Function, dispatcher)


def _find_source_files(function: Callable[..., Any], uses: tuple[Path, ...]) -> frozenset[Path]:
    own = Path(function.__code__.co_filename)
    files = {own, *(uses or own.parent.glob("*.py"))}
    # The module's imports have run by now, so each compiled module among them has its entry.
    for value in function.__globals__.values():
        module = value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", "")
        files |= _source_files.get(module, frozenset())
    return frozenset(files)


@cache
def _digest(files: frozenset[Path]) -> str:
    contents = (path.read_bytes() for path in sorted(files))
    return hashlib.sha256(b"".join(contents)).hexdigest()[:8]


_FunctionCache: Any = caching.FunctionCache  # It has no type annotations.


class _TolerantCache(_FunctionCache):  # type: ignore[misc]
    """Numba's cache of one function, except that a damaged file or a full disk is no error."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # Unpickling a damaged file can raise nearly anything.
            _warn_once("Warning: a file in Numba's cache is unreadable, so it is compiled anew.")
            self._remove_files()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        try:
            super().save_overload(sig, data)
        except Exception as error:  # Saving first reads the index, which may be damaged.
            cause = getattr(error, "strerror", None) or type(error).__name__
            _warn_once(
                f"Warning: Numba cannot write to its cache ({cause}), so the next start compiles "
                f"anew. {CACHE_REMEDY}"
            )
            self._remove_files()  # The index may now name a file that was never written.

    def _remove_files(self) -> None:
        for path in Path(self.cache_path).glob(f"{self._impl.filename_base}*.nb[ic]"):
            with suppress(OSError):
                path.unlink()


class _CompileNotice(event.Listener):
    """Tells a person at a terminal why a first run is slow to start."""

    def on_start(self, _: object) -> None:
        if sys.stderr and sys.stderr.isatty():
            _warn_once("Compiling for this processor. That takes up to a minute, and is kept.")

    def on_end(self, _: object) -> None:
        pass


event.register("numba:compile", _CompileNotice())


@cache
def _warn_once(message: str) -> None:
    logging.getLogger("sparring").warning(message)


class Buffers(NamedTuple):
    """A `View` in a form that compiled code can take. The arrays are the view's own."""

    obs: Floats  # [S, B, O]
    turn: Bools  # [S, B]
    reward: Doubles  # [S, B]
    over: Bools  # [B]
    truncated: Bools  # [S, B]
    statistics: Doubles  # [B, K]
    order: Ints  # [B, S]
    action: Floats  # [S, B, 1]
    moved: Bools  # [S, B]
    scripted: Bools  # [S, B]
    script: Doubles  # [S, B, P]


def buffers(view: "View", obs: Floats) -> Buffers:
    """Gather the view's arrays, with `obs` [S, B, O] as the typed form of its rows."""
    return Buffers(obs, *(getattr(view, name) for name in Buffers._fields[1:]))


@compiled
def has_turn(view: Buffers, game: int) -> bool:
    waiting = False
    for seat in range(len(view.turn)):
        waiting |= view.turn[seat, game]
    return waiting


@compiled
def give_turns(view: Buffers, game: int, terminated: bool, out_of_time: bool) -> None:
    """End the episode, or else ask every seat that is not scripted for its next action."""
    view.over[game] = terminated or out_of_time
    for seat in range(len(view.turn)):
        view.turn[seat, game] = not (view.over[game] or view.scripted[seat, game])
        view.truncated[seat, game] = out_of_time and not terminated


@compiled
def uniform(state: Record) -> float:
    """A draw from [0, 1) by SplitMix64, whose state is the record's uint64 field `rng_state`."""
    state.rng_state += np.uint64(0x9E3779B97F4A7C15)
    bits = state.rng_state
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) / 2.0**53


@compiled
def randint(state: Record, count: int) -> int:
    """A uniform draw from 0 to `count` - 1."""
    return int(uniform(state) * count)
