"""The league's payoff table, and its ratings."""

import numpy as np

from learner.jobs.report import drawing
from learner.jobs.report.chapter import Cell, Chapter, PageTable, Picture, Section, number
from learner.jobs.report.runs import Run, reading
from learner.setup.opponents import LEAGUE
from protocols.arrays import Doubles

WRITTEN_SNAPSHOTS = 12  # Beyond this the cells are too small for their numbers.
TICKS = 12
LISTED_SNAPSHOTS = 40  # in the table under the figure


def league(chapter: Chapter) -> Section | None:
    pictures, tables = [], []
    for place, run in enumerate(chapter.runs, 1):
        if not run.league or not run.league.get("snapshots"):
            if any(LEAGUE in spec for spec in run.settings.opponents):
                why = "The league has rated no snapshot yet."
                chapter.evidence.leave_out("The league's payoff table", why, [run])
            continue
        with reading(run.path / "league" / "table.json"):
            versions = [int(version) for version in run.league["snapshots"]]
            ratings = np.array(run.league["ratings"], float).reshape(len(versions))
            payoffs = np.array(run.league["payoffs"], float).reshape(len(versions), len(versions))
        pictures.append(_picture(f"league-{place}", run, versions, ratings, payoffs))
        newest = np.s_[-LISTED_SNAPSHOTS:]
        rows = [
            [Cell(str(version)), *(Cell(number(value)) for value in (rating, *row[newest]))]
            for version, rating, row in zip(versions, ratings, payoffs, strict=True)
        ][newest]
        header = ["snapshot", "rating", *map(str, versions[newest])]
        caption = f"The payoffs of the newest {len(rows)} snapshots of {run.label}."
        tables.append(PageTable(caption, header, rows, folded=True))
    return Section("League", pictures, tables) if pictures else None


def _picture(
    name: str, run: Run, versions: list[int], ratings: Doubles, payoffs: Doubles
) -> Picture:
    """Ratings are [K], and payoffs [K, K] with NaN for pairs that have not met."""
    figure, (table, rated) = drawing.panels(1, 2, 3.8)
    reach = np.abs(np.nan_to_num(payoffs)).max() or 1
    image = table.imshow(payoffs, "RdBu", vmin=-reach, vmax=reach, aspect="auto")
    figure.colorbar(image, label="mean return of the row").outline.set(visible=False)
    if len(versions) <= WRITTEN_SNAPSHOTS:
        drawing.write_cells(table, image, payoffs)
    ticks = range(0, len(versions), -(-len(versions) // TICKS))
    table.set_xticks(
        ticks, [str(versions[tick]) for tick in ticks], rotation=90 * (versions[-1] > 999)
    )
    table.set_yticks(ticks, [str(versions[tick]) for tick in ticks])
    table.set(title="Payoffs", xlabel="against snapshot", ylabel="snapshot", facecolor="#c9ccd2")
    table.grid(False)
    rated.plot(versions, ratings, "o-", color=drawing.colour(0))
    rated.set(title="Ratings", xlabel="snapshot", ylabel="rating")
    rated.locator_params("x", integer=True)
    caption = (
        f"{run.label}: snapshots go by their weights' version, and grey pairs have not met. Where "
        "later snapshots beat earlier ones, the lower left is blue; stripes mean a cycle."
    )
    return drawing.picture(name, figure, caption)
