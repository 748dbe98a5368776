"""Which lists are found in observations, and how a partner reorders them."""

from collections import Counter

import numpy as np
import pytest

from sparring.actors.partners.draws import mix
from sparring.actors.partners.orders import describe_list, find_list, reorder

STEPS = 600
BLANK = [-1, -1, 0]


def walk(rng):
    """A place on a grid, and how a random step changed it."""
    return rng.integers(8, size=(STEPS, 2)), rng.integers(-1, 2, (STEPS, 2))


def foods(rng, count):
    """Rows, columns and levels, of which the last food is often eaten."""
    items = np.dstack([rng.integers(1, 7, (STEPS, count, 2)), rng.integers(2, 5, (STEPS, count))])
    items[rng.random(STEPS) < 0.3, -1] = BLANK
    return items.reshape(STEPS, -1), np.zeros((STEPS, 3 * count))


def found(*parts):
    seen, change = (np.hstack(each, dtype=np.float32) for each in zip(*parts, strict=True))
    return find_list(seen, change).tolist()


@pytest.mark.parametrize("count", [2, 3, 4])
def test_things_that_stand_still_are_a_list_and_walkers_are_not(count):
    rng = np.random.default_rng(count)
    expected = (2 + np.arange(3 * count)).reshape(count, 3).tolist()
    assert found(walk(rng), foods(rng, count), walk(rng), walk(rng)) == expected


def test_offsets_that_shift_alike_are_a_list_of_pairs():
    rng = np.random.default_rng(0)
    own_move, others_move = rng.normal(0, 0.1, (2, STEPS, 2))
    landmarks = rng.normal(size=(STEPS, 8)), np.tile(-own_move, 4)
    other = rng.normal(size=(STEPS, 2)), others_move - own_move
    assert found(landmarks, other) == [[0, 1], [2, 3], [4, 5], [6, 7]]


def test_flags_unlike_numbers_constants_and_a_game_that_never_moves_have_no_list():
    rng, still = np.random.default_rng(0), np.zeros((STEPS, 4))
    assert found(walk(rng), (rng.integers(2, size=(STEPS, 4)), still)) == []
    assert found(walk(rng), (rng.random((STEPS, 4)) * [1, 1, 50, 50], still)) == []
    assert found(walk(rng), (still + 3, still)) == []
    assert found(foods(rng, 2)) == []


@pytest.mark.slow
def test_every_order_is_as_likely_blanks_stay_last_and_flags_follow():
    def with_flags(plain):
        return np.hstack([plain, plain[:, [0]] == np.arange(1, 7)], dtype=np.float32)

    sample = with_flags(foods(np.random.default_rng(0), 4)[0])
    listing = describe_list(sample, np.arange(12).reshape(4, 3))
    items = [[1, 2, 3], [4, 5, 2], [6, 1, 4]]
    seen = with_flags(np.tile(np.ravel([*items, BLANK]), (601, 1)))
    untouched = seen[-1].copy()
    reorder(np.array([mix(1, n) for n in range(600)], np.uint64), listing, np.arange(600), seen)

    assert (seen == with_flags(seen[:, :12])).all() and (seen[-1] == untouched).all()
    assert (seen[:, 9:12] == BLANK).all()
    assert all(sorted(row[:9].reshape(3, 3).tolist()) == items for row in seen)
    orders = Counter(tuple(row[:9]) for row in seen)
    assert len(orders) == 6 and min(orders.values()) > 70
