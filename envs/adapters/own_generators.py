"""Seeds the random generators that a game keeps, if its own `reset(seed=...)` does not.

Otherwise one made with a fixed seed would give every copy of the game the same deals, and one made
without a seed would give each run other weights.
"""

import random
from collections.abc import Callable
from typing import Any

import numpy as np

from sparring.envs.randomness import reseed

GENERATORS = (random.Random, np.random.Generator, np.random.RandomState)


def seeding_reset(env: Any) -> Callable[..., Any]:
    """Return `env.reset`, or a form of it that first seeds those generators.

    A game that has generators is reset once, to see which of them it replaces itself.
    """
    attributes = getattr(env.unwrapped, "__dict__", {})
    held = {name: value for name, value in attributes.items() if isinstance(value, GENERATORS)}
    if held:
        env.reset(seed=0)
    kept = [generator for name, generator in held.items() if attributes.get(name) is generator]

    def reset(*, seed: int) -> Any:
        for number, generator in enumerate(kept):
            reseed(generator, (seed + number) % 2**32)
        return env.reset(seed=seed)

    return reset if kept else env.reset
