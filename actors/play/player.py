"""The interface between the play loop and whoever fills a seat, and the random player."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

import numpy as np

from sparring.actors.play.slots import SlotBuffers
from sparring.actors.policy.distribution import Distribution
from sparring.protocols.arrays import Array, Doubles, Ints
from sparring.protocols.specs import SeatSpec


class Player(ABC):
    """Plays some slots (seats of games), and takes the turns of all of them in one call."""

    observes_others = False  # whether the loop must call `observe_others` after each step

    def begin_job(self) -> None:  # noqa: B027
        """Prepare for an assignment, or a batch of trials."""

    def reset(self, slots: Ints) -> None:  # noqa: B027
        """Begin a trial in these slots, with no memory of earlier play."""

    @abstractmethod
    def act(self, slots: Ints, rng: np.random.Generator) -> None:
        """Write these slots' actions and their log-probabilities to the buffers."""

    def observe_others(self) -> None:  # noqa: B027
        """Take note of the actions that the other seats have just played."""

    def finish(self, slots: Ints, scores: Doubles) -> None:  # noqa: B027
        """End these slots' episodes. `scores` [N] say how well each went."""

    def state(self, slots: Ints) -> dict[str, Array] | None:
        """Return a copy of its memory of `slots`, or None if it cannot be copied."""
        return None

    def load(self, slots: Ints, state: Mapping[str, Array]) -> None:  # noqa: B027
        """Restore into a new player what `state` returned."""


class RandomPlayer(Player):
    """Picks uniformly among the legal discrete actions, and within the continuous bounds."""

    def __init__(self, buffers: SlotBuffers, seat: SeatSpec) -> None:
        self.buffers, self.spec = buffers, seat.action

    def state(self, slots: Ints) -> dict[str, Array]:
        return {}

    def act(self, slots: Ints, rng: np.random.Generator) -> None:
        spec, buffers = self.spec, self.buffers
        legal = buffers.legal[slots, : spec.options]
        choices = type(spec)(spec.choices)
        uniform = Distribution(choices, np.zeros(legal.shape, np.float32), None, legal)
        action = uniform.sample(rng)
        buffers.action[slots, : choices.size] = action
        buffers.action[slots, choices.size : spec.size] = rng.uniform(
            -1, 1, (len(slots), spec.reals)
        )
        log_prob = uniform.log_prob(action) if spec.choices else 0
        buffers.log_prob[slots] = log_prob - spec.reals * np.log(2)
