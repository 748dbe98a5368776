import json
import sys
from functools import partial

import pytest

from sparring.protocols.checkpoint import write_atomically
from tests.faults.projects import GAME, forget
from tests.support import train

UPDATES = 40
STEPS_PER_UPDATE = 32
SETTINGS = {
    "game": "tests.faults.steered:Steered",
    "steps": UPDATES * STEPS_PER_UPDATE,
    "checkpoint_every": 4 * STEPS_PER_UPDATE,
    "test_every": 5 * STEPS_PER_UPDATE,
    "shards": 4,
    "games_per_shard": 2,
    "history_size": 2,
    "passes": 1,
    "minibatches": 1,
    "test_pass": 2,
    "device": "cpu",
}
MACHINE_DEPENDENT = (
    "wall_s",
    "steps_per_s",
    "game_s",
    "inference_s",
    "wait_s",
    "learn_s",
    "fleets",
)


def results(run):
    """A run's hash, and its rows by kind without what depends on the machine."""
    rows = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
    rows = [{key: row[key] for key in row if key not in MACHINE_DEPENDENT} for row in rows]
    kinds = ("update", "test", "validation")
    by_kind = {kind: [row for row in rows if row["kind"] == kind] for kind in kinds}
    return by_kind | {"weights": json.loads((run / "summary.json").read_text())["weights_sha256"]}


class Scene:
    """A run of the steered game, and the run that it must end up as."""

    def __init__(self, folder, undisturbed):
        self.folder, self.run, self.undisturbed = folder, folder / "run", undisturbed
        self.settings = SETTINGS | {"out": self.run, "game_args": {"controls": str(folder)}}

    def train(self):
        train(**self.settings)

    def gate(self, update=UPDATES):
        """Let the game play until the run has this many updates."""
        write_atomically(self.folder / "gate", str(update).encode())

    def order(self, name):
        """Ask for a fault, such as `rollout.hang`."""
        (self.folder / name).touch()

    def check_ending(self):
        found, expected = results(self.run), self.undisturbed
        assert found["weights"] == expected["weights"]
        assert found["update"] == expected["update"]
        tests, their_tests = found["test"], expected["test"]
        # Evaluators that are behind may skip a test, but none may differ or be there twice.
        assert tests == [test for test in their_tests if test in tests]
        assert tests[-1] == their_tests[-1]


@pytest.fixture(scope="session")
def undisturbed(tmp_path_factory):
    run = tmp_path_factory.mktemp("undisturbed")
    assert train(run, **SETTINGS)["updates"] == UPDATES
    return results(run)


@pytest.fixture
def scene(tmp_path, undisturbed):
    return Scene(tmp_path, undisturbed)


@pytest.fixture
def project(tmp_path, monkeypatch, fresh):
    """The working directory, with g.py in it, of a user who has trained nothing yet."""
    (folder := tmp_path / "project").mkdir()
    (folder / "g.py").write_text(GAME)
    monkeypatch.chdir(folder)
    monkeypatch.setattr(sys, "path", list(sys.path))
    fresh()
    return folder


@pytest.fixture
def fresh(tmp_path_factory, monkeypatch):
    """Call it to forget what code the user has named."""
    return partial(forget, monkeypatch, tmp_path_factory.mktemp("states"))
