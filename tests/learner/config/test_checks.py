"""Warnings of wasteful settings, and the refusal of a run that would not fit in memory."""

import re

import pytest

from sparring.learner.config.plan import plan_training
from sparring.learner.config.resolve import resolve
from sparring.protocols.errors import InputError
from tests.support import CONSTANTS, make_plan

GUESS = {"game": "tests.games:Guess", "seat": "guesser", "levels": {}, "one_copy": False}


@pytest.mark.parametrize(("opponents", "lines"), [(["random"], 1), (CONSTANTS, 0)])
def test_a_history_that_cannot_help_is_mentioned(opponents, lines, caplog):
    make_plan(**GUESS | {"opponents": opponents}, history_size=3)
    assert caplog.text.count("a history cannot help") == lines


def test_more_actors_than_shards_are_mentioned(caplog):
    make_plan(game="kuhn", shards=2, actors=99)
    assert "only 2 shards" in caplog.text


def test_many_shards_do_not_quietly_leave_few_updates(caplog):
    make_plan(game="kitchen", shards=16)
    assert "with 16 shards this run may have only" in caplog.text


def test_a_trial_too_long_for_memory_is_refused_with_the_longest_that_fits():
    named = {"game": "CartPole-v1", "segment_length": 0, "games_per_shard": 64, "test_pass": 1}
    with pytest.raises(InputError, match="would fit with --history-size") as refusal:
        make_plan(**named, history_size=100_000)
    most = int(re.search(r"--history-size (\d+)", str(refusal.value))[1])
    make_plan(**named, history_size=most)
    with pytest.raises(InputError):
        make_plan(**named, history_size=most + 1)


@pytest.mark.parametrize(
    "named",
    [
        {
            "game": "tests.learner.config.test_defaults:Lasting",
            "game_args": {"actions": 50_000_000},
            "levels": {},
            "one_copy": False,
        },
        {"game": "kuhn", "hidden": [8192, 8192], "ensemble": "simple", "ensemble_size": 64},
    ],
    ids=["actions", "ensemble"],
)
@pytest.mark.slow
def test_output_layers_and_members_count_against_memory(named):
    with pytest.raises(InputError, match="GiB"):
        plan_training(resolve(None, named))
