"""The user's functions and classes as opponents."""

import signal

import numpy as np
import pytest

from sparring.protocols.errors import InputError, RunError, UserCodeError
from tests import bots
from tests.actors.toys import toy_plan
from tests.support import make_plan, play

BOTS = "tests.bots"
GUESS = {"seat": "guesser", "games_per_shard": 4}


@pytest.fixture(autouse=True)
def empty_notes():
    bots.NOTES.clear()


def hidden_moves(bot, **settings):
    """Return the bot's moves [games, episodes], read from the guesser's terminal observations."""
    plan = toy_plan("Guess", opponents=f"{BOTS}:{bot}", **GUESS | settings)
    entries = play(plan)[0].trajectories["shared"].entries
    return entries.obs[entries.is_ending].argmax(1).reshape(plan.settings.games_per_shard, -1)


def test_a_class_has_an_instance_for_each_trial_and_hears_of_rewards_and_endings():
    settings = {"seat": "a", "games_per_shard": 3, "history_size": 2, "segment_length": 0}
    play(toy_plan("Tolls", opponents=f"{BOTS}:Diarist", **settings), updates=2)
    episode = [("move", 1, 10), ("move", 3, 11), ("move", 5, 11), ("end", 6, 1, True, False)]
    assert [["b", *episode, *episode]] * 6 == bots.NOTES


def test_a_seat_that_never_moves_still_hears_of_its_reward():
    settings = {"seat": "a", "games_per_shard": 1, "segment_length": 0}
    play(toy_plan("Walkover", opponents=f"{BOTS}:Diarist", **settings))
    assert bots.NOTES == [["b", ("end", 1, 1, True, False)]]


def test_state_lasts_for_a_trial_and_belongs_to_one_game():
    assert hidden_moves("Alternator", history_size=3).tolist() == [[1, 0, 1]] * 4


def test_a_static_method_may_act():
    assert hidden_moves("Static").tolist() == [[1]] * 4


def test_an_opponents_randomness_follows_from_the_seed():
    first, again, other = (
        hidden_moves("Stubborn", history_size=3, games_per_shard=32, seed=s) for s in (1, 1, 2)
    )
    assert (first == first[:, :1]).all()
    assert set(first[:, 0]) == {0, 1}
    assert (first == again).all()
    assert (first != other).any()


@pytest.mark.parametrize("game", ["kuhn", "classic/tictactoe-v3"])
def test_samples_from_the_action_space_are_legal_and_repeat(game):
    plan = make_plan(game=game, opponents=f"{BOTS}:sampler", history_size=2, games_per_shard=4)
    play(plan)
    first = bots.NOTES.copy()
    play(plan)
    assert len(set(first)) > 1
    assert first + first == bots.NOTES


def test_one_that_raises_is_named_with_its_traceback():
    with pytest.raises(UserCodeError, match=rf"(?s)opponent {BOTS}:raises.*bots.py.*no idea"):
        hidden_moves("raises")


@pytest.mark.parametrize(
    ("game", "bot", "cause"),
    [
        ("kuhn", "outside", "17 is not in Discrete"),
        ("classic/tictactoe-v3", "first_square", "0 is not legal now"),
    ],
)
def test_an_illegal_move_is_named(game, bot, cause):
    with pytest.raises(InputError, match=rf"{BOTS}:{bot} played an illegal move as pl.*{cause}"):
        play(make_plan(game=game, opponents=f"{BOTS}:{bot}", games_per_shard=2))


def test_one_that_hangs_is_timed_out_and_named():
    handler = signal.getsignal(signal.SIGALRM)
    with pytest.raises(RunError, match=rf"(?s){BOTS}:hangs did not answer within 0.1 s.*sleep"):
        hidden_moves("hangs", opponent_timeout=0.1)
    assert signal.getsignal(signal.SIGALRM) is handler


@pytest.mark.slow
def test_the_timeout_is_for_one_move_and_not_for_a_batch():
    assert not hidden_moves("slow", opponent_timeout=0.5, games_per_shard=30).any()


@pytest.mark.parametrize(
    ("bot", "message"),
    [
        ("misspelt", "asks for 'rewards'.*Did you mean reward?"),
        ("Idle", "a class with a method act"),
        ("NUMBER", "must be a function"),
    ],
)
def test_code_that_cannot_play_is_refused_at_start_up(bot, message):
    with pytest.raises(InputError, match=message):
        toy_plan("Guess", opponents=f"{BOTS}:{bot}", **GUESS)


def test_a_function_without_parameters_must_make_a_bot():
    with pytest.raises(InputError, match=r"must be a function of the observation.*int"):
        hidden_moves("blind")


@pytest.mark.slow
def test_the_minimax_example_never_loses_and_mostly_wins():
    plan = make_plan(game="classic/tictactoe-v3", opponents="examples/opponents/minimax.py:play")
    rewards = play(plan)[0].episodes.reward
    assert rewards.max() <= 0
    assert rewards.mean() < -0.7


@pytest.mark.slow
def test_rlcards_rule_agents_play_leduc():
    rules = [
        f"examples/opponents/leduc_rules.py:{n}" for n in ("aggressive", "cautious", "Vengeful")
    ]
    plan = make_plan(
        game="leduc_holdem_v4",
        opponents=rules,
        history_size=20,
        segment_length=0,
        games_per_shard=18,
    )
    rollout = play(plan)[0]
    names = np.array([lineup.name for lineup in rollout.lineups])[rollout.episodes.lineup]
    aggressive, cautious, vengeful = (
        rollout.episodes.reward[np.char.find(names, rule) >= 0].mean() for rule in rules
    )
    # Random play folds a third of the time to one, and is folded to by the other.
    assert aggressive < 0 < cautious
    assert aggressive < vengeful < cautious
