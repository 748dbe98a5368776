"""Random scripts: arbitrary but steady rules, of the sort that a person would write by hand.

A script heeds up to three variables, its cues, and ignores the rest. It may heed a cue as it is
now, or remember it. Its rule turns the cues into a score for each action.
"""

import numpy as np

from sparring.actors.partners.draws import (
    gumbel,
    hashed_normal,
    hashed_uniform,
    log_uniform,
    mix,
    normal,
    normal_cdf,
    pick,
)
from sparring.actors.partners.payoffs import payoff
from sparring.actors.partners.variables import Variables, value_of
from sparring.envs.jit import Record, compiled, randint, uniform
from sparring.protocols.arrays import Array, Bools, Floats, Ints
from sparring.protocols.partners import Payoffs

CUES = 3
CUE_COUNTS = np.array([4.0, 9, 5, 2])  # the odds of heeding none, one, two and three
MARK_TRIES = 8

TABLE = 0  # an answer for each combination of the cues
SUM = 1  # each cue adds to the scores, so a number acts as a threshold
CODE = 2  # a different answer for each value of one cue
SHIFT = 3  # the same in the cue's own order: copy it, or play what follows it
MENU = 4  # the option that a run of the observation rates highest, by a taste of its own
RULES = np.array([4.0, 3, 2, 2.5, 1])

NOW = 0
PREVIOUS = 1  # the cue's value at the step before
EVER = 2  # whether it has ever had a certain value, as in a grudge
OFTEN = 3  # whether it has had that value often of late
MEMORIES = np.array([2.0, 4, 2, 2])

SCRIPT = np.dtype(
    [
        ("rng_state", np.uint64),
        ("key", np.uint64),  # names its random tables
        ("rule", np.int64),
        ("heeded", np.int64),  # the number of its cues
        ("cue", np.int64, CUES),  # indices of variables
        ("tense", np.int64, CUES),  # NOW, PREVIOUS, EVER or OFTEN
        ("mark", np.float64, CUES),  # a value that the cue is compared with
        ("memory", np.float64, CUES),
        ("fading", np.float64),  # how fast OFTEN forgets
        ("patience", np.float64),  # the share above which OFTEN holds
        ("menu", np.int64),  # the first column of MENU's run
        ("appetite", np.float64),  # the weight of that run beside its taste
        ("sense", np.float64),  # the weight of the payoffs beside its rule, or 0
        ("aspiration", np.int64),  # a row of the payoffs' aspirations
        ("ambition", np.float64),  # the part of that row which it asks for
        ("temperature", np.float64),
        ("slip", np.float64),  # the chance of a uniform action
        ("is_split", np.uint8, CUES),  # It only matters on which side of its mark the cue is.
        ("branches", np.bool_),  # Its last cue picks one of two codes, as in win-stay, lose-shift.
        ("forgets", np.bool_),  # Its memory ends with the episode.
        ("is_ordinal", np.bool_),  # Neighbouring options are alike, as bids are.
    ],
    align=True,
)


@compiled
def draw_script(
    script: Record, seed: np.uint64, remembers: bool, parts: int, variables: Variables
) -> None:
    """Make `script` the one of this seed, for an action of so many `parts`."""
    script.rng_state, script.key = mix(seed, 0), mix(seed, 1)
    script.rule = pick(script, RULES if len(variables.menus) else RULES[:MENU])
    script.heeded = max(pick(script, CUE_COUNTS), int(remembers))
    if not (remembers or variables.interest_now.any()):
        script.heeded, script.rule = 0, TABLE
    is_code = script.rule in (CODE, SHIFT)
    script.branches = is_code and parts < CUES and uniform(script) < (0.6 if remembers else 0.2)
    if is_code:  # Each part of the action answers a cue of its own.
        script.heeded = min(parts, CUES) + script.branches
    for index in range(script.heeded):
        is_branch = script.branches and index == script.heeded - 1
        needs_past = is_branch if script.branches else index == 0
        is_past = remembers and (needs_past or uniform(script) < 0.3)
        _draw_cue(script, index, is_past or not variables.interest_now.any(), is_branch, variables)
    if script.rule == MENU:
        script.menu = variables.menus[randint(script, len(variables.menus))]
        spread = variables.situations[:, script.menu].std()
        script.appetite = (
            log_uniform(script, 0.5, 8) / spread * (1 if uniform(script) < 0.8 else -1)
        )
    script.fading, script.patience = log_uniform(script, 0.1, 0.6), uniform(script)
    script.forgets = uniform(script) < 0.5
    script.is_ordinal = script.rule <= SUM and uniform(script) < (0.5 if script.rule else 0.15)
    script.temperature = log_uniform(script, 0.15, 1.2) * (uniform(script) < 0.4)
    script.slip = 0.3 * uniform(script) * (uniform(script) < 0.25)


@compiled
def draw_sense(script: Record, payoffs: Payoffs) -> None:
    """Make a script that has been drawn sensible, by chance."""
    script.sense = log_uniform(script, 2, 20) * (uniform(script) < payoffs.share)
    script.aspiration = randint(script, len(payoffs.aspirations))
    script.ambition = min(1.5 * uniform(script), 1)
    script.is_ordinal &= script.sense == 0


@compiled
def _draw_cue(
    script: Record, index: int, is_past: bool, is_branch: bool, variables: Variables
) -> None:
    odds = (variables.interest if is_past else variables.interest_now).copy()
    for earlier in range(index):
        odds[script.cue[earlier]] *= 1e-6
    script.cue[index] = pick(script, odds)
    # What it cannot see now, such as its own last action, is a memory in any tense.
    script.tense[index], script.memory[index] = pick(script, MEMORIES) if is_past else NOW, 0
    if is_branch and is_past and variables.reward >= 0 and uniform(script) < 0.7:
        script.cue[index], script.tense[index] = variables.reward, NOW
    variable = variables.each[script.cue[index]]
    split_chance = 0.1 if variable.stop - variable.start > 1 or script.rule >= CODE else 0.5
    script.is_split[index] = is_branch or variable.step == 0 or uniform(script) < split_chance
    for _ in range(MARK_TRIES):  # A split at the least value would have only one side.
        row = randint(script, len(variables.situations))
        script.mark[index] = value_of(variable, variables.situations[row])
        if script.mark[index] > variable.low or not script.is_split[index]:
            break


@compiled
def follow_scripts(
    scripts: Array,
    slots: Ints,
    situations: Floats,
    legal: Bools,
    variables: Variables,
    payoffs: Payoffs,
    choices: Ints,
    actions: Floats,
) -> None:
    """Write the `actions` [N, A] of the scripts in `slots` [N]. `legal` is [N, L]."""
    levels, sizes = np.zeros(CUES, np.int64), np.zeros(CUES)
    for n, slot in enumerate(slots):
        script = scripts[slot]
        _read_cues(script, situations[n], variables, levels, sizes)
        slips, first = uniform(script) < script.slip, 0
        for part, count in enumerate(choices):
            aim = count * _aim(script, levels, sizes, first)
            best = -np.inf
            for option in range(count):
                if slips:
                    score = uniform(script)
                elif script.is_ordinal and count > 2:
                    score = -abs(option + 0.5 - aim)
                else:
                    score = _score(script, levels, sizes, part, first, option, count)
                    if script.rule == MENU and part == 0:
                        score += script.appetite * situations[n, script.menu + option]
                    if script.sense:
                        asked = (
                            script.ambition * payoffs.aspirations[script.aspiration, first + option]
                        )
                        score += script.sense * (
                            payoff(payoffs, situations[n], first + option) - asked
                        )
                    score += script.temperature * gumbel(script)
                if legal[n, first + option] and score > best:
                    best, actions[n, part] = score, option
            first += count
        for part in range(len(choices), actions.shape[1]):
            aim = uniform(script) if slips else _aim(script, levels, sizes, first + part)
            actions[n, part] = 2 * aim - 1


@compiled
def end_episodes(scripts: Array, slots: Ints, situations: Floats, variables: Variables) -> None:
    """Let the scripts in `slots` [N] remember how their episodes ended, or forget them."""
    levels, sizes = np.zeros(CUES, np.int64), np.zeros(CUES)
    for n, slot in enumerate(slots):
        _read_cues(scripts[slot], situations[n], variables, levels, sizes)
        if scripts[slot].forgets:
            scripts[slot].memory[:] = 0


@compiled
def _read_cues(
    script: Record, situation: Floats, variables: Variables, levels: Ints, sizes: Array
) -> None:
    """Update the memory. Write each cue's level [C], and a number's deviations from its mark."""
    for index in range(script.heeded):
        variable, mark = variables.each[script.cue[index]], script.mark[index]
        value, tense = value_of(variable, situation), script.tense[index]
        is_marked = 1.0 * (value == mark if variable.step else value >= mark)
        if tense == PREVIOUS:
            value, script.memory[index] = script.memory[index], value
        elif tense == EVER:
            script.memory[index] = max(script.memory[index], is_marked)
        elif tense == OFTEN:
            script.memory[index] += script.fading * (is_marked - script.memory[index])
        if tense >= EVER:
            levels[index] = script.memory[index] > script.patience
        elif script.is_split[index]:
            levels[index] = value >= mark
        else:
            levels[index] = round((value - variable.low) / variable.step)
        is_number = tense < EVER and variable.stop - variable.start == 1
        sizes[index] = (value - mark) / variable.spread if is_number else np.nan


@compiled
def _score(
    script: Record, levels: Ints, sizes: Array, part: int, first: int, option: int, count: int
) -> float:
    """Return the liking for one of `count` options, of a part whose outputs begin at `first`."""
    if script.rule not in (CODE, SHIFT):
        return _liking(script, levels, sizes, first + option)
    branch = levels[script.heeded - 1] if script.branches else 0
    key, place = mix(mix(script.key, part), branch), 0
    if script.rule == SHIFT:
        place = option + int(count * hashed_uniform(key, 0) ** 2)  # Copying is the likeliest.
    else:  # The option's rank in a random order.
        for other in range(count):
            place += hashed_uniform(key, other) < hashed_uniform(key, option)
    distance = (place - levels[part % (script.heeded - script.branches)]) % count
    # The small second term orders the other options, for when the best one is illegal.
    return float(3.0 * (distance == 0) - 0.01 * distance / count)


@compiled
def _liking(script: Record, levels: Ints, sizes: Array, output: int) -> float:
    """Return a score of about unit size. A random table needs no storing: its rows are hashes."""
    if script.rule == SUM and script.heeded:
        total = 0.0
        for index in range(script.heeded):
            is_number = not np.isnan(sizes[index])
            key = mix(mix(script.key, index), 0 if is_number else levels[index])
            total += hashed_normal(key, output) * (sizes[index] if is_number else 1)
        return total
    key = script.key
    for index in range(0 if script.rule == MENU else script.heeded):
        key = mix(key, levels[index])
    return hashed_normal(key, output)


@compiled
def _aim(script: Record, levels: Ints, sizes: Array, output: int) -> float:
    """Return a place from 0 to 1 along a real action, or along options that are in order."""
    liking = _liking(script, levels, sizes, output)
    if script.rule == SUM and script.heeded:  # Otherwise each would aim at the middle at its mark.
        liking = 0.6 * liking + 0.8 * hashed_normal(script.key, output)
    return normal_cdf(liking + 0.5 * script.temperature * normal(script))
