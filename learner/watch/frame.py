"""One frame of a watched trial, and the captions that the terminal and the GIF share."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sparring.protocols.arrays import Bytes, Floats

MAX_GUESSES = 7


class Guess(NamedTuple):
    """A training opponent, and the probability that the agent gives it."""

    name: str
    probability: float
    is_true: bool


@dataclass(frozen=True)
class Belief:
    """The agent's probabilities for which of its K training opponents is in one other seat."""

    seat: str
    names: list[str]  # [K]
    probabilities: Floats  # [K]
    true_index: int | None  # None if the opponent is a stranger

    @property
    def heading(self) -> str:
        return f"belief about {self.seat}" + (", a stranger" if self.true_index is None else "")

    def top_guesses(self, count: int = MAX_GUESSES) -> list[Guess]:
        """Return the likeliest opponents. If the true one is not among them, it comes last."""
        order = np.argsort(-self.probabilities, kind="stable")[:count].tolist()
        if self.true_index is not None and self.true_index not in order and count > 1:
            order[-1] = self.true_index
        return [
            Guess(self.names[k], float(self.probabilities[k]), k == self.true_index) for k in order
        ]


@dataclass(frozen=True)
class Frame:
    """The game at an episode's start, or after a turn."""

    episode: int  # from 0
    step: int  # turns so far in the episode
    actions: dict[str, str]  # of this turn, by seat
    episode_return: float  # the agent's, so far
    trial_return: float  # the same, with the earlier episodes
    done: bool  # The episode has ended.
    beliefs: list[Belief]  # those with which the agent chose its latest action
    has_bonus: bool  # Training used an identification bonus.
    bonus: float | None  # of the agent's latest step, before its weight; None against a stranger
    observation: str  # the agent's latest
    image: Bytes | None  # [height, width, 3]

    @property
    def new_bonus(self) -> float | None:
        """The bonus to add to a chart. An episode's start has none, as no step was taken."""
        return self.bonus if self.step else None

    @property
    def step_text(self) -> str:
        step = f"step {self.step}" if self.step else "start"
        return f"episode {self.episode + 1}, {step}" + (", over" if self.done else "")

    @property
    def actions_text(self) -> str:
        return ", ".join(f"{seat}: {action}" for seat, action in self.actions.items())

    @property
    def return_text(self) -> str:
        return f"return {self.episode_return:+.4g}, trial {self.trial_return:+.4g}"

    @property
    def bonus_text(self) -> str:
        if not self.beliefs:
            return "no belief about opponents"
        if not self.has_bonus:
            return ""
        return "no bonus against a stranger" if self.bonus is None else f"bonus {self.bonus:.3f}"
