"""The methods, by name. Each is given by its import path, so that help needs no torch."""

import pkgutil
from collections.abc import Mapping
from typing import TypeVar

from protocols import imports
from protocols.errors import InputError

T = TypeVar("T")

ENCODERS = {
    "recall": "actors.policy.encoders.recall.encoder:RecallEncoder",
    "mean": "actors.policy.encoders.mean:MeanEncoder",
    "gru": "actors.policy.encoders.gru:GruEncoder",
    "multiscale": "actors.policy.encoders.multiscale:MultiscaleEncoder",
}
# Each name may have a preset too, in learner/setup/presets/algos.yaml.
ALGORITHMS = dict.fromkeys(("appo", "impala", "ppo", "a2c"), "learner.algorithms.vtrace:Vtrace")
ALGORITHMS |= {
    "dqn": "learner.algorithms.q_learning.dqn:Dqn",
    "apex": "learner.algorithms.q_learning.dqn:Dqn",
    "vdn": "learner.algorithms.q_learning.mixers:Vdn",
    "qmix": "learner.algorithms.q_learning.mixers:Qmix",
}
# A term takes part if its weight is not 0. Their order is that of the weights: add at the end.
LOSS_TERMS = {
    "identification": "learner.algorithms.losses.opponents:Identification",
    "opponent_action": "learner.algorithms.losses.opponents:OpponentAction",
    "opponent_obs": "learner.algorithms.losses.opponents:OpponentObs",
    "dynamics": "learner.algorithms.losses.dynamics:Dynamics",
    "prediction": "learner.algorithms.losses.prediction:Prediction",
}
REWARD_TERMS = {
    "habit": "learner.algorithms.rewards.habit:Habit",
    "novelty": "learner.algorithms.rewards.novelty:Novelty",
    "surprise": "learner.algorithms.rewards.surprise:Surprise",
    "population": "learner.algorithms.rewards.population:PopulationEntropy",
}
POOL_RECIPES = {
    "fcp": "learner.jobs.pools.fcp:Fcp",
    "mep": "learner.jobs.pools.mep:Mep",
    "brdiv": "learner.jobs.pools.brdiv:Brdiv",
    "psro": "learner.jobs.pools.psro:Psro",
    "habits": "learner.jobs.pools.habits:Habits",
}


def look_up(registry: Mapping[str, str], name: str, base: type[T]) -> type[T]:
    """One of ours, or the user's own subclass of `base` by its import path."""
    found = pkgutil.resolve_name(registry[name]) if name in registry else imports.load(name)
    if not (isinstance(found, type) and issubclass(found, base)):
        raise InputError(f"{name} must be a subclass of {base.__module__}.{base.__name__}.")
    if missing := sorted(getattr(found, "__abstractmethods__", ())):
        raise InputError(f"{name} must define {' and '.join(missing)}.")
    return found
