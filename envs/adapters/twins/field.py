"""The state and the options of level-based foraging, as compiled code reads them."""

from typing import Any, NamedTuple

import numpy as np

from envs.compiled import Record, compiled

MOST_PLAYERS, MOST_FOODS = 16, 32
LOAD = 5
DOWNWARDS, RIGHTWARDS = (0, -1, 1, 0, 0, 0), (0, 0, 0, -1, 1, 0)  # by action

PIECE = np.dtype([("row", np.int32), ("column", np.int32), ("level", np.int32)])
FIELD = np.dtype(
    [
        ("player", PIECE, MOST_PLAYERS),
        ("wish", PIECE, MOST_PLAYERS),  # where each would step
        ("food", PIECE, MOST_FOODS),  # in reading order; the level is 0 once it is eaten
        ("foods", np.int64),
        ("total", np.int64),  # of the foods' levels at the start
        ("aim", np.int32, MOST_PLAYERS),  # a stranger's: the cell of its food
        ("came_from", np.int32, MOST_PLAYERS),  # the cell from which it has just tried to step
        ("bound_for", np.int32, MOST_PLAYERS),  # and the one into which
        ("luck", np.uint64),
    ],
    align=True,
)


class Variant(NamedTuple):
    rows: int
    columns: int
    players: int
    foods: int
    lowest_player: int
    highest_player: int
    lowest_food: int
    highest_food: int  # 0 for the sum of the three lowest players
    coop: bool  # every food has the highest level
    sight: int
    shows_levels: bool
    normalised: bool
    penalty: float
    alike: bool  # All players have the same bounds on their levels, and so have all foods.


def read_variant(core: Any) -> Variant:
    levels = [core.min_player_level, core.max_player_level, core.min_food_level]
    levels += [] if core.max_food_level is None else [core.max_food_level]
    return Variant(
        rows=core.rows,
        columns=core.cols,
        players=len(core.players),
        foods=len(core.min_food_level),
        lowest_player=int(core.min_player_level[0]),
        highest_player=int(core.max_player_level[0]),
        lowest_food=int(core.min_food_level[0]),
        highest_food=0 if core.max_food_level is None else int(core.max_food_level[0]),
        coop=bool(core.force_coop),
        sight=int(core.sight),
        shows_levels=bool(core._observe_agent_levels),
        normalised=bool(core._normalize_reward),
        penalty=float(core.penalty),
        alike=all(x.dtype.kind == "i" and len(set(x)) == 1 and x[0] > 0 for x in levels),
    )


def fits(core: Any) -> bool:
    return len(core.players) <= MOST_PLAYERS and len(core.min_food_level) <= MOST_FOODS


def copy_field(core: Any, field: Record) -> None:
    """The original's foods and players as they are now."""
    foods = [(*cell, core.field[tuple(cell)]) for cell in np.argwhere(core.field)]
    field["food"][: len(foods)], field["foods"] = foods, len(foods)
    field["total"] = core.field.sum()
    field["player"][: len(core.players)] = [(*p.position, p.level) for p in core.players]


@compiled
def distance(piece: Record, row: int, column: int) -> int:
    return int(abs(piece.row - row) + abs(piece.column - column))
