"""Training with generated partners, from the plan to the stored run."""

import shutil
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

import sparring
from sparring.learner.config.plan import plan_run
from sparring.learner.storage.pool_file import read_pool
from sparring.learner.storage.run_folder import read_metrics
from sparring.learner.training import partners
from sparring.learner.training.matchmaking.curriculum import reweigh
from sparring.learner.training.trainer import Trainer
from sparring.protocols.checkpoint import read_checkpoint, write_checkpoint
from sparring.protocols.errors import InputError
from sparring.protocols.partners import KINDS, Sample, drawn_kind
from tests.game_forms import Together, options
from tests.support import CONSTANTS, command, train

HERE = "tests.learner.training.test_generated"
MEET = {"game": f"{HERE}:Meet", "history_size": 4}
TINY = MEET | {"steps": 1500, "hidden": [16], "history_width": 16, "test_pass": 1}


@options
class Meet(Together):
    """All earn `prize` if they choose the same of three cafés. They see the last choices."""

    seats: int = 2
    prize: float = 1.0
    actions = Discrete(3)

    def __post_init__(self):
        self.possible_agents = [f"guest_{seat}" for seat in range(self.seats)]
        self.observations = Box(0, 1, (3,))

    def observe(self, agent):
        others = [move for who, move in self.moves.items() if who != agent] if self.t else []
        return np.isin(range(3), others).astype(np.float32)

    def reward(self, agent, actions):
        self.moves = actions
        return self.prize * (len(set(actions.values())) == 1)


class Mirror(Together):
    """Two seats see only a picture, and earn more the nearer their real actions are."""

    possible_agents = ("left", "right")
    observations, actions = Box(0, 255, (16, 16, 3), np.uint8), Box(0, 10, (2,))

    def observe(self, agent):
        return np.full((16, 16, 3), 255 * self.secret, np.uint8)

    def reward(self, agent, actions):
        return -float(abs(actions["left"] - actions["right"]).sum())


def shares(plan):
    total, found = sum(lineup.weight for lineup in plan.train), Counter()
    for lineup in plan.train:
        found[drawn_kind(lineup) or "other"] += lineup.weight / total
    return found


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    path = tmp_path_factory.mktemp("generated")
    return path, train(path, **TINY)


def test_a_history_and_no_opponents_mean_generated_partners_in_every_seat():
    plan = plan_run(MEET)
    assert plan.settings.opponents == plan.settings.test_opponents == ("generated",)
    assert list(plan.policy_of_seat) == ["guest_0", "guest_1"]
    assert shares(plan) == pytest.approx({name: kind.share for name, kind in KINDS.items()})
    tested = {who.partner for lineup in plan.test for who in lineup.occupants} - {""}
    assert len(tested) == 64 and all(name.startswith("test-") for name in tested)


@pytest.mark.slow
@pytest.mark.parametrize(
    "given",
    [
        {"history_size": 1},
        {"opponents": ["self"]},
        {"seat": ["guest_0", "guest_1"]},
        {"algo": "vdn"},
        {"game": "tests.games:Cue"},
    ],
    ids=str,
)
def test_these_stay_self_play(given):
    plan = plan_run(MEET | given)
    assert plan.partners is None and [all(lineup.learning) for lineup in plan.train] == [True]


@pytest.mark.slow
@pytest.mark.parametrize("game", ["tests.games:Guess", f"{HERE}:Meet"])
def test_opponents_self_gets_the_defaults_of_self_play(game):
    plain, named = (plan_run({"game": game} | own) for own in ({}, {"opponents": ["self"]}))
    assert plain.settings.central_critic
    assert replace(named.settings, opponents=()) == plain.settings and named.train == plain.train


@pytest.mark.slow
@pytest.mark.parametrize(
    ("opponents", "other"),
    [
        (["generated", f"{CONSTANTS[0]}@2"], 2 / 3),
        (["generated", *CONSTANTS], 1 / 2),
        (["generated@3", *CONSTANTS], 1 / 4),
    ],
)
def test_generated_weighs_as_much_as_all_the_others(opponents, other):
    assert shares(plan_run(MEET | {"opponents": opponents}))["other"] == pytest.approx(other)


def test_the_agent_is_its_own_partner_only_in_seats_that_it_learns():
    assert "adaptive" not in shares(plan_run(MEET | {"seat": ["guest_0"]}))


@pytest.mark.slow
def test_scripts_alone_need_no_trained_population():
    steps = (plan_run(MEET | {"opponents": [spec]}) for spec in ("generated", "generated:script"))
    assert [plan.partners.settings.steps for plan in steps] == [500_000, 10_000]


def test_a_wrong_kind_is_refused_with_the_right_one():
    with pytest.raises(InputError, match=r"no generated partner 'scirpt'.*script"):
        plan_run(MEET | {"opponents": ["generated:scirpt"]})


def test_the_curriculum_follows_learnability_within_bounds():
    priors = np.array([1.0, 1, 2])
    assert reweigh(priors=priors, learnability=np.array([1.0, 3, 2])).tolist() == [0.5, 1.5, 2]
    assert reweigh(priors=priors, learnability=np.array([1, 3, np.nan])).tolist() == [0.5, 1.5, 2]
    bounded = reweigh(priors=priors, learnability=np.array([0.0, 9, 0]))
    assert bounded == pytest.approx(np.array([0.3, 2, 0.6]) * 4 / 2.9)
    assert reweigh(priors=priors, learnability=np.zeros(3)).tolist() == [1, 1, 2]


@pytest.mark.slow
def test_the_test_is_labelled_and_by_kind_and_travels_with_the_run(run, tmp_path, capfd):
    path, summary = run
    assert list(summary["test"]["generated"]) == [kind for kind in KINDS if kind != "adaptive"]
    assert summary["test"]["opponents_in_training"] == 0
    assert not (path / partners.UNFINISHED).exists()
    moved = shutil.copytree(path, tmp_path / "moved")
    status, out, _ = command(capfd, "test", moved)
    assert status == 0 and "generated, and no real strangers" in out
    assert sparring.test(moved)["generated"] == summary["test"]["generated"]

    (moved / "partners.ckpt").unlink()
    with pytest.raises(InputError, match=r"no generated partners beside it"):
        sparring.test(moved)
    borrowed = sparring.test(moved, opponents=[f"{path}:generated"])
    assert borrowed["generated"] == summary["test"]["generated"]
    with pytest.raises(InputError, match=r"partners\.ckpt is missing"):
        sparring.train(resume=moved, steps=3000)


@pytest.mark.slow
@pytest.mark.parametrize(
    "damage", [{"listed": np.array([[0, 9], [1, 2]])}, {"moved_by_others": np.ones(9, bool)}]
)
def test_partners_that_name_floats_beyond_the_observation_are_refused(run, tmp_path, damage):
    stored = read_checkpoint(run[0] / "partners.ckpt")
    sample = replace(Sample.read(stored.weights, "guest_0"), **damage)
    weights = sample.stored_in(stored.weights, "guest_0")
    write_checkpoint(tmp_path / "partners.ckpt", replace(stored, weights=weights))
    with pytest.raises(InputError, match="holds no generated partners for guest_0"):
        sparring.test(run[0], opponents=f"{tmp_path}/partners.ckpt:heedless-1")


@pytest.mark.slow
def test_the_report_shows_each_kinds_share_and_return(run, tmp_path):
    rows = [row for row in read_metrics(run[0]) if row["kind"] == "partners"]
    assert sum(rows[-1]["shares"].values()) == pytest.approx(1)
    assert set(rows[-1]["rewards"]) == set(KINDS) and rows[0]["shares"] != rows[-1]["shares"]
    sparring.report(run[0], out=tmp_path / "report.html", tests=False)
    page = (tmp_path / "report.html").read_text()
    assert "Generated partners" in page and all(f">{kind}<" in page for kind in KINDS)


@pytest.mark.slow
@pytest.mark.parametrize("segments", [{}, {"segment_length": 3, "game_args": {"max_cycles": 5}}])
def test_stops_in_either_stage_change_no_weight(tmp_path, monkeypatch, segments):
    settings = TINY | segments | {"evaluators": 0}
    whole = train(tmp_path / "whole", **settings)
    update, count = Trainer._update, iter(range(10_000))

    def stopping(trainer):
        update(trainer)
        if next(count) % 9 == 8:
            trainer.save()
            raise KeyboardInterrupt

    monkeypatch.setattr(Trainer, "_update", stopping)
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path / "cut", **settings)
    assert not (tmp_path / "cut/partners.ckpt").exists()
    for _ in range(20):
        try:
            resumed = sparring.train(resume=tmp_path / "cut")
            break
        except KeyboardInterrupt:
            pass
    assert resumed["weights_sha256"] == whole["weights_sha256"]


@pytest.mark.slow
def test_the_number_of_actors_changes_nothing(tmp_path):
    settings = TINY | {"evaluators": 0, "shards": 2}
    runs = [train(tmp_path / str(actors), **settings, actors=actors) for actors in (0, 2)]
    assert runs[0]["weights_sha256"] == runs[1]["weights_sha256"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "given",
    [
        {"game_args": {"seats": 3}, "opponents": ["generated", "league"], "snapshot_every": 2},
        {"game": f"{HERE}:Mirror", "steps": 100},
        {"game": "tests.games:Roles"},
        {"game": "tests.games:Tolls", "mixed_trials": 0.5},
        {"game": "tests.games:Walkover"},
        {"game": "tests.games:EarlyExit"},
        {"game": "classic/tictactoe-v3", "algo": "dqn"},
        {"game": "suite/catch", "opponents": ["generated"]},
    ],
    ids=lambda given: given.get("game", "three seats"),
)
def test_every_form_of_game_trains_and_is_tested(tmp_path, given):
    summary = train(tmp_path, **TINY | {"steps": 400, "history_size": 2} | given)
    assert np.isfinite(summary["test"]["reward"]) and summary["game_errors"] == 0


@pytest.mark.slow
def test_the_agent_adapts_to_strangers_that_it_never_met(tmp_path):
    """Without a history, a third is the best. With one, it can miss only the first of four."""
    train(tmp_path, **MEET, steps=30_000, evaluators=0)
    result = sparring.test(tmp_path, opponents=CONSTANTS, test_pass=50)
    assert result["reward"] > 0.7


@pytest.mark.slow
@pytest.mark.parametrize(("prize", "warns"), [(0, True), (1, False)])
def test_partners_that_never_beat_random_play_are_reported_first(tmp_path, capfd, prize, warns):
    settings = TINY | {"steps": 300 + 20_000 * prize, "game_args": {"prize": prize}}
    train(tmp_path, **settings, evaluators=0)
    assert (partners.NEVER_BETTER in capfd.readouterr().err.partition("Training ")[0]) == warns


@pytest.mark.slow
@pytest.mark.parametrize(
    ("given", "line"),
    [
        ({"game": "tests.games:Cue", "history_size": 3}, "one seat"),
        ({"game": f"{HERE}:Meet"}, "A trial is one episode, so all seats learn by self-play"),
        ({"game": f"{HERE}:Meet", "opponents": ["generated:script"]}, "one way to play with all"),
    ],
)
def test_a_run_that_cannot_adapt_says_what_it_does_instead(tmp_path, capfd, given, line):
    train(tmp_path, **given, steps=50, evaluators=0)
    assert line in capfd.readouterr().err


@pytest.mark.slow
def test_a_frozen_pool_grows_moves_and_serves_other_runs(tmp_path, capfd):
    flags = ["pool", "--game", "suite/routine", "--steps", 600, "--actors", 0, "--out"]
    status, out, _ = command(capfd, *flags, tmp_path / "pool", "--generated", 9)
    assert status == 0 and "Train on 6 members and test on the other 3" in out
    small = read_pool(str(tmp_path / "pool"), "train")
    assert command(capfd, *flags, tmp_path / "pool", "--generated", 30)[0] == 0
    assert read_pool(str(tmp_path / "pool"), "train")[:6] == small
    status, _, err = command(capfd, *flags, tmp_path / "pool", "--generated", 30, "--seed", 2)
    assert status == 2 and "made with other settings" in err

    pool = (tmp_path / "pool").rename(tmp_path / "shared")
    settings = {"game": "suite/routine", "history_size": 2, "steps": 200, "test_pass": 1}
    summary = train(tmp_path / "run", **settings, opponents=[str(pool)])
    assert len(summary["test"]["opponents"]) == 10 and not summary["test"]["opponents_in_training"]
    shutil.rmtree(pool)  # The run has a copy.
    assert sparring.test(tmp_path / "run")["generated"] == summary["test"]["generated"]
    assert sparring.train(resume=tmp_path / "run", steps=400)["steps"] >= 400


@pytest.mark.slow
def test_an_experiment_tests_self_play_with_the_same_generated_partners(tmp_path):
    settings = {name: value for name, value in TINY.items() if name != "game"} | {"steps": 300}
    design = {"games": [MEET["game"]], "seeds": 1, "methods": {"ours": {}}, "settings": settings}
    design["methods"]["self-play"] = {"opponents": ["self"]}
    with pytest.raises(InputError, match="test_opponents: generated"):
        sparring.experiment(design | {"test": {"opponents": "generated"}}, out=tmp_path, actors=0)
    settings["test_opponents"] = ["generated"]
    assert not sparring.experiment(design, out=tmp_path, actors=0)["failures"]
    made = [read_checkpoint(file).weights.sha256 for file in tmp_path.rglob("partners.ckpt")]
    assert len(made) == 2 and made[0] == made[1]


@pytest.mark.slow
def test_a_training_draw_counts_as_met_and_a_held_out_one_gets_a_best_response(run):
    opponents = ["generated:convention-0", "generated:test-convention-0"]
    assert sparring.test(run[0], opponents=opponents)["opponents_in_training"] == 2  # both seats
    scored = sparring.test(
        run[0],
        opponents="generated:test-script-1",
        normalise=True,
        response_steps=2000,
        test_pass=50,
    )
    [share] = scored["normalised"]["opponents"]
    assert share["best"] > share["random"] + 0.2


@pytest.mark.slow
def test_recording_takes_a_runs_partners_and_generates_none(run, tmp_path):
    common = {"episodes": 8, "actors": 0}
    assert sparring.record(run[0], out=tmp_path / "own", **common)["episodes"] == 8
    with pytest.raises(InputError, match="RUN:generated"):
        sparring.record("random", out=tmp_path / "no", **common, **MEET, opponents="generated")
