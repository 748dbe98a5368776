"""Builds the report of any runs and experiments, and writes its files."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from sparring.learner.experiment.folder import is_experiment, read_results
from sparring.learner.report.drawing import report_style
from sparring.learner.report.game_runs import GameRuns
from sparring.learner.report.online_tests import OnlineTestFinder
from sparring.learner.report.page import Chapter, LeftOut, Section, render_page
from sparring.learner.report.runs import Run, read_run
from sparring.learner.report.sections.adaptation import adaptation_section, switch_section
from sparring.learner.report.sections.experiment import experiment_sections
from sparring.learner.report.sections.latents import latents_section
from sparring.learner.report.sections.learning import learning_section
from sparring.learner.report.sections.methods import methods_section
from sparring.learner.report.sections.overview import (
    opponents_section,
    other_tests_section,
    results_section,
    settings_section,
)
from sparring.learner.report.sections.partners import partners_section
from sparring.learner.report.sections.payoffs import cross_play_section, league_section
from sparring.learner.report.sections.safety import safety_section
from sparring.learner.report.sections.shares import shares_section
from sparring.learner.report.sections.study import read_study_results, study_sections, study_tables
from sparring.learner.report.sections.timing import timing_section
from sparring.learner.storage.locks import locked
from sparring.learner.storage.play_folder import is_play_folder
from sparring.protocols.checkpoint import write_atomically
from sparring.protocols.errors import InputError

DEFAULT_NAME = "report.html"
# The sections of a game's chapter, in the page's order. A new section needs only a line here.
GAME_SECTIONS: tuple[Callable[[GameRuns], Section | None], ...] = (
    results_section,
    shares_section,
    learning_section,
    adaptation_section,
    safety_section,
    partners_section,
    opponents_section,
    cross_play_section,
    switch_section,
    latents_section,
    league_section,
    timing_section,
    other_tests_section,  # It lists the tests that no section above has shown.
    methods_section,
    settings_section,
)


@dataclass(frozen=True)
class Report:
    """The files of a report, and what it could not show."""

    file: Path
    figures: list[Path]
    left_out: LeftOut
    tables: list[Path]  # a study's results, as CSV


def write_report(
    sources: Sequence[str | Path],
    out: str | Path | None = None,
    *,
    may_play: bool = True,
    say: Callable[[str], None] = lambda _: None,
) -> Report:
    """Write a page with a chapter for each experiment, study and runs' game among `sources`.

    With `may_play`, tests that the named runs lack are played and saved, and `say` is told of each.
    """
    experiments, study_folders, runs = _read_sources(sources)
    folders = [*experiments, *study_folders, *(run.path for run in runs)]
    file, left_out = _output_file(out, folders), LeftOut()
    studies = list(map(read_study_results, study_folders))
    with report_style():
        chapters: list[Chapter] = [
            (folder.resolve().name, experiment_sections(read_results(folder), left_out))
            for folder in experiments
        ]
        chapters += [(study.title, study_sections(study)) for study in studies]
        chapters += _game_chapters(runs, OnlineTestFinder(may_play, say, left_out))
    page = render_page(chapters, left_out, has_several_runs=bool(experiments) or len(runs) > 1)
    figures = _figure_files(chapters, folder := file.with_name(f"{file.stem}-figures"))
    tables = {
        file.with_name(f"{file.stem}-{f'study-{number}-' * (len(studies) > 1)}{name}"): content
        for number, study in enumerate(studies, 1)
        for name, content in study_tables(study).items()
    }
    try:
        if out is None and folder.is_symlink():  # A received run's link could lead anywhere.
            folder.unlink()
        # A run that is still training holds its own folder's lock, and may have a report meanwhile.
        with locked(folder, wait=True):
            for path, content in {**figures, **tables, file: page.encode(errors="replace")}.items():
                write_atomically(path, content)
    except OSError as error:
        raise InputError(
            f"{file} cannot be written: {error.strerror}. Fix that, or give sparring report "
            "another --out."
        ) from None
    return Report(file, list(figures), left_out, list(tables))


def _read_sources(sources: Sequence[str | Path]) -> tuple[list[Path], list[Path], list[Run]]:
    """Return the experiments' and studies' folders, and the runs. Each counts once."""
    if not sources:
        raise InputError("There is nothing to report. Name the folder of a run or an experiment.")
    experiments, studies, runs = {}, {}, {}
    for source in sources:
        if is_experiment(folder := Path(source).expanduser()):
            experiments[folder.resolve()] = folder
        elif is_play_folder(folder):
            studies[folder.resolve()] = folder
        else:
            run = read_run(source)
            runs[run.path.resolve(), run.is_best] = run
    return list(experiments.values()), list(studies.values()), list(runs.values())


def _game_chapters(runs: Sequence[Run], finder: OnlineTestFinder) -> Iterator[Chapter]:
    """Yield a chapter for each game, because different games' rewards cannot share an axis."""
    for name in dict.fromkeys(run.settings.game for run in runs):
        game = GameRuns([run for run in runs if run.settings.game == name], finder)
        yield name, [section for build in GAME_SECTIONS if (section := build(game))]


def _figure_files(chapters: Sequence[Chapter], folder: Path) -> dict[Path, bytes]:
    """Return the content of each plot's PNG file, by its path."""
    figures: dict[Path, bytes] = {}
    for number, (_, sections) in enumerate(chapters, 1):
        prefix = f"game-{number}-" if len(chapters) > 1 else ""
        for section in sections:
            figures |= {folder / f"{prefix}{plot.name}.png": plot.png for plot in section.plots}
    return figures


def _output_file(out: str | Path | None, source_folders: Sequence[Path]) -> Path:
    if out is None:
        return source_folders[0] / DEFAULT_NAME if len(source_folders) == 1 else Path(DEFAULT_NAME)
    path = Path(out).expanduser()
    if path.is_dir():
        return path / DEFAULT_NAME
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--out {out} is not an HTML file. Its name must end in .html.")
    return path
