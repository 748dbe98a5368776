"""Recall's attention: the compiled and the plain form, against a slow transcription."""

from functools import partial

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from sparring.actors.policy.encoders.recall import layout, plain
from sparring.actors.policy.encoders.recall.fused import sequence, steps
from sparring.actors.policy.encoders.recall.layout import CASE_SIZE, LOOKBACKS, H, K
from sparring.actors.policy.fused.tape import call_compiled
from tests.actors.policy.devices import needs_cuda

WINDOW = 5
HEADS = np.float32([[4, 5, 6, 7], [0.1, 0.3, 0.02, 0.2], [0.5, 0.1, 1, 0.3]])


def random(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def attend_slowly(obs_key, embedded):
    """Return what the last of one history's cases reads."""
    bounds = [layout.CASE_TERMS, layout.CASE_AVERAGED, layout.CASE_GATES]
    values, terms, averaged, gates = np.split(embedded, bounds, 1)
    now, means, masses = len(obs_key) - 1, [], []

    def key(t, h):
        first, lags = sum(LOOKBACKS[:h]), range(min(LOOKBACKS[h], t))
        context = sum(terms[t - 1 - lag].reshape(-1, K)[first + lag] for lag in lags)
        total = obs_key[t].reshape(H, K)[h] + context
        return total / np.linalg.norm(total)

    for h, (sharpness, fading, doubt) in enumerate(HEADS.T):
        total, mass = np.zeros(K), 0
        for t in range(max(now - WINDOW, 0), now):
            weight = np.exp(sharpness * (key(now, h) @ key(t, h) - 1) - fading * (now - 1 - t))
            total, mass = total + weight * values[t].reshape(H, K)[h], mass + weight
        means.append(total / (mass + doubt))
        masses.append(np.log1p(mass / doubt) / 2)
    weights = np.exp(2 * np.arcsinh(gates[:now])) * layout.DECAY ** np.arange(now)[::-1, None]
    averages = (weights * averaged[:now]).sum(0) / (1 + weights.sum(0))
    return np.concatenate([*means, masses, averages])


def state_after(obs_key, embedded):
    state = np.zeros((1, layout.STATE_RING + WINDOW * layout.KV_SIZE), np.float32)
    for row in range(len(obs_key)):
        steps.store_cases(state, np.array([0]), WINDOW, obs_key[row, None], embedded[row, None])
    return state


def attend_compiled(state, window, lengths, counts, *inputs):
    columns = sequence.Columns(state, window, lengths, counts)
    return call_compiled(partial(sequence.attend, columns), *inputs)


def readout_and_gradients(attend, device="cpu"):
    """Run three columns, with carried states and two histories that begin within a column."""
    state = np.vstack([state_after(random(n, H * K), random(n, CASE_SIZE)) for n in (0, 3, 8)])
    counts = np.array([*range(7), *range(4), 3, 8, 9, 10, *range(6)])
    arrays = random(21, H * K, seed=2), random(21, CASE_SIZE, seed=3), HEADS
    inputs = [torch.tensor(array, device=device, requires_grad=True) for array in arrays]
    readout = attend(state, WINDOW, np.array([11, 1, 9]), counts, *inputs)
    d_readout = torch.tensor(random(21, layout.OUT_SIZE, seed=4), device=device)
    return [x.cpu() for x in (readout, *torch.autograd.grad(readout, inputs, d_readout))]


class RecordIndices(TorchDispatchMode):
    """Records the indices of every gather and scatter, forwards and backwards."""

    def __init__(self):
        super().__init__()
        self.indices = []

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        if any(word in operator.__name__ for word in ("index", "gather", "scatter")):
            tensors = [x for x in torch.utils._pytree.tree_leaves(arguments) if torch.is_tensor(x)]
            self.indices += [x.flatten().tolist() for x in tensors if x.dtype == torch.int64]
        return operator(*arguments, **options or {})

    def none_repeats(self):
        return self.indices and all(len(set(index)) == len(index) for index in self.indices)


@pytest.mark.parametrize("attend", [attend_compiled, plain.attend_sequence])
@pytest.mark.parametrize("carried", [0, 2, 7, 11])
def test_a_history_that_is_cut_anywhere_reads_what_the_formula_does(attend, carried):
    obs_key, embedded = random(12, H * K), random(12, CASE_SIZE, seed=1)
    state, rest = state_after(obs_key[:carried], embedded[:carried]), np.arange(carried, 12)
    inputs = map(torch.tensor, (obs_key[rest], embedded[rest], HEADS))
    readout = attend(state, WINDOW, np.array([len(rest)]), rest, *inputs)
    expected = [attend_slowly(obs_key[: t + 1], embedded) for t in rest]
    np.testing.assert_allclose(readout, expected, atol=2e-5)


def test_a_state_of_fixed_size_serves_a_long_history():
    obs_key, embedded = random(300, H * K), random(300, CASE_SIZE, seed=1)
    state, one = state_after(obs_key[:-1], embedded[:-1]), np.array([1])
    readout = attend_compiled(state, WINDOW, one, 299 * one, obs_key[-1:], embedded[-1:], HEADS)
    np.testing.assert_allclose(readout[0], attend_slowly(obs_key, embedded), atol=2e-5)


@pytest.mark.parametrize("count", [0, 3, 5, 13])
def test_a_step_reads_what_the_formula_does(count):
    obs_key, embedded = random(count + 1, H * K), random(count + 1, CASE_SIZE, seed=1)
    state = state_after(obs_key[:-1], embedded[:-1])
    readout = steps.attend(state, np.array([0]), WINDOW, obs_key[-1:], HEADS)
    np.testing.assert_allclose(readout[0], attend_slowly(obs_key, embedded), atol=2e-5)


@pytest.mark.slow
@pytest.mark.parametrize("block", [4, 64])
def test_the_plain_form_has_the_compiled_gradients_and_gathers_no_row_twice(block, monkeypatch):
    monkeypatch.setattr(plain, "BLOCK", block)
    with RecordIndices() as recorded:
        results = readout_and_gradients(plain.attend_sequence)
    assert recorded.none_repeats()
    expected = readout_and_gradients(attend_compiled)
    torch.testing.assert_close(results, expected, atol=1e-4, rtol=1e-3)


@needs_cuda
def test_on_cuda_it_is_deterministic_and_gathers_no_row_twice(monkeypatch):
    monkeypatch.setattr(plain, "BLOCK", 4)
    monkeypatch.setenv("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.use_deterministic_algorithms(True)
    try:
        with RecordIndices() as recorded:
            first = readout_and_gradients(plain.attend_sequence, "cuda")
        second = readout_and_gradients(plain.attend_sequence, "cuda")
    finally:
        torch.use_deterministic_algorithms(False)
    assert recorded.none_repeats()
    torch.testing.assert_close(first, second, atol=0, rtol=0)
    torch.testing.assert_close(first, readout_and_gradients(attend_compiled), atol=1e-4, rtol=1e-3)
