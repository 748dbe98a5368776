"""Large pictures: how they shrink, what is chosen for them, and that an agent learns from them."""

import logging

import numpy as np
import pytest
from gymnasium.spaces import Box
from hypothesis import given, settings
from hypothesis import strategies as st

import sparring
from sparring.envs.catalogue import load_game
from sparring.envs.check.before_run import STILL_PICTURES
from sparring.envs.spaces.pictures import enlarge, shrink, shrink_factors
from sparring.learner.config.plan import plan_run
from tests.envs.adapters.playing import play
from tests.game_forms import Together, options
from tests.support import train

HERE = "tests.envs.spaces.test_pictures"


@options
class Flight(Together):
    """A dot flies left or right, and its direction earns 1. One picture does not tell it."""

    max_cycles: int = 4
    channels: int = 3
    is_blank: bool = False

    def __post_init__(self):
        self.observations = Box(0, 255, (20, 180, self.channels), np.uint8)

    def draw(self):
        self.secret, self.start = int(self.rng.integers(2)), int(self.rng.integers(10))

    def observe(self, agent):
        picture = np.zeros(self.observations.shape, np.uint8)
        left = 18 * ((self.start + self.t * (2 * self.secret - 1)) % 10)
        picture[5:15, left : left + 12] = self.rng.integers(200, 256) * (not self.is_blank)
        return picture

    def reward(self, agent, actions):
        return float(actions[agent] == self.secret)


def shrunk(picture, factors):
    small = np.zeros((*np.floor_divide(picture.shape[:2], factors), picture.shape[2]), np.uint8)
    shrink(picture, factors, small)
    return small


def test_a_block_becomes_its_rounded_mean_and_a_partial_one_is_left_out():
    picture = np.array([[0, 1, 255, 255, 9], [0, 1, 255, 254, 9], [7, 7, 7, 7, 7]], np.uint8)
    assert shrunk(picture[..., None], (2, 2)).ravel().tolist() == [1, 255]


@settings(max_examples=30, derandomize=True, deadline=None)
@given(height=st.integers(1, 40), width=st.integers(1, 40), side=st.integers(1, 12))
def test_a_picture_that_was_stored_at_full_size_shrinks_to_the_same(height, width, side):
    picture = np.random.default_rng(0).integers(0, 256, (height, width, 2), np.uint8)
    factors = shrink_factors(height, width, side)
    small = shrunk(picture, factors)
    assert small.size and max(small.shape[:2]) <= side
    [stored] = enlarge(small[None], factors, picture.shape)
    assert stored.shape == picture.shape
    assert np.array_equal(shrunk(np.ascontiguousarray(stored), factors), small)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("named", "shape", "encoder"),
    [
        ({}, (20, 60, 3), "stack"),
        ({"picture_side": 0}, (20, 180, 3), "stack"),
        ({"history_size": 2}, (20, 60, 3), "recall"),
        ({"game_args": {"channels": 4}}, (20, 60, 4), "none"),
        ({"game_args": {"max_cycles": 1}}, (20, 60, 3), "none"),
    ],
    ids=str,
)
def test_pictures_shrink_and_are_stacked_where_that_can_show_motion(named, shape, encoder):
    plan = plan_run({"game": f"{HERE}:Flight"} | named)
    assert plan.game.spec.seats[0].observation.images == (shape,)
    assert plan.settings.encoder == encoder


@pytest.mark.slow
def test_the_defaults_learn_from_motion(tmp_path):
    """Without the previous picture 2 of 4 is the best, and with it 3.5."""
    train(tmp_path, game=f"{HERE}:Flight", steps=8000, evaluators=0)
    assert sparring.test(tmp_path, test_pass=100)["reward"] > 3


@pytest.mark.slow
@pytest.mark.parametrize("is_blank", [True, False])
def test_pictures_that_never_change_get_a_warning(tmp_path, capfd, monkeypatch, is_blank):
    monkeypatch.setattr(logging.getLogger("sparring"), "propagate", False)  # pytest would keep it.
    train(tmp_path, game=f"{HERE}:Flight", game_args={"is_blank": is_blank}, steps=8, evaluators=0)
    assert (STILL_PICTURES in capfd.readouterr().err) == is_blank


@pytest.mark.slow
def test_pistonball_shows_what_moves_without_a_render_mode():
    game = load_game("butterfly/pistonball-v6", {"n_pistons": 4, "max_cycles": 6})
    seen = play(game)[0]["piston_3"].obs
    assert len({bytes(np.asarray(picture)) for picture in seen}) > 3


@pytest.mark.slow
def test_a_picture_of_an_odd_number_of_bytes_trains(tmp_path):
    assert train(tmp_path, game=f"{HERE}:Flight", picture_side=11, steps=40)["steps"] >= 40
