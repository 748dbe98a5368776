"""Measures the learner alone: one update's data is played once, and learned from again and again.

    python -m benchmarks.learner [--device cuda] [CASE ...]

It prints steps a second of wall time, each step counted once however often it is learned from.
Each update ends by reading the weights, so a GPU has finished when the clock stops.
"""

import argparse
import platform
import statistics
import time
from typing import Any

import gymnasium
import numpy as np

from sparring.actors.fleet import Shared, connect
from sparring.actors.workers.rollout import RolloutWorker
from sparring.learner.algorithms.schedules import schedule_at
from sparring.learner.config.plan import Plan, plan_training
from sparring.learner.config.resolve import resolve
from sparring.learner.training.devices import check_device, choose_device
from sparring.learner.training.learners import initial_weights, learner_from_weights
from sparring.learner.training.matchmaking.fixed import Matchmaker
from sparring.protocols import codec
from sparring.protocols.errors import InputError
from sparring.protocols.messages import Rollout, Weights
from sparring.protocols.trajectory import Trajectory

WARM_UP = 2  # updates, in which code is compiled and memory is claimed
ONE_SHARD = {"shards": 1, "passes": 1, "minibatches": 4}
CARTPOLE = ONE_SHARD | {"game": "CartPole-v1", "games_per_shard": 512, "segment_length": 32}
KUHN = ONE_SHARD | {"game": "kuhn", "games_per_shard": 128}
PICTURES = {"game": "benchmarks.learner:Pictures", "games_per_shard": 32, "segment_length": 32}
CASES: dict[str, dict[str, Any]] = {
    "small": CARTPOLE,
    "wide": CARTPOLE | {"hidden": [512, 512]},
    **{name: KUHN | {"encoder": name} for name in ("mean", "recall", "gru")},
    "apex": CARTPOLE | {"algo": "apex", "replay_ratio": 1},
    "images": ONE_SHARD | PICTURES,
}


class Pictures(gymnasium.Env[Any, Any]):
    """Noise in the shape of Atari's four stacked frames."""

    def __init__(self) -> None:
        self.observation_space = gymnasium.spaces.Box(0, 255, (84, 84, 4), np.uint8)
        self.action_space = gymnasium.spaces.Discrete(6)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        return self._picture(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        return self._picture(), float(action == 0), self.np_random.random() < 0.02, False, {}

    def _picture(self) -> Any:
        return self.np_random.integers(256, size=(84, 84, 4), dtype=np.uint8)


def one_update(named: dict[str, Any]) -> tuple[Plan, Weights, dict[str, Trajectory]]:
    """What the first weights of a run with these settings play."""
    plan = plan_training(resolve(None, named))
    settings, weights = plan.settings, initial_weights(plan)
    job = codec.encode(Matchmaker(plan, None).assign(0, 0)[0])
    worker = RolloutWorker(settings, settings.bonus_weight > 0)
    data = codec.decode(worker.run(job, Shared(codec.encode(weights)), {}), Rollout).trajectories
    worker.close()
    return plan, weights, data


def measure(named: dict[str, Any], device: str, seconds: float) -> tuple[int, list[float]]:
    """An update's steps, and the seconds that each of three updates or more took."""
    plan, weights, data = one_update(named)
    settings = plan.settings
    learner, times = learner_from_weights(weights, settings, device=device), list[float]()
    schedule = schedule_at(settings.steps // 2, settings.steps, settings)
    while len(times) < WARM_UP + 3 or sum(times[WARM_UP:]) < seconds:
        start = time.perf_counter()
        learner.update(data, schedule)
        times.append(time.perf_counter() - start)
    return sum(own.steps for own in data.values()), times[WARM_UP:]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"of {', '.join(CASES)} (all)")
    parser.add_argument("--device", default="auto", help="auto, cpu, cuda or cuda:N")
    parser.add_argument("--seconds", type=float, default=3, help="for each case (3)")
    parser.add_argument("--scale", type=float, default=1, help="of each update's games (1)")
    parser.add_argument("--learner-threads", type=int, default=1)
    parser.add_argument("--mixed-precision", action="store_true")
    given = parser.parse_args()
    if unknown := set(given.cases) - set(CASES):
        parser.error(f"There is no case {min(unknown)}. Choose among {', '.join(CASES)}.")
    try:
        check_device(given.device)
        with connect(inline=True) as cluster:
            device, notice = choose_device(given.device, cluster)
        print(notice, platform.platform())
        print(f"{'case':<8}{'steps':>9}{'updates':>9}{'steps/s':>12}  quartiles")
        for name in given.cases or CASES:
            named = CASES[name] | {
                "games_per_shard": max(round(given.scale * CASES[name]["games_per_shard"]), 1),
                "learner_threads": given.learner_threads,
                "mixed_precision": given.mixed_precision,
            }
            steps, times = measure(named, device, given.seconds)
            low, median, high = statistics.quantiles([steps / own for own in times])
            print(f"{name:<8}{steps:>9,}{len(times):>9}{median:>12,.0f}  {low:,.0f} to {high:,.0f}")
    except InputError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
