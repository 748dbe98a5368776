"""A command loads, surveys and measures its game once."""

from collections import Counter

import pytest

import sparring
from sparring.envs.adapter_options import AdapterOptions
from sparring.envs.catalogue import load_game
from sparring.envs.check import before_run
from sparring.learner.config import probe, random_play
from sparring.learner.config.plan import plan_run
from tests.game_forms import Together
from tests.support import command

ONCE = {"open_game": 1, "check_before_run": 1, "play_at_random": 1}
INLINE = {"steps": 32, "hidden": 4, "test_pass": 1, "actors": 0, "metrics_port": 0}


@pytest.fixture
def calls(monkeypatch):
    """Count the loads, surveys and measurements. Workers' own copies of the game do not count."""
    counts = Counter()

    def count(module, name):
        function = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *args: counts.update([name]) or function(*args))

    count(probe, "open_game")
    count(before_run, "check_before_run")
    count(random_play, "play_at_random")
    return counts


@pytest.mark.slow
def test_training_probes_its_game_once(calls, tmp_path):
    """The defaults, the check of a team algorithm and the validation each ask for measurements."""
    sparring.train(game="tests.games:EarlyExit", algo="vdn", out=tmp_path, **INLINE)
    assert calls == ONCE


@pytest.mark.slow
def test_the_runs_of_a_pool_share_one_probe(calls, tmp_path, capfd):
    flags = [f"--{name}={value}" for name, value in INLINE.items()]
    flags += ["--game=tests.games:Guess", "--seeds=2", "--stages=1", "--cross-play-passes=1"]
    assert command(capfd, "pool", "--out", tmp_path, *flags)[0] in (0, 1)  # It may be incompetent.
    assert calls["check_before_run"] == calls["open_game"] == 1


@pytest.mark.slow
def test_the_next_command_probes_again(calls):
    """The user may have edited the game in between."""
    first, second = (plan_run({"game": "tests.games:Guess"}) for _ in range(2))
    assert first.game is not second.game
    assert calls == dict.fromkeys(ONCE, 2)


@pytest.mark.slow
def test_other_arguments_make_another_game(calls):
    with probe.probing_once():
        plans = [
            plan_run({"game": "tests.games:Guess", "game_args": {"choices": n}}) for n in (2, 3, 2)
        ]
    assert [plan.game.spec.seats[0].action.options for plan in plans] == [2, 3, 2]
    assert calls == dict.fromkeys(ONCE, 2)


def test_a_game_is_not_loaded_again_to_be_read_as_the_survey_found(calls, monkeypatch):
    found = AdapterOptions(levels={}, one_copy=False, statistics={"score": "last"})
    monkeypatch.setattr(before_run, "check_before_run", lambda *_: found)
    assert plan_run({"game": "tests.games:Guess"}).game.spec.statistics == ("score",)
    assert calls == {"open_game": 1, "play_at_random": 1}


class Countdown(Together):
    def reward(self, agent, actions):
        return 2.0 * self.t - 14


def test_a_rewards_drift_is_its_change_within_an_episode_over_its_size():
    game = load_game(f"{__name__}:Countdown", {"max_cycles": 5})
    assert probe.measure_game(game).reward_drift == pytest.approx(2 / 9)
