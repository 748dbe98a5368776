"""Plain reinforcement learning from few steps, with no setting but --steps and --algo.

python -m benchmarks.plain [--out FOLDER] [--inline] [--seeds 1 2 3] [NAME ...]
"""

import learner
from benchmarks.harness import options, train
from learner.maths.intervals import mean_and_error
from learner.metrics.tables import with_error

WORK = {
    "cartpole": "--game CartPole-v1 --steps 100k",
    "pendulum": "--game Pendulum-v1 --steps 300k",
    "lunar-lander": "--game LunarLander-v3 --steps 1M",
    **{algo: f"--game CartPole-v1 --steps 1M --algo {algo}" for algo in ("impala", "ppo", "a2c")},
}
PASSES = 50


def main() -> None:
    parser = options(__doc__, "plain")
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(WORK))
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    arguments = parser.parse_args()
    for name in arguments.names or WORK:
        rewards = []
        for seed in arguments.seeds:
            flags = *WORK[name].split(), "--seed", seed, *arguments.machine
            run = train(arguments.out / f"{name}-{seed}", *flags)
            rewards.append(learner.test(run["run"], test_pass=PASSES)["reward"])
        each = ", ".join(f"{reward:.1f}" for reward in rewards)
        print(f"{name}: {with_error(*mean_and_error(rewards))} ({each})", flush=True)


if __name__ == "__main__":
    main()
