"""Small runs and handwritten logs for the offline tests."""

import csv
import json
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks import offline as benchmark
from sparring.envs.catalogue import load_game
from sparring.learner.config.stored import record_use
from sparring.learner.offline.datasets.dataset import Dataset
from sparring.learner.offline.datasets.steps import Steps
from sparring.protocols.checkpoint import Checkpoint, checkpoint_path, write_checkpoint
from tests.learner.evaluation.agents import NO_SURVEY
from tests.support import lively_weights, make_plan

FIXTURES = Path(__file__).parent / "data"
TWO_STEPS = {"game": "benchmarks.offline:Delayed", "game_args": {"length": 2}}


def lively_run(path, **settings):
    """Save a run whose untrained policy acts far from uniformly, and return its folder."""
    is_built_in = settings.get("game", "kuhn") == "kuhn"
    plan = make_plan(**settings if is_built_in else settings | NO_SURVEY)
    record_use(plan.settings)  # Training would do so, and thereby trust the game.
    checkpoint = Checkpoint(asdict(plan.settings), lively_weights(plan))
    write_checkpoint(checkpoint_path(path, 0), checkpoint)
    return path


def tabular_run(path, observations, probabilities, **settings):
    """Save a run that takes action 1 with probabilities[k] at observations[k]."""
    record_use(make_plan(**settings | NO_SURVEY).settings)
    return benchmark.tabular_run(path, observations, probabilities, **settings | NO_SURVEY)


def two_step_rows(episodes=8):
    """Uniform play, with the four pairs of actions in turn."""
    return [
        {
            "eps_id": f"e{episode}",
            "t": t,
            "obs": [t],
            "actions": episode >> t & 1,
            "action_prob": 0.5,
            "rewards": float(t * episode % 2),
            "new_obs": [1],
            "terminateds": t == 1,
            "truncateds": False,
        }
        for episode in range(episodes)
        for t in range(2)
    ]


def write(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(rows), path)
    elif path.suffix == ".csv":
        with path.open("w", newline="") as file:
            csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
    else:
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def without(rows, *names):
    return [{key: value for key, value in row.items() if key not in names} for row in rows]


def read(source, game, *, seat=None, history_size=1, **options):
    """Return one seat's assembled steps."""
    game = load_game(game, {}, None)
    dataset = Dataset(source, game, {seat or game.spec.seat_names[0]: history_size}, **options)
    return Steps.join([steps for _, steps in dataset])


def point_estimates(result):
    return {name: estimate["value"] for name, estimate in result["estimates"].items()}


def episode_returns(steps):
    return np.add.reduceat(steps.reward, np.flatnonzero(steps.t == 0))
