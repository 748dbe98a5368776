"""Finds state that a copy of a game keeps from one episode to the next.

A resume or a new actor begins with new copies, so such state is lost and the weights can differ.
"""

import hashlib
import random
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from itertools import islice
from pathlib import Path
from types import FunctionType, ModuleType

import numpy as np

from sparring.envs.adapters.adapted_game import AdaptedGame
from sparring.envs.adapters.concat_batch import ConcatBatch
from sparring.envs.adapters.user_game import UserGame
from sparring.envs.check.before_run import ask_in_fork
from sparring.envs.game import Batch, Game
from sparring.envs.randomness import random_episode
from sparring.protocols.user_code import is_installed

MAX_STEPS, MAX_EPISODE_S = 1000, 0.5  # Longer episodes are cut short.
MAX_VALUES = 100_000  # that are read of a game's attributes
REPEATS = 4  # of one episode, with a different one before each


def find_carried_state(game: Game) -> str | None:
    """Return what the game carries over, in words, or None if nothing is found."""
    if not isinstance(game, AdaptedGame | UserGame):
        return None
    return ask_in_fork(lambda heartbeat: _compare_repeats(game, heartbeat)) or None


def _compare_repeats(game: Game, heartbeat: Callable[[], None]) -> str:
    """Play one episode several times on one copy, and compare the play and the attributes.

    The attributes show a counter that will change the game only later, as in a curriculum.
    """
    steps, plays, states = MAX_STEPS, list[list[bytes]](), list[dict[str, str]]()
    with closing(game.batch(1)) as batch:
        for repeat in range(REPEATS):
            digests, deadline = [], time.monotonic() + MAX_EPISODE_S
            for digest in islice(random_episode(batch, 0, 0), steps):
                heartbeat()
                digests.append(digest)
                if not repeat and time.monotonic() > deadline and len(digests) > 1:
                    steps = len(digests)
                    break
            plays.append(digests)
            states.append(_attributes(batch))
            for _ in islice(random_episode(batch, 0, repeat + 1), steps):
                heartbeat()
    # An attribute that is new may be a cache, so only those that change are counted.
    before, after = states[-2:]
    if changed := [name for name in before if after.get(name, before[name]) != before[name]]:
        return changed[0]
    return "state" if any(play != plays[0] for play in plays) else ""


def _attributes(batch: Batch) -> dict[str, str]:
    """Return a hash of each attribute of the user's own objects in the batch, by its name."""
    if isinstance(batch, ConcatBatch):  # The game may be in another process.
        return dict(batch.call(0, _attributes))
    texts: dict[str, list[str]] = {}
    for name, text in islice(_plain_values(batch), MAX_VALUES):
        texts.setdefault(name, []).append(text)
    return {
        name: hashlib.sha256(repr(own).encode()).hexdigest() for name, own in texts.items() if name
    }


def _plain_values(root: object) -> Iterator[tuple[str, str]]:
    """Yield every plain value below `root` as text, after the name of the attribute that holds it.

    The name is empty unless the attribute is of one of the user's classes. Libraries keep clocks
    and counters that change nothing.
    """
    pending, seen = deque([("", root)]), dict[int, object]()
    while pending:
        name, value = pending.popleft()
        if (text := _as_text(value)) is not None:
            yield name, text
        elif id(value) not in seen and not isinstance(value, type | ModuleType | FunctionType):
            seen[id(value)] = value  # Holding it keeps its id from being used again.
            if isinstance(value, Mapping | list | tuple | deque | set):
                yield name, str(len(value))
                items = value.values() if isinstance(value, Mapping) else value
                pending += ((name, item) for item in items)
            kind, attributes = type(value), dict(getattr(value, "__dict__", {}))
            if is_users := _is_users(kind):
                attributes = {k: v for k, v in vars(kind).items() if k[:2] != "__"} | attributes
            pending += (
                (f"{kind.__name__}.{key}" * is_users, item) for key, item in attributes.items()
            )


def _as_text(value: object) -> str | None:
    if isinstance(value, int | float | str | bytes | np.generic | None):
        return repr(value)
    if isinstance(value, np.ndarray) and value.dtype != object:
        return hashlib.sha256(value.tobytes()).hexdigest()
    if isinstance(value, np.random.Generator):
        return repr(value.bit_generator.state)
    if isinstance(value, np.random.RandomState):
        return repr(value.get_state())
    return repr(value.getstate()) if type(value) is random.Random else None


def _is_users(kind: type) -> bool:
    if file := getattr(sys.modules.get(kind.__module__), "__file__", None):
        return not is_installed(Path(file))
    return kind.__module__ == "__main__"
