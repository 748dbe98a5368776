"""The twin of every small sequential OpenSpiel game: it walks down the game's tree."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyspiel

from sparring.envs.adapters.adapted_game import AdaptedGame
from sparring.envs.adapters.openspiel import OpenSpielEnv
from sparring.envs.compiled.openspiel.tree import (
    CHANCE,
    MAX_NODES,
    NO_OBSERVATION,
    TERMINAL,
    GameTree,
    NoTreeError,
    build_tree,
)
from sparring.envs.compiled.twin import BaseTwin
from sparring.envs.game import Batch
from sparring.envs.jit import Buffers, Record, buffers, compiled, uniform
from sparring.envs.spaces.masks import MASK_KEY
from sparring.protocols.arrays import Array, Bools, Doubles, Ints, Seeds

STATE = np.dtype([("node", np.int64), ("rng_state", np.uint64)])

_trees: dict[str, GameTree | None] = {}  # by the game's name with its parameters


class OpenSpielTwin(BaseTwin):
    def __init__(self, original: AdaptedGame, raw_env: OpenSpielEnv) -> None:
        super().__init__(original, raw_env)
        tree, codec = _cached_tree(raw_env), self.codec(self.spec.seats[0].name)
        assert tree is not None
        rows = np.zeros((len(tree.observations), codec.spec.observation.floats), np.float32)
        codec.write_many(tree.observations, rows)
        self.tree, self.spiel_game = tree._replace(observations=rows), raw_env.game

    @classmethod
    def covers(cls, original: AdaptedGame, raw_env: OpenSpielEnv) -> bool:
        kind = raw_env.game.get_type()
        return (
            kind.dynamics == kind.Dynamics.SEQUENTIAL
            and original.horizon is None
            and original.adapter_options.action_mask in (None, MASK_KEY)
            and _cached_tree(raw_env) is not None
        )

    def batch(
        self, width: int, *, reveal: bool = False, step_cap: int | None = None, render: bool = False
    ) -> Batch:
        if step_cap and step_cap < (self.spec.max_steps or 0):  # The twin counts no steps.
            return self.original.batch(width, step_cap=step_cap)
        return OpenSpielTwinBatch(self, width)


def _cached_tree(raw_env: OpenSpielEnv) -> GameTree | None:
    if (name := str(raw_env.game)) not in _trees:
        try:
            _trees[name] = build_tree(raw_env, MAX_NODES)[0]
        except (NoTreeError, pyspiel.SpielError):  # The original may never meet what raised here.
            _trees[name] = None
    return _trees[name]


class OpenSpielTwinBatch(Batch):
    def __init__(self, twin: OpenSpielTwin, width: int) -> None:
        super().__init__(twin.spec, width)
        self.codecs = list(map(twin.codec, twin.spec.seat_names))
        self.states = np.zeros(width, STATE)  # [B]
        self.returns = np.zeros_like(self.view.reward)  # [S, B] so far in the episode
        view = buffers(self.view, self.obs)
        self._arguments = self.states, twin.tree, view, self.view.legal, self.returns
        self._tree, self.spiel_game = twin.tree, twin.spiel_game

    def reset(self, games: Ints, seeds: Seeds) -> None:
        _reset(np.ascontiguousarray(games, np.int64), seeds, *self._arguments)

    def step(self) -> None:
        _step(*self._arguments)

    def raw_observation(self, seat: int, game: int) -> tuple[Any, Mapping[str, Any]]:
        mask = self.view.legal[seat, game] & self.view.turn[seat, game]
        return self.obs[seat, game, : self.codecs[seat].layout.plain_floats].copy(), {
            MASK_KEY: mask
        }

    def spiel_state(self, game: int) -> Any:
        node, moves = int(self.states["node"][game]), []
        while node:
            moves.append(self._tree.move.item(node))
            node = int(self._tree.first_child.searchsorted(node, "right")) - 1
        state = self.spiel_game.new_initial_state()
        for move in reversed(moves):
            state.apply_action(move)
        return state


@compiled
def _reset(
    games: Ints,
    seeds: Seeds,
    states: Array,
    tree: GameTree,
    view: Buffers,
    legal: Bools,
    returns: Doubles,
) -> None:
    for index, game in enumerate(games):
        state = states[game]
        state.node, state.rng_state = 0, seeds[index]
        for seat in range(len(returns)):
            returns[seat, game] = 0
            view.obs[seat, game].fill(0)
        _enter_node(state, game, tree, view, legal)


@compiled
def _step(states: Array, tree: GameTree, view: Buffers, legal: Bools, returns: Doubles) -> None:
    for game in range(len(states)):
        state = states[game]
        mover = tree.mover[state.node]
        if mover < 0 or not view.turn[mover, game]:
            continue
        child, last = tree.first_child[state.node], tree.first_child[state.node + 1] - 1
        while tree.move[child] != view.action[mover, game, 0]:
            if child == last:
                raise ValueError("An action is not legal now, by the action mask.")
            child += 1
        state.node = child
        _enter_node(state, game, tree, view, legal)
        for seat in range(len(returns)):
            view.reward[seat, game] += tree.returns[state.node, seat] - returns[seat, game]
            returns[seat, game] = tree.returns[state.node, seat]


@compiled
def _enter_node(state: Record, game: int, tree: GameTree, view: Buffers, legal: Bools) -> None:
    """Play chance nodes, then write the turn, observations and mask of the node reached."""
    node = state.node
    while tree.mover[node] == CHANCE:
        node, last = tree.first_child[node], tree.first_child[node + 1] - 1
        left = uniform(state) - tree.chance[node]
        while left >= 0 and node < last:
            node += 1
            left -= tree.chance[node]
    state.node, mover = node, tree.mover[node]
    view.over[game] = mover == TERMINAL
    for seat in range(len(view.turn)):
        view.turn[seat, game], row = seat == mover, tree.observation_row[node, seat]
        if row != NO_OBSERVATION:
            for entry in range(tree.observations.shape[1]):
                view.obs[seat, game, entry] = tree.observations[row, entry]
    if mover != TERMINAL:
        legal[mover, game].fill(False)
        for child in range(tree.first_child[node], tree.first_child[node + 1]):
            legal[mover, game, tree.move[child]] = True
