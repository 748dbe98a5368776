"""The help and the reference, and the refusal of removed flags."""

import re
from dataclasses import fields
from importlib.metadata import version

import pytest

import sparring
from docs.make_reference import FILE, reference
from sparring.learner.cli import COMMANDS, run_command
from sparring.protocols.settings import Settings
from sparring.protocols.settings.fields import flag, setting_info
from sparring.protocols.settings.files import read_settings
from sparring.protocols.settings.values import REMOVED_SETTINGS, convert
from tests.support import CONSTANTS, command

RUNS = {
    "one seat": {"game": "FrozenLake-v1"},
    "history": {"game": "tests.games:Guess", "opponents": CONSTANTS, "history_size": 3},
    "team": {"game": "mpe/simple_spread-v4"},
    "rivals": {"game": "kuhn", "seat": ["player_0", "player_1"], "history_size": 1},
    "self-play": {"game": "tests.games:Guess", "opponents": "self", "algo": "ppo"},
    "q-learning": {"game": "FrozenLake-v1", "algo": "apex"},
    "kuhn": {"game": "kuhn"},
    "roshambo": {"game": "roshambo"},
}
SHORT = {"steps": 1, "evaluators": 0, "actors": 0, "metrics_port": 0}
SHRINK_WITH_STEPS = {"games_per_shard", "minibatches", "warm_up_steps", "bonus_steps"}


def shown(capfd, *words):
    with pytest.raises(SystemExit) as end:
        run_command(list(words))
    assert end.value.code == 0
    return capfd.readouterr().out


@pytest.mark.parametrize("command", COMMANDS)
def test_help_fits_on_two_screens(command, capfd, monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    brief, whole = shown(capfd, command, "--help"), shown(capfd, command, "--help-all")
    assert len(brief.splitlines()) <= 70
    flags = [set(re.findall(r"(?m)^  (--[\w-]+)", text)) for text in (brief, whole)]
    more = re.search(r"has (\d+) more settings", " ".join(brief.split()))
    assert len(flags[1] - flags[0]) == (int(more[1]) if more else 0)


def test_the_long_help_and_the_reference_have_every_setting(capfd):
    for text in (shown(capfd, "train", "--help-all"), reference()):
        assert set(re.findall(r"--[\w-]+", text)) >= set(map(flag, Settings.__dataclass_fields__))


def test_the_reference_is_current():
    assert FILE.read_text("utf-8") == reference(), "Run: python -m docs.make_reference"


def test_the_version(capfd):
    assert command(capfd, "--version") == (0, f"sparring {version('sparring')}\n", "")


def defaults_in_help(text):
    entries = re.findall(
        r"(?m)^  (--[\w-]+).*?(?:\n {6,}.*?)?(?: \(default: (.*)\))?$(?!\n {6})", text
    )
    return dict(entries)


def defaults_in_reference(text):
    settings = text.partition("## Presets")[0]
    return dict(re.findall(r"(?m)^\| `(--[\w-]+).* \| (.*) \|$", settings))


def preset_in_reference(text, game):
    table = re.search(r"(?m)^\| Setting \|(.+\n)+", text)[0].splitlines()
    header, _, *rows = ([cell.strip(" `") for cell in line.split("|")] for line in table)
    return {row[1]: row[header.index(game)] for row in rows}


def default_for(text, algo):
    """Pick the algorithm's own from a text such as `1; 0 with --algo ppo, a2c`."""
    usual, *others = re.split(r"; (?=\S+ with --algo )", text)
    for value, _, algorithms in (other.partition(" with --algo ") for other in others):
        if algo in algorithms.split(", "):
            return value
    return usual


def test_the_help_and_the_reference_state_the_same_defaults(capfd, monkeypatch):
    monkeypatch.setenv("COLUMNS", "1000")
    in_help = defaults_in_help(shown(capfd, "train", "--help-all"))
    in_reference = defaults_in_reference(FILE.read_text("utf-8"))
    assert len(in_reference) == len(fields(Settings))
    assert in_reference == {name: in_help[name] for name in in_reference}
    assert in_help["--optimiser"] == "half-soap"


@pytest.mark.slow
@pytest.mark.parametrize("kind", RUNS)
def test_a_real_run_uses_the_stated_defaults(kind, tmp_path):
    named = RUNS[kind] | SHORT | {"out": tmp_path}
    sparring.train(**named)
    used, page = read_settings(tmp_path / "settings.yaml"), FILE.read_text("utf-8")
    has_preset = kind == named["game"]
    stated = defaults_in_reference(page) | (preset_in_reference(page, kind) if has_preset else {})
    compared = set()
    for field in fields(Settings):
        name, text = field.name, default_for(stated[flag(field.name)], named.get("algo"))
        if name in named or text.startswith("auto: ") or (has_preset and name in SHRINK_WITH_STEPS):
            continue
        if text in ("", "none", setting_info(field).unset):
            assert used[name] in (None, (), {}, "none"), name
        else:
            assert used[name] == convert(Settings, {name: text})[name], name
        compared.add(name)
    assert compared >= {"optimiser", "learning_rate", "lag", "hidden", "clip_ratio"}


def test_a_removed_flag_is_refused_with_its_upgrade_step(capfd, monkeypatch, tmp_path):
    monkeypatch.setitem(REMOVED_SETTINGS, "old_rate", "Use --learning-rate.")
    monkeypatch.setitem(REMOVED_SETTINGS, "encoder=old-lstm", "Use --encoder gru.")
    (file := tmp_path / "a.yaml").write_text("old-rate: 1")
    step = "--old-rate has been removed. Use --learning-rate."
    for words in (["--old-rate", 1], ["--old_rate=1"], ["--no-old-rate"], [file]):
        status, _, error = command(capfd, "train", *words)
        assert status == 2 and step in error
    with pytest.raises(sparring.InputError, match=step):
        sparring.train(old_rate=1)
    _, _, error = command(capfd, "train", "--encoder", "old_lstm")
    assert "--encoder old-lstm has been removed. Use --encoder gru." in error
    assert convert(Settings, {"encoder": "gru"}) == {"encoder": "gru"}
