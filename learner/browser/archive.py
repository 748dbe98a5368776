"""Keeps what is played, and knows how far each participant of a study has come."""

import hashlib
import os
import secrets
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from sparring.actors.workers.recorder import Recording, in_plain_rows
from sparring.learner.browser.match import Match
from sparring.learner.browser.study import Study, balanced_orders
from sparring.learner.offline.datasets.writing import write_shard
from sparring.learner.storage import play_folder
from sparring.learner.storage.locks import locked
from sparring.learner.storage.play_folder import AGENTS, LINKS, PEOPLE, TrialRecord
from sparring.protocols.errors import InputError

SECRET_BYTES = 16


def new_secret() -> str:
    return secrets.token_hex(SECRET_BYTES)


def digest(secret: str) -> str:
    """Return a participant's name in the stored files. Only their link leads to it."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()[: 2 * SECRET_BYTES]


class Archive:
    """A play folder that this process alone writes to."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._last_number = folder, play_folder.last_trial_number(folder)
        self._by_participant: dict[str, list[TrialRecord]] = {}
        for record in play_folder.read_trials(folder):
            self.add(record)
        self.saved_episodes = 0  # by this process

    def next_number(self) -> int:
        self._last_number += 1
        return self._last_number

    def add(self, record: TrialRecord) -> None:
        if record.participant:
            self._by_participant.setdefault(record.participant, []).append(record)

    def trials_of(self, participant: str) -> list[TrialRecord]:
        return self._by_participant.get(participant, [])

    def order_of(self, participant: str, agents: Sequence[str]) -> list[str]:
        """Return the participant's order of agents. A new one gets the least used order."""
        if trials := self.trials_of(participant):
            return trials[0].order
        used = Counter(tuple(trials[0].order) for trials in self._by_participant.values())
        orders = [tuple(agents[i] for i in row) for row in balanced_orders(len(agents))]
        return list(min(orders, key=used.__getitem__))

    def save_trial(self, record: TrialRecord) -> None:
        play_folder.write_trial(self.folder, record)

    def save_episode(
        self, match: Match, record: TrialRecord, recordings: Mapping[int, Recording]
    ) -> None:
        """Write an episode's steps, and then the record that counts it. All is synced to disk."""
        write_episode(self.folder, match, record.trial, recordings)
        self.save_trial(record)
        self.saved_episodes += 1

    def study_secrets(self, count: int) -> list[str]:
        """Return the secrets of the links that were given out, and new ones up to `count`."""
        file = self.folder / LINKS
        links = file.read_text("utf-8-sig").split() if file.exists() else []
        kept = [link.rstrip("/").rpartition("/")[2] for link in links]
        if any(len(secret) != 2 * SECRET_BYTES for secret in kept):
            raise InputError(f"{file} holds something other than links. Restore it as it was.")
        return kept + [new_secret() for _ in range(count - len(kept))]

    def save_links(self, links: Sequence[str]) -> None:
        """Write the links to a file that only the user can read."""
        draft = self.folder / f".{LINKS}.partial"
        with open(draft, "w", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.writelines(f"{link}\n" for link in links)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self.folder / LINKS)


def write_episode(
    folder: Path, match: Match, trial: int, recordings: Mapping[int, Recording]
) -> None:
    """Write the person's shard and the agent's, from the recordings by seat."""
    settings, seats = match.settings, match.game.spec.seats
    people = [match.seat] * match.has_person
    sides = (
        (PEOPLE, people, "person", match.name),
        (AGENTS, match.agent_seats, match.name, "person" if people else "no person"),
    )
    history = {"history_size": settings.history_size, "encoder": settings.encoder}
    for dataset, recorded, player, opponent in sides:
        if recorded:
            parts = [in_plain_rows(recordings[seat], match.game) for seat in recorded]
            write_shard(
                play_folder.shard_path(folder, dataset, trial, int(parts[0].episode[0])),
                parts,
                player=player,
                opponents=[opponent],
                settings=match.game_settings | history | {"met": match.met},
                single_choice=all(
                    seats[s].action.size == len(seats[s].action.choices) == 1 for s in recorded
                ),
            )


@contextmanager
def open_archive(
    folder: Path, matches: Sequence[Match], study: Study | None, rate: float
) -> Iterator[Archive]:
    """Claim a new folder, or one that holds the same game and study."""
    manifest = _manifest(matches, study, rate)
    holds_files = folder.is_dir() and any(folder.glob("[!.]*"))
    if holds_files and not play_folder.is_play_folder(folder):
        raise InputError(f"{folder} holds something else. Choose another --out.")
    with locked(folder):
        if play_folder.is_play_folder(folder):
            _check_unchanged(folder, manifest)
        play_folder.write_manifest(folder, manifest)
        yield Archive(folder)


def _manifest(matches: Sequence[Match], study: Study | None, rate: float) -> dict[str, Any]:
    first = matches[0]
    manifest = dict(first.game_settings)
    if study:
        manifest |= {
            "title": study.title,
            "instructions": study.instructions,
            "questions": study.questions,
            "agents": {m.name: m.weights.sha256 if m.checkpoint else None for m in matches},
            "seat": first.game.spec.seat_names[first.seat],
            "episodes": first.episodes,
            "rate": rate,
        }
    return dict(msgspec.json.decode(msgspec.json.encode(manifest)))  # as it will be read back


def _check_unchanged(folder: Path, manifest: Mapping[str, Any]) -> None:
    """Refuse to mix games that cannot be compared. Until one is played, anything may change."""
    stored = play_folder.read_manifest(folder)
    changed = sorted(k for k in stored.keys() | manifest.keys() if stored.get(k) != manifest.get(k))
    if changed and play_folder.last_trial_number(folder):
        raise InputError(
            f"{folder} holds games that differ from these in: {', '.join(changed)}. "
            "Change that back, or choose another --out."
        )
