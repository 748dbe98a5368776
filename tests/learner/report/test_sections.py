"""Which runs go together, and which tests the report draws on."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import sparring
from sparring.learner.report.drawing import report_style
from sparring.learner.report.game_runs import GameRuns
from sparring.learner.report.groups import group_runs
from sparring.learner.report.online_tests import OnlineTestFinder
from sparring.learner.report.runs import read_run
from sparring.learner.report.sections.adaptation import switch_section
from sparring.learner.report.sections.latents import last_step_rows
from sparring.learner.report.sections.overview import (
    opponents_section,
    other_tests_section,
    results_section,
)
from sparring.learner.report.sections.timing import time_breakdown
from sparring.protocols.errors import InputError

pytestmark = pytest.mark.slow


def game_runs(*paths):
    return GameRuns([read_run(path) for path in paths], OnlineTestFinder(may_play=True, say=print))


def with_settings(run, **settings):
    return replace(run, settings=replace(run.settings, **settings))


def test_seeds_are_grouped_and_a_baseline_goes_by_its_name(trained):
    groups = group_runs([read_run(trained / name) for name in ("a", "blind", "b")])
    assert [(group.label, [run.path.name for run in group.runs]) for group in groups] == [
        ("default", ["a", "b"]),
        ("baseline=no-history", ["blind"]),
    ]
    assert groups[1].differences["encoder"] == "none"


def test_labels_name_what_differs_and_machines_do_not_count(trained):
    run = read_run(trained / "a")
    groups = group_runs(
        [run, with_settings(run, actors=8), with_settings(run, steps=2_000_000, lag=0)]
    )
    assert [group.label for group in groups] == ["lag=1, steps=600", "lag=0, steps=2M"]
    labels = [group.label for group in group_runs([run, with_settings(run, segment_length=8)])]
    assert labels == ["segment_length=0", "segment_length=8"]


def test_the_largest_test_under_the_runs_own_settings_is_the_result(runs):
    larger = sparring.test(runs / "a", test_pass=9, seed=5)
    sparring.test(runs / "a", test_pass=20, greedy=True)
    game = game_runs(runs / "a")
    assert game.main_tests[0].result["reward"] == larger["reward"]
    band = game.main_tests[0].span_band("reward", np.array([0]), np.array([4]))
    student = 2.26216  # for 10 strangers
    assert band.high == pytest.approx(larger["reward"] + student * larger["reward_stderr"], 1e-4)
    [row] = other_tests_section(game).tables[0].rows
    assert [cell.text for cell in row[1:3]] == ["greedy=true", "200"]


def test_tests_of_older_weights_are_passed_over(runs):
    oldest = min((runs / "a" / "checkpoints").glob("update-*"))
    sparring.test(oldest, test_pass=9)
    assert game_runs(runs / "a").main_tests[0].result["passes"] == 4


def test_the_games_limits_hold_only_on_its_standard_pool(runs):
    limits = game_runs(runs / "a").limits("reward")
    assert list(limits) == ["best without history", "Bayesian player", "optimum"]
    path = runs / "b" / "metrics.jsonl"
    path.write_text(path.read_text().replace("kuhn:0.8833,0.6237", "kuhn:0.5,0.5"))
    assert list(game_runs(runs / "b").limits("reward")) == ["optimum"]
    assert list(game_runs(runs / "blind", runs / "b").limits("reward")) == ["optimum"]


def test_the_table_by_opponent_averages_the_seeds(trained):
    tests = [json.loads((trained / name / "summary.json").read_text())["test"] for name in "ab"]
    [table] = opponents_section(game_runs(trained / "a", trained / "b")).tables
    assert [row[0].text for row in table.rows] == tests[0]["opponents"]
    shown = [float(row[1].text.replace("−", "-")) for row in table.rows]
    assert shown == pytest.approx(np.mean([t["reward_per_opponent"] for t in tests], 0), abs=1e-3)


def test_a_repeated_seed_is_pointed_out(runs):
    copy = shutil.copytree(runs / "a", runs / "copy")
    assert (
        "seed is repeated"
        in results_section(game_runs(runs / "a", copy)).tables[0].rows[0][0].detail
    )


def test_replaced_trials_and_familiar_opponents_are_pointed_out(runs):
    saved = [Path(sparring.test(runs / "a", test_pass=9, greedy=g)["file"]) for g in (False, True)]

    def caveats(**keys):
        for file in saved:
            result = json.loads(file.read_text())
            for key in ("game_errors", "opponents_in_training"):
                result.pop(key, None)
            file.write_text(json.dumps(result | keys))
        game = game_runs(runs / "a")
        own, other = (
            results_section(game).tables[0].rows[0],
            other_tests_section(game).tables[0].rows[0],
        )
        assert own[0].detail == other[1].detail
        return own[0].detail

    assert caveats() == caveats(game_errors=0, opponents_in_training=0) == ""
    assert caveats(game_errors=7) == "trials in which the game raised are left out (7)"
    assert caveats(opponents_in_training=4) == "4 of 10 test line-ups were met in training"


def test_a_switch_that_one_run_was_tested_on_is_played_for_the_others(runs, no_rendering):
    saved = sparring.test(runs / "a", opponent_switch_schedule=[5, 3], pop_oldest_episode=True)
    game = game_runs(runs / "a", runs / "blind")
    with report_style():
        [row] = switch_section(game).tables[0].rows
    assert [cell.text for cell in row[:2]] == ["default; history slides", "stays of 5 + 3 episodes"]
    shown = [float(cell.text.replace("−", "-")) for cell in row[2:]]
    assert shown == pytest.approx(np.take(saved["cur_reward"], [4, 5, 7]), abs=1e-3)
    [((_, why), names)] = game.finder.left_out.items()  # A policy with no history cannot slide it.
    assert "remembers none" in why
    assert names == [str(runs / "blind")]


def test_a_slow_test_is_left_to_the_user(runs):
    game = game_runs(runs / "a")
    game.runs[0].updates[0]["game_s"] = 1e6
    assert game.finder.latents_test(game.runs[0]) is None
    [(_, why)] = game.finder.left_out
    assert "--dump-latents" in why


def test_the_map_takes_each_trials_last_step():
    steps = {
        "trial": np.array([0, 1, 0, 0, 1]),
        "episode": np.array([0, 0, 0, 1, 0]),
        "step": np.array([0, 0, 1, 0, 5]),
        "seat": np.array([0, 0, 0, 0, 1]),
    }
    assert last_step_rows(steps, 0).tolist() == [2, 1]


def test_the_learners_time_adds_up_to_the_clock(trained):
    run = read_run(trained / "a")
    assert sum(time_breakdown(run)[:4]) == pytest.approx(run.updates[-1]["wall_s"], abs=0.01)


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("summary.json", '{"format_version": 99}', "newer than we know"),
        ("metrics.jsonl", '{"format_version": 99}\n', "newer than we know"),
        ("metrics.jsonl", "{}\n", "metrics.jsonl is damaged"),
        ("tests/x.json", "[]", "x.json is damaged"),
        ("tests/x.json", '{"format_version": 1, "settings": {}}', "x.json is damaged"),
    ],
)
def test_files_that_cannot_be_read_are_named(runs, file, content, message):
    (runs / "a" / file).parent.mkdir(exist_ok=True)
    (runs / "a" / file).write_text(content)
    with pytest.raises(InputError, match=message):
        read_run(runs / "a")


def test_a_label_leaves_out_the_defaults_that_follow_from_a_choice(runs):
    ours, blind = read_run(runs / "a"), read_run(runs / "blind")
    blind.settings = replace(blind.settings, shards=7, passes=9, trace_decay=0.1, lag=3)
    assert [group.label for group in group_runs([ours, blind])] == [
        "default",
        "baseline=no-history",
    ]


def test_the_best_checkpoint_is_a_group_of_its_own(runs):
    tested = sparring.test(f"{runs / 'a'}:best", test_pass=7)
    newest, best = read_run(runs / "a"), read_run(f"{runs / 'a'}:best")
    assert best.weights_version == tested["weights_version"]
    assert 7 in [test.result["passes"] for test in best.tests]
    assert [group.label for group in group_runs([newest, best])][1] == "checkpoint=best"
