"""The learner's view of a trajectory, against the actors' and against the papers."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch

from actors.policy.encoders import scan
from actors.policy.policy import Policy
from actors.policy.upload import upload
from learner import vtrace
from learner.algorithms.minibatch import Minibatch, Outputs
from learner.algorithms.schedules import Schedule, schedule_at
from learner.algorithms.sharing import together
from learner.algorithms.transitions import transitions
from learner.jobs.learners import learner_for
from learner.maths.moments import merge_moments
from learner.maths.surrogate import clipped_surrogate
from protocols.errors import RunError
from protocols.settings import Settings
from tests.support import CONSTANTS, TINY_KUHN, lively_weights, make_plan, play, tensors

PLAIN = Schedule(learning_rate=1e-3, entropy_weight=0, bonus_weight=0, warming_up=False)
SEGMENTS = {"segment_length": 3}
TOLLS = {"game": "tests.games:Tolls", "history_size": 3, "games_per_shard": 3}

CASES = {
    "mean": TINY_KUHN,
    "none": TINY_KUHN | {"encoder": "none"},
    "gru": TINY_KUHN | {"encoder": "gru"},
    "mean in segments": TINY_KUHN | SEGMENTS,
    "gru in segments": TINY_KUHN | SEGMENTS | {"encoder": "gru"},
    "multiscale in segments": TINY_KUHN | SEGMENTS | {"encoder": "multiscale"},
    "turns in segments": TOLLS | SEGMENTS,
    "one episode": TOLLS | {"segment_length": 4, "use_meta_episode": False},
    "lili": TINY_KUHN | {"baseline": "lili"},
    "lili in segments": TINY_KUHN | SEGMENTS | {"baseline": "lili"},
    "liam": TOLLS | {"baseline": "liam"},
    "opponent's action": TINY_KUHN | {"self_action_mode": False, "has_meta_time_step": True},
    "opponent's view": TINY_KUHN | {"self_action_mode": False, "self_obs_mode": False},
    "gru of the opponent's view": TINY_KUHN
    | {"self_action_mode": False, "self_obs_mode": False, "encoder": "gru"},
    "hints": TINY_KUHN
    | {"all_has_all_time_steps": True, "all_has_rew_done": True, "all_has_last_action": True},
    "simple ensemble": TINY_KUHN | {"ensemble": "simple"},
    "implicit ensemble": TINY_KUHN | {"ensemble": "implicit"},
    "masks": {"game": "tests.games:Masked"},
    "reals": {"game": "tests.games:Target", "history_size": 2},
    "images": {"game": "tests.games:Nested", "history_size": 2},
    "both seats": {"game": "classic/leduc_holdem-v4", "history_size": 4, "segment_length": 2},
}


def replayed(plan, weights, trajectory, rows):
    ((name, spec),) = plan.specs.items()
    params = tensors(weights.arrays[name])
    steps = replace(transitions(trajectory, plan.settings, False, 0), valued=rows)
    return params, Outputs(
        Policy(spec), params, Minibatch(trajectory, steps, PLAIN, weights.arrays[name])
    )


@pytest.mark.parametrize("case", CASES)
def test_the_learners_log_probabilities_are_the_actors(case):
    """The learner uses the encoder's sequence form on torch, the actors its step form on NumPy."""
    plan = make_plan(**CASES[case])
    weights, seen = lively_weights(plan), []
    for rollout in play(plan, weights, updates=6):
        for trajectory in rollout.trajectories.values():
            rows = np.flatnonzero(~trajectory.entries.is_ending)
            _, outputs = replayed(plan, weights, trajectory, rows)
            seen += list(acted := trajectory.entries.behaviour_log_prob[rows])
            np.testing.assert_allclose(outputs.log_prob.detach(), acted, atol=1e-5)
    assert np.std(seen) > 0.01


@pytest.mark.parametrize("case", CASES)
def test_an_update_moves_every_layer_and_stays_finite(case):
    plan = make_plan(**CASES[case])
    before = lively_weights(plan)
    learner = learner_for(before, plan.settings)
    (figures,) = learner.update(play(plan, before, updates=3)[-1].trajectories, PLAIN).values()
    assert np.isfinite(list(figures.values())).all()
    ((name, after),) = learner.weights.arrays.items()
    still = [k for k, v in after.items() if "weight" in k and (v == before.arrays[name][k]).all()]
    assert not still


def test_the_latent_is_the_two_level_mean_of_the_paper():
    plan = make_plan(**TINY_KUHN, has_episode_count=False, has_rew_done=False)
    weights = lively_weights(plan)
    trajectory = play(plan, weights)[0].trajectories["shared"].columns(np.array([2]))
    entries, arrays = trajectory.entries, weights.arrays["shared"]
    encoder = Policy(plan.specs["shared"]).encoder
    episodes, wanted = [[]], []
    for obs, action, ending in zip(entries.obs, entries.action, entries.is_ending, strict=True):
        means = [np.mean(episode, 0) if episode else np.zeros((1, 64)) for episode in episodes]
        wanted.append(encoder.summarise(arrays, np.mean(means, 0))[0])
        hot = np.zeros(2) if ending else np.eye(2)[int(action[0])]
        episodes[-1].append(encoder.embed(arrays, np.concatenate([obs, hot])[None]))
        if ending:
            episodes.append([])
    _, outputs = replayed(plan, weights, trajectory, np.arange(len(entries)))
    np.testing.assert_allclose(outputs.latent.detach(), wanted, atol=1e-5)


@pytest.mark.parametrize("decays", [False, True])
@pytest.mark.parametrize("longest", [9, 16, 17, 300])
def test_the_compiled_scan_and_its_gradient_match_the_gpus_form(longest, decays):
    rng, lengths, size = np.random.default_rng(0), np.array([5, 1, longest]), 6 + longest
    rows, source = np.array([0, 3, 5, 6, size - 1]), rng.integers(6, size=size)
    each = [
        scan.Scan(keep, *(rng.random(shape, np.float32) for shape in (size, (3, 4), 5)))
        for keep in (rng.random(size) > 0.3, np.full(size, 0.999))
    ]
    scans = scan.Scans(each, lengths, rows, np.float32([1, 0.99, 0.5, 0]) if decays else None)
    x = torch.tensor(rng.random((2, 6, 4), np.float32), requires_grad=True)
    outputs = [torch.stack(list(form(x, source))) for form in (scans, upload(scans, "cpu"))]
    torch.testing.assert_close(*outputs, rtol=1e-4, atol=1e-5)
    gradients = (torch.autograd.grad(y.square().sum(), x) for y in outputs)
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(("kinds", "kept"), [(200, 200), (300, 900)])
def test_distinct_rows_rebuild_their_input(kinds, kept):
    x = torch.tensor(np.random.default_rng(0).random((kinds, 3), np.float32)).repeat(3, 1)
    rows, index = scan.distinct_rows(x)
    assert len(rows) == kept and rows[index].equal(x)


@pytest.mark.parametrize("clip_ratio", [None, 1e6])
def test_the_gradient_is_impalas_with_the_importance_weight_applied_once(clip_ratio):
    """A surrogate that never clips is IMPALA without a bound on ρ."""
    plan = make_plan(
        game="tests.games:Masked",
        algo="impala",
        clip_ratio=clip_ratio,
        clip_rho=(clip_ratio and "none") or 1,
        reward_scale=1,
    )
    settings, weights = plan.settings, lively_weights(plan)
    trajectory = play(plan)[0].trajectories["shared"]  # By other weights, and so off policy.
    params, outputs = replayed(plan, weights, trajectory, np.arange(len(trajectory.entries)))

    def by_time(x):  # [T + 1, B]: every episode has four steps and an ending.
        return torch.as_tensor(x).reshape(-1, 5).T

    learner = learner_for(weights, settings).policies["shared"]
    value = by_time(learner.policy.value(params, outputs.inputs, outputs.draw))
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
    wanted = (-log_prob[:4] * advantage + value_loss - 0.3 * entropy[:4]).mean()
    schedule = replace(PLAIN, entropy_weight=0.3)
    found, _ = learner.objective(params, trajectory, schedule, weights.arrays["shared"])
    layers = [params["actor.0.weight"], params["critic.0.weight"]]
    assert log_rhos.abs().max() > 0.05
    torch.testing.assert_close(*(torch.autograd.grad(loss, layers) for loss in (found, wanted)))


def test_the_surrogate_stops_rewarding_a_ratio_beyond_the_clip():
    ratio, advantage = torch.tensor([[2, 2, 0.5, 0.5], [1, -1, 1, -1]])
    gain = clipped_surrogate(ratio=ratio, advantage=advantage, clip=0.25)
    assert gain.tolist() == [1.25, -2, 0.5, -0.75]


def test_warm_up_trains_only_encoder_and_identifier():
    plan = make_plan(**TINY_KUHN)
    before = lively_weights(plan)
    learner = learner_for(before, plan.settings)
    learner.update(play(plan, before)[0].trajectories, replace(PLAIN, warming_up=True))
    after = learner.weights.arrays["shared"]
    moved = {k.split(".")[0] for k, v in before.arrays["shared"].items() if (v != after[k]).any()}
    assert moved == {"encoder", "identifier"}


def test_schedules_follow_the_steps():
    settings = Settings(
        learning_rate=1,
        entropy_weight=0.5,
        bonus_weight=2,
        bonus_steps=40,
        warm_up_steps=11,
    )
    assert schedule_at(10, 100, settings) == Schedule(0.9, 0.5, 1.5, True, 0.1)
    assert schedule_at(50, 100, settings) == Schedule(0.5, 0.5, 0, False, 0.5)
    assert schedule_at(99, 100, replace(settings, bonus_weight=np.inf)).bonus_weight == np.inf


def test_the_bonus_adds_to_the_reward_or_replaces_it():
    plan = make_plan(
        game="tests.games:Guess",
        seat="guesser",
        opponents=CONSTANTS,
        history_size=2,
        bonus_weight=1,
    )
    (trajectory,) = play(plan)[0].trajectories.values()
    steps = ~trajectory.entries.is_ending
    reward, bonus = trajectory.entries.reward[steps], trajectory.entries.bonus[steps]
    assert bonus == pytest.approx(0.5, abs=0.1)  # An untrained guess between two opponents.
    assert transitions(trajectory, plan.settings, True, 2).reward == pytest.approx(
        reward + 2 * bonus
    )
    assert transitions(trajectory, plan.settings, True, np.inf).reward == pytest.approx(bonus)


def test_running_moments_match_those_of_all_samples():
    samples = np.random.default_rng(0).normal(1e6, 3, (50, 2))
    moments = merge_moments(merge_moments(np.zeros((3, 2)), samples[:7]), samples[7:])
    np.testing.assert_allclose(moments, [[50, 50], samples.mean(0), samples.var(0)])


def test_a_non_finite_gradient_is_never_applied():
    plan = make_plan(**TINY_KUHN)
    before = lively_weights(plan)
    (rollout,) = play(plan, before)
    rollout.trajectories["shared"].entries.behaviour_log_prob[:] = np.nan
    learner = learner_for(before, plan.settings)
    with pytest.raises(RunError, match="No gradient was finite"):
        for _ in range(10):
            assert learner.update(rollout.trajectories, PLAIN)["shared"]["non_finite_share"] == 1
    assert learner.weights.sha256 == before.sha256


@pytest.mark.parametrize("encoder", ["mean", "recall"])
def test_threads_share_a_minibatch_without_changing_its_gradient_or_figures(encoder):
    plan = make_plan(**TINY_KUHN, encoder=encoder, novelty_weight=1)
    weights, figures = lively_weights(plan), []
    for threads in (1, 3):
        settings = replace(plan.settings, learner_threads=threads, minibatches=1)
        data = play(plan, weights)[0].trajectories
        figures.append(learner_for(weights, settings).update(data, PLAIN)["shared"])
    assert figures[0] == pytest.approx(figures[1], rel=1e-4, abs=1e-6)


@pytest.mark.parametrize("failing", [0, 2])
def test_a_thread_that_fails_leaves_none_waiting(failing):
    def work(part, mean):
        return mean(np.array([1 / (part != failing)]))

    with pytest.raises(ZeroDivisionError), ThreadPoolExecutor(2) as threads:
        together(work, range(3), threads)


def test_nothing_counts_as_clipped_on_policy():
    plan = make_plan(**TINY_KUHN, algo="a2c")
    weights = lively_weights(plan)
    figures = learner_for(weights, plan.settings).update(play(plan, weights)[0].trajectories, PLAIN)
    assert figures["shared"]["clipped_share"] == 0


@pytest.mark.parametrize("case", ["mean", "gru in segments", "lili", "reals", "images"])
@pytest.mark.parametrize(("device", "mixed"), [("cpu", True), ("cuda", False), ("cuda", True)])
def test_other_devices_and_precisions_agree_with_the_cpu(case, device, mixed):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("there is no GPU")
    plan = make_plan(**CASES[case] | {"passes": 1, "minibatches": 1})
    weights = lively_weights(plan)
    data = play(plan, weights, updates=3)[-1].trajectories
    other = learner_for(weights, replace(plan.settings, mixed_precision=mixed), device=device)
    (found,) = other.update(data, PLAIN).values()
    (wanted,) = learner_for(weights, plan.settings).update(data, PLAIN).values()
    for name in ("value_loss", "entropy", "gradient_norm"):
        assert found[name] == pytest.approx(wanted[name], rel=0.1 if mixed else 1e-2)
