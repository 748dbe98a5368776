"""Rewrites reference.md from the commands' own flags: python -m docs.make_reference"""

import argparse
import importlib
from dataclasses import fields
from pathlib import Path

from learner.cli import COMMANDS
from learner.cli.flags import Parser, add_consent, add_settings
from protocols.settings import Settings
from protocols.settings.fields import about, groups

FILE = Path(__file__).with_name("reference.md")
OPENING = """# Reference

Every setting and every command's options. `python -m docs.make_reference` writes this page from the
code. [Settings](settings.md) says how values are written.

A value in brackets is the plain default. A new run [fits many of them](defaults.md) to its game,
and a built-in game brings its own. Those marked ↻ may change on `--resume`."""


def reference():
    add_settings(settings := Parser())
    by_name = {action.dest: action for action in settings._actions}
    parts = [OPENING, "## Settings"]
    for title, own in groups(Settings):
        marks = (" ↻" * ("resume" in about(field).marks.split()) for field in own)
        parts += [f"### {title}", table([by_name[field.name] for field in own], marks)]
    parts.append("## Commands")
    for name in COMMANDS:
        parts += command(name, by_name)
    add_consent(consent := Parser())
    parts += ["### Stored files", "Every command but `check` takes these. See [trust](trust.md)."]
    return "\n\n".join([*parts, table(consent._actions[2:])]) + "\n"


def command(name, settings):
    module = importlib.import_module(f"learner.cli.{name}")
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
        text += f" It takes every setting but {listed(settings, others)}."
    elif taken:
        text += f" Of the settings it takes {listed(settings, taken)}."
    return [f"### sparring {name}", text, table(own)]


def listed(settings, names):
    return ", ".join(f"`{settings[name].option_strings[0]}`" for name in sorted(names))


def table(actions, marks=None):
    lines = ["| Option | Meaning |", "|---|---|"]
    for action, mark in zip(actions, marks or [""] * len(actions), strict=True):
        value = "" if action.nargs == 0 else action.metavar or action.dest.upper()
        words = [", ".join(action.option_strings), value, "..." * (action.nargs == "+")]
        cells = f"`{' '.join(filter(None, words))}`{mark}", (action.help or "").replace("%%", "%")
        lines.append("| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |")
    return "\n".join(lines)


if __name__ == "__main__":
    FILE.write_text(reference(), "utf-8")
