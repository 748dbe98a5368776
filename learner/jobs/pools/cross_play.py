"""Plays every member of a pool with every other."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from actors.play.cast import MakeLearner, at_random
from actors.play.network_player import NetworkPlayer
from actors.workers.online_test.evaluator import Evaluator
from learner.jobs.pools.recipe import Order
from learner.jobs.test import plan_saved_test, shared_opponents, watched_test
from protocols.arrays import Doubles
from protocols.checkpoint import read_checkpoint
from protocols.messages import Weights

PASSES = 10, 2000  # the fewest and the most


@dataclass(frozen=True)
class Member:
    path: Path
    temperature: float = 1.0
    trained: bool = True  # It is the last stage of its run.

    @property
    def spec(self) -> str:
        """Relative to the pool's folder."""
        return f"{self.path.name}~{self.temperature:g}"


def passes_for(order: Order, members: int, steps: int) -> int:
    """So that a table of so many members takes about `steps`."""
    trial = order.mean_length * order.named["history_size"]
    return int(np.clip(steps / (members**2 * len(order.game.spec.seats) * trial), *PASSES))


def cross_play(members: Sequence[Member], passes: int, *, with_random: bool = False) -> Doubles:
    """[K, K, seatings, passes] the return of the row's member, with the column's in other seats.

    Every row meets the same deals. `with_random` adds a last row and column for a random mover.
    """
    specs = [str(member.path.with_name(member.spec)) for member in members]
    specs += ["random"] * with_random
    first = read_checkpoint(members[0].path)
    plan = plan_saved_test(first, {"opponents": specs, "test_pass": passes})
    players: list[tuple[Weights, MakeLearner]] = [
        (
            read_checkpoint(member.path).weights,
            partial(NetworkPlayer, temperature=member.temperature),
        )
        for member in members
    ]
    players += [(first.weights, at_random)] * with_random
    saved, rows = shared_opponents(plan), []
    with closing(Evaluator(plan.settings, plan.test)) as evaluator:
        for weights, make in players:
            evaluator.cast.make_learner = make
            with watched_test(plan.settings):
                reward = evaluator.play(weights, saved).figures["reward"].mean(2)
            # A member's line-ups lie together, one for each seating.
            rows.append(reward.T.reshape(len(specs), -1, passes))
    return np.array(rows)
