"""Notices when a run's weights may differ from those that its seed gives an undisturbed run."""

import logging
from collections.abc import Sequence

from sparring.envs.catalogue import BUILT_IN
from sparring.envs.game import Game
from sparring.protocols.messages import Rollout
from sparring.protocols.rows import Row

RESTARTED = (
    "The running episodes could not be played again from their seeds and actions, and began anew. "
    "So the weights differ from those of a run that was never interrupted."
)
CARRIED_STATE = (
    "Each copy of the game keeps {} from one episode to the next, and a resume or a lost actor "
    "begins with new copies. So the weights may differ from those of a run that was never "
    "interrupted. They would not if reset(seed=...) began every episode afresh."
)
MIXED_PROCESSORS = (
    "The actors have different kinds of processor ({}), which round differently. So the weights "
    "depend on which of them did each job. Use nodes of one kind."
)


class Repeatability:
    """Warns once of each cause, and keeps the `warnings` for the run's summary."""

    def __init__(self) -> None:
        self.warnings: list[str] = []
        self._processors: set[str] = set()

    def check_rollouts(self, rollouts: Sequence[Rollout]) -> None:
        if any(rollout.restarted for rollout in rollouts):
            self._warn(RESTARTED)
        if len(self._processors) < 2:
            self._processors |= {rollout.processor for rollout in rollouts}
            if len(self._processors) > 1:
                self._warn(MIXED_PROCESSORS.format("; ".join(sorted(self._processors))))

    def check_game(self, game: Game) -> None:
        """Call this if the run has lost copies of its game, by a resume or with an actor."""
        if game.spec.name in BUILT_IN:
            return
        # Imported here, since built-in games need no Gymnasium.
        from sparring.envs.check.carried_state import find_carried_state

        if state := find_carried_state(game):
            self._warn(CARRIED_STATE.format(state))

    def restore_from_row(self, row: Row) -> None:
        """Take in a row of an earlier start, which has already warned."""
        if row["kind"] == "update" and row.get("restarted_shards"):
            self.warnings += [RESTARTED] * (RESTARTED not in self.warnings)

    def _warn(self, text: str) -> None:
        if text not in self.warnings:
            self.warnings.append(text)
            logging.getLogger("sparring").warning("Warning: %s", text)
