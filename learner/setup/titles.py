"""Names: when two mean the same game, and short ones for opponents."""

import re
from collections import Counter
from collections.abc import Sequence

from protocols import imports

PLAIN_FACTORY = re.compile(r"(make|create|raw|parallel|aec)?_?(env|game)?")
# The place of one opponent in a SPEC. Folders may hold any sign, if a suffix tells where they end.
PLACE = re.compile(
    r"(?:^|(?<==))(?![^(]*\)(?:$|[@+ ]))(?:"  # not among a call's arguments
    r"/.+?\.(?:py:|ckpt(?:~1)?(?=$|[~@+ ]))"
    r"|[^=:]*?\.(?:py:|ckpt(?:~1)?(?=$|[~@+ ]))"
    r"|[^=:]*/[^=:]*?(?=$|[~@+]|:(?:best|train|test)\b| \(we are )"
    r"|\w+(?:\.\w+)+:"
    r"|<python-[0-9a-f]+>:"
    r")"
)


def title(name: str) -> str:
    """What is left of a game's name without its folder, family and version.

    A factory goes by its own name, unless that is as plain as `env`: then it goes by its file's.
    """
    source, factory, _ = imports.split(name)
    if not source:
        word = name.rpartition("/")[2]
    elif PLAIN_FACTORY.fullmatch(factory):
        word = re.split(r"[/.]", source.removesuffix(".py"))[-1]
    else:
        word = factory
    return re.sub(r"[-_]v\d+$|[-_]", "", word).lower()


def short_names(names: Sequence[str]) -> list[str]:
    """Opponents' names, with only as much of each path as tells it from the others."""
    places = {place: _forms(place) for name in names for place in PLACE.findall(name)}
    depth = dict.fromkeys(places, 0)

    def shortened(name: str) -> str:
        return PLACE.sub(lambda found: places[found[0]][depth[found[0]]], name)

    while True:
        short = {name: shortened(name) for name in names}
        counts = Counter(short.values())
        clashing = (name for name in short if counts[short[name]] > 1)
        vague = {p for name in clashing for p in PLACE.findall(name) if places[p][depth[p] + 1 :]}
        if not vague:
            return [short[name] for name in names]
        depth |= {place: depth[place] + 1 for place in vague}


def _forms(place: str) -> list[str]:
    """From the shortest to the whole."""
    if place.endswith(":"):  # Code goes by its own name, which follows.
        parts = place.split("/")
        return ["", *("/".join(parts[start:]) for start in reversed(range(len(parts))))]
    *folders, last = place.removesuffix("~1").removesuffix(".ckpt").rstrip("/").split("/")
    if folders[1:] and folders[-1] == "checkpoints":  # It goes by its run.
        runs = ["/".join(folders[start:-1]) for start in reversed(range(len(folders) - 1))]
        return [runs[0], *(f"{run}/{last}" for run in runs), place]
    forms = ["/".join([*folders[n:], last]) for n in reversed(range(len(folders) + 1))]
    return [*forms[last == "best" :], place]  # Every run has a best.
