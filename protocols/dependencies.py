"""Finds the user's code and data files that a function or class depends on, without running it.

Starting from a name in a file, it keeps each top-level statement that defines a name in use or
that may have an effect, and follows the imports into the user's other modules. So a second bot in
the same file is no dependency of the first, but a module that either imports is.
"""

import ast
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from itertools import product
from pathlib import Path
from typing import TypeGuard

from sparring.protocols import user_code

# Code that uses one of these can reach a definition without naming it.
REFLECTION = {"globals", "vars", "eval", "exec", "getmembers", "__subclasses__", "metaclass"}
REFLECTION |= {"__init_subclass__", "__dict__", "computed getattr"}
DYNAMIC_IMPORTS = {"import_module", "__import__"}
ENTRY_POINT = re.compile(r"([\w.]+):[\w.]+")  # as in gymnasium.register
FILE_NAME = re.compile(r"[^\n\0]{1,500}\.\w{1,12}")
FOLDER_NAME = re.compile(r"[\w./~-]{1,200}")
WRITING_MODE = re.compile(r"[bt+]*[wax][bt+]*")
WRITING_METHODS = {"write_text", "write_bytes", "touch", "unlink", "mkdir"}
WRITING_FUNCTIONS = {"save", "savez", "savetxt", "savefig", "to_csv", "FileHandler", "basicConfig"}
LISTINGS = {"glob", "iglob", "rglob", "listdir", "scandir", "iterdir"}
FILE_PATTERN = re.compile(r"[\w./-]*\*[\w./*-]*\.(?!py$|log$)\w+")  # as in levels/*.txt
READ_VARIABLE = re.compile(r"(?:environ\[|environ\.get\(|getenv\()'(\w+)'")
SET_VARIABLE = re.compile(r"environ(?:\.setdefault\(|\[(?='\w+'\] = ))'(\w+)'")
# These say where the code runs, or hold a secret.
MACHINE_VARIABLE = re.compile(
    r"^(HOME|USER|HOSTNAME|DISPLAY|TMPDIR)$|^(CUDA|SLURM|SDL|RAY)_|(PATH|THREADS|KEY|TOKEN|PASSWORD)$"
)
TELLING_NODES = ast.Constant | ast.JoinedStr | ast.Call | ast.Assign | ast.AnnAssign | ast.arguments
# Their games have a version in their names, and our own code is never the user's.
VERSIONED_PACKAGES = {"sparring", "gymnasium", "pettingzoo"}


@dataclass(frozen=True, eq=False)
class Statement:
    """A top-level statement of a module."""

    node: ast.stmt
    text: str  # without comments, docstrings or its own layout
    defines: frozenset[str]  # It is empty if the statement may have another effect.
    words: frozenset[str]  # the names and the strings in it

    @cached_property
    def parts(self) -> list[ast.AST]:
        """The nodes within it that can name a file or a module, or pass such a name on."""
        return [node for node in ast.walk(self.node) if isinstance(node, TELLING_NODES)]


class Dependencies:
    """All that `name` in `file` depends on. With no name, that is the whole file.

    `read` returns a file's content. `arguments` are the texts that the code is called with, by
    keyword, which may name files or definitions too. In a `script`, top-level effects do not count,
    since they are what starts the run.
    """

    def __init__(
        self,
        file: Path | None,
        name: str | None,
        arguments: Iterable[tuple[str, str]],
        read: Callable[[Path], bytes],
        *,
        script: bool = False,
    ) -> None:
        self._read, self._arguments = read, list(arguments)
        self._script, self._package = file if script else None, _installed_package(file)
        self._kept: dict[Path, set[int]] = {}  # the numbers of each module's statements
        self._words = {text for _, text in self._arguments} | {name or "globals"}
        if file and self._is_users(file):
            self._kept[file] = set()
        while self._keep_more():
            pass

    @property
    def modules(self) -> list[Path]:
        return list(self._kept)

    @property
    def code(self) -> list[str]:
        """The text that is kept of each module. Neither it nor its order depends on any path."""
        texts = ("\n".join(one.text for one in self._statements(file)) for file in self._kept)
        return sorted(filter(None, texts))

    def data_files(self) -> dict[str, Path]:
        """Return the files that the code or its arguments name, less those that it writes."""
        nodes = [n for file in self._kept for one in self._statements(file) for n in one.parts]
        written = _written_words(nodes)
        texts = {text for key, text in self._arguments if key not in written} - written
        texts |= {str(node.value) for node in nodes if _is_text(node)} - written
        stems = set(filter(FOLDER_NAME.fullmatch, texts))
        homes = [*(file.parent for file in self._kept), user_code.locate(Path.cwd())]
        homes += [home.parent for home in homes] if {"parent", "parents"} & self._words else []
        homes = list(dict.fromkeys(homes))
        inner = (home / text for text in sorted(stems) for home in homes if _may_hold(home, text))
        folders = list(filter(os.path.isdir, dict.fromkeys([*homes, *inner])))
        for before, after in {one for one in _templates(nodes) if one[1] not in written}:
            place, start = os.path.split(before)
            for name in (name for folder in folders for name in _entries(folder / place)):
                stem = name.removeprefix(start).removesuffix(after)
                texts |= {before + stem + after} if stem in stems and stem != name else set()
        found = {} if self._words.isdisjoint(LISTINGS) else _listed_files(homes, folders, texts)
        for text in filter(FILE_NAME.fullmatch, texts):
            path = os.path.expanduser(text)  # noqa: PTH111
            places = (folder / path for folder in folders if _may_hold(folder, path))
            if not text.endswith(".log") and (file := next(filter(os.path.isfile, places), None)):
                found[text] = file
        if "load_agent" in self._words:  # A run's folder stands for its newest checkpoint.
            runs = (sorted(folder.glob("checkpoints/update-*.ckpt")) for folder in folders)
            found |= {f"run {number}": run[-1] for number, run in enumerate(filter(None, runs))}
        return found

    def environment(self) -> dict[str, str]:
        """Return the environment variables that the code reads by name, and never sets itself."""
        text = "\n".join(self.code)
        names = set(READ_VARIABLE.findall(text)) - set(SET_VARIABLE.findall(text))
        chosen = (name for name in names if not MACHINE_VARIABLE.search(name))
        return {name: os.environ[name] for name in chosen if name in os.environ}

    def _statements(self, file: Path) -> list[Statement]:
        statements = parse(self._read(file))
        return [statements[number] for number in sorted(self._kept[file])]

    def _keep_more(self) -> bool:
        """Keep the statements and modules that the words so far lead to. Return whether any did."""
        before = len(self._kept), len(self._words), sum(map(len, self._kept.values()))
        for file, kept in list(self._kept.items()):
            count = len(kept)
            everything = file != self._script and not self._words.isdisjoint(REFLECTION)
            for number, statement in enumerate(parse(self._read(file))):
                if number in kept:
                    continue
                is_effect = not statement.defines and file != self._script
                if needed := everything or is_effect or bool(statement.defines & self._words):
                    kept.add(number)
                    self._words |= statement.words
                # An import runs its module, even if nothing uses the name.
                if needed or isinstance(statement.node, ast.Import | ast.ImportFrom):
                    self._follow(_imported_files(statement, file, len(sys.path)))
            if len(kept) > count:
                self._follow(self._named_modules(file))
        return before != (len(self._kept), len(self._words), sum(map(len, self._kept.values())))

    def _named_modules(self, file: Path) -> Iterator[Path | None]:
        """Yield the modules that strings name, in code that imports by name."""
        nodes = [node for one in self._statements(file) for node in one.parts]
        texts = {str(node.value) for node in nodes if _is_text(node)}
        texts |= {text for _, text in self._arguments}
        names = {found[1] for text in texts if (found := ENTRY_POINT.fullmatch(text))}
        if any(one.words & DYNAMIC_IMPORTS for one in self._statements(file)):
            names |= texts | {a + text + b for a, b in _templates(nodes) for text in texts}
        return (find_module(name, file.parent) for name in sorted(names))

    def _follow(self, files: Iterable[Path | None]) -> None:
        for file in files:
            if file and file not in self._kept and self._is_users(file):
                self._kept[file] = set()

    def _is_users(self, file: Path) -> bool:
        """Return whether it is a source file of the user's, or of the package that we began in."""
        is_own = self._package and _installed_package(file) == self._package
        return bool(is_own and file.suffix == ".py") or is_users_file(file)


def definition_of(file: Path, name: str, read: Callable[[Path], bytes]) -> tuple[Path, str]:
    """Return where `name` is really defined, if `file` only imports it or gives it another name."""
    seen = set()
    while file.suffix == ".py" and (file, name) not in seen:
        seen.add((file, name))
        statements = parse(read(file))
        match next((one.node for one in reversed(statements) if name in one.defines), None):
            case ast.Assign(value=ast.Name(id=other)):
                name = other
            case ast.ImportFrom(names=[alias]) as node if all(one.defines for one in statements):
                source = _imported_file(node.module or "", node.level, file)
                if source and is_users_file(source):
                    file, name = source, alias.name
    return file, name


def default_arguments(content: bytes, name: str) -> dict[str, object]:
    """Return the defaults that are constants, of the function or of the class's constructor."""
    node = next((one.node for one in reversed(parse(content)) if name in one.defines), None)
    if isinstance(node, ast.ClassDef):
        node = next((one for one in node.body if getattr(one, "name", "") == "__init__"), None)
    if not isinstance(node, ast.FunctionDef):
        return {}
    pairs = [
        *zip(reversed(node.args.args), reversed(node.args.defaults), strict=False),
        *zip(node.args.kwonlyargs, node.args.kw_defaults, strict=True),
    ]
    return {arg.arg: value.value for arg, value in pairs if isinstance(value, ast.Constant)}


def find_module(name: str, folder: Path) -> Path | None:
    """Return the file of the module that a file in `folder` would import by this name."""
    if name.partition(".")[0] in sys.stdlib_module_names or not re.fullmatch(r"\w[\w.]*", name):
        return None
    return user_code.source_file(name) or _module_in(folder, name)


@lru_cache(4096)
def parse(content: bytes) -> list[Statement]:
    """Return a module's top-level statements, with one for each name that an import binds."""
    try:
        tree = ast.parse(content)
    except (SyntaxError, ValueError):  # Whoever imports the file reports that.
        return [Statement(ast.Pass(), content.hex(), frozenset(), frozenset())]
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
            node.body = [
                one for one in node.body if not (isinstance(one, ast.Expr) and _is_text(one.value))
            ]
    nodes: list[ast.stmt] = []
    for node in tree.body:
        if isinstance(node, ast.Import):
            nodes += [ast.Import([alias]) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            nodes += [ast.ImportFrom(node.module, [alias], node.level) for alias in node.names]
        elif isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'":
            nodes += node.orelse
        else:
            nodes.append(node)
    return [Statement(node, ast.unparse(node), _defined(node), _words(node)) for node in nodes]


def _defined(node: ast.stmt) -> frozenset[str]:
    match node:
        case ast.FunctionDef() | ast.ClassDef():
            # Any other decorator may enter the definition in a table.
            if all("dataclass" in _words(decorator) for decorator in node.decorator_list):
                return frozenset([node.name])
        case ast.Import(names=[alias]) | ast.ImportFrom(names=[alias]) if alias.name != "*":
            return frozenset([alias.asname or alias.name.partition(".")[0]])
        case ast.Assign() | ast.AnnAssign():
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            parts = [part for target in targets for part in ast.walk(target)]
            if not any(isinstance(part, ast.Attribute | ast.Subscript) for part in parts):
                return frozenset(part.id for part in parts if isinstance(part, ast.Name))
    return frozenset()


def _words(*trees: ast.AST) -> frozenset[str]:
    words = set()
    for node in (node for tree in trees for node in ast.walk(tree)):
        match node:
            case ast.Name(id=word) | ast.Attribute(attr=word) | ast.alias(name=word):
                words.add(word)
            case ast.Constant(value=str(text)):
                words |= {text, text.rpartition(":")[2]}
            case ast.FunctionDef(name="__init_subclass__" as hook):
                words.add(hook)
            case ast.keyword(arg="metaclass"):
                words.add("metaclass")
            case ast.Call(func=ast.Name(id="getattr"), args=[_, key, *_]) if not _is_text(key):
                words.add("computed getattr")
    return frozenset(words)


def _is_text(node: ast.AST) -> TypeGuard[ast.Constant]:
    return isinstance(node, ast.Constant) and isinstance(node.value, str)


def _templates(nodes: Iterable[ast.AST]) -> Iterator[tuple[str, str]]:
    """Yield the text around the gap of each f"layouts/{name}.txt" or name + ".txt"."""
    for node in nodes:
        if isinstance(node, ast.JoinedStr):
            text = "".join(str(part.value) if _is_text(part) else "\0" for part in node.values)
            before, gap, after = text.partition("\0")
            if gap and "." in text and FOLDER_NAME.fullmatch(before + after):
                yield before, after
        elif _is_text(node) and re.fullmatch(r"\.\w+", str(node.value)):
            yield "", str(node.value)


def _listed_files(homes: list[Path], folders: list[Path], texts: set[str]) -> dict[str, Path]:
    """Return the files that match a pattern among `texts`, or else all in the named folders."""
    patterns = [text for text in texts if FILE_PATTERN.fullmatch(text) and text[0] != "/"]
    around = {folder for home in map(Path.resolve, homes) for folder in (home, *home.parents)}
    named = [folder for folder in folders if folder.resolve() not in around]
    places = product(folders, patterns) if patterns else product(named, ["[!.]*"])
    files = {file.resolve() for folder, pattern in places for file in folder.glob(pattern)}
    return {f"listed {file}": file for file in files if file.is_file()}


def _written_words(nodes: list[ast.AST]) -> set[str]:
    """Return the names and strings that make up the paths of the files that the code writes."""
    written: set[str] = set()
    for call in (node for node in nodes if isinstance(node, ast.Call)):
        name = getattr(call.func, "attr", None) or getattr(call.func, "id", None)
        given = [*call.args, *(keyword.value for keyword in call.keywords)]
        modes = (WRITING_MODE.fullmatch(str(one.value)) for one in given if _is_text(one))
        if name in WRITING_METHODS or (name == "open" and any(modes)):
            written |= _words(call)
        elif name in WRITING_FUNCTIONS:
            written |= _words(*given)
    flows: list[tuple[frozenset[str], frozenset[str]]] = []  # the names that get a value, and its
    for node in nodes if written else ():
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            flows.append((_words(*targets) - {"self"}, _words(node.value)))
        elif isinstance(node, ast.arguments):
            pairs = zip(reversed(node.args), reversed(node.defaults), strict=False)
            flows += [(frozenset([arg.arg]), _words(default)) for arg, default in pairs]
    while more := {w for names, words in flows if names & written for w in words} - written:
        written |= more
    return written


def forget_files() -> None:
    """Forget which files there are, as the user may have made or moved some."""
    _entries.cache_clear()
    _imported_files.cache_clear()


@cache
def _entries(folder: Path) -> frozenset[str]:
    with suppress(OSError):
        return frozenset(entry.name for entry in folder.iterdir())
    return frozenset()


def _may_hold(folder: Path, path: str) -> bool:
    """Rule out most of a large project's strings as paths, without asking the disk for each."""
    first = path.partition("/")[0]
    return first in ("", ".", "..") or first in _entries(folder)


@cache
def _imported_files(statement: Statement, file: Path, _import_folders: int) -> list[Path | None]:
    return list(_imports(statement.node, file))


def _imports(statement: ast.stmt, file: Path) -> Iterator[Path | None]:
    """Yield the file of each module and package that the statement may import."""
    for node in ast.walk(statement):
        if isinstance(node, ast.Import | ast.ImportFrom):
            module, level = getattr(node, "module", None), getattr(node, "level", 0)
            for alias in node.names:
                parts = [*(module.split(".") if module else ()), *alias.name.split(".")]
                for length in range(1 - bool(level), len(parts) + 1):
                    yield _imported_file(".".join(parts[:length]), level, file)


def _imported_file(name: str, level: int, file: Path) -> Path | None:
    """Return the file of the module that `file` imports, with `level` dots before its name."""
    if not level:
        return find_module(name, file.parent)
    return _module_in(file.parents[min(level, len(file.parents)) - 1], name)


def _module_in(folder: Path, name: str) -> Path | None:
    stem = folder.joinpath(*name.split("."))
    return next(filter(os.path.isfile, (stem / "__init__.py", Path(f"{stem}.py"))), None)


@lru_cache(4096)
def is_users_file(file: Path) -> bool:
    """Return whether it is Python source, and neither a library's nor Sparring's."""
    if file.suffix != ".py" or "site-packages" in file.parts or user_code.is_installed(file):
        return False
    # `pip install --target` puts libraries in any folder, each beside its .dist-info.
    above = (folder.parent for folder in file.parents if "__init__.py" in _entries(folder))
    return not any(name.endswith(".dist-info") for folder in above for name in _entries(folder))


def _installed_package(file: Path | None) -> str | None:
    """Return the installed package that holds the file, unless its names state their versions."""
    found = re.search(r"(?:site|dist)-packages/(\w+)", str(file))
    return found[1] if found and found[1] not in VERSIONED_PACKAGES else None
