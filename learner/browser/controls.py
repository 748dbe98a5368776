"""Makes a seat's buttons and sliders from its action space, and checks what a browser plays.

A browser's action is a list: an index for each discrete part, then the continuous values in the
space's own units. That is the order of an action row.
"""

import re
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from sparring.envs.scene import Scene
from sparring.envs.spaces.actions import (
    ActionLayout,
    ActionPart,
    ContinuousPart,
    DictPart,
    MultiDiscretePart,
    OneOfPart,
)
from sparring.envs.spaces.codec import SeatCodec
from sparring.learner.browser.messages import Refusal
from sparring.protocols.arrays import Bools, Floats

MAX_DISABLED_OPTIONS = 40  # With more options than this, only the legal ones are listed.
MAX_MAGNITUDE = 1e6  # of a value that its space does not bound
REPEAT_AFTER_S = 0.2  # A key that is down for less is a tap, which is played once.
QUEUED_TAPS = 2


class Choice(NamedTuple):
    """One discrete part of an action."""

    label: str
    start: int  # the game's own number for its first option
    flags: slice  # its options' places in the mask


class Slider(NamedTuple):
    """One continuous value. The slider spans `centre ± radius`, even where a bound is missing."""

    label: str
    centre: float
    radius: float
    low: float
    high: float
    is_whole: bool


class Controls:
    """The controls of one seat."""

    def __init__(self, codec: SeatCodec) -> None:
        self.choices: list[Choice] = []
        self.sliders: list[Slider] = []
        self._options = 0
        self._add(ActionLayout(codec.action_space, "The action").root, "")

    @property
    def is_single_choice(self) -> bool:
        return len(self.choices) == 1 and not self.sliders

    def to_page(self, scene: Scene, legal: Bools) -> dict[str, Any]:
        """Return the controls as the page takes them. `legal` [L] disables options."""
        names = scene.actions[self._options :]
        return {
            "choices": [
                {"label": choice.label, "options": list(self._list_options(choice, scene, legal))}
                for choice in self.choices
            ],
            "sliders": [
                slider._asdict() | {"label": _item(names, index) or slider.label or "value"}
                for index, slider in enumerate(self.sliders)
            ],
        }

    def to_row(self, action: Sequence[float], legal: Bools) -> Floats:
        """Return the row [A] for a browser's action, or raise Refusal if it is not legal."""
        if len(action) != (size := len(self.choices) + len(self.sliders)):
            raise Refusal(f"A move has {size} numbers here, not {len(action)}.")
        row = np.zeros(size, np.float32)
        for place, (choice, index) in enumerate(zip(self.choices, action, strict=False)):
            flags = legal[choice.flags]
            if not (0 <= index < len(flags) and index == int(index) and flags[int(index)]):
                raise Refusal("That move is not legal now.")
            row[place] = index
        for place, slider in enumerate(self.sliders, len(self.choices)):
            if not slider.low <= action[place] <= slider.high:
                raise Refusal(f"Keep the value from {slider.low:g} to {slider.high:g}.")
            row[place] = (action[place] - slider.centre) / (slider.radius or 1)
        return row

    def nearest_legal(self, row: Floats | None, legal: Bools, idle: int | None = None) -> Floats:
        """Return `row` [A] with each illegal choice replaced by `idle`, or by its first option."""
        size = len(self.choices) + len(self.sliders)
        result = np.zeros(size, np.float32) if row is None else row.copy()
        for place, choice in enumerate(self.choices):
            flags = legal[choice.flags]
            wanted = [] if row is None else [int(row[place])]
            wanted += [] if idle is None else [idle]
            result[place] = next((index for index in wanted if flags[index]), flags.argmax())
        return result

    def _list_options(self, choice: Choice, scene: Scene, legal: Bools) -> Iterator[dict[str, Any]]:
        flags = legal[choice.flags]
        is_long = len(flags) > MAX_DISABLED_OPTIONS
        # If every name ends in its option's number, that digit is the key. Else keys count from 1.
        names = scene.actions[choice.flags]
        is_numbered = all(
            not name or re.search(rf"(?<!\d){number}$", name)
            for number, name in enumerate(names, choice.start)
        )
        for index in np.flatnonzero(flags).tolist() if is_long else range(len(flags)):
            number, name = choice.start + index, _item(names, index)
            if self.is_single_choice and scene.actions and not (name or flags[index]):
                continue  # The game names only its legal moves, and a number would mean nothing.
            key = _item(scene.keys, index)
            if not scene.keys and len(flags) <= 10:
                key = str(number) if is_numbered else str((index + 1) % 10)
            yield {
                "index": index,
                "name": name or str(number),
                "key": key if self.is_single_choice and (scene.keys or len(key) == 1) else "",
                "legal": bool(flags[index]),
            }

    def _add(self, part: ActionPart, path: str) -> None:
        def labels(shape: tuple[int, ...]) -> list[str]:
            places = [", ".join(map(str, index)) for index in np.ndindex(shape)]
            return [path] if len(places) == 1 else [f"{path or 'action'} {at}" for at in places]

        if isinstance(part, OneOfPart):
            self._add(part.branch, f"{path} branch".strip())
        if isinstance(part, DictPart):
            for key, inner in part.parts.items():
                self._add(inner, f"{path} {key if isinstance(key, str) else f'part {key}'}".strip())
        elif isinstance(part, MultiDiscretePart):
            entries = labels(part.start.shape), part.start.flat, part.counts.flat
            for label, start, count in zip(*entries, strict=True):
                first, self._options = self._options, self._options + int(count)
                self.choices.append(Choice(label, int(start), slice(first, self._options)))
        elif isinstance(part, ContinuousPart):
            reach = MAX_MAGNITUDE * np.maximum(part.radius, 1)
            low, high = part.low.clip(part.centre - reach), part.high.clip(max=part.centre + reach)
            # Seven digits undo float32's rounding, so that a bound of 0.7 admits 0.7.
            columns = (
                [float(f"{x:.7g}") for x in a] for a in (part.centre, part.radius, low, high)
            )
            for label, centre, radius, *bounds in zip(
                labels(part.box.shape), *columns, strict=True
            ):
                self.sliders.append(Slider(label, centre, radius, bounds[0], bounds[1], part.whole))


class Keyboard:
    """Turns key presses into an action for each step of a real-time game.

    A tap is played once, even if it falls between two steps, and a key that stays down repeats.
    Without an idle action, the latest action repeats until the next one comes.
    """

    def __init__(self, *, has_idle: bool) -> None:
        self._has_idle = has_idle
        self._taps: deque[Floats] = deque(maxlen=QUEUED_TAPS if has_idle else 1)
        self._held: Floats | None = None
        self._repeats_from = 0.0

    def press(self, row: Floats, now_s: float, *, hold: bool) -> None:
        self._taps.append(row)
        self._held = row if hold or not self._has_idle else None
        self._repeats_from = now_s + REPEAT_AFTER_S * self._has_idle

    def release(self) -> None:
        if self._has_idle:
            self._held = None

    def clear(self) -> None:
        self._taps.clear()
        self.release()

    def take(self, now_s: float) -> Floats | None:
        """Return this step's action row [A], or None if the person does nothing."""
        if self._taps:
            return self._taps.popleft()
        return self._held if now_s >= self._repeats_from else None


def _item(names: Sequence[str], index: int) -> str:
    return names[index] if index < len(names) else ""
