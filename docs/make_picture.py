"""Draws the README's picture from benchmarks/results: python -m docs.make_picture"""

import hashlib
import json
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from benchmarks.figures import FOLDER

FILE = Path(__file__).with_name("adaptation.png")
SOURCES = [FOLDER / f"tutorial_{part}.json" for part in ("trials", "curves")]
BLUE, GREY = "#0067a1", "#7a808a"
STYLE = {"axes.spines.top": False, "axes.spines.right": False, "axes.titlelocation": "left"}
LINES = {"sparring": ("Sparring", BLUE), "self-play": ("self-play", GREY)}


def sources_sha256():
    """The picture carries this, so that a test can tell when it is stale."""
    return hashlib.sha256(b"".join(path.read_bytes() for path in SOURCES)).hexdigest()


def draw_trial(panel, name, cells):
    agent, stranger = ([int(digit) for digit in cells[who]] for who in ("agent", "stranger"))
    lunches = range(1, len(agent) + 1)
    for lunch, ours, theirs in zip(lunches, agent, stranger, strict=True):
        if ours == theirs:
            panel.axvspan(lunch - 0.46, lunch + 0.46, color=BLUE, alpha=0.1, lw=0)
    panel.plot(lunches, stranger, "o", ms=14, mfc="none", mec=GREY, mew=1.6, label="stranger")
    panel.plot(lunches, agent, "o", ms=7, color=BLUE, label="agent")
    panel.set(title=f"With {name}", ylim=(2.6, -0.6), xlim=(0.4, len(agent) + 0.6), xticks=lunches)
    panel.set_yticks(range(3), ["café 1", "café 2", "café 3"])


def draw_curve(panel, method, cells):
    label, colour = LINES[method]
    lunches = list(map(int, cells))
    value, low, high = ([cell[key] for cell in cells.values()] for key in ("value", "low", "high"))
    panel.fill_between(lunches, low, high, color=colour, alpha=0.15, lw=0)
    panel.plot(lunches, value, "o-", color=colour, ms=4)
    panel.text(lunches[-1], high[-1] + 0.02, label, color=colour, ha="right", weight="bold")
    panel.set(title="Share of lunches together", xlabel="lunch", ylim=(0, 1.05), xticks=lunches)


def draw():
    trials, curves = (json.loads(path.read_text("utf-8"))["rows"] for path in SOURCES)
    figure = Figure(figsize=(9, 3.5), layout="constrained")
    panels = figure.subplot_mosaic([[name, "curves"] for name in trials], width_ratios=[5, 4])
    for name, row in trials.items():
        draw_trial(panels[name], name, row["cells"])
    first, *_, last = (panels[name] for name in trials)
    first.legend(loc="lower right", bbox_to_anchor=(1, 0.95), ncols=2, frameon=False)
    last.set_xlabel("lunch")
    for method, row in curves.items():
        draw_curve(panels["curves"], method, row["cells"])
    figure.savefig(FILE, dpi=150, metadata={"Source": sources_sha256()})


if __name__ == "__main__":
    with rc_context(STYLE):
        draw()
