"""The names and forms under which games give their action masks."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from sparring.protocols.arrays import Array

MASK_KEY = "action_mask"
# What PettingZoo, Gymnasium, Stable-Baselines3 and SMAC call a mask. None has another meaning.
KNOWN_MASK_KEYS = (
    *(MASK_KEY, "action_masks", "legal_action_mask", "legal_actions_mask", "valid_action_mask"),
    *("avail_actions", "get_action_mask", "get_action_masks", "get_avail_actions"),
)
MASK_LIKE_NAME = re.compile(r"mask|legal|valid|avail|allow", re.IGNORECASE)
ACTION_LIST_NAME = re.compile(r"(legal|valid|avail\w*|allowed|possible)_?(actions|moves)", re.I)


def mask_names(chosen: str | None) -> tuple[str, ...]:
    """Return the keys under which to look for a mask. `chosen` is the user's --action-mask."""
    return KNOWN_MASK_KEYS if chosen is None else (chosen, MASK_KEY)


def additive_mask_to_flags(mask: Array) -> Array:
    """Convert a mask that is added to logits: 0 where legal, and negative elsewhere."""
    if not (mask <= 0).all():
        raise ValueError("it holds a NaN, or numbers of both signs")
    return np.asarray(mask == 0)


def find_ignored_mask(value: Any, options: int, path: str) -> str | None:
    """Return the path of anything in an observation or info that looks like the legal actions."""
    for key, inner in value.items() if isinstance(value, Mapping) else ():
        here = f"{path}[{key!r}]"
        if ACTION_LIST_NAME.fullmatch(str(key)):
            return here
        if MASK_LIKE_NAME.search(str(key)) and _are_flags(inner, options):
            return here
        if found := find_ignored_mask(inner, options, here):
            return found
    return None


def _are_flags(value: Any, options: int) -> bool:
    if not isinstance(value, np.ndarray | list | tuple):
        return False
    entries = np.array(value, object).ravel().tolist()
    return len(entries) == options and all(
        np.isscalar(entry) and entry in (0, 1, -np.inf) for entry in entries
    )


def find_ignored_mask_method(env: Any) -> str | None:
    """Return a public attribute of the env whose name suggests that it lists the legal actions."""
    names = (name for name in dir(env.unwrapped) if not name.startswith("_"))
    return next((name for name in names if ACTION_LIST_NAME.search(name)), None)
