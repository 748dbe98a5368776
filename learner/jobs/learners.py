"""Builds the learner and its first weights. Only this part of the set-up needs torch."""

import re
from typing import TYPE_CHECKING

import numpy as np

from actors.policy.policy import Policy
from actors.workers.isolation import one_blas_thread
from learner.setup.plan import Plan
from protocols.checkpoint import Checkpoint, read_checkpoint
from protocols.errors import InputError
from protocols.messages import Weights
from protocols.streams import Purpose, stream

if TYPE_CHECKING:
    from learner.algorithms.learner import Learner


def check_device(name: str) -> None:
    if not (match := re.fullmatch(r"auto|cpu|(cuda)(?::(\d+))?", name)):
        raise InputError(f"--device must be auto, cpu, cuda or cuda:N, not {name!r}.")
    if match[1]:
        import torch

        if int(match[2] or 0) >= (count := torch.cuda.device_count()):
            raise InputError(
                f"--device {name} needs a GPU that torch cannot find: it sees {count}. "
                "Use --device cpu, or install a CUDA build of torch."
            )


def make_learner(plan: Plan, checkpoint: Checkpoint | None) -> "Learner":
    import torch

    from learner.algorithms.learner import Learner

    settings = plan.settings
    automatic = "cuda" if torch.cuda.is_available() else "cpu"
    device = torch.device(automatic if settings.device == "auto" else settings.device)
    if checkpoint:
        if checkpoint.weights.specs != plan.specs:
            raise InputError(
                f"{settings.game} or its opponents have changed since the run was saved. "
                "Restore them, or begin a new run."
            )
        return Learner(checkpoint.weights, settings, device)
    if not settings.start_from:
        return Learner(initial_weights(plan), settings, device)

    source = read_checkpoint(settings.start_from)
    weights, names = _inherit(initial_weights(plan), source.weights, settings.start_from)
    learner = Learner(weights, settings, device)
    if source.training:
        for name, old_name in names.items():
            learner.policies[name].normaliser.load(source.training.optimisers[old_name])
    return learner


def initial_weights(plan: Plan) -> Weights:
    arrays = {}
    with one_blas_thread():
        for number, (name, spec) in enumerate(plan.specs.items()):
            arrays[name] = Policy(spec).initial(stream(plan.settings.seed, Purpose.WEIGHTS, number))
            arrays[name]["reward_scale"] = np.array([plan.settings.reward_scale or 1], np.float32)
    return Weights(0, plan.game.spec, plan.policy_of_seat, plan.specs, arrays)


def _inherit(fresh: Weights, source: Weights, path: str) -> tuple[Weights, dict[str, str]]:
    """`fresh` with the layers of `source`, and the policy of `source` that each one continues."""
    names = {}
    for name, arrays in fresh.arrays.items():
        old_name = source.policy_for(fresh.specs[name].seat)
        old = source.arrays[old_name] if old_name else {}
        for layer, array in arrays.items():
            if layer in old and old[layer].shape == array.shape:
                arrays[layer] = old[layer]
            elif layer.startswith(("torso", "encoder", "actor")):  # Other heads may start anew.
                raise InputError(
                    f"--start-from {path} has other spaces or another network: {layer} does not "
                    "fit. Train with its settings.yaml as the settings file, and a new --out."
                )
        names[name] = old_name or ""
    return fresh, names
