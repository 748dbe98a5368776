import numpy as np
import pytest

from learner.algorithms.rewards.novelty import novelty
from tests.games import Cue
from tests.support import train


class Mirror(Cue):
    """Action k pays k, and is what the seat sees next."""

    def observe(self, agent):
        return self.chosen[agent] if self.t else 0

    def reward(self, agent, actions):
        self.chosen = actions
        return float(actions[agent])


def test_a_rare_flag_is_worth_the_logarithm_of_its_rarity():
    seen = np.zeros((100, 3), np.float32)
    seen[:, 0], seen[:50, 1], seen[0, 2] = 7, 1, 1  # never changes; set in half; set once
    rare = novelty(seen)
    assert rare[0] - rare[1:] == pytest.approx(np.log(100) - np.log(2), abs=1e-4)
    assert rare.mean() == pytest.approx(0, abs=1e-6)


def test_novelty_does_not_depend_on_units():
    seen = np.random.default_rng(0).standard_normal((50, 2), np.float32)
    assert novelty(seen * [1000, 0.1] + 3) == pytest.approx(novelty(seen), abs=1e-4)


@pytest.mark.parametrize("shape", [(5, 0), (1, 4), (5, 4)])
def test_without_differences_nothing_is_novel(shape):
    assert novelty(np.ones(shape, np.float32)).tolist() == [0] * shape[0]


@pytest.mark.parametrize(("weight", "least", "most"), [(0, 0.95, 1), (20, 0.3, 0.8)])
def test_novelty_keeps_the_worse_action_in_use(weight, least, most, tmp_path):
    settings = {"steps": 2500, "hidden": 8, "learning_rate": 0.02, "reward_scale": 1, "lag": 0}
    summary = train(tmp_path, game=f"{__file__}:Mirror", novelty_weight=weight, **settings)
    assert least <= summary["test"]["reward"] <= most
