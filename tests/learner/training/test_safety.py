"""--safety: the adversary that learns beside an agent with a history."""

import json

import numpy as np
import pytest

import sparring
from sparring.actors.workers.rollout import trial_schedule
from sparring.learner.config.plan import plan_run
from sparring.learner.config.safety import DEFAULT_SAFETY
from sparring.learner.report.sections.safety import on_frontier
from sparring.learner.training.learners import initial_weights, make_learner
from sparring.learner.training.matchmaking.fixed import Matchmaker
from sparring.protocols.checkpoint import read_checkpoint
from sparring.protocols.errors import InputError
from sparring.protocols.messages import agent_steps
from tests.learner.evaluation.agents import NO_SURVEY, save_agent
from tests.learner.evaluation.lure import LURE
from tests.support import CONSTANTS, make_plan, play, train

MEET = "tests.learner.training.test_generated:Meet"
TEAM = {"game": MEET, "opponents": CONSTANTS, "history_size": 3} | NO_SURVEY
BOTH_SEATS = {"history_size": 5, "seat": ("player_0", "player_1")}


@pytest.mark.parametrize(
    ("settings", "is_safe"),
    [
        ({"game": "kuhn"}, True),
        (LURE, True),
        (LURE | {"history_size": 1, "encoder": "recall"}, True),
        (LURE | {"history_size": 1}, False),
        (LURE | {"safety": 0}, False),
        (LURE | {"algo": "dqn"}, False),
        (BOTH_SEATS, False),
        (TEAM, False),
    ],
)
def test_only_an_agent_that_adapts_to_a_rival_meets_an_adversary_by_default(settings, is_safe):
    plan = plan_run(settings)
    assert (plan.settings.safety, len(plan.adversaries)) == (DEFAULT_SAFETY * is_safe, is_safe)


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        (TEAM, "one seat's gain was not the other's loss"),
        (BOTH_SEATS, "plays both seats itself"),
        (LURE | {"algo": "dqn"}, "cannot mix its play"),
        ({"game": "tests.games:Bandit"} | NO_SURVEY, "does not have two seats"),
    ],
)
def test_safety_is_refused_where_there_can_be_no_adversary(settings, reason):
    with pytest.raises(InputError, match=f"{reason}.* Give --safety 0"):
        plan_run(settings | {"safety": 0.3})


def test_the_adversary_gets_its_share_of_the_trials_and_plays_each_to_its_end():
    plan = make_plan(games_per_shard=400, history_size=10, safety=0.25, mixed_trials=1)
    (assignment,) = Matchmaker(plan, None).assign(0, 0)
    schedule = trial_schedule(assignment, plan.settings, np.random.default_rng(0))
    hostile = np.array([lineup.has_adversary for lineup in assignment.lineups])[schedule]
    assert hostile.any(1).sum() == hostile[:, 5:].all(1).sum() == 100
    assert (np.diff(hostile.astype(int)) >= 0).all()
    assert 25 < (hostile[:, -1] & ~hostile[:, 0]).sum() < 60  # Another opponent led the agent on.


@pytest.mark.slow
def test_the_adversary_learns_from_its_own_seat_and_its_steps_do_not_count():
    plan = make_plan(**LURE, safety=0.25)
    played = play(plan)[0].trajectories
    assert set(played["adversary/rival"].seat) == {1}
    assert (len(played["adversary/rival"].lengths), agent_steps(played)) == (12, 48 * 4)
    assert initial_weights(plan).policy_for(plan.game.spec.seats[1]) == "shared"


@pytest.mark.slow
def test_a_safe_run_starts_from_one_without_an_adversary(tmp_path):
    plain = make_plan(**LURE, seed=5)
    source = save_agent(plain, initial_weights(plain), tmp_path)
    arrays = make_learner(make_plan(**LURE, safety=0.5, start_from=source), None).weights.arrays
    ours, theirs = (arrays[name]["actor.0.weight"] for name in ("shared", "adversary/rival"))
    assert (ours == initial_weights(plain).arrays["shared"]["actor.0.weight"]).all()
    assert (theirs != ours).any()


@pytest.mark.slow
@pytest.mark.parametrize("segment_length", [0, 3])
def test_a_resumed_run_with_an_adversary_has_the_same_weights(segment_length, tmp_path):
    settings = LURE | {"games_per_shard": 2, "segment_length": segment_length, "steps": 120}
    settings |= {"evaluators": 0, "checkpoint_every": 30, "keep_checkpoints": 10}
    whole = train(tmp_path, **settings)
    for checkpoint in sorted(tmp_path.glob("checkpoints/*.ckpt"))[-2:]:
        checkpoint.unlink()
    (tmp_path / "summary.json").unlink()
    assert "adversary/rival" in read_checkpoint(tmp_path).weights.specs
    resumed = sparring.train(resume=tmp_path)
    assert (resumed["weights_sha256"], resumed["warnings"]) == (whole["weights_sha256"], [])


def test_the_frontier_leaves_out_an_agent_that_another_beats_in_both():
    worst, gain = np.array([-3.0, 0, -2, -1, 0]), np.array([9.0, 1, 4, 5, 0])
    assert on_frontier(worst=worst, gain=gain).tolist() == [1, 3, 0]


@pytest.mark.slow
def test_safety_keeps_an_agent_from_being_led_and_the_report_draws_the_price(tmp_path):
    """One weak move makes the best unsafe agent bold, and a trap then takes 3 from it."""
    runs, lost = [tmp_path / "bold", tmp_path / "safe"], []
    for run, safety, steps in zip(runs, (0, 0.9), (15_000, 40_000), strict=True):
        summary = train(run, **LURE, safety=safety, steps=steps, encoder="mean")
        assert summary["test"]["reward"] > (0.8, 0.45)[safety > 0]
        result = sparring.exploit(run, steps=10_000, actors=0, metrics_port=0, encoder="mean")
        lost.append(-result["agent_reward"])
    assert lost[0] > 0.4 and lost[1] < 0.1
    rows = map(json.loads, (runs[1] / "metrics.jsonl").read_text().splitlines())
    assert [row for row in rows if row["kind"] == "update"][-1]["reward_against_adversary"] > -0.1

    sparring.report(runs, out=tmp_path / "page.html")
    assert "lost beyond the value" in (tmp_path / "page.html").read_text()
    assert (tmp_path / "page-figures" / "safety.png").is_file()
