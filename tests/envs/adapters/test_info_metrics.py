"""A game's own metrics from its infos, and its global state for a central critic."""

import random
from contextlib import closing

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Dict, Discrete
from gymnasium.vector import SyncVectorEnv
from pettingzoo.utils import parallel_to_aec

import sparring
from sparring.envs.adapter_options import AdapterOptions
from sparring.envs.adapters.info_metrics import metric_names
from sparring.envs.catalogue import load_game
from sparring.envs.check.before_run import check_before_run
from sparring.protocols.errors import InputError
from tests.envs.adapters.playing import start
from tests.game_forms import Rules, Together, options

RULES = {"coins": "sum", "depth": "last", "escaped": "flag", "end.time": "last"}


@options
class Cave(gymnasium.Env):
    """An action is the coins that it finds. Only who ends on a 1 escapes, and says when."""

    observation_space, action_space = Rules.observations, Rules.actions
    steps: int = 3

    def reset(self, seed=None, options=None):
        self.t = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.t += 1
        info = {"coins": action, "depth": np.array([2.0 * self.t]), "word": "x", "_own": 1}
        if (over := self.t == self.steps) and action:
            info |= {"escaped": True, "end": {"time": self.t}}
        return np.array([self.t], np.float32), 0.0, over, False, info


def caves(mode, num_envs=1):
    return SyncVectorEnv([Cave] * num_envs, autoreset_mode=mode)


class Hopeless(Cave):
    def step(self, action):
        seen, reward, over, cut, info = super().step(action)
        if self.t > self.steps:
            info["success"] = True
        self.notes = {"solved": self.t == "won"}
        return seen, reward, over, cut, {"success": True} if "success" in info else {}


class Contest(Together):
    possible_agents = ("a", "b")

    def step(self, actions):
        *results, _ = super().step(actions)
        return *results, {"a": {"won": True, "margin": 3}, "b": {"margin": -1}}


def contest_in_turn():
    return parallel_to_aec(Contest())


def load(name, args=None, horizon=None, **adapter_options):
    return load_game(f"{__file__}:{name}", args, horizon, AdapterOptions(**adapter_options))


def play_for_metrics(batch, actions):
    view = start(batch, range(len(actions))).view
    while view.turn.any():
        view.action[..., 0] = actions
        batch.step()
    return view.statistics


FORMS = [("Cave", {}), *(("caves", {"mode": mode}) for mode in ("NextStep", "SameStep"))]


@pytest.mark.parametrize(("name", "args"), FORMS)
def test_each_rule_gives_its_metric_and_nothing_lingers(name, args):
    game = load(name, args, statistics=RULES)
    assert game.spec.statistics == ("coins", "depth", "escaped", "end_time")
    assert game.spec.seats == load(name, args).spec.seats
    batch, lucky, unlucky = game.batch(2), [3, 6, 1, 3], [0, 6, 0, np.nan]
    np.testing.assert_equal(play_for_metrics(batch, [1, 0]), [lucky, unlucky])
    np.testing.assert_equal(play_for_metrics(batch, [0, 1]), [unlucky, lucky])


def test_an_episode_that_is_truncated_has_its_metrics():
    batch = load("Cave", horizon=2, statistics=RULES).batch(1)
    np.testing.assert_equal(play_for_metrics(batch, [1]), [[2, 4, 0, np.nan]])


@pytest.mark.parametrize(
    ("name", "one_copy"),
    [
        ("Contest", False),
        ("contest_in_turn", False),
        pytest.param("Contest", True, marks=pytest.mark.slow),
    ],
)
def test_only_the_seats_that_learn_count(name, one_copy):
    game = load(name, statistics={"won": "flag", "margin": "last"}, one_copy=one_copy)
    with closing(game.batch(1)) as batch:
        for learning, expected in (([1, 0], [1, 3]), ([0, 1], [0, -1]), ([1, 1], [0.5, 1])):
            batch.view.learning[:, 0] = learning
            assert play_for_metrics(batch, [0]).tolist() == [expected]


@pytest.mark.slow
@pytest.mark.parametrize(("name", "args"), [("Cave", {"steps": 70}), FORMS[2]])
def test_the_check_finds_metrics_that_only_some_endings_have(name, args):
    assert check_before_run(load(name, args), AdapterOptions()).statistics == RULES | {
        "coins": "last"
    }


@pytest.mark.slow
def test_the_check_finds_an_outcome_that_random_play_never_reaches():
    assert check_before_run(load("Hopeless"), AdapterOptions()).statistics == {"success": "flag"}


def test_names_are_few_and_clash_with_nothing():
    keys = ["reward", "a/b", "a b", "cur_a_b", "a_b_stderr", "steps", '"']
    names = ("info_reward", "a_b", "a_b_", "info_cur_a_b", "a_b_stderr_", "info_steps", "info")
    assert metric_names(keys) == names
    with pytest.raises(InputError, match="more than 16 metrics"):
        load("Cave", statistics=dict.fromkeys(map(str, range(17)), "last"))


@options
class Open(Together):
    max_cycles: int = 2
    form: str = "nested"

    def state(self):
        random.random()
        return {
            "nested": lambda: {"time": self.t, "seats": [np.ones((1, 2)) / len(self.agents)]},
            "growing": lambda: np.zeros(1 + self.t),
            "huge": lambda: np.zeros((100, 100)),
            "text": lambda: "3",
            "nan": lambda: [np.nan],
        }[self.form]()


class Coded(Together):
    state_space = Dict(time=Discrete(3))

    def state(self):
        return {"time": self.t}


@pytest.mark.filterwarnings("ignore:divide by zero")
def test_the_last_good_global_state_is_used_where_state_fails_at_the_end():
    game, before = load("Open"), random.getstate()
    assert game.world_size == 3 and random.getstate() == before
    batch, seen = start(game.batch(2), [0, 1]), []
    for _ in range(3):
        seen += batch.world(np.array([1])).tolist()
        batch.step()
    assert seen == [[1, 1, 0], [1, 1, 1], [1, 1, 1]]


def test_a_state_is_read_by_its_space():
    batch = start(load("Coded").batch(1), [0])
    batch.step()
    assert batch.world(np.arange(1)).tolist() == [[0, 1, 0]]


@pytest.mark.slow
def test_simple_spreads_global_state_is_all_that_its_agents_see():
    batch = start(load_game("simple_spread").batch(2), [0, 1])
    np.testing.assert_equal(batch.world(np.arange(2)), batch.obs.swapaxes(0, 1).reshape(2, 54))


@pytest.mark.parametrize(
    ("name", "args"),
    [
        *(("Open", {"form": form}) for form in ("growing", "huge", "text", "nan")),
        *(("Contest", {}), *FORMS[:2]),
    ],
)
def test_a_game_without_a_usable_state_has_no_global_state(name, args):
    assert load(name, args).world_size == 0


@pytest.mark.slow
def test_a_run_reports_the_metrics_with_no_flag(tmp_path):
    tiny = {"actors": 0, "metrics_port": 0, "steps": 200, "hidden": [8], "test_every": 200}
    summary = sparring.train(game=f"{__file__}:Cave", out=tmp_path / "run", **tiny)
    test = summary["test"]
    assert (test["depth"], test["end_time"]) == (6, 3) and 0 < test["escaped"] == test["coins"] < 1
    assert "NaN" not in (tmp_path / "run/metrics.jsonl").read_text()
