"""The walk down a listed tree, step for step against OpenSpiel."""

from itertools import count

import numpy as np
import pytest

from envs.adapters.masks import MASK
from envs.adapters.random_play import act_at_random
from envs.adapters.twins import twinned
from envs.adapters.twins.walk import TreeWalk
from envs.catalogue import load_game
from tests.envs.twins.beside import FLAGS

GAMES = np.arange(1)


def walk_of(name, args=None):
    twin = twinned(load_game(name, args))
    assert isinstance(twin, TreeWalk)
    return twin


def node_after(tree, history):
    node = 0
    for move in history:
        first, stop = tree.first_child[node : node + 2]
        node = first + tree.move[first:stop].tolist().index(move)
    return node


def follow(ours, node, play):
    """Try one luck after another, until chance does as it did in the original."""
    arrays = [ours.walkers, ours.paid, *vars(ours.view).values()]
    arrays = [array for array in arrays if isinstance(array, np.ndarray)]
    before = [array.copy() for array in arrays]
    for luck in count():
        ours.walkers["luck"] = luck
        play(np.array([luck], np.uint64))
        if ours.walkers["node"][0] == node:
            return
        assert luck < 10_000
        for array, was in zip(arrays, before, strict=True):
            array[...] = was


@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("leduc_poker", {}),
        ("openspiel/kuhn_poker", {"players": 3}),
        ("openspiel/tiny_hanabi", {}),
        ("openspiel/cliff_walking(horizon=5)", {}),  # It pays at every step.
    ],
)
def test_it_plays_as_the_original(name, args):
    twin, rng = walk_of(name, args), np.random.default_rng(0)
    ours, theirs = twin.batch(1), twin.original.batch(1)
    env = theirs.drivers[0].env.unwrapped
    for step in range(200):
        if theirs.view.turn.any():
            act_at_random(twin.spec, theirs.view, rng)
            ours.view.action[:] = theirs.view.action
            theirs.step()
            follow(ours, node_after(twin.tree, env.state.history()), lambda _: ours.step())
        else:
            theirs.reset(GAMES, np.array([step], np.uint64))
            node = node_after(twin.tree, env.state.history())
            follow(ours, node, lambda seeds: ours.reset(GAMES, seeds))
        for array in (*FLAGS, "rows", "reward", "legal"):
            assert (getattr(ours.view, array) == getattr(theirs.view, array)).all(), array
        for seat in np.flatnonzero(ours.view.turn | ours.view.over):
            (mine, info), (other, other_info) = (b.raw_observation(seat, 0) for b in (ours, theirs))
            assert (mine == other).all() and (info[MASK] == other_info[MASK]).all()


def test_chance_keeps_its_odds():
    twin, width = walk_of("leduc_poker(suit_isomorphism=True)"), 30_000
    batch = twin.batch(width)
    batch.reset(np.arange(width), np.arange(width, dtype=np.uint64))
    for first, second in np.ndindex(3, 3):
        share = np.mean(batch.walkers["node"] == node_after(twin.tree, [first, second]))
        assert share == pytest.approx(1 / 15 if first == second else 2 / 15, abs=0.007)


def test_an_illegal_action_is_an_error():
    batch = walk_of("leduc_poker").batch(1)
    batch.reset(GAMES, np.zeros(1, np.uint64))
    with pytest.raises(ValueError, match="not legal"):
        batch.step()  # Nobody may fold before a bet.


@pytest.mark.parametrize(
    ("name", "horizon"), [("openspiel/chess", None), ("matrix_rps", None), ("kuhn_poker", 1)]
)
def test_large_simultaneous_and_shortened_games_keep_the_original(name, horizon):
    game = load_game(name, horizon=horizon)
    assert twinned(game) is game
