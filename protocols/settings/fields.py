"""How a setting is declared, and how a part of the program gets its own settings."""

import copy
import dataclasses
import math
from collections.abc import Callable, Collection, Iterator
from typing import Any, TypeVar, dataclass_transform

T = TypeVar("T")

# Every setting applies to training. Tags say what else is true of it.
TAGS = {
    *("test", "check", "watch", "record", "clone"),  # That command takes it too.
    "resume",  # It may change when a run is resumed.
    "adversary",  # An adversary inherits it from the run that it exploits.
    "decided",  # An adversary's value follows from that run, so `exploit` refuses it.
    "incidental",  # Runs that differ only in such settings are one group in a report.
}


@dataclasses.dataclass(frozen=True)
class SettingInfo:
    """What a setting declares besides its type and its default."""

    help: str
    tags: str  # Some of TAGS, separated by spaces.
    # The rule by which a run works out the value. The field's default holds where no rule applies.
    auto: str = ""
    unset: str = ""  # What happens if the setting is left at an empty default, such as None.
    low: float = -math.inf
    high: float = math.inf
    above: float | None = None  # An exclusive lower bound.
    infinite: bool = False  # Whether `inf` is allowed.
    choices: Collection[str] = ()  # The names in a registry.
    pluggable: bool = False  # It may name the user's own class, as file.py:name or module:name.
    code: bool = False  # From Python it may be a function or class, as every pluggable one may.
    opponent: bool = False  # With `code`: it may also be a bot that is already made.
    alias: str | None = None  # A second name, such as the singular of a repeated flag.


def setting(default: Any, help: str, tags: str = "", **details: Any) -> Any:
    """Declare one field of a section. `details` are further fields of `SettingInfo`."""
    metadata = {"info": SettingInfo(help, tags, **details)}
    if isinstance(default, dict):
        return dataclasses.field(default_factory=lambda: copy.copy(default), metadata=metadata)
    return dataclasses.field(default=default, metadata=metadata)


@dataclass_transform(kw_only_default=True, frozen_default=True)
def section(tags: str = "") -> Callable[[type[T]], type[T]]:
    """Declare a frozen dataclass of settings. Each one that it defines gets `tags` as well."""

    def declare(cls: type[T]) -> type[T]:
        for field in vars(cls).values():
            if isinstance(field, dataclasses.Field):
                info = setting_info(field)
                info = dataclasses.replace(info, tags=f"{info.tags} {tags}")
                assert TAGS.issuperset(info.tags.split()), info.tags
                field.metadata = {"info": info}  # type: ignore[assignment]
        return dataclasses.dataclass(frozen=True, kw_only=True)(cls)

    return declare


def setting_info(field: dataclasses.Field[Any]) -> SettingInfo:
    info: SettingInfo = field.metadata["info"]
    return info


def flag(name: str) -> str:
    """Return the command-line flag of a setting."""
    return "--" + name.replace("_", "-")


def part(cls: type[T], settings: object) -> T:
    """Build the dataclass `cls` from the attributes of `settings` that have its fields' names."""
    return cls(**{name: getattr(settings, name) for name in cls.__dataclass_fields__})  # type: ignore[attr-defined]


def fields_by_section(schema: type) -> Iterator[tuple[str, list[dataclasses.Field[Any]]]]:
    """Yield the title and the fields of each section that `schema` inherits from."""
    for cls in schema.__mro__:
        if own := vars(cls).get("__annotations__", {}):
            fields = [field for field in dataclasses.fields(cls) if field.name in own]
            yield (cls.__doc__ or "").splitlines()[0].rstrip("."), fields
