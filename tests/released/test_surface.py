"""A program that was written against a release keeps working."""

import re
import subprocess
import sys
from contextlib import chdir
from importlib.metadata import entry_points
from pathlib import Path
from pkgutil import resolve_name

import pytest

import sparring
from sparring.learner.main import sparring as main
from sparring.protocols.settings.fields import flag
from sparring.protocols.settings.values import REMOVED_SETTINGS
from tests.released.surface import PARTS, SMALL
from tests.released.using import output, read_json, settings_of

CHANGELOG = (Path(__file__).parents[2] / "CHANGELOG.md").read_text()
# The table of old Python names, each with its new one.
RENAMED = dict(re.findall(r"^\| `([\w.]+)` \| `([\w.]+)", CHANGELOG, re.M))
REMOVED = {flag(x) for x in REMOVED_SETTINGS if f"{flag(x).replace('=', ' ')}`" in CHANGELOG}
REMOVED |= {name for name in REMOVED_SETTINGS if flag(name) in REMOVED}


def todays_name(key):
    """A key of the Python interface is module:name, by which its release had it."""
    module, colon, name = key.partition(":")
    first, dot, method = name.partition(".")
    if module in RENAMED:
        return f"{RENAMED[module]}:{name}"
    if colon and (new := RENAMED.get(f"{module}.{first}")):
        return ":".join(new.rsplit(".", 1)) + dot + method
    return f"sparring.{key}" if module == "learner.main" else key


@pytest.fixture(scope="module", params=PARTS)
def today(request, tmp_path_factory):
    with chdir(tmp_path_factory.mktemp("surface")):
        return request.param, PARTS[request.param]()


def test_each_new_name_in_the_changelog_is_public():
    assert len(RENAMED) > 25
    for new in RENAMED.values():
        assert new.split(".")[1] in sparring.__all__ and resolve_name(new)


@pytest.mark.slow
def test_every_released_name_is_still_there(release, today):
    part, names_today = today
    released = read_json(release / "surface.json")[part]
    lost = {
        key: sorted(set(names) - names_today.get(todays_name(key), set()) - REMOVED)
        for key, names in released.items()
    }
    assert released and not {key: names for key, names in lost.items() if names}


def test_aliases_and_the_forms_of_values_keep_their_meaning():
    Path("given.yaml").write_text("gamma: 0.5\nlambda: 25e-2\npolicy_cls_reward_type: entropy\n")
    output(
        f"train given.yaml --out run {SMALL} --game kuhn --history_size=2 --lr 1e-3 "
        "--time-limit 1k --opponent-timeout none --policy-cls-reward-mode diff --bonus-steps 2M "
        "--policy player_0=mine --game-arg train_pool_size=3 --no-normalise-advantages "
        "--opponents kuhn:0.25,0.67@2 random player_1=self~0.5"
    )
    meant = {
        "discount": 0.5,
        "trace_decay": 0.25,
        "bonus_type": "entropy",
        "history_size": 2,
        "learning_rate": 0.001,
        "time_limit_s": 1000,
        "opponent_timeout_s": None,
        "bonus_mode": "diff",
        "bonus_steps": 2_000_000,
        "policies": {"player_0": "mine"},
        "game_args": {"train_pool_size": 3},
        "normalise_advantages": False,
        "opponents": ["kuhn:0.25,0.67@2", "random", "player_1=self~0.5"],
    }
    stored = settings_of("run")
    assert {key: stored[key] for key in meant} == meant


def test_wrong_input_from_python_is_a_value_error():
    with pytest.raises(ValueError, match="discount"):
        sparring.train(discount=2)


def test_warnings_go_to_the_logger_named_sparring(expected, caplog):
    sparring.test("mean", opponents="kuhn:train", test_pass=1)
    assert ("sparring", "WARNING") in [(entry.name, entry.levelname) for entry in caplog.records]


def test_both_entry_points_are_there():
    assert entry_points(group="console_scripts")["sparring"].load() is main
    line = [sys.executable, "-m", "learner.main", "--help"]
    done = subprocess.run(line, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0 and "--resume" in done.stdout
