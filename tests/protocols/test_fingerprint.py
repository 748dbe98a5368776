"""A fingerprint changes with all that code really loads, and with nothing else."""

import importlib
import sys
from functools import partial
from pathlib import Path

import pytest

from sparring.protocols import fingerprint, import_paths, user_code

BOT = "def bot(observation, p=0.5):\n    return 0\n"
USES_TABLE = "def bot(observation):\n    return table.MOVE\n"


@pytest.fixture(autouse=True)
def _a_project_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path, str(tmp_path)])
    yield
    for name in ("table", "players", "pack", "pack.table", "pack.players"):
        sys.modules.pop(name, None)


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)


def of(text, **arguments):
    with fingerprint.following_edits():
        return fingerprint.of_code(text, arguments)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("code", "file"),
    [
        (f"import table\n{USES_TABLE}", "table.py"),
        (f"from pack import table\n{USES_TABLE}", "pack/table.py"),
        ("from table import *\ndef bot(o):\n    return MOVE\n", "table.py"),
        ("from table import MOVE as M\ndef bot(o):\n    return M\n", "table.py"),
        ("def bot(o):\n    from table import MOVE\n    return MOVE\n", "table.py"),
        (f"import importlib\ntable = importlib.import_module('table')\n{USES_TABLE}", "table.py"),
        ("import table\ndef bot(o):\n    return getattr(table, 'MO' + o)\n", "table.py"),
        ("def bot(o):\n    return open('moves.txt').read()\n", "moves.txt"),
        ("F = Path(__file__).parent / 'data' / 'm.json'\ndef bot(o):\n    F\n", "data/m.json"),
        ("def bot(o, level='easy'):\n    open(f'data/{level}.txt')\n", "data/easy.txt"),
        ("def bot(o):\n    return os.listdir('levels')\n", "levels/first"),
        ("def bot(o):\n    return glob.glob('levels/*.txt')\n", "levels/first.txt"),
    ],
)
def test_it_follows_what_the_code_loads(code, file):
    write({"players.py": code, file: "MOVE = 1\n"})
    before = of("players.py:bot")
    write({file: "MOVE = 22\n"})
    assert of("players.py:bot") != before
    write({file: "MOVE = 1\n"})
    assert of("players.py:bot") == before


def test_it_follows_relative_imports_and_files_in_arguments():
    write({"pack/__init__.py": "", "pack/players.py": f"from . import table\n{USES_TABLE}"})
    seen = set()
    for move, weights in [(1, "a"), (22, "a"), (22, "bb")]:
        write({"pack/table.py": f"MOVE = {move}\n", "w.npz": weights})
        seen.add(of("pack.players:bot(model=w.npz)"))
    assert len(seen) == 3


@pytest.mark.parametrize(
    "other",
    [
        f'"""Bots."""\n# A comment.\n\n\n{BOT}',
        f"import random\n{BOT}class Other:\n    p = random.random()\nALL = [bot, Other]\n",
        f"{BOT}if __name__ == '__main__':\n    print(bot(0))\n",
        "from players import bot\n",
        f"{BOT}alias = bot\nbot2 = 1\n",
    ],
)
def test_the_same_code_in_another_place_is_the_same(other):
    write({"players.py": BOT, "copy/other.py": other})
    assert of("copy/other.py:bot") == of("players.py:bot") == of("players:bot")


def test_arguments_count_by_their_values():
    write({"players.py": BOT})
    assert of("players.py:bot") == of("players.py:bot(p=0.50)") != of("players.py:bot(p=0.6)")
    assert of("players.py:bot(p=0.6)") == of("players.py:bot", p=0.6)


def test_a_statement_with_an_effect_counts():
    write({"a.py": BOT, "b.py": f"{BOT}bot.__defaults__ = (0.9,)\n"})
    assert of("a.py:bot") != of("b.py:bot")


@pytest.mark.parametrize(
    "code",
    [
        "LOG = 'moves.csv'\ndef bot(o, log=None):\n    open(LOG, 'a').write(o)\n",
        "def bot(o, log='moves.csv'):\n    path = Path(log)\n    path.write_text(o)\n",
    ],
)
def test_a_file_that_the_code_writes_does_not_count(code):
    write({"players.py": code, "moves.csv": "1"})
    before = of("players.py:bot"), of("players.py:bot(log=moves.csv)")
    write({"moves.csv": "1, 2"})
    assert (of("players.py:bot"), of("players.py:bot(log=moves.csv)")) == before


def test_the_next_command_runs_the_edited_code():
    write({"players.py": "from table import MOVE\ndef bot(o):\n    return MOVE\n"})
    for move in (1, 2):
        write({"table.py": f"MOVE = {move}\n"})
        with fingerprint.following_edits():
            assert user_code.load("players.py:bot")(None) == move


def test_a_module_of_the_users_keeps_its_fingerprint_until_they_reload_it(caplog):

    write({"table.py": "def bot(o):\n    return 1\n"})
    table = importlib.import_module("table")
    before = of("table:bot")
    write({"table.py": "def bot(o):\n    return 22\n"})
    assert of("table:bot") == before and "importlib.reload" in caplog.text
    importlib.reload(table)
    assert of("table:bot") != before and sys.modules["table"] is table


def test_a_python_object_follows_the_modules_that_it_uses():

    write({"table.py": "def bot(o, p):\n    return 1\n"})
    table, seen = importlib.import_module("table"), set()
    for move in (1, 22):
        write({"table.py": f"def bot(o, p):\n    return {move}\n"})
        seen.add(of(import_paths.name_code(partial(importlib.reload(table).bot, p=[1]))))
    assert len(seen) == 2


def test_a_lists_member_is_the_same_in_any_list():
    code = "class Bot:\n    def __init__(self, p):\n        self.p = p\n"
    code += "ALL = [Bot(p) for p in (1, 2)]\nLAST = ALL[1:]\n"
    write({"players.py": code + "CLOSURES = [lambda o, p=p: p for p in (1, 2)]\n"})
    assert of("players.py:ALL[0]") != of("players.py:ALL[1]") == of("players.py:LAST[0]")
    assert of("players.py:CLOSURES[0]") != of("players.py:CLOSURES[1]")


def test_a_model_counts_by_its_bytes_and_by_how_it_plays():
    write({"a.onnx": "1", "b.onnx": "1"})
    before = of("a.onnx:greedy")
    assert before == of("b.onnx:greedy") != of("b.onnx:sample")
    write({"a.onnx": "22"})
    assert of("a.onnx:greedy") != before


@pytest.mark.parametrize(
    ("line", "counts"),
    [
        ("os.environ['LEVEL']", True),
        ('os.getenv("LEVEL", "easy")', True),
        ("os.environ.setdefault('LEVEL', 'easy'); os.environ['LEVEL']", False),
        ("os.environ.get('HOME')", False),
    ],
)
def test_an_environment_variable_counts_if_it_can_decide_the_play(monkeypatch, line, counts):
    write({"bots.py": f"import os\ndef bot(o):\n    {line}\n"})
    found = set()
    for value in ("one", "two"):
        monkeypatch.setenv("LEVEL", value)
        monkeypatch.setenv("HOME", value)
        found.add(of("bots.py:bot"))
    assert len(found) == 1 + counts
