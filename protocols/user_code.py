"""Finds and imports the code that an import path names, on the driver and on other nodes."""

import hashlib
import importlib
import importlib.util
import inspect
import os
import pkgutil
import sys
import sysconfig
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial, reduce
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from sparring.protocols import python_objects
from sparring.protocols.errors import InputError, blame, suggestion, upgrade_hint
from sparring.protocols.import_paths import (
    MODEL_MODES,
    absolute_path,
    is_file,
    is_import_path,
    split,
)

T = TypeVar("T")

PACKAGE = Path(__file__).parent.parent  # `sparring`, at the place that it was imported from
# In a checkout the package links to four folders beside it.
OUR_FOLDERS = {
    (PACKAGE / name).resolve() for name in ("", "actors", "envs", "learner", "protocols")
}

_copy_root: Path | None = None  # On another node: where the copies of the driver's files lie.


@dataclass(frozen=True)
class ModelFile:
    """What the import path of a model's file names. An opponent's player reads the file."""

    path: Path
    mode: str  # one of MODEL_MODES


def load(text: str) -> Any:
    """Return the object that `module:name` or `file.py:name` names, with its arguments bound."""
    from sparring.protocols.settings.values import parse_arguments

    if not is_import_path(text):
        raise InputError(f"{text!r} is no import path. Write module:name or file.py:name.")
    source, name, arguments = split(text)
    found = _find(source, name)
    if arguments:
        found = _bind(found, f"{source}:{name}", parse_arguments(arguments, found))
    return found


def import_source(source: str) -> ModuleType:
    """Import `file.py`, or a module by its name."""
    return _import_file(source) if source.endswith(".py") else _import_module(source)


def look_up(registry: Mapping[str, Any], name: str, base: type[T]) -> type[T]:
    """Import the registered class of this name, or the user's subclass of `base` by its path."""
    if entry := registry.get(name):
        found = pkgutil.resolve_name(entry if isinstance(entry, str) else entry.path)
    else:
        found = load(name)
    if not (isinstance(found, type) and issubclass(found, base)):
        raise InputError(f"{name} must be a subclass of {base.__module__}.{base.__name__}.")
    if missing := sorted(getattr(found, "__abstractmethods__", ())):
        raise InputError(f"{name} must define {' and '.join(missing)}.")
    return found


def source_file(source: str) -> Path | None:
    """Return the file behind `file.py` or a module's name, without running any of it."""
    if is_file(source):
        path = absolute_path(source)
        return path if os.path.isfile(path) else None  # noqa: PTH113
    if loaded := getattr(sys.modules.get(source), "__file__", None):
        return absolute_path(loaded)
    # `find_spec` would import the packages above a dotted name, so it is asked only for the top.
    top, *rest = source.split(".")
    if not all(part.replace("-", "_").isidentifier() for part in (top, *rest)):
        return None
    add_import_folder(Path.cwd())
    if top in sys.modules:
        top_file, folders = None, getattr(sys.modules[top], "__path__", None)
    elif spec := importlib.util.find_spec(top):
        top_file, folders = spec.has_location and spec.origin, spec.submodule_search_locations
    else:
        return None
    if not rest:
        return absolute_path(top_file) if top_file else None
    stems = (Path(folder, *rest) for folder in folders or ())
    files = (file for stem in stems for file in (stem / "__init__.py", stem.with_suffix(".py")))
    return next(map(absolute_path, filter(os.path.isfile, files)), None)


def is_installed(file: Path) -> bool:
    """Return whether the file is part of Python, of a library or of Sparring."""
    names = ("stdlib", "platstdlib", "purelib", "platlib", "scripts")
    folders = [*(Path(sysconfig.get_path(name)).resolve() for name in names), *OUR_FOLDERS]
    file = file.resolve()
    in_any_environment = not {"site-packages", "dist-packages"}.isdisjoint(file.parts)
    return in_any_environment or any(map(file.is_relative_to, folders))


def add_import_folder(folder: Path) -> None:
    """Make the modules in one of the user's folders importable."""
    if str(folder) not in sys.path:
        sys.path.append(str(folder))


def use_copy(root: Path) -> None:
    """From now on, look for the driver's files under `root` first."""
    global _copy_root
    _copy_root = root


def locate(path: Path) -> Path:
    """Return where this process finds the file or folder that the driver knows as `path`."""
    path = path.expanduser().absolute()
    if _copy_root is None:
        return path
    copied = _copy_root / Path(os.path.normpath(path)).relative_to(path.anchor)
    return copied if copied.exists() else path


def _find(source: str, name: str) -> Any:
    if python_objects.is_name(f"{source}:{name}"):
        return python_objects.get(f"{source}:{name}")
    if is_file(source) and not source.endswith(".py"):
        if not (path := locate(Path(source))).is_file():
            raise InputError(f"There is no file {source}. Check the path.")
        if name not in MODEL_MODES:
            raise InputError(
                f"{source} is a model, with no {name}. Write :greedy, :sample or neither."
            )
        return ModelFile(path, name)
    module, (attributes, *keys) = import_source(source), name.replace("]", "").split("[")
    try:
        return reduce(_item, keys, reduce(getattr, attributes.split("."), module))
    except (AttributeError, KeyError, TypeError):
        raise InputError(f"{source} has no {name}.{suggestion(name, dir(module))}") from None


def _item(items: Any, key: str) -> Any:
    """Return the item of a list or dictionary whose index or key is written as `key`."""
    pairs = items.items() if isinstance(items, Mapping) else enumerate(items)
    return {str(own): item for own, item in pairs}[key]


def _import_module(name: str) -> ModuleType:
    add_import_folder(Path.cwd())
    with blame(f"Importing {name}"):
        try:
            return importlib.import_module(name)
        except ModuleNotFoundError as error:
            if not f"{name}.".startswith(f"{error.name}."):
                raise  # The module exists, and something that it imports does not.
    raise InputError(
        f"There is no module {name}. Install it, or start from the folder above it."
        + upgrade_hint(name)
    )


def _import_file(source: str) -> ModuleType:
    path = Path(source).expanduser().absolute()
    # The hash keeps apart two files of one name, and a file from an installed module.
    name = f"{path.stem}_{hashlib.sha256(bytes(path)).hexdigest()[:8]}"
    if name in sys.modules:
        return sys.modules[name]
    path = locate(path)
    spec = importlib.util.spec_from_file_location(name, path)
    if not path.is_file() or spec is None or spec.loader is None:
        raise InputError(f"There is no file {source}. Check the path.")
    add_import_folder(Path.cwd())
    add_import_folder(path.parent)  # It may import the files beside it, as a script can.
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        with blame(f"Importing {source}"):
            spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module


def _bind(target: Any, name: str, arguments: Mapping[str, Any]) -> Any:
    """Return `target` with these keywords filled in. Keywords that it lacks are refused."""
    if not arguments:
        return target
    try:
        parameters = inspect.signature(target).parameters
    except (TypeError, ValueError):
        raise InputError(f"{name} takes no arguments. Leave them out.") from None
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        for key in sorted(arguments.keys() - parameters.keys()):
            known = f"It has {', '.join(parameters)}." if parameters else "Leave it out."
            raise InputError(f"{name} has no option {key}.{suggestion(key, parameters)} {known}")
    return partial(target, **arguments)
