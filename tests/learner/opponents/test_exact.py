"""`sparring exploit --exact`, against known values and OpenSpiel's Python algorithms."""

import json
from dataclasses import replace

import numpy as np
import pyspiel
import pytest
from open_spiel.python import policy as spiel_policy
from open_spiel.python.algorithms import exploitability as spiel
from open_spiel.python.algorithms.policy_aggregator import PolicyAggregator

from envs.adapters.openspiel import SpielEnv
from envs.adapters.twins.solving import solve
from envs.kuhn import rules, values
from learner.jobs.exact import chances, exact_best_response, exact_values, exploitability, members
from learner.jobs.learners import initial_weights
from protocols.errors import InputError
from tests.learner.opponents.test_exploit import KUHN, saved
from tests.support import make_plan, sparring

BOTH = [["player_0"], ["player_1"]]
SETTLED = {"hidden": 8, "levels": {}, "one_copy": False}


def with_actor(plan, change):
    weights = initial_weights(plan)
    arrays = {
        policy: {n: change(a) if n.startswith("actor") else a for n, a in own.items()}
        for policy, own in weights.arrays.items()
    }
    return replace(weights, arrays=arrays)


def uniform(plan):
    return with_actor(plan, np.zeros_like)


def erratic(plan):
    rng = np.random.default_rng(0)
    return with_actor(plan, lambda array: rng.normal(0, 1, array.shape).astype(np.float32))


def as_table(game, chance):
    """`chance(state)` gives each action's."""
    table = spiel_policy.TabularPolicy(game)
    table.action_probability_array[:] = [chance(state) for state in table.states]
    return table


@pytest.mark.parametrize(
    ("settings", "nash_conv"),
    [
        (KUHN, 11 / 12),
        ({"game": "kuhn_poker", **SETTLED}, 11 / 12),
        ({"game": "openspiel/kuhn_poker(players=3)", **SETTLED}, 2.0625),
        ({"game": "openspiel/leduc_poker", **SETTLED}, 4.747222222),
        ({"game": "openspiel/matrix_rps", **SETTLED}, 0),
        ({"game": "openspiel/matrix_pd", **SETTLED}, 3),  # not zero-sum: each gains 5.5 - 4
    ],
)
def test_uniform_play_has_the_known_exploitability(settings, nash_conv, tmp_path):
    plan = make_plan(**settings)
    result = exploitability(saved(plan, uniform(plan), tmp_path))
    assert result["nash_conv"] == pytest.approx(nash_conv, abs=1e-6)
    assert result["exploitability"] == result["nash_conv"] / len(plan.game.spec.seats)
    if "matrix_pd" not in plan.settings.game:
        assert result["exact"] == pytest.approx(result["exploitability"])


@pytest.mark.parametrize("bluff", [0, 0.2, 1 / 3])
def test_kuhns_equilibria_lose_only_the_games_value(bluff):
    bets = {  # by the moves so far, then by card
        0: [[bluff, 0, 3 * bluff], [0, bluff + 1 / 3, 1]],  # none; check, bet
        1: [[1 / 3, 0, 1], [0, 1 / 3, 1]],  # check; bet
    }

    def equilibrium(seat, obs, legal):
        faces_bet = obs[:, 5:].reshape(len(obs), -1, 2)[..., 1].any(1)
        chance = np.array(bets[seat])[faces_bet.astype(int), obs[:, 2:5].argmax(1)]
        return np.c_[1 - chance, chance][None]

    best, nash_conv = solve(SpielEnv(pyspiel.load_game("kuhn_poker")), equilibrium, [0, 1])
    assert [*best, nash_conv] == pytest.approx([-1 / 18, 1 / 18, 0], abs=1e-12)


@pytest.mark.parametrize("ensemble", ["single", "simple"])
def test_the_built_in_kuhn_agrees_with_openspiel(ensemble):
    plan, game = make_plan(ensemble=ensemble, **KUHN), pyspiel.load_game("kuhn_poker")
    weights = erratic(plan)
    strategies = [values.strategy(members(weights, seat), seat) for seat in (0, 1)]

    def chance(state):
        seat, stage = state.current_player(), rules.START
        for action in state.history()[2:]:
            stage = rules.NEXT[stage, action]
        bet = strategies[seat][stage, state.history()[seat]]
        return 1 - bet, bet

    expected = spiel.exploitability(game, as_table(game, chance))
    assert exact_values(weights, plan.game, BOTH)["exploitability"] == pytest.approx(expected)


@pytest.mark.parametrize("settings", [KUHN, {"game": "kuhn_poker", **SETTLED}])
def test_a_temperature_divides_the_logits(settings):
    plan, seats = make_plan(**settings), ["player_0", "player_1"]
    weights = erratic(plan)
    hot, plain, cold, greedy = (
        exact_best_response(weights, seats, plan.game, heat) for heat in (1e9, 1, 1e-9, 0)
    )
    assert hot == pytest.approx([1 / 2, 5 / 12]) and cold == pytest.approx(greedy)
    assert hot != pytest.approx(plain) != greedy


def test_each_seats_own_ensemble_is_mixed_as_openspiel_mixes_it():
    name = "leduc_poker(suit_isomorphism=True)"  # It has masks, and up to four moves of a seat.
    plan = make_plan(game=name, ensemble="simple", ensemble_size=2, sharing="agent", **SETTLED)
    weights, game = erratic(plan), pyspiel.load_game(name)

    def member(number):
        def chance(state):
            obs = np.array([state.information_state_tensor()], np.float32)
            legal = np.array([state.legal_actions_mask()], bool)
            row = chances(weights, state.current_player(), obs, legal)[number, 0]
            return row / row.sum()

        return as_table(game, chance)

    team = [member(0), member(1)]
    mixture = PolicyAggregator(game).aggregate([0, 1], [team] * 2, [[0.5, 0.5]] * 2)
    result = exact_values(weights, plan.game, BOTH)
    assert len(weights.arrays) == 2
    assert result["nash_conv"] == pytest.approx(spiel.nash_conv(game, mixture), abs=1e-5)


def test_a_seat_that_moves_at_once_with_the_agent_cannot_see_its_move():
    def biased(seat, obs, legal):
        return np.array([[[0.5, 0.25, 0.25]], [[0.25, 0.25, 0.5]]])[seat][None]

    best, nash_conv = solve(SpielEnv(pyspiel.load_game("matrix_rps")), biased, [0, 1])
    assert [*best, nash_conv] == pytest.approx([0.25, 0.25, 0.5])


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({}, "--history-size 1"),
        ({"game": "kuhn_poker", "history_size": 3, **SETTLED}, "--history-size 1"),
        ({"game": "kuhn_poker", "horizon": 1, **SETTLED}, "--horizon"),
        ({"game": "openspiel/connect_four", **SETTLED}, "over 300,000 histories"),
        ({"game": "tests.games:Guess", **SETTLED}, "only kuhn and OpenSpiel"),
    ],
)
def test_what_has_no_exact_value_is_refused_with_the_reason(settings, reason, tmp_path):
    plan = make_plan(**settings)
    with pytest.raises(InputError, match=reason):
        exploitability(saved(plan, initial_weights(plan), tmp_path))


def test_the_command_trains_nothing_and_states_its_units(tmp_path, capfd):
    plan = make_plan(game="kuhn_poker", **SETTLED)
    command = "exploit", saved(plan, uniform(plan), tmp_path), "--exact"
    assert "exploitability is 0.4583: NashConv, 0.9167" in sparring(capfd, *command)[1]
    result = json.loads(sparring(capfd, *command, "--seat", "player_1", "--json")[1])
    assert result["exact_per_seat"] == pytest.approx([5 / 12]) and "nash_conv" not in result
    assert "no use for --steps" in sparring(capfd, *command, "--steps", 5)[2]
    assert [path.name for path in tmp_path.iterdir()] == ["agent.ckpt"]
