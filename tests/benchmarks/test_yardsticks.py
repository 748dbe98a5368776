"""The reference scores that the games state are those that the yardsticks measure."""

import pytest

from benchmarks import speaker_listener, yardsticks
from sparring.envs.games.kuhn.game import Kuhn
from sparring.envs.games.predator_prey.game import PredatorPrey


@pytest.mark.parametrize(
    ("name", "player", "stderr"),
    [("idle", "idle", 0.035), ("all-seeing chaser", "chases the other prey", 0.016)],
)
def test_predator_preys_reference_scores(name, player, stderr):
    returns = yardsticks.predator_episodes(player, passes=200)[0]
    assert returns.mean() == pytest.approx(PredatorPrey().limits["reward"][name], abs=3 * stderr)


def test_kuhns_bayesian_player():
    score = Kuhn().limits["reward"]["Bayesian player"]
    assert yardsticks.bayesian_returns(passes=100).mean() == pytest.approx(score, abs=0.0015)


def test_a_deaf_listener_stays_under_its_bound_and_one_who_hears_passes_it():
    deaf, pair = (speaker_listener.returns(deaf=d, episodes=500).mean() for d in (True, False))
    assert -18 < deaf < yardsticks.deaf_listener_bound() < pair
