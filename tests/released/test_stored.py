"""What users stored with a release opens, plays as it did, and trains on as it would have."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

import sparring
from sparring.protocols import migrations
from tests.released import using
from tests.released.surface import SMALL
from tests.released.using import STORED, output, read_json, rows, settings_of

ENSEMBLES = ("simple", "implicit")  # Their mean is over random strategies, and so has noise.
UNFINISHED = ("unfinished", "league")


def distances(run, recorded):
    """Between the run's probabilities and the recorded ones, for each recorded situation."""
    found = using.probabilities(run)
    return np.array([abs(np.mean(found[name]) - chance) for name, chance in recorded.items()])


def assert_earns(run, recorded, margin=0.0):
    reward = sparring.test(run, test_pass=2000)["reward"]
    assert reward == approx(recorded["reward"], abs=5 * recorded["reward_stderr"] + margin), run


def assert_keeps(stored, run):
    now = settings_of(run)
    stored = migrations.SETTINGS.migrate(stored, stored.pop("format_version"), run)
    del stored["out"]
    assert {key: now.get(key, "missing") for key in stored} == stored


def assert_trained_alike(run, stored_rows, finished):
    """The same schedules, and as many updates, give or take the luck of the cards."""
    updates, summary = rows(run, "update"), read_json(f"{run}/summary.json")
    assert [row["update"] for row in updates] == list(range(1, summary["updates"] + 1))
    assert summary["stopped_by"] == "steps"
    assert summary["updates"] == approx(finished["summary"]["updates"], abs=1)
    for ours, theirs in zip(updates, stored_rows, strict=False):
        assert (ours["episodes"], ours["policy_lag"]) == (theirs["episodes"], theirs["policy_lag"])
        for name in ("learning_rate", "entropy_weight", "bonus_weight"):
            assert ours[name] == approx(theirs[name], abs=0.05 * stored_rows[0][name])


@pytest.mark.slow
def test_every_checkpoint_acts_with_its_recorded_probabilities(expected):
    for run, recorded in expected["probabilities"].items():
        assert max(abs(chance - 0.5) for chance in recorded.values()) > 0.1  # Blank weights fail.
        off = distances(run, recorded)
        assert off.mean() < 0.03 if run in ENSEMBLES else off.max() < 1e-4, run


def test_a_loaded_agent_takes_its_recorded_actions(expected):
    assert {run: using.greedy_actions(run, "data") for run in expected["greedy"]} == expected[
        "greedy"
    ]
    assert using.torques("pendulum") == approx(expected["torques"], abs=1e-4)


def test_the_dataset_gives_its_recorded_estimates(expected):
    for run, recorded in expected["estimates"].items():
        assert using.estimates(run, "data") == approx(recorded, rel=1e-3, abs=1e-4), run


def test_the_dataset_names_its_game_for_a_clone(expected):
    output("clone data --out again --steps 50 --hidden 4")
    ours, theirs = settings_of("again"), settings_of("clone")
    for key in ("game", "game_args", "history_size", "encoder", "seat"):
        assert ours[key] == theirs[key]


def test_a_run_earns_its_recorded_reward_and_can_be_watched(expected):
    for run, recorded in expected["tests"].items():
        assert_earns(run, recorded)
    assert output("watch mean --text --episodes 1")


@pytest.mark.slow
@pytest.mark.parametrize("run", UNFINISHED)
def test_an_unfinished_run_resumes_to_where_the_release_took_it(expected, run):
    finished, stored, stored_rows = expected["finished"][run], settings_of(run), rows(run, "update")
    before = distances(run, finished["probabilities"]).mean()
    sparring.train(resume=run)
    assert_keeps(stored, run)
    assert_trained_alike(run, stored_rows, finished)
    assert distances(run, finished["probabilities"]).mean() < 0.6 * before
    assert_earns(run, finished["test"])
    if run == "league":
        assert read_json("league/league/table.json")["snapshots"][:2] == [2, 4]


@pytest.mark.slow
@pytest.mark.parametrize("run", UNFINISHED)
def test_stored_settings_repeat_the_run(expected, run):
    sparring.train(f"{run}/settings.yaml", out="again")
    assert_keeps(settings_of(run), "again")
    assert_trained_alike("again", rows(run, "update"), expected["finished"][run])
    assert_earns("again", expected["finished"][run]["test"], margin=0.03)  # It may start elsewhere.


@pytest.mark.slow
@pytest.mark.parametrize("run", ["no-encoder", "gru", "multiscale", *ENSEMBLES, "pendulum"])
def test_a_finished_run_trains_on_with_its_settings(expected, run):
    summary = read_json(f"{run}/summary.json")
    more = {"steps": summary["steps"] + 1}
    stored = settings_of(run) | more
    assert sparring.train(resume=run, **more)["updates"] == summary["updates"] + 1
    assert_keeps(stored, run)


@pytest.mark.parametrize("run", ["mean", "gru"])
def test_a_new_run_starts_from_its_layers_whatever_the_preset_is_now(expected, run):
    tiny = {"steps": 1, "history_size": 3, "actors": 0, "evaluators": 0}
    sparring.train(game="kuhn", start_from=run, out="further", **tiny)
    old, new = settings_of(run), settings_of("further")
    assert all(old[name] == new[name] for name in ("encoder", "hidden", "history_width"))


def test_a_pool_gives_its_members_for_training_and_for_the_test(expected):
    output(f"train --out run {SMALL} --game kuhn --history-size 2 --opponents pool")
    stored, pool = settings_of("run"), read_json("pool/pool.json")
    assert [Path(spec).name for spec in stored["opponents"]] == pool["train"]
    assert [Path(spec).name for spec in stored["test_opponents"]] == pool["test"]


@pytest.mark.slow
def test_every_method_and_our_code_by_its_old_path_plays_and_resumes(expected):
    for run, recorded in expected["others"].items():
        assert len(set(recorded["reactions"])) > 1, run  # Or any weights would pass.
        assert using.reactions(run, recorded["size"]) == recorded["reactions"], run
        summary, stored = read_json(f"{run}/summary.json"), settings_of(run)
        assert sparring.train(resume=run)["weights_sha256"] == summary["weights_sha256"], run
        more = {"steps": summary["steps"] + 1}
        assert sparring.train(resume=run, **more)["updates"] == summary["updates"] + 1, run
        assert_keeps(stored | more, run)


@pytest.mark.slow
def test_a_run_and_a_dataset_that_name_our_game_by_its_old_path_open(expected):
    assert sparring.test("old-parallel", test_pass=1)["episode_length"] == 3
    sparring.clone("old-data", out="again", steps=20, hidden=[4])
    assert settings_of("again")["game"] == "sparring:make_env"
    assert settings_of("again")["game_args"] == {"name": "kuhn"}


@pytest.mark.slow
def test_a_resume_loses_no_file_that_the_release_wrote(expected):
    run = "validated" if "validated" in expected["others"] else "mean"
    files = [Path(run, "settings.yaml"), *Path(run).rglob("*.ckpt")]
    before = {file.read_bytes() for file in files}
    sparring.train(resume=run)  # It has no step left, and saves over its last checkpoint.
    sparring.train(resume=run, steps=3 * settings_of(run)["steps"], keep_checkpoints=1)
    assert settings_of(run)["format_version"] == migrations.SETTINGS.version
    assert before <= {file.read_bytes() for file in Path(run).rglob("*.format-1")}


def test_a_resume_prunes_no_checkpoint_that_the_release_wrote(expected):
    """Runs of the first release have no copies of their opponents, and may name this one."""
    (old,) = Path("unfinished/checkpoints").iterdir()
    sparring.train(resume="unfinished", keep_checkpoints=1)
    assert len(kept := sorted(old.parent.iterdir())) == 2 and kept[0] == old


def test_opening_writes_nothing(expected):
    before = {file: file.read_bytes() for file in Path().rglob("*") if file.is_file()}
    sparring.load_agent("mean")
    sparring.estimate("mean", "data", estimators=["is"])
    assert {file: file.read_bytes() for file in Path().rglob("*") if file.is_file()} == before


def test_an_experiment_keeps_its_runs_and_its_results():
    shutil.copytree(STORED / "dd7dff6/experiment", "experiment")
    before = read_json("experiment/results.json")
    checkpoints = {path: path.read_bytes() for path in Path("experiment").rglob("*.ckpt")}
    sparring.experiment(STORED / "dd7dff6/experiment.yaml", out="experiment", actors=0, safety=0)
    assert {path: path.read_bytes() for path in Path("experiment").rglob("*.ckpt")} == checkpoints
    assert [run["value"] for run in read_json("experiment/results.json")["runs"]] == [
        run["value"] for run in before["runs"]
    ]


def test_a_run_from_before_the_first_release_opens_and_resumes():
    run = shutil.copytree(STORED / "format-1", "run")
    summary = read_json("run/summary.json")
    assert sparring.load_agent(run).seat == "player_0"
    before = summary["test"]
    assert sparring.test(run)["reward"] == approx(before["reward"], abs=4 * before["reward_stderr"])
    # With no step left to train, the summary is that of the stored weights.
    assert sparring.train(resume=run, metrics_port=0)["weights_sha256"] == summary["weights_sha256"]

    resumed = sparring.train(resume=run, steps=summary["steps"] + 1, metrics_port=0)
    updates = [row["update"] for row in rows(run, "update")]
    assert updates == list(range(1, summary["updates"] + 2)) and resumed["updates"] == updates[-1]
