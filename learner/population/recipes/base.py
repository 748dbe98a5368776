"""The base class of pool recipes, and the request that a recipe works from."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from sparring.envs.game import Game
from sparring.learner.config import resolve
from sparring.learner.storage.run_folder import read_metrics
from sparring.protocols.arrays import Doubles
from sparring.protocols.checkpoint import checkpoints_of, find_checkpoint
from sparring.protocols.settings import Settings

MIN_CHECKPOINTS = 12  # that each run saves, for its stages to be chosen from
MIN_CROSS_PLAY_PASSES, MAX_CROSS_PLAY_PASSES = 10, 2000


@dataclass(frozen=True)
class PoolRequest:
    """What the user has asked for, and what random play has shown about the game."""

    overrides: Mapping[str, Any]  # the user's settings for every run, always with `steps`
    folder: Path
    stages: int  # the number of members to take from each run
    game: Game
    relation: str  # between the seats' rewards: team, rivals, mixed or unknown
    mean_episode_length: float
    sides: tuple[tuple[str, ...], ...] = ()  # the seats by team; a seat without one is alone
    # By seed, the last member of each run that the pool has already. The run itself may be gone.
    finished: Mapping[int, Path] = field(default_factory=dict)

    @property
    def has_teams(self) -> bool:
        """Whether members play several sides, of which some have several seats."""
        return self.is_self_play and 1 < len(self.sides) < len(self.game.spec.seats)

    @property
    def is_self_play(self) -> bool:
        """Whether the user has left it to the recipe to say who plays in which seat."""
        seats = self.overrides.get("seat") or self.game.spec.seat_names
        has_opponents = self.overrides.get("opponents") or self.overrides.get("frozen")
        all_learn = set(seats) == set(self.game.spec.seat_names)
        return all_learn and not has_opponents and self.overrides.get("player_id") is None

    @property
    def has_history(self) -> bool:
        """Whether the user wants members with a history encoder."""
        encoder = self.overrides.get("encoder", "none")
        return bool(self.overrides["history_size"] > 1 or encoder != "none")

    def cross_play_passes(self, members: int, steps: int) -> int:
        """Return the passes for which cross-play among so many members takes about `steps`."""
        steps_per_trial = self.mean_episode_length * self.overrides["history_size"]
        steps_per_pass = members**2 * len(self.game.spec.seats) * steps_per_trial
        return int(np.clip(steps / steps_per_pass, MIN_CROSS_PLAY_PASSES, MAX_CROSS_PLAY_PASSES))


class PoolRecipe(ABC):
    """Says how to train one population: the training members, or the held-out ones.

    A recipe must define `rounds`. The pool trains the runs that it yields, takes members from their
    checkpoints, and judges those. The two populations never meet in training.
    """

    defaults: ClassVar[Mapping[str, Any]] = {}  # settings of each run, unless the user gives others
    temperatures: ClassVar[tuple[float, ...]] = (1.0,)  # of sampling; members take them in turn
    min_seeds: ClassVar[int] = 1  # 2 if members are trained against each other
    advice_if_alike: ClassVar[str] = "Raise --seeds."  # shown if the members turn out all alike

    def __init__(self, request: PoolRequest) -> None:
        self.request = request

    @abstractmethod
    def rounds(self, seeds: Sequence[int]) -> Iterator[list[Settings]]:
        """Yield a list of `run_settings` for each round. Each seed must come exactly once.

        The runs of a round train in parallel, and have finished before the next round is asked for.
        A second call must yield the same settings, because that is how an interrupted pool resumes.
        """

    def why_unsuitable(self) -> str | None:
        """Return why the recipe cannot serve the request, or None if it can.

        The text completes a sentence that begins with the recipe's name: "is for a team, and ...".
        """
        return None

    def stage_levels(self) -> Doubles:
        """Return each stage's progress [stages], from 0 for untrained to 1 for fully trained."""
        return np.arange(1, self.request.stages + 1) / self.request.stages

    def run_settings(self, seed: int, **changes: Any) -> Settings:
        """Return the settings of a seed's run. `changes` override the user's own."""
        overrides = {"safety": 0, **self.defaults, **self.request.overrides}
        if self.request.is_self_play:  # Otherwise a game with scripted opponents would use those.
            overrides["seat"] = self.request.game.spec.seat_names
        settings = resolve.resolve_for_game(None, overrides | changes)
        checkpoints = max(MIN_CHECKPOINTS, 2 * self.request.stages)
        return replace(
            settings,
            seed=seed,
            out=str(self.run_folder(seed)),
            checkpoint_every=max(settings.steps // checkpoints, 1),
            keep_checkpoints=0,  # This keeps them all.
        )

    def run_folder(self, seed: int) -> Path:
        return self.request.folder / "runs" / f"seed-{seed}"

    def final_checkpoints(self, seeds: Sequence[int]) -> tuple[str, ...]:
        """Return the last checkpoint of each seed's run, which must have finished."""
        runs = (self.request.finished.get(seed, self.run_folder(seed)) for seed in seeds)
        return tuple(str(find_checkpoint(run)) for run in runs)

    def stage_checkpoints(self, seed: int) -> list[Path]:
        """Return the run's checkpoints that are nearest to `stage_levels`, oldest first.

        The last checkpoint is always among them. A team's progress is measured by its reward and
        not by its steps, since most teams learn in one sudden rise.
        """
        run = self.run_folder(seed)
        paths = checkpoints_of(run)
        is_team = self.request.relation in ("team", "unknown")
        progress = _reward_progress(run, paths) if is_team else None
        if progress is None:
            progress = np.linspace(0, 1, len(paths))
        unused, chosen = list(range(len(paths) - 1)), [len(paths) - 1]
        for level in self.stage_levels()[:-1][: len(unused)]:
            chosen.append(unused.pop(np.abs(progress[unused] - level).argmin()))
        return [paths[index] for index in sorted(chosen)]


def _reward_progress(run: Path, checkpoints: Sequence[Path]) -> Doubles | None:
    """Return the share of the run's rise in reward at each checkpoint, or None if it never rose."""
    rows = (row for row in read_metrics(run) if row["kind"] == "update")
    curve = np.array([(row["update"], row["reward"]) for row in rows if "reward" in row])
    if not len(curve):
        return None
    updates = np.array([int(path.stem.rpartition("-")[2]) for path in checkpoints])
    # A checkpoint's reward is the mean over the rows that lie nearest to it.
    nearest = np.abs(curve[:, :1] - updates).argmin(1)
    with_rows = np.unique(nearest)
    means = [curve[nearest == index, 1].mean() for index in with_rows]
    rise = np.maximum.accumulate(np.interp(updates, updates[with_rows], means)) - means[0]
    return np.asarray(rise / rise[-1]) if rise[-1] > 0 else None
