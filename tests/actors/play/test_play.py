"""Situations that break trainers, each on a tiny game with a known answer."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from gymnasium.spaces import Discrete
from pettingzoo import AECEnv

from sparring.envs.games.kuhn import values
from sparring.learner.algorithms.transitions import find_transitions
from sparring.protocols.errors import InputError, UserCodeError
from sparring.protocols.trajectory import Kind
from tests.actors.toys import ALREADY_CHECKED, toy_plan
from tests.support import CONSTANTS, TINY_KUHN, make_plan, play


@cache
def toy(name, **settings):
    """Return a plan for one game of tests.games, with a policy for each seat and whole trials."""
    defaults = {"sharing": "agent", "games_per_shard": 1, "segment_length": 0, "discount": 0.5}
    return toy_plan(name, **defaults | settings)


def with_segments(plan, length):
    return replace(plan, settings=replace(plan.settings, segment_length=length))


def transitions_of(trajectory, plan):
    return find_transitions(trajectory, plan.settings, plan.settings.across_episodes, 0)


def steps_of(plan, policy, updates=1):
    """Return each step's observation, reward, discount, and next observation if that counts."""
    found = []
    for rollout in play(plan, updates=updates):
        if trajectory := rollout.trajectories.get(policy):
            steps, seen = transitions_of(trajectory, plan), trajectory.entries.obs[:, 0]
            following = np.where(steps.discount, seen[steps.value_rows[steps.next_index]], None)
            found += zip(seen[steps.rows], steps.reward, steps.discount, following, strict=True)
    return found


def test_the_losers_last_step_carries_the_loss_once():
    plan = toy("Duel")
    assert steps_of(plan, "a") == [(0, -1, 0, None)]
    assert steps_of(plan, "b") == [(1, 1, 0, None)]


def test_a_step_sums_the_rewards_until_the_seats_next_turn():
    plan = toy("Tolls")
    assert steps_of(plan, "a") == [(0, 11, 0.5, 2), (2, 11, 0.5, 4), (4, 11, 0, None)]
    assert steps_of(plan, "b") == [(1, 11, 0.5, 3), (3, 11, 0.5, 5), (5, 1, 0, None)]
    assert play(plan)[0].episodes.returns.tolist() == [[33, 33]]


def test_with_history_returns_cross_episodes_and_stop_at_the_trials_end():
    steps = steps_of(toy("Tolls", history_size=2), "b")
    assert [discount for _, _, discount, _ in steps] == [0.5] * 5 + [0]
    assert steps[2][3] == 1
    # The second episode's 10 go to the step before them. No step came before the first one's.
    assert [reward for _, reward, _, _ in steps] == [11, 11, 11, 11, 11, 1]


@pytest.mark.parametrize("length", [0, 1])
def test_the_rewards_change_is_seen_a_step_late_and_never_across_episodes(length):
    settings = {"history_size": 2, "reward_change_gain": 2, "reward_scale": 20}
    plan = with_segments(toy("Tolls", **settings), length)
    parts = [rollout.trajectories.get("b") for rollout in play(plan, updates=20)]
    seen = [part.entries.extras[part.entries.kind != Kind.OPEN, 0] for part in parts if part]
    assert np.concatenate(seen)[:8] == pytest.approx([0, 0, 0, np.tanh(2 * (1 - 11) / 20)] * 2)


def test_an_episodes_end_may_have_a_discount_of_its_own():
    steps = steps_of(toy("Tolls", history_size=2, discount=1, episode_discount=0.25), "a")
    assert [discount for _, _, discount, _ in steps] == [1, 1, 0.25, 1, 1, 0]


def test_a_seat_that_is_rewarded_without_acting_has_a_return_and_no_step():
    (rollout,) = play(toy("Walkover"))
    assert rollout.episodes.returns.tolist() == [[-1, 1]]
    assert list(rollout.trajectories) == ["a"]


@pytest.mark.slow
def test_leduc_hands_without_a_move_enter_the_history():
    plan = make_plan(
        game="classic/leduc_holdem-v4", seat="player_0", opponents="random", history_size=30
    )
    (rollout,) = play(plan)
    entries = rollout.trajectories["shared"].entries
    walkovers = entries.is_ending & (entries.clock == 0)
    assert entries.is_ending.sum() == 30 * plan.settings.games_per_shard
    assert walkovers.any() and (entries.reward[walkovers] > 0).all()
    assert entries.reward.sum() == rollout.episodes.reward.sum()


@pytest.mark.slow
@pytest.mark.parametrize("history_size", [1, 3])
@pytest.mark.parametrize(
    "length", [4, *(pytest.param(n, marks=pytest.mark.slow) for n in (1, 2, 3, 7))]
)
@pytest.mark.parametrize(
    ("game", "policy"),
    [("Tolls", "a"), ("Tolls", "b"), ("EarlyExit", "short"), ("EarlyExitInTurn", "long")],
)
def test_every_segment_length_gives_the_same_steps(game, policy, length, history_size):
    whole = steps_of(toy(game, history_size=history_size), policy, updates=2)
    segmented = with_segments(toy(game, history_size=history_size), length)
    assert steps_of(segmented, policy, updates=60 // length)[: len(whole)] == whole


@pytest.mark.parametrize("game", ["EarlyExit", "EarlyExitInTurn"])
def test_only_the_truncated_agent_bootstraps(game):
    plan = toy(game)
    assert steps_of(plan, "short") == [(0, 1, 0.5, 1), (1, 1, 0, None)]
    assert steps_of(plan, "long")[-1] == (3, 1, 0.5, 4)
    assert steps_of(plan, "absent") == []


def test_a_time_limit_bootstraps_from_the_final_observation():
    plan = toy("TimeLimit", segment_length=8)
    assert steps_of(plan, "agent")[4:6] == [(4, 1, 0.5, 5), (0, 1, 0.5, 1)]
    trajectory = play(plan)[0].trajectories["agent"]
    assert transitions_of(trajectory, plan).truncated.nonzero()[0].tolist() == [4, 6]


@pytest.mark.parametrize("how", [{"bootstrap_truncated": False}, {"game_args": "terminates=true"}])
def test_a_true_end_does_not_bootstrap(how):
    assert steps_of(toy("TimeLimit", **how), "agent")[-1] == (4, 1, 0, None)


def test_a_horizon_truncates_and_rewards_are_clipped_for_training_only():
    plan = toy("Tolls", horizon=2, reward_clip=3)
    assert [step[1:3] for step in steps_of(plan, "a")] == [(3, 0.5), (3, 0.5)]
    assert play(plan)[0].episodes.returns[0, 0] == 22


def test_an_endless_episode_goes_on_in_segments_of_one_size():
    rollouts = play(toy_plan("Endless", segment_length=5), updates=4)
    assert [len(r.trajectories["shared"].entries) for r in rollouts[1:]] == [16 * 6] * 3
    assert not any(rollout.restarted for rollout in rollouts)


def test_each_episode_has_a_seed_of_its_own():
    rollouts = play(toy_plan("SeedEcho", history_size=3), updates=2)
    entries = [rollout.trajectories["shared"].entries for rollout in rollouts]
    seeds = np.concatenate([part.obs[part.kind == Kind.STEP] for part in entries])
    assert len(np.unique(seeds, axis=0)) == len(seeds) == 2 * 16 * 3


def test_each_trial_keeps_one_line_up_and_opponents_give_no_steps():
    plan = toy_plan("Guess", seat="guesser", opponents=CONSTANTS, history_size=3)
    (rollout,) = play(plan)
    (trajectory,) = rollout.trajectories.values()
    assert trajectory.steps == 16 * 3
    labels = trajectory.entries.labels[trajectory.entries.kind == Kind.STEP].reshape(16, 3)
    assert (labels == labels[:, :1]).all()
    assert np.bincount(labels[:, 0]).tolist() == [8, 8]


def test_a_mixed_trial_has_two_opponents_and_one_history():
    plan = make_plan(history_size=30, games_per_shard=200, mixed_trials=0.5)
    (rollout,) = play(plan)
    met = [len(set(rollout.episodes.lineup[rollout.episodes.game == game])) for game in range(200)]
    assert set(met) == {1, 2} and np.mean(met) == pytest.approx(1.45, abs=0.1)
    assert rollout.trajectories["shared"].entries.is_first.sum() == 200


def test_a_switched_trial_changes_its_opponent_once():
    plan = make_plan(history_size=6, games_per_shard=200, mixed_trials=0, switched_trials=0.5)
    episodes = play(plan)[0].episodes
    met = np.array([episodes.lineup[episodes.game == game] for game in range(200)])
    switches = np.diff(met) != 0  # [games, episodes - 1]
    assert switches.sum(1).max() == 1 and switches.any(0).all()
    assert switches.any(1).mean() == pytest.approx(0.5, abs=0.1)


@pytest.mark.slow
def test_shuffled_opponents_labels_follow_their_places():
    plan = make_plan(game="predator-prey", shuffle_agents=True, games_per_shard=24, history_size=2)
    assert plan.specs["shared"].classes == (6, 6, 6)
    trajectory = play(plan)[0].trajectories["shared"]
    is_partner = trajectory.entries.labels[trajectory.starts] < 2
    assert (is_partner.sum(1) == 1).all() and is_partner.any(0).all()


def test_an_untrained_agents_returns_in_kuhn_are_the_exact_ones():
    plan = make_plan(opponents="kuhn:0.9,0.1", encoder="none", games_per_shard=1000)
    rewards = play(plan)[0].episodes.reward
    exact = values.expected_return(np.full((9, 3), 0.5), values.scripted_strategy(0.9, 0.1))
    assert rewards.mean() == pytest.approx(exact, abs=4 * rewards.std() / len(rewards) ** 0.5)


def test_by_default_a_trajectory_holds_nothing_that_the_seat_cannot_see():
    entries = play(make_plan(**TINY_KUHN))[0].trajectories["shared"].entries
    assert entries.opponent_action.size == entries.opponent_obs.size == 0
    assert not entries.obs[~entries.is_ending, 10:].any()


def test_the_opponents_action_is_the_reply_to_the_step():
    plan = make_plan(**TINY_KUHN, self_action_mode=False)
    entries = play(plan)[0].trajectories["shared"].entries
    rows = np.flatnonzero(entries.kind == Kind.STEP)
    stage, next_stage = entries.obs[rows, :7].argmax(1), entries.obs[rows + 1, :7].argmax(1)
    wanted = np.where(stage == 1, -1, np.isin(next_stage, [1, 6]))
    assert entries.opponent_action[rows, 0].tolist() == wanted.tolist()


@pytest.mark.slow
def test_a_game_that_throws_now_and_then_is_played_again():
    rollouts = play(toy_plan("Flaky", game_args="chance=0.02"), updates=12)
    assert sum(rollout.game_errors for rollout in rollouts) > 0
    with pytest.raises(UserCodeError, match="the simulator fell over"):
        play(make_plan(game="tests.games:Broken"))


def test_agents_with_different_spaces_get_a_policy_each_and_cannot_share():
    assert list(toy_plan("Roles").specs) == ["small", "large"]
    with pytest.raises(InputError, match=r"small and large .* different spaces"):
        toy_plan("Roles", sharing="all")


@pytest.mark.parametrize(
    ("settings", "wanted"),
    [
        ({}, ["adversary", "adversary", "adversary", "agent"]),
        ({"sharing": "agent"}, ["adversary_0", "adversary_1", "adversary_2", "agent_0"]),
        ({"policies": {"adversary_1": "odd"}}, ["adversary", "odd", "adversary", "agent"]),
    ],
)
def test_who_plays_which_seat(settings, wanted):
    assert list(make_plan(game="mpe/simple_tag-v4", **settings).policy_of_seat.values()) == wanted


def test_a_reward_before_a_first_turn_belongs_to_the_episode_before():
    plan = make_plan(
        game=f"{__file__}:Advance",
        seat="second",
        opponents="random",
        history_size=3,
        games_per_shard=1,
        segment_length=0,
        **ALREADY_CHECKED,
    )
    for length in (0, 1, 2):
        rollouts = play(with_segments(plan, length), updates=4)
        parts = [part for rollout in rollouts for part in rollout.trajectories.values()]
        rewards = np.concatenate(
            [find_transitions(part, plan.settings, True, 0).reward for part in parts]
        )
        assert rewards[:3].tolist() == [6, 6, 1], length


class Advance(AECEnv):
    """The second seat gets a reward of 5 before its only move, and 1 after it."""

    possible_agents = ("first", "second")

    def observation_space(self, agent):
        return Discrete(2)

    action_space = observation_space

    def observe(self, agent):
        return 0

    def reset(self, seed=None, options=None):
        self.agents, self.agent_selection = list(self.possible_agents), "first"
        self.rewards, self._cumulative_rewards = (dict.fromkeys(self.agents, 0) for _ in range(2))
        self.terminations, self.truncations = (dict.fromkeys(self.agents, False) for _ in range(2))
        self.infos = {agent: {} for agent in self.agents}

    def step(self, action):
        if self.terminations[mover := self.agent_selection]:
            return self._was_dead_step(action)
        self._cumulative_rewards[mover] = 0
        self.rewards = {"first": 0, "second": 5 if mover == "first" else 1}
        self.terminations = dict.fromkeys(self.agents, mover == "second")
        self.agent_selection = "second"
        return self._accumulate_rewards()
