"""A saved agent in a plain loop."""

import subprocess
import sys

import msgspec
import numpy as np
import pytest
from gymnasium import spaces

import sparring
from sparring import make_env
from sparring.envs.spaces.serialise import space_from_data, space_to_data
from tests.faults.projects import tiny


@pytest.mark.slow
@pytest.mark.parametrize("baseline", ["liam", "liamx"])
def test_an_agent_that_learned_to_predict_its_opponents_plays_without_them(tmp_path, baseline):
    tiny(tmp_path, baseline=baseline, history_size=2)
    agent, env = sparring.load_agent(tmp_path), make_env("kuhn")
    moves = []
    for seed in range(3):
        env.reset(seed=seed)
        for seat in env.agent_iter():
            seen = env.last()
            other = None if seen[2] or seen[3] else 0
            moves.append(agent.act(*seen) if seat == agent.seat else other)
            env.step(moves[-1])
    assert moves.count(None) == 6


@pytest.mark.parametrize(
    "space",
    [
        spaces.Box(0, 255, (20, 20, 3), np.uint8),
        spaces.Box(np.array([-np.inf, 0.1]), np.array([1, np.inf]), dtype=np.float64),
        spaces.Box(0, 1, (), np.float32),
        spaces.Discrete(3, start=-1),
        spaces.MultiDiscrete([[2, 3]], np.int32, start=[[1, 0]]),
        spaces.Dict([("z", spaces.MultiBinary(2)), (1, spaces.MultiBinary((2, 3)))]),
        spaces.Tuple([spaces.OneOf([spaces.Discrete(2), spaces.Box(-1, 1, (2,))])]),
    ],
    ids=lambda space: type(space).__name__,
)
def test_stored_spaces_come_back_the_same(space):
    rebuilt = space_from_data(msgspec.msgpack.decode(msgspec.msgpack.encode(space_to_data(space))))
    assert rebuilt == space and repr(rebuilt) == repr(space)


@pytest.mark.slow
def test_the_public_modules_load_on_demand():
    program = "import sys, sparring\nassert 'torch' not in sys.modules\nsparring.vtrace.from_logits"
    subprocess.run([sys.executable, "-c", program], check=True)
