"""Our own recordings: Parquet shards with a row for each step, under RLlib's column names."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from actors.workers.recording.tape import Recording
from learner.storage.data.files import unreadable
from learner.storage.data.parsing import FORMAT_VERSION
from learner.storage.data.shards import PARQUET, find_shards
from protocols.arrays import Array, Bools
from protocols.checkpoint import write_atomically
from protocols.settings.offline import BATCH_SIZE

SETTINGS_KEY = b"sparring.settings"


def write_shard(
    path: Path,
    recordings: Sequence[Recording],
    *,
    player: str,
    opponents: Sequence[str],
    settings: Mapping[str, Any],
    single_choice: bool,
) -> None:
    """`settings` name the game. With `single_choice`, every seat's action is one whole number."""
    tables = [_table(recording, player, opponents, single_choice) for recording in recordings]
    table = pa.concat_tables(tables, promote_options="permissive")
    table = table.replace_schema_metadata({SETTINGS_KEY: json.dumps(settings)})
    content = pa.BufferOutputStream()
    pq.write_table(table, content, BATCH_SIZE, compression="zstd", write_page_checksum=True)
    write_atomically(path, content.getvalue().to_pybytes())


def recorded_settings(source: str | Path) -> dict[str, Any]:
    """Those that `write_shard` was given, or none for data from elsewhere."""
    shards, _ = find_shards(source)
    if not (path := next((shard.path for shard in shards if shard.format in PARQUET), None)):
        return {}
    try:
        metadata = pq.read_schema(path).metadata
        return dict(json.loads((metadata or {}).get(SETTINGS_KEY, "{}")))
    except (OSError, ValueError, pa.ArrowException) as error:
        raise unreadable(path, error) from None


def _table(steps: Recording, player: str, opponents: Sequence[str], single_choice: bool) -> Any:
    count, idle = len(steps.t), ~steps.acted
    if single_choice:
        actions = pa.array(steps.action[:, 0].astype(np.int64), mask=idle)
    else:
        actions = _lists(steps.action, idle)
    return pa.table(
        {
            "eps_id": steps.eps_id,
            "agent_id": pa.repeat(steps.seat, count),
            "module_id": pa.repeat(player, count),
            "t": steps.t,
            "obs": _lists(steps.obs),
            "actions": actions,
            "action_logp": pa.array(steps.log_prob, mask=idle | np.isnan(steps.log_prob)),
            "rewards": steps.reward,
            "new_obs": _lists(steps.new_obs),
            "terminateds": steps.terminated,
            "truncateds": steps.truncated,
            "action_mask": _lists(steps.legal),
            "trial": steps.trial,
            "trial_episode": steps.episode,
            "trial_size": np.full(count, steps.trial_size),
            "opponent": pa.array(opponents).take(steps.lineup),
            "acted": steps.acted,
            "early_reward": steps.early_reward,
            # A column outlives a round trip through pandas, where metadata would not.
            "format_version": np.full(count, FORMAT_VERSION, np.int8),
        }
    )


def _lists(rows: Array, missing: Bools | None = None) -> Any:
    present = np.ones(len(rows), bool) if missing is None else ~missing
    offsets = np.concatenate([[0], np.cumsum(present)]) * rows.shape[1]
    return pa.LargeListArray.from_arrays(offsets, rows[present].ravel(), mask=pa.array(~present))
