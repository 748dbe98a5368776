"""Recall's compiled form against its definition, and that against a slow transcription."""

import numpy as np
import pytest
import torch

from actors.policy.encoders.recall import compiled, plain
from actors.policy.encoders.recall import layout as at
from actors.policy.encoders.recall.encoder import Search
from actors.policy.encoders.recall.layout import EMBEDDED, LOOKBACKS, RING, H, K
from actors.policy.upload import upload

WINDOW = 5


def random(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


HEADS = np.float32([[4, 5, 6, 7], [0.1, 0.3, 0.02, 0.2], [0.5, 0.1, 1, 0.3]])


def slowly(cue, embedded):
    """What is found before the last of one history's cases."""
    values, hints, averaged, gates = np.split(embedded, [at.HINTS, at.AVERAGED, at.GATES], 1)
    now, means, evidence = len(cue) - 1, [], []

    def key(t, h):
        first = sum(LOOKBACKS[:h])
        earlier = range(min(LOOKBACKS[h], t))
        total = cue[t].reshape(H, K)[h] + sum(
            hints[t - 1 - j].reshape(-1, K)[first + j] for j in earlier
        )
        return total / np.linalg.norm(total)

    for h, (sharpness, fading, doubt) in enumerate(HEADS.T):
        seen = range(max(now - WINDOW, 0), now)
        weights = [
            np.exp(sharpness * (key(now, h) @ key(i, h) - 1) - fading * (now - 1 - i)) for i in seen
        ]
        total = sum(
            (w * values[i].reshape(H, K)[h] for w, i in zip(weights, seen, strict=True)),
            np.zeros(K),
        )
        means.append(total / (sum(weights) + doubt))
        evidence.append(np.log1p(sum(weights) / doubt) / 2)
    weights = np.exp(2 * np.arcsinh(gates[:now])) * at.DECAY ** np.arange(now)[::-1, None]
    return np.concatenate(
        [*means, evidence, (weights * averaged[:now]).sum(0) / (1 + weights.sum(0))]
    )


def after(cue, embedded):
    state = np.zeros((1, RING + WINDOW * at.CASE), np.float32)
    for row in range(len(cue)):
        compiled.add(state, np.array([0]), WINDOW, cue[row, None], embedded[row, None])
    return state


@pytest.mark.parametrize("carried", [0, 2, 7])
def test_a_history_that_is_cut_anywhere_finds_what_the_formula_does(carried):
    cue, embedded = random(12, H * K), random(12, EMBEDDED, seed=1)
    state, rest = after(cue[:carried], embedded[:carried]), np.arange(carried, 12)
    given = map(torch.tensor, (cue[rest], embedded[rest], HEADS))
    found = Search(state, WINDOW, np.array([len(rest)]), rest)(*given)
    np.testing.assert_allclose(found, [slowly(cue[: t + 1], embedded) for t in rest], atol=2e-5)


def test_the_compiled_form_has_the_plain_forms_values_and_gradients(monkeypatch):
    monkeypatch.setattr(plain, "BLOCK", 4)
    state = np.vstack([after(random(n, H * K), random(n, EMBEDDED)) for n in (0, 3, 8)])
    lengths = np.array([11, 1, 9])
    count = np.array([*range(7), *range(4), 3, 8, 9, 10, *range(6)])  # with two fresh starts
    arrays = random(21, H * K, seed=2), random(21, EMBEDDED, seed=3), HEADS
    given = [torch.tensor(array, requires_grad=True) for array in arrays]
    search = Search(state, WINDOW, lengths, count)
    both = search(*given), upload(search, "cpu")(*given)
    torch.testing.assert_close(*both)
    pull = torch.tensor(random(21, at.FOUND, seed=4))
    gradients = (torch.autograd.grad(found, given, pull) for found in both)
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)


def test_a_step_costs_the_same_memory_however_long_the_history():
    cue, embedded = random(300, H * K), random(300, EMBEDDED, seed=1)
    state, one = after(cue[:-1], embedded[:-1]), np.array([1])
    columns = compiled.Columns(state, one - 1, WINDOW, one, 299 * one)
    found = compiled.search(columns, cue[-1:], embedded[-1:], HEADS).found
    np.testing.assert_allclose(found[0], slowly(cue, embedded), atol=2e-5)
