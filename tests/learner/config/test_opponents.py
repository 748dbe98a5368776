"""SPECs, line-ups, saved opponents, and the choice of a test pool."""

import shutil
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import sparring
from sparring.learner.config.names import canonical_game_name
from sparring.learner.config.opponents import read_opponents
from sparring.learner.training.matchmaking.fixed import Matchmaker, mix_lineups
from sparring.protocols.errors import InputError
from sparring.protocols.messages import Lineup, Occupant
from sparring.protocols.specs import GameSpec
from tests.support import CONSTANTS, command, make_plan, play, train

ZERO, ONE = CONSTANTS
# With these stated, planning skips the survey of the game, which takes half a second.
SURVEYED = {"levels": {}, "one_copy": False}
GUESS = {"game": "tests.games:Guess", "seat": "guesser"} | SURVEYED


@pytest.fixture(scope="module")
def hider(tmp_path_factory):
    """A run that leans to hiding 1, but not always."""
    out = tmp_path_factory.mktemp("runs") / "hider"
    settings = {"seat": "hider", "opponents": ZERO, "steps": 256, "evaluators": 0, "shards": 1}
    train(out, game="tests.games:Guess", learning_rate=1e-3, **settings | SURVEYED)
    return out


def names(lineups):
    return [lineup.name for lineup in lineups]


def test_weights_set_each_opponents_share_of_the_games():
    plan = make_plan(opponents=[f"{ZERO}@3", ONE], games_per_shard=40, **GUESS)
    (assignment,) = Matchmaker(plan, None).assign(0, 0)
    assert Counter(assignment.lineups[i].name for i in assignment.lineup) == {ZERO: 30, ONE: 10}


@pytest.mark.slow
def test_only_the_named_line_ups_play_and_only_the_learner_gives_rows():
    lineups = [f"short={ZERO}+late=random+absent=random", f"short=random+late={ONE}+absent={ONE}"]
    plan = make_plan(game="tests.games:EarlyExit", opponents=lineups, segment_length=0, **SURVEYED)
    (rollout,) = play(plan)
    assert sorted(names(rollout.lineups)) == sorted(lineups)
    assert plan.policy_of_seat == {"long": "shared"}
    assert rollout.trajectories["shared"].steps == 4 * plan.settings.games_per_shard


def test_a_pool_may_fill_one_seat_of_a_line_up():
    plan = make_plan(opponents="player_1=kuhn:train")
    assert [lineup.occupants for lineup in plan.train] == [o.occupants for o in make_plan().train]


@pytest.mark.slow
def test_a_temperature_sharpens_or_flattens_a_saved_opponent(hider):
    specs = [f"{hider}~0", str(hider), f"{hider}~1000"]
    result = sparring.test(hider, seat="hider", opponents=specs, greedy=True, test_pass=400)
    # The hider plays 1, and scores whenever its copy, guessing, plays 0.
    greedy, sampled, flat = result["reward_per_opponent"]
    assert greedy == 0
    assert 0 < sampled < flat - 0.05
    assert flat == pytest.approx(0.5, abs=0.1)


@pytest.mark.slow
def test_the_stored_spec_keeps_checkpoint_temperature_and_weight(hider):
    plan = make_plan(opponents=f"hider={hider}~0.5@2", game="tests.games:Guess")
    newest = max((hider / "checkpoints").iterdir())
    assert plan.settings.opponents == (f"hider={newest}~0.5@2",)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("leage", "Did you mean league?"),
        ("random@0", "weight of random@0 must be above 0"),
        ("random~2", "Only a network has a temperature"),
        ("self~-1", "must be finite, and 0 or more"),
        ("hidr=random", "Did you mean hider?"),
        ("hider=random+hider=self", "fills a seat twice"),
        ("hider=", "There is no opponent ''"),
        ("kuhn:0.1,0.2", "is an opponent in kuhn"),
        ("gone.ckpt", "no run or checkpoint .*gone.ckpt"),
        ("tests/support.py", "file.py:name"),
        ("tests/learner/config", "holds no checkpoint"),
    ],
)
def test_a_wrong_spec_is_refused(spec, message):
    with pytest.raises(InputError, match=message):
        make_plan(opponents=spec, **GUESS)


@pytest.mark.slow
def test_a_run_of_another_game_or_other_spaces_is_refused(hider):
    with pytest.raises(InputError, match=r"trained on tests.games:Guess, not on kuhn"):
        make_plan(opponents=hider)
    with pytest.raises(InputError, match="no policy for the spaces of hider"):
        make_plan(opponents=hider, game_args={"choices": 3}, **GUESS)


@pytest.mark.slow
def test_a_moved_factory_file_is_the_same_game(hider, tmp_path):
    moved = shutil.copy("tests/games.py", tmp_path / "moved.py")
    assert len(make_plan(game=f"{moved}:Guess", opponents=hider).saved) == 1


def test_names_of_one_game_have_one_canonical_name():
    leduc = "leduc_holdem_v4", "classic/leduc_holdem-v4", "pettingzoo.classic.leduc_holdem_v4:env"
    assert len(set(map(canonical_game_name, leduc))) == 1
    assert (
        canonical_game_name("/a/poker.py:make_env")
        == canonical_game_name("/b/poker.py:env")
        != canonical_game_name("/a/chess.py:env")
    )


@pytest.mark.parametrize(
    ("opponents", "tested"),
    [
        (["self"], ["random"]),
        (["hider=league"], ["random"]),
        (["league", ONE], [ONE]),
        ([ZERO, ONE], [ZERO, ONE]),
    ],
)
def test_the_default_test_pool_stands_still(opponents, tested, caplog):
    assert names(make_plan(opponents=opponents, **GUESS).test) == tested
    assert not caplog.records


def test_a_league_is_tested_on_the_games_own_pool_and_never_on_itself():
    assert names(make_plan(opponents="league").test) == names(make_plan().test)
    with pytest.raises(InputError, match="cannot be a test pool"):
        make_plan(opponents="league", use_train_pool=True)


@pytest.mark.slow
def test_overlapping_pools_warn_once_however_the_opponent_is_written(tmp_path, capfd, caplog):
    pools = "--opponents kuhn:0.5,0.25 kuhn:0,0 --test-opponents kuhn:.50,.250 kuhn:1,1"
    small = "--actors 0 --metrics-port 0 --steps 20 --history-size 2 --games-per-shard 4"
    assert command(capfd, "train", "--out", tmp_path, *f"{pools} {small}".split())[0] == 0
    (warning,) = caplog.messages
    assert "1 of the 2 test line-ups are in the training pool too (kuhn:.50,.250)" in warning


def test_the_same_opponents_in_other_seats_are_strangers(caplog):
    make_plan(game="predator-prey", test_opponents="predator-prey:validation")
    assert not caplog.messages


def test_mixed_line_ups_trade_opponents_with_their_labels():
    pool = make_plan(game="predator-prey").train
    games = mix_lineups(pool * 50, 1, set(), np.random.default_rng(0))

    def seated(lineups):
        return Counter(
            (seat, who, lineup.labels[seat])
            for lineup in lineups
            for seat, who in enumerate(lineup.occupants)
        )

    assert seated(games) == seated(pool * 50)
    assert len({lineup.labels for lineup in games}) == 2 * 4 * 4
    assert mix_lineups(pool, 0, set(), np.random.default_rng(0)) == list(pool)


@pytest.mark.parametrize(
    "settings", [{"separate_patterns": False}, {"test_opponents": "predator-prey:validation"}]
)
def test_mixing_never_makes_a_line_up_of_the_test_pool(settings):
    plan = make_plan(game="predator-prey", mixed_lineups=1, games_per_shard=2000, **settings)
    met = {lineup.labels for lineup in Matchmaker(plan, None).draw(0)[0]}
    assert len(met) > len(plan.train) and not met & {lineup.labels for lineup in plan.test}


def game_of(*names):
    seat = make_plan(opponents="random", **GUESS).game.spec.seats[0]
    spec = GameSpec("many", tuple(replace(seat, name=name) for name in names))
    return SimpleNamespace(spec=spec, pools={})


@pytest.mark.parametrize("name", ["lr=0.1", "a+b=c", "lr@0.1", "x+red=y"])
@pytest.mark.slow
def test_names_of_runs_and_seats_may_hold_any_sign(hider, tmp_path, monkeypatch, name):
    game = game_of("blue/0", "blue/0=1", "a+z")
    monkeypatch.chdir(tmp_path)
    shutil.copytree(hider, name)
    saved = Occupant("saved", str(max((tmp_path / name / "checkpoints").iterdir())))
    warm, random = replace(saved, temperature=0.5), Occupant("random")
    for spec, seats, weight in (
        (f"{name}~0.5", {"": warm}, 1),
        (f"blue/0={name}", {"blue/0": saved}, 1),
        (f"blue/0=1={name}~0.5+a+z=random@2", {"blue/0=1": warm, "a+z": random}, 2),
    ):
        (opponent,) = read_opponents([spec], game)
        assert (opponent.by_seat, opponent.weight) == (seats, weight)
        assert read_opponents([opponent.text], game)[0].by_seat == seats


def test_planning_grows_with_the_line_ups_and_no_faster(monkeypatch):
    """Each of S line-ups has S seats. Counted, since a clock would depend on the machine."""
    asked, learning = [], Lineup.learning.fget
    monkeypatch.setattr(Lineup, "learning", property(lambda own: asked.append(1) or learning(own)))
    plan = make_plan(
        game="tests.faults.unsteady:Crowd", game_args={"seats": 60}, opponents="random", **SURVEYED
    )
    assert len(plan.train) == 60 and len(asked) <= 4 * 60
