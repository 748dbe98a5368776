"""What a game showed in a little play, before any of it was rounded, and what follows from that."""

from collections import defaultdict
from typing import Any

import numpy as np

from envs.adapters.game import AdaptedGame
from envs.adapters.levels import find_levels, may_be_codes
from envs.adapters.masks import MASK, unread_mask
from envs.adapters.observations import BoxPart
from envs.adapters.spaces import SeatCodec
from envs.game import Batch
from protocols.arrays import Array, Doubles
from protocols.errors import InputError

LARGE = 1e4  # Below it, what float32 rounds away is seldom more than the noise of a simulation.


class Samples:
    def __init__(self, game: AdaptedGame) -> None:
        self.game, self.codecs = game, list(game.codecs.values())
        self._floats: dict[int, list[Doubles]] = defaultdict(list)  # by seat, rows [F]
        self._values: dict[str, Array] = {}  # by part: the distinct ones, while they may be codes
        self._rewards: list[float] = []
        self._parts: dict[str, list[BoxPart]] = defaultdict(list)
        for part in (part for codec in self.codecs for part in codec.layout.boxes):
            self._parts[part.path].append(part)
        self._open = {path for path in self._parts if self._levels(path, np.zeros(0)) is None}
        self._open = {path for path in self._open if self._levels(path, np.arange(3))}

    @property
    def may_have_levels(self) -> bool:
        """Whether more play could still change `levels`."""
        return bool(self._open)

    def take(self, batch: Batch) -> None:
        """Look at the seats whose turn it is, in a batch of one."""
        self._rewards += batch.view.reward[batch.view.reward != 0].tolist()
        for seat in np.flatnonzero(batch.view.turn[:, 0]).tolist():
            codec, (observation, info) = self.codecs[seat], batch.raw_observation(seat, 0)
            self._check_mask(codec, observation, info)
            floats, images = codec.layout.exact(observation)
            self._floats[seat].append(floats)
            for part in (part for part in codec.layout.boxes if part.path in self._open):
                seen = floats[part.place] if isinstance(part.place, slice) else images[part.place]
                if may_be_codes(seen):
                    self._values[part.path] = np.union1d(self._values.get(part.path, []), seen)
                else:
                    self._open.remove(part.path)
                    self._values.pop(part.path, None)

    def levels(self) -> dict[str, tuple[int, int]]:
        found = {p: self._levels(p, self._values.get(p, np.zeros(0))) for p in self._parts}
        return {path: levels for path, levels in found.items() if levels}

    def check_precision(self) -> None:
        columns = {f"{self.codecs[s].spec.name}'s observation": v for s, v in self._floats.items()}
        for what, rows in (columns | {"A reward": [np.array([r]) for r in self._rewards]}).items():
            if len(rows) > 1 and (lost := _rounded_away(np.array(rows))) is not None:
                raise InputError(
                    f"{self.game.spec.name}: {what} holds numbers from {float(lost.min())!r} to "
                    f"{float(lost.max())!r}, which float32 cannot tell apart. Subtract their "
                    "common offset, or change their unit."
                )

    def _levels(self, path: str, seen: Array) -> tuple[int, int] | None:
        """One range for all seats, so that those that share a policy go on doing so."""
        parts = self._parts[path]
        found = [find_levels(p.box, seen, picture=isinstance(p.place, int)) for p in parts]
        known = [levels for levels in found if levels]
        return (min(low for low, _ in known), max(high for _, high in known)) if known else None

    def _check_mask(self, codec: SeatCodec, observation: Any, info: Any) -> None:
        options, chosen = codec.spec.action.options, self.game.reading.action_mask
        if chosen == MASK or not options or codec.mask(observation, info) is not None:
            return
        who = f"{self.game.spec.name}: {codec.spec.name}"
        if chosen:
            raise InputError(
                f"{who} has no {chosen!r} in its observation, its info or the game itself. "
                "Check --action-mask."
            )
        for value, path in ((observation, "observation"), (info, "info")):
            if found := unread_mask(value, options, path):
                raise InputError(
                    f"{who}'s {found} looks like its legal actions, and would be ignored. If it "
                    f"is, give a flag for each action under the key {MASK!r}, or name their key "
                    f"by --action-mask KEY. If it is not, add --action-mask {MASK}."
                )


def _rounded_away(rows: Doubles) -> Doubles | None:
    """A column of rows [N, F] whose differences are lost in float32, and matter."""
    rounded = rows.astype(np.float32)
    spread, size = rows.std(0), np.abs(rows).max(0, initial=0)
    varies = np.ptp(rows, axis=0) > 1e-14 * size
    blurred = varies & (np.abs(rows - rounded).max(0, initial=0) > 0.1 * spread)
    nothing_left = (rounded == rounded[0]).all()
    lost = np.flatnonzero(blurred & ((size > LARGE) | nothing_left))
    return rows[:, lost[0]] if len(lost) else None
