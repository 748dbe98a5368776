"""Every metric, and where in which row it stands. docs/monitoring.md gives the warning signs."""

from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

PREFIX = "sparring_"


class Rule(Enum):
    """How a row changes a metric. All but the first make counters."""

    GAUGE = auto()  # The row has the newest value.
    RUN_TOTAL = auto()  # It has the total of the run, earlier starts included.
    START_TOTAL = auto()  # It has the total since this start.
    INCREMENT = auto()  # It has an amount to add.


@dataclass(frozen=True, eq=False)
class Metric:
    name: str
    path: str  # Keys of a row's view, with dots between. {label} stands for every key there.
    help: str
    rule: Rule = Rule.GAUGE

    @cached_property
    def keys(self) -> list[str]:
        return self.path.split(".")

    @cached_property
    def labels(self) -> list[str]:
        return [key.strip("{}") for key in self.keys if key.startswith("{")]


def _figure(name: str, help: str) -> Metric:
    return Metric(name, f"policies.{{policy}}.{name}", help)


def _fleet(name: str, key: str, help: str, rule: Rule = Rule.START_TOTAL) -> Metric:
    return Metric(name, f"fleets.{{fleet}}.{key}", help, rule)


def _sum(name: str, path: str, help: str) -> Metric:
    return Metric(name, path, help, Rule.INCREMENT)


PROCESS = (  # Not a row of metrics.jsonl: the exporter makes it for each scrape.
    Metric("planned_steps", "planned_steps", "Steps at which the run ends."),
    Metric("last_update_timestamp_seconds", "updated_at", "The last update, or else the start."),
    Metric("learner_device", "device.{device}", "1 for the device that learns."),
    Metric("learner_memory_bytes", "memory", "Resident memory of the learner's process."),
)

PROGRESS = (
    Metric("steps_total", "steps", "Steps trained on.", Rule.RUN_TOTAL),
    Metric("updates_total", "update", "Updates made.", Rule.RUN_TOTAL),
    Metric("episodes_total", "episodes", "Training episodes finished.", Rule.RUN_TOTAL),
    Metric("wall_seconds_total", "wall_s", "Time that the run has taken.", Rule.RUN_TOTAL),
    Metric("steps_per_second", "steps_per_s", "Mean speed of the whole run."),
    _sum("wait_seconds_total", "wait_s", "Time that the learner waited for rollouts."),
    _sum("learn_seconds_total", "learn_s", "Time that the learner spent on gradients."),
    _sum("game_seconds_total", "game_s", "Time that rollout actors spent in the game."),
    _sum("inference_seconds_total", "inference_s", "Time that actors spent on actions."),
)

LEARNING = (
    Metric("reward", "reward", "Mean episode return of the learning seats in training."),
    Metric("seat_reward", "seat_rewards.{seat}", "Mean episode return of a seat in training."),
    Metric("episode_steps", "episode_length", "Mean length of a training episode."),
    Metric("statistic", "statistics.{statistic}", "A statistic of the game's own in training."),
    Metric("policy_lag_updates", "policy_lag", "Updates between acting and learning."),
    Metric("learning_rate", "learning_rate", "Adam's rate."),
    Metric("entropy_weight", "entropy_weight", "Weight of the entropy term."),
    Metric("bonus_weight", "bonus_weight", "Weight of the identification bonus."),
    _figure("policy_loss", "The policy gradient's loss."),
    _figure("value_loss", "Half the squared error of the value, in scaled rewards."),
    _figure("action_value", "Mean value of the replayed actions, in scaled rewards."),
    _figure("entropy", "Entropy of the actions, in nats."),
    _figure("kl", "Divergence between the acting and the learning policy, in nats."),
    _figure("clipped_share", "Share of steps whose importance ratio was clipped."),
    _figure("explained_variance", "Share of the targets' variance that the value explains."),
    _figure("gradient_norm", "Length of the gradient before clipping."),
    _figure("identification_loss", "Cross-entropy of naming the opponent."),
    _figure("opponent_action_loss", "Cross-entropy of predicting opponents' actions."),
    _figure("opponent_obs_loss", "Squared error of predicting opponents' observations."),
    _figure("dynamics_loss", "Squared error of predicting the reward and next observation."),
    _figure("prediction_loss", "Unexplained shares of the reward and next observation, summed."),
    _sum(
        "non_finite_updates_total",
        "policies.{policy}.non_finite_share",
        "Updates' worth of gradient steps that were skipped as not finite.",
    ),
)

FAULTS = (
    _fleet("actors_ready", "ready", "Actors that can take a job.", Rule.GAUGE),
    _fleet("actors_wanted", "wanted", "Actors asked for.", Rule.GAUGE),
    _fleet("jobs_in_flight", "in_flight", "Jobs submitted and unfinished.", Rule.GAUGE),
    _fleet("actor_restarts_total", "restarts", "Actors replaced, for any fault."),
    _fleet("actor_timeouts_total", "timeouts", "Actors that missed a deadline."),
    _fleet("job_retries_total", "retries", "Jobs sent again after their actor was lost."),
    _fleet("jobs_skipped_total", "skipped", "Evaluations left out as their fleet was behind."),
    _fleet("shards_moved_total", "moved", "Segmented shards that lost their actor."),
    _sum("shard_restarts_total", "restarted_shards", "Shards whose episodes began anew."),
    _sum("game_errors_total", "game_errors", "Attempts that the game or an opponent failed."),
    _sum("incomplete_episodes_total", "incomplete_episodes", "Episodes cut at the step cap."),
)

TEST = (
    Metric("test_weights_version", "weights_version", "The weights of the newest online test."),
    Metric("test_reward", "reward.mean", "Mean episode return in the online test."),
    Metric("test_reward_stderr", "reward.stderr", "Standard error of the test's reward."),
    Metric("test_first_episode_reward", "reward.first", "Mean return with an empty history."),
    Metric("test_last_episode_reward", "reward.last", "Mean return of a pass's last episode."),
    Metric("test_worst_opponent_reward", "reward.worst", "Return against the worst opponent."),
    Metric("test_reward_by_episode", "reward.episodes.{episode}", "Mean return of an episode."),
    Metric("test_reward_by_opponent", "reward.opponents.{opponent}", "Mean against an opponent."),
    Metric("test_optimum", "optimum", "Return of the best response, if the game knows it."),
    Metric("test_optimum_by_opponent", "optima.{opponent}", "The optimum against an opponent."),
    Metric("test_statistic", "statistics.{statistic}.mean", "A statistic of the game's own."),
    Metric(
        "test_statistic_by_episode",
        "statistics.{statistic}.episodes.{episode}",
        "A statistic in one episode.",
    ),
    Metric(
        "test_statistic_by_opponent",
        "statistics.{statistic}.opponents.{opponent}",
        "A statistic against one opponent.",
    ),
    Metric("test_identified_share", "identification_accuracy", "Opponents named rightly."),
    Metric(
        "test_identified_share_by_episode", "identified.{episode}", "Named rightly in an episode."
    ),
    Metric("test_episode_steps", "episode_length", "Mean length of a test episode."),
    Metric("test_incomplete_episodes", "incomplete_episodes", "Test episodes cut at the step cap."),
)

VALIDATION = (
    Metric("validation_weights_version", "weights_version", "The newest candidate's weights."),
    Metric("validation_reward", "reward", "Its mean episode return on the validation pool."),
    Metric("validation_statistic", "statistics.{statistic}", "A statistic of the game's own."),
    Metric("validation_best_version", "best_version", "The weights of RUN:best."),
    Metric("validation_best_reward", "best_reward", "Their return on the validation pool."),
)

LEAGUE = (
    Metric("league_snapshots", "size", "Snapshots in the league."),
    Metric("league_rating", "rating", "The learner's rating."),
    Metric("league_worst_payoff", "worst_payoff", "The lowest of the learner's payoffs."),
    Metric("league_snapshot_version", "snapshots.{age}", "A snapshot's weights; age 0 is newest."),
    Metric("league_snapshot_rating", "ratings.{age}", "A snapshot's rating."),
    Metric("league_snapshot_payoff", "payoffs.{age}", "The learner's payoff against a snapshot."),
)

OFFLINE = (
    Metric("offline_weights_version", "weights_version", "The weights of the newest estimate."),
    Metric("offline_estimate", "estimates.{estimator}.value", "Return estimated from the data."),
    Metric("offline_estimate_low", "estimates.{estimator}.low", "Its interval's lower end."),
    Metric("offline_estimate_high", "estimates.{estimator}.high", "Its interval's upper end."),
    Metric("offline_effective_sample_size", "effective_sample_size", "Episodes that count."),
    Metric("offline_loss", "loss", "The policy's loss on the data."),
    Metric("offline_episode_steps", "episode_length.{measure}", "Length of the data's episodes."),
    Metric("offline_steps_total", "evaluated_steps_lifetime", "Steps evaluated.", Rule.RUN_TOTAL),
    Metric("offline_passes_total", "passes_lifetime", "Passes over the data.", Rule.RUN_TOTAL),
)

METRICS: dict[str, tuple[Metric, ...]] = {  # by the kind of row
    "process": PROCESS,
    "update": (*PROGRESS, *LEARNING, *FAULTS),
    "test": TEST,
    "validation": VALIDATION,
    "league": LEAGUE,
    "offline": OFFLINE,
}
