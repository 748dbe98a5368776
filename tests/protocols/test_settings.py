"""How values and settings files are read."""

import json
import math

import pytest

from sparring.protocols import codec
from sparring.protocols.checkpoint import Checkpoint
from sparring.protocols.errors import InputError
from sparring.protocols.messages import Weights
from sparring.protocols.settings import Settings
from sparring.protocols.settings.files import for_json, read_settings, settings_text
from sparring.protocols.settings.values import convert
from sparring.protocols.specs import GameSpec

TEXT = "game: kitchen\nsteps: 5e6\nlearning-rate: 3e-4\nhidden: [32, 16]\n"
MEANING = {"game": "kitchen", "steps": 5_000_000, "learning_rate": 3e-4, "hidden": (32, 16)}


def read(tmp_path, content, name="my settings.yaml"):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_settings(tmp_path / name)


@pytest.mark.parametrize("text", ["5e6", "5_000_000", "5M", "5000k", "5,000,000", "5.0e+6", 5e6])
def test_numbers_as_people_write_them(text):
    assert convert(Settings, {"steps": text}) == {"steps": 5_000_000}


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"steps": "1.5"}, "whole number"),
        ({"steps": "-3"}, "--steps must be at least 1"),
        ({"steps": True}, "a number"),
        ({"discount": "0,9"}, "a number"),
        ({"discount": "nan"}, "a number"),
        ({"learning_rate": "-.inf"}, "--learning-rate must be"),
        ({"learning_rate": "1e999"}, "finite"),
        ({"encoder": "lstm"}, "one of recall, mean, gru"),
        ({"greedy": "maybe"}, "true or false"),
        ({"game_args": ["size"]}, "KEY=VALUE"),
        ({"shards": "auto"}, "--shards is auto unless you set it"),
        ({"stesp": 1}, "Did you mean steps"),
        ({"lr": 1, "learning-rate": 2}, "set twice"),
    ],
)
def test_bad_values_name_the_setting_and_the_cause(given, message):
    with pytest.raises(InputError, match=message):
        convert(Settings, given)


@pytest.mark.parametrize(
    "content",
    [TEXT, TEXT.encode("utf-8-sig"), TEXT.encode("utf-16"), TEXT.replace("\n", "\r\n")],
)
def test_files_as_editors_save_them(tmp_path, content):
    assert read(tmp_path, content) == MEANING


def test_toml(tmp_path):
    text = 'game = "kitchen"\nsteps = "5M"\nlearning-rate = 3e-4\nhidden = [32, 16]\n'
    assert read(tmp_path, text, "a.toml") == MEANING


def test_game_arguments_become_what_they_look_like_unless_quoted(tmp_path):
    found = read(tmp_path, "game_args: {a: 3, b: 1e-3, c: false, d: 8x8, e: '3', f: [1, none]}")
    assert found["game_args"] == {
        "a": 3,
        "b": 1e-3,
        "c": False,
        "d": "8x8",
        "e": "3",
        "f": [1, None],
    }
    flags = convert(Settings, {"game_arg": ["a=3", "f=[1, 2]", "e='3'", "g=a: b", "h=x#y"]})
    assert flags["game_args"] == {"a": 3, "f": [1, 2], "e": "3", "g": "a: b", "h": "x#y"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("seed: 1\nseed: 2", "set twice, again on line 2"),
        ("seed: [1", "not valid YAML"),
        ("- seed", "key: value"),
        ("format_version: 3", "Upgrade"),
        ("seed: " + "[" * 5000, "nest 16 deep"),
        ("game_args: &a {a: *a}", "nest 16 deep"),
        ("#" * 2**21, "1,048,576 bytes"),
    ],
    ids=range(7),
)
def test_bad_files_are_refused(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)


def test_written_settings_read_back_the_same(tmp_path):
    odd = {"a": "5", "b": "none", "c": "1e3", "d": "yes", "e": 1e-7, "f": [None, "é\tx"]}
    settings = Settings(game_args=odd, bonus_weight=math.inf, encoder="none")
    assert Settings(**read(tmp_path, settings_text(settings))) == settings


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("5m", 300), ("5 min", 300), ("1.5h", 5400), ("2d", 172_800), ("500ms", 0.5), ("1k", 1000)],
)
def test_times_take_units(text, seconds):
    for name in ("time_limit_s", "deadline_s", "opponent_timeout_s"):
        assert convert(Settings, {name: text}) == {name: seconds}
    assert convert(Settings, {"steps": "5m"}) == {"steps": 5_000_000}


def test_a_comma_in_a_list_is_never_taken_for_thousands(tmp_path):
    for text in ("1,024", "64 2,048", "8,192", "1 024"):
        with pytest.raises(InputError, match="comma for thousands"):
            convert(Settings, {"hidden": [text]})
    for text in ("hidden: [1,024]", "opponent_switch_schedule: 2,000"):
        with pytest.raises(InputError, match="comma for thousands"):
            read(tmp_path, text)
    assert convert(Settings, {"hidden": "64,64 128,128"})["hidden"] == (64, 64, 128, 128)
    assert read(tmp_path, "opponent_switch_schedule: 5,100")["opponent_switch_schedule"] == (5, 100)


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        ("{x: .inf, y: -.Inf, z: '.inf'}", {"x": math.inf, "y": -math.inf, "z": ".inf"}),
        ("{pay: {1: 5, '2': 6, 0.5: 7, on: 8}}", {"pay": {1: 5, "2": 6, 0.5: 7, "on": 8}}),
        ("{v: !!str 3, w: !!float 3, x: !!int '3'}", {"v": "3", "w": 3.0, "x": 3}),
        (
            "{a: &a {x: 1, y: 1}, b: {y: 2, <<: [*a, {x: 3}]}, c: {'<<': 1}}",
            {"a": {"x": 1, "y": 1}, "b": {"x": 1, "y": 2}, "c": {"<<": 1}},
        ),
    ],
)
def test_yaml_means_what_its_writer_meant_wherever_it_is_stored(tmp_path, text, meaning):
    found = read(tmp_path, f"game_args: {text}")["game_args"]
    stored = read(tmp_path, settings_text(Settings(game_args=found)))["game_args"]
    sent = codec.encode(Checkpoint({"game_args": found}, Weights(0, GameSpec("", ()), {}, {}, {})))
    recorded = {"game_args": json.loads(json.dumps(for_json(found), allow_nan=False))}
    saved = [convert(Settings, s) for s in (codec.decode(sent, Checkpoint).settings, recorded)]
    for each in (found, stored, *(settings["game_args"] for settings in saved)):
        assert repr(each) == repr(meaning)  # 3 equals 3.0, so the types are compared too.


def test_a_merge_key_works_at_the_top_too(tmp_path):
    assert read(tmp_path, "<<: {seed: 2, steps: 5}\nseed: 3") == {"seed": 3, "steps": 5}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("game: !include other.yaml", "The tag !include on line 1"),
        ("seed: !!int three", "'three' on line 1 is no !!int"),
        ("game_args: {<<: 3}", "merge key"),
        ("game_args: {a: {[1, 2]: 3}}", "must be text or a number"),
        ("game_args: {a: {1: 1, 01: 2}}", "each key once"),
    ],
)
def test_yaml_that_would_be_misread_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


@pytest.mark.parametrize("name", ["a.yaml", "a.toml"])
def test_a_file_that_sets_nothing_says_so(tmp_path, caplog, name):
    assert read(tmp_path, "# steps: 5\n", name) == {}
    assert caplog.messages == [f"Warning: {tmp_path / name} sets nothing."]
