"""Records a little play before any rounding, to find levels, ignored masks and lost precision."""

import zlib
from collections import defaultdict
from typing import Any

import numpy as np

from sparring.envs.adapters.adapted_game import AdaptedGame
from sparring.envs.game import Batch
from sparring.envs.spaces.codec import SeatCodec
from sparring.envs.spaces.levels import find_levels, may_be_levels
from sparring.envs.spaces.masks import MASK_KEY, find_ignored_mask
from sparring.envs.spaces.observations import ObservedBox
from sparring.protocols.arrays import Array, Doubles
from sparring.protocols.errors import InputError

LARGE_VALUE = 1e4  # Below it, float32 seldom rounds away more than a simulation's own noise.
MIN_PICTURES, STILL_SHARE = 32, 0.15  # A reset or a filling stack changes even a blank picture.


class PlayLog:
    def __init__(self, game: AdaptedGame) -> None:
        self.game, self.codecs = game, list(game.codecs.values())
        self._floats: dict[int, list[Doubles]] = defaultdict(list)  # by seat, rows [F]
        self._values: dict[
            str, Array
        ] = {}  # by part: its distinct values, while they may be levels
        self._rewards: list[float] = []
        self._pictures: dict[int, list[int]] = defaultdict(list)  # by seat, each turn's checksum
        self._parts: dict[str, list[ObservedBox]] = defaultdict(list)
        for part in (part for codec in self.codecs for part in codec.layout.boxes):
            self._parts[part.path].append(part)
        # Undecided parts have no levels by their bounds alone, but small integers would give some.
        self._undecided = {path for path in self._parts if self._levels(path, np.zeros(0)) is None}
        self._undecided = {path for path in self._undecided if self._levels(path, np.arange(3))}

    @property
    def may_have_levels(self) -> bool:
        """Whether more play could still change `levels`."""
        return bool(self._undecided)

    def record(self, batch: Batch) -> None:
        """Record the rewards, and the observations of the seats to move, in a batch of one."""
        self._rewards += batch.view.reward[batch.view.reward != 0].tolist()
        for seat in np.flatnonzero(batch.view.turn[:, 0]).tolist():
            codec, (observation, info) = self.codecs[seat], batch.raw_observation(seat, 0)
            self._check_mask(codec, observation, info)
            floats, images = codec.layout.exact(observation)
            self._floats[seat].append(floats)
            if images:
                self._pictures[seat].append(zlib.crc32(b"".join(map(bytes, images))))
            for part in (part for part in codec.layout.boxes if part.path in self._undecided):
                seen = floats[part.place] if isinstance(part.place, slice) else images[part.place]
                if may_be_levels(seen):
                    self._values[part.path] = np.union1d(self._values.get(part.path, []), seen)
                else:
                    self._undecided.remove(part.path)
                    self._values.pop(part.path, None)

    def levels(self) -> dict[str, tuple[int, int]]:
        """Return the lowest and highest level of each part of the observation that has any."""
        found = {p: self._levels(p, self._values.get(p, np.zeros(0))) for p in self._parts}
        return {path: levels for path, levels in found.items() if levels}

    @property
    def pictures_stand_still(self) -> bool:
        """Whether there are pictures, and no seat's changed in more than a few of its turns."""
        seen = [np.diff(own) != 0 for own in self._pictures.values() if len(own) >= MIN_PICTURES]
        return bool(seen) and all(changed.mean() < STILL_SHARE for changed in seen)

    def check_precision(self) -> None:
        """Raise InputError if float32 would merge observations or rewards that differ."""
        columns = {f"{self.codecs[s].spec.name}'s observation": v for s, v in self._floats.items()}
        for what, rows in (columns | {"A reward": [np.array([r]) for r in self._rewards]}).items():
            if len(rows) > 1 and (lost := _column_lost_in_float32(np.array(rows))) is not None:
                raise InputError(
                    f"{self.game.spec.name}: {what} holds numbers from {float(lost.min())!r} to "
                    f"{float(lost.max())!r}, which float32 cannot tell apart. Subtract their "
                    "common offset, or change their unit."
                )

    def _levels(self, path: str, seen: Array) -> tuple[int, int] | None:
        """Return one range for all seats, so that seats with equal spaces can share a policy."""
        parts = self._parts[path]
        found = [find_levels(p.box, seen, is_image=isinstance(p.place, int)) for p in parts]
        known = [levels for levels in found if levels]
        return (min(low for low, _ in known), max(high for _, high in known)) if known else None

    def _check_mask(self, codec: SeatCodec, observation: Any, info: Any) -> None:
        """Raise InputError if the named mask is missing, or if a likely mask would be ignored."""
        options, chosen = codec.spec.action.options, self.game.adapter_options.action_mask
        if chosen == MASK_KEY or not options or codec.mask(observation, info) is not None:
            return
        who = f"{self.game.spec.name}: {codec.spec.name}"
        if chosen:
            raise InputError(
                f"{who} has no {chosen!r} in its observation, its info or the game itself. "
                "Check --action-mask."
            )
        for value, path in ((observation, "observation"), (info, "info")):
            if found := find_ignored_mask(value, options, path):
                raise InputError(
                    f"{who}'s {found} looks like its legal actions, and would be ignored. If it "
                    f"is, give a flag for each action under the key {MASK_KEY!r}, or name their "
                    f"key by --action-mask KEY. If it is not, add --action-mask {MASK_KEY}."
                )


def _column_lost_in_float32(rows: Doubles) -> Doubles | None:
    """Return a column of rows [N, F] whose differences matter and are lost in float32."""
    rounded = rows.astype(np.float32)
    spread, size = rows.std(0), np.abs(rows).max(0, initial=0)
    varies = np.ptp(rows, axis=0) > 1e-14 * size
    blurred = varies & (np.abs(rows - rounded).max(0, initial=0) > 0.1 * spread)
    nothing_left = (rounded == rounded[0]).all()
    lost = np.flatnonzero(blurred & ((size > LARGE_VALUE) | nothing_left))
    return rows[:, lost[0]] if len(lost) else None
