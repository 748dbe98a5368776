"""The manual's commands, run at small size page by page, and its links."""

import io
import re
import shlex
import shutil
from pathlib import Path

import pytest

from tests.people import play_every_link
from tests.support import command, train

ROOT = Path(__file__).parents[2]
README, TUTORIAL = ROOT / "README.md", ROOT / "docs/tutorial.md"
DOCS = sorted((ROOT / "docs").rglob("*.md"))

PLAY = "--steps 100 --shards 1 --games-per-shard 8 --passes 1 --minibatches 1"
TRAINING = f"{PLAY} --actors 0 --metrics-port 0 --evaluators 0 --checkpoint-every 1B"
SHORT = {
    "train": TRAINING,
    "pool": f"{TRAINING} --seeds 2 --held-out 1 --stages 1 --cross-play-passes 1",
    "exploit": TRAINING,
    "experiment": f"{TRAINING} --test-pass 1 --seeds 1",
    "test": "--test-pass 2",
    "record": "--episodes 100 --actors 0",
    "clone": "--steps 100",
    "report": "--no-tests",
    "watch": "--episodes 1",
    "play": "--port 0 --episodes 5",
}
SHORT_WITH = {  # in place of those, for a command that has this word
    "--exact": "",
    "overcooked/cramped_room:waiter": "--port 0 --episodes 1 --horizon 3 --rate 60",
    "--normalise": "--test-pass 2 --response-steps 100",
    "--validation-opponents": f"{TRAINING} --evaluators 1 --test-pass 1",
    "butterfly/pistonball-v6": f"{TRAINING} --games-per-shard 1 --horizon 3 --game-arg n_pistons=3",
    "overcooked/coordination_ring": f"{TRAINING} --horizon 10",
}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    found = (re.match(r"sparring (.*)", line) for line in lines)
    return [shlex.split(match[1], comments=True) for match in found if match]


def expanded(word):
    """As the shell would."""
    if braces := re.fullmatch(r"(.*)\{(.+)\}", word):
        return [braces[1] + part for part in braces[2].split(",")]
    return sorted(map(str, Path().glob(word))) if "*" in word else [word]


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    path = tmp_path_factory.mktemp("run")
    train(path, history_size=5, games_per_shard=8, steps=100, test_pass=2)
    return path


@pytest.mark.slow
@pytest.mark.parametrize("page", [*filter(commands, DOCS)], ids=lambda page: page.name)
def test_a_pages_commands_run(page, request, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.stdin", io.StringIO())
    monkeypatch.setattr("sparring.learner.config.game_check.SECONDS", 0.1)
    monkeypatch.setattr("sparring.learner.browser.launch.announce_and_wait", play_every_link)
    Path("examples").symlink_to(ROOT / "examples")
    for language in ("yaml", "python"):
        for text in blocks(page, language):
            if named := re.match(r"# (\S+\.\w+)\n", text):
                Path(named[1]).write_text(text)
    for name, *words in commands(page):
        if words[0] in ("RUN", "OTHER_RUN", "runs/kuhn") and not Path(words[0]).exists():
            shutil.copytree(request.getfixturevalue("run"), words[0])
        words = [part for word in words for part in expanded(word)]
        short = next((SHORT_WITH[w] for w in words if w in SHORT_WITH), SHORT.get(name, ""))
        status, _, err = command(capfd, name, *words, *short.split())
        # At this size no pool's members learn anything.
        assert status == 0 or "not fit for use" in err, f"sparring {name} {' '.join(words)}\n{err}"


def test_the_readmes_commands_are_the_tutorials():
    ours = [[word.removeprefix("examples/tutorial/") for word in c] for c in commands(README)]
    assert ours and [command for command in ours if command not in commands(TUTORIAL)] == []


@pytest.mark.slow
def test_the_readmes_python_runs(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    Path("examples").symlink_to(ROOT / "examples")
    (code,) = blocks(README, "python")
    exec(code.replace('steps="50k"', "steps=100, actors=0, evaluators=0, metrics_port=0"), {})
    assert re.search(r"^0\.\d+ ± 0\.\d+$", capfd.readouterr().out, re.MULTILINE)


@pytest.mark.parametrize("name", ["lunch.py", "friends.py", "compare.yaml"])
def test_the_tutorial_shows_the_examples_files(name):
    text = (ROOT / "examples/tutorial" / name).read_text()
    assert f"# {name}\n{text}```" in TUTORIAL.read_text()


def test_the_readme_lists_every_page():
    assert [
        page.name for page in DOCS if f"({page.relative_to(ROOT)})" not in README.read_text()
    ] == []


@pytest.mark.parametrize("page", [README, ROOT / "CONTRIBUTING.md", *DOCS], ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    def leads_somewhere(link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return target.exists() and (not anchor or anchor in anchors(target))

    links = re.findall(r"\]\((?!http)([^)]+)\)", prose(page))
    assert [link for link in links if not leads_somewhere(link)] == []
