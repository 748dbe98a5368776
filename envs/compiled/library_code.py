"""Tells whether a library's installed code has the rules that its twin was tested against.

A version number would not: forks and edited copies keep theirs, and most releases leave a game's
rules alone. So the code itself is hashed, without what cannot change play.
"""

import ast
import hashlib
import importlib
import inspect
from collections.abc import Iterator
from functools import cache

MPE_MODULES = [f"mpe2._mpe_utils.{m}" for m in ("core", "partial_observability", "simple_env")]
IGNORED_DEFINITIONS = {"render", "draw", "enable_render", "close", "CartPoleVectorEnv"}
IGNORED_FIELDS = {"annotation", "returns", "bases", "decorator_list", "ctx"}


@cache
def rules_digest(module: str) -> str | None:
    """Hash the module, with those that hold more of its rules. None if it has no source."""
    names = (module, *MPE_MODULES) if module.startswith("mpe2.") else (module,)
    try:
        trees = [ast.parse(inspect.getsource(importlib.import_module(name))) for name in names]
    except (ImportError, OSError):
        return None
    return hashlib.sha256(" ".join(_tokens(trees)).encode()).hexdigest()[:16]


def _tokens(node: object) -> Iterator[str]:
    """Yield the code's structure, names and numbers, alike in every version of Python."""
    match node:
        case list():
            for item in node:
                yield from _tokens(item)
        case ast.Import() | ast.ImportFrom() | ast.JoinedStr() | ast.Expr(ast.Constant()) | None:
            pass
        case ast.FunctionDef() | ast.ClassDef() if node.name in IGNORED_DEFINITIONS:
            pass
        case ast.AST():
            yield f"{type(node).__name__}("
            for name, value in ast.iter_fields(node):
                if name not in IGNORED_FIELDS:
                    yield from _tokens(value)
            yield ")"
        case _:
            yield repr(node)
