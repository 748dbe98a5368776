"""The checks of a game's API that are too slow for training, and that training can do without."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from envs.adapters.aec import AECDriver
from envs.adapters.drivers import ParallelDriver
from envs.adapters.errors import one_line
from envs.adapters.joined import JoinedBatch
from envs.adapters.masks import MASK, unread_method
from envs.adapters.separate import DriverBatch
from envs.game import Batch


def inspect(batch: Batch) -> dict[str, str]:
    """Cautions by kind, about a batch of one game as it stands."""
    if isinstance(batch, JoinedBatch):
        return dict(batch.ask(0, inspect))
    if not isinstance(batch, DriverBatch):
        return {}
    (driver,), found, step = batch.drivers, {}, batch.steps.max()
    lists_agents = type(driver) in (AECDriver, ParallelDriver) and not batch.view.over[0]
    for seat in driver.seats.values():
        who, codec = f"{seat.agent}, step {step}", seat.codec
        if batch.view.turn[seat.index, 0]:  # Terminal observations may well leave the space.
            if fault := _fault(codec.observation_space, seat.observation, "its observation"):
                found["space"] = f"{who}: {fault}. Fix the observation or the space it declares."
            unmasked = codec.mask_names and codec.mask(seat.observation, seat.info) is None
            if not step and unmasked and (method := unread_method(driver.env)):
                found["mask"] = (
                    f"{seat.agent} may play any action, though the game has {method}. To forbid "
                    f"some, give a flag for each action in info[{MASK!r}]."
                )
        elif seat.ended and lists_agents and seat.agent in driver.env.agents:
            found["lingering"] = f"{who}: it has ended. Remove it from `agents`."
    return found


def _fault(space: spaces.Space[Any], value: Any, part: str) -> str | None:
    """Why `value` is outside `space`, down to the part. The codec has passed its shape."""
    if space.contains(value):
        return None
    inner: Mapping[Any, spaces.Space[Any]] = {}
    if isinstance(space, spaces.Dict):
        inner = {key: child for key, child in space.spaces.items() if key in value}
    elif isinstance(space, spaces.Tuple):
        inner = dict(enumerate(space.spaces))
    elif isinstance(space, spaces.Box) and np.shape(value) == space.shape:
        array = np.asarray(value)
        if (outside := (array < space.low) | (array > space.high)).any():
            index = tuple(np.argwhere(outside)[0])
            bounds = f"{space.low[index]} to {space.high[index]}"
            return f"{part} holds {array[index]} where its space allows {bounds}"
        return f"{part} is {array.dtype}, but its space is {space.dtype}"
    faults = (_fault(child, value[key], f"{part}[{key!r}]") for key, child in inner.items())
    return next(filter(None, faults), f"{part} is not in {one_line(space)}")
