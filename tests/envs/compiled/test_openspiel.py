"""The twin of small OpenSpiel games, step for step against OpenSpiel."""

from itertools import count

import numpy as np
import pytest

from sparring.envs.catalogue import load_game
from sparring.envs.compiled import prefer_twin
from sparring.envs.compiled.openspiel.twin import OpenSpielTwin
from sparring.envs.randomness import act_at_random
from sparring.envs.spaces.masks import MASK_KEY
from tests.envs.adapters.playing import play
from tests.envs.compiled.beside import FLAGS

pytestmark = pytest.mark.slow

GAMES = np.arange(1)


def openspiel_twin(name, args=None):
    twin = prefer_twin(load_game(name, args))
    assert isinstance(twin, OpenSpielTwin)
    return twin


def node_after(tree, history):
    node = 0
    for move in history:
        first, stop = tree.first_child[node : node + 2]
        node = first + tree.move[first:stop].tolist().index(move)
    return node


def follow(ours, node, play):
    """Try one luck after another, until chance does as it did in the original."""
    arrays = [ours.states, ours.returns, *vars(ours.view).values()]
    arrays = [array for array in arrays if isinstance(array, np.ndarray)]
    before = [array.copy() for array in arrays]
    for seed in count():
        ours.states["rng_state"] = seed
        play(np.array([seed], np.uint64))
        if ours.states["node"][0] == node:
            return
        assert seed < 10_000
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
    twin, rng = openspiel_twin(name, args), np.random.default_rng(0)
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
            assert (mine == other).all() and (info[MASK_KEY] == other_info[MASK_KEY]).all()


def test_chance_keeps_its_odds():
    twin, width = openspiel_twin("leduc_poker(suit_isomorphism=True)"), 30_000
    batch = twin.batch(width)
    batch.reset(np.arange(width), np.arange(width, dtype=np.uint64))
    for first, second in np.ndindex(3, 3):
        share = np.mean(batch.states["node"] == node_after(twin.tree, [first, second]))
        assert share == pytest.approx(1 / 15 if first == second else 2 / 15, abs=0.007)


def test_an_illegal_action_is_an_error():
    batch = openspiel_twin("leduc_poker").batch(1)
    batch.reset(GAMES, np.zeros(1, np.uint64))
    with pytest.raises(ValueError, match="not legal"):
        batch.step()  # Nobody may fold before a bet.


@pytest.mark.parametrize(
    ("name", "horizon"), [("openspiel/chess", None), ("matrix_rps", None), ("kuhn_poker", 1)]
)
def test_large_simultaneous_and_shortened_games_keep_the_original(name, horizon):
    game = load_game(name, horizon=horizon)
    assert prefer_twin(game) is game


def test_the_step_cap_cuts_a_twins_episodes():
    batch = (twin := openspiel_twin("openspiel/leduc_poker")).batch(8, step_cap=1)
    episodes = play(twin, range(8), batch=batch)
    assert max(len(stream.actions) for episode in episodes for stream in episode.values()) == 1
    assert batch.view.incomplete.any()
