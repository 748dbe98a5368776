"""Published PettingZoo games through a batch, against the plain loop of their documentation."""

import sys

import numpy as np
import pettingzoo
import pytest
from gymnasium.spaces import flatten

from sparring.envs.catalogue import load_game
from sparring.envs.randomness import env_seed
from sparring.protocols.errors import InputError
from sparring.protocols.streams import draw_seeds
from tests.envs.adapters.playing import Stream, play, start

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


@pytest.mark.slow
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
        pytest.param(
            "knights_archers_zombies",
            {"spawn_delay": 2, "max_zombies": 40},
            900,
            marks=pytest.mark.slow,
        ),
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


@pytest.mark.slow
@pytest.mark.skipif(sys.version_info >= (3, 13), reason="SuperSuit does not install there")
def test_pistonball_plays_through_supersuit():
    game = load_game("examples/games/pistonball.py:make", {"n_pistons": 4, "max_cycles": 3})
    seat = game.spec.seats[0]
    assert (seat.observation.images, seat.action.reals) == (((42, 42, 3),), 1)
    stream = play(game)[0]["piston_3"]
    assert (len(stream.actions), game.spec.max_steps, stream.truncated) == (3, 3, True)
    assert stream.obs[0] != stream.obs[-1]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["CartPole", "simple_spread"])
def test_a_game_draws_itself(name):
    picture = start(load_game(name).batch(1, render=True), [0]).render(0)
    assert (picture.shape[2], picture.dtype) == (3, np.uint8) and picture.std() > 0


def test_a_game_without_pictures_says_so():
    batch = start(load_game("tests.games:Bandit").batch(1, render=True), [0])
    with pytest.raises(InputError, match="draws no pictures"):
        batch.render(0)
