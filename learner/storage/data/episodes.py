"""Rows that hold many steps: RLlib's episodes and batches, and Minari's episodes."""

from typing import Any

import msgpack
import numpy as np

from learner.storage.data.table import PICKLED
from protocols.errors import InputError

RLLIB_COLUMN, MINARI_COLUMN = "item", "terminations"


def steps_in(row: dict[str, Any]) -> list[dict[str, Any]]:
    """The row itself, unless it is a batch of RLlib's older writer or an episode of Minari's."""
    if row.get("type") == "SampleBatch":
        length = max((len(v) for v in row.values() if isinstance(v, list)), default=1)
        lists = {k: v for k, v in row.items() if isinstance(v, list) and len(v) == length}
        return [row | {name: values[t] for name, values in lists.items()} for t in range(length)]
    if isinstance(row.get(MINARI_COLUMN), list):
        length, lists = len(row[MINARI_COLUMN]), {k: _by_step(v) for k, v in row.items()}
        # A row of one tick, with an entry for each seat, has no observation to spare.
        if len(seen := lists.get("observations", [])) == length + 1:
            lists = {k: v for k, v in lists.items() if len(v) >= length} | {"new_obs": seen[1:]}
            return [row | {k: values[t] for k, values in lists.items()} for t in range(length)]
    return [row]


def rllib_steps(row: dict[str, bytes], place: str) -> list[dict[str, Any]]:
    """RLlib's default layout: a row is an episode, or a piece of one, in msgpack."""
    try:
        return _steps(msgpack.unpackb(row[RLLIB_COLUMN], object_hook=_array, strict_map_key=False))
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        raise InputError(
            f"{place}: {RLLIB_COLUMN} is no episode in msgpack ({error!r}). If it is pickled, "
            "write it again with config.offline_data(output_write_episodes=True)."
        ) from None


def _steps(state: dict[str, Any]) -> list[dict[str, Any]]:
    observations = _buffer(state["observations"])
    outputs = state.get("extra_model_outputs") or {}
    columns = {
        "obs": observations[:-1],
        "new_obs": observations[1:],
        "actions": _buffer(state["actions"]),
        "rewards": _buffer(state["rewards"]),
    } | {name: _buffer(buffer) for name, buffer in outputs.items() if name.startswith("action_")}
    always = {"eps_id": state["id_"], "agent_id": state.get("agent_id")}
    always |= {"terminateds": False, "truncateds": False}
    steps = [
        always | dict(zip(columns, values, strict=True)) | {"t": t}
        for t, values in enumerate(zip(*columns.values(), strict=True), state["t_started"])
    ]
    if steps:
        steps[-1] |= {"terminateds": state["is_terminated"], "truncateds": state["is_truncated"]}
    return steps


def _buffer(state: dict[str, Any]) -> list[Any]:
    """A buffer begins with `lookback` items of the episode's previous piece."""
    return _by_step(state["data"])[state["lookback"] :]


def _by_step(data: Any) -> list[Any]:
    if isinstance(data, dict):
        parts = {name: steps for name, part in data.items() if (steps := _by_step(part))}
        return [dict(zip(parts, step, strict=True)) for step in zip(*parts.values(), strict=False)]
    return list(data) if isinstance(data, list | np.ndarray) else []


def _array(value: dict[Any, Any]) -> Any:
    """msgpack-numpy's form of an array. Its own decoder would unpickle arrays of objects."""
    if b"nd" not in value:
        return value
    if value.get(b"kind") == b"O":
        raise InputError(f"an array of the episode {PICKLED}")
    array = np.frombuffer(value[b"data"], np.dtype(value[b"type"]))
    return array.reshape(value[b"shape"]) if value[b"nd"] else array[0].item()
