"""Returns as shares of the way from a random mover's to a best response's. K opponents."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from learner.maths.intervals import TAIL, mean_and_error
from protocols.arrays import Doubles
from protocols.results import Interval

DRAWS = 4000


@dataclass(frozen=True)
class Mean:
    """A mean return, as well as it is known."""

    value: float
    stderr: float = 0.0  # NaN after a single trial
    freedom: int = 1

    @staticmethod
    def of(trials: Doubles) -> "Mean":
        value, stderr = mean_and_error(trials)
        return Mean(float(value), float(stderr), max(len(trials) - 1, 1))

    def exceeds(self, other: "Mean", errors: float = 2) -> bool:
        """By over so many standard errors."""
        noise = errors * np.hypot(self.stderr, other.stderr) + 1e-9 * abs(other.value)
        return bool(self.value - other.value > noise)

    def draws(self, rng: np.random.Generator) -> Doubles:
        """[1 + DRAWS] the value, then what it might have been, by Student's distribution."""
        noise = self.stderr * rng.standard_t(self.freedom, DRAWS)
        return np.append(self.value, self.value + noise)


def share(*, reward: Doubles, random: Doubles, best: Doubles) -> Doubles:
    return np.asarray((reward - random) / (best - random))


def interval(draws: Doubles) -> Interval:
    """From a value and its draws [1 + DRAWS]."""
    low, high = np.quantile(draws[1:], [TAIL, 1 - TAIL])
    return {"value": float(draws[0]), "low": float(low), "high": float(high)}


def over_opponents(statistic: Callable[[list[Doubles]], Doubles], shares: Doubles) -> Interval:
    """Of shares [K, 1 + DRAWS]. The opponents are fixed, so only the trials' noise counts."""
    if np.isnan(shares).any():  # Sorting would hide it.
        return interval(np.append(statistic(list(shares[:, :1])), np.nan))
    return interval(statistic(list(shares[..., None])))
