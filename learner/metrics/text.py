"""Formats tables, run summaries and test results as text for the terminal."""

import re
from collections.abc import Sequence
from shlex import quote

from sparring.learner.metrics.samples import group_episodes
from sparring.protocols.results import TestResult, metrics_of
from sparring.protocols.rows import Summary
from sparring.protocols.settings import PolicySettings

HEADLINE_METRICS = ("reward", "success_rate")  # These say how well an agent does.
MAX_ROWS = 50
EPISODE_GROUPS = 10
MAX_METRIC_COLUMNS = 4  # Further metrics get one line each, in a table of their own.


def format_with_error(value: float, error: float | None) -> str:
    """Return `value ± error`, or the value alone if its error is unknown."""
    return f"{value:.4f}" if error is None else f"{value:.4f} ± {error:.4f}"


def format_times(count: int) -> str:
    """Return "once", "2 times" and so on."""
    return "once" if count == 1 else f"{count:,} times"


def shorten_error(error: str) -> str:
    """Return the first and the last line of an error, which drops any traceback between them."""
    lines = error.splitlines() or [""]
    return " ".join(dict.fromkeys([lines[0], lines[-1]]))


def strip_seat(lineup_name: str) -> str:
    """Return a line-up's name without the note on which seat the agent takes."""
    return re.sub(r" \(we are .*\)$", "", lineup_name)


def describe_memory(settings: PolicySettings) -> str:
    """Say in a line what the agent remembers, and how to give it more."""
    across = "--history-size N gives it N episodes with one opponent"
    if settings.encoder in ("none", "stack"):
        hints = settings.all_has_last_action or settings.all_has_rew_done
        last_step = hints or settings.encoder == "stack"
        return (
            f"The agent remembers {'only its last step' if last_step else 'nothing'}. "
            f"--encoder recall gives it the episode so far, and {across}."
        )
    if not settings.across_episodes:
        return f"The agent remembers the episode so far. {across}."
    if settings.last_episode_only:
        return "The agent remembers its previous episode with the same opponent."
    return f"The agent remembers up to {settings.history_size:,} episodes with one opponent."


def format_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """Return a table whose first column is aligned left, and the others right."""
    cells = [list(map(_format_cell, row)) for row in [header, *rows]]
    first_width, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    return "\n".join(
        "  ".join([row[0].ljust(first_width), *map(str.rjust, row[1:], widths)]) for row in cells
    )


def _format_cell(value: object) -> str:
    if value is None:
        return "-"
    text = f"{value:.4f}" if isinstance(value, float) else str(value)
    # Control characters in a user's name are escaped, so that they cannot drive the terminal.
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def describe_run(summary: Summary) -> str:
    """Return what `sparring train` prints when a run ends."""
    lines = [
        f"Trained {summary['steps']:,} steps in {summary['wall_s']:.0f} s "
        f"({summary['steps_per_s']:,.0f} steps/s). The run is in {summary['run']}"
    ]
    if summary["stopped_by"] in ("signal", "time", "callback"):
        lines.append(f"Stopped early. Go on with: sparring train --resume {quote(summary['run'])}")
    if summary["stopped_by"] == "reward":
        lines.append(
            "A test reached --stop-reward. To train on, resume with a higher one, or none."
        )
    if errors := summary.get("game_errors"):
        lines.append(
            f"The game or an opponent raised {format_times(errors)}, and those episodes were left "
            "out. The first traceback is in the run's game-error.txt."
        )
    if restarts := summary.get("actor_restarts"):
        lines.append(f"A worker hung or died {format_times(restarts)}, and its work was redone.")
    if test := summary["test"]:
        lines.append(_headline(test))
    if best := summary.get("best"):
        lines.append(
            f"Best on the validation pool: weights {best['weights_version']}, reward "
            f"{format_with_error(best['reward'], best['reward_stderr'])}. Name them as "
            f"{quote(summary['run'] + ':best')}"
        )
    return "\n".join(lines)


def describe_test(result: TestResult) -> str:
    """Return what `sparring test` prints: tables by opponent and by episode, then the means."""
    all_metrics = list(metrics_of(result).items())
    metrics, further = dict(all_metrics[:MAX_METRIC_COLUMNS]), all_metrics[MAX_METRIC_COLUMNS:]

    columns = {name: metric.by_opponent for name, metric in metrics.items()}
    if "optimum_per_opponent" in result:
        columns["optimum"] = result["optimum_per_opponent"]
    by_opponent = list(zip(result["opponents"], *columns.values(), strict=True))
    parts = [format_table(["opponent", *columns], by_opponent[:MAX_ROWS])]
    if len(by_opponent) > MAX_ROWS:
        parts[0] += f"\nand {len(by_opponent) - MAX_ROWS} more: see --json"

    if result["episodes"] > 1:
        curves = {name: metric.by_episode for name, metric in metrics.items()}
        if "cur_identification_accuracy" in result:
            curves["identification_accuracy"] = result["cur_identification_accuracy"]
        parts.append(_episode_table(curves))
    if further:
        means = [(name, metric.mean, metric.stderr) for name, metric in further]
        parts.append(format_table(["metric", "mean", "stderr"], means))
    if "first_game_error" in result:
        parts.append(result["first_game_error"])
    saved = f"Saved as {result['file']}" if result["file"] else f"Not saved: {result['file_error']}"
    return "\n\n".join([*parts, f"{_headline(result)}\n{saved}"])


def _episode_table(curves: dict[str, list[float]]) -> str:
    """Return a table with a column for each curve and a row for each group of episodes."""
    columns = [group_episodes(curve, EPISODE_GROUPS) for curve in curves.values()]
    rows = []
    for groups in zip(*columns, strict=True):
        first, last = groups[0].first, groups[0].last
        episodes = f"{first}-{last}" if last > first else first
        rows.append([episodes, *(group.mean for group in groups)])
    return format_table(["episode", *curves], rows)


def _headline(result: TestResult) -> str:
    """Return a line with the test's means, and one for each reason to doubt them."""
    means = [
        f"{name} {format_with_error(metric.mean, metric.stderr)}"
        for name, metric in metrics_of(result).items()
        if name in HEADLINE_METRICS
    ]
    if "optimum" in result:
        means.append(f"theoretical optimum {result['optimum']:.4f}")
    lineups, opponents = len(result["opponents"]), len(set(map(strip_seat, result["opponents"])))
    lineup_count = f", line-ups {lineups}" if lineups > opponents else ""
    lines = [
        f"Online test of weights {result['weights_version']}: {', '.join(means)} "
        f"(opponents {opponents}{lineup_count}, passes {result['passes']:,}, "
        f"episodes {result['episodes']:,})"
    ]
    if families := result.get("opponent_families"):
        alone = result["reward_trial_stderr"]
        lines.append(
            f"The errors cover the draw of {len(set(families))} unrelated opponents."
            + ("" if alone is None else f" For these alone, the reward's is {alone:.4f}.")
        )
    if by_kind := result.get("generated"):
        kinds = ", ".join(f"{kind} {reward:.4g}" for kind, reward in by_kind.items())
        lines.append(f"These partners are generated, and no real strangers. By kind: {kinds}.")
    if cut := result["incomplete_episodes"]:
        lines.append(f"Incomplete: {cut:,} episodes were cut at --step-cap.")
    if errors := result.get("game_errors"):
        lines.append(
            f"The game or an opponent raised {format_times(errors)} in the test. Those trials "
            "were replaced by new ones, so the metrics leave them out."
        )
    if met := result.get("opponents_in_training"):
        lines.append(
            f"Not a test against strangers: training met {met:,} of these {lineups:,} line-ups."
        )
    if result["privileged_history"]:
        lines.append(
            "The history held the opponents' own actions or observations, which a seat may not see."
        )
    return "\n".join(lines)
