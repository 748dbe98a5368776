"""The numbers and the names of arrays on which the plain and the compiled networks must agree."""

import math

# The logit of an illegal option. It is finite, so that an all-zero mask has finite gradients.
ILLEGAL = -1e9
HALF_LOG_TAU = 0.5 * math.log(math.tau)  # the constant in a Gaussian's log-density
NORMALISED_LIMIT = 10.0  # Normalised observations and rewards are clipped to plus or minus this.

# These arrays travel with the weights, but the optimiser does not change them.
STATISTICS = (
    "epsilon",
    "obs_mean",
    "obs_scale",
    "world_mean",  # of the global state
    "world_scale",
    "reward_scale",
    "reward_moments",  # the mean and the standard deviation of a step's reward
)
TORSO = "torso."  # the prefix of the names of the torso's parameters
BUFFERS = "buffers."  # the prefix of the names of its buffers


def is_untrained(name: str) -> bool:
    """Whether the array with this name is a statistic or a buffer, which gets no gradient."""
    return name in STATISTICS or name.startswith(BUFFERS)
