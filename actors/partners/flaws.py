"""The flaws of people, laid over a competent partner: noisy, slow, idle and stubborn play."""

import numpy as np

from sparring.actors.partners.draws import gumbel, hashed_normal, log_uniform, mix, pick
from sparring.envs.jit import Record, compiled, uniform
from sparring.protocols.arrays import Array, Bools, Floats, Ints

NO_IDLE_ACTION = -1
NOISY, STUBBORN, PAUSING = range(3)
MAIN_FLAWS = np.array([2.0, 1, 3])  # the odds of each

FLAWS = np.dtype(
    [
        ("rng_state", np.uint64),
        ("key", np.uint64),  # names its liking for some random actions over others
        ("noise", np.float64),  # the chance of a random action
        ("stubbornness", np.float64),  # the chance of repeating its last action
        ("pause_begins", np.float64),  # the chance at each step that a pause begins
        ("pause_ends", np.float64),
        ("is_paused", np.bool_),
    ],
    align=True,
)


@compiled
def draw_flaws(flaws: Record, seed: np.uint64) -> None:
    """Make `flaws` those of this seed: one main flaw, and each of the others by chance."""
    flaws.rng_state, flaws.key, flaws.is_paused = mix(seed, 2), mix(seed, 3), False
    main = pick(flaws, MAIN_FLAWS)
    flaws.noise = uniform(flaws) ** 1.5 * (main == NOISY or uniform(flaws) < 0.25)
    flaws.stubbornness = 0.7 * uniform(flaws) * (main == STUBBORN or uniform(flaws) < 0.25)
    # Short pauses make a slow partner. Long ones make an idle one, who stands in the way.
    share = 0.85 * uniform(flaws) * (main == PAUSING or uniform(flaws) < 0.25)
    length = log_uniform(flaws, 1, 30)
    flaws.pause_begins, flaws.pause_ends = share / length, (1 - share) / length


@compiled
def spoil_actions(
    all_flaws: Array,
    slots: Ints,
    last: Floats,
    legal: Bools,
    idle: Floats,
    choices: Ints,
    actions: Floats,
) -> None:
    """Turn the intended `actions` [N, A] of `slots` [N] into those that are played, all legal.

    `last` [N, A] are the previous actions, and `idle` [A] is the action that does nothing.
    """
    for n, slot in enumerate(slots):
        flaws, luck = all_flaws[slot], uniform(all_flaws[slot])
        flaws.is_paused = luck >= flaws.pause_ends if flaws.is_paused else luck < flaws.pause_begins
        repeats, slips = uniform(flaws) < flaws.stubbornness, uniform(flaws) < flaws.noise
        first = 0
        for part in range(actions.shape[1]):
            count = choices[part] if part < len(choices) else 0
            played = float(last[n, part] if repeats else actions[n, part])
            if flaws.is_paused:  # In a game that has no way to wait, it repeats its last action.
                played = last[n, part] if idle[part] == NO_IDLE_ACTION else idle[part]
            elif slips:
                played = _random_part(flaws, legal[n], first, count)
            if not count or legal[n, first + int(played)]:
                actions[n, part] = played
            first += count


@compiled
def _random_part(flaws: Record, legal: Bools, first: int, count: int) -> float:
    """Return one of `count` options by the partner's own liking, or with 0 a uniform real."""
    best, played = -np.inf, 2 * uniform(flaws) - 1
    for option in range(count):
        score = 1.3 * hashed_normal(flaws.key, first + option) + gumbel(flaws)
        if legal[first + option] and score > best:
            best, played = score, option
    return played


def idle_option(option: Ints, changed: Bools, options: int) -> int:
    """Return the option that does nothing, or NO_IDLE_ACTION if none stands out.

    It is the one after which most of the observation never changes. `changed` [M, F] says which
    features changed after each of M steps, in which `option` [M] was taken.
    """
    taken = np.bincount(option, minlength=options)
    if len(common := np.flatnonzero(taken >= max(taken.max() / 10, 20))) < 2:
        return NO_IDLE_ACTION
    rates = np.array([changed[option == own].mean(0) for own in common])  # [options, F]
    # A rare change may be missing by chance, so a feature counts by how often it changes otherwise.
    stillness = ((rates == 0) * rates.max(0)).sum(1)
    *_, second, best = np.argsort(stillness)
    is_stillest = rates[best].sum() < 0.9 * np.median(rates.sum(1))
    stands_out = stillness[best] > stillness[second] and is_stillest
    return int(common[best]) if stands_out else NO_IDLE_ACTION
