"""Results as text for people."""

import re
from collections.abc import Sequence
from shlex import quote

from learner.metrics.samples import grouped
from protocols.results import TestResult, figures_of
from protocols.rows import Summary

HEADLINES = ("reward", "success_rate")  # the figures that say how well an agent does
MOST_ROWS = 50
EPISODE_GROUPS = 10
MOST_COLUMNS = 4  # of figures. Further ones get a line each.


def with_error(value: float, error: float | None) -> str:
    return f"{value:.4f}" if error is None else f"{value:.4f} ± {error:.4f}"


def times(count: int) -> str:
    return "once" if count == 1 else f"{count:,} times"


def cause_of(error: str) -> str:
    """Of a traceback, the first line and the last say enough."""
    lines = error.splitlines() or [""]
    return " ".join(dict.fromkeys([lines[0], lines[-1]]))


def opponent_of(lineup: str) -> str:
    """A line-up's name, without the seat that the agent takes in it."""
    return re.sub(r" \(we are .*\)$", "", lineup)


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """The first column is text on the left; the others stand on the right."""
    cells = [list(map(_cell, row)) for row in [header, *rows]]
    first, *others = (max(map(len, column)) for column in zip(*cells, strict=True))
    return "\n".join(
        "  ".join([row[0].ljust(first), *map(str.rjust, row[1:], others)]) for row in cells
    )


def _cell(value: object) -> str:
    text = f"{value:.4f}" if isinstance(value, float) else "-" if value is None else str(value)
    return "".join(sign if sign.isprintable() else ascii(sign)[1:-1] for sign in text)


def describe_run(summary: Summary) -> str:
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
            f"The game or an opponent raised {times(errors)}, and those deals were left out. "
            "The first traceback is in the run's game-error.txt."
        )
    if restarts := summary.get("actor_restarts"):
        lines.append(f"A worker hung or died {times(restarts)}, and its work was done again.")
    if test := summary["test"]:
        lines.append(_headline(test))
    if best := summary.get("best"):
        lines.append(
            f"Best on the validation pool: weights {best['weights_version']}, reward "
            f"{with_error(best['reward'], best['reward_stderr'])}. Name them as "
            f"{quote(summary['run'] + ':best')}"
        )
    return "\n".join(lines)


def describe_test(result: TestResult) -> str:
    every = list(figures_of(result).items())
    figures, further = dict(every[:MOST_COLUMNS]), every[MOST_COLUMNS:]
    columns = {name: figure.by_opponent for name, figure in figures.items()}
    curves = {name: figure.by_episode for name, figure in figures.items()}
    if "optimum_per_opponent" in result:
        columns["optimum"] = result["optimum_per_opponent"]
    if "cur_identification_accuracy" in result:
        curves["identification_accuracy"] = result["cur_identification_accuracy"]
    by_opponent = list(zip(result["opponents"], *columns.values(), strict=True))
    by_episode = []
    for groups in zip(*(grouped(curve, EPISODE_GROUPS) for curve in curves.values()), strict=True):
        first, last, _ = groups[0]
        by_episode.append([f"{first}-{last}" if last > first else first, *(g[2] for g in groups)])
    parts = [table(["opponent", *columns], by_opponent[:MOST_ROWS])]
    if len(by_opponent) > MOST_ROWS:
        parts[0] += f"\nand {len(by_opponent) - MOST_ROWS} more: see --json"
    if result["episodes"] > 1:
        parts.append(table(["episode", *curves], by_episode))
    if further:
        means = [(name, figure.mean, figure.stderr) for name, figure in further]
        parts.append(table(["figure", "mean", "stderr"], means))
    if "first_game_error" in result:
        parts.append(result["first_game_error"])
    saved = f"Saved as {result['file']}" if result["file"] else f"Not saved: {result['file_error']}"
    return "\n\n".join([*parts, f"{_headline(result)}\n{saved}"])


def _headline(result: TestResult) -> str:
    shown = ((name, f) for name, f in figures_of(result).items() if name in HEADLINES)
    figures = [f"{name} {with_error(figure.mean, figure.stderr)}" for name, figure in shown]
    if "optimum" in result:
        figures.append(f"theoretical optimum {result['optimum']:.4f}")
    lineups, opponents = len(result["opponents"]), len(set(map(opponent_of, result["opponents"])))
    seated = f", line-ups {lineups}" * (lineups > opponents)
    lines = [
        f"Online test of weights {result['weights_version']}: {', '.join(figures)} "
        f"(opponents {opponents}{seated}, passes {result['passes']:,}, "
        f"episodes {result['episodes']:,})"
    ]
    if cut := result["incomplete_episodes"]:
        lines.append(f"Incomplete: {cut:,} episodes were cut at --step-cap.")
    if errors := result.get("game_errors"):
        lines.append(
            f"The game or an opponent raised {times(errors)} in the test. Those deals were drawn "
            "anew, so the figures leave them out."
        )
    if met := result.get("opponents_in_training"):
        lines.append(
            f"Not a test against strangers: training met {met:,} of these {lineups:,} line-ups."
        )
    if result["privileged_history"]:
        lines.append(
            "The history held the opponents' own moves or views, which a seat may not see."
        )
    return "\n".join(lines)
