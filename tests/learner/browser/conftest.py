import shutil
from dataclasses import replace

import numpy as np
import pytest

from sparring.protocols.checkpoint import checkpoints_of, read_checkpoint, write_checkpoint
from tests.support import CONSTANTS, TINY_KUHN, train

TINY = {"steps": 200, "shards": 1, "games_per_shard": 8, "evaluators": 0, "passes": 1}


@pytest.fixture(scope="session")
def kuhn(tmp_path_factory):
    path = tmp_path_factory.mktemp("runs") / "shark"
    train(path, game="kuhn", **TINY_KUHN | TINY)
    return path


@pytest.fixture(scope="session")
def guesser(tmp_path_factory):
    """It has met two hiders, each of which always makes the same move."""
    path = tmp_path_factory.mktemp("runs") / "guesser"
    train(
        path, game="tests.games:Guess", seat="guesser", opponents=CONSTANTS, history_size=4, **TINY
    )
    return path


@pytest.fixture
def out(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path / "games"


@pytest.fixture(scope="session")
def lively_kuhn(kuhn, tmp_path_factory):
    """A barely trained agent ignores its history, which would hide mistakes. This one does not."""
    path = shutil.copytree(kuhn, tmp_path_factory.mktemp("lively") / "run")
    checkpoint = read_checkpoint(path)
    rng, arrays = np.random.default_rng(0), {}
    for policy, own in checkpoint.weights.arrays.items():
        noise = {
            n: rng.normal(0, 0.2, a.shape).astype(a.dtype) for n, a in own.items() if a.ndim == 2
        }
        arrays[policy] = own | noise
    weights = replace(checkpoint.weights, arrays=arrays)
    write_checkpoint(checkpoints_of(path)[-1], replace(checkpoint, weights=weights))
    return path
