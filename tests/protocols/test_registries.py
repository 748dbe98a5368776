"""A new method needs one registry entry, and no other change to the settings or the planning."""

import pkgutil

import pytest

from sparring.learner.config.unused import warn_of_unused
from sparring.protocols import registries
from sparring.protocols.errors import InputError
from sparring.protocols.registries import ALGORITHMS, ENCODERS, AlgorithmEntry, EncoderEntry
from tests.support import make_plan

# With these stated, planning skips the survey of the game, which takes half a second.
SURVEYED = {"levels": {}, "one_copy": False}


@pytest.mark.slow
def test_every_entry_names_a_class():
    paths = [entry.path for entry in (*ENCODERS.values(), *ALGORITHMS.values())]
    for name in ("LOSS_TERMS", "REWARD_TERMS", "POOL_RECIPES", "PERIODIC_WORK"):
        paths += getattr(registries, name).values()
    assert [path for path in paths if not isinstance(pkgutil.resolve_name(path), type)] == []


def test_a_new_algorithm_brings_its_preset_and_its_checks(monkeypatch):
    preset = {"greedy_values": True, "n_steps": 7}
    monkeypatch.setitem(ALGORITHMS, "new", AlgorithmEntry("new:New", preset, team=True))
    assert make_plan(game="tests.games:EarlyExit", algo="new", **SURVEYED).settings.n_steps == 7
    with pytest.raises(InputError, match="--algo new trains a team"):
        make_plan(game="tests.games:Bandit", algo="new", **SURVEYED)


def test_a_new_encoder_brings_its_losses_and_its_settings(monkeypatch, caplog):
    entry = EncoderEntry("new:New", own_settings=("gradient_span",), predicts=True)
    monkeypatch.setitem(ENCODERS, "new", entry)
    chosen = {"encoder": "new", "history_size": 2, "gradient_span": 5, "recall_window": 5}
    plan = make_plan(game="tests.games:Guess", **SURVEYED | chosen)
    warn_of_unused(plan, chosen)
    assert plan.settings.prediction_weight == 1
    assert caplog.messages == ["Warning: --recall-window has no effect with --encoder new."]
