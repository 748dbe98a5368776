"""Runs all estimators for one seat, on data that arrives in batches.

π is the evaluated policy, and β the behaviour policy that was logged. Axes: N steps, G groups of
trials, R bootstrap resamples.
"""

import numpy as np

from sparring.actors.policy.ops import Params
from sparring.actors.policy.policy import Policy
from sparring.learner.offline.datasets.steps import Steps
from sparring.learner.offline.estimators.fitted_q import FOLDS, BellmanSystem, QFit, RandomFeatures
from sparring.learner.offline.estimators.importance_sampling import (
    GROUPS,
    ImportanceSums,
    bellman_error,
    trial_groups,
)
from sparring.learner.offline.teacher_forcing import PolicyOutputs, episodes_in_history, run_policy
from sparring.protocols.arrays import Doubles
from sparring.protocols.errors import InputError
from sparring.protocols.settings.offline import EstimateOptions
from sparring.protocols.streams import Purpose, stream


class SeatEstimator:
    """Keeps running sums of one seat's logged steps, from which every estimate follows.

    Give every batch to `add`, and then call `estimates`. fqe and dr need a fitted Q, and so an
    earlier pass: give the same batches to `add_to_fit`, and call `solve_fit`.
    """

    def __init__(self, policy: Policy, params: Params, seat: str, options: EstimateOptions) -> None:
        if options.greedy and policy.spec.seat.action.reals and options.needs_probabilities:
            raise InputError(
                "No log holds the very reals that a greedy policy would play. "
                "Leave out --greedy, or use --estimators fqe."
            )
        self.policy, self.params, self.seat, self.options = policy, params, seat, options
        self.history_size = episodes_in_history(policy.spec)
        self.importance = ImportanceSums(self.history_size)

        # Statistics of the data, for the report and its warnings.
        self.has_probabilities = True
        self.steps = 0
        self.min_length, self.max_length = np.inf, 0
        self.min_return, self.max_return = np.inf, -np.inf
        self.loss_sum = 0.0  # of −log π, over the steps
        self.return_sum = 0.0  # over the episodes
        self.ratio_sums = np.zeros(2)  # of π/β and of (π/β)², over the steps

        self._bellman = BellmanSystem()
        self._features: RandomFeatures | None = None
        self._fit: QFit | None = None
        self._start_values = np.zeros(GROUPS)  # the sum of V at the starts of a group's histories
        self._influences = np.zeros(GROUPS)  # how the group's Bellman errors move the fqe estimate
        self._rng = stream(options.seed, Purpose.OFFLINE, 1)

    @property
    def episodes(self) -> int:
        return int(self.importance.episodes.sum())

    @property
    def groups(self) -> int:
        """The number of groups that hold any trial."""
        return int(self.importance.episodes.any(0).sum())

    def add_to_fit(self, steps: Steps) -> None:
        """Add whole histories to the data that Q is fitted on."""
        first, reward = steps.first, self._discounted_reward(steps)
        fold = trial_groups(steps.trial_key) % FOLDS
        for outputs in run_policy(self.policy, self.params, self.seat, steps, self._rng):
            taken, expected = self._q_features(steps, outputs)
            rows = outputs.rows
            self._bellman.add(
                first=first[rows],
                fold=fold[rows],
                reward=reward[rows],
                taken=taken,
                expected=expected,
            )

    def solve_fit(self) -> None:
        self._fit = self._bellman.solve()
        # Start the generator anew, so that the second pass samples what the first one did.
        self._rng = stream(self.options.seed, Purpose.OFFLINE, 1)

    def add(self, steps: Steps) -> None:
        """Add whole histories to the sums of every estimator."""
        group, reward = trial_groups(steps.trial_key), self._discounted_reward(steps)
        log_prob, is_greedy = np.zeros(len(steps)), np.ones(len(steps), bool)
        q_and_v = []
        for outputs in run_policy(self.policy, self.params, self.seat, steps, self._rng):
            action, distribution = steps.action[outputs.rows], outputs.distribution
            log_prob[outputs.rows] = distribution.log_prob(action)
            if fit := self._fit:
                weights = np.column_stack([fit.held_out, fit.whole, fit.influence])
                q_and_v.append([phi @ weights for phi in self._q_features(steps, outputs)])
            if self.options.greedy:
                likeliest = [part.argmax(1) for part in distribution.log_probs]
                is_greedy[outputs.rows] = np.equal(likeliest, action[:, : len(likeliest)].T).all(0)

        target_log_prob = np.where(is_greedy, 0, -np.inf) if self.options.greedy else log_prob
        log_ratio = np.where(steps.acted, target_log_prob - steps.behaviour_log_prob, 0)
        self.has_probabilities &= not np.isnan(log_ratio).any()
        log_ratio[np.isnan(log_ratio)] = 0
        value = action_value = None
        if q_and_v:
            # Both are [N, FOLDS + 2]: by each held-out fit, by the whole fit, and the influence.
            q, v = np.concatenate(q_and_v, axis=1)
            own_fold = np.arange(len(steps)), group % FOLDS
            value, action_value = v[own_fold], q[own_fold]
            error = bellman_error(
                steps.first, reward=reward, value=v[:, FOLDS], action_value=q[:, FOLDS]
            )
            self._start_values += np.bincount(group, steps.first * v[:, FOLDS], GROUPS)
            self._influences += np.bincount(group, q[:, FOLDS + 1] * error, GROUPS)
        self.importance.add(
            group=group,
            episode=steps.episode,
            t=steps.t,
            log_ratio=log_ratio,
            reward=reward,
            value=value,
            action_value=action_value,
        )
        self._add_statistics(steps, reward=reward, log_prob=log_prob, log_ratio=log_ratio)

    def estimates(self, counts: Doubles) -> dict[str, Doubles]:
        """Return each estimator's values [R], if the groups count as often as in `counts` [R, G].

        Row 0 must be the data as it is. A resample without any of this seat's episodes gives NaN.
        """
        # Q is not fitted again for each resample. Its first-order change is added instead.
        fqe_sum = counts @ self._start_values + (counts - counts[0]) @ self._influences
        episodes = counts @ self.importance.episodes.sum(0)
        values = self.importance.estimates(counts) | {"fqe": fqe_sum / np.maximum(episodes, 1)}
        return {name: np.where(episodes, values[name], np.nan) for name in self.options.estimators}

    def _add_statistics(
        self, steps: Steps, *, reward: Doubles, log_prob: Doubles, log_ratio: Doubles
    ) -> None:
        lengths = (steps.t + steps.acted)[steps.last]
        self.steps += int(lengths.sum())
        self.min_length = min(self.min_length, int(lengths.min()))
        self.max_length = max(self.max_length, int(lengths.max()))
        self.loss_sum -= float(log_prob[steps.acted].sum())
        returns = np.add.reduceat(reward, np.flatnonzero(steps.t == 0))
        self.return_sum += float(returns.sum())
        self.min_return = min(self.min_return, returns.min())
        self.max_return = max(self.max_return, returns.max())
        ratio = np.exp(np.minimum(log_ratio[steps.acted], 100))  # The limit keeps squares finite.
        self.ratio_sums += ratio.sum(), np.square(ratio).sum()

    def _discounted_reward(self, steps: Steps) -> Doubles:
        """Return the rewards [N] times discount^t, so that every return is a plain sum of them."""
        discount = self.options.discount
        return steps.reward if discount == 1 else np.asarray(steps.reward * discount**steps.t)

    def _q_features(self, steps: Steps, outputs: PolicyOutputs) -> tuple[Doubles, Doubles]:
        """Return Q's features of the logged actions, and their expectation under the policy."""
        if self._features is None:
            rng = stream(self.options.seed, Purpose.OFFLINE, 2)
            self._features = RandomFeatures(self.policy.spec.seat.action, steps, outputs, rng)
        return self._features(steps, outputs, self._rng, greedy=self.options.greedy)
