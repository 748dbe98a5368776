"""Measures the built-in games alone: random actions against their training pools, with resets.

python benchmarks/game_speed.py [GAME ...] [--width 256] [--seconds 2]
"""

import argparse
import time

import numpy as np

from envs.catalogue import BUILT_IN, load_game
from protocols.errors import InputError
from protocols.streams import draw_seeds


def steps_per_cpu_second(name: str, width: int, seconds: float) -> float:
    game, rng = load_game(name), np.random.default_rng(0)
    batch, pool = game.batch(width), game.pools["train"]
    view, games = batch.view, np.arange(width)
    for seat in range(1, len(game.spec.seats)):
        view.scripted[seat] = True
        view.script[seat] = [game.script(pool[index % len(pool)], seat) for index in games]
    batch.begin_trial(games, draw_seeds(rng, width))
    batch.reset(games, draw_seeds(rng, width))

    def play(steps: int) -> int:
        for _ in range(steps):
            view.action[0, :, 0] = rng.integers(max(view.legal.shape[2], 1), size=width)
            batch.step()
            if len(ended := np.flatnonzero(view.over)):
                batch.reset(ended, draw_seeds(rng, len(ended)))
        return steps * width

    # Rounds are whole episodes, since a bot may slow down as a match goes on. The first compiles.
    round_steps = game.spec.max_steps or 1
    play(round_steps)
    steps, start = 0, time.process_time()
    while (spent := time.process_time() - start) < seconds:
        steps += play(round_steps)
    return steps / spent


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("games", nargs="*", default=list(BUILT_IN), metavar="GAME")
    parser.add_argument("--width", type=int, default=256, help="games in the batch")
    parser.add_argument("--seconds", type=float, default=2, help="CPU time for each game")
    args = parser.parse_args()
    for name in args.games:
        try:
            speed = steps_per_cpu_second(name, args.width, args.seconds)
            print(f"{name:<14}{speed:>12,.0f} steps per CPU-second")
        except InputError as error:
            print(f"{name:<14}{error}")


if __name__ == "__main__":
    main()
