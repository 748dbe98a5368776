"""Gymnasium's spaces as plain data, so that a saved agent can act without its game."""

from typing import Any

import numpy as np
from gymnasium import spaces

from protocols.arrays import Array


def describe(space: spaces.Space[Any]) -> list[Any]:
    """Its kind and its arguments. TypeError if they are not all numbers and text."""
    match space:
        case spaces.Box():
            return ["box", _brief(space.low), _brief(space.high), space.shape, str(space.dtype)]
        case spaces.Discrete():
            return ["discrete", int(space.n), int(space.start), str(space.dtype)]
        case spaces.MultiDiscrete():
            return ["choices", space.nvec.tolist(), space.start.tolist(), str(space.dtype)]
        case spaces.MultiBinary():
            return ["bits", np.asarray(space.n).tolist()]
        case spaces.Tuple():
            return ["tuple", *map(describe, space.spaces)]
        case spaces.OneOf():
            return ["one of", *map(describe, space.spaces)]
        case spaces.Sequence():
            return ["sequence", describe(space.feature_space), space.stack]
        case spaces.Dict() if all(type(key) in (str, int) for key in space.spaces):
            return ["dict", *([key, describe(part)] for key, part in space.spaces.items())]
    raise TypeError(f"{space} cannot be stored")


def rebuild(description: list[Any]) -> spaces.Space[Any]:
    match description:
        case ["box", low, high, shape, dtype]:
            return spaces.Box(np.full(shape, low, dtype), np.full(shape, high, dtype), shape, dtype)
        case ["discrete", count, start, dtype]:
            space = spaces.Discrete(count, start=start)
            space.dtype = np.dtype(dtype)  # Older versions take no such argument.
            return space
        case ["choices", counts, starts, dtype]:
            return spaces.MultiDiscrete(counts, dtype, start=starts)
        case ["bits", shape]:
            return spaces.MultiBinary(shape)
        case ["tuple", *parts]:
            return spaces.Tuple(map(rebuild, parts))
        case ["one of", *parts]:
            return spaces.OneOf(map(rebuild, parts))
        case ["sequence", item, stack]:
            return spaces.Sequence(rebuild(item), stack=stack)
        case ["dict", *parts]:
            return spaces.Dict([(key, rebuild(part)) for key, part in parts])
    raise ValueError("it holds an unknown kind of space")


def _brief(bounds: Array) -> Any:
    """One number if it serves for all, as in a picture."""
    return bounds.flat[0].item() if len(np.unique(bounds)) == 1 else bounds.tolist()
