"""A few rows of the benchmark, each with the fewest seeds or opponents of its kind."""

import pytest

from benchmarks.coverage import cases, coverage

TRIES = 600


@pytest.mark.slow
@pytest.mark.parametrize(
    ("row", "mix"),
    [
        ("test: 2 strangers", 2),
        ("test: families of 3+3", 2),
        ("share, mean: 10 passes, 1 known", 2),
        ("share, iqm: 4 strangers", 2),
        ("report: 3 seeds, 3 strangers", 5),
        ("experiment, mean: 3 seeds, 10 strangers", 2),
        ("experiment, share: 3 seeds, 1 known", 0),
        ("all games, mean: 3 seeds, 5 games", 1),
        ("improvement: 5 seeds, 3 games", 0),
    ],
)
def test_an_interval_covers_the_truth_as_often_as_it_claims(row, mix):
    assert 0.925 < coverage(dict(cases())[row][mix], TRIES)[0] < 0.975
