"""ε-greedy play, as logits: a policy that ranks actions by value then serves wherever any does."""

import math

import numpy as np

from actors.policy.distribution import ILLEGAL
from actors.policy.fused.choices import sizes
from actors.policy.kernels import exact
from protocols.arrays import Bools, Floats, Ints
from protocols.specs import ActionSpec


def epsilon_greedy(spec: ActionSpec, advantages: Floats, legal: Bools, epsilon: Floats) -> Floats:
    """[N, L] In each choice: the best legal option, or with chance ε [N] any legal one."""
    logits = np.empty(legal.shape, np.float32)
    _logits(advantages, legal, sizes(spec.choices), epsilon, logits)
    return logits


@exact
def _logits(advantages: Floats, legal: Bools, choices: Ints, epsilon: Floats, out: Floats) -> None:
    for n in range(len(legal)):
        start = 0
        for count in choices:
            best, options = start, 0
            for i in range(start, start + count):
                if legal[n, i] and (not options or advantages[n, i] > advantages[n, best]):
                    best = i
                options += legal[n, i]
            chance = epsilon[n] / max(options, 1)
            others = math.log(chance) if chance else ILLEGAL
            for i in range(start, start + count):
                out[n, i] = math.log(1 - epsilon[n] + chance) if i == best else others
            start += count
