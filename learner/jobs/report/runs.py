"""Reads a run's folder. Nothing here loads a game or plays one."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, TypedDict
from zipfile import BadZipFile

from learner.storage.run_folder import FORMAT_VERSION, read_metrics
from protocols.checkpoint import checkpoints_of, read_checkpoint, run_of
from protocols.errors import InputError
from protocols.results import TestResult
from protocols.rows import Summary, TestRow, UpdateRow
from protocols.settings import Settings
from protocols.settings.files import read_settings
from protocols.settings.values import convert

Record = dict[str, Any]  # of settings, by name

SAMPLE_SETTINGS = ("test_pass", "seed")  # They choose a test's sample, not what it measures.


class LeagueTable(TypedDict):
    snapshots: list[int]
    ratings: list[float]
    payoffs: list[list[float | None]]


@dataclass(frozen=True)
class Test:
    """An online test of a run's weights."""

    result: TestResult
    settings: Settings
    choices: Record  # the settings in which it differs from the run's own test
    file: Path | None = None

    @property
    def trials(self) -> int:
        return self.result["passes"] * len(self.result["opponents"])

    @property
    def switches(self) -> bool:
        settings = self.settings
        return bool(settings.opponent_switch_schedule or settings.opponent_switch_period_min)

    @property
    def latents_file(self) -> Path | None:
        # Not the path in the result, which goes stale when the run is moved.
        file = self.file and self.file.with_suffix(".npz")
        return file if file and file.exists() else None


@dataclass
class Run:
    path: Path
    name: str  # as the user wrote it
    settings: Settings
    updates: list[UpdateRow]
    progress_tests: list[TestRow]  # those of training, in order
    summary: Summary | None  # None until training has ended
    league: LeagueTable | None
    version: int | None  # of the newest weights that are saved
    tests: list[Test]  # of those weights
    label: str = ""  # its name on the page, which its chapter gives it
    best: bool = False  # It was named as RUN:best, whose weights stand for the newest.

    @property
    def source(self) -> str:
        return f"{self.path}{':best' * self.best}"

    def test_of(self, result: TestResult, asked: Record, file: Path | None = None) -> Test:
        known = {name: asked[name] for name in asked.keys() & Settings.__dataclass_fields__}
        settings = replace(self.settings, **convert(Settings, known))
        own, other = (
            asdict(replace(each, test_episodes=each.episodes_per_pass))
            for each in (self.settings, settings)
        )
        choices = {k: v for k, v in other.items() if v != own[k] and k not in SAMPLE_SETTINGS}
        if asked.get("specialists"):
            choices["specialists"] = True
        return Test(result, settings, choices, file)

    def matches(self, test: Test, asked: Record) -> bool:
        """Whether `test` is the one that `asked` would give."""
        return test.choices == self.test_of(test.result, asked).choices


def read_run(source: str | Path) -> Run:
    path = run_of(source)
    if not (path / "settings.yaml").is_file():
        problem = f"{source} is not a run" if path.exists() else f"There is no run {source}"
        raise InputError(f"{problem}. Name the --out folder of a training run.")
    with reading(path / "metrics.jsonl"):
        rows = [_known(row, path / "metrics.jsonl") for row in read_metrics(path)]
        updates, tests = ([r for r in rows if r["kind"] == kind] for kind in ("update", "test"))
    saved = checkpoints_of(path)
    run = Run(
        path=path,
        name=str(source),
        settings=Settings(**read_settings(path / "settings.yaml")),
        updates=updates,
        progress_tests=tests,
        summary=_read_json(path / "summary.json"),
        league=_read_json(path / "league" / "table.json"),
        version=int(saved[-1].stem.rpartition("-")[2]) if saved else None,
        tests=[],
    )
    if path != Path(source).expanduser():
        run.best, run.version = True, read_checkpoint(source, to_play=False).weights.version
    if run.version is None and tests:  # Its checkpoints were left behind when it was copied.
        run.version = tests[-1]["weights_version"]
    run.tests = [run.test_of(row, {}) for row in tests if row["weights_version"] == run.version]
    for file in sorted((path / "tests").glob("*.json")):
        with reading(file):
            if (result := _read_json(file)) and result["weights_version"] == run.version:
                run.tests.append(run.test_of(result, result["settings"], file))
    return run


@contextmanager
def reading(file: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{file} cannot be read: {error.strerror or error}.") from None
    except (ValueError, KeyError, TypeError, EOFError, BadZipFile) as error:
        raise InputError(f"{file} is damaged ({error!r}). Restore it, or remove it.") from None


def _read_json(file: Path) -> Any:
    with reading(file):
        return _known(json.loads(file.read_bytes()), file) if file.exists() else None


def _known(record: Any, file: Path) -> Any:
    """Parsed JSON, which has the keys of its type unless the file is damaged."""
    if (version := record["format_version"]) > FORMAT_VERSION:
        raise InputError(
            f"{file} has format version {version}, newer than we know. Upgrade Sparring."
        )
    return record
