"""Foraging's strangers. They see the whole field, and differ in the food that they go for next."""

import numpy as np

from sparring.envs.compiled.foraging.state import (
    COLUMN_STEP,
    LOAD,
    ROW_STEP,
    ForagingRules,
    distance,
)
from sparring.envs.jit import Record, compiled, randint, uniform
from sparring.protocols.arrays import Array, Bools, Doubles, Floats, Ints

CONVENTIONS = ("top", "bottom", "left", "right", "nearest", "farthest", "between", "follower")
TOP, BOTTOM, LEFT, RIGHT, NEAREST, FARTHEST, BETWEEN, FOLLOWER = range(len(CONVENTIONS))
SCRIPT_SIZE = 2  # the convention, and the chance of a random move
WAIT, NOWHERE = 0, -1
UNREACHED, BLOCKED = -1, -2


@compiled
def act(
    fields: Array,
    games: Ints,
    rules: ForagingRules,
    scripted: Bools,
    script: Doubles,
    action: Floats,
    moved: Bools,
) -> None:
    """Write the scripted seats' actions. Those of one convention follow the first of them."""
    scratch = np.empty((2, rules.rows * rules.columns), np.int64)
    for game in games:
        field = fields[game]
        for seat in range(rules.players):
            if not scripted[seat, game]:
                continue
            convention, slip, first = int(script[seat, game, 0]), script[seat, game, 1], 0
            while not (scripted[first, game] and script[first, game, 0] == convention):
                first += 1
            food = _choose_food(field, rules, first, convention)
            if uniform(field) < slip:
                move, field.bound_for[seat] = randint(field, LOAD + 1), NOWHERE
            else:
                move = (
                    WAIT if food == NOWHERE else _approach_food(field, rules, seat, food, scratch)
                )
            action[seat, game, 0], moved[seat, game] = move, True


@compiled
def reset_strangers(fields: Array, games: Ints, rules: ForagingRules) -> None:
    for game in games:
        for seat in range(rules.players):
            fields[game].goal_cell[seat] = fields[game].bound_for[seat] = NOWHERE


@compiled
def _cell(piece: Record, rules: ForagingRules) -> int:
    return int(piece.row * rules.columns + piece.column)


@compiled
def _choose_food(field: Record, rules: ForagingRules, seat: int, convention: int) -> int:
    """Return the index of the seat's food. All but the follower keep to it until it is eaten."""
    best, lowest = NOWHERE, 0
    for index in range(field.foods):
        food = field.food[index]
        if not food.level:
            continue
        if convention != FOLLOWER and _cell(food, rules) == field.goal_cell[seat]:
            return index
        rank = _rank(field, rules, seat, convention, food)
        if best == NOWHERE or rank < lowest:
            best, lowest = index, rank
    if best != NOWHERE:
        field.goal_cell[seat] = _cell(field.food[best], rules)
    return best


@compiled
def _rank(field: Record, rules: ForagingRules, seat: int, convention: int, food: Record) -> int:
    """Rank a food by the convention. The lowest goes first, with ties in reading order."""
    if convention in (TOP, BOTTOM):
        return _cell(food, rules) * (1 if convention == TOP else -1)
    if convention in (LEFT, RIGHT):
        return int(food.column * rules.rows + food.row) * (1 if convention == LEFT else -1)
    if convention == BETWEEN:
        total = 0
        for other in range(rules.players):
            total += distance(field.player[other], food.row, food.column)
        return total
    if convention == FOLLOWER and rules.players > 1:
        return distance(field.player[int(seat == 0)], food.row, food.column)
    own = distance(field.player[seat], food.row, food.column)
    return -own if convention == FARTHEST else own


@compiled
def _approach_food(
    field: Record, rules: ForagingRules, seat: int, index: int, scratch: Ints
) -> int:
    """Return the move that walks to the food, or loads it once enough players are beside it."""
    own, food, bound_for = field.player[seat], field.food[index], field.bound_for[seat]
    field.bound_for[seat] = NOWHERE
    if distance(own, food.row, food.column) == 1:
        strength = 0
        for other in range(rules.players):
            player = field.player[other]
            strength += player.level * (distance(player, food.row, food.column) == 1)
        return LOAD if strength >= food.level else WAIT
    here, move = _cell(own, rules), _first_move(field, rules, own, food, scratch)
    there = here + ROW_STEP[move] * rules.columns + COLUMN_STEP[move]
    # Two who want one cell, or step aside for each other, would do so for good unless one waits.
    is_crossed = bound_for != NOWHERE and (bound_for != here or there == field.came_from[seat])
    if is_crossed and randint(field, 2):
        return WAIT
    field.came_from[seat], field.bound_for[seat] = here, there
    return move


@compiled
def _first_move(
    field: Record, rules: ForagingRules, own: Record, food: Record, scratch: Ints
) -> int:
    """Return the first move of a shortest path to a free side of `food`, or WAIT if none.

    This is a breadth-first search around the foods and the players.
    """
    opening, queue = scratch[0], scratch[1]  # by cell: the move with which the way there begins
    opening.fill(UNREACHED)
    for index in range(field.foods):
        if field.food[index].level:
            opening[_cell(field.food[index], rules)] = BLOCKED
    for seat in range(rules.players):
        opening[_cell(field.player[seat], rules)] = BLOCKED
    queue[0], head, tail = _cell(own, rules), 0, 1
    while head < tail:
        here = queue[head]
        row, column = divmod(here, rules.columns)
        for move in range(1, LOAD):
            down, right = row + ROW_STEP[move], column + COLUMN_STEP[move]
            cell = down * rules.columns + right
            if 0 <= down < rules.rows and 0 <= right < rules.columns and opening[cell] == UNREACHED:
                opening[cell] = opening[here] if head else move
                if distance(food, down, right) == 1:
                    return int(opening[cell])
                queue[tail] = cell
                tail += 1
        head += 1
    return WAIT
