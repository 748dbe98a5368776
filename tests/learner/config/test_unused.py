"""A flag is honoured, or it says that it has no effect."""

from pathlib import Path

import pytest

import sparring
from sparring import record
from sparring.learner.config.resolve import resolve_for_game
from sparring.learner.config.unused import warn_of_unused
from sparring.learner.evaluation.adversary import exploit
from sparring.learner.population.pool import make_pool
from sparring.learner.storage.run_folder import read_metrics
from sparring.protocols.registries import ALGORITHMS, AlgorithmEntry
from tests.faults.projects import TINY, tiny
from tests.support import make_plan

GUESS = {"game": "tests.games:Guess"}
# With these stated, planning skips the survey of the game, which takes half a second.
SURVEYED = {"levels": {}, "one_copy": False}
INLINE = TINY | {"actors": 0, "metrics_port": 0, "evaluators": 1}


@pytest.mark.parametrize(
    ("given", "needs"),
    [
        ({"snapshot_every": 3}, {"opponents": "league"}),
        ({"ensemble_size": 3}, {"ensemble": "simple"}),
        ({"history_width": 8}, {"history_size": 2}),
        ({"recall_window": 8}, {"history_size": 2}),
        ({"gradient_span": 8, "history_size": 2}, None),
        ({"offline_every": 3}, None),
        ({"bonus_weight": 1}, None),
    ],
)
def test_a_setting_that_does_nothing_is_warned_of(caplog, given, needs):
    warn_of_unused(make_plan(**GUESS | SURVEYED | given), given)
    (warning,) = caplog.messages
    assert f"--{next(iter(given)).replace('_', '-')} has no effect" in warning
    if needs:
        warn_of_unused(make_plan(**GUESS | SURVEYED | given | needs), given | needs)
    assert caplog.messages == [warning]


def test_a_new_algorithm_gets_the_batches_of_one_without_a_clip(caplog, monkeypatch):
    monkeypatch.setitem(ALGORITHMS, "new", AlgorithmEntry("new:New"))
    settings = resolve_for_game(None, GUESS | SURVEYED | {"algo": "new"})
    assert (settings.clip_ratio, settings.minibatches) == (None, 1)
    given = {"algo": "new", "clip_ratio": 0.1}
    warn_of_unused(make_plan(**GUESS | SURVEYED | given), given)
    assert caplog.messages == ["Warning: --clip-ratio has no effect with --algo new."]


@pytest.mark.slow
def test_training_warns_once_and_its_own_settings_file_does_not(tmp_path, caplog):
    tiny(tmp_path / "a", **GUESS, snapshot_every=3)
    sparring.train(tmp_path / "a/settings.yaml", out=tmp_path / "again")
    assert caplog.messages == [
        "Warning: --snapshot-every has no effect without --opponents league."
    ]


def has_tests(run):
    return any(row["kind"] == "test" for row in read_metrics(Path(run)))


@pytest.mark.slow
def test_a_pool_and_an_adversary_honour_evaluators(tmp_path, caplog):
    recipe = {"seeds": 2, "stages": 1, "cross_play_passes": 1, "keep_checkpoints": 1}
    make_pool(out=tmp_path, **GUESS | INLINE | recipe)
    assert sum("--keep-checkpoints has no effect" in said for said in caplog.messages) == 1
    assert has_tests(tmp_path / "runs/seed-1")
    assert has_tests(exploit(tmp_path / "runs/seed-1", **INLINE)["adversary"])


@pytest.mark.slow
def test_a_recording_honours_a_temperature_or_says_why_not(tmp_path, caplog):
    tiny(tmp_path, greedy=True, **GUESS)
    hot = record(tmp_path, tmp_path / "hot", episodes=40, temperature=2)
    assert not caplog.messages
    cold = record(tmp_path, tmp_path / "cold", episodes=40, temperature=2, greedy=True)
    assert caplog.messages == ["Warning: --temperature has no effect with --greedy."]
    assert len({Path(r["data"], "part-00000.parquet").read_bytes() for r in (hot, cold)}) == 2
