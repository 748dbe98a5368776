"""What online tests and offline estimates find, under the keys that `--json` prints."""

from collections import Counter
from collections.abc import Iterable, Mapping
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
    response: str | None  # its run, or the checkpoint of an agent that beat it; None if it is exact
    share: Interval | None  # None where the best response hardly beats the random mover
    # Older releases stored none of the rest, which lets a share be worked out again.
    beaten: bool  # An agent is clearly better than every trained response.
    scale: str  # the fingerprint of the game, the opponent and the episodes
    family: int | None  # as in `opponent_families`
    trials: int
    reward_stderr: float | None
    random_stderr: float
    best_stderr: float
    by_episode: list[float]  # the agent's return
    by_episode_stderr: list[float]


class Normalised(TypedDict):
    """Normalised scores over the opponents that have a share. They are None if none has one."""

    opponents: list[Share]
    iqm: Interval | None
    mean: Interval | None
    worst: float | None
    iqm_from_zero: float | None  # of reward / best, where no return is negative
    by_episode: list[float]  # the mean share
    by_episode_stderr: list[float] | None
    response_steps: int | None  # of the longest response; None if all are exact
    warnings: list[str]


class TestResult(TypedDict):
    """An online test. Each metric (the reward, or a game's statistic) adds the METRIC_KEYS."""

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
    # Only if the errors cover the draw of opponents: which of them count as one draw, and the
    # error that would hold for these opponents alone.
    opponent_families: NotRequired[list[int]]
    reward_trial_stderr: NotRequired[float | None]
    episode_length: float
    incomplete_episodes: int
    game_errors: NotRequired[int]  # deals that were drawn anew because the game raised
    opponents_in_training: NotRequired[int]  # line-ups of the test that training met too
    first_game_error: NotRequired[str]  # with its traceback, if there was one
    identification_accuracy: NotRequired[float]
    cur_identification_accuracy: NotRequired[list[float]]
    optimum: NotRequired[float]
    optimum_per_opponent: NotRequired[list[float]]
    generated: NotRequired[dict[str, float]]  # the reward with generated partners, by their kind
    normalised: NotRequired[Normalised]  # with --normalise
    # `sparring test` adds what it played, and where it saved the result or why it could not.
    fingerprint: NotRequired[str]  # of the game and the opponents
    file: NotRequired[str | None]
    file_error: NotRequired[str | None]
    latents_file: NotRequired[str]


class TestMetric(NamedTuple):
    """The reward or a game's statistic in a test. Standard errors are None after one trial."""

    mean: float
    stderr: float | None
    by_opponent: list[float]
    by_episode: list[float]
    by_episode_stderr: list[float] | None
    so_far: list[float]  # the mean of the episodes up to each

    def keyed(self, name: str) -> dict[str, object]:
        """Return the fields under the keys that a test result uses for the metric `name`."""
        return {key.format(name): value for key, value in zip(METRIC_KEYS, self, strict=True)}


METRIC_KEYS = ("{}", "{}_stderr", "{}_per_opponent", "cur_{}", "cur_{}_stderr", "cumul_{}")


def metrics_of(result: Mapping[str, object]) -> dict[str, TestMetric]:
    """Return the metrics of a test result by name, with the reward first."""
    return {
        name: TestMetric._make(result[key.format(name)] for key in METRIC_KEYS)
        for name in result
        if f"cumul_{name}" in result
    }


def freedom_of_families(families: Iterable[int]) -> float:
    """Return the degrees of freedom of an error over families, by Bell and McCaffrey's rule.

    Families of one size have one less than their number. One that is much larger leaves fewer.
    """
    sizes = Counter(families)
    count = sizes.total()
    shares = [size / count for size in sizes.values()]
    odds = [share**2 / (1 - share) for share in shares]
    return 1 / (sum(x**2 for x in shares) + sum(odds) ** 2 - sum(x**2 for x in odds))


def degrees_of_freedom(result: TestResult) -> float:
    """Return those of a test's standard errors, which come from its opponents or its passes."""
    if families := result.get("opponent_families"):
        return freedom_of_families(families)
    passes, opponents = result["passes"], len(result["opponents"])
    return (passes - 1) * opponents if passes > 1 else opponents - 1


class Estimates(TypedDict):
    """Off-policy estimates for one seat, or their mean over several seats."""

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


# What `sparring exploit` measures where the seats are no rivals, by their relation in random play.
NO_RIVAL = {
    "team": "The seats gain together, so the adversary becomes the agent's best partner. Its "
    "return is what a team with the agent can earn, and no worst case.",
    "mixed": "One seat's gain is not the others' loss. The adversary seeks its own reward, so the "
    "agent's return is that with a selfish best response, and no worst case.",
    "unknown": "Random play did not show whether the seats are rivals. The adversary seeks its own "
    "reward, which is the agent's worst case only if they are.",
}


class ExploitResult(TypedDict):
    reward: float
    lower_bound: bool  # always true: a better adversary may win more than `reward`
    reward_stderr: float | None
    seats: list[str]
    reward_per_seat: list[float]
    weights_version: int
    steps: int
    passes: int
    adversary: str
    relation: str  # of the seats' rewards in random play. Only for "rivals" is this a worst case.
    agent_reward: float
    agent_reward_stderr: float | None
    agent_reward_by_episode: list[float]
    agent_reward_by_episode_stderr: list[float] | None
    value: NotRequired[float]  # what the agent's seats can secure against any rival
    beyond_value: NotRequired[float]  # `value` less `agent_reward`
    exact: NotRequired[float]
    exact_per_seat: NotRequired[list[float]]


class Competence(TypedDict):
    """A member's return, beside that of random play in every seat."""

    partner: Literal["itself", "random", "a rival"]  # who filled the other seats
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
    competent: bool  # If not, the pool is of no use, and a warning says why.
    diversity: Diversity
    warnings: list[str]


class PoolResult(Verdict):
    """What `sparring pool` made, and its verdict on the members."""

    game: str
    recipe: str
    held_out_recipe: str
    steps: int  # of each run
    train: list[str]
    test: list[str]
    cross_play: list[list[float]]
    cross_play_passes: int
    pool: NotRequired[str]  # its folder, which pool.json leaves out


class GeneratedPool(TypedDict):
    """What `sparring pool --generated` made."""

    game: str
    recipe: str  # "generated"
    steps: int  # of the run whose partners these would be
    train: list[str]
    test: list[str]
    competent: bool
    warnings: list[str]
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
