"""A short cut from an encoder's scores for each option to that option's logit.

An MLP would have to learn what a score means for each option in turn. Here one weight serves them
all, so "do what paid before" is learned once, and holds for options that training seldom needed.
"""

from collections.abc import Sequence

import numpy as np

from sparring.actors.policy import ops
from sparring.actors.policy.ensembles import ActorNetwork
from sparring.actors.policy.ops import Params, Values
from sparring.protocols.arrays import Floats, Seeds

WEIGHT_GAIN = 2.0  # The weights learn so much faster than the logits.


class ScoredOptions(ActorNetwork):
    """The inputs end with K scores for each of the O options, and `network` with K weights."""

    def __init__(self, network: ActorNetwork, options: int, weights: Sequence[float]) -> None:
        self.network, self.options, self.strategy_size = network, options, network.strategy_size
        self.first_weights = np.array(weights, np.float32)

    def initial(self, rng: np.random.Generator) -> dict[str, Floats]:
        return self.network.initial(rng)

    def sample_strategies(self, rng: np.random.Generator, seeds: Seeds) -> Floats:
        return self.network.sample_strategies(rng, seeds)

    def __call__(self, params: Params, x: Values, strategy: Values) -> Values:
        outputs, count = self.network(params, x, strategy), len(self.first_weights)
        reals = outputs.shape[1] - self.options - count
        logits, means, weights = ops.split(outputs, (self.options, reals, count))
        weights = WEIGHT_GAIN * weights + ops.like(outputs, self.first_weights)
        scores = x[:, -count * self.options :].reshape(-1, count, self.options)
        return ops.concat([logits + (scores * weights.reshape(-1, count, 1)).sum(1), means])
