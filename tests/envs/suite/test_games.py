"""Pools, SPECs and observations, and that the games work wherever a built-in game does."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pettingzoo.test import api_test, parallel_api_test

import sparring
from benchmarks import suite as benchmark
from sparring import make_env, record
from sparring.envs.catalogue import load_game
from sparring.envs.check.full import check_game
from sparring.envs.randomness import act_at_random
from sparring.envs.suite import NAMES
from sparring.envs.suite.episode import Episode
from sparring.learner.watch.match import make_match
from sparring.learner.watch.trial import play_trial
from sparring.protocols.errors import InputError
from tests.envs.games.driving import reset, start, step
from tests.support import train

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:pettingzoo")  # Its advice on style.

MANUAL = (Path(__file__).parents[3] / "docs/reference/suite.md").read_text()


@pytest.fixture(params=NAMES, scope="module")
def game(request):
    return load_game(f"suite/{request.param}")


@pytest.mark.slow
def test_pools_stay_apart_and_follow_their_seed(game):
    pools = game.pools
    if game.eval_pool_size is None:
        assert len(set(pools["train"])) == len(game.traits[0]) and pools["test"] == pools["train"]
    else:
        assert len(set().union(*pools.values())) == game.train_pool_size + 2 * game.eval_pool_size
        assert load_game(game.spec.name, {"pool_seed": 2}).pools["test"] != pools["test"]


@pytest.mark.slow
def test_the_manual_gives_the_trial_the_pools_and_the_reference_scores(game):
    [row] = re.findall(rf"^\| `{game.spec.name}` \|.*\| (.* × .*) \|$", MANUAL, re.MULTILINE)
    trial, pools, *scores = row.replace("−", "-").split(" | ")
    assert trial == f"{game.trial_length} × {game.rounds}"
    assert pools == f"{len(game.pools['train'])}, {len(game.pools['test'])}"
    known = list(game.limits["reward"].values())
    assert [float(score.split()[0]) for score in scores] == pytest.approx(known, rel=2e-3)


def same_seed(game, seed=7):
    """Start a game against each training opponent, all with the same seed."""
    batch = start(game, game.pools["train"])
    games = np.arange(len(batch.view.over))
    batch.reset(games, np.full(len(games), seed, np.uint64))
    return batch


def test_an_episode_begins_alike_whoever_the_opponent_is(game):
    obs = same_seed(game).obs[0]
    heard = {"suite/naming": 6, "suite/advisers": 8}.get(game.spec.name, 0)  # These speak first.
    assert (obs[:, heard:] == obs[0, heard:]).all()


@pytest.mark.parametrize("name", ["gifts", "doors"])
def test_only_the_reward_tells_these_opponents_apart(name):
    game = load_game(f"suite/{name}")
    batches = [same_seed(game, seed) for seed in range(10)]
    assert sum(step(batch, 2)[0] for batch in batches).argmax() == 2
    assert all((batch.obs[0] == batch.obs[0, 0]).all() for batch in batches)


def test_the_kicker_changes_once_in_each_trial():
    batch = start(load_game("suite/penalties"), ["suite/penalties:3,1,20"] * 50)
    for _ in range(2):
        batch.begin_trial(np.arange(50), np.zeros(50, np.uint64))
        corners = []
        for episode in range(60):
            reset(batch, episode)
            step(batch, 0)
            corners.append(batch.obs[0].sum(0).argmax())
        assert corners == [3] * 20 + [1] * 40


def test_the_merchant_keeps_to_its_mask_and_the_trader_is_held_to_its_own():
    game, rng = load_game("suite/barter"), np.random.default_rng(0)
    batch = start(game, game.pools["train"], reveal=True)
    for left in (4, 3):
        legal = batch.view.legal.copy()
        assert ([left, left + 2] == legal.sum(2).T).all()
        with pytest.raises(ValueError, match="not legal"):
            batch.put_raw_action(0, 0, legal[0, 0].argmin())
        act_at_random(game.spec, batch.view, rng)
        batch.step()
        assert legal[1, np.arange(60), batch.view.action[1, :, 0].astype(int)].all()


def test_random_numbers_are_uniform_and_independent_even_for_neighbouring_seeds():
    episode = Episode(2, 20_000, 2, 1)
    episode.seed[:] = np.arange(20_000)
    uniforms = [
        episode.episode_uniforms(2),
        episode.round_uniforms(2),
        episode.round_uniforms(2, 1),
    ]
    episode.round += 1
    assert (episode.episode_uniforms(2) == uniforms[0]).all()
    assert np.cov(np.vstack([*uniforms, episode.round_uniforms(2)])) == pytest.approx(
        np.eye(8) / 12, abs=0.003
    )


@pytest.mark.parametrize(
    ("text", "seat", "message"),
    [
        ("suite/naming:0,1,2", 1, "Write it like suite/naming:"),
        ("suite/gifts:wine", 1, "Write it like suite/gifts:0"),
        ("suite/naming:0,1,2,3,4,4", 1, "must all differ"),
        ("suite/gifts:4", 1, "from 0 to 3"),
        ("suite/gifts:0.5", 1, "whole number"),
        ("suite/gifts:inf", 1, "whole number"),
        ("suite/dilemma:0.5,nan", 1, "Number 2 .* finite"),
        ("suite/catch:0,0.8", 1, "from -0.7 to 0.7"),
        ("suite/doors:1", 0, "cannot play seeker"),
    ],
)
def test_bad_opponents_are_refused(text, seat, message):
    with pytest.raises(InputError, match=message):
        load_game(text.partition(":")[0]).script(text, seat)


def test_it_passes_the_check(game):
    assert check_game(game, seconds=0.05).breaches == ()


@pytest.mark.slow
@pytest.mark.parametrize("scripted", [False, True])
def test_pettingzoo_accepts_it(game, scripted):
    arguments = game.spec.name, game.pools["test"][0] if scripted else None
    api_test(make_env(*arguments), num_cycles=12)
    if not game.turn_based:
        parallel_api_test(make_env(*arguments, api="parallel"), num_cycles=12)


def test_the_picture_follows_the_game(game):
    batch = start(game, game.pools["test"][:1])
    before = batch.render(0)
    step(batch, 1)
    assert before.shape == batch.render(0).shape and (before != batch.render(0)).any()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["naming", "doors", "market", "barter", "catch"])
def test_it_is_trained_tested_watched_and_recorded_with_any_opponents(name, tmp_path):
    game, run = load_game(f"suite/{name}"), tmp_path / "run"
    opponents = [game.pools["train"][0], "random", "self"]
    tiny = {"history_size": 2, "steps": 40, "shards": 1, "games_per_shard": 8, "test_pass": 1}
    train(run, game=game.spec.name, opponents=opponents, evaluators=0, **tiny)
    assert sparring.test(run)["opponents"] == list(game.pools["test"])
    assert sparring.test(run, opponents=["random"])["episode_length"] == game.rounds
    frames = list(play_trial(make_match(run, {}), render=True))
    assert sum(frame.done for frame in frames) == 2 and frames[-1].image is not None
    record(run, tmp_path / "data", episodes=4, actors=0)
    assert len(pd.read_parquet(tmp_path / "data")) == 4 * game.rounds


@pytest.mark.parametrize(
    ("text", "seen", "means"),
    [
        ("suite/naming:1,2,0,5,4,3", slice(6, 12), [1, 2, 0, 5, 4, 3]),
        ("suite/gifts:1", slice(4), [0.2, 0.8, 0.2, 0.2]),
        ("suite/barter:2,3,1,6,5,4", slice(6, 12), [1, 2, 0, 5, 4, 3]),
    ],
)
def test_a_script_that_takes_turns_is_recorded_with_what_it_saw(text, seen, means, tmp_path):
    record(text, tmp_path, episodes=1000, actors=0)
    frame = pd.read_parquet(tmp_path)
    rows = [obs["observation"] if isinstance(obs, dict) else obs for obs in frame.obs]
    cues = np.stack(rows)[:, seen].argmax(1)
    assert frame.actions.groupby(cues).mean().tolist() == pytest.approx(means, abs=0.08)


def test_ultimatum_and_advisers_state_the_policies_that_they_play():
    rng = np.random.default_rng(0)
    for text, seat in (("suite/ultimatum:0.3", 1), ("suite/advisers:0.5,0.9,0.5,0.5", 2)):
        game = load_game(text.partition(":")[0])
        batch = start(game, [text] * 4000, reveal=True)
        act_at_random(game.spec, batch.view, rng)
        batch.step()
        chances = game.script_policy(text, seat)(batch.obs[seat])
        agreed = (chances.argmax(1) == batch.episode.last[seat]).mean()
        assert agreed == pytest.approx(chances.max(1).mean(), abs=0.015) and agreed > 0.8


def test_the_benchmark_gives_the_later_games_a_mean_of_their_own(capsys, monkeypatch):
    shares = {"hideout": 0.2, "doors": 0.9, "advisers": 0.6}
    runs = [
        {"game": f"suite/{name}", "value": share, "score": share, "stderr": 1e-9, "wall_s": 0}
        for name, share in shares.items()
    ]
    result = {"runs": runs, "marks": {run["game"]: [0, 1] for run in runs}, "failures": []}
    monkeypatch.setattr(benchmark, "results", lambda *_: result)
    benchmark.main([*shares, "--seeds", "1"])
    assert capsys.readouterr().out.splitlines()[-3:] == [
        "mean share    0.900 ± 0.000",
        "later games   0.400 ± 0.000",
        "lowest share  0.200 ± 0.000 (hideout)",
    ]


@pytest.mark.slow
def test_the_benchmark_prints_each_share_and_passes_flags_on(capsys):
    flags = ["--steps", "100", "--metrics-port", "0"]
    benchmark.main(["doors", "suite/naming", "--seeds", "1", "2", *flags])
    _, *rows, mean, lowest = map(str.split, capsys.readouterr().out.splitlines())
    shares = {}
    for name, *cells in rows:
        blind, bayesian, reward, shares[name] = map(float, cells[:4])
        assert shares[name] == pytest.approx((reward - blind) / (bayesian - blind), abs=1e-3)
    assert float(mean[2]) == pytest.approx((shares["doors"] + shares["naming"]) / 2, abs=1e-3)
    assert lowest[-1] == f"({min(shares, key=shares.get)})"
    with pytest.raises(InputError, match="nobody"):
        benchmark.main(["doors", "--opponents", "nobody", *flags])
