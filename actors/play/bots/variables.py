"""Finds the variables outside a bot that its code reads.

They are globals, the attributes of classes, modules and functions, closures' variables and default
arguments. The search follows the names in the user's own code, and stops at libraries.
"""

import dis
import sys
from collections.abc import Iterator
from functools import cache, cached_property, partialmethod
from itertools import pairwise
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

from sparring.actors.play.bots.generators import is_generator
from sparring.actors.play.bots.interface import unbound
from sparring.actors.play.bots.snapshot import CODE, Snapshot, is_library, restore

MISSING = object()  # the value of a variable that has none yet
IMMUTABLE = (type(None), int, float, str, bytes, *CODE)
APPENDS = ("append", "extend", "add", "write")
WRAPPERS = {
    staticmethod: "__func__",
    classmethod: "__func__",
    property: "fget",
    cached_property: "func",
    partialmethod: "func",
}


class Variable:
    """A key of a dictionary or an attribute of an object, with its value as it was last noted."""

    def __init__(self, owner: Any, key: str, name: str) -> None:
        self.owner, self.key, self.name = owner, key, name
        self.note()

    def get(self) -> Any:
        if isinstance(self.owner, dict | type):
            names = self.owner if isinstance(self.owner, dict) else vars(self.owner)
            return names.get(self.key, MISSING)
        try:
            return getattr(self.owner, self.key)
        except ValueError:  # A closure's variable may be unset.
            return MISSING

    def set(self, value: Any) -> None:
        if isinstance(self.owner, dict):
            self.owner[self.key] = value
            if value is MISSING:
                del self.owner[self.key]
        else:
            setattr(self.owner, self.key, value)
            if value is MISSING:
                delattr(self.owner, self.key)

    def note(self) -> None:
        self.value = self.get()
        self.snapshot = Snapshot(self.value)
        self.is_immutable = self.value is MISSING or isinstance(self.value, IMMUTABLE)

    def has_changed(self) -> bool:
        value = self.get()
        return not ((self.is_immutable and value is self.value) or self.snapshot.matches(value))

    def undo_changes(self) -> None:
        self.set(restore(self.value, self.snapshot.copy()))
        self.note()


Known = dict[tuple[int, str], Variable]  # by the owner's id and the key


class Search:
    """Finds the `variables` and the random `generators` that can be reached from a bot.

    `known` lets bots that read the same variable share one `Variable`, and is added to.
    """

    def __init__(self, bot: Variable, methods: tuple[str, ...], known: Known) -> None:
        self.variables: dict[Variable, None] = {}
        self.generators: list[object] = []
        self._known, self._visited = known, set[int]()
        # The bot's own module is searched even if it is installed.
        self._home = getattr(unbound(bot.value), "__module__", None)
        self._read, self._stored = {"__init__", *methods}, set[str]()
        self._places: list[tuple[Any, str]] = []  # where names are looked up, with a title for each
        self._add(bot)
        count = 0
        while count < len(self.variables):  # Each new function may name more attributes.
            count = len(self.variables)
            for place, title in self._places:
                present = (place if isinstance(place, dict) else vars(place)).keys()
                for key in sorted(self._read & present | self._read & self._stored):
                    self._add_variable(place, key, f"{title}{key}")

    def _add_variable(self, owner: Any, key: str, name: str) -> None:
        if (id(owner), key) not in self._known:
            self._known[id(owner), key] = Variable(owner, key, name)
        self._add(self._known[id(owner), key])

    def _add(self, variable: Variable) -> None:
        if variable not in self.variables:
            self.variables[variable] = None
            for value in variable.snapshot.references:
                self._visit(value)

    def _visit(self, value: Any) -> None:
        if id(value) in self._visited:
            return
        self._visited.add(id(value))
        if is_generator(value):
            self.generators.append(value)
        elif isinstance(value, ModuleType):
            if self._is_users(value.__name__):
                self._places.append((vars(value), f"{value.__name__}."))
        elif isinstance(value, type):
            for kind in value.__mro__:
                if self._is_users(kind.__module__):
                    self._places.append((kind, f"{kind.__name__}."))
        elif type(value) in WRAPPERS:
            self._visit(getattr(value, WRAPPERS[type(value)]))
        elif callable(value):
            self._visit(getattr(value, "__dict__", {}).get("__wrapped__"))
            if isinstance(value, FunctionType) and self._is_users(
                value.__globals__.get("__name__")
            ):
                self._visit_function(value)

    def _visit_function(self, function: FunctionType) -> None:
        names = _names_in(function.__code__)
        self._read |= names.attributes
        self._stored |= names.stored
        self._places.append((vars(function), f"{function.__name__}."))
        for name in sorted(names.variables):
            self._add_variable(function.__globals__, name, name)
        cells: Iterator[tuple[str, CellType]]
        cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        for name, cell in cells:
            self._add_variable(cell, "cell_contents", name)
        for key in ("__defaults__", "__kwdefaults__"):
            if getattr(function, key):
                self._add_variable(function, key, f"a default argument of {function.__name__}")
        for name in sorted(names.imported):
            self._visit(sys.modules.get(name))

    def _is_users(self, module: str | None) -> bool:
        return module == self._home or not is_library(module)


class Names(NamedTuple):
    variables: set[str]  # globals that are read
    attributes: set[str]  # that are read
    stored: set[str]  # attributes that are assigned, other than those of `self`
    imported: set[str]


@cache
def _names_in(code: CodeType) -> Names:
    """Return the names in the code. One that is only appended to is a log, and is not read."""
    names = Names(set(), set(), set(), set())
    is_on_self = False
    for this, following in pairwise(dis.get_instructions(code)):
        is_log = following.opname in ("LOAD_ATTR", "LOAD_METHOD") and following.argval in APPENDS
        if this.opname in ("LOAD_GLOBAL", "LOAD_NAME") and not is_log:
            names.variables.add(this.argval)
        elif this.opname == "STORE_ATTR":
            if not is_on_self:
                names.stored.add(this.argval)
        elif this.opname == "IMPORT_NAME":
            names.imported.add(this.argval)
        elif isinstance(this.argval, str) and "FAST" not in this.opname and not is_log:
            names.attributes.add(this.argval)  # Text counts too, since `getattr` may be given it.
        # From Python 3.13 on, one instruction may load two names.
        is_on_self = "FAST" in this.opname and "self" in (this.argval, this.argval[-1])
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            for ours, inner in zip(names, _names_in(constant), strict=True):
                ours |= inner
    return names
