"""Functions and classes as settings."""

import pickle
import re
import subprocess
import sys
import threading
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch

import sparring
from sparring.actors.workers.games import check_stored_game
from sparring.learner.storage.run_folder import read_metrics
from sparring.protocols import python_objects, user_code
from sparring.protocols.origin import Origin
from sparring.protocols.settings import Settings
from sparring.protocols.settings.values import convert
from tests.games import Bandit, Guess
from tests.support import always_0, command, train

ROOT = Path(__file__).parents[2]
TINY = {"shards": 1, "games_per_shard": 4, "steps": 24, "test_pass": 2, "passes": 1}


def constant(action):
    return lambda observation: action


def narrow(width):
    class Narrow(torch.nn.Linear):
        def __init__(self, spec):
            super().__init__(spec.floats, width)

    return Narrow


def code():
    return {
        "game": lambda: Guess(choices=3),
        "network": narrow(4),
        "opponents": [constant(0), {"hider": constant(2)}],
    }


def name(thing):
    return convert(Settings, {"game": thing})["game"]


@pytest.fixture
def another_process(monkeypatch):
    return lambda: monkeypatch.setattr(python_objects, "_objects", {})


def test_what_can_be_imported_is_stored_by_its_path():
    assert name(Guess) == "tests.games:Guess"
    assert name(partial(Guess, choices=3)) == "tests.games:Guess(choices=3)"
    assert convert(Settings, {"opponents": always_0})["opponents"] == ("tests.support:always_0",)
    # A tuple would be read back as a list.
    assert python_objects.is_name(name(partial(Guess, choices=(3,))))


def test_a_librarys_factory_is_stored_by_its_path_and_opens_anywhere(tmp_path):
    from pettingzoo.classic.rps import rps

    stored = name(partial(rps.parallel_env, max_cycles=2))
    assert stored == "pettingzoo.classic.rps.rps:parallel_env(max_cycles=2)"
    check_stored_game(Settings(game=stored), Origin.of(tmp_path))
    with pytest.raises(ValueError, match="Nothing of it was called"):
        check_stored_game(Settings(game=stored.replace("=2", "=os:getcwd")), Origin.of(tmp_path))


def test_a_module_that_was_loaded_by_its_path_travels_whole(tmp_path, monkeypatch):
    (tmp_path / "bots.py").write_text("def other(): return 1\ndef bot(seen): return other()")
    bot = user_code.load(f"{tmp_path}/bots.py:bot")
    (data,) = python_objects.pack([name(bot)]).values()
    monkeypatch.delitem(sys.modules, bot.__module__)
    assert pickle.loads(data)(None) == 1


def test_a_name_follows_from_the_code_and_its_values():
    for make in (constant, narrow):
        assert name(make(1)) == name(make(1)) != name(make(2))
    assert name(narrow(1)).endswith(">:Narrow")


@pytest.mark.parametrize("made", [{"game": Bandit()}, {"network": torch.nn.Linear(1, 1)}])
def test_what_is_already_made_is_refused(made):
    with pytest.raises(ValueError, match=r"already made.*functools\.partial"):
        sparring.train(**made)


@pytest.mark.slow
def test_a_run_says_what_it_needs_and_takes_it_again(tmp_path, capfd, another_process):
    run, settings = tmp_path / "run", TINY | {"seat": "guesser", "history_size": 2}
    whole = train(tmp_path / "whole", **settings, **code())
    stopped = train(run, **settings, **code(), callbacks=lambda row: row["steps"] >= 8)
    assert (stopped["stopped_by"], stopped["steps"]) == ("callback", 8)
    assert [(key, len(names)) for key, names in stopped["needs"].items()] == [
        ("game", 1),
        ("network", 1),
        ("opponents", 2),
    ]
    assert "give these again: game (lambda), network (Narrow)" in capfd.readouterr().err
    assert sparring.test(run)["reward"] == stopped["test"]["reward"]

    def anew(*keys):
        """Equal code under other names."""
        another_process()
        fresh = {"game": partial(code()["game"]), "network": partial(narrow(4))}
        fresh["opponents"] = [partial(constant(0)), {"hider": partial(constant(2))}]
        return {key: fresh[key] for key in keys}

    for given, missing in ([], "network"), (["network"], "game"), (["network", "game"], "opponent"):
        with pytest.raises(ValueError, match=f"needs its {missing} .* keyword {missing}"):
            sparring.test(run, **anew(*given))
    everything = "network", "game", "opponents"
    assert sparring.test(run, **anew(*everything))["reward"] == stopped["test"]["reward"]
    assert sparring.load_agent(run, **anew("network")).act(3) in (0, 1, 2)
    assert sparring.exploit(run, **anew("network", "game"), **TINY, actors=0)["seats"] == ["hider"]
    assert (
        sparring.train(resume=run, **anew(*everything))["weights_sha256"]
        == (whole["weights_sha256"])
    )


@pytest.mark.slow
def test_the_command_line_is_told_where_the_code_is_now(tmp_path, capfd, another_process):
    (stored,) = train(tmp_path, game=lambda: Bandit(), **TINY)["needs"]["game"]
    another_process()
    status, _, said = command(capfd, "test", tmp_path)
    assert status == 2 and f"--moved '{stored}=FILE.py:NAME'" in said
    assert command(capfd, "test", tmp_path, "--moved", f"{stored}=tests.games:Bandit")[0] == 0
    assert sparring.train(resume=tmp_path, game=Bandit, steps=32)["needs"] == {}
    assert command(capfd, "test", tmp_path)[0] == 0


@pytest.mark.slow
def test_what_cannot_be_sent_trains_only_without_ray(tmp_path):
    lock = threading.Lock()

    def make():
        with lock:
            return Bandit()

    with pytest.raises(ValueError, match=r"make cannot be sent.*actors=0"):
        train(tmp_path / "ray", game=make, **TINY, actors=1)
    assert not (tmp_path / "ray").exists()
    assert train(tmp_path / "here", game=make, **TINY)["steps"] == 24


@pytest.mark.slow
def test_a_python_object_reaches_a_process_of_its_own(tmp_path):
    summary = train(tmp_path, game=lambda: Bandit(), one_copy=True, evaluators=0, shards=1, steps=1)
    assert summary["episodes"] > 0


SCRIPT = """
import sys, sparring
from tests.games import Guess

class Wide(Guess):
    pass

class Fixed:
    def __init__(self, action):
        self.action = action
    def act(self, observation):
        return self.action

from functools import partial
for actors in (0, 1):
    summary = sparring.train(
        game=lambda: Wide(choices=3), seat="guesser", opponents=[partial(Fixed, 1), lambda seen: 0],
        validation_opponents=partial(Fixed, action=2), out=f"{sys.argv[1]}/{actors}", actors=actors,
        metrics_port=0, steps=64, shards=2, games_per_shard=4, test_pass=4, test_every=16,
    )
    print(summary["weights_sha256"], summary["best"]["weights_version"], summary["best"]["reward"])
"""


@pytest.mark.slow
def test_a_scripts_own_code_trains_and_validates_on_ray_as_without_it(tmp_path):
    line = [sys.executable, "-c", SCRIPT, tmp_path]
    done = subprocess.run(line, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    without, on_ray = done.stdout.splitlines()
    assert without == on_ray
    rows = [
        [row if row["kind"] == "validation" else row["steps"] for row in read_metrics(tmp_path / n)
         if row["kind"] != "test"]
        for n in "01"
    ]  # fmt: skip
    assert rows[0] == rows[1] and len(rows[0]) == 8 + 4


@pytest.mark.slow
def test_callbacks_get_every_row_and_only_true_stops(tmp_path):
    rows = []
    callbacks = [lambda row: row.clear(), rows.append, lambda row: 17]
    assert train(tmp_path, game=Bandit, **TINY, callbacks=callbacks)["stopped_by"] == "steps"
    assert [row | {"format_version": 1} for row in rows] == list(read_metrics(tmp_path))
    more = sparring.train(resume=tmp_path, steps=100, callbacks=lambda row: np.True_)
    assert (more["stopped_by"], more["steps"]) == ("callback", 28)
    with pytest.raises(ValueError, match="function of the row"):
        train(tmp_path / "other", game=Bandit, **TINY, callbacks=[3])


@pytest.mark.slow
def test_a_callback_that_raises_loses_nothing(tmp_path):
    with pytest.raises(KeyError, match="typo"):
        train(tmp_path, game=Bandit, **TINY, callbacks=lambda row: row["typo"])
    assert sparring.test(tmp_path)["weights_version"] == 1


@pytest.mark.slow
def test_the_pages_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    small = {"actors": 0, "steps": 60, "shards": 1, "games_per_shard": 2, "test_pass": 1}
    small |= {"passes": 1, "minibatches": 1}
    monkeypatch.setitem(sys.modules, "matplotlib", None)  # The experiment's report takes long.
    more = {"pool": {"stages": 1, "cross_play_passes": 1}, "train": {"test_every": 60}}
    more["experiment"] = {"seeds": 1, "evaluators": 0}

    def shortened(call, own, *args, **given):
        return call(*args, **given | own)

    for call in ("train", "pool", "exploit", "experiment"):
        own = small | more.get(call, {})
        monkeypatch.setattr(sparring, call, partial(shortened, getattr(sparring, call), own))
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)
    exec("\n".join(blocks), names := {"__name__": "__main__"})
    assert names["table"]["failures"] == []
    assert names["truncated"] and not names["env"].agents
    assert {row["kind"] for row in names["rows"]} == {"update", "test", "validation"}
