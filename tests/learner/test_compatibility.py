"""Runs that earlier versions stored still open. Add a folder for each format; never edit one."""

import json
import shutil
from pathlib import Path

import pytest

import actors
import learner
from learner.storage.run_folder import read_metrics
from protocols.checkpoint import read_checkpoint
from protocols.settings.files import read_settings

STORED = sorted((Path(__file__).parent / "stored").iterdir())


@pytest.mark.parametrize("stored", STORED, ids=lambda path: path.name)
def test_a_stored_run_opens_plays_as_it_did_and_resumes(stored, tmp_path):
    run = shutil.copytree(stored, tmp_path / "run")
    summary = json.loads((run / "summary.json").read_text())
    assert read_checkpoint(run).weights.sha256 == summary["weights_sha256"]
    assert read_settings(run / "settings.yaml")["game"] == summary["game"]
    assert actors.load_agent(run).seat == "player_0"
    before = summary["test"]
    assert learner.test(run)["reward"] == pytest.approx(
        before["reward"], abs=4 * before["reward_stderr"]
    )

    resumed = learner.train(resume=run, steps=summary["steps"] + 1, metrics_port=0)
    updates = [row["update"] for row in read_metrics(run) if row["kind"] == "update"]
    assert updates == list(range(1, summary["updates"] + 2)) and resumed["updates"] == updates[-1]
