"""The kinds of generated partners, their names, and what a run stores to make them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from sparring.protocols.arrays import Bools, Floats, Ints
from sparring.protocols.messages import Lineup, Weights
from sparring.protocols.specs import SeatSpec

GENERATED = "generated"  # The SPEC, and the source of a run's own partners wherever the run lies.
ADAPTIVE = "adaptive"  # The agent's own current weights, which adapt to the agent in turn.
TESTED_PER_KIND = 8
SAMPLE_PREFIX, EARLIER_PREFIX = "sample.", "earlier."
NO_PARTNERS = (
    "This command generates no partners. Name those of a run that did: all of them as "
    "RUN:generated, or one as in RUN/partners.ckpt:goal-3."
)


@dataclass(frozen=True)
class PartnerKind:
    """How the partners of a kind are drawn. A new kind is an entry in `KINDS`."""

    share: float  # of the training games, before the curriculum moves it
    # The chances that a partner:
    script: float = 0  # follows a random script, and not the trained population
    memory: float = 0  # as a script, heeds the past
    goals: float = 0  # as a member of the population, has private goals and not a convention
    flaws: float = 0  # is noisy, slow, idle or stubborn
    heedless: float = 0  # as a member, does not see what the other seats do
    novice: float = 0  # as a member, plays as the population did while it was still learning
    switches: bool = False  # Another takes its place once in each trial.


# A partner's draws depend on its kind's place here, so add new kinds at the end.
KINDS = {
    "script": PartnerKind(0.3, script=1),
    "reactive": PartnerKind(0.14, script=1, memory=1),
    "convention": PartnerKind(0.05),
    "goal": PartnerKind(0.12, goals=1),
    "flawed": PartnerKind(0.08, goals=0.5, flaws=1, heedless=0.3),
    "switching": PartnerKind(0.1, script=0.7, memory=0.2, goals=0.5, switches=True),
    ADAPTIVE: PartnerKind(0.05, script=1),  # `script` says that it needs no population.
    "heedless": PartnerKind(0.07, goals=0.4, heedless=1, novice=0.3),
    "novice": PartnerKind(0.09, goals=0.3, heedless=0.3, novice=1),
}
_NAME = re.compile(rf"(test-)?({'|'.join(KINDS)})(?:-(\d{{1,9}}))?")


class Partner(NamedTuple):
    """A name such as `script`, `script-3` or `test-script-3`."""

    kind: str
    number: int | None = None  # Without one, each trial draws a new partner of the kind.
    held_out: bool = False  # It comes from the draws and conventions that training never meets.

    @staticmethod
    def parse(text: str) -> "Partner | None":
        if not (found := _NAME.fullmatch(text)):
            return None
        return Partner(found[2], None if found[3] is None else int(found[3]), bool(found[1]))

    @property
    def name(self) -> str:
        number = "" if self.number is None else f"-{self.number}"
        return f"{'test-' * self.held_out}{self.kind}{number}"


def kind_of(lineup: Lineup) -> str | None:
    """Return the kind of the line-up's first generated partner, if it has one."""
    partners = (Partner.parse(occupant.partner) for occupant in lineup.occupants)
    return next((partner.kind for partner in partners if partner), None)


def drawn_kind(lineup: Lineup) -> str | None:
    """Return the kind from which the line-up draws a new partner for each trial, if it does."""
    return next((who.partner for who in lineup.occupants if who.partner in KINDS), None)


def numbered_partners(kinds: list[str], count: int, *, held_out: bool) -> list[Partner]:
    """Return `count` fixed partners, which take turns among the kinds."""
    kinds = [kind for kind in kinds if kind != ADAPTIVE] or kinds
    return [Partner(kinds[i % len(kinds)], i // len(kinds), held_out) for i in range(count)]


def with_earlier(weights: Weights, earlier: Sequence[Weights]) -> Weights:
    """Return the population's `weights` with some that it had `earlier`."""
    arrays = {policy: dict(layers) for policy, layers in weights.arrays.items()}
    for stage, then in enumerate(earlier):
        for policy, layers in then.arrays.items():
            arrays[policy] |= {f"{EARLIER_PREFIX}{stage}.{name}": x for name, x in layers.items()}
    return replace(weights, arrays=arrays)


def stages_of(weights: Weights, policy: str) -> list[dict[str, Floats]]:
    """Return the layers of a policy of the population: its last, and then its earlier ones."""
    stages: dict[str, dict[str, Floats]] = {"": {}}
    for name, array in sorted(weights.arrays[policy].items()):
        if name.startswith(EARLIER_PREFIX):
            _, stage, layer = name.split(".", 2)
            stages.setdefault(stage, {})[layer] = array
        elif not name.startswith(SAMPLE_PREFIX):
            stages[""][name] = array
    return list(stages.values())


class Payoffs(NamedTuple):
    """What a seat's L options pay at once, in units of how much that depends on the situation."""

    weights: Floats  # [floats + 1, L] of the observation, and a constant
    aspirations: Floats  # [any, L] what they pay in some situations of random play
    share: float  # of the scripts, who heed this


class Dilemma(NamedTuple):
    """How the O options of a seat's first choice trade its own reward against the others'."""

    kindness: Floats  # [O] what each gives the others: 0 if it is selfish, 1 if best for all
    worst: Floats  # [O] the seat's own reward with it, where the others are at their worst
    best: Floats  # [O]
    share: float  # of the scripts, who reciprocate; 0 if there is no dilemma


@dataclass(frozen=True)
class Sample:
    """What play showed of one seat. It is stored among the population's weights."""

    # [M, floats + A + 2] the observation, the last action, the last reward and the step's number
    situations: Floats
    at_turn: Bools  # [M] false at an episode's end
    idle: Floats  # [A] the action that does nothing; -1 in a choice that has no such option
    moved_by_others: Bools  # [floats] what changes, whatever the seat itself does
    listed: Ints  # [items, width] the floats that hold a list; there may be no items
    trial_length: int  # episodes, which tells a switching partner when to switch
    payoffs: Payoffs
    dilemma: Dilemma

    def fits(self, seat: SeatSpec) -> bool:
        """Whether it names only the seat's own floats. Compiled code trusts its indices."""
        floats = seat.observation.floats
        shapes = self.situations.shape[1:], self.moved_by_others.shape, self.listed.ndim
        is_shaped = shapes == ((floats + seat.action.size + 2,), (floats,), 2)
        return is_shaped and bool(((self.listed >= 0) & (self.listed < floats)).all())

    def stored_in(self, weights: Weights, seat: str) -> Weights:
        """Return `weights` with this sample, as that of `seat`."""
        policy = weights.policy_of_seat[seat]
        *values, payoffs, dilemma = vars(self).values()
        own = {
            f"{SAMPLE_PREFIX}{seat}.{name}": np.array(value, np.float32, ndmin=1)
            for name, value in zip(_SAMPLE_ARRAYS, (*values, *payoffs, *dilemma), strict=True)
        }
        return replace(weights, arrays=weights.arrays | {policy: weights.arrays[policy] | own})

    @staticmethod
    def read(weights: Weights, seat: str) -> "Sample | None":
        arrays = weights.arrays.get(weights.policy_of_seat.get(seat, ""), {})
        prefix = f"{SAMPLE_PREFIX}{seat}."
        if f"{prefix}situations" not in arrays:
            return None
        situations, at_turn, idle, moved, listed, length, *fits = (
            np.array(arrays[prefix + name]) for name in _SAMPLE_ARRAYS
        )
        slopes, aspirations, sensible, kindness, worst, best, reciprocal = fits
        payoffs = Payoffs(slopes, aspirations, float(sensible[0]))
        dilemma = Dilemma(kindness, worst, best, float(reciprocal[0]))
        shown = situations, at_turn > 0, idle, moved > 0, listed.astype(np.int64)
        return Sample(*shown, int(length[0]), payoffs, dilemma)


_SAMPLE_ARRAYS = (
    *("situations", "at_turn", "idle", "moved_by_others", "listed", "trial_length"),
    *Payoffs._fields,
    *(f"dilemma_{name}" for name in Dilemma._fields),
)
