"""Every history of a small OpenSpiel game, listed once through OpenSpiel itself."""

import random
from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyspiel

from envs.adapters.openspiel import SpielEnv
from protocols.arrays import Doubles, Floats, Ints
from protocols.errors import InputError

CHANCE, END = -1, -2  # in place of a mover
UNSEEN = -1
MOST_FLOATS = 2**24  # in all of a game's distinct observations
PROBES, MARGIN = 64, 4  # A game is not even listed if so many plays put it so far past the limit.


class NoTree(InputError):
    """The game's histories cannot be listed. The message says why."""


class Tree(NamedTuple):
    """Nodes are numbered breadth first, so a node's children lie side by side."""

    mover: Ints  # [N] a seat, CHANCE or END
    first_child: Ints  # [N + 1] The next node's first child ends a node's children.
    move: Ints  # [N] the action or outcome that leads here
    chance: Doubles  # [N] of that outcome
    returns: Doubles  # [N, S] so far
    sight: Ints  # [N, S] a row of `observations` for the mover, or at an end for all; else UNSEEN
    observations: Floats  # [R, O]


class Position(NamedTuple):
    """Seats that move at once take turns here, and each sees the state before any has moved."""

    state: Any  # in which the seats take turns
    shown: Any  # the game's own, which is `state` unless they move at once
    chosen: tuple[int, ...] = ()  # by the seats before the mover, and not yet played

    def child(self, move: int) -> "Position":
        state, shown = self.state.child(move), self.shown
        if shown is self.state:
            return Position(state, state)
        if not shown.is_simultaneous_node():
            return Position(state, shown.child(move))
        chosen = (*self.chosen, move)
        seats = [seat for seat in range(shown.num_players()) if shown.legal_actions(seat)]
        if len(chosen) < len(seats):
            return Position(state, shown, chosen)
        shown, moves = shown.clone(), dict(zip(seats, chosen, strict=True))
        shown.apply_actions(
            [moves.get(seat, pyspiel.INVALID_ACTION) for seat in range(shown.num_players())]
        )
        return Position(state, shown)


def in_turns(game: Any) -> Any:
    """OpenSpiel's own form of the game in which one seat moves at a time."""
    at_once = game.get_type().dynamics == pyspiel.GameType.Dynamics.SIMULTANEOUS
    return pyspiel.convert_to_turn_based(game) if at_once else game


def list_tree(env: SpielEnv, most_nodes: int) -> tuple[Tree, list[str]]:
    """Also gives each node's information state, where a seat moves and the game names them."""
    seats, rows = range(env.game.num_players()), dict[bytes, int]()
    named = env.game.get_type().provides_information_state_string
    mover, first_child, move, chance = list[int](), [1], [0], [1.0]
    returns, sight, names = list[list[float]](), list[list[int]](), list[str]()
    size = env.observation_spaces[env.possible_agents[0]].shape[0]

    def row(position: Position, seat: int) -> int:
        return rows.setdefault(env.observe(position.shown, seat).tobytes(), len(rows))

    for position, branches in _breadth_first(env.game, most_nodes):
        state = position.state
        who = END if not branches else CHANCE if state.is_chance_node() else state.current_player()
        mover.append(who)
        first_child.append(first_child[-1] + len(branches))
        move += branches
        chance += branches.values()
        returns.append([0.0] * len(seats) if who == CHANCE else state.returns())
        sight.append([row(position, seat) if who in (seat, END) else UNSEEN for seat in seats])
        names.append(state.information_state_string() if named and who >= 0 else "")
        if len(rows) * size > MOST_FLOATS:
            raise NoTree(f"its observations hold over {MOST_FLOATS:,} numbers")
    observations = np.frombuffer(bytearray().join(rows), np.float32).reshape(len(rows), size)
    columns = map(np.array, (mover, first_child, move, chance, returns, sight))
    return Tree._make([*columns, observations]), names


def _breadth_first(game: Any, most_nodes: int) -> Iterator[tuple[Position, dict[int, float]]]:
    if game.get_type().chance_mode == pyspiel.GameType.ChanceMode.SAMPLED_STOCHASTIC:
        raise NoTree("it does not state the chances of its random events")
    too_large = NoTree(f"it has over {most_nodes:,} histories")
    turns = in_turns(game)
    if _seems_larger(turns, MARGIN * most_nodes):
        raise too_large
    root = turns.new_initial_state()
    queue, nodes = deque([Position(root, root if turns is game else game.new_initial_state())]), 1
    while queue:
        position = queue.popleft()
        branches = _branches(position.state)
        if (nodes := nodes + len(branches)) > most_nodes:
            raise too_large
        queue.extend(map(position.child, branches))
        yield position, branches


def _branches(state: Any) -> dict[int, float]:
    """The moves, each with its chance if it is chance's."""
    if state.is_chance_node():
        return dict(state.chance_outcomes())
    return dict.fromkeys(state.legal_actions(), 1.0)


def _seems_larger(game: Any, nodes: int) -> bool:
    """By Knuth's estimate (1975): along a random play, sum the products of the branchings."""
    rng, total = random.Random(0), 0
    for _ in range(PROBES):
        state, level = game.new_initial_state(), 1
        while moves := list(_branches(state)):
            level *= len(moves)
            if (total := total + level) > PROBES * nodes:
                return True
            state.apply_action(rng.choice(moves))
    return False
