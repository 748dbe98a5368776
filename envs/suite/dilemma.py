"""An opponent that reacts: five rounds of the prisoner's dilemma.

The opponent opens by cooperating. Then it cooperates with one chance after the agent has
cooperated, and with another after it has defected. Some repay kindness, and some can be exploited.
"""

from collections.abc import Sequence

import numpy as np

from sparring.envs.suite.episode import NO_MOVE, Episode, look_up, one_hot
from sparring.envs.suite.game import SuiteGame
from sparring.envs.suite.reference_scores import Outcome, ReferenceScores, bayes_optimal_return
from sparring.protocols.arrays import Array, Doubles
from sparring.protocols.specs import ActionSpec

COOPERATE, DEFECT = range(2)
PAYOFF = ((3, 0), (4, 1))  # [own move][the other's]
PRIOR = ((1.0, 0.5), (0.5, 1.0))  # [the agent's last move] the Beta prior of the opponent's chance

Counts = tuple[int, ...]  # of the answers, at 2 * the agent's move + the answer


class Dilemma(SuiteGame):
    """The iterated prisoner's dilemma against an opponent that reacts to the last move."""

    seats = "player_0", "player_1"
    actions = (ActionSpec((2,)),) * 2
    rounds = 5
    trial_length = 8
    action_names = ("cooperate", "defect")
    observation_range = (0, 1)
    traits = ((0, 1), (0, 1))  # the chance that it cooperates after each of the agent's moves
    train_pool_size = 50

    def sample_traits(self, rng: np.random.RandomState, count: int) -> Doubles:
        return np.column_stack([rng.beta(*law, count) for law in PRIOR])

    def observe(self, episode: Episode, seat: int) -> Sequence[Array]:
        own, other = one_hot(episode.last[[seat, 1 - seat]], 2)
        return own, other, episode.round / self.rounds

    def opponent(self, episode: Episode, seat: int, traits: Doubles) -> Array:
        chance = np.where(episode.round == 0, 1, look_up(traits, episode.last[0]))
        return np.where(episode.round_uniforms(1, seat)[0] < chance, COOPERATE, DEFECT)

    def rewards(self, episode: Episode) -> Sequence[Array]:
        return list(np.array(PAYOFF)[episode.last, episode.last[::-1]])

    def compute_reference_scores(self, pool: Doubles) -> ReferenceScores:
        answers = np.stack([pool.T, 1 - pool.T], 1)  # [the agent's last move, answer, N]
        return ReferenceScores(self._blind(answers), self._bayesian(answers) / self.trial_length)

    def _blind(self, answers: Doubles) -> float:
        """Return the best return without history, by trying every deterministic policy.

        No observation occurs twice in an episode, so no policy gains by randomising.
        """
        rules = one_hot(np.indices((2,) * 4).reshape(4, -1).T.reshape(-1, 2, 2), 2)
        # Each policy so far has a row: the chances [own move, other's, N] of the latest round.
        reach = np.zeros((2, 2, 2, answers.shape[-1]))
        reach[[0, 1], [0, 1], COOPERATE] = 1
        total = np.array(PAYOFF, float)[:, COOPERATE]
        for played in range(1, self.rounds):
            if played == self.rounds - 1:
                rules = rules[-1:]  # Nothing is left to lose by defecting.
            reach = np.einsum("pabn,rabc,adn->prcdn", reach, rules, answers, optimize=True)
            total = (total[:, None] + (reach.mean(-1) * PAYOFF).sum((2, 3))).ravel()
            reach = reach.reshape(-1, *reach.shape[2:])
        return float(total.max())

    def _bayesian(self, answers: Doubles) -> float:
        """Return the Bayes-optimal total over a trial. The belief counts the opponent's answers."""

        def outcomes(belief: tuple[int, int, Counts]) -> list[list[Outcome]]:
            step, last, counts = belief
            if step == self.rounds * self.trial_length:
                return []
            if last == NO_MOVE:
                return [[Outcome(1, PAYOFF[m][COOPERATE], (step + 1, m, counts))] for m in (0, 1)]
            weights = [PRIOR[last][answer] + counts[2 * last + answer] for answer in (0, 1)]

            def outcome(move: int, answer: int) -> Outcome:
                place = 2 * last + answer
                seen = (*counts[:place], counts[place] + 1, *counts[place + 1 :])
                after = step + 1, move if (step + 1) % self.rounds else NO_MOVE, seen
                chance = weights[answer] / sum(weights)
                return Outcome(chance, PAYOFF[move][answer], after, answers[last, answer])

            return [[outcome(move, answer) for answer in (0, 1)] for move in (0, 1)]

        return bayes_optimal_return((0, NO_MOVE, (0,) * 4), outcomes)
