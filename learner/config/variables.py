"""Finds the variables that a policy forecasts, in a sample of random play."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from sparring.actors.partners.variables import find_blocks
from sparring.envs.game import Game
from sparring.learner.config.random_play import MAX_TICKS, random_arena
from sparring.protocols.arrays import Bools, Doubles, Floats, Ints
from sparring.protocols.specs import SeatSpec, Variable

# The work of a step grows with the cube of the variables, and with options times levels.
MAX_VARIABLES, MAX_FORECASTS = 32, 2048
MAX_FLOATS = 256  # A larger observation has too many variables.
SAMPLED_TURNS = 2000  # A batched game has shown a seat enough after so many, in all its copies.
EXACT_LEVELS = 12  # A number with more values is cut into a few ranges.
COUNT_RANGES, REAL_RANGES, REWARD_RANGES = 4, 2, 8
TINY_REWARD = 1e-3


class Sights(NamedTuple):
    """What a seat was shown in random play, at its turns and at the ends of episodes."""

    floats: Floats  # [M, F]
    follows_step: Bools  # [M] false before its first move in an episode
    reward: Doubles  # [M] of that step


_sights: WeakKeyDictionary[Game, dict[int, Sights]] = WeakKeyDictionary()


def variables_of(seat: SeatSpec, game: Game) -> tuple[Variable, ...]:
    """Return those of a seat. All with its spaces get the same, as they may share a policy."""
    if not _is_small(seat):
        return ()
    if game not in _sights:
        _sights[game] = _sample_sights(game)
    alike = [own for index, own in _sights[game].items() if game.spec.seats[index].fits(seat)]
    sights = Sights(*map(np.concatenate, zip(*alike, strict=True)))
    return cut_into_levels(sights, seat.action.options)


def cut_into_levels(sights: Sights, options: int) -> tuple[Variable, ...]:
    """Return the observation's variables, and then the reward. If they are too many, none."""
    floats, follows_step, reward = sights
    if not (floats.size and follows_step.any() and options):
        return ()
    variables, seen = [], set[bytes]()
    for start, stop in find_blocks(floats, floats.shape[1]):
        values = floats[:, start:stop] @ np.arange(1.0, 1 + stop - start)
        if stop - start > 1:
            low, step, levels = 0.0, 1.0, 1 + stop - start
        else:
            ranges = COUNT_RANGES if (values == values.round()).all() else REAL_RANGES
            low, step, levels = _scale(values, ranges)
        level = np.rint((values - low) / step).astype(int)
        # The flags of a number's levels say no more than the number does.
        if (pattern := _first_equal(level).tobytes()) not in seen:
            seen.add(pattern)
            span = int(level[follows_step].min()), int(level[follows_step].max()) + 1
            variables.append(Variable(start, stop, low, step, levels, span))
    variables.append(Variable(0, 0, *_scale(reward[follows_step], REWARD_RANGES)))
    forecasts = (1 + options) * sum(variable.levels for variable in variables)
    is_small = len(variables) <= MAX_VARIABLES and forecasts <= MAX_FORECASTS
    return tuple(variables) if is_small else ()


def _first_equal(levels: Ints) -> Ints:
    """Return [M] the first row with each row's level, which no renaming of the levels changes."""
    _, firsts, which = np.unique(levels, return_index=True, return_inverse=True)
    return np.asarray(firsts[which])


def _is_small(seat: SeatSpec) -> bool:
    return seat.observation.floats <= MAX_FLOATS and not seat.observation.images


def _sample_sights(game: Game) -> dict[int, Sights]:
    """Return what each seat with a small observation sees in random play, by its number."""
    specs = {n: seat.observation for n, seat in enumerate(game.spec.seats) if _is_small(seat)}
    found = {
        seat: [Sights(np.zeros((0, spec.floats), np.float32), np.zeros(0, bool), np.zeros(0))]
        for seat, spec in specs.items()
    }
    with random_arena(game, MAX_TICKS) as (arena, ticks):
        view, turns = arena.view, 0

        def record(looking: Bools) -> None:
            """`looking` [S, B] marks the seats that are shown an observation now."""
            nonlocal turns
            for seat, spec in specs.items():
                shown = view.obs(spec)[seat], arena.steps[seat] > 0, view.reward[seat]
                found[seat].append(Sights(*(array[looking[seat]] for array in shown)))
                turns += int(looking[seat].sum())

        arena.on_moves = lambda: record(view.turn)
        arena.on_endings = lambda _: record(np.broadcast_to(view.over, view.turn.shape))
        for _ in ticks:
            if turns >= SAMPLED_TURNS * len(specs):
                break
    return {s: Sights(*map(np.concatenate, zip(*own, strict=True))) for s, own in found.items()}


def _scale(values: Doubles, ranges: int) -> tuple[float, float, int]:
    """Return the lowest level, the step between levels and their number."""
    seen = np.unique(values.round(5))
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
