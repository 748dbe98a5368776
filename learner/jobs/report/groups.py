"""Groups runs that differ only in their seed, and names each group by what sets it apart."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from learner.jobs.report.runs import Record, Run
from learner.setup.resolve import resolve
from learner.setup.titles import short_names
from protocols.settings.schema import marked

POOLS = ("opponents", "test_opponents")
MEMBER = re.compile(r"/seed\d+-stage\d+\.ckpt(~[\d.]+)?")
CHECKPOINT = "checkpoint"  # counts as a setting, so that RUN and RUN:best are two groups
PRESETS = ("game", "algo", "baseline")
LEADING = (*PRESETS, CHECKPOINT, "history_size", "steps", "encoder", *POOLS)
MOST_NAMES = 3
WORKED_OUT = ("segment_length", "warm_up_steps")  # The plan changes these to suit the rest.


@dataclass(frozen=True)
class Group:
    label: str
    number: int  # its place among the game's groups, which decides its colour
    runs: list[Run]
    differences: Record  # its values of the settings on which the groups disagree


def group_runs(runs: Sequence[Run]) -> list[Group]:
    """Of runs of one game, in the order in which each group first appears."""
    members: dict[str, list[Run]] = {}
    for run in runs:
        members.setdefault(json.dumps(essential(run), sort_keys=True, default=str), []).append(run)
    settings = [essential(group[0]) for group in members.values()]
    differing = [
        name for name in settings[0] if any(s[name] != settings[0][name] for s in settings)
    ]
    chosen = {name for each in settings for name in _chosen(each)}
    brief = with_short_pools(settings)
    if len({describe(each) for each in brief}) < len(brief):  # They differ within a pool.
        brief = settings
    labels = _labels(brief, _enough(brief, [name for name in differing if name in chosen]))
    if len(set(labels)) < len(labels):
        labels = _labels(brief, differing)
    return [
        Group(label, number, group, {name: each[name] for name in differing})
        for number, (label, group, each) in enumerate(
            zip(labels, members.values(), brief, strict=True)
        )
    ]


def with_short_pools(records: Sequence[Record]) -> list[Record]:
    """Opponents go by their short names, and a pool's members by its folder's."""
    pools = [
        {
            name: dict.fromkeys(MEMBER.sub("", spec) for spec in each[name])
            for name in POOLS
            if name in each
        }
        for each in records
    ]
    specs = [spec for each in pools for pool in each.values() for spec in pool]
    short = dict(zip(specs, short_names(specs), strict=True))
    return [
        record | {name: [short[spec] for spec in pool] for name, pool in each.items()}
        for record, each in zip(records, pools, strict=True)
    ]


def describe(settings: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={show(value)}" for name, value in settings.items())


def show(value: Any) -> str:
    """A setting's value as one would type it."""
    if isinstance(value, Mapping):
        return f"({describe(value)})"
    if isinstance(value, list | tuple):
        return " ".join(map(show, value)) or "none"
    if value is None or isinstance(value, bool):
        return str(value).lower()
    for size, suffix in ((10**6, "M"), (10**3, "k")):
        if isinstance(value, int) and value and value % size == 0:
            return f"{value // size}{suffix}"
    return str(value)


def essential(run: Run) -> Record:
    incidental = marked("incidental")
    own = {name: value for name, value in asdict(run.settings).items() if name not in incidental}
    return own | {CHECKPOINT: "best" if run.best else "newest"}


def _chosen(settings: Record) -> Iterable[str]:
    """What the user must have named: `baseline=liam` says enough without all that it implies."""
    implied = asdict(resolve(None, {name: settings[name] for name in PRESETS}))
    implied[CHECKPOINT] = "newest"
    named = {name for name, value in settings.items() if value != implied[name]}
    return named.union(PRESETS).difference(WORKED_OUT)


def _enough(settings: Sequence[Record], names: Sequence[str]) -> Sequence[str]:
    """Of many, only those that tell groups apart: a game's defaults follow from a few choices."""
    if len(names) <= MOST_NAMES:
        return names

    def kinds(names: Sequence[str]) -> int:
        return len({describe({name: each[name] for name in names}) for each in settings})

    kept: list[str] = []
    for name in dict.fromkeys([*(name for name in LEADING if name in names), *names]):
        kept += [name] * (kinds([*kept, name]) > kinds(kept))
    return kept


def _labels(settings: Sequence[Record], names: Sequence[str]) -> list[str]:
    if len(settings) == 1:
        return [settings[0]["baseline"] or "agent"]
    shown = ({n: s[n] for n in names if s[n] is not None or n not in PRESETS} for s in settings)
    return [describe(each) or "default" for each in shown]
