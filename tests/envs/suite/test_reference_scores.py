"""The reference scores, against numbers worked by hand and players that share no code with them."""

from collections import defaultdict

import numpy as np
import pytest
from pytest import approx

from sparring.envs.catalogue import load_game
from sparring.envs.suite import NAMES
from tests.envs.suite import playing
from tests.envs.suite.playing import every_order, mean_return

SHORTER = {"dilemma": 3, "barter": 2}  # episodes, where the plain player's search is slow


def load(name, trial_length=None):
    game = load_game(f"suite/{name}")
    game.trial_length = trial_length or game.trial_length
    return game


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_a_plain_bayesian_reaches_its_reference_score(name):
    game = load(name, SHORTER.get(name))
    scores = game.reference_scores(game.pools["test"])
    reward, error = mean_return(game, game.pools["test"], getattr(playing, name))
    assert reward == approx(scores.bayesian, abs=3.5 * np.hypot(error, scores.error) + 1e-9)
    assert name in SHORTER or error < 0.025 * (scores.bayesian - scores.blind)


class Table:
    """A player without history, which tries every action and then plays the best that it found."""

    def __init__(self, name):
        self.name, self.rng = name, np.random.default_rng(0)
        self.tried = defaultdict(lambda: np.zeros((2, 12)))  # by observation: rewards, and counts

    def rows(self, obs):
        if self.name == "tells":  # The rest is noise.
            obs = np.column_stack([obs[:, [5, 17]] > 0, obs[:, 24:]])
        keys, places = np.unique(
            obs @ np.sqrt(np.arange(obs.shape[1]) + np.pi), return_inverse=True
        )
        return [self.tried[key] for key in keys.round(6)], places

    def choose(self, obs):
        rows, places = self.rows(obs)
        total, count = np.swapaxes(rows, 0, 1)
        return np.where(count > 0, total / np.maximum(count, 1), -np.inf).argmax(1)[places]

    def explore(self, game, width):
        options = game.actions[0].options
        while True:
            obs, _ = yield
            for _ in range(game.rounds):
                legal = obs[:, :options] if game.masked else 1
                action = (legal * self.rng.random((width, options))).argmax(1)
                rows, places = self.rows(obs)
                obs, reward = yield action
                for part, values in enumerate((reward, None)):
                    sums = np.bincount(12 * places + action, values, 12 * len(rows))
                    for row, added in zip(rows, sums.reshape(-1, 12), strict=True):
                        row[part] += added

    def exploit(self, game, width):
        action = None
        while True:
            obs, _ = yield action
            action = self.choose(obs)


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(set(NAMES) - {"dilemma", "catch", "hideout"}))
def test_a_table_of_observations_reaches_the_blind_score_and_no_more(name):
    """It would do better if an observation gave away anything hidden."""
    game, table = load(name), Table(name)
    pool = game.pools["test"][:3]
    scores = game.reference_scores(pool)
    mean_return(game, pool, table.explore, 12_000 // game.rounds)
    reward, error = mean_return(game, pool, table.exploit, 3000)
    # Its choices are fitted to a sample. In barter they also overlook what a first sale reveals.
    slack = 0.05 if name == "barter" else 0.01
    assert scores.blind - slack * abs(scores.blind) - 3.5 * error < reward
    assert reward < scores.blind + 3.5 * error + 1e-6


def test_standing_in_the_middle_of_the_pool_reaches_the_blind_score():
    def player(game, width):
        while True:
            yield np.tile([0.2, -0.1], (width, 1))

    game, pool = load("catch"), ["suite/catch:0.5,0.3", "suite/catch:-0.1,-0.5"]
    reward, error = mean_return(game, pool, player)
    assert game.reference_scores(pool).blind == approx(-(3**2 + 4**2 + 2 * 3))
    assert reward == approx(-31, abs=3.5 * error)


@pytest.mark.parametrize(
    ("name", "pool", "blind"),
    [
        ("dilemma", ["1,0"], 3 + 3 + 3 + 3 + 4),
        ("dilemma", ["0,0"], 4 + 1 + 1 + 1 + 1),
        # Defect once, make amends, and go on by the answer: 4 0 3 3 4 or else 4 3 4 4 4.
        ("dilemma", ["1,0", "1,1"], (14 + 19) / 2),
        ("naming", ["0,1,2,3,4,5", "1,0,2,3,4,5"], 5 / 6),
        ("auction", ["0"], 105 - 10),
        ("penalties", ["0,1,20"], -(1 - 0.05 - 0.8 * 40 / 60)),
        # The highest of four prices out of six is 5.6 on average, and the next is 4.2.
        ("barter", ["1,2,3,4,5,6"], 5.6 + 4.2),
        ("ultimatum", ["0.5"], 15 / 2),
        ("advisers", ["0.5,0.1,0.5,0.5"], 0.9 - 0.1),
        # The rooms are found with the third and fifth moves, then with the first and fourth.
        ("hideout", ["3", "11"], (4 + 2) / 2),
        ("hideout", ["1", "8"], (6 + 3) / 2),
    ],
)
def test_blind_scores_worked_by_hand(name, pool, blind):
    # Short trials are quick to solve, and only the kicker's blind score depends on the length.
    game = load(name, None if name == "penalties" else 1)
    scores = game.reference_scores([f"suite/{name}:{text}" for text in pool])
    assert scores.blind == approx(blind)


@pytest.mark.parametrize(
    ("name", "episodes", "bayesian"),
    [
        ("doors", 8, 5 * 7 / 8),
        ("vault", 8, 7 / 8),
        ("vault", 1, 0.3),
        ("naming", 2, (1 / 6 + (1 / 6 + 5 / 6 / 5)) / 2),
        # After a tip the same gift, and after none another.
        ("gifts", 2, (3.5 + 10 * ((0.8 * 0.8 + 3 * 0.2 * 0.2) + (0.04 + 0.64 + 0.32)) / 4) / 2),
        ("routine", 2, 10 * (0 + 0.9 * 0.9) / 2),
        ("barter", 1, 3.5 + 3.5),
        ("advisers", 1, 0),
        ("hideout", 1, (6 + 5 + 4 + 3 + 2 + 1) / 11),
    ],
)
def test_bayesian_scores_worked_by_hand(name, episodes, bayesian):
    game = load(name, episodes)
    assert game.reference_scores(game.pools["test"]).bayesian == approx(bayesian)


def test_against_the_whole_prior_nothing_is_known_without_history():
    assert load("naming").reference_scores(every_order("naming", range(6))).blind == approx(1 / 6)
    assert load("barter").reference_scores(every_order("barter", range(1, 7))).blind == approx(7)
