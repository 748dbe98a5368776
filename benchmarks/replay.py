"""What it costs to draw a step from a full replay and renew its priority, at two sizes.

python -m benchmarks.replay
"""

import statistics
import time

import numpy as np

from benchmarks.learner import CASES, one_update
from sparring.learner.algorithms.q_learning.replay import Replay

SIZES = 100_000, 1_000_000  # entries; the defaults keep at most the second
MINIBATCH, DRAWS, ROUNDS = 256, 300, 5


def full_replay(size: int) -> Replay:
    plan, _, data = one_update(CASES["apex"] | {"replay_size": size})
    replay = Replay(plan.settings)
    while not replay.counts[0]:  # until it evicts
        replay.add(data)
    return replay


def seconds_a_step(replay: Replay, rng: np.random.Generator) -> float:
    began = time.process_time()
    for _ in range(DRAWS):
        places = replay.sample(MINIBATCH, 0.5, rng)[1]
        replay.reprioritise([(places, rng.random(len(places)))])
    return (time.process_time() - began) / (DRAWS * MINIBATCH)


def main() -> None:
    replays, rng = [full_replay(size) for size in SIZES], np.random.default_rng(1)
    rounds = [[seconds_a_step(replay, rng) for replay in replays] for _ in range(ROUNDS)]
    costs = [statistics.median(own) for own in zip(*rounds, strict=True)]
    for size, cost in zip(SIZES, costs, strict=True):
        print(f"{size:>9,} entries: {cost * 1e6:.3f} µs a step")
    print(f"ratio {costs[1] / costs[0]:.2f}")


if __name__ == "__main__":
    main()
