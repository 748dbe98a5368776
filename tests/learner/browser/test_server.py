"""What a browser may do, and what it is sent."""

import json
import signal
import subprocess
import sys
from urllib.parse import urlsplit

import aiohttp
import pandas as pd
import pytest

from sparring.learner.browser import server
from sparring.learner.browser.messages import MAX_MESSAGE_BYTES, MESSAGE_BURST, RateLimit
from sparring.learner.storage.play_folder import read_trials
from tests.learner.browser import games
from tests.people import Person, served, synchronous

pytestmark = pytest.mark.slow

MASKED = {"game": "tests.games:Masked"}
TOLLS = {"game": "tests.games:Tolls"}
BAD_MESSAGES = [
    "",
    "move",
    "[]",
    "[" * 10_000,
    '{"type": "win"}',
    '{"type": "move"}',
    '{"type": "move", "action": "0", "turn": TURN}',
    '{"type": "move", "action": [NaN], "turn": TURN}',
    '{"type": "move", "action": [1e999], "turn": TURN}',
    '{"type": "move", "action": [0], "turn": TURN, "seat": "b"}',
    '{"type": "move", "action": [], "turn": TURN}',
    '{"type": "move", "action": [0, 0], "turn": TURN}',
    '{"type": "move", "action": [2], "turn": TURN}',
    '{"type": "move", "action": [-1], "turn": TURN}',
    '{"type": "move", "action": [0.5], "turn": TURN}',
    '{"type": "move", "action": [0], "turn": 99}',
    '{"type": "continue", "turn": TURN}',
    '{"type": "answers", "answers": [1]}',
    '{"type": "answers", "answers": ["\\ud800"]}',
]


def own_game(name):
    return {"game": f"{games.__name__}:{name}"}


@synchronous
async def test_only_the_link_opens_the_page_and_only_the_page_opens_the_socket(out):
    async with served(out, "random", settings=TOLLS) as play:
        [link], get = play.links, play.session.get
        assert urlsplit(link).hostname == "127.0.0.1"
        root = link.rsplit("/", 2)[0]
        for path in ("/", "/page.js", f"/{'0' * 32}/", f"/{'0' * 32}/socket", "/x/page.js"):
            assert (await get(root + path)).status == 404
        assert (await get(f"{link}server.py")).status == 404
        page = await get(link.rstrip("/"))
        assert (
            page.status == 200 and "default-src 'none'" in page.headers["Content-Security-Policy"]
        )
        assert page.headers["Referrer-Policy"] == "no-referrer"
        for origin in (None, "null", "http://other.invalid", "http://127.0.0.1:1"):
            with pytest.raises(aiohttp.WSServerHandshakeError, match="403"):
                await Person(play.session, link).connect(origin)
        assert not play.server.places


@synchronous
async def test_bad_messages_are_refused_and_change_no_game(out):
    async with served(out, "random", settings=TOLLS, episodes=1) as play:
        clumsy, other = await play.person(), await play.person()
        for text in BAD_MESSAGES:
            await clumsy.socket.send_str(text.replace("TURN", str(clumsy.state["turn"])))
            assert "refused" in await clumsy.receive(), text
        await clumsy.socket.send_bytes(b'{"type": "answers", "answers": ["\xff"]}')
        assert "refused" in await clumsy.receive()
        for person in (clumsy, other):
            assert (await person.play_trial())["scores"] == [33]


@synchronous
async def test_a_masked_move_is_disabled_and_refused(out):
    async with served(out, "random", settings=MASKED) as play:
        person = await play.person()
        options = person.state["controls"]["choices"][0]["options"]
        [masked] = [option["index"] for option in options if not option["legal"]]
        assert await person.move(masked) == {"refused": "That move is not legal now."}
        assert (await person.move((masked + 1) % 4))["score"] == (masked + 1) % 4


@synchronous
async def test_an_oversized_message_or_a_flood_closes_only_its_own_socket(out, monkeypatch):
    monkeypatch.setattr("sparring.learner.browser.visit.RateLimit", lambda: RateLimit(1e-3))
    async with served(out, "random", settings=TOLLS, episodes=1) as play:
        large, fast, other = [await play.person() for _ in range(3)]
        await large.move(0)
        await large.socket.send_str(" " * (MAX_MESSAGE_BYTES + 1))
        assert await large.receive() == aiohttp.WSCloseCode.MESSAGE_TOO_BIG
        assert (await large.connect())["step"] == 1

        for _ in range(MESSAGE_BURST + 1):
            await fast.socket.send_json({"type": "release"})
        assert await fast.receive() == aiohttp.WSCloseCode.POLICY_VIOLATION
        assert (await other.play_trial())["scores"] == [33]


def test_the_rate_limit_allows_a_burst_and_then_its_rate():
    limit = RateLimit(per_s=2, burst=3)
    assert [limit.allows(10) for _ in range(4)] == [True, True, True, False]
    assert [limit.allows(11) for _ in range(3)] == [True, True, False]


@synchronous
async def test_a_trial_under_way_keeps_its_place_and_an_idle_one_does_not(out):
    async with served(out, "random", settings=TOLLS, max_games=2) as play:
        playing, idle = await play.person(), await play.person()
        late = Person(play.session, play.links[0])
        assert await late.connect() == server.FULL

        before = await playing.move(1)
        await playing.socket.close()
        assert await late.connect() == server.FULL
        await idle.socket.close()
        assert (await late.connect())["step"] == 0
        assert await playing.connect() == before


@synchronous
async def test_a_second_window_takes_the_game_over(out):
    async with served(out, "random", settings=TOLLS) as play:
        first, second = await play.person(), Person(play.session, play.links[0])
        second.visit, before = first.visit, await first.move(1)
        assert await second.connect() == before
        assert await first.receive() == server.REPLACED
        assert (await second.move(1))["step"] == 2


@synchronous
async def test_a_real_time_game_waits_while_the_connection_is_lost(out):
    settings = {"game": "tests.games:Endless"}
    async with served(out, "random", settings=settings, rate=50) as play:
        person = await play.person()
        assert person.state["phase"] == "paused"
        await person.move(1)
        while person.state["step"] < 3:
            await person.receive()
        await person.socket.close()
        while (await person.connect())["phase"] != "paused":
            await person.socket.close()
        paused = person.state
        assert paused["score"] == paused["step"] >= 3  # Without an idle move, the last repeats.
        assert (await person.go_on())["step"] == paused["step"]


@synchronous
async def test_a_hand_of_kuhn_looks_the_same_whatever_the_agent_holds(out, kuhn):
    async with served(out, kuhn, seat="player_0", episodes=40, settings={"seed": 1}) as play:
        person = await play.person()
        await person.play_trial()
    states = [state for state in map(json.loads, person.heard) if state.get("step") == 0]
    public = "turn", "episode", "scores"
    looks = {json.dumps({k: v for k, v in state.items() if k not in public}) for state in states}
    deals = {tuple(obs) for obs in pd.read_parquet(out / "people").new_obs if obs[-3:].any()}
    assert len(states) == 40 and len(looks) == 3 and len(deals) > 3


@pytest.mark.parametrize(
    ("game", "show_game", "is_shown"),
    [
        ("Vault", False, False),
        ("Peeking", False, False),
        ("Vault", True, True),
        ("OpenVault", False, True),
    ],
)
@synchronous
async def test_the_whole_state_is_sent_only_if_the_user_or_the_game_says_so(
    out, game, show_game, is_shown
):
    async with served(out, "random", settings=own_game(game), show_game=show_game) as play:
        person = await play.person()
        state = await person.play_trial()
    assert any(games.SECRET in text for text in person.heard) == is_shown
    assert state["observation"] == {"parts": [["alarm", {"rows": [[1]]}]]}
    assert state["text"] == "The thief sees alarm 1. The code is unknown." * (game == "Peeking")


@synchronous
async def test_a_game_that_raises_ends_its_own_trial_and_tells_only_the_terminal(
    out, caplog, monkeypatch
):
    async with served(out, "random", settings=own_game("Trap"), episodes=1) as play:
        monkeypatch.setattr(games.Trap, "is_set", True)
        unlucky, other = await play.person(), await play.person()
        assert (await unlucky.move(2))["phase"] == "failed"
        assert games.SECRET in caplog.text and games.SECRET not in "".join(unlucky.heard)
        assert (await other.play_trial())["scores"] == [0]
        await unlucky.go_on()
        assert (await unlucky.play_trial())["scores"] == [0]


@synchronous
async def test_a_killed_server_has_kept_every_episode_that_was_shown_to_end(out, kuhn):
    script = "from sparring.learner.main import sparring; sparring()"
    command = [sys.executable, "-X", "importtime", "-c", script, "play", kuhn, "--port", "0"]
    with (
        (out.parent / "imports").open("w") as imports,
        subprocess.Popen([*command, "--out", out], stdout=subprocess.PIPE, stderr=imports) as child,
    ):
        try:
            link = next(line for line in child.stdout if line.startswith(b"Open")).split()[1]
            async with aiohttp.ClientSession() as session:
                await (person := Person(session, link.decode())).connect()
                while len(person.state["scores"]) < 3:
                    await (person.move(1) if person.state["phase"] == "playing" else person.go_on())
                child.send_signal(signal.SIGKILL)
        finally:
            child.kill()

    steps = pd.read_parquet(out / "people")
    assert steps.groupby("trial_episode").rewards.sum().tolist() == person.state["scores"]
    assert read_trials(out)[0].scores == person.state["scores"]
    imported = {
        line.split("|")[-1].strip() for line in (out.parent / "imports").read_text().splitlines()
    }
    assert "aiohttp" in imported and not {"ray", "torch"} & imported

    async with served(out, kuhn) as play:  # The next server adds to the folder.
        await (await play.person()).play_trial()
    assert [(record.trial, len(record.scores)) for record in read_trials(out)] == [(1, 3), (2, 5)]
