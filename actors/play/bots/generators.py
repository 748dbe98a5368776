"""Finds and reseeds the random generators that a bot has made for itself.

In a plain loop one bot plays on, and its generator never repeats. Here each trial has a new bot, so
a fixed seed would give all trials the same draws, and no seed would make a run unrepeatable.
"""

import random
import sys
from collections import deque
from collections.abc import Callable, Iterator
from itertools import islice
from operator import attrgetter, itemgetter
from types import BuiltinMethodType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from sparring.envs.randomness import reseed, seed_global_generators

MAX_VISITS, MAX_ITEMS = 2000, 64  # A bot may hold a large table, which holds no generators.
NUMPY_GENERATORS = (np.random.Generator, np.random.RandomState, np.random.BitGenerator)

Route = tuple[Callable[[Any], Any], ...]  # the getters that lead from a bot to one of its parts


def is_generator(value: object) -> bool:
    """Return whether it is a random generator, or a Gymnasium space, which holds one."""
    kinds: list[type] = [random.Random, *NUMPY_GENERATORS]
    for module, name in (("torch", "Generator"), ("gymnasium", "Space")):
        if kind := getattr(sys.modules.get(module), name, None):
            kinds.append(kind)
    return issubclass(type(value), tuple(kinds))


def routes_to_generators(bot: object, given: object) -> list[Route]:
    """Return where the bot keeps its generators, but for the one that it was `given`."""
    routes, seen = [], {id(bot): bot, id(given): given}
    queue: deque[tuple[object, Route]] = deque([(bot, ())])
    while queue and len(seen) < MAX_VISITS:
        value, route = queue.popleft()
        if is_generator(value):
            routes.append(route)
            continue
        for getter, part in _parts(value):
            if id(part) not in seen:
                seen[id(part)] = part
                queue.append((part, (*route, getter)))
    return routes


def reseed_along(routes: list[Route], bot: Any, rng: np.random.Generator) -> None:
    for route in routes:
        part = bot
        try:
            for getter in route:
                part = getter(part)
        except (AttributeError, LookupError, TypeError):  # This bot differs from the first.
            continue
        if is_generator(part):
            reseed(part, int(rng.integers(2**31)))


def global_seeds(renewals: int = 0) -> set[tuple[str, int]]:
    """Return marks of the global generators, which a seed changes.

    A Mersenne Twister also renews its key at every 624th draw, so the marks of the next `renewals`
    keys are included. Nothing is drawn from the generators themselves.
    """
    python, numpy = random.Random(0), np.random.RandomState(0)
    python.setstate(random.getstate())
    numpy.set_state(np.random.get_state())  # noqa: NPY002
    torch = sys.modules.get("torch")
    marks = {("torch", torch.initial_seed() if torch else 0)}
    for _ in range(1 + renewals):
        numpy_key: Any = numpy.get_state()
        marks |= {("python", python.getstate()[1][1]), ("numpy", int(numpy_key[1][1]))}
        python.randbytes(4 * 624)
        numpy.bytes(4 * 624)
    return marks


def reseed_globals(rng: np.random.Generator) -> None:
    seed_global_generators(seed := int(rng.integers(2**31)))
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(seed)


def _parts(value: Any) -> Iterator[tuple[Callable[[Any], Any], object]]:
    """Yield the objects that `value` holds, each with a function that gets it."""
    if isinstance(value, dict):
        yield from ((itemgetter(key), item) for key, item in islice(value.items(), MAX_ITEMS))
    elif isinstance(value, list | tuple):
        yield from ((itemgetter(place), item) for place, item in enumerate(value[:MAX_ITEMS]))
    elif not isinstance(value, type | ModuleType):
        names = [*getattr(value, "__dict__", ()), *getattr(type(value), "__slots__", ())]
        if isinstance(value, MethodType | BuiltinMethodType):
            names = ["__self__"]
        elif isinstance(value, FunctionType):
            names = ["__closure__", "__defaults__"]
        for name in [*names, "cell_contents", "args", "keywords"]:
            try:
                yield attrgetter(name), object.__getattribute__(value, name)
            except (AttributeError, ValueError, TypeError):
                continue
