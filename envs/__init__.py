"""Games, stepped as batches: the built-in ones, and adapters for those of other APIs."""

import importlib
import sys
from functools import cached_property
from types import ModuleType


class _Package(ModuleType):
    """The module's own `__getattr__` is kept for a user's package of this name."""

    @cached_property
    def as_pettingzoo(self) -> ModuleType:
        return importlib.import_module("envs.as_pettingzoo")


sys.modules[__name__].__class__ = _Package
