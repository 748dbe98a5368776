"""Matching pennies as a batched game, with biased coins as its own opponents.

sparring train --game examples/games/pennies.py:Pennies --history-size 10 --steps 100k
"""

import numpy as np

from sparring import ActionSpec, Batch, Game, GameSpec, ObservationSpec, SeatSpec


class Pennies(Game):
    def __init__(self, rounds=5):
        # A seat sees which side the other showed last, and shows one of two.
        seats = [SeatSpec(name, ObservationSpec(2), ActionSpec((2,))) for name in ("even", "odd")]
        self.spec = GameSpec("pennies", tuple(seats), max_steps=rounds, script_size=1)

    def batch(self, width, **_):
        return Tables(self.spec, width)

    @property
    def pools(self):
        return {"train": ("pennies:0.1", "pennies:0.9"), "test": ("pennies:0.2", "pennies:0.8")}

    def script(self, text, seat):
        return np.array([float(text.partition(":")[2])])  # the chance of heads


class Tables(Batch):
    def __init__(self, spec, width):
        super().__init__(spec, width)
        self.round = np.zeros(width, int)  # [B]
        self.luck = np.zeros((spec.max_steps + 1, 2, width))  # [T, S, B]

    def reset(self, games, seeds):
        self.luck[..., games] = np.random.default_rng(seeds).random(self.luck[..., games].shape)
        self.round[games] = self.obs[:, games] = 0
        self.give_turns(games)

    def step(self):
        view, games = self.view, np.flatnonzero(self.view.turn.any(0))
        tossed = view.script[:, games, 0] > self.luck[self.round[games], :, games].T
        sides = np.where(view.scripted[:, games], tossed, view.action[:, games, 0]).astype(int)
        view.action[:, games, 0], view.moved[:, games] = sides, True
        view.reward[:, games] += np.outer([1, -1], np.where(sides[0] == sides[1], 1, -1))
        self.obs[:, games] = np.eye(2)[sides[::-1]]
        self.round[games] += 1
        self.give_turns(games)

    def give_turns(self, games):
        over = self.view.over[games] = self.round[games] == self.spec.max_steps
        self.view.turn[:, games] = ~over & ~self.view.scripted[:, games]
