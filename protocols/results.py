"""What online tests and offline estimates find, under the keys that `--json` prints."""

from collections.abc import Mapping
from typing import NamedTuple, NotRequired, TypedDict


class TestResult(TypedDict):
    """Each figure, which is the reward or a game's statistic, adds the keys in FIGURE_KEYS."""

    weights_version: int
    opponents: list[str]
    passes: int
    episodes: int  # in a pass
    seed: int
    greedy: bool
    privileged_history: bool
    reward: float
    reward_stderr: float | None
    reward_per_opponent: list[float]
    episode_length: float
    incomplete_episodes: int
    # Older results lack these two.
    game_errors: NotRequired[int]  # deals that were drawn anew because the game raised
    opponents_in_training: NotRequired[int]  # line-ups of the test that training met too
    first_game_error: NotRequired[str]  # with its traceback, if there was one
    identification_accuracy: NotRequired[float]
    cur_identification_accuracy: NotRequired[list[float]]
    optimum: NotRequired[float]
    optimum_per_opponent: NotRequired[list[float]]
    # `sparring test` adds where it saved the result, or why it could not.
    file: NotRequired[str | None]
    file_error: NotRequired[str | None]
    latents_file: NotRequired[str]


class Figure(NamedTuple):
    """The standard errors are None after a single trial."""

    mean: float
    stderr: float | None
    by_opponent: list[float]
    by_episode: list[float]
    by_episode_stderr: list[float] | None
    so_far: list[float]  # the mean of the episodes up to each


FIGURE_KEYS = ("{}", "{}_stderr", "{}_per_opponent", "cur_{}", "cur_{}_stderr", "cumul_{}")


def figures_of(result: Mapping[str, object]) -> dict[str, Figure]:
    """By name, with the reward first."""
    return {
        name: Figure._make(result[key.format(name)] for key in FIGURE_KEYS)
        for name in result
        if f"cumul_{name}" in result
    }


def freedom_of(result: TestResult) -> int:
    """Of its standard errors, which come from the passes or, with one pass, from the opponents."""
    passes, opponents = result["passes"], len(result["opponents"])
    return (passes - 1) * opponents if passes > 1 else opponents - 1


class Interval(TypedDict):
    """An estimate with its 95% interval, whose ends are NaN if nothing is known of the spread."""

    value: float
    low: float
    high: float


class Estimates(TypedDict):
    """Of one seat, or the mean over several."""

    estimates: dict[str, Interval]  # by estimator
    effective_sample_size: float
    loss: float
    logged_reward: float
    steps: int
    episodes: int
    episode_length: dict[str, float]  # mean, min and max


class OfflineResult(Estimates):
    weights_version: int
    discount: float
    greedy: bool
    seats: dict[str, Estimates]
    warnings: list[str]


class ExploitResult(TypedDict):
    reward: float
    reward_stderr: float | None
    seats: list[str]
    reward_per_seat: list[float]
    weights_version: int
    steps: int
    passes: int
    adversary: str
    exact: NotRequired[float]
    exact_per_seat: NotRequired[list[float]]


class PoolResult(TypedDict):
    game: str
    train: list[str]
    test: list[str]
    cross_play: list[list[float]]
    pool: NotRequired[str]  # its folder, which pool.json leaves out


class RecordResult(TypedDict):
    data: str
    shards: int
    episodes: int
    trials: int
    steps: int
    seats: list[str]
    reward: float
    game_errors: int
    warnings: list[str]
