"""Puts the report together, and writes it."""

import base64
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

import jinja2

from learner.jobs.report.chapter import Chapter, Section
from learner.jobs.report.drawing import house_style
from learner.jobs.report.evidence import Evidence
from learner.jobs.report.runs import Run, read_run
from learner.jobs.report.sections.adaptation import adaptation
from learner.jobs.report.sections.latents import latents
from learner.jobs.report.sections.league import league
from learner.jobs.report.sections.learning import learning
from learner.jobs.report.sections.opponents import opponents
from learner.jobs.report.sections.overview import other_tests, overview, settings
from learner.jobs.report.sections.pools import pools
from learner.jobs.report.sections.recovery import recovery
from learner.jobs.report.sections.shares import shares
from learner.jobs.report.sections.timing import timing
from learner.setup.titles import short_names
from protocols.checkpoint import write_atomically
from protocols.errors import InputError

DEFAULT_NAME = "report.html"
RESULTS = overview, shares, learning, adaptation, opponents, pools, recovery, latents, league
APPENDIX = timing, other_tests, settings


@dataclass(frozen=True)
class Report:
    file: Path
    figures: list[Path]
    gaps: dict[tuple[str, str], list[str]]  # what was left out and why: for which runs


def write_report(
    sources: Sequence[str | Path],
    out: str | Path | None = None,
    *,
    may_play: bool = True,
    announce: Callable[[str], None] = lambda _: None,
) -> Report:
    """With `may_play`, tests that are missing are played, and saved in their runs."""
    runs = list({(run.path.resolve(), run.best): run for run in map(read_run, sources)}.values())
    file, evidence = _destination(out, runs), Evidence(may_play, announce)
    chapters: dict[str, list[Section]] = {}
    # Rewards of different games do not belong on one axis.
    for game in dict.fromkeys(run.settings.game for run in runs):
        chapter = Chapter([run for run in runs if run.settings.game == game], evidence)
        with house_style():
            chapters[game] = [section for make in RESULTS + APPENDIX if (section := make(chapter))]

    folder, figures = file.with_name(f"{file.stem}-figures"), dict[Path, bytes]()
    for number, sections in enumerate(chapters.values(), 1):
        prefix = f"game-{number}-" if len(chapters) > 1 else ""
        pictures = (picture for section in sections for picture in section.pictures)
        figures |= {folder / f"{prefix}{picture.name}.png": picture.png for picture in pictures}
    page = render(chapters=chapters, runs=len(runs), gaps=evidence.gaps)
    try:
        for path, content in {file: page.encode(errors="replace"), **figures}.items():
            write_atomically(path, content)
    except OSError as error:
        raise InputError(
            f"{file} cannot be written: {error.strerror}. Use another --out."
        ) from None
    return Report(file, list(figures), evidence.gaps)


def _destination(out: str | Path | None, runs: Sequence[Run]) -> Path:
    if out is None:
        return runs[0].path / DEFAULT_NAME if len(runs) == 1 else Path(DEFAULT_NAME)
    path = Path(out).expanduser()
    if path.is_dir():
        return path / DEFAULT_NAME
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--out {out} is no HTML file. Let its name end in .html.")
    return path


def render(**values: object) -> str:
    assets = files(__package__)
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(lambda name: (assets / name).read_text("utf-8")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["short"] = lambda name: short_names([name])[0] if ".py:" in name else name
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    return environment.get_template("page.html").render(values)
