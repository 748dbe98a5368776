"""Cross-play: every member of a pool plays with every other."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from sparring.actors.play.network_player import NetworkPlayer
from sparring.actors.play.player_factory import MakeLearner, make_random_player
from sparring.actors.workers.online_test.evaluator import Evaluator
from sparring.learner.evaluation.planning import encode_opponents, plan_saved_test, stop_if_hung
from sparring.protocols.arrays import Doubles
from sparring.protocols.checkpoint import read_checkpoint
from sparring.protocols.messages import Weights


@dataclass(frozen=True)
class Member:
    """One policy of a pool: a checkpoint, played at a temperature."""

    path: Path
    temperature: float = 1.0
    fully_trained: bool = True  # whether this is the last checkpoint of its run

    @property
    def spec(self) -> str:
        """The member's SPEC, relative to the pool's folder."""
        return f"{self.path.name}~{self.temperature:g}"


def cross_play(
    members: Sequence[Member],
    passes: int,
    *,
    with_random: bool = False,
    sides: Sequence[Sequence[str]] = (),
) -> Doubles:
    """Return what each of K members earns with each of them, as [K, K, seatings, passes].

    The row's member takes each seat in turn, or all seats of each of the `sides`, and the column's
    member fills the others. Every row plays with the same random seeds. `with_random` adds a last
    row and column for random play.
    """
    seatings = [{"seat": tuple(side)} for side in sides] or [{}]
    tables = [_play(members, with_random, {"test_pass": passes, **seats}) for seats in seatings]
    return np.concatenate(tables, axis=2)


def _play(members: Sequence[Member], with_random: bool, test: Mapping[str, Any]) -> Doubles:
    first = read_checkpoint(members[0].path)
    specs = [str(member.path.with_name(member.spec)) for member in members]
    players: list[tuple[Weights, MakeLearner]] = [
        (
            read_checkpoint(member.path).weights,
            partial(NetworkPlayer, temperature=member.temperature),
        )
        for member in members
    ]
    if with_random:
        specs.append("random")
        players.append((first.weights, make_random_player))
    plan = plan_saved_test(first, {"opponents": specs, **test})
    opponents, rows = encode_opponents(plan), []
    with closing(Evaluator(plan.settings, plan.test)) as evaluator:
        for weights, make_player in players:
            evaluator.player_factory.make_learner = make_player
            with stop_if_hung(plan.settings.deadline_s):
                outcomes = evaluator.play(weights, opponents)
            returns = outcomes.metrics["reward"].mean(2)  # [passes, line-ups]
            # The test lists each opponent's line-ups together, one for each seating.
            rows.append(returns.T.reshape(len(specs), -1, len(returns)))
    return np.array(rows)
