"""A private convention: each speaker has its own word for each of six objects.

The speaker names an object, the listener points at one, and both see which was meant.
"""

from collections.abc import Sequence

import numpy as np

from envs.game import Chances
from envs.suite.episode import NO_MOVE, Episode, look_up, one_hot, pick
from envs.suite.game import SuiteGame
from envs.suite.marks import Marks, Outcome, best_guess, planned_return
from protocols.arrays import Array, Doubles, Ints
from protocols.specs import ActionSpec

OBJECTS = 6


class Naming(SuiteGame):
    seats = "listener", "speaker"
    actions = (ActionSpec((OBJECTS,)),) * 2
    turns = ((1,), (0,))
    trial_length = 16
    observation_range = (0, 1)
    traits = (range(OBJECTS),) * OBJECTS  # the word for each object
    distinct = OBJECTS
    train_pool_size = 40

    def observe(self, episode: Episode, seat: int) -> Sequence[Array]:
        shown = np.where((seat == 1) | (episode.round > 0), _meant(episode), NO_MOVE)
        return one_hot(episode.last[1], OBJECTS), one_hot(shown, OBJECTS)

    def opponent(self, episode: Episode, seat: int, traits: Doubles) -> Array:
        return look_up(traits, _meant(episode))

    def script_policy(self, text: str, seat: int) -> Chances:
        words = one_hot(self.script(text, seat), OBJECTS)
        return lambda obs: obs[:, OBJECTS:] @ words.astype(float)

    def pay(self, episode: Episode) -> Sequence[Array]:
        return [episode.last[0] == _meant(episode)] * 2

    def solve(self, pool: Doubles) -> Marks:
        def choices(belief: tuple[int, int]) -> list[list[Outcome]]:
            left, unknown = belief
            old = Outcome(1 - unknown / OBJECTS, 1, (left - 1, unknown))
            if not unknown:
                return [[old]] if left else []
            new = Outcome(unknown / OBJECTS, 1 / unknown, (left - 1, unknown - 1))
            return [[old, new]] if left else []

        joint = one_hot(pool, OBJECTS).mean(0).T / OBJECTS  # [word, object]
        total = planned_return((self.trial_length, OBJECTS), choices)
        return Marks(best_guess(joint, np.eye(OBJECTS)), total / self.trial_length)


def _meant(episode: Episode) -> Ints:
    return pick(episode.dealt(1)[0], OBJECTS)
