"""Updates the experts and mixes their forecasts, one state at a time.

`levels` [N, V + P + 1] are those of an entry's observation, action and reward. A set of stored
steps is a word with a bit for each place in the ring buffers. The forecasts' states begin at column
`start` of the encoder's. A forecast is [1 + O, L + RETURN_SCORES].
"""

from typing import NamedTuple

import numpy as np

from sparring.actors.policy.encoders.forecast.layout import (
    COUNT,
    MAX_WINDOW,
    NO_BASE,
    PENDING,
    PRIOR_COUNT,
    RECENT_STEPS,
    RETURN_DISCOUNT,
    SAME_LEAD,
    SAME_MEAN,
    SAME_WEIGHT,
    SHARE,
    SITUATION,
    VOTED_LEAD,
    Layout,
)
from sparring.actors.policy.fused.jit import copy, inlined_kernel, kernel
from sparring.actors.policy.fused.vectors import (
    LANES,
    count_bits,
    equal_lanes,
    filled,
    if_less,
    load,
    lowest_bit,
    store,
)
from sparring.protocols.arrays import Array, Bools, Floats, Ints

BIT, EMPTY = np.uint64(1), np.uint64(0)
SHARES = (1 / (np.arange(MAX_WINDOW + 1) + PRIOR_COUNT)).astype(np.float32)  # by a set's size


class Scratch(NamedTuple):
    """Room for the work on one state."""

    sets: Array  # [S + 2] the steps that agree in each column, the recent ones, and all
    takers: Array  # [O] the steps that took each option
    rows: Floats  # [1 + P, window, padded T] each stored step's hits or votes
    option: Array  # [1 + P, window] each stored step's row of the forecast
    returns: Floats  # [window]
    by_target: Floats  # [3, padded T] the new targets, and their weights' totals and factors


@kernel
def add_entries(
    layout: Layout, state: Floats, start: int, slots: Ints, levels: Floats, ended: bool
) -> None:
    """Add a step or an ending to the states of `slots`."""
    scratch = _scratch(layout)
    for n in range(len(slots)):
        own = state[slots[n], start:]
        _observe(layout, own, levels[n], scratch)
        _act(layout, own, levels[n], ended)


@kernel
def read(
    layout: Layout, state: Floats, start: int, slots: Ints, levels: Floats, out: Floats
) -> None:
    """Show the observations to the states of `slots`, and add their forecasts to `out`."""
    scratch = _scratch(layout)
    for n in range(len(slots)):
        own = state[slots[n], start:]
        _observe(layout, own, levels[n], scratch)
        _forecast(layout, own, scratch, out[n])


@kernel
def unroll(
    layout: Layout,
    state: Floats,
    start: int,
    lengths: Ints,
    levels: Floats,
    is_first: Bools,
    is_ending: Bools,
    rows: Ints,
    out: Floats,
) -> None:
    """Add the forecasts before each of `rows` [Q] to `out`, for columns of the given `lengths`."""
    scratch, own = _scratch(layout), np.empty(state.shape[1] - start, np.float32)
    row = wanted = 0
    for column in range(len(lengths)):
        if not is_first[row]:
            copy(own, state[column, start:])
        for _ in range(lengths[column]):
            if is_first[row]:
                own[: layout.weights] = 0
            _observe(layout, own, levels[row], scratch)
            if wanted < len(rows) and rows[wanted] == row:
                _forecast(layout, own, scratch, out[wanted])
                wanted += 1
            _act(layout, own, levels[row], is_ending[row])
            row += 1


@kernel
def _scratch(layout: Layout) -> Scratch:
    return Scratch(
        np.empty(layout.action + layout.parts + 2, np.uint64),
        np.empty(layout.first_option[-1], np.uint64),
        np.empty((1 + layout.parts, layout.window, layout.padded_targets), np.float32),
        np.zeros((1 + layout.parts, layout.window), np.uint64),
        np.empty(layout.window, np.float32),
        np.zeros((3, layout.padded_targets), np.float32),
    )


@inlined_kernel
def _act(layout: Layout, state: Floats, levels: Floats, ended: bool) -> None:
    """Note the action and the reward of the current step, or begin a new episode."""
    action = SITUATION + layout.action
    if ended:
        # Where an episode is a single step, the previous one is all that a rule could heed.
        first = SITUATION + layout.observed if state[action - 1] > 1 else action - 1
        state[first:action] = 0
    else:
        for index in range(layout.parts + 1):  # The reward lies behind the action.
            state[action + index] = levels[layout.observed + index]
        state[PENDING] = 1


@inlined_kernel
def _observe(layout: Layout, state: Floats, levels: Floats, scratch: Scratch) -> None:
    """Take the observation as a pending step's outcome, and as the next situation."""
    observed, action = layout.observed, SITUATION + layout.action
    if state[PENDING]:
        targets = scratch.by_target[0]
        for t, v in enumerate(layout.variable):
            level = levels[v] if v < observed else state[layout.reward]
            targets[t] = (int(level) - _origin(layout, state, t)) % layout.period[t]
        _reweigh(layout, state, targets, scratch)
        place = int(state[COUNT]) % layout.window
        copy(state[layout.targets + place * layout.padded_targets :], targets)
        for u in range(layout.action + layout.parts):
            state[layout.situations + u * layout.padded_window + place] = state[SITUATION + u]
        for index in range(layout.parts + 1):
            state[SITUATION + observed + index] = 1 + state[action + index]
        state[action - 1] += 1
        state[COUNT], state[PENDING] = state[COUNT] + 1, 0
    for v in range(observed):
        state[SITUATION + v] = levels[v]


@inlined_kernel
def _origin(layout: Layout, state: Floats, target: int) -> int:
    """Return the level of the target's base in the current situation."""
    return 0 if layout.base[target] == NO_BASE else int(state[SITUATION + layout.base[target]])


@inlined_kernel
def _reweigh(layout: Layout, state: Floats, targets: Floats, scratch: Scratch) -> None:
    """Multiply each expert's weights by the chances that it gave to the `targets`."""
    stored, width = _match(layout, state, scratch.sets), layout.padded_targets
    contexts, prior, sets, hits = layout.contexts, layout.prior, scratch.sets, scratch.rows[0]
    totals, kept = scratch.by_target[1], scratch.by_target[2]
    for t in range(0, width, LANES):
        usual, odds, total = load(layout.unseen, t), load(layout.odds, t), filled(0)
        for i in range(stored):
            miss = load(state, layout.targets + i * width + t) - load(targets, t)
            hit = if_less(miss * miss, 0.5, 1, 0)
            store(hits, (i, 0), hit)
            usual += hit
        usual *= PRIOR_COUNT / (stored + 1)
        for c in range(len(prior)):
            steps = sets[contexts[c, 0]] & sets[contexts[c, 1]] & sets[contexts[c, 2]]
            share, chance, at = SHARES[count_bits(steps)], usual, layout.weights + c * width + t
            while steps:
                chance += load(hits, (lowest_bit(steps), 0))
                steps &= steps - BIT
            weight = (load(state, at) if stored else odds * prior[c]) * chance * share
            store(state, at, weight)
            total += weight
        store(totals, t, total)
    # The targets of one variable compete. The first of them has the variable's own number.
    for t in range(layout.observed + 1, len(layout.variable)):
        totals[layout.variable[t]] += totals[t]
    for t, v in enumerate(layout.variable):
        kept[t] = (1 - SHARE) / totals[v]
    for t in range(0, width, LANES):
        factor, renewed = load(kept, t), load(layout.odds, t) * SHARE
        for c in range(len(prior)):
            at = layout.weights + c * width + t
            store(state, at, load(state, at) * factor + renewed * prior[c])


@inlined_kernel
def _forecast(layout: Layout, state: Floats, scratch: Scratch, out: Floats) -> None:
    """Let the experts vote for stored steps, and add those steps' outcomes to `out`."""
    sets, takers, votes, option, _, _ = scratch
    contexts, first_option, width = layout.contexts, layout.first_option, layout.padded_targets
    stored = _match(layout, state, sets)
    for row in range(1 + layout.parts):
        for i in range(stored):
            for t in range(0, width, LANES):
                store(votes, (row, i, t), filled(0))
    for part in range(layout.parts):
        sets[layout.action + part] = sets[-1]  # The action is still open, so any step may agree.
        takers[first_option[part] : first_option[part + 1]] = EMPTY
        taken = layout.situations + (layout.action + part) * layout.padded_window
        for i in range(stored):
            option[1 + part, i] = 1 + first_option[part] + int(state[taken + i])
            takers[option[1 + part, i] - BIT] |= BIT << np.uint64(i)
    for t in range(0, width, LANES):
        for c in range(len(contexts)):
            steps = sets[contexts[c, 0]] & sets[contexts[c, 1]] & sets[contexts[c, 2]]
            weight, row, left = (
                load(state, layout.weights + c * width + t),
                1 + layout.part[c],
                steps,
            )
            while left:
                i = lowest_bit(left)
                peers = steps & takers[option[row, i] - BIT] if row else steps
                vote = weight * SHARES[count_bits(peers)]
                store(votes, (row, i, t), load(votes, (row, i, t)) + vote)
                left &= left - BIT
    for t, v in enumerate(layout.variable):
        lowest, period = layout.lowest[t], layout.period[t]
        first, turn = layout.first_level[v] + lowest, (_origin(layout, state, t) - lowest) % period
        for i in range(stored):
            count = int(state[np.uint64(layout.targets + i * width + t)]) + turn
            level = np.uint64(first + (count if count < period else count - period))
            for row in range(1 + layout.parts):
                out[option[row, i], level] += votes[row, i, t]
    if stored:
        _find_returns(layout, state, scratch.returns[:stored])
        _add_returns(layout, scratch.returns[:stored], scratch, out)


@inlined_kernel
def _find_returns(layout: Layout, state: Floats, returns: Floats) -> None:
    """Write each stored step's discounted return, up to the end of its episode or up to now."""
    clocks = layout.situations + (layout.action - 1) * layout.padded_window
    later, next_clock = 0.0, state[SITUATION + layout.action - 1]
    i = int(state[COUNT]) % layout.window
    for _ in range(len(returns)):
        i = (i or layout.window) - 1
        level = state[layout.targets + i * layout.padded_targets + layout.observed]
        later = layout.pay[int(level)] + RETURN_DISCOUNT * later * (next_clock > 0)
        returns[i], next_clock = later, state[clocks + i]


@inlined_kernel
def _add_returns(layout: Layout, returns: Floats, scratch: Scratch, out: Floats) -> None:
    """Add each stored step's return to the rows of `out` for the options that it took."""
    (sets, takers, votes, option, _, _), first = scratch, layout.first_level[-1]
    same, same_total, mean = sets[-1], 0.0, returns.mean()
    for v in range(layout.observed):
        same &= sets[v]
    for i, value in enumerate(returns):
        same_total += value * (same >> np.uint64(i) & BIT)
    for i, value in enumerate(returns):
        for part in range(1, 1 + layout.parts):
            row, vote = option[part, i], np.float32(0)
            for t in range(len(layout.variable)):
                vote += votes[part, i, t]
            out[row, first + VOTED_LEAD] += vote / (layout.observed + 1) * (value - mean)
            if same >> np.uint64(i) & BIT:
                share = SHARES[count_bits(same & takers[row - BIT])]
                out[row, first + SAME_LEAD] += share * (value - same_total / count_bits(same))
                out[row, first + SAME_MEAN] += share * value
                out[row, first + SAME_WEIGHT] += share


@inlined_kernel
def _match(layout: Layout, state: Floats, sets: Array) -> int:
    """Write the `sets` of `Scratch`, and return the number of stored steps."""
    count = int(state[COUNT])
    stored = min(count, layout.window)
    everything = ~EMPTY >> np.uint64(MAX_WINDOW - stored) if stored else EMPTY
    for u in range(len(sets) - 2):
        agree, first = EMPTY, layout.situations + u * layout.padded_window
        for i in range(0, stored, LANES):
            agree |= equal_lanes(load(state, first + i), state[SITUATION + u]) << np.uint64(i)
        sets[u] = agree & everything
    sets[-2], sets[-1] = EMPTY, everything
    for age in range(min(stored, RECENT_STEPS)):
        sets[-2] |= BIT << np.uint64((count - 1 - age) % layout.window)
    return stored
