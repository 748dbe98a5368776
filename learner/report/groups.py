"""Groups runs that differ only in their seed, and labels each group by what sets it apart."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from sparring.learner.config.names import short_names
from sparring.learner.config.resolve import resolve
from sparring.learner.report.runs import Run, Values
from sparring.protocols.settings.schema import settings_tagged

POOL_SETTINGS = ("opponents", "test_opponents")
POOL_MEMBER = re.compile(r"/seed\d+-stage\d+\.ckpt(~[\d.]+)?")  # what follows the pool's folder
CHECKPOINT = "checkpoint"  # It is treated as a setting, so that RUN and RUN:best are two groups.
CONTENT = "code"  # It numbers the versions of the code, files and weights that settings name.
PRESET_SETTINGS = ("game", "algo", "baseline")  # Each of these implies other settings.
DERIVED_SETTINGS = ("segment_length", "warm_up_steps")  # Planning adapts these to the others.
# A label that would name more than MAX_LABEL_SETTINGS is shortened, and these are kept first.
MAX_LABEL_SETTINGS = 3
LABEL_PRIORITY = (*PRESET_SETTINGS, CHECKPOINT, "history_size", "steps", "encoder", *POOL_SETTINGS)


@dataclass(frozen=True)
class Group:
    """Runs that differ only in their seed. They are drawn as one line."""

    label: str
    index: int  # among the groups that are compared. It decides the colour.
    runs: list[Run]
    differences: Values = field(default_factory=dict)  # its settings where the groups disagree


def group_runs(runs: Sequence[Run]) -> list[Group]:
    """Group the runs of one game, in the order in which each group first appears."""
    members: dict[str, list[Run]] = {}
    first_settings: dict[str, Values] = {}
    for run, values in zip(runs, _with_contents(runs), strict=True):
        key = json.dumps(values, sort_keys=True, default=str)
        members.setdefault(key, []).append(run)
        first_settings.setdefault(key, values)
    settings = list(first_settings.values())
    differing = [name for name, v in settings[0].items() if any(s[name] != v for s in settings)]
    explicit = {name for each in settings for name in _explicit_settings(each)}

    shown = shorten_pools(settings)
    if len({format_settings(each) for each in shown}) < len(shown):
        shown = settings  # Two groups differ only in which members of a pool they met.
    labels = _labels(shown, _distinguishing(shown, [n for n in differing if n in explicit]))
    if len(set(labels)) < len(labels):
        labels = _labels(shown, differing)
    return [
        Group(labels[index], index, group, {name: shown[index][name] for name in differing})
        for index, group in enumerate(members.values())
    ]


def defining_settings(run: Run) -> Values:
    """Return the settings that decide a run's group: all but its seed, machines and the like."""
    incidental = settings_tagged("incidental")
    values = {name: value for name, value in asdict(run.settings).items() if name not in incidental}
    return values | {CHECKPOINT: "best" if run.is_best else "newest"}


def _with_contents(runs: Sequence[Run]) -> list[Values]:
    """Return each run's defining settings, with a CONTENT if equal ones named different code."""
    settings = [defining_settings(run) for run in runs]
    incidental, seen = settings_tagged("incidental"), dict[str, list[object]]()
    numbers = []
    for run, values in zip(runs, settings, strict=True):
        inputs = {name: value for name, value in run.inputs.items() if name not in incidental}
        known = seen.setdefault(json.dumps(values, sort_keys=True, default=str), [])
        known += [inputs] if inputs and inputs not in known else []
        numbers.append(known.index(inputs) + 1 if inputs else 1)
    if max(numbers) == 1:
        return settings
    return [values | {CONTENT: n} for values, n in zip(settings, numbers, strict=True)]


def shorten_pools(all_settings: Sequence[Values]) -> list[Values]:
    """Give opponents their short names, and replace a pool's members by the pool's folder."""
    all_pools = [
        {
            name: dict.fromkeys(POOL_MEMBER.sub("", spec) for spec in settings[name])
            for name in POOL_SETTINGS
            if name in settings
        }
        for settings in all_settings
    ]
    specs = [spec for pools in all_pools for pool in pools.values() for spec in pool]
    short = dict(zip(specs, short_names(specs), strict=True))
    return [
        settings | {name: [short[spec] for spec in pool] for name, pool in pools.items()}
        for settings, pools in zip(all_settings, all_pools, strict=True)
    ]


def format_settings(settings: Mapping[str, Any]) -> str:
    """Return text such as `lag=0, steps=2M`."""
    return ", ".join(f"{name}={format_value(value)}" for name, value in settings.items())


def format_value(value: Any) -> str:
    """Return a setting's value as one would type it."""
    if isinstance(value, Mapping):
        return f"({format_settings(value)})"
    if isinstance(value, list | tuple):
        return " ".join(map(format_value, value)) or "none"
    if value is None or isinstance(value, bool):
        return str(value).lower()
    for size, suffix in ((10**6, "M"), (10**3, "k")):
        if isinstance(value, int) and value and value % size == 0:
            return f"{value // size}{suffix}"
    return str(value)


def _explicit_settings(settings: Values) -> set[str]:
    """Return the names that the user must have set, as no preset implies their values.

    With these, a label says `baseline=liam` and omits all that follows from it.
    """
    implied = asdict(resolve(None, {name: settings[name] for name in PRESET_SETTINGS}))
    implied[CHECKPOINT] = "newest"
    changed = {name for name, value in settings.items() if value != implied.get(name)}
    return changed.union(PRESET_SETTINGS).difference(DERIVED_SETTINGS)


def _distinguishing(all_settings: Sequence[Values], names: Sequence[str]) -> Sequence[str]:
    """Return `names` if they are few, and otherwise just enough to tell the groups apart."""
    if len(names) <= MAX_LABEL_SETTINGS:
        return names

    def count_labels(names: Sequence[str]) -> int:
        return len({format_settings({n: each[n] for n in names}) for each in all_settings})

    kept: list[str] = []
    for name in dict.fromkeys([*(name for name in LABEL_PRIORITY if name in names), *names]):
        if count_labels([*kept, name]) > count_labels(kept):
            kept.append(name)
    return kept


def _labels(all_settings: Sequence[Values], names: Sequence[str]) -> list[str]:
    """Return each group's label, made of its values of `names`. An unset preset is omitted."""
    if len(all_settings) == 1:
        return [all_settings[0]["baseline"] or "agent"]
    labels = []
    for each in all_settings:
        shown = {n: each[n] for n in names if each[n] is not None or n not in PRESET_SETTINGS}
        labels.append(format_settings(shown) or "default")
    return labels
