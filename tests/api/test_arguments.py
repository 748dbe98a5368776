"""Opponents take arguments, as games do."""

from pathlib import Path

import pytest

import sparring
from sparring.actors.play.bots.interface import OpponentCode
from sparring.learner.config.opponents import read_opponents
from sparring.learner.config.resolve import resolve
from sparring.protocols import user_code
from sparring.protocols.settings.values import parse_arguments
from tests.faults.projects import forge
from tests.support import command, make_plan, train

BOTS = """
class Fixed:
    def __init__(self, rng, action, word: str = "", more=None):
        self.action, self.word, self.more = action, word, more

    def act(self, observation):
        return self.action


def fixed(observation, action=0):
    return action
"""
GUESS = {"game": "tests.games:Guess", "seat": "guesser"}
TINY = {"shards": 1, "games_per_shard": 4, "steps": 8, "test_pass": 2}


@pytest.fixture(autouse=True)
def bots(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("bots.py").write_text(BOTS)


def test_values_are_read_as_a_games_are():
    text = """a=3e-4, b=[1, x], c='1,(2', d={k: no}, e=None, f=it's, g=a=b:c+d@2, h="5" """
    assert parse_arguments(text) == {
        "a": 3e-4,
        "b": [1, "x"],
        "c": "1,(2",
        "d": {"k": False},
        "e": None,
        "f": "it's",
        "g": "a=b:c+d@2",
        "h": "5",
    }
    made = user_code.load("bots.py:Fixed(action=1,word=007,more=007)")(rng=None)
    assert (made.action, made.word, made.more) == (1, "007", 7)
    assert OpponentCode("bots.py:Fixed(action=1)").init.names == ["rng"]


def test_a_spec_with_arguments_takes_seats_and_weights_and_is_stored_as_it_reads():
    game, file = make_plan(**GUESS, opponents="random").game, Path("bots.py").absolute()
    specs = [
        "bots.py:Fixed( word = a+hider=b , action=1 )@3",
        "guesser=bots.py:fixed(action=1)+hider=bots.py:fixed()",
    ]
    stored = [opponent.text for opponent in read_opponents(specs, game)]
    assert stored == [
        f"{file}:Fixed(action=1,word=a+hider=b)@3",
        f"guesser={file}:fixed(action=1)+hider={file}:fixed",
    ]
    assert [opponent.text for opponent in read_opponents(stored, game)] == stored


def test_a_list_in_a_file_may_hold_commas_inside_brackets():
    Path("a.yaml").write_text("opponents: [bots.py:Fixed(action=1, word=x), random]")
    assert resolve("a.yaml", {}).opponents == ("bots.py:Fixed(action=1,word=x)", "random")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("spec", "said"),
    [
        ("bots.py:Fixed(acton=1)", "no option acton. Did you mean action"),
        ("bots.py:Fixed(1)", "must be KEY=VALUE"),
        ("bots.py:Fixed(action=1,action=0)", "each key once"),
        ("bots.py:Fixed(action=1", "no opponent|no seat"),
    ],
)
def test_a_mistake_is_named(spec, said):
    with pytest.raises(ValueError, match=said):
        make_plan(**GUESS, opponents=spec)


@pytest.mark.slow
def test_they_are_played_told_apart_and_trusted_as_the_projects_own(capfd):
    specs = ["bots.py:Fixed(action=0)", "bots.py:fixed(action=1)", "bots.py:Fixed(action=1)"]
    assert make_plan(**GUESS, opponents=specs, history_size=2).specs["shared"].classes == (3,)
    train("run", **GUESS, **TINY, opponents=specs)
    first, second, third = sparring.test("run", greedy=True)["reward_per_opponent"]
    assert first + second == 1 and second == third

    file = Path("bots.py").absolute()
    forge("run", opponents=[f"{file}:Fixed(action=1,more=[1])"])
    assert command(capfd, "test", "run")[0] == 0
    forge("run", opponents=[f"{file}:Fixed(action=1,more=os:getcwd)"])
    status, _, said = command(capfd, "test", "run")
    assert status == 2 and "Nothing of it was called" in said
    assert command(capfd, "test", "run", "--trust", "bots.py:Fixed")[0] == 0
