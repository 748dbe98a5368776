"""`sparring test`: plays a saved agent against its test opponents, and saves the result."""

import hashlib
import io
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from sparring.actors.workers.isolation import Failures
from sparring.actors.workers.online_test.evaluator import Evaluator
from sparring.actors.workers.online_test.results import Outcomes
from sparring.learner.config import stored
from sparring.learner.config.checks import check_fits
from sparring.learner.config.defaults import MIN_TEST_TRIALS
from sparring.learner.config.plan import Plan
from sparring.learner.config.pools import warn_of_overlap
from sparring.learner.evaluation.planning import (
    encode_opponents,
    plan_fingerprint,
    plan_saved_test,
    stop_if_hung,
)
from sparring.learner.storage.run_folder import to_json, write_json
from sparring.protocols.arrays import Array
from sparring.protocols.checkpoint import find_checkpoint, read_checkpoint, write_atomically
from sparring.protocols.errors import InputError
from sparring.protocols.messages import Weights
from sparring.protocols.partners import GENERATED
from sparring.protocols.results import TestResult
from sparring.protocols.settings.fields import flag
from sparring.protocols.settings.files import for_json
from sparring.protocols.settings.league import ResponseSettings
from sparring.protocols.settings.schema import settings_tagged
from sparring.protocols.settings.values import convert

# A path that holds this names a set of specialists: run i plays against opponent i.
PLACEHOLDER = "{}"
MOVABLE_CODE = {"network", "encoder"}  # In a test, these name the new place of the run's own.


def run_saved_test(
    run: str | Path, overrides: Mapping[str, Any], dump_latents: bool = False
) -> TestResult:
    """Test a run or checkpoint, save the result in the run's tests/ folder, and return it."""
    options, overrides = _split_response_options(overrides)
    has_specialists = PLACEHOLDER in str(run)
    path = find_checkpoint(str(run).replace(PLACEHOLDER, "0"))
    moved_code = {name: value for name, value in overrides.items() if name in MOVABLE_CODE}
    with stored.relocating(path, moved_code):
        checkpoint = read_checkpoint(path)
        plan = plan_saved_test(checkpoint, overrides)
    if "opponents" in overrides and "test_pass" not in overrides:
        plan = with_enough_trials(plan)
    settings, weights = plan.settings, checkpoint.weights
    warn_of_overlap(settings, plan.game, plan.test)
    if dump_latents and settings.encoder == "none":
        raise InputError("--dump-latents needs a history, and this policy has --encoder none.")
    if options.normalise:
        # Scores may need training, whose imports a plain test should not wait for.
        from sparring.learner.evaluation import scores

        scores.check_normalisable(plan)

    agents = [(path.resolve(), weights)] * len(plan.test)
    if has_specialists:
        first = settings.opponent_id or 0
        names = [str(run).replace(PLACEHOLDER, str(first + i)) for i in range(len(plan.test))]
        agents = [(find_checkpoint(n).resolve(), read_checkpoint(n).weights) for n in names]
    with closing(Evaluator(settings, plan.test)) as evaluator, stop_if_hung(settings.deadline_s):
        if has_specialists:
            outcomes = _play_specialists(agents, plan, dump_latents)
        else:
            outcomes = evaluator.play(weights, encode_opponents(plan), dump_latents)
        result = evaluator.report(outcomes, weights.version)
    result["fingerprint"] = plan_fingerprint(plan)

    test_settings = {name: getattr(settings, name) for name in sorted(settings_tagged("test"))}
    test_settings |= {"test_opponents": settings.test_opponents, "specialists": has_specialists}
    if options.normalise:
        result["normalised"] = scores.normalise(plan, outcomes, agents, options)
        test_settings["response_steps"] = options.response_steps
    return _save_result(result, path, test_settings, outcomes.latents if dump_latents else None)


def with_enough_trials(plan: Plan) -> Plan:
    """The passes over a run's many generated partners are far too few for a few opponents."""
    has_pictures = any(seat.observation.images for seat in plan.game.spec.seats)
    if has_pictures or GENERATED not in plan.settings.opponents:
        return plan
    passes = max(plan.settings.test_pass, MIN_TEST_TRIALS // len(plan.test))
    return replace(plan, settings=replace(plan.settings, test_pass=passes))


def results_folder(checkpoint: Path) -> Path:
    """Return the folder for results about a checkpoint: its run, or else the folder it is in."""
    folder = checkpoint.parent
    return folder.parent if folder.name == "checkpoints" else folder


def _split_response_options(given: Mapping[str, Any]) -> tuple[ResponseSettings, dict[str, Any]]:
    """Return the options of --normalise, and the remaining overrides unconverted."""
    names = given.keys() & {field.name for field in fields(ResponseSettings)}
    options = ResponseSettings(**convert(ResponseSettings, {name: given[name] for name in names}))
    harmless = {"normalise", "actors"} if options.actors == 0 else {"normalise"}
    if not options.normalise and (unused := names - harmless):
        raise InputError(
            f"{flag(min(unused))} is a setting of training, which only --normalise does in a test. "
            "Add that, or leave it out."
        )
    return options, {name: value for name, value in given.items() if name not in names}


def _save_result(
    result: TestResult,
    checkpoint: Path,
    test_settings: Mapping[str, Any],
    latents: Mapping[str, Array] | None,
) -> TestResult:
    """Write the result, and return it with the name of its file or the reason that it has none.

    The name holds a hash of the settings, so only a repeat of the same test replaces the file.
    """
    key = hashlib.sha256(to_json(dict(sorted(test_settings.items()))).encode()).hexdigest()[:8]
    file = results_folder(checkpoint).absolute() / "tests" / f"{checkpoint.stem}-{key}.json"
    try:
        if latents is not None:
            content = io.BytesIO()
            np.savez(content, allow_pickle=False, **latents)
            write_atomically(file.with_suffix(".npz"), content.getvalue())
            result["latents_file"] = str(file.with_suffix(".npz"))
        game_args = for_json(test_settings["game_args"])
        write_json(file, {**result, "settings": {**test_settings, "game_args": game_args}})
    except OSError as error:  # A read-only run can still be tested.
        return result | {"file": None, "file_error": error.strerror}
    return result | {"file": str(file)}


def _play_specialists(
    agents: Sequence[tuple[Path, Weights]], plan: Plan, dump_latents: bool
) -> Outcomes:
    """Play checkpoint i against opponent i, and join the outcomes as if one agent had played."""
    settings = plan.settings
    if settings.opponent_switch_schedule or settings.opponent_switch_period_min or dump_latents:
        raise InputError("A set of specialists can neither switch opponents nor dump latents.")
    parts, failures = [], Failures()
    for number, (path, weights) in enumerate(agents):
        check_fits(weights, str(path), plan.test, "learner", plan.game.spec)
        own_settings = replace(settings, seed=settings.seed + number)
        with closing(Evaluator(own_settings, plan.test[number : number + 1])) as evaluator:
            parts.append(evaluator.play(weights, encode_opponents(plan)))
        failures.add(parts[-1].failures)
    return Outcomes(
        {name: np.hstack([part.metrics[name] for part in parts]) for name in parts[0].metrics},
        np.hstack([part.length for part in parts]),
        np.hstack([part.incomplete for part in parts]),
        np.full_like(np.hstack([part.identified for part in parts]), np.nan),
        latents={},
        failures=failures,
    )
