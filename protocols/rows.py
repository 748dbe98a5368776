"""The rows of metrics.jsonl, and summary.json. docs/reference/metrics.md explains each metric."""

from typing import Literal, NotRequired, TypedDict

from sparring.protocols.results import Interval, TestResult


class UpdateRow(TypedDict):
    kind: Literal["update"]
    update: int
    steps: int
    episodes: int
    wall_s: float
    steps_per_s: float
    policy_lag: int
    learning_rate: float
    entropy_weight: float
    bonus_weight: float
    game_s: float
    inference_s: float
    wait_s: float
    learn_s: float
    game_errors: int
    restarted_shards: int
    incomplete_episodes: int
    policies: dict[str, dict[str, float]]
    fleets: dict[str, dict[str, int]]
    # Only if an episode ended in the update:
    reward: NotRequired[float]
    reward_against_adversary: NotRequired[float]  # with --safety
    seat_rewards: NotRequired[list[float]]
    episode_length: NotRequired[float]
    statistics: NotRequired[dict[str, float]]


class TestRow(TestResult):
    kind: Literal["test"]
    steps: int


class ValidationRow(TypedDict):
    kind: Literal["validation"]
    weights_version: int
    steps: int
    reward: float
    reward_stderr: float | None
    statistics: dict[str, float]
    best_version: int | None  # so far; None while no reward has been finite
    best_reward: float | None
    game_errors: int
    first_game_error: NotRequired[str]


class LeagueRow(TypedDict):
    kind: Literal["league"]
    update: int
    steps: int
    size: int
    rating: float
    snapshots: list[int]
    ratings: list[float]
    payoffs: list[float | None]  # None against a snapshot that has not been met


class PartnersRow(TypedDict):
    """By kind of generated partner. `other` stands for the rest of the training pool."""

    kind: Literal["partners"]
    update: int
    steps: int
    shares: dict[str, float]  # of the games that are drawn now
    rewards: dict[str, float]  # the mean return of recent episodes


class OfflineRow(TypedDict):
    kind: Literal["offline"]
    weights_version: int
    steps: int
    estimates: dict[str, Interval]
    effective_sample_size: float
    loss: float
    evaluated_steps: int
    evaluated_steps_lifetime: int
    passes: float
    passes_lifetime: float
    episode_length: dict[str, float]


Row = UpdateRow | TestRow | ValidationRow | LeagueRow | PartnersRow | OfflineRow


class Best(TypedDict):
    """The checkpoint that RUN:best names, and what it earned on the validation pool."""

    checkpoint: str
    weights_version: int
    steps: int
    reward: float
    reward_stderr: float | None


class Summary(TypedDict):
    run: str
    game: str
    stopped_by: str
    steps: int
    updates: int
    episodes: NotRequired[int]  # A clone plays none.
    wall_s: float
    steps_per_s: float
    weights_sha256: str
    device: str
    test: TestRow | None
    best: NotRequired[Best]
    needs: NotRequired[dict[str, list[str]]]  # by setting: Python objects that no file holds
    changed: NotRequired[list[str]]  # the settings whose code or weights changed at a resume
    offline: NotRequired[OfflineRow]  # a clone's
    # A clone plays no games, so it lacks these:
    game_errors: NotRequired[int]  # attempts that were made again, in training and in its tests
    first_game_error: NotRequired[str]  # with its traceback, if there was one
    actor_restarts: NotRequired[int]  # workers that hung or died, since the run last started
    warnings: NotRequired[list[str]]  # why the seed may not give these weights again
