"""Settings: how the learner learns."""

from typing import Literal

from protocols.registries import ALGORITHMS
from protocols.settings.fields import section, setting
from protocols.settings.run import SeedSettings


@section()
class MethodSettings:
    """The method."""

    algo: str | None = setting(None, "the learning method (appo)", choices=ALGORITHMS)
    baseline: (
        Literal[
            "pace",
            "no-history",
            "generalist",
            "liam",
            "liamx",
            "lili",
            "no-bonus",
            "no-identification",
        ]
        | None
    ) = setting(None, "a preset that turns the agent into a baseline")


@section()
class BatchSettings:
    """What each update plays."""

    shards: int = setting(4, "batches of games for each update", "adversary", low=1, high=10_000)
    games_per_shard: int = setting(
        16, "games stepped together (fitted to the game)", "adversary", low=1, high=1_000_000
    )
    segment_length: int | None = setting(
        None, "steps of a segment; 0 sends whole trials (chosen for the game)", "adversary", low=0
    )
    lag: int = setting(1, "updates between acting and learning", low=0, high=16)
    mixed_trials: float = setting(
        0.0, "share of training trials whose episodes two opponents share at random", low=0, high=1
    )
    switched_trials: float = setting(
        0.0, "share of training trials whose opponent changes once", low=0, high=1, released=0.0
    )
    mixed_lineups: float = setting(
        0.0, "share of training trials whose line-ups trade opponents, seat by seat", low=0, high=1
    )

    @property
    def games_per_update(self) -> int:
        return self.shards * self.games_per_shard


@section()
class OptimiserSettings:
    """The optimiser."""

    optimiser: Literal["adam", "soap", "half-soap"] = setting(
        "adam", "soap costs more, and needs fewer steps"
    )
    max_gradient_norm: float = setting(1.0, "longer gradients are scaled", above=0, infinite=True)
    learner_threads: int = setting(
        1, "CPU threads that share a minibatch", "incidental", low=1, high=256
    )
    mixed_precision: bool = setting(False, "the learner's networks run in bfloat16")


@section()
class ScheduleSettings:
    """What changes over a run."""

    learning_rate: float = setting(
        2e-3, "the optimiser's rate at the start", "clone", low=0, alias="lr"
    )
    final_learning_rate: float | None = setting(0.0, "the rate at --steps; none holds it", low=0)
    entropy_weight: float = setting(0.01, "the entropy term's weight at the start", low=0)
    final_entropy_weight: float | None = setting(None, "its weight at --steps (unchanged)", low=0)
    bonus_weight: float = setting(
        0.0, "c₀ of the identification bonus; inf replaces the reward", low=0, infinite=True
    )
    bonus_steps: int | None = setting(None, "steps over which it decays to 0 (--steps)", low=1)
    warm_up_steps: int = setting(0, "until then only identification is trained", low=0)


@section()
class ReturnSettings:
    """Returns and scales."""

    discount: float = setting(0.99, "γ, for each step", low=0, high=1, alias="gamma")
    episode_discount: float = setting(
        1.0, "a further factor at each episode's end within a trial", low=0, high=1
    )
    bootstrap_truncated: bool = setting(True, "a time limit is not the true end (without history)")
    reward_scale: float | None = setting(None, "divides rewards (the returns' own size)", above=0)
    reward_clip: float | None = setting(None, "clip training rewards to ± this", above=0)
    normalise_observations: bool = setting(True, "by running mean and deviation")


@section()
class VtraceSettings:
    """V-trace."""

    passes: int = setting(2, "passes over each update's data", low=1)
    minibatches: int = setting(4, "gradient steps in each pass", "adversary", low=1)
    value_weight: float = setting(0.5, "weight of half the squared value error", low=0)
    trace_decay: float = setting(0.9, "λ of the V-trace targets", low=0, high=1, alias="lambda")
    barrier_weight: float = setting(
        0.0, "loss for all but dropping an option, until 60% of --steps", low=0, released=0.0
    )
    clip_rho: float | None = setting(1.0, "ρ̄; none leaves it unclipped", above=0)
    clip_c: float | None = setting(1.0, "c̄; none leaves it unclipped", above=0)
    clip_ratio: float | None = setting(0.2, "the surrogate's clip; none is IMPALA's loss", above=0)
    normalise_advantages: bool = setting(True, "centre and scale them in each minibatch")


@section()
class TermSettings(SeedSettings):
    """Further losses and rewards."""

    habit_weight: float = setting(
        0.0, "size of a random training reward for each action, in units of --habit-unit", low=0
    )
    habit_unit: Literal["return", "step"] = setting(
        "return", "the reward scale, or what the game pays for a step", released="return"
    )
    population: tuple[str, ...] = setting((), "checkpoints to act unlike (MEP)", released=())
    population_weight: float = setting(
        0.2, "size of the reward for that, in what the game pays for a step", low=0, released=0.2
    )
    novelty_weight: float = setting(
        0.0, "size of a training reward for rare observations, which falls to 0 at --steps", low=0
    )
    prediction_weight: float = setting(
        0.0, "loss for predicting what comes of a step (on with recall)", low=0, released=0.0
    )
    surprise_weight: float = setting(
        0.0, "training reward for that prediction's error (on with recall)", low=0, released=0.0
    )
    loss_terms: tuple[str, ...] = setting(
        (), "your own, as file.py:name", pluggable=True, alias="loss_term", released=()
    )
    reward_terms: tuple[str, ...] = setting(
        (), "your own, as file.py:name", pluggable=True, alias="reward_term", released=()
    )
