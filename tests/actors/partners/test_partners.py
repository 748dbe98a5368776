"""Scripts, flaws and goals, each against what it is meant to do."""

import hashlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sparring.actors.partners import flaws, reciprocity, scripts
from sparring.actors.partners.draws import mix
from sparring.actors.partners.generator import draw_head
from sparring.actors.partners.payoffs import MAX_SHARE, fit_payoffs
from sparring.actors.partners.variables import find_variables
from sparring.actors.policy.population import GOAL_DRAWS, GOAL_SIZES, draw_goals
from sparring.learner.algorithms.private_goals import event_scores
from sparring.protocols.specs import ActionSpec, ObservationSpec, SeatSpec

pytestmark = pytest.mark.slow  # They compile.
SEEDS = np.arange(600, dtype=np.uint64)
NO_PAYOFFS = fit_payoffs(np.zeros((0, 1)), np.zeros((0, 1), bool), np.zeros(0))


def situations():
    """A one-hot of four, a constant, a count, a real and a flag, then a last action of three."""
    rng = np.random.default_rng(0)
    parts = np.eye(4)[rng.integers(4, size=500)], np.ones(500), 2 * rng.integers(5, size=500)
    rest = rng.normal(size=500), rng.integers(2, size=500), rng.integers(3, size=500)
    return np.column_stack([*parts, *rest]).astype(np.float32)


def seat(choices=(4,), reals=0):
    return SeatSpec("a", ObservationSpec(8), ActionSpec(tuple(choices), reals))


@pytest.fixture(scope="module")
def variables():
    return find_variables(situations(), np.ones(500, bool), seat())


def draw(variables, remembers=False, steady=True):
    own = np.zeros(len(SEEDS), scripts.SCRIPT)
    for script, seed in zip(own, SEEDS, strict=True):
        scripts.draw_script(script, seed, remembers, 1, variables)
    own["temperature"] *= not steady
    own["slip"] *= not steady
    return own


def moves(own, variables, situation, choices=(4,), reals=0, legal=None, payoffs=NO_PAYOFFS):
    """Each script's action in one situation."""
    actions = np.zeros((len(own), len(choices) + reals), np.float32)
    legal = np.ones((len(own), sum(choices)), bool) if legal is None else legal
    seen, parts = np.tile(np.float32(situation), (len(own), 1)), np.array(choices, np.int64)
    scripts.follow_scripts(
        own, np.arange(len(own)), seen, legal, variables, payoffs, parts, actions
    )
    return actions


def test_the_mixer_gives_the_published_outputs_of_splitmix64():
    outputs = [mix(np.uint64(1234567), number) for number in range(2)]
    assert outputs == [6457827717110365317, 3203168211198807973]


def test_variables_are_blocks_counts_and_reals_and_never_constants(variables):
    each = variables.each
    assert each[["start", "stop"]].tolist() == [(0, 4), (5, 6), (6, 7), (7, 8), (8, 9)]
    assert each["step"].tolist() == [1, 2, 0, 1, 1]
    assert (variables.interest_now > 0).tolist() == [True, True, True, True, False]
    assert variables.menus.tolist() == [0]


def test_scripts_without_memory_heed_only_what_they_see(variables):
    own, (first, other_sight) = draw(variables), situations()[:2]
    other_last_action = first + (np.arange(9) == 8)
    before = moves(own, variables, first)
    assert 0.2 < (moves(own, variables, other_sight) != before).mean() < 0.75
    assert (moves(own, variables, other_last_action) == before).all()
    assert np.bincount(before[:, 0].astype(int)).min() > 100  # No option is left out.


def test_a_code_gives_each_value_of_its_cue_another_answer(variables):
    own = draw(variables)
    own = own[
        (own["rule"] == scripts.CODE) & (own["cue"][:, 0] == 0) & (own["is_split"][:, 0] == 0)
    ]
    own = own[~own["branches"]]
    answers = np.hstack([moves(own, variables, row) for row in np.eye(4, 9)])
    assert len(own) > 20 and (np.sort(answers) == np.arange(4)).all()
    assert len(np.unique(answers, axis=0)) > 12


def test_some_scripts_with_a_memory_answer_otherwise_after_a_win():
    won = np.arange(500) % 2
    variables = find_variables(np.float32(np.c_[situations(), won]), np.ones(500, bool), seat())
    own = draw(variables, remembers=True)
    own = own[own["branches"] & (own["cue"][:, 1] == variables.reward) & (own["tense"][:, 0] == 0)]
    after = [moves(own, variables, [*situations()[0], reward]) for reward in (0, 1)]
    assert len(own) > 40 and 0.55 < (after[0] != after[1]).mean() < 0.9


def test_a_menu_takes_its_favourite_among_what_is_offered(variables):
    own = draw(variables)
    own = own[own["rule"] == scripts.MENU]
    own["appetite"] = 100
    favourite = moves(own, variables, [1, 1, 1, 1, 0, 0, 0, 0, 0])[:, 0]
    offered = moves(own, variables, [0, 1, 0, 1, 0, 0, 0, 0, 0])[:, 0]
    assert set(offered) == {1, 3} and (offered == favourite)[favourite % 2 == 1].all()


def test_a_grudge_lasts_and_an_impression_fades(variables):
    own = np.zeros(1, scripts.SCRIPT)
    own["tense"], own["heeded"] = (scripts.PREVIOUS, scripts.EVER, scripts.OFTEN), 3
    own["mark"], own["fading"] = 2, 0.5
    for situation in np.eye(3, 9):
        moves(own, variables, situation)
    assert own["memory"].tolist() == [[3, 1, 0.25]]
    own["forgets"] = True
    scripts.end_episodes(own, np.arange(1), situations()[:1], variables)
    assert not own["memory"].any()


def payoffs_of(reward):
    """Fit a seat that sees `situations`, and is paid `reward(count, took option 1, noise)`."""
    rng, seen = np.random.default_rng(1), situations()[:, :8]
    taken = np.eye(2, dtype=bool)[rng.integers(2, size=500)]
    return fit_payoffs(seen, taken, reward(seen[:, 5], taken[:, 1], rng.normal(size=500)))


def test_where_taking_an_offer_pays_its_size_most_scripts_take_those_above_a_threshold(variables):
    own, payoffs = draw(variables), payoffs_of(lambda offer, takes, _: offer * takes)
    for script in own:
        scripts.draw_sense(script, payoffs)
    assert payoffs.share == MAX_SHARE == pytest.approx((own["sense"] > 0).mean(), abs=0.05)
    own = own[own["sense"] > 5]
    offers = [[1, 0, 0, 0, 1, offer, 0, 0, 0] for offer in (0, 2, 4, 6, 8)]
    takes = np.hstack([moves(own, variables, row, (2,), payoffs=payoffs) for row in offers])
    assert (np.diff(takes) >= 0).all(1).mean() > 0.95
    assert (np.bincount(takes.sum(1).astype(int))[1:5] > 10).all()  # The thresholds differ.


@pytest.mark.parametrize(
    "reward",
    [lambda count, takes, noise: count + 3 * takes + noise, lambda count, takes, noise: 0 * noise],
)
def test_scripts_stay_arbitrary_where_no_situation_favours_an_option(reward):
    assert payoffs_of(reward).share == 0


def dilemma_of(payoff):
    """Fit random play of a symmetric game, whose `payoff` is by the own move and the other's."""
    own, other = np.random.default_rng(0).integers(len(payoff), size=(2, 600))
    payoff = np.array(payoff, float)
    return reciprocity.find_dilemma(own, payoff[own, other], payoff[other, own], len(payoff))


@pytest.mark.parametrize(
    "payoff", [[[1, 0], [0, 1]], [[2, 2], [0, 1]], [[0, -1], [1, 0]], [[0, 0], [0, 0]]]
)
def test_a_team_or_a_pair_of_rivals_has_no_dilemma(payoff):
    assert dilemma_of(payoff).share == 0


def test_an_option_that_is_never_legal_leaves_the_dilemma_as_it_is():
    own, other = np.random.default_rng(0).integers(2, size=(2, 600))
    payoff = np.array([[3.0, 0], [5, 1]])
    dilemma = reciprocity.find_dilemma(2 * own, payoff[own, other], payoff[other, own], 3)
    assert dilemma.share == reciprocity.MAX_SHARE
    assert dilemma.kindness.tolist() == [1, reciprocity.NEVER_CHOSEN, 0]


def test_a_public_good_has_degrees_of_kindness():
    dilemma = dilemma_of([[0.7 * (own + other) - own for other in range(3)] for own in range(3)])
    assert dilemma.kindness == pytest.approx([0, 0.5, 1], abs=0.1)
    assert dilemma.best - dilemma.worst == pytest.approx([1.4] * 3)


@pytest.mark.parametrize(
    ("temper", "answers"),
    [
        ({}, [0, 0, 1, 0, 1, 1, 0]),
        ({"resentment": 1}, [0, 0, 1, 1, 1, 1, 1]),
        ({"resentment": 1, "tolerance": 1}, [0, 0, 0, 0, 1, 1, 1]),
        ({"grievance": 1, "forgiveness": 1}, [0] * 7),
    ],
)
def test_reciprocal_partners_play_tit_for_tat_and_hold_grudges(temper, answers):
    payoff, own, slot = np.float32([[3, 0], [5, 1]]), np.zeros(1, reciprocity.RECIPROCITY), [0]
    dilemma, action, played = dilemma_of(payoff), np.zeros((1, 1), np.float32), []
    assert dilemma.share == reciprocity.MAX_SHARE
    for name, value in (temper | {"applies": True}).items():
        own[name] = value
    for move in 0, 1, 0, 1, 1, 0, 0:
        reciprocity.reciprocate(own, np.array(slot), np.ones((1, 2), bool), dilemma, action)
        played.append(int(action[0, 0]))
        reward = payoff[played[-1], [move]]
        reciprocity.note_treatment(
            own, np.array(slot), action[0], reward, dilemma, np.zeros(1, bool)
        )
    assert played == answers


def spoiled(own, actions, choices, legal, idle=0):
    """The last action of each was 0."""
    played, idle = actions.copy(), np.full(actions.shape[1], idle, np.float32)
    slots, parts = np.arange(len(own)), np.array(choices, np.int64)
    flaws.spoil_actions(own, slots, np.zeros_like(actions), legal, idle, parts, played)
    return played


@given(st.lists(st.integers(1, 5), max_size=3), st.integers(0, 2), st.integers(0, 99))
def test_scripts_and_flaws_play_only_legal_actions(choices, reals, seed):
    reals, rng = reals or int(not choices), np.random.default_rng(seed)
    variables = find_variables(situations(), np.ones(500, bool), seat(choices, reals))
    starts = np.cumsum([0, *choices])[:-1].astype(int)
    legal = rng.random((60, sum(choices))) < 0.5
    legal[:, starts + rng.integers(choices or 1, size=len(choices))] = True
    own, own_flaws = np.zeros(60, scripts.SCRIPT), np.zeros(60, flaws.FLAWS)
    for n, key in enumerate(rng.integers(2**63, size=60, dtype=np.uint64)):
        scripts.draw_script(own[n], key, n % 2 == 0, len(choices) + reals, variables)
        flaws.draw_flaws(own_flaws[n], key)
    intended = moves(own, variables, situations()[seed], choices, reals, legal)
    for action in (intended, spoiled(own_flaws, intended, choices, legal)):
        chosen = starts + action[:, : len(choices)].astype(int)
        assert np.take_along_axis(legal, chosen, 1).all()
        assert (abs(action[:, len(choices) :]) <= 1).all()


@pytest.mark.parametrize(
    ("flaw", "shares"),
    [
        ({"pause_begins": 0.1, "pause_ends": 0.3}, [0, 0.75, 0.25]),
        ({"stubbornness": 0.4}, [0.4, 0.6, 0]),
        ({"noise": 0.6}, [0.2, 0.6, 0.2]),
    ],
)
def test_each_flaw_takes_its_share_of_the_steps(flaw, shares):
    own = np.zeros(4000, flaws.FLAWS)
    own["rng_state"], own["key"] = np.random.default_rng(0).integers(2**63, size=(2, 4000))
    for name, value in flaw.items():
        own[name] = value
    for _ in range(30):
        played = spoiled(own, np.ones((4000, 1), np.float32), [3], np.ones((4000, 3), bool), idle=2)
    assert np.bincount(played[:, 0].astype(int), minlength=3) / 4000 == pytest.approx(
        shares, abs=0.025
    )


def test_the_idle_action_is_the_one_that_leaves_the_seats_own_place_alone():
    rng = np.random.default_rng(0)
    option = rng.integers(5, size=1000)
    own_place, others_place = (option != 3) & (rng.random(1000) < 0.7), rng.random(1000) < 0.5
    assert flaws.idle_option(option, np.column_stack([own_place, others_place]), 5) == 3
    assert flaws.idle_option(option, others_place[:, None], 5) == flaws.NO_IDLE_ACTION


def test_training_never_meets_the_conventions_of_the_test():
    trained, tested = ({draw_head(seed, own, 24) for seed in SEEDS} for own in (False, True))
    assert (trained, tested) == (set(range(18)), set(range(18, 24)))


def test_every_event_can_be_a_goal_and_most_partners_have_one_or_two():
    seat = SeatSpec("a", ObservationSpec(5), ActionSpec((3,), 1))
    goals = draw_goals(np.random.default_rng(0).random((600, GOAL_DRAWS)), seat)
    assert goals.shape == (600, 14) and (goals > 0).any(0).all() and (goals < 0).any(0).all()
    assert np.median(np.count_nonzero(goals, 1)) == 2 and goals.any(1).all()
    assert GOAL_SIZES[0] <= abs(goals[goals != 0]).min() < abs(goals).max() <= GOAL_SIZES[1]


def test_events_are_values_new_flags_nearness_and_actions_in_deviations():
    before = np.array([[0, 9, 5], [1, 9, 5], [0, 9, 5], [1, 9, 5]], np.float32)
    after = np.array([[1, -3, 5], [1, 1, 5], [0, -1, 5], [0, 3, 5]], np.float32)
    scores = event_scores(before=before, after=after, action=np.float32([[1], [0], [1], [0]]))
    third = 3**-0.5
    assert (
        pytest.approx(
            np.array(
                [
                    [1, 1, -1, -1],
                    np.array([-3, 1, -1, 3]) / 5**0.5,
                    [0, 0, 0, 0],
                    [3 * third, -third, -third, -third],
                    [-1, 1, 1, -1],
                    [0, 0, 0, 0],
                    [1, -1, 1, -1],
                ]
            ),
            abs=0.01,
        )
        == scores.T
    )


def test_a_seed_means_the_same_script_in_every_release(variables):
    """Pools store a partner as its number, so a change here needs a new format of partners."""
    own = draw(variables, remembers=True)
    played = np.array([moves(own, variables, row) for row in situations()[:5]])
    assert hashlib.sha256(played.astype(np.uint8).tobytes()).hexdigest()[:12] == "a6d138cc7f28"
