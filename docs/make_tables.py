"""Rewrites the manual's figures from benchmarks/results: python -m docs.make_tables

A page marks the place of a whole table, or of one of its cells:

    <!-- results: NAME --><!-- end -->
    <!-- results: NAME / ROW / COLUMN --><!-- end -->
"""

import json
import math
import re
from pathlib import Path

from benchmarks.figures import FOLDER
from docs.make_reference import table

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
MARK = re.compile(r"(<!-- results: (.+?) -->).*?(<!-- end -->)", re.DOTALL)


def filled(text):
    """Return a page's text with the stored figures in all its marked places."""
    return MARK.sub(lambda mark: mark[1] + figures(*mark[2].split(" / ")) + mark[3], text)


def figures(name, row=None, column=None):
    stored = json.loads((FOLDER / f"{name}.json").read_text("utf-8"))
    rows = stored["rows"]
    if row:
        return format_cell(rows[row]["cells"][column])
    columns = list(dict.fromkeys(column for each in rows.values() for column in each["cells"]))
    lines = [
        [row, *(format_cell(each["cells"].get(column, "")) for column in columns)]
        for row, each in rows.items()
    ]
    return f"\n\n{table([stored['heading'], *columns], lines)}\n\n{origins(rows.values())}\n\n"


def origins(rows):
    """Return the sentences that say how the rows were measured."""
    commands = {}
    for row in rows:
        seeds = f"seed{'s' * (len(row['seeds']) > 1)} {', '.join(map(str, row['seeds']))}; "
        where = f"{seeds * bool(row['seeds'])}commit {row['commit']}; {row['hardware']}"
        commands.setdefault(where, {})[f"`{row['command']}`"] = None
    return "\n".join(f"*{', '.join(each)}: {where}.*" for where, each in commands.items())


def format_cell(cell):
    if isinstance(cell, str):
        return cell
    if not isinstance(cell, dict):
        return format_number(cell)
    value = cell["value"]
    if "low" in cell:
        places = decimals(value, (cell["high"] - cell["low"]) / 4)
        ends = (format_number(cell[end], places) for end in ("low", "high"))
        return f"{format_number(value, places)} ({' to '.join(ends)})"
    if "stderr" in cell:
        places = decimals(value, cell["stderr"])
        return f"{format_number(value, places)} ± {format_number(cell['stderr'], places)}"
    return format_number(value, cell.get("places"))


def decimals(value, error):
    """Return the places that show an error's first digit, and its second if the first is 1."""
    if not error:
        return None if value % 1 else 0
    return min(4, max(0, -math.floor(math.log10(error / 2))))


def format_number(value, places=None):
    """With no places given, a whole number is shown whole and any other to three digits."""
    if places is None:
        places = max(0, 2 - math.floor(math.log10(abs(value)))) if value % 1 else 0
    return f"{value:z,.{places}f}".replace("-", "−")


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(filled(page.read_text("utf-8")), "utf-8")
