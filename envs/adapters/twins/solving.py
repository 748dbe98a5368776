"""Hands the seats' policies to OpenSpiel as a table, for its exact best responses."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyspiel

from envs.adapters.openspiel import SpielEnv
from envs.adapters.twins.tree import NoTree, Tree, in_turns, list_tree
from protocols.arrays import Bools, Doubles, Floats

MOST_NODES = 300_000

# From a seat, its observations [I, O] and masks [I, L], to the chances [K, I, L] of K members,
# one of which is drawn for each episode.
Members = Callable[[int, Floats, Bools], Doubles]
Table = dict[str, list[tuple[int, float]]]  # by information state: each action and its chance


def solve(
    env: SpielEnv, members: Members, seats: Sequence[int]
) -> tuple[list[float], float | None]:
    """The best response's return in each of `seats`, and NashConv if those are all the seats."""
    if not env.game.get_type().provides_information_state_string:
        raise NoTree("it does not name its information states")
    game, table = in_turns(env.game), Table()
    tree, names = list_tree(env, MOST_NODES)
    for seat in range(game.num_players()):
        needed = any(other != seat for other in seats)
        own = _table(
            tree, names, seat, game.num_distinct_actions(), members if needed else _uniform
        )
        if not own.keys().isdisjoint(table):
            raise NoTree("its seats' information states have the same names")
        table |= own
    values = [_best_return(game, seat, table) for seat in seats]
    return values, pyspiel.nash_conv(game, table) if len(seats) == game.num_players() else None


def _best_return(game: Any, seat: int, table: Table) -> float:
    response = pyspiel.TabularBestResponse(game, seat, table)
    return float(response.value_from_state(game.new_initial_state()))


def _uniform(seat: int, obs: Floats, legal: Bools) -> Doubles:
    return np.asarray(legal / legal.sum(1, keepdims=True))[None]


def _table(tree: Tree, names: Sequence[str], seat: int, options: int, members: Members) -> Table:
    """The one policy that plays like the mixture (Kuhn, 1953).

    In each information state, a member counts by the chance that its own moves lead there.
    """
    numbers, rows, before = dict[str, int](), list[int](), list[tuple[int, int] | None]()
    actions: list[list[int]] = []
    last: list[tuple[int, int] | None] = [None]  # by node: the seat's latest state and action
    first_child, move, sight = (x.tolist() for x in (tree.first_child, tree.move, tree.sight))
    for node, mover in enumerate(tree.mover.tolist()):
        moves = move[first_child[node] : first_child[node + 1]]
        if mover != seat:
            last += [last[node]] * len(moves)
            continue
        if (number := numbers.setdefault(names[node], len(rows))) == len(rows):
            rows.append(sight[node][seat])
            before.append(last[node])
            actions.append(moves)
        if (rows[number], before[number]) != (sight[node][seat], last[node]):
            raise NoTree("its information states forget what a seat has seen or done")
        last += [(number, action) for action in moves]
    if not rows:
        return {}

    legal = np.zeros((len(rows), options), bool)
    for flags, moves in zip(legal, actions, strict=True):
        flags[moves] = True
    chances = members(seat, tree.observations[rows], legal)  # [K, I, L]
    reach = np.ones(chances.shape[:2])  # [K, I]
    for number, step in enumerate(before):
        if step is not None:
            reach[:, number] = reach[:, step[0]] * chances[:, step[0], step[1]]
    mixed = np.einsum("ki,kil->il", reach + np.finfo(float).tiny, chances)
    mixed /= mixed.sum(1, keepdims=True)
    return {
        name: list(zip(moves, row[moves].tolist(), strict=True))
        for name, moves, row in zip(numbers, actions, mixed, strict=True)
    }
