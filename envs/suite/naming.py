"""A private convention: each speaker has its own word for each of six objects.

The speaker names an object, the listener points at one, and both see which was meant.
"""

from collections.abc import Sequence

import numpy as np

from sparring.envs.game import Chances
from sparring.envs.suite.episode import NO_MOVE, Episode, look_up, one_hot, to_choice
from sparring.envs.suite.game import SuiteGame
from sparring.envs.suite.reference_scores import (
    Outcome,
    ReferenceScores,
    bayes_optimal_return,
    best_expected_reward,
)
from sparring.protocols.arrays import Array, Doubles, Ints
from sparring.protocols.specs import ActionSpec

OBJECTS = 6


class Naming(SuiteGame):
    """A listener learns a speaker's private word for each of six objects."""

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

    def rewards(self, episode: Episode) -> Sequence[Array]:
        return [episode.last[0] == _meant(episode)] * 2

    def compute_reference_scores(self, pool: Doubles) -> ReferenceScores:
        def outcomes(belief: tuple[int, int]) -> list[list[Outcome]]:
            left, unknown = belief  # the episodes left, and the words not yet heard
            old = Outcome(1 - unknown / OBJECTS, 1, (left - 1, unknown))
            if not unknown:
                return [[old]] if left else []
            new = Outcome(unknown / OBJECTS, 1 / unknown, (left - 1, unknown - 1))
            return [[old, new]] if left else []

        joint = one_hot(pool, OBJECTS).mean(0).T / OBJECTS  # [word, object]
        total = bayes_optimal_return((self.trial_length, OBJECTS), outcomes)
        blind = best_expected_reward(joint, np.eye(OBJECTS))
        return ReferenceScores(blind, total / self.trial_length)


def _meant(episode: Episode) -> Ints:
    """Return the object [B] that the speaker has to name."""
    return to_choice(episode.episode_uniforms(1)[0], OBJECTS)
