"""What `sparring check` reports about sound and faulty games."""

import random

import numpy as np
import pytest

from sparring.envs.catalogue import load_game
from sparring.envs.check.full import check_game
from tests import games
from tests.envs.adapters.playing import tiny

BRIEFLY = 0.15


class Unpaid(games.Bandit):
    def reward(self, agent, actions):
        return 0.0


class Helpful(games.Bandit):
    def legal_moves(self):
        return [0, 1]


class GlobalDice(games.Cue):
    def draw(self):
        self.secret = np.random.randint(2) ^ random.getrandbits(1)  # noqa: NPY002


class Lingering(games.EarlyExit):
    def step(self, actions):
        self.agents = list(actions)
        results = super().step(actions)
        self.agents, results[2]["short"] = ["short", *self.agents][self.t == 1 :], self.t >= 2
        return results


class Doubles(games.Bandit):
    def observe(self, agent):
        return np.zeros(1)


class Remembering(games.Bandit):
    resets = 0

    def draw(self):
        self.resets += 1

    def observe(self, agent):
        return np.float32([self.resets])


@pytest.fixture(autouse=True)
def importable(monkeypatch):
    for game in (Unpaid, Helpful, GlobalDice, Lingering, Doubles, Remembering):
        monkeypatch.setattr(games, game.__name__, game, raising=False)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        *("kuhn", "leduc_holdem", "simple_spread", "CartPole", "Pendulum"),
        *(f"tests.games:{name}" for name in ("Tolls", "EarlyExitInTurn", "Nested", "Heavy")),
    ],
)
def test_a_sound_game_passes(name):
    report = check_game(load_game(name), 0, BRIEFLY)
    assert report.breaches == ()
    assert report.steps_per_s > 0


def test_the_report_tells_seats_encodings_and_returns():
    report = check_game(tiny("Duel"), 0, BRIEFLY)
    assert ([seat.mean_return for seat in report.seats], report.mean_steps) == ([-1, 1], 1)
    assert str(report).startswith(
        "tests.games:Duel (PettingZoo AEC)\n\n"
        "a, b\n"
        "  observation    Box(0.0, inf, (1,), float32), as 1 float (1 normalised)\n"
        "  action         Discrete(2), as 1 choice among 2\n"
        "  random return  -1, 1\n"
    )


def test_the_speed_is_the_games_own():
    assert check_game(tiny("Slow", step_s=0.02), 0, BRIEFLY).steps_per_s < 50


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "args", "breach"),
    [
        ("Faulty", {"fault": "unseeded"}, "same seed and actions gave two different episodes"),
        ("Faulty", {"fault": "mask"}, "step 2: agent has no legal action"),
        ("Remembering", {}, "clear all that the last episode left behind"),
        ("Revived", {}, "short is back in play"),
        ("Broken", {}, "the simulator fell over"),
    ],
)
def test_what_stops_repeatable_training_is_a_breach(name, args, breach):
    report = check_game(tiny(name, **args), 0, 2 * BRIEFLY)
    assert len(report.breaches) == 1 and not report.ok
    assert breach in str(report)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "args", "caution"),
    [
        ("Faulty", {"fault": "bounds"}, "step 2: its observation holds -1.0 where its space"),
        ("Doubles", {}, "its observation is float64, but its space is float32"),
        ("Lingering", {}, "short, step 2: it has ended. Remove it from `agents`"),
        ("Endless", {}, "train with --horizon"),
        ("Slow", {"step_s": 0.01, "max_cycles": None}, "train with --horizon"),
        ("Slow", {"step_s": 0.01, "max_cycles": 999}, "No episode was played to its end"),
        ("Unpaid", {}, "No reward was paid"),
        ("Helpful", {}, "may play any action, though the game has legal_moves"),
        ("Flaky", {"chance": 0.1}, "Training plays again where this happens"),
    ],
)
def test_what_it_cannot_vouch_for_is_a_caution(name, args, caution):
    report = check_game(tiny(name, **args), 0, 2 * BRIEFLY)
    assert report.ok and any(caution in text for text in report.cautions)
    assert "No breach" not in str(report)


def test_a_game_that_draws_from_global_generators_is_sound():
    report = check_game(tiny("GlobalDice"), 0, BRIEFLY)
    assert report.ok and not report.cautions
