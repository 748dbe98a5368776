"""One contract for each seam, over its registry and the examples of users' own."""

from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import pytest
import torch

import learner
from actors.policy.policy import Policy
from learner.algorithms.minibatch import Minibatch, Outputs
from learner.algorithms.schedules import Schedule
from learner.algorithms.seams import LossTerm, RewardTerm
from learner.algorithms.transitions import transitions
from learner.jobs.learners import learner_for
from learner.storage.run_folder import read_metrics
from protocols.errors import InputError
from protocols.registries import ALGORITHMS, ENCODERS, LOSS_TERMS, REWARD_TERMS, look_up
from protocols.settings import Settings
from protocols.settings.fields import about
from tests.support import TINY_KUHN, lively_weights, make_plan, play, tensors, train

ROOT = Path(__file__).parents[3]
ENCODER = f"{ROOT}/examples/extending/last_entry.py:LastEntry"
LOSS, REWARD = (
    f"{ROOT}/examples/extending/terms.py:{name}" for name in ("GuessReward", "Boldness")
)
PLAIN = Schedule(learning_rate=1e-3, entropy_weight=0, bonus_weight=0, warming_up=False)
EVERY_TERM = {f"{name}_weight": 1 for name in (*LOSS_TERMS, *REWARD_TERMS)}
TOLLS = {"game": "tests.games:Tolls", "history_size": 3, "games_per_shard": 3}


def unrolled(plan, weights, data):
    ((name, spec),) = plan.specs.items()
    params = tensors(weights.arrays[name])
    steps = transitions(data, plan.settings, plan.settings.across_episodes, 0)
    batch = Minibatch(data, steps, PLAIN, weights.arrays[name])
    return params, batch, Outputs(Policy(spec), params, batch)


@pytest.mark.parametrize("game", [TINY_KUHN, TOLLS], ids=["kuhn", "tolls"])
@pytest.mark.parametrize("segment_length", [0, 3])
@pytest.mark.parametrize("encoder", [*ENCODERS, ENCODER])
def test_an_encoders_two_forms_agree_and_all_its_layers_learn(encoder, segment_length, game):
    plan = make_plan(**game, encoder=encoder, segment_length=segment_length)
    weights, learning = lively_weights(plan), set()
    for rollout in play(plan, weights, updates=5):
        for data in rollout.trajectories.values():
            params, batch, out = unrolled(plan, weights, data)
            acted = data.entries.behaviour_log_prob[batch.steps.valued]
            np.testing.assert_allclose(out.log_prob.detach(), acted, atol=1e-5)
            out.log_prob.sum().backward()
            learning |= {k for k, v in params.items() if v.grad is not None and v.grad.any()}
    assert {name for name in params if name.startswith("encoder")} <= learning


@pytest.fixture(scope="module")
def with_every_term():
    plan = make_plan(**TINY_KUHN | EVERY_TERM, loss_terms=[LOSS], reward_terms=[REWARD])
    weights = lively_weights(plan)
    return plan, weights, play(plan, weights)[0].trajectories["shared"]


@pytest.mark.parametrize("name", [*LOSS_TERMS, LOSS])
def test_a_loss_term_is_a_number_that_its_own_gradient_lowers(name, with_every_term):
    plan, weights, data = with_every_term
    term = look_up(LOSS_TERMS, name, LossTerm)(Policy(plan.specs["shared"]), plan.settings)
    params, batch, out = unrolled(plan, weights, data)
    loss = term(params, batch, out)
    assert term.weight > 0 and loss.shape == () and loss.isfinite()
    loss.backward()
    moved = {k: (v - 1e-3 * (0 if v.grad is None else v.grad)).detach() for k, v in params.items()}
    assert term(moved, batch, Outputs(term.policy, moved, batch)) < loss
    assert any(v.grad is not None and v.grad.any() for k, v in params.items() if "encoder" in k)


@pytest.mark.parametrize("name", [*REWARD_TERMS, REWARD])
def test_a_reward_term_pays_each_step_in_the_games_units(name, with_every_term):
    plan, weights, data = with_every_term
    term = look_up(REWARD_TERMS, name, RewardTerm)(Policy(plan.specs["shared"]), plan.settings)
    params, batch, out = unrolled(plan, weights, data)
    for loss in learner_for(weights, plan.settings).policies["shared"].objective.losses:
        loss(params, batch, out)  # as the learner does first
    reward = data.entries.reward * 4
    richer = replace(data, entries=replace(data.entries, reward=reward))
    with torch.no_grad():
        paid = np.asarray(term(params, batch, out))
        more = term(
            params,
            replace(
                batch,
                trajectory=richer,
                steps=replace(batch.steps, reward=4 * batch.steps.reward),
                statistics={k: 4 * v for k, v in batch.statistics.items() if "reward" in k},
            ),
            out,
        )
    assert paid.shape == (data.steps,) and paid.dtype == np.float32 and paid.std() > 0
    np.testing.assert_allclose(more, 4 * paid, atol=1e-5)


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_an_algorithm_goes_on_exactly_from_its_stored_state(algo):
    plan = make_plan(game="tests.games:EarlyExit", algo=algo, target_every=2, magnet_weight=1)
    weights = lively_weights(plan)
    data, first = play(plan, weights)[0].trajectories, learner_for(weights, plan.settings)
    first.update(data, PLAIN)
    second = learner_for(first.weights, plan.settings)
    second.load(first.state())
    assert first.update(data, PLAIN) == second.update(data, PLAIN)
    assert first.weights.sha256 == second.weights.sha256 != weights.sha256


def test_own_parts_train_resume_and_test_from_another_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT / "examples/extending")
    own = {"encoder": "last_entry.py:LastEntry", "loss_term": "terms.py:GuessReward"}
    small = TINY_KUHN | own | {"steps": 300, "test_pass": 1}
    plain = train(tmp_path / "plain", **small)
    bold = train(tmp_path / "bold", reward_term="terms.py:Boldness", **small)
    assert plain["weights_sha256"] != bold["weights_sha256"]
    monkeypatch.chdir(tmp_path)
    assert learner.train(resume="bold", steps=600)["steps"] >= 600
    assert learner.test("bold")["episodes"] == 5
    assert next(read_metrics(tmp_path / "bold"))["policies"]["shared"]["guess_loss"] > 0


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"encoder": "maen"}, "one of .*mean.*, or file.py:name"),
        ({"encoder": LOSS}, "must be a subclass of .*Encoder"),
        ({"loss_terms": [REWARD]}, "must be a subclass of .*LossTerm"),
        ({"reward_terms": ["learner.algorithms.seams:RewardTerm"]}, "must define __call__"),
        ({"loss_terms": ["nowhere.py:Term"]}, "There is no file"),
    ],
)
def test_a_part_of_the_wrong_kind_is_refused_and_leaves_nothing(settings, message, tmp_path):
    with pytest.raises(InputError, match=message):
        train(tmp_path / "run", **TINY_KUHN | settings)
    assert not (tmp_path / "run").exists()


def test_every_setting_since_the_release_says_what_a_file_without_it_meant():
    stored = next(ROOT.glob("tests/released/**/unfinished/settings.yaml"))
    known = {line.partition(":")[0] for line in stored.read_text().splitlines()}
    newer = [field for field in fields(Settings) if field.name not in known]
    assert newer and [field.name for field in newer if about(field).released is ...] == []
