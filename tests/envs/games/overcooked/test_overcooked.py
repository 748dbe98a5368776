"""`python -m benchmarks.overcooked --write-traces` took the traces from overcooked-ai 1.1.0."""

import json

import numpy as np
import pytest
from pettingzoo.test import parallel_api_test, parallel_seed_test

from benchmarks.overcooked import TRACES, play_ours
from sparring import make_env
from sparring.envs.catalogue import load_game
from sparring.envs.games.overcooked import LAYOUTS
from sparring.protocols.errors import InputError
from tests.envs.games.driving import nonzero, start, step

pytestmark = pytest.mark.slow  # The game is compiled on first use.

EPISODES = {f"{e['layout']}-{e['auto_start']}": e for e in json.loads(TRACES.read_text())}
UP, DOWN, RIGHT, LEFT, WAIT, USE = range(6)
POTTING = [LEFT, USE, RIGHT, UP, USE]  # from the pot's side in cramped_room, and back
SOUP = [UP, *POTTING * 3, USE, LEFT, DOWN, USE, UP, RIGHT, UP, *[WAIT] * 13, USE]
SOUP += [DOWN, RIGHT, DOWN, USE]


def cramped(width=1, **options):
    return start(load_game("overcooked/cramped_room", options), [None] * width)


@pytest.mark.parametrize("name", EPISODES)
def test_it_plays_as_the_original_did(name):
    layout, auto_start, actions, lines = EPISODES[name].values()
    assert play_ours(layout, auto_start, actions) == lines


def test_the_traces_serve_a_soup_in_every_layout():
    served = {e["layout"] for e in EPISODES.values() for line in e["lines"] if "|20 " in line}
    assert served == set(LAYOUTS)


@pytest.mark.parametrize(("shaping", "bonus"), [(0, 0), (0.5, (3 * 3 + 3 + 5) / 2)])
def test_both_are_rewarded_for_a_soup_and_its_cook_for_the_work_in_either_seat(shaping, bonus):
    batch = cramped(8, shaping=shaping, horizon=len(SOUP))
    cooking = np.arange(2)[:, None] == batch.kitchens["first_seat"]  # [S, B]
    returns = sum(step(batch, *np.where(cooking, action, WAIT)) for action in SOUP)
    assert cooking.any(1).all() and (returns == 20 + bonus * cooking).all()
    assert (batch.view.statistics == 1).all() and batch.view.truncated.all()


def test_a_cook_sees_the_same_from_either_seat():
    batch = cramped(8)
    first = batch.kitchens["first_seat"]
    assert not cramped(8, shuffle_seats=False).kitchens["first_seat"].any()
    assert (batch.obs[first, np.arange(8)] == batch.obs[first[0], 0]).all()


def test_the_observation_is_laid_out_as_the_manual_says():
    batch = cramped(shuffle_seats=False)
    for action in SOUP[:17]:
        step(batch, action, WAIT)
    own, other, ahead, pot = {1: 1, 6: 1}, {15: 1, 19: 1}, {28: 1, 35: 1}, {38: 1, 39: 1, 41: 0.05}
    assert nonzero(batch.obs[0, 0]) == pytest.approx(own | other | ahead | pot)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_states_that_differ_look_different(layout):
    game, episode = load_game(f"overcooked/{layout}"), EPISODES[f"{layout}-False"]
    batch, seen = start(game, [None]), {}
    batch.kitchens["first_seat"] = 0
    for index, line in enumerate(episode["lines"]):
        step(batch, *map(int, episode["actions"][2 * index : 2 * index + 2]))
        state = line.rpartition("|")[0]
        assert all(seen.setdefault((s, batch.obs[s].tobytes()), state) == state for s in (0, 1))


def test_every_step_of_a_soup_shows_in_the_picture():
    batch, pictures = cramped(shuffle_seats=False), []
    for action in SOUP:
        step(batch, action, WAIT)
        if action == USE:
            pictures.append(batch.render(0)[:240].tobytes())  # without the caption
    assert len(set(pictures)) == SOUP.count(USE)


@pytest.mark.filterwarnings("ignore::UserWarning:pettingzoo")
def test_pettingzoo_accepts_it():
    parallel_api_test(
        make_env("overcooked/counter_circuit", horizon=20, api="parallel"), num_cycles=30
    )
    parallel_seed_test(lambda: make_env("overcooked/cramped_room", api="parallel"), num_cycles=30)
    for opponents in ("random", "overcooked/cramped_room:1"):
        with pytest.raises(InputError, match="with one of all-round, filler"):
            make_env("overcooked/cramped_room", opponents, api="parallel")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shaping": -1}, "at least 0"),
        ({"auto_start": "no"}, "true or false"),
        ({"shapng": 1}, "shaping"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        load_game("overcooked/cramped_room", options)
