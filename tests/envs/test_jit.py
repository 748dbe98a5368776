"""Numba's cache never runs stale code, and never ends a run."""

import ast
import errno
import importlib
import logging
import sys
from pathlib import Path

import numba
import pytest
from numba.core import caching

from sparring.envs import jit

ENVS = Path(jit.__file__).parent


@pytest.fixture
def cache(tmp_path, monkeypatch, caplog):
    """An empty cache folder, in a process that has given no warning yet."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    caplog.set_level(logging.WARNING, "sparring")
    jit._warn_once.cache_clear()
    return tmp_path / "cache"


def fresh_double():
    """The same function each time, as a new process would define it."""

    def double(x):
        return 2 * x

    return jit.compiled(double)


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("damage", [lambda data: data[: len(data) // 2], lambda data: b"junk"])
def test_a_damaged_cache_file_is_replaced(cache, caplog, suffix, damage):
    fresh_double()(1)
    (path,) = cache.rglob(f"*.{suffix}")
    path.write_bytes(damage(path.read_bytes()))
    assert fresh_double()(2) == 4 and caplog.text.count("cache is unreadable") == 1
    later = fresh_double()
    assert later(3) == 6 and later.stats.cache_hits


@pytest.mark.slow
@pytest.mark.parametrize("step", ["_save_index", "_save_data"])
def test_a_full_cache_folder_is_only_a_warning(cache, caplog, monkeypatch, step):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(caching.IndexDataCacheFile, step, fail)
    assert (fresh_double()(2), fresh_double()(0.25)) == (4, 0.5)
    assert caplog.text.count("No space left on device") == caplog.text.count("NUMBA_CACHE_DIR") == 1
    assert not list(cache.rglob("*.nb*"))


@pytest.mark.slow
def test_without_a_cache_folder_it_compiles_anyway_and_says_so_once(cache, caplog, monkeypatch):
    monkeypatch.setattr(caching.CacheImpl, "_locator_classes", [])
    double, _ = fresh_double(), fresh_double()
    assert double(2) == 4 and double.signatures
    assert caplog.text.count("NUMBA_CACHE_DIR") == 1


@pytest.mark.slow
def test_an_edit_to_a_callee_in_another_folder_takes_effect(cache, tmp_path, monkeypatch):
    head = "from sparring.envs.jit import compiled\n"
    for folder in ("callers", "callees"):
        (tmp_path / folder).mkdir()
        monkeypatch.syspath_prepend(tmp_path / folder)
    (tmp_path / "callers/caller.py").write_text(
        f"{head}from callee import inner\n@compiled\ndef outer(): return inner()"
    )
    for answer in (1, 22):
        (tmp_path / "callees/callee.py").write_text(
            f"{head}@compiled\ndef inner(): return {answer}"
        )
        importlib.invalidate_caches()
        jit._digest.cache_clear()
        assert importlib.import_module("caller").outer() == answer
        for name in ("caller", "callee"):
            del sys.modules[name], jit._source_files[name]


def test_the_digest_covers_every_file_that_a_compiled_game_takes_a_name_from():
    paths = [path for path in ENVS.rglob("*.py") if "\n@compiled\n" in path.read_text()]
    assert len(paths) > 10
    for path in paths:
        module = ".".join(["sparring.envs", *path.relative_to(ENVS).with_suffix("").parts])
        importlib.import_module(module)
        statements = ast.parse(path.read_text()).body
        used = {
            node.id
            for function in statements
            if "compiled" in map(ast.unparse, getattr(function, "decorator_list", ()))
            for statement in function.body
            for node in ast.walk(statement)
            if isinstance(node, ast.Name)
        }
        for statement in statements:
            if isinstance(statement, ast.ImportFrom) and statement.module.startswith("sparring"):
                for alias in (alias for alias in statement.names if alias.name in used):
                    origin = sys.modules.get(f"{statement.module}.{alias.name}")
                    source = Path((origin or sys.modules[statement.module]).__file__)
                    assert source in jit._source_files[module], (module, alias.name)
