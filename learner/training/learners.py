"""Builds a run's learner and its first weights, and hands each part its own settings."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from sparring.actors.policy.policy import Policy
from sparring.actors.workers.isolation import one_blas_thread
from sparring.learner.config.plan import Plan
from sparring.learner.config.safety import adversary_settings
from sparring.protocols.checkpoint import Checkpoint, read_checkpoint
from sparring.protocols.errors import InputError
from sparring.protocols.messages import Weights, is_adversary
from sparring.protocols.registries import ALGORITHMS, LOSS_TERMS, REWARD_TERMS
from sparring.protocols.settings import Settings
from sparring.protocols.settings.fields import part
from sparring.protocols.settings.learning import OptimiserSettings, ReturnSettings, TermSettings
from sparring.protocols.streams import Purpose, stream
from sparring.protocols.user_code import look_up

# The algorithms are imported on first use, so that they load while the actors start.
if TYPE_CHECKING:
    from sparring.learner.algorithms.base import Algorithm, LossTerm, RewardTerm, Term
    from sparring.learner.algorithms.learner import Learner

T = TypeVar("T", bound="Term")


def make_learner(
    plan: Plan,
    checkpoint: Checkpoint | None,
    algorithm: "type[Algorithm] | None" = None,
    device: str = "cpu",
) -> "Learner":
    """Return a learner with the checkpoint's weights, those of --start-from, or new ones.

    `algorithm` replaces the one that --algo names.
    """
    settings = plan.settings
    if checkpoint:
        if checkpoint.weights.specs != plan.specs:
            raise InputError(
                f"{settings.game} or its opponents have changed since the run was saved. "
                "Restore them, or begin a new run."
            )
        return learner_from_weights(checkpoint.weights, settings, algorithm, device)
    weights = initial_weights(plan)
    if not settings.start_from:
        return learner_from_weights(weights, settings, algorithm, device)

    source = read_checkpoint(settings.start_from, to_play=False)
    source_policies = _copy_layers(source.weights, weights, settings.start_from)
    if settings.reward_scale:  # The copy has replaced the scale that this run asks for.
        for arrays in weights.arrays.values():
            arrays["reward_scale"] = np.array([settings.reward_scale], np.float32)
    learner = learner_from_weights(weights, settings, algorithm, device)
    if source.training:
        for name, source_name in source_policies.items():
            learner.policies[name].normaliser.load(source.training.optimisers[source_name])
    return learner


def learner_from_weights(
    weights: Weights,
    settings: Settings,
    algorithm: "type[Algorithm] | None" = None,
    device: str = "cpu",
) -> "Learner":
    """Return a learner that starts from `weights`, with a new optimiser."""
    from sparring.learner.algorithms.learner import Learner, PolicyLearner
    from sparring.learner.algorithms.objective import Objective
    from sparring.learner.algorithms.q_learning.team import TeamLearner

    algorithm = algorithm or _algorithm_class(settings)
    optimiser, policies = part(OptimiserSettings, settings), {}
    for name, spec in weights.specs.items():
        policy, own = Policy(spec), _settings_of(name, settings)
        losses, rewards = _make_terms(policy, own) if algorithm.learns_online else ([], [])
        method = algorithm(policy, part(algorithm.settings_class, own))
        objective = Objective(method, losses, rewards, part(ReturnSettings, own))
        policies[name] = PolicyLearner(objective, weights.arrays[name], optimiser, device)
    return (TeamLearner if algorithm.trains_team else Learner)(weights, policies, settings.seed)


def initial_weights(plan: Plan) -> Weights:
    """Return version 0 of the weights, with the layers of the terms and of the algorithm."""
    settings = plan.settings
    algorithm = _algorithm_class(settings)
    arrays = {}
    for index, (name, spec) in enumerate(plan.specs.items()):
        policy, own = Policy(spec), _settings_of(name, settings)
        layers = [layer for term in chain(*_make_terms(policy, own)) for layer in term.layers]
        if index == 0 or not algorithm.trains_team:  # A team's first policy holds its one mixer.
            layers += algorithm(policy, part(algorithm.settings_class, settings)).layers
        with one_blas_thread():
            arrays[name] = policy.initial(stream(settings.seed, Purpose.WEIGHTS, index), layers)
        arrays[name]["reward_scale"] = np.array([settings.reward_scale or 1], np.float32)
    return Weights(0, plan.game.spec, plan.policy_of_seat, plan.specs, arrays)


def _settings_of(policy: str, settings: Settings) -> Settings:
    return adversary_settings(settings) if is_adversary(policy) else settings


def _algorithm_class(settings: Settings) -> "type[Algorithm]":
    from sparring.learner.algorithms.base import Algorithm

    return look_up(ALGORITHMS, settings.algo or "appo", Algorithm)


def _make_terms(policy: Policy, settings: Settings) -> tuple[list["LossTerm"], list["RewardTerm"]]:
    """Return the registered terms and the user's own, except those whose weight is 0."""
    from sparring.learner.algorithms.base import LossTerm, RewardTerm

    term_settings = part(TermSettings, settings)

    def make(registry: Mapping[str, str], user_terms: Sequence[str], base: type[T]) -> list[T]:
        classes = (look_up(registry, name, base) for name in (*registry, *user_terms))
        terms = (term_class(policy, term_settings) for term_class in classes)
        return [term for term in terms if term.weight]

    losses = make(LOSS_TERMS, settings.loss_terms, LossTerm)
    return losses, make(REWARD_TERMS, settings.reward_terms, RewardTerm)


def _copy_layers(source: Weights, target: Weights, path: str) -> dict[str, str]:
    """Put the layers of `source` into `target`. Return the source of each of `target`'s policies.

    The layers that act must fit. Other heads, such as the critic, keep their new weights if not.
    """
    source_policies = {}
    for name, arrays in target.arrays.items():
        if is_adversary(name) and name not in source.specs:
            continue
        source_name = name if is_adversary(name) else source.policy_for(target.specs[name].seat)
        source_arrays = source.arrays[source_name] if source_name else {}
        for layer, array in arrays.items():
            if layer in source_arrays and source_arrays[layer].shape == array.shape:
                arrays[layer] = source_arrays[layer]
            elif layer.startswith(("torso", "encoder", "actor")):
                raise InputError(
                    f"--start-from {path} has other spaces or another network: {layer} does not "
                    "fit. Train with its settings.yaml as the settings file, and a new --out."
                )
        source_policies[name] = source_name or ""
    return source_policies
