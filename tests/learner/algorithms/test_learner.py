"""The learner's forward pass and updates, against the actors' and against the papers."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch

from sparring import vtrace
from sparring.actors.policy.policy import Policy
from sparring.learner.algorithms.data_parallel import map_parts
from sparring.learner.algorithms.normaliser import add_samples
from sparring.learner.algorithms.schedules import Schedule, schedule_at
from sparring.learner.algorithms.transitions import find_transitions
from sparring.learner.algorithms.vtrace.loss import clipped_surrogate
from sparring.learner.training.learners import learner_from_weights
from sparring.protocols.errors import RunError
from sparring.protocols.settings import Settings
from tests.learner.algorithms.cases import (
    ENCODER_CASES,
    FEATURE_CASES,
    INPUT_CASES,
    SCHEDULE,
    forward,
    played,
    toy,
)
from tests.support import CONSTANTS, TINY_KUHN, lively_weights, make_plan, play


@pytest.mark.slow
@pytest.mark.parametrize("case", [*ENCODER_CASES, *FEATURE_CASES, *INPUT_CASES])
def test_the_learner_finds_the_actors_log_probabilities_and_moves_every_layer(case):
    """The learner runs the encoder's sequence form on torch, the actors its step form on NumPy."""
    run, acted = played(case), []
    for rollout in run.rollouts:
        for data in rollout.trajectories.values():
            rows = np.flatnonzero(~data.entries.is_ending)
            acted.append(data.entries.behaviour_log_prob[rows])
            out = forward(run.plan, run.weights, data, rows)[2]
            np.testing.assert_allclose(out.log_prob.detach(), acted[-1], atol=1e-5)
    assert np.concatenate(acted).std() > 0.005

    learner = learner_from_weights(run.weights, run.settings(passes=1))
    (metrics,) = learner.update(run.data, SCHEDULE).values()
    assert np.isfinite(list(metrics.values())).all()
    ((name, after),) = learner.weights.arrays.items()
    before = run.weights.arrays[name]
    assert not [k for k, array in after.items() if "weight" in k and (array == before[k]).all()]


def test_the_latent_is_the_two_level_mean_of_the_paper():
    plan = make_plan(**TINY_KUHN, has_episode_count=False, has_rew_done=False)
    weights = lively_weights(plan)
    trajectory = play(plan, weights)[0].trajectories["shared"].columns(np.array([2]))
    entries, arrays = trajectory.entries, weights.arrays["shared"]
    encoder = Policy(plan.specs["shared"]).encoder
    episodes, expected = [[]], []
    for obs, action, ending in zip(entries.obs, entries.action, entries.is_ending, strict=True):
        means = [np.mean(episode, 0) if episode else np.zeros((1, 64)) for episode in episodes]
        expected.append(encoder.summarise(arrays, np.mean(means, 0))[0])
        hot = np.zeros(2) if ending else np.eye(2)[int(action[0])]
        episodes[-1].append(encoder.embed(arrays, np.concatenate([obs, hot])[None]))
        if ending:
            episodes.append([])
    _, _, outputs = forward(plan, weights, trajectory, np.arange(len(entries)))
    np.testing.assert_allclose(outputs.latent.detach(), expected, atol=1e-5)


@pytest.mark.parametrize("clip_ratio", [None, 1e6])
def test_the_gradient_is_impalas_with_the_importance_weight_applied_once(clip_ratio):
    """A surrogate that never clips is IMPALA without a bound on ρ."""
    plan = make_plan(
        **toy("Masked"),
        algo="impala",
        clip_ratio=clip_ratio,
        clip_rho=(clip_ratio and "none") or 1,
        reward_scale=1,
    )
    settings, weights = plan.settings, lively_weights(plan)
    trajectory = play(plan)[0].trajectories["shared"]  # By other weights, and so off policy.
    params, _, outputs = forward(plan, weights, trajectory, np.arange(len(trajectory.entries)))

    def by_time(x):  # [T + 1, B]: every episode has four steps and an ending.
        return torch.as_tensor(x).reshape(-1, 5).T

    learner = learner_from_weights(weights, settings).policies["shared"]
    value = by_time(learner.policy.value(params, outputs.inputs, outputs.ensemble_draw))
    log_prob, entropy = by_time(outputs.log_prob), by_time(outputs.distribution.entropy())
    log_rhos = (log_prob - by_time(trajectory.entries.behaviour_log_prob))[:4]
    ended = by_time(trajectory.entries.kind)[4] == 2
    vs, advantage = vtrace.from_importance_weights(
        log_rhos,
        torch.full_like(log_rhos, settings.discount),
        by_time(trajectory.entries.reward)[:4],
        value[:4],
        value[4] * ~ended,
        settings.clip_rho,
        settings.clip_rho,
    )
    value_loss = settings.value_weight * 0.5 * (vs - value[:4]) ** 2
    expected = (-log_prob[:4] * advantage + value_loss - 0.3 * entropy[:4]).mean()
    schedule = replace(SCHEDULE, entropy_weight=0.3)
    batch = learner.objective.make_minibatch(trajectory, schedule, weights.arrays["shared"])
    found, _ = learner.objective.loss(params, batch)
    layers = [params["actor.0.weight"], params["critic.0.weight"]]
    assert log_rhos.abs().max() > 0.05
    torch.testing.assert_close(*(torch.autograd.grad(loss, layers) for loss in (found, expected)))


def test_the_surrogate_stops_rewarding_a_ratio_beyond_the_clip():
    ratio, advantage = torch.tensor([[2, 2, 0.5, 0.5], [1, -1, 1, -1]])
    gain = clipped_surrogate(ratio=ratio, advantage=advantage, clip=0.25)
    assert gain.tolist() == [1.25, -2, 0.5, -0.75]


def test_warm_up_trains_only_encoder_and_identifier():
    plan, before, rollouts = played("mean")
    learner = learner_from_weights(before, plan.settings)
    learner.update(rollouts[0].trajectories, replace(SCHEDULE, warming_up=True))
    after = learner.weights.arrays["shared"]
    moved = {k.split(".")[0] for k, v in before.arrays["shared"].items() if (v != after[k]).any()}
    assert moved == {"encoder", "identifier"}


def test_schedules_follow_the_steps():
    settings = Settings(
        learning_rate=1,
        entropy_weight=0.5,
        final_entropy_weight=None,
        bonus_weight=2,
        bonus_steps=40,
        warm_up_steps=11,
    )
    early, late = (schedule_at(steps, 100, settings) for steps in (10, 50))
    assert early == Schedule(0.9, 0.5, 1.5, True, 0.1, first_learning_rate=1)
    assert late == Schedule(0.5, 0.5, 0, False, 0.5, first_learning_rate=1)
    assert late.for_adversary() == replace(late, learning_rate=1, entropy_weight=0)
    assert schedule_at(99, 100, replace(settings, bonus_weight=np.inf)).bonus_weight == np.inf


def test_the_bonus_adds_to_the_reward_or_replaces_it():
    plan = make_plan(
        **toy("Guess"),
        seat="guesser",
        opponents=CONSTANTS,
        history_size=2,
        bonus_weight=1,
    )
    (trajectory,) = play(plan)[0].trajectories.values()
    steps = ~trajectory.entries.is_ending
    reward, bonus = trajectory.entries.reward[steps], trajectory.entries.bonus[steps]
    assert bonus == pytest.approx(0.5, abs=0.1)  # An untrained guess between two opponents.
    assert find_transitions(trajectory, plan.settings, True, 2).reward == pytest.approx(
        reward + 2 * bonus
    )
    assert find_transitions(trajectory, plan.settings, True, np.inf).reward == pytest.approx(bonus)


def test_running_moments_match_those_of_all_samples():
    samples = np.random.default_rng(0).normal(1e6, 3, (50, 2))
    moments = add_samples(add_samples(np.zeros((3, 2)), samples[:7]), samples[7:])
    np.testing.assert_allclose(moments, [[50, 50], samples.mean(0), samples.var(0)])


def test_a_rare_reward_is_at_most_forty_scales_also_after_a_resume():
    plan = make_plan(**TINY_KUHN | {"discount": 0, "reward_scale": None})
    weights = lively_weights(plan)
    data = play(plan, weights)[0].trajectories["shared"]
    first, resumed = (learner_from_weights(weights, plan.settings).policies["shared"] for _ in "ab")
    data.entries.reward[:] = 0
    for _ in range(1 + 4000 // data.steps):
        first.update_statistics(data)
    data.entries.reward[0] = 20
    first.update_statistics(data)
    data.entries.reward[0] = 0
    resumed.normaliser.load(first.normaliser.state())
    resumed.update_statistics(data)
    assert first.statistics["reward_scale"] == resumed.statistics["reward_scale"] == 0.5


def test_a_non_finite_gradient_is_never_applied():
    plan = make_plan(**TINY_KUHN)
    before = lively_weights(plan)
    (rollout,) = play(plan, before)
    rollout.trajectories["shared"].entries.behaviour_log_prob[:] = np.nan
    learner = learner_from_weights(before, plan.settings)
    with pytest.raises(RunError, match="No gradient was finite"):
        for _ in range(10):
            assert learner.update(rollout.trajectories, SCHEDULE)["shared"]["non_finite_share"] == 1
    assert learner.weights.sha256 == before.sha256


@pytest.mark.slow
@pytest.mark.parametrize("encoder", ["mean", "recall"])
def test_threads_share_a_minibatch_without_changing_its_gradient_or_metrics(encoder):
    plan = make_plan(**TINY_KUHN, encoder=encoder, novelty_weight=1)
    weights, metrics = lively_weights(plan), []
    data = play(plan, weights)[0].trajectories
    for threads in (1, 3):
        settings = replace(plan.settings, learner_threads=threads, minibatches=1)
        metrics.append(learner_from_weights(weights, settings).update(data, SCHEDULE)["shared"])
    assert metrics[0] == pytest.approx(metrics[1], rel=1e-4, abs=1e-6)


@pytest.mark.parametrize("failing", [0, 2])
def test_a_thread_that_fails_leaves_none_waiting(failing):
    def work(part, mean):
        return mean(np.array([1 / (part != failing)]))

    with pytest.raises(ZeroDivisionError), ThreadPoolExecutor(2) as threads:
        map_parts(work, range(3), threads)


def test_nothing_counts_as_clipped_on_policy():
    run = played("a2c")
    metrics = learner_from_weights(run.weights, run.settings()).update(run.data, SCHEDULE)
    assert metrics["shared"]["clipped_share"] == 0
