"""Level-based foraging, step for step against lbforaging."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sparring.envs.adapter_options import AdapterOptions
from sparring.envs.compiled.foraging.state import copy_field
from tests.envs.compiled.beside import assert_same_starts, play_beside, twin_of

pytestmark = pytest.mark.slow

LOAD = 5
LIMIT = st.none() | st.integers(1, 60)
IDS = st.builds(
    "Foraging{0}-{1}x{1}-{2}p-{3}f{4}-v3".format,
    st.sampled_from(["", "-2s"]),
    st.integers(5, 9),
    st.integers(2, 5),
    st.integers(1, 4),
    st.sampled_from(["", "-coop"]),
)
ARGUMENTS = {
    "max_player_level": st.integers(1, 3),
    "max_food_level": st.integers(1, 3),
    "sight": st.integers(0, 3),
    "penalty": st.floats(0, 1),
    "normalize_reward": st.booleans(),
    "observe_agent_levels": st.booleans(),
    "max_episode_steps": st.integers(1, 60),
}


def hungry(view, rng):
    view.action[:, rng.random(len(view.over)) < 0.3] = LOAD


@settings(max_examples=12)
@given(IDS, st.fixed_dictionaries({}, optional=ARGUMENTS), LIMIT, LIMIT, st.integers(0, 999))
def test_it_plays_as_the_original(name, args, horizon, step_cap, seed):
    twin = twin_of(name, args, horizon)
    play_beside(twin, copy_field, steps=60, step_cap=step_cap, seed=seed, steer=hungry)


@pytest.mark.parametrize("name", ["Foraging-5x5-4p-2f-v3", "Foraging-2s-5x5-6p-1f-coop-v3"])
def test_crowds_share_fail_and_clear_the_field_as_in_the_original(name):
    twin = twin_of(
        name, {"penalty": 0.1}, adapter_options=AdapterOptions(levels={"observation": (-1, 6)})
    )
    rewards, cleared = play_beside(twin, copy_field, steps=150, steer=hungry)
    assert cleared and (rewards < 0).any() and ((rewards > 0).sum(1) > 1).any()
    assert twin.spec.seats[0].observation.floats > 100  # The levels' flags were compared too.


@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("Foraging-8x8-2p-2f-coop-v3", {}),
        ("Foraging-6x6-5p-4f-v3", {"max_player_level": 4}),  # too small for all its foods
    ],
)
def test_episodes_start_as_the_originals_do(name, args):
    assert_same_starts(twin_of(name, args), 60 if args else 300)
