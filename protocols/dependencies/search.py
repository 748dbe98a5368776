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
from pathlib import Path

from sparring.protocols.dependencies.data_files import find_data_files
from sparring.protocols.dependencies.modules import (
    find_module,
    imported_file,
    imported_files,
    installed_package,
    is_users_file,
)
from sparring.protocols.dependencies.statements import (
    Statement,
    is_text,
    parse,
    templates,
)

# Code that uses one of these can reach a definition without naming it.
REFLECTION = {"globals", "vars", "eval", "exec", "getmembers", "__subclasses__", "metaclass"}
REFLECTION |= {"__init_subclass__", "__dict__", "computed getattr"}
DYNAMIC_IMPORTS = {"import_module", "__import__"}
ENTRY_POINT = re.compile(r"([\w.]+):[\w.]+")  # as in gymnasium.register
READ_VARIABLE = re.compile(r"(?:environ\[|environ\.get\(|getenv\()'(\w+)'")
SET_VARIABLE = re.compile(r"environ(?:\.setdefault\(|\[(?='\w+'\] = ))'(\w+)'")
# These say where the code runs, or hold a secret.
MACHINE_VARIABLE = re.compile(
    r"^(HOME|USER|HOSTNAME|DISPLAY|TMPDIR)$|^(CUDA|SLURM|SDL|RAY)_|(PATH|THREADS|KEY|TOKEN|PASSWORD)$"
)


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
        self._script, self._package = file if script else None, installed_package(file)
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
        return find_data_files(nodes, self._words, self._arguments, [f.parent for f in self._kept])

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
                    self._follow(imported_files(statement, file, len(sys.path)))
            if len(kept) > count:
                self._follow(self._named_modules(file))
        return before != (len(self._kept), len(self._words), sum(map(len, self._kept.values())))

    def _named_modules(self, file: Path) -> Iterator[Path | None]:
        """Yield the modules that strings name, in code that imports by name."""
        nodes = [node for one in self._statements(file) for node in one.parts]
        texts = {str(node.value) for node in nodes if is_text(node)}
        texts |= {text for _, text in self._arguments}
        names = {found[1] for text in texts if (found := ENTRY_POINT.fullmatch(text))}
        if any(one.words & DYNAMIC_IMPORTS for one in self._statements(file)):
            names |= texts | {a + text + b for a, b in templates(nodes) for text in texts}
        return (find_module(name, file.parent) for name in sorted(names))

    def _follow(self, files: Iterable[Path | None]) -> None:
        for file in files:
            if file and file not in self._kept and self._is_users(file):
                self._kept[file] = set()

    def _is_users(self, file: Path) -> bool:
        """Return whether it is a source file of the user's, or of the package that we began in."""
        is_own = self._package and installed_package(file) == self._package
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
                source = imported_file(node.module or "", node.level, file)
                if source and is_users_file(source):
                    file, name = source, alias.name
    return file, name
