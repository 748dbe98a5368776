"""Level-based foraging (Albrecht and Ramamoorthy, 2013): a food yields to enough levels beside it.

Foods lie so far apart that no cell is beside two of them.
"""

from functools import partial
from typing import Any

import numpy as np

from envs.adapters.game import AdaptedGame
from envs.adapters.twins.company import Company
from envs.adapters.twins.field import (
    DOWNWARDS,
    FIELD,
    LOAD,
    RIGHTWARDS,
    Variant,
    distance,
    fits,
    read_variant,
)
from envs.adapters.twins.foragers import forget
from envs.adapters.twins.game import Twin
from envs.compiled import Record, below, compiled
from envs.drawing import FAINT, INK, OTHER, OWN, Canvas
from protocols.arrays import Array, Bools, Bytes, Doubles, Floats, Ints

FOOD_TRIES = 1000  # after which a crowded field goes without the remaining foods


class Foraging(Company, Twin):
    arguments = frozenset(
        {
            *("players", "min_player_level", "max_player_level", "field_size", "sight"),
            *("max_num_food", "min_food_level", "max_food_level", "force_coop", "penalty"),
            *("max_episode_steps", "normalize_reward", "observe_agent_levels"),
        }
    )
    state, has_levels = FIELD, True

    def __init__(self, original: AdaptedGame, core: Any) -> None:
        super().__init__(original, core)
        self.invite(core)
        self.draw = partial(_draw, self.variant)

    @classmethod
    def supports(cls, core: Any) -> bool:
        rules = read_variant(core)
        weakest = rules.highest_food or rules.lowest_player * min(rules.players, 3)
        return (
            rules.alike
            and fits(core)
            and not core._grid_observation
            and type(core.sight) is type(core._max_episode_steps) is int
            and min(core.sight + 1, core._max_episode_steps, rules.rows - 2, rules.columns - 2) > 0
            and rules.players <= rules.rows * rules.columns
            and (rules.coop or rules.lowest_food <= weakest)
        )

    def start(self, states: Array, games: Ints) -> None:
        _start(states, games, self.variant)
        forget(states, games, self.variant)

    def play(
        self, states: Array, games: Ints, action: Floats, reward: Doubles, ended: Bools
    ) -> None:
        _walk(states, games, self.variant, action)
        _load(states, games, self.variant, action, reward, ended)

    def observe(self, states: Array, games: Ints, obs: Floats) -> None:
        _observe(states, games, self.variant, obs)


def _draw(rules: Variant, field: Record) -> Bytes:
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
def _start(fields: Array, games: Ints, rules: Variant) -> None:
    for game in games:
        field, placed = fields[game], 0
        low = middle = high = 2**30  # the three lowest levels
        while placed < rules.players:
            player, free = field.player[placed], True
            player.row, player.column = below(field, rules.rows), below(field, rules.columns)
            for other in range(placed):
                free &= distance(field.player[other], player.row, player.column) > 0
            if free:
                span = rules.highest_player - rules.lowest_player + 1
                player.level = level = rules.lowest_player + below(field, span)
                low, middle, high = (
                    min(low, level),
                    min(middle, max(low, level)),
                    min(high, max(middle, level)),
                )
                placed += 1
        team = low + middle * (rules.players > 1) + high * (rules.players > 2)
        _lay_foods(field, rules, rules.highest_food or team)


@compiled
def _lay_foods(field: Record, rules: Variant, highest: int) -> None:
    lowest = highest if rules.coop else rules.lowest_food
    field.foods = field.total = 0
    for _ in range(FOOD_TRIES):
        row, column = 1 + below(field, rules.rows - 2), 1 + below(field, rules.columns - 2)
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
        food.row, food.column, food.level = row, column, lowest + below(field, highest - lowest + 1)
        field.total += food.level
        field.foods += 1
        if field.foods == rules.foods:
            return


@compiled
def _walk(fields: Array, games: Ints, rules: Variant, action: Floats) -> None:
    """Those who want one cell all stay. One may so be entered by a third, as in the original."""
    for game in games:
        field = fields[game]
        for seat in range(rules.players):
            player, wish, move = field.player[seat], field.wish[seat], int(action[seat, game, 0])
            row, column = player.row + DOWNWARDS[move], player.column + RIGHTWARDS[move]
            free = 0 <= row < rules.rows and 0 <= column < rules.columns
            for index in range(field.foods):
                free &= not field.food[index].level or distance(field.food[index], row, column) > 0
            wish.row = row if free else player.row
            wish.column = column if free else player.column
        for seat in range(rules.players):
            player, wish, wanted = field.player[seat], field.wish[seat], 0
            for other in range(rules.players):
                wanted += distance(field.wish[other], wish.row, wish.column) == 0
            if wanted == 1:
                player.row, player.column = wish.row, wish.column


@compiled
def _load(
    fields: Array, games: Ints, rules: Variant, action: Floats, reward: Doubles, ended: Bools
) -> None:
    for game in games:
        field, ended[game] = fields[game], True
        for index in range(field.foods):
            food, loaders, strength = field.food[index], 0, 0  # a bit for each loader
            for seat in range(rules.players if food.level else 0):
                player = field.player[seat]
                if action[seat, game, 0] == LOAD and distance(player, food.row, food.column) == 1:
                    loaders |= 1 << seat
                    strength += player.level
            lifted = strength >= food.level
            for seat in range(rules.players):
                if loaders >> seat & 1:
                    share = food.level / (strength * field.total if rules.normalised else 1)
                    pay = field.player[seat].level * share
                    reward[seat, game] += pay if lifted else -rules.penalty
            if lifted:
                food.level = 0
            else:
                ended[game] = False


@compiled
def _observe(fields: Array, games: Ints, rules: Variant, obs: Floats) -> None:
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
