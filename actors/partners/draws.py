"""Random numbers for compiled partners: from a record's own stream, or by hashing a key."""

import math

import numpy as np

from sparring.envs.jit import Record, compiled, uniform
from sparring.protocols.arrays import Doubles


@compiled
def mix(key: np.uint64, number: int) -> np.uint64:
    """Return the `number`-th output of SplitMix64 (Steele et al., 2014), seeded with `key`."""
    bits = np.uint64(key) + np.uint64(number + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@compiled
def hashed_uniform(key: np.uint64, number: int) -> float:
    """Return an entry in (0, 1) of the endless random table that `key` names."""
    return (float(mix(key, number) >> np.uint64(12)) + 0.5) / 2.0**52


@compiled
def hashed_normal(key: np.uint64, number: int) -> float:
    radius = math.sqrt(-2 * math.log(hashed_uniform(key, 2 * number)))
    return radius * math.cos(2 * math.pi * hashed_uniform(key, 2 * number + 1))


@compiled
def normal(state: Record) -> float:
    return math.sqrt(-2 * math.log(1 - uniform(state))) * math.cos(2 * math.pi * uniform(state))


@compiled
def gumbel(state: Record) -> float:
    """Return noise after which the highest score is a sample of the scores' softmax."""
    return -math.log(1e-300 - math.log(1 - uniform(state)))


@compiled
def log_uniform(state: Record, low: float, high: float) -> float:
    return float(low * (high / low) ** uniform(state))


@compiled
def pick(state: Record, weights: Doubles) -> int:
    """Return an index into `weights`, drawn in proportion to them."""
    left = uniform(state) * weights.sum()
    for index in range(len(weights) - 1):
        left -= weights[index]
        if left < 0:
            return index
    return len(weights) - 1


@compiled
def normal_cdf(x: float) -> float:
    return 0.5 + 0.5 * math.erf(x / math.sqrt(2))
