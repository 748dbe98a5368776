"""Foraging's and Overcooked's scripted strangers: able, unlike each other, and out of training."""

import numpy as np
import pytest

import sparring
from benchmarks.strangers import cross_play, returns
from sparring.envs.catalogue import load_game
from sparring.envs.compiled import is_twin, prefer_twin, with_strangers
from sparring.envs.compiled.foraging.state import copy_field
from sparring.envs.games.overcooked import LAYOUTS
from sparring.protocols.errors import InputError
from tests.envs.games.driving import start, step
from tests.support import make_plan, train

pytestmark = pytest.mark.slow  # The games are compiled on first use.

FORAGING, RING = "Foraging-8x8-2p-2f-coop-v3", "overcooked/coordination_ring"
WAIT = 4  # in Overcooked


def foraging(name=FORAGING, **args):
    return prefer_twin(load_game(name, args))


def paired(game, first, second, episodes=20):
    """Return the returns [S, episodes] of two strangers who play together."""
    name = game.spec.name
    return returns(game, [(f"{name}:{first}", f"{name}:{second}")], episodes)[:, 0]


@pytest.mark.parametrize(
    ("convention", "order"),
    [
        ("top", "ABCD"),
        ("bottom", "DCBA"),
        ("left", "CADB"),
        ("right", "BDAC"),
        ("nearest", "DBAC"),
        ("farthest", "ADBC"),
    ],
)
def test_a_forager_takes_the_foods_in_its_order(convention, order):
    game = foraging("Foraging-8x8-2p-4f-v3", max_episode_steps=60)
    batch = start(game, [f"{game.spec.name}:{convention}"])
    field, eaten = batch.states[0], []
    field["food"][:4], field["foods"] = [(1, 2, 1), (2, 6, 1), (5, 1, 1), (6, 5, 1)], 4
    field["player"][:2] = [(0, 7, 1), (7, 7, 1)]
    while not batch.view.over[0]:
        step(batch, 0)
        eaten += ["ABCD"[food] for food in np.flatnonzero(field["food"]["level"][:4] == 0)]
    assert "".join(dict.fromkeys(eaten)) == order


@pytest.mark.parametrize(
    "name", [FORAGING, "Foraging-8x8-2p-3f-coop-v3", "Foraging-2s-10x10-3p-3f-v3"]
)
def test_foragers_clear_the_field_with_their_like_and_with_a_follower(name):
    table = cross_play(foraging(name), 40).mean(2)
    assert table.diagonal().min() > 0.97 and table[-2].min() > 0.95
    assert "coop" not in name or table[0, 1] == table[2, 3] == 0


def test_the_best_response_to_a_forager_is_claimed_only_where_it_is_reached():
    game = foraging()
    shares = returns(
        game, [(f"{FORAGING}:follower", text) for text in game.pools["strangers"]], 500
    )
    assert shares.sum(0).mean() > 0.999
    assert shares[0].mean() == pytest.approx(game.optimum(f"{FORAGING}:top"), abs=0.02)
    assert game.optimum(f"{FORAGING}:top,0.1") is None
    for other in (
        foraging("Foraging-8x8-2p-2f-v3"),
        foraging("Foraging-8x8-3p-2f-coop-v3"),
        foraging("Foraging-2s-8x8-2p-2f-coop-v3"),
        foraging(max_episode_steps=20),
    ):
        assert other.optimum(other.pools["strangers"][0]) is None


def test_foragers_play_the_original_as_they_play_the_twin():
    twin, original = foraging(), with_strangers(load_game(FORAGING))
    assert original.spec == twin.spec and original.pools == twin.pools and not is_twin(original)
    pool = [*twin.pools["strangers"], f"{FORAGING}:top,0.5", None]
    ours, theirs, rng = start(twin, pool), start(original, pool), np.random.default_rng(0)
    for field, driver in zip(ours.states, theirs.drivers, strict=True):
        copy_field(driver.env.unwrapped, field)
    ours.states["rng_state"] = theirs.fields["rng_state"]
    while not ours.view.over.all():
        actions = rng.integers(6, size=(2, len(pool)))
        assert step(ours, *actions) == pytest.approx(step(theirs, *actions))
        for array in ("rows", "turn", "over", "moved"):
            assert (getattr(ours.view, array) == getattr(theirs.view, array)).all(), array


@pytest.mark.parametrize("auto_start", [False, True])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_cook_serves_five_soups_or_more_with_an_all_round_one(layout, auto_start):
    game = load_game(f"overcooked/{layout}", {"auto_start": auto_start})
    pool = game.pools["strangers"]
    soups = returns(game, [(pool[0], text) for text in pool], 8)[0] / 20
    assert soups.mean(1).min() >= 5 and soups.min() >= 3  # whichever cook it is drawn to be


@pytest.mark.parametrize(
    ("stranger", "right", "wrong"),
    [
        ("filler", "waiter", "filler"),
        ("waiter", "filler", "waiter"),
        ("taker", "passer", "waiter"),
        ("passer", "taker", "filler"),
        ("clockwise", "clockwise", "anticlockwise"),
        ("anticlockwise", "anticlockwise", "clockwise"),
    ],
)
def test_cooks_call_for_different_answers(stranger, right, wrong):
    game = load_game(RING)
    assert paired(game, right, stranger, 4).mean() > 140
    assert paired(game, wrong, stranger, 4).mean() < 20


def test_a_clockwise_cook_goes_clockwise():
    batch = start(load_game(RING, {"shuffle_seats": False}), [f"{RING}:clockwise"])
    for _ in range(3):
        step(batch, WAIT)
    assert batch.kitchens["cell"][0, 1] == 6  # up from (2, 1), though the onions are below


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("waitr", "Did you mean waiter"),
        ("clockwise", "one of all-round, filler, waiter, early."),
        ("waiter,2", "from 0 to 1"),
        ("waiter,nan", "from 0 to 1"),
        ("waiter,often", "from 0 to 1"),
    ],
)
def test_a_bad_stranger_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        load_game("overcooked/cramped_room").script(f"overcooked/cramped_room:{text}", 0)


@pytest.mark.parametrize("game", [FORAGING, RING])
def test_training_and_its_tests_never_meet_them(game):
    plan = make_plan(game=game)
    assert [lineup.name for lineup in (*plan.train, *plan.test)] == ["self-play"] * 2


@pytest.mark.parametrize("twin", [True, False])
def test_a_test_names_them_in_a_word(tmp_path, twin):
    small = {"steps": 200, "shards": 1, "games_per_shard": 2, "hidden": [8], "evaluators": 0}
    train(tmp_path, game=FORAGING, **small)
    result = sparring.test(tmp_path, opponents="strangers", test_pass=1, twin=twin)
    assert result["opponents"] == list(foraging().pools["strangers"])
