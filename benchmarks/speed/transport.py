"""What a message and a byte cost the driver, with many lightweight actors.

python -m benchmarks.speed.transport [--actors 64 256] [--save]
"""

import argparse
import time

import numpy as np

from benchmarks.figures import Cell, Table, add_save_flag
from sparring.actors.fleet import connect
from sparring.protocols.arrays import Bytes

JOB_S, START_S = 0.2, 900
RESULTS = {"100 B": (100, 2048), "200 kB": (200_000, 2048), "4 MB": (4_000_000, 512)}  # and jobs


class Sleeper:
    def run(self, size: int) -> Bytes:
        time.sleep(JOB_S)
        return np.ones(size, np.uint8)

    def close(self) -> None:
        """It holds nothing."""


def measure(count: int) -> dict[str, Cell]:
    """Return the driver's CPU milliseconds for a job, by the size of its result."""
    cells: dict[str, Cell] = {}
    with connect(inline=False, address="local") as cluster:
        fleet = cluster.fleet("rollout", Sleeper, count, deadline_s=START_S)
        while fleet.status.ready < count:
            fleet.result(fleet.submit(1))
        for name, (size, jobs) in RESULTS.items():
            used = time.process_time()
            for result in fleet.map([(size,)] * jobs):
                result.copy()  # as joining an update's trajectories does
            cells[name] = round(1000 * (time.process_time() - used) / jobs, 2)
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--actors", type=int, nargs="+", default=[64, 256])
    add_save_flag(parser, "transport")
    arguments = parser.parse_args()
    table = Table(arguments.save, "Actors", seeds=[])
    for count in arguments.actors:
        table.save(str(count), cells := measure(count))
        print(count, cells, flush=True)


if __name__ == "__main__":
    main()
