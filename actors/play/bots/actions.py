"""Reads the action out of what a bot has returned."""

from collections.abc import Mapping
from typing import Any

import numpy as np


def without_tensors(value: Any) -> Any:
    """Return `value` with each torch tensor in it as an array. Others convert by themselves."""
    if hasattr(value, "detach"):
        return value.detach().cpu().numpy()
    if isinstance(value, tuple | list):
        return (list if isinstance(value, list) else tuple)(map(without_tensors, value))
    if isinstance(value, dict):
        return {key: without_tensors(part) for key, part in value.items()}
    return value


def action_among(result: Any, returns_state: bool) -> Any:
    """Return the action in a result that holds more, such as (action, state), or else None."""
    if isinstance(result, Mapping):
        return result.get("action")
    if not isinstance(result, tuple) or len(result) < 2:
        return None
    # Numbers of one kind are more likely a move in another form, such as (row, column).
    kinds = (int | np.integer, float | np.floating)
    is_move = any(all(isinstance(part, kind) for part in result) for kind in kinds)
    return None if is_move and not returns_state else result[0]
