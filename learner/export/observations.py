"""Declares an input for each part of an observation, and flattens them as the game's adapter does.

It must give the layout of envs/spaces/observations.py.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from sparring.envs.spaces.codec import SeatCodec
from sparring.envs.spaces.masks import MASK_KEY
from sparring.envs.spaces.observations import ObservationLayout, image_axes
from sparring.learner.export.ports import Keys, Ports, one_hot
from sparring.protocols.specs import ObservationSpec

# Given the keys, dtype, shape and meaning of a part, this returns its input [B, *shape].
GetInput = Callable[[Keys, Any, tuple[int, ...], str], Tensor]


class Observation(NamedTuple):
    floats: list[Tensor]  # each [B, any]
    images: list[Tensor]  # each [B, height, width, channels], as floats from 0 to 255


def read_observation(ports: Ports, codec: SeatCodec) -> Observation:
    """Declare the observation's inputs, and return the floats and images that the policy reads."""

    @cache  # All items of a Sequence share one input.
    def get_input(keys: Keys, dtype: Any, shape: tuple[int, ...], meaning: str) -> Tensor:
        return ports.input("observation", dtype, shape, meaning, keys)

    space, layout = codec.observation_space, codec.layout
    if codec.spec.observation.images != layout.spec.images:
        return _read_split_row(codec.spec.observation, get_input)
    if codec.mask_names and isinstance(space, spaces.Dict):
        space = spaces.Dict([item for item in space.spaces.items() if item[0] != MASK_KEY])
    return _add_level_flags(layout, _SpaceReader(layout.max_items or 0).read(space, (), get_input))


def _read_split_row(spec: ObservationSpec, get_input: GetInput) -> Observation:
    """Read a batched game's row in parts, as ONNX cannot view the row's first bytes as floats."""
    start, observation = 4 * spec.floats, Observation([], [])
    if start:
        meaning = f"the row's first {start} bytes, viewed as float32"
        observation.floats.append(get_input(("floats",), np.float32, (spec.floats,), meaning))
    for i, shape in enumerate(spec.images):
        stop = start + math.prod(shape)
        meaning = f"the row's bytes from {start} up to {stop}"
        observation.images.append(get_input(("images", i), np.uint8, shape, meaning))
        start = stop
    return observation


def _add_level_flags(layout: ObservationLayout, observation: Observation) -> Observation:
    """Add the one-hot flags and image planes for the parts that take only a few values.

    Large pictures shrink here too.
    """
    floats, images = observation.floats, []
    if len(layout.codes):
        row = torch.cat(floats, 1)
        watched = row.index_select(1, torch.tensor(layout.watched, dtype=torch.int64))
        floats = [row, (watched == torch.tensor(layout.codes, dtype=torch.float32)).float()]
    for image, (shape, planes, factors) in zip(observation.images, layout.images, strict=True):
        if factors != (1, 1):
            image = _shrink(image, factors)
        if planes.size:
            added = torch.tensor(planes, dtype=torch.float32)[image.long()]
            image = torch.cat([image, added.reshape(image.shape[0], *shape[:2], -1)], 3)
        images.append(image)
    return Observation(floats, images)


def _shrink(image: Tensor, factors: tuple[int, int]) -> Tensor:
    """Return what `pictures.shrink` makes of images [B, height, width, channels]."""
    means = torch.nn.functional.avg_pool2d(image.permute(0, 3, 1, 2), factors)
    # A mean that ends in a half is rounded up, even if float32 has put it just below.
    return (means + 0.5 + 0.25 / math.prod(factors)).floor().permute(0, 2, 3, 1)


class _SpaceReader:
    """Walks through a nested space. A Sequence is padded to `max_items` items."""

    def __init__(self, max_items: int) -> None:
        self.max_items = max_items

    def read(self, space: spaces.Space[Any], keys: Keys, get_input: GetInput) -> Observation:
        match space:
            case spaces.Dict() | spaces.Tuple():
                parts = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
                return _join([self.read(part, (*keys, key), get_input) for key, part in parts])
            case spaces.OneOf():
                return self._read_one_of(space, keys, get_input)
            case spaces.Sequence():
                return self._read_sequence(space, keys, get_input)
        shape = space.shape or ()
        if not math.prod(shape):
            return Observation([], [])
        value = get_input(keys, space.dtype, shape, "as the game gives it")
        if isinstance(space, spaces.Box) and (axes := image_axes(space)) is not None:
            image = value.float().permute(0, *(axis + 1 for axis in axes))
            height, width = shape[axes[0]], shape[axes[1]]
            return Observation([], [image.reshape(value.shape[0], height, width, -1)])
        flat = value.reshape(-1, math.prod(shape))
        if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
            counts = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)
            # Each flag compares one element of the observation with one of its possible values.
            elements = np.repeat(np.arange(len(counts)), counts.astype(np.int64))
            ranks = np.concatenate([np.arange(int(count)) for count in counts])
            codes = np.ravel(space.start).astype(np.int64)[elements] + ranks
            flat = flat.long().index_select(1, torch.tensor(elements)) == torch.tensor(codes)
        return Observation([flat.float()], [])

    def _read_one_of(self, space: Any, keys: Keys, get_input: GetInput) -> Observation:
        meaning = "which branch the observation is; the other branches' inputs are ignored"
        branch = get_input((*keys, "branch"), np.int64, (), meaning)[:, None]
        branches = [
            _zero_unless(branch == i, self.read(part, (*keys, i), get_input))
            for i, part in enumerate(space.spaces)
        ]
        return _join([Observation([one_hot(branch, len(branches))], []), *branches])

    def _read_sequence(self, space: Any, keys: Keys, get_input: GetInput) -> Observation:
        def get_item(i: int, keys: Keys, dtype: Any, shape: tuple[int, ...], _: str) -> Tensor:
            meaning = "the items in order, with any padding after the last"
            return get_input(keys, dtype, (self.max_items, *shape), meaning)[:, i]

        length = get_input((*keys, "length"), np.int64, (), "how many items there are")[:, None]
        parts = [Observation([(length > torch.arange(self.max_items)).float()], [])]
        for i in range(self.max_items):
            item = self.read(space.feature_space, (*keys, "item"), partial(get_item, i))
            parts.append(_zero_unless(length > i, item))
        return _join(parts)


def _join(parts: Sequence[Observation]) -> Observation:
    floats = [x for part in parts for x in part.floats]
    return Observation(floats, [x for part in parts for x in part.images])


def _zero_unless(present: Tensor, observation: Observation) -> Observation:
    """Return the observation with zeros in the rows that are not `present` [B, 1]."""
    images = [torch.where(present[:, None, None], image, 0.0) for image in observation.images]
    return Observation([torch.where(present, x, 0.0) for x in observation.floats], images)
