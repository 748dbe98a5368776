"""Importance sampling as running sums (Precup et al., 2000; Jiang and Li, 2016).

With w_t the product of π/β over the history up to and including step t, and w the weight at an
episode's end, an episode with return G counts as

    is    w·G                           wis    the same over the mean w
    pdis  Σ w_t·r_t                     wpdis  the same, each over the mean w_t
    dr    V_0 + Σ w_t·(r_t + V_{t+1} − Q_t)

Means are over the episodes that have the same place in their histories. In wpdis, one that has
ended keeps its last weight. Axes: G groups, R resamples, E places in a history, T steps.
"""

import numpy as np

from learner.storage.data.steps import positions, scrambled
from protocols.arrays import Array, Bools, Doubles, Ints, Seeds

GROUPS = 256
LOG_WEIGHT_LIMIT = 300.0  # Only wrong probabilities come near: the weights have a mean of 1.
LOG_ZERO = -1e300  # Finite, so that it can be subtracted from itself.
BLOCK_CELLS = 2**20


def groups_of(trial_keys: Seeds) -> Ints:
    """Sums are kept for groups of trials, so that a bootstrap needs no second reading."""
    return (scrambled(trial_keys) % GROUPS).astype(np.int64)


def running_sums(values: Array, first: Bools) -> Doubles:
    """[N] the sum up to and including each value, which starts anew wherever `first`."""
    total = np.cumsum(values, dtype=np.float64)
    before = np.concatenate([[0], total[:-1]])
    return np.asarray(total - before[np.arange(len(values)) - positions(first)])


def log_weights(log_ratio: Doubles, first: Bools) -> Doubles:
    """[N] log w_t. Once a step is impossible for the policy, the rest of its history is too."""
    impossible = np.isneginf(log_ratio)
    sums = running_sums(np.where(impossible, 0, log_ratio), first)
    return np.where(running_sums(impossible, first) > 0, -np.inf, sums)


class WeightedSums:
    """Σ w and Σ w·x by group and cell, relative to the cell's largest w so as never to overflow."""

    def __init__(self, places: int) -> None:
        self.log_scale = np.full((1, places), LOG_ZERO)  # [T, E]
        self.sums = np.zeros((1, places, 2, GROUPS))  # [T, E, 2, G]

    def add(self, t: Ints, place: Ints, group: Ints, log_weight: Doubles, x: Doubles) -> None:
        self.reserve(int(t.max()) + 1)
        cell, before = t * self.log_scale.shape[1] + place, self.log_scale.copy()
        np.maximum.at(self.log_scale.reshape(-1), cell, log_weight)
        raised = self.log_scale > before
        self.sums[raised] *= np.exp(before - self.log_scale)[raised, None, None]
        weight, index = np.exp(log_weight - self.log_scale.take(cell)), cell * 2 * GROUPS + group
        np.add.at(self.sums.reshape(-1), index, weight)
        np.add.at(self.sums.reshape(-1), index + GROUPS, weight * x)

    def reserve(self, length: int) -> None:
        if (more := length - len(self.sums)) > 0:
            self.log_scale = np.pad(self.log_scale, [(0, more), (0, 0)], constant_values=LOG_ZERO)
            self.sums = np.pad(self.sums, [(0, more), (0, 0), (0, 0), (0, 0)])

    def resampled(self, counts: Doubles) -> tuple[Doubles, Doubles]:
        """log Σ w, and the weighted mean of x, both [T, E, R]. With no weight the mean is 0."""
        sums = (self.sums.reshape(-1, GROUPS) @ counts.T).reshape(*self.sums.shape[:3], -1)
        weight, total = sums[:, :, 0], sums[:, :, 1]
        some = weight > 0
        log_weight = np.log(weight, out=np.full_like(weight, LOG_ZERO), where=some)
        mean = np.divide(total, weight, out=np.zeros_like(total), where=some)
        return log_weight + self.log_scale[..., None] * some, mean


class ImportanceSums:
    def __init__(self, places: int) -> None:
        self.episodes = np.zeros((places, GROUPS))  # [E, G]
        self.totals = {name: np.zeros(GROUPS) for name in ("is", "pdis", "dr")}
        self.rewards = WeightedSums(places)  # at each step
        self.endings = WeightedSums(places)  # the same, of episodes' last steps alone
        self.returns = WeightedSums(places)  # at t = 0
        self._log_sums = np.full(2, LOG_ZERO)  # Σ w and Σ w² of whole histories
        self.clipped = False

    def add(
        self,
        *,
        group: Ints,
        place: Ints,
        t: Ints,
        log_ratio: Doubles,
        reward: Doubles,
        value: Doubles | None = None,
        action_value: Doubles | None = None,
    ) -> None:
        """N steps of whole histories. V and Q count the rewards up to the history's end."""
        first, ends = (t == 0) & (place == 0), np.flatnonzero(np.roll(t == 0, -1))
        log_weight = log_weights(log_ratio, first)
        self.clipped |= bool(log_weight.max() > LOG_WEIGHT_LIMIT)
        weight = np.exp(np.minimum(log_weight, LOG_WEIGHT_LIMIT))
        returns = np.add.reduceat(reward, np.flatnonzero(t == 0))

        self.totals["is"] += np.bincount(group[ends], weight[ends] * returns, GROUPS)
        self.totals["pdis"] += np.bincount(group, weight * reward, GROUPS)
        if value is not None and action_value is not None:
            error = bellman_error(first, reward=reward, value=value, action_value=action_value)
            self.totals["dr"] += np.bincount(group, first * value + weight * error, GROUPS)

        self.rewards.add(t, place, group, log_weight, reward)
        ended = place[ends], group[ends], log_weight[ends], returns
        self.endings.add(t[ends], *ended)
        self.returns.add(np.zeros_like(ends), *ended)
        np.add.at(self.episodes, ended[:2], 1.0)
        whole = log_weight[np.roll(first, -1)]
        self._log_sums = np.logaddexp(self._log_sums, [_log_sum(whole), _log_sum(2 * whole)])

    @property
    def effective_sample_size(self) -> float:
        """Kish's (Σ w)² / Σ w², in histories."""
        return float(np.exp(2 * self._log_sums[0] - self._log_sums[1]))

    @property
    def mean_weight(self) -> float:
        """Of whole histories. Its expectation is 1."""
        return float(np.exp(min(self._log_sums[0], LOG_WEIGHT_LIMIT)) / self.episodes[0].sum())

    def estimates(self, counts: Doubles) -> dict[str, Doubles]:
        """[R] the mean return of an episode, if each group counts as often as in [R, G]."""
        episodes = self.episodes @ counts.T  # [E, R]
        total = np.maximum(episodes.sum(0), 1)
        blocks = np.array_split(
            counts, 1 + len(counts) * self.rewards.log_scale.size // BLOCK_CELLS
        )
        by_place = {
            "wis": self.returns.resampled(counts)[1][0],
            "wpdis": np.hstack([self._wpdis(block) for block in blocks if len(block)]),
        }
        sums = {name: counts @ sums for name, sums in self.totals.items()}
        sums |= {name: (episodes * values).sum(0) for name, values in by_place.items()}
        return {name: values / total for name, values in sums.items()}

    def _wpdis(self, counts: Doubles) -> Doubles:
        """[E, R]"""
        log_running, mean_reward = self.rewards.resampled(counts)
        log_ended = np.logaddexp.accumulate(self.endings.resampled(counts)[0], axis=0)
        mean_reward[1:] *= np.exp(-np.logaddexp(0, log_ended[:-1] - log_running[1:]))
        return np.asarray(mean_reward.sum(0))


def bellman_error(
    first: Bools, *, reward: Doubles, value: Doubles, action_value: Doubles
) -> Doubles:
    """[N] r_t + V_{t+1} − Q_t, where nothing follows a history's last step."""
    return np.asarray(reward + np.roll(value * ~first, -1) - action_value)


def _log_sum(logs: Doubles) -> float:
    top = float(logs.max())
    return top + float(np.log(np.exp(logs - top).sum())) if top > -np.inf else LOG_ZERO
