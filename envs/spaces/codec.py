"""Translates between a seat's Gymnasium spaces and its flat rows."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import concatenate, create_empty_array

from sparring.envs.adapter_options import DEFAULT_ADAPTER_OPTIONS, AdapterOptions
from sparring.envs.errors import ApiBreach, one_line
from sparring.envs.spaces.actions import ActionLayout, ContinuousPart, DiscretePart, Numbers
from sparring.envs.spaces.masks import MASK_KEY, additive_mask_to_flags, mask_names
from sparring.envs.spaces.observations import ObservationLayout, as_shape, from_tensor
from sparring.protocols.arrays import Array, Bools, Floats
from sparring.protocols.specs import SeatSpec

# What NumPy and indexing raise for a value of the wrong form.
FORMAT_ERRORS = (ValueError, TypeError, LookupError, OverflowError)
MAPPING_TYPES = (dict, Mapping)  # isinstance is five times as fast if `dict` comes first.
MAX_LISTED_ACTIONS = 1024  # Up to here, `decoder` looks a Discrete action up in a list.


class SeatCodec:
    """Writes a seat's observations and masks to rows, and decodes its actions from rows.

    Discrete observations become one-hots, images stay bytes, and all else becomes floats. A mask
    comes from the observation, or else from the info. It is either one flag for each option, end to
    end, or what the action space's `sample` takes.
    """

    def __init__(
        self,
        name: str,
        observation_space: spaces.Space[Any],
        action_space: spaces.Space[Any],
        adapter_options: AdapterOptions = DEFAULT_ADAPTER_OPTIONS,
    ) -> None:
        self.observation_space, self.action_space = observation_space, action_space
        actions = ActionLayout(action_space, f"{name}'s action")
        self.mask_names = mask_names(adapter_options.action_mask) if actions.spec.options else ()
        self._mask_key: str | None = None
        self._mask_is_additive = False  # Such a mask is added to logits, so 0 means legal.
        if self.mask_names and isinstance(observation_space, spaces.Dict):
            parts = observation_space.spaces
            self._mask_key = next((key for key in self.mask_names if key in parts), None)
            mask = parts.get(self._mask_key or MASK_KEY)
            self._mask_is_additive = isinstance(mask, spaces.Box) and bool((mask.high <= 0).all())
            observation_space = spaces.Dict([item for item in parts.items() if item[0] != MASK_KEY])
        self.mask_in_observation = self._mask_key is not None
        self.layout = layout = ObservationLayout(observation_space, name, adapter_options)

        self.spec = SeatSpec(name, layout.spec, actions.spec)
        self.is_flat = isinstance(observation_space, spaces.Box) and not layout.spec.images
        self._write, self._action = layout.write, actions.root
        self._has_images = bool(layout.spec.images)
        self._choices = len(actions.spec.choices)
        self._mask_shape = (actions.spec.options,)
        self.options = range(0)  # the actions of a Discrete space
        if isinstance(action_space, spaces.Discrete):
            self.options = range(start := int(action_space.start), start + int(action_space.n))

    def write(self, observation: Any, info: Any, obs_row: Array, legal_row: Bools) -> None:
        """Fill obs_row [O] and legal_row [L], which have exactly this seat's sizes."""
        self.write_observation(observation, obs_row)
        self.write_mask(observation, info, legal_row)

    def write_mask(self, observation: Any, info: Any, legal_row: Bools) -> bool:
        """Fill legal_row [L], and return whether the game gave a mask."""
        try:
            mask = self.mask(observation, info)
            if mask is None:
                legal_row.fill(True)
            elif (flags := self._flat_mask(mask)) is not None:
                legal_row[...] = flags
            else:
                legal_row.fill(True)
                self._action.restrict(mask, legal_row)
            return mask is not None
        except FORMAT_ERRORS as error:
            raise ApiBreach(
                f"{self.spec.name}'s {MASK_KEY} does not fit {one_line(self.action_space)}: "
                f"{_reason(error)}. Give a flag for each of its {len(legal_row)} options, "
                "1 where it is legal and 0 elsewhere."
            ) from None

    def _flat_mask(self, mask: Any) -> Array | None:
        """Return the flags [L] of a mask with one number for each option, or None for any other."""
        if type(mask) is not np.ndarray and type(mask := from_tensor(mask)) is not np.ndarray:
            if isinstance(mask, Mapping) or not all(map(np.isscalar, mask)):
                return None
            mask = np.asarray(mask)
        if mask.shape != self._mask_shape:
            return None
        # This finds a negative entry or a NaN in a tenth of the time that `min` takes.
        if mask.dtype.kind in "if" and (
            self._mask_is_additive or not mask.item(mask.argmin()) >= 0
        ):
            self._mask_is_additive = True
            return additive_mask_to_flags(mask)
        return mask  # type: ignore[no-any-return]

    def write_observation(self, observation: Any, obs_row: Array) -> None:
        """Fill obs_row [O] alone, as for a terminal observation, whose mask means nothing."""
        try:
            if self._has_images:
                self._write(observation, *self.spec.observation.split(obs_row))
            else:
                self._write(observation, obs_row, ())
        except ApiBreach:
            raise
        except FORMAT_ERRORS as error:
            if self._is_plain_row(observation):
                self.layout.widen(np.asarray(observation, obs_row.dtype), obs_row)
                return
            raise ApiBreach(
                f"{self.spec.name}'s observation does not fit {one_line(self.observation_space)}: "
                f"{_reason(error)}. Fix the observation or the space that it declares."
            ) from None

    def _is_plain_row(self, value: Any) -> bool:
        """Whether `value` is a row as datasets store it, where that differs from our own."""
        size = self.layout.plain.size
        is_flat = isinstance(value, list) or getattr(value, "ndim", 0) == 1
        return is_flat and len(value) == size != self.layout.spec.size and np.isscalar(value[0])

    def write_many(self, observations: Any, rows: Array) -> None:
        """Fill rows [N, O] in one assignment. Only for codecs whose `is_flat` is true."""
        try:
            values = as_shape(observations, (len(rows), *(self.observation_space.shape or ())))
        except FORMAT_ERRORS as error:
            raise ApiBreach(f"The observations do not fit their space: {error}.") from None
        rows[:, : self.layout.plain_floats] = values.reshape(len(rows), -1)
        self.layout.set_flags(rows)

    def mask(self, observation: Any, info: Any) -> Any:
        """The mask as the game gave it, or None."""
        if self._mask_key is not None:
            return observation[self._mask_key]
        if info and isinstance(info, MAPPING_TYPES):
            for name in self.mask_names:
                if name in info:
                    return info[name]
        return None

    def decode_many(self, rows: Floats) -> Any:
        """Return the actions for rows [N, A], in the form that a Gymnasium vector env takes."""
        if isinstance(self._action, DiscretePart):
            return self._action.actions[rows[:, 0].astype(np.int64)]
        actions: Any = create_empty_array(self.action_space, len(rows))
        return concatenate(self.action_space, list(map(self.decode, rows.tolist())), actions)

    def decode(self, action_row: Numbers) -> Any:
        """The game's own action for a row [A]. It is inside the space, and has its dtype."""
        return self._action.decode(action_row, action_row[self._choices :])

    def decoder(self) -> Callable[[Numbers], Any]:
        """Return `decode`, or a faster function that does the same."""
        if not isinstance(self._action, DiscretePart) or len(self.options) > MAX_LISTED_ACTIONS:
            return self.decode
        listed = list(self._action.actions)
        return lambda row: listed[int(row[0])]

    def encode(self, action: Any) -> Floats:
        """The row [A] for an action of the game's own; ValueError if it is outside the space."""
        row = np.zeros(self.spec.action.size, np.float32)
        try:
            self._action.encode(action, row[: self._choices], row[self._choices :])
        except FORMAT_ERRORS:
            raise ValueError(f"{action!r} is not in {one_line(self.action_space)}") from None
        return row

    def exact_row(self, action: Any) -> Floats | None:
        """Return the row [A] that decodes to exactly this conforming action of a Box, or None."""
        part = self._action
        return part.exact_reals(action) if type(part) is ContinuousPart and not part.whole else None

    def conform(self, action: Any, *, clip: bool) -> Any:
        """Return the action with its floats in their Box's shape and dtype, and perhaps clipped."""
        try:
            return self._action.conform(action, clip)
        except FORMAT_ERRORS:
            raise ValueError(f"{action!r} is not in {one_line(self.action_space)}") from None


def codec_from_spec(seat: SeatSpec, bounds: tuple[float, float] = (-np.inf, np.inf)) -> SeatCodec:
    """Make the codec for a seat of a batched game, whose observations are already flat rows."""
    obs, choices = seat.observation, seat.action.choices
    parts: list[spaces.Space[Any]] = [spaces.Discrete(count) for count in choices]
    parts += [spaces.Box(-1, 1, (seat.action.reals,))] if seat.action.reals else []
    pixels = spaces.Box(0, 255, (obs.size,), np.uint8)
    observation_space = pixels if obs.images else spaces.Box(*bounds, (obs.size,))
    codec = SeatCodec(
        seat.name, observation_space, parts[0] if len(parts) == 1 else spaces.Tuple(parts)
    )
    codec.spec = seat
    return codec


def _reason(error: Exception) -> str:
    return f"there is no part {error}" if isinstance(error, KeyError) else str(error)
