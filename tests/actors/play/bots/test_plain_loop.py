"""Users' bots play many games at once as they would play each in a plain PettingZoo loop."""

import inspect
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from sparring.actors.play.arena import Arena
from sparring.actors.play.network_player import NetworkPlayer
from sparring.actors.play.player_factory import PlayerFactory
from sparring.learner.training.learners import initial_weights
from sparring.protocols import user_code
from sparring.protocols.errors import InputError
from tests.actors.play.bots import table
from tests.support import make_plan, play

WRITTEN = Path(__file__).with_name("written.py")
GAMES = 12


@pytest.fixture
def bots(tmp_path):
    """A copy of the bots, whose globals no other test has touched."""
    return shutil.copy(WRITTEN, tmp_path / "written.py")


def trials(spec, game="Signs", updates=1, **settings):
    """Return each game's episodes, from the attempt that counted."""
    usual = {"seat": "lead", "history_size": 2, "games_per_shard": GAMES, "segment_length": 0}
    usual |= {"encoder": "none", "levels": {}, "one_copy": False}
    plan = make_plan(game=f"{table.__name__}:{game}", opponents=spec, **usual | settings)
    table.TABLES.clear()
    play(plan, updates=updates)
    return [env.episodes for env in table.TABLES[-plan.settings.games_per_shard :]]


def moves(episodes, seat="bot"):
    return [[actions[seat] for actions in rounds] for _, rounds in episodes]


def plain_loop(name, move, episodes, game=table.Signs, **arguments):
    """Play the episodes' seeds and lead again, with the bot as a new process would have it."""
    exec(compile(WRITTEN.read_text(), WRITTEN, "exec"), module := {})
    bot = module[name]() if inspect.isclass(module[name]) or "make" in name else module[name]
    env = game(**arguments)
    for seed, rounds in episodes:
        (observations, _), rewards, carried = env.reset(seed=seed), env.each(0.0), {}
        getattr(bot, "reset", lambda: None)()
        for actions in rounds:
            played = {"lead": actions["lead"]}
            for seat in env.agents[1:]:
                played[seat] = move(bot, observations[seat], seat, rewards[seat], env, carried)
            observations, rewards, *_ = env.step(played)
    return env.episodes


def call(bot, observation, *_):
    return bot(observation)


def act(bot, observation, *_):
    return bot.act(observation)


def call_with_seat(bot, observation, seat, *_):
    return bot(observation=observation, agent=seat)


def predict(bot, observation, seat, reward, env, carried):
    action, carried["state"] = bot.predict(observation, carried.get("state"), [not carried])
    return action


LOOPS = {
    "Frequency": lambda bot, observation, *_: bot.select_action(observation),
    "Recurrent": predict,
    "Critic": lambda bot, observation, *_: bot.get_action(observation)[0].item(),
    "keywords": lambda bot, seen, seat, reward, *_: bot(seen, agent=seat, reward=reward),
    "Decorated": act,
    "agent_first": call_with_seat,
    "peeking": lambda bot, observation, seat, reward, env, _: bot(env, seat),
    "make_echo": call,
    "default_argument": call,
    "attribute": call,
    "closure": call,
    "cycling": call,
    "ClassLevel": act,
    "Cleared": act,
    "BRAIN": act,
    "first_impression": call_with_seat,
    "slow_to_anger": call,
    "NETWORK": act,
    "with_notes": call,
    "memoised": call,
    "cached_notes": call,
    "cached_tally": call,
    "cached_answer": call,
    "Character": act,
}


@pytest.mark.slow
@pytest.mark.parametrize("name", LOOPS)
def test_each_trial_is_move_for_move_that_of_a_plain_loop(bots, name):
    for episodes in trials(f"{bots}:{name}", updates=2):
        for trial in (episodes[:2], episodes[2:]):
            assert trial == plain_loop(name, LOOPS[name], trial)


@pytest.mark.slow
@pytest.mark.parametrize("games", [4, 24])
def test_memory_is_seen_even_if_the_last_game_puts_it_back(tmp_path, games):
    for seed in range(12):
        bots = shutil.copy(WRITTEN, tmp_path / f"bots{seed}.py")
        settings = {"seed": seed, "games_per_shard": games, "history_size": 1, "horizon": 2}
        for episodes in trials([f"{bots}:follower", f"{bots}:agent_first"], **settings):
            assert episodes in (
                plain_loop("follower", call, episodes),
                plain_loop("agent_first", call_with_seat, episodes),
            )


def test_memory_lasts_over_segments(bots):
    for episodes in trials(f"{bots}:default_argument", updates=3, segment_length=4):
        assert episodes[:2] == plain_loop("default_argument", call, episodes[:2])


def test_the_seats_of_one_game_share_its_memory(bots):
    for episodes in trials(f"{bots}:whispering", game_args={"bots": 2}):
        assert episodes == plain_loop("whispering", call_with_seat, episodes, bots=2)


@pytest.mark.parametrize("name", ["closure", "BRAIN", "with_notes", "attribute", "cached_notes"])
def test_a_second_command_finds_the_memory_as_the_first_did(bots, name):
    assert trials(f"{bots}:{name}") == trials(f"{bots}:{name}")


@pytest.mark.parametrize("name", ["memoised", "lazy", "cached_answer", "cached_model"])
def test_a_cache_a_loaded_model_and_a_log_stay_shared(bots, name):
    trials(f"{bots}:{name}")
    calls = user_code.load(f"{bots}:CALLS")
    assert "load" in calls
    calls.clear()
    trials(f"{bots}:{name}", updates=3, seed=1)
    assert calls == []


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["DefaultSeed", "NestedSeed", "GlobalSeed", "TorchSeed", "Unseeded", "module_seed"]
)
def test_a_generator_of_its_own_moves_on_between_trials_and_follows_the_seed(bots, name):
    def first_moves(**settings):
        (episodes,) = trials(f"{bots}:{name}", updates=30, games_per_shard=1, **settings)
        return [episode[0] for episode in moves(episodes)]

    first = first_moves(history_size=1)
    assert np.bincount(first, minlength=3).min() >= 3
    assert first == first_moves(history_size=1) != first_moves(history_size=1, seed=2)


@pytest.mark.parametrize("name", ["greedy_seller", "exact_seller"])
def test_the_game_gets_a_continuous_action_as_it_was_given(bots, name):
    def move(bot, observation, *_):
        return torch.as_tensor(bot(observation)).detach().numpy().ravel()

    for episodes in trials(f"{bots}:{name}", "Prices"):
        assert episodes == plain_loop(name, move, episodes, table.Prices)


def test_a_count_of_instances_goes_on(bots):
    assert [moves(episodes)[0][0] for episodes in trials(f"{bots}:Numbered")] == [0, 1, 2] * 4


def test_play_that_cannot_be_repeated_copies_memory_from_the_start(bots):
    settings = {"seat": "lead", "levels": {}, "one_copy": False}
    plan = make_plan(game=f"{table.__name__}:Signs", opponents=f"{bots}:closure", **settings)
    factory = PlayerFactory(NetworkPlayer)
    factory.use_weights(initial_weights(plan), {})
    factory.bot_memory.copies_all = True
    arena, rng = Arena(plan.game, plan.game.batch(3), factory, 1), np.random.default_rng(0)
    arena.start(plan.train, np.zeros((3, 1), np.int64))
    while arena.running:
        arena.tick(rng)
    for env in table.TABLES[-3:]:
        assert env.episodes == plain_loop("closure", call, env.episodes)


def test_pettingzoos_clipping_wrapper_still_clips(bots):
    for episodes in trials(f"{bots}:greedy_seller", "clipped_prices"):
        assert moves(episodes) == [[[100, 0]] * table.ROUNDS] * 2


def test_one_that_returns_in_a_mixed_trial_remembers_it(bots):
    specs = [f"{bots}:Decorated", f"{bots}:Character(seed=1)"]
    returned = 0
    for episodes in trials(specs, mixed_trials=1, history_size=5, horizon=4, games_per_shard=40):
        own = [episode for episode in moves(episodes) if len(set(episode)) > 1]
        assert np.ravel(own).tolist() == [number % 3 for number in range(1, 4 * len(own) + 1)]
        returned += 1 < len(own) < 5
    assert returned


def test_memory_that_cannot_be_copied_is_refused_by_its_name(bots):
    with pytest.raises(InputError, match=r"generating reads MOVES.*cannot be copied.*class"):
        trials(f"{bots}:generating")


def test_a_global_that_the_game_writes_is_refused_by_its_name(tmp_path):
    (tmp_path / "spy.py").write_text(
        f"from {table.__name__} import TABLES\ndef spy(observation): return TABLES[-1].sign"
    )
    with pytest.raises(InputError, match=r"spy reads TABLES, which the game changes.*`env`"):
        trials(f"{tmp_path}/spy.py:spy")
