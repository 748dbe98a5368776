"""Partners who pay no heed to what the others do, and so neither follow nor give way.

Members from self-play make room for each other. An agent that knew only those would count on that,
and get stuck with a stranger who has made up its own mind.
"""

import numpy as np

from sparring.actors.partners.draws import hashed_uniform
from sparring.envs.jit import compiled
from sparring.protocols.arrays import Array, Bools, Floats, Ints

MIN_CHANGES = 8  # Fewer do not show what causes them.
MAX_SPELL = 1000  # steps for which a partner keeps one idea of where the others are


def moved_by_others(change: Floats, action: Floats) -> Bools:
    """Return which of F features change in random play, whatever the seat itself does.

    `change` [M, F] is how each changed in M steps, and `action` [M, any] what the seat did in them.
    """
    changed = change != 0
    if len(change) < MIN_CHANGES:
        return np.zeros(change.shape[1], bool)
    # A clock changes in the same way at every step, and nobody moves it.
    is_moved = (changed.sum(0) >= MIN_CHANGES) & (change.std(0) > 1e-3 * abs(change).mean(0))
    causes = action - action.mean(0, dtype=float)
    for effect in change.astype(float), changed.astype(float):
        effect -= effect.mean(0)
        slopes, _, rank, _ = np.linalg.lstsq(causes, effect, rcond=1e-6)
        # If the action has no effect, this is chi-squared, with `rank` degrees of freedom.
        explained = ((causes @ slopes) ** 2).sum(0) / np.maximum(effect.var(0), 1e-12)
        is_moved &= explained <= rank + 5 * np.sqrt(2 * rank)
    return np.asarray(is_moved)


@compiled
def imagine_others(
    seeds: Array, clock: Ints, situations: Floats, columns: Ints, rows: Ints, seen: Floats
) -> None:
    """In the `rows` [N] of `seen`, replace these `columns` with those of some other situation.

    Each partner, by its seed [N], keeps to one of the `situations` for a spell of its own length.
    """
    for n, row in enumerate(rows):
        spell = int(MAX_SPELL ** hashed_uniform(seeds[n], 0))
        imagined = int(hashed_uniform(seeds[n], 1 + clock[n] // spell) * len(situations))
        for column in columns:
            seen[row, column] = situations[imagined, column]
