"""RLlib's default layout: each row is an episode, or a piece of one, in msgpack."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import msgpack
import numpy as np

from learner.storage.data.table import PICKLED, place
from protocols.errors import InputError

EPISODE_COLUMN = "item"


def episode_rows(path: Path, items: Iterable[bytes]) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each step as a step table would hold it, with the number of its episode's row."""
    for row, item in enumerate(items):
        try:
            steps = _steps(msgpack.unpackb(item, object_hook=_array, strict_map_key=False))
        except InputError as error:
            raise InputError(f"{place(path, row)}: {error}") from None
        except (ValueError, TypeError, LookupError, AttributeError) as error:
            raise InputError(
                f"{place(path, row)}: {EPISODE_COLUMN} is no episode in msgpack ({error!r}). If it "
                "is pickled, write it again with config.offline_data(output_write_episodes=True)."
            ) from None
        yield from ((row, step) for step in steps)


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
        parts = zip(*map(_by_step, data.values()), strict=True)
        return [dict(zip(data, values, strict=True)) for values in parts]
    return list(data)


def _array(value: dict[Any, Any]) -> Any:
    """msgpack-numpy's form of an array. Its own decoder would unpickle arrays of objects."""
    if b"nd" not in value:
        return value
    if value.get(b"kind") == b"O":
        raise InputError(f"an array of the episode {PICKLED}")
    array = np.frombuffer(value[b"data"], np.dtype(value[b"type"]))
    return array.reshape(value[b"shape"]) if value[b"nd"] else array[0].item()
