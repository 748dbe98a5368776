"""`sparring exploit`, Kuhn's exact values, and the ensembles."""

import json
import re
import signal
from dataclasses import replace

import numpy as np
import pytest

from sparring.actors.policy.policy import Policy
from sparring.envs.games.kuhn import rules
from sparring.envs.games.kuhn.values import (
    best_response_return,
    expected_return,
    scripted_strategy,
    strategy,
)
from sparring.learner.cli.exploit import describe_exploit
from sparring.learner.evaluation.adversary import exploit
from sparring.learner.evaluation.exploitability import policy_function
from sparring.learner.storage.locks import locked
from sparring.learner.training.learners import initial_weights
from sparring.learner.training.trainer import Trainer
from sparring.protocols.errors import InputError
from tests.learner.evaluation.agents import KUHN, NO_SURVEY, save_agent
from tests.learner.evaluation.lure import save_fictitious_player, worst_returns
from tests.support import CONSTANTS, command, make_plan, play, train


def erratic_weights(plan):
    """Return weights that act far from uniformly, and differ between an ensemble's members."""
    weights, rng = initial_weights(plan), np.random.default_rng(0)
    arrays = {
        name: array + rng.normal(0, 0.5 * name.startswith("actor"), array.shape).astype(np.float32)
        for name, array in weights.arrays["shared"].items()
    }
    return replace(weights, arrays={"shared": arrays})


def test_a_mixture_earns_the_mean_of_its_members():
    team, other = np.random.default_rng(0).random((4, rules.STAGES, 3)), scripted_strategy(1, 0)

    def probabilities(obs):
        bets = team[:, obs[:7].argmax(), obs[7:10].argmax()]
        return np.c_[1 - bets, bets]

    mean = np.mean([expected_return(member, other) for member in team])
    assert expected_return(strategy(probabilities, 0), other) == pytest.approx(mean)
    assert expected_return(team.mean(0), other) != pytest.approx(mean, abs=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("ensemble", ["single", "simple", "implicit"])
def test_the_strategy_read_from_the_weights_is_the_one_that_plays(ensemble):
    plan = make_plan(ensemble=ensemble, games_per_shard=20_000, **KUHN)
    weights = erratic_weights(plan)
    entries = play(plan, weights)[0].trajectories["shared"].entries
    for seat, stage in [(0, rules.START), (0, rules.CHECK_BET), (1, rules.CHECK), (1, rules.BET)]:
        probabilities = strategy(policy_function(weights, seat), seat)[stage]
        for deal, cards in enumerate(rules.DEALS):
            seen = (entries.obs == rules.OBSERVATIONS[seat, stage, deal]).all(1)
            bets = entries.action[seen & ~entries.is_ending]
            assert bets.mean() == pytest.approx(
                probabilities[cards[seat]], abs=2 / np.sqrt(len(bets))
            )


@pytest.mark.slow
@pytest.mark.parametrize("ensemble", ["simple", "implicit"])
def test_an_ensemble_draws_once_for_each_episode_and_the_draw_matters(ensemble):
    settings = {"history_size": 3, "segment_length": 0, "seat": "a", "opponents": "random"}
    settings |= NO_SURVEY
    plan = make_plan(game="tests.games:Tolls", ensemble=ensemble, encoder="none", **settings)
    weights = erratic_weights(plan)
    entries = play(plan, weights)[0].trajectories["shared"].entries
    draws = entries.extras[~entries.is_ending].reshape(16, 3, 3, -1)  # [game, episode, step, K]
    assert (draws == draws[:, :, :1]).all()
    assert (draws[:, 0] != draws[:, 1]).any()
    firsts = draws[:, 0, 0]
    logits = Policy(plan.specs["shared"]).actor(weights.arrays["shared"], np.ones((16, 1)), firsts)
    assert np.ptp(logits[:, 0] - logits[:, 1]) > 0.1


@pytest.mark.slow
@pytest.mark.parametrize("ensemble", ["simple", "implicit"])
def test_an_ensemble_learns(ensemble, tmp_path):
    settings = {"hidden": 16, "steps": 1500, "learning_rate": 0.02, "minibatches": 1} | NO_SURVEY
    summary = train(
        tmp_path, game="tests.games:Cue", ensemble=ensemble, games_per_shard=16, **settings
    )
    assert summary["test"]["reward"] > 0.9


@pytest.mark.slow
def test_the_adversary_comes_close_to_the_exact_value_in_both_seats(tmp_path):
    plan = make_plan(games_per_shard=2000, **KUHN)
    weights = erratic_weights(plan)
    settings = {"steps": 60_000, "actors": 0, "metrics_port": 0, "greedy": True, "lr": 0.02}
    result = exploit(save_agent(plan, weights, tmp_path), test_pass=20_000, **settings)
    others = [strategy(policy_function(weights, seat), seat) for seat in (1, 0)]
    exact = [best_response_return(other, seat) for seat, other in enumerate(others)]
    assert result["seats"] == ["player_0", "player_1"]
    assert result["exact_per_seat"] == exact
    assert (result["value"], result["beyond_value"]) == pytest.approx((0, result["reward"]))
    assert result["reward_per_seat"] == pytest.approx(exact, abs=0.06)
    assert (
        f"lower bound on what can be won: a perfect adversary wins {np.mean(exact):.4f}"
        in describe_exploit(result)
    )


@pytest.mark.slow
def test_the_adversary_takes_the_seat_that_the_agent_left(tmp_path, capfd):
    settings = {"seat": "guesser", "opponents": CONSTANTS[1], "steps": 640, "evaluators": 0}
    settings |= {"games_per_shard": 16, "minibatches": 1, "learning_rate": 0.05}
    train(tmp_path, game="tests.games:Guess", **settings | NO_SURVEY)
    flags = "--steps 640 --lr 0.02 --actors 0 --metrics-port 0 --json"
    status, out, _ = command(capfd, "exploit", tmp_path, *flags.split())
    result = json.loads(out)
    assert (status, result["seats"], "exact" in result) == (0, ["hider"], False)
    assert result["reward"] > 0.9


@pytest.mark.slow
def test_an_interrupted_adversary_goes_on_and_one_that_is_in_use_is_left(tmp_path, monkeypatch):
    plan = make_plan(**KUHN)
    agent = save_agent(plan, initial_weights(plan), tmp_path)
    small = {"steps": 200, "games_per_shard": 16, "actors": 0, "metrics_port": 0, "test_pass": 2}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "finish", lambda _: signal.default_int_handler(signal.SIGINT, None))
        exploit(agent, **small)
    (first,) = tmp_path.rglob("exploits/*")
    with locked(first):
        second = exploit(agent, **small)
    assert second["adversary"] == f"{str(first)[:-1]}2"
    assert exploit(agent, **small) == second | {"adversary": str(first)}
    with pytest.raises(InputError, match="already exists"):
        exploit(agent, out=first, **small)


def test_an_agent_needs_a_seat_of_its_own(tmp_path):
    plan = make_plan(game="tests.games:Bandit", **NO_SURVEY)
    with pytest.raises(InputError, match="no seat left for the agent"):
        exploit(save_agent(plan, initial_weights(plan), tmp_path))


@pytest.mark.slow
def test_the_adversary_teaches_fictitious_play_and_then_traps_it(tmp_path):
    """One that takes what it can in each episode always sets the trap, and wins nothing."""
    agent = save_fictitious_player(tmp_path)
    result = exploit(agent, steps=15_000, actors=0, metrics_port=0, greedy=True)
    assert worst_returns(4) == (1, -3, 0, 0)
    assert result["agent_reward_by_episode"] == pytest.approx(worst_returns(4))
    assert (result["reward"], result["agent_reward"]) == pytest.approx((0.5, -0.5))
    assert re.search(r"\n2 +-3\.0", describe_exploit(result))


@pytest.mark.slow
def test_exploit_says_what_it_measures_where_there_is_no_rival(tmp_path, caplog):
    plan = make_plan(game="tests.learner.population.teams:Password", **NO_SURVEY)
    agent = save_agent(plan, initial_weights(plan), tmp_path)
    result = exploit(agent, steps=200, actors=0, metrics_port=0, test_pass=20)
    assert (result["relation"], "value" in result) == ("team", False)
    assert result["agent_reward"] == pytest.approx(result["reward"])
    assert "best partner" in caplog.text and "no worst case" in describe_exploit(result)
