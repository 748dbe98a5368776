"""The steps themselves. tests/released tries them on the files that the releases wrote."""

import hashlib
from dataclasses import asdict
from pathlib import Path
from pkgutil import resolve_name

import msgspec
import pytest

import sparring
from sparring.protocols import migrations
from sparring.protocols.migrations import MOVED_CODE, SETTINGS, Format, NewerFormat
from sparring.protocols.registries import ENCODERS
from sparring.protocols.settings import Settings
from tests.released.using import STORED, settings_of
from tests.support import TINY_KUHN, train


def test_a_file_goes_through_each_step_after_its_version():
    words = Format([lambda data: data | {"second": 2}, lambda data: data | {"third": 3}])
    assert [list(words.migrate({}, version, "f")) for version in (1, "2", 3)] == [
        ["second", "third"],
        ["third"],
        [],
    ]
    with pytest.raises(NewerFormat, match="f has format version 4"):
        words.migrate({}, 4, "f")
    for version in (0, -1, 1.5, "one", None):
        with pytest.raises(sparring.InputError, match="f is damaged"):
            words.migrate({}, version, "f")


@pytest.mark.parametrize("release", ["f8dd204", "dd7dff6"])
def test_migrated_settings_state_every_setting(release):
    """A new setting needs a step that says what older runs did, or they would get its default."""
    stored = settings_of(STORED / release / "mean")
    migrated = SETTINGS.migrate(stored, stored.pop("format_version"), release)
    assert migrated.keys() == asdict(Settings()).keys()
    assert migrated.items() >= {"encoder": "mean", "game": "kuhn"}.items()


def test_all_moved_code_is_where_the_table_says():
    for new in MOVED_CODE.values():
        assert new in ENCODERS or callable(resolve_name(new.partition("(")[0]))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("envs.as_pettingzoo:pettingzoo_env(name='kuhn')", "sparring:make_env(name='kuhn')"),
        (
            "envs.as_pettingzoo:parallel_env(name='kitchen')",
            "sparring:make_env(api='parallel',name='kitchen')",
        ),
        ("envs.game:Mine", "envs.game:Mine"),
        ("envs.overcooked.game:make(size=2)", "envs.overcooked.game:make(size=2)"),
    ],
)
def test_only_our_own_code_gets_a_new_path(old, new):
    assert SETTINGS.migrate({"game": old}, 1, "f")["game"] == new
    assert SETTINGS.migrate({"game": old}, 2, "f")["game"] == old


def test_a_users_module_with_the_name_of_ours_stays_theirs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    game = {"game": "envs.overcooked.game:Overcooked"}
    assert SETTINGS.migrate(game, 1, "f")["game"].startswith("sparring.")
    Path("envs/overcooked").mkdir(parents=True)
    Path("envs/overcooked/game.py").touch()
    assert SETTINGS.migrate(game, 1, "f")["game"] == game["game"]


def test_a_run_of_a_newer_release_is_refused_by_name_and_left_untouched(tmp_path):
    train(tmp_path, **TINY_KUHN, steps=1, evaluators=0)
    newest = max((tmp_path / "checkpoints").iterdir())
    magic, version, *rest = msgspec.msgpack.decode(newest.read_bytes()[:-32])
    assert version == migrations.CHECKPOINT.version
    content = msgspec.msgpack.encode([magic, version + 1, *rest])
    newest.write_bytes(content + hashlib.sha256(content).digest())
    (settings := tmp_path / "settings.yaml").write_text("format_version: 99\nunheard_of: 1")
    before = {file: file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()}
    for call in (sparring.test, sparring.load_agent, lambda run: sparring.train(resume=run)):
        with pytest.raises(NewerFormat, match=newest.name):
            call(tmp_path)
    with pytest.raises(NewerFormat, match=r"settings\.yaml"):
        sparring.train(settings, out=tmp_path / "again")
    assert {file: file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()} == before
