"""One player begins each episode, and another finishes it."""

import numpy as np

from actors.play.player import Player, Slots
from protocols.arrays import Doubles, Ints


class Handover(Player):
    """`first` makes from 1 to `most` steps, drawn evenly on a log scale."""

    def __init__(self, table: Slots, first: Player, second: Player, most: int) -> None:
        self.first, self.second, self.most = first, second, most
        self.left = np.full(table.count, -1)  # steps of `first`, or -1 before they are drawn

    def sit(self, slots: Ints) -> None:
        self.left[slots] = -1
        self.first.sit(slots)
        self.second.sit(slots)

    def act(self, slots: Ints, rng: np.random.Generator) -> None:
        starting = slots[self.left[slots] < 0]
        self.left[starting] = (self.most + 1) ** rng.random(len(starting))
        early = self.left[slots] > 0
        self.left[slots] -= early
        for player, own in ((self.first, slots[early]), (self.second, slots[~early])):
            if len(own):
                player.act(own, rng)

    def finish(self, slots: Ints, scores: Doubles) -> None:
        self.left[slots] = -1
        self.first.finish(slots, scores)
        self.second.finish(slots, scores)
