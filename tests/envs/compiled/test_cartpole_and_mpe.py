"""CartPole and the particle games, step for step against their originals."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.envs.compiled.beside import assert_same_starts, play_beside, twin_of

pytestmark = pytest.mark.slow

LIMIT = st.none() | st.integers(1, 30)
SHARED = {"max_cycles": st.integers(1, 30), "continuous_actions": st.booleans()}
GOALS = {"curriculum": st.booleans(), "terminate_on_success": st.booleans()}
RATIO = {"local_ratio": st.floats(0, 1)}
TEAMS = {"num_good": (1, 3), "num_adversaries": (1, 4), "num_obstacles": (0, 4)}
PARTICLE_GAMES = {
    "simple_spread": SHARED | GOALS | RATIO | {"N": st.integers(1, 5)},
    "simple_tag": SHARED | GOALS | {name: st.integers(*ends) for name, ends in TEAMS.items()},
    "simple_reference": SHARED | RATIO,
    "simple_speaker_listener": SHARED,
}


def copy_cart(raw_env, cart):
    cart["position"], cart["velocity"], cart["angle"], cart["angular_velocity"] = raw_env.state


def copy_world(raw_env, world):
    for body, entity in enumerate(raw_env.world.entities):
        world["position"][body] = complex(*entity.state.p_pos)
    for seat, agent in enumerate(raw_env.world.agents):
        if goal := getattr(agent, "_goal_b", None):
            world["goal"][seat] = raw_env.world.landmarks.index(goal)


def crowded(scale):
    """Shrinks the original's start, so that bodies meet."""

    def copy(raw_env, world):
        for entity in raw_env.world.entities:
            entity.state.p_pos *= scale
        copy_world(raw_env, world)
        return True

    return copy


@settings(max_examples=12)
@given(
    st.sampled_from(["CartPole-v0", "CartPole-v1"]),
    st.fixed_dictionaries(
        {}, optional={"max_episode_steps": st.integers(1, 30), "sutton_barto_reward": st.booleans()}
    ),
    LIMIT,
    LIMIT,
    st.integers(0, 999),
)
@pytest.mark.filterwarnings("ignore:.*out of date")
def test_cartpole(name, args, horizon, step_cap, seed):
    play_beside(twin_of(name, args, horizon), copy_cart, steps=60, step_cap=step_cap, seed=seed)


def test_a_balanced_pole_runs_off_the_track_as_in_the_original():
    def lean(view, rng):
        _, _, angle, angular_velocity = view.obs(twin.spec.seats[0].observation)[0].T
        view.action[0, :, 0] = angle + 0.3 * angular_velocity > 0.05

    twin = twin_of("CartPole-v1")
    rewards, terminated = play_beside(twin, copy_cart, steps=300, steer=lean)
    assert 0 < terminated < rewards.sum() / 50


@pytest.mark.parametrize("name", PARTICLE_GAMES)
@settings(max_examples=8)
@given(data=st.data(), horizon=LIMIT, step_cap=LIMIT, seed=st.integers(0, 999))
def test_particle_games(name, data, horizon, step_cap, seed):
    twin = twin_of(name, data.draw(st.fixed_dictionaries(PARTICLE_GAMES[name])), horizon)
    play_beside(twin, copy_world, steps=25, step_cap=step_cap, seed=seed)


@pytest.mark.parametrize("name", PARTICLE_GAMES)
def test_particle_games_with_their_default_arguments(name):
    play_beside(twin_of(name), copy_world, steps=60)


@pytest.mark.parametrize("continuous", [False, True])
@pytest.mark.parametrize(
    ("name", "args", "scale"),
    [("simple_spread", {"N": 2}, 0.1), ("simple_tag", {"num_good": 2}, 0.1)],
)
def test_crowds_bump_and_succeed_as_in_the_original(name, args, scale, continuous):
    args = args | {"terminate_on_success": True, "continuous_actions": continuous, "max_cycles": 4}
    rewards, terminated = play_beside(twin_of(name, args), crowded(scale), steps=40)
    assert terminated and rewards.min() < -0.5


@pytest.mark.parametrize("name", ["CartPole", *PARTICLE_GAMES])
def test_episodes_start_as_the_originals_do(name):
    assert_same_starts(twin_of(name), 200)
