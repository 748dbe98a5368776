"""What a heedless partner overlooks, and what it sees in its place."""

import numpy as np
import pytest

from sparring.actors.partners.draws import mix
from sparring.actors.partners.heedless import imagine_others, moved_by_others

STEPS = np.array([0, 1, -1, 0])  # of waiting, two ways to walk, and picking up


@pytest.mark.parametrize("seed", range(5))
def test_only_what_changes_whatever_the_seat_does_is_moved_by_others(seed):
    rng = np.random.default_rng(seed)
    own, other = rng.integers(4, size=(2, 1000))
    changes = {
        "own place": STEPS[own],
        "other's place": STEPS[other],
        "offset between them": STEPS[other] - STEPS[own],
        "own hand": (own == 3) * (rng.random(1000) < 0.1) * rng.choice([-1, 1], 1000),
        "other's hand": (other == 3) * (rng.random(1000) < 0.1) * rng.choice([-1, 1], 1000),
        "clock": np.diff(np.arange(1001, dtype=np.float32) / 1000),
        "rare event": np.arange(1000) == 7,
        "constant": np.zeros(1000),
    }
    change = np.column_stack(list(changes.values())).astype(np.float32)
    moved = moved_by_others(change, np.eye(4, dtype=np.float32)[own])
    assert np.array(list(changes))[moved].tolist() == ["other's place", "other's hand"]


def test_a_real_action_counts_as_a_cause():
    own, other = np.random.default_rng(0).uniform(-1, 1, (2, 500, 1)).astype(np.float32)
    assert moved_by_others(np.hstack([own, other]), own).tolist() == [False, True]


@pytest.mark.slow
def test_a_partner_keeps_to_one_other_situation_for_a_spell_of_its_own():
    situations = np.arange(1, 501, dtype=np.float32)[:, None].repeat(3, 1)
    seeds, rows = np.array([mix(1, n) for n in range(200)], np.uint64), np.arange(200)
    seen = np.zeros((50, 201, 3), np.float32)
    for step, now in enumerate(seen):
        imagine_others(seeds, np.full(200, step), situations, np.array([0, 2]), rows, now)
    assert not seen[:, 200].any() and not seen[..., 1].any()
    assert seen[:, :200, 0].all() and (seen[..., 0] == seen[..., 2]).all()
    changes = np.count_nonzero(np.diff(seen[:, :200, 0], axis=0), 0)
    # Spells are log-uniform from 1 to 1,000 steps.
    assert np.mean(changes == 0) == pytest.approx(1 - np.log(50) / np.log(1000), abs=0.1)
    assert changes.max() > 45
