"""Chooses the line-up of the watched trial, and names the opponents that the agent knows."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from sparring.learner.config import stored
from sparring.learner.config.names import short_names
from sparring.learner.config.plan import Plan, plan_training
from sparring.learner.config.seating import has_league
from sparring.learner.evaluation.planning import NO_SWITCHES, plan_saved_test
from sparring.learner.metrics.terminal import limit_warnings
from sparring.protocols.checkpoint import Opened, read_checkpoint
from sparring.protocols.errors import InputError
from sparring.protocols.messages import Lineup, Weights


@dataclass(frozen=True)
class Match:
    """All that is needed to play one watched trial."""

    plan: Plan
    weights: Weights
    lineup: Lineup
    opponent_names: dict[tuple[int, int], str]  # of training, by seat and identification label

    @property
    def seat(self) -> int:
        """The agent's seat. If it fills several, the first is watched."""
        return self.lineup.learning.index(True)

    @property
    def title(self) -> str:
        game = self.plan.game.spec
        game_name = game.name.rpartition("/")[2]
        if len(game.seats) == 1:
            return game_name
        (opponent,) = short_names([self.lineup.name])
        others = "with itself" if all(self.lineup.learning) else f"against {opponent}"
        return f"{game_name}: {game.seats[self.seat].name} {others}"

    def opponent_name(self, seat: int, label: int) -> str:
        """Return the name of the training opponent that has this identification label."""
        # Seats may share their labels, so the opponent may only ever have sat in another seat.
        in_any_seat = (name for (_, k), name in self.opponent_names.items() if k == label)
        return self.opponent_names.get((seat, label)) or next(in_any_seat, f"opponent {label}")


# Planning a test warns about opponents that training met. Here they are wanted: only they have a
# true label and a bonus to show.
@limit_warnings(at_most=0)
def make_match(run: str | Path, options: Mapping[str, object]) -> Match:
    """Plan a trial of the run's agent under `options`, which are those of `sparring test`.

    If no opponent is named, it is training's first.
    """
    checkpoint, overrides = read_checkpoint(run), {**NO_SWITCHES, **options, "test_pass": 1}
    training_lineups = _training_lineups(checkpoint)
    opponent_options = overrides.keys() & {"opponents", "opponent_id"}
    if len(opponent_options) > 1:
        raise InputError("--opponent and --opponent-id each fill the seat. Give just one.")
    if "seat" in overrides and not opponent_options:
        raise InputError("--seat leaves the other seats open. Add --opponent.")
    if not opponent_options:
        overrides |= {"opponents": ["self"]} if has_league(training_lineups) else {"opponent_id": 0}
    plan = plan_saved_test(checkpoint, overrides)
    return Match(plan, checkpoint.weights, plan.test[0], _opponent_names(training_lineups))


def _training_lineups(checkpoint: Opened) -> tuple[Lineup, ...]:
    try:
        return plan_training(stored.prepare_resume(checkpoint, None)[1]).train
    except InputError:
        # A training opponent is gone or not trusted. The opponents are then shown by number.
        return ()


def _opponent_names(lineups: tuple[Lineup, ...]) -> dict[tuple[int, int], str]:
    specs: dict[tuple[int, int], list[str]] = {}
    for lineup in lineups:
        for seat, (label, occupant) in enumerate(zip(lineup.labels, lineup.occupants, strict=True)):
            specs.setdefault((seat, label), []).append(occupant.source or occupant.kind)
    return {key: common_pattern(same_label) for key, same_label in specs.items()}


def common_pattern(specs: list[str]) -> str:
    """Return what the SPECs share, with * for each field in which they differ.

    One SPEC may fill several seats. SPECs with the same label in one seat then differ only in the
    fields of the other seats.
    """
    fields = zip(*(re.split("([:,])", spec) for spec in specs), strict=False)
    return "".join(values[0] if len(set(values)) == 1 else "*" for values in fields)
