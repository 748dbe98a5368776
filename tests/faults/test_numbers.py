"""A metric says what it leaves out, and measures what it names."""

import json

import numpy as np
import pytest

import sparring
from sparring import record
from sparring.protocols.checkpoint import read_checkpoint
from sparring.protocols.errors import InputError, RunError
from tests.faults.processes import flags
from tests.faults.projects import TINY, tiny
from tests.faults.unsteady import at, fall
from tests.support import CONSTANTS, command

pytestmark = pytest.mark.slow

GAME = {"game": "tests.faults.unsteady:Eventful"}


def test_training_shows_the_first_error_and_gives_the_total(tmp_path, monkeypatch, capfd):
    at(monkeypatch, [3, 9], fall)
    line = [*flags(TINY | GAME), "--actors", 0, "--metrics-port", 0]
    status, out, said = command(capfd, "train", *line, "--out", tmp_path)
    assert status == 0 and said.count("Traceback") == 1 and "raised 2 times" in out
    assert "fell over" in (tmp_path / "game-error.txt").read_text()

    at(monkeypatch, 3, fall)
    sparring.train(resume=tmp_path, steps=64)
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert summary["game_errors"] == 3 and "fell over" in summary["first_game_error"]


def test_a_test_and_a_recording_count_the_deals_that_they_drew_anew(tmp_path, monkeypatch, capfd):
    tiny(tmp_path, **GAME)
    assert sparring.test(tmp_path)["game_errors"] == 0
    at(monkeypatch, [1, 2], fall)
    _, out, _ = command(capfd, "test", tmp_path)
    assert "raised 2 times" in out and "leave them out" in out and "fell over" in out
    (saved,) = (tmp_path / "tests").iterdir()
    assert json.loads(saved.read_text())["game_errors"] == 2

    at(monkeypatch, 1, fall)
    result = record(tmp_path, tmp_path / "data", episodes=4)
    assert result["game_errors"] == 1 and "fell over" in result["warnings"][0]


def test_an_opponent_that_exits_is_named(tmp_path):
    with pytest.raises(RunError, match=r"The opponent \S+:leaves"):
        tiny(tmp_path, opponents="tests.faults.unsteady:leaves", **GAME)


def test_a_switch_changes_the_opponent_and_keeps_the_seat(tmp_path):
    tiny(tmp_path, opponents=CONSTANTS, history_size=4, **GAME)
    result = sparring.test(tmp_path, opponent_switch_schedule=[2, 2], dump_latents=True)
    steps, met = np.load(result["latents_file"]), np.array([n[:22] for n in result["opponents"]])
    for trial in range(8):
        own = steps["trial"] == trial
        first, _, third, _ = met[steps["opponent"][own]]
        assert len(set(steps["seat"][own])) == 1 and first != third
        assert not np.allclose(*steps["latent"][own][[0, 2]])  # The history is not empty again.
    with pytest.raises(InputError, match="two opponents or more for each --seat"):
        sparring.test(tmp_path, opponent_switch_schedule=[2, 2], opponents=CONSTANTS[0])


def test_a_result_says_when_training_met_its_opponents(tmp_path, capfd):
    tiny(tmp_path, opponents=CONSTANTS[0], seat="guesser", **GAME)
    assert "Not a test against strangers" in command(capfd, "test", tmp_path)[1]
    for opponents, met in ((CONSTANTS, 1), (CONSTANTS[1], 0)):
        assert sparring.test(tmp_path, opponents=opponents)["opponents_in_training"] == met
    assert "strangers" not in command(capfd, "test", tmp_path, "--opponents", "random")[1]


def test_a_reward_scale_holds_over_the_one_that_is_started_from(tmp_path):
    tiny(tmp_path / "a", reward_scale=2, **GAME)
    tiny(tmp_path / "b", reward_scale=50, start_from=tmp_path / "a", **GAME)
    (arrays,) = read_checkpoint(tmp_path / "b").weights.arrays.values()
    assert arrays["reward_scale"] == [50]
