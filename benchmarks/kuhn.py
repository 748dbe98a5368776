"""Kuhn poker with its defaults: reward on the test pool, time, speed and memory, for each seed.

python -m benchmarks.kuhn [--out FOLDER] [--seeds 1 2 3]
"""

import learner
from benchmarks.harness import options, train
from learner.maths.intervals import mean_and_error
from learner.metrics.tables import table, with_error

PASSES = 1000


def main() -> None:
    parser = options(__doc__, "kuhn")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    arguments = parser.parse_args()

    rows, rewards = [], []
    for seed in arguments.seeds:
        flags = "--game", "kuhn", "--seed", seed, *arguments.machine
        run = train(arguments.out / f"seed-{seed}", *flags)
        test = learner.test(run["run"], test_pass=PASSES)
        rewards.append(test["reward"])
        reward = with_error(test["reward"], test["reward_stderr"])
        speed, memory = round(run["steps_per_s"]), max(run["memory_mb"])
        rows.append([seed, reward, round(run["command_s"]), speed, memory])
    print(table(["seed", "reward", "seconds", "steps/s", "peak MB"], rows))
    if len(rewards) > 1:
        print(f"mean over seeds: {with_error(*mean_and_error(rewards))}")


if __name__ == "__main__":
    main()
