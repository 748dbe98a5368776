import numpy as np
import pytest
from pytest import approx

from sparring.envs.games.kitchen import rules as k
from sparring.envs.games.kitchen.game import Kitchen
from sparring.envs.games.kitchen.rules import DOWN, LEFT, RIGHT, UP, USE, WAIT
from tests.envs.games.cooking import at, laid_out, prepare, use
from tests.envs.games.driving import nonzero, reset, seeds, start, step

pytestmark = pytest.mark.slow  # The game is compiled on first use.


def earned(batch, actions):
    """The cook's rewards, less the cost of each step."""
    return [round(step(batch, action, WAIT)[0, 0] + 0.2, 6) for action in actions]


def test_a_whole_dish_earns_the_hand_worked_rewards():
    batch, kitchen = laid_out()
    kitchen["position"][1] = at(4, 3)
    # Tomato: take it, put it on the board, chop it, take it, plate it.
    assert earned(batch, [UP, LEFT, USE]) == [0, 0, 0.5]
    assert earned(batch, [DOWN, LEFT, USE, USE, USE]) == [0, 0, 0, 1, 0.5]
    assert earned(batch, [RIGHT, USE]) == [0, 1]
    # Broccoli likewise, which completes a recipe.
    assert earned(batch, [UP, RIGHT, USE]) == [0, 0, 0.5]
    assert earned(batch, [DOWN, LEFT, USE, USE, USE]) == [0, 0, 0, 1, 0.5]
    assert earned(batch, [RIGHT, USE]) == [0, 2]
    # The partner takes the plate and serves it, and both seats get the same.
    assert step(batch, WAIT, USE)[:, 0] == approx([0.3, 0.3])
    assert step(batch, WAIT, RIGHT)[:, 0] == approx([-0.2, -0.2])
    assert not batch.view.over[0]
    assert step(batch, WAIT, USE)[:, 0] == approx([9.8, 9.8])
    assert batch.view.over[0] and not batch.view.truncated.any() and not batch.view.turn.any()
    assert batch.view.statistics[0].tolist() == [1, 0]


def test_observation_in_the_upper_room():
    batch, _ = laid_out()
    step(batch, WAIT, WAIT)
    assert nonzero(batch.obs[0, 0]) == approx(
        {0: 1 / 7, 1: 3 / 13, 2: 1}
        | {6: -1 / 7, 8: 1, 9: 5 / 7, 11: 1, 12: 2 / 7, 14: 1}  # board, delivery cell, plate
        | {15: -1 / 7, 16: -2 / 13, 17: 1, 18: -1 / 7, 19: -1 / 13, 20: 1}  # lettuce, tomato
        | {21: 2 / 7, 22: -2 / 13, 23: 1, 24: 2 / 7, 25: -1 / 13, 26: 1}  # potato, broccoli 1
        | {31: -3 / 13, 32: 1, 36: 1 / 7, 37: -3 / 13, 38: 1}  # onion 1, carrot 1
        | {42: 1, 46: 1}  # faces left
        | dict.fromkeys([53, 55, 57, 59, 63, 67], 1)  # the six visible foods are raw
        | {72: 1, 88: 1}  # blocked on the left, by the board
    )


def test_observation_in_the_lower_room():
    batch, kitchen = laid_out()
    kitchen["position"] = at(2, 8), at(5, 10)
    step(batch, DOWN, RIGHT)
    assert nonzero(batch.obs[0, 0]) == approx(
        {0: 2 / 7, 1: 9 / 13, 2: 1, 3: 3 / 7, 4: 1 / 13, 5: 1}
        | {27: 4 / 7, 28: 2 / 13, 29: 1, 33: 4 / 7, 35: 1, 39: 4 / 7, 40: 1 / 13, 41: 1}
        | {44: 1, 46: 1, 48: 1, 51: 1}  # faces down, and the partner right
        | {61: 1, 65: 1, 69: 1, 70: 1}
    )
    assert nonzero(batch.obs[1, 0, 70:]) == {70 - 70: 1, 87 - 70: 1, 96 - 70: 1}  # faces a carrot


@pytest.mark.parametrize(
    ("kind", "held", "held_chopped", "faced", "faced_chopped"),
    [
        (k.TOMATO, 74, 81, 90, 99),
        (k.LETTUCE, 75, 82, 91, 100),
        (k.ONION, 76, 83, 92, 101),
        (k.CARROT, 78, 84, 96, 102),
        (k.POTATO, 79, 85, 97, 103),
        (k.BROCCOLI, 80, 86, 98, 104),
    ],
)
def test_plated_food_shows_when_faced_and_when_held(kind, held, held_chopped, faced, faced_chopped):
    batch, kitchen = laid_out()
    earned(batch, prepare(kitchen, kind))
    assert {74 + i for i in nonzero(batch.obs[0, 0, 74:])} == {87, 93, faced, faced_chopped}
    assert batch.obs[0, 0, 52:70:2].sum() == 1
    earned(batch, [USE])
    assert {74 + i for i in nonzero(batch.obs[0, 0, 74:])} == {87, 77, held, held_chopped}


def test_the_holding_bonus_is_given_once_for_each_player_and_condition():
    batch, kitchen = laid_out()
    kitchen["position"][1] = at(4, 3)
    assert earned(batch, [RIGHT, USE, USE, USE, USE]) == [0, 0.5, 0, 0, 0]
    assert [step(batch, WAIT, USE)[0, 0] for _ in range(4)] == approx([0.3, -0.2, -0.2, -0.2])
    earned(batch, prepare(kitchen, k.TOMATO))
    assert earned(batch, [USE]) == [0.5]


def test_food_outside_every_viable_recipe_earns_no_progress():
    batch, kitchen = laid_out(horizon=99)
    earned(batch, prepare(kitchen, k.TOMATO))
    for kind in (k.POTATO, k.ONION):
        assert [reward for reward in earned(batch, prepare(kitchen, kind)) if reward] == [0.5, 0.5]
    assert k.kind_names(kitchen["on_plate"]) == ["tomato", "potato", "onion"]


def test_a_second_copy_earns_no_chop_and_cannot_be_plated():
    batch, kitchen = laid_out(horizon=99)
    kitchen["cell"][k.ONION_2] = at(3, 4)
    earned(batch, prepare(kitchen, k.ONION))
    assert earned(batch, use(kitchen, at(3, 4)))[-1] == 0.5
    assert earned(batch, [*use(kitchen, k.BOARD), USE, USE])[-2:] == [0, 0.5]
    earned(batch, use(kitchen, at(3, 3)))
    assert kitchen["held"][0] == k.ONION_2


def test_a_held_plate_scoops_up_chopped_food_only_and_never_rests_on_the_board():
    batch, kitchen = laid_out()
    earned(batch, [UP, LEFT, USE, DOWN, LEFT, USE, USE, RIGHT, USE])
    assert earned(batch, [UP, RIGHT, USE]) == [0, 0, 0]  # raw broccoli
    assert earned(batch, [DOWN, LEFT, USE, USE]) == [0, 0, 1.5, 0]
    assert kitchen["held"][0] == k.PLATE
    assert k.kind_names(kitchen["on_plate"]) == ["tomato"]


def test_raw_food_goes_neither_on_the_plate_nor_on_the_floor_nor_on_other_food():
    batch, kitchen = laid_out()
    earned(batch, [UP, LEFT, USE, RIGHT, USE, DOWN, USE, RIGHT, USE])
    assert (kitchen["held"][0], kitchen["on_plate"]) == (k.TOMATO_1, 0)


def test_the_cook_wins_a_race_for_the_plate():
    batch, kitchen = laid_out()
    kitchen["position"][1] = at(4, 3)
    step(batch, RIGHT, WAIT)
    step(batch, USE, USE)
    assert kitchen["held"].tolist() == [k.PLATE, k.NOTHING]


@pytest.mark.parametrize(("second", "success"), [(k.ONION, True), (k.POTATO, False)])
def test_only_a_recipe_succeeds_and_the_last_step_counts(second, success):
    batch, kitchen = laid_out()
    kitchen["position"][1] = at(4, 3)
    earned(batch, prepare(kitchen, k.TOMATO))
    earned(batch, prepare(kitchen, second))
    earned(batch, [WAIT] * (37 - kitchen["steps"]))
    rewards = [step(batch, WAIT, action)[0, 0] for action in (USE, RIGHT, USE)]
    assert rewards[-1] == approx(9.8 if success else -0.2)
    assert batch.view.over[0]
    assert batch.view.truncated[:, 0].tolist() == [not success] * 2
    assert batch.view.statistics[0, 0] == success


@pytest.mark.parametrize(
    ("period", "first", "second"),
    [
        ("step", [0, 3, 3, 0, 3], [0, 3, 3, 0, 3]),
        ("episode", [0, 3, 0, 0, 0], [0, 3, 0, 0, 0]),
        ("interaction", [0, 3, 0, 0, 0], [0, 0, 0, 0, 0]),
    ],
)
def test_the_visit_bonus_is_given_once_in_its_period(period, first, second):
    batch, kitchen = laid_out(visit_reward_coef=3, visit_reward_type=period)

    def episode():
        reset(batch, 0)
        kitchen["position"][0] = at(1, 8)
        return earned(batch, [WAIT, DOWN, WAIT, UP, DOWN])

    assert (episode(), episode()) == (first, second)
    assert batch.view.statistics[0, 1] == 2
    batch.begin_trial(np.arange(1), seeds(batch, 0))
    assert episode() == first


def test_a_reset_uses_every_cell_of_each_set_and_no_other():
    kitchens = start(Kitchen(), [None] * 2000).kitchens
    pantry = {at(0, 1), at(0, 2), at(3, 1), at(3, 2), at(3, 3)}
    top, side = {at(1, 0), at(2, 0)}, {at(6, 9), at(6, 10), at(6, 11)}
    plate = {at(3, 2), at(3, 3), at(3, 4)}
    assert [set(cells) for cells in kitchens["cell"].T] == [
        *(plate, pantry, pantry, pantry, pantry),
        *(side, top, side, top, side),
    ]
    assert all(len(set(cells)) == k.ITEMS for cells in kitchens["cell"])
    assert set(kitchens["position"][:, 0]) == {at(x, y) for x in (1, 2) for y in range(1, 9)}
    assert set(kitchens["position"][:, 1]) == {at(x, y) for x in (4, 5) for y in (10, 11)}
    assert np.mean(kitchens["cell"][:, k.PLATE] == at(3, 4)) == approx(1 / 3, abs=0.04)


def test_random_play_loses_nothing_and_stacks_nothing():
    batch, rng = start(Kitchen(horizon=400), [None] * 200), np.random.default_rng(0)
    kitchens, rows = batch.kitchens, np.arange(200)
    for _ in range(400):
        plated_before = kitchens["on_plate"].copy()
        step(batch, *np.minimum(rng.integers(8, size=(2, 200)), USE))
        cell, position, held = kitchens["cell"], kitchens["position"], kitchens["held"]
        assert k.IS_FLOOR[position].all()
        assert ((position % k.WIDTH < 3) == [True, False]).all()
        for seat in range(2):
            in_hand = cell == position[:, seat, None]
            assert (in_hand.any(1) == (held[:, seat] != k.NOTHING)).all()
            assert (in_hand[rows, held[:, seat]] == in_hand.any(1)).all()
        assert ((cell[..., None] == position[:, None]).any(2) == k.IS_FLOOR[cell]).all()

        plated = (cell == cell[:, :1])[:, 1:]
        assert (plated @ (1 << k.KIND[1:]) == kitchens["on_plate"]).all()
        assert (kitchens["on_plate"] & plated_before == plated_before).all()
        assert kitchens["chopped"][:, 1:][plated].all()
        sharing = (cell[:, 1:, None] == cell[:, None]).sum(2)
        assert (sharing[~plated] == 1).all()
    assert (kitchens["on_plate"] > 0).sum() > 10
