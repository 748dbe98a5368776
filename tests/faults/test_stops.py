"""However a run is stopped, it is saved, and it ends up with the same weights."""

import json
import shlex
import signal
import subprocess
import sys
import time
from functools import partial

import pytest

import sparring
from sparring.actors.fleet import watchdog
from sparring.protocols.checkpoint import read_checkpoint
from sparring.protocols.errors import RunError, suggestion
from tests.faults.processes import flags
from tests.faults.projects import TINY, tiny
from tests.faults.unsteady import at, fall, hang, replace_folder, send
from tests.support import command

pytestmark = pytest.mark.slow

EVENTFUL = {"game": "tests.faults.unsteady:Eventful", "steps": 320}
LINE = [*flags(TINY | EVENTFUL), "--actors", 0, "--metrics-port", 0]
REACHING = EVENTFUL | {"evaluators": 1, "test_every": 32, "stop_reward": -1}


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return tiny(tmp_path_factory.mktemp("whole"), **EVENTFUL)["weights_sha256"]


@pytest.fixture
def handlers():
    """As a program starts with them, whatever ran the tests."""
    usual = {signal.SIGINT: signal.default_int_handler}
    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    before = {n: signal.signal(n, usual.get(n, signal.SIG_DFL)) for n in numbers}
    yield
    for number, handler in before.items():
        signal.signal(number, handler)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_saves_and_then_stops_the_caller(tmp_path, monkeypatch, handlers, whole, number):
    at(monkeypatch, 50, send(number))
    with pytest.raises(KeyboardInterrupt if number == signal.SIGINT else SystemExit):
        tiny(tmp_path, **EVENTFUL)
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert summary["stopped_by"] == "signal"
    assert 0 < summary["updates"] == read_checkpoint(tmp_path).weights.version < 20
    assert sparring.train(resume=tmp_path)["weights_sha256"] == whole


def test_the_command_exits_with_0_and_a_hint_that_can_be_pasted(
    tmp_path, monkeypatch, capfd, handlers
):
    at(monkeypatch, [50, 51], send(signal.SIGHUP))  # The terminal sends one, and the shell another.
    status, said, _ = command(capfd, "train", *LINE, "--out", tmp_path / "my run's")
    assert status == 0
    assert shlex.split(said.partition("Go on with: ")[2])[2:] == [
        "--resume",
        f"{tmp_path}/my run's",
    ]


def test_nohup_and_the_callers_own_handler_keep_their_say(tmp_path, monkeypatch, handlers):
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    at(monkeypatch, 50, send(signal.SIGHUP))
    assert tiny(tmp_path / "a", **EVENTFUL)["stopped_by"] == "steps"

    saved = []
    signal.signal(signal.SIGTERM, lambda *_: saved.append((tmp_path / "b/summary.json").exists()))
    at(monkeypatch, 50, send(signal.SIGTERM))
    assert tiny(tmp_path / "b", **EVENTFUL)["stopped_by"] == "signal"
    assert saved == [True]


def test_a_stuck_game_does_not_hold_up_a_stop(tmp_path, monkeypatch, capfd, handlers, whole):
    monkeypatch.setattr(watchdog, "GRACE_S", 0.1)
    at(monkeypatch, 50, lambda: (send(signal.SIGTERM)(), hang()))
    status, _, said = command(capfd, "train", *LINE, "--out", tmp_path)
    assert status == 0 and "time.sleep(3600)" in said
    assert sparring.train(resume=tmp_path)["weights_sha256"] == whole


def test_a_game_that_hangs_now_and_then_is_reported_and_counted(
    tmp_path, monkeypatch, capfd, whole
):
    monkeypatch.setattr(watchdog, "POLL_EVERY_S", 0.02)
    at(monkeypatch, 50, hang)
    summary = tiny(tmp_path, deadline_s=0.5, **EVENTFUL)
    assert summary["actor_restarts"] >= 1 and summary["weights_sha256"] == whole
    assert "time.sleep(3600)" in capfd.readouterr().err

    at(monkeypatch, range(1000), hang)
    with pytest.raises(RunError, match=r"(?s)hung for 0.5 s, 3 times.*time.sleep"):
        sparring.train(resume=tmp_path, steps=400)
    with pytest.raises(RunError, match=r"(?s)The test hung.*time.sleep"):
        sparring.test(tmp_path)


def test_work_that_gets_on_may_outlast_the_deadline(monkeypatch):
    monkeypatch.setattr(watchdog, "POLL_EVERY_S", 0.02)

    def slowly():
        yield time.sleep(0.05) or "word"

    with watchdog.watched(0.5):
        assert all(suggestion("wort", slowly()) for _ in range(14))


def test_a_game_that_fails_for_good_leaves_a_checkpoint(tmp_path, monkeypatch, whole):
    at(monkeypatch, range(50, 1000), fall)
    with pytest.raises(RunError, match="fell over"):
        tiny(tmp_path, **EVENTFUL)
    assert read_checkpoint(tmp_path).weights.version == 6  # Each update takes 8 calls.
    at(monkeypatch, [], fall)
    assert sparring.train(resume=tmp_path)["weights_sha256"] == whole


@pytest.mark.parametrize("other_run", [False, True])
def test_a_run_whose_folder_is_deleted_says_so_and_saves(tmp_path, monkeypatch, whole, other_run):
    at(monkeypatch, 50, partial(replace_folder, tmp_path / "run", other_run))
    with pytest.raises(RunError, match="was deleted or moved") as error:
        tiny(tmp_path / "run", **EVENTFUL)
    rescued = str(error.value).partition("--resume ")[2].removesuffix(".")
    assert (rescued != str(tmp_path / "run")) == other_run
    assert read_checkpoint(rescued).weights.version == 7
    assert sparring.train(resume=rescued)["weights_sha256"] == whole


def test_a_resume_remembers_the_stop_reward(tmp_path):
    first = tiny(tmp_path, **REACHING)
    assert (first["stopped_by"], first["updates"]) == ("reward", 6)
    assert sparring.train(resume=tmp_path)["weights_sha256"] == first["weights_sha256"]
    assert sparring.train(resume=tmp_path, stop_reward=None)["stopped_by"] == "steps"


@pytest.mark.parametrize("steps", [16, 48, 96])
def test_an_earlier_end_does_not_move_the_stop(tmp_path, steps):
    """The tests that a run hears of as it ends count as they would have, or not at all."""
    tiny(tmp_path, **REACHING | {"steps": steps})
    resumed = sparring.train(resume=tmp_path, steps=320)
    assert (resumed["stopped_by"], resumed["updates"]) == ("reward", 6)


def test_torch_is_seeded_even_if_the_work_is_the_first_to_load_it(tmp_path):
    """A stand-in spares the seconds that torch takes to load."""
    (tmp_path / "torch.py").write_text(
        "class Generator:\n    def manual_seed(self, seed): print(seed)\n"
        "default_generator = Generator()"
    )
    program = (
        "import sys, numpy as np\nfrom sparring.actors.workers.isolation import isolated\n"
        f"assert 'torch' not in sys.modules\nsys.path.insert(0, {str(tmp_path)!r})\n"
        "with isolated(np.random.default_rng(1)): import torch\n"
        "print(np.random.default_rng(1).integers(2**31))"
    )
    seeded, wanted = subprocess.check_output([sys.executable, "-c", program]).split()
    assert seeded == wanted


@pytest.mark.parametrize(("game", "bot"), [("Eventful", "by_torch"), ("Drawn", "by_numpy")])
def test_global_generators_follow_the_seed_through_a_resume(
    tmp_path, monkeypatch, handlers, game, bot
):
    settings = {
        "game": f"tests.faults.unsteady:{game}",
        "opponents": f"tests.faults.unsteady:{bot}",
        "steps": 64,
    }
    at(monkeypatch, 20, send(signal.SIGTERM))
    with pytest.raises(SystemExit):
        tiny(tmp_path / "a", **settings)
    resumed = sparring.train(resume=tmp_path / "a")
    assert tiny(tmp_path / "b", **settings)["weights_sha256"] == resumed["weights_sha256"]
