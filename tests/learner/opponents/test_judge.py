"""The verdict on a pool, from tables whose truth is known."""

import numpy as np
import pytest

from learner.jobs.pools.judge import judge
from learner.maths.cross_play import knowing_and_single


def verdict(table, relation="team", noise=0.01):
    """Three training members, one held out, and a random mover."""
    returns = np.random.default_rng(0).normal(
        np.array(table)[..., None, None], noise, (5, 5, 2, 40)
    )
    return judge(returns, trained=[True] * 4, training=3, relation=relation, if_alike="Vary them.")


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
    assert "held-out members are incompetent" in found["warnings"][-1]


def test_noise_is_not_taken_for_diversity():
    returns = np.random.default_rng(0).normal(size=(30, 200, 2, 10))
    knowing, single = knowing_and_single(returns)
    assert returns.mean(3).max(0).mean() > 0.6  # What choosing and scoring on the same would show.
    assert abs((knowing - single).mean()) < 0.06
