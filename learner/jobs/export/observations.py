"""An input for each part of an observation, laid out as envs.adapters.observations does."""

import math
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from envs.adapters.observations import ObservationLayout, image_axes
from envs.adapters.spaces import MASK, SeatCodec
from learner.jobs.export.graph import Graph, Keys, Tensor, concat, one_hot, where
from protocols.specs import ObservationSpec

# The input [B, *shape] for some keys, a dtype, a shape and a meaning.
Source = Callable[[Keys, Any, tuple[int, ...], str], Tensor]


class Seen(NamedTuple):
    floats: list[Tensor]  # each [B, any]
    images: list[Tensor]  # each [B, height, width, channels], as floats from 0 to 255


def observe(graph: Graph, codec: SeatCodec) -> Seen:
    @cache
    def source(keys: Keys, dtype: Any, shape: tuple[int, ...], meaning: str) -> Tensor:
        return graph.input("observation", dtype, shape, meaning, keys)

    space, layout = codec.observation_space, codec.layout
    if codec.spec.observation.images != layout.spec.images:
        return _split_row(codec.spec.observation, source)
    if codec.mask_names and isinstance(space, spaces.Dict):
        space = spaces.Dict([item for item in space.spaces.items() if item[0] != MASK])
    return _with_levels(layout, _Reader(layout.max_items or 0).read(space, (), source))


def _split_row(spec: ObservationSpec, source: Source) -> Seen:
    """A batched game with pictures packs its floats as bytes, which ONNX cannot unpack."""
    start, seen = 4 * spec.floats, Seen([], [])
    if start:
        meaning = f"the row's first {start} bytes, viewed as float32"
        seen.floats.append(source(("floats",), np.float32, (spec.floats,), meaning))
    for i, shape in enumerate(spec.images):
        meaning = f"the row's bytes from {start} up to {(start := start + math.prod(shape))}"
        seen.images.append(source(("images", i), np.uint8, shape, meaning).float())
    return seen


def _with_levels(layout: ObservationLayout, plain: Seen) -> Seen:
    floats, images = plain.floats, []
    if len(layout.codes):
        row = concat(floats)
        floats = [row, row.take(layout.watched, 1).equals(layout.codes).float()]
    for image, (shape, planes) in zip(plain.images, layout.planes, strict=True):
        if planes.size:
            added = image.like(planes).take(image.astype(np.int64), 0)
            image = concat([image, added.unflatten(*shape[:2], -1)], 3)
        images.append(image)
    return Seen(floats, images)


class _Reader:
    def __init__(self, max_items: int) -> None:
        self.max_items = max_items

    def read(self, space: spaces.Space[Any], keys: Keys, source: Source) -> Seen:
        match space:
            case spaces.Dict() | spaces.Tuple():
                parts = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
                return _joined([self.read(part, (*keys, key), source) for key, part in parts])
            case spaces.OneOf():
                return self._one_of(space, keys, source)
            case spaces.Sequence():
                return self._sequence(space, keys, source)
        shape = space.shape or ()
        if not math.prod(shape):
            return Seen([], [])
        given = source(keys, space.dtype, shape, "as the game gives it")
        match space:
            case spaces.Box() if (axes := image_axes(space)) is not None:
                moved = given.float().transpose(0, *(axis + 1 for axis in axes))
                return Seen([], [moved.unflatten(shape[axes[0]], shape[axes[1]], -1)])
            case spaces.Discrete() | spaces.MultiDiscrete():
                counts = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)
                entries = np.repeat(np.arange(len(counts)), counts.astype(np.int64))
                ranks = np.concatenate([np.arange(int(count)) for count in counts])
                codes = np.ravel(space.start).astype(np.int64)[entries] + ranks
                hot = given.astype(np.int64).flatten().take(entries, 1).equals(codes)
                return Seen([hot.float()], [])
        return Seen([given.float().flatten()], [])

    def _one_of(self, space: Any, keys: Keys, source: Source) -> Seen:
        meaning = "which branch the observation is; the other branches' inputs are ignored"
        branch = source((*keys, "branch"), np.int64, (), meaning).flatten()
        branches = [
            _only_if(branch.equals(i), self.read(part, (*keys, i), source))
            for i, part in enumerate(space.spaces)
        ]
        return _joined([Seen([one_hot(branch, len(branches))], []), *branches])

    def _sequence(self, space: Any, keys: Keys, source: Source) -> Seen:
        def item(i: int, keys: Keys, dtype: Any, shape: tuple[int, ...], _: str) -> Tensor:
            meaning = "the items in order, with any padding after the last"
            return source(keys, dtype, (self.max_items, *shape), meaning)[:, i]

        length = source((*keys, "length"), np.int64, (), "how many items there are").flatten()
        items = [
            _only_if(length > i, self.read(space.feature_space, (*keys, "item"), partial(item, i)))
            for i in range(self.max_items)
        ]
        return _joined([Seen([(length > np.arange(self.max_items)).float()], []), *items])


def _joined(parts: Sequence[Seen]) -> Seen:
    return Seen([x for own in parts for x in own.floats], [x for own in parts for x in own.images])


def _only_if(present: Tensor, seen: Seen) -> Seen:
    """Zeros in the rows that are not `present` [B, 1]."""
    images = [where(present[:, None, None], image, 0) for image in seen.images]
    return Seen([where(present, floats, 0) for floats in seen.floats], images)
