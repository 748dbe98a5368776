"""The recipes of `sparring pool`, on games whose answers are known."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import learner
from envs.kuhn import values
from learner.algorithms.rewards.pay import step_pay
from learner.algorithms.rewards.population import rarity
from learner.algorithms.sharing import mean_alone
from learner.jobs import pool as job
from learner.jobs.exact import members
from learner.jobs.pool import make_pool
from learner.jobs.pools.fcp import Fcp
from learner.jobs.pools.recipe import Order
from learner.maths.cross_play import maximin
from learner.training.matchmaking.apart import penalties
from protocols.checkpoint import checkpoint_path, read_checkpoint
from protocols.errors import InputError
from protocols.registries import POOL_RECIPES

TEAM = "tests.learner.opponents.teams"
BRIEF = {"actors": 0, "hidden": 8, "shards": 1, "stages": 1, "minibatches": 1, "passes": 2}
TINY = BRIEF | {
    "steps": 30,
    "games_per_shard": 8,
    "cross_play_passes": 2,
    "seeds": 4,
    "held_out": 2,
}
QUICK = BRIEF | {"steps": 2000, "games_per_shard": 48, "learning_rate": 0.03}
QUICK |= {"cross_play_passes": 30, "held_out": 1, "temperatures": 0}


def hashes(folder):
    return {path.name: read_checkpoint(path).weights.sha256 for path in folder.glob("*.ckpt")}


@pytest.mark.parametrize("recipe", POOL_RECIPES)
def test_a_recipe_trains_each_seed_once_and_keeps_held_out_ones_apart(recipe, tmp_path):
    game = "kuhn" if recipe == "psro" else f"{TEAM}:Password"
    pool = make_pool(out=tmp_path, game=game, recipe=recipe, **TINY)
    seeds = [spec.split("-")[0] for spec in pool["train"] + pool["test"]]
    assert seeds == ["seed1", "seed2", "seed3", "seed4"]
    assert len(set(hashes(tmp_path).values())) == len(pool["competence"]) == 4
    for seed, others in {1: (3, 4), 2: (3, 4), 3: (1, 2), 4: (1, 2)}.items():
        settings = (tmp_path / f"runs/seed-{seed}/settings.yaml").read_text()
        assert not any(f"seed-{other}" in settings for other in others)


def test_an_interrupted_pool_goes_on_to_the_same_members(tmp_path, monkeypatch):
    asked = TINY | {"game": "kuhn", "seeds": 3, "held_out": 1}
    whole = make_pool(out=tmp_path / "whole", **asked)

    def interrupted(tasks, **machines):
        train(tasks[:1], **machines)
        raise KeyboardInterrupt

    train, cut = job.side_by_side, tmp_path / "cut"
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(job, "side_by_side", interrupted)
        make_pool(out=cut, **asked)
    with pytest.raises(InputError, match="unfinished pool that was begun with --steps 30"):
        make_pool(out=cut, **asked | {"steps": 31})
    finished = (cut / "runs/seed-1/summary.json").read_bytes()
    assert make_pool(out=cut, **asked) == whole | {"pool": str(cut)}
    assert hashes(cut) == hashes(tmp_path / "whole")
    assert (cut / "runs/seed-1/summary.json").read_bytes() == finished


def test_brdiv_finds_every_convention(tmp_path):
    asked = QUICK | {"game": f"{TEAM}:Conventions", "seeds": 4}
    pool = make_pool(out=tmp_path, recipe="brdiv", held_out_recipe="fcp", **asked)
    table = np.array(pool["cross_play"])
    assert table[:3, :3] == pytest.approx(np.diag([1, 0.8, 0.8]))
    assert pool["held_out_recipe"] == "fcp" and table[3, 3] == 1
    assert pool["diversity"]["gain"] == pytest.approx(2.6 / 3 - 1 / 3)
    assert not pool["warnings"]


def test_brdiv_does_not_sabotage_and_says_that_the_pool_is_alike(tmp_path):
    asked = QUICK | {"game": f"{TEAM}:Password", "seeds": 3, "steps": 16_000}
    asked["cross_play_weight"] = 2  # Without the guards, the second member then learns a password.
    pool = make_pool(out=tmp_path, recipe="brdiv", **asked)
    assert np.array(pool["cross_play"]) == pytest.approx(3)
    assert "all alike" in pool["warnings"][0]


def test_mep_moves_a_member_off_the_convention_that_is_taken(tmp_path):
    asked = QUICK | {"game": f"{TEAM}:Conventions", "seeds": 3, "population_weight": 1}
    table = np.array(make_pool(out=tmp_path, recipe="mep", **asked)["cross_play"])
    assert table[:2, :2] == pytest.approx(np.diag([1, 0.8]))


def test_a_run_resumes_once_its_population_is_gone(tmp_path):
    small = {"game": f"{TEAM}:Conventions", "history_size": 1, "steps": 30, "hidden": 8}
    small |= {"shards": 1, "games_per_shard": 8, "minibatches": 1, "actors": 0, "evaluators": 0}
    member = learner.train(out=tmp_path / "member", metrics_port=0, **small)["run"]
    run = learner.train(out=tmp_path / "run", population=[member], metrics_port=0, **small)["run"]
    shutil.rmtree(member)
    assert learner.train(resume=run, steps=120)["steps"] >= 120
    (copy,) = read_checkpoint(run).settings["population"]
    assert Path(copy).parent.samefile(Path(run, "opponents"))


def test_psro_answers_the_member_before_nearly_as_well_as_can_be(tmp_path):
    asked = QUICK | {"game": "kuhn", "seeds": 3, "steps": 20_000, "games_per_shard": 256}
    assert make_pool(out=tmp_path, **asked)["recipe"] == "psro"
    first, second = (read_checkpoint(tmp_path / f"seed{n}-stage1.ckpt").weights for n in (1, 2))
    old, new = ([values.strategy(members(w, s), s) for s in (0, 1)] for w in (first, second))
    won = values.expected_return(new[0], old[1]) - values.expected_return(old[0], new[1])
    best = values.best_response_return(old[1], 0) + values.best_response_return(old[0], 1)
    assert won > 0.6 * best > 0.05


def test_the_equilibrium_of_biased_rock_paper_scissors():
    payoffs = np.array([[0, -1, 2], [1, 0, -1], [-2, 1, 0], [-3, -3, -3]], float)
    assert maximin(payoffs) == pytest.approx([0.25, 0.5, 0.25, 0])


def test_cross_play_costs_nothing_once_it_is_poor_or_before_self_play_pays():
    gain, size = np.array([1, 1, 0.5, 0.2, -1]), np.ones(5)
    assert penalties(gain=gain, size=size) == pytest.approx(np.array([1, 0.5, 0, 0]) * 4 / 1.5)
    early = np.array([0.01, 0.2])
    assert penalties(gain=early, size=early) == pytest.approx([0.05])


def test_rarity_is_that_of_the_mean_policy():
    chances = np.array([[0.5, 0.9, 1e-9], [0.3, 0.1, 1e-9]], np.float32)
    assert rarity(np.log(chances)) == pytest.approx(-np.log([0.4, 0.5, 1e-5]), rel=1e-5)


@pytest.mark.parametrize(
    ("reward", "pay"), [([0] * 99 + [1], 0.0099), ([0, 0], 0), ([-7, -5], 0.5)]
)
def test_a_habits_unit_is_no_more_than_the_game_pays_for_a_step(reward, pay):
    batch = SimpleNamespace(steps=SimpleNamespace(reward=np.array(reward, float)), mean=mean_alone)
    assert step_pay(batch) == pytest.approx(pay)


def test_a_teams_stages_lie_along_its_spurt(tmp_path):
    recipe = Fcp(Order({}, tmp_path, 3, None, "team", 1))
    run, rewards = recipe.run(1), [0, 0, 0, 0, 0, 0, 0, 0.3, 0.7, 1, 1, 1]
    (run / "checkpoints").mkdir(parents=True)
    rows = [{"kind": "update", "update": n, "reward": r} for n, r in enumerate(rewards)]
    (run / "metrics.jsonl").write_text("\n".join(map(json.dumps, rows)))
    for row in rows:
        checkpoint_path(run, row["update"]).touch()
    assert recipe.stages(1) == [checkpoint_path(Path(run), update) for update in (7, 8, 11)]
