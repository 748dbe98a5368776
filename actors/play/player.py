"""What the play loop asks of whoever fills a seat.

A slot is one seat of one game: seat · B + game. A player takes all its slots' turns at once.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping

import numpy as np

from actors.play.world import World
from actors.policy.distribution import Distribution
from envs.game import View
from protocols.arrays import Array, Doubles, Ints
from protocols.specs import SeatSpec


class Slots:
    """A view's buffers by slot, and what the loop knows of each slot's opponents."""

    def __init__(self, view: View) -> None:
        self.view = view
        seats, self.width = view.turn.shape
        self.count = seats * self.width
        self.reward = view.reward.reshape(self.count)
        self.truncated = view.truncated.reshape(self.count)
        self.moved = view.moved.reshape(self.count)
        self.legal = view.legal.reshape(self.count, view.legal.shape[2])
        self.action = view.action.reshape(self.count, view.action.shape[2])
        self.log_prob = np.zeros(self.count, np.float32)  # of `action`; NaN if nobody knows it
        self.others = np.zeros((self.count, seats - 1), np.int64)  # [slots, J] their slots
        self.rows = view.rows.reshape(self.count, -1)  # the observations' bytes
        self.tick = 0
        self.world: World | None = None  # if a learner's critic needs it
        self.labels = np.full(self.count, -1, np.int16)  # the class of each slot's occupant

    def obs(self, seat: SeatSpec) -> Array:
        """[slots, O]"""
        return self.view.obs(seat.observation).reshape(self.count, seat.observation.size)


class Player(ABC):
    watches = False  # whether it needs `watch`

    def sit(self, slots: Ints) -> None:  # noqa: B027
        """Begin a trial in these slots, with no memory."""

    @abstractmethod
    def act(self, slots: Ints, rng: np.random.Generator) -> None:
        """Write these slots' actions and their log-probabilities."""

    def watch(self) -> None:  # noqa: B027
        """Note what the other seats have just played."""

    def finish(self, slots: Ints, scores: Doubles) -> None:  # noqa: B027
        """These slots' episodes are over, and went as well as `scores` [N] say."""

    def state(self, slots: Ints) -> dict[str, Array] | None:
        """A copy of all that it remembers of its `slots`, or None if that cannot be had."""
        return None

    def load(self, slots: Ints, state: Mapping[str, Array]) -> None:  # noqa: B027
        """Into a new player."""


class RandomPlayer(Player):
    """Uniform over the legal choices, and between the bounds of the reals."""

    def __init__(self, table: Slots, seat: SeatSpec) -> None:
        self.table, self.spec = table, seat.action

    def state(self, slots: Ints) -> dict[str, Array]:
        return {}

    def act(self, slots: Ints, rng: np.random.Generator) -> None:
        spec, table = self.spec, self.table
        legal = table.legal[slots, : spec.options]
        choices = type(spec)(spec.choices)
        uniform = Distribution(choices, np.zeros(legal.shape, np.float32), None, legal)
        action = uniform.sample(rng)
        table.action[slots, : choices.size] = action
        table.action[slots, choices.size : spec.size] = rng.uniform(-1, 1, (len(slots), spec.reals))
        log_prob = uniform.log_prob(action) if spec.choices else 0
        table.log_prob[slots] = log_prob - spec.reals * np.log(2)
