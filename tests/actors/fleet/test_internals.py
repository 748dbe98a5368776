"""Ray's private names: ours are all in one file, and the installed Ray still has and uses each."""

import ast
import inspect
import re
from pathlib import Path
from types import SimpleNamespace

import pytest
from ray import _raylet
from ray._private import node, services, worker

from sparring.actors.fleet import internals

FILE = Path(internals.__file__)
OVERRIDDEN = [
    (call.args[0].id, keyword.arg)
    for call in ast.walk(ast.parse(FILE.read_text()))
    if isinstance(call, ast.Call) and getattr(call.func, "id", None) == "overridden"
    for keyword in call.keywords
]
REPLACED_METHODS = [name for name in vars(internals.BareNode) if not name.startswith("__")]


def test_no_other_file_uses_a_private_name_or_a_mock():
    private = re.compile(r"\bray[\w.]*\._\w|from ray\S* import .*\b_\w|context\.worker|unittest")
    assert [path for path in FILE.parent.glob("*.py") if private.search(path.read_text())] == [FILE]
    assert "unittest" not in FILE.read_text()


def test_ray_still_has_and_uses_each_name_that_we_override():
    source = "".join(map(inspect.getsource, (node, services, worker)))
    source += Path(_raylet.__file__).read_bytes().decode("latin-1")  # Compiled, but names stay.
    assert OVERRIDDEN and REPLACED_METHODS
    for module, name in OVERRIDDEN:
        assert hasattr(getattr(internals, module), name)
        assert source.count(name) > source.count(f"def {name}"), name
    for name in REPLACED_METHODS:
        assert hasattr(node.Node, name)
        assert f"self.{name}(" in source


def test_ray_still_has_each_name_that_we_read():
    modules = "ray_constants|services|utils|worker"
    read = re.findall(rf"\b({modules})\.(\w+)", FILE.read_text())
    assert read
    assert all(hasattr(getattr(internals, module), name) for module, name in read)
    internals.forget_token()


def test_an_override_is_undone_and_refuses_a_name_that_is_gone():
    owner = SimpleNamespace(kept=1)
    with pytest.raises(KeyError), internals.overridden(owner, kept=2):
        raise KeyError(owner.kept)
    with pytest.raises(AttributeError, match="gone"), internals.overridden(owner, kept=3, gone=4):
        pass
    assert vars(owner) == {"kept": 1}
