import sys

import numpy as np
import pytest

from benchmarks.strangers import returns
from sparring.envs.games.roshambo import bots
from sparring.envs.games.roshambo.game import Roshambo
from sparring.protocols.errors import InputError
from tests.envs.games.driving import finish, reset, seeds, start, step

pytest.importorskip("pyspiel")

ROCK, PAPER, SCISSORS = range(3)


def test_throws_are_rewarded_and_shown_from_each_side():
    batch = start(Roshambo(horizon=3), [None])
    assert not batch.obs.any()
    assert step(batch, PAPER, ROCK)[:, 0].tolist() == [1, -1]
    assert batch.obs[:, 0].tolist() == [[0, 1, 0, 1, 0, 0], [1, 0, 0, 0, 1, 0]]
    assert step(batch, SCISSORS, ROCK)[:, 0].tolist() == [-1, 1]
    assert step(batch, SCISSORS, SCISSORS)[:, 0].tolist() == [0, 0]
    assert batch.view.over[0] and not batch.view.truncated.any()
    reset(batch, 1)
    assert not batch.obs.any()


def test_a_full_match_of_paper_against_bots_whose_replies_are_known():
    names = "rockbot", "rotatebot", "freqbot2", "greenberg"
    episodes = finish(start(Roshambo(), [f"roshambo:{name}" for name in names]), lambda: PAPER)
    assert set(episodes.lengths) == {1000}
    assert episodes.returns == pytest.approx([1000, 0, -1000, -1000], abs=10)


def test_a_bot_can_take_the_first_seat():
    game = Roshambo()
    batch = game.batch(1)
    batch.view.scripted[0], batch.view.script[0] = True, game.script("roshambo:copybot", 0)
    reset(batch, 0)
    step(batch, ROCK, SCISSORS)
    assert step(batch, PAPER, SCISSORS)[:, 0].tolist() == [1, -1]  # It beats the last throw.


def test_matches_that_start_at_different_times_keep_their_own_count():
    batch = start(Roshambo(horizon=5), ["roshambo:rotatebot"] * 2)
    step(batch, ROCK)
    batch.reset(np.array([1]), seeds(batch, 1)[:1])
    throws = []
    for _ in range(4):
        step(batch, ROCK)
        throws.append(batch.view.action[1, :, 0].tolist())
    assert throws == [[1, 0], [2, 1], [0, 2], [1, 0]]
    assert batch.view.over.tolist() == [True, False]


def test_every_bot_plays_from_shared_states_and_beside_a_twin_as_it_does_alone():
    script = np.random.default_rng(0).choice(3, size=(2, 200), p=[0.5, 0.3, 0.2]).tolist()

    def throw(bot, state, seed):
        bots.seed_bots(seed)
        return bot.step(state)

    for name in bots.bot_names():
        bots.seed_bots(0)
        bot, state, alone = bots.make_bot(name), bots.repeated_game().new_initial_state(), []
        for length, other in enumerate(script[0]):
            alone.append(throw(bot, state, length))
            state.apply_actions([other, alone[-1]])

        bots.seed_bots(0)
        twins, states = [bots.make_bot(name), bots.make_bot(name)], bots.SharedStates()
        throws = [[ROCK], [ROCK]]
        for length in range(200):
            for bot, others, own in zip(twins, script, throws, strict=True):
                own.append(throw(bot, states.get(length, others[length - 1], own[-1]), length))
        assert throws[0][1:] == alone, name


def test_the_splits():
    everyone, unseen = Roshambo().pools, Roshambo(split="unseen").pools
    assert everyone["train"] == everyone["test"] and len(set(everyone["test"])) == 43
    assert (len(unseen["train"]), len(unseen["test"])) == (33, 10)
    assert {*unseen["train"], *unseen["test"]} == set(everyone["test"])
    assert not set(unseen["validation"]) & set(unseen["test"])


def test_a_missing_extra_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyspiel", None)
    bots._pyspiel.cache_clear()
    with pytest.raises(InputError, match=r"pip install '\.\[roshambo\]'"):
        Roshambo()


def test_two_bots_play_each_other():
    pairs = [("roshambo:greenberg", "roshambo:rockbot"), ("roshambo:rockbot", "roshambo:copybot")]
    first, second = returns(Roshambo(horizon=50), pairs, episodes=1)
    assert first[0] > 40 and first[1] < -40 and np.array_equal(first, -second)
