"""Level-based foraging (Albrecht and Ramamoorthy, 2013).

Players collect a food by loading it together, if their levels add up to at least its own. Foods lie
so far apart that no cell is beside two of them.
"""

from functools import partial
from typing import Any

import numpy as np

from sparring.envs.adapters.adapted_game import AdaptedGame
from sparring.envs.compiled.foraging.state import (
    COLUMN_STEP,
    FIELD,
    LOAD,
    ROW_STEP,
    ForagingRules,
    distance,
    fits_in_field_record,
    read_rules,
)
from sparring.envs.compiled.foraging.strangers import reset_strangers
from sparring.envs.compiled.foraging.with_strangers import StrangersMixin
from sparring.envs.compiled.twin import Twin
from sparring.envs.games.drawing import FAINT, INK, OTHER, OWN, Canvas
from sparring.envs.jit import Record, compiled, randint
from sparring.protocols.arrays import Array, Bools, Bytes, Doubles, Floats, Ints

MAX_PLACEMENT_TRIES = 1000  # after which a crowded field goes without the remaining foods


class Foraging(StrangersMixin, Twin):
    arguments = frozenset(
        {
            *("players", "min_player_level", "max_player_level", "field_size", "sight"),
            *("max_num_food", "min_food_level", "max_food_level", "force_coop", "penalty"),
            *("max_episode_steps", "normalize_reward", "observe_agent_levels"),
        }
    )
    state, has_levels = FIELD, True

    def __init__(self, original: AdaptedGame, raw_env: Any) -> None:
        super().__init__(original, raw_env)
        self.add_strangers(raw_env)
        self.draw = partial(_draw, self.rules)

    @classmethod
    def supports(cls, raw_env: Any) -> bool:
        rules = read_rules(raw_env)
        weakest = rules.highest_food or rules.lowest_player * min(rules.players, 3)
        return (
            rules.same_level_bounds
            and fits_in_field_record(raw_env)
            and not raw_env._grid_observation
            and type(raw_env.sight) is type(raw_env._max_episode_steps) is int
            and min(
                raw_env.sight + 1, raw_env._max_episode_steps, rules.rows - 2, rules.columns - 2
            )
            > 0
            and rules.players <= rules.rows * rules.columns
            and (rules.coop or rules.lowest_food <= weakest)
        )

    def start(self, states: Array, games: Ints) -> None:
        _start(states, games, self.rules)
        reset_strangers(states, games, self.rules)

    def play(
        self, states: Array, games: Ints, action: Floats, reward: Doubles, ended: Bools
    ) -> None:
        _move_players(states, games, self.rules, action)
        _load_foods(states, games, self.rules, action, reward, ended)

    def observe(self, states: Array, games: Ints, obs: Floats) -> None:
        _observe(states, games, self.rules, obs)


def _draw(rules: ForagingRules, field: Record) -> Bytes:
    """Foods are round and players square, each with its level."""
    canvas = Canvas(rules.columns, rules.rows, unit_px=40)
    for row, column in np.ndindex(rules.rows, rules.columns):
        canvas.box((column + 0.5, row + 0.5), (1, 1), None, FAINT)
    for row, column, level in field["food"][: field["foods"]].tolist():
        if level:
            canvas.disc((column + 0.5, row + 0.5), 0.36, "#8fd05a", INK)
            canvas.text((column + 0.5, row + 0.5), str(level), 16)
    for seat, (row, column, level) in enumerate(field["player"][: rules.players].tolist()):
        canvas.box((column + 0.5, row + 0.5), (0.72, 0.72), OTHER if seat else OWN)
        canvas.text((column + 0.5, row + 0.5), str(level), 16, "white")
    return canvas.picture()


@compiled
def _start(fields: Array, games: Ints, rules: ForagingRules) -> None:
    for game in games:
        field, placed = fields[game], 0
        low = middle = high = 2**30  # the three lowest levels
        while placed < rules.players:
            player, free = field.player[placed], True
            player.row, player.column = randint(field, rules.rows), randint(field, rules.columns)
            for other in range(placed):
                free &= distance(field.player[other], player.row, player.column) > 0
            if free:
                span = rules.highest_player - rules.lowest_player + 1
                player.level = level = rules.lowest_player + randint(field, span)
                low, middle, high = (
                    min(low, level),
                    min(middle, max(low, level)),
                    min(high, max(middle, level)),
                )
                placed += 1
        team = low + middle * (rules.players > 1) + high * (rules.players > 2)
        _place_foods(field, rules, rules.highest_food or team)


@compiled
def _place_foods(field: Record, rules: ForagingRules, highest: int) -> None:
    lowest = highest if rules.coop else rules.lowest_food
    field.foods = field.total = 0
    for _ in range(MAX_PLACEMENT_TRIES):
        row, column = 1 + randint(field, rules.rows - 2), 1 + randint(field, rules.columns - 2)
        free = True
        for other in range(field.foods):
            free &= distance(field.food[other], row, column) > 2
        for other in range(rules.players):
            free &= distance(field.player[other], row, column) > 0
        if not free:
            continue
        place = field.foods
        while place and (field.food[place - 1].row, field.food[place - 1].column) > (row, column):
            field.food[place] = field.food[place - 1]
            place -= 1
        food = field.food[place]
        food.row, food.column, food.level = (
            row,
            column,
            lowest + randint(field, highest - lowest + 1),
        )
        field.total += food.level
        field.foods += 1
        if field.foods == rules.foods:
            return


@compiled
def _move_players(fields: Array, games: Ints, rules: ForagingRules, action: Floats) -> None:
    """Move the players. Those who want the same cell all stay where they are.

    A third player may then step onto one of them, as in the original.
    """
    for game in games:
        field = fields[game]
        for seat in range(rules.players):
            player, next_cell, move = (
                field.player[seat],
                field.next_cell[seat],
                int(action[seat, game, 0]),
            )
            row, column = player.row + ROW_STEP[move], player.column + COLUMN_STEP[move]
            free = 0 <= row < rules.rows and 0 <= column < rules.columns
            for index in range(field.foods):
                free &= not field.food[index].level or distance(field.food[index], row, column) > 0
            next_cell.row = row if free else player.row
            next_cell.column = column if free else player.column
        for seat in range(rules.players):
            player, next_cell, wanted = field.player[seat], field.next_cell[seat], 0
            for other in range(rules.players):
                wanted += distance(field.next_cell[other], next_cell.row, next_cell.column) == 0
            if wanted == 1:
                player.row, player.column = next_cell.row, next_cell.column


@compiled
def _load_foods(
    fields: Array, games: Ints, rules: ForagingRules, action: Floats, reward: Doubles, ended: Bools
) -> None:
    for game in games:
        field, ended[game] = fields[game], True
        for index in range(field.foods):
            food, loaders, strength = field.food[index], 0, 0  # `loaders` is a bit set of seats
            for seat in range(rules.players if food.level else 0):
                player = field.player[seat]
                if action[seat, game, 0] == LOAD and distance(player, food.row, food.column) == 1:
                    loaders |= 1 << seat
                    strength += player.level
            lifted = strength >= food.level
            for seat in range(rules.players):
                if loaders >> seat & 1:
                    share = food.level / (strength * field.total if rules.normalised else 1)
                    gain = field.player[seat].level * share
                    reward[seat, game] += gain if lifted else -rules.penalty
            if lifted:
                food.level = 0
            else:
                ended[game] = False


@compiled
def _observe(fields: Array, games: Ints, rules: ForagingRules, obs: Floats) -> None:
    """Row, column and level of the foods in sight, then of the seat and the others in sight.

    They count from the corner of the seat's window. At the top and the left, where the field cuts
    that window, the original shows players as far beyond its other side.
    """
    sight, entries = rules.sight, 2 + rules.shows_levels
    for game in games:
        field = fields[game]
        for seat in range(rules.players):
            own, row = field.player[seat], obs[seat, game]
            top, left, at = max(own.row - sight, 0), max(own.column - sight, 0), 0
            for index in range(field.foods):
                food = field.food[index]
                apart = max(abs(food.row - own.row), abs(food.column - own.column))
                if food.level and apart <= sight:
                    row[at], row[at + 1] = food.row - top, food.column - left
                    row[at + 2] = food.level
                    at += 3
            for entry in range(at, 3 * rules.foods):
                row[entry] = 0 if entry % 3 == 2 else -1

            at = 3 * rules.foods
            end = at + entries * rules.players
            for place in range(rules.players):
                player = field.player[seat if place == 0 else place - (place <= seat)]
                down, right = player.row - top, player.column - left
                if 0 <= down <= 2 * sight and 0 <= right <= 2 * sight:
                    row[at], row[at + 1] = down, right
                    if rules.shows_levels:
                        row[at + 2] = player.level
                    at += entries
            for entry in range(at, end):
                row[entry] = 0 if rules.shows_levels and entry % 3 == 2 else -1
