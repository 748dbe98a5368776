"""The manual's commands and Python, run in short form, page by page."""

import io
import re
import shlex
import shutil
from pathlib import Path

import pytest

import learner
from tests.support import sparring, train

ROOT = Path(__file__).parents[3]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

TRAINING = "--steps 300 --shards 1 --games-per-shard 8 --actors 0 --test-pass 1 --metrics-port 0"
SHORT = {
    "train": f"{TRAINING} --test-every 1B",
    "pool": f"{TRAINING} --seeds 3 --stages 1 --cross-play-passes 1",
    "exploit": TRAINING,
    "experiment": f"{TRAINING} --evaluators 0 --seeds 1",
    "test": "--test-pass 2",
    "record": "--episodes 500 --actors 0",
    "clone": "--steps 300",
    "report": "--no-tests",
    "watch": "--episodes 1",
}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    found = (re.match(r"(?:\.venv/bin/)?sparring (.*)", line) for line in lines)
    return [shlex.split(match[1], comments=True) for match in found if match]


def expanded(word):
    """As the shell would."""
    if braces := re.fullmatch(r"(.*)\{(.+)\}", word):
        return [braces[1] + part for part in braces[2].split(",")]
    return sorted(map(str, Path().glob(word))) if "*" in word else [word]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    path = tmp_path_factory.mktemp("run")
    train(path, history_size=5, games_per_shard=8, steps=300, test_pass=2)
    return path


@pytest.mark.parametrize("page", [*filter(commands, PAGES)], ids=lambda page: page.name)
def test_a_pages_commands_run(page, run, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.stdin", io.StringIO())
    Path("examples").symlink_to(ROOT / "examples")
    for name in ("RUN", "OTHER_RUN", "runs/kuhn"):
        if f"--out {name}" not in page.read_text():
            shutil.copytree(run, name)
    for text in blocks(page, "yaml"):
        if named := re.match(r"# (\S+\.yaml)\n", text):
            Path(named[1]).write_text(text)
    for name, *words in commands(page):
        words = [part for word in words for part in expanded(word)]
        status, _, err = sparring(capfd, name, *words, *SHORT.get(name, "").split())
        assert status == 0, f"sparring {name} {' '.join(words)}\n{err}"


def test_the_python_example_plays_a_game(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    short, real = {"steps": 300, "actors": 0, "games_per_shard": 8}, learner.train
    monkeypatch.setattr(learner, "train", lambda **settings: real(**settings | short))
    (code,) = blocks(ROOT / "docs/your-game.md", "python")
    exec(code, names := {})
    assert names["terminated"] and not names["env"].agents


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
