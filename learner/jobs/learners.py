"""Builds the learner and its first weights. Only the plain path imports torch."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from actors.policy.policy import Policy
from actors.workers.isolation import one_blas_thread
from learner.setup.plan import Plan
from protocols.checkpoint import Checkpoint, read_checkpoint
from protocols.errors import InputError
from protocols.messages import Weights
from protocols.registries import ALGORITHMS, LOSS_TERMS, REWARD_TERMS, look_up
from protocols.settings import Settings
from protocols.settings.fields import part
from protocols.settings.learning import OptimiserSettings, ReturnSettings, TermSettings
from protocols.streams import Purpose, stream

if TYPE_CHECKING:
    from learner.algorithms.learner import Learner
    from learner.algorithms.seams import Algorithm, LossTerm, RewardTerm, Term

T = TypeVar("T", bound="Term")


def make_learner(
    plan: Plan,
    checkpoint: Checkpoint | None,
    algorithm: "type[Algorithm] | None" = None,
    device: str = "cpu",
) -> "Learner":
    settings = plan.settings
    if checkpoint:
        if checkpoint.weights.specs != plan.specs:
            raise InputError(
                f"{settings.game} or its opponents have changed since the run was saved. "
                "Restore them, or begin a new run."
            )
        return learner_for(checkpoint.weights, settings, algorithm, device)
    if not settings.start_from:
        return learner_for(initial_weights(plan), settings, algorithm, device)

    source = read_checkpoint(settings.start_from, to_play=False)
    weights, names = _inherit(initial_weights(plan), source.weights, settings.start_from)
    if settings.reward_scale:  # The run's own scale came with its layers.
        for arrays in weights.arrays.values():
            arrays["reward_scale"] = np.array([settings.reward_scale], np.float32)
    learner = learner_for(weights, settings, algorithm, device)
    if source.training:
        for name, old_name in names.items():
            learner.policies[name].normaliser.load(source.training.optimisers[old_name])
    return learner


def learner_for(
    weights: Weights,
    settings: Settings,
    algorithm: "type[Algorithm] | None" = None,
    device: str = "cpu",
) -> "Learner":
    """Hands each part its own settings."""
    from learner.algorithms.learner import Learner, PolicyLearner
    from learner.algorithms.objective import Objective
    from learner.algorithms.q_learning.team import TeamLearner

    kind = algorithm or _algorithm(settings)
    policies = {}
    for name, spec in weights.specs.items():
        policy, returns = Policy(spec), part(ReturnSettings, settings)
        losses, rewards = _terms(policy, settings) if kind.plays else ([], [])
        objective = Objective(kind(policy, part(kind.section, settings)), losses, rewards, returns)
        optimiser = part(OptimiserSettings, settings)
        policies[name] = PolicyLearner(objective, weights.arrays[name], optimiser, device)
    return (TeamLearner if kind.joint else Learner)(weights, policies, settings.seed)


def initial_weights(plan: Plan) -> Weights:
    arrays, settings = {}, plan.settings
    for number, (name, spec) in enumerate(plan.specs.items()):
        policy = Policy(spec)
        layers = [layer for term in chain(*_terms(policy, settings)) for layer in term.layers]
        if not ((kind := _algorithm(settings)).joint and number):  # A team's lie with its first.
            layers += kind(policy, part(kind.section, settings)).layers
        with one_blas_thread():
            arrays[name] = policy.initial(stream(settings.seed, Purpose.WEIGHTS, number), layers)
        arrays[name]["reward_scale"] = np.array([settings.reward_scale or 1], np.float32)
    return Weights(0, plan.game.spec, plan.policy_of_seat, plan.specs, arrays)


def _algorithm(settings: Settings) -> "type[Algorithm]":
    from learner.algorithms.seams import Algorithm

    return look_up(ALGORITHMS, settings.algo or "appo", Algorithm)


def _terms(policy: Policy, settings: Settings) -> tuple[list["LossTerm"], list["RewardTerm"]]:
    from learner.algorithms.seams import LossTerm, RewardTerm

    def made(registry: Mapping[str, str], own: Sequence[str], base: type[T]) -> list[T]:
        kinds = (look_up(registry, name, base) for name in (*registry, *own))
        terms = (kind(policy, part(TermSettings, settings)) for kind in kinds)
        return [term for term in terms if term.weight]

    losses = made(LOSS_TERMS, settings.loss_terms, LossTerm)
    return losses, made(REWARD_TERMS, settings.reward_terms, RewardTerm)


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
