"""Trains in the iterated prisoner's dilemma, and tests with the strategies of Axelrod's library.

    python -m benchmarks.tournament [ROW ...] [--seeds 1 2 3] [--steps 1M] [--save]

It needs `pip install axelrod==4.14.0`. A fixed shuffle gives a third of the library's quick
strategies to training, and holds the rest out. The figure is a turn's payoff with those held out.
"""

import argparse
import random
import sys
import tempfile
from contextlib import redirect_stdout
from functools import partial

import axelrod
import numpy as np
from gymnasium.spaces import Box, Discrete
from pettingzoo import ParallelEnv

import sparring

from .figures import LOCAL, Table, add_save_flag, cpu_seconds, over_seeds

TURNS, MATCHES, PASSES = 50, 2, 5
PAYOFFS = np.array([[3.0, 0.0], [5.0, 1.0]])  # by the own move and the other's; 0 cooperates
ACTIONS = [axelrod.Action.C, axelrod.Action.D]
LIBRARY = {strategy.__name__: strategy for strategy in axelrod.short_run_time_strategies}


class Dilemma(ParallelEnv):
    """A seat sees one-hots of its last move and the other's, and the part of the match played."""

    def __init__(self):
        self.possible_agents = ["row", "column"]

    def observation_space(self, agent):
        return Box(0, 1, (5,))

    def action_space(self, agent):
        return Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents, self.played = list(self.possible_agents), 0
        return {a: np.zeros(5, np.float32) for a in self.agents}, {a: {} for a in self.agents}

    def step(self, actions):
        self.played += 1
        row, column = int(actions["row"]), int(actions["column"])
        moves = {"row": (row, column), "column": (column, row)}
        seen = {a: np.zeros(5, np.float32) for a in moves}
        for agent, (own, other) in moves.items():
            seen[agent][[own, 2 + other, 4]] = 1, 1, self.played / TURNS
        if self.played == TURNS:
            self.agents = []
        rewards = {agent: PAYOFFS[pair] for agent, pair in moves.items()}
        ended = dict.fromkeys(moves, not self.agents)
        return seen, rewards, ended, dict.fromkeys(moves, False), {a: {} for a in moves}


class Entrant:
    """A strategy of the library. As in a tournament, it forgets all between matches."""

    def __init__(self, rng, name):
        self.rng, self.name = rng, name

    def reset(self):
        self.player, self.rival = LIBRARY[self.name](), axelrod.Player()
        self.player.set_match_attributes(length=TURNS, game=axelrod.DefaultGame, noise=0)
        self.player.set_seed(int(self.rng.integers(2**31)))

    def act(self, observation):
        if observation.any():
            own, other = (ACTIONS[pair.argmax()] for pair in observation[:4].reshape(2, 2))
            self.player.update_history(own, other)
            self.rival.update_history(other, own)
        return ACTIONS.index(self.player.strategy(self.rival))


def split() -> tuple[list[partial], list[partial]]:
    """Return the entrants for training, and those held out."""
    names = sorted(LIBRARY)
    random.Random(0).shuffle(names)
    entrants = [partial(Entrant, name=name) for name in names]
    return entrants[: len(names) // 3], entrants[len(names) // 3 :]


def main() -> None:
    training, held_out = split()
    pools = {"generated": ["generated"], "with-training": ["generated", *training]}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(pools))
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    parser.add_argument("--steps", default="1M")
    add_save_flag(parser, "tournament")
    args = parser.parse_args()
    table = Table(args.save, "Partners", args.seeds)
    settings = {"game": Dilemma, "history_size": MATCHES, "steps": args.steps, **LOCAL}
    for row in args.rows or pools:
        payoffs, seconds = [], 0.0
        for seed in args.seeds:
            with tempfile.TemporaryDirectory() as folder, redirect_stdout(sys.stderr):
                start, out = cpu_seconds(), f"{folder}/run"
                sparring.train(opponents=pools[row], seed=seed, out=out, **settings)
                seconds += cpu_seconds() - start
                result = sparring.test(out, opponents=held_out, seat="row", test_pass=PASSES)
            payoffs.append(result["reward"] / TURNS)
        cells = {"Payoff": over_seeds(payoffs), "CPU seconds": round(seconds / len(payoffs))}
        table.save(row, cells)
        print(row, cells, flush=True)


if __name__ == "__main__":
    main()
