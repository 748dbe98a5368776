"""Builds the whole tree of a small OpenSpiel game, by playing every history in OpenSpiel."""

import random
from collections import deque
from collections.abc import Iterator
from math import inf, log10, sqrt
from statistics import mean, stdev
from typing import Any, NamedTuple

import numpy as np
import pyspiel

from sparring.envs.adapters.openspiel import OpenSpielEnv
from sparring.protocols.arrays import Doubles, Floats, Ints
from sparring.protocols.errors import InputError

CHANCE, TERMINAL = -1, -2  # in place of a mover
NO_OBSERVATION = -1
MAX_NODES = 300_000  # Each process builds the tree itself, which then takes about ten seconds.
MAX_FLOATS = 2**24  # in all of a game's distinct observations
# Random plays estimate a tree's size. A few are enough if it is MARGIN times the limit or more.
MIN_PLAYS, SAMPLE_PLAYS, MARGIN = 8, 256, 4
HUGE = 10**1000  # A play is not followed further.


class NoTreeError(InputError):
    """The game's histories cannot be listed. The message says why."""


class GameTree(NamedTuple):
    """Nodes are numbered breadth first, so a node's children lie side by side."""

    mover: Ints  # [N] a seat, CHANCE or TERMINAL
    first_child: Ints  # [N + 1] The next node's first child ends a node's children.
    move: Ints  # [N] the action or outcome that leads here
    chance: Doubles  # [N] the probability of that outcome
    returns: Doubles  # [N, S] so far
    # [N, S] A row of `observations` for the mover, or for all seats at a terminal node.
    observation_row: Ints  # NO_OBSERVATION elsewhere
    observations: Floats  # [R, O]


class Position(NamedTuple):
    """A node of the turn-based form, in which simultaneous movers do not see each other's moves."""

    state: Any  # of the turn-based form
    original_state: Any  # the game's own; it is `state` unless seats move at once
    chosen: tuple[int, ...] = ()  # by the seats before the mover, and not yet played

    def child(self, move: int) -> "Position":
        state, original_state = self.state.child(move), self.original_state
        if original_state is self.state:
            return Position(state, state)
        if not original_state.is_simultaneous_node():
            return Position(state, original_state.child(move))
        chosen = (*self.chosen, move)
        seats = [
            seat
            for seat in range(original_state.num_players())
            if original_state.legal_actions(seat)
        ]
        if len(chosen) < len(seats):
            return Position(state, original_state, chosen)
        original_state, moves = original_state.clone(), dict(zip(seats, chosen, strict=True))
        original_state.apply_actions(
            [
                moves.get(seat, pyspiel.INVALID_ACTION)
                for seat in range(original_state.num_players())
            ]
        )
        return Position(state, original_state)


def to_turn_based(game: Any) -> Any:
    """OpenSpiel's own form of the game in which one seat moves at a time."""
    at_once = game.get_type().dynamics == pyspiel.GameType.Dynamics.SIMULTANEOUS
    return pyspiel.convert_to_turn_based(game) if at_once else game


def build_tree(env: OpenSpielEnv, max_nodes: int) -> tuple[GameTree, list[str]]:
    """Return the tree, and the name of each node's information state ("" where it has none)."""
    seats, rows = range(env.game.num_players()), dict[bytes, int]()
    named = env.game.get_type().provides_information_state_string
    mover, first_child, move, chance = list[int](), [1], [0], [1.0]
    returns, observation_row, names = list[list[float]](), list[list[int]](), list[str]()
    size = env.observation_spaces[env.possible_agents[0]].shape[0]

    def row(position: Position, seat: int) -> int:
        return rows.setdefault(env.observe(position.original_state, seat).tobytes(), len(rows))

    for position, branches in _breadth_first(env.game, max_nodes):
        state = position.state
        player = (
            TERMINAL
            if not branches
            else CHANCE
            if state.is_chance_node()
            else state.current_player()
        )
        mover.append(player)
        first_child.append(first_child[-1] + len(branches))
        move += branches
        chance += branches.values()
        returns.append([0.0] * len(seats) if player == CHANCE else state.returns())
        observation_row.append(
            [
                row(position, seat) if player in (seat, TERMINAL) else NO_OBSERVATION
                for seat in seats
            ]
        )
        names.append(state.information_state_string() if named and player >= 0 else "")
        if len(rows) * size > MAX_FLOATS:
            raise NoTreeError(f"its observations hold over {MAX_FLOATS:,} numbers")
    observations = np.frombuffer(bytearray().join(rows), np.float32).reshape(len(rows), size)
    columns = map(np.array, (mover, first_child, move, chance, returns, observation_row))
    return GameTree._make([*columns, observations]), names


def _breadth_first(game: Any, max_nodes: int) -> Iterator[tuple[Position, dict[int, float]]]:
    if game.get_type().chance_mode == pyspiel.GameType.ChanceMode.SAMPLED_STOCHASTIC:
        raise NoTreeError("it does not state the chances of its random events")
    turns = to_turn_based(game)
    size, lower_bound = _estimate_size(turns, max_nodes)
    shown = f"{round(size, 2 - len(str(size))):,}" if size < 10**12 else f"10^{log10(size):.0f}"
    amount = f"about {shown} histories, over" if size > max_nodes else "more histories than"
    too_large = NoTreeError(f"it has {amount} the limit of {max_nodes:,}")
    if lower_bound > max_nodes:
        raise too_large
    root = turns.new_initial_state()
    queue, nodes = deque([Position(root, root if turns is game else game.new_initial_state())]), 1
    while queue:
        position = queue.popleft()
        branches = _branches(position.state)
        if (nodes := nodes + len(branches)) > max_nodes:
            raise too_large
        queue.extend(map(position.child, branches))
        yield position, branches


def _branches(state: Any) -> dict[int, float]:
    """Return the moves, each with its probability at a chance node, and with 1 elsewhere."""
    if state.is_chance_node():
        return dict(state.chance_outcomes())
    return dict.fromkeys(state.legal_actions(), 1.0)


def _estimate_size(game: Any, max_nodes: int) -> tuple[int, float]:
    """Return Knuth's estimate (1975) of the tree's nodes, and a number that they surely exceed.

    Along a random play, that sums the running product of the branching factors.
    """
    rng, sizes = random.Random(0), list[int]()
    while len(sizes) < SAMPLE_PLAYS:
        state, level, size = game.new_initial_state(), 1, 1
        while size < HUGE and (moves := list(_branches(state))):
            level *= len(moves)
            size += level
            state.apply_action(rng.choice(moves))
        sizes.append(size)
        if sum(sizes) > SAMPLE_PLAYS * MARGIN * max_nodes and len(sizes) >= MIN_PLAYS:
            return sum(sizes) // len(sizes), inf
    return sum(sizes) // len(sizes), mean(sizes) - 3 * stdev(sizes) / sqrt(len(sizes))
