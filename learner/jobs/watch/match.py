"""Who meets whom in the trial that is watched."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from learner.jobs.hushing import each_warning
from learner.jobs.test import NO_SWITCHES, plan_saved_test
from learner.jobs.watch.person import PERSON, check_playable
from learner.setup import stored
from learner.setup.plan import Plan, plan_training
from learner.setup.seating import has_league
from learner.setup.titles import short_names
from protocols.checkpoint import Opened, read_checkpoint
from protocols.errors import InputError
from protocols.messages import Lineup, Weights


@dataclass(frozen=True)
class Match:
    plan: Plan
    weights: Weights
    lineup: Lineup
    class_names: dict[tuple[int, int], str]  # by seat and label

    @property
    def seat(self) -> int:
        """The agent's. If it fills several, the first is watched."""
        return self.lineup.learning.index(True)

    @property
    def title(self) -> str:
        game = self.plan.game.spec
        (rival,) = short_names([self.lineup.name])
        company = "with itself" if all(self.lineup.learning) else f"against {rival}"
        name = game.name.rpartition("/")[2]
        return name if len(game.seats) == 1 else f"{name}: {game.seats[self.seat].name} {company}"

    def class_name(self, seat: int, label: int) -> str:
        # Seats may share their classes: then one that only sat elsewhere is a class here too.
        elsewhere = (name for (_, k), name in self.class_names.items() if k == label)
        return self.class_names.get((seat, label)) or next(elsewhere, f"opponent {label}")


# A test warns of opponents from training. Those are the very ones that show a bonus.
@each_warning(at_most=0)
def make_match(run: str | Path, choices: Mapping[str, object], *, person: bool = False) -> Match:
    """`choices` are a test's settings. If they name no opponent, it is training's first."""
    checkpoint, asked = read_checkpoint(run), {**NO_SWITCHES, **choices}
    pool, named = _training_pool(checkpoint), asked.keys() & {"opponents", "opponent_id"}
    if len(named) + person > 1:
        raise InputError("--opponent, --opponent-id and --play each fill the seat. Give just one.")
    if person:
        check_playable(checkpoint.weights.game.name)
        asked["opponents"] = ["random"]  # This keeps the seat for the person.
    elif "seat" in asked and not named:
        raise InputError("--seat leaves the other seats open. Add --opponent or --play.")
    elif not named:
        asked |= {"opponents": ["self"]} if has_league(pool) else {"opponent_id": 0}
    plan = plan_saved_test(checkpoint, asked)
    lineup = plan.test[0]
    if person:
        occupants = tuple(o if o.kind == "learner" else PERSON for o in lineup.occupants)
        lineup = replace(lineup, name="you", occupants=occupants, labels=(-1,) * len(occupants))
    return Match(plan, checkpoint.weights, lineup, _class_names(pool))


def _training_pool(checkpoint: Opened) -> tuple[Lineup, ...]:
    try:
        return plan_training(stored.to_resume(checkpoint, None)[1]).train
    except InputError:  # One of the run's opponents is gone, or not trusted. Classes go by number.
        return ()


def _class_names(pool: tuple[Lineup, ...]) -> dict[tuple[int, int], str]:
    members: dict[tuple[int, int], list[str]] = {}
    for lineup in pool:
        for seat, (label, occupant) in enumerate(zip(lineup.labels, lineup.occupants, strict=True)):
            members.setdefault((seat, label), []).append(occupant.source or occupant.kind)
    return {key: _in_common(names) for key, names in members.items()}


def _in_common(specs: list[str]) -> str:
    """One SPEC may fill several seats. Then the fields that are other seats' become *."""
    fields = zip(*(re.split("([:,])", spec) for spec in specs), strict=False)
    return "".join(values[0] if len(set(values)) == 1 else "*" for values in fields)
