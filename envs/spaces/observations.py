"""Lays an observation space out as one row, and writes observations into such rows."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import iterate

from sparring.envs.adapter_options import AdapterOptions
from sparring.envs.errors import ApiBreach, one_line, unsupported_space_error
from sparring.envs.spaces.levels import level_flags, plane_table
from sparring.envs.spaces.pictures import Factors, enlarge, shrink, shrink_factors
from sparring.protocols.arrays import Array, Bytes, Doubles, Floats, Ints
from sparring.protocols.specs import ObservationSpec

MIN_IMAGE_SIDE = 16

# Copies one part of an observation to its place among a row's floats [F] and images.
Writer = Callable[[Any, Array, Sequence[Bytes]], None]
Keys = tuple[object, ...]  # the keys that lead to a part of a nested space


class ObservedBox(NamedTuple):
    """One Box within an observation space."""

    path: str  # such as observation.board
    box: spaces.Box
    place: slice | int  # among the floats, or among the images


class ObservedImage(NamedTuple):
    """How one image gets from the game into the row. It gains planes or shrinks, never both."""

    shape: tuple[int, int, int]  # as the game gives it, with the channels last
    planes: Bytes  # [256, P] those that each value of a pixel adds
    factors: Factors  # by which it shrinks

    @property
    def shape_in_row(self) -> tuple[int, int, int]:
        (height, width, channels), (down, across) = self.shape, self.factors
        return height // down, width // across, channels * (1 + self.planes.shape[1])

    def write(self, pixels: Array, image: Bytes) -> None:
        if self.factors != (1, 1):
            shrink(pixels.astype(np.uint8, copy=False), self.factors, image)
        elif self.planes.size:
            own, added = np.split(image, [pixels.shape[2]], axis=2)
            own[...] = pixels
            added[...] = self.planes.take(own, 0).reshape(added.shape)
        else:
            image[...] = pixels


class ObservationLayout:
    """Where each part of an observation lies in its row.

    The space is walked once, to build a tree of writers, so that writing is only a few assignments.
    The *plain* row is the one without the flags and planes for levels (see levels.py), and with
    pictures at their full size. The flags follow all other floats, so they move nothing.
    """

    def __init__(
        self, space: spaces.Space[Any], seat: str, adapter_options: AdapterOptions
    ) -> None:
        self._seat, self.max_items = seat, adapter_options.max_items
        self._levels = {path: ends for path, ends in (adapter_options.levels or {}).items() if ends}
        self._floats = 0
        self._picture_side = adapter_options.picture_side
        self.images: list[ObservedImage] = []
        self._unscaled: list[tuple[int, int]] = []
        self.boxes: list[ObservedBox] = []
        self._write_plain = self._add(space, ())
        self.plain_floats = self._floats
        self.plain = ObservationSpec(self._floats, tuple(image.shape for image in self.images))
        # [K] each. Flag k is set when float `watched[k]` equals `codes[k]`.
        self.watched, self.codes = self._level_flags()
        self._reserve(len(self.codes))
        self.write = self._write_flagged if len(self.codes) else self._write_plain
        shapes = tuple(image.shape_in_row for image in self.images)
        self.spec = ObservationSpec(self._floats, shapes, tuple(self._unscaled))

    def exact(self, value: Any) -> tuple[Doubles, list[Bytes]]:
        """Return the plain floats [F] before they are rounded to float32, and the images."""
        floats = np.zeros(self.plain_floats)
        images = [np.zeros(shape, np.uint8) for shape in self.spec.images]
        self._write_plain(value, floats, images)
        return floats, images

    def set_flags(self, floats: Array) -> None:
        """Set the flags for levels in rows [..., F] whose plain floats are already written."""
        floats[..., self.plain_floats :] = floats.take(self.watched, -1) == self.codes

    def strip(self, rows: Array) -> Array:
        """Return rows [N, O] as plain ones, which datasets store."""
        plain: Array = np.zeros((len(rows), self.plain.size), self.plain.dtype)
        (floats, images), (all_floats, all_images) = self.plain.split(plain), self.spec.split(rows)
        floats[...] = all_floats[:, : self.plain_floats]
        for image, in_row, (shape, _, factors) in zip(images, all_images, self.images, strict=True):
            image[...] = enlarge(in_row[..., : shape[-1]], factors, shape)
        return plain

    def widen(self, plain: Array, row: Array) -> None:
        """The inverse of `strip`, for one row."""
        (floats, images), (all_floats, all_images) = self.plain.split(plain), self.spec.split(row)
        all_floats[: self.plain_floats] = floats
        self.set_flags(all_floats)
        for pixels, in_row, image in zip(images, all_images, self.images, strict=True):
            image.write(pixels, in_row)

    def _write_flagged(self, value: Any, floats: Array, images: Sequence[Bytes]) -> None:
        self._write_plain(value, floats, images)
        self.set_flags(floats)

    def _level_flags(self) -> tuple[Ints, Floats]:
        watched, codes = [np.zeros(0, np.int64)], [np.zeros(0, np.float32)]
        for path, box, place in self.boxes:
            if path in self._levels and isinstance(place, slice):
                entries, values = level_flags(box, *self._level_range(path))
                watched.append(place.start + entries)
                codes.append(values)
        return np.concatenate(watched), np.concatenate(codes)

    def _level_range(self, path: str) -> tuple[int, int]:
        if len(levels := self._levels[path]) != 2 or not 0 < levels[1] - levels[0] < 256:
            raise ApiBreach(
                f"The levels of {path} are {list(levels)}. Give its lowest and highest."
            )
        return levels[0], levels[1]

    def _add(self, space: spaces.Space[Any], keys: Keys) -> Writer:
        """Reserve room in the row for `space`, and return the function that writes it."""
        path = ".".join(["observation", *map(str, keys)])
        match space:
            case spaces.Box() if (axes := image_axes(space)) is not None:
                # A lone image whose axes must be moved gets no levels: once it is flattened in a
                # dataset, there is no telling which of the two orders it has.
                order = [axis for axis in axes if space.shape[axis] > 1]
                if keys or order == sorted(order):
                    self.boxes.append(ObservedBox(path, space, len(self.images)))
                return self._add_image(space.shape, axes, path)
            case spaces.Box():
                place = slice(self._floats, self._floats + space.low.size)
                self.boxes.append(ObservedBox(path, space, place))
                return self._add_numbers(space.shape, unscaled=_needs_scaling(space))
            case spaces.MultiBinary():
                return self._add_numbers(space.shape, unscaled=False)
            case spaces.Discrete():
                return self._add_one_hot(int(space.n), int(space.start))
            case spaces.MultiDiscrete():
                return self._add_one_hots(space)
            case spaces.Dict():
                return self._add_nested(space.spaces, keys)
            case spaces.Tuple():
                return self._add_nested(dict(enumerate(space.spaces)), keys)
            case spaces.OneOf():
                return self._add_one_of(space, keys)
            case spaces.Sequence():
                return self._add_sequence(space, keys)
        raise unsupported_space_error(space, self._name(keys))

    def _name(self, keys: Keys) -> str:
        return f"{self._seat}'s observation" + "".join(f"[{key!r}]" for key in keys)

    def _reserve(self, count: int) -> slice:
        self._floats += count
        return slice(self._floats - count, self._floats)

    def _add_numbers(self, shape: tuple[int, ...], *, unscaled: bool) -> Writer:
        place = self._reserve(math.prod(shape))
        if unscaled:
            adjoins = self._unscaled and self._unscaled[-1][1] == place.start
            self._unscaled.append((self._unscaled.pop()[0] if adjoins else place.start, place.stop))

        flat = len(shape) == 1

        def write(value: Any, floats: Array, images: Sequence[Bytes]) -> None:
            if type(value) is not np.ndarray or value.shape != shape:
                value = as_shape(value, shape)
            floats[place] = value if flat else value.ravel()

        return write

    def _add_one_hot(self, count: int, start: int) -> Writer:
        place = self._reserve(count)
        first, zeros = place.start, np.zeros(count, np.float32)  # cheaper to assign than 0

        def write(value: Any, floats: Array, images: Sequence[Bytes]) -> None:
            if type(value) is not int:
                value = int(value) if isinstance(value, np.integer) else as_shape(value, ()).item()
            index = int(value) - start
            if not 0 <= index < count or index + start != value:
                raise ValueError(f"{value} is no whole number from {start} to {start + count - 1}")
            floats[place] = zeros
            floats[first + index] = 1.0

        return write

    def _add_one_hots(self, space: spaces.MultiDiscrete) -> Writer:
        counts, starts = space.nvec.ravel().tolist(), space.start.ravel().tolist()
        writers = list(map(self._add_one_hot, counts, starts))

        def write(value: Any, floats: Array, images: Sequence[Bytes]) -> None:
            entries = as_shape(value, space.shape).ravel().tolist()
            for writer, entry in zip(writers, entries, strict=True):
                writer(entry, floats, images)

        return write

    def _add_image(self, shape: tuple[int, ...], axes: tuple[int, ...], path: str) -> Writer:
        moved = tuple(shape[axis] for axis in axes)
        index, plain = len(self.images), (moved[0], moved[1], math.prod(moved[2:]))
        planes, factors = np.zeros((256, 0), np.uint8), (1, 1)
        if path in self._levels:  # Its pixels are codes, whose mean would mean nothing.
            planes = plane_table(math.prod(shape), self._level_range(path)[1])
        elif self._picture_side:
            factors = shrink_factors(*plain[:2], self._picture_side)
        self.images.append(image := ObservedImage(plain, planes, factors))

        def write(value: Any, floats: Array, images: Sequence[Bytes]) -> None:
            pixels = as_shape(value, shape)
            if pixels.dtype != np.uint8 and not ((pixels >= 0) & (pixels <= 255)).all():
                raise ValueError("its pixels are not all from 0 to 255")
            image.write(pixels.transpose(axes).reshape(plain), images[index])

        return write

    def _add_nested(self, parts: dict[Any, spaces.Space[Any]], keys: Keys) -> Writer:
        writers = [(key, self._add(space, (*keys, key))) for key, space in parts.items()]

        def write(value: Any, floats: Array, images: Sequence[Bytes]) -> None:
            for key, writer in writers:
                writer(value[key], floats, images)

        return write

    # Quoted, since the class is not generic in Gymnasium 1.2.
    def _add_one_of(self, space: "spaces.OneOf[Any]", keys: Keys) -> Writer:
        """Lay out a one-hot of the branch, then every branch, with zeros in all but that one."""
        since = self._floats, len(self.images)
        write_branch = self._add_one_hot(len(space.spaces), 0)
        writers = [self._add(branch, (*keys, i)) for i, branch in enumerate(space.spaces)]
        clear = self._make_clearer(*since)

        def write(value: Any, floats: Array, images: Sequence[Bytes]) -> None:
            branch, inner = value
            clear(None, floats, images)
            write_branch(branch, floats, images)
            writers[branch](inner, floats, images)

        return write

    def _add_sequence(self, space: Any, keys: Keys) -> Writer:
        """Lay out a padding mask, then the items in order, with zeros after the last."""
        if (max_items := self.max_items) is None:
            raise ApiBreach(
                f"{self._name(keys)} is {one_line(space)}, whose length varies. "
                "Say how many items it can hold, by --max-items N."
            )
        since, filled = (self._floats, len(self.images)), self._reserve(max_items)
        writers = [self._add(space.feature_space, (*keys, "item")) for _ in range(max_items)]
        clear = self._make_clearer(*since)

        def write(value: Any, floats: Array, images: Sequence[Bytes]) -> None:
            items = list(iterate(space.stacked_feature_space, value) if space.stack else value)
            if len(items) > max_items:
                raise ApiBreach(f"{self._name(keys)} holds {len(items)} items. Raise --max-items.")
            clear(None, floats, images)
            floats[filled][: len(items)] = 1
            for writer, item in zip(writers, items, strict=False):
                writer(item, floats, images)

        return write

    def _make_clearer(self, first_float: int, first_image: int) -> Writer:
        """Return a writer that zeroes all that has been reserved since this float and image."""
        own_floats = slice(first_float, self._floats)
        own_images = slice(first_image, len(self.images))

        def clear(_: None, floats: Array, images: Sequence[Bytes]) -> None:
            floats[own_floats] = 0
            for image in images[own_images]:
                image.fill(0)

        return clear


def from_tensor(value: Any) -> Any:
    """Return a torch tensor as an array, whatever its device or gradient, and all else as it is."""
    if not hasattr(type(value), "requires_grad"):
        return value
    return (value.double() if value.is_floating_point() else value).numpy(force=True)


def as_shape(value: Any, shape: tuple[int, ...]) -> Array:
    """Return `value` as an array of this shape, or raise ValueError.

    Only axes of length 1 may differ. Plain assignment would hide a wrong shape by broadcasting.
    """
    try:
        array: Array = np.asarray(value)
    except (RuntimeError, TypeError):  # NumPy refuses a tensor with a gradient, or on a GPU.
        is_list = isinstance(value, list | tuple)
        array = np.asarray(list(map(from_tensor, value)) if is_list else from_tensor(value))
    if array.shape == shape:
        return array
    if array.squeeze().shape != tuple(size for size in shape if size != 1):
        raise ValueError(f"it has shape {array.shape}, not {shape}")
    return array.reshape(shape)


def _needs_scaling(box: spaces.Box) -> bool:
    return box.low.dtype.kind == "f" or bool((box.low < -1).any() or (box.high > 1).any())


def image_axes(box: spaces.Box) -> tuple[int, ...] | None:
    """Return an image's axes in the order height, width, then the rest. None if it is no image."""
    shape = box.shape
    if box.dtype != np.uint8 or not 2 <= len(shape) <= 4 or box.high.max(initial=0) < 255:
        return None
    height = max(range(len(shape) - 1), key=lambda axis: min(shape[axis : axis + 2]))
    sides = (height, height + 1)
    if min(shape[axis] for axis in sides) < MIN_IMAGE_SIDE:
        return None
    return (*sides, *(axis for axis in range(len(shape)) if axis not in sides))
