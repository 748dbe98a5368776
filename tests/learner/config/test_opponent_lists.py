"""A Python list of opponents as one SPEC."""

from pathlib import Path

import pytest

import sparring
from sparring.protocols.errors import InputError
from tests.support import make_plan, train

GUESS = {"game": "tests.games:Guess", "seat": "guesser", "levels": {}, "one_copy": False}
BOTS = """
from functools import partial

class Fixed:
    def __init__(self, rng, word="a", move=0):
        self.move = move

    def act(self, observation):
        return self.move

def one(observation):
    return 1

MIXED = [one, Fixed, partial(Fixed, word="007", move=1), lambda seen: 0, "random@2", "one"]
BY_NAME = {"first": one, "always zero": lambda seen: 0, "nested": (partial(Fixed, word=one),)}
WORDS = [f"w{number}" for number in range(9)]
FEW = WORDS[:3]
SPLIT = {"train": [one], "test": [Fixed, lambda seen: 0]}
SEATED = [{"hider": one}, {"hider": lambda seen: 0}]
EMPTY, SINGLE = [], [one]
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.chdir(tmp_path)
    Path("bots.py").write_text(BOTS)


def pools(opponents, **settings):
    stored = make_plan(opponents=opponents, **GUESS | settings).settings
    return [
        [spec.replace(f"{Path.cwd()}/bots.py:", "") for spec in specs]
        for specs in (stored.opponents, stored.test_opponents)
    ]


@pytest.mark.parametrize(
    ("spec", "members"),
    [
        (
            "bots.py:MIXED@3",
            ["one@3", "Fixed@3", "Fixed(move=1,word=007)@3", "MIXED[3]@3", "random@6", "one@3"],
        ),
        ("bots.py:BY_NAME", ["one", "BY_NAME[always zero]", "BY_NAME[nested][0]"]),
        ("hider=bots.py:FEW", [f"hider=Fixed(word=w{number})" for number in range(3)]),
        ("bots.py:SEATED", ["hider=one", "hider=SEATED[1][hider]"]),
    ],
)
def test_a_run_stores_the_members_of_a_list(spec, members):
    assert pools(spec, test_opponents="random") == [members, ["random"]]


def test_a_third_of_a_long_list_is_held_out_however_the_file_is_named(caplog):
    trained, tested = pools("bots.py:WORDS")
    assert (len(trained), len(tested), len({*trained, *tested})) == (6, 3, 9)
    assert "training meets 6 opponents, and 3 more are held out" in caplog.messages[0]
    assert pools(f"{Path.cwd()}/bots.py:WORDS:train") == [trained, tested]
    assert pools("bots.py:WORDS:train", test_opponents="bots.py:WORDS:test") == [trained, tested]


def test_a_list_stays_whole_if_it_is_short_or_the_test_pool_is_chosen():
    assert list(map(len, pools("bots.py:FEW"))) == [3, 0]
    assert list(map(len, pools("bots.py:FEW:train"))) == [2, 1]
    assert list(map(len, pools("bots.py:WORDS", use_train_pool=True))) == [9, 0]
    assert list(map(len, pools("bots.py:WORDS", test_opponents="bots.py:MIXED"))) == [9, 6]


def test_a_dictionary_may_state_its_own_parts():
    assert pools("bots.py:SPLIT") == [["one"], ["Fixed", "SPLIT[test][1]"]]


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("bots.py:EMPTY", "is empty"),
        ("bots.py:SINGLE:test", "none can be held out"),
        ("bots.py:MIXED[6]", r"has no MIXED\[6\]"),
        ("words.py:WORDS", "holds plain values.*functools.partial"),
    ],
)
def test_a_list_that_cannot_play_is_refused(spec, message):
    Path("words.py").write_text("WORDS = ['tit', 'tat']")
    with pytest.raises(InputError, match=message):
        pools(spec)


@pytest.mark.slow
def test_a_test_plays_each_member_of_a_list_and_by_default_the_held_out_ones():
    train("run", opponents="bots.py:SPLIT", steps=64, evaluators=0, **GUESS)
    result = sparring.test("run", opponents="bots.py:MIXED", greedy=True, test_pass=2)
    one, zero, also_one, also_zero, *_ = result["reward_per_opponent"]
    assert one == also_one != zero == also_zero
    assert result["opponents_in_training"] == 2
    assert len(sparring.test("run", test_pass=1)["opponents"]) == 2
