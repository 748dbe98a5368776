"""Reads a run's folder. Nothing here loads a game or plays one."""

from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, TypedDict

from sparring.learner.storage.versioned_json import explain_read_errors, read_json, read_rows
from sparring.protocols.checkpoint import checkpoints_of, read_checkpoint, run_of
from sparring.protocols.errors import InputError
from sparring.protocols.results import ExploitResult, TestResult
from sparring.protocols.rows import PartnersRow, Summary, TestRow, UpdateRow
from sparring.protocols.settings import Settings
from sparring.protocols.settings.files import read_settings
from sparring.protocols.settings.values import convert

Values = dict[str, Any]  # settings or a test's options, by name

# These choose a test's random sample. They do not change what it measures.
SAMPLE_SETTINGS = ("test_pass", "seed")
LEAGUE_TABLE = Path("league", "table.json")


class LeagueTable(TypedDict):
    """What league/table.json holds about the league's K snapshots."""

    snapshots: list[int]  # [K] their weights' versions
    ratings: list[float]  # [K]
    payoffs: list[list[float | None]]  # [K, K] None for a pair that has not met


@dataclass(frozen=True)
class OnlineTest:
    """An online test of a run's weights, with the settings that it was played under."""

    result: TestResult
    settings: Settings
    overrides: Values  # the settings in which it differs from the run's own test
    file: Path | None = None

    @property
    def trials(self) -> int:
        return self.result["passes"] * len(self.result["opponents"])

    @property
    def has_switches(self) -> bool:
        """Whether the opponent changes within a trial."""
        settings = self.settings
        return bool(settings.opponent_switch_schedule or settings.opponent_switch_period_min)

    @property
    def latents_file(self) -> Path | None:
        # The path that the result itself names would be wrong once the run has been moved.
        file = self.file and self.file.with_suffix(".npz")
        return file if file and file.exists() else None


@dataclass
class Run:
    """What a run's folder holds, as far as the report needs it."""

    path: Path
    name: str  # as the user wrote it
    settings: Settings
    updates: list[UpdateRow]
    training_tests: list[TestRow]  # the online tests played during training, in order
    partners: list[PartnersRow]  # the curriculum's, if the run has generated partners
    summary: Summary | None  # None until training has ended
    league: LeagueTable | None
    is_best: bool  # It was named as RUN:best, so its best weights are reported, not its newest.
    weights_version: int | None  # of the reported weights
    inputs: dict[str, str]  # by setting, the fingerprints of what it named, if they are known
    tests: list[OnlineTest] = field(default_factory=list)  # all tests of those weights
    exploits: list[ExploitResult] = field(default_factory=list)  # of those weights
    label: str = ""  # its name on the page, which `GameRuns` sets

    @property
    def source(self) -> str:
        """The reported weights, named as `sparring test` takes them."""
        return f"{self.path}:best" if self.is_best else str(self.path)

    def make_test(
        self, result: TestResult, options: Values, file: Path | None = None
    ) -> OnlineTest:
        """Return the test that gave `result` when this run was tested with `options`."""
        given = {name: options[name] for name in options.keys() & Settings.__dataclass_fields__}
        settings = replace(self.settings, **convert(Settings, given))
        # A test that states the default number of episodes does not differ from one that omits it.
        default, actual = (
            asdict(replace(each, test_episodes=each.episodes_per_pass))
            for each in (self.settings, settings)
        )
        overrides = {
            name: value
            for name, value in actual.items()
            if value != default[name] and name not in SAMPLE_SETTINGS
        }
        if options.get("specialists"):
            overrides["specialists"] = True
        return OnlineTest(result, settings, overrides, file)

    def matches(self, test: OnlineTest, options: Values) -> bool:
        """Return whether `test` measures the same as a test of this run with `options`."""
        return test.overrides == self.make_test(test.result, options).overrides


def read_run(source: str | Path) -> Run:
    """Read the run in a folder, or RUN:best. It may still be training."""
    path = run_of(source)
    if not (path / "settings.yaml").is_file():
        problem = f"{source} is not a run" if path.exists() else f"There is no run {source}"
        raise InputError(f"{problem}. Name the --out folder of a training run or an experiment.")
    with explain_read_errors(path / "metrics.jsonl"):
        rows = read_rows(path)
        updates = [row for row in rows if row["kind"] == "update"]
        training_tests = [row for row in rows if row["kind"] == "test"]
        partners = [row for row in rows if row["kind"] == "partners"]
    is_best = path != Path(source).expanduser()
    version: int | None
    if is_best:
        version = read_checkpoint(source, to_play=False).weights.version
    elif checkpoints := checkpoints_of(path):
        version = int(checkpoints[-1].stem.rpartition("-")[2])
    else:  # A run may have been copied without its checkpoints.
        version = training_tests[-1]["weights_version"] if training_tests else None
    run = Run(
        path=path,
        name=str(source),
        settings=Settings(**read_settings(path / "settings.yaml")),
        updates=updates,
        training_tests=training_tests,
        partners=partners,
        summary=read_json(path / "summary.json"),
        league=read_json(path / LEAGUE_TABLE),
        is_best=is_best,
        weights_version=version,
        inputs=_read_inputs(source),
    )
    run.tests = [run.make_test(r, {}) for r in training_tests if r["weights_version"] == version]
    for file in sorted((path / "tests").glob("*.json")):
        with explain_read_errors(file):
            if (result := read_json(file)) and result["weights_version"] == version:
                run.tests.append(run.make_test(result, result["settings"], file))
    for file in sorted(path.glob("exploits/*/exploit.json")):
        with explain_read_errors(file):
            # Older releases stored only the adversary's return.
            result = read_json(file)
            if result and result["weights_version"] == version and "agent_reward" in result:
                run.exploits.append(result)
    return run


def _read_inputs(source: str | Path) -> dict[str, str]:
    with suppress(InputError):  # A run may have been copied without its checkpoints.
        if provenance := read_checkpoint(source, to_play=False).provenance:
            # A run that changed on the way is like no other.
            changed = dict.fromkeys(provenance.changed, provenance.run)
            return provenance.inputs | {"test_opponents": provenance.test} | changed
    return {}
