"""Defines every metric: its name, its help text and its place in a row of metrics.jsonl.

docs/reference/metrics.md gives each metric's warning sign.
"""

from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

PREFIX = "sparring_"


class ValueType(Enum):
    """What a row's value means for its metric. All but GAUGE are counters in Prometheus."""

    GAUGE = auto()  # The row holds the newest value.
    RUN_TOTAL = auto()  # The row holds the run's total, which continues across a resume.
    PROCESS_TOTAL = auto()  # The row holds the total since the run was started or resumed.
    INCREMENT = auto()  # The row holds an amount to add.


@dataclass(frozen=True, eq=False)
class MetricSpec:
    """Describes one exported metric.

    `path` leads to the value through the row's nested keys, with dots between them. A part such
    as `{policy}` matches every key at that level, and becomes a Prometheus label.
    """

    name: str
    path: str
    help: str
    value_type: ValueType = ValueType.GAUGE

    @cached_property
    def keys(self) -> list[str]:
        return self.path.split(".")

    @cached_property
    def labels(self) -> list[str]:
        return [key.strip("{}") for key in self.keys if key.startswith("{")]


def _gauge(name: str, path: str, help: str) -> MetricSpec:
    return MetricSpec(name, path, help)


def _total(name: str, path: str, help: str) -> MetricSpec:
    return MetricSpec(name, path, help, ValueType.RUN_TOTAL)


def _sum(name: str, path: str, help: str) -> MetricSpec:
    return MetricSpec(name, path, help, ValueType.INCREMENT)


def _per_policy(name: str, help: str) -> MetricSpec:
    return MetricSpec(name, f"policies.{{policy}}.{name}", help)


def _fleet_gauge(name: str, key: str, help: str) -> MetricSpec:
    return MetricSpec(name, f"fleets.{{fleet}}.{key}", help)


def _fleet_total(name: str, key: str, help: str) -> MetricSpec:
    return MetricSpec(name, f"fleets.{{fleet}}.{key}", help, ValueType.PROCESS_TOTAL)


# No row of metrics.jsonl holds these. The exporter measures them at each scrape.
PROCESS = (
    _gauge("planned_steps", "planned_steps", "Steps at which the run ends."),
    _gauge("last_update_timestamp_seconds", "updated_at", "The last update, or else the start."),
    _gauge("learner_device", "device.{device}", "1 for the device that learns."),
    _gauge("learner_memory_bytes", "memory", "Resident memory of the learner's process."),
)

PROGRESS = (
    _total("steps_total", "steps", "Steps trained on."),
    _total("updates_total", "update", "Updates made."),
    _total("episodes_total", "episodes", "Training episodes finished."),
    _total("wall_seconds_total", "wall_s", "Time that the run has taken."),
    _gauge("steps_per_second", "steps_per_s", "Mean speed of the whole run."),
    _sum("wait_seconds_total", "wait_s", "Time that the learner waited for rollouts."),
    _sum("learn_seconds_total", "learn_s", "Time that the learner spent on gradients."),
    _sum("game_seconds_total", "game_s", "Time that rollout actors spent in the game."),
    _sum("inference_seconds_total", "inference_s", "Time that actors spent on actions."),
)

LEARNING = (
    _gauge("reward", "reward", "Mean episode return of the learning seats in training."),
    _gauge(
        "reward_against_adversary",
        "reward_against_adversary",
        "That return, against the adversary of --safety.",
    ),
    _gauge("seat_reward", "seat_rewards.{seat}", "Mean episode return of a seat in training."),
    _gauge("episode_steps", "episode_length", "Mean length of a training episode."),
    _gauge("statistic", "statistics.{statistic}", "A statistic of the game's own in training."),
    _gauge("policy_lag_updates", "policy_lag", "Updates between acting and learning."),
    _gauge("learning_rate", "learning_rate", "The optimiser's learning rate."),
    _gauge("entropy_weight", "entropy_weight", "Weight of the entropy term."),
    _gauge("bonus_weight", "bonus_weight", "Weight of the identification bonus."),
    _per_policy("policy_loss", "The policy gradient's loss."),
    _per_policy("value_loss", "Half the squared error of the value, in scaled rewards."),
    _per_policy("action_value", "Mean value of the replayed actions, in scaled rewards."),
    _per_policy("entropy", "Entropy of the actions, in nats."),
    _per_policy("kl", "Divergence between the acting and the learning policy, in nats."),
    _per_policy("clipped_share", "Share of steps whose importance ratio was clipped."),
    _per_policy("explained_variance", "Share of the targets' variance that the value explains."),
    _per_policy("gradient_norm", "Length of the gradient before clipping."),
    _per_policy("identification_loss", "Cross-entropy of naming the opponent."),
    _per_policy("opponent_action_loss", "Cross-entropy of predicting opponents' actions."),
    _per_policy("opponent_obs_loss", "Squared error of predicting opponents' observations."),
    _per_policy("dynamics_loss", "Squared error of predicting the reward and next observation."),
    _per_policy(
        "prediction_loss", "Unexplained shares of the reward and next observation, summed."
    ),
    _sum(
        "non_finite_updates_total",
        "policies.{policy}.non_finite_share",
        "Updates' worth of gradient steps that were skipped as not finite.",
    ),
)

FAULTS = (
    _fleet_gauge("actors_ready", "ready", "Actors that can take a job."),
    _fleet_gauge("actors_wanted", "wanted", "Actors asked for."),
    _fleet_gauge("jobs_in_flight", "in_flight", "Jobs submitted and unfinished."),
    _fleet_total("actor_restarts_total", "restarts", "Actors replaced, for any fault."),
    _fleet_total("actor_timeouts_total", "timeouts", "Actors that missed a deadline."),
    _fleet_total("job_retries_total", "retries", "Jobs sent again after their actor was lost."),
    _fleet_total(
        "jobs_skipped_total", "skipped", "Evaluations left out as their fleet was behind."
    ),
    _fleet_total("shards_moved_total", "moved", "Segmented shards that lost their actor."),
    _sum("shard_restarts_total", "restarted_shards", "Shards whose episodes began anew."),
    _sum("game_errors_total", "game_errors", "Attempts that the game or an opponent failed."),
    _sum("incomplete_episodes_total", "incomplete_episodes", "Episodes cut at the step cap."),
)

TEST = (
    _gauge("test_weights_version", "weights_version", "The weights of the newest online test."),
    _gauge("test_reward", "reward.mean", "Mean episode return in the online test."),
    _gauge("test_reward_stderr", "reward.stderr", "Standard error of the test's reward."),
    _gauge("test_first_episode_reward", "reward.first", "Mean return with an empty history."),
    _gauge("test_last_episode_reward", "reward.last", "Mean return of a pass's last episode."),
    _gauge("test_worst_opponent_reward", "reward.worst", "Return against the worst opponent."),
    _gauge("test_reward_by_episode", "reward.episodes.{episode}", "Mean return of an episode."),
    _gauge("test_reward_by_opponent", "reward.opponents.{opponent}", "Mean against an opponent."),
    _gauge("test_optimum", "optimum", "Return of the best response, if the game knows it."),
    _gauge("test_optimum_by_opponent", "optima.{opponent}", "The optimum against an opponent."),
    _gauge("test_statistic", "statistics.{statistic}.mean", "A statistic of the game's own."),
    _gauge(
        "test_statistic_by_episode",
        "statistics.{statistic}.episodes.{episode}",
        "A statistic in one episode.",
    ),
    _gauge(
        "test_statistic_by_opponent",
        "statistics.{statistic}.opponents.{opponent}",
        "A statistic against one opponent.",
    ),
    _gauge("test_identified_share", "identification_accuracy", "Share of opponents identified."),
    _gauge(
        "test_identified_share_by_episode",
        "identified.{episode}",
        "Share identified in an episode.",
    ),
    _gauge("test_episode_steps", "episode_length", "Mean length of a test episode."),
    _gauge("test_incomplete_episodes", "incomplete_episodes", "Test episodes cut at the step cap."),
)

VALIDATION = (
    _gauge("validation_weights_version", "weights_version", "The newest candidate's weights."),
    _gauge("validation_reward", "reward", "Its mean episode return on the validation pool."),
    _gauge("validation_statistic", "statistics.{statistic}", "A statistic of the game's own."),
    _gauge("validation_best_version", "best_version", "The weights of RUN:best."),
    _gauge("validation_best_reward", "best_reward", "Their return on the validation pool."),
)

LEAGUE = (
    _gauge("league_snapshots", "size", "Snapshots in the league."),
    _gauge("league_rating", "rating", "The learner's rating."),
    _gauge("league_worst_payoff", "worst_payoff", "The lowest of the learner's payoffs."),
    _gauge("league_snapshot_version", "snapshots.{age}", "A snapshot's weights; age 0 is newest."),
    _gauge("league_snapshot_rating", "ratings.{age}", "A snapshot's rating."),
    _gauge("league_snapshot_payoff", "payoffs.{age}", "The learner's payoff against a snapshot."),
)

PARTNERS = (
    _gauge("partners_share", "shares.{kind}", "A kind of generated partners' share of the games."),
    _gauge("partners_reward", "rewards.{kind}", "The recent return with that kind."),
)

OFFLINE = (
    _gauge("offline_weights_version", "weights_version", "The weights of the newest estimate."),
    _gauge("offline_estimate", "estimates.{estimator}.value", "Return estimated from the data."),
    _gauge("offline_estimate_low", "estimates.{estimator}.low", "Its interval's lower end."),
    _gauge("offline_estimate_high", "estimates.{estimator}.high", "Its interval's upper end."),
    _gauge("offline_effective_sample_size", "effective_sample_size", "Episodes that count."),
    _gauge("offline_loss", "loss", "The policy's loss on the data."),
    _gauge("offline_episode_steps", "episode_length.{measure}", "Length of the data's episodes."),
    _total("offline_steps_total", "evaluated_steps_lifetime", "Steps evaluated."),
    _total("offline_passes_total", "passes_lifetime", "Passes over the data."),
)

METRICS: dict[str, tuple[MetricSpec, ...]] = {  # by the kind of row
    "process": PROCESS,
    "update": (*PROGRESS, *LEARNING, *FAULTS),
    "test": TEST,
    "validation": VALIDATION,
    "league": LEAGUE,
    "partners": PARTNERS,
    "offline": OFFLINE,
}
