import numpy as np
import pytest
from pytest import approx

from sparring.envs.games.kitchen import rules as k
from sparring.envs.games.kitchen.game import Kitchen
from sparring.envs.games.kitchen.rules import DOWN, LEFT, RIGHT, UP, USE, WAIT
from tests.envs.games.cooking import Cook, at, laid_out, prepare
from tests.envs.games.driving import reset, start, step

pytestmark = pytest.mark.slow  # The game is compiled on first use.

STANDARD_POOLS = """
    potato,broccoli   .236 .0397   .361 .0571   .654 .0130
    lettuce,broccoli  .443 .0230   .357 .0753   .939 .0371
    potato,onion      .716 .0803   .355 .0942   .759 .0651
    potato,carrot     .059 .0671   .579 .0009   .146 .0509
    lettuce,carrot    .783 .0413   .551 .0070   .074 .0095
    lettuce,onion     .073 .0469   .209 .0049   .840 .0623
    tomato,carrot     .910 .0299   .289 .0232   .427 .0729
    tomato,onion      .533 .0950   .368 .0813   .295 .0167
    tomato,broccoli   .030 .0883   .428 .0362   .355 .0079
"""


def partner_actions(batch, steps):
    actions = []
    for _ in range(steps):
        step(batch, WAIT)
        actions.append(int(batch.view.action[1, 0, 0]))
    return actions


def recipes(pool):
    return {tuple(text.partition(":")[2].split(",")[:-2]) for text in pool}


def test_the_partner_hands_over_its_second_kind_and_waits_by_the_delivery_cell():
    batch, kitchen = laid_out("kitchen:tomato,onion,1,0")
    assert partner_actions(batch, 6) == [RIGHT, UP, RIGHT, USE, LEFT, USE]
    assert kitchen["cell"][k.ONION_2] == at(3, 9)
    assert partner_actions(batch, 9) == [RIGHT, *[UP] * 6, WAIT, WAIT]
    assert kitchen["position"][1] == at(5, 3)


def test_a_partner_that_never_prefers_sideways_walks_along_first():
    batch, _ = laid_out("kitchen:tomato,broccoli,0,0")
    assert partner_actions(batch, 3) == [DOWN, RIGHT, USE]


def test_the_partner_chooses_again_when_its_cell_is_taken_and_ties_go_upwards():
    batch, kitchen = laid_out("kitchen:tomato,carrot,1,0")
    assert partner_actions(batch, 3) == [RIGHT, USE, LEFT]
    kitchen["cell"][k.POTATO_1] = at(3, 10)
    assert partner_actions(batch, 3) == [UP, LEFT, USE]
    assert kitchen["cell"][k.CARROT_2] == at(3, 9)


@pytest.mark.parametrize(
    ("wish", "dish", "taken", "success"),
    [
        ("tomato,onion", (k.TOMATO, k.ONION), True, True),
        ("potato,onion", (k.TOMATO, k.ONION), False, False),
        ("tomato,potato", (k.TOMATO, k.POTATO), True, False),
    ],
)
def test_the_partner_serves_only_what_it_wants(wish, dish, taken, success):
    batch, kitchen = laid_out(f"kitchen:{wish},0.5,0")
    for kind in dish:
        for action in prepare(kitchen, kind):
            step(batch, action)
    assert partner_actions(batch, 4) == ([LEFT, USE, RIGHT, USE] if taken else [WAIT] * 4)
    assert batch.view.over[0] == success


def test_a_reset_clears_the_task():
    batch, kitchen = laid_out("kitchen:tomato,onion,1,0")
    partner_actions(batch, 1)
    assert kitchen["target"] == at(6, 9)
    reset(batch, 1)
    assert kitchen["target"] == k.NOTHING


def test_a_partners_numbers_are_the_probabilities_they_claim_to_be():
    def first_actions(numbers):
        batch = start(Kitchen(), [f"kitchen:tomato,onion,{numbers}"] * 4000)
        batch.kitchens["position"][:, 1] = at(4, 11)
        batch.kitchens["cell"] = laid_out()[1]["cell"]
        step(batch, WAIT)
        return np.bincount(batch.view.action[1, :, 0].astype(int), minlength=6) / 4000

    assert first_actions("0.3,0") == approx([0, 0, 0.3, 0, 0.7, 0], abs=0.025)
    assert first_actions("1,0.5") == approx([0.1, 0.1, 0.6, 0.1, 0.1, 0], abs=0.025)


def test_an_idle_partner_makes_no_random_moves():
    batch, _ = laid_out("kitchen:tomato,1,1")
    assert partner_actions(batch, 10) == [RIGHT, *[UP] * 7, WAIT, WAIT]


@pytest.mark.parametrize(("horizon", "first_episode"), [(40, 0.22), (50, 1 / 3)])
def test_a_cook_who_looks_and_remembers_comes_near_the_ceiling(horizon, first_episode):
    """Looking and cooking together often take more than 40 steps, so the first dish may be late."""
    batch = start(Kitchen(horizon=horizon), Kitchen().pools["test"] * 40)
    cooks = [Cook(*pair) for pair in zip(batch.kitchens, batch.obs[0], strict=True)]
    success = []
    for episode in range(5):
        reset(batch, episode)
        plans = [cook.episode() for cook in cooks]
        while not batch.view.over.all():
            turns = zip(plans, batch.view.turn[0], strict=True)
            step(batch, [next(plan) if turn else WAIT for plan, turn in turns])
        success.append(batch.view.statistics[:, 0].mean())
    assert success == approx([first_episode, 2 / 3, 1, 1, 1], abs=0.07)
    assert 0.74 < np.mean(success) < 0.82


def test_the_standard_pools():
    rows = [line.split() for line in STANDARD_POOLS.strip().splitlines()]
    partners = [f"kitchen:{row[0]},0{row[i]},0{row[i + 1]}" for i in (1, 3, 5) for row in rows]
    pools = Kitchen().pools
    assert (list(pools["train"]), list(pools["test"])) == (partners[:18], partners[18:])
    assert len(recipes(pools["validation"])) == 9
    assert not set(pools["validation"]) & set(partners)


@pytest.mark.parametrize("seed", range(6))
def test_the_unseen_split_tests_new_recipes_of_known_kinds(seed):
    pools = Kitchen(split="unseen", pool_seed=seed).pools
    train, test = recipes(pools["train"]), recipes(pools["test"])
    assert (len(train), len(test), len(train | test)) == (6, 3, 9)
    assert recipes(pools["validation"]) == train
    assert recipes(pools["relabelled"]) == train | test
    assert not set(pools["relabelled"]) & set(pools["test"])
    assert {kind for recipe in train for kind in recipe} == set(k.KIND_NAMES)


def test_the_pool_options():
    game, standard = Kitchen(recipe_type="full", p=0.25), Kitchen().pools
    assert len(recipes(game.pools["train"])) == 15
    assert 0.2 < max(game.script(text, 1)[1] for text in game.pools["train"]) <= 0.25
    fewer = Kitchen(rule_based_opponents=4).pools
    assert (fewer["train"], fewer["test"]) == (standard["train"][:4], standard["test"])
