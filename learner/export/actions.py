"""Chooses an action from the actor's outputs, and declares an output for each of its parts."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from sparring.actors.policy import ops
from sparring.actors.policy.constants import ILLEGAL
from sparring.actors.policy.policy import Policy
from sparring.envs.spaces.actions import (
    ActionLayout,
    ActionPart,
    ContinuousPart,
    DictPart,
    DiscretePart,
    MultiDiscretePart,
    OneOfPart,
)
from sparring.learner.export.ports import Keys, Ports, one_hot

MARGIN = 2.0**-24  # It keeps a uniform number away from 0 and 1, so that its Gumbel is finite.


def choose_action(
    ports: Ports, policy: Policy, outputs: Tensor, log_std: Tensor, space: spaces.Space[Any]
) -> Tensor:
    """Declare the noise, the mask and the action's outputs, given the actor's `outputs` [B, L + R].

    Return the chosen action as a network's input [B, L + R]: one-hots, then clipped reals.
    """
    spec = policy.spec.seat.action
    meaning = "zeros for the greedy action, or fresh standard normal numbers for a sampled one"
    noise = ports.input("noise", np.float32, [policy.action_size], meaning)
    log_probs, choices, features = [], [], []
    if spec.choices:
        log_probs = _log_probs(ports, policy, outputs[:, : spec.options])
        gumbels = ops.split(_to_gumbel(noise[:, : spec.options]), spec.choices)
        choices = [(x + y).argmax(1, keepdim=True) for x, y in zip(log_probs, gumbels, strict=True)]
        features = list(map(one_hot, choices, spec.choices))
    mean, std = outputs[:, spec.options :], log_std.exp()
    reals = mean + noise[:, spec.options :] * std
    if spec.reals:
        features.append(reals.clip(-1, 1))

    parts = list(flatten_parts(ActionLayout(space, "The action").root, ()))
    for keys, part in parts:
        _output_part(ports, keys, part, choices, reals)
    if spec.choices:
        meaning = "of each option, in the order of action_mask"
        ports.output("probabilities", torch.cat(log_probs, 1).exp(), meaning)
    if spec.reals:
        boxes = [
            [part.centre, part.radius] for _, part in parts if isinstance(part, ContinuousPart)
        ]
        centre, radius = torch.tensor(np.hstack(boxes), dtype=torch.float32).unbind()
        meaning = "of each real's Gaussian, in the game's units, before it is clipped to its bounds"
        ports.output("mean", mean * radius + centre, meaning)
        ports.output("spread", (std * radius).expand_as(mean), "its standard deviation")
    return torch.cat(features, 1)


def flatten_parts(part: ActionPart, keys: Keys) -> Iterator[tuple[Keys, ActionPart]]:
    """Yield each array of a nested action with its keys, in their order in a flat action."""
    if isinstance(part, OneOfPart):
        yield (*keys, "branch"), part.branch
    if isinstance(part, DictPart):
        for key, inner in part.parts.items():
            yield from flatten_parts(inner, (*keys, key))
    else:
        yield keys, part


def _log_probs(ports: Ports, policy: Policy, logits: Tensor) -> list[Tensor]:
    """Declare the mask, and return each choice's log-probabilities [B, its options]."""
    spec, log_probs = policy.spec.seat.action, []
    meaning = "true for each legal option, with the options of all choices end to end"
    masks = ops.split(ports.input("action_mask", bool, [spec.options], meaning), spec.choices)
    for size, part, legal in zip(spec.choices, ops.split(logits, spec.choices), masks, strict=True):
        if policy.settings.greedy_values:
            best = torch.where(legal, part, -math.inf).argmax(1, keepdim=True)
            part = (1 - one_hot(best, size)) * ILLEGAL
        log_probs.append(torch.where(legal, part, ILLEGAL).log_softmax(1))
    return log_probs


def _to_gumbel(normal: Tensor) -> Tensor:
    """Turn normal noise into Gumbel noise. Zeros stay equal, so the likeliest option then wins."""
    uniform = (normal / math.sqrt(2)).erf() * 0.5 + 0.5
    return -(-uniform.clip(MARGIN, 1 - MARGIN).log()).log()


def _output_part(
    ports: Ports, keys: Keys, part: ActionPart, choices: list[Tensor], reals: Tensor
) -> None:
    """Declare one array of the game's action, given all choices [B, 1] and reals [B, R]."""
    if isinstance(part, MultiDiscretePart):
        if not part.start.size:
            return
        shape = part.start.shape
        dtype = (part.actions if isinstance(part, DiscretePart) else part.start).dtype
        values = torch.cat(choices[part.place], 1) + torch.tensor(part.start.ravel().astype("i8"))
    else:
        assert isinstance(part, ContinuousPart)
        if not part.box.low.size:
            return
        shape, dtype = part.box.shape, part.box.low.dtype
        precision = torch.float32 if dtype == np.float32 else torch.float64
        radius, centre, low, high = (
            torch.tensor(np.asarray(x, np.float64), dtype=precision)
            for x in (part.radius, part.centre, part.low, part.high)
        )
        values = (reals[:, part.place].to(precision) * radius + centre).maximum(low).minimum(high)
        values = values.round() if part.whole else values
    meaning = "as the game takes it; it means nothing once the episode has ended"
    ports.output("action", values.reshape(-1, *shape), meaning, dtype, keys)
