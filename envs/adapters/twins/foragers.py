"""Foraging's strangers. They see the whole field, and differ in the food that they go for next."""

import numpy as np

from envs.adapters.twins.field import DOWNWARDS, LOAD, RIGHTWARDS, Variant, distance
from envs.compiled import Record, below, compiled, uniform
from protocols.arrays import Array, Bools, Doubles, Floats, Ints

CONVENTIONS = ("top", "bottom", "left", "right", "nearest", "farthest", "between", "follower")
TOP, BOTTOM, LEFT, RIGHT, NEAREST, FARTHEST, BETWEEN, FOLLOWER = range(len(CONVENTIONS))
SCRIPT_SIZE = 2  # the convention, and the chance of a random move
WAIT, NOWHERE = 0, -1
UNREACHED, BLOCKED = -1, -2


@compiled
def act(
    fields: Array,
    games: Ints,
    rules: Variant,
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
            food = _aim(field, rules, first, convention)
            if uniform(field) < slip:
                move, field.bound_for[seat] = below(field, LOAD + 1), NOWHERE
            else:
                move = WAIT if food == NOWHERE else _pursue(field, rules, seat, food, scratch)
            action[seat, game, 0], moved[seat, game] = move, True


@compiled
def forget(fields: Array, games: Ints, rules: Variant) -> None:
    for game in games:
        for seat in range(rules.players):
            fields[game].aim[seat] = fields[game].bound_for[seat] = NOWHERE


@compiled
def _cell(piece: Record, rules: Variant) -> int:
    return int(piece.row * rules.columns + piece.column)


@compiled
def _aim(field: Record, rules: Variant, seat: int, convention: int) -> int:
    """The seat's food. All but the follower keep to it until it is eaten."""
    best, lowest = NOWHERE, 0
    for index in range(field.foods):
        food = field.food[index]
        if not food.level:
            continue
        if convention != FOLLOWER and _cell(food, rules) == field.aim[seat]:
            return index
        rank = _rank(field, rules, seat, convention, food)
        if best == NOWHERE or rank < lowest:
            best, lowest = index, rank
    if best != NOWHERE:
        field.aim[seat] = _cell(field.food[best], rules)
    return best


@compiled
def _rank(field: Record, rules: Variant, seat: int, convention: int, food: Record) -> int:
    """The lowest goes first, and of equals the first in reading order."""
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
def _pursue(field: Record, rules: Variant, seat: int, index: int, scratch: Ints) -> int:
    """Walk to the food, and load once those beside it are strong enough."""
    own, food, bound_for = field.player[seat], field.food[index], field.bound_for[seat]
    field.bound_for[seat] = NOWHERE
    if distance(own, food.row, food.column) == 1:
        strength = 0
        for other in range(rules.players):
            player = field.player[other]
            strength += player.level * (distance(player, food.row, food.column) == 1)
        return LOAD if strength >= food.level else WAIT
    here, move = _cell(own, rules), _first_move(field, rules, own, food, scratch)
    there = here + DOWNWARDS[move] * rules.columns + RIGHTWARDS[move]
    # Two who want one cell, or step aside for each other, would do so for good unless one waits.
    is_crossed = bound_for != NOWHERE and (bound_for != here or there == field.came_from[seat])
    if is_crossed and below(field, 2):
        return WAIT
    field.came_from[seat], field.bound_for[seat] = here, there
    return move


@compiled
def _first_move(field: Record, rules: Variant, own: Record, food: Record, scratch: Ints) -> int:
    """Of a shortest way to a free side of `food`, round the foods and players. WAIT if none."""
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
            down, right = row + DOWNWARDS[move], column + RIGHTWARDS[move]
            cell = down * rules.columns + right
            if 0 <= down < rules.rows and 0 <= right < rules.columns and opening[cell] == UNREACHED:
                opening[cell] = opening[here] if head else move
                if distance(food, down, right) == 1:
                    return int(opening[cell])
                queue[tail] = cell
                tail += 1
        head += 1
    return WAIT
