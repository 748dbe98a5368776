"""Plans generated partners: when a run gets them, how much they weigh, and how they are made."""

import math
from collections.abc import Collection, Sequence
from dataclasses import asdict, replace
from typing import Any

from sparring.envs.game import Game
from sparring.protocols.errors import InputError
from sparring.protocols.messages import Lineup, Occupant
from sparring.protocols.origin import PARTNERS_FILE, Origin
from sparring.protocols.partners import ADAPTIVE, GENERATED, KINDS, Partner, drawn_kind
from sparring.protocols.registries import algorithm_entry
from sparring.protocols.settings import Settings
from sparring.protocols.settings.fields import part
from sparring.protocols.settings.game import GameSettings
from sparring.protocols.settings.run import MachineSettings

STEP_SHARE = 0.5  # The population's steps, of all its seats together, as a part of --steps.
MAX_STEPS = 20_000_000  # With it, a run that --stop-reward is to end early does get to start.
SCRIPT_STEPS = 10_000  # Scripts need no more than a sample of play.
MAX_HEADS, HEAD_OUTPUTS = 24, 512  # With many actions, the heads are fewer.
INHERITED = "hidden", "network", "convolutions", "sharing", "policies"  # its networks, from the run
TIME_SHARE = 1 / 3  # of --time-limit-s


def gets_generated(settings: Settings, game: Game, named: Collection[str]) -> bool:
    """Whether the opponents default to generated ones. `named` are the user's own settings."""
    seats = game.spec.seat_names
    has_room = len(seats) > 1 and set(settings.seat) != set(seats) and not settings.frozen
    trains_together = algorithm_entry(settings.algo).team
    has_opponents = "opponents" in named or "train" in game.pools
    return settings.history_size > 1 and has_room and not (has_opponents or trains_together)


def instead_of_strangers(settings: Settings, game: Game) -> str | None:
    """Return a line on what a run does if it cannot learn to adapt to strangers."""
    if len(game.spec.seats) == 1:
        line = "The game has one seat, so there are no partners: the agent learns it alone."
        return line if settings.history_size > 1 else None
    if settings.history_size > 1 or settings.seat or settings.frozen:
        return None
    if not (settings.opponents or "train" in game.pools):
        return (
            "A trial is one episode, so all seats learn by self-play. For an agent that adapts to "
            "strangers, give a --history-size."
        )
    if settings.encoder == "none" and any(GENERATED in spec for spec in settings.opponents):
        return (
            "A trial is one episode, so the agent learns one way to play with all its partners. "
            "For one that adapts, give a --history-size."
        )
    return None


def weigh_generated(train: Sequence[Lineup]) -> list[Lineup]:
    """Return the training line-ups, with each kind of generated partners at its share.

    Together they weigh as much as all the other opponents would without weights of their own.
    """
    learns = [any(seats) for seats in zip(*(lineup.learning for lineup in train), strict=True)]

    def can_be_played(lineup: Lineup) -> bool:
        """The agent can be its own partner only in the seats that it learns."""
        seated = zip(lineup.occupants, learns, strict=True)
        return all(known for who, known in seated if who.partner == ADAPTIVE)

    train = list(filter(can_be_played, train)) or train
    total = sum(KINDS[name].share for name in set(map(drawn_kind, train)) if name)
    fixed = (lineup for lineup in train if not drawn_kind(lineup))
    others = len({frozenset(lineup.occupants) for lineup in fixed})  # in whichever seat
    return [
        replace(lineup, weight=lineup.weight * max(others, 1) * KINDS[name].share / total)
        if (name := drawn_kind(lineup))
        else lineup
        for lineup in train
    ]


def own_kinds(lineups: Sequence[Lineup]) -> set[str]:
    """Return the kinds of the partners that the run itself must generate."""
    names = {
        who.partner
        for lineup in lineups
        for who in lineup.occupants
        if (who.kind, who.source) == ("generated", GENERATED)
    }
    return {partner.kind for partner in map(Partner.parse, names) if partner}


def needs_skill(kinds: Collection[str]) -> bool:
    """Whether some of these kinds of partners are members of the trained population."""
    return any(KINDS[kind].script < 1 for kind in kinds)


def population_settings(settings: Settings, game: Game, kinds: Collection[str]) -> dict[str, Any]:
    """Return the settings of the self-play that makes these kinds of partners for a run."""
    most_steps = MAX_STEPS if needs_skill(kinds) else SCRIPT_STEPS
    outputs = max(seat.action.options + seat.action.reals for seat in game.spec.seats)
    inherited = *INHERITED, "seed", "fused", "learner_threads"
    return {
        **asdict(part(GameSettings, settings)),
        **asdict(part(MachineSettings, settings)),
        **{name: getattr(settings, name) for name in inherited},
        "steps": min(math.ceil(STEP_SHARE * settings.steps), most_steps),
        "time_limit_s": settings.time_limit_s and TIME_SHARE * settings.time_limit_s,
        "seat": tuple(game.spec.seat_names),
        "encoder": "none",
        "ensemble": "population",
        "optimiser": "soap",  # Goals make the first layer too wide for half-soap.
        "ensemble_size": max(min(HEAD_OUTPUTS // outputs, MAX_HEADS), 4),
        "actors": settings.actors and None,  # One for each of its own shards, or no Ray.
        "evaluators": 0,
        "validation_pass": 0,
    }


def with_stored_partners(lineups: Sequence[Lineup], origin: Origin) -> tuple[Lineup, ...]:
    """Return the line-ups with the file of the run at `origin` as the source of its partners."""
    # An experiment checks its tests before any file is written.
    if not (own_kinds(lineups) and origin.path.is_file()):
        return tuple(lineups)
    if not (origin.run and (file := origin.run / PARTNERS_FILE).is_file()):
        raise InputError(
            f"{origin.path} has no generated partners beside it, in a {PARTNERS_FILE}. Name other "
            "--opponents, such as RUN:generated for those of a run that trained with them."
        )

    def stored(who: Occupant) -> Occupant:
        is_own = (who.kind, who.source) == ("generated", GENERATED)
        return replace(who, source=str(file)) if is_own else who

    return tuple(replace(one, occupants=tuple(map(stored, one.occupants))) for one in lineups)
