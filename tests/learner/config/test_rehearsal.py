"""A test opponent that cannot play is refused before any training."""

import pytest

import sparring
from sparring.protocols.errors import InputError
from tests.support import train

HERE = "tests.learner.config.test_rehearsal"
ROLES = {"game": "tests.games:Roles", "opponents": ["random"], "steps": 100, "evaluators": 0}
calls = []

pytestmark = pytest.mark.slow


def reads_an_array(observation):
    """It fits the seat `large` alone."""
    return int(observation[0])


def out_of_range(observation):
    return 7


def unsteady(observation, rng):
    calls.append(observation)
    if rng.random() < 0.1:
        raise ValueError("a slip")
    return 0


@pytest.mark.parametrize(
    ("bot", "message"),
    [
        ("reads_an_array", r"(?s)As small, .*reads_an_array raised.*observation\[0\].*SEAT=SPEC"),
        ("out_of_range", "played an illegal move"),
    ],
)
def test_a_run_and_an_experiment_are_refused_and_write_nothing(tmp_path, bot, message):
    with pytest.raises(InputError, match=message):
        train(tmp_path / "run", **ROLES, test_opponents=[f"{HERE}:{bot}"])
    design = {"games": {"roles": ROLES}, "test": {"opponents": f"{HERE}:{bot}"}}
    with pytest.raises(InputError, match=message):
        sparring.experiment(design, out=tmp_path / "experiment", actors=0)
    assert not any(tmp_path.iterdir())


def test_a_bot_in_its_own_seat_and_one_that_only_slips_pass_and_remember_nothing(tmp_path):
    bots = [f"large={HERE}:reads_an_array", f"{HERE}:unsteady"]
    assert train(tmp_path, **ROLES, test_opponents=bots)["steps"] >= 100
    assert not calls
