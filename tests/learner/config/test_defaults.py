"""The rules that docs/reference/defaults.md states."""

import dataclasses

import gymnasium
import pytest
from gymnasium.spaces import Box, Discrete
from pettingzoo import ParallelEnv

import sparring
from sparring.learner.config.plan import plan_training
from sparring.learner.config.resolve import resolve, resolve_for_game
from tests.game_forms import Together, options
from tests.support import CONSTANTS, train

# With these stated, planning skips the survey of the game, which takes half a second.
SURVEYED = {"levels": {}, "one_copy": False}
GUESS = {"game": "tests.games:Guess", "seat": "guesser", "opponents": CONSTANTS} | SURVEYED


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
    return resolve_for_game(
        None, {"game": f"{__file__}:Lasting", "game_args": {"steps": steps}} | SURVEYED | settings
    )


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


PREDATOR = {"game": "sparring.envs.games.predator_prey.game:PredatorPrey", "history_size": 5}


@pytest.mark.parametrize(
    ("named", "shown"),
    [
        ({"game": "predator-prey", "steps": 1000}, True),  # Its preset leaves this to the rules.
        (PREDATOR, True),
        (PREDATOR | {"history_size": 1}, False),
        (PREDATOR | {"baseline": "generalist"}, True),
        ({"game": "sparring.envs.games.kitchen.game:Kitchen", "history_size": 5}, False),
        ({"game": "suite/market", "history_size": 5}, False),
    ],
    ids=str,
)
@pytest.mark.slow
def test_the_change_of_a_reward_that_drifts_slowly_is_shown(named, shown):
    s = resolve_for_game(None, named | SURVEYED)
    assert s.all_has_rew_done == s.all_has_last_action == (s.reward_change_gain > 100) == shown


@pytest.mark.parametrize(("algo", "games", "minibatches"), [("ppo", 39, 16), ("impala", 16, 1)])
def test_without_a_clip_an_update_is_small_and_one_step(algo, games, minibatches):
    s = lasting(150, algo=algo)
    assert (s.games_per_shard, s.minibatches) == (games, minibatches)


@pytest.mark.parametrize(
    ("named", "games", "passes"),
    [
        ({"game": "tests.games:Bandit"}, 128, 100),
        ({"game": "tests.games:Bandit", "steps": 20_000}, 128, 100),
        ({"game": "tests.games:Endless"}, 39, 8),
        ({"game": "tests.games:Heavy"}, 16, 8),
        ({"game": "tests.games:Heavy", "games_per_shard": 3, "test_pass": 2}, 3, 2),
        ({"game": "kuhn"}, 400, 100),
    ],
)
def test_sizes_that_are_left_open_fit_the_game(named, games, passes):
    settings = resolve_for_game(None, named | SURVEYED)
    assert (settings.games_per_shard, settings.test_pass) == (games, passes)


def test_pace_gets_its_bonus_on_any_game():
    assert resolve_for_game(None, GUESS | {"history_size": 4, "baseline": "pace"}).bonus_weight > 0


def test_pace_adds_only_its_bonus_to_a_preset_that_has_none():
    ours, pace = resolve_for_game(None, {}), resolve_for_game(None, {"baseline": "pace"})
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
@pytest.mark.slow
def test_a_short_game_is_not_taken_for_a_long_one(game, segment):
    assert resolve_for_game(None, {"game": game} | SURVEYED).segment_length == segment


@pytest.mark.parametrize(
    "game", [GUESS | {"history_size": 50}, {"game": "kuhn"}], ids=["own", "preset"]
)
@pytest.mark.slow
def test_a_short_run_has_enough_updates(game, tmp_path):
    summary = train(tmp_path, steps="4k", evaluators=0, hidden=8, history_width=8, **game)
    assert summary["updates"] >= 15 and summary["steps"] < 5000 and summary["steps_per_s"] > 0


@pytest.mark.slow
def test_a_runs_settings_file_repeats_it(tmp_path):
    first = train(tmp_path / "a", **GUESS, history_size=3, steps=300, evaluators=0)
    again = sparring.train(tmp_path / "a/settings.yaml", out=tmp_path / "b")
    assert again["weights_sha256"] == first["weights_sha256"]


@pytest.mark.slow
def test_a_run_that_starts_from_another_keeps_its_encoder(tmp_path):
    small = GUESS | {"history_size": 3, "steps": 1, "evaluators": 0}
    train(tmp_path / "a", **small, encoder="mean")
    train(tmp_path / "b", **small, start_from=tmp_path / "a")
    assert "encoder: mean" in (tmp_path / "b/settings.yaml").read_text()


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
@pytest.mark.slow
def test_teams_rivals_and_sparse_rewards_are_detected_by_random_play(named, wanted):
    settings = resolve_for_game(None, named | SURVEYED)
    assert (settings.central_critic, settings.novelty_weight, settings.magnet_weight) == wanted


@pytest.mark.parametrize(
    ("game", "short"),
    [("classic/connect_four-v3", True), ("classic/leduc_holdem-v4", False), ("CartPole-v1", False)],
)
@pytest.mark.slow
def test_q_learning_discounts_more_if_only_a_long_episodes_end_is_rewarded(game, short):
    discount = resolve_for_game(None, {"game": game, "algo": "dqn"} | SURVEYED).discount
    assert 0.9 < discount < 0.93 if short else discount == 0.99


class SharedReward(ParallelEnv):
    """Two seats for `length` steps. Equal actions earn both `shared`. Each has its own cost."""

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
def test_a_team_is_detected_however_few_of_its_episodes_end(length, shared):
    s = resolve_for_game(
        None,
        {"game": f"{__file__}:SharedReward", "game_args": {"length": length, "shared": shared}}
        | SURVEYED,
    )
    assert (s.central_critic, s.magnet_weight, s.novelty_weight) == (True, 0, 0.05 * (not shared))
    assert shared or s.discount == 0.99


def test_a_far_limit_on_short_episodes_does_not_exhaust_the_memory():
    arguments = {"length": 5, "shared": 1, "limit": 10_000, "floats": 300}
    settings = resolve_for_game(
        None, {"game": f"{__file__}:SharedReward", "game_args": arguments} | SURVEYED
    )
    assert plan_training(settings).settings.segment_length > 0


@pytest.mark.parametrize(
    ("named", "share"),
    [
        ({}, 0.15),
        ({"history_size": 3}, 0),
        ({"encoder": "mean"}, 0),
        ({"opponents": [*CONSTANTS, "league@2"]}, 0),
        ({"opponents": ["generated:script"]}, 0),
        ({"opponents": ["self"], "seat": []}, 0),
    ],
    ids=str,
)
def test_a_fixed_pool_switches_in_some_trials_that_are_long_enough(named, share):
    assert resolve_for_game(None, GUESS | {"history_size": 4} | named).switched_trials == share


@options
class Pennies(Together):
    """Matching pennies, in which one of its guesses also costs the guesser `fee`."""

    fee: float = 0.0
    possible_agents = ("hider", "guesser")

    def reward(self, agent, actions):
        is_found = actions["hider"] == actions["guesser"]
        won = 1.0 if is_found == (agent == "guesser") else -1.0
        return won - self.fee * actions["guesser"] * (agent == "guesser")


@pytest.mark.parametrize(("fee", "are_rivals"), [(0, True), (0.1, True), (0.3, False)])
def test_a_small_cost_leaves_rivals_rivals(fee, are_rivals):
    game = {"game": f"{__name__}:Pennies", "game_args": {"fee": fee}} | SURVEYED
    assert (resolve_for_game(None, game).magnet_weight > 0) == are_rivals
    assert (resolve_for_game(None, game | {"history_size": 4}).safety > 0) == are_rivals
