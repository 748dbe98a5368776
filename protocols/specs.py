"""What a game looks like from outside, with every space flattened once at the boundary."""

import math
from dataclasses import dataclass

import numpy as np

from sparring.protocols.arrays import Array, Bytes, Floats


@dataclass(frozen=True)
class ObservationSpec:
    """An observation is one flat row.

    Without images the row is float32. With them it is uint8, so that pixels stay small: first
    the bytes of the floats, then each image.
    """

    floats: int
    images: tuple[tuple[int, int, int], ...] = ()  # (height, width, channels) of each
    unscaled: tuple[tuple[int, int], ...] = ()  # [start, stop) of floats that need normalising

    @property
    def dtype(self) -> type:
        return np.uint8 if self.images else np.float32

    @property
    def nbytes(self) -> int:
        return 4 * self.floats + sum(map(math.prod, self.images))

    @property
    def size(self) -> int:
        return self.nbytes if self.images else self.floats

    def split(self, obs: Array) -> tuple[Floats, list[Bytes]]:
        """Views of rows [..., O]: floats [..., floats], images [..., height, width, channels]."""
        if not self.images:
            return obs, []
        start, images = 4 * self.floats, []
        floats = obs[..., :start].view(np.float32)
        for shape in self.images:
            stop = start + math.prod(shape)
            images.append(obs[..., start:stop].reshape(*obs.shape[:-1], *shape))
            start = stop
        return floats, images


@dataclass(frozen=True)
class Variable:
    """A number of the observation, a one-hot block of it, or the reward, with a few levels.

    A block's value is its set flag, counted from 1. A value's level is the nearest one.
    """

    start: int  # [start, stop) of the observation's floats
    stop: int
    low: float  # the value of level 0
    step: float
    levels: int
    span: tuple[int, int] = (0, 0)  # [first, stop) of the levels that follow a step


@dataclass(frozen=True)
class ActionSpec:
    """An action is one float32 row: an index for each choice, then the reals.

    A real of -1 or 1 means the bound of its space; the game clips what lies beyond.
    """

    choices: tuple[int, ...]  # how many options each discrete part has
    reals: int = 0

    @property
    def size(self) -> int:
        return len(self.choices) + self.reals

    @property
    def options(self) -> int:
        """The length of a legal-action mask: all choices' options, end to end."""
        return sum(self.choices)


@dataclass(frozen=True)
class SeatSpec:
    name: str
    observation: ObservationSpec
    action: ActionSpec

    def fits(self, other: "SeatSpec") -> bool:
        """Whether one policy can play both seats."""
        return (self.observation, self.action) == (other.observation, other.action)


@dataclass(frozen=True)
class GameSpec:
    name: str
    seats: tuple[SeatSpec, ...]
    max_steps: int | None = None  # most steps of one seat in an episode, if that is known
    statistics: tuple[str, ...] = ()  # the game's own metrics of an episode, such as success_rate
    script_size: int = 0  # how many numbers describe a scripted opponent
    shuffles_opponents: bool = False  # whether `View.order` changes from trial to trial

    @property
    def seat_names(self) -> list[str]:
        return [seat.name for seat in self.seats]
