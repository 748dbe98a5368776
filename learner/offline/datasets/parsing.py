"""Checks a table's rows and turns them into steps: whose they are, and where episodes end."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from hashlib import blake2b

import numpy as np
import pyarrow as pa

from sparring.envs.spaces.codec import SeatCodec
from sparring.learner.offline.datasets import columns, spaces
from sparring.learner.offline.datasets.shards import Shard
from sparring.learner.offline.datasets.steps import UNKNOWN, Steps, hash_keys
from sparring.learner.offline.datasets.table import LogTable
from sparring.protocols import migrations
from sparring.protocols.arrays import Array, Bools, Doubles, Ints, Seeds
from sparring.protocols.errors import InputError
from sparring.protocols.specs import GameSpec

END_FLAGS = ("terminateds", "truncateds", "dones")

# Takes a subject and a warning, which counts only if it is the first on that subject.
Warn = Callable[[str, str], object]


class StepParser:
    """Parses one seat's tables, which must come in the order of the dataset."""

    def __init__(self, codec: SeatCodec, warn: Warn, *, needs_new_obs: bool) -> None:
        self.codec, self.warn, self.needs_new_obs = codec, warn, needs_new_obs
        self._ended_episodes = 0  # This numbers the episodes if there is no eps_id.
        self._unfinished_shard: Shard | None = None  # where such an episode is still unfinished

    def parse(self, table: LogTable, shard: int) -> Steps:
        """Return the rows as steps, not yet assembled. `shard` is the number of their file."""
        _check_format_version(table)
        obs, legal = spaces.observations(table, "obs", self.codec), spaces.masks(table, self.codec)
        last, acted = find_episode_ends(table, self.warn), table.flags("acted", default=True)
        action, log_prob = self._actions_and_log_probs(table, legal, acted)

        episode_key = self._episode_keys(table, last)
        trial_key, trial_size = episode_key, np.ones(len(table), np.int64)
        episode = np.zeros(len(table), np.int64)
        if "trial" in table:
            trial_key = _key_column(table, "trial")
            if "run_id" in env_index_columns(table):  # Each recording counts its trials from 0.
                trial_key = trial_key + hash_keys(_key_column(table, "run_id"))
            episode_key = episode_key + hash_keys(trial_key)  # An eps_id may recur in each trial.
            episode = _index_column(table, "trial_episode")
            trial_size = _index_column(table, "trial_size")
        for name in env_index_columns(table):  # Each env may count its episodes from 0.
            episode_key = hash_keys(episode_key) + _key_column(table, name)
        return Steps(
            shard=np.full(len(table), shard),
            row=table.rows,
            trial_key=trial_key,
            episode_key=episode_key,
            trial_size=trial_size,
            episode=episode,
            t=_index_column(table, "t"),
            obs=obs,
            legal=legal,
            acted=acted,
            action=action,
            behaviour_log_prob=log_prob,
            reward=_finite_column(table, "rewards"),
            early_reward=_finite_column(table, "early_reward", 0),
            last=last,
            new_obs=self._terminal_observations(table, obs, last & (trial_size != 1)),
        )

    def _actions_and_log_probs(
        self, table: LogTable, legal: Bools, acted: Bools
    ) -> tuple[Array, Doubles]:
        """Return the actions [N, A] and their log-probabilities [N], 0 where none was taken."""
        action = np.zeros((len(table), self.codec.spec.action.size), np.float32)
        log_prob = np.zeros(len(table))
        if len(rows := np.flatnonzero(acted)):
            acted_rows, legal = table.take(rows), legal[rows]
            action[rows] = chosen = spaces.actions(acted_rows, self.codec, legal)
            log_prob[rows] = spaces.behaviour_log_probs(acted_rows, self.codec, legal, chosen)
        return action, log_prob

    def _episode_keys(self, table: LogTable, last: Bools) -> Seeds:
        """Return each row's episode [N]: from eps_id, or else by counting the episodes' ends."""
        if "eps_id" in table:
            return _key_column(table, "eps_id")
        if self._unfinished_shard not in (None, table.shard) and "t" not in table:
            self.warn(
                "open file",
                f"{table.shard.path} is taken to go on with the episode that the file before it "
                "left unfinished. If it does not, add eps_id.",
            )
        self._unfinished_shard = None if last[-1] else table.shard
        keys = self._ended_episodes + np.cumsum(last) - last
        self._ended_episodes += int(last.sum())
        return np.asarray(keys, np.uint64)

    def _terminal_observations(self, table: LogTable, obs: Array, needed: Bools) -> Array:
        """Return new_obs [N, O] in the `needed` rows and 0 elsewhere, or [N, 0] if none is used."""
        if not self.needs_new_obs:
            return obs[:, :0]
        new_obs = np.zeros_like(obs)
        if len(rows := np.flatnonzero(needed)):
            new_obs[rows] = spaces.observations(table.take(rows), "new_obs", self.codec)
        return new_obs


def _check_format_version(table: LogTable) -> None:
    """Refuse a recording whose format this release cannot read."""
    if spaces.is_recording(table):
        versions, first_rows = np.unique(table.scalars("format_version"), return_index=True)
        for version, index in zip(versions, first_rows, strict=True):
            where = f"{table.shard.location(table.rows[index])}: the recording"
            migrations.DATASET.check(f"{version:g}", where)


def _finite_column(table: LogTable, name: str, default: float | None = None) -> Doubles:
    values = table.scalars(name, default)
    table.require(np.isfinite(values), name, spaces.MUST_BE_FINITE)
    return values


def _index_column(table: LogTable, name: str) -> Ints:
    """Return a column [N] of whole numbers from 0, or UNKNOWN if the table lacks it."""
    if name not in table:
        return np.full(len(table), UNKNOWN)
    values = table.scalars(name)
    is_index = (values >= 0) & (values < 2**53) & (values == values.round())
    table.require(is_index, name, "but must be a whole number from 0. Repair or drop the column.")
    return values.astype(np.int64)


def _key_column(table: LogTable, name: str) -> Seeds:
    """Return 64 bits [N] for each id, which are the same in any shard and for any column type."""
    column = table.columns[name]
    if isinstance(column, pa.IntegerArray) and not column.null_count:
        return np.asarray(column.to_numpy().astype(np.uint64))
    label_of_row, labels = table.labels(name)
    return np.array([_label_key(label) for label in labels], np.uint64)[label_of_row]


def _label_key(label: str) -> int:
    """Return a whole number as itself, to match an integer column, and hash any other text."""
    if label.removeprefix("-").isdecimal() and len(label) <= 20 and str(int(label)) == label:
        return int(label) % 2**64
    return int.from_bytes(blake2b(label.encode(), digest_size=8).digest())


def split_by_seat(
    table: LogTable, game: GameSpec, wanted: Sequence[str], warn: Warn
) -> Iterator[tuple[str, LogTable]]:
    """Yield each seat's name and rows. If no column names seats, all go to `wanted[0]`."""
    names = game.seat_names
    seats = {str(number): name for number, name in enumerate(names)} | {n: n for n in names}
    candidates = _matching_columns(table, columns.SEAT) if len(names) > 1 else []
    # Only agent_id must hold seats. A column called player may hold the names of people instead.
    seat_columns = (
        n for n in candidates if n == "agent_id" or seats.keys() & _present_labels(table, n)
    )
    if column := next(seat_columns, None):
        label_of_row, labels = table.labels(column)
        for number, label in enumerate(labels):
            rows = np.flatnonzero(label_of_row == number)
            if label not in seats:
                remedy = f"Write one of {', '.join(names)} in a column agent_id."
                raise table.bad_value(rows[0], column, f"no seat of {game.name}. {remedy}")
            yield seats[label], table.take(rows)
        return
    if len(names) > 1:
        lookalikes = _matching_columns(table, columns.MAYBE_SEAT)
        problem = f"there is no column agent_id that names the seats, {', '.join(names)}"
        problem += f", and {' and '.join(lookalikes)} does not" * bool(lookalikes)
        if lookalikes and len(wanted) > 1:
            raise table.error(0, f"{problem}. Add it, or say with --seat whose all the rows are.")
        if lookalikes or len(wanted) > 1:
            warn("no seats", f"{table.shard.path}: {problem}, so all rows count as {wanted[0]}'s.")
    yield wanted[0], table


def find_episode_ends(table: LogTable, warn: Warn) -> Bools:
    """Return [N] whether each of a seat's rows ends an episode.

    If another column looks like an ending and disagrees, warn or refuse, since a missed end would
    silently merge two episodes.
    """
    ends = {name: table.flags(name) for name in END_FLAGS if name in table}
    hints = {k: v for k, v in _flag_columns(table, columns.MAYBE_ENDING) if k not in ends}
    ends |= {name: hints.pop(name) for name in list(hints) if columns.ENDING.fullmatch(name)}
    if not ends:
        remedy = f" If {' or '.join(hints)} does, rename it dones." if hints else ""
        cause = f"no column says where episodes end. Add terminateds and truncateds.{remedy}"
        raise table.error(0, cause)
    last = np.asarray(np.any(list(ends.values()), axis=0))

    is_numbered = "eps_id" in table or "t" in table
    if "eps_id" not in table:
        _refuse_interleaved_envs(table, last)
        starts = _flag_columns(table, columns.MAYBE_START)
        hints |= {name: np.append(flags[1:], False) for name, flags in starts}
    for name, flags in hints.items():
        if len(disagreeing := np.flatnonzero(flags & ~last)):
            problem = table.error(
                disagreeing[0],
                f"{name} looks like an episode's end here, but {' and '.join(ends)} shows none. "
                "If it is one, mark it in terminateds or truncateds; if not, drop the column.",
            )
            # A warning is enough if ids or step numbers would reveal merged episodes, or if the
            # flags cover both termination and truncation.
            if not (is_numbered or "dones" in ends or len(ends) > 1):
                raise problem
            warn("ending", str(problem))
    return last


def env_index_columns(table: LogTable) -> list[str]:
    """Return the columns that say which copy of the game a row comes from, such as env_id."""
    names = _matching_columns(table, columns.ENV_INDEX)
    return [name for name in names if not table.missing(name).any()]


def _refuse_interleaved_envs(table: LogTable, last: Bools) -> None:
    """Refuse a log whose env changes within an episode, as in a vector env's log without ids."""
    for name in env_index_columns(table):
        same_env = np.append(True, (np.diff(table.labels(name)[0]) == 0) | last[:-1])
        cause = "another than in the episode's previous row. Add eps_id to tell episodes apart."
        table.require(same_env, name, cause)


def _present_labels(table: LogTable, name: str) -> list[str]:
    return table.take(np.flatnonzero(~table.missing(name))).labels(name)[1]


def _matching_columns(table: LogTable, pattern: re.Pattern[str]) -> list[str]:
    """Return the names that match `pattern` and hold any value, with RLlib's own names first."""
    names = sorted(table.columns, key=lambda name: name not in columns.ALIASES)
    return [name for name in names if pattern.fullmatch(name) and name in table]


def _flag_columns(table: LogTable, pattern: re.Pattern[str]) -> Iterator[tuple[str, Bools]]:
    """Yield the matching columns that hold only true, false and missing values, as flags [N]."""
    for name in _matching_columns(table, pattern):
        with suppress(InputError):
            values = np.nan_to_num(table.scalars(name))
            if np.isin(values, (0, 1)).all():
                yield name, values == 1
