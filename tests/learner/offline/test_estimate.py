import json

import pytest

import learner
from benchmarks.offline import KUHN_POLICIES, kuhn_run, tabular_run
from learner.offline.clone import clone
from learner.offline.estimate import estimate
from learner.offline.record import record
from protocols.errors import InputError
from tests.learner.offline.logs import FIXTURES, TWO_STEPS, lively_run, points, two_step_rows, write
from tests.support import CONSTANTS, sparring


def assert_near(result, truth, slack=0.02):
    for name, found in result["estimates"].items():
        error = (found["high"] - found["low"]) / 3.92
        assert found["value"] == pytest.approx(truth, abs=max(3 * error, slack)), name


@pytest.fixture
def balanced(tmp_path):
    return write(tmp_path / "log.jsonl", two_step_rows(400))


def test_the_command_prints_one_object(two_step_run, balanced, capfd):
    status, out, error = sparring(capfd, "estimate", two_step_run, balanced, "--json")
    result = json.loads(out)
    assert (status, error) == (0, "")
    assert list(result["estimates"]) == ["is", "pdis", "wis", "wpdis", "fqe", "dr"]
    assert list(points(result).values()) == pytest.approx([0.9] * 6, abs=1e-3)
    assert result["effective_sample_size"] == pytest.approx(400 / (1.64 * 1.16), rel=1e-4)
    assert "wpdis" in sparring(capfd, "estimate", two_step_run, balanced)[1]


@pytest.mark.parametrize(("options", "truth"), [({"discount": 0.5}, 0.45), ({"greedy": True}, 1)])
def test_options_change_the_question(two_step_run, balanced, options, truth):
    found = points(estimate(two_step_run, balanced, **options))
    assert list(found.values()) == pytest.approx([truth] * 6, abs=1e-3)


def test_kuhn_against_its_exact_value(tmp_path):
    run, truth = kuhn_run(tmp_path / "run", KUHN_POLICIES["sound"])
    record("random", tmp_path / "data", game="kuhn", history_size=1, episodes=20_000, actors=0)
    result = estimate(run, tmp_path / "data")
    assert abs(result["logged_reward"] - truth) > 0.1
    assert_near(result, truth)
    widths = [found["high"] - found["low"] for found in result["estimates"].values()]
    assert min(widths) > 0.02 and max(widths) < 0.08


def test_each_seat_has_its_own_answer(tmp_path):
    # The hider always plays 1, and the guesser at random. The policy plays 1 with chance 0.8.
    game = {"game": "tests.games:Guess"}
    run = tabular_run(tmp_path / "run", [[0, 0, 1]], [0.8], **game)
    seating = {"seat": ["guesser"], "opponents": CONSTANTS[1:], "all_seats": True}
    record("random", tmp_path / "a", episodes=600, actors=0, **game, **seating)
    result = estimate(run, tmp_path / "a", seat=["guesser"])
    assert_near(result, 0.8)
    assert any("600 of hider" in text for text in result["warnings"])

    other = tabular_run(tmp_path / "other", [[0, 0, 1]], [0.7], **game)
    record(other, tmp_path / "b", episodes=3000, actors=0)
    seats = estimate(run, tmp_path / "b")["seats"]
    assert_near(seats["guesser"], 0.8 * 0.7 + 0.2 * 0.3)
    assert_near(seats["hider"], 0.8 * 0.3 + 0.2 * 0.7)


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
    online = learner.test(run, test_pass=1000)
    assert online["cur_reward"][1] > 0.8  # Weights of single episodes would make that 0.5.
    assert_near(estimate(run, tmp_path / "data"), online["reward"], slack=0.04)


def test_doubtful_data_is_called_so(tmp_path, two_step_run):
    record(two_step_run, tmp_path / "greedy", episodes=30, greedy=True, actors=0)
    warnings = " ".join(estimate(two_step_run, tmp_path / "greedy")["warnings"])
    assert "too small to trust" in warnings and "never takes" in warnings
    run = lively_run(tmp_path / "run", history_size=5)
    assert "only the start of a trial" in " ".join(
        estimate(run, FIXTURES / "version-1")["warnings"]
    )


def test_weights_that_are_too_large_on_average_are_called_so(tmp_path, two_step_run):
    rows = [row | {"action_prob": 0.4} for row in two_step_rows(400)]
    [warning] = estimate(two_step_run, write(tmp_path / "a.jsonl", rows))["warnings"]
    assert "average 1.56" in warning


def test_a_fit_beyond_every_logged_return_is_called_a_guess(tmp_path):
    # The policy takes action 1 twice, which pays twice. No logged episode does both.
    run = tabular_run(tmp_path / "run", [[0], [1]], [0.99, 0.99], **TWO_STEPS)
    rows = [
        {"obs": [t], "actions": action, "rewards": action, "dones": t == 1}
        for actions in [(0, 0), (0, 1), (1, 0)] * 20
        for t, action in enumerate(actions)
    ]
    result = estimate(run, write(tmp_path / "a.jsonl", rows), estimators=["fqe"])
    assert points(result)["fqe"] > 1.1
    assert "model is guessing" in result["warnings"][0]


def test_a_privileged_history_is_refused(tmp_path):
    run = lively_run(tmp_path, history_size=3, self_action_mode=False)
    with pytest.raises(InputError, match="opponents' own moves"):
        estimate(run, FIXTURES / "version-1")
