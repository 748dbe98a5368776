"""Running sums: the compiled and the plain form against a slow transcription."""

import numpy as np
import pytest
import torch

from sparring.actors.policy.encoders.scan import Scan, distinct_rows


def scan_slowly(scan, x):
    decay, before = 1 if scan.decay is None else torch.tensor(scan.decay), []
    for initial, length in zip(scan.initial, scan.lengths, strict=True):
        h = torch.tensor(initial)
        for n in range(len(before), len(before) + length):
            before.append(h)
            h = float(scan.keep[n]) * (decay * h + float(scan.gain[n]) * x[n])
    return torch.stack(before)[scan.rows] * torch.tensor(scan.scale[:, None])


@pytest.mark.parametrize("decay", [None, np.float32([1, 0.99, 0.5, 0])])
@pytest.mark.parametrize("longest", [8, 9, 70])
def test_both_forms_give_the_formulas_sums_and_gradients(longest, decay):
    rng, lengths, size = np.random.default_rng(0), np.array([5, 1, longest]), 6 + longest
    keep = np.where(np.arange(size) == 2, 0, rng.uniform(0.98, 1, size))
    initial, gain, scale = (rng.random(shape, np.float32) for shape in ((3, 4), size, 5))
    scan = Scan(lengths, initial, keep, gain, np.array([0, 3, 5, 6, size - 1]), scale, decay)
    x = torch.tensor(rng.random((7, 4), np.float32), requires_grad=True)
    source = rng.integers(len(x), size=size)
    expected, *forms = (
        (sums, torch.autograd.grad(sums.square().sum(), x))
        for sums in (scan_slowly(scan, x[source]), scan(x, source), scan.plain(x[source]))
    )
    for form in forms:
        torch.testing.assert_close(form, expected, rtol=1e-4, atol=1e-5)


def test_a_few_distinct_rows_rebuild_their_input():
    x = torch.tensor(np.random.default_rng(0).random((200, 3), np.float32)).repeat(3, 1)
    rows, source = distinct_rows(x)
    assert len(rows) == 200 and rows[source].equal(x)


def test_many_distinct_rows_are_left_as_they_are():
    x = np.random.default_rng(0).random((300, 3), np.float32)
    rows, source = distinct_rows(x)
    assert rows is x and source is None
