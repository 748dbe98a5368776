"""How a setting is declared."""

import copy
import dataclasses
import math
from collections.abc import Callable, Collection, Iterator
from typing import Any, TypeVar, dataclass_transform

T = TypeVar("T")

# Where a setting counts, besides in training.
MARKS = {
    *("test", "check", "watch", "record", "clone"),  # That command takes it.
    "resume",  # It may change when a run is resumed.
    "adversary",  # An adversary inherits it from the run that it exploits.
    "decided",  # It follows from that run, and cannot be given.
    "incidental",  # Runs that differ in it alone are one group in a report.
}


@dataclasses.dataclass(frozen=True)
class About:
    help: str
    marks: str  # some of the MARKS
    low: float = -math.inf
    high: float = math.inf
    above: float | None = None  # a lower bound that is itself refused
    infinite: bool = False  # whether `inf` has a meaning
    choices: Collection[str] = ()  # a registry's names
    pluggable: bool = False  # names the user's own class, as file.py:name or module:name
    code: bool = False  # may be a function or class from Python, as all that is pluggable may
    alias: str | None = None  # a second name, such as the singular of a repeated flag
    # Every setting that is newer than the first release says what a file without it meant.
    released: object = ...


def setting(default: Any, help: str, marks: str = "", **about: Any) -> Any:
    metadata = {"about": About(help, marks, **about)}
    if isinstance(default, dict):
        return dataclasses.field(default_factory=lambda: copy.copy(default), metadata=metadata)
    return dataclasses.field(default=default, metadata=metadata)


@dataclass_transform(kw_only_default=True, frozen_default=True)
def section(marks: str = "") -> Callable[[type[T]], type[T]]:
    """Declares a frozen group of settings. `marks` are those of all its own."""

    def declare(group: type[T]) -> type[T]:
        for field in vars(group).values():
            if isinstance(field, dataclasses.Field):
                marked = dataclasses.replace(about(field), marks=f"{about(field).marks} {marks}")
                assert MARKS.issuperset(marked.marks.split()), marked.marks
                field.metadata = {"about": marked}  # type: ignore[assignment]
        return dataclasses.dataclass(frozen=True, kw_only=True)(group)

    return declare


def about(field: dataclasses.Field[Any]) -> About:
    found: About = field.metadata["about"]
    return found


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def part(group: type[T], settings: object) -> T:
    """One section's share of the settings."""
    return group(**{name: getattr(settings, name) for name in group.__dataclass_fields__})  # type: ignore[attr-defined]


def groups(schema: type) -> Iterator[tuple[str, list[dataclasses.Field[Any]]]]:
    """The title and the fields of each section that `schema` is made of."""
    for group in schema.__mro__:
        own = vars(group).get("__annotations__", {})
        if own:
            fields = [field for field in dataclasses.fields(group) if field.name in own]
            yield (group.__doc__ or "").splitlines()[0].rstrip("."), fields
