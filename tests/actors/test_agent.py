"""A saved agent in a plain loop."""

import subprocess
import sys

import msgspec
import numpy as np
import pytest
from gymnasium import spaces

import actors
from envs.adapters.descriptions import describe, rebuild
from envs.as_pettingzoo import pettingzoo_env
from tests.faults.projects import tiny


@pytest.mark.parametrize("baseline", ["liam", "liamx"])
def test_an_agent_that_learned_to_predict_its_opponents_plays_without_them(tmp_path, baseline):
    tiny(tmp_path, baseline=baseline, history_size=2)
    agent, env = actors.load_agent(tmp_path), pettingzoo_env("kuhn")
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
    rebuilt = rebuild(msgspec.msgpack.decode(msgspec.msgpack.encode(describe(space))))
    assert rebuilt == space and repr(rebuilt) == repr(space)


def test_the_learners_public_modules_load_on_demand():
    program = "import sys, learner\nassert 'torch' not in sys.modules\nlearner.vtrace.from_logits"
    subprocess.run([sys.executable, "-c", program], check=True)
