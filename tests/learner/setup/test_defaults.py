"""The rules that docs/defaults.md states."""

import dataclasses
import re

import gymnasium
import pytest
from gymnasium.spaces import Box, Discrete
from pettingzoo import ParallelEnv

import learner
from learner.setup.plan import plan_training
from learner.setup.resolve import resolve, sized
from protocols.errors import InputError
from tests.support import CONSTANTS, make_plan, train

GUESS = {"game": "tests.games:Guess", "seat": "guesser", "opponents": CONSTANTS}


class Lasting(gymnasium.Env):
    """Declares no limit."""

    observation_space = gymnasium.spaces.Discrete(2)

    def __init__(self, steps=5, actions=2):
        self.steps, self.action_space = steps, gymnasium.spaces.Discrete(actions)

    def reset(self, *, seed=None, options=None):
        self.t = 0
        return 0, {}

    def step(self, action):
        self.t += 1
        return 0, 1.0, self.t == self.steps, False, {}


class Balancing(Lasting):
    """Random play falls after two steps, and good play never."""

    def step(self, action):
        return 0, 1.0, bool(action), False, {}


def lasting(steps, **settings):
    return sized(None, {"game": f"{__file__}:Lasting", "game_args": {"steps": steps}} | settings)


@pytest.mark.parametrize(
    ("named", "encoder", "prediction", "surprise", "shapes"),
    [
        ({}, "recall", True, True, False),
        ({"history_size": 1}, "none", False, False, True),
        ({"baseline": "pace"}, "mean", False, False, True),
        ({"baseline": "no-bonus"}, "recall", True, False, False),
        ({"prediction_weight": 0}, "recall", False, False, False),
        ({"bonus_weight": 1}, "recall", True, True, True),
        ({"last_episode_only": True}, "mean", False, False, True),
        ({"self_action_mode": False}, "mean", False, False, True),
    ],
    ids=str,
)
def test_the_method_is_the_best_that_the_settings_allow(
    named, encoder, prediction, surprise, shapes
):
    s = resolve(None, GUESS | {"history_size": 4} | named)
    found = s.encoder, s.prediction_weight > 0, s.surprise_weight > 0, s.identification_shapes
    assert found == (encoder, prediction, surprise, shapes)


@pytest.mark.parametrize(
    ("named", "wanted"),
    [
        ({}, (0.05, 0.3, True)),
        ({"steps": "4M"}, (0, 1, False)),
        ({"horizon": 19}, (0, 1, False)),
        ({"game": "envs.predator_prey.game:PredatorPrey"}, (0, 1, False)),  # Positions are real.
        ({"baseline": "no-identification"}, (0.05, 0, True)),
        ({"identification_shapes": False, "novelty_weight": 0}, (0, 0.3, False)),
    ],
    ids=str,
)
def test_a_long_run_on_a_grid_seeks_novelty_and_names_its_opponents(named, wanted):
    game = {"game": "envs.kitchen.game:Kitchen", "history_size": 5, "steps": "5M"}
    s = sized(None, game | named)
    assert (s.novelty_weight, s.identification_weight, s.identification_shapes) == wanted


@pytest.mark.parametrize(("algo", "games", "minibatches"), [("ppo", 39, 16), ("impala", 16, 1)])
def test_without_a_clip_an_update_is_small_and_one_step(algo, games, minibatches):
    s = lasting(150, algo=algo)
    assert (s.games_per_shard, s.minibatches) == (games, minibatches)


def test_pace_pays_its_bonus_on_any_game():
    assert sized(None, GUESS | {"history_size": 4, "baseline": "pace"}).bonus_weight > 0


def test_pace_adds_only_its_bonus_to_a_preset_that_has_none():
    ours, pace = sized(None, {}), sized(None, {"baseline": "pace"})
    assert pace.bonus_weight > ours.bonus_weight == 0
    assert dataclasses.replace(pace, baseline=None, bonus_weight=0.0) == ours


@pytest.mark.parametrize(
    ("steps", "history", "segment", "decay"),
    [
        (5, 1, 0, 0.9),
        (5, 10, 0, 0.6),
        (25, 4, 0, 0.8),
        (150, 1, 32, 0.9),
        (900, 4, 64, 0.9),
    ],
)
def test_rules_follow_the_measured_length(steps, history, segment, decay):
    s = lasting(steps, history_size=history)
    assert (s.segment_length, s.trace_decay) == (segment, decay)


@pytest.mark.parametrize(
    ("game", "segment"),
    [
        ("FrozenLake-v1", 0),
        ("Blackjack-v1", 0),
        ("classic/leduc_holdem-v4", 0),
        ("CartPole-v1", 32),
        (f"{__file__}:Balancing", 32),
    ],
    ids=lambda value: str(value)[-13:],
)
def test_a_short_game_is_not_taken_for_a_long_one(game, segment):
    assert sized(None, {"game": game}).segment_length == segment


@pytest.mark.parametrize(
    "game", [GUESS | {"history_size": 50}, {"game": "kuhn"}], ids=["own", "preset"]
)
def test_a_short_run_has_enough_updates(game, tmp_path):
    summary = train(tmp_path, steps="4k", evaluators=0, hidden=8, history_width=8, **game)
    assert summary["updates"] >= 15 and summary["steps"] < 5000 and summary["steps_per_s"] > 0


def test_a_runs_settings_file_repeats_it(tmp_path):
    first = train(tmp_path / "a", **GUESS, history_size=3, steps=300, evaluators=0)
    again = learner.train(tmp_path / "a/settings.yaml", out=tmp_path / "b")
    assert again["weights_sha256"] == first["weights_sha256"]


def test_a_run_that_starts_from_another_keeps_its_encoder(tmp_path):
    small = GUESS | {"history_size": 3, "steps": 1, "evaluators": 0}
    train(tmp_path / "a", **small, encoder="mean")
    train(tmp_path / "b", **small, start_from=tmp_path / "a")
    assert "encoder: mean" in (tmp_path / "b/settings.yaml").read_text()


@pytest.mark.parametrize(("opponents", "lines"), [(["random"], 1), (CONSTANTS, 0)])
def test_a_history_that_cannot_help_is_mentioned(opponents, lines, caplog):
    make_plan(**GUESS | {"opponents": opponents}, history_size=3)
    assert caplog.text.count("a history cannot help") == lines


def test_more_actors_than_shards_are_mentioned(caplog):
    make_plan(game="kuhn", shards=2, actors=99)
    assert "only 2 shards" in caplog.text


def test_many_shards_do_not_quietly_leave_few_updates(caplog):
    make_plan(game="kitchen", shards=16)
    assert "with 16 shards this run may have only" in caplog.text


def test_a_trial_too_long_for_memory_is_told_the_longest_that_fits():
    named = {"game": "CartPole-v1", "segment_length": 0, "games_per_shard": 64, "test_pass": 1}
    with pytest.raises(InputError, match="would fit with --history-size") as refusal:
        make_plan(**named, history_size=100_000)
    most = int(re.search(r"--history-size (\d+)", str(refusal.value))[1])
    make_plan(**named, history_size=most)
    with pytest.raises(InputError):
        make_plan(**named, history_size=most + 1)


@pytest.mark.parametrize(
    "named",
    [
        {
            "game": f"{__file__}:Lasting",
            "game_args": {"actions": 50_000_000},
            "levels": {},
            "one_copy": False,
        },
        {"game": "kuhn", "hidden": [8192, 8192], "ensemble": "simple", "ensemble_size": 64},
    ],
    ids=["actions", "ensemble"],
)
def test_output_layers_and_members_count_against_memory(named):
    with pytest.raises(InputError, match="GiB"):
        plan_training(resolve(None, named))


@pytest.mark.parametrize(
    ("named", "wanted"),
    [
        ({"game": "Foraging-8x8-2p-2f-coop-v3"}, (True, 0.05, 0)),
        ({"game": "mpe/simple_spread-v4"}, (True, 0, 0)),
        ({"game": "kuhn", "seat": ["player_0", "player_1"], "history_size": 1}, (True, 0, 1)),
        ({"game": "classic/rps-v2", "opponents": "random"}, (False, 0, 0)),
        ({"game": "CartPole-v1"}, (False, 0, 0)),
    ],
)
def test_teams_rivals_and_sparse_rewards_are_told_by_random_play(named, wanted):
    settings = sized(None, named)
    assert (settings.central_critic, settings.novelty_weight, settings.magnet_weight) == wanted


@pytest.mark.parametrize(
    ("game", "short"),
    [("classic/connect_four-v3", True), ("classic/leduc_holdem-v4", False), ("CartPole-v1", False)],
)
def test_replay_looks_an_episode_ahead_where_only_the_end_of_a_long_one_pays(game, short):
    discount = sized(None, {"game": game, "algo": "dqn"}).discount
    assert 0.9 < discount < 0.93 if short else discount == 0.99


class Paying(ParallelEnv):
    """Two seats for `length` steps. A match pays both `shared`, and each has a cost of its own."""

    metadata, possible_agents = {"name": "paying"}, ["a", "b"]

    def __init__(self, length, shared, limit=None, floats=1):
        self.length, self.shared, self.max_cycles = length, shared, limit or length
        self.seen, self.moves = Box(0, 1, (floats,)), Discrete(2)

    def observation_space(self, agent):
        return self.seen

    def action_space(self, agent):
        return self.moves

    def reset(self, seed=None, options=None):
        self.agents, self.t = ["a", "b"], 0
        return dict.fromkeys("ab", self.seen.low), {"a": {}, "b": {}}

    def step(self, actions):
        self.t, won = self.t + 1, self.shared * (actions["a"] == actions["b"])
        self.agents = [] if self.t == self.length else self.agents
        seen, over, cut = (dict.fromkeys("ab", x) for x in (self.seen.low, not self.agents, False))
        return seen, {"a": won - 0.01, "b": won - 0.02}, over, cut, {"a": {}, "b": {}}


@pytest.mark.parametrize("length", [25, 250, 500])
@pytest.mark.parametrize("shared", [0, 1])
def test_a_team_is_told_alike_however_few_of_its_episodes_end(length, shared):
    s = sized(
        None, {"game": f"{__file__}:Paying", "game_args": {"length": length, "shared": shared}}
    )
    assert (s.central_critic, s.magnet_weight, s.novelty_weight) == (True, 0, 0.05 * (not shared))
    assert shared or s.discount == 0.99


def test_a_far_limit_on_short_episodes_does_not_exhaust_the_memory():
    arguments = {"length": 5, "shared": 1, "limit": 10_000, "floats": 300}
    settings = sized(None, {"game": f"{__file__}:Paying", "game_args": arguments})
    assert plan_training(settings).settings.segment_length > 0
