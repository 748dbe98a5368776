"""The row that describes an update."""

from collections.abc import Sequence

from learner.algorithms.schedules import Schedule
from learner.metrics.rows import Row
from protocols.checkpoint import Progress
from protocols.messages import Episodes, Rollout


def update_row(
    before: Progress,
    after: Progress,
    rollouts: Sequence[Rollout],
    schedule: Schedule,
    statistics: Sequence[str],
) -> Row:
    episodes = Episodes.join([rollout.episodes for rollout in rollouts])
    row: Row = {
        "kind": "update",
        "update": after.update,
        "steps": after.steps,
        "episodes": after.episodes,
        "wall_s": after.wall_s,
        "steps_per_s": after.steps_per_s,
        "policy_lag": before.update - rollouts[0].weights_version,
        "learning_rate": schedule.learning_rate,
        "entropy_weight": schedule.entropy_weight,
        "bonus_weight": schedule.bonus_weight,
        "game_s": sum(rollout.game_s for rollout in rollouts),
        "inference_s": sum(rollout.inference_s for rollout in rollouts),
        "game_errors": sum(rollout.game_errors for rollout in rollouts),
        "restarted_shards": sum(rollout.restarted for rollout in rollouts),
        "incomplete_episodes": int(episodes.incomplete.sum()),
    }
    if len(episodes.game):
        row["reward"] = float(episodes.reward.mean())
        row["seat_rewards"] = episodes.returns.mean(0).tolist()
        row["episode_length"] = float(episodes.length.mean())
        row["statistics"] = dict(zip(statistics, episodes.statistics.mean(0).tolist(), strict=True))
    return row
