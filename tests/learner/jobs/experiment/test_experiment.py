import csv
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import learner
from envs.catalogue import load_game
from envs.suite import NAMES
from learner.jobs import side_by_side
from learner.jobs.experiment import exports
from learner.jobs.experiment.design import read_design
from learner.jobs.experiment.job import plan_experiment, run_experiment
from protocols.errors import InputError
from tests.games import Guess
from tests.support import sparring

BENCHMARKS = Path(__file__).parents[4] / "benchmarks"
ODD = '=a, "b" 5% <i>&_{x}\\'
SMALL = {"steps": 24, "history_size": 3, "evaluators": 0, "actors": 0, "test_pass": 2}
TWO = {
    "games": {"suite/doors": {"marks": [-1, 3]}, "suite/gifts": None},
    "seeds": 2,
    "settings": SMALL | {"games_per_shard": 4, "shards": 1, "passes": 1, "checkpoint_every": "1B"},
    "methods": {"ours": {}, ODD: {"baseline": "no-history", "lr": 1}},
}


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    return run_experiment(TWO, out=tmp_path_factory.mktemp("experiment"))


@pytest.fixture
def no_report(monkeypatch):
    monkeypatch.setattr("learner.jobs.experiment.job.find_spec", lambda _: None)


def rows(result, name):
    with Path(result["out"], name).open(newline="") as file:
        return list(csv.DictReader(file))


def test_the_figures_follow_from_the_runs_own_tests(done):
    def scores(game, method):
        return [r["score"] for r in done["runs"] if (r["game"], r["method"]) == (game, method)]

    first, *_ = done["runs"]
    assert len(done["runs"]) == 8 and not done["failures"]
    for run in done["runs"]:
        assert run["value"] == learner.test(run["run"])["reward"]
    assert scores("suite/doors", "ours") != scores("suite/doors", ODD)
    assert first["score"] == pytest.approx((first["value"] + 1) / 4)
    gifts = scores("suite/gifts", "ours") + scores("suite/gifts", ODD)
    assert (min(gifts), max(gifts)) == (0, 1)
    found = {(r["game"], r["method"], r["figure"]): r for r in done["results"]}
    doors, both = scores("suite/doors", ODD), [scores(game, ODD) for game in TWO["games"]]
    assert found["suite/doors", ODD, "score"]["mean"]["value"] == pytest.approx(np.mean(doors))
    assert found[None, ODD, "score"]["mean"]["value"] == pytest.approx(np.mean(both))
    assert found[None, ODD, "score"]["iqm"]["value"] == pytest.approx(np.median(both))
    wins = [
        np.mean([(x > y) + (x == y) / 2 for x in scores(g, "ours") for y in scores(g, ODD)])
        for g in TWO["games"]
    ]
    chances = [c["probability_of_improvement"]["value"] for c in done["comparisons"]]
    expected = [p for win in (*wins, np.mean(wins)) for p in (win, 1 - win)]
    assert chances == pytest.approx(expected)


def test_names_stay_text_in_every_export(done):
    out = Path(done["out"])
    assert json.loads((out / "results.json").read_text())["methods"] == ["ours", ODD]
    for name in ("results.csv", "comparisons.csv", "runs.csv"):
        assert {row["method"] for row in rows(done, name)} == {"ours", f"'{ODD}"}
    assert float(rows(done, "results.csv")[0]["iqm_low"]) == done["results"][0]["iqm"]["low"]
    latex = (out / "results.tex").read_text()
    assert r"5\% \textless{}i\textgreater{}\&\_\{x\}\textbackslash{}" in latex
    lines = [line for line in latex.splitlines() if line.endswith(r" \\")]
    assert len(lines) == 9 and {len(re.findall(r"(?<!\\)&", line)) for line in lines} == {6}
    page = (out / "report.html").read_text()
    assert "&lt;i&gt;" in page and "<i>" not in page and "data:image/png" in page
    assert ODD in exports.as_text(done)


def test_runs_outlast_a_move_a_new_name_and_a_change(done, monkeypatch, no_report):
    shutil.copytree(done["out"], "moved")
    methods = {"renamed": {}, "twin": {"test": {"greedy": True}}}
    again = TWO | {"games": ["suite/doors"], "methods": methods}
    with monkeypatch.context() as patch:
        patch.setattr(side_by_side, "start_run", None)
        result = run_experiment(again, out="moved")
    first, _, twin, _ = result["runs"]
    assert first["run"] == twin["run"] and first["value"] == done["runs"][0]["value"]
    assert twin["value"] == learner.test(twin["run"], greedy=True)["reward"]
    changed = plan_experiment(again | {"methods": {"ours": {"lr": 0.1}}}, out="moved")
    assert changed.cells[0].folder.name == "ours-2"


def test_the_command_goes_on_past_a_failed_run(capfd, no_report):
    Path("bots.py").write_text("def bad(observation):\n    raise RuntimeError('fell over')\n")
    Path("try.yaml").write_text(
        "games: kuhn\nmethods:\n  bad: {opponents: bots.py:bad}\n  good:\n"
        "settings: {history-size: 2, games_per_shard: 4, minibatches: 1, test_pass: 2}\n"
    )
    flags = "--steps", 50, "--seeds", "[7]", "--actors", 0, "--evaluators", 0
    status, out, _ = sparring(capfd, "experiment", "try.yaml", *flags)
    assert status == 1 and "kuhn, bad, seed 7 failed" in out and "fell over" in out
    assert [row["method"] for row in rows({"out": "runs/try"}, "results.csv")] == ["good"]
    _, out, _ = sparring(capfd, "experiment", "try.yaml", *flags, "--dry-run", "--json")
    assert [cell["finished"] for cell in json.loads(out)["cells"]] == [0, 1]


def test_shares_of_the_best_checkpoint_and_a_game_that_is_a_function(no_report):
    settings = SMALL | {"evaluators": 1, "games_per_shard": 4, "minibatches": 1, "test_every": "1B"}
    test = {"opponents": ["kuhn:0,0", "kuhn:1,1"], "test_pass": 20}
    kuhn = {"game": "kuhn", "figure": "share", "test": test | {"checkpoint": "best"}}
    design = {"games": [kuhn, lambda: Guess()], "seeds": 1, "settings": settings}
    shared, plain = learner.experiment(design)["runs"]
    alone = learner.test(f"{shared['run']}:best", normalise=True, **test)
    assert shared["score"] == shared["value"] == alone["normalised"]["iqm"]["value"]
    assert "best-" in next(iter(side_by_side._tested(Path(shared["run"])).values()))["file"]
    assert plain["game"] == "lambda"


def batches(**design):
    usual = {"games": ["suite/naming"], "settings": {"history_size": 16, "steps": "400k"}}
    names = "steps", "shards", "games_per_shard", "segment_length", "minibatches", "passes"
    cells = plan_experiment(usual | design).cells
    return [tuple(getattr(cell.settings, name) for name in names) for cell in cells]


def test_methods_get_equal_batches_unless_the_file_says_otherwise():
    methods = {"blind": {"baseline": "no-history"}, "ours": {}}
    blind, ours = batches(methods=methods, equal_batches=False)
    assert blind != ours
    methods |= {"wide": {"games_per_shard": 99}, "short": {"history_size": 8}}
    *same, wide, short = batches(methods=methods)
    assert same == [ours, ours]
    assert wide == (*ours[:2], 99, *ours[3:])
    assert short == (*ours[:2], 2 * ours[2], *ours[3:])  # Trials of half the length.


def test_a_grid_crosses_the_methods():
    Path("grid.toml").write_text(
        'games = ["kuhn"]\n[methods.a]\n[methods.b]\nlag = 0\n'
        '[grid]\nlr = ["1e-3", 0.01]\nhidden = [[8, 8]]\n'
    )
    methods = read_design("grid.toml").methods
    assert [m.name for m in methods] == [
        f"{name}, lr={rate}, hidden=8 8" for name in "ab" for rate in ("1e-3", "0.01")
    ]
    assert methods[-1].settings == {"lag": 0, "lr": 0.01, "hidden": [8, 8]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("method: {a: {}}", "Did you mean methods"),
        ("steps: 5", "Put it under settings"),
        ("seeds: [1, 1]", "listed twice"),
        ("seeds: 1e9", "must be a count"),
        ("seeds: 0", r"write \[0\]"),
        ("methods: [ours, blind]", "methods: It must be a table"),
        ("methods: {a: {}, b: {stepz: 1}}", "methods: b: There is no setting 'stepz'"),
        ("methods: {a: {}, b: {seed: 1}}", "seed has no place here"),
        ('methods: {"a\\nb": {}}', "is no name"),
        ("methods: {a: {}, b: {opponents: nobody}}", "kuhn, b: .*nobody"),
        ("methods: {a: {}, b: {network: absent.py:Net}}", "kuhn, b: .*absent.py"),
        ("methods: {a: {}, b: {device: tpu}}", "--device must be"),
        ("methods: {a: {}, b: {test: {opponents: nobody}}}", "kuhn, b: test: .*nobody"),
        ("test: {lr: 1}", "a setting of training"),
        ("grid: {lr: 1}", "needs a list"),
        ("grid: {lr: [1, -1]}", "at least 0"),
        ("grid: {lr: [0.1, 1e-1]}", "one value twice"),
        ("grid: {lr: [1]}\nmethods: {a: {learning_rate: 2}}", "sets learning_rate too"),
        (f"grid: {{lr: {list(range(200))}, steps: {list(range(1, 200))}}}", "10,000 at most"),
        ("test: {checkpoint: best}\nsettings: {evaluators: 0}", "no best checkpoint"),
        ("figure: share\ntest: {opponent_switch_schedule: [50, 50]}", "one opponent at a time"),
        ("figure: rewards", "There is no figure"),
        ("marks: [1, 1]", "that differ"),
        ("marks: [0, Bayesian]", "Did you mean Bayesian player"),
        ("marks: [0, Bayesian player]\ntest: {opponents: random}", "against these opponents"),
    ],
    ids=lambda text: text[:40],
)
def test_a_mistake_is_found_before_anything_is_written(text, message, monkeypatch):
    monkeypatch.setattr(side_by_side, "start_run", None)
    Path("wrong.yaml").write_text(f"games: [kuhn]\n{text}")
    with pytest.raises(InputError, match=f"wrong.yaml: .*{message}"):
        run_experiment("wrong.yaml", out="out", actors=0)
    assert not Path("out").exists()


def test_the_last_game_the_flags_and_the_folder_are_checked_too():
    Path("results.csv").write_text("mine")
    for change, given, message in [
        ({"games": ["kuhn", "no-such-game"]}, {}, "no-such-game"),
        ({"games": ["kuhn", "kuhn"]}, {}, "listed twice"),
        ({}, {"baseline": "pace"}, "would undo"),
        ({}, {"methods": "our"}, "Did you mean ours"),
        ({}, {"out": "."}, "other than an experiment"),
    ]:
        with pytest.raises(InputError, match=message):
            run_experiment(TWO | change, **given)
    assert not Path("runs").exists()


@pytest.mark.parametrize("file", sorted(BENCHMARKS.glob("*.yaml")), ids=lambda file: file.name)
def test_the_benchmarks_files_can_be_read(file):
    games = {game.name: game for game in read_design(file).games}
    for name in NAMES if file.stem in ("suite", "baselines") else ():
        entry, game = games[f"suite/{name}"], load_game(f"suite/{name}")
        assert int(entry.settings["history_size"]) == game.trial_length
        trials = int(entry.test["test_pass"]) * len(game.pools["test"])
        assert trials == pytest.approx(4000 if file.stem == "suite" else 1000, rel=0.02)
    assert games
