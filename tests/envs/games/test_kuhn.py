import numpy as np
import pytest
from pytest import approx

from sparring.envs.games.kuhn import values
from sparring.envs.games.kuhn.game import Kuhn
from sparring.envs.games.kuhn.rules import CHECK_BET, DEALS, JACK, KING, QUEEN, STAGES, START
from tests.envs.games.driving import finish, nonzero, start, step

OPPONENTS = [(0, 0), (0.2, 0.9), (0.9, 0.1), (0.5, 0.7), (1, 1)]


def strategy(bet_jack, call_queen, bet_king):
    """The first seat's undominated play: it checks Q, folds J and calls with K."""
    table = np.zeros((STAGES, 3))
    table[START], table[CHECK_BET] = (bet_jack, 0, bet_king), (0, call_queen, 1)
    return table


def closed_form(bet_jack, call_queen, bet_king, bluff, call):
    """Summed by hand over the six deals."""
    jack = -2 + bet_jack * (1 - 3 * call)
    queen = -2 * bluff + call_queen * (3 * bluff - 1)
    king = 2 + bluff + bet_king * (call - bluff)
    return (jack + queen + king) / 6


@pytest.mark.parametrize(
    ("actions", "stage", "reward", "showdown"),
    [
        ((0, 0), 2, 1, True),
        ((0, 1, 0), 3, -1, False),
        ((0, 1, 1), 4, 2, True),
        ((1, 0), 5, 1, False),
        ((1, 1), 6, 2, True),
    ],
)
def test_each_way_for_a_king_to_meet_a_jack(actions, stage, reward, showdown):
    batch = start(Kuhn(), [None])
    batch.deal[0] = DEALS.tolist().index([KING, JACK])
    for turn, action in enumerate(actions):
        assert batch.view.turn[:, 0].tolist() == [turn != 1, turn == 1]
        rewards = step(batch, action, action)
    assert batch.view.over[0] and rewards[:, 0].tolist() == [reward, -reward]
    assert set(nonzero(batch.obs[0, 0])) == {stage, 7 + KING, *[10 + JACK] * showdown}
    assert batch.view.statistics[0, 0] == showdown


def test_the_second_seat_sees_no_card_but_its_own_before_it_acts():
    batch = start(Kuhn(), [None])
    batch.deal[0] = DEALS.tolist().index([KING, QUEEN])
    step(batch, 1)
    assert set(nonzero(batch.obs[1, 0, 7:])) == {QUEEN}


@pytest.mark.parametrize("opponent", OPPONENTS)
def test_exact_values_agree_with_the_closed_form(opponent):
    scripted, (bluff, call) = values.scripted_strategy(*opponent), opponent
    for own in np.random.default_rng(0).random((5, 3)):
        assert values.expected_return(strategy(*own), scripted) == approx(
            closed_form(*own, *opponent)
        )
    best = closed_form(call < 1 / 3, bluff > 1 / 3, call > bluff, *opponent)
    assert values.best_response_return(scripted) == approx(best)


@pytest.mark.parametrize("opponent", OPPONENTS[1:4])
def test_simulated_hands_earn_the_exact_value(opponent):
    hands, own, rng = 100_000, strategy(0.8, 0.3, 0.6), np.random.default_rng(0)
    batch = start(Kuhn(), ["kuhn:{},{}".format(*opponent)] * hands)
    obs = batch.obs[0]
    returns = finish(
        batch, lambda: rng.random(hands) < own[obs[:, :7].argmax(1), obs[:, 7:10].argmax(1)]
    ).returns
    exact = values.expected_return(own, values.scripted_strategy(*opponent))
    assert returns.mean() == approx(exact, abs=3 * returns.std() / hands**0.5)


def test_the_known_values_of_the_standard_test_pool():
    game, nash = Kuhn(), strategy(0.2, 0.2 + 1 / 3, 0.6)
    pool = game.pools["test"]
    assert (len(game.pools["train"]), len(pool), pool[0]) == (40, 10, "kuhn:0.8833,0.6237")
    opponents = [values.scripted_strategy(*game.script(text, 1)) for text in pool]
    assert [values.expected_return(nash, other) for other in opponents] == approx([-1 / 18] * 10)
    assert values.best_response_return(nash, seat=1) == approx(1 / 18)
    assert np.mean([game.optimum(text) for text in pool]) == approx(0.0769, abs=5e-5)
    blind = values.best_response_return(np.mean(opponents, axis=0))
    assert blind == approx(game.limits["reward"]["best without history"], abs=5e-5)
