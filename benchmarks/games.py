"""What games.yaml cannot say of the games in examples/: yardsticks, legal play, and memory.

python -m benchmarks.games [--out FOLDER] [--inline] [NAME ...]

Without names, all the games of games.yaml. The long ones only run when they are named.
"""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pettingzoo

import sparring
from benchmarks import yardsticks
from benchmarks.harness import EXAMPLES, options, train
from sparring.learner.evaluation.intervals import mean_and_stderr
from sparring.learner.metrics.text import format_with_error
from sparring.learner.storage.run_folder import read_metrics

FILE = Path(__file__).with_suffix(".yaml")
TEST_SEED = 1000  # Not the training's.


def simple_spread(_: Path) -> str:
    rng = np.random.default_rng(0)
    random, scripted = (
        format_with_error(*mean_and_stderr(yardsticks.spread_returns(play, 1000)))
        for play in (lambda *_: int(rng.integers(5)), yardsticks.go_to_own_landmark)
    )
    return f"random {random}; scripted {scripted}"


def board_game(name: str, run: Path, games: int = 2000) -> str:
    """In PettingZoo's own loop, with its own checks."""
    env, agent = pettingzoo.make("aec", name), sparring.load_agent(run, greedy=True)
    rng, wins, illegal = np.random.default_rng(TEST_SEED), [], 0
    for seed in range(games):
        env.reset(seed=seed)
        for seat in env.agent_iter():
            seen, reward, terminated, truncated, info = env.last()
            legal, over = np.flatnonzero(seen["action_mask"]), terminated or truncated
            if seat != agent.seat:
                env.step(None if over else rng.choice(legal))
                continue
            action = agent.act(seen, reward, terminated, truncated, info)
            wins += [reward > 0] * over
            illegal += not over and action not in legal
            env.step(action)
    return f"wins {format_with_error(*mean_and_stderr(wins))}; {illegal} illegal moves"


def both_learning(run: Path) -> str:
    rewards = [row["seat_rewards"][0] for row in read_metrics(run) if "seat_rewards" in row]
    return f"player_0 averages {np.mean(rewards):+.3f} a match over training"


def endurance(run: Path) -> str:
    rows = [row for row in read_metrics(run) if row["kind"] == "update"]
    figures = [value for row in rows for own in row["policies"].values() for value in own.values()]
    rewards = [row["reward"] for row in rows if "reward" in row]
    memory = json.loads((run / "benchmark.json").read_text())["memory_mb"]
    thirds = [round(float(np.median(part))) for part in np.array_split(memory, 3)]
    ends = [f"{np.mean(part):.2f}" for part in np.array_split(rewards, 3) if len(part)]
    return (
        f"all losses finite: {None not in figures}; MB by third of the run {thirds}; "
        f"{rows[-1]['episodes']} episodes, reward by third {', '.join(ends) or 'unknown'}"
    )


REMARKS: dict[str, Callable[[Path], str]] = {
    "leduc": lambda _: f"best response {yardsticks.leduc_best_response():.4f}",
    "simple_spread": simple_spread,
    "speaker_listener": lambda _: f"a deaf listener at best {yardsticks.deaf_listener_bound():.2f}",
    "tictactoe": partial(board_game, "classic/tictactoe-v3"),
    "connect_four": partial(board_game, "classic/connect_four-v3"),
    "rps": both_learning,
}
LONG = ("pong", "knights_archers_zombies", "traffic")


def main() -> None:
    parser = options(__doc__, "games")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"or {', '.join(LONG)}")
    arguments = parser.parse_args()
    short = [name for name in arguments.names if name not in LONG]
    if short or not arguments.names:
        at_once = 0 if arguments.machine else None
        for run in sparring.experiment(FILE, out=arguments.out, games=short, actors=at_once)[
            "runs"
        ]:
            name, cost = run["game"], f"{run['steps']:,} steps in {run['wall_s']:.0f} s"
            remark = f"; {REMARKS[name](Path(run['run']))}" if name in REMARKS else ""
            print(
                f"{name}: {format_with_error(run['value'], run['stderr'])}{remark} ({cost})",
                flush=True,
            )
    for name in (name for name in arguments.names if name in LONG):
        summary = train(arguments.out / name, EXAMPLES / f"{name}.yaml", *arguments.machine)
        cost = f"{summary['steps']:,} steps in {summary['command_s']:.0f} s"
        print(f"{name}: {endurance(arguments.out / name)} ({cost})", flush=True)


if __name__ == "__main__":
    main()
