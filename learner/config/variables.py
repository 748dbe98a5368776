"""Finds the variables that a policy forecasts, in a sample of random play."""

import numpy as np

from sparring.actors.partners.variables import find_blocks
from sparring.learner.config.random_play import Measurements
from sparring.protocols.arrays import Doubles, Floats
from sparring.protocols.specs import GameSpec, SeatSpec, Variable

# The work of a step grows with the cube of the variables, and with options times levels.
MAX_VARIABLES, MAX_FORECASTS = 32, 2048
EXACT_LEVELS = 12  # A number with more values is cut into a few ranges.
COUNT_RANGES, REAL_RANGES, REWARD_RANGES = 4, 2, 8
TINY_REWARD = 1e-3


def variables_of(seat: SeatSpec, game: GameSpec, measured: Measurements) -> tuple[Variable, ...]:
    """Return those of a seat. All with its spaces get the same, as they may share a policy."""
    alike = [one for one, s in zip(measured.samples, game.seats, strict=True) if s.fits(seat)]
    floats, rewards = map(np.concatenate, zip(*alike, strict=True))
    return find_variables(floats, rewards, seat.action.options)


def find_variables(floats: Floats, rewards: Doubles, options: int) -> tuple[Variable, ...]:
    """Return those of observations [M, F], and then the reward. If they are too many, none."""
    if not (floats.size and rewards.size and options):
        return ()
    variables = []
    for start, stop in find_blocks(floats, floats.shape[1]):
        if stop - start > 1:
            variables.append(Variable(start, stop, 0.0, 1.0, 1 + stop - start))
        else:
            values = floats[:, start]
            ranges = COUNT_RANGES if (values == values.round()).all() else REAL_RANGES
            variables.append(Variable(start, stop, *_scale(values, ranges)))
    variables.append(Variable(0, 0, *_scale(rewards, REWARD_RANGES)))
    forecasts = (1 + options) * sum(variable.levels for variable in variables)
    return (
        tuple(variables) if len(variables) <= MAX_VARIABLES and forecasts <= MAX_FORECASTS else ()
    )


def _scale(values: Floats | Doubles, ranges: int) -> tuple[float, float, int]:
    """Return the lowest level, the step between levels and their number."""
    seen = np.unique(values.astype(np.float64).round(5))
    if len(seen) == 1:  # A reward that random play never earned may be above or below the usual.
        return float(seen[0]) - TINY_REWARD, TINY_REWARD, 3
    step, span = float(np.diff(seen).min()), float(np.ptp(seen))
    # The small offsets keep round values off the borders, where rounding errors would decide.
    if (levels := 1 + round(span / step)) <= EXACT_LEVELS:
        step = span / (levels - 1)
        return float(seen[0]) + 1e-3 * step, step, levels
    if ranges == REAL_RANGES:
        return float(np.median(values)) - 0.4999 * span, span, ranges
    return float(seen[0]) + 1e-3 * span, span / (ranges - 1), ranges
