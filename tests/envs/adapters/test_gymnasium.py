"""Published Gymnasium games through a batch, against the plain loop of their documentation."""

import sys

import gymnasium
import numpy as np
import pytest

from sparring.envs.adapters.gymnasium_vector import CartPoleVectorBatch
from sparring.envs.catalogue import load_game
from sparring.envs.randomness import env_seed
from sparring.protocols.errors import InputError
from sparring.protocols.streams import draw_seeds
from tests.envs.adapters.playing import TAXI, play, start

SEEDS = draw_seeds(np.random.default_rng(0), 40).tolist()


def test_taxi_plays_as_in_the_plain_loop_and_obeys_its_mask():
    game, env = load_game("Taxi"), gymnasium.make(TAXI)
    stream = play(game, SEEDS[:1])[0]["agent"]
    state, info = env.reset(seed=env_seed(SEEDS[0]))
    for (action,), obs, paid in zip(stream.actions, stream.obs, stream.rewards[1:], strict=False):
        assert np.argmax(obs) == state and info["action_mask"][int(action)]
        state, reward, _, truncated, info = env.step(int(action))
        assert reward == paid
    assert (np.argmax(stream.obs[-1]), stream.truncated) == (state, truncated)
    assert game.spec.max_steps == 200


def test_cartpoles_vector_form_plays_as_the_single_game():
    game = load_game("CartPole-v1", {"max_episode_steps": 20})
    env, batch = gymnasium.make("CartPole-v1", max_episode_steps=20), game.batch(20)
    assert isinstance(batch, CartPoleVectorBatch)
    episodes = play(game, SEEDS[:20], batch=batch) + play(game, SEEDS[20:], batch=batch)
    for stream in (episode["agent"] for episode in episodes):
        env.reset(seed=0)
        env.unwrapped.state = np.array(stream.obs[0])
        obs, rewards, terminated, truncated, _ = zip(
            *(env.step(int(action)) for (action,) in stream.actions), strict=True
        )
        np.testing.assert_allclose(stream.obs[1:], obs, atol=1e-5)
        assert stream.rewards == [0, *rewards]
        assert not any(terminated[:-1]) and (terminated[-1] or truncated[-1])
        assert stream.truncated == (not terminated[-1])
    assert {episode["agent"].truncated for episode in episodes} == {False, True}
    assert episodes[20:] == play(game, SEEDS[20:])
    starts = np.array([episode["agent"].obs[0] for episode in episodes])
    assert np.abs(starts).max() <= 0.05 and (starts.std(axis=0) > 0.02).all()


def test_restarting_one_cartpole_leaves_the_others_alone():
    game = load_game("CartPole", horizon=3)
    calm, disturbed = (start(game.batch(2), SEEDS[:2]) for _ in range(2))
    for _ in range(3):
        start(disturbed, SEEDS[2:3], games=[0]).step()
        calm.step()
    assert np.array_equal(calm.obs[0, 1], disturbed.obs[0, 1])
    assert disturbed.view.over.tolist() == disturbed.view.truncated[0].tolist() == [False, True]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "args", "seeds"),
    [
        ("Foraging-8x8-2p-2f-coop-v3", {}, 3),
        ("Foraging-5x5-2p-1f-v3", {}, 12),
        ("rware-tiny-2ag-v2", {"max_steps": 60}, 2),
    ],
)
def test_tuple_games_play_as_in_their_own_loop(name, args, seeds):
    game, paid = load_game(name, args), 0
    for seed, episode in enumerate(play(game, range(seeds))):
        env, streams = gymnasium.make(name, disable_env_checker=True, **args), episode.values()
        seen, over, returns = [env.reset(seed=env_seed(seed))[0]], False, np.zeros(2)
        for actions in zip(*(stream.actions for stream in streams), strict=True):
            assert not over
            observations, rewards, over, _, _ = env.step([int(action) for (action,) in actions])
            seen.append(observations)
            returns += rewards
        assert over and [sum(stream.rewards) for stream in streams] == returns.tolist()
        assert np.array_equal([stream.obs for stream in streams], np.swapaxes(seen, 0, 1))
        timed_out = len(seen) - 1 == game.spec.max_steps and not rewards[0] + rewards[1]
        assert all(stream.truncated == timed_out for stream in streams)
        paid += returns.sum()
    assert paid or "5x5" not in name


@pytest.mark.slow
def test_a_foraging_episode_owes_nothing_to_the_last():
    game = load_game("Foraging-5x5-4p-1f-v3", horizon=2)
    used = game.batch(20)
    play(game, range(20, 40), batch=used)
    assert play(game, range(20), batch=used) == play(game, range(20))


@pytest.mark.parametrize(
    ("name", "extra"),
    [("Foraging-99x99-2p-2f-v3", "lbforaging"), ("rware-vast-2ag-v2", "rware")],
)
def test_a_missing_package_is_named_with_its_extra(name, extra, monkeypatch):
    monkeypatch.setitem(sys.modules, extra, None)
    with pytest.raises(InputError, match=rf"pip install '\.\[{extra}\]'"):
        load_game(name)
