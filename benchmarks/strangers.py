"""The team's return for each pair of a game's scripted strangers, and for each with a random mover.

python -m benchmarks.strangers [GAME ...] [--episodes 200] [--no-twin]

A row's convention has the first seat, and a column's all the others.
"""

import argparse
from itertools import product

import numpy as np

from sparring.actors.workers.games import open_game
from sparring.envs.game import Game
from sparring.envs.games.base import STRANGER_POOL
from sparring.envs.games.overcooked import LAYOUTS
from sparring.envs.games.overcooked.game import Overcooked
from sparring.learner.config.resolve import resolve
from sparring.protocols.streams import draw_seeds

from .figures import Table, add_save_flag

GAMES = ("Foraging-8x8-2p-2f-coop-v3", *(f"overcooked/{name}" for name in LAYOUTS))


def returns(game: Game, pairs: list[tuple[str, str]], episodes: int, seed: int = 0) -> np.ndarray:
    """[S, pairs, episodes] of SPECs in the first seat and the others. All meet the same starts."""
    batch = game.batch(len(pairs) * episodes)
    view, seeds = batch.view, draw_seeds(np.random.default_rng(seed), episodes)
    view.scripted[:] = True
    for seat in range(len(game.spec.seats)):
        view.script[seat] = np.repeat([game.script(p[seat > 0], seat) for p in pairs], episodes, 0)
    batch.reset(np.arange(len(view.over)), np.tile(seeds, len(pairs)))
    while not view.over.all():
        view.turn[0] = ~view.over  # A game steps only while some seat has a turn.
        batch.step()
    return view.reward.reshape(-1, len(pairs), episodes)


def cross_play(game: Game, episodes: int) -> np.ndarray:
    """[strangers + 1, strangers, episodes]. The last row moves at random."""
    pool = game.pools[STRANGER_POOL]
    by_seat = returns(game, list(product([*pool, f"{pool[0]},1"], pool)), episodes)
    # Foraging splits the team's reward, where Overcooked pays it to each.
    team = by_seat[0] if isinstance(game, Overcooked) else by_seat.sum(0)
    return team.reshape(-1, len(pool), episodes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("games", nargs="*", default=GAMES, metavar="GAME")
    parser.add_argument("--episodes", type=int, default=200, help="for each pair")
    parser.add_argument("--no-twin", action="store_true", help="take foraging's original")
    add_save_flag(parser, "strangers")
    args = parser.parse_args()
    stored = Table(args.save, "Game", [0])
    for name in args.games:
        game = open_game(resolve(None, {"game": name, "twin": not args.no_twin}))
        names = [text.partition(":")[2] for text in game.pools[STRANGER_POOL]]
        table = cross_play(game, args.episodes)
        error = table.std(2, ddof=1).max() / np.sqrt(args.episodes)
        print(f"\n{name}, with standard errors of at most {error:.2g}")
        print(" " * 14 + "".join(f"{column[:9]:>10}" for column in names))
        for who, row in zip([*names, "random"], table.mean(2), strict=True):
            print(f"{who:<14}" + "".join(f"{value:>10.3g}" for value in row))
        means = table.mean(2)
        partners = {
            "The stranger that suits each best": means[:-1].max(0).mean(),
            "Any stranger": means[:-1].mean(),
            "A random mover": means[-1].mean(),
        }
        stored.save(name, {"Strangers": len(names), **partners})


if __name__ == "__main__":
    main()
