import re
from importlib.metadata import version

import pytest

from docs.make_reference import FILE, reference
from learner.cli import COMMANDS, run_command
from protocols.settings import Settings
from protocols.settings.fields import flag
from tests.support import sparring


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
    assert sparring(capfd, "--version") == (0, f"sparring {version('sparring')}\n", "")
