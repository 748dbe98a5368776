"""Checks one seat's rows of a table, and makes steps of them."""

from hashlib import blake2b

import numpy as np
import pyarrow as pa

from envs.adapters.spaces import SeatCodec
from learner.storage.data import spaces
from learner.storage.data.boundaries import Warn, game_columns, last_rows
from learner.storage.data.shards import Shard
from learner.storage.data.steps import UNKNOWN, Steps, scrambled
from learner.storage.data.table import LogTable
from protocols.arrays import Array, Bools, Doubles, Ints, Seeds

FORMAT_VERSION = 1


class StepParser:
    def __init__(self, codec: SeatCodec, warn: Warn, *, needs_new_obs: bool) -> None:
        self.codec, self.warn, self.needs_new_obs = codec, warn, needs_new_obs
        self._episodes = 0  # that have ended, which numbers those that have no eps_id
        self._left_open: Shard | None = None  # where the latest of those stands, until it ends

    def parse(self, table: LogTable, shard: int) -> Steps:
        known = table.scalars("format_version", 0) <= FORMAT_VERSION
        table.require(known, "format_version", "newer than we know. Upgrade Sparring.")
        obs, legal = spaces.observations(table, "obs", self.codec), spaces.masks(table, self.codec)
        last, acted = last_rows(table, self.warn), table.flags("acted", default=True)
        action, log_prob = self._choices(table, legal, acted)

        episode_key = self._episode_keys(table, last)
        trial_key, trial_size = episode_key, np.ones(len(table), np.int64)
        episode = np.zeros(len(table), np.int64)
        if "trial" in table:
            trial_key = _keys(table, "trial")
            episode_key = episode_key + scrambled(trial_key)  # An eps_id may recur in each trial.
            episode, trial_size = _counts(table, "trial_episode"), _counts(table, "trial_size")
        for name in game_columns(table):  # Each copy may count its episodes from 0.
            episode_key = scrambled(episode_key) + _keys(table, name)
        return Steps(
            shard=np.full(len(table), shard),
            row=table.rows,
            trial_key=trial_key,
            episode_key=episode_key,
            trial_size=trial_size,
            episode=episode,
            t=_counts(table, "t"),
            obs=obs,
            legal=legal,
            acted=acted,
            action=action,
            behaviour_log_prob=log_prob,
            reward=_finite(table, "rewards"),
            early_reward=_finite(table, "early_reward", 0),
            last=last,
            new_obs=self._terminal_observations(table, obs, last & (trial_size != 1)),
        )

    def _choices(self, table: LogTable, legal: Bools, acted: Bools) -> tuple[Array, Doubles]:
        action = np.zeros((len(table), self.codec.spec.action.size), np.float32)
        log_prob = np.zeros(len(table))
        if len(rows := np.flatnonzero(acted)):
            moves, legal = table.take(rows), legal[rows]
            action[rows] = chosen = spaces.actions(moves, self.codec, legal)
            log_prob[rows] = spaces.behaviour_log_probs(moves, self.codec, legal, chosen)
        return action, log_prob

    def _episode_keys(self, table: LogTable, last: Bools) -> Seeds:
        if "eps_id" in table:
            return _keys(table, "eps_id")
        if self._left_open not in (None, table.shard) and "t" not in table:
            self.warn(
                "open file",
                f"{table.shard.path} is taken to go on with the episode that the file before it "
                "left unfinished. If it does not, add eps_id.",
            )
        self._left_open = None if last[-1] else table.shard
        keys = self._episodes + np.cumsum(last) - last
        self._episodes += int(last.sum())
        return np.asarray(keys, np.uint64)

    def _terminal_observations(self, table: LogTable, obs: Array, remembered: Bools) -> Array:
        if not self.needs_new_obs:
            return obs[:, :0]
        new_obs = np.zeros_like(obs)
        if len(rows := np.flatnonzero(remembered)):
            new_obs[rows] = spaces.observations(table.take(rows), "new_obs", self.codec)
        return new_obs


def _finite(table: LogTable, name: str, default: float | None = None) -> Doubles:
    values = table.scalars(name, default)
    table.require(np.isfinite(values), name, spaces.FINITE)
    return values


def _counts(table: LogTable, name: str) -> Ints:
    if name not in table:
        return np.full(len(table), UNKNOWN)
    values = table.scalars(name)
    whole = (values >= 0) & (values < 2**53) & (values == values.round())
    table.require(whole, name, "but must be a whole number from 0. Repair or drop the column.")
    return values.astype(np.int64)


def _keys(table: LogTable, name: str) -> Seeds:
    """[N] 64 bits for each identifier, the same in whichever shard and type it comes."""
    column = table.columns[name]
    if isinstance(column, pa.IntegerArray) and not column.null_count:
        return np.asarray(column.to_numpy().astype(np.uint64))
    places, labels = table.labels(name)
    return np.array([_key(label) for label in labels], np.uint64)[places]


def _key(label: str) -> int:
    if label.removeprefix("-").isdecimal() and len(label) <= 20 and str(int(label)) == label:
        return int(label) % 2**64
    return int.from_bytes(blake2b(label.encode(), digest_size=8).digest())
