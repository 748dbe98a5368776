"""Sparring's own recordings: Parquet shards with a row per step, under RLlib's column names."""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from sparring.actors.workers.recorder import Recording
from sparring.learner.offline.datasets.readers import unreadable_error
from sparring.learner.offline.datasets.shards import PARQUET, find_shards
from sparring.protocols.arrays import Array, Bools
from sparring.protocols.checkpoint import write_atomically
from sparring.protocols.migrations import DATASET
from sparring.protocols.settings.offline import BATCH_SIZE

SETTINGS_KEY = b"sparring.settings"  # in a shard's Parquet metadata


def write_shard(
    path: Path,
    recordings: Sequence[Recording],
    *,
    player: str,
    opponents: Sequence[str],
    settings: Mapping[str, Any],
    single_choice: bool,
    run_id: int = 0,
) -> None:
    """Write one shard, with the `settings` that name its game and history as metadata.

    `opponents` names each line-up. `single_choice` says that every seat's action is one integer,
    which is then stored as such and not as a list. `run_id` tells this recording from others.
    """
    tables = [
        _to_arrow_table(recording, player, opponents, single_choice) for recording in recordings
    ]
    table = pa.concat_tables(tables, promote_options="permissive")
    table = table.append_column("run_id", pa.repeat(run_id, len(table)))
    metadata = json.dumps({"format_version": DATASET.version, **settings})
    table = table.replace_schema_metadata({SETTINGS_KEY: metadata})
    content = pa.BufferOutputStream()
    pq.write_table(table, content, BATCH_SIZE, compression="zstd", write_page_checksum=True)
    write_atomically(path, content.getvalue().to_pybytes())


def read_recorded_settings(source: str | Path) -> dict[str, Any]:
    """Return the settings that a recording names, brought up to date. Other logs name none."""
    return next(_read_metadata(source), {})


def read_met(source: str | Path) -> set[str] | None:
    """Return the fingerprints of the opponents that shaped the data, if any shard lists them."""
    lists = [one["met"] for one in _read_metadata(source) if isinstance(one.get("met"), list)]
    return {str(name) for names in lists for name in names} if lists else None


def _read_metadata(source: str | Path) -> Iterator[dict[str, Any]]:
    shards, _ = find_shards(source, skip_unfinished=True)
    return (_metadata_of(shard.path) for shard in shards if shard.format in PARQUET)


def _metadata_of(path: Path) -> dict[str, Any]:
    try:
        metadata = pq.read_schema(path).metadata or {}
        settings = dict(json.loads(metadata.get(SETTINGS_KEY, "{}")))
    except (OSError, ValueError, TypeError, pa.ArrowException) as error:
        raise unreadable_error(path, error) from None
    version = settings.pop("format_version", 1)  # Version 1 does not state its number here.
    return DATASET.migrate(settings, version, path)


def _to_arrow_table(
    steps: Recording, player: str, opponents: Sequence[str], single_choice: bool
) -> Any:
    count, no_action = len(steps.t), ~steps.acted
    if single_choice:
        actions = pa.array(steps.action[:, 0].astype(np.int64), mask=no_action)
    else:
        actions = _list_array(steps.action, no_action)
    return pa.table(
        {
            "eps_id": steps.eps_id,
            "agent_id": pa.repeat(steps.seat, count),
            "module_id": pa.repeat(player, count),
            "t": steps.t,
            "obs": _list_array(steps.obs),
            "actions": actions,
            "action_logp": pa.array(steps.log_prob, mask=no_action | np.isnan(steps.log_prob)),
            "rewards": steps.reward,
            "new_obs": _list_array(steps.new_obs),
            "terminateds": steps.terminated,
            "truncateds": steps.truncated,
            "action_mask": _list_array(steps.legal),
            "trial": steps.trial,
            "trial_episode": steps.episode,
            "trial_size": np.full(count, steps.trial_size),
            "opponent": pa.array(opponents).take(steps.lineup),
            "acted": steps.acted,
            "early_reward": steps.early_reward,
            # The version is a column too, because metadata is lost on a trip through pandas.
            "format_version": np.full(count, DATASET.version, np.int8),
        }
    )


def _list_array(rows: Array, missing: Bools | None = None) -> Any:
    """Return rows [N, W] as an Arrow array of lists, with nulls where `missing` [N] is true."""
    present = np.ones(len(rows), bool) if missing is None else ~missing
    offsets = np.concatenate([[0], np.cumsum(present)]) * rows.shape[1]
    return pa.LargeListArray.from_arrays(offsets, rows[present].ravel(), mask=pa.array(~present))
