"""DQN, Ape-X, VDN and QMIX: the maths against slow forms, and learning against known answers."""

from dataclasses import replace

import numpy as np
import pytest
from gymnasium.spaces import Dict, Discrete, MultiBinary
from pettingzoo import AECEnv

from sparring import load_agent
from sparring.actors.policy.policy import Policy
from sparring.learner.algorithms.q_learning.dqn import n_step_targets
from sparring.learner.algorithms.q_learning.replay import Replay
from sparring.learner.algorithms.q_learning.sum_tree import SumTree
from sparring.learner.algorithms.schedules import Schedule
from sparring.learner.training.learners import learner_from_weights
from sparring.protocols.checkpoint import read_checkpoint
from sparring.protocols.errors import InputError
from sparring.protocols.trajectory import Kind
from tests.learner.algorithms.cases import toy
from tests.support import TINY_KUHN, lively_weights, make_plan, play, train

FROZEN = Schedule(learning_rate=0, entropy_weight=0, bonus_weight=0, warming_up=False)
TWO_STEP = "examples/games/two_step.py:TwoStep"


def action_values(policy, arrays, obs, legal, extras=None):
    """[N, L] by the definition; NaN where an action is not legal."""
    seen, none = policy.features(arrays, obs, extras), np.zeros((len(obs), 0), np.float32)
    advantages = np.where(legal, policy.actor(arrays, seen, none), np.nan)
    return (
        policy.value(arrays, seen, none)[:, None] + advantages - np.nanmax(advantages, 1)[:, None]
    )


def test_a_sum_of_greedy_rewards_stops_at_an_end_and_at_a_truncation():
    discount, later = np.float32([0.5, 0.5, 0.5, 0, 0.5, 0.25, 0.5]), np.full(7, 80)
    given = {"reward": 2.0 ** np.arange(7), "discount": discount, "next_greedy": later, "n": 3}
    trace = discount * (np.arange(7) < 5)
    targets = n_step_targets(trace=trace, next_taken=later, **given)
    assert targets.tolist() == [3 + 10, 6, 8, 8, 32 + 10, 32 + 20, 64 + 40]
    assert n_step_targets(trace=trace, next_taken=later - 4, **given)[0] == 13 + 2 + 1


@pytest.mark.parametrize("fused", [True, False])
@pytest.mark.parametrize("game", [toy("Masked"), toy("") | {"game": f"{__file__}:Ring"}])
def test_the_targets_are_those_of_a_slow_transcription(game, fused):
    plan = make_plan(**game, algo="dqn", n_steps=2, discount=0.8, reward_scale=2, fused=fused)
    weights, ((name, data),) = lively_weights(plan), play(plan)[0].trajectories.items()
    own, online = learner_from_weights(weights, plan.settings).policies[name], weights.arrays[name]
    older = {key: np.float32(-1.3) * array for key, array in own.engine.arrays().items()}
    own.algorithm.target.arrays, own.algorithm.target.copy_every = older, 2
    with own.updating(None, FROZEN, 1):
        batch = next(own.algorithm.minibatches(data, np.random.default_rng(0)))
        minibatch = own.objective.make_minibatch(batch, FROZEN, own.statistics)
        _, metrics = own.objective.loss(own.engine.params(), minibatch)

    entries, errors = batch.entries, []
    legal = entries.legal | entries.is_ending[:, None]
    ours = action_values(own.policy, online, entries.obs, legal, entries.extras)
    theirs = action_values(own.policy, online | older, entries.obs, legal, entries.extras)
    for row in np.flatnonzero(entries.kind == Kind.STEP):
        end = row + 1 + (entries.kind[row + 1] == Kind.STEP)
        target = sum(0.8**k * reward / 2 for k, reward in enumerate(entries.reward[row:end]))
        if entries.kind[end] == Kind.TRUNCATED:
            target += 0.8 ** (end - row) * theirs[end].max()
        elif entries.kind[end] != Kind.TERMINATED:
            target += 0.8 ** (end - row) * theirs[end, np.nanargmax(ours[end])]
        if end > row + 1 and np.exp(entries.behaviour_log_prob[row + 1]) < 0.51:
            greedy, played = np.nanargmax(ours[row + 1]), int(entries.action[row + 1, 0])
            target += 0.8 * (theirs[row + 1, greedy] - theirs[row + 1, played])
        errors.append(ours[row, int(entries.action[row, 0])] - target)
    assert float(metrics["value_loss"]) == pytest.approx(0.5 * np.mean(np.square(errors)), rel=1e-4)


class Ring(AECEnv):
    """Two seats take turns to move a token round three places, until time is up.

    A move goes 0, 1 or 2 places on, and pays its seat. The second seat must go one place.
    """

    REWARD = np.array([[0, 1, 9], [2, 9, -1], [9, 0, 3]])  # by place and move; 9 is never legal
    metadata, possible_agents = {"name": "ring"}, ["first", "second"]

    def observation_space(self, agent):
        return Dict({"observation": Discrete(6), "action_mask": MultiBinary(3)})

    def action_space(self, agent):
        return Discrete(3)

    def observe(self, agent):
        mask = self.REWARD[self.place] < 9 if agent == "first" else np.arange(3) == 1
        mask = mask & (self.moves < 6)
        return {"observation": self.place + 3 * (agent != "first"), "action_mask": np.int8(mask)}

    def reset(self, seed=None, options=None):
        self.agents, self.agent_selection = list(self.possible_agents), "first"
        self.place, self.moves = np.random.default_rng(seed).integers(3), 0
        self.rewards, self._cumulative_rewards, self.terminations, self.truncations = (
            dict.fromkeys(self.agents, blank) for blank in (0, 0, False, False)
        )
        self.infos = {agent: {} for agent in self.agents}

    def step(self, action):
        agent = self.agent_selection
        if self.truncations[agent]:
            return self._was_dead_step(action)
        self._cumulative_rewards[agent] = 0
        self.rewards = {"first": self.REWARD[self.place, action] * (agent == "first"), "second": 0}
        self.place, self.moves = (self.place + action) % 3, self.moves + 1
        self.truncations = dict.fromkeys(self.agents, self.moves == 6)
        self.agent_selection = self.possible_agents[self.moves % 2]
        return self._accumulate_rewards()


@pytest.mark.slow
def test_the_action_values_are_those_of_value_iteration(tmp_path):
    legal, expected = Ring.REWARD < 9, np.zeros((3, 3))
    for _ in range(100):
        best = np.where(legal, expected, -np.inf).max(1)
        expected = Ring.REWARD + 0.6 * best[(np.arange(3)[:, None] + np.arange(3) + 1) % 3]
    settings = {"algo": "dqn", "epsilon": 0.5, "discount": 0.6, "reward_scale": 2}
    run = train(
        tmp_path / "run",
        **settings | {"game": f"{__file__}:Ring", "seat": "first", "opponents": "random"},
        steps=4000,
        shards=1,
        games_per_shard=24,
        replay_ratio=8,
        evaluators=0,
        minibatches=8,
        learning_rate=3e-3,
    )
    weights = read_checkpoint(run["run"]).weights
    ((name, spec),) = weights.specs.items()
    found = 2 * action_values(Policy(spec), weights.arrays[name], np.eye(3, 6, dtype="f"), legal)
    np.testing.assert_allclose(found[legal], expected[legal], atol=0.05)
    seen = {"observation": 2, "action_mask": np.int8([0, 1, 1])}
    assert {load_agent(run["run"]).act(seen) for _ in range(3)} == {2}


def test_items_are_drawn_in_proportion_to_their_priorities():
    priorities, rng = SumTree(5), np.random.default_rng(0)
    priorities.set(np.array([0, 1, 2, 4, 1]), np.array([1.0, 9, 0, 4, 3]))
    counts = np.bincount(np.concatenate([priorities.sample(7, rng) for _ in range(2000)]))
    np.testing.assert_allclose(counts / counts.sum(), np.array([1, 3, 0, 0, 4]) / 8, atol=0.01)


def test_importance_weights_undo_the_priorities_by_the_end():
    plan = make_plan(**toy("Masked"), algo="apex", games_per_shard=3)
    replay = Replay(plan.settings)
    replay.add(play(plan)[0].trajectories)
    replay.reprioritise([(np.array([0, 0, 1, 2]), np.array([0.5, 32, 1, 1]))])
    np.testing.assert_allclose(replay.priorities.leaves[:4], [8, 1, 1, 0])
    _, places, weights = replay.sample(4000, 1.0, np.random.default_rng(0))
    np.testing.assert_allclose(np.bincount(places, weights) / len(places), 1 / 3, atol=0.01)


def test_replay_never_gives_a_row_that_has_been_overwritten():
    plan = make_plan(game="CartPole-v1", algo="dqn", segment_length=20, replay_size=1000)
    replay = Replay(plan.settings)
    for rollout in play(plan, updates=9):
        replay.add(rollout.trajectories)
        (data,) = replay.sample(3000, 0, np.random.default_rng(0))[0].values()
        (rows,) = (data.entries.kind == Kind.STEP).nonzero()
        assert (data.entries.tick[rows + 1] == data.entries.tick[rows] + 1).all()
        assert data.steps == pytest.approx(3000, rel=0.05) and data.lengths.max() <= 10
    assert data.entries.tick.min() >= 6 * 20


def test_each_game_explores_with_its_own_epsilon_and_only_legally():
    plan = make_plan(**toy("Masked"), algo="apex", games_per_shard=8)
    weights = lively_weights(plan)
    weights.arrays["shared"]["epsilon"][:] = 0.4
    data = play(plan, weights)[0].trajectories["shared"]
    entries, steps = data.entries, data.entries.kind == Kind.STEP
    epsilon = np.repeat(0.4 ** (1 + data.game), data.lengths)[steps]
    chance, explored = (
        np.exp(entries.behaviour_log_prob[steps]),
        epsilon / entries.legal[steps].sum(1),
    )
    assert (np.isclose(chance, explored) | np.isclose(chance, 1 - epsilon + explored)).all()
    assert entries.legal[steps, entries.action[steps, 0].astype(int)].all()


def test_the_mixer_never_falls_as_a_utility_rises():
    plan = make_plan(game=TWO_STEP, algo="qmix")
    weights, rng = lively_weights(plan), np.random.default_rng(0)
    mixer, arrays = learner_from_weights(weights, plan.settings).lead, weights.arrays["shared"]
    global_state = rng.standard_normal((500, plan.specs["shared"].world), np.float32)
    utilities = 3 * rng.standard_normal((500, 2), np.float32)
    before = mixer.mix(arrays, utilities, global_state)
    for rise in np.eye(2, dtype=np.float32):
        assert (mixer.mix(arrays, utilities + rise, global_state) > before).all()


@pytest.mark.parametrize("sharing", ["all", "agent"])
def test_vdns_error_is_that_of_the_sum_when_a_seat_ends_early(sharing):
    options = {"n_steps": 1, "reward_scale": 1, "discount": 0.5, "normalise_observations": False}
    plan = make_plan(**toy("EarlyExit"), algo="vdn", sharing=sharing, **options)
    weights, data = lively_weights(plan), play(plan)[0].trajectories
    data = {name: own.columns(np.flatnonzero(own.game == 0)) for name, own in data.items()}
    taken, best, reward = np.zeros((3, 5))
    for name, own in data.items():
        entries, policy = own.entries, Policy(plan.specs[name])
        values = action_values(policy, weights.arrays[name], entries.obs, True, entries.extras)
        for row in np.flatnonzero(entries.kind != Kind.TERMINATED):
            tick = entries.tick[row]
            taken[tick] += values[row, int(entries.action[row, 0])]
            best[tick] += values[row].max()
            reward[tick] += entries.reward[row] / len(plan.game.spec.seats)
    expected = 0.5 * np.square(taken[:4] - reward[:4] - 0.5 * best[1:]).mean()
    metrics = learner_from_weights(weights, plan.settings).update(data, FROZEN)
    assert next(iter(metrics.values()))["value_loss"] == pytest.approx(expected, rel=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        TINY_KUHN | {"algo": "apex", "encoder": "recall", "segment_length": 3},
        TINY_KUHN | {"algo": "dqn", "encoder": "mean", "ensemble": "simple"},
        {"game": TWO_STEP, "algo": "qmix", "sharing": "agent", "history_size": 2},
    ],
)
def test_torch_learns_what_the_fused_path_does(settings):
    plan, found = make_plan(**settings | {"minibatches": 1}), []
    weights = lively_weights(plan)
    data = play(plan, weights, updates=2)[-1].trajectories
    for fused in (True, False):
        shaped = {
            n: replace(s, settings=replace(s.settings, fused=fused)) for n, s in plan.specs.items()
        }
        found.append(
            learner_from_weights(replace(weights, specs=shaped), plan.settings).update(data, FROZEN)
        )
    for name, metrics in found[0].items():
        assert (
            metrics == pytest.approx(found[1][name], rel=1e-3, abs=1e-6)
            and metrics["gradient_norm"]
        )


@pytest.mark.slow
def test_pictures_stay_bytes_and_only_the_newest_checkpoint_has_replay(tmp_path):
    small = {"steps": 200, "shards": 1, "games_per_shard": 4, "minibatches": 1, "test_pass": 1}
    game = f"{__file__}:picture_game"
    train(tmp_path, game=game, algo="dqn", checkpoint_every=50, keep_checkpoints=0, **small)
    (replay,), updates = tmp_path.glob("*/replay-*"), sorted(tmp_path.glob("*/update-*"))
    assert len(updates) > 2 and replay.name[7:] == updates[-1].name[7:]
    assert read_checkpoint(replay).training.optimisers["shared"]["replay.obs."].dtype == np.uint8


def picture_game():
    import gymnasium

    space = gymnasium.spaces.Box(0, 255, (32, 32, 3), np.uint8)
    game = gymnasium.make("FrozenLake-v1")
    return gymnasium.wrappers.TransformObservation(
        game, lambda s: space.low + np.uint8(9 * s), space
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"game": "Pendulum-v1", "algo": "dqn"}, "continuous. Use --algo appo"),
        ({"game": "classic/rps-v2", "algo": "qmix"}, "needs a shared reward.*Use --algo dqn"),
        ({"game": "CartPole-v1", "algo": "vdn"}, "only one seat learns"),
        ({"game": "tests.games:Tolls", "algo": "vdn"}, "take turns"),
        ({"game": "CartPole-v1", "algo": "dqn", "replay_size": 2**39}, "fit with --replay-size"),
        ({"game": "CartPole-v1", "greedy_values": True}, "follows from --algo"),
    ],
)
def test_what_cannot_work_is_refused_at_once(settings, message):
    with pytest.raises(InputError, match=message):
        make_plan(**settings)
