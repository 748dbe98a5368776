"""sumo-rl's 4×4 grid: sixteen traffic lights, each paid for the waiting time that it removes.

SUMO is not among Sparring's dependencies:

    pip install sumo-rl eclipse-sumo libsumo
    sparring check examples/games/traffic.py:Grid

libsumo holds one simulation for a whole process. The check before a run finds that out, and each
game then gets a process of its own.
"""

import math
import os
from importlib.util import find_spec
from pathlib import Path

from sparring import InputError

STEP_S = 5  # simulated seconds between decisions


def Grid(seconds=1000):
    if not all(map(find_spec, ("sumo_rl", "sumo", "libsumo"))):
        raise InputError("The grid needs SUMO: pip install sumo-rl eclipse-sumo libsumo")
    import sumo

    # sumo-rl reads both when it is imported.
    os.environ["SUMO_HOME"] = sumo.SUMO_HOME
    os.environ["LIBSUMO_AS_TRACI"] = "1"
    import sumo_rl

    grid = Path(sumo_rl.__file__).parent / "nets" / "4x4-Lucas"
    env = sumo_rl.parallel_env(
        net_file=str(grid / "4x4.net.xml"),
        route_file=str(grid / "4x4c1c2c1c2.rou.xml"),
        num_seconds=seconds,
        delta_time=STEP_S,
        sumo_warnings=False,
        add_system_info=False,
        add_per_agent_info=False,
    )
    env.unwrapped.max_cycles = math.ceil(seconds / STEP_S)
    return env
