"""The kitchen and predator-prey on their test pools, beside the baselines.

python -m benchmarks.adaptation [--out FOLDER] [--inline] [--games GAME ...] [--parts PART ...]

Run it again to go on where it stopped.
"""

import typing
from collections.abc import Iterator
from typing import Any

import learner
from benchmarks.harness import options, train
from learner.metrics.tables import table, with_error
from learner.setup.resolve import resolve
from protocols.settings import Settings

FIGURES = {"kitchen": "success_rate", "predator-prey": "reward"}
BASELINES = typing.get_args(typing.get_args(typing.get_type_hints(Settings)["baseline"])[0])
PARTS = ("seed-1", "seed-2", "no-history", "switch", "baselines", "unseen")
PASSES = 200
STAY = 5  # episodes before the switch, and after it


def runs(game: str, parts: list[str]) -> Iterator[tuple[str, list[object]]]:
    defaults = resolve(None, {"game": game})
    full: dict[str, list[object]] = {
        "seed-1": [],
        "seed-2": ["--seed", 2],
        "no-history": ["--baseline", "no-history"],
    }
    yield from ((name, flags) for name, flags in full.items() if name in parts)
    if "baselines" in parts:
        fifth: list[object] = ["--steps", defaults.steps // 5]
        yield "fifth-ours", fifth
        for baseline in BASELINES:
            yield f"fifth-{baseline}", [*fifth, "--baseline", baseline]
    if "unseen" in parts and game == "kitchen":
        yield "unseen-recipes", ["--split", "unseen"]


def by_episode(result: dict[str, Any], figure: str) -> str:
    return " ".join(f"{value:.2f}" for value in result[f"cur_{figure}"])


def main() -> None:
    parser = options(__doc__, "adaptation")
    parser.add_argument("--games", nargs="+", choices=FIGURES, default=list(FIGURES))
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    arguments = parser.parse_args()

    for game in arguments.games:
        figure, rows = FIGURES[game], []
        common = "--game", game, *arguments.machine
        for name, flags in runs(game, arguments.parts):
            run = train(arguments.out / game / name, *common, *flags)
            result = learner.test(run["run"], test_pass=PASSES)
            score = with_error(result[figure], result[f"{figure}_stderr"])
            rows.append([name, score, by_episode(result, figure), round(run["command_s"])])
        for ratio in (None, 0.8) if "switch" in arguments.parts else ():
            result = learner.test(
                train(arguments.out / game / "seed-2", *common, "--seed", 2)["run"],
                test_pass=PASSES,
                history_size=2 * STAY,
                opponent_switch_schedule=[STAY, STAY],
                reward_drop_ratio=ratio,
            )
            score = with_error(result[figure], result[f"{figure}_stderr"])
            rows.append([f"switch, drop ratio {ratio}", score, by_episode(result, figure), ""])
        print(table([game, figure, "by episode", "seconds"], rows), flush=True)


if __name__ == "__main__":
    main()
