"""A run that ends with the mean of its last weights."""

import numpy as np
import pytest

import sparring
from sparring.actors.policy.constants import is_untrained
from sparring.learner.training.trainer import Trainer
from sparring.protocols.checkpoint import checkpoints_of, read_checkpoint
from tests.support import train

RUN = {"game": "tests.games:Guess", "steps": 800, "shards": 1, "games_per_shard": 50}
RUN |= {"evaluators": 0, "hidden": [8]}

pytestmark = pytest.mark.slow


def versions(run):
    every = (read_checkpoint(file).weights.arrays["shared"] for file in sorted(checkpoints_of(run)))
    return [{name: x for name, x in arrays.items() if not is_untrained(name)} for arrays in every]


def test_the_final_weights_are_the_mean_of_the_last_updates(tmp_path):
    every = {"checkpoint_every": 1, "keep_checkpoints": 0}
    train(tmp_path / "plain", **RUN, **every, averaged_share=0)
    train(tmp_path / "averaged", **RUN, averaged_share=0.4)
    plain, averaged = versions(tmp_path / "plain"), versions(tmp_path / "averaged")[-1]
    assert len(plain) == 9  # Three of the eight updates begin in the last 40%.
    for name, array in averaged.items():
        np.testing.assert_allclose(array, np.mean([own[name] for own in plain[-3:]], 0), atol=1e-6)
    assert any(not np.allclose(array, plain[-1][name]) for name, array in averaged.items())


def test_a_stop_inside_the_average_changes_no_weight(tmp_path, monkeypatch):
    whole, update = train(tmp_path / "whole", **RUN, averaged_share=0.5), Trainer._update

    def stopping(trainer):
        update(trainer)
        if trainer.progress.steps == 700:
            trainer.save()
            raise KeyboardInterrupt

    monkeypatch.setattr(Trainer, "_update", stopping)
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path / "cut", **RUN, averaged_share=0.5)
    assert sparring.train(resume=tmp_path / "cut")["weights_sha256"] == whole["weights_sha256"]
