import csv
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import sparring
from sparring.envs.catalogue import load_game
from sparring.envs.suite import NAMES
from sparring.learner.experiment import tables
from sparring.learner.experiment.config import read_config
from sparring.learner.experiment.runner import plan_experiment
from sparring.learner.training import parallel_runs
from sparring.protocols import migrations
from sparring.protocols.checkpoint import checkpoints_of, read_checkpoint, write_checkpoint
from sparring.protocols.errors import InputError
from tests.games import Guess
from tests.support import command

BENCHMARKS = Path(__file__).parents[3] / "benchmarks"
ODD_NAME = '=a, "b" 5% <i>&_{x}\\'
SMALL = {"steps": 24, "history_size": 3, "evaluators": 0, "actors": 0, "test_pass": 2}
TWO_GAMES = {
    "games": {"suite/doors": {"marks": [-1, 3]}, "suite/gifts": None},
    "seeds": 2,
    "settings": SMALL | {"games_per_shard": 4, "shards": 1, "passes": 1, "checkpoint_every": "1B"},
    "methods": {"ours": {}, ODD_NAME: {"baseline": "no-history", "lr": 1}},
}


@pytest.fixture(autouse=True)
def _in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    return sparring.experiment(TWO_GAMES, out=tmp_path_factory.mktemp("experiment"))


@pytest.fixture
def no_report(monkeypatch):
    monkeypatch.setattr("sparring.learner.api.find_spec", lambda _: None)


def read_csv(result, name):
    with Path(result["out"], name).open(newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.slow
def test_the_statistics_follow_from_the_runs_own_tests(finished):
    def scores(game, method):
        return [r["score"] for r in finished["runs"] if (r["game"], r["method"]) == (game, method)]

    first, *_ = finished["runs"]
    assert len(finished["runs"]) == 8 and not finished["failures"]
    for run in finished["runs"]:
        assert run["value"] == sparring.test(run["run"])["reward"]
    assert scores("suite/doors", "ours") != scores("suite/doors", ODD_NAME)
    assert first["score"] == pytest.approx((first["value"] + 1) / 4)
    gifts = scores("suite/gifts", "ours") + scores("suite/gifts", ODD_NAME)
    assert (min(gifts), max(gifts)) == (0, 1)
    found = {(r["game"], r["method"], r["figure"]): r for r in finished["results"]}
    doors, both = (
        scores("suite/doors", ODD_NAME),
        [scores(game, ODD_NAME) for game in TWO_GAMES["games"]],
    )
    assert found["suite/doors", ODD_NAME, "score"]["mean"]["value"] == pytest.approx(np.mean(doors))
    assert found[None, ODD_NAME, "score"]["mean"]["value"] == pytest.approx(np.mean(both))
    assert found[None, ODD_NAME, "score"]["iqm"]["value"] == pytest.approx(np.median(both))
    wins = [
        np.mean([(x > y) + (x == y) / 2 for x in scores(g, "ours") for y in scores(g, ODD_NAME)])
        for g in TWO_GAMES["games"]
    ]
    chances = [c["probability_of_improvement"]["value"] for c in finished["comparisons"]]
    expected = [p for win in (*wins, np.mean(wins)) for p in (win, 1 - win)]
    assert chances == pytest.approx(expected)


@pytest.mark.slow
def test_names_stay_text_in_every_export(finished):
    out = Path(finished["out"])
    assert json.loads((out / "results.json").read_text())["methods"] == ["ours", ODD_NAME]
    for name in ("results.csv", "comparisons.csv", "runs.csv"):
        assert {row["method"] for row in read_csv(finished, name)} == {"ours", f"'{ODD_NAME}"}
    assert (
        float(read_csv(finished, "results.csv")[0]["iqm_low"])
        == finished["results"][0]["iqm"]["low"]
    )
    latex = (out / "results.tex").read_text()
    assert r"5\% \textless{}i\textgreater{}\&\_\{x\}\textbackslash{}" in latex
    lines = [line for line in latex.splitlines() if line.endswith(r" \\")]
    assert len(lines) == 9 and {len(re.findall(r"(?<!\\)&", line)) for line in lines} == {6}
    page = (out / "report.html").read_text()
    assert "&lt;i&gt;" in page and "<i>" not in page and "data:image/png" in page
    assert ODD_NAME in tables.as_text(finished)


@pytest.mark.slow
def test_runs_outlast_a_move_a_new_name_and_a_change(finished, monkeypatch, no_report):
    shutil.copytree(finished["out"], "moved")
    methods = {"renamed": {}, "twin": {"test": {"greedy": True}}}
    again = TWO_GAMES | {"games": ["suite/doors"], "methods": methods}
    with monkeypatch.context() as patch:
        patch.setattr(parallel_runs, "start_run", None)
        result = sparring.experiment(again, out="moved")
    first, _, twin, _ = result["runs"]
    assert first["run"] == twin["run"] and first["value"] == finished["runs"][0]["value"]
    assert twin["value"] == sparring.test(twin["run"], greedy=True)["reward"]
    changed = plan_experiment(again | {"methods": {"ours": {"lr": 0.1}}}, out="moved")
    assert changed.cells[0].folder.name == "ours-2"


@pytest.mark.slow
def test_the_report_command_gives_a_moved_experiment_the_same_page(finished, monkeypatch):
    out = Path(finished["out"])
    moved = shutil.copytree(out, Path("elsewhere", out.name))
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)

    def text_of(file):
        return re.sub('base64,[^"]*', "", file.read_text())

    report = sparring.report(moved)
    assert text_of(report.file) == text_of(out / "report.html") and not report.left_out
    plots = [f"game-{n}-{kind}" for n in (1, 2) for kind in ("intervals", "curves")]
    assert [file.stem for file in report.figures] == ["all-games-intervals", *plots]
    assert "The settings in which the methods differ" in text_of(report.file)

    shutil.rmtree(moved / "runs" / "suite-doors" / "ours" / "seed-2")
    assert list(sparring.report(moved).left_out.values()) == [["suite/doors, ours, seed 2"]]
    (moved / "results.json").unlink()
    with pytest.raises(InputError, match="no results yet"):
        sparring.report(moved)


def store_as_newer_release(file, monkeypatch):
    if file.suffix != ".ckpt":
        file.write_text(re.sub(r'(format_version"?: )\d+', r"\g<1>99", file.read_text()))
        return
    checkpoint = read_checkpoint(file)
    with monkeypatch.context() as patch:
        patch.setattr(migrations.Format, "version", 99)
        write_checkpoint(file, checkpoint)


@pytest.mark.parametrize(
    "name",
    [
        "results.json",
        "runs/suite-doors/ours/seed-1/checkpoints",
        *(f"runs/suite-doors/ours/seed-2/{name}" for name in ("checkpoints", "settings.yaml")),
        *(f"runs/suite-gifts/ours/seed-2/{name}" for name in ("summary.json", "tested.json")),
    ],
)
@pytest.mark.slow
def test_a_newer_releases_file_is_refused_and_nothing_is_changed(finished, name, monkeypatch):
    def contents():
        return {path: path.is_file() and path.read_bytes() for path in out.rglob("*")}

    out = shutil.copytree(finished["out"], Path("newer").resolve())
    file = checkpoints_of((out / name).parent)[-1] if (out / name).is_dir() else out / name
    store_as_newer_release(file, monkeypatch)
    before = contents()
    with pytest.raises(migrations.NewerFormat, match=f"{re.escape(str(file))}.*Upgrade Sparring"):
        sparring.experiment(TWO_GAMES, out=out)
    assert contents() == before


@pytest.mark.slow
def test_a_damaged_run_is_set_aside_and_a_damaged_table_is_no_obstacle(finished, capfd):
    out = shutil.copytree(finished["out"], Path("damaged"))
    for file in [out / "results.json", *checkpoints_of(out / "runs/suite-doors/ours/seed-1")]:
        file.write_text("torn")
    assert plan_experiment(TWO_GAMES, out=out).cells[0].folder.name == "ours-2"
    assert "are not reused" in capfd.readouterr().err


@pytest.mark.slow
def test_a_change_of_test_opponents_is_told_how_to_keep_the_runs(finished, capfd):
    out = shutil.copytree(finished["out"], Path("changed"))
    settings = TWO_GAMES["settings"] | {"test_opponents": "random"}
    plan_experiment(TWO_GAMES | {"settings": settings}, out=out)
    assert "under `test:` can change without new runs" in capfd.readouterr().err
    cells = plan_experiment(TWO_GAMES | {"test": {"opponents": "random"}}, out=out).cells
    assert all(cell.run_folder(1).exists() for cell in cells)


@pytest.mark.slow
def test_a_comparison_of_two_seeds_gets_a_note(finished):
    assert any("under five seeds" in note for note in finished["notes"])


@pytest.mark.slow
def test_the_command_goes_on_past_a_failed_run(capfd, no_report):
    Path("bots.py").write_text("def bad(observation):\n    raise RuntimeError('fell over')\n")
    Path("try.yaml").write_text(
        "games: kuhn\nmethods:\n  bad: {opponents: bots.py:bad}\n  good:\n"
        "settings: {history-size: 2, games_per_shard: 4, minibatches: 1, test_pass: 2}\n"
    )
    flags = "--steps", 50, "--seeds", "[7]", "--actors", 0, "--evaluators", 0
    status, out, _ = command(capfd, "experiment", "try.yaml", *flags)
    assert status == 1 and "kuhn, bad, seed 7 failed" in out and "fell over" in out
    assert [row["method"] for row in read_csv({"out": "runs/try"}, "results.csv")] == ["good"]
    _, out, _ = command(capfd, "experiment", "try.yaml", *flags, "--dry-run", "--json")
    assert [cell["finished"] for cell in json.loads(out)["cells"]] == [0, 1]


@pytest.mark.slow
def test_shares_of_the_best_checkpoint_and_a_game_that_is_a_function(no_report):
    settings = SMALL | {"evaluators": 1, "games_per_shard": 4, "minibatches": 1, "test_every": "1B"}
    test = {"opponents": ["kuhn:0,0", "kuhn:1,1"], "test_pass": 20}
    kuhn = {"game": "kuhn", "figure": "share", "test": test | {"checkpoint": "best"}}
    config = {"games": [kuhn, lambda: Guess()], "seeds": 1, "settings": settings}
    shared, plain = sparring.experiment(config)["runs"]
    alone = sparring.test(f"{shared['run']}:best", normalise=True, **test)
    assert shared["score"] == shared["value"] == alone["normalised"]["iqm"]["value"]
    assert (
        "best-"
        in next(iter(parallel_runs._read_test_results(Path(shared["run"])).values()))["file"]
    )
    assert plain["game"] == "lambda"


def batches(**config):
    usual = {"games": ["suite/naming"], "settings": {"history_size": 16, "steps": "400k"}}
    names = "steps", "shards", "games_per_shard", "segment_length", "minibatches", "passes"
    cells = plan_experiment(usual | config).cells
    return [tuple(getattr(cell.settings, name) for name in names) for cell in cells]


@pytest.mark.slow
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
    methods = read_config("grid.toml").methods
    assert [m.name for m in methods] == [
        f"{name}, lr={rate}, hidden=8 8" for name in "ab" for rate in ("1e-3", "0.01")
    ]
    assert methods[-1].settings == {"lag": 0, "lr": 0.01, "hidden": [8, 8]}


@pytest.mark.slow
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
        ('methods: {"a\\nb": {}}', "is not a name"),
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
        ("figure: rewards", "There is no metric"),
        ("marks: [1, 1]", "that differ"),
        ("marks: [0, Bayesian]", "Did you mean Bayesian player"),
        ("marks: [0, Bayesian player]\ntest: {opponents: random}", "against these opponents"),
    ],
    ids=lambda text: text[:40],
)
def test_a_mistake_is_found_before_anything_is_written(text, message, monkeypatch):
    monkeypatch.setattr(parallel_runs, "start_run", None)
    Path("wrong.yaml").write_text(f"games: [kuhn]\n{text}")
    with pytest.raises(InputError, match=f"wrong.yaml: .*{message}"):
        sparring.experiment("wrong.yaml", out="out", actors=0)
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
            sparring.experiment(TWO_GAMES | change, **given)
    assert not Path("runs").exists()


@pytest.mark.slow
@pytest.mark.parametrize("file", sorted(BENCHMARKS.glob("*.yaml")), ids=lambda file: file.name)
def test_the_benchmarks_files_can_be_read(file):
    games = {game.name: game for game in read_config(file).games}
    for name in NAMES if file.stem in ("suite", "baselines") else ():
        entry, game = games[f"suite/{name}"], load_game(f"suite/{name}")
        assert int(entry.settings["history_size"]) == game.trial_length
        trials = int(entry.test_options["test_pass"]) * len(game.pools["test"])
        assert trials == pytest.approx(4000 if file.stem == "suite" else 1000, rel=0.02)
    assert games


def planned_cells(methods, **design):
    design = {"games": ["tests.games:Guess"], "settings": SMALL, "methods": methods} | design
    return plan_experiment(design).cells


@pytest.mark.slow
def test_self_play_meets_the_same_strangers_as_the_method_that_it_is_compared_with():
    cells = planned_cells({"self-play": {"opponents": "self"}, "ours": {}})
    assert [cell.settings.test_opponents for cell in cells] == [("generated",)] * 2
    assert len({cell.test_options["fingerprint"] for cell in cells}) == 1


@pytest.mark.slow
def test_methods_that_have_no_test_in_common_are_refused_unless_the_file_chooses():
    methods = {"self-play": {"opponents": "self"}, "plain": {"opponents": "random"}}
    with pytest.raises(InputError, match="Give the game its `test_opponents`"):
        planned_cells(methods)
    assert len(planned_cells(methods, test={"opponents": "random"})) == 2


@pytest.mark.slow
def test_partners_that_learned_nothing_are_among_the_notes(tmp_path, no_report):
    game = {"game": "tests.learner.training.test_generated:Meet", "game_args": {"prize": 0}}
    design = {"games": {"idle": game}, "seeds": 1, "settings": SMALL}
    notes = sparring.experiment(design, out=tmp_path / "out")["notes"]
    assert any("No generated partner has learned" in note for note in notes)
