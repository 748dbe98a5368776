"""`sparring estimate`: what a saved run would earn, judged by recorded play."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from actors.workers.games import open_game
from learner.estimation.evaluation import Evaluation
from learner.setup import stored
from learner.setup.seating import check_seats
from protocols.checkpoint import read_checkpoint
from protocols.consent import with_consent
from protocols.errors import InputError
from protocols.results import OfflineResult
from protocols.settings.offline import EstimateOptions
from protocols.settings.values import convert


@with_consent
def estimate(run: str | Path, data: str | Path, **given: Any) -> OfflineResult:
    """What `--json` prints. Each flag is a keyword."""
    options = EstimateOptions(**convert(EstimateOptions, given))
    checkpoint = read_checkpoint(run)
    weights, game = checkpoint.weights, open_game(stored.settings_of(checkpoint))
    options = replace(options, seat=options.seat or tuple(weights.policy_of_seat))
    check_seats(options.seat, game.spec)
    specs = {}
    for seat in game.spec.seats:
        if seat.name in options.seat:
            if (policy := weights.policy_for(seat)) is None:
                raise InputError(f"{run} has no policy for the spaces of {seat.name}. See --seat.")
            specs[seat.name] = weights.specs[policy]
    return Evaluation(data, game, specs, options).run(weights)
