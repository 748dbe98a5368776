"""`sparring estimate`: off-policy evaluation, which judges a policy by another's recorded play."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from sparring.actors.play.player_factory import cached_policy
from sparring.actors.workers.games import open_game
from sparring.actors.workers.isolation import one_blas_thread
from sparring.envs.game import Game
from sparring.learner.config import stored
from sparring.learner.config.seating import check_seats
from sparring.learner.evaluation.intervals import bootstrap_counts, bootstrap_interval
from sparring.learner.offline.datasets.dataset import Dataset
from sparring.learner.offline.datasets.steps import Steps
from sparring.learner.offline.estimators.seat import SeatEstimator
from sparring.learner.offline.teacher_forcing import episodes_in_history
from sparring.protocols.arrays import Doubles
from sparring.protocols.checkpoint import read_checkpoint
from sparring.protocols.errors import InputError
from sparring.protocols.messages import PolicySpec, Weights
from sparring.protocols.results import Estimates, OfflineResult
from sparring.protocols.settings.offline import EstimateOptions
from sparring.protocols.settings.values import convert
from sparring.protocols.streams import Purpose, stream

# Beyond these limits, the result comes with a warning.
MIN_EFFECTIVE_SAMPLE_SIZE = 50
MIN_GROUPS = 10
MIN_COVERAGE = 0.98  # the share of the policy's actions that the behaviour policy also takes
MAX_MEAN_WEIGHT = 1.02
FQE_TOLERANCE = 0.05  # beyond the logged returns, as a share of the largest one's size


def estimate(run: str | Path, data: str | Path, **given: Any) -> OfflineResult:
    """Estimate what `run` would earn, and return what `--json` prints. Each flag is a keyword."""
    options = EstimateOptions(**convert(EstimateOptions, given))
    checkpoint = read_checkpoint(run)
    weights, game = checkpoint.weights, open_game(stored.checked_settings(checkpoint))
    options = replace(options, seat=options.seat or tuple(weights.policy_of_seat))
    check_seats(options.seat, game.spec)
    specs = {}
    for seat in game.spec.seats:
        if seat.name in options.seat:
            if (policy := weights.policy_for(seat)) is None:
                raise InputError(f"{run} has no policy for the spaces of {seat.name}. See --seat.")
            specs[seat.name] = weights.specs[policy]
    return OffPolicyEvaluation(data, game, specs, options).run(weights)


class OffPolicyEvaluation:
    """Evaluates any weights of the given policies on one dataset, which it streams from disk."""

    def __init__(
        self,
        data: str | Path,
        game: Game,
        specs: Mapping[str, PolicySpec],
        options: EstimateOptions,
        held_out: bool | None = None,
    ) -> None:
        """`specs` maps each seat that is to be evaluated to its policy. `held_out` is Dataset's."""
        self.options, self.game = options, game
        self.dataset = Dataset(
            data,
            game,
            {seat: episodes_in_history(spec) for seat, spec in specs.items()},
            batch_size=options.batch_size,
            skip_unfinished=options.skip_unfinished,
            held_out=held_out,
        )

    def check_data(self) -> int:
        """Read all the data, refuse whatever `run` would refuse, and return its number of steps."""
        return sum(int(steps.acted.sum()) for _, steps in self._read(None))

    def run(self, weights: Weights, budget: int | None = None) -> OfflineResult:
        """Return the estimates, from one pass over the data or else from `budget` steps of it."""
        estimators = {}
        for seat in self.game.spec.seats:
            if seat.name in self.dataset.history_sizes and (name := weights.policy_for(seat)):
                policy, params = cached_policy(weights.specs[name]), weights.arrays[name]
                estimators[seat.name] = SeatEstimator(policy, params, seat.name, self.options)
        with one_blas_thread():
            if self.options.needs_q:
                for seat_name, steps in self._read(budget):
                    estimators[seat_name].add_to_fit(steps)
                for estimator in estimators.values():
                    estimator.solve_fit()
            for seat_name, steps in self._read(budget):
                estimators[seat_name].add(steps)
            return self._result(estimators, weights.version)

    def _read(self, budget: int | None) -> Iterator[tuple[str, Steps]]:
        """Yield batches with their seats. To reach a `budget`, start over at the data's end."""
        count = 0
        while True:
            for seat, steps in self.dataset:
                self._check_probabilities(steps)
                yield seat, steps
                count += int(steps.acted.sum())
                if budget is not None and count >= budget:
                    return
            if budget is None or not count:
                return

    def _check_probabilities(self, steps: Steps) -> None:
        unknown = np.flatnonzero(np.isnan(steps.behaviour_log_prob))
        if len(unknown) and self.options.needs_probabilities:
            earliest = unknown[np.lexsort((steps.row[unknown], steps.shard[unknown]))[0]]
            raise InputError(
                f"{self.dataset.location(steps, earliest)}: there is no behaviour probability "
                "(action_logp, action_prob or action_dist_inputs), which is, pdis, wis, wpdis and "
                "dr need. fqe and the loss still work: use --estimators fqe (in training, "
                "--offline-estimators fqe)."
            )

    def _result(self, estimators: Mapping[str, SeatEstimator], version: int) -> OfflineResult:
        seats = {name: seat for name, seat in estimators.items() if seat.episodes}
        # All seats share the resamples, because their episodes in one trial are not independent.
        has_data = np.any([seat.importance.episodes.any(0) for seat in seats.values()], axis=0)
        counts = bootstrap_counts(has_data, stream(self.options.seed, Purpose.OFFLINE, 0))
        values = {name: seat.estimates(counts) for name, seat in seats.items()}

        warnings = list(self.dataset.warnings.values())
        warnings += [f"The data has no episode of {n}." for n in estimators if n not in seats]
        if (groups := min(seat.groups for seat in seats.values())) < MIN_GROUPS:
            warnings.append(
                f"The data holds only {groups} independent trial{'s' * (groups > 1)}, too few for "
                "the intervals to be trusted. Record more."
            )
        for name, seat in seats.items():
            for text in _seat_warnings(seat, values[name]):
                warnings.append(f"{name}: {text}" if len(seats) > 1 else text)
        return {
            "weights_version": version,
            **_mean_over_seats(list(seats.values()), list(values.values())),
            "discount": self.options.discount,
            "greedy": self.options.greedy,
            "seats": {name: _mean_over_seats([seats[name]], [values[name]]) for name in seats},
            "warnings": warnings,
        }


def _mean_over_seats(
    seats: Sequence[SeatEstimator], values: Sequence[Mapping[str, Doubles]]
) -> Estimates:
    """Summarise these seats. `values` hold each one's resampled estimates, by estimator."""
    steps, episodes = sum(seat.steps for seat in seats), sum(seat.episodes for seat in seats)
    groups = min(seat.groups for seat in seats)
    sizes = [s.importance.effective_sample_size if s.has_probabilities else np.nan for s in seats]
    return {
        "estimates": {
            name: bootstrap_interval(np.mean([own[name] for own in values], axis=0), groups)
            for name in values[0]
        },
        "effective_sample_size": float(np.min(sizes)),
        "loss": sum(seat.loss_sum for seat in seats) / max(steps, 1),
        "logged_reward": float(np.mean([seat.return_sum / seat.episodes for seat in seats])),
        "steps": steps,
        "episodes": episodes,
        "episode_length": {
            "mean": steps / episodes,
            "min": min(seat.min_length for seat in seats),
            "max": max(seat.max_length for seat in seats),
        },
    }


def _seat_warnings(seat: SeatEstimator, values: Mapping[str, Doubles]) -> Iterator[str]:
    """Yield the reasons to doubt one seat's estimates."""
    longest_trial = int(seat.importance.episodes.any(1).sum())
    if longest_trial < seat.history_size:
        yield (
            f"The policy remembers {seat.history_size} episodes, but no trial in the data has more "
            f"than {longest_trial}, so the estimates cover only the start of a trial. Log longer "
            "trials, named in a column called trial."
        )
    if seat.has_probabilities:
        yield from _weight_warnings(seat)
    low, high = seat.min_return, seat.max_return
    tolerance = FQE_TOLERANCE * max(abs(low), abs(high))
    if "fqe" in values and not low - tolerance <= values["fqe"][0] <= high + tolerance:
        yield (
            f"fqe lies outside the logged returns, {low:.4g} to {high:.4g}, so its "
            "model is guessing. Record more, or a player that is closer to this policy."
        )


def _weight_warnings(seat: SeatEstimator) -> Iterator[str]:
    """Yield what is wrong with the importance weights."""
    sums = seat.importance
    size, histories = sums.effective_sample_size, int(sums.episodes[0].sum())
    if size < MIN_EFFECTIVE_SAMPLE_SIZE:
        unit = "trials" if seat.history_size > 1 else "episodes"
        yield (
            f"The effective sample size is {size:.1f} of {histories:,} "
            f"{unit}, too small to trust the estimates or their intervals. Record more, or record "
            "a policy that is closer to this one."
        )
    if size:
        relative_stderr = np.sqrt(max(1 / size - 1 / histories, 0))
        if sums.mean_weight * (1 - 3 * relative_stderr) > MAX_MEAN_WEIGHT:
            yield (
                f"The weights average {sums.mean_weight:.3g} where 1 is due, which inflates is and "
                "pdis. Either the policy was fitted to this very data, or the logged probabilities "
                "are wrong."
            )
    if sums.clipped:
        yield "Impossibly large weights were clipped. Check the logged probabilities."
    # The mean of π/β is the probability that π takes an action that β can take too.
    coverage, mean_square = seat.ratio_sums / max(seat.steps, 1)
    stderr = np.sqrt(max(mean_square - coverage**2, 0) / max(seat.steps, 1))
    if seat.steps and coverage + 4 * stderr < MIN_COVERAGE:
        yield (
            f"About {1 - coverage:.0%} of the policy's actions are ones that the logged player "
            "never takes, so the data cannot say what they earn. Record a player that explores."
        )
