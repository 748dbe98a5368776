"""Hands the seats' policies to OpenSpiel as a table, for its exact best responses."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyspiel

from sparring.envs.adapters.openspiel import OpenSpielEnv
from sparring.envs.compiled.openspiel.tree import (
    MAX_NODES,
    GameTree,
    NoTreeError,
    build_tree,
    to_turn_based,
)
from sparring.protocols.arrays import Bools, Doubles, Floats

# From a seat, its observations [I, O] and masks [I, L], to the probabilities [K, I, L] of K
# members, one of which is drawn for each episode.
MixturePolicy = Callable[[int, Floats, Bools], Doubles]
PolicyTable = dict[str, list[tuple[int, float]]]  # by information state: (action, probability)


def best_response_values(
    env: OpenSpielEnv, members: MixturePolicy, seats: Sequence[int]
) -> tuple[list[float], float | None]:
    """The best response's return in each of `seats`, and NashConv if those are all the seats."""
    if not env.game.get_type().provides_information_state_string:
        raise NoTreeError("it does not name its information states")
    game, table = to_turn_based(env.game), PolicyTable()
    tree, names = build_tree(env, MAX_NODES)
    for seat in range(game.num_players()):
        needed = any(other != seat for other in seats)
        own = _policy_table(
            tree, names, seat, game.num_distinct_actions(), members if needed else _uniform
        )
        if not own.keys().isdisjoint(table):
            raise NoTreeError("its seats' information states have the same names")
        table |= own
    values = [_best_response_value(game, seat, table) for seat in seats]
    return values, pyspiel.nash_conv(game, table) if len(seats) == game.num_players() else None


def _best_response_value(game: Any, seat: int, table: PolicyTable) -> float:
    response = pyspiel.TabularBestResponse(game, seat, table)
    return float(response.value_from_state(game.new_initial_state()))


def _uniform(seat: int, obs: Floats, legal: Bools) -> Doubles:
    return np.asarray(legal / legal.sum(1, keepdims=True))[None]


def _policy_table(
    tree: GameTree, names: Sequence[str], seat: int, options: int, members: MixturePolicy
) -> PolicyTable:
    """Return the one behavioural policy that plays like the mixture (Kuhn, 1953).

    In each information state, a member is weighted by the probability that its own moves lead
    there.
    """
    numbers, rows, before = dict[str, int](), list[int](), list[tuple[int, int] | None]()
    actions: list[list[int]] = []
    last: list[tuple[int, int] | None] = [None]  # by node: the seat's latest state and action
    first_child, move, observation_row = (
        x.tolist() for x in (tree.first_child, tree.move, tree.observation_row)
    )
    for node, mover in enumerate(tree.mover.tolist()):
        moves = move[first_child[node] : first_child[node + 1]]
        if mover != seat:
            last += [last[node]] * len(moves)
            continue
        if (number := numbers.setdefault(names[node], len(rows))) == len(rows):
            rows.append(observation_row[node][seat])
            before.append(last[node])
            actions.append(moves)
        if (rows[number], before[number]) != (observation_row[node][seat], last[node]):
            raise NoTreeError("its information states forget what a seat has seen or done")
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
