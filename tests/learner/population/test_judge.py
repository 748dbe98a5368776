"""The verdict on a pool, from tables whose truth is known."""

import numpy as np
import pytest

from sparring.learner.population.judge import best_response_returns, judge_pool


def verdict(table, relation="team", noise=0.01):
    """Judge a noisy table of three training members, one held out, and random play."""
    returns = np.random.default_rng(0).normal(
        np.array(table)[..., None, None], noise, (5, 5, 2, 40)
    )
    return judge_pool(
        returns,
        fully_trained=[True] * 4,
        train_size=3,
        relation=relation,
        advice_if_alike="Vary them.",
    )


def test_distinct_conventions_pass():
    table = np.diag([1, 1, 1, 1, 0])
    (warning,) = verdict(table)["warnings"]
    assert "1 of 1 have a convention that no training member has" in warning
    table[0, 3] = table[3, 0] = 1
    found = verdict(table)
    assert found["diversity"]["gain"] == pytest.approx(2 / 3, abs=0.01)
    assert found["diversity"]["share"] == pytest.approx(2 / 3, abs=0.01)
    assert not found["warnings"]


def test_one_convention_is_all_alike():
    (warning,) = verdict(np.pad(np.ones((4, 4)), (0, 1)))["warnings"]
    assert "are all alike" in warning and warning.endswith("Vary them.")


def test_a_sliver_of_a_sparse_prize_is_no_competence():
    table = np.diag([0.03, 0.03, 0.03, 1, 0])
    (warning,) = verdict(table, noise=0.001)["warnings"]
    assert "training members are incompetent: of the fully trained, 3 of 3" in warning
    assert "--steps" in warning


def test_rivals_are_judged_against_a_random_mover():
    table = np.zeros((5, 5))
    table[:4, 4] = 0.3, 0.3, 0.3, -0.3
    found = verdict(table, "rivals")
    assert [member["competent"] for member in found["competence"]] == [True, True, True, False]
    assert "held-out members are incompetent" in found["warnings"][-1] and not found["competent"]


def test_where_random_play_cannot_be_beaten_a_lead_over_a_rival_counts():
    table = np.zeros((5, 5))
    assert not verdict(table, "rivals")["competent"]
    table[1, 0], table[0, 1] = 0.5, -0.5
    found = verdict(table, "rivals")
    partners = [member["partner"] for member in found["competence"]]
    assert found["competent"] and partners == ["random", "a rival", "random", "random"]


def test_noise_is_not_taken_for_diversity():
    returns = np.random.default_rng(0).normal(size=(30, 200, 2, 10))
    per_partner, single = best_response_returns(returns)
    assert returns.mean(3).max(0).mean() > 0.6  # What choosing and scoring on the same would show.
    assert abs((per_partner - single).mean()) < 0.06
