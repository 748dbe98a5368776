"""Whose each row is, and where episodes end. Columns that hint otherwise are never passed over."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

import numpy as np

from learner.storage.data import columns
from learner.storage.data.table import LogTable
from protocols.arrays import Bools
from protocols.errors import InputError
from protocols.specs import GameSpec

END_FLAGS = ("terminateds", "truncateds", "dones")

Warn = Callable[[str, str], object]  # Takes a subject, and what to say if it is the first on that.


def by_seat(
    table: LogTable, game: GameSpec, wanted: Sequence[str], warn: Warn
) -> Iterator[tuple[str, LogTable]]:
    """Rows that name no seat are those of the first that is `wanted`."""
    names = game.seat_names
    seats = {str(number): name for number, name in enumerate(names)} | {n: n for n in names}
    candidates = _named(table, columns.SEAT) if len(names) > 1 else []
    # A column called player may as well hold the names of people.
    naming = (n for n in candidates if n == "agent_id" or seats.keys() & _labels(table, n))
    if column := next(naming, None):
        places, labels = table.labels(column)
        for number, label in enumerate(labels):
            rows = np.flatnonzero(places == number)
            if label not in seats:
                remedy = f"Write one of {', '.join(names)} in a column agent_id."
                raise table.misfit(rows[0], column, f"no seat of {game.name}. {remedy}")
            yield seats[label], table.take(rows)
        return
    if len(names) > 1:
        like = _named(table, columns.LIKE_SEAT)
        doubt = f"there is no column agent_id that names the seats, {', '.join(names)}"
        doubt += f", and {' and '.join(like)} does not" * bool(like)
        if like and len(wanted) > 1:
            raise table.error(0, f"{doubt}. Add it, or say with --seat whose all the rows are.")
        if like or len(wanted) > 1:
            warn("no seats", f"{table.shard.path}: {doubt}, so all rows count as {wanted[0]}'s.")
    yield wanted[0], table


def last_rows(table: LogTable, warn: Warn) -> Bools:
    """[N] an episode ends with this one of a seat's rows."""
    ends = {name: table.flags(name) for name in END_FLAGS if name in table}
    hints = {k: v for k, v in _flag_columns(table, columns.LIKE_ENDING) if k not in ends}
    ends |= {name: hints.pop(name) for name in list(hints) if columns.ENDING.fullmatch(name)}
    if not ends:
        remedy = f" If {' or '.join(hints)} does, rename it dones." if hints else ""
        cause = f"no column says where episodes end. Add terminateds and truncateds.{remedy}"
        raise table.error(0, cause)
    last = np.asarray(np.any(list(ends.values()), axis=0))

    is_numbered = "eps_id" in table or "t" in table
    if "eps_id" not in table:
        _refuse_mixed_games(table, last)
        starts = _flag_columns(table, columns.LIKE_START)
        hints |= {name: np.append(flags[1:], False) for name, flags in starts}
    for name, flags in hints.items():
        if len(others := np.flatnonzero(flags & ~last)):
            doubt = table.error(
                others[0],
                f"{name} looks like an episode's end here, but {' and '.join(ends)} shows none. "
                "If it is one, mark it in terminateds or truncateds; if not, drop the column.",
            )
            # Numbers would show up episodes that have merged, and these flags leave no end out.
            if not (is_numbered or "dones" in ends or len(ends) > 1):
                raise doubt
            warn("ending", str(doubt))
    return last


def game_columns(table: LogTable) -> list[str]:
    """Those that say in which copy of the game a row was played, such as env_id."""
    return [name for name in _named(table, columns.LIKE_GAME) if not table.missing(name).any()]


def _refuse_mixed_games(table: LogTable, last: Bools) -> None:
    """A vector env's log mixes them, if it is written tick by tick."""
    for name in game_columns(table):
        stays = np.append(True, (np.diff(table.labels(name)[0]) == 0) | last[:-1])
        cause = "another than in the episode's previous row. Add eps_id to tell episodes apart."
        table.require(stays, name, cause)


def _labels(table: LogTable, name: str) -> list[str]:
    return table.take(np.flatnonzero(~table.missing(name))).labels(name)[1]


def _named(table: LogTable, pattern: re.Pattern[str]) -> list[str]:
    names = sorted(table.columns, key=lambda name: name not in columns.SPELLINGS)
    return [name for name in names if pattern.fullmatch(name) and name in table]


def _flag_columns(table: LogTable, pattern: re.Pattern[str]) -> Iterator[tuple[str, Bools]]:
    """Those that hold nothing but true, false and gaps."""
    for name in _named(table, pattern):
        with suppress(InputError):
            values = np.nan_to_num(table.scalars(name))
            if np.isin(values, (0, 1)).all():
                yield name, values == 1
