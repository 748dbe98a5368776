from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from sparring.actors.play.history import Forgetting, make_history
from sparring.actors.policy.policy import Policy
from sparring.actors.workers.online_test.evaluator import Evaluator
from sparring.actors.workers.online_test.results import standard_error
from sparring.actors.workers.online_test.schedule import make_schedule
from sparring.protocols.registries import ENCODERS
from sparring.protocols.settings import Settings
from tests.actors.toys import toy_plan
from tests.support import CONSTANTS, TINY_KUHN, lively_weights, make_plan


@cache
def guessing_plan():
    return toy_plan(
        "Guess",
        seat="guesser",
        opponents=CONSTANTS,
        history_size=3,
        test_pass=1,
        opponent_id=0,
        test_episodes=7,
    )


def latents(**options):
    """Return the latents [episodes, W] against a constant hider: only our own guesses vary."""
    plan = guessing_plan()
    evaluator = Evaluator(replace(plan.settings, **options), plan.test)
    return evaluator.play(lively_weights(plan), {}, dump_latents=True).latents["latent"]


def test_the_history_clears_every_history_size_episodes():
    z = latents()
    assert [bool((row == z[0]).all()) for row in z] == [1, 0, 0, 1, 0, 0, 1]


def test_with_the_last_episode_only_the_one_before_it_is_forgotten():
    plan = make_plan(**TINY_KUHN, encoder="recall")
    spec, params = plan.specs["shared"], lively_weights(plan).arrays["shared"]
    entries, slot = np.random.default_rng(0).random((3, 2, 1, 17), np.float32), np.array([0])

    def states(episodes, only):
        policy = Policy(replace(spec, settings=replace(spec.settings, last_episode_only=only)))
        history, seen = make_history(policy, 1, Forgetting(9)), []
        for step, ending in entries[episodes]:
            history.clock[slot] = 1
            history.add_steps(params, slot, step)
            seen.append(history.state.copy())
            history.add_endings(params, slot, ending)
            history.close_episodes(slot, np.zeros(1))
        return seen[-1], history.state

    during, after = states([0, 1, 2], only=True)
    assert (during == states([1], only=False)[1]).all() and (after == states([2], False)[1]).all()


def test_a_sliding_history_never_clears():
    z = latents(pop_oldest_episode=True)
    np.testing.assert_allclose(z[:3], latents()[:3], atol=1e-6)
    assert not any((row == z[0]).all() for row in z[1:])


@pytest.mark.parametrize(
    ("forgetting", "scores", "kept"),
    [
        (Forgetting(3, pop_oldest=True), [0, 0, 0, 0, 0], [3, 4]),
        (Forgetting(9, reward_drop_ratio=0.8), [0, 1, 1, 0.7, 0.7], [3, 4]),
        (Forgetting(9, reward_drop_ratio=0.6), [0, 1, 1, 0.7], [0, 1, 2, 3]),
        (Forgetting(9, reward_drop_ratio=0.3), [0.1, 0.1, 0.1], [0, 1, 2]),
        (Forgetting(3, reward_drop_ratio=0.5), [1, 1, 1, 0], [3]),
    ],
)
@pytest.mark.parametrize("encoder", ENCODERS)
def test_a_history_is_as_if_only_the_kept_episodes_had_been(forgetting, scores, kept, encoder):
    plan = make_plan(**TINY_KUHN, encoder=encoder)
    policy, params = Policy(plan.specs["shared"]), lively_weights(plan).arrays["shared"]
    entries = np.random.default_rng(0).random((len(scores), 2, 1, 17), np.float32)

    def after(episodes, forgetting):
        history, slot = make_history(policy, 2, forgetting), np.array([1])
        for episode in episodes:
            history.clock[slot] = 1
            history.add_steps(params, slot, entries[episode, 0])
            history.add_endings(params, slot, entries[episode, 1])
            history.close_episodes(slot, np.array([scores[episode]]))
        return history

    history, wanted = after(range(len(scores)), forgetting), after(kept, Forgetting(9))
    assert history.episode.tolist() == [0, len(kept)]
    np.testing.assert_allclose(history.state, wanted.state, atol=1e-5)


def test_a_switch_schedule_moves_on_through_the_pool():
    schedule = make_schedule(Settings(test_pass=1, opponent_switch_schedule=(2, 1, 2)), [0] * 4)
    assert schedule[0, 3].tolist() == [3, 3, 0, 1, 1]


def test_switch_periods_alternate_two_opponents_within_their_bounds():
    settings = Settings(
        test_pass=20, test_episodes=30, opponent_switch_period_min=2, opponent_switch_period_max=4
    )
    trials = make_schedule(settings, [0] * 3)[:, 2]
    stays = [np.diff(np.flatnonzero(np.diff(trial, prepend=-1))) for trial in trials]
    assert set(trials.flat) == {2, 0} and (trials[:, 0] == 2).all()
    assert set(np.concatenate(stays)) == {2, 3, 4}


def test_switching_in_kuhn_really_changes_the_opponent():
    plan = make_plan(
        **TINY_KUHN,
        test_opponents=["kuhn:0,0", "kuhn:1,1"],
        opponent_switch_schedule=[1, 1],
        test_pass=3000,
    )
    showdown = (
        Evaluator(plan.settings, plan.test).play(lively_weights(plan), {}).metrics["showdown"]
    )
    (first, second), (third, fourth) = showdown.mean(0)
    assert (first, second) == pytest.approx((fourth, third), abs=0.04)
    assert abs(first - second) > 0.05


def test_an_endless_episode_is_cut_and_marked():
    plan = toy_plan("Endless", step_cap=9, test_pass=3)
    evaluator = Evaluator(plan.settings, plan.test)
    result = evaluator.report(evaluator.play(lively_weights(plan), {}), 0)
    assert (result["incomplete_episodes"], result["episode_length"]) == (3, 9)


def test_the_standard_error_leaves_out_the_fixed_differences_among_opponents():
    assert standard_error(np.array([[0.0, 100], [2, 102]])) == pytest.approx(0.5**0.5)
    assert standard_error(np.array([[0.0, 2]])) == 1
    assert standard_error(np.array([[5.0]])) is None


def test_with_strangers_the_standard_error_covers_their_draw():
    values = np.array([[0.0, 100, 10, 30], [2, 102, 10, 30]])
    assert standard_error(values, np.arange(4)) == pytest.approx(
        np.std([1, 101, 10, 30], ddof=1) / 2
    )
    assert standard_error(values, np.array([0, 0, 1, 1])) == pytest.approx((51 - 20) / 2)
    assert standard_error(np.array([[0.0, 2], [2, 0]]), np.arange(2)) == pytest.approx(0.5**0.5)
