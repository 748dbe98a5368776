"""Lays an action space out as choices and reals, and translates actions and masks."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from envs.adapters.errors import unsupported
from envs.adapters.masks import penalties_as_flags
from envs.adapters.observations import shaped
from protocols.arrays import Array, Bools, Floats
from protocols.specs import ActionSpec

MOST_OPTIONS = 32  # An integer Box with more values for an entry is played as rounded reals.
FEW_REALS = 12  # Up to here, plain Python is faster than NumPy.
FARTHEST_BOUND = 1e9  # Games write "unbounded" as the largest number of a dtype, too.

Numbers = Sequence[float] | Floats


class Part(ABC):
    """One piece of an action space, which knows its places in a row."""

    @abstractmethod
    def decode(self, choices: Numbers, reals: Numbers) -> Any:
        """The game's own form of this part, always inside its space."""

    @abstractmethod
    def encode(self, action: Any, choices: Floats, reals: Floats) -> None:
        """The inverse of `decode`; raises for an action outside the space."""

    def restrict(self, mask: Any, legal: Bools) -> None:  # noqa: B027
        """Write a mask, in the form that the space's `sample` takes, to its flags in legal [L]."""


class ActionLayout:
    """Walks the space once, and gives each part its places."""

    def __init__(self, space: spaces.Space[Any], part: str) -> None:
        self._choices: list[int] = []
        self._reals = 0
        self.root = self._add(space, part)
        self.spec = ActionSpec(tuple(self._choices), self._reals)

    def take_choices(self, counts: Sequence[int]) -> tuple[slice, slice]:
        """The places of more choices in a row, and of their flags in a mask."""
        first_choice, first_flag = len(self._choices), sum(self._choices)
        self._choices += counts
        return slice(first_choice, len(self._choices)), slice(first_flag, sum(self._choices))

    def take_reals(self, count: int) -> slice:
        self._reals += count
        return slice(self._reals - count, self._reals)

    def _add(self, space: spaces.Space[Any], part: str) -> Part:
        match space:
            case spaces.Discrete():
                return Choice(self, space)
            case spaces.MultiDiscrete():
                return Choices(self, space.start, space.nvec)
            case spaces.MultiBinary():
                return Bits(self, np.zeros(space.shape, space.dtype), np.full(space.shape, 2))
            case spaces.Box():
                if space.low.dtype.kind != "f":
                    counts = space.high.astype(float) - space.low + 1
                    if (counts <= MOST_OPTIONS).all():
                        return Choices(self, space.low, counts.astype(int))
                return Reals(self, space)
            case spaces.Dict():
                return Named(self._add_each(space.spaces, part))
            case spaces.Tuple():
                return Ordered(self._add_each(dict(enumerate(space.spaces)), part))
            case spaces.OneOf():
                branch = Choice(self, spaces.Discrete(len(space.spaces)))
                return OneOf(branch, self._add_each(dict(enumerate(space.spaces)), part))
        raise unsupported(space, part)

    def _add_each(self, parts: Mapping[Any, spaces.Space[Any]], part: str) -> dict[Any, Part]:
        return {key: self._add(space, f"{part}[{key!r}]") for key, space in parts.items()}


class Choices(Part):
    """An array of whole numbers, each of `counts` options from its `start`."""

    def __init__(self, layout: ActionLayout, start: Array, counts: Array) -> None:
        self.start, self.counts = start, counts
        self.place, self.flags = layout.take_choices(counts.ravel().tolist())

    def decode(self, choices: Numbers, reals: Numbers) -> Any:
        indices = np.array(choices[self.place], np.int64).reshape(self.start.shape)
        return np.array(indices + self.start, self.start.dtype)

    def encode(self, action: Any, choices: Floats, reals: Floats) -> None:
        indices = _numbers(action, self.start.shape) - self.start
        if not ((indices >= 0) & (indices < self.counts) & (indices == indices.round())).all():
            raise ValueError("no such option")
        choices[self.place] = indices.ravel()

    def restrict(self, mask: Any, legal: Bools) -> None:
        flags = legal[self.flags]
        given = shaped(_end_to_end(mask), flags.shape)
        flags[:] = given if given.min() >= 0 else penalties_as_flags(given)


class Choice(Choices):
    """A Discrete space, whose actions are scalars."""

    def __init__(self, layout: ActionLayout, space: "spaces.Discrete[Any]") -> None:
        super().__init__(layout, np.array(space.start), np.array(space.n))
        self.index: int = self.place.start
        self.actions = (int(space.start) + np.arange(int(space.n))).astype(space.dtype)

    def decode(self, choices: Numbers, reals: Numbers) -> Any:
        return self.actions[int(choices[self.index])]

    def encode(self, action: Any, choices: Floats, reals: Floats) -> None:
        choices[self.index] = self.actions.tolist().index(np.asarray(action).item())


class Bits(Choices):
    def restrict(self, mask: Any, legal: Bools) -> None:
        """As in Gymnasium, 0 and 1 force a bit and 2 leaves it free."""
        forced = shaped(mask, self.start.shape).reshape(-1, 1)
        legal[self.flags] = (forced != [1, 0]).ravel()


class Reals(Part):
    """A Box as `centre + radius * real`, clipped. The radius is 1 where a bound is missing."""

    def __init__(self, layout: ActionLayout, box: spaces.Box) -> None:
        self.box = box
        self.place = layout.take_reals(math.prod(box.shape))
        dtype: np.dtype[Any] = box.low.dtype
        self.whole = dtype.kind != "f"
        low, high = box.low.astype(float).ravel(), box.high.astype(float).ravel()
        # The largest number that both the space's dtype and a double hold exactly.
        largest = 2.0**53 if self.whole else float(np.finfo(dtype).max)
        self.low, self.high = low.clip(-largest, largest), high.clip(-largest, largest)

        has_low, has_high = low > -FARTHEST_BOUND, high < FARTHEST_BOUND
        bottom = np.select([has_low, has_high], [self.low, self.high - 2], -1)
        top = np.where(has_high, self.high, bottom + 2)
        self.centre, self.radius = (bottom + top) / 2, (top - bottom) / 2
        few = len(box.shape) == 1 and len(low) <= FEW_REALS and not self.whole
        self._few = np.c_[self.centre, self.radius, self.low, self.high].tolist() if few else None

    def decode(self, choices: Numbers, reals: Numbers) -> Any:
        if self._few:
            few = []
            for index, (centre, radius, low, high) in enumerate(self._few, self.place.start):
                value = centre + radius * float(reals[index])
                few.append((value if value > low else low) if value < high else high)
            return np.array(few, self.box.dtype)
        values = self.centre + self.radius * reals[self.place]
        values = np.fmax(np.fmin(values, self.high), self.low)
        return (
            (values.round() if self.whole else values)
            .astype(self.box.dtype)
            .reshape(self.box.shape)
        )

    def encode(self, action: Any, choices: Floats, reals: Floats) -> None:
        values = _numbers(action, self.box.shape).ravel()
        # A double on a float32 bound, such as 0.7, is inside once it has the space's dtype.
        held = values.round() if self.whole else values.astype(self.box.dtype)
        if not ((held >= self.low) & (held <= self.high)).all():
            raise ValueError("out of bounds")
        if self.whole and (held != values).any():
            raise ValueError("not whole")
        reals[self.place] = (values - self.centre) / np.where(self.radius > 0, self.radius, 1)


class Named(Part):
    def __init__(self, parts: dict[Any, Part]) -> None:
        self.parts = parts

    def decode(self, choices: Numbers, reals: Numbers) -> Any:
        return {key: part.decode(choices, reals) for key, part in self.parts.items()}

    def encode(self, action: Any, choices: Floats, reals: Floats) -> None:
        if len(action) != len(self.parts):
            raise ValueError("wrong number of parts")
        for key, part in self.parts.items():
            part.encode(action[key], choices, reals)

    def restrict(self, mask: Any, legal: Bools) -> None:
        for key, inner in mask.items() if isinstance(mask, Mapping) else enumerate(mask):
            if inner is not None:
                self.parts[key].restrict(inner, legal)


class Ordered(Named):
    def decode(self, choices: Numbers, reals: Numbers) -> Any:
        return tuple(super().decode(choices, reals).values())


class OneOf(Named):
    """A choice of branch, then an action for every branch, of which only that one is played."""

    def __init__(self, branch: Choice, parts: dict[Any, Part]) -> None:
        super().__init__(parts)
        self.branch = branch

    def decode(self, choices: Numbers, reals: Numbers) -> Any:
        branch = self.branch.decode(choices, reals)
        return branch, self.parts[branch].decode(choices, reals)

    def encode(self, action: Any, choices: Floats, reals: Floats) -> None:
        branch, inner = action
        self.branch.encode(branch, choices, reals)
        self.parts[branch].encode(inner, choices, reals)


def _numbers(action: Any, shape: tuple[int, ...]) -> Array:
    return shaped(action, shape).astype(float, casting="same_kind")


def _end_to_end(mask: Any) -> Array:
    """Nested tuples of masks as one flat array."""
    if isinstance(mask, tuple | list):
        return np.concatenate([_end_to_end(inner) for inner in mask])
    return np.ravel(mask)
