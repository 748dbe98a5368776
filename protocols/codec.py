"""The wire format: a versioned msgpack header, and the arrays as raw buffers beside it.

Buffers are NumPy arrays so that they cross Ray's object store without a copy.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import msgspec
import numpy as np

from sparring.protocols.arrays import Array, Bytes

VERSION = 1

M = TypeVar("M")


class ProtocolError(ValueError):
    """A message is cut short, inconsistent, or of another kind or version."""


class Packet(NamedTuple):
    header: bytes
    buffers: list[Bytes]

    @property
    def nbytes(self) -> int:
        return len(self.header) + sum(buffer.nbytes for buffer in self.buffers)


class _Header(msgspec.Struct):
    version: int
    kind: str
    buffers: int
    body: msgspec.Raw


def encode(message: object) -> Packet:
    """Encode a dataclass. The packet shares the memory of its arrays."""
    buffers: list[Bytes] = []

    def describe(array: Array) -> tuple[str, tuple[int, ...], int]:
        if not isinstance(array, np.ndarray) or array.dtype.kind not in "biuf":
            raise TypeError(f"only arrays of numbers can be sent, not {array!r}")
        buffers.append(np.ascontiguousarray(array).reshape(-1).view(np.uint8))
        return array.dtype.str, array.shape, len(buffers) - 1

    body = msgspec.Raw(msgspec.msgpack.encode(message, enc_hook=describe))
    header = _Header(VERSION, type(message).__name__, len(buffers), body)
    return Packet(msgspec.msgpack.encode(header), buffers)


def with_changed_body(packet: Packet, change: Callable[[Any], Any]) -> Packet:
    """Apply `change` to the message as plain dicts and lists, before it is given its type."""
    header = msgspec.msgpack.decode(packet.header, type=_Header)
    header.body = msgspec.Raw(msgspec.msgpack.encode(change(msgspec.msgpack.decode(header.body))))
    return Packet(msgspec.msgpack.encode(header), packet.buffers)


def decode(packet: Packet, kind: type[M]) -> M:
    """The message, checked against `kind`. Its arrays are views of the packet's buffers."""

    def rebuild(_: type, description: Any) -> Array:
        dtype_name, shape, index = description
        dtype = np.dtype(dtype_name)
        if dtype.kind not in "biuf" or not 0 <= index < len(packet.buffers):
            raise ValueError(f"no such array: {description}")
        buffer = packet.buffers[index]
        if buffer.nbytes != math.prod(shape) * dtype.itemsize:
            raise ValueError(f"{buffer.nbytes} bytes do not make {dtype} {tuple(shape)}")
        return np.asarray(buffer.view(dtype).reshape(shape))

    try:
        header = msgspec.msgpack.decode(packet.header, type=_Header)
        if header.version != VERSION:
            raise ProtocolError(
                f"the message has protocol version {header.version}, and this Sparring speaks "
                f"{VERSION}: install the same version on every machine"
            )
        if header.kind != kind.__name__:
            raise ProtocolError(f"expected a {kind.__name__} message, not {header.kind}")
        if header.buffers != len(packet.buffers):
            raise ProtocolError(f"expected {header.buffers} buffers, not {len(packet.buffers)}")
        return msgspec.msgpack.decode(header.body, type=kind, dec_hook=rebuild)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise ProtocolError(f"damaged {kind.__name__} message: {error}") from None
