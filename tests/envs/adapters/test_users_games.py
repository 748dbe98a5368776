"""A game gives in a batch what it gives in a plain loop."""

import sys
from collections import Counter
from contextlib import closing
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
from pettingzoo import AECEnv

import sparring
from sparring.actors.workers.games import game_fingerprint
from sparring.envs.adapters.driver import as_flag
from sparring.envs.adapters.env_config import RLLIB_REGISTRY
from sparring.envs.adapters.registries import capture_registration
from sparring.envs.catalogue import load_game
from sparring.protocols.settings.game import GameSettings
from tests.envs.adapters import users_games as games
from tests.envs.adapters.playing import play, start
from tests.envs.adapters.users_games import above_usual, above_zero, nim_player
from tests.support import make_plan, train

MODULE = games.__name__


def plain_episode(env, player, seed):
    """Each agent's return, by the loop in its API's own documentation."""
    returns = Counter()
    if isinstance(env, AECEnv):
        env.reset(seed=seed)
        for agent in env.agent_iter():
            seen, reward, terminated, truncated, _ = env.last()
            returns[agent] += reward
            env.step(None if terminated or truncated else player(agent, seen))
    elif isinstance(env, gymnasium.Env):
        seen, over = env.reset(seed=seed)[0], False
        while not over:
            seen, reward, over, _, _ = env.step(player("agent", seen))
            returns["agent"] += reward
    else:
        seen = env.reset(seed=seed)[0]
        while env.agents:
            seen, rewards, *_ = env.step({a: player(a, seen[a]) for a in env.agents})
            returns.update(rewards)
    return returns


def plain_returns(env, player, seeds):
    agents = getattr(env, "possible_agents", ["agent"])
    episodes = [plain_episode(env, player, seed) for seed in seeds]
    return np.array([[episode[agent] for agent in agents] for episode in episodes], float)


def batch_returns(name, player, seeds, **args):
    """Returns [N, S], each from a new copy of the game, as in a test."""
    game = load_game(f"{MODULE}:{name}", args)
    with closing(game.batch(len(seeds))) as batch:
        view = start(batch, seeds).view
        while view.turn.any():
            for seat, column in np.argwhere(view.turn).tolist():
                seen = batch.raw_observation(seat, column)[0]
                batch.put_raw_action(seat, column, player(game.spec.seat_names[seat], seen))
            batch.step()
        return view.reward.T


def pressure_is_high(agent, seen):
    return int(seen["pressure"] > 1000)


@pytest.mark.parametrize(
    ("name", "args", "plain", "player"),
    [
        ("impatient_nim", {}, games.impatient_nim, nim_player),
        ("nim_match", {}, games.nim_match, nim_player),
        ("RllibGrid", {}, games.Grid, above_usual),
        ("RllibGrid", {"rounds": 5}, lambda: games.Grid(5), above_usual),
        ("env_creator", {"rounds": 2}, lambda: games.Grid(2), above_usual),
        ("supersuit_grid", {}, lambda: games.supersuit_grid(None), above_usual),
        ("supersuit_grid", {"num_cpus": 2}, lambda: games.supersuit_grid(None), above_usual),
        ("immortal_grid", {}, games.immortal_grid, above_usual),
        ("ListedBoiler", {}, games.Boiler, above_usual),
        ("FlaggedGrid", {}, games.Grid, above_usual),
        ("FlaggedGrid", {"form": "in order"}, games.Grid, above_usual),
        ("NimAtOnce", {}, games.Nim, nim_player),
        ("NimAtOnce", {"blank": True}, games.Nim, nim_player),
        ("LateGrid", {}, games.Grid, above_usual),
        ("LateBoiler", {}, games.Boiler, above_usual),
        ("LateBoiler", {"placeholder": True}, games.Boiler, above_usual),
    ],
)
def test_every_episode_earns_what_it_does_in_a_plain_loop(name, args, plain, player):
    expected = plain_returns(plain(), player, range(6))
    assert expected.all()
    assert batch_returns(name, player, range(6), **args).tolist() == expected.tolist()


@pytest.mark.filterwarnings("error")
def test_tensors_with_gradients_are_read_as_their_values():
    assert (batch_returns("LearnedBoiler", pressure_is_high, range(3)) == 100).all()
    first = play(load_game(f"{MODULE}:LearnedBoiler"))[0]["agent"].obs[0]
    pressure = games.Boiler().reset(seed=0)[0][0]
    assert sorted(first) == [0, 0, 0, 0, 1, pressure]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "best"),
    [
        *((name, 100) for name in ("cleanrl_boiler", "boiler_with_closure", "SelfScalingBoiler")),
        *((name, 100) for name in ("boilers_wrapped_singly", "boilers_wrapped_together")),
        pytest.param("boilers_in_processes", 100, marks=pytest.mark.slow),
        ("normalised_grid", 9),
    ],
)
def test_a_new_copy_has_the_running_statistics_of_a_long_plain_loop(name, best):
    """There, being above the running mean is right in 98% of the steps, and in a new env in 65%."""
    assert 0.95 * best < batch_returns(name, above_zero, range(30)).mean() <= best


@pytest.mark.slow
@pytest.mark.parametrize("name", ["cleanrl_boiler", "boiler_with_closure", "normalised_grid"])
def test_an_episode_follows_from_its_seed_and_a_plain_loop_can_have_the_same_statistics(name):
    game = load_game(f"{MODULE}:{name}")
    batch = game.batch(2)
    first = play(game, [1, 2], batch=batch)
    assert play(game, [3, 4], batch=batch) != first == play(game, [1, 2], batch=batch)
    assert "running statistics" in game.notices[-1]

    seen = sparring.fix_statistics(getattr(games, name)()).reset(seed=1)[0]
    for seat, stream in first[0].items():
        assert stream.obs[0] == (seen[seat] if isinstance(seen, dict) else seen).tolist()


def test_a_normaliser_that_another_wrapper_counts_on_stays():
    plain = plain_returns(games.taxed_boiler(), above_usual, range(200))[100:].mean()
    ours = batch_returns("taxed_boiler", above_usual, range(4))
    assert np.ptp(ours) == 0 and abs(ours.mean() - plain) < 2 < 90 - ours.mean()


def test_a_reward_normaliser_of_ones_own_is_left_out_too():
    assert (batch_returns("scaled_boiler", above_usual, range(4)) == 100).all()
    assert 8.5 < batch_returns("scaled_grid", above_zero, range(30)).mean() <= 9
    assert "ScaledByAgent's scaling" in load_game(f"{MODULE}:scaled_grid").notices[0]
    for name in ("charged_boiler", "scaled_and_taxed_boiler"):
        assert batch_returns(name, above_usual, range(4)).max() < 10


def test_a_curriculum_and_a_count_of_episodes_run_on():
    game = load_game(f"{MODULE}:boiler_with_curriculum")
    batch = game.batch(1)
    best = [max(play(game, [0], batch=batch)[0]["agent"].rewards) for _ in range(21)]
    assert best == [25] * 20 + [50] and not game.notices

    game = load_game(f"{MODULE}:SelfScalingBoiler")
    batch = game.batch(1)
    assert play(game, batch=batch) == play(game, batch=batch)
    assert batch.drivers[0].env.episodes == 2


def test_an_agent_that_was_truncated_stays_so_when_all_are_terminated():
    (episode,) = play(load_game(f"{MODULE}:RllibGrid"))
    assert all(stream.truncated for stream in episode.values())


def test_a_missing_key_of_the_config_is_asked_for():
    with pytest.raises(sparring.InputError, match="Add --game-arg rounds=VALUE"):
        load_game(f"{MODULE}:env_creator")


@pytest.mark.parametrize("name", ["RllibGrid", "LazyGrid", "grid_with_defaults"])
def test_a_mistyped_key_of_the_config_is_refused_however_the_game_reads_it(name):
    assert load_game(f"{MODULE}:{name}", {"rounds": 2})
    with pytest.raises(sparring.InputError, match=r"no option ronds\. Did you mean rounds"):
        load_game(f"{MODULE}:{name}", {"ronds": 2})


def test_a_name_that_was_registered_with_rllib_is_found_and_sent_on(monkeypatch):
    registry = SimpleNamespace(
        contains=lambda _, name: name == "grid", get=lambda *_: games.env_creator
    )
    tune = SimpleNamespace(_global_registry=registry, ENV_CREATOR="env_creator")
    monkeypatch.setitem(sys.modules, "ray.tune.registry", tune)
    for name in ("grid", f"{MODULE}:grid"):
        assert load_game(name, {"rounds": 7}).spec.max_steps == 7
        assert game_fingerprint(GameSettings(game=name))
    assert capture_registration("grid").entries[-1] is RLLIB_REGISTRY.pop("grid")


@pytest.mark.parametrize("flag", [[True, False], "False", {"x": True, "y": False}])
def test_an_ending_without_one_meaning_is_refused(flag):
    with pytest.raises(sparring.InputError, match="as True or False"):
        as_flag(flag)


@pytest.mark.slow
def test_seats_that_see_alike_learn_to_act_differently_wherever_the_agent_plays(tmp_path, capfd):
    """Without the flags, one policy earns at most a quarter."""
    run = train(tmp_path / "run", game=f"{MODULE}:Crossing", steps=4000, evaluators=0)["run"]
    assert "The agent remembers nothing" in capfd.readouterr().err
    assert sparring.test(run, test_pass=50)["reward"] > 0.9
    both = {seat: sparring.load_agent(run, seat, greedy=True) for seat in ("car_0", "car_1")}
    assert plain_returns(games.Crossing(), lambda a, seen: both[a].act(seen), range(5)).all()
    assert sparring.test(run, seat="car_1", opponents=[run], test_pass=50)["reward"] > 0.9

    sparring.record(run, out=tmp_path / "data", episodes=50, actors=0)
    estimate = sparring.estimate(run, tmp_path / "data", estimators=["is"])
    assert estimate["effective_sample_size"] == pytest.approx(50)
    alone = {"seat": "car_1", "opponents": [run], "steps": 64, "evaluators": 0}
    tuned = train(tmp_path / "tuned", game=f"{MODULE}:Crossing", start_from=run, **alone)["run"]
    assert sparring.load_agent(tuned, greedy=True).act(np.float32([0.5])) == 0


@pytest.mark.parametrize(
    ("settings", "flagged"),
    [
        ({}, ("car_0", "car_1")),
        ({"opponents": ["random"]}, ("car_0", "car_1")),
        ({"seat_flags": ["none"]}, ()),
        ({"sharing": "agent"}, ()),
        ({"seat": "car_0", "opponents": ["random"]}, ()),
    ],
)
def test_only_seats_that_share_a_policy_get_flags(settings, flagged):
    plan = make_plan(game=f"{MODULE}:Crossing", levels={}, one_copy=False, **settings)
    assert {spec.flagged_seats for spec in plan.specs.values()} == {flagged}


@pytest.mark.slow
def test_seats_find_different_roles_where_the_game_favours_none(tmp_path):
    """A policy that acts alike in both earns two thirds."""
    run = train(tmp_path, game=f"{MODULE}:Lanes", steps=20_000, evaluators=0)["run"]
    assert sparring.test(run, test_pass=100)["reward"] > 0.9
