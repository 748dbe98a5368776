"""Expands rows that hold many steps: RLlib's episodes and batches, and Minari's episodes."""

from typing import Any

import msgpack
import numpy as np

from sparring.learner.offline.datasets.table import IS_PICKLED
from sparring.protocols.errors import InputError

RLLIB_COLUMN, MINARI_COLUMN = "item", "terminations"


def expand_row(row: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the steps of an RLlib SampleBatch or a Minari episode. Any other row is one step."""
    if row.get("type") == "SampleBatch":
        length = max((len(v) for v in row.values() if isinstance(v, list)), default=1)
        lists = {k: v for k, v in row.items() if isinstance(v, list) and len(v) == length}
        return [row | {name: values[t] for name, values in lists.items()} for t in range(length)]
    if isinstance(row.get(MINARI_COLUMN), list):
        length, lists = len(row[MINARI_COLUMN]), {k: _split_by_step(v) for k, v in row.items()}
        # An episode has one more observation than steps. Otherwise the lists are over seats.
        if len(observations := lists.get("observations", [])) == length + 1:
            lists = {k: v for k, v in lists.items() if len(v) >= length} | {
                "new_obs": observations[1:]
            }
            return [row | {k: values[t] for k, values in lists.items()} for t in range(length)]
    return [row]


def expand_rllib_episode(row: dict[str, bytes], location: str) -> list[dict[str, Any]]:
    """Return the steps of a row in RLlib's default layout: all or part of an episode, packed."""
    try:
        return _rllib_steps(
            msgpack.unpackb(row[RLLIB_COLUMN], object_hook=_decode_array, strict_map_key=False)
        )
    except InputError as error:
        raise InputError(f"{location}: {error}") from None
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        raise InputError(
            f"{location}: {RLLIB_COLUMN} is no episode in msgpack ({error!r}). If it is pickled, "
            "write it again with config.offline_data(output_write_episodes=True)."
        ) from None


def _rllib_steps(state: dict[str, Any]) -> list[dict[str, Any]]:
    """Return a row for each step in the state of a SingleAgentEpisode."""
    observations = _rllib_buffer(state["observations"])
    outputs = state.get("extra_model_outputs") or {}
    columns = {
        "obs": observations[:-1],
        "new_obs": observations[1:],
        "actions": _rllib_buffer(state["actions"]),
        "rewards": _rllib_buffer(state["rewards"]),
    } | {
        name: _rllib_buffer(buffer)
        for name, buffer in outputs.items()
        if name.startswith("action_")
    }
    constants = {"eps_id": state["id_"], "agent_id": state.get("agent_id")}
    constants |= {"terminateds": False, "truncateds": False}
    steps = [
        constants | dict(zip(columns, values, strict=True)) | {"t": t}
        for t, values in enumerate(zip(*columns.values(), strict=True), state["t_started"])
    ]
    if steps:
        steps[-1] |= {"terminateds": state["is_terminated"], "truncateds": state["is_truncated"]}
    return steps


def _rllib_buffer(state: dict[str, Any]) -> list[Any]:
    """Return a buffer's items without the first `lookback`, which repeat the previous part."""
    return _split_by_step(state["data"])[state["lookback"] :]


def _split_by_step(data: Any) -> list[Any]:
    """Turn an array, or a nested dictionary of arrays, into a list with an item for each step."""
    if isinstance(data, dict):
        parts = {name: steps for name, part in data.items() if (steps := _split_by_step(part))}
        return [dict(zip(parts, step, strict=True)) for step in zip(*parts.values(), strict=False)]
    return list(data) if isinstance(data, list | np.ndarray) else []


def _decode_array(value: dict[Any, Any]) -> Any:
    """Decode msgpack-numpy's form of an array. Its own decoder would unpickle object arrays."""
    if b"nd" not in value:
        return value
    if value.get(b"kind") == b"O":
        raise InputError(f"an array of the episode {IS_PICKLED}")
    array = np.frombuffer(value[b"data"], np.dtype(value[b"type"]))
    return array.reshape(value[b"shape"]) if value[b"nd"] else array[0].item()
