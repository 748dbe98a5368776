"""Flattens an action space into categorical choices followed by continuous values ("reals")."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from sparring.envs.errors import unsupported_space_error
from sparring.envs.spaces.masks import additive_mask_to_flags
from sparring.envs.spaces.observations import as_shape
from sparring.protocols.arrays import Array, Bools, Floats
from sparring.protocols.specs import ActionSpec

MAX_BOX_OPTIONS = 32  # An integer Box with more values for an entry is played as rounded reals.
MAX_PYTHON_REALS = 12  # Up to here, plain Python is faster than NumPy.
INFINITE_BOUND = 1e9  # Some games write "unbounded" as the largest number of a dtype.

Numbers = Sequence[float] | Floats


class ActionPart(ABC):
    """One piece of an action space. It knows where its choices and reals lie in a row."""

    @abstractmethod
    def decode(self, choices: Numbers, reals: Numbers) -> Any:
        """Return this part of the action in the game's own form, always inside its space."""

    @abstractmethod
    def encode(self, action: Any, choices: Floats, reals: Floats) -> None:
        """The inverse of `decode`; raises for an action outside the space."""

    def conform(self, action: Any, clip: bool) -> Any:
        """Return the action with its floats in their Box's shape and dtype, and perhaps clipped."""
        return action

    def restrict(self, mask: Any, legal: Bools) -> None:  # noqa: B027
        """Write a mask, in the form that the space's `sample` takes, to its flags in legal [L]."""


class ActionLayout:
    """The tree of `ActionPart`s for an action space. `part` names the space in error messages."""

    def __init__(self, space: spaces.Space[Any], part: str) -> None:
        self._choices: list[int] = []
        self._reals = 0
        self.root = self._add(space, part)
        self.spec = ActionSpec(tuple(self._choices), self._reals)

    def reserve_choices(self, counts: Sequence[int]) -> tuple[slice, slice]:
        """Append choices to the row. Return their slice in a row, and their slice in a mask."""
        first_choice, first_flag = len(self._choices), sum(self._choices)
        self._choices += counts
        return slice(first_choice, len(self._choices)), slice(first_flag, sum(self._choices))

    def reserve_reals(self, count: int) -> slice:
        self._reals += count
        return slice(self._reals - count, self._reals)

    def _add(self, space: spaces.Space[Any], part: str) -> ActionPart:
        match space:
            case spaces.Discrete():
                return DiscretePart(self, space)
            case spaces.MultiDiscrete():
                return MultiDiscretePart(self, space.start, space.nvec)
            case spaces.MultiBinary():
                return MultiBinaryPart(
                    self, np.zeros(space.shape, space.dtype), np.full(space.shape, 2)
                )
            case spaces.Box():
                if space.low.dtype.kind != "f":
                    counts = space.high.astype(float) - space.low + 1
                    if (counts <= MAX_BOX_OPTIONS).all():
                        return MultiDiscretePart(self, space.low, counts.astype(int))
                return ContinuousPart(self, space)
            case spaces.Dict():
                return DictPart(self._add_each(space.spaces, part))
            case spaces.Tuple():
                return TuplePart(self._add_each(dict(enumerate(space.spaces)), part))
            case spaces.OneOf():
                branch = DiscretePart(self, spaces.Discrete(len(space.spaces)))
                return OneOfPart(branch, self._add_each(dict(enumerate(space.spaces)), part))
        raise unsupported_space_error(space, part)

    def _add_each(self, parts: Mapping[Any, spaces.Space[Any]], part: str) -> dict[Any, ActionPart]:
        return {key: self._add(space, f"{part}[{key!r}]") for key, space in parts.items()}


class MultiDiscretePart(ActionPart):
    """An array of integers. Each takes one of `counts` values, beginning at `start`."""

    def __init__(self, layout: ActionLayout, start: Array, counts: Array) -> None:
        self.start, self.counts = start, counts
        self.place, self.flags = layout.reserve_choices(counts.ravel().tolist())

    def decode(self, choices: Numbers, reals: Numbers) -> Any:
        indices = np.array(choices[self.place], np.int64).reshape(self.start.shape)
        return np.array(indices + self.start, self.start.dtype)

    def encode(self, action: Any, choices: Floats, reals: Floats) -> None:
        indices = _as_floats(action, self.start.shape) - self.start
        if not ((indices >= 0) & (indices < self.counts) & (indices == indices.round())).all():
            raise ValueError("no such option")
        choices[self.place] = indices.ravel()

    def restrict(self, mask: Any, legal: Bools) -> None:
        flags = legal[self.flags]
        given = as_shape(_flatten_mask(mask), flags.shape)
        flags[:] = given if given.min() >= 0 else additive_mask_to_flags(given)


class DiscretePart(MultiDiscretePart):
    """A Discrete space, whose actions are scalars."""

    def __init__(self, layout: ActionLayout, space: "spaces.Discrete[Any]") -> None:
        super().__init__(layout, np.array(space.start), np.array(space.n))
        self.index: int = self.place.start
        self.actions = (int(space.start) + np.arange(int(space.n))).astype(space.dtype)

    def decode(self, choices: Numbers, reals: Numbers) -> Any:
        return self.actions[int(choices[self.index])]

    def encode(self, action: Any, choices: Floats, reals: Floats) -> None:
        choices[self.index] = self.actions.tolist().index(np.asarray(action).item())


class MultiBinaryPart(MultiDiscretePart):
    def restrict(self, mask: Any, legal: Bools) -> None:
        """As in Gymnasium, 0 and 1 force a bit and 2 leaves it free."""
        forced = as_shape(mask, self.start.shape).reshape(-1, 1)
        legal[self.flags] = (forced != [1, 0]).ravel()


class ContinuousPart(ActionPart):
    """A Box as `centre + radius * real`, clipped. The radius is 1 where a bound is missing."""

    def __init__(self, layout: ActionLayout, box: spaces.Box) -> None:
        self.box = box
        self.place = layout.reserve_reals(math.prod(box.shape))
        dtype: np.dtype[Any] = box.low.dtype
        self.whole = dtype.kind != "f"  # An integer Box's values are rounded.
        low, high = box.low.astype(float).ravel(), box.high.astype(float).ravel()
        # The largest number that both the space's dtype and a double hold exactly.
        largest = 2.0**53 if self.whole else float(np.finfo(dtype).max)
        self.low, self.high = low.clip(-largest, largest), high.clip(-largest, largest)

        has_low, has_high = low > -INFINITE_BOUND, high < INFINITE_BOUND
        bottom = np.select([has_low, has_high], [self.low, self.high - 2], -1)
        top = np.where(has_high, self.high, bottom + 2)
        self.centre, self.radius = (bottom + top) / 2, (top - bottom) / 2
        few = len(box.shape) == 1 and len(low) <= MAX_PYTHON_REALS and not self.whole
        self._scalar_bounds = (
            np.c_[self.centre, self.radius, self.low, self.high].tolist() if few else None
        )

    def decode(self, choices: Numbers, reals: Numbers) -> Any:
        if self._scalar_bounds:
            few = []
            for index, (centre, radius, low, high) in enumerate(
                self._scalar_bounds, self.place.start
            ):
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
        values = _as_floats(action, self.box.shape).ravel()
        # A double on a float32 bound, such as 0.7, is inside once it has the space's dtype.
        stored = values.round() if self.whole else values.astype(self.box.dtype)
        if not ((stored >= self.low) & (stored <= self.high)).all():
            raise ValueError("out of bounds")
        if self.whole and (stored != values).any():
            raise ValueError("not whole")
        reals[self.place] = (values - self.centre) / np.where(self.radius > 0, self.radius, 1)

    def exact_reals(self, values: Array) -> Floats | None:
        """Return the reals that decode to exactly these conforming values, if there are such."""
        if self._scalar_bounds:
            pairs = zip(values.tolist(), self._scalar_bounds, strict=True)
            reals = np.array(
                [(x - bounds[0]) / (bounds[1] or 1) for x, bounds in pairs], np.float32
            )
        else:
            reals = ((values.ravel() - self.centre) / (self.radius + (self.radius == 0))).astype(
                "f"
            )
        return reals if self.decode((), reals).tolist() == values.tolist() else None

    def conform(self, action: Any, clip: bool) -> Any:
        if self.whole:
            return action
        values = as_shape(action, self.box.shape).astype(self.box.dtype, casting="same_kind")
        return np.minimum(np.maximum(values, self.box.low), self.box.high) if clip else values


class DictPart(ActionPart):
    def __init__(self, parts: dict[Any, ActionPart]) -> None:
        self.parts = parts

    def decode(self, choices: Numbers, reals: Numbers) -> Any:
        return {key: part.decode(choices, reals) for key, part in self.parts.items()}

    def encode(self, action: Any, choices: Floats, reals: Floats) -> None:
        if len(action) != len(self.parts):
            raise ValueError("wrong number of parts")
        for key, part in self.parts.items():
            part.encode(action[key], choices, reals)

    def conform(self, action: Any, clip: bool) -> Any:
        if len(action) != len(self.parts):
            raise ValueError("wrong number of parts")
        return {key: part.conform(action[key], clip) for key, part in self.parts.items()}

    def restrict(self, mask: Any, legal: Bools) -> None:
        for key, inner in mask.items() if isinstance(mask, Mapping) else enumerate(mask):
            if inner is not None:
                self.parts[key].restrict(inner, legal)


class TuplePart(DictPart):
    def decode(self, choices: Numbers, reals: Numbers) -> Any:
        return tuple(super().decode(choices, reals).values())

    def conform(self, action: Any, clip: bool) -> Any:
        return tuple(super().conform(action, clip).values())


class OneOfPart(DictPart):
    """A choice of branch, then an action for every branch, of which only that one is played."""

    def __init__(self, branch: DiscretePart, parts: dict[Any, ActionPart]) -> None:
        super().__init__(parts)
        self.branch = branch

    def decode(self, choices: Numbers, reals: Numbers) -> Any:
        branch = self.branch.decode(choices, reals)
        return branch, self.parts[branch].decode(choices, reals)

    def encode(self, action: Any, choices: Floats, reals: Floats) -> None:
        branch, inner = action
        self.branch.encode(branch, choices, reals)
        self.parts[branch].encode(inner, choices, reals)

    def conform(self, action: Any, clip: bool) -> Any:
        branch, inner = action
        return branch, self.parts[branch].conform(inner, clip)


def _as_floats(action: Any, shape: tuple[int, ...]) -> Array:
    """Convert to floats of this shape. Text and other non-numbers raise TypeError."""
    return as_shape(action, shape).astype(float, casting="same_kind")


def _flatten_mask(mask: Any) -> Array:
    """Nested tuples of masks as one flat array."""
    if isinstance(mask, tuple | list):
        return np.concatenate([_flatten_mask(inner) for inner in mask])
    return np.ravel(mask)
