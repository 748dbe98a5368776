"""`sparring check`: plays a game briefly, read as training would read it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from sparring.envs.check.full import check_game
from sparring.envs.check.report import CheckReport
from sparring.learner.config.probe import PICTURE_SIDE, load_once, probing_once, survey_game
from sparring.learner.config.resolve import resolve
from sparring.protocols.errors import InputError
from sparring.protocols.settings import Settings
from sparring.protocols.settings.fields import flag
from sparring.protocols.settings.schema import settings_tagged
from sparring.protocols.settings.values import convert

SECONDS = 3.0  # How long the game is played.


@probing_once()
def check(game: object, overrides: Mapping[str, Any]) -> CheckReport:
    """Report the game's seats, spaces and speed, and its breaches of the API."""
    for name in sorted(convert(Settings, overrides).keys() - settings_tagged("check")):
        raise InputError(f"{flag(name)} is a setting of training, not of a check. Leave it out.")
    settings, refusal = resolve(None, {**overrides, "game": game}), None
    try:
        settings = survey_game(settings, PICTURE_SIDE)
    except InputError as error:  # If the game cannot even be made, loading it below raises again.
        refusal = str(error)
    report = check_game(load_once(settings), settings.seed, SECONDS)
    # Training would stop at the survey's refusal, which may also be what caused the other breaches.
    return replace(report, breaches=(refusal,)) if refusal else report
