"""The recipes of `sparring pool`, on games whose answers are known."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import sparring
from sparring.learner.algorithms.data_parallel import local_mean
from sparring.learner.algorithms.reward_terms import population_surprisal, step_reward_size
from sparring.learner.population import pool as pool_module
from sparring.learner.population.pool import make_pool
from sparring.learner.population.recipes.base import PoolRequest
from sparring.learner.population.recipes.fcp import Fcp
from sparring.protocols.checkpoint import checkpoint_path, read_checkpoint
from sparring.protocols.errors import InputError
from sparring.protocols.registries import POOL_RECIPES
from tests.learner.evaluation.agents import NO_SURVEY
from tests.support import command, make_plan

TEAM = "tests.learner.population.teams"
SMALL_NETWORK = {"actors": 0, "hidden": 8, "shards": 1, "stages": 1, "minibatches": 1, "passes": 2}
TINY = SMALL_NETWORK | {
    "steps": 30,
    "games_per_shard": 8,
    "cross_play_passes": 2,
    "seeds": 4,
    "held_out": 2,
}
LEARNS = SMALL_NETWORK | {"steps": 2000, "games_per_shard": 48, "learning_rate": 0.03}
LEARNS |= {"cross_play_passes": 30, "held_out": 1, "temperatures": 0}


def hashes(folder):
    return {path.name: read_checkpoint(path).weights.sha256 for path in folder.glob("*.ckpt")}


@pytest.mark.slow
@pytest.mark.parametrize("recipe", POOL_RECIPES)
def test_a_recipe_trains_each_seed_once_and_keeps_held_out_ones_apart(recipe, tmp_path):
    pool = make_pool(out=tmp_path, game=f"{TEAM}:Password", recipe=recipe, **TINY | NO_SURVEY)
    seeds = [spec.split("-")[0] for spec in pool["train"] + pool["test"]]
    assert seeds == ["seed1", "seed2", "seed3", "seed4"]
    assert len(set(hashes(tmp_path).values())) == len(pool["competence"]) == 4
    for seed, others in {1: (3, 4), 2: (3, 4), 3: (1, 2), 4: (1, 2)}.items():
        settings = (tmp_path / f"runs/seed-{seed}/settings.yaml").read_text()
        assert not any(f"seed-{other}" in settings for other in others)


LADDER_RECIPE = """
from sparring.learner.population.recipes.base import PoolRecipe


class Ladder(PoolRecipe):
    temperatures = (0.25,)

    def rounds(self, seeds):
        yield [self.run_settings(seeds[0])]
        for previous, seed in zip(seeds, seeds[1:]):
            yield [self.run_settings(seed, seat=(), opponents=self.final_checkpoints([previous]))]
"""


@pytest.mark.slow
def test_a_new_recipe_is_one_file_and_one_registry_line(tmp_path, monkeypatch, capfd):
    (tmp_path / "ladder_recipe.py").write_text(LADDER_RECIPE)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(POOL_RECIPES, "ladder", "ladder_recipe:Ladder")

    flags = f"--game {TEAM}:Conventions --recipe ladder --seeds 3 --stages 1 --steps 30 --hidden 8"
    flags += " --shards 1 --games-per-shard 8 --minibatches 1 --cross-play-passes 2 --actors 0"
    status, out, error = command(
        capfd, "pool", "--out", tmp_path / "pool", "--json", *flags.split()
    )
    assert status == 1 and "incompetent" in error
    pool = json.loads(out)
    assert (pool["recipe"], pool["held_out_recipe"]) == ("ladder", "ladder")
    assert pool["train"] == ["seed1-stage1.ckpt~0.25", "seed2-stage1.ckpt~0.25"]
    (opponent,) = read_checkpoint(tmp_path / "pool/runs/seed-2").settings["opponents"]
    first = read_checkpoint(tmp_path / "pool/seed1-stage1.ckpt")
    assert read_checkpoint(opponent).weights.sha256 == first.weights.sha256


@pytest.mark.slow
def test_an_interrupted_pool_resumes_to_the_same_members(tmp_path, monkeypatch):
    options = TINY | {"game": "kuhn", "seeds": 3, "held_out": 1}
    whole = make_pool(out=tmp_path / "whole", **options)

    def interrupted(tasks, **keywords):
        train(tasks[:1], **keywords)
        raise KeyboardInterrupt

    train, cut = pool_module.run_in_parallel, tmp_path / "cut"
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(pool_module, "run_in_parallel", interrupted)
        make_pool(out=cut, **options)
    with pytest.raises(InputError, match="unfinished pool that was begun with --steps 30"):
        make_pool(out=cut, **options | {"steps": 31})
    with pytest.raises(InputError, match=r"pool .* is unfinished"):
        make_plan(opponents=cut)
    finished = (cut / "runs/seed-1/summary.json").read_bytes()
    assert make_pool(out=cut, **options) == whole | {"pool": str(cut)}
    assert hashes(cut) == hashes(tmp_path / "whole")
    assert (cut / "runs/seed-1/summary.json").read_bytes() == finished


@pytest.mark.slow
@pytest.mark.parametrize("recipe", ["mep", "habits"])
def test_a_finished_pool_grows_and_no_member_changes_or_changes_sides(recipe, tmp_path):
    options = TINY | {"game": "kuhn", "recipe": recipe, "seeds": 4, "held_out": 2}
    small = make_pool(out=tmp_path / "old", **options)
    shutil.rmtree(tmp_path / "old/runs")
    folder = (tmp_path / "old").rename(tmp_path / "pool")
    before = {path: path.read_bytes() for path in folder.glob("*.*")}
    for change, message in [
        ({"seeds": 6, "steps": 31}, "made with --steps 30"),
        ({"seeds": 6, "recipe": "fcp"}, f"made with --recipe {recipe}"),
        ({"seeds": 3, "held_out": 1}, "pool of 4 seeds from --seed 1"),
        ({"seeds": 6, "held_out": 5}, "--held-out must be from 2 to 4"),
    ]:
        with pytest.raises(InputError, match=message):
            make_pool(out=folder, **options | change)
    assert {path: path.read_bytes() for path in folder.glob("*.*")} == before

    grown = make_pool(out=folder, **options | {"seeds": 6, "held_out": 3})
    assert (grown["train"][:2], grown["test"][:2]) == (small["train"], small["test"])
    assert (grown["train"][2][:5], grown["test"][2][:5]) == ("seed5", "seed6")
    assert sorted(path.name for path in (folder / "runs").iterdir()) == ["seed-5", "seed-6"]
    assert all(path.read_bytes() == before[path] for path in folder.glob("seed[1-4]*"))
    assert np.shape(grown["cross_play"]) == (6, 6) and not (folder / "order.json").exists()


@pytest.mark.slow
def test_a_member_of_a_game_of_two_teams_is_judged_as_a_whole_team(tmp_path):
    options = LEARNS | NO_SURVEY | {"game": f"{TEAM}:Doubles", "seeds": 3, "steps": 4000}
    pool = make_pool(out=tmp_path, **options | {"cross_play_passes": 100})
    leads = [member["reward"] - member["random"] for member in pool["competence"]]
    assert pool["competent"] and leads == pytest.approx([2 / 3] * 3, abs=0.15)


@pytest.mark.slow
def test_a_pool_with_one_convention_is_called_alike(tmp_path):
    pool = make_pool(
        out=tmp_path, **LEARNS | {"game": f"{TEAM}:Password", "seeds": 3, "steps": 8000}
    )
    assert np.array(pool["cross_play"]) == pytest.approx(3)
    assert "all alike" in pool["warnings"][0]


@pytest.mark.slow
def test_mep_moves_a_member_off_the_convention_that_is_taken(tmp_path):
    options = (
        LEARNS | NO_SURVEY | {"game": f"{TEAM}:Conventions", "seeds": 3, "population_weight": 1}
    )
    table = np.array(make_pool(out=tmp_path, recipe="mep", **options)["cross_play"])
    assert table[:2, :2] == pytest.approx(np.diag([1, 0.8]))


@pytest.mark.slow
def test_a_run_resumes_once_its_population_is_gone(tmp_path):
    small = {"game": f"{TEAM}:Conventions", "history_size": 1, "steps": 30, "hidden": 8}
    small |= NO_SURVEY
    small |= {"shards": 1, "games_per_shard": 8, "minibatches": 1, "actors": 0, "evaluators": 0}
    member = sparring.train(out=tmp_path / "member", metrics_port=0, **small)["run"]
    run = sparring.train(out=tmp_path / "run", population=[member], metrics_port=0, **small)["run"]
    shutil.rmtree(member)
    assert sparring.train(resume=run, steps=120)["steps"] >= 120
    (copy,) = read_checkpoint(run).settings["population"]
    assert Path(copy).parent.samefile(Path(run, "opponents"))


def test_rarity_is_that_of_the_mean_policy():
    chances = np.array([[0.5, 0.9, 1e-9], [0.3, 0.1, 1e-9]], np.float32)
    assert population_surprisal(np.log(chances)) == pytest.approx(
        -np.log([0.4, 0.5, 1e-5]), rel=1e-5
    )


@pytest.mark.parametrize(
    ("reward", "pay"), [([0] * 99 + [1], 0.0099), ([0, 0], 0), ([-7, -5], 0.5)]
)
def test_a_habits_unit_is_no_more_than_the_game_pays_for_a_step(reward, pay):
    batch = SimpleNamespace(steps=SimpleNamespace(reward=np.array(reward, float)), mean=local_mean)
    assert step_reward_size(batch) == pytest.approx(pay)


def test_a_teams_stages_follow_its_rise_in_reward(tmp_path):
    recipe = Fcp(PoolRequest({}, tmp_path, 3, None, "team", 1))
    run, rewards = recipe.run_folder(1), [0, 0, 0, 0, 0, 0, 0, 0.3, 0.7, 1, 1, 1]
    (run / "checkpoints").mkdir(parents=True)
    rows = [{"kind": "update", "update": n, "reward": r} for n, r in enumerate(rewards)]
    (run / "metrics.jsonl").write_text("\n".join(map(json.dumps, rows)))
    for row in rows:
        checkpoint_path(run, row["update"]).touch()
    assert recipe.stage_checkpoints(1) == [
        checkpoint_path(Path(run), update) for update in (7, 8, 11)
    ]
