"""Compares the names of games, and shortens those of opponents for tables."""

import re
from collections import Counter
from collections.abc import Sequence

from sparring.protocols import import_paths

GENERIC_FACTORY = re.compile(r"(make|create|raw|parallel|aec)?_?(env|game)?")
# Matches the path or module of one opponent in a SPEC. A path may hold any character if a suffix
# shows where it ends.
OPPONENT_PATH = re.compile(
    r"(?:^|(?<==))(?![^(]*\)(?:$|[@+ ]))(?:"  # Not within a call's arguments.
    r"/.+?\.(?:py:|ckpt(?:~1)?(?=$|[~@+ ]))"
    r"|[^=:]*?\.(?:py:|ckpt(?:~1)?(?=$|[~@+ ]))"
    r"|[^=:]*/[^=:]*?(?=$|[~@+]|:(?:best|train|test)\b| \(we are )"
    r"|\w+(?:\.\w+)+:"
    r"|<python-[0-9a-f]+>:"
    r")"
)


def canonical_game_name(name: str) -> str:
    """Return a game's name without its folder, family and version, to compare it with another.

    A factory goes by its own name, or by its file's if its own is generic, such as `env`.
    """
    source, factory, _ = import_paths.split(name)
    if not source:
        word = name.rpartition("/")[2]
    elif GENERIC_FACTORY.fullmatch(factory):
        word = re.split(r"[/.]", source.removesuffix(".py"))[-1]
    else:
        word = factory
    return re.sub(r"[-_]v\d+$|[-_]", "", word).lower()


def short_names(names: Sequence[str]) -> list[str]:
    """Return the opponents' names, with only as much of each path as tells it from the others."""
    forms = {path: _abbreviations(path) for name in names for path in OPPONENT_PATH.findall(name)}
    level = dict.fromkeys(forms, 0)  # Which abbreviation of each path is in use.

    def shorten(name: str) -> str:
        return OPPONENT_PATH.sub(lambda match: forms[match[0]][level[match[0]]], name)

    while True:
        short = {name: shorten(name) for name in names}
        counts = Counter(short.values())
        clashing = (name for name in short if counts[short[name]] > 1)
        paths = {path for name in clashing for path in OPPONENT_PATH.findall(name)}
        longer = {path: level[path] + 1 for path in paths if level[path] + 1 < len(forms[path])}
        if not longer:
            return [short[name] for name in names]
        level |= longer


def _abbreviations(path: str) -> list[str]:
    """Return the ways to write a path, from the shortest to the whole."""
    if path.endswith(":"):  # Code is named by the function or class that follows the colon.
        parts = path.split("/")
        return ["", *("/".join(parts[start:]) for start in reversed(range(len(parts))))]
    *folders, last = path.removesuffix("~1").removesuffix(".ckpt").rstrip("/").split("/")
    if folders[1:] and folders[-1] == "checkpoints":  # A run's checkpoint is named by the run.
        runs = ["/".join(folders[start:-1]) for start in reversed(range(len(folders) - 1))]
        return [runs[0], *(f"{run}/{last}" for run in runs), path]
    forms = ["/".join([*folders[n:], last]) for n in reversed(range(len(folders) + 1))]
    return [*forms[last == "best" :], path]  # "best" alone would not say which run's it is.
