"""Who sits where, and what is refused before a link is out."""

import socket

import pytest

from sparring.learner.browser.match import MatchOptions, make_matches
from tests.people import served, synchronous
from tests.support import command

pytestmark = pytest.mark.slow

MISDRAWN = "random --game tests.learner.browser.games:Misdrawn --game-arg mistake="


@pytest.mark.parametrize(
    ("player", "options", "seats"),
    [
        ("RUN", {}, "player_0: shark, player_1: a person"),
        ("RUN", {"seat": "player_0"}, "player_0: a person, player_1: shark"),
        ("RUN", {"seat": "player_0", "opponent": "random"}, "player_0: a person, player_1: random"),
        ("RUN", {"watch": True, "opponent": "random"}, "player_0: shark, player_1: random"),
        ("kuhn:0.25,0.67", {}, "player_0: a person, player_1: kuhn:0.25,0.67"),
    ],
)
def test_who_sits_where(kuhn, player, options, seats):
    [match] = make_matches([player.replace("RUN", str(kuhn))], MatchOptions(**options), {})
    assert match.seats_text == seats


def test_an_opponent_takes_the_seats_that_the_person_and_the_agent_leave():
    options = MatchOptions(opponent="suite/market:train")
    [match] = make_matches(["random"], options, {"game": "suite/market"})
    assert [who.kind for who in match.lineup.occupants] == ["code", "random", "script"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("runs/none", "There is no run runs/none"),
        ("RUN --seat dealer", "player_0"),
        ("RUN --opponent randon", "Did you mean random?"),
        ("RUN --opponent random", "No seat is left"),
        ("RUN --episodes 0", "--episodes is 0"),
        ("RUN --rate nan", "from 0 to 60"),
        ("RUN --max-games 1001", "from 1 to 1,000"),
        ("RUN --watch --rate 0", "nobody to wait for"),
        ("RUN --url example.org", "Write it like"),
        ("RUN random", "need --study"),
        ("RUN --study none.yaml", "none.yaml: It cannot be read"),
        ("random --game kuhn --expectations", "needs a trained run"),
        (MISDRAWN + "key", "Did you mean actions?"),
        (MISDRAWN + "type", "Return a sparring.Scene"),
        (MISDRAWN + "picture", "no usable picture"),
        (MISDRAWN + "rate", "a rate of -1"),
        (MISDRAWN + "idle", "an idle of 2"),
    ],
)
def test_wrong_input_gets_one_message_and_leaves_no_folder(out, kuhn, capfd, arguments, message):
    words = arguments.replace("RUN", str(kuhn)).split()
    status, _, err = command(capfd, "play", *words, "--out", out, "--port", 0)
    assert status == 2 and message in err and not out.exists()


def test_a_port_that_is_taken_is_named(out, kuhn, capfd):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        status, _, err = command(capfd, "play", kuhn, "--out", out, "--port", port)
    assert status == 2 and f"port {port}: Address already in use" in err


@pytest.mark.parametrize(
    ("game", "shown"),
    [
        ("classic/tictactoe-v3", "game"),
        ("classic/leduc_holdem-v4", None),
        ("openspiel/leduc_poker", "text"),
    ],
)
@synchronous
async def test_a_librarys_game_is_played_with_no_code(out, game, shown):
    async with served(out, "random", settings={"game": game}, episodes=2) as play:
        person = await play.person()
        assert [key for key in ("game", "text") if person.state.get(key)] == [shown] * bool(shown)
        assert len((await person.play_trial())["scores"]) == 2
