"""A threshold that shows only as yes or no: a proposer offers some coins from a pot.

The responder accepts any offer of at least its own share of the pot. If it refuses, neither gets
anything. The pot differs from one episode to the next, and both see it.
"""

from collections.abc import Sequence

import numpy as np

from sparring.envs.game import Chances
from sparring.envs.suite.episode import Episode, one_hot, to_choice
from sparring.envs.suite.game import SuiteGame
from sparring.envs.suite.reference_scores import Outcome, ReferenceScores, bayes_optimal_return
from sparring.protocols.arrays import Array, Doubles, Ints
from sparring.protocols.specs import ActionSpec

POTS, OFFERS = range(10, 21, 2), range(11)
HALF = 0.5  # No responder asks for more.
UNSEEN = 0  # the pot, before an episode begins


class Ultimatum(SuiteGame):
    """A proposer looks for the smallest share of the pot that a responder accepts."""

    seats = "proposer", "responder"
    actions = ActionSpec((len(OFFERS),)), ActionSpec((2,))
    turns = ((0,), (1,))
    trial_length = 12
    traits = ((0, HALF),)  # the least share that it accepts
    train_pool_size = 40

    def observe(self, episode: Episode, seat: int) -> Sequence[Array]:
        offer, answer = episode.last
        return _pot(episode), offer.clip(0), one_hot(answer, 2)

    def opponent(self, episode: Episode, seat: int, traits: Doubles) -> Array:
        return np.asarray(episode.last[0] / _pot(episode) >= traits[:, 0])

    def script_policy(self, text: str, seat: int) -> Chances:
        [least] = self.script(text, seat)
        return lambda obs: one_hot(obs[:, 1] / obs[:, 0].astype(float) >= least, 2).astype(float)

    def rewards(self, episode: Episode) -> Sequence[Array]:
        offer, accepted = episode.last
        return accepted * (_pot(episode) - offer), accepted * offer

    def compute_reference_scores(self, pool: Doubles) -> ReferenceScores:
        accepted = np.array([[o / pot >= pool[:, 0] for o in OFFERS] for pot in POTS], float)
        blind = (accepted.mean(2) * np.subtract.outer(POTS, OFFERS)).max(1).mean()
        answers = dict(zip(POTS, np.stack([1 - accepted, accepted], 2), strict=True))

        def outcomes(belief: tuple[int, float, float, int]) -> list[list[Outcome]]:
            """List each offer's outcomes, given that the threshold is in (`low`, `high`]."""
            left, low, high, pot = belief
            if pot == UNSEEN:
                deals = [Outcome(1 / len(POTS), 0, (left, low, high, each)) for each in POTS]
                return [deals] if left else []
            actions = []
            # Skip offers that are sure to be refused, and those above one that is sure to be taken.
            for offer in OFFERS:
                share = offer / pot
                if share >= high:
                    actions.append([Outcome(1, pot - offer, (left - 1, low, high, UNSEEN))])
                    break
                if share > low:
                    chance, (no, yes) = (share - low) / (high - low), answers[pot][offer]
                    taken = Outcome(chance, pot - offer, (left - 1, low, share, UNSEEN), yes)
                    refused = Outcome(1 - chance, 0, (left - 1, share, high, UNSEEN), no)
                    actions.append([taken, refused])
            return actions

        total = bayes_optimal_return((self.trial_length, 0, HALF, UNSEEN), outcomes)
        return ReferenceScores(float(blind), total / self.trial_length)


def _pot(episode: Episode) -> Ints:
    return np.array(POTS)[to_choice(episode.episode_uniforms(1)[0], len(POTS))]
