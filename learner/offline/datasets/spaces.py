"""Converts logged observations, masks, actions and probabilities to the flat rows of a policy.

A policy plays each continuous action, or real, on a scale where -1 and 1 are its bounds.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from sparring.actors.policy.distribution import Distribution, one_hot
from sparring.envs.errors import ApiBreach, one_line
from sparring.envs.spaces.codec import SeatCodec
from sparring.envs.spaces.masks import MASK_KEY
from sparring.learner.offline.datasets.table import LogTable
from sparring.protocols.arrays import Array, Bools, Doubles, Floats

ARRAY_SPACES = (spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary, spaces.Box)
MUST_BE_FINITE = "but must be finite. Repair the row, or remove its episode."
LOG_PROB_TOLERANCE = 1e-5  # Rounding may put a logged probability this far above 1.
MAX_DISAGREEMENT = 0.02  # between action_logp and action_prob, as a probability


def is_recording(table: LogTable) -> bool:
    """Return whether `sparring record` wrote the table, which then holds flat rows already."""
    return "format_version" in table


def observations(table: LogTable, name: str, codec: SeatCodec) -> Array:
    """Return column `name` as observations [N, O]. Plain arrays are converted all at once."""
    spec, space = codec.spec.observation, codec.observation_space
    misfit = _misfit_text("observations", codec, space)
    array = table.array(name, np.float32)
    if array is not None:
        table.require(np.isfinite(array), name, MUST_BE_FINITE)
        if isinstance(space, spaces.Discrete) and array.shape[1:] in ((), (1,)):
            rows = one_hot(array.reshape(-1) - space.start, int(space.n))
            table.require(np.asarray(rows.any(1)), name, misfit)
            return rows
        has_layout = array.ndim <= 2 or array.shape[1:] == space.shape
        if has_layout and array[0].size == spec.size and (is_recording(table) or not spec.images):
            return array.reshape(len(table), -1).astype(spec.dtype, copy=False)

    def write(value: Any) -> Array:
        row: Array = np.zeros(spec.size, spec.dtype)
        if spec.images and isinstance(space, spaces.Box) and np.ndim(value) == 1:
            value = np.reshape(value, space.shape)  # Ray Data stores tensors flat.
        try:
            codec.write_observation(value, row)
        except ApiBreach:
            raise ValueError from None
        return row

    rows = np.array(table.convert_each(name, write, misfit))
    table.require(np.isfinite(spec.split(rows)[0]), name, MUST_BE_FINITE)
    return rows


def masks(table: LogTable, codec: SeatCodec) -> Bools:
    """Return the action masks [N, L]: from their own column, else from inside obs or infos."""
    options = codec.spec.action.options
    misfit = f"which has no {MASK_KEY} of {options} flags. Give one flag for each option."

    def flags(value: Any) -> Bools:
        mask = value.get(MASK_KEY) if isinstance(value, Mapping) else value
        legal = np.ones(options) if mask is None else np.asarray(mask, float).reshape(options)
        return np.asarray(legal > 0)

    def has_mask(name: str) -> bool:
        first = table.take(np.zeros(1, np.int64)).values(name)[0] if name in table else None
        return isinstance(first, Mapping) and MASK_KEY in first

    source = MASK_KEY if MASK_KEY in table else next(filter(has_mask, ("obs", "infos")), None)
    if source is None or not options:
        return np.ones((len(table), options), bool)
    array = table.array(source, np.float32)
    if array is not None and array.shape[1:] == (options,):
        return np.asarray(array > 0)
    return np.array(table.convert_each(source, flags, misfit))


def actions(table: LogTable, codec: SeatCodec, legal: Bools) -> Floats:
    """Return the actions [N, A]. Reals may exceed their bounds, as before the game clips them."""
    spec, space = codec.spec.action, codec.action_space
    misfit = _misfit_text("actions", codec, space)
    array = table.array("actions")
    is_flat = is_recording(table) or isinstance(space, ARRAY_SPACES)
    if array is not None and is_flat and array[0].size == spec.size:
        rows = array.reshape(len(table), -1)
        if not (is_recording(table) or (spec.reals and _on_policy_scale(table))):
            origin = np.ravel(codec.decode(np.zeros(spec.size, np.float32)))
            rows = (rows - origin) / (_half_ranges(codec) if spec.reals else 1)
    elif spec.reals and _on_policy_scale(table) and not is_flat:
        raise table.bad_value(0, "actions", "with reals inside a nested space. Log them as played.")
    else:
        rows = np.array(table.convert_each("actions", codec.encode, misfit))
    table.require(np.isfinite(rows), "actions", MUST_BE_FINITE)

    chosen, counts = rows[:, : len(spec.choices)], np.array(spec.choices, np.int64)
    table.require((chosen >= 0) & (chosen < counts) & (chosen == chosen.round()), "actions", misfit)
    flags = chosen.astype(np.int64) + np.cumsum(counts) - counts
    allowed = np.take_along_axis(legal, flags, 1)
    table.require(allowed, "actions", f"which its {MASK_KEY} forbids. Repair one of the two.")
    return rows.astype(np.float32)


def behaviour_log_probs(table: LogTable, codec: SeatCodec, legal: Bools, action: Floats) -> Doubles:
    """Return the logged actions' log-probabilities [N] on the policy's scale, or NaN if unknown."""
    spec, result = codec.spec.action, np.full(len(table), np.nan)
    for name in ("action_logp", "action_prob"):
        if name not in table:
            continue
        missing, logged = table.missing(name), table.scalars(name)
        with np.errstate(divide="ignore", invalid="ignore"):
            log_prob = np.log(logged) if name == "action_prob" else logged
        table.require(missing | ~np.isnan(logged), name, MUST_BE_FINITE)
        remedy = "Log the chance with which the behaviour policy took this action."
        table.require(missing | (log_prob > -np.inf), name, f"a probability of 0 or less. {remedy}")
        limit = np.finfo(float).max if spec.reals else LOG_PROB_TOLERANCE  # A density may exceed 1.
        table.require(missing | (log_prob <= limit), name, f"a probability above 1. {remedy}")
        if not spec.reals:
            differs = np.abs(np.exp(log_prob) - np.exp(result)) > MAX_DISAGREEMENT
            table.require(~differs, name, "which action_logp contradicts. Drop the wrong column.")
        result = np.where(np.isnan(result), log_prob, result)
    unknown = np.flatnonzero(np.isnan(result))
    if len(unknown) and "action_dist_inputs" in (rest := table.take(unknown)):
        result[unknown] = _logged_distribution(rest, codec, legal[unknown]).log_prob(
            action[unknown]
        )
    if spec.reals and not _on_policy_scale(table):
        result += np.log(_half_ranges(codec)).sum()  # A density changes with its units.
    return result


def _logged_distribution(table: LogTable, codec: SeatCodec, legal: Bools) -> Distribution:
    """Read action_dist_inputs in RLlib's order: logits, means, then log standard deviations."""
    spec, name = codec.spec.action, "action_dist_inputs"
    outputs = spec.options + spec.reals
    width = outputs + spec.reals
    inputs = table.array(name)
    if inputs is None or inputs.shape[1:] != (width,):
        misfit = f"but the actions of {codec.spec.name} need {width} numbers. Log action_logp."
        inputs = np.array(
            table.convert_each(name, lambda v: np.asarray(v, float).reshape(width), misfit)
        )
    table.require(inputs < np.inf, name, MUST_BE_FINITE)
    return Distribution(spec, inputs[:, :outputs], inputs[:, outputs:], legal)


def _on_policy_scale(table: LogTable) -> bool:
    """Return whether -1 and 1 stand for a real's bounds, as in our recordings and RLlib's."""
    return is_recording(table) or "action_dist_inputs" in table


def _half_ranges(codec: SeatCodec) -> Doubles:
    """Return the size in the game's units of 1 on the policy's scale, for each real."""
    spec, space = codec.spec.action, codec.action_space
    low, high = np.zeros((2, spec.size), np.float32)
    high[len(spec.choices) :] = 1
    ends = [np.asarray(spaces.flatten(space, codec.decode(row)), float) for row in (low, high)]
    half_ranges = ends[1] - ends[0]
    return np.asarray(np.where(half_ranges > 0, half_ranges, 1))


def _misfit_text(what: str, codec: SeatCodec, space: spaces.Space[Any]) -> str:
    return (
        f"which does not fit {one_line(space)}, the space of {codec.spec.name}'s {what}. "
        "Use data of the policy's own game and seat."
    )
