"""Finds the data files that some code reads, from the strings in it."""

import ast
import os
import re
from itertools import product
from pathlib import Path

from sparring.protocols import user_code
from sparring.protocols.dependencies.modules import (
    folder_entries,
)
from sparring.protocols.dependencies.statements import (
    FOLDER_NAME,
    is_text,
    templates,
    words_in,
)

FILE_NAME = re.compile(r"[^\n\0]{1,500}\.\w{1,12}")
WRITING_MODE = re.compile(r"[bt+]*[wax][bt+]*")
WRITING_METHODS = {"write_text", "write_bytes", "touch", "unlink", "mkdir"}
WRITING_FUNCTIONS = {"save", "savez", "savetxt", "savefig", "to_csv", "FileHandler", "basicConfig"}
LISTINGS = {"glob", "iglob", "rglob", "listdir", "scandir", "iterdir"}
FILE_PATTERN = re.compile(r"[\w./-]*\*[\w./*-]*\.(?!py$|log$)\w+")  # as in levels/*.txt


def find_data_files(
    nodes: list[ast.AST], words: set[str], arguments: list[tuple[str, str]], beside: list[Path]
) -> dict[str, Path]:
    """Return the files that the code names, less those that it writes.

    The code has these `nodes` and `words`, is called with `arguments`, and lies in `beside`.
    """
    written = _written_words(nodes)
    texts = {text for key, text in arguments if key not in written} - written
    texts |= {str(node.value) for node in nodes if is_text(node)} - written
    stems = set(filter(FOLDER_NAME.fullmatch, texts))
    homes = [*beside, user_code.locate(Path.cwd())]
    homes += [home.parent for home in homes] if {"parent", "parents"} & words else []
    homes = list(dict.fromkeys(homes))
    inner = (home / text for text in sorted(stems) for home in homes if _may_hold(home, text))
    folders = list(filter(os.path.isdir, dict.fromkeys([*homes, *inner])))
    for before, after in {one for one in templates(nodes) if one[1] not in written}:
        place, start = os.path.split(before)
        for name in (name for folder in folders for name in folder_entries(folder / place)):
            stem = name.removeprefix(start).removesuffix(after)
            texts |= {before + stem + after} if stem in stems and stem != name else set()
    found = {} if words.isdisjoint(LISTINGS) else _listed_files(homes, folders, texts)
    for text in filter(FILE_NAME.fullmatch, texts):
        path = os.path.expanduser(text)  # noqa: PTH111
        places = (folder / path for folder in folders if _may_hold(folder, path))
        if not text.endswith(".log") and (file := next(filter(os.path.isfile, places), None)):
            found[text] = file
    if "load_agent" in words:  # A run's folder stands for its newest checkpoint.
        runs = (sorted(folder.glob("checkpoints/update-*.ckpt")) for folder in folders)
        found |= {f"run {number}": run[-1] for number, run in enumerate(filter(None, runs))}
    return found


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
        modes = (WRITING_MODE.fullmatch(str(one.value)) for one in given if is_text(one))
        if name in WRITING_METHODS or (name == "open" and any(modes)):
            written |= words_in(call)
        elif name in WRITING_FUNCTIONS:
            written |= words_in(*given)
    flows: list[tuple[frozenset[str], frozenset[str]]] = []  # the names that get a value, and its
    for node in nodes if written else ():
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            flows.append((words_in(*targets) - {"self"}, words_in(node.value)))
        elif isinstance(node, ast.arguments):
            pairs = zip(reversed(node.args), reversed(node.defaults), strict=False)
            flows += [(frozenset([arg.arg]), words_in(default)) for arg, default in pairs]
    while more := {w for names, words in flows if names & written for w in words} - written:
        written |= more
    return written


def _may_hold(folder: Path, path: str) -> bool:
    """Rule out most of a large project's strings as paths, without asking the disk for each."""
    first = path.partition("/")[0]
    return first in ("", ".", "..") or first in folder_entries(folder)
