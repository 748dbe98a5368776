"""The wheel, outside the checkout, in a project that has an `envs` package of its own."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
TINY = ["--steps", "300", "--games-per-shard", "8", "--test-pass", "2", "--metrics-port", "0"]

GAME = """
import os

import gymnasium

from envs.prizes import PRIZE


class Lever(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        assert os.environ["HOME"] == {home!r}
        return 0, {{}}

    def step(self, action):
        return 0, PRIZE, True, False, {{}}
"""


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The bin folder of an environment that has the wheel, and borrows only the libraries."""
    folder = tmp_path_factory.mktemp("installation")
    ignored = shutil.ignore_patterns(".*", "runs", "build", "tests", "*.egg-info", "__pycache__")
    shutil.copytree(ROOT, folder / "source", ignore=ignored)
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", folder]
    subprocess.run([*build, folder / "source"], check=True, capture_output=True, cwd=folder)
    shutil.rmtree(folder / "source")
    venv.create(folder / "venv", symlinks=True)
    install = ["--python", folder / "venv/bin/python", "install", "--no-deps", "--no-index"]
    subprocess.run([sys.executable, "-m", "pip", *install, *folder.glob("*.whl")], check=True)
    (packages,) = folder.glob("venv/lib/*/site-packages")
    (packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    return folder / "venv/bin"


def output(folder, *command):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_wheel_trains_tests_and_reports_kuhn(installed, tmp_path):
    output(tmp_path, installed / "sparring", "train", *TINY, "--actors", "0", "--out", "run")
    result = json.loads(output(tmp_path, installed / "sparring", "test", "run", "--json"))
    assert len(result["cur_reward"]) == 100
    output(tmp_path, installed / "sparring", "report", "run", "--out", "report.html")
    assert "kuhn" in (tmp_path / "report.html").read_text()


def test_a_project_with_its_own_envs_package_trains_on_ray(installed, tmp_path):
    (tmp_path / "envs").mkdir()
    (tmp_path / "envs/__init__.py").touch()
    (tmp_path / "envs/prizes.py").write_text("PRIZE = 7.0")
    (tmp_path / "envs/lever.py").write_text(GAME.format(home=os.environ["HOME"]))
    flags = "--game", "envs.lever:Lever", *TINY, "--actors", "1", "--out", "run"
    assert "reward 7.0000" in output(tmp_path, installed / "python", "-m", "learner.main", *flags)
