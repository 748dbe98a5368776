"""The methods, by name. A new one needs its own file and one entry here.

Entries hold import paths rather than classes, so that help and planning need no torch. A path is
`sparring.folder.file:Class`. docs/extending.md says how to write each kind of method.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class EncoderEntry:
    """A history encoder, with what planning a run needs to know about it."""

    path: str
    own_settings: tuple[str, ...] = ()  # With another encoder, giving these brings a warning.
    predicts: bool = False  # It turns on the prediction loss and the surprise reward by default.
    needs_own_steps: bool = False  # It needs the seat's own observations, actions and rewards.
    forecasts: bool = False  # It needs the variables that random play finds in the observation.


@dataclass(frozen=True)
class AlgorithmEntry:
    """A choice of --algo: a class, and the settings that the choice implies."""

    path: str
    preset: Mapping[str, Any] = field(default_factory=dict)  # Defaults, by the settings' names.
    team: bool = False  # It learns the value of a team's joint action.
    clips: bool = False  # Its loss reads --clip-ratio, and so stands many steps on the same data.

    @property
    def q_learning(self) -> bool:
        """Whether it learns action values from a replay buffer."""
        return bool(self.preset.get("greedy_values"))


# A run with a history gets the first of these that its other settings allow, so add new encoders
# at the end.
ENCODERS = {
    "recall": EncoderEntry(
        "sparring.actors.policy.encoders.recall.encoder:RecallEncoder",
        own_settings=("recall_window",),
        predicts=True,
        needs_own_steps=True,
    ),
    "mean": EncoderEntry(
        "sparring.actors.policy.encoders.mean:MeanEncoder", own_settings=("has_episode_count",)
    ),
    "gru": EncoderEntry(
        "sparring.actors.policy.encoders.gru:GruEncoder", own_settings=("gradient_span",)
    ),
    "multiscale": EncoderEntry("sparring.actors.policy.encoders.multiscale:MultiscaleEncoder"),
    "forecast": EncoderEntry(
        "sparring.actors.policy.encoders.forecast.encoder:ForecastEncoder",
        own_settings=("recall_window",),
        predicts=True,
        needs_own_steps=True,
        forecasts=True,
    ),
    "stack": EncoderEntry(
        "sparring.actors.policy.encoders.stack:StackEncoder", needs_own_steps=True
    ),
}

_VTRACE = "sparring.learner.algorithms.vtrace.actor_critic:ActorCritic"
_DQN = "sparring.learner.algorithms.q_learning.dqn:Dqn"
_UNCLIPPED = {"clip_ratio": None, "passes": 1, "trace_decay": 1, "normalise_advantages": False}
_Q_LEARNING = {"greedy_values": True, "learning_rate": 1e-3}
_APEX = {"prioritisation": 0.6, "epsilon": 0.4, "epsilon_ladder": 7, "epsilon_share": 0.05}
DEFAULT_ALGORITHM = "appo"
ALGORITHMS = {
    "appo": AlgorithmEntry(_VTRACE, clips=True),
    "impala": AlgorithmEntry(_VTRACE, _UNCLIPPED, clips=True),
    "ppo": AlgorithmEntry(_VTRACE, {"lag": 0, "passes": 4, "trace_decay": 0.95}, clips=True),
    "a2c": AlgorithmEntry(_VTRACE, _UNCLIPPED | {"lag": 0, "minibatches": 1}, clips=True),
    "dqn": AlgorithmEntry(_DQN, _Q_LEARNING),
    "apex": AlgorithmEntry(_DQN, _Q_LEARNING | _APEX),
    "vdn": AlgorithmEntry(
        "sparring.learner.algorithms.q_learning.mixers:Vdn", _Q_LEARNING, team=True
    ),
    "qmix": AlgorithmEntry(
        "sparring.learner.algorithms.q_learning.mixers:Qmix",
        _Q_LEARNING | {"central_critic": True},
        team=True,
    ),
}

# Every run has every term here whose `weight` is not 0, so a new one reads it from a setting that
# is 0 by default. Layers are initialised in this order, so add new terms at the end.
LOSS_TERMS = {
    "identification": "sparring.learner.algorithms.loss_terms:Identification",
    "opponent_action": "sparring.learner.algorithms.loss_terms:OpponentAction",
    "opponent_obs": "sparring.learner.algorithms.loss_terms:OpponentObs",
    "dynamics": "sparring.learner.algorithms.loss_terms:Dynamics",
    "prediction": "sparring.learner.algorithms.loss_terms:Prediction",
}
REWARD_TERMS = {
    "habit": "sparring.learner.algorithms.reward_terms:Habit",
    "novelty": "sparring.learner.algorithms.reward_terms:Novelty",
    "surprise": "sparring.learner.algorithms.reward_terms:Surprise",
    "population": "sparring.learner.algorithms.reward_terms:PopulationEntropy",
    "private_goals": "sparring.learner.algorithms.private_goals:PrivateGoals",
}
# The choices of --recipe. Each is a subclass of `PoolRecipe`.
POOL_RECIPES = {
    "fcp": "sparring.learner.population.recipes.fcp:Fcp",
    "mep": "sparring.learner.population.recipes.mep:Mep",
    "habits": "sparring.learner.population.recipes.habits:Habits",
}
# Optional work between updates, by the setting that turns it on. Each is a subclass of `Periodic`
# that is made from the cluster and the plan.
PERIODIC_WORK = {
    "offline_data": "sparring.learner.offline.during_training:OfflineEvaluations",
}


def algorithm_entry(name: str | None) -> AlgorithmEntry:
    """Return the entry for a value of --algo, which is None if the user chose none."""
    return ALGORITHMS[name or DEFAULT_ALGORITHM]


def encoder_entry(name: str) -> EncoderEntry:
    """Return the entry for a value of --encoder. The user's own, and `none`, get a plain one."""
    return ENCODERS.get(name) or EncoderEntry(name)
