"""Finds the user's code: `module:name` and `file.py:name`, and an `envs/` folder of their own."""

import hashlib
import importlib
import importlib.util
import os
import re
import sys
from functools import reduce
from pathlib import Path
from types import ModuleType
from typing import Any

from protocols import handed
from protocols.errors import InputError, blame, suggestion

OUR_PACKAGES = ("protocols", "envs", "actors", "learner")
OUR_ROOT = Path(__file__).parent.parent
WITH_ARGUMENTS = re.compile(r"(.+?):([\w.]+)\((.*)\)", re.DOTALL)

_copy: Path | None = None  # On another node than the driver's: the root of the copied files.
added_folders: set[str] = set()  # Those on `sys.path` that the user has not put there.


def split(text: str) -> tuple[str, str, str]:
    """The module or file, the name, and what stands in the brackets of `name(p=0.3)`."""
    if found := WITH_ARGUMENTS.fullmatch(text):
        return found[1], found[2], found[3]
    source, _, name = text.rpartition(":")
    return source, name, ""


def is_import_path(text: str) -> bool:
    source, name, _ = split(text)
    return bool(source) and all(part.isidentifier() for part in name.split("."))


def anchor(text: str) -> str:
    """The same import path with its file made absolute, so that it works from any folder."""
    source = split(text)[0]
    if not source.endswith(".py"):
        return text
    return f"{Path(source).expanduser().absolute()}{text.removeprefix(source)}"


def load(text: str) -> Any:
    """The object that `module:name` or `file.py:name` names, with its arguments filled in."""
    from protocols.settings import code, values  # They build on this module.

    if not is_import_path(text):
        raise InputError(f"{text!r} is no import path. Write module:name or file.py:name.")
    source, name, arguments = split(text)
    found = _find(source, name)
    if arguments:
        found = code.applied(found, f"{source}:{name}", values.arguments_of(arguments, found))
    return code.as_class(found)


def _find(source: str, name: str) -> Any:
    if handed.is_name(f"{source}:{name}"):
        return handed.get(f"{source}:{name}")
    module = _import_file(source) if source.endswith(".py") else _import_module(source)
    try:
        return reduce(getattr, name.split("."), module)
    except AttributeError:
        raise InputError(f"{source} has no {name}.{suggestion(name, dir(module))}") from None


def add_project(folder: Path) -> None:
    """Make the user's folder importable, without letting its `envs/` hide ours.

    The two become one package. Call this before importing ours if `folder` is first on the path,
    as the working directory is under `python -m`.
    """
    for name in OUR_PACKAGES if folder.resolve() != OUR_ROOT.resolve() else ():
        if (folder / name).is_dir():
            _merge(_import_ours(name), folder / name)
        elif (folder / f"{name}.py").is_file():
            _import_ours(name)
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
        added_folders.add(str(folder))


def use_copy(root: Path) -> None:
    """From now on, look for the driver's files under `root` first."""
    global _copy
    _copy = root


def locate(path: Path) -> Path:
    """Where this process finds the file or folder that the driver knows as `path`."""
    path = path.expanduser().absolute()
    if _copy is None:
        return path
    copied = _copy / Path(os.path.normpath(path)).relative_to(path.anchor)
    return copied if copied.exists() else path


def _import_ours(name: str) -> ModuleType:
    sys.path.insert(0, str(OUR_ROOT))
    try:
        return importlib.import_module(name)
    finally:
        sys.path.remove(str(OUR_ROOT))


def _merge(package: ModuleType, theirs: Path) -> None:
    """Their modules join our package, and their `__init__.py` runs once a name is missing."""
    folders = list(package.__path__)
    ours = str(OUR_ROOT / package.__name__)
    package.__path__ = list(dict.fromkeys([ours, *folders, str(theirs)]))  # Either may be first.
    initialiser = theirs / "__init__.py"
    if str(theirs) in folders or not initialiser.is_file():
        return

    def run_initialiser(name: str) -> Any:
        if name.startswith("__") or importlib.util.find_spec(f"{package.__name__}.{name}"):
            raise AttributeError(name)  # The import system is asking.
        del namespace["__getattr__"]
        with blame(f"Importing {initialiser}"):
            exec(compile(initialiser.read_bytes(), initialiser, "exec"), namespace)
        return getattr(package, name)

    namespace = vars(package)
    namespace.setdefault("__getattr__", run_initialiser)


def _import_module(name: str) -> ModuleType:
    add_project(Path.cwd())
    theirs = Path.cwd().joinpath(*name.split(".")).with_suffix(".py")
    if name.partition(".")[0] in OUR_PACKAGES and theirs.is_file():
        ours = importlib.util.find_spec(name)
        if ours is not None and ours.origin != str(theirs):  # Their envs/game.py, say.
            return _import_file(str(theirs))
    with blame(f"Importing {name}"):
        try:
            return importlib.import_module(name)
        except ModuleNotFoundError as error:
            if not f"{name}.".startswith(f"{error.name}."):
                raise
    raise InputError(f"There is no module {name}. Install it, or start from the folder above it.")


def _import_file(source: str) -> ModuleType:
    path = Path(source).expanduser().absolute()
    name = f"{path.stem}_{hashlib.sha256(bytes(path)).hexdigest()[:8]}"
    if name in sys.modules:
        return sys.modules[name]
    path = locate(path)
    spec = importlib.util.spec_from_file_location(name, path)
    if not path.is_file() or spec is None or spec.loader is None:
        raise InputError(f"There is no file {source}. Check the path.")
    add_project(Path.cwd())
    add_project(path.parent)  # As when the file is run as a script, its siblings import.
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        with blame(f"Importing {source}"):
            spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module
