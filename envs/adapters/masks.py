"""Finds a game's legal actions, and reads them as flags."""

import inspect
import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from envs.adapters.wrappers import layers
from protocols.arrays import Array

MASK = "action_mask"
# What PettingZoo, Gymnasium, Stable-Baselines3, SMAC and their kin call it. None has another use.
CLEAR_NAMES = (
    *(MASK, "action_masks", "legal_action_mask", "legal_actions_mask", "valid_action_mask"),
    *("avail_actions", "get_action_mask", "get_action_masks", "get_avail_actions"),
)
MAY_BE_FLAGS = re.compile(r"mask|legal|valid|avail|allow", re.IGNORECASE)
LISTS_ACTIONS = re.compile(r"(legal|valid|avail\w*|allowed|possible)_?(actions|moves)", re.I)


def mask_names(chosen: str | None) -> tuple[str, ...]:
    return CLEAR_NAMES if chosen is None else (chosen, MASK)


def mask_getter(env: Any, chosen: str | None, agent: Any = None) -> Callable[[], Any] | None:
    """Reads the env's own method or attribute, if it has one. A method may take the `agent`."""
    names = CLEAR_NAMES if chosen is None else {chosen} - {MASK}
    places = ((layer, name) for layer in layers(env) for name in names)
    layer, name = next((place for place in places if _has(*place)), (None, ""))
    if layer is None:
        return None
    if not callable(method := getattr(layer, name)):
        return lambda: getattr(layer, name)
    parameters = inspect.signature(method).parameters.values()
    if parameters and agent is not None:
        return lambda: method(agent)
    needs = any(p.default is p.empty and p.kind is p.POSITIONAL_OR_KEYWORD for p in parameters)
    return None if needs else method


def _has(layer: object, name: str) -> bool:
    """Of its own, where a wrapper might pass the question on."""
    return inspect.getattr_static(layer, name, None) is not None


def penalties_as_flags(mask: Array) -> Array:
    """A mask that is meant to be added to logits has 0 where legal, and far less elsewhere."""
    if not (mask <= 0).all():
        raise ValueError("it holds a NaN, or numbers of both signs")
    return np.asarray(mask == 0)


def unread_mask(value: Any, options: int, path: str) -> str | None:
    """The path of something in an observation or an info that looks like the legal actions."""
    for key, inner in value.items() if isinstance(value, Mapping) else ():
        here = f"{path}[{key!r}]"
        if LISTS_ACTIONS.fullmatch(str(key)):
            return here
        if MAY_BE_FLAGS.search(str(key)) and _are_flags(inner, options):
            return here
        if found := unread_mask(inner, options, here):
            return found
    return None


def _are_flags(value: Any, options: int) -> bool:
    if not isinstance(value, np.ndarray | list | tuple):
        return False
    entries = np.array(value, object).ravel().tolist()
    return len(entries) == options and all(
        np.isscalar(entry) and entry in (0, 1, -np.inf) for entry in entries
    )


def unread_method(env: Any) -> str | None:
    """A public name of the env's that seems to tell the legal actions."""
    names = (name for name in dir(env.unwrapped) if not name.startswith("_"))
    return next((name for name in names if LISTS_ACTIONS.search(name)), None)
