"""Trains the kitchen, by its preset and by the general defaults, and predator-prey.

    python -m benchmarks.presets [ROW ...] [--seeds 1 2 3] [--save]

Each trains with its own pool, and plays five episodes with each test opponent. In a second test
another opponent then takes over unannounced, for five more.
"""

import argparse
from typing import Any

import sparring

from .figures import LOCAL, Table, add_save_flag, cpu_seconds, measure_row

# Named by its class, a built-in game gets the defaults of a game never seen.
KITCHEN = "sparring.envs.games.kitchen.game:Kitchen"
ROWS: dict[str, dict[str, Any]] = {
    "kitchen": {"game": "kitchen"},
    "kitchen-defaults": {"game": KITCHEN, "history_size": 5, "steps": "28M"},
    "predator-prey": {"game": "predator-prey"},
}
PASSES = 200
SWITCH = {"history_size": 10, "opponent_switch_schedule": [5, 5]}


def measure(row: str, seed: int, out: str) -> dict[str, float]:
    start = cpu_seconds()
    summary = sparring.train(seed=seed, out=out, **LOCAL, **ROWS[row])
    seconds = cpu_seconds() - start

    def by_episode(**options: Any) -> list[float]:
        result = sparring.test(out, test_pass=PASSES, **options)
        return list(result["cur_success_rate" if "kitchen" in row else "cur_reward"])

    usual = by_episode()
    return {
        "Mean": sum(usual) / len(usual),
        "First episode": usual[0],
        "Fifth": usual[-1],
        "Fifth after a switch": by_episode(**SWITCH)[-1],
        "The same, clearing": by_episode(**SWITCH, reward_drop_ratio=0.8)[-1],
        "Steps": round(summary["steps"], -6),
        "CPU seconds": seconds,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(ROWS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    add_save_flag(parser, "presets")
    args = parser.parse_args()
    if unknown := set(args.rows) - set(ROWS):
        parser.error(f"there is no row {unknown.pop()}: choose from {', '.join(ROWS)}")
    table = Table(args.save, "Game", args.seeds)
    for row in args.rows or ROWS:
        table.save(row, cells := measure_row(measure, row, args.seeds, places=2))
        print(row, cells, flush=True)


if __name__ == "__main__":
    main()
