"""`sparring estimate`, on policies whose true returns are known."""

import json

import pytest

import sparring
from benchmarks.offline import KUHN_POLICIES, kuhn_run
from sparring import clone, estimate, record
from sparring.protocols.errors import InputError
from tests.learner.offline.logs import (
    FIXTURES,
    TWO_STEPS,
    lively_run,
    point_estimates,
    tabular_run,
    two_step_rows,
    write,
)
from tests.support import CONSTANTS, command


def assert_near(result, truth, slack=0.02):
    for name, found in result["estimates"].items():
        error = (found["high"] - found["low"]) / 3.92
        assert found["value"] == pytest.approx(truth, abs=max(3 * error, slack)), name


@pytest.fixture
def balanced(tmp_path):
    return write(tmp_path / "log.jsonl", two_step_rows(400))


def test_the_command_prints_one_object(two_step_run, balanced, capfd):
    status, out, error = command(capfd, "estimate", two_step_run, balanced, "--json")
    result = json.loads(out)
    assert (status, error) == (0, "")
    assert list(result["estimates"]) == ["is", "pdis", "wis", "wpdis", "fqe", "dr"]
    assert list(point_estimates(result).values()) == pytest.approx([0.9] * 6, abs=1e-3)
    assert result["effective_sample_size"] == pytest.approx(400 / (1.64 * 1.16), rel=1e-4)
    assert "wpdis" in command(capfd, "estimate", two_step_run, balanced)[1]


@pytest.mark.parametrize(("options", "truth"), [({"discount": 0.5}, 0.45), ({"greedy": True}, 1)])
def test_discount_and_greedy_change_what_is_estimated(two_step_run, balanced, options, truth):
    found = point_estimates(estimate(two_step_run, balanced, **options))
    assert list(found.values()) == pytest.approx([truth] * 6, abs=1e-3)


@pytest.mark.slow
def test_kuhn_against_its_exact_value(tmp_path):
    run, truth = kuhn_run(tmp_path / "run", KUHN_POLICIES["sound"])
    record("random", tmp_path / "data", game="kuhn", history_size=1, episodes=20_000, actors=0)
    result = estimate(run, tmp_path / "data")
    assert abs(result["logged_reward"] - truth) > 0.1
    assert_near(result, truth)
    widths = [found["high"] - found["low"] for found in result["estimates"].values()]
    assert min(widths) > 0.02 and max(widths) < 0.08


@pytest.mark.slow
def test_each_seat_has_its_own_answer(tmp_path):
    # The hider always plays 1, and the guesser at random. The policy plays 1 with chance 0.8.
    game = {"game": "tests.games:Guess"}
    run = tabular_run(tmp_path / "run", [[0, 0, 1]], [0.8], **game)
    seating = {"seat": ["guesser"], "opponents": CONSTANTS[1:], "all_seats": True}
    record("random", tmp_path / "a", episodes=300, actors=0, **game, **seating)
    result = estimate(run, tmp_path / "a", seat=["guesser"])
    assert_near(result, 0.8)
    assert any("300 of hider" in text for text in result["warnings"])

    other = tabular_run(tmp_path / "other", [[0, 0, 1]], [0.7], **game)
    record(other, tmp_path / "b", episodes=1000, actors=0)
    seats = estimate(run, tmp_path / "b")["seats"]
    assert_near(seats["guesser"], 0.8 * 0.7 + 0.2 * 0.3)
    assert_near(seats["hider"], 0.8 * 0.3 + 0.2 * 0.7)


@pytest.mark.slow
def test_weights_span_the_trial(tmp_path):
    """The policy repeats its first action in the second episode, whatever that paid."""
    game = {"game": "benchmarks.offline:Delayed", "history_size": 2}
    rows = [
        {"trial": trial, "eps_id": e, "obs": [0], "actions": action, "rewards": action}
        | {"new_obs": [1], "dones": True}
        for trial, action in enumerate([1] * 9 + [0])
        for e in range(2)
    ]
    run = tmp_path / "run"
    lessons = write(tmp_path / "lessons.jsonl", rows)
    clone(lessons, out=run, steps=2000, learning_rate=0.01, offline_every=1000, **game)
    record("random", tmp_path / "data", episodes=4000, actors=0, **game)
    online = sparring.test(run, test_pass=1000)
    assert online["cur_reward"][1] > 0.8  # Weights of single episodes would make that 0.5.
    assert_near(estimate(run, tmp_path / "data"), online["reward"], slack=0.04)


def test_poor_data_gets_warnings(tmp_path, two_step_run):
    record(two_step_run, tmp_path / "greedy", episodes=30, greedy=True, actors=0)
    warnings = " ".join(estimate(two_step_run, tmp_path / "greedy")["warnings"])
    assert "too small to trust" in warnings and "never takes" in warnings
    run = lively_run(tmp_path / "run", history_size=5)
    assert "only the start of a trial" in " ".join(
        estimate(run, FIXTURES / "version-1")["warnings"]
    )


def test_weights_that_are_too_large_on_average_get_a_warning(tmp_path, two_step_run):
    rows = [row | {"action_prob": 0.4} for row in two_step_rows(400)]
    [warning] = estimate(two_step_run, write(tmp_path / "a.jsonl", rows))["warnings"]
    assert "average 1.56" in warning


@pytest.mark.slow
def test_a_fit_beyond_every_logged_return_gets_a_warning(tmp_path):
    # The policy takes action 1 twice, which pays twice. No logged episode does both.
    run = tabular_run(tmp_path / "run", [[0], [1]], [0.99, 0.99], **TWO_STEPS)
    rows = [
        {"obs": [t], "actions": action, "rewards": action, "dones": t == 1}
        for actions in [(0, 0), (0, 1), (1, 0)] * 20
        for t, action in enumerate(actions)
    ]
    result = estimate(run, write(tmp_path / "a.jsonl", rows), estimators=["fqe"])
    assert point_estimates(result)["fqe"] > 1.1
    assert "model is guessing" in result["warnings"][0]


def test_a_privileged_history_is_refused(tmp_path):
    run = lively_run(tmp_path, history_size=3, self_action_mode=False)
    with pytest.raises(InputError, match="opponents' own moves"):
        estimate(run, FIXTURES / "version-1")
