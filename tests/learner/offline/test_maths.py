"""The off-policy estimators, against their textbook formulas and numbers worked by hand."""

import math

import numpy as np
import pytest

from sparring.learner.offline.estimators.fitted_q import BellmanSystem
from sparring.learner.offline.estimators.importance_sampling import GROUPS, ImportanceSums

ONCE = np.ones((1, GROUPS))
NAMES = ("is", "pdis", "wis", "wpdis", "dr")


def importance_sums(histories):
    """A history is a list of episodes, and an episode one of (ratio, reward, V, Q)."""
    sums = ImportanceSums(max(map(len, histories)))
    for group, history in enumerate(histories):  # One by one, so that the scales must move.
        rows = [(e, t, *step) for e, steps in enumerate(history) for t, step in enumerate(steps)]
        index, t, ratio, reward, value, action_value = np.array(rows, float).T
        with np.errstate(divide="ignore"):
            log_ratio = np.log(ratio)
        sums.add(
            group=np.full(len(t), group),
            episode=index.astype(int),
            t=t.astype(int),
            log_ratio=log_ratio,
            reward=reward,
            value=value,
            action_value=action_value,
        )
    return sums


def estimates(histories, counts=ONCE):
    return {
        name: values[0] for name, values in importance_sums(histories).estimates(counts).items()
    }


def textbook_estimates(histories):
    """The textbook's formulas, a number at a time."""

    def weight(history, index, t):
        steps = [step for episode in history[:index] for step in episode] + history[index][: t + 1]
        return math.prod(step[0] for step in steps)

    total = dict.fromkeys(NAMES, 0.0)
    for index in range(max(map(len, histories))):
        reaching = [history for history in histories if len(history) > index]
        final = [weight(h, index, len(h[index])) for h in reaching]
        gain = sum(w * sum(s[1] for s in h[index]) for w, h in zip(final, reaching, strict=True))
        total["is"] += gain
        total["wis"] += gain / np.mean(final)
        for t in range(max(len(h[index]) for h in reaching)):
            gain = sum(weight(h, index, t) * h[index][t][1] for h in reaching if t < len(h[index]))
            total["pdis"] += gain
            total["wpdis"] += gain / np.mean([weight(h, index, t) for h in reaching])
    for history in histories:
        later = 0.0  # Jiang and Li's recursion
        for ratio, reward, value, action_value in [s for e in history for s in e][::-1]:
            later = value + ratio * (reward + later - action_value)
        total["dr"] += later
    return {name: value / sum(map(len, histories)) for name, value in total.items()}


def random_histories(ratios=(0.2, 2.5)):
    rng = np.random.default_rng(0)

    def episode():
        return [(rng.uniform(*ratios), *rng.normal(size=3)) for _ in range(rng.integers(1, 6))]

    return [[episode() for _ in range(rng.integers(1, 4))] for _ in range(11)]


def test_estimators_match_a_slow_transcription():
    histories = random_histories()
    assert estimates(histories) == pytest.approx(textbook_estimates(histories))


def test_a_resample_is_the_estimate_of_the_resampled_data():
    histories, counts = random_histories(), np.zeros_like(ONCE)
    counts[0, :11] = times = [2, 0, 1, 3, 0, 0, 1, 1, 2, 0, 1]
    drawn = [history for history, n in zip(histories, times, strict=True) for _ in range(n)]
    assert estimates(histories, counts) == pytest.approx(textbook_estimates(drawn))


def test_on_policy_importance_estimates_are_the_mean_return():
    histories = random_histories(ratios=(1, 1))
    mean = np.mean([sum(step[1] for step in episode) for h in histories for episode in h])
    assert [estimates(histories)[name] for name in NAMES[:4]] == pytest.approx([mean] * 4)
    assert importance_sums(histories).effective_sample_size == pytest.approx(11)


def test_two_episodes_by_hand():
    # The weights are 2 and 3 in the first episode, and 0.5 in the second.
    histories = [[[(2, 1, 1, 2), (1.5, 4, 3, 3)]], [[(0.5, 2, 1, 0)]]]
    assert estimates(histories) == pytest.approx(
        {
            "is": (3 * 5 + 0.5 * 2) / 2,
            "pdis": (2 * 1 + 3 * 4 + 0.5 * 2) / 2,
            "wis": 16 / 3.5,
            "wpdis": 3 / 2.5 + 12 / 3.5,
            "dr": (1 + 2 * (1 + 3 - 2) + 3 * (4 - 3) + 1 + 0.5 * 2) / 2,
        }
    )
    assert importance_sums(histories).effective_sample_size == pytest.approx(3.5**2 / 9.25)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("ratio", [0.1, 10])
def test_long_episodes_neither_overflow_nor_vanish(ratio):
    found = estimates([[[(ratio, reward, 0, 0)] * 2000] for reward in (1, 3)])
    assert np.isfinite(list(found.values())).all()
    assert (found["wis"], found["wpdis"]) == pytest.approx((4000, 4000))


@pytest.mark.filterwarnings("error")
def test_an_impossible_step_takes_the_weight_of_all_that_follows():
    histories = [[[(1, 1, 0, 0), (0, 5, 0, 0), (2, 7, 0, 0)]], [[(1, 3, 0, 0)]]]
    assert estimates(histories) == pytest.approx(textbook_estimates(histories))
    assert importance_sums([[[(0, 1, 0, 0)]]]).effective_sample_size == 0


def solve_bellman(first, reward, taken, expected, cut):
    system = BellmanSystem(taken.shape[1])
    fold = np.cumsum(first) % 2
    for rows in (slice(cut), slice(cut, None)):
        parts = {"first": first, "fold": fold, "reward": reward, "taken": taken}
        system.add(expected=expected[rows], **{name: part[rows] for name, part in parts.items()})
    return system.solve()


def test_the_fit_is_where_fitted_q_iteration_ends():
    rng, first = np.random.default_rng(0), np.arange(900) % 3 == 0
    state, action, reward = rng.integers(4, size=900), rng.integers(2, size=900), rng.random(900)
    taken = np.eye(8)[2 * state + action]
    expected = 0.2 * np.eye(8)[2 * state] + 0.8 * np.eye(8)[2 * state + 1]
    weights = np.zeros(8)
    for _ in range(100):
        following = np.append((expected @ weights * ~first)[1:], 0)
        weights = np.linalg.lstsq(taken, reward + following)[0]
    found = solve_bellman(first, reward, taken, expected, cut=451)
    assert found.whole == pytest.approx(weights, rel=1e-4)

    # The influence says what a change in one reward does to the estimate.
    nudged = solve_bellman(first, reward + (np.arange(900) == 7), taken, expected, cut=451)
    change = first @ expected @ (nudged.whole - found.whole)
    assert change == pytest.approx(taken[7] @ found.influence)


def test_q_of_a_chain_by_hand():
    first, states = np.array([True, False] * 2), np.eye(2)[[0, 1, 0, 1]]
    found = solve_bellman(first, np.array([1.0, 2, 1, 4]), states, states, cut=1)
    assert found.whole == pytest.approx([4, 3], rel=0.01)
    assert found.held_out.T.ravel() == pytest.approx([3, 2, 5, 4], rel=0.01)
