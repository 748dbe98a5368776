"""The state and the options of level-based foraging, as compiled code reads them."""

from typing import Any, NamedTuple

import numpy as np

from sparring.envs.jit import Record, compiled

MAX_PLAYERS, MAX_FOODS = 16, 32
LOAD = 5
ROW_STEP, COLUMN_STEP = (0, -1, 1, 0, 0, 0), (0, 0, 0, -1, 1, 0)  # by action

PIECE = np.dtype([("row", np.int32), ("column", np.int32), ("level", np.int32)])
FIELD = np.dtype(
    [
        ("player", PIECE, MAX_PLAYERS),
        ("next_cell", PIECE, MAX_PLAYERS),  # where each would step
        ("food", PIECE, MAX_FOODS),  # in reading order; the level is 0 once it is eaten
        ("foods", np.int64),
        ("total", np.int64),  # of the foods' levels at the start
        ("goal_cell", np.int32, MAX_PLAYERS),  # the cell of the food that a stranger goes for
        ("came_from", np.int32, MAX_PLAYERS),  # the cell from which it has just tried to step
        ("bound_for", np.int32, MAX_PLAYERS),  # the cell into which it has tried to step
        ("rng_state", np.uint64),
    ],
    align=True,
)


class ForagingRules(NamedTuple):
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
    same_level_bounds: (
        bool  # All players have the same bounds on their levels, and so have all foods.
    )


def read_rules(raw_env: Any) -> ForagingRules:
    levels = [raw_env.min_player_level, raw_env.max_player_level, raw_env.min_food_level]
    levels += [] if raw_env.max_food_level is None else [raw_env.max_food_level]
    return ForagingRules(
        rows=raw_env.rows,
        columns=raw_env.cols,
        players=len(raw_env.players),
        foods=len(raw_env.min_food_level),
        lowest_player=int(raw_env.min_player_level[0]),
        highest_player=int(raw_env.max_player_level[0]),
        lowest_food=int(raw_env.min_food_level[0]),
        highest_food=0 if raw_env.max_food_level is None else int(raw_env.max_food_level[0]),
        coop=bool(raw_env.force_coop),
        sight=int(raw_env.sight),
        shows_levels=bool(raw_env._observe_agent_levels),
        normalised=bool(raw_env._normalize_reward),
        penalty=float(raw_env.penalty),
        same_level_bounds=all(
            x.dtype.kind == "i" and len(set(x)) == 1 and x[0] > 0 for x in levels
        ),
    )


def fits_in_field_record(raw_env: Any) -> bool:
    return len(raw_env.players) <= MAX_PLAYERS and len(raw_env.min_food_level) <= MAX_FOODS


def copy_field(raw_env: Any, field: Record) -> None:
    """Copy the original's foods and players into a FIELD record."""
    foods = [(*cell, raw_env.field[tuple(cell)]) for cell in np.argwhere(raw_env.field)]
    field["food"][: len(foods)], field["foods"] = foods, len(foods)
    field["total"] = raw_env.field.sum()
    field["player"][: len(raw_env.players)] = [(*p.position, p.level) for p in raw_env.players]


@compiled
def distance(piece: Record, row: int, column: int) -> int:
    return int(abs(piece.row - row) + abs(piece.column - column))
