"""Settings: how the learner learns."""

from typing import Literal

from sparring.protocols.registries import ALGORITHMS, DEFAULT_ALGORITHM
from sparring.protocols.settings.fields import section, setting
from sparring.protocols.settings.run import SeedSettings


@section()
class MethodSettings:
    """The method."""

    algo: str | None = setting(
        None, "the learning algorithm", unset=DEFAULT_ALGORITHM, choices=ALGORITHMS
    )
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

    shards: int = setting(
        4,
        "batches of games for each update",
        "adversary",
        auto="4; 2 for a batched game or a small update; 1 for both",
        low=1,
        high=10_000,
    )
    games_per_shard: int = setting(
        16,
        "games stepped together",
        "adversary",
        auto="enough for an update of about a 200th of --steps",
        low=1,
        high=1_000_000,
    )
    segment_length: int | None = setting(
        None,
        "steps of a rollout segment; 0 sends whole trials",
        "adversary",
        auto="0 for short trials; else 32, or 64 with a history",
        low=0,
    )
    lag: int = setting(1, "updates between acting and learning", low=0, high=16)
    mixed_trials: float = setting(
        0.0, "share of training trials whose episodes two opponents share at random", low=0, high=1
    )
    switched_trials: float = setting(
        0.0,
        "share of training trials whose opponent changes once",
        auto="0.15 with recall, a fixed pool and trials of four episodes or more, else 0",
        low=0,
        high=1,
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
        "half-soap", "soap costs more than adam and needs fewer steps; half-soap lies between"
    )
    max_gradient_norm: float = setting(
        1.0, "clip the gradient's norm to this", above=0, infinite=True
    )
    learner_threads: int = setting(
        1, "CPU threads that share a minibatch", "incidental", low=1, high=256
    )
    mixed_precision: bool = setting(False, "the learner's networks run in bfloat16")


@section()
class ScheduleSettings:
    """What changes over a run."""

    learning_rate: float = setting(
        3e-3, "the optimiser's rate at the start", "clone", low=0, alias="lr"
    )
    final_learning_rate: float | None = setting(0.0, "the rate at --steps; none holds it", low=0)
    entropy_weight: float = setting(
        0.01,
        "the entropy bonus's weight at the start",
        auto="0.01; 0.03 to 0.12 with a history, unless two rivals both learn",
        low=0,
    )
    final_entropy_weight: float | None = setting(0.0, "its weight at --steps; none holds it", low=0)
    bonus_weight: float = setting(
        0.0,
        "c₀ of the identification bonus; inf replaces the reward",
        auto="0; with --baseline pace, a tenth of the returns' deviation over an episode's length",
        low=0,
        infinite=True,
    )
    bonus_steps: int | None = setting(
        None, "steps over which that bonus decays to 0", unset="--steps", low=1
    )
    warm_up_steps: int = setting(0, "steps during which only identification is trained", low=0)
    averaged_share: float = setting(
        0.0,
        "the weights at --steps are the mean of those in this last part of the run",
        auto="0.4 for two rivals that both learn, else 0",
        low=0,
        high=1,
    )


@section()
class ReturnSettings:
    """Returns and scales."""

    discount: float = setting(
        0.99,
        "γ, for each step",
        auto="0.99; down to 0.9 for densely rewarded teams, and for Q-learning from rare rewards",
        low=0,
        high=1,
        alias="gamma",
    )
    episode_discount: float = setting(
        1.0,
        "a further discount at each episode's end within a trial",
        auto="0.9 with a history, else 1",
        low=0,
        high=1,
    )
    bootstrap_truncated: bool = setting(
        True, "without a history, bootstrap the value when a time limit ends an episode"
    )
    reward_scale: float | None = setting(
        None, "divides rewards", unset="the running size of the returns", above=0
    )
    reward_clip: float | None = setting(None, "clip training rewards to ± this", above=0)
    normalise_observations: bool = setting(True, "by running mean and deviation")


@section()
class VtraceSettings:
    """V-trace."""

    passes: int = setting(
        2,
        "epochs over each update's data",
        auto="4; 2 with a history or above 500k steps; 1 above 4M",
        low=1,
    )
    minibatches: int = setting(
        4,
        "gradient steps in each pass",
        "adversary",
        auto="2 to 16, of about 256 steps each, or 512 with a history; 1 without a --clip-ratio",
        low=1,
    )
    value_weight: float = setting(0.5, "weight of half the squared value error", low=0)
    trace_decay: float = setting(
        0.9,
        "λ of the V-trace targets",
        auto="0.9; down to 0.6 for short episodes with a history or two rivals; 0.8 for some teams",
        low=0,
        high=1,
        alias="lambda",
    )
    barrier_weight: float = setting(
        0.0,
        "log barrier that keeps every legal action likely, at the start",
        auto="0; with recall, 1 over an episode's length, at most 0.1; 0.08 for two rivals",
        low=0,
    )
    final_barrier_weight: float = setting(
        0.0,
        "its weight from 60% of --steps on",
        auto="0; 0.01 to 0.03 for two rivals that both learn",
        low=0,
    )
    clip_rho: float | None = setting(1.0, "ρ̄; none leaves it unclipped", above=0)
    clip_c: float | None = setting(1.0, "c̄; none leaves it unclipped", above=0)
    clip_ratio: float | None = setting(0.2, "PPO's clip; none gives IMPALA's loss", above=0)
    normalise_advantages: bool = setting(True, "centre and scale them in each minibatch")


@section()
class MagnetSettings:
    """Self-play that is hard to exploit."""

    magnet_weight: float = setting(
        0.0,
        "KL penalty to an earlier policy, the magnet of magnetic mirror descent",
        auto="1 for two rivals that both learn, else 0",
        low=0,
    )
    magnet_every: int = setting(
        10,
        "updates between renewals of the magnet",
        auto="a 30th of the run for two rivals that both learn, else 10",
        low=1,
    )


@section()
class ExplorationSettings:
    """Exploration in Q-learning."""

    epsilon: float = setting(
        0.02,
        "the share of random actions, once it has fallen from 1",
        auto="0.02; 0.1 with sparse rewards",
        low=0,
        high=1,
    )
    epsilon_share: float = setting(0.2, "the share of --steps over which it falls", above=0, high=1)
    epsilon_ladder: float = setting(
        0.0, "Ape-X's α: game i of N plays with ε to the power 1 + α · i / (N − 1)", low=0
    )


@section()
class ReplaySettings:
    """Replay in Q-learning."""

    replay_size: int = setting(
        200_000,
        "entries in the replay buffer",
        auto="twice --steps, but at most a million entries and 256 MiB",
        low=1,
        high=2**40,
    )
    replay_ratio: float = setting(
        4.0,
        "steps learned from for each step played",
        auto="4M over --steps, from 1 to 16",
        above=0,
        high=1024,
    )
    prioritisation: float = setting(
        0.0,
        "the exponent of prioritised replay; 0 samples uniformly",
        auto="0; 0.6 with sparse rewards",
        low=0,
        high=1,
    )
    n_steps: int = setting(
        3,
        "rewards in an n-step target",
        auto="3; 1 for a team whose episodes last under five steps",
        low=1,
        high=128,
    )
    target_every: int = setting(1, "updates between renewals of the target network", low=1)


@section()
class TermSettings(SeedSettings):
    """Further losses and rewards."""

    habit_weight: float = setting(
        0.0, "size of a random training reward for each action, in units of --habit-unit", low=0
    )
    habit_unit: Literal["return", "step"] = setting(
        "return", "the reward scale, or the game's reward for one step"
    )
    population: tuple[str, ...] = setting((), "checkpoints to act unlike, as in MEP")
    population_weight: float = setting(
        0.2, "size of the reward for that, in units of the game's reward for one step", low=0
    )
    novelty_weight: float = setting(
        0.0,
        "size of a training reward for rare observations, which falls to 0 at --steps",
        auto="0; 0.05 with sparse rewards",
        low=0,
    )
    prediction_weight: float = setting(
        0.0,
        "loss for predicting each step's reward and next features",
        auto="1 with recall, else 0",
        low=0,
    )
    surprise_weight: float = setting(
        0.0,
        "training reward for that prediction's error",
        auto="0.3 with recall and its prediction, else 0",
        low=0,
    )
    loss_terms: tuple[str, ...] = setting(
        (), "your own, as file.py:name", pluggable=True, alias="loss_term"
    )
    reward_terms: tuple[str, ...] = setting(
        (), "your own, as file.py:name", pluggable=True, alias="reward_term"
    )
