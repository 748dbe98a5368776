"""What a message and a byte cost the driver, with many lightweight actors.

python -m benchmarks.speed.transport [--actors 64]
"""

import argparse
import time

import numpy as np

from sparring.actors.fleet import connect
from sparring.learner.metrics.text import format_table
from sparring.protocols.arrays import Bytes

JOB_S = 0.2
ROUNDS = {100: 30, 200_000: 20, 4_000_000: 5}  # by the bytes of a result


class Sleeper:
    def run(self, size: int) -> Bytes:
        time.sleep(JOB_S)
        return np.ones(size, np.uint8)

    def close(self) -> None:
        """It holds nothing."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--actors", type=int, default=64)
    count, rows = parser.parse_args().actors, []
    with connect(inline=False, address="local") as cluster:
        fleet = cluster.fleet("rollout", Sleeper, count, deadline_s=300)
        while fleet.status.ready < count:
            fleet.result(fleet.submit(1))
        for size, rounds in ROUNDS.items():
            jobs, began, used = rounds * count, time.perf_counter(), time.process_time()
            for result in fleet.map([(size,)] * jobs):
                result.copy()  # as joining an update's trajectories does
            wall_s, cpu_s = time.perf_counter() - began, time.process_time() - used
            cost, share = f"{1000 * cpu_s / jobs:.2f}", f"{cpu_s / wall_s:.0%}"
            rows.append([size, round(jobs / wall_s), cost, share])
    print(format_table(["bytes", "jobs/s", "driver's CPU ms for a job", "of a core"], rows))


if __name__ == "__main__":
    main()
