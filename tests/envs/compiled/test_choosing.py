"""When a twin is chosen, and that nothing around it can tell."""

import inspect

import gymnasium
import numpy as np
import pettingzoo
import pytest

import sparring
from sparring import load_agent
from sparring.actors.workers.games import open_game
from sparring.envs import compiled
from sparring.envs.catalogue import load_game
from sparring.envs.check.full import check_game
from sparring.envs.compiled import prefer_twin
from sparring.envs.compiled.twin import Twin
from sparring.learner.config.resolve import resolve
from tests.envs.adapters.playing import play, start
from tests.envs.compiled.beside import twin_of
from tests.support import command, make_plan, train

pytestmark = pytest.mark.slow

SMALL = {"steps": 200, "shards": 1, "games_per_shard": 4, "hidden": [8], "evaluators": 0}
TALK = {"game": "simple_speaker_listener", "game_args": {"max_cycles": 5}, "test_pass": 2}


def shouts(observation):
    assert observation.shape == (3,) and observation.dtype == np.float32
    return observation.argmax()


@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("kuhn", {}),
        ("simple_push", {}),
        ("simple_spread", {"radius": 0.5}),
        ("simple_spread", {"benchmark_data": True}),
        ("simple_spread", {"max_cycles": 2.5}),
        ("simple_spread", {"N": 33}),
        ("simple_tag", {"num_agent_neighbors": 1}),
        ("simple_spread", {"render_mode": "rgb_array"}),
        ("Foraging-8x8-2p-2f-v3", {"max_player_level": [1, 3]}),
        ("Foraging-8x8-2p-2f-v3", {"min_food_level": 0}),
        ("Foraging-8x8-2p-2f-v3", {"players": 17}),
        ("mpe2.simple_spread_v4:parallel_env", {}),
    ],
)
def test_other_games_and_arguments_keep_the_original(name, args):
    game = load_game(name, args)
    assert prefer_twin(game) is game


def test_a_wrapper_under_an_id_of_ones_own_keeps_the_original(monkeypatch):
    plain = gymnasium.registry["CartPole-v1"]
    clipped = gymnasium.wrappers.ClipReward.wrapper_spec(min_reward=0, max_reward=0.5)
    own = gymnasium.envs.registration.EnvSpec(
        "CartPole-own-v0", plain.entry_point, additional_wrappers=(clipped,)
    )
    monkeypatch.setitem(gymnasium.registry, own.id, own)
    assert not isinstance(prefer_twin(load_game(own.id)), Twin)


def test_a_run_takes_the_twin_unless_told_not_to():
    assert isinstance(open_game(resolve(None, {"game": "CartPole"})), Twin)
    assert not isinstance(open_game(resolve(None, {"game": "CartPole", "twin": False})), Twin)


@pytest.mark.parametrize("name", ["CartPole", "simple_reference", "Foraging-5x5-2p-2f-v3"])
def test_an_episode_follows_from_its_seed_alone(name):
    twin = twin_of(name)
    batch = twin.batch(3)
    first = play(twin, [1, 2, 3], batch=batch)
    assert play(twin, [4, 5, 6], batch=batch) != first == play(twin, [1, 2, 3], batch=batch)


@pytest.mark.parametrize("name", ["simple_tag", "Foraging-5x5-2p-2f-v3"])
def test_it_has_pictures(name):
    batch = twin_of(name).batch(1, render=True)
    first, second = (start(batch, [seed]).render(0) for seed in (0, 1))
    assert first.shape[2] == 3 and (first != second).any()


@pytest.mark.parametrize("name", ["CartPole", "simple_tag", "Foraging-8x8-2p-2f-coop-v3"])
def test_a_run_lays_out_its_seats_alike_with_either(name):
    ours, theirs = (make_plan(game=name, twin=twin) for twin in (True, False))
    assert isinstance(ours.game, Twin) and ours.game.spec == theirs.game.spec
    assert bool(ours.settings.levels) == ours.game.has_levels


def test_a_check_says_that_it_played_the_twin():
    report = check_game(twin_of("CartPole"), 0, 0.05)
    assert report.ok and "--no-twin" in str(report) and "Box(" in str(report)


@pytest.mark.parametrize("twin", [True, False])
def test_a_policy_trained_on_either_plays_the_other(tmp_path, capfd, twin):
    run, other = tmp_path / "run", "--no-twin" if twin else "--twin"
    opponents = ["speaker_0=tests.envs.compiled.test_choosing:shouts"]
    train(run, **SMALL, **TALK, opponents=opponents, twin=twin)
    assert ("compiled twin" in "".join(capfd.readouterr())) == twin

    results = [sparring.test(run, twin=side, test_pass=100) for side in (True, False)]
    first, second = (result["reward"] for result in results)
    assert first != second and first == pytest.approx(second, rel=0.3)
    data = ("--out", tmp_path / "data", "--episodes", 2, "--actors", 0)
    assert command(capfd, "record", run, other, *data)[0] == 0
    assert load_agent(run).act(np.zeros(11, np.float32)) in range(5)


@pytest.mark.parametrize(
    ("name", "old", "new", "same"),
    [
        ("CartPole", "self.gravity = 9.8", "self.gravity = 1.6", False),
        ("CartPole", "## Description", "## What it is", True),
        ("simple_spread", "self.damping: float = 0.25", "self.damping: float = 0.5", False),
        ("Foraging-5x5-2p-2f-v3", "adj_player_level < food", "adj_player_level <= food", False),
    ],
)
def test_a_library_with_other_rules_gets_no_twin(name, old, new, same, monkeypatch):
    game, read = load_game(name), inspect.getsource
    monkeypatch.setattr(inspect, "getsource", lambda module: read(module).replace(old, new))
    monkeypatch.setattr(compiled, "rules_digest", compiled.rules_digest.__wrapped__)
    assert isinstance(prefer_twin(game), Twin) == same


def test_the_arguments_of_an_id_of_ones_own_count_too(monkeypatch):
    plain = pettingzoo.parallel_registry[load_game("simple_spread").spec.name]
    own = type(plain)("mpe/near-v0", plain.entry_point, {"num_agent_neighbors": 1})
    monkeypatch.setitem(pettingzoo.parallel_registry, own.id, own)
    assert not isinstance(prefer_twin(load_game(own.id)), Twin)
