"""Settings: the run, who plays in it, and the machines that it runs on."""

from typing import Literal

from protocols.settings.fields import section, setting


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

    out: str | None = setting(None, "the run's folder (a new one under runs/)", "clone incidental")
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
        None, "steps between checkpoints (a tenth of --steps)", "resume incidental", low=1
    )
    keep_checkpoints: int = setting(3, "how many to keep; 0 keeps all", "resume incidental", low=0)
    test_every: int | None = setting(
        None, "steps between online tests (a tenth of --steps)", "incidental", low=1
    )
    validate_every: int | None = setting(
        None,
        "steps between candidates for RUN:best (a tenth of --steps, or --test-every if longer)",
        "incidental",
        low=1,
        released=None,
    )
    validation_pass: int | None = setting(
        None,
        "repeats against each validation opponent; 0 keeps no best (a quarter of a test's trials)",
        "incidental",
        low=0,
        released=0,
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
        (), "the training pool (the game's own)", "test record clone decided", code=True
    )
    test_opponents: tuple[str, ...] = setting(
        (), "the test pool (the game's own, else the above)", "clone decided", code=True
    )
    validation_opponents: tuple[str, ...] = setting(
        (),
        "the pool that picks RUN:best (the game's own, else the training pool)",
        "incidental",
        code=True,
        released=(),
    )
    sharing: Literal["spaces", "role", "agent", "all"] = setting(
        "spaces", "one policy for each set of equal spaces, role or agent, or one for all", "clone"
    )
    policies: dict[str, str] = setting(
        {}, "AGENT=POLICY, overriding --sharing", "clone", alias="policy"
    )
    frozen: dict[str, str] = setting(
        {}, "POLICY=RUN: that policy is loaded and does not learn", "decided"
    )


@section("resume incidental")
class MachineSettings:
    """Machines and monitoring."""

    actors: int | None = setting(
        None, "rollout actors; 0 runs without Ray (one a core, up to --shards)", "record", low=0
    )
    evaluators: int = setting(1, "evaluator actors; 0 runs no tests", low=0, high=64)
    address: str | None = setting(None, "a Ray cluster to join", "record")
    deadline_s: float = setting(300.0, "seconds after which a silent actor is replaced", above=0)
    device: str = setting("auto", "the learner's: auto, cpu, cuda or cuda:N", "clone")
    metrics_port: int | None = setting(
        None, "Prometheus's port (9464, or a free one)", low=0, high=65535
    )
    metrics_host: str = setting("127.0.0.1", "the address that serves it")
    tensorboard: bool = setting(False, "also write TensorBoard event files")
    wandb: bool = setting(False, "also log to Weights & Biases", released=False)
