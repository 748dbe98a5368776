"""Games that keep a generator, and ignore the seed of `reset`."""

import random

import numpy as np
import pytest
from gymnasium.spaces import Box

from sparring.envs.catalogue import load_game
from tests.game_forms import Together, options

MAKERS = {"new": np.random.default_rng, "legacy": np.random.RandomState, "python": random.Random}


@options
class Dice(Together):
    maker: str = "new"
    own_seed: int | None = None
    observations = Box(0, 1, (2,))

    def __post_init__(self):
        self.dice, self.board = MAKERS[self.maker](self.own_seed), None

    def draw(self):
        self.board = self.board or self.dice.random()  # It is drawn once, and stays.
        self.roll = self.dice.random()

    def observe(self, agent):
        return np.float32([self.roll, self.board])


def first_observations(seeds, **arguments):
    batch = load_game(f"{__name__}:Dice", arguments).batch(len(seeds))
    batch.reset(np.arange(len(seeds)), np.array(seeds, np.uint64))
    return batch.obs[0].T


@pytest.mark.parametrize("own_seed", [None, 42])
@pytest.mark.parametrize("maker", MAKERS)
def test_an_episode_follows_from_its_seed_all_the_same(maker, own_seed):
    rolls, _ = first_observations([1, 2, 1], maker=maker, own_seed=own_seed)
    assert rolls[0] == rolls[2] != rolls[1]


def test_what_a_game_draws_once_from_its_own_seed_stays():
    _, boards = first_observations([1, 2], own_seed=42)
    assert boards.tolist() == [np.float32(np.random.default_rng(42).random())] * 2
