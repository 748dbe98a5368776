"""A user's project in a folder of its own, and stored files as a stranger could write them."""

import sys
from dataclasses import replace
from pathlib import Path

from protocols import consent, imports
from protocols.checkpoint import checkpoints_of, read_checkpoint, write_checkpoint
from tests.support import train

GAME = """
from functools import partial
from os import makedirs
from pathlib import Path

from pettingzoo.classic.rps.rps import parallel_env

from tests.games import Guess

HERE = Path(__file__).parent
curried = partial(Guess)


def make(bot=None):
    (HERE / "played").touch()
    return Guess()


def zero(observation):
    return 0


def network(spec):
    import torch

    return torch.nn.Linear(spec.floats, 3)
"""
TRAP = "from pathlib import Path\nPath({!r}).touch()\ndef make(*_): ...\n"
TINY = {
    "steps": 32,
    "shards": 1,
    "games_per_shard": 8,
    "passes": 1,
    "minibatches": 1,
    "hidden": 4,
    "evaluators": 0,
    "test_pass": 2,
}
OWN = {"game": "g.py:make", "seat": "guesser", "opponents": "g.py:zero"}


def tiny(out, **settings):
    return train(out, **TINY | settings)


def forget(monkeypatch, state):
    """As on a fresh machine, or with runs from before anything was remembered."""
    monkeypatch.setenv("XDG_STATE_HOME", str(state / f"state-{len(list(state.iterdir()))}"))
    monkeypatch.setattr(consent, "_remembered", set())
    monkeypatch.setattr(sys, "path", [p for p in sys.path if p not in imports.added_folders])
    Path(consent._note("")).parent.mkdir(parents=True)


def forge(run, policy=None, spaces=..., **settings):
    """Change a run's newest checkpoint, checksum and all."""
    path = checkpoints_of(Path(run))[-1]
    checkpoint = read_checkpoint(path, to_play=False)
    specs = {
        name: replace(spec, settings=replace(spec.settings, **policy or {}))
        for name, spec in checkpoint.weights.specs.items()
    }
    changed = replace(
        checkpoint,
        settings=checkpoint.settings | settings,
        weights=replace(checkpoint.weights, specs=specs),
        spaces=checkpoint.spaces if spaces is ... else spaces,
    )
    write_checkpoint(path, changed)
    return path
