"""Rewrites reference/options.md from the commands' own flags: python -m docs.make_reference"""

import argparse
import importlib
from dataclasses import fields
from pathlib import Path

from sparring.learner.cli import COMMANDS
from sparring.learner.cli.flags import (
    Parser,
    add_settings,
    add_trust_flags,
    describe_default,
    format_value,
)
from sparring.learner.config.resolve import read_presets, resolve_for_game
from sparring.protocols.settings import Settings
from sparring.protocols.settings.fields import fields_by_section, flag, setting_info

FILE = Path(__file__).parent / "reference/options.md"
OPENING = """# Options

Every setting and every command's options. `python -m docs.make_reference` writes this page from the
code. [Settings](../settings.md) says how values are written.

A default is what a new run uses, unless one of the [presets](#presets) replaces it. An `auto` one
depends on the game or on other settings, and [Defaults](defaults.md) has the full rules.
`RUN/settings.yaml` records every value. Settings marked ↻ may change on `--resume`."""
PRESETS = """## Presets

Four built-in games have tuned settings in place of the rules that measure a game. A setting that is
not in this table has the default above. [Settings](../settings.md) says how a preset shrinks with
`--steps`, and [Defaults](defaults.md) when it does not apply."""


def reference():
    """Return the text of the page."""
    add_settings(settings := Parser())
    by_name = {action.dest: action for action in settings._actions}
    parts = [OPENING, "## Settings"]
    for title, own in fields_by_section(Settings):
        parts += [f"### {title}", settings_table(own, by_name)]
    parts += [PRESETS, game_presets_table(), baselines_table()]
    parts.append("## Commands")
    for name in COMMANDS:
        parts += command_section(name, by_name)
    add_trust_flags(consent := Parser())
    parts += ["### Stored files", "Every command but `check` takes these. See [trust](trust.md)."]
    return "\n\n".join([*parts, options_table(consent._actions[2:])]) + "\n"


def command_section(name, settings):
    """Return the paragraphs on one command. `settings` are the settings' actions, by name."""
    module = importlib.import_module(f"sparring.learner.cli.{name}")
    module.add_arguments(parser := Parser(prog=f"sparring {name}"))

    def is_setting(action):
        return action.dest in settings and action.default is argparse.SUPPRESS

    own = [action for action in parser._actions[2:] if not is_setting(action)]
    taken = {action.dest for action in parser._actions[2:] if is_setting(action)}
    others = {field.name for field in fields(Settings)} - taken
    text = " ".join(f"{module.__doc__} {parser.epilog or ''}".split())
    if not others:
        text += " It takes every setting."
    elif len(others) < len(taken):
        text += f" It takes every setting but {list_flags(settings, others)}."
    elif taken:
        text += f" Of the settings it takes {list_flags(settings, taken)}."
    return [f"### sparring {name}", text, options_table(own)]


def list_flags(settings, names):
    return ", ".join(f"`{settings[name].option_strings[0]}`" for name in sorted(names))


def settings_table(own, actions):
    rows = []
    for field in own:
        info = setting_info(field)
        option = usage(actions[field.name]) + " ↻" * ("resume" in info.tags.split())
        rows.append([option, info.help, describe_default(field)])
    return table(["Option", "Meaning", "Default"], rows)


def game_presets_table():
    """Return a table of what each game's runs use, for every `auto` or preset setting."""
    presets = read_presets("games")
    runs = [resolve_for_game(None, {"game": game}) for game in presets]
    rows = [
        [f"`{flag(field.name)}`", *(format_value(getattr(run, field.name)) for run in runs)]
        for field in fields(Settings)
        if setting_info(field).auto or any(field.name in preset for preset in presets.values())
    ]
    return table(["Setting", *presets], rows)


def baselines_table():
    rows = [
        [f"`{name}`", ", ".join(f"`{flag(key)}` {format_value(v)}" for key, v in preset.items())]
        for name, preset in read_presets("baselines").items()
    ]
    return table(["`--baseline`", "Sets"], rows)


def options_table(actions):
    rows = [[usage(action), (action.help or "").replace("%%", "%")] for action in actions]
    return table(["Option", "Meaning"], rows)


def usage(action):
    value = "" if action.nargs == 0 else action.metavar or action.dest.upper()
    words = [", ".join(action.option_strings), value, "..." * (action.nargs == "+")]
    return f"`{' '.join(filter(None, words))}`"


def table(header, rows):
    lines = [" | ".join(cell.replace("|", r"\|") for cell in row) for row in [header, *rows]]
    lines = [f"| {line} |" for line in lines]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


if __name__ == "__main__":
    FILE.write_text(reference(), "utf-8")
