"""`sparring.check`, and the command that prints its result."""

import numpy as np
import pytest

import sparring
from sparring.learner.config import game_check
from tests.game_forms import Together
from tests.games import Guess
from tests.support import command


@pytest.fixture(autouse=True)
def _play_briefly(monkeypatch):
    monkeypatch.setattr(game_check, "SECONDS", 0.05)


@pytest.mark.slow
@pytest.mark.parametrize("game", ["tests.games:Guess", Guess], ids=["path", "class"])
def test_a_sound_game_is_ok_and_described(game):
    report = sparring.check(game, game_args={"choices": 3})
    assert report.ok and not report.breaches and report.episodes > 0
    assert [seat.spec.action.options for seat in report.seats] == [3, 3]
    assert "guesser" in str(report)


@pytest.mark.slow
def test_a_built_in_game_takes_its_options():
    report = sparring.check("kitchen", horizon=7)
    assert report.ok and report.max_steps == 7


def test_a_breach_is_returned_and_not_raised():
    report = sparring.check("tests.games:Faulty", game_args={"fault": "mask"})
    assert not report.ok and "legal action" in report.breaches[0]
    assert report.breaches[0].split()[0] in str(report)


class Jammed(Together):
    """Nobody can move once the first seat has played 1 and the second 0."""

    possible_agents, jammed = ("a", "b"), False

    def draw(self):
        self.jammed = False

    def step(self, actions):
        self.jammed = list(actions.values()) == [1, 0]
        return super().step(actions)

    def info(self):
        return {"action_mask": np.full(2, not self.jammed, np.int8)}

    def ending(self, agent):
        return self.t == 20 and not self.jammed, False


def test_a_breach_shows_the_moves_that_led_to_it():
    report = sparring.check(Jammed, game_args={"max_cycles": None})
    assert "no legal action" in report.breaches[0]
    assert report.breaches[0].endswith("a 1, b 0.")


@pytest.mark.parametrize(
    ("game", "settings", "message"),
    [
        ("kun", {}, "Did you mean kuhn"),
        ("kuhn", {"steps": 5}, "--steps is a setting of training"),
        ("kuhn", {"horizn": 5}, "Did you mean horizon"),
    ],
)
def test_wrong_input_is_raised(game, settings, message):
    with pytest.raises(sparring.InputError, match=message):
        sparring.check(game, **settings)


def test_the_commands_status_says_whether_the_game_is_ok(capfd):
    status, out, _ = command(capfd, "check", "tests.games:Guess")
    assert status == 0 and "guesser" in out
    status, out, _ = command(capfd, "check", "tests.games:Faulty", "--game-arg", "fault=mask")
    assert status == 2 and "legal action" in out
