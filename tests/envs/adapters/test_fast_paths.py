"""The fast paths for common spaces give what the general code does."""

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

from sparring.actors.play.bots.maker import BotMaker
from sparring.actors.play.bots.memory import SharedMemory
from sparring.actors.play.code_player import CodePlayer
from sparring.actors.play.slots import SlotBuffers
from sparring.envs.catalogue import load_game
from sparring.envs.spaces.codec import SeatCodec
from sparring.protocols.errors import InputError
from tests.envs.adapters.playing import start


class Dial(gymnasium.Env):
    """Pays its action, and forbids the lowest at the start alone."""

    observation_space, action_space = Box(-9, 9, (1,)), Discrete(3, start=-1)

    def reset(self, seed=None, options=None):
        return np.array([seed - 1.0]), {"action_mask": np.array([0, 1, 1], np.int8)}

    def step(self, action):
        return np.array([-1.0]), action, False, False, {}


def echo(observation):
    return int(observation[0])


def seated(seeds):
    batch = start(load_game(f"{__file__}:Dial").batch(len(seeds)), seeds)
    return batch, CodePlayer(
        SlotBuffers(batch.view),
        batch,
        batch.spec.seats[0],
        BotMaker(f"{__file__}:echo", SharedMemory()),
        5,
    )


def test_a_whole_number_counts_from_the_spaces_start_and_a_mask_lasts_one_turn():
    batch, player = seated([1, 2])
    for paid in ([0, 1], [-1, 0]):
        player.act(np.arange(2), None)
        batch.step()
        assert batch.view.reward[0].tolist() == paid
    assert np.isnan(player.buffers.log_prob).all()


@pytest.mark.parametrize(("seed", "why"), [(0, "by the action mask"), (3, "is not in Discrete")])
def test_a_forbidden_whole_number_is_refused(seed, why):
    with pytest.raises(InputError, match=why):
        seated([seed])[1].act(np.arange(1), None)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_few_reals_decode_as_many_do(dtype):
    low, high = np.array([-0.7, -np.inf, 3], dtype), np.array([2, np.inf, np.inf], dtype)
    few = SeatCodec("a", Discrete(2), Box(low, high, dtype=dtype))
    many = SeatCodec("a", Discrete(2), Box(np.tile(low, 9), np.tile(high, 9), dtype=dtype))
    rows = np.random.default_rng(0).normal(0, 2, (50, 3)).astype(np.float32)
    rows[:3] = [[np.nan], [np.inf], [-np.inf]]
    for row in rows:
        assert few.decode(row).tobytes() == many.decode(np.tile(row, 9))[:3].tobytes()
