"""The seam for ways of making a pool."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from envs.game import Game
from learner.setup import resolve
from learner.storage.run_folder import read_metrics
from protocols.arrays import Doubles
from protocols.checkpoint import checkpoints_of, find_checkpoint
from protocols.settings import Settings

CHECKPOINTS = 12  # of each run, at least, for its stages to be chosen from


@dataclass(frozen=True)
class Order:
    """What the user has asked for, and what random play has shown of the game."""

    named: Mapping[str, Any]  # settings for every member's training
    folder: Path
    stages: int
    game: Game
    relation: str  # of the seats' rewards: team, rivals, mixed or unknown
    mean_length: float

    @property
    def is_self_play(self) -> bool:
        """Whether the user has left it to the recipe who sits where."""
        seats = self.named.get("seat") or self.game.spec.seat_names
        taken = self.named.get("opponents") or self.named.get("frozen")
        everyone = set(seats) == set(self.game.spec.seat_names)
        return everyone and not taken and self.named.get("player_id") is None

    @property
    def has_history(self) -> bool:
        return bool(self.named["history_size"] > 1 or self.named.get("encoder", "none") != "none")


class PoolRecipe(ABC):
    """Grows one population: the training members, or the held-out ones. They never meet."""

    defaults: ClassVar[Mapping[str, Any]] = {}  # settings, which the user's own override
    temperatures: ClassVar[tuple[float, ...]] = (1.0,)
    least_seeds = 1  # with which it is itself
    if_alike = "Raise --seeds."  # what to change if the members turn out all alike

    def __init__(self, order: Order) -> None:
        self.order = order

    def objection(self) -> str | None:
        """Why it does not suit the order, as the rest of a sentence that begins with its name."""
        return None

    @abstractmethod
    def rounds(self, seeds: Sequence[int]) -> Iterator[list[Settings]]:
        """A training for each seed. Those of a round have finished when the next is asked for.

        It must ask for the same again when it is run again, since that is how a pool resumes.
        """

    def levels(self) -> Doubles:
        """[stages] how far each member has come, from untrained (0) to trained (1)."""
        return np.arange(1, self.order.stages + 1) / self.order.stages

    def training(self, seed: int, **changes: Any) -> Settings:
        """The seed's settings, with the defaults that suit them."""
        order, named = self.order, {**self.defaults, **self.order.named}
        if order.is_self_play:  # Even if the game has opponents of its own.
            named["seat"] = order.game.spec.seat_names
        settings = resolve.sized(None, named | changes)
        return replace(
            settings,
            seed=seed,
            out=str(self.run(seed)),
            checkpoint_every=max(settings.steps // max(CHECKPOINTS, 2 * order.stages), 1),
            keep_checkpoints=0,
        )

    def run(self, seed: int) -> Path:
        return self.order.folder / "runs" / f"seed-{seed}"

    def trained(self, seeds: Sequence[int]) -> tuple[str, ...]:
        """The last checkpoint of each."""
        return tuple(str(find_checkpoint(self.run(seed))) for seed in seeds)

    def stages(self, seed: int) -> list[Path]:
        """Oldest first. A team's go by its reward, since most runs learn in a sudden spurt."""
        paths = checkpoints_of(self.run(seed))
        progress = np.linspace(0, 1, len(paths))
        if self.order.relation in ("team", "unknown"):
            progress = _skill(self.run(seed), paths, progress)
        free, chosen = list(range(len(paths) - 1)), [len(paths) - 1]
        for level in self.levels()[:-1][: len(free)]:
            chosen.append(free.pop(np.abs(progress[free] - level).argmin()))
        return [paths[number] for number in sorted(chosen)]


def _skill(run: Path, checkpoints: Sequence[Path], otherwise: Doubles) -> Doubles:
    """[checkpoints] the share of the run's rise in reward that lies before each."""
    rows = (row for row in read_metrics(run) if row["kind"] == "update")
    curve = np.array([(row["update"], row["reward"]) for row in rows if "reward" in row])
    if not len(curve):
        return otherwise
    versions = np.array([int(path.stem.rpartition("-")[2]) for path in checkpoints])
    nearest = np.abs(curve[:, :1] - versions).argmin(1)
    known = np.unique(nearest)
    means = [curve[nearest == number, 1].mean() for number in known]
    rise = np.maximum.accumulate(np.interp(versions, versions[known], means)) - means[0]
    return np.asarray(rise / rise[-1]) if rise[-1] > 0 else otherwise
