"""V-trace's targets, against the paper's sum, limiting cases and hand-worked numbers."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from sparring import vtrace


def problem(seed, shape=(5, 3)):
    rng = np.random.default_rng(seed)
    return {
        "log_rhos": rng.uniform(-2.5, 2.5, shape),
        "discounts": rng.uniform(0.5, 1, shape) * (rng.random(shape) > 0.2),
        "rewards": rng.normal(size=shape),
        "values": rng.normal(size=shape),
        "bootstrap_value": rng.normal(size=shape[1:]),
    }


def paper_sum(log_rhos, discounts, rewards, values, bootstrap_value, rho_bar, pg_bar, c_bar, lam):
    """Equation 1 of the paper, term by term, with its remark on λ."""

    def clipped(bar):
        return np.minimum(np.exp(log_rhos), np.inf if bar is None else bar)

    rhos, cs = clipped(rho_bar), lam * clipped(c_bar)
    v = np.concatenate([values, [bootstrap_value]])
    vs = v.copy()
    for s in range(len(values)):
        for t in range(s, len(values)):
            delta = rhos[t] * (rewards[t] + discounts[t] * v[t + 1] - v[t])
            vs[s] += discounts[s:t].prod(0) * cs[s:t].prod(0) * delta
    following = lam * vs[1:] + (1 - lam) * v[1:]
    return vs[:-1], clipped(pg_bar) * (rewards + discounts * following - values)


thresholds = st.none() | st.floats(0.3, 4)


@given(st.integers(0, 999), st.integers(1, 19), thresholds, thresholds, thresholds, st.floats(0, 1))
def test_matches_the_papers_sum(seed, steps, rho_bar, pg_bar, c_bar, lam):
    inputs = problem(seed, (steps, 3))
    found = vtrace.from_importance_weights(
        *inputs.values(), rho_bar, pg_bar, clip_c_threshold=c_bar, lambda_=lam
    )
    expected = paper_sum(*inputs.values(), rho_bar, pg_bar, c_bar, lam)
    np.testing.assert_allclose(found, expected, rtol=1e-7, atol=1e-7)


def test_a_hand_worked_case():
    # ρ = (2, 0.5) clips to (1, 0.5); δ = (1 + 0.5·2 - 1, 0.5·(3 + 0.5·4 - 2)) = (1, 1.5).
    found = vtrace.from_importance_weights(np.log([2, 0.5]), [0.5, 0.5], [1, 3], [1, 2], 4)
    assert found.vs.tolist() == pytest.approx([2.75, 3.5])
    assert found.pg_advantages.tolist() == pytest.approx([1.75, 1.5])


def test_on_policy_targets_are_discounted_returns():
    found = vtrace.from_importance_weights([0, 0], [0.5, 0.5], [1, 2], [7, -3], 8)
    assert found.vs.tolist() == [4, 6]


def test_a_truncation_splits_the_sequence_in_two():
    inputs, final = problem(1, (7, 3)), np.random.default_rng(2).normal(size=(7, 3))
    truncated = np.zeros((7, 3), bool)
    truncated[3] = True
    whole = vtrace.from_importance_weights(**inputs, truncated=truncated, final_values=final)
    *sequences, bootstrap = inputs.values()
    first = vtrace.from_importance_weights(*(x[:4] for x in sequences), final[3])
    second = vtrace.from_importance_weights(*(x[4:] for x in sequences), bootstrap)
    np.testing.assert_allclose(whole, np.concatenate([first, second], axis=1))


def test_trailing_dimensions_broadcast():
    narrow, wide = problem(0, (5, 3, 1)), problem(1, (5, 3, 42))
    inputs = wide | {name: narrow[name] for name in ("log_rhos", "discounts")}
    found = vtrace.from_importance_weights(**inputs)
    assert found.vs.shape == (5, 3, 42)
    np.testing.assert_allclose(found, paper_sum(*inputs.values(), 1, 1, 1, 1))


@pytest.mark.parametrize(("shape", "rank"), [((5, 3, 42), 2), ((5, 3), 1)])
def test_a_bootstrap_value_of_the_wrong_rank_is_refused(shape, rank):
    with pytest.raises(ValueError, match=f"must have rank {rank}"):
        vtrace.from_importance_weights(**problem(0, shape) | {"bootstrap_value": np.zeros(shape)})


def test_from_logits_takes_the_ratio_of_the_actions_probabilities():
    rng, inputs = np.random.default_rng(0), problem(0)
    (behaviour, target), actions = rng.normal(size=(2, 5, 3, 4)), rng.integers(4, size=(5, 3))

    def log_prob(logits):
        probs = np.exp(logits) / np.exp(logits).sum(-1, keepdims=True)
        return np.log((probs * np.eye(4)[actions]).sum(-1))

    inputs.pop("log_rhos")
    found = vtrace.from_logits(behaviour, target, actions, **inputs, clip_rho_threshold=None)
    log_rhos = log_prob(target) - log_prob(behaviour)
    np.testing.assert_allclose(found.behaviour_action_log_probs, log_prob(behaviour))
    np.testing.assert_allclose(found.target_action_log_probs, log_prob(target))
    np.testing.assert_allclose(found.log_rhos, log_rhos)
    np.testing.assert_allclose(found[:2], paper_sum(log_rhos, *inputs.values(), None, 1, 1, 1))


def test_targets_carry_no_gradient():
    inputs = {name: torch.tensor(x, requires_grad=True) for name, x in problem(0).items()}
    assert not any(x.requires_grad for x in vtrace.from_importance_weights(**inputs))
