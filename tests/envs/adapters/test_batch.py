"""Turns, rewards, endings and limits in tiny games, each against its known answer."""

import numpy as np
import pytest

from sparring.protocols.errors import InputError, UserCodeError
from sparring.protocols.streams import draw_seeds
from tests.envs.adapters.playing import play, start, tiny


def test_the_loser_is_paid_once_and_dead_steps_are_no_turns():
    (episode,) = play(tiny("Duel"))
    assert (episode["a"].rewards, episode["b"].rewards) == ([0, -1], [0, 1])
    assert (episode["a"].obs, episode["b"].obs) == ([[0], [2]], [[1], [2]])


def test_rewards_add_up_while_another_seat_moves():
    (episode,) = play(tiny("Tolls"))
    assert (episode["a"].rewards, episode["b"].rewards) == ([0, 11, 11, 11], [10, 11, 11, 1])


def test_a_seat_is_paid_without_ever_acting():
    idle = play(tiny("Walkover"))[0]["b"]
    assert (idle.actions, idle.rewards, idle.obs) == ([], [1], [[1]])


@pytest.mark.parametrize("name", ["EarlyExit", "EarlyExitInTurn"])
def test_seats_come_and_go_and_keep_their_endings(name):
    game = tiny(name)
    batch = game.batch(1)
    batch.view.obs(game.spec.seats[0].observation).fill(7)  # as if left by an earlier episode
    (episode,) = play(game, batch=batch)
    streams = [episode[seat] for seat in ("short", "long", "late", "absent")]
    assert [len(stream.actions) for stream in streams] == [2, 4, 1, 0]
    assert [sum(stream.rewards) for stream in streams] == [2, 4, 1, 0]
    assert [stream.obs[-1] for stream in streams] == [[2], [4], [4], [0]]
    assert [stream.truncated for stream in streams] == [False, True, False, False]


@pytest.mark.parametrize("terminates", [False, True])
def test_a_time_limit_shows_the_final_observation_and_termination_wins(terminates):
    stream = play(tiny("TimeLimit", terminates=terminates))[0]["agent"]
    assert (stream.obs[-1], sum(stream.rewards), stream.truncated) == ([5], 5, not terminates)


@pytest.mark.parametrize(
    ("horizon", "step_cap", "steps", "incomplete"),
    [(3, None, 3, False), (None, 3, 3, True), (3, 3, 3, False), (4, 2, 2, True)],
)
@pytest.mark.parametrize(("name", "args"), [("Endless", {}), ("TimeLimit", {"steps": 99})])
def test_limits_truncate_and_only_the_cap_is_incomplete(
    name, args, horizon, step_cap, steps, incomplete
):
    game = tiny(name, horizon, **args)
    batch = game.batch(1, step_cap=step_cap)
    for _ in range(2):
        stream = play(game, batch=batch)[0]["agent"]
        assert (len(stream.actions), stream.obs[-1], stream.truncated) == (steps, [steps], True)
        assert batch.view.incomplete[0] == incomplete
    assert game.spec.max_steps == horizon


def test_a_horizon_lets_the_round_finish_and_shows_every_seat_its_end():
    (episode,) = play(tiny("Tolls", horizon=2))
    assert (episode["a"].rewards, episode["b"].rewards) == ([0, 11, 11], [10, 11, 1])
    assert [(stream.obs[-1], stream.truncated) for stream in episode.values()] == [([4], True)] * 2


def test_an_episode_that_ends_exactly_at_the_cap_is_complete():
    game = tiny("Tolls")
    batch = game.batch(1, step_cap=3)
    play(game, batch=batch)
    assert not batch.view.incomplete.any() and not batch.view.truncated.any()


def test_a_cut_spares_a_seat_that_had_terminated():
    (episode,) = play(tiny("EarlyExit", horizon=2))
    assert (episode["short"].truncated, episode["long"].truncated) == (False, True)


def test_games_of_a_batch_start_and_end_on_their_own():
    game = tiny("TimeLimit", steps=2)
    batch = start(game.batch(3), [0], games=[2])
    batch.step()
    start(batch, [0], games=[0]).step()
    view = batch.view
    assert view.over.tolist() == [False, False, True]
    assert view.turn.tolist() == [[True, False, False]]
    assert view.reward.tolist() == [[1, 0, 2]]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "args", "seat", "mean", "tolerance"),
    [
        ("Bandit", {}, "agent", 0.5, 0.1),
        ("LastStepReward", {}, "agent", 0.5, 0.1),
        ("Guess", {"choices": 4}, "guesser", 0.25, 0.1),
        ("Masked", {"where": "observation"}, "agent", 6, 0.6),
        ("Masked", {"where": "info"}, "agent", 6, 0.6),
        ("Roles", {}, "large", 1 / 3, 0.1),
        ("Picture", {}, "agent", 0.5, 0.1),
        ("Nested", {}, "agent", 0.5, 0.1),
        ("HugeScales", {}, "agent", 50_000, 10_000),
        ("Target", {}, "agent", -(0.36 + 1 / 3), 0.15),
    ],
)
def test_random_play_earns_what_it_should(name, args, seat, mean, tolerance):
    episodes = play(tiny(name, **args), range(200))
    returns = [sum(episode[seat].rewards) for episode in episodes]
    assert np.mean(returns) == pytest.approx(mean, abs=tolerance)


def test_a_hidden_move_shows_only_in_the_terminal_observation():
    for episode in play(tiny("Guess"), range(8)):
        first, last = np.argmax(episode["guesser"].obs, axis=1)
        assert (first, [[last]]) == (2, episode["hider"].actions)


def test_each_episode_gets_a_seed_of_its_own_that_any_generator_takes():
    seeds = [0, 1, 2**32, 2**64 - 1, *draw_seeds(np.random.default_rng(0), 60).tolist()]
    shown = [tuple(episode["agent"].obs[0]) for episode in play(tiny("SeedEcho"), seeds)]
    assert len(set(shown)) == len(seeds)
    assert shown[5] == tuple(play(tiny("SeedEcho"), [seeds[5]])[0]["agent"].obs[0])


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("nan", "step 2: agent's observation holds a NaN"),
        ("infinity", "step 2: agent's observation holds a NaN or an infinity"),
        ("shape", r"step 2: agent's observation .* shape \(2,\), not \(1,\)"),
        ("reward", r"step 2: agent's reward is 1e\+30"),
        ("nan_reward", "step 2: agent's reward is nan"),
        ("mask", "step 2: agent has no legal action. Fix its mask"),
        ("overrun", "step 4: agent plays on past the game's max_cycles"),
    ],
)
def test_a_fault_is_refused_with_its_origin(fault, message):
    with pytest.raises(InputError, match=f"tests.games:Faulty, {message}"):
        play(tiny("Faulty", fault=fault), range(3))


def test_a_revived_agent_is_refused():
    with pytest.raises(InputError, match="step 3: short is back in play"):
        play(tiny("Revived"))


def test_the_games_own_error_keeps_its_traceback():
    with pytest.raises(UserCodeError, match=r"(?s)games:Broken.*games\.py.*simulator fell over"):
        play(tiny("Broken"))


def test_a_batch_plays_on_after_its_game_raised():
    game = tiny("Flaky", chance=0.5)
    batch, outcomes = game.batch(1), []
    for seed in [*range(10)] * 2:
        try:
            outcomes.append(play(game, [seed], batch=batch))
        except UserCodeError:
            outcomes.append(None)
    assert outcomes[:10] == outcomes[10:]
    assert 0 < outcomes[:10].count(None) < 10


def test_an_opponent_sees_the_raw_observation_and_may_not_break_the_mask():
    batch = start(tiny("Masked", where="info").batch(2), [3, 4])
    observation, info = batch.raw_observation(0, 1)
    assert observation.tolist() == [0]
    with pytest.raises(ValueError, match="not legal"):
        batch.put_raw_action(0, 1, info["action_mask"].argmin())
    with pytest.raises(ValueError, match=r"not in Discrete\(4\)"):
        batch.put_raw_action(0, 1, 4)
    best = np.flatnonzero(info["action_mask"])[-1]
    batch.put_raw_action(0, 1, best)
    assert batch.view.action[0, :, 0].tolist() == [0, best]
