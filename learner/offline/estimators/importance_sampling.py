"""Importance-sampling estimators as running sums (Precup et al., 2000; Jiang and Li, 2016).

π is the evaluated policy, and β the behaviour policy that was logged.
With w_t the product of π/β over the history up to and including step t, and w the weight at an
episode's end, an episode with return G counts as

    is    w·G                           wis    the same over the mean w
    pdis  Σ w_t·r_t                     wpdis  the same, each over the mean w_t
    dr    V_0 + Σ w_t·(r_t + V_{t+1} − Q_t)

Means are over the episodes that have the same index in their histories. In wpdis, an episode that
has ended keeps its last weight.

Trials are hashed into groups, and all sums are kept by group, so that a bootstrap can resample the
groups without reading the data again. Axes: N steps, G groups, R resamples, E episodes in a
history, T steps in an episode.
"""

import numpy as np
from scipy.special import logsumexp

from sparring.learner.offline.datasets.steps import hash_keys, positions_in_sequence
from sparring.protocols.arrays import Array, Bools, Doubles, Ints, Seeds

GROUPS = 256
LOG_WEIGHT_LIMIT = 300.0  # Only wrong probabilities come near: the weights have a mean of 1.
LOG_ZERO = -1e300  # Finite, so that it can be subtracted from itself.
MAX_CELLS_AT_ONCE = 2**20


def trial_groups(trial_keys: Seeds) -> Ints:
    """Return the group [N] of each trial key."""
    return (hash_keys(trial_keys) % GROUPS).astype(np.int64)


def running_sums(values: Array, first: Bools) -> Doubles:
    """Return the cumulative sums [N] of `values`, starting anew wherever `first` is true."""
    total = np.cumsum(values, dtype=np.float64)
    before = np.concatenate([[0], total[:-1]])
    return np.asarray(total - before[np.arange(len(values)) - positions_in_sequence(first)])


def log_weights(log_ratio: Doubles, first: Bools) -> Doubles:
    """Return log w_t [N]. After a step that π never takes, it is -inf until the history ends."""
    impossible = np.isneginf(log_ratio)
    sums = running_sums(np.where(impossible, 0, log_ratio), first)
    return np.where(running_sums(impossible, first) > 0, -np.inf, sums)


class WeightedSums:
    """Σ w and Σ w·x for each step, episode and group.

    The sums are stored relative to the largest w at that step and episode, so they never overflow.
    """

    def __init__(self, history_size: int) -> None:
        self.log_scale = np.full((1, history_size), LOG_ZERO)  # [T, E]
        self.sums = np.zeros((1, history_size, 2, GROUPS))  # [T, E, 2, G]

    def add(self, t: Ints, episode: Ints, group: Ints, log_weight: Doubles, x: Doubles) -> None:
        """Add N values `x` with their weights, at the given steps, episodes and groups."""
        self._grow(int(t.max()) + 1)
        cell, before = t * self.log_scale.shape[1] + episode, self.log_scale.copy()
        np.maximum.at(self.log_scale.reshape(-1), cell, log_weight)
        raised = self.log_scale > before
        self.sums[raised] *= np.exp(before - self.log_scale)[raised, None, None]
        weight, index = np.exp(log_weight - self.log_scale.take(cell)), cell * 2 * GROUPS + group
        np.add.at(self.sums.reshape(-1), index, weight)
        np.add.at(self.sums.reshape(-1), index + GROUPS, weight * x)

    def _grow(self, length: int) -> None:
        """Make room for episodes of `length` steps."""
        if (extra := length - len(self.sums)) > 0:
            self.log_scale = np.pad(self.log_scale, [(0, extra), (0, 0)], constant_values=LOG_ZERO)
            self.sums = np.pad(self.sums, [(0, extra), (0, 0), (0, 0), (0, 0)])

    def resample(self, counts: Doubles) -> tuple[Doubles, Doubles]:
        """Return log Σ w and the weighted mean of x, both [T, E, R], for `counts` [R, G].

        Where there is no weight, the mean is 0.
        """
        sums = (self.sums.reshape(-1, GROUPS) @ counts.T).reshape(*self.sums.shape[:3], -1)
        weight, total = sums[:, :, 0], sums[:, :, 1]
        has_weight = weight > 0
        log_weight = np.log(weight, out=np.full_like(weight, LOG_ZERO), where=has_weight)
        mean = np.divide(total, weight, out=np.zeros_like(total), where=has_weight)
        return log_weight + self.log_scale[..., None] * has_weight, mean


class ImportanceSums:
    """The sums from which is, pdis, wis, wpdis and dr follow."""

    def __init__(self, history_size: int) -> None:
        self.episodes = np.zeros((history_size, GROUPS))  # [E, G] counts
        self.totals = {name: np.zeros(GROUPS) for name in ("is", "pdis", "dr")}
        self.rewards = WeightedSums(history_size)  # each step's reward, with w_t
        self.endings = WeightedSums(history_size)  # each episode's w, at its last step
        self.returns = WeightedSums(history_size)  # each episode's return with w, all at t = 0
        self._log_sums = np.full(2, LOG_ZERO)  # log Σ w and log Σ w², over whole histories
        self.clipped = False

    def add(
        self,
        *,
        group: Ints,
        episode: Ints,
        t: Ints,
        log_ratio: Doubles,
        reward: Doubles,
        value: Doubles | None = None,
        action_value: Doubles | None = None,
    ) -> None:
        """Add N steps that form whole histories.

        `episode` is a step's episode within its history, and `t` its index in that episode. dr
        needs `value` and `action_value`: V and Q of the rewards up to the history's end.
        """
        first, ends = (t == 0) & (episode == 0), np.flatnonzero(np.roll(t == 0, -1))
        log_weight = log_weights(log_ratio, first)
        self.clipped |= bool(log_weight.max() > LOG_WEIGHT_LIMIT)
        weight = np.exp(np.minimum(log_weight, LOG_WEIGHT_LIMIT))
        returns = np.add.reduceat(reward, np.flatnonzero(t == 0))

        self.totals["is"] += np.bincount(group[ends], weight[ends] * returns, GROUPS)
        self.totals["pdis"] += np.bincount(group, weight * reward, GROUPS)
        if value is not None and action_value is not None:
            error = bellman_error(first, reward=reward, value=value, action_value=action_value)
            self.totals["dr"] += np.bincount(group, first * value + weight * error, GROUPS)

        self.rewards.add(t, episode, group, log_weight, reward)
        ended = episode[ends], group[ends], log_weight[ends], returns
        self.endings.add(t[ends], *ended)
        self.returns.add(np.zeros_like(ends), *ended)
        np.add.at(self.episodes, ended[:2], 1.0)
        history_log_weight = log_weight[np.roll(first, -1)]
        self._log_sums = np.logaddexp(
            self._log_sums, [_log_sum(history_log_weight), _log_sum(2 * history_log_weight)]
        )

    @property
    def effective_sample_size(self) -> float:
        """Kish's effective sample size (Σ w)² / Σ w², in histories."""
        return float(np.exp(2 * self._log_sums[0] - self._log_sums[1]))

    @property
    def mean_weight(self) -> float:
        """The mean weight of a whole history, whose expectation is 1."""
        return float(np.exp(min(self._log_sums[0], LOG_WEIGHT_LIMIT)) / self.episodes[0].sum())

    def estimates(self, counts: Doubles) -> dict[str, Doubles]:
        """Return each estimator's mean return of an episode [R], for group `counts` [R, G]."""
        episodes = self.episodes @ counts.T  # [E, R]
        total = np.maximum(episodes.sum(0), 1)
        blocks = np.array_split(
            counts, 1 + len(counts) * self.rewards.log_scale.size // MAX_CELLS_AT_ONCE
        )
        by_episode = {
            "wis": self.returns.resample(counts)[1][0],
            "wpdis": np.hstack([self._wpdis(block) for block in blocks if len(block)]),
        }
        sums = {name: counts @ sums for name, sums in self.totals.items()}
        sums |= {name: (episodes * values).sum(0) for name, values in by_episode.items()}
        return {name: values / total for name, values in sums.items()}

    def _wpdis(self, counts: Doubles) -> Doubles:
        """Return wpdis for each episode of a history, as [E, R]."""
        log_running, mean_reward = self.rewards.resample(counts)
        log_ended = np.logaddexp.accumulate(self.endings.resample(counts)[0], axis=0)
        # Episodes that have ended add their last weight to the denominator, with a reward of 0.
        mean_reward[1:] *= np.exp(-np.logaddexp(0, log_ended[:-1] - log_running[1:]))
        return np.asarray(mean_reward.sum(0))


def bellman_error(
    first: Bools, *, reward: Doubles, value: Doubles, action_value: Doubles
) -> Doubles:
    """Return r_t + V_{t+1} − Q_t as [N]. V is 0 after a history's last step."""
    return np.asarray(reward + np.roll(value * ~first, -1) - action_value)


def _log_sum(logs: Doubles) -> float:
    """Return log Σ exp(logs), or LOG_ZERO in place of -inf."""
    return float(logsumexp(logs)) if logs.max() > -np.inf else LOG_ZERO
