"""The best checkpoint."""

from pathlib import Path

import pytest

import sparring
from sparring.actors.workers.online_test.evaluator import EvaluatorWorker
from sparring.learner.config.validation import validation_exam
from sparring.protocols.checkpoint import checkpoint_path, checkpoints_of, read_checkpoint
from tests.faults.processes import rows_of
from tests.learner.algorithms.cases import toy
from tests.support import CONSTANTS, command, make_plan, train

pytestmark = pytest.mark.slow

SCORES = {1: 9.0, 4: 3.0, 8: 3.0, 12: 2.0}  # by the version of the weights
REAL_RUN = EvaluatorWorker.run
GUESS = {
    **toy("Guess"),
    "seat": "guesser",
    "shards": 1,
    "games_per_shard": 16,
    "opponents": CONSTANTS[0],
    "validation_opponents": CONSTANTS[1],
    "test_opponents": "random",
    "steps": 192,
    "validate_every": 64,
    "validation_pass": 4,
    "test_pass": 2,
    "checkpoint_every": 16,
    "keep_checkpoints": 0,
}


@pytest.fixture(scope="module", autouse=True)
def scripted_scores():
    def run(*job):
        result = REAL_RUN(*job)
        score = SCORES[result["weights_version"]] if job[-1] == "validation" else result["reward"]
        return result | {"reward": score}

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(EvaluatorWorker, "run", run)
        yield


@pytest.fixture(scope="module")
def summary(tmp_path_factory, scripted_scores):
    return train(tmp_path_factory.mktemp("run"), **GUESS)


def chosen(summary):
    weights = read_checkpoint(f"{summary['run']}:best").weights
    assert weights.version == summary["best"]["weights_version"]
    return weights.sha256, summary["best"]["reward"]


def test_the_best_on_the_validation_pool_is_kept(summary):
    rows = rows_of(Path(summary["run"]), "validation")
    assert [row["steps"] for row in rows] == list(range(64, 193, 64))
    assert [row["best_version"] for row in rows] == [4, 8, 8]
    saved = read_checkpoint(checkpoint_path(Path(summary["run"]), 8))
    assert chosen(summary) == (saved.weights.sha256, 3)


@pytest.mark.parametrize("hider", CONSTANTS)
def test_the_score_is_earned_against_the_validation_pool(hider, tmp_path, monkeypatch):
    monkeypatch.setattr(EvaluatorWorker, "run", REAL_RUN)
    own = {"steps": 16, "greedy": True, "validation_opponents": hider}
    earned = train(tmp_path, **GUESS | own)["best"]["reward"]
    assert earned == sparring.test(f"{tmp_path}:best", opponents=hider)["reward"]


def test_it_can_be_named_wherever_a_run_can(summary, tmp_path, capfd):
    best, version = f"{summary['run']}:best", summary["best"]["weights_version"]
    assert sparring.test(best)["weights_version"] == version
    assert sparring.load_agent(best).seat == "guesser"
    plan = make_plan(game=GUESS["game"], seat="hider", opponents=f"guesser={best}~0.5@2")
    assert [weights.version for weights in plan.saved.values()] == [version]
    train(tmp_path / "on", **GUESS | {"steps": 16}, start_from=best)
    record = ["record", best, "--out", tmp_path / "data", "--episodes", 2, "--actors", 0]
    assert command(capfd, *record)[0] == command(capfd, "watch", best, "--text")[0] == 0
    with pytest.raises(ValueError, match="use --start-from"):
        sparring.train(resume=best)


def test_a_stop_or_a_crash_changes_neither_the_choice_nor_the_weights(summary, tmp_path):
    # Its end comes between two candidates, and at weights that beat all the later ones.
    early = train(tmp_path, **GUESS, callbacks=lambda row: row["steps"] == 16)
    assert early["best"]["steps"] == 16 and early["best"]["reward"] > summary["best"]["reward"]
    assert chosen(sparring.train(resume=tmp_path)) == chosen(summary)
    rows = rows_of(tmp_path, "validation")
    for lost in checkpoints_of(tmp_path)[6:]:
        lost.unlink()
    for _ in range(2):  # The second finds nothing left to do.
        resumed = sparring.train(resume=tmp_path)
        assert rows_of(tmp_path, "validation") == rows
        assert chosen(resumed) == chosen(summary)
    unvalidated = train(tmp_path / "off", **GUESS | {"validation_pass": 0})
    assert unvalidated["weights_sha256"] == resumed["weights_sha256"] == summary["weights_sha256"]
    with pytest.raises(ValueError, match=r"no best checkpoint.*--validation-opponents"):
        sparring.test(f"{tmp_path / 'off'}:best")


def test_a_reward_that_is_not_finite_never_wins(tmp_path, monkeypatch):
    monkeypatch.setattr(
        EvaluatorWorker, "run", lambda *job: REAL_RUN(*job) | {"reward": float("nan")}
    )
    assert "best" not in train(tmp_path, **GUESS | {"steps": 32})


def test_the_validation_pool_is_never_the_tests():
    def names(**settings):
        return {lineup.name for lineup in make_plan(**settings).validation}

    pools, guess = make_plan().game.pools, {"game": GUESS["game"], "seat": "guesser"}
    assert names() == set(pools["validation"])
    assert names(test_opponents="kuhn:validation") == set(pools["train"])
    assert names(**guess, opponents=[*CONSTANTS, "self"], test_opponents=CONSTANTS[0]) == {
        CONSTANTS[1]
    }
    assert not names(**guess, opponents=CONSTANTS)
    with pytest.raises(ValueError, match="validation pool and in the test pool"):
        names(validation_opponents=pools["test"][3])


def test_by_default_it_is_small_has_its_own_deals_and_leaves_out_rivals_self_play():
    def exam(**settings):
        plan = make_plan(**settings)
        return plan, validation_exam(plan.settings, plan.game, plan.test, plan.validation)

    for settings in ({}, {"test_pass": 1}, {"game": "tests.games:Bandit"}):
        plan, (own, lineups) = exam(**settings)
        assert 0 < own.test_pass * len(lineups) <= plan.settings.test_pass * len(plan.test) / 4
        assert own.seed != plan.settings.seed
    assert exam(game="tests.games:Guess")[1] is None
    assert exam(evaluators=0)[1] is None
