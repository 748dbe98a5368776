"""Generates grafana/dashboards/. From the checkout: python -m deploy.monitoring.dashboards"""

from pathlib import Path

from grafana_foundation_sdk.builders.dashboard import Dashboard, DashboardLink, QueryVariable
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models.dashboard import (
    DashboardCursorSync,
    DashboardLinkType,
    VariableRefresh,
)

from deploy.monitoring.panels import SOURCE, Panel, Queries, bars, curve, number, over_time

FOLDER = Path(__file__).parent / "grafana" / "dashboards"


def rate(counter: str) -> str:
    """Return the query for a counter's rise per second."""
    return f"rate(sparring_{counter}_total[$__rate_interval])"


def last(gauge: str) -> str:
    """Return the query for the newest value in the time range, which a finished run still has."""
    return f"last_over_time(sparring_{gauge}[$__range])"


def by_policy(metric: str) -> Queries:
    return {"{{policy}}": f"sparring_{metric}"}


TRAINING = [
    number("Progress", "sparring_steps_total / sparring_planned_steps", "percentunit"),
    number("Steps", "sparring_steps_total", "short"),
    number("Updates", "sparring_updates_total", "short"),
    # Without `last`, the series would end with the run, and the panel would freeze there.
    number("Since the last update", f"time() - {last('last_update_timestamp_seconds')}", "s"),
    over_time(
        "Reward",
        "Training that rises while the test does not is overfitting to the pool.",
        {
            "training": "sparring_reward",
            "online test": "sparring_test_reward",
            "validation": "sparring_validation_reward",
            "best on validation": "sparring_validation_best_reward",
        },
    ),
    over_time(
        "The game's own metrics",
        "In training. One that falls while the reward rises shows a reward that is being gamed.",
        {"{{statistic}}": "sparring_statistic"},
    ),
    over_time("Reward by seat", "In training.", {"seat {{seat}}": "sparring_seat_reward"}),
    over_time("Entropy", "Near 0 early on, exploration has ended.", by_policy("entropy")),
    over_time("Explained variance", "Should climb above 0.", by_policy("explained_variance")),
    over_time("KL", "Above 0.05, updates are too large for the lag.", by_policy("kl")),
    over_time("Clipped share", "Should stay below 30%.", by_policy("clipped_share"), "percentunit"),
    over_time("Policy loss", "Its level says little. Spikes do.", by_policy("policy_loss")),
    over_time("Value loss", "Should not grow without end.", by_policy("value_loss")),
    over_time("Gradient norm", "Before clipping.", by_policy("gradient_norm")),
    over_time(
        "Skipped gradients",
        "The share that was not finite. Should be 0.",
        {
            "{{policy}}": f"{rate('non_finite_updates')} / ignoring (policy) group_left () "
            f"({rate('updates')} > 0)"
        },
        "percentunit",
    ),
    over_time(
        "Schedules",
        "They follow the steps.",
        {
            "learning rate": "sparring_learning_rate",
            "entropy weight": "sparring_entropy_weight",
            "bonus weight": "sparring_bonus_weight",
        },
    ),
    over_time("Episode length", "In steps.", {"training": "sparring_episode_steps"}),
]

THROUGHPUT = [
    over_time(
        "Steps a second",
        "Steps that were trained on.",
        {"now": rate("steps"), "whole run": "sparring_steps_per_second"},
    ),
    over_time(
        "The learner's time",
        "If it waits, add actors. If it learns, more actors gain nothing.",
        {
            "waiting": rate("wait_seconds"),
            "learning": rate("learn_seconds"),
            "the rest": f"clamp_min({rate('wall_seconds')} - {rate('wait_seconds')} "
            f"- {rate('learn_seconds')}, 0)",
        },
        "percentunit",
    ),
    over_time(
        "The actors' time",
        "In busy actors. Far below the number that are ready, they idle.",
        {"game": rate("game_seconds"), "inference": rate("inference_seconds")},
    ),
    over_time(
        "Actors",
        "As of the last update.",
        {"{{fleet}} ready": "sparring_actors_ready", "{{fleet}} wanted": "sparring_actors_wanted"},
    ),
    over_time("Jobs in flight", "Bounded by the lag.", {"{{fleet}}": "sparring_jobs_in_flight"}),
    over_time(
        "Faults",
        "Since this start.",
        {
            "{{fleet}} restarts": "sparring_actor_restarts_total",
            "{{fleet}} timeouts": "sparring_actor_timeouts_total",
            "{{fleet}} retries": "sparring_job_retries_total",
            "{{fleet}} skipped": "sparring_jobs_skipped_total",
            "game errors": "sparring_game_errors_total",
            "shard restarts": "sparring_shard_restarts_total",
            "incomplete episodes": "sparring_incomplete_episodes_total",
        },
    ),
    over_time("Memory", "Should be flat.", {"learner": "sparring_learner_memory_bytes"}, "bytes"),
    over_time("Policy lag", "Should equal --lag.", {"updates": "sparring_policy_lag_updates"}),
]

ADAPTATION = [
    number("Test reward", "sparring_test_reward"),
    number("Standard error", "sparring_test_reward_stderr"),
    number("Weights tested", "sparring_test_weights_version"),
    number("Updates since", "sparring_updates_total - sparring_test_weights_version"),
    curve(
        "Reward by episode",
        "The newest test. An agent that adapts earns more as its history grows.",
        "episode",
        {"reward": last("test_reward_by_episode")},
    ),
    over_time(
        "Tests so far",
        "The gap between the first and last episode is what adapting earns.",
        {
            "mean": "sparring_test_reward",
            "first episode": "sparring_test_first_episode_reward",
            "last episode": "sparring_test_last_episode_reward",
            "worst opponent": "sparring_test_worst_opponent_reward",
            "optimum": "sparring_test_optimum",
        },
    ),
    bars(
        "Reward by opponent",
        "The newest test, with the best response where the game knows it.",
        "opponent",
        {"reward": last("test_reward_by_opponent"), "optimum": last("test_optimum_by_opponent")},
    ),
    bars(
        "Statistics by opponent",
        "The game's own, if it has any.",
        "opponent",
        {"{{statistic}}": last("test_statistic_by_opponent")},
    ),
    curve(
        "Statistics by episode",
        "The game's own, if it has any.",
        "episode",
        {"{{statistic}}": last("test_statistic_by_episode")},
    ),
    curve(
        "Opponents identified, by episode",
        "Only when the test meets training opponents, as with --use-train-pool.",
        "episode",
        {"share": last("test_identified_share_by_episode")},
    ),
    over_time(
        "Identification loss",
        "At the log of the pool's size, the history tells nothing.",
        by_policy("identification_loss"),
    ),
    over_time(
        "Reward by opponent so far",
        "One that falls while the others rise is being forgotten.",
        {"{{opponent}}": "sparring_test_reward_by_opponent"},
    ),
]

LEAGUE = [
    over_time("Rating", "The learner's. Should rise.", {"learner": "sparring_league_rating"}),
    over_time("Size", "Snapshots in the league.", {"snapshots": "sparring_league_snapshots"}),
    curve(
        "Ratings by age",
        "Age 0 is the newest snapshot. With progress, the curve falls.",
        "age",
        {"rating": last("league_snapshot_rating")},
    ),
    curve(
        "Payoffs by age",
        "The learner's, while the run is live. A dip at an old snapshot is a cycle.",
        "age",
        {"payoff": "sparring_league_snapshot_payoff"},
    ),
    over_time(
        "Worst payoff",
        "Against the snapshot that troubles the learner most.",
        {"payoff": "sparring_league_worst_payoff"},
    ),
    curve(
        "Weights by age",
        "Which version each snapshot is.",
        "age",
        {"version": last("league_snapshot_version")},
    ),
]

OFFLINE = [
    number("Weights evaluated", "sparring_offline_weights_version"),
    number("Effective sample size", "sparring_offline_effective_sample_size"),
    number("Steps evaluated", "sparring_offline_steps_total", "short"),
    number("Passes", "sparring_offline_passes_total", "short"),
    over_time(
        "Estimates",
        "Of the policy's return, from recorded play.",
        {"{{estimator}}": "sparring_offline_estimate", "online test": "sparring_test_reward"},
    ),
    over_time(
        "Width of the intervals",
        "They widen as the policy leaves the data behind.",
        {"{{estimator}}": "sparring_offline_estimate_high - sparring_offline_estimate_low"},
    ),
    over_time(
        "Effective sample size so far",
        "Below 50, trust no estimate.",
        {"size": "sparring_offline_effective_sample_size"},
    ),
    over_time("Loss", "The policy's, on the data.", {"loss": "sparring_offline_loss"}),
    over_time("Episode length", "In the data.", {"{{measure}}": "sparring_offline_episode_steps"}),
]

DASHBOARDS = {
    "training": ("Training health", TRAINING),
    "throughput": ("Throughput and where time goes", THROUGHPUT),
    "adaptation": ("Adaptation", ADAPTATION),
    "league": ("League", LEAGUE),
    "offline": ("Offline evaluation", OFFLINE),
}


def render(name: str, title: str, panels: list[Panel]) -> str:
    """Return a dashboard's JSON, with a selector for the run and links to the others."""
    runs = QueryVariable("run").datasource(SOURCE).refresh(VariableRefresh.ON_TIME_RANGE_CHANGED)
    others = DashboardLink("Sparring").type(DashboardLinkType.DASHBOARDS).tags(["sparring"])
    dashboard = (
        Dashboard(title)
        .uid(f"sparring-{name}")
        .tags(["sparring"])
        .time("now-1h", "now")
        .refresh("10s")
        .tooltip(DashboardCursorSync.CROSSHAIR)
        .with_variable(runs.query("label_values(sparring_planned_steps, run)"))
        .link(others.include_vars(True).keep_time(True))
    )
    for panel_id, panel in enumerate(panels, 1):
        dashboard.with_panel(panel.id(panel_id))
    return JSONEncoder(sort_keys=True, indent=1).encode(dashboard.build()) + "\n"


def generate() -> dict[Path, str]:
    """Return every dashboard's JSON, by its file."""
    return {FOLDER / f"{name}.json": render(name, *parts) for name, parts in DASHBOARDS.items()}


if __name__ == "__main__":
    for path, text in generate().items():
        path.write_text(text)
