"""Translates between a seat's Gymnasium spaces and its flat rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from envs.adapters.actions import ActionLayout, Numbers
from envs.adapters.errors import Breach, one_line
from envs.adapters.observations import ObservationLayout
from protocols.arrays import Array, Bools, Floats
from protocols.specs import SeatSpec

MASK = "action_mask"

# What NumPy and indexing raise for a value of the wrong form.
MISFITS = (ValueError, TypeError, LookupError, OverflowError)


class SeatCodec:
    """Discrete observations become one-hots, pictures stay bytes, and all else becomes floats.

    A mask comes from the observation's `action_mask`, or else from the info's. It is either one
    flag for each option, end to end, or what the action space's `sample` takes.
    """

    def __init__(
        self, name: str, observation_space: spaces.Space[Any], action_space: spaces.Space[Any]
    ) -> None:
        self.observation_space, self.action_space = observation_space, action_space
        actions = ActionLayout(action_space, f"{name}'s action")
        self._maskable = actions.spec.options > 0
        self.mask_in_observation = False
        if self._maskable and isinstance(observation_space, spaces.Dict):
            parts = [item for item in observation_space.spaces.items() if item[0] != MASK]
            self.mask_in_observation = MASK in observation_space.spaces
            observation_space = spaces.Dict(parts)
        observations = ObservationLayout(observation_space, f"{name}'s observation")

        self.spec = SeatSpec(name, observations.spec, actions.spec)
        self._write, self._action = observations.write, actions.root
        self._has_images = bool(observations.spec.images)
        self._choices = len(actions.spec.choices)
        self._mask_shape = (actions.spec.options,)

    def write(self, observation: Any, info: Any, obs_row: Array, legal_row: Bools) -> None:
        """Fill obs_row [O] and legal_row [L], which have exactly this seat's sizes."""
        self.write_observation(observation, obs_row)
        try:
            mask = self.mask(observation, info)
            if mask is None:
                legal_row.fill(True)
            elif type(mask) is np.ndarray and mask.shape == self._mask_shape:
                legal_row[:] = mask
            else:
                legal_row.fill(True)
                self._action.restrict(mask, legal_row)
        except MISFITS as error:
            raise Breach(
                f"{self.spec.name}'s {MASK} does not fit {one_line(self.action_space)}: "
                f"{_reason(error)}. Give one flag for each of its {len(legal_row)} options."
            ) from None

    def write_observation(self, observation: Any, obs_row: Array) -> None:
        """Fill obs_row [O] alone, as for a terminal observation, whose mask means nothing."""
        try:
            if self._has_images:
                self._write(observation, *self.spec.observation.split(obs_row))
            else:
                self._write(observation, obs_row, ())
        except MISFITS as error:
            raise Breach(
                f"{self.spec.name}'s observation does not fit {one_line(self.observation_space)}: "
                f"{_reason(error)}. Fix the observation or the space that it declares."
            ) from None

    def mask(self, observation: Any, info: Any) -> Any:
        """The mask as the game gave it, or None."""
        if self.mask_in_observation:
            return observation[MASK]
        if info and self._maskable and isinstance(info, Mapping):
            return info.get(MASK)
        return None

    def decode(self, action_row: Numbers) -> Any:
        """The game's own action for a row [A]. It is inside the space, and has its dtype."""
        return self._action.decode(action_row, action_row[self._choices :])

    def encode(self, action: Any) -> Floats:
        """The row [A] for an action of the game's own; ValueError if it is outside the space."""
        row = np.zeros(self.spec.action.size, np.float32)
        try:
            self._action.encode(action, row[: self._choices], row[self._choices :])
        except MISFITS:
            raise ValueError(f"{action!r} is not in {one_line(self.action_space)}") from None
        return row


def plain_codec(seat: SeatSpec, bounds: tuple[float, float] = (-np.inf, np.inf)) -> SeatCodec:
    """For a batched game, whose observations are its rows."""
    obs, choices = seat.observation, seat.action.choices
    parts: list[spaces.Space[Any]] = [spaces.Discrete(count) for count in choices]
    parts += [spaces.Box(-1, 1, (seat.action.reals,))] if seat.action.reals else []
    pixels = spaces.Box(0, 255, (obs.size,), np.uint8)
    seen = pixels if obs.images else spaces.Box(*bounds, (obs.size,))
    codec = SeatCodec(seat.name, seen, parts[0] if len(parts) == 1 else spaces.Tuple(parts))
    codec.spec = seat
    return codec


def _reason(error: Exception) -> str:
    return f"there is no part {error}" if isinstance(error, KeyError) else str(error)
