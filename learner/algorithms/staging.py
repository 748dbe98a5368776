"""Before a GPU's minibatch loop: all the host's work for an update, and its one upload."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from actors.policy.upload import upload
from learner.algorithms.minibatch import Minibatch, Sights, sights
from learner.algorithms.objective import Objective
from protocols.arrays import Ints
from protocols.trajectory import Trajectory


@dataclass(frozen=True)
class Cut(Trajectory):
    """Columns of an update's data that know their rows in it, so the device can cut them too."""

    origin: Ints  # [N]

    def columns(self, chosen: Ints) -> "Cut":
        own = super().columns(chosen)
        rows = np.repeat(self.starts[chosen] - own.starts, own.lengths)
        return _cut(own, self.origin[rows + np.arange(len(rows))])


def _cut(data: Trajectory, origin: Ints) -> Cut:
    return Cut(data.entries, data.lengths, data.state, data.game, data.seat, origin)


def staged(
    objective: Objective,
    data: Trajectory,
    rng: np.random.Generator,
    minibatch: Callable[[Trajectory], Minibatch],
    device: str,
) -> list[Minibatch]:
    """The algorithm's minibatches of `data`, with their arrays on the device."""
    batches, arrays, whole = [], [], None
    for own in objective.algorithm.sample(_cut(data, np.arange(len(data.entries))), rng):
        batch = minibatch(own)
        seen: Sights | None = None  # Replay's minibatches bring their own.
        if isinstance(own, Cut):
            batch = replace(batch, origin=own.origin)
            seen = whole = whole or sights(objective.algorithm.policy, data, batch.statistics)
        batches.append(batch)
        arrays.append(objective.host_arrays(batch, seen))
    sent = upload(arrays, device)
    return [replace(batch, ahead=ahead) for batch, ahead in zip(batches, sent, strict=True)]
