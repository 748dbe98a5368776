"""Reciprocity in social dilemmas: partners that help as long as they are helped.

Where helping costs a seat less than it brings the others, most people cooperate on condition that
the others do (Fischbacher et al., 2001). Random rules seldom do that, and self-play learns to
defect, so an agent that met only those would spoil such a partner's goodwill at once.
"""

import numpy as np

from sparring.actors.partners.draws import mix, pick
from sparring.envs.jit import Record, compiled, uniform
from sparring.protocols.arrays import Array, Bools, Doubles, Floats, Ints
from sparring.protocols.partners import Dilemma

MIN_STEPS = 20  # with an option, or its kindness is:
NEVER_CHOSEN = 1e9
MIN_EVIDENCE = 3.0  # standard errors
# The share of reciprocal scripts rises to the first, which it reaches where a seat's choice
# explains the second as a part of the variance of the others' rewards.
MAX_SHARE, CLEAR_DEPENDENCE = 0.6, 0.5
FORGETS, REMEMBERS, CALMS_DOWN = range(3)  # what becomes of a wrong after one step
TEMPERS = np.array([9.0, 5, 4])  # the odds of each

RECIPROCITY = np.dtype(
    [
        ("rng_state", np.uint64),
        ("grievance", np.float64),  # the wrongs that it still holds against the others
        ("first_grievance", np.float64),
        ("resentment", np.float64),  # the part of a grievance that outlasts a step
        ("tolerance", np.float64),  # the grievance that it puts up with
        ("forgiveness", np.float64),  # the chance of helping all the same
        ("temptation", np.float64),  # the chance of refusing without a cause
        ("applies", np.bool_),
        ("forgets", np.bool_),  # Each episode is a new start.
    ],
    align=True,
)


def find_dilemma(option: Ints, own: Doubles, others: Doubles, options: int) -> Dilemma:
    """Fit M random steps, each with its option, its own reward, and the sum of the others'."""
    known = np.flatnonzero(np.bincount(option, minlength=options) >= MIN_STEPS)
    is_known = np.isin(option, known)
    kindness, worst, best = table = np.zeros((3, options), np.float32)
    kindness[:], share = NEVER_CHOSEN, 0.0
    if len(known) > 1:
        place = known.searchsorted(option[is_known])
        table[:, known], share = _fit(place, own[is_known], others[is_known])
    return Dilemma(kindness, worst, best, share)


def _fit(option: Ints, own: Doubles, others: Doubles) -> tuple[Doubles, float]:
    """Return a dilemma's three arrays and its share, if each option occurs often enough."""
    options = len(counts := np.bincount(option))

    def means(values: Doubles) -> Doubles:
        return np.asarray(np.bincount(option, values) / counts)

    def is_clearly_more(values: Doubles, first: int, second: int) -> bool:
        error = np.sqrt(
            (values - means(values)[option]).var() * (1 / counts[[first, second]]).sum()
        )
        return bool(means(values)[first] - means(values)[second] > MIN_EVIDENCE * error + 1e-6)

    selfish, helpful = int(means(own).argmax()), int(means(own + others).argmax())
    if not (
        is_clearly_more(own, selfish, helpful) and is_clearly_more(own + others, helpful, selfish)
    ):
        return np.zeros((3, options)), 0.0
    given = means(others)
    kindness = (given - given[selfish]) / (given[helpful] - given[selfish])
    worst, best = np.array([np.quantile(own[option == o], (0.05, 0.95)) for o in range(options)]).T
    share = MAX_SHARE * min(given[option].var() / others.var() / CLEAR_DEPENDENCE, 1)
    return np.array([kindness, worst, best]), float(share)


@compiled
def draw_reciprocity(own: Record, seed: np.uint64, share: float) -> None:
    """Make `own` the temper of this seed. It applies with the chance `share`."""
    own.rng_state = mix(seed, 4)
    own.applies, temper = uniform(own) < share, pick(own, TEMPERS)
    own.resentment = 0.5 + 0.45 * uniform(own) if temper == CALMS_DOWN else temper == REMEMBERS
    own.tolerance = 2.5 * own.resentment * uniform(own) * (uniform(own) < 0.4)
    own.forgiveness = uniform(own) ** 2 * (uniform(own) < 0.4 and temper != REMEMBERS)
    own.temptation = uniform(own) ** 2 * (uniform(own) < 0.4)
    own.first_grievance = 1.0 * (uniform(own) < 0.15 and temper != REMEMBERS)
    own.grievance, own.forgets = own.first_grievance, uniform(own) < 0.6


@compiled
def note_treatment(
    tempers: Array, slots: Ints, last: Floats, reward: Floats, dilemma: Dilemma, may_forget: Bools
) -> None:
    """Let `slots` [N] judge the `reward` [N] of their `last` options [N], which are -1 at first.

    `may_forget` [N] marks the ends of episodes of several steps. Forgetting after every single step
    would leave nothing to reciprocate.
    """
    for n, slot in enumerate(slots):
        own, option = tempers[slot], int(last[n])
        if may_forget[n] and own.forgets:
            own.grievance = own.first_grievance
        elif own.applies and option >= 0:
            best, worst = dilemma.best[option], dilemma.worst[option]
            wrong = min(max((best - reward[n]) / (best - worst + 1e-9), 0), 1)
            own.grievance = own.resentment * own.grievance + wrong


@compiled
def reciprocate(
    tempers: Array, slots: Ints, legal: Bools, dilemma: Dilemma, actions: Floats
) -> None:
    """Overwrite the first part of `actions` [N, A] with an option as kind as each feels."""
    for n, slot in enumerate(slots):
        own, nearest = tempers[slot], np.inf
        if not own.applies:
            continue
        goodwill = 1.0 - min(max(own.grievance - own.tolerance, 0), 1)
        if uniform(own) < (own.temptation if goodwill > 0.5 else own.forgiveness):
            goodwill = 1.0 * (goodwill <= 0.5)
        for option, kindness in enumerate(dilemma.kindness):
            if legal[n, option] and abs(kindness - goodwill) < nearest:
                nearest, actions[n, 0] = abs(kindness - goodwill), option
