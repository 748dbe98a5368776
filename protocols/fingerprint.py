"""Fingerprints, which say whether two games, opponents or networks are the same.

A fingerprint follows from content and never from a path: from weights, from arguments, and from the
user's code and data files that are really loaded. Comments, layout and unrelated definitions in
the same file do not count.

Python runs a module once, so each file is read once too, and a fingerprint then describes the code
that this process runs. `following_edits` makes both start again between two commands.
"""

import hashlib
import inspect
import json
import logging
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from importlib.util import cache_from_source
from pathlib import Path
from types import ModuleType

from sparring.protocols import import_paths, python_objects, user_code
from sparring.protocols.dependencies.modules import forget_files, is_users_file
from sparring.protocols.dependencies.search import Dependencies, definition_of
from sparring.protocols.dependencies.statements import default_arguments
from sparring.protocols.settings.values import parse_arguments

LENGTH = 16  # hexadecimal digits
MAX_DEPTH = 8  # of plain data, which may hold itself

_contents: dict[Path, bytes] = {}  # of each module when it was first read
_data: dict[Path, tuple[object, str]] = {}  # each data file's size and time, and its fingerprint
_dependants: dict[Path, set[Path]] = {}  # by file, the modules that were loaded together with it
_imported: dict[str, ModuleType] = {}  # by file, the modules from before this command
_imported_by_user: dict[Path, object] = {}  # the `__spec__` of each, which a reload replaces


def of_values(*values: object) -> str:
    """Return the fingerprint of numbers, texts and bytes, in any lists and tables."""
    text = json.dumps(_canonical(values, {}), default=_describe)
    return hashlib.sha256(text.encode()).hexdigest()[:LENGTH]


def of_file(file: Path) -> str:
    """Return the fingerprint of a file's bytes."""
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()[:LENGTH]


def of_code(text: str, arguments: Mapping[str, object] | None = None) -> str:
    """Return the fingerprint of the code that a setting names, called with these `arguments`.

    `text` is `module:name(p=0.3)`, `file.py:name`, `model.onnx:greedy`, a Python object's name, or
    a registered name. Nothing is imported or run, except for a list's member, `file.py:name[0]`.
    """
    source, name, in_brackets = import_paths.split(text)
    arguments = parse_arguments(in_brackets) | dict(arguments or {})
    if python_objects.is_name(text):
        used = filter(_is_users, python_objects.imported_parts(f"{source}:{name}"))
        return of_values(_of_definition(None, text, arguments), sorted(map(of_object, used)))
    if import_paths.is_file(source) and not source.endswith(".py"):  # a model's file
        model = user_code.locate(Path(source))
        return of_values(of_file(model) if model.is_file() else source, name)
    # A list's member is the same opponent in any list and at any place.
    if source == "__main__" or ("[" in name and _is_plain(user_code.load(text))):
        return of_object(user_code.load(f"{source}:{name}"), arguments)
    if source.endswith(".py"):
        file = user_code.source_file(str(user_code.locate(Path(source))))
    elif import_paths.is_file(source):  # a model, whose name says how it plays
        return of_values(_of_data(user_code.locate(Path(source))), name, arguments)
    else:
        file = user_code.source_file(source) if source else None
    return _of_definition(file, name if file else text, arguments)


def of_object(code: object, arguments: Mapping[str, object] | None = None) -> str:
    """Return the fingerprint of a module, function, class or instance, as by its name."""
    arguments = arguments or {}
    if isinstance(code, partial):
        positional = {"*": code.args} if code.args else {}
        return of_object(code.func, {**positional, **code.keywords, **arguments})
    if isinstance(code, ModuleType):
        return _of_definition(user_code.source_file(code.__name__), None, arguments)
    if not hasattr(code, "__qualname__"):
        return of_values(of_object(type(code), arguments), getattr(code, "__dict__", None))
    module, name = getattr(code, "__module__", ""), getattr(code, "__qualname__", "")
    if module != "__main__":
        return _of_definition(user_code.source_file(module), name, arguments)
    # A worker has another __main__, but the functions that it was sent still name their file.
    members = vars(code).values() if inspect.isclass(code) else [code]
    files = (one.__code__.co_filename for one in members if inspect.isfunction(one))
    file = next(filter(None, map(user_code.source_file, files)), None)
    return _of_definition(file, name, arguments, script=True)


@contextmanager
def following_edits() -> Iterator[None]:
    """Run one command, for which the files that were edited since the last are imported again."""
    _imported.clear()
    _imported.update(_loaded_modules())
    _forget_edited_code()
    _of_files.cache_clear()
    forget_files()
    try:
        yield
    finally:
        new = _loaded_modules().keys() - _imported.keys()
        users = {Path(file) for file in new if is_users_file(Path(file))}
        for file in users:
            _read(file)
            _dependants.setdefault(file, set()).update(users)


def _loaded_modules() -> dict[str, ModuleType]:
    """Return the modules by their files, without Python's and Sparring's own."""
    return {
        file: module
        for name, module in list(sys.modules.items())
        if (top := name.partition(".")[0]) != "sparring" and top not in sys.stdlib_module_names
        if type(module) is ModuleType and (file := vars(module).get("__file__"))
    }


def _forget_edited_code() -> None:
    """Unload each edited file, and the modules loaded with it, which may hold its old values.

    A module that the user has imported is theirs to reload.
    """
    edited = [file for file, content in _contents.items() if _read_or_nothing(file) != content]
    edited += [file for file, (version, _) in _data.items() if _version(file) != version]
    for file in edited:
        module = _imported.get(str(file))
        if module and module.__spec__ is _imported_by_user.get(file, False):
            logging.getLogger("sparring").warning(
                "Warning: %s was edited after you imported it, and this process still runs the "
                "old code. Reload it with importlib.reload, or start again.",
                file,
            )
            continue
        _contents.pop(file, None)
        _data.pop(file, None)
        with suppress(OSError):  # Python misses an edit of the same size within one second.
            Path(cache_from_source(str(file))).unlink()
        for stale in _dependants.pop(file, set()) - _imported_by_user.keys():
            _unload(stale)


def _is_plain(value: object, depth: int = 0) -> bool:
    """Return whether it is made of plain data and named code, so that its content is all known."""
    if (
        value is None
        or isinstance(value, str | int | float)
        or hasattr(value, "__array_interface__")
    ):
        return True
    if name := getattr(value, "__qualname__", None):
        return getattr(inspect.getmodule(value), name, None) is value
    if isinstance(value, partial):
        parts = [value.func, value.args, value.keywords]
    elif isinstance(value, list | tuple | dict):
        parts = list(value.values() if isinstance(value, dict) else value)
    elif not depth and hasattr(value, "__dict__"):
        parts = [type(value), vars(value)]
    else:
        return False
    return depth < MAX_DEPTH and all(_is_plain(part, depth + 1) for part in parts)


def _is_users(code: object) -> bool:
    file = getattr(inspect.getmodule(code), "__file__", None)
    return bool(file and is_users_file(Path(file)))


def _unload(file: Path) -> None:
    _contents.pop(file, None)
    if module := _imported.pop(str(file), None):
        package, _, name = module.__name__.rpartition(".")
        sys.modules.pop(module.__name__, None)
        if package in sys.modules:  # `from package import name` looks there first.
            vars(sys.modules[package]).pop(name, None)


def _of_definition(
    file: Path | None, name: str | None, arguments: Mapping[str, object], *, script: bool = False
) -> str:
    """Return the fingerprint of `name` in `file`. Text may follow the name, as in `Bots.first`."""
    first, rest = re.split(r"(?=\W|$)", name or "", maxsplit=1)
    if file and name and not rest:
        file, first = definition_of(file, first, _read)
        defaults = default_arguments(_read(file), first).items()
        arguments = {key: value for key, value in arguments.items() if (key, value) not in defaults}
    # What is no Python name is the id of a game, which anything in the file may register.
    start = first if name and not re.match(r"[-/]", rest) else None
    code, data = _of_files(file, start, tuple(_texts(arguments)), script, tuple(sys.path))
    return of_values(code, first + rest, _canonical(arguments, data))


@lru_cache(4096)
def _of_files(
    file: Path | None,
    name: str | None,
    texts: tuple[tuple[str, str], ...],
    script: bool,
    _import_folders: tuple[str, ...],  # Other folders may lead to other modules.
) -> tuple[str, dict[str, str]]:
    """Return the fingerprint of all that a name depends on, and those of its data files."""
    found = Dependencies(file, name, texts, _read, script=script)
    files = found.data_files()
    for loaded in (*found.modules, *files.values()):
        _dependants.setdefault(loaded, set()).update(found.modules)
    data = {text: _of_data(path) for text, path in files.items()}
    # The code of a library is not read, so its module has to be named.
    library = file.parts[-2:] if file and not found.modules else None
    variables = [f"{name}={value}" for name, value in found.environment().items()]
    return of_values(library, found.code, sorted([*data.values(), *variables])), data


def _read(file: Path) -> bytes:
    if file not in _contents:
        _contents[file] = _read_or_nothing(file)
        if module := _imported.get(str(file)):
            _imported_by_user[file] = module.__spec__
    return _contents[file]


def _read_or_nothing(file: Path) -> bytes:
    with suppress(OSError):
        return file.read_bytes()
    return b""


def _of_data(file: Path) -> str:
    with suppress(OSError):
        if file not in _data:
            _data[file] = _version(file), of_file(file)
        return _data[file][1]
    return ""


def _version(file: Path) -> object:
    with suppress(OSError):
        status = file.stat()
        return status.st_size, status.st_mtime_ns
    return None


def _texts(value: object, key: str = "") -> Iterator[tuple[str, str]]:
    """Yield each text in nested arguments, with the keyword that it stands under."""
    if isinstance(value, str | Path):
        yield key, str(value)
    elif isinstance(value, Mapping):
        for inner_key, item in value.items():
            yield from _texts(item, str(inner_key))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _texts(item, key)


def _describe(value: object) -> object:
    """Return what JSON can hold of any other value, without its address in memory."""
    return value.tolist() if hasattr(value, "tolist") else re.sub(r" at 0x\w+", "", repr(value))


def _canonical(value: object, files: Mapping[str, str]) -> object:
    """Return `value` with tables in order, and each name among `files` replaced by its content."""
    if isinstance(value, Mapping):
        return {str(key): _canonical(value[key], files) for key in sorted(value, key=str)}
    if isinstance(value, list | tuple):
        return [_canonical(item, files) for item in value]
    if inspect.isclass(value) or inspect.isfunction(value) or isinstance(value, partial):
        return of_object(value)
    return files.get(str(value), str(value)) if isinstance(value, str | Path) else value
