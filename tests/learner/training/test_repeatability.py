"""A run says when a resume, a lost actor or its processors may have changed its weights."""

import json
import random
from itertools import count
from types import SimpleNamespace

import pytest

import sparring
from sparring.envs.catalogue import load_game
from sparring.envs.check.carried_state import find_carried_state
from sparring.learner.training.repeatability import Repeatability
from tests.game_forms import Together
from tests.support import train


class Curriculum(Together):
    """Nothing shows in its play for the first hundred episodes."""

    episodes = 0

    def draw(self):
        self.episodes += 1

    def reward(self, agent, actions):
        return float(actions[agent] == (self.episodes > 100))


class OwnDice(Together):
    def __init__(self):
        self.dice = random.Random(0)

    def reward(self, agent, actions):
        return float(self.dice.random() < 1e-6)


class Opaque(Together):
    """Its state is in an object that cannot be read, as that of a simulator in C is."""

    def __init__(self):
        self.engine = count()

    def reward(self, agent, actions):
        return float(next(self.engine))


class Tidy(Together):
    """It leaves things behind, which the next episode overwrites or only looks up."""

    def reward(self, agent, actions):
        self.last, self.seen = actions[agent], self.rng.random()
        return self.last


@pytest.mark.slow
@pytest.mark.parametrize(
    ("game", "state"),
    [
        (f"{__file__}:Curriculum", "Curriculum.episodes"),
        (f"{__file__}:OwnDice", None),  # Each episode's seed seeds them.
        (f"{__file__}:Opaque", "state"),
        (f"{__file__}:Tidy", None),
        ("tests.games:Tolls", None),
        ("Pendulum-v1", None),
    ],
)
def test_what_a_game_carries_from_one_episode_to_the_next(game, state):
    assert find_carried_state(load_game(game)) == state


@pytest.mark.slow
def test_a_resume_that_loses_the_games_state_says_so_also_in_the_summary(tmp_path, caplog):
    small = {"steps": 64, "games_per_shard": 8, "shards": 1, "evaluators": 0, "hidden": 4}
    stopped = train(tmp_path, game=f"{__file__}:Curriculum", callbacks=lambda _: True, **small)
    assert stopped["warnings"] == []
    sparring.train(resume=tmp_path)
    (warning,) = json.loads((tmp_path / "summary.json").read_text())["warnings"]
    assert "keeps Curriculum.episodes" in warning and warning in caplog.text


def test_two_kinds_of_processor_are_warned_of_once():
    found = Repeatability()
    for processor in ("AVX2", "AVX2", "AVX512", "NEON"):
        found.check_rollouts([SimpleNamespace(restarted=False, processor=processor)])
    (warning,) = found.warnings
    assert "(AVX2; AVX512)" in warning
