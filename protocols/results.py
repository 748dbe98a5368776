"""What online tests and offline estimates find, under the keys that `--json` prints."""

from collections.abc import Mapping
from typing import Literal, NamedTuple, NotRequired, TypedDict


class Interval(TypedDict):
    """An estimate with its 95% interval, whose ends are NaN if nothing is known of the spread."""

    value: float
    low: float
    high: float


class Share(TypedDict):
    """One test opponent, with the mean over the seats in which it was met."""

    opponent: str
    reward: float  # the agent's
    random: float  # a random mover's, in the agent's place
    best: float  # the best response's
    response: str | None  # its run; None if it is exact
    share: Interval | None  # None where the best response hardly beats the random mover


class Normalised(TypedDict):
    """Over the opponents that have a share. The figures are None if none has."""

    opponents: list[Share]
    iqm: Interval | None
    mean: Interval | None
    worst: float | None
    iqm_from_zero: float | None  # of reward / best, where no return is negative
    by_episode: list[float]  # the mean share
    by_episode_stderr: list[float] | None
    response_steps: int | None  # None if all are exact
    warnings: list[str]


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
    normalised: NotRequired[Normalised]  # with --normalise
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

    def keyed(self, name: str) -> dict[str, object]:
        """As a result holds it."""
        return {key.format(name): value for key, value in zip(FIGURE_KEYS, self, strict=True)}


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


class Competence(TypedDict):
    """A member's return, beside that of random play in every seat."""

    partner: Literal["itself", "random"]  # who filled the other seats
    reward: float
    random: float
    stderr: float | None  # of the difference
    competent: bool
    trained: bool  # It is the last stage of its run.


class Diversity(TypedDict):
    """What knowing the training member gains over the best single response to them all."""

    gain: float
    stderr: float | None
    share: float | None  # of all that knowing gains over random play


class Verdict(TypedDict):
    competence: list[Competence]  # of `train`, then `test`
    diversity: Diversity
    warnings: list[str]


class PoolResult(Verdict):
    """A pool of the first release has `game`, `train`, `test` and `cross_play` alone."""

    game: str
    recipe: str
    held_out_recipe: str
    steps: int  # of each run
    train: list[str]
    test: list[str]
    cross_play: list[list[float]]
    cross_play_passes: int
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
