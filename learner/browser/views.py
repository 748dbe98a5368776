"""Turns observations and pictures into the plain data that the page draws."""

import base64
import io
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from PIL import Image

from sparring.envs.scene import Drawing
from sparring.envs.spaces.codec import SeatCodec
from sparring.envs.spaces.masks import MASK_KEY
from sparring.envs.spaces.observations import image_axes
from sparring.protocols.arrays import Array, Bytes

MAX_CELLS = 1500  # A larger array is shown as a picture.
MAX_PICTURE_SIDE = 800

Node = dict[str, Any]  # {"parts": [[label, node], ...]}, {"rows": ...}, {"text": ...} or a picture


def picture_node(picture: Drawing | Bytes) -> Node:
    """Return a drawing as its shapes, and pixels [height, width, 3] as a PNG."""
    if isinstance(picture, Drawing):
        size = {"width": picture.width, "height": picture.height}
        return size | {"background": picture.background, "shapes": picture.shapes}
    image = Image.fromarray(np.ascontiguousarray(picture))
    image.thumbnail((MAX_PICTURE_SIDE, MAX_PICTURE_SIDE))
    image.save(content := io.BytesIO(), "png", compress_level=1)
    return {"png": base64.b64encode(content.getvalue()).decode()}


def observation_node(observation: Any, codec: SeatCodec) -> Node:
    """Lay out a seat's observation by the parts of its space."""
    spec = codec.spec.observation
    if spec.images and isinstance(observation, np.ndarray) and observation.shape == (spec.size,):
        floats, images = spec.split(observation)  # A batched game gives one row of bytes.
        parts = [("numbers", _array_node(floats))] * bool(spec.floats)
        return {"parts": parts + [("picture", _image_node(image)) for image in images]}
    return _node(observation, codec.observation_space, {MASK_KEY, *codec.mask_names})


def _node(value: Any, space: spaces.Space[Any] | None, masks: set[str]) -> Node:
    if isinstance(space, spaces.Dict) and isinstance(value, Mapping):
        # Keys that the space lacks are no part of the observation. The mask shows in the buttons.
        keys = [key for key in space.spaces if key not in masks and key in value]
        parts = [(str(key), _node(value[key], space[key], masks)) for key in keys]
        return parts[0][1] if [key for key, _ in parts] == ["observation"] else {"parts": parts}
    if isinstance(space, spaces.Tuple):
        pairs = enumerate(zip(value, space.spaces, strict=False))
        return {"parts": [(f"part {i}", _node(item, inner, masks)) for i, (item, inner) in pairs]}
    if isinstance(space, spaces.OneOf):
        branch, inner_value = value
        return {"parts": [(f"branch {branch}", _node(inner_value, space.spaces[branch], masks))]}
    if isinstance(space, spaces.Sequence):
        if space.stack:
            return _node(value, space.feature_space, masks)
        items = (_node(item, space.feature_space, masks) for item in value)
        return {"parts": [(f"item {i}", item) for i, item in enumerate(items)]}
    array = np.asarray(value)
    if array.dtype.kind not in "biuf":
        return {"text": "" if value is None else str(value)}
    if isinstance(space, spaces.Box) and array.shape == space.shape and (axes := image_axes(space)):
        moved = array.transpose(axes)
        return _image_node(moved.reshape(*moved.shape[:2], -1))
    return _array_node(array)


def _image_node(image: Array) -> Node:
    """Show pixels [height, width, channels]. Unless they are RGB, the channels lie side by side."""
    pixels = image if image.shape[2] == 3 else np.hstack(list(np.moveaxis(image, 2, 0)))
    return picture_node(pixels.astype(np.uint8))


def _array_node(array: Array) -> Node:
    """Show an array as a row, a grid, or a grid for each place on its shortest axis."""
    array = np.atleast_2d(array.squeeze().astype(float))
    if not array.size:
        return {"text": ""}
    if array.ndim > 2:
        outer = -1 if array.shape[-1] <= array.shape[0] else 0
        planes = np.moveaxis(array, outer, 0)
        planes = planes.reshape(-1, *planes.shape[-2:])
        if array.size <= MAX_CELLS:
            return {"parts": [(f"plane {i}", _array_node(x)) for i, x in enumerate(planes)]}
        array = _tile(planes)
    if array.size <= MAX_CELLS:
        return {"rows": [[float(f"{x:.4g}") for x in row] for row in array.tolist()]}
    if len(array) == 1:
        side = int(np.ceil(np.sqrt(array.size)))
        array = np.pad(array[0], (0, side * side - array.size)).reshape(side, side)
    return picture_node((255 * (array - array.min()) / (np.ptp(array) or 1)).astype(np.uint8))


def _tile(planes: Array) -> Array:
    """Arrange planes [K, H, W] in a square, with a line between them."""
    side, (count, height, width) = int(np.ceil(np.sqrt(len(planes)))), planes.shape
    padding = (0, side * side - count), (0, 1), (0, 1)
    padded = np.pad(planes, padding, constant_values=(planes.min() + planes.max()) / 2)
    grid = padded.reshape(side, side, height + 1, width + 1).swapaxes(1, 2)
    return np.asarray(grid.reshape(side * (height + 1), -1))
