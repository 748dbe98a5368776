"""The value of a small game between two rivals, by its sequence form (Koller et al., 1994).

A sequence is a seat's own moves so far. Number 0 is the empty one.
"""

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from sparring.envs.adapters.openspiel import OpenSpielEnv
from sparring.envs.compiled.openspiel.tree import (
    CHANCE,
    TERMINAL,
    GameTree,
    NoTreeError,
    build_tree,
)
from sparring.protocols.arrays import Ints

MAX_NODES = 60_000  # A larger linear program may take minutes.


def solve_value(env: OpenSpielEnv, seat: int) -> float | None:
    """Return the most that `seat` can secure, or None if the game is too large or forgetful."""
    try:
        tree, names = build_tree(env, MAX_NODES)
        (ours, own_rules), (theirs, their_rules) = (
            _sequences(tree, names, each) for each in (seat, 1 - seat)
        )
    except NoTreeError:
        return None
    reach = tree.chance.copy()  # [N] by chance's moves alone
    for node in np.flatnonzero(tree.mover != TERMINAL):
        reach[tree.first_child[node] : tree.first_child[node + 1]] *= reach[node]
    payoff = reach * tree.returns[:, seat] * (tree.mover == TERMINAL)
    shape = their_rules.shape[1], own_rules.shape[1]
    payoffs = sparse.coo_array((payoff, (theirs, ours)), shape)
    # The unknowns are the chance that we play each sequence, then a value for each of their rules.
    own, values = own_rules.shape[1], their_rules.shape[0]
    solution = linprog(
        c=-np.eye(1, own + values, own)[0],
        A_ub=sparse.hstack([-payoffs, their_rules.T]),
        b_ub=np.zeros(shape[0]),
        A_eq=sparse.hstack([own_rules, sparse.coo_array((own_rules.shape[0], values))]),
        b_eq=np.eye(1, own_rules.shape[0])[0],
        bounds=[(0, None)] * own + [(None, None)] * values,
    )
    return -float(solution.fun)


def _sequences(tree: GameTree, names: list[str], seat: int) -> tuple[Ints, sparse.coo_array]:
    """Return the seat's sequence at each node [N], and the rules [1 + states, sequences].

    Rule 0 is that the empty sequence has chance 1. An information state's rule is that its moves
    share the chance of the sequence that led there.
    """
    sequence, count = np.zeros(len(tree.mover), np.int64), 1
    states: dict[str, tuple[int, range]] = {}  # the sequence that leads there, and those it begins
    for node in np.flatnonzero(tree.mover >= CHANCE):
        children = sequence[tree.first_child[node] : tree.first_child[node + 1]]
        if tree.mover[node] != seat:
            children[:] = sequence[node]
            continue
        if names[node] not in states:
            states[names[node]] = sequence[node], range(count, count := count + len(children))
        if not names[node] or states[names[node]][0] != sequence[node]:
            raise NoTreeError("its information states forget what a seat has done")
        children[:] = states[names[node]][1]
    entries = [(1, 0, 0)]
    for rule, (before, moves) in enumerate(states.values(), 1):
        entries += [(-1, rule, before), *((1, rule, move) for move in moves)]
    signs, rules, sequences = np.transpose(entries)
    return sequence, sparse.coo_array((signs, (rules, sequences)))
