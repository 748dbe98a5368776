"""Turns logged observations, masks, actions and probabilities into a policy's rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from actors.policy.distribution import Distribution, one_hot
from envs.adapters.errors import Breach, one_line
from envs.adapters.spaces import MASK, SeatCodec
from learner.storage.data.table import LogTable
from protocols.arrays import Array, Bools, Doubles, Floats

ARRAY_SPACES = (spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary, spaces.Box)
FINITE = "but must be finite. Repair the row, or remove its episode."
ROUNDING = 1e-5  # by which a logged probability may exceed 1
DISAGREEMENT = 0.02  # that two columns may show about one probability


def is_ours(table: LogTable) -> bool:
    """Our own recordings hold observations and actions as the policy's rows."""
    return "format_version" in table


def observations(table: LogTable, name: str, codec: SeatCodec) -> Array:
    """[N, O]"""
    spec, space = codec.spec.observation, codec.observation_space
    misfit = _misfit("observations", codec, space)
    array = table.array(name, np.float32)
    if array is not None:
        table.require(np.isfinite(array), name, FINITE)
        if isinstance(space, spaces.Discrete) and array.shape[1:] in ((), (1,)):
            rows = one_hot(array.reshape(-1) - space.start, int(space.n))
            table.require(np.asarray(rows.any(1)), name, misfit)
            return rows
        has_layout = array.ndim <= 2 or array.shape[1:] == space.shape
        if has_layout and array[0].size == spec.size and (is_ours(table) or not spec.images):
            return array.reshape(len(table), -1).astype(spec.dtype, copy=False)

    def write(value: Any) -> Array:
        row: Array = np.zeros(spec.size, spec.dtype)
        if spec.images and isinstance(space, spaces.Box) and np.ndim(value) == 1:
            value = np.reshape(value, space.shape)  # Ray Data stores tensors flat.
        try:
            codec.write_observation(value, row)
        except Breach:
            raise ValueError from None
        return row

    rows = np.array(table.each(name, write, misfit))
    table.require(np.isfinite(spec.split(rows)[0]), name, FINITE)
    return rows


def masks(table: LogTable, codec: SeatCodec) -> Bools:
    """[N, L] from their own column, else from where the game itself puts them."""
    options = codec.spec.action.options
    misfit = f"which has no {MASK} of {options} flags. Give one flag for each option."

    def flags(value: Any) -> Bools:
        mask = value.get(MASK) if isinstance(value, Mapping) else value
        legal = np.ones(options) if mask is None else np.asarray(mask, float).reshape(options)
        return np.asarray(legal > 0)

    def has_mask(name: str) -> bool:
        first = table.take(np.zeros(1, np.int64)).values(name)[0] if name in table else None
        return isinstance(first, Mapping) and MASK in first

    source = MASK if MASK in table else next(filter(has_mask, ("obs", "infos")), None)
    if source is None or not options:
        return np.ones((len(table), options), bool)
    array = table.array(source, np.float32)
    if array is not None and array.shape[1:] == (options,):
        return np.asarray(array > 0)
    return np.array(table.each(source, flags, misfit))


def actions(table: LogTable, codec: SeatCodec, legal: Bools) -> Floats:
    """[N, A]. Reals may lie beyond their bounds, as they do before the game clips them."""
    spec, space = codec.spec.action, codec.action_space
    misfit = _misfit("actions", codec, space)
    array = table.array("actions")
    is_flat = is_ours(table) or isinstance(space, ARRAY_SPACES)
    if array is not None and is_flat and array[0].size == spec.size:
        rows = array.reshape(len(table), -1)
        if not (is_ours(table) or (spec.reals and _on_policy_scale(table))):
            origin = np.ravel(codec.decode(np.zeros(spec.size, np.float32)))
            rows = (rows - origin) / (_radii(codec) if spec.reals else 1)
    elif spec.reals and _on_policy_scale(table) and not is_flat:
        raise table.misfit(0, "actions", "with reals inside a nested space. Log them as played.")
    else:
        rows = np.array(table.each("actions", codec.encode, misfit))
    table.require(np.isfinite(rows), "actions", FINITE)

    chosen, counts = rows[:, : len(spec.choices)], np.array(spec.choices, np.int64)
    table.require((chosen >= 0) & (chosen < counts) & (chosen == chosen.round()), "actions", misfit)
    flags = chosen.astype(np.int64) + np.cumsum(counts) - counts
    allowed = np.take_along_axis(legal, flags, 1)
    table.require(allowed, "actions", f"which its {MASK} forbids. Repair one of the two.")
    return rows.astype(np.float32)


def behaviour_log_probs(table: LogTable, codec: SeatCodec, legal: Bools, action: Floats) -> Doubles:
    """[N] on the policy's scale, from the first column that has one; NaN where none does."""
    spec, result = codec.spec.action, np.full(len(table), np.nan)
    for name in ("action_logp", "action_prob"):
        if name not in table:
            continue
        missing, logged = table.missing(name), table.scalars(name)
        with np.errstate(divide="ignore", invalid="ignore"):
            log_prob = np.log(logged) if name == "action_prob" else logged
        table.require(missing | ~np.isnan(logged), name, FINITE)
        remedy = "Log the chance with which the behaviour policy took this action."
        table.require(missing | (log_prob > -np.inf), name, f"a probability of 0 or less. {remedy}")
        most = np.finfo(float).max if spec.reals else ROUNDING  # A density may exceed 1.
        table.require(missing | (log_prob <= most), name, f"a probability above 1. {remedy}")
        if not spec.reals:
            differs = np.abs(np.exp(log_prob) - np.exp(result)) > DISAGREEMENT
            table.require(~differs, name, "which action_logp contradicts. Drop the wrong column.")
        result = np.where(np.isnan(result), log_prob, result)
    unknown = np.flatnonzero(np.isnan(result))
    if len(unknown) and "action_dist_inputs" in (rest := table.take(unknown)):
        result[unknown] = _distribution(rest, codec, legal[unknown]).log_prob(action[unknown])
    if spec.reals and not _on_policy_scale(table):
        result += np.log(_radii(codec)).sum()  # A density changes with its units.
    return result


def _distribution(table: LogTable, codec: SeatCodec, legal: Bools) -> Distribution:
    """RLlib's order: logits, means, then the logs of the deviations."""
    spec, name = codec.spec.action, "action_dist_inputs"
    outputs = spec.options + spec.reals
    width = outputs + spec.reals
    inputs = table.array(name)
    if inputs is None or inputs.shape[1:] != (width,):
        misfit = f"but the actions of {codec.spec.name} need {width} numbers. Log action_logp."
        inputs = np.array(table.each(name, lambda v: np.asarray(v, float).reshape(width), misfit))
    table.require(inputs < np.inf, name, FINITE)
    return Distribution(spec, inputs[:, :outputs], inputs[:, outputs:], legal)


def _on_policy_scale(table: LogTable) -> bool:
    """Whether -1 and 1 stand for a real's bounds, as they do for us and for RLlib."""
    return is_ours(table) or "action_dist_inputs" in table


def _radii(codec: SeatCodec) -> Doubles:
    """What 1 on the policy's scale is in the game's units, for each real."""
    spec, space = codec.spec.action, codec.action_space
    low, high = np.zeros((2, spec.size), np.float32)
    high[len(spec.choices) :] = 1
    ends = [np.asarray(spaces.flatten(space, codec.decode(row)), float) for row in (low, high)]
    radii = ends[1] - ends[0]
    return np.asarray(np.where(radii > 0, radii, 1))


def _misfit(what: str, codec: SeatCodec, space: spaces.Space[Any]) -> str:
    return (
        f"which does not fit {one_line(space)}, the space of {codec.spec.name}'s {what}. "
        "Use data of the policy's own game and seat."
    )
