"""A run works after its project has moved, and whatever becomes of the runs that it met."""

import shutil
from pathlib import Path

import pytest
import yaml

import sparring
from sparring import clone, record
from sparring.protocols.checkpoint import checkpoints_of
from sparring.protocols.errors import InputError
from tests.faults.projects import OWN, tiny
from tests.support import command

pytestmark = pytest.mark.slow

AGAINST_A = OWN | {"opponents": "runs/a"}
BOTH_SEATS = {"game": "g.py:make", "keep_checkpoints": 1}


@pytest.mark.parametrize("move", [shutil.move, shutil.copytree])
def test_files_that_moved_with_a_run_are_found(project, tmp_path, monkeypatch, move):
    tiny("runs/a", network="g.py:network", **OWN)
    record("runs/a", "data", episodes=4)
    both = {"opponents": ["runs/a", "g.py:zero"], "offline_data": "data", "offline_evaluators": 0}
    tiny("runs/b", **OWN | both)
    shutil.copytree("runs/b", "runs/twin")
    expected = sparring.train(resume="runs/twin", steps=64)["weights_sha256"]
    Path("played").unlink()

    monkeypatch.chdir(move(project, tmp_path / "renamed"))
    sparring.test("runs/a")
    sparring.load_agent("runs/a")
    clone("data", steps=8, hidden=4)
    sparring.train("runs/b/settings.yaml", out="runs/again")
    assert sparring.train(resume="runs/b", steps=64)["weights_sha256"] == expected
    assert Path("played").exists() and not (project / "played").exists()
    assert str(project) not in Path("runs/b/settings.yaml").read_text()


def test_the_user_can_name_a_new_place(project, capfd):
    tiny("runs/a", network="g.py:network", **OWN)
    Path("code").mkdir()
    Path("g.py").rename("code/h.py")
    status, _, said = command(capfd, "test", "runs/a")
    assert status == 2 and f"--moved {project}/g.py=NEW" in said
    assert command(capfd, "test", "runs/a", "--moved", "g.py=code/h.py")[0] == 0
    assert sparring.test("runs/a", network="code/h.py:network")["passes"] == 2
    sparring.train(resume="runs/a", steps=64, opponents="code/h.py:zero")
    assert sparring.test("runs/a")["opponents"] == [f"{project}/code/h.py:zero"]


def test_game_names_a_new_place_but_no_other_game(project, capfd):
    tiny("runs/a", game="g.py:make")
    Path("g.py").rename("h.py")
    assert command(capfd, "test", "runs/a", "--game", "h.py:make")[0] == 0
    with pytest.raises(InputError, match="can only name that game's new place"):
        sparring.test("runs/a", game="kuhn")
    sparring.train(resume="runs/a", steps=64, game="h.py:make")
    assert yaml.safe_load(Path("runs/a/settings.yaml").read_text())["game"].endswith("h.py:make")
    sparring.test("runs/a")


@pytest.mark.parametrize(
    "settings", [AGAINST_A, {"game": "g.py:make", "sharing": "agent", "frozen": "hider=runs/a"}]
)
def test_a_run_keeps_the_very_weights_that_it_met(project, settings):
    tiny("runs/a", **BOTH_SEATS)
    tiny("runs/b", **settings)
    shutil.copytree("runs/b", "runs/twin")
    expected = sparring.train(resume="runs/twin", steps=64)["weights_sha256"]
    before, (met,) = sparring.test("runs/b", test_pass=200), checkpoints_of(Path("runs/a"))

    sparring.train(resume="runs/a", steps=64)
    assert not met.exists()
    assert sparring.test("runs/b", test_pass=200)["reward"] == before["reward"]
    shutil.rmtree("runs/a")
    tiny("runs/a", seed=2, learning_rate=1, **BOTH_SEATS)
    assert met.exists()  # with other weights
    assert sparring.test("runs/b", test_pass=200)["reward"] == before["reward"]
    assert sparring.train(resume="runs/b", steps=64)["weights_sha256"] == expected
    sparring.test("runs/b")
