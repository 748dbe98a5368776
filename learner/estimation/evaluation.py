"""One evaluation: from a dataset and weights to estimates, intervals and warnings."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from actors.play.cast import policy_of
from actors.workers.isolation import one_blas_thread
from envs.game import Game
from learner.estimation.seat import SeatEstimate
from learner.maths.intervals import bootstrapped, resample
from learner.storage.data.dataset import Dataset
from learner.storage.data.steps import Steps
from learner.storage.logged import remembered_episodes
from protocols.arrays import Doubles
from protocols.errors import InputError
from protocols.messages import PolicySpec, Weights
from protocols.results import Estimates, OfflineResult
from protocols.settings.offline import EstimateOptions
from protocols.streams import Purpose, stream

TRUSTED_SAMPLE_SIZE = 50
TRUSTED_GROUPS = 10
LEAST_COVERAGE = 0.98
MOST_MEAN_WEIGHT = 1.02
FIT_SLACK = 0.05


class Evaluation:
    def __init__(
        self,
        source: str | Path,
        game: Game,
        specs: Mapping[str, PolicySpec],
        options: EstimateOptions,
    ) -> None:
        """`specs` holds the policy of each seat to estimate for."""
        self.options, self.game = options, game
        self.dataset = Dataset(
            source,
            game,
            {seat: remembered_episodes(spec) for seat, spec in specs.items()},
            batch_size=options.batch_size,
            skip_unfinished=options.skip_unfinished,
        )

    def check(self) -> int:
        """Read all the data, refuse what an evaluation would, and count the steps."""
        return sum(int(steps.acted.sum()) for _, steps in self._read(None))

    def run(self, weights: Weights, budget: int | None = None) -> OfflineResult:
        """With a `budget`, read that many steps, starting over at the data's end."""
        seats = {}
        for seat in self.game.spec.seats:
            if seat.name in self.dataset.history_sizes and (name := weights.policy_for(seat)):
                policy, params = policy_of(weights.specs[name]), weights.arrays[name]
                seats[seat.name] = SeatEstimate(policy, params, self.options)
        with one_blas_thread():
            if self.options.needs_q:
                for seat_name, steps in self._read(budget):
                    seats[seat_name].fit(steps)
                for estimate in seats.values():
                    estimate.solve()
            for seat_name, steps in self._read(budget):
                seats[seat_name].add(steps)
            return self._report(seats, weights.version)

    def _read(self, budget: int | None) -> Iterator[tuple[str, Steps]]:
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
                f"{self.dataset.place(steps, earliest)}: there is no behaviour probability "
                "(action_logp, action_prob or action_dist_inputs), which is, pdis, wis, wpdis and "
                "dr need. fqe and the loss still work: use --estimators fqe (in training, "
                "--offline-estimators fqe)."
            )

    def _report(self, every_seat: Mapping[str, SeatEstimate], version: int) -> OfflineResult:
        seats = {name: seat for name, seat in every_seat.items() if seat.episodes}
        filled = np.any([seat.sums.episodes.any(0) for seat in seats.values()], axis=0)
        counts = resample(filled, stream(self.options.seed, Purpose.OFFLINE, 0))
        values = {name: seat.estimates(counts) for name, seat in seats.items()}
        groups = min(seat.groups for seat in seats.values())
        warnings = list(self.dataset.warnings.values())
        warnings += [f"The data has no episode of {n}." for n in every_seat if n not in seats]
        if groups < TRUSTED_GROUPS:
            warnings.append(
                f"The data holds only {groups} independent trial{'s' * (groups > 1)}, too few for "
                "the intervals to be trusted. Record more."
            )
        for name, seat in seats.items():
            doubts = [*_doubts(seat), *_doubts_of_fit(seat, values[name])]
            warnings += [f"{name}: {text}" if len(seats) > 1 else text for text in doubts]
        return {
            "weights_version": version,
            **_summary(list(seats.values()), list(values.values())),
            "discount": self.options.discount,
            "greedy": self.options.greedy,
            "seats": {name: _summary([seats[name]], [values[name]]) for name in seats},
            "warnings": warnings,
        }


def _summary(seats: list[SeatEstimate], values: list[dict[str, Doubles]]) -> Estimates:
    """The mean over these seats."""
    steps, episodes = sum(seat.steps for seat in seats), sum(seat.episodes for seat in seats)
    groups = min(seat.groups for seat in seats)
    sizes = [s.sums.effective_sample_size if s.has_probabilities else np.nan for s in seats]
    return {
        "estimates": {
            name: bootstrapped(np.mean([own[name] for own in values], axis=0), groups)
            for name in values[0]
        },
        "effective_sample_size": float(np.min(sizes)),
        "loss": sum(seat.loss for seat in seats) / max(steps, 1),
        "logged_reward": float(np.mean([seat.logged_return / seat.episodes for seat in seats])),
        "steps": steps,
        "episodes": episodes,
        "episode_length": {
            "mean": steps / episodes,
            "min": min(seat.shortest for seat in seats),
            "max": max(seat.longest for seat in seats),
        },
    }


def _doubts(seat: SeatEstimate) -> Iterator[str]:
    reached = int(seat.sums.episodes.any(1).sum())
    if reached < seat.places:
        yield (
            f"The policy remembers {seat.places} episodes, but no trial in the data has more than "
            f"{reached}, so the estimates cover only the start of a trial. Log longer trials, "
            "named in a column called trial."
        )
    if not seat.has_probabilities:
        return
    size, histories = seat.sums.effective_sample_size, int(seat.sums.episodes[0].sum())
    if size < TRUSTED_SAMPLE_SIZE:
        unit = "trials" if seat.places > 1 else "episodes"
        yield (
            f"The effective sample size is {size:.1f} of {histories:,} "
            f"{unit}, too small to trust the estimates or their intervals. Record more, or record "
            "a policy that is closer to this one."
        )
    weight = seat.sums.mean_weight
    if size and weight * (1 - 3 * np.sqrt(max(1 / size - 1 / histories, 0))) > MOST_MEAN_WEIGHT:
        yield (
            f"The weights average {weight:.3g} where 1 is due, which inflates is and pdis. Either "
            "the policy was fitted to this very data, or the logged probabilities are wrong."
        )
    if seat.sums.clipped:
        yield "Impossibly large weights were clipped. Check the logged probabilities."
    # π/β has a mean of 1, less the policy's chance of the actions that the behaviour never takes.
    mean, square = seat.ratios / max(seat.steps, 1)
    error = np.sqrt(max(square - mean**2, 0) / max(seat.steps, 1))
    if seat.steps and mean + 4 * error < LEAST_COVERAGE:
        yield (
            f"About {1 - mean:.0%} of the policy's actions are ones that the logged player never "
            "takes, so the data cannot say what they earn. Record a player that explores."
        )


def _doubts_of_fit(seat: SeatEstimate, values: Mapping[str, Doubles]) -> Iterator[str]:
    slack = FIT_SLACK * max(abs(seat.worst), abs(seat.best))
    if "fqe" in values and not seat.worst - slack <= values["fqe"][0] <= seat.best + slack:
        yield (
            f"fqe lies outside the logged returns, {seat.worst:.4g} to {seat.best:.4g}, so its "
            "model is guessing. Record more, or a player that is closer to this policy."
        )
