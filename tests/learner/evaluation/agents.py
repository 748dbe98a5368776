"""Saved agents and quick settings, for the tests of evaluation, pools and offline data."""

from dataclasses import asdict

from sparring.learner.config.stored import record_use
from sparring.protocols.checkpoint import Checkpoint, write_checkpoint

KUHN = {"history_size": 1, "seat": ["player_0", "player_1"], "hidden": 16, "minibatches": 2}
# Stating these skips the survey of a user's game, which takes half a second for each run.
NO_SURVEY = {"levels": {}, "one_copy": False}


def save_agent(plan, weights, folder):
    record_use(plan.settings)  # Training would do so, and thereby trust the game.
    write_checkpoint(folder / "agent.ckpt", Checkpoint(asdict(plan.settings), weights))
    return folder / "agent.ckpt"
