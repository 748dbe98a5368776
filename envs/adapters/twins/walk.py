"""The twin of every small OpenSpiel game with turns: it walks down the game's listed tree."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyspiel

from envs.adapters.game import AdaptedGame
from envs.adapters.masks import MASK
from envs.adapters.openspiel import SpielEnv
from envs.adapters.twins.game import BaseTwin
from envs.adapters.twins.tree import CHANCE, END, UNSEEN, NoTree, Tree, list_tree
from envs.compiled import Buffers, Record, buffers, compiled, uniform
from envs.game import Batch
from protocols.arrays import Array, Bools, Doubles, Ints, Seeds

MOST_NODES = 60_000  # Each process lists them anew, in a second or two.
WALKER = np.dtype([("node", np.int64), ("luck", np.uint64)])

_trees: dict[str, Tree | None] = {}  # by the game's name with its parameters


class TreeWalk(BaseTwin):
    def __init__(self, original: AdaptedGame, core: SpielEnv) -> None:
        super().__init__(original, core)
        tree, codec = _tree(core), self.codec(self.spec.seats[0].name)
        assert tree is not None
        rows = np.zeros((len(tree.observations), codec.spec.observation.floats), np.float32)
        codec.write_many(tree.observations, rows)
        self.tree = tree._replace(observations=rows)

    @classmethod
    def covers(cls, original: AdaptedGame, core: SpielEnv) -> bool:
        kind = core.game.get_type()
        return (
            kind.dynamics == kind.Dynamics.SEQUENTIAL
            and original.horizon is None
            and original.reading.action_mask in (None, MASK)
            and _tree(core) is not None
        )

    def batch(self, width: int, **_: object) -> Batch:
        return WalkBatch(self, width)


def _tree(core: SpielEnv) -> Tree | None:
    if (name := str(core.game)) not in _trees:
        try:
            _trees[name] = list_tree(core, MOST_NODES)[0]
        except (NoTree, pyspiel.SpielError):  # The original may never meet what raised here.
            _trees[name] = None
    return _trees[name]


class WalkBatch(Batch):
    def __init__(self, twin: TreeWalk, width: int) -> None:
        super().__init__(twin.spec, width)
        self.codecs = list(map(twin.codec, twin.spec.seat_names))
        self.walkers = np.zeros(width, WALKER)  # [B]
        self.paid = np.zeros_like(self.view.reward)  # [S, B] so far in the episode
        view = buffers(self.view, self.obs)
        self._arguments = self.walkers, twin.tree, view, self.view.legal, self.paid

    def reset(self, games: Ints, seeds: Seeds) -> None:
        _reset(np.ascontiguousarray(games, np.int64), seeds, *self._arguments)

    def step(self) -> None:
        _step(*self._arguments)

    def raw_observation(self, seat: int, game: int) -> tuple[Any, Mapping[str, Any]]:
        mask = self.view.legal[seat, game] & self.view.turn[seat, game]
        return self.obs[seat, game, : self.codecs[seat].layout.plain_floats].copy(), {MASK: mask}


@compiled
def _reset(
    games: Ints,
    seeds: Seeds,
    walkers: Array,
    tree: Tree,
    view: Buffers,
    legal: Bools,
    paid: Doubles,
) -> None:
    for index, game in enumerate(games):
        walker = walkers[game]
        walker.node, walker.luck = 0, seeds[index]
        for seat in range(len(paid)):
            paid[seat, game] = 0
            view.obs[seat, game].fill(0)
        _arrive(walker, game, tree, view, legal)


@compiled
def _step(walkers: Array, tree: Tree, view: Buffers, legal: Bools, paid: Doubles) -> None:
    for game in range(len(walkers)):
        walker = walkers[game]
        mover = tree.mover[walker.node]
        if mover < 0 or not view.turn[mover, game]:
            continue
        child, last = tree.first_child[walker.node], tree.first_child[walker.node + 1] - 1
        while tree.move[child] != view.action[mover, game, 0]:
            if child == last:
                raise ValueError("An action is not legal now, by the action mask.")
            child += 1
        walker.node = child
        _arrive(walker, game, tree, view, legal)
        for seat in range(len(paid)):
            view.reward[seat, game] += tree.returns[walker.node, seat] - paid[seat, game]
            paid[seat, game] = tree.returns[walker.node, seat]


@compiled
def _arrive(walker: Record, game: int, tree: Tree, view: Buffers, legal: Bools) -> None:
    """Play chance's moves, then show the node."""
    node = walker.node
    while tree.mover[node] == CHANCE:
        node, last = tree.first_child[node], tree.first_child[node + 1] - 1
        left = uniform(walker) - tree.chance[node]
        while left >= 0 and node < last:
            node += 1
            left -= tree.chance[node]
    walker.node, mover = node, tree.mover[node]
    view.over[game] = mover == END
    for seat in range(len(view.turn)):
        view.turn[seat, game], row = seat == mover, tree.sight[node, seat]
        if row != UNSEEN:
            for entry in range(tree.observations.shape[1]):
                view.obs[seat, game, entry] = tree.observations[row, entry]
    if mover != END:
        legal[mover, game].fill(False)
        for child in range(tree.first_child[node], tree.first_child[node + 1]):
            legal[mover, game, tree.move[child]] = True
