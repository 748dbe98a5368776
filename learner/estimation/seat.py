"""All that is summed up for one seat while the data streams by."""

import numpy as np

from actors.policy.ops import Params
from actors.policy.policy import Policy
from learner.estimation.fitted_q import FOLDS, BellmanSystem, Features, Fit
from learner.estimation.importance import GROUPS, ImportanceSums, bellman_error, groups_of
from learner.storage.data.steps import Steps
from learner.storage.logged import Situations, remembered_episodes, situations
from protocols.arrays import Doubles
from protocols.errors import InputError
from protocols.settings.offline import EstimateOptions
from protocols.streams import Purpose, stream


class SeatEstimate:
    """If Q is needed, `fit` sees all the data before `add` does."""

    def __init__(self, policy: Policy, params: Params, options: EstimateOptions) -> None:
        if options.greedy and policy.spec.seat.action.reals and options.needs_probabilities:
            raise InputError(
                "No log holds the very reals that a greedy policy would play. "
                "Leave out --greedy, or use --estimators fqe."
            )
        self.policy, self.params, self.options = policy, params, options
        self.places = remembered_episodes(policy.spec)
        self.sums = ImportanceSums(self.places)
        self.has_probabilities = True
        self.steps = 0
        self.shortest, self.longest = np.inf, 0
        self.worst, self.best = np.inf, -np.inf  # of the logged returns
        self.loss = self.logged_return = 0.0  # summed over steps
        self.ratios = np.zeros(2)  # Σ π/β and Σ (π/β)² of single steps
        self._system = BellmanSystem()
        self._features: Features | None = None
        self._fit: Fit | None = None
        self._start_values, self._corrections = np.zeros((2, GROUPS))
        self._rng = stream(options.seed, Purpose.OFFLINE, 1)

    def fit(self, steps: Steps) -> None:
        first, fold, reward = steps.first, groups_of(steps.trial_key) % FOLDS, self._reward(steps)
        for seen in situations(self.policy, self.params, steps, self._rng):
            taken, expected = self._phi(steps, seen)
            rows = seen.rows
            self._system.add(
                first=first[rows],
                fold=fold[rows],
                reward=reward[rows],
                taken=taken,
                expected=expected,
            )

    def solve(self) -> None:
        self._fit = self._system.solve()
        self._rng = stream(self.options.seed, Purpose.OFFLINE, 1)  # `add` draws what `fit` drew.

    def add(self, steps: Steps) -> None:
        group, reward = groups_of(steps.trial_key), self._reward(steps)
        log_prob, possible = np.zeros(len(steps)), np.ones(len(steps), bool)
        projections = []
        for seen in situations(self.policy, self.params, steps, self._rng):
            action, distribution = steps.action[seen.rows], seen.distribution
            log_prob[seen.rows] = distribution.log_prob(action)
            if fit := self._fit:
                weights = np.column_stack([fit.held_out, fit.whole, fit.influence])
                projections.append([features @ weights for features in self._phi(steps, seen)])
            if self.options.greedy:
                likeliest = [part.argmax(1) for part in distribution.log_probs]
                possible[seen.rows] = np.equal(likeliest, action[:, : len(likeliest)].T).all(0)

        target = np.where(possible, 0, -np.inf) if self.options.greedy else log_prob
        log_ratio = np.where(steps.acted, target - steps.behaviour_log_prob, 0)
        self.has_probabilities &= not np.isnan(log_ratio).any()
        log_ratio[np.isnan(log_ratio)] = 0
        value = action_value = None
        if projections:
            taken, expected = np.concatenate(projections, axis=1)  # [N, FOLDS + 2] each
            own_fold = np.arange(len(steps)), group % FOLDS
            value, action_value = expected[own_fold], taken[own_fold]
            self._add_fitted(steps, expected[:, FOLDS], *taken[:, FOLDS:].T)
        self.sums.add(
            group=group,
            place=steps.episode,
            t=steps.t,
            log_ratio=log_ratio,
            reward=reward,
            value=value,
            action_value=action_value,
        )
        self._count(steps, log_prob, log_ratio)

    @property
    def episodes(self) -> int:
        return int(self.sums.episodes.sum())

    @property
    def groups(self) -> int:
        return int(self.sums.episodes.any(0).sum())

    def estimates(self, counts: Doubles) -> dict[str, Doubles]:
        """[R] for each estimator, if each group counts as often as in [R, G].

        NaN where none of the seat's groups counts.
        """
        # Refitting Q for each resample is replaced by its first-order effect.
        fitted = counts @ self._start_values + (counts - counts[0]) @ self._corrections
        episodes = counts @ self.sums.episodes.sum(0)
        every = self.sums.estimates(counts) | {"fqe": fitted / np.maximum(episodes, 1)}
        return {name: np.where(episodes, every[name], np.nan) for name in self.options.estimators}

    def _add_fitted(
        self, steps: Steps, value: Doubles, action_value: Doubles, influence: Doubles
    ) -> None:
        first, group, reward = steps.first, groups_of(steps.trial_key), self._reward(steps)
        error = bellman_error(first, reward=reward, value=value, action_value=action_value)
        self._start_values += np.bincount(group, first * value, GROUPS)
        self._corrections += np.bincount(group, influence * error, GROUPS)

    def _count(self, steps: Steps, log_prob: Doubles, log_ratio: Doubles) -> None:
        lengths = (steps.t + steps.acted)[steps.last]
        ratio = np.exp(np.minimum(log_ratio[steps.acted], 100))
        self.steps += int(lengths.sum())
        self.shortest = min(self.shortest, int(lengths.min()))
        self.longest = max(self.longest, int(lengths.max()))
        self.loss -= float(log_prob[steps.acted].sum())
        returns = np.add.reduceat(self._reward(steps), np.flatnonzero(steps.t == 0))
        self.logged_return += float(returns.sum())
        self.worst, self.best = min(self.worst, returns.min()), max(self.best, returns.max())
        self.ratios += ratio.sum(), np.square(ratio).sum()

    def _reward(self, steps: Steps) -> Doubles:
        """Discounted here, once, so that all that follows is a plain sum."""
        discount = self.options.discount
        return steps.reward if discount == 1 else np.asarray(steps.reward * discount**steps.t)

    def _phi(self, steps: Steps, seen: Situations) -> tuple[Doubles, Doubles]:
        if self._features is None:
            rng = stream(self.options.seed, Purpose.OFFLINE, 2)
            self._features = Features(self.policy.spec.seat.action, steps, seen, rng)
        return self._features(steps, seen, self._rng, greedy=self.options.greedy)
