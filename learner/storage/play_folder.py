"""The folder in which `sparring play` keeps its games.

play.json    the game, and the study if there is one
people/      a dataset of the people's steps, with a shard for each episode
agents/      the same for the agents that they met
trials/      for each trial: its agent, seeds and scores, and a participant's answers
links.txt    a study's links
"""

import json
import re
from pathlib import Path
from typing import Any

import msgspec

from sparring.learner.storage.versioned_json import explain_read_errors
from sparring.protocols.checkpoint import write_atomically
from sparring.protocols.errors import InputError
from sparring.protocols.migrations import PLAY

MANIFEST, LINKS = "play.json", "links.txt"
PEOPLE, AGENTS, TRIALS = "people", "agents", "trials"


class TrialRecord(msgspec.Struct):
    """One trial. It holds no time, address or anything else that could identify a person."""

    trial: int  # as in the datasets' column
    agent: str
    weights_sha256: str | None  # None if the agent is no run
    seat: str | None  # the person's; None if they only watched
    rate: float  # steps a second, or 0 if the game waited
    seed: int
    agent_seeds: dict[str, int]  # by seat: with these, `load_agent` repeats the agent's moves
    episodes: int  # in the whole trial
    scores: list[float] = []  # the seat's return in each finished episode
    statistics: dict[str, list[float | None]] = {}  # the game's own metrics, likewise
    participant: str | None = None
    order: list[str] = []  # in which the participant meets the agents
    answers: list[int | str] | None = None

    @property
    def is_finished(self) -> bool:
        return len(self.scores) == self.episodes


def is_play_folder(path: Path) -> bool:
    return (path / MANIFEST).is_file() and not (path / "checkpoints").exists()


def dataset_in(folder: Path, dataset: str) -> Path:
    """Return the folder of the `PEOPLE`'s or the `AGENTS`' steps. The two must never be mixed."""
    if not (folder / dataset).is_dir():
        other = folder / (AGENTS if dataset == PEOPLE else PEOPLE)
        remedy = f"For the others' moves, name {other}." if other.is_dir() else "Play one."
        raise InputError(f"{folder} holds no finished episode of {dataset}. {remedy}")
    return folder / dataset


def read_manifest(folder: Path) -> dict[str, Any]:
    return _read(folder / MANIFEST)


def write_manifest(folder: Path, manifest: dict[str, Any]) -> None:
    _write(folder / MANIFEST, manifest)


def read_trials(folder: Path) -> list[TrialRecord]:
    """Return the trials in the order in which they began."""
    records = []
    for file in (folder / TRIALS).glob("trial-*.json"):
        with explain_read_errors(file):
            records.append(msgspec.convert(_read(file), TrialRecord))
    return sorted(records, key=lambda record: record.trial)


def write_trial(folder: Path, record: TrialRecord) -> None:
    _write(folder / TRIALS / f"trial-{record.trial:05d}.json", msgspec.structs.asdict(record))


def shard_path(folder: Path, dataset: str, trial: int, episode: int) -> Path:
    return folder / dataset / f"trial-{trial:05d}-episode-{episode:04d}.parquet"


def last_trial_number(folder: Path) -> int:
    """Return the highest number in use. A killed server may have left a shard without a record."""
    found = (re.match(r"trial-(\d+)", file.name) for file in folder.glob("*/trial-*"))
    return max((int(match[1]) for match in found if match), default=0)


def _read(file: Path) -> dict[str, Any]:
    with explain_read_errors(file):
        data = dict(json.loads(file.read_bytes()))
        return PLAY.migrate(data, data.pop("format_version"), file)


def _write(file: Path, data: dict[str, Any]) -> None:
    content = msgspec.json.encode({"format_version": PLAY.version, **data})
    write_atomically(file, msgspec.json.format(content) + b"\n")
