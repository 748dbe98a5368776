"""A moment of a trial, and the words for it that every display shares."""

from dataclasses import dataclass

import numpy as np

from protocols.arrays import Bytes, Floats

SHOWN_CLASSES = 7


@dataclass(frozen=True)
class Belief:
    """Which training opponent the agent takes one of the other seats for."""

    seat: str
    names: list[str]  # [K]
    chances: Floats  # [K]
    truth: int | None  # None for a stranger

    @property
    def heading(self) -> str:
        return f"belief about {self.seat}{', a stranger' * (self.truth is None)}"

    def likeliest(self, count: int = SHOWN_CLASSES) -> list[tuple[str, float, bool]]:
        """Names, chances and whether each is the truth, which takes the last place if need be."""
        order = np.argsort(-self.chances, kind="stable")[:count].tolist()
        if self.truth is not None and self.truth not in order and count > 1:
            order[-1] = self.truth
        return [(self.names[k], float(self.chances[k]), k == self.truth) for k in order]


@dataclass(frozen=True)
class Moment:
    """The game after a turn, or at an episode's start. The belief is that which chose the move."""

    episode: int  # from 0
    step: int  # turns so far in the episode
    moves: dict[str, str]  # by seat, in this turn
    reward: float  # the agent's, so far in the episode
    total: float  # and in the trial
    over: bool
    beliefs: list[Belief]
    has_bonus: bool  # whether training paid one
    bonus: float | None  # of the agent's latest step, before its weight; None against a stranger
    observation: str  # the agent's latest
    picture: Bytes | None  # [height, width, 3]

    @property
    def place(self) -> str:
        step = f"step {self.step}" if self.step else "start"
        return f"episode {self.episode + 1}, {step}{', over' * self.over}"

    @property
    def play(self) -> str:
        return ", ".join(f"{seat}: {move}" for seat, move in self.moves.items())

    @property
    def score(self) -> str:
        return f"return {self.reward:+.4g}, trial {self.total:+.4g}"

    @property
    def bonus_text(self) -> str:
        if not self.beliefs:
            return "no belief about opponents"
        if not self.has_bonus:
            return ""
        return "no bonus against a stranger" if self.bonus is None else f"bonus {self.bonus:.3f}"
