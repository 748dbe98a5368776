"""A user's project in a folder of its own, and stored files as a stranger could write them."""

from dataclasses import replace
from pathlib import Path

from sparring.protocols.checkpoint import checkpoints_of, read_checkpoint, write_checkpoint
from tests.support import train

GAME = """
import shutil
from pathlib import Path

from tests.games import Guess

HERE = Path(__file__).parent


def make(bot=None):
    (HERE / "played").touch()
    return Guess()


def clean(folder):
    shutil.rmtree(folder)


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
    """Start with an empty state folder, as on a fresh machine."""
    (folder := state / f"state-{len(list(state.iterdir()))}").mkdir()
    monkeypatch.setenv("XDG_STATE_HOME", str(folder))
    return folder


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
