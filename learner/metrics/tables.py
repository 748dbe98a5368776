"""Results as text for people."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

MOST_ROWS = 50
EPISODE_GROUPS = 10


def with_error(value: float, error: float | None) -> str:
    return f"{value:.4f}" if error is None else f"{value:.4f} ± {error:.4f}"


def table(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> str:
    """The first column is text on the left; the others stand on the right."""
    cells = [
        [f"{c:.4f}" if isinstance(c, float) else str(c) for c in row] for row in [header, *rows]
    ]
    first, *others = (max(map(len, column)) for column in zip(*cells, strict=True))
    return "\n".join(
        "  ".join([row[0].ljust(first), *map(str.rjust, row[1:], others)]) for row in cells
    )


def describe_run(summary: Mapping[str, Any]) -> str:
    lines = [
        f"Trained {summary['steps']:,} steps in {summary['wall_s']:.0f} s "
        f"({summary['steps_per_s']:,.0f} steps/s). The run is in {summary['run']}"
    ]
    if summary["stopped_by"] in ("signal", "time"):
        lines.append(f"Stopped early. Go on with: sparring train --resume {summary['run']}")
    if test := summary["test"]:
        lines.append(_headline(test))
    return "\n".join(lines)


def describe_test(result: Mapping[str, Any]) -> str:
    suffix = "_per_opponent"
    figures = [key.removesuffix(suffix) for key in result if key.endswith(suffix)]
    by_opponent = list(
        zip(result["opponents"], *(result[f + suffix] for f in figures), strict=True)
    )
    curves = [name for name in [*figures, "identification_accuracy"] if f"cur_{name}" in result]
    groups = np.array_split(np.arange(result["episodes"]), min(result["episodes"], EPISODE_GROUPS))
    by_episode = [
        [
            f"{group[0] + 1}-{group[-1] + 1}" if len(group) > 1 else group[0] + 1,
            *(float(np.take(result[f"cur_{name}"], group).mean()) for name in curves),
        ]
        for group in groups
    ]
    parts = [table(["opponent", *figures], by_opponent[:MOST_ROWS])]
    if len(by_opponent) > MOST_ROWS:
        parts[0] += f"\nand {len(by_opponent) - MOST_ROWS} more: see --json"
    if result["episodes"] > 1:
        parts.append(table(["episode", *curves], by_episode))
    saved = f"Saved as {result['file']}" if result["file"] else f"Not saved: {result['file_error']}"
    return "\n\n".join([*parts, f"{_headline(result)}\n{saved}"])


def _headline(result: Mapping[str, Any]) -> str:
    shown = [name for name in ("reward", "success_rate") if name in result]
    figures = [f"{name} {with_error(result[name], result[f'{name}_stderr'])}" for name in shown]
    if "optimum" in result:
        figures.append(f"theoretical optimum {result['optimum']:.4f}")
    lines = [
        f"Online test of weights {result['weights_version']}: {', '.join(figures)} "
        f"(opponents {len(result['opponents'])}, passes {result['passes']:,}, "
        f"episodes {result['episodes']:,})"
    ]
    if cut := result["incomplete_episodes"]:
        lines.append(f"Incomplete: {cut:,} episodes were cut at --step-cap.")
    if result["privileged_history"]:
        lines.append(
            "The history held the opponents' own moves or views, which a seat may not see."
        )
    return "\n".join(lines)
