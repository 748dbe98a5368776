"""Roshambo with its defaults: against all 43 bots, and against ten that training never met.

python -m benchmarks.roshambo [--out FOLDER] [--inline] [--splits all unseen]
"""

import learner
from benchmarks.harness import options, train
from learner.metrics.tables import table, with_error

MATCHES = 20  # against each bot
SPLITS = ["all", "unseen"]


def main() -> None:
    parser = options(__doc__, "roshambo")
    parser.add_argument("--splits", nargs="+", choices=SPLITS, default=SPLITS)
    arguments = parser.parse_args()
    for split in arguments.splits:
        flags = "--game", "roshambo", "--split", split, *arguments.machine
        run = train(arguments.out / split, *flags)
        test = learner.test(run["run"], test_pass=MATCHES)
        returns = zip(test["opponents"], map(round, test["reward_per_opponent"]), strict=True)
        print(table(["bot", "return"], sorted(returns, key=lambda row: row[1])))
        reward = with_error(test["reward"], test["reward_stderr"])
        print(f"{split}: {reward} after {run['command_s']:.0f} s", flush=True)


if __name__ == "__main__":
    main()
