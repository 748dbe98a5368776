"""The command, and its page as a browser shows it."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest
from PIL import Image

import sparring
from sparring.learner.cli import run_command
from tests.support import find_chromium

pytestmark = pytest.mark.slow

HOSTILE = "<img src=x onerror=alert(1)> $\\frac{$ & 碁"
LEAGUE = {
    "format_version": 1,
    "snapshots": [2, 4, 6],
    "ratings": [0, 0.1, 0.3],
    "payoffs": [[None, -0.125, None], [0.125, None, -0.2], [None, 0.2, None]],
}
# Loads the report in frames of a desktop's width and a phone's, and writes down what they show.
PROBE = """<iframe src="report.html" width="1100"></iframe><iframe src="report.html" width="375">
</iframe><pre></pre><script>
onload = () => document.querySelector("pre").textContent = JSON.stringify(
  [...document.querySelectorAll("iframe")].map(({contentDocument: page}) => ({
    headings: [...page.querySelectorAll("h2")].map(h => h.textContent),
    images: [...page.images].map(image => [image.src.slice(0, 14), image.naturalWidth]),
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    deadLinks: [...page.links].filter(a => !page.querySelector(a.hash)).length,
    rule: getComputedStyle(page.querySelector("table")).borderCollapse,
    text: page.body.innerText,
  })))</script>"""


def in_chromium(folder):
    (probe := folder / "probe.html").write_text(PROBE)
    flags = ["headless", "disable-gpu", "disable-quic", "no-first-run", "disable-sync"]
    flags += ["disable-background-networking", "disable-component-update"]
    flags += ["allow-file-access-from-files", f"user-data-dir={folder / 'profile'}", "dump-dom"]
    flags += ["host-resolver-rules=MAP * ~NOTFOUND"] + ["no-sandbox"] * (os.geteuid() == 0)
    command = [find_chromium(), *(f"--{flag}" for flag in flags), probe.as_uri()]
    page = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    return json.loads(html.unescape(re.search("<pre>(.*)</pre>", page, re.DOTALL)[1]))


def test_a_browser_shows_every_section_and_names_stay_text(runs):
    odd = (runs / "b").rename(runs / HOSTILE)
    (odd / "league").mkdir()
    (odd / "league" / "table.json").write_text(json.dumps(LEAGUE))
    paths = [runs / "a", odd, runs / "blind", runs / "a"]
    assert run_command(["report", *map(str, paths), "--out", str(runs)]) == 0

    figures = sorted((runs / "report-figures").glob("*.png"))
    names = ["adaptation", "latents-1", "league-2", "learner", "learning", "recovery"]
    names += ["statistics", "time"]
    assert [figure.stem for figure in figures] == names
    for figure in figures:
        with Image.open(figure) as image:
            assert len(image.getcolors(10**7)) > 100
    shutil.rmtree(runs / "report-figures")  # The page must not need them.
    for page in in_chromium(runs):
        assert page["headings"] == [
            *("Results", "Learning curves", "Within a trial", "By opponent", "After a switch"),
            *("Latents", "League", "Time", "Methods", "Settings", "Left out"),
        ]
        assert page["images"] == [["data:image/png", 1620]] * len(figures)
        assert (page["overflow"], page["deadLinks"], page["rule"]) == (0, 0, "collapse")
        assert HOSTILE in page["text"]
        assert "Bayesian player" in page["text"]


def test_a_second_report_plays_nothing_and_says_the_same(runs, capfd, no_rendering):
    assert run_command(["report", str(runs / "a")]) == 0
    first = (runs / "a" / "report.html").read_text()
    assert capfd.readouterr().err.count("Testing") == 2
    assert run_command(["report", str(runs / "a")]) == 0
    assert "Testing" not in capfd.readouterr().err
    assert (runs / "a" / "report.html").read_text() == first


def test_no_tests_plays_none_and_says_what_is_missing(runs, no_rendering):
    report = sparring.report(runs / "a", tests=False)
    assert report.file == runs / "a" / "report.html"
    assert [what for what, _ in report.left_out] == [
        "Recovery after a switch",
        "The map of latents",
    ]
    assert not (runs / "a" / "tests").exists()
    assert (runs / "a" / "report.html").read_text().count("--no-tests forbids") == 2


def test_a_run_without_its_checkpoints_is_still_reported(runs, no_rendering):
    shutil.rmtree(runs / "a" / "checkpoints")
    assert run_command(["report", str(runs / "a")]) == 0
    page = (runs / "a" / "report.html").read_text()
    assert "holds no checkpoint" in page
    assert "<h2>Within a trial</h2>" in page


def test_a_run_that_has_just_begun_is_reported(runs, no_rendering):
    (runs / "a" / "metrics.jsonl").write_text('{"format_version": 1, "kind": "upd')
    (runs / "a" / "summary.json").unlink()
    assert run_command(["report", str(runs / "a")]) == 0
    page = (runs / "a" / "report.html").read_text()
    assert "unfinished" in page
    assert "No update has been recorded." in page


def test_each_game_has_its_own_chapter(runs, no_rendering):
    settings = runs / "b" / "settings.yaml"
    settings.write_text(settings.read_text().replace("game: kuhn", 'game: "gone.py:<make>"'))
    out = runs / "both.html"
    arguments = [str(runs / "a"), str(runs / "b"), "--no-tests", "--out", str(out)]
    assert run_command(["report", *arguments]) == 0
    assert re.findall("<h1>(.*)</h1>", out.read_text()) == ["kuhn", "&lt;make&gt;"]
    assert (runs / "both-figures" / "game-2-learning.png").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nowhere"], "There is no run nowhere"),
        (["."], "is not a run"),
        (["a", "--out", "a/metrics.jsonl"], "end in .html"),
        (["a", "--no-tests", "--out", "a/metrics.jsonl/x.html"], "cannot be written"),
    ],
)
def test_wrong_input_gets_one_message(runs, monkeypatch, capfd, no_rendering, arguments, message):
    monkeypatch.chdir(runs)
    assert run_command(["report", *arguments]) == 2
    assert message in capfd.readouterr().err


def test_a_missing_extra_is_named(monkeypatch, capfd):
    monkeypatch.setattr("sparring.learner.api.find_spec", lambda name: name != "jinja2")
    assert run_command(["report", "run"]) == 2
    assert re.search(r"needs jinja2.*pip install '\.\[report\]'", capfd.readouterr().err)
