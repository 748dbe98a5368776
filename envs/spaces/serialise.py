"""Gymnasium's spaces as plain data, so that a saved agent can act without its game."""

from typing import Any

import numpy as np
from gymnasium import spaces

from sparring.protocols.arrays import Array


def space_to_data(space: spaces.Space[Any]) -> list[Any]:
    """Return the space's kind and arguments. TypeError if they are not all numbers and text."""
    match space:
        case spaces.Box():
            return [
                "box",
                _compact_bounds(space.low),
                _compact_bounds(space.high),
                space.shape,
                str(space.dtype),
            ]
        case spaces.Discrete():
            return ["discrete", int(space.n), int(space.start), str(space.dtype)]
        case spaces.MultiDiscrete():
            return ["choices", space.nvec.tolist(), space.start.tolist(), str(space.dtype)]
        case spaces.MultiBinary():
            return ["bits", np.asarray(space.n).tolist()]
        case spaces.Tuple():
            return ["tuple", *map(space_to_data, space.spaces)]
        case spaces.OneOf():
            return ["one of", *map(space_to_data, space.spaces)]
        case spaces.Sequence():
            return ["sequence", space_to_data(space.feature_space), space.stack]
        case spaces.Dict() if all(type(key) in (str, int) for key in space.spaces):
            return ["dict", *([key, space_to_data(part)] for key, part in space.spaces.items())]
    raise TypeError(f"{space} cannot be stored")


def space_from_data(description: list[Any]) -> spaces.Space[Any]:
    """The inverse of `space_to_data`."""
    match description:
        case ["box", low, high, shape, dtype]:
            return spaces.Box(np.full(shape, low, dtype), np.full(shape, high, dtype), shape, dtype)
        case ["discrete", count, start, dtype]:
            space = spaces.Discrete(count, start=start)
            space.dtype = np.dtype(dtype)  # Older Gymnasium takes no such argument.
            return space
        case ["choices", counts, starts, dtype]:
            return spaces.MultiDiscrete(counts, dtype, start=starts)
        case ["bits", shape]:
            return spaces.MultiBinary(shape)
        case ["tuple", *parts]:
            return spaces.Tuple(map(space_from_data, parts))
        case ["one of", *parts]:
            return spaces.OneOf(map(space_from_data, parts))
        case ["sequence", item, stack]:
            return spaces.Sequence(space_from_data(item), stack=stack)
        case ["dict", *parts]:
            return spaces.Dict([(key, space_from_data(part)) for key, part in parts])
    raise ValueError("it holds an unknown kind of space")


def _compact_bounds(bounds: Array) -> Any:
    """Return one number if all bounds are equal, as in an image, and otherwise nested lists."""
    return bounds.flat[0].item() if len(np.unique(bounds)) == 1 else bounds.tolist()
