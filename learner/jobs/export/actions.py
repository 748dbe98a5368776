"""From the actor's outputs to an output for each part of the game's own action."""

import math
from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from actors.policy.distribution import ILLEGAL
from actors.policy.policy import Policy
from envs.adapters.actions import ActionLayout, Choice, Choices, Named, OneOf, Part, Reals
from learner.jobs.export.graph import Constants, Graph, Keys, Tensor, concat, one_hot, where

EDGE = 2.0**-24  # keeps a uniform number off 0 and 1, and so its Gumbel finite


class Chosen(NamedTuple):
    choices: list[Tensor]  # each [B, 1]
    reals: Tensor | None  # [B, reals]


def act(policy: Policy, params: Constants, outputs: Tensor, space: spaces.Space[Any]) -> Tensor:
    """Adds the mask, the noise and the actions to the graph. Returns the action's features."""
    graph, spec = params.graph, policy.spec.seat.action
    parts = list(_parts(ActionLayout(space, "The action").root, ()))
    meaning = "zeros for the greedy action, or fresh standard normal numbers for a sampled one"
    noise = graph.input("noise", np.float32, [policy.action_size], meaning)

    log_probs = _log_probs(policy, outputs) if spec.choices else []
    bounds = pairwise(accumulate(spec.choices, initial=0))
    choices = [
        (own + _gumbel(noise[:, start:stop])).argmax()
        for own, (start, stop) in zip(log_probs, bounds, strict=True)
    ]
    features, reals = list(map(one_hot, choices, spec.choices)), None
    if spec.reals:
        mean, spread = outputs[:, spec.options :], np.exp(params.arrays["log_std"])
        reals = mean + noise[:, spec.options :] * spread
        features.append(reals.clip(-1, 1))

    for keys, part in parts:
        _decode(graph, keys, part, Chosen(choices, reals))
    if spec.choices:
        meaning = "of each option, in the order of action_mask"
        graph.output("probabilities", concat(log_probs).exp(), [spec.options], meaning)
    if spec.reals:
        boxes = [part for _, part in parts if isinstance(part, Reals)]
        centre, radius = np.hstack([[box.centre, box.radius] for box in boxes])
        meaning = "of each real's Gaussian, in the game's units, before it is clipped to its bounds"
        graph.output("mean", mean * radius + centre, [spec.reals], meaning)
        graph.output("spread", mean * 0 + spread * radius, [spec.reals], "its standard deviation")
    return concat(features)


def _log_probs(policy: Policy, outputs: Tensor) -> list[Tensor]:
    """[B, options] for each choice."""
    spec, found = policy.spec.seat.action, []
    meaning = "true for each legal option, with the options of all choices end to end"
    legal = outputs.graph.input("action_mask", bool, [spec.options], meaning)
    for start, stop in pairwise(accumulate(spec.choices, initial=0)):
        logits, allowed = outputs[:, start:stop], legal[:, start:stop]
        if policy.settings.greedy_values:
            best = where(allowed, logits, -np.inf).argmax()
            logits = where(best.equals(np.arange(stop - start)), 0, ILLEGAL)
        found.append(where(allowed, logits, ILLEGAL).log_softmax(-1))
    return found


def _gumbel(normal: Tensor) -> Tensor:
    """Zeros stay equal, so they leave the likeliest option in front."""
    uniform = (normal / math.sqrt(2)).op("Erf") * 0.5 + 0.5
    return -(-uniform.clip(EDGE, 1 - EDGE).log()).log()


def _parts(part: Part, keys: Keys) -> Iterator[tuple[Keys, Part]]:
    """The arrays of a nested action, in their order in a row."""
    if isinstance(part, OneOf):
        yield (*keys, "branch"), part.branch
    if isinstance(part, Named):
        for key, inner in part.parts.items():
            yield from _parts(inner, (*keys, key))
    else:
        yield keys, part


def _decode(graph: Graph, keys: Keys, part: Part, chosen: Chosen) -> None:
    if isinstance(part, Choices):
        shape, dtype = (
            part.start.shape,
            (part.actions if isinstance(part, Choice) else part.start).dtype,
        )
        if not part.start.size:
            return
        values = concat(chosen.choices[part.place]) + part.start.ravel()
    else:
        assert isinstance(part, Reals)
        shape, dtype = part.box.shape, part.box.low.dtype
        if chosen.reals is None or not part.box.low.size:
            return
        reals = chosen.reals[:, part.place].astype(dtype if dtype == np.float32 else np.float64)
        values = (reals * part.radius + part.centre).clip(part.low, part.high)
        values = values.op("Round") if part.whole else values
    meaning = "as the game takes it; it means nothing once the episode has ended"
    graph.output("action", values.unflatten(*shape).astype(dtype), shape, meaning, keys)
