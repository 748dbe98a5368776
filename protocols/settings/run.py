"""Settings: the run, who plays in it, its online tests, and the machines that it runs on."""

from typing import Literal

from sparring.protocols.settings.fields import section, setting


@section()
class SeedSettings:
    """Randomness."""

    seed: int = setting(
        1,
        "all randomness follows from it",
        "test check watch record clone incidental",
        low=0,
        high=2**63 - 1,
    )


@section()
class RunSettings:
    """The run."""

    out: str | None = setting(
        None, "the run's folder", "clone incidental", unset="a new one under runs/"
    )
    steps: int = setting(1_000_000, "steps to train on", "resume clone", low=1, high=2**62)
    time_limit_s: float | None = setting(
        None, "stop after this many seconds", "resume incidental", above=0, alias="time_limit"
    )
    stop_reward: float | None = setting(
        None, "stop once an online test reaches this reward", "resume"
    )
    start_from: str | None = setting(
        None, "a run or checkpoint whose weights to begin with", "clone"
    )
    checkpoint_every: int | None = setting(
        None, "steps between checkpoints", "resume incidental", low=1, unset="a tenth of --steps"
    )
    keep_checkpoints: int = setting(3, "how many to keep; 0 keeps all", "resume incidental", low=0)
    test_every: int | None = setting(
        None, "steps between online tests", "incidental", low=1, unset="a tenth of --steps"
    )
    validate_every: int | None = setting(
        None,
        "steps between candidates for RUN:best",
        "incidental",
        low=1,
        unset="a tenth of --steps, or --test-every if longer",
    )
    validation_pass: int | None = setting(
        None,
        "repeats against each validation opponent; 0 keeps no best",
        "incidental",
        low=0,
        unset="a quarter of a test's trials",
    )


@section()
class SeatSettings:
    """Who plays which seat."""

    seat: tuple[str, ...] = setting(
        (), "the seats that learn; opponents fill the rest", "test watch record clone"
    )
    player_id: int | None = setting(
        None, "the same as --seat, by the seat's number", "test record decided", low=0
    )
    opponents: tuple[str, ...] = setting(
        (),
        "the training pool",
        "test record clone decided",
        code=True,
        opponent=True,
        unset="the game's own; else generated with a history, and self-play without",
    )
    test_opponents: tuple[str, ...] = setting(
        (),
        "the test pool",
        "clone decided",
        code=True,
        opponent=True,
        unset="the game's own, else the training pool",
    )
    validation_opponents: tuple[str, ...] = setting(
        (),
        "the pool that picks RUN:best",
        "incidental",
        code=True,
        opponent=True,
        unset="the game's own, else the training pool",
    )
    sharing: Literal["spaces", "role", "agent", "all"] = setting(
        "spaces", "one policy for each set of equal spaces, role or agent, or one for all", "clone"
    )
    policies: dict[str, str] = setting(
        {}, "AGENT=POLICY, overriding --sharing", "clone", alias="policy"
    )
    seat_flags: tuple[str, ...] | None = setting(
        None,
        "the seats that a policy tells apart by a flag each, or none",
        "clone",
        auto="the learning seats that share a policy, unless the game is built in or a twin",
    )
    frozen: dict[str, str] = setting(
        {}, "POLICY=RUN: that policy is loaded and does not learn", "decided"
    )


@section("resume incidental")
class MachineSettings:
    """Machines and monitoring."""

    actors: int | None = setting(
        None,
        "rollout actors; 0 runs without Ray",
        "record",
        low=0,
        unset="one a core, up to --shards; 0 for a brief run of a compiled game",
    )
    evaluators: int = setting(1, "evaluator actors; 0 runs no tests", low=0, high=64)
    address: str | None = setting(None, "a Ray cluster to join", "record")
    deadline_s: float = setting(300.0, "seconds after which a silent actor is replaced", above=0)
    device: str = setting("auto", "the learner's: auto, cpu, cuda or cuda:N", "clone")
    metrics_port: int | None = setting(
        None, "Prometheus's port", low=0, high=65535, unset="9464, or a free one"
    )
    metrics_host: str = setting("127.0.0.1", "the address that serves it")
    tensorboard: bool = setting(False, "also write TensorBoard event files")
    wandb: bool = setting(False, "also log to Weights & Biases")


@section("test")
class TestSettings:
    """The online test."""

    __test__ = False  # Otherwise pytest collects this class by its name.

    test_pass: int = setting(
        100,
        "repeats against each opponent",
        "incidental",
        low=1,
        auto="to fill a 50th of --steps, at most 100; 8 with images",
    )
    test_episodes: int | None = setting(
        None, "episodes in each pass", low=1, unset="--history-size"
    )
    greedy: bool = setting(False, "take the likeliest action instead of sampling", "watch record")
    use_train_pool: bool = setting(False, "test on the training pool", "record decided")
    opponent_id: int | None = setting(
        None, "test on this one training opponent", "watch record", low=0
    )
    pop_oldest_episode: bool = setting(False, "a full history slides instead of clearing", "watch")
    reward_drop_ratio: float | None = setting(
        None, "keep only the newest episode when its score drops", "watch", low=0, high=1
    )
    opponent_switch_period_min: int | None = setting(
        None, "fewest episodes before the opponent switches", low=1
    )
    opponent_switch_period_max: int | None = setting(
        None, "most episodes before the opponent switches", low=1
    )
    opponent_switch_schedule: tuple[int, ...] = setting(
        (), "episodes against each opponent in turn", low=1
    )
