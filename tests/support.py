"""Short ways to a plan, rollouts, a run and a command, for the tests."""

import os
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

import sparring
from sparring.actors.fleet import Shared
from sparring.actors.workers.rollout import RolloutWorker
from sparring.learner.cli import run_command
from sparring.learner.config.plan import plan_training
from sparring.learner.config.resolve import resolve
from sparring.learner.training.learners import initial_weights
from sparring.learner.training.matchmaking.fixed import Matchmaker
from sparring.protocols import codec
from sparring.protocols.messages import Rollout

TINY_KUHN = {"history_size": 5, "games_per_shard": 8, "minibatches": 2, "warm_up_steps": 0}
# What tests rely on is named here, so that the preset may change.
TINY_KUHN |= {"hidden": (64, 64), "history_width": 64, "reward_scale": 2, "bonus_weight": 0.1}
CONSTANTS = ["tests.support:always_0", "tests.support:always_1"]


def always_0(observation):
    return 0


def always_1(observation):
    return 1


def make_plan(**settings):
    return plan_training(resolve(None, {"shards": 1} | settings))


def lively_weights(plan):
    """Untrained weights act almost uniformly, which would hide mistakes. These do not."""
    weights, rng = initial_weights(plan), np.random.default_rng(0)
    is_normalised = all(spec.seat.observation.unscaled for spec in plan.specs.values())

    def shaken(name, array):
        noise = rng.standard_normal(array.shape) * (0.02 if "torso" in name else 0.07)
        is_fixed = "scale" in name or (name == "obs_mean" and not is_normalised)
        return array if is_fixed else (array + noise).astype(np.float32)

    arrays = {p: {n: shaken(n, a) for n, a in own.items()} for p, own in weights.arrays.items()}
    return replace(weights, arrays=arrays)


def play(plan, weights=None, updates=1):
    """The first shard's rollouts, as the learner would get them."""
    worker, matchmaker = (
        RolloutWorker(plan.settings, plan.settings.bonus_weight > 0),
        Matchmaker(plan, None),
    )
    shared = Shared(codec.encode(weights or initial_weights(plan)))
    assignments = (matchmaker.assign(update, 0)[0] for update in range(updates))
    return [codec.decode(worker.run(codec.encode(a), shared, {}), Rollout) for a in assignments]


def tensors(arrays):
    return {name: torch.tensor(array, requires_grad=True) for name, array in arrays.items()}


def train(out, **settings):
    quiet = {"actors": 0, "metrics_port": 0, "checkpoint_every": "1B"}
    quiet |= {"test_every": "1B"} if settings.get("evaluators", 1) else {}
    return sparring.train(out=out, **quiet | settings)


def command(capfd, *arguments):
    """The exit status, standard output and standard error of a command."""
    capfd.readouterr()
    status = run_command([str(argument) for argument in arguments])
    return status, *capfd.readouterr()


def find_chromium():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        missing = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        missing("Chromium is not on PATH.")
    return chromium
