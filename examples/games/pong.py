"""Two-player Atari Pong, with the usual frame skip and stack.

Its two packages are under the GPL and are not among Sparring's dependencies:

    pip install multi-agent-ale-py ale-py
    sparring check examples/games/pong.py:make
"""

from importlib.util import find_spec
from pathlib import Path

import supersuit
from pettingzoo import make as make_pettingzoo

from sparring import InputError


def make(side=84, skip=4, frames=4, **options):
    """An action lasts `skip` frames. A player sees the last `frames`, `side` pixels square."""
    ale = find_spec("ale_py")
    if ale is None or find_spec("multi_agent_ale_py") is None:
        raise InputError("Pong needs two more packages: pip install multi-agent-ale-py ale-py")
    env = make_pettingzoo(
        "parallel",
        "atari/pong-v3",
        obs_type="grayscale_image",
        auto_rom_install_path=Path(ale.origin).parent,  # The two-player emulator has no ROMs.
        **options,
    )
    env = supersuit.max_observation_v0(env, 2)  # Sprites flicker from one frame to the next.
    env = supersuit.frame_skip_v0(env, skip)
    env = supersuit.resize_v1(env, side, side)
    env = supersuit.frame_stack_v1(env, frames)
    # Both players see the same screen, so a shared policy must be told which paddle is its own.
    return supersuit.agent_indicator_v0(env)
