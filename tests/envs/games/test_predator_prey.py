import math
from itertools import permutations

import numpy as np
import pytest
from PIL import ImageColor
from pytest import approx

from sparring.envs.games.drawing import OWN
from sparring.envs.games.predator_prey.game import PredatorPrey
from sparring.envs.games.predator_prey.opponents import steer
from sparring.envs.games.predator_prey.rules import EAST, NORTH, SOUTH, STAY, WEST
from tests.envs.games.driving import finish, nonzero, reset, seeds, start, step

pytestmark = pytest.mark.slow  # The game is compiled on first use.

STANDARD_TRAIN = "B51 A71 B15 A53 A73 B57 A37 A17 A15 B71 A31 B31 B73 B13 A57 A13"
STANDARD_TEST = (
    "A40 A24 A04 B62 B04 B06 B64 B26 A26 A64 B02 B42 "
    "A20 B60 B20 A46 A62 B40 A02 B46 B24 A06 A60 A42"
)
STILL = (STAY,) * 4


def placed(positions, opponents=None, obstacles=(5, 6), **options):
    batch = start(PredatorPrey(**options), [opponents])
    world = batch.worlds[0]
    world["position"][: len(positions)], world["obstacles"] = positions, obstacles
    return batch, world


def short(pool):
    return [text.partition(":")[2].replace(",", "") for text in pool]


def test_thrust_drag_and_top_speed():
    batch, world = placed([0, 0.5j, 0.8, -0.8])
    step(batch, EAST, SOUTH, NORTH, WEST)
    assert world["velocity"][:4] == approx([0.9, -0.9j, 1.3j, -1.3])
    step(batch, EAST, STAY, SOUTH, STAY)
    assert world["velocity"][:4] == approx([1, -0.675j, 0.975j - 1.6j, -0.975])
    assert world["position"][:4] == approx([0.19, 0.3425j, 0.8 + 0.0675j, -1.0275])


def test_overlapping_bodies_push_each_other_from_their_old_positions():
    batch, world = placed([0, 0.1, 0.5j, -0.5j], obstacles=(0.7j, 0.25 - 0.5j))
    step(batch, *STILL)
    # An overlap of 0.05 gives a force of 5, and bodies that just touch 0.1 ln 2.
    assert world["velocity"][:4] == approx([-0.5, 0.5, -0.5j, -0.01 * math.log(2)])
    assert world["obstacles"] == approx([0.7j, 0.25 - 0.5j])


def test_bodies_on_one_spot_stay_finite():
    batch, _ = placed([0, 0, 0, 0], obstacles=(0, 1e-9))
    assert np.isfinite(step(batch, *STILL)).all() and np.isfinite(batch.obs).all()


def test_a_prey_costs_its_distance_until_the_step_after_its_catch():
    batch, world = placed([0, 1j, 0.2, 1j + 0.7])
    assert step(batch, EAST, STAY, STAY, STAY)[:, 0] == approx([-0.081, -0.081, 0.081, 0.081])
    assert step(batch, *STILL)[0, 0] == approx(-0.07)
    assert not batch.view.over[0]
    world["position"][3] = 1j + 0.2
    assert step(batch, STAY, EAST, STAY, STAY)[0, 0] == approx(-0.011)
    assert batch.view.over[0] and not batch.view.truncated.any()
    assert batch.view.statistics[0].tolist() == [1, 0]


@pytest.mark.parametrize(("once", "second_reward"), [(True, 0), (False, 10)])
def test_the_contact_reward(once, second_reward):
    batch, world = placed(
        [0, 1j, 0.1, -1], collide_reward=True, shaped_reward=False, collide_reward_once=once
    )
    for expected in (10, second_reward):
        world["position"][[0, 2]], world["velocity"] = (0, 0.2), 0
        assert step(batch, EAST, STAY, STAY, STAY)[0, 0] == expected


def test_when_catches_do_not_end_it_every_episode_runs_to_the_limit():
    game = PredatorPrey(collide_reward_once=False, horizon=30)
    batch = start(game, game.pools["test"] * 4)
    assert set(finish(batch, lambda: STAY).lengths) == {30}
    assert batch.view.truncated.all() and batch.view.statistics[:, 0].any()


def test_only_what_is_near_is_seen():
    batch, _ = placed([0.1j, 0.5, 0.19 + 0.1j, -0.11j], obstacles=(0.9, -0.9))
    step(batch, STAY, STAY, NORTH, STAY)
    assert nonzero(batch.obs[0, 0]) == approx({3: 0.1}, abs=1e-6)
    batch, _ = placed([0.1j, 0.5, 0.19 - 0.03j, -0.11j], obstacles=(0.9, -0.9))
    step(batch, STAY, STAY, NORTH, STAY)
    expected = np.zeros(37)
    expected[[3, 23, 27, 34]] = 0.1, 1, 0.19, 1.3
    assert batch.obs[0, 0] == approx(expected, abs=1e-6)


def test_a_tower_shows_everything_until_it_is_left():
    batch, _ = placed([0.8 + 1j, 0, 0.5, -0.5j], obstacles=(-0.5, 0.5j), visit_reward_coef=2)
    reward = step(batch, EAST, WEST, NORTH, STAY)[:, 0]
    assert batch.obs[0, 0] == approx(
        [
            *(0.9, 0, 0.89, 1),
            *(1, 1, 1, 1, 1, 1),
            *(-1.39, -1, -0.89, -0.5, -1.89, -2, -1.89, 0, 0.11, -2, 0.11, 0),
            *(1, 1, 1),
            *(-0.98, -1, -0.39, -0.87, -0.89, -1.5),
            *(-0.9, 0, 0, 1.3, 0, 0),
        ],
        abs=1e-6,
    )
    assert reward[0] - reward[1] == approx(2)
    for _ in range(2):
        step(batch, SOUTH, *STILL[1:])
    assert batch.obs[0, 0, [4, 5, 6, 7, 8, 22, 23, 24]].sum() == 0
    assert batch.view.statistics[0, 1] == 1


def test_without_towers_a_corner_is_as_blind_as_anywhere():
    batch, _ = placed([1 + 1j, 0, 0.5, -0.5], watch_tower=False)
    step(batch, *STILL)
    assert batch.obs[0, 0].tolist() == [0, 0, 1, 1] + [0] * 21


@pytest.mark.parametrize(
    ("here", "goal", "action"),
    [
        (0, 0.04, STAY),
        (0, 0.06, EAST),
        (0, -1 + 1j, WEST),
        (0, 0.3 - 0.4j, SOUTH),
        (1, 2, STAY),
        (0.99, 2 + 0.5j, NORTH),
    ],
)
def test_steering(here, goal, action):
    assert steer(complex(here), complex(goal)) == action


def test_the_scripted_seats_chase_patrol_and_return_inside():
    def actions(positions, text):
        batch, _ = placed(positions, f"predator-prey:{text}")
        step(batch, STAY)
        return batch.view.action[1:, 0, 0].tolist()

    assert actions([-1, 0, 0.3, -0.3j], "A,2,4") == [EAST, NORTH, WEST]
    assert actions([-1, 0, 0.3, -0.3j], "B,6,0") == [SOUTH, SOUTH, EAST]
    assert actions([-1, 0, 0.75, -0.75j], "B,0,6") == [SOUTH, NORTH, EAST]  # on to the next point
    assert actions([0, 1.1 + 1.1j, 1.1 - 1.2j, -1.01], "A,7,4") == [WEST, NORTH, EAST]


@pytest.mark.parametrize(
    ("path", "points"),
    [(1, [1 + 1j, 1j, -1 + 1j, 1j]), (6, [-1j, 1 - 1j, 1, 1 - 1j]), (7, [1 - 1j, 1, 1 + 1j, 1])],
)
def test_a_prey_goes_back_and_forth_along_its_path(path, points):
    batch, world = placed([9, 0], f"predator-prey:{path}", num_agents=2, num_good_agents=1)
    reached = []
    for _ in range(50):
        position, leg = world["position"][1], world["leg"][1]
        step(batch, STAY)
        reached += [position] * int(world["leg"][1] != leg)
    assert reached[:5] == approx(0.8 * np.array([*points, points[0]]), abs=0.1)


@pytest.mark.parametrize(
    ("player", "reward", "error", "length"),
    [
        ("idle", -5.06, 0.4, 43.6),
        ("random", -5.34, 0.4, 44.2),
        ("same prey", -5.91, 0.4, 44.4),
        ("other prey", -2.30, 0.2, 33.2),
    ],
)
def test_simple_players_earn_the_known_returns(player, reward, error, length):
    batch, rng = start(PredatorPrey(), PredatorPrey().pools["test"] * 25), np.random.default_rng(0)
    position, preferred = batch.worlds["position"], batch.view.script[1, :, 1].astype(int)

    def chase(prey):
        return list(map(steer, position[:, 0], position[np.arange(600), 2 + prey]))

    episodes = finish(
        batch,
        {
            "idle": lambda: STAY,
            "random": lambda: rng.integers(5, size=600),
            "same prey": lambda: chase(preferred),
            "other prey": lambda: chase(1 - preferred),
        }[player],
    )
    assert episodes.returns.mean() == approx(reward, abs=2 * error)
    assert episodes.lengths.mean() == approx(length, abs=4)


def test_a_reset_spreads_the_bodies_over_their_squares():
    batch = start(PredatorPrey(init_radius=0.5), [None] * 500)
    step(batch, EAST, EAST, EAST, EAST)
    reset(batch, 1)
    assert not batch.worlds["velocity"].any() and not batch.worlds["caught"].any()
    for points, half_width in (
        (batch.worlds["position"][:, :4], 0.5),
        (batch.worlds["obstacles"], 0.9),
    ):
        for axis in (points.real, points.imag):
            assert np.quantile(axis, [0, 0.25, 1]) / half_width == approx([-1, -0.5, 1], abs=0.07)


def test_shuffling_moves_flags_offsets_and_velocities_together_for_a_whole_trial():
    plain, shuffled = (
        start(PredatorPrey(shuffle_agents=shuffle, obs_radius=1), ["predator-prey:B,5,1"] * 60)
        for shuffle in (False, True)
    )
    order = shuffled.view.order.copy()
    assert set(map(tuple, order)) == {(0, *others) for others in permutations((1, 2, 3))}
    assert (plain.view.order == np.arange(4)).all()
    for batch in (plain, shuffled):
        reset(batch, 5)
        step(batch, EAST)
    for before, after, places in zip(plain.obs[0], shuffled.obs[0], order[:, 1:] - 1, strict=True):
        assert (after[:22] == before[:22]).all()
        assert (after[22:25] == before[22:25][places]).all()
        assert (after[25:].reshape(2, 3, 2) == before[25:].reshape(2, 3, 2)[:, places]).all()
    shuffled.begin_trial(np.arange(60), seeds(shuffled, 7))
    assert (shuffled.view.order != order).any()


def test_the_picture_keeps_its_size_and_a_predator_that_has_run_far():
    near, far = (placed([x, 0, 0.5, -0.5])[0].render(0) for x in (0.9, 3.21))
    assert near.shape == far.shape
    assert (far == ImageColor.getrgb(OWN)).all(axis=-1).sum() > 20


def test_the_standard_pools():
    pools = {name: short(pool) for name, pool in PredatorPrey().pools.items()}
    assert (pools["train"], pools["test"]) == (STANDARD_TRAIN.split(), STANDARD_TEST.split())
    assert len(set(pools["validation"]) - set(pools["train"])) == 8
    assert set("".join(pools["validation"])) <= set("AB1357")


def test_without_separate_patterns_all_paths_are_mixed_and_the_pools_are_still_apart():
    train, test, validation = map(short, PredatorPrey(separate_patterns=False).pools.values())
    assert (len(train), len(test), len({*train, *test, *validation})) == (16, 24, 64)
    assert set("".join(train)) == set("AB01234567")


def test_scripts_tell_partners_from_prey_but_not_one_prey_seat_from_the_other():
    game = PredatorPrey()
    partner, first, second = (
        {tuple(game.script(text, seat)) for text in game.pools["train"]} for seat in (1, 2, 3)
    )
    assert first == second
    assert (len(partner), len(first), len(partner | first)) == (2, 4, 6)


@pytest.mark.parametrize(("seats", "prey"), [(2, 1), (4, 1), (5, 3), (8, 4)])
@pytest.mark.parametrize("separate", [True, False])
def test_other_numbers_of_predators_and_prey(seats, prey, separate):
    game = PredatorPrey(num_agents=seats, num_good_agents=prey, separate_patterns=separate)
    batch = start(game, game.pools["test"])
    assert batch.obs.shape == (seats, len(game.pools["test"]), 22 + 5 * (seats - 1))
    assert (finish(batch, lambda: STAY).returns < 0).all()
