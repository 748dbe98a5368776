"""What the games that Numba compiles have in common.

Each keeps one NumPy record for each game of a batch, so its rules read as those of a single game.
"""

import hashlib
import logging
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

import numba
import numpy as np
from numba.core import event

from envs.game import View
from protocols.arrays import Bools, Doubles, Floats, Ints

Record = Any  # one row of a structured array, whose fields compiled code reads as attributes
Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function, uses: tuple[Path, ...] = (), **options: Any) -> Function:
    """Compile on first use, and keep the result on disk. `options` are Numba's.

    `uses` are the other files whose code it may call; by default, those of its folder.
    """
    # Numba checks only a function's own file, and would keep running an edited callee's old code.
    function.__qualname__ += "_" + _digest(uses or Path(function.__code__.co_filename).parent)
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # No folder is writable, as in a read-only container.
        _say_once(
            "Warning: Numba can write to no cache folder, so every start compiles anew. "
            "Set NUMBA_CACHE_DIR to a folder that can be written."
        )
        return cast(Function, numba.njit(**options)(function))


class _Notice(event.Listener):
    """Tells a person at a terminal why a first run is slow to start."""

    def on_start(self, _: object) -> None:
        if sys.stderr and sys.stderr.isatty():
            _say_once("Compiling for this processor. That takes up to a minute, and is kept.")

    def on_end(self, _: object) -> None:
        pass


event.register("numba:compile", _Notice())


@cache
def _say_once(message: str) -> None:
    logging.getLogger("sparring").warning(message)


@cache
def _digest(sources: tuple[Path, ...] | Path) -> str:
    if isinstance(sources, Path):
        shared = Path(__file__), Path(__file__).with_name("visits.py")
        sources = *shared, *(sorted(sources.glob("*.py")) if sources != shared[0].parent else [])
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:8]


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


def buffers(view: View, obs: Floats) -> Buffers:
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
    """A draw from [0, 1) by SplitMix64, whose whole state is the record's uint64 field `luck`."""
    state.luck += np.uint64(0x9E3779B97F4A7C15)
    bits = state.luck
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) / 2.0**53


@compiled
def below(state: Record, count: int) -> int:
    """A uniform draw from 0 to `count` - 1."""
    return int(uniform(state) * count)
