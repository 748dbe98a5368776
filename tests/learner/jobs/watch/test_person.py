import io
import re

import pytest

from envs.kuhn import rules
from envs.kuhn.picture import CARDS
from envs.kuhn.picture import scene as kuhn_scene
from learner.cli import run_command
from learner.jobs.watch.person import Left, ask


@pytest.fixture
def typing(monkeypatch):
    return lambda text: monkeypatch.setattr("sys.stdin", io.StringIO(text))


@pytest.mark.parametrize(
    ("typed", "move"), [("b\n", 1), (" BET \r\n", 1), ("x\n\nbets\nch\n", 0), ("c", 0)]
)
def test_a_move_is_read_as_people_type_it(typing, typed, move):
    typing(typed)
    assert ask(("check", "bet")) == move


@pytest.mark.parametrize("typed", ["", "x\n", "q\n", "Quit\n"])
def test_the_end_of_input_leaves_the_table(typing, typed):
    typing(typed)
    with pytest.raises(Left):
        ask(("check", "bet"))


@pytest.mark.parametrize(
    ("seat", "stage", "text", "moves"),
    [
        (0, rules.START, "You hold the jack.", ("check", "bet")),
        (0, rules.CHECK_BET, "You hold the jack. The agent bets.", ("fold", "call")),
        (1, rules.CHECK, "You hold the king. The agent checks.", ("check", "bet")),
        (1, rules.BET, "You hold the king. The agent bets.", ("fold", "call")),
        (0, rules.BET_FOLD, "The agent folds.", ()),
        (1, rules.BET_FOLD, "You fold.", ()),
        (0, rules.CHECK_BET_FOLD, "You fold.", ()),
        (1, rules.CHECK_BET_FOLD, "The agent folds.", ()),
        (1, rules.BET_CALL, "The agent shows the jack.", ()),
        (0, rules.CHECK_CHECK, "The agent shows the king.", ()),
    ],
)
def test_each_stage_of_kuhn_in_words(seat, stage, text, moves):
    deal = rules.DEALS.tolist().index([rules.JACK, rules.KING])
    scene = kuhn_scene(rules.OBSERVATIONS[seat, stage, deal], seat, rules.MOVER[stage] < 0)
    assert (scene.text, scene.moves) == (text, moves)


@pytest.mark.parametrize("seat", ["player_0", "player_1"])
def test_a_person_sees_neither_the_agents_card_nor_its_belief_while_playing(
    kuhn, typing, capsys, seat
):
    typing("b\nf\n" * 40)  # Bet if one may, else fold.
    arguments = ["--play", "--episodes", "20", "--seed", "3", "--seat", seat]
    assert run_command(["watch", kuhn, *arguments]) == 0
    _, *hands, summary = capsys.readouterr().out.split("\n\n")
    assert len(hands) == 20
    for hand in hands:
        assert len({card for card in CARDS if card in hand}) == 1 + ("shows" in hand)
        assert "%" not in hand
    scores = re.findall(r"You (win|lose) (\d)", "".join(hands))
    total = sum(int(size) if word == "win" else -int(size) for word, size in scores)
    assert f"You end at {total:+}." in summary
    assert "took you for" in summary


def test_leaving_at_once_is_no_error(kuhn, typing, capsys):
    typing("")
    assert run_command(["watch", kuhn, "--play", "--seat", "player_1"]) == 0
    assert "You left before the first move." in capsys.readouterr().out


def test_roshambo_tells_each_throw_after_it_is_made(train, typing, capsys):
    pytest.importorskip("pyspiel")
    run = train(game="roshambo", horizon=6, history_size=1, opponents=["random"])
    typing("p\n" * 6)
    assert run_command(["watch", run, "--play"]) == 0
    out = capsys.readouterr().out
    throws = re.findall(r"Your paper meets (\w+): ([a-z ]+)\.", out)
    outcomes = {"rock": "you win the throw", "paper": "a draw", "scissors": "you lose the throw"}
    assert len(throws) == 6
    assert all(outcomes[throw] == outcome for throw, outcome in throws)
    assert f"You end at {out.count('win the') - out.count('lose the'):+}." in out


def test_other_games_have_no_seat_for_a_person(train, capsys):
    assert run_command(["watch", train(game="tests.games:Guess"), "--play"]) == 2
    assert "no words for a person" in capsys.readouterr().err
