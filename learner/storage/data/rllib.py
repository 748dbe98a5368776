"""RLlib's default layout: each row is an episode, or a piece of one, in msgpack."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from learner.storage.data.table import PICKLED, place
from protocols.errors import InputError

EPISODE_COLUMN = "item"


class Pickled(Exception):
    """An array of objects, which msgpack-numpy stores as a pickle."""


def episode_rows(path: Path, items: Iterable[bytes]) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each step as a step table would hold it, with the number of its episode's row."""
    for row, item in enumerate(items):
        try:
            steps = _steps(msgspec.msgpack.decode(item))
        except Pickled:
            raise InputError(f"{place(path, row)}: an array of the episode {PICKLED}") from None
        except (ValueError, TypeError, LookupError, AttributeError) as error:
            raise InputError(
                f"{place(path, row)}: {EPISODE_COLUMN} is no episode in msgpack ({error!r}). If it "
                "is pickled, write it again with config.offline_data(output_write_episodes=True)."
            ) from None
        yield from ((row, step) for step in steps)


def _steps(state: dict[str, Any]) -> list[dict[str, Any]]:
    observations = _buffer(state["observations"])
    start, terminated, truncated = (
        _with_arrays(state[name]) for name in ("t_started", "is_terminated", "is_truncated")
    )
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
        for t, values in enumerate(zip(*columns.values(), strict=True), start)
    ]
    if steps:
        steps[-1] |= {"terminateds": terminated, "truncateds": truncated}
    return steps


def _buffer(state: dict[str, Any]) -> list[Any]:
    """A buffer begins with `lookback` items of the episode's previous piece."""
    return _by_step(_with_arrays(state["data"]))[state["lookback"] :]


def _by_step(data: Any) -> list[Any]:
    if isinstance(data, dict):
        parts = zip(*map(_by_step, data.values()), strict=True)
        return [dict(zip(data, values, strict=True)) for values in parts]
    return list(data)


def _with_arrays(value: Any) -> Any:
    if isinstance(value, list):
        return [_with_arrays(item) for item in value]
    if not isinstance(value, dict):
        return value
    if b"nd" not in value:
        return {key: _with_arrays(item) for key, item in value.items()}
    if value.get(b"kind") == b"O":
        raise Pickled
    array = np.frombuffer(value[b"data"], np.dtype(value[b"type"]))
    return array.reshape(value[b"shape"]) if value[b"nd"] else array[0].item()
