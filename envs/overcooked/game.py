"""Overcooked's options, and a game for each layout."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from envs import options
from envs.built_in import BuiltInGame
from envs.overcooked import LAYOUTS, observation
from envs.overcooked.batch import OvercookedBatch
from envs.overcooked.conventions import CONVENTIONS, NAMES, SCRIPT_SIZE
from envs.overcooked.layout import COOKS, read_layout
from envs.overcooked.rules import Variant
from envs.strangers import pool_of, read_stranger
from protocols.arrays import Doubles
from protocols.specs import ActionSpec, GameSpec, ObservationSpec, SeatSpec


class Overcooked(BuiltInGame):
    """Its own partners are for tests, so both seats learn unless others are named."""

    action_names = ("up", "down", "right", "left", "wait", "use")
    observation_range = (0, 1)

    def __init__(
        self,
        layout: str,
        *,
        horizon: int = 400,
        shaping: float = 0.0,
        auto_start: bool = False,
        shuffle_seats: bool = True,
    ) -> None:
        self._rows, self._names = LAYOUTS[layout], NAMES[layout]
        self._variant = Variant(
            options.whole("horizon", horizon, 1, 2**31),
            options.real("shaping", shaping, 0),
            options.flag("auto_start", auto_start),
            options.flag("shuffle_seats", shuffle_seats),
        )
        self.score = "soups" if shaping else None
        seen = ObservationSpec(observation.size(read_layout(self._rows)[0]))
        action = ActionSpec((len(self.action_names),))
        self.spec = GameSpec(
            f"overcooked/{layout}",
            tuple(SeatSpec(f"cook_{seat}", seen, action) for seat in range(COOKS)),
            max_steps=self._variant.horizon,
            statistics=("soups",),
            script_size=SCRIPT_SIZE,
        )

    def batch(self, width: int, **_: object) -> OvercookedBatch:
        return OvercookedBatch(self.spec, width, self._rows, self._variant)

    @property
    def pools(self) -> Mapping[str, tuple[str, ...]]:
        return pool_of(self.spec.name, self._names)

    def script(self, text: str, seat: int) -> Doubles:
        name, slip = read_stranger(text, self.spec.name, self._names)
        return np.array([*CONVENTIONS[name], slip], float)


cramped_room = partial(Overcooked, "cramped_room")
asymmetric_advantages = partial(Overcooked, "asymmetric_advantages")
coordination_ring = partial(Overcooked, "coordination_ring")
forced_coordination = partial(Overcooked, "forced_coordination")
counter_circuit = partial(Overcooked, "counter_circuit")
