"""Sparring as users install it, run outside the checkout in projects of their own."""

import json
import os
import shutil
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import pytest
import yaml

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
PACKAGE_SUFFIXES = {".py", ".typed", ".yaml", ".css", ".html", ".js"}

PROJECT = {
    "actors.py": "PRIZE = 1",
    "protocols.py": "PRIZE = 2",
    "learner.py": "PRIZE = 4",
    "envs/overcooked/__init__.py": "",
    "envs/overcooked/game.py": "PRIZE = 8",
    "rules.py": "raise ImportError('lib/rules.py comes first on the path')",
    "lib/rules.py": "PRIZE = 16",
    "envs/__init__.py": "import gymnasium\ngymnasium.register('Lever-v0', 'envs.game:Lever')",
    "envs/game.py": """
import gymnasium

import actors, learner, protocols, rules
from envs.overcooked import game


class Lever(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        return 0, {}

    def step(self, action):
        prize = sum(module.PRIZE for module in (actors, protocols, learner, game, rules))
        return 0, float(prize), True, False, {}
""",
}
USERS_IMPORTS = "import actors, envs.game, envs.overcooked.game, learner, protocols"
OUR_IMPORTS = (
    "import sparring, sparring.envs.games.overcooked.game; from sparring import Game, train"
)
SCRIPT = """
import sys
sys.path.insert(0, "lib")
{}
{}
tiny = dict(steps=8, shards=1, games_per_shard=4, test_pass=1, fused=False, metrics_port=0)
for count in (0, 1):
    print(train(game="Lever-v0", actors=count, out=f"runs/{{count}}", **tiny)["test"]["reward"])
"""


def run(folder, *command):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def package_files(folder):
    """The contents of each file of the package below `folder`, by its relative path."""
    paths = (
        Path(parent, name)
        for top in ("sparring", "learner")
        for parent, _, names in os.walk(folder / top, followlinks=True)
        for name in names
    )
    return {
        str(path.relative_to(folder)): path.read_bytes()
        for path in paths
        if path.suffix in PACKAGE_SUFFIXES
    }


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """Only the files that `ray up` sends to a node, with their links kept as rsync keeps them."""
    folder = tmp_path_factory.mktemp("source")
    ignored = shutil.ignore_patterns("__pycache__", "*.egg-info")
    for name in yaml.safe_load((ROOT / "deploy/cluster.yaml").read_text())["file_mounts"].values():
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, folder / name, ignore=ignored, symlinks=True)
        else:
            shutil.copy(ROOT / name, folder / name)
    run(folder, "git", "init")
    run(folder, "git", "add", ".")
    author = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    run(folder, "git", *author, "-c", "commit.gpgsign=false", "commit", "--message", "All")
    return folder


@pytest.fixture(scope="module")
def environment(source, tmp_path_factory):
    """An environment that has Sparring from a git URL, and borrows only the libraries."""
    folder = tmp_path_factory.mktemp("environment")
    pip = [sys.executable, "-m", "pip"]
    offline = ["--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir"]
    run(folder, *pip, "wheel", *offline, f"git+{source.as_uri()}")
    venv.create(folder, symlinks=True)
    (wheel,) = folder.glob("*.whl")
    run(folder, *pip, "--python", folder / "bin/python", "install", "--no-compile", *offline, wheel)
    (packages,) = folder.glob("lib/*/site-packages")
    (packages / "libraries.pth").write_text(str(Path(pytest.__file__).parents[1]))
    return folder


def test_the_wheels_from_git_and_from_the_sdist_hold_the_whole_package_and_no_more(
    source, environment, tmp_path
):
    run(tmp_path, sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, source)
    expected = package_files(ROOT / "src")
    assert [name for name in expected if not name.startswith("sparring/")] == ["learner/main.py"]
    for (wheel,) in (environment.glob("*.whl"), tmp_path.glob("*.whl")):
        with zipfile.ZipFile(wheel) as archive:
            names = [name for name in archive.namelist() if ".dist-info/" not in name]
            assert sorted(names) == sorted(expected)
            assert [name for name in names if archive.read(name) != expected[name]] == []


def test_the_installation_trains_tests_and_reports_kuhn(environment, tmp_path):
    tiny = "--steps 300 --games-per-shard 8 --test-pass 2 --metrics-port 0 --actors 0 --no-fused"
    run(tmp_path, environment / "bin/python", "-m", "learner.main", *tiny.split(), "--out", "run")
    result = json.loads(run(tmp_path, environment / "bin/sparring", "test", "run", "--json"))
    assert len(result["cur_reward"]) == 100
    run(tmp_path, environment / "bin/sparring", "report", "run", "--no-tests", "--out", "run.html")
    assert "kuhn" in (tmp_path / "run.html").read_text()


@pytest.mark.parametrize(
    "imports",
    [(USERS_IMPORTS, OUR_IMPORTS), (OUR_IMPORTS, USERS_IMPORTS)],
    ids=["the user's first", "ours first"],
)
def test_a_project_with_our_folders_names_trains_with_and_without_ray(
    environment, tmp_path, imports
):
    for name, text in (PROJECT | {"main.py": SCRIPT.format(*imports)}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert run(tmp_path, environment / "bin/python", "main.py").split() == ["31.0", "31.0"]


def test_an_import_from_before_the_single_package_gets_the_upgrade_step(environment, tmp_path):
    (tmp_path / "old.py").write_text("from envs.game import Game")
    for game in ("old.py:make", "envs.as_pettingzoo:pettingzoo_env"):
        with pytest.raises(AssertionError, match=r"from sparring import Game.*CHANGELOG\.md"):
            run(tmp_path, environment / "bin/sparring", "train", "--game", game)
