"""The identification bonus, against hand-worked numbers."""

import numpy as np
import pytest

from sparring.actors.policy import identification


@pytest.mark.parametrize(
    ("kind", "mode", "expected"),
    [
        ("accuracy", "full", [0.25, 0.75, 0.5]),
        ("accuracy", "diff", [0.25, 0.5, -0.25]),
        ("accuracy", "max_full", [0.25, 0.75, 0.75]),
        ("accuracy", "max_diff", [0.25, 0.5, 0]),
        ("entropy", "diff", [-0.75, 0.5, -0.25]),
        ("entropy", "max_full", [-0.75, -0.25, -0.25]),
        ("entropy", "max_diff", [0.25, 0.5, 0]),
    ],
)
def test_bonus_modes(kind, mode, expected):
    memory, bonuses = identification.initial_memory(kind, mode), []
    for score in np.array([0.25, 0.75, 0.5]) - (kind == "entropy"):
        bonus, memory = identification.bonus(mode, score=score, memory=memory)
        bonuses.append(bonus)
    assert bonuses == expected


def test_bonus_scores():
    beliefs, labels = [np.log([[0.5, 0.25, 0.25]] * 2)], np.array([[1], [-1]])
    assert identification.scores("accuracy", beliefs, labels)[:, 0].tolist() == [0.25, 0]
    entropy = identification.scores("entropy", beliefs, labels)[0, 0]
    assert entropy == pytest.approx(-1.5 * np.log(2) / np.log(3))
