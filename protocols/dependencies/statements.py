"""Splits a module into its top-level statements, and says what each defines and mentions."""

import ast
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import TypeGuard

FOLDER_NAME = re.compile(r"[\w./~-]{1,200}")
TELLING_NODES = ast.Constant | ast.JoinedStr | ast.Call | ast.Assign | ast.AnnAssign | ast.arguments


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
                one for one in node.body if not (isinstance(one, ast.Expr) and is_text(one.value))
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
    return [Statement(node, ast.unparse(node), _defined(node), words_in(node)) for node in nodes]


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


def _defined(node: ast.stmt) -> frozenset[str]:
    match node:
        case ast.FunctionDef() | ast.ClassDef():
            # Any other decorator may enter the definition in a table.
            if all("dataclass" in words_in(decorator) for decorator in node.decorator_list):
                return frozenset([node.name])
        case ast.Import(names=[alias]) | ast.ImportFrom(names=[alias]) if alias.name != "*":
            return frozenset([alias.asname or alias.name.partition(".")[0]])
        case ast.Assign() | ast.AnnAssign():
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            parts = [part for target in targets for part in ast.walk(target)]
            if not any(isinstance(part, ast.Attribute | ast.Subscript) for part in parts):
                return frozenset(part.id for part in parts if isinstance(part, ast.Name))
    return frozenset()


def words_in(*trees: ast.AST) -> frozenset[str]:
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
            case ast.Call(func=ast.Name(id="getattr"), args=[_, key, *_]) if not is_text(key):
                words.add("computed getattr")
    return frozenset(words)


def is_text(node: ast.AST) -> TypeGuard[ast.Constant]:
    return isinstance(node, ast.Constant) and isinstance(node.value, str)


def templates(nodes: Iterable[ast.AST]) -> Iterator[tuple[str, str]]:
    """Yield the text around the gap of each f"layouts/{name}.txt" or name + ".txt"."""
    for node in nodes:
        if isinstance(node, ast.JoinedStr):
            text = "".join(str(part.value) if is_text(part) else "\0" for part in node.values)
            before, gap, after = text.partition("\0")
            if gap and "." in text and FOLDER_NAME.fullmatch(before + after):
                yield before, after
        elif is_text(node) and re.fullmatch(r"\.\w+", str(node.value)):
            yield "", str(node.value)
