"""What the built-in games have in common."""

import math
import numbers
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from envs.game import Batch, Game, View
from protocols.errors import InputError
from protocols.specs import GameSpec

if TYPE_CHECKING:
    from envs.adapters.spaces import SeatCodec


class BuiltInGame(Game):
    """Seat 0 learns by default, and every seat sees floats and makes one choice."""

    cheap = True
    action_names: tuple[str, ...]
    observation_range: tuple[float, float] = (-math.inf, math.inf)
    turn_based = False

    def codec(self, seat: str) -> "SeatCodec":
        from gymnasium import spaces  # Training a built-in game has no need of Gymnasium.

        from envs.adapters.spaces import SeatCodec

        spec = self.spec.seats[self.spec.seat_names.index(seat)]
        seen = spaces.Box(*self.observation_range, (spec.observation.size,), np.float32)
        return SeatCodec(seat, seen, spaces.Discrete(spec.action.options))

    def script_fields(self, text: str) -> list[str]:
        """The comma-separated fields of an opponent's SPEC."""
        return [field.strip() for field in text.partition(":")[2].split(",")]

    def script_chances(self, text: str, fields: list[str], example: str) -> list[float]:
        """`fields` of the SPEC `text` as probabilities."""
        try:
            chances = [float(field) for field in fields]
        except ValueError:
            raise self.bad_script(text, example) from None
        if not all(0 <= chance <= 1 for chance in chances):
            raise InputError(f"The numbers of {text} are probabilities: keep them from 0 to 1.")
        return chances

    def bad_script(self, text: str, example: str) -> InputError:
        name = self.spec.name
        return InputError(f"{text!r} is not an opponent of {name}. Write it like {name}:{example}.")


class BuiltInBatch(Batch):
    def __init__(self, spec: GameSpec, width: int) -> None:
        self.spec = spec
        self.view = View(spec, width)
        self.obs = self.view.obs(spec.seats[0].observation)  # [S, B, O]

    def raw_observation(self, seat: int, game: int) -> tuple[Any, Mapping[str, Any]]:
        return self.obs[seat, game].copy(), {}

    def put_raw_action(self, seat: int, game: int, action: Any) -> None:
        options = self.spec.seats[seat].action.options
        index = action.item() if getattr(action, "size", None) == 1 else action
        if not isinstance(index, numbers.Integral) or not 0 <= int(index) < options:
            raise ValueError(f"{action!r} is not in Discrete({options})")
        self.view.action[seat, game, 0] = index
