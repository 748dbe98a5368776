"""Measures the built-in games and the twins alone, in random play with resets.

python -m benchmarks.game_speed [GAME ...] [--width 256] [--seconds 2] [--no-twin] [--save]

A game with a training pool is played against it. A step is one of a game, however many seats move.
"""

import argparse
import time

import numpy as np

from sparring.actors.workers.games import open_game
from sparring.envs.game import Game
from sparring.envs.randomness import act_at_random
from sparring.learner.config.probe import survey_game
from sparring.learner.config.resolve import resolve
from sparring.protocols.errors import InputError
from sparring.protocols.streams import draw_seeds

from .figures import Table, add_save_flag

BUILT_IN = ("kuhn", "kitchen", "predator-prey", "roshambo", "overcooked/cramped_room")
TWINS = ("CartPole", "simple_spread", "simple_speaker_listener", "simple_reference", "simple_tag")
TWINS += ("Foraging-8x8-2p-2f-coop-v3", "openspiel/leduc_poker")


def steps_per_cpu_second(game: Game, width: int, seconds: float) -> float:
    """Play a batch of `width` games at random for `seconds` of CPU time, and return its speed."""
    rng, batch, pool = np.random.default_rng(0), game.batch(width), game.pools.get("train")
    view, games = batch.view, np.arange(width)
    movers = game.spec.seats[:1] if pool else game.spec.seats
    for seat in range(len(movers), len(game.spec.seats)):
        view.scripted[seat] = True
        view.script[seat] = [game.script(pool[index % len(pool)], seat) for index in games]
    batch.begin_trial(games, draw_seeds(rng, width))
    batch.reset(games, draw_seeds(rng, width))

    def play(steps: int) -> int:
        for _ in range(steps):
            for index, seat in enumerate(movers):
                view.action[index, :, 0] = rng.integers(max(seat.action.options, 1), size=width)
            if not view.legal.all():
                act_at_random(game.spec, view, rng)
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
    parser.add_argument("games", nargs="*", default=[*BUILT_IN, *TWINS], metavar="GAME")
    parser.add_argument("--width", type=int, default=256, help="games in the batch")
    parser.add_argument("--seconds", type=float, default=2, help="CPU time for each game")
    parser.add_argument("--no-twin", action="store_true", help="take the originals")
    add_save_flag(parser, "game_speed")
    args = parser.parse_args()
    table = Table(args.save, "Game", [0])
    for name in args.games:
        try:
            game = open_game(survey_game(resolve(None, {"game": name, "twin": not args.no_twin})))
            speed = steps_per_cpu_second(game, args.width, args.seconds)
            print(f"{name:<34}{speed:>12,.0f} steps per CPU-second")
            table.save(
                name + ", the original" * args.no_twin,
                {"Steps a CPU second": float(f"{speed:.2g}")},
            )
        except InputError as error:
            print(f"{name:<34}{error}")


if __name__ == "__main__":
    main()
