"""A game's `state()` as floats, for a central critic."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from protocols.arrays import Floats

MOST_FLOATS = 4096  # Larger states are mostly pictures, of which a plain layer makes little.


def state_of(env: Any) -> Floats | None:
    """[W], or None if the game has no such method, or it fails, or gives no finite numbers."""
    try:
        state = (env if hasattr(env, "state") else env.unwrapped).state()
        space = getattr(env, "state_space", None)
        if isinstance(space, spaces.Space) and not isinstance(space, spaces.Box):
            state = spaces.flatten(space, state)
        floats = _flat(state)
    except Exception:  # Most raise NotImplementedError, and many were never tried.
        return None
    return floats if len(floats) <= MOST_FLOATS and np.isfinite(floats).all() else None


def _flat(state: Any) -> Floats:
    if isinstance(state, np.ndarray):
        return state.astype(np.float32, casting="same_kind").ravel()
    if isinstance(state, Mapping):
        state = [state[key] for key in sorted(state, key=str)]
    if isinstance(state, list | tuple):
        return np.concatenate([np.zeros(0, np.float32), *map(_flat, state)])
    return _flat(np.asarray(state))
