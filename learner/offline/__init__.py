"""The Python entry points of recording, estimating and cloning."""

import importlib
from types import ModuleType


def __getattr__(name: str) -> ModuleType:
    if name not in ("clone", "estimate", "record"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module(f"{__name__}.{name}")
