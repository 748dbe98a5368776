"""What every encoder, term and algorithm must do, be it in a registry or a user's own."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import sparring
from sparring.actors.policy.policy import Policy
from sparring.learner.algorithms.base import LossTerm, RewardTerm
from sparring.learner.algorithms.minibatch import Outputs
from sparring.learner.storage.run_folder import read_metrics
from sparring.learner.training.learners import learner_from_weights
from sparring.protocols.errors import InputError
from sparring.protocols.registries import (
    ALGORITHMS,
    ENCODERS,
    LOSS_TERMS,
    REWARD_TERMS,
    AlgorithmEntry,
)
from sparring.protocols.user_code import look_up
from tests.learner.algorithms.cases import (
    EVERY_TERM,
    EXAMPLES,
    SCHEDULE,
    TEAM,
    TOLLS,
    USER_ENCODER,
    USER_LOSS,
    USER_REWARD,
    forward,
    toy,
)
from tests.support import TINY_KUHN, lively_weights, make_plan, play, train


@pytest.mark.slow
@pytest.mark.parametrize("segment_length", [0, 3])
@pytest.mark.parametrize("encoder", [*ENCODERS, USER_ENCODER])
def test_an_encoders_two_forms_agree_and_all_its_layers_learn(encoder, segment_length):
    plan = make_plan(**TOLLS, encoder=encoder, segment_length=segment_length)
    weights, learning = lively_weights(plan), set()
    for rollout in play(plan, weights, updates=5 if segment_length else 1):
        for data in rollout.trajectories.values():
            params, batch, out = forward(plan, weights, data)
            acted = data.entries.behaviour_log_prob[batch.steps.value_rows]
            np.testing.assert_allclose(out.log_prob.detach(), acted, atol=1e-5)
            out.log_prob.sum().backward()
            learning |= {k for k, v in params.items() if v.grad is not None and v.grad.any()}
    assert {name for name in params if name.startswith("encoder")} <= learning


@pytest.fixture(scope="module")
def with_every_term():
    plan = make_plan(**TINY_KUHN | EVERY_TERM, loss_terms=[USER_LOSS], reward_terms=[USER_REWARD])
    weights = lively_weights(plan)
    return plan, weights, play(plan, weights)[0].trajectories["shared"]


@pytest.mark.parametrize("name", [*LOSS_TERMS, USER_LOSS])
def test_a_loss_term_is_a_number_that_its_own_gradient_lowers(name, with_every_term):
    plan, weights, data = with_every_term
    term = look_up(LOSS_TERMS, name, LossTerm)(Policy(plan.specs["shared"]), plan.settings)
    params, batch, out = forward(plan, weights, data)
    loss = term(params, batch, out)
    assert term.weight > 0 and loss.shape == () and loss.isfinite()
    loss.backward()
    moved = {k: (v - 1e-3 * (0 if v.grad is None else v.grad)).detach() for k, v in params.items()}
    assert term(moved, batch, Outputs(term.policy, moved, batch)) < loss
    assert any(v.grad is not None and v.grad.any() for k, v in params.items() if "encoder" in k)


@pytest.mark.parametrize("name", [*REWARD_TERMS, USER_REWARD])
def test_a_reward_term_rewards_each_step_in_the_games_units(name, with_every_term):
    plan, weights, data = with_every_term
    term = look_up(REWARD_TERMS, name, RewardTerm)(Policy(plan.specs["shared"]), plan.settings)
    params, batch, out = forward(plan, weights, data)
    for loss in (
        learner_from_weights(weights, plan.settings).policies["shared"].objective.loss_terms
    ):
        loss(params, batch, out)  # The learner also runs the loss terms first.
    reward = data.entries.reward * 4
    scaled = replace(data, entries=replace(data.entries, reward=reward))
    with torch.no_grad():
        extra = np.asarray(term(params, batch, out))
        more = term(
            params,
            replace(
                batch,
                trajectory=scaled,
                steps=replace(batch.steps, reward=4 * batch.steps.reward),
                statistics={k: 4 * v for k, v in batch.statistics.items() if "reward" in k},
            ),
            out,
        )
    assert extra.shape == (data.steps,) and extra.dtype == np.float32 and extra.std() > 0
    np.testing.assert_allclose(more, 4 * extra, atol=1e-5)


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_an_algorithm_goes_on_exactly_from_its_stored_state(algo):
    plan = make_plan(**TEAM, algo=algo, target_every=2, magnet_weight=1)
    weights = lively_weights(plan)
    data, first = play(plan, weights)[0].trajectories, learner_from_weights(weights, plan.settings)
    first.update(data, SCHEDULE)
    second = learner_from_weights(first.weights, plan.settings)
    second.load(first.state())
    assert first.update(data, SCHEDULE) == second.update(data, SCHEDULE)
    assert first.weights.sha256 == second.weights.sha256 != weights.sha256


@pytest.mark.slow
def test_a_new_algorithm_or_term_needs_only_its_torch_form_and_a_registry_line(
    tmp_path, monkeypatch
):
    module = "tests.learner.algorithms.new_methods"
    settings = toy("Cue", algo="reinforce", steps=1000, shards=1, games_per_shard=64, lr=1e-2)
    settings |= {"hidden": 16, "greedy": True, "test_pass": 20}
    monkeypatch.setitem(ALGORITHMS, "reinforce", AlgorithmEntry(f"{module}:Reinforce"))
    monkeypatch.setitem(LOSS_TERMS, "small_logits", f"{module}:SmallLogits")
    assert train(tmp_path / "plain", **settings)["test"]["reward"] == 1
    metrics = next(read_metrics(tmp_path / "plain"))["policies"]["shared"]
    assert {"reinforce_loss", "logit_loss"} <= set(metrics)
    monkeypatch.setitem(REWARD_TERMS, "contrary", f"{module}:Contrary")
    assert train(tmp_path / "contrary", **settings)["test"]["reward"] == 0


@pytest.mark.slow
def test_own_parts_train_resume_and_test_from_another_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(EXAMPLES)
    own = {"encoder": "last_entry.py:LastEntry", "loss_term": "terms.py:GuessReward"}
    small = TINY_KUHN | own | {"steps": 100, "test_pass": 1}
    plain = train(tmp_path / "plain", **small, evaluators=0)
    bold = train(tmp_path / "bold", reward_term="terms.py:Boldness", **small)
    assert plain["weights_sha256"] != bold["weights_sha256"]
    monkeypatch.chdir(tmp_path)
    assert sparring.train(resume="bold", steps=200)["steps"] >= 200
    assert sparring.test("bold")["episodes"] == 5
    assert next(read_metrics(tmp_path / "bold"))["policies"]["shared"]["guess_loss"] > 0


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"encoder": "maen"}, "one of .*mean.*, or file.py:name"),
        ({"encoder": USER_LOSS}, "must be a subclass of .*Encoder"),
        ({"loss_terms": [USER_REWARD]}, "must be a subclass of .*LossTerm"),
        ({"reward_terms": ["sparring.learner.algorithms.base:RewardTerm"]}, "must define __call__"),
        ({"loss_terms": ["nowhere.py:Term"]}, "There is no file"),
    ],
)
def test_a_part_of_the_wrong_kind_is_refused_and_leaves_nothing(settings, message, tmp_path):
    with pytest.raises(InputError, match=message):
        train(tmp_path / "run", **TINY_KUHN | settings)
    assert not (tmp_path / "run").exists()
