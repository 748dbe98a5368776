"""A run starts Ray only if actors would add something."""

import sys

import pytest

from sparring.learner.training import fleets
from sparring.protocols import machine
from tests.support import CONSTANTS, make_plan

CARTPOLE = {"game": "CartPole-v1", "steps": "100k"}
KUHN = {"game": "kuhn", "steps": "100k"}


class Connected(Exception):
    pass


@pytest.fixture
def starts_ray(monkeypatch):
    def connect(inline, **_):
        raise Connected(not inline)

    def starts_ray(settings, cores=2):
        monkeypatch.setattr(machine, "cores", lambda: cores)
        with (
            pytest.raises(Connected) as connected,
            fleets.connect_cluster(make_plan(**settings), print, bool),
        ):
            pass
        return connected.value.args[0]

    monkeypatch.setattr(fleets, "connect", connect)
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    monkeypatch.setitem(sys.modules, "ray", None)  # Another test may have joined it.
    return starts_ray


@pytest.mark.parametrize("settings", [CARTPOLE, CARTPOLE | {"steps": "3M"}, KUHN])
def test_a_brief_run_of_a_compiled_game_needs_no_ray(starts_ray, settings, capsys):
    assert not starts_ray(settings)
    assert "--actors N" in capsys.readouterr().out


@pytest.mark.parametrize(
    "settings",
    [
        CARTPOLE | {"steps": "4M"},
        CARTPOLE | {"actors": 1},
        CARTPOLE | {"address": "local"},
        CARTPOLE | {"twin": False},
        KUHN | {"steps": "200k"},
        KUHN | {"opponents": CONSTANTS},
    ],
)
def test_other_runs_get_actors(starts_ray, settings):
    assert starts_ray(settings)


def test_a_cluster_in_the_environment_is_used(starts_ray, monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", "127.0.0.1:1")
    assert starts_ray(CARTPOLE)


def test_on_one_core_only_the_users_code_gets_actors(starts_ray):
    assert not starts_ray(CARTPOLE | {"steps": "1B"}, cores=1)
    assert starts_ray(CARTPOLE | {"twin": False}, cores=1)
