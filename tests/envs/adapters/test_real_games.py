"""Published games through a batch, against the plain loop of their documentation."""

import sys

import gymnasium
import numpy as np
import pettingzoo
import pytest
from gymnasium.spaces import flatten

from envs.adapters.cartpole import CartPoleBatch
from envs.adapters.seeding import env_seed
from envs.catalogue import load_game
from protocols.errors import InputError
from protocols.streams import draw_seeds
from tests.envs.adapters.playing import TAXI, Stream, play, start

SEEDS = draw_seeds(np.random.default_rng(0), 40).tolist()


def row(space, observation):
    if isinstance(observation, dict):
        space, observation = space["observation"], observation["observation"]
    return flatten(space, observation).astype(np.float32).tolist()


def plain_aec(env, episode):
    """Replays an episode's actions in an env that was just reset, with all its guards on."""
    streams = {agent: Stream(actions=stream.actions) for agent, stream in episode.items()}
    for agent in env.agent_iter():
        observation, reward, terminated, truncated, _ = env.last()
        stream = streams[agent]
        stream.obs.append(row(env.observation_space(agent), observation))
        stream.rewards.append(reward)
        stream.truncated = truncated and not terminated
        env.step(None if terminated or truncated else int(stream.actions[len(stream.obs) - 1][0]))
    return streams


def plain_parallel(env, seed, episode):
    streams = {agent: Stream(actions=stream.actions) for agent, stream in episode.items()}
    observations, _ = env.reset(seed=seed)
    rewards, terminated, truncated = {}, {}, {}
    while True:
        for agent, observation in observations.items():
            streams[agent].obs.append(row(env.observation_space(agent), observation))
            streams[agent].rewards.append(rewards.get(agent, 0))
            streams[agent].truncated = bool(truncated.get(agent) and not terminated[agent])
        if not env.agents:
            return streams
        moves = {a: int(streams[a].actions[len(streams[a].obs) - 1][0]) for a in env.agents}
        observations, rewards, terminated, truncated, _ = env.step(moves)


def test_tictactoe_plays_as_in_the_plain_loop():
    game, env = load_game("tictactoe"), pettingzoo.make("aec", "classic/tictactoe-v3")
    episodes = play(game, SEEDS)
    for episode in episodes:
        env.reset()
        assert episode == plain_aec(env, episode)
    assert max(len(episode["player_1"].actions) for episode in episodes) == game.spec.max_steps


def test_leduc_plays_as_in_the_plain_loop():
    game, env = load_game("leduc_holdem"), pettingzoo.make("aec", "classic/leduc_holdem-v4")
    episodes = play(game, SEEDS)
    for seed, episode in zip(SEEDS, episodes, strict=True):
        env.unwrapped.env.np_random.seed(env_seed(seed))
        env.reset()
        assert episode == plain_aec(env, episode)
    assert any(not stream.actions and stream.rewards[0] for e in episodes for stream in e.values())


def test_no_leduc_hand_is_longer_than_declared():
    """Walks the whole betting tree, which does not depend on the cards."""
    game, env = load_game("leduc_holdem"), pettingzoo.make("aec", "classic/leduc_holdem-v4")

    def longest(actions):
        env.reset(seed=0)
        movers = []
        for action in actions:
            movers.append(env.agent_selection)
            env.step(action)
        legal = np.flatnonzero(env.last()[0]["action_mask"])
        return max([longest([*actions, a]) for a in legal] or map(movers.count, movers))

    assert longest([]) == game.spec.max_steps


@pytest.mark.filterwarnings("ignore:.*precision lowered")
@pytest.mark.parametrize(
    ("name", "width"),
    [
        ("leduc_holdem", 8),
        ("texas_holdem", 8),
        ("texas_holdem_no_limit", 8),
        ("knights_archers_zombies", 1),
    ],
)
def test_an_episode_owes_nothing_to_earlier_ones(name, width):
    game = load_game(name, horizon=27)
    used = game.batch(width)
    first = play(game, SEEDS[:width], batch=used)
    assert play(game, SEEDS[-width:], batch=used) == play(game, SEEDS[-width:]) != first


@pytest.mark.parametrize(
    ("name", "args", "max_steps"),
    [
        ("rps", {}, 15),
        ("simple_spread", {"max_cycles": 6}, 6),
        ("simple_speaker_listener", {}, 25),
        ("knights_archers_zombies", {"spawn_delay": 2, "max_zombies": 40}, 900),
    ],
)
def test_parallel_games_play_as_in_the_plain_loop(name, args, max_steps):
    game = load_game(name, args)
    episodes = play(game, SEEDS[:2])
    for seed, episode in zip(SEEDS, episodes, strict=False):
        env = pettingzoo.make("parallel", game.spec.name, **args)
        assert episode == plain_parallel(env, env_seed(seed), episode)
    assert game.spec.max_steps == max_steps
    if name == "knights_archers_zombies":
        assert any(len({len(stream.actions) for stream in e.values()}) > 1 for e in episodes)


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
    assert isinstance(batch, CartPoleBatch)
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


@pytest.mark.skipif(sys.version_info >= (3, 13), reason="SuperSuit does not install there")
def test_pistonball_plays_through_supersuit():
    game = load_game("examples/games/pistonball.py:make", {"n_pistons": 4, "max_cycles": 3})
    seat = game.spec.seats[0]
    assert (seat.observation.images, seat.action.reals) == (((42, 42, 3),), 1)
    stream = play(game)[0]["piston_3"]
    assert (len(stream.actions), game.spec.max_steps, stream.truncated) == (3, 3, True)
    assert stream.obs[0] != stream.obs[-1]


@pytest.mark.parametrize("name", ["CartPole", "simple_spread"])
def test_a_game_draws_itself(name):
    picture = start(load_game(name).batch(1, render=True), [0]).render(0)
    assert (picture.shape[2], picture.dtype) == (3, np.uint8) and picture.std() > 0


def test_a_game_without_pictures_says_so():
    batch = start(load_game("tests.games:Bandit").batch(1, render=True), [0])
    with pytest.raises(InputError, match="draws no pictures"):
        batch.render(0)
