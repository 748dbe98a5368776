"""The online test of a saved run."""

import hashlib
import io
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from actors.fleet import Shared
from actors.fleet.watchdog import Stuck, watched
from actors.workers.isolation import Failures
from actors.workers.online_test.evaluator import Evaluator
from actors.workers.online_test.results import Outcomes
from learner.setup import stored
from learner.setup.checks import check_fits
from learner.setup.plan import Plan, plan_test
from learner.storage.run_folder import to_json, write_json
from protocols import codec
from protocols.checkpoint import Opened, find_checkpoint, read_checkpoint, write_atomically
from protocols.errors import InputError, RunError
from protocols.results import TestResult
from protocols.settings import Settings
from protocols.settings.fields import flag
from protocols.settings.files import for_json
from protocols.settings.league import ResponseSettings
from protocols.settings.schema import TEST_OPTIONS, marked
from protocols.settings.values import convert

PLACEHOLDER = "{}"  # in a path: one specialist for each opponent's number
NO_SWITCHES: dict[str, Any] = {
    "opponent_switch_schedule": (),
    "opponent_switch_period_min": None,
    "opponent_switch_period_max": None,
}


def run_saved_test(
    run: str | Path, overrides: Mapping[str, Any], dump_latents: bool = False
) -> TestResult:
    """The result, which is also saved under the run's tests/."""
    options, overrides = _response_options(overrides)
    path = find_checkpoint(str(run).replace(PLACEHOLDER, "0"))
    with stored.moving(path, {k: v for k, v in overrides.items() if k in ("network", "encoder")}):
        checkpoint = read_checkpoint(path)
        plan = plan_saved_test(checkpoint, overrides)
    if dump_latents and plan.settings.encoder == "none":
        raise InputError("--dump-latents needs a history, and this policy has --encoder none.")
    if options.normalise:  # It trains, and so imports this module.
        from learner.jobs.normalise import check_normalisable, normalise

        check_normalisable(plan)
    with closing(Evaluator(plan.settings, plan.test)) as evaluator, watched_test(plan.settings):
        if PLACEHOLDER in str(run):
            outcomes = _play_specialists(str(run), plan, dump_latents)
        else:
            outcomes = evaluator.play(checkpoint.weights, shared_opponents(plan), dump_latents)
        result = evaluator.report(outcomes, checkpoint.weights.version)

    asked = {name: getattr(plan.settings, name) for name in sorted(marked("test"))}
    asked |= {
        "test_opponents": plan.settings.test_opponents,
        "specialists": PLACEHOLDER in str(run),
    }
    if options.normalise:
        result["normalised"] = normalise(plan, outcomes, path, checkpoint.weights, options)
        asked["response_steps"] = result["normalised"]["response_steps"]
    key = hashlib.sha256(to_json(dict(sorted(asked.items()))).encode()).hexdigest()[:8]
    file = folder_of(path).absolute() / "tests" / f"{path.stem}-{key}.json"
    try:
        if dump_latents:
            np.savez(content := io.BytesIO(), allow_pickle=False, **outcomes.latents)
            write_atomically(file.with_suffix(".npz"), content.getvalue())
            result["latents_file"] = str(file.with_suffix(".npz"))
        write_json(
            file, {**result, "settings": asked | {"game_args": for_json(asked["game_args"])}}
        )
    except OSError as error:  # A run that is only readable can still be tested.
        return result | {"file": None, "file_error": error.strerror}
    return result | {"file": str(file)}


def folder_of(checkpoint: Path) -> Path:
    """Where results about it go: its run, or else the folder in which it lies."""
    folder = checkpoint.parent
    return folder.parent if folder.name == "checkpoints" else folder


def _response_options(given: Mapping[str, Any]) -> tuple[ResponseSettings, dict[str, Any]]:
    """And the test's own settings, as they were written."""
    own = {name: given[name] for name in given.keys() & ResponseSettings.__dataclass_fields__}
    options = ResponseSettings(**convert(ResponseSettings, own))
    for name in sorted(own.keys() - {"normalise"}) if not options.normalise else ():
        raise InputError(
            f"{flag(name)} is a setting of training, which only --normalise does in a test. "
            "Add that, or leave it out."
        )
    return options, {name: value for name, value in given.items() if name not in own}


@contextmanager
def watched_test(settings: Settings) -> Iterator[None]:
    deadline_s = settings.deadline_s
    try:
        with watched(deadline_s):
            yield
    except Stuck as where:
        raise RunError(
            f"The test hung for {deadline_s:g} s. Mend the game, or raise --deadline-s. "
            f"It was at:\n{where}"
        ) from None


def plan_saved_test(checkpoint: Opened, overrides: Mapping[str, Any]) -> Plan:
    """Here `opponents` are the test's, and the run's own settings fill in the rest."""
    trained = stored.settings_of(checkpoint, convert(Settings, overrides).get("game"))
    changes = stored.with_text(overrides, trained.game)
    changes.pop("game", None)
    trained = replace(trained, deadline_s=changes.pop("deadline_s", trained.deadline_s))
    asked = changes.get("opponents", ())
    for name in changes.keys() - TEST_OPTIONS:
        raise InputError(f"{flag(name)} is a setting of training, not of a test. Leave it out.")
    for name in changes.keys() - marked("test"):
        if stored.anchored(changes)[name] != getattr(trained, name):
            raise InputError(
                f"The checkpoint cannot honour {flag(name)} {changes[name]}: it was trained with "
                f"{getattr(trained, name)}. Leave the option out, or train with it."
            )
    resized = changes.get("history_size", trained.history_size) != trained.history_size
    if resized and not trained.across_episodes:
        raise InputError(
            "The checkpoint keeps no history across episodes, so --history-size has no meaning. "
            "Use --test-episodes for a longer test."
        )
    # A choice made now replaces the run's own way of making that choice.
    replaced: dict[str, Any] = {}
    if changes.keys() & {"seat", "player_id"}:
        replaced |= {"seat": (), "player_id": None}
    if changes.keys() & {"opponents", "use_train_pool", "opponent_id"}:
        replaced |= {"use_train_pool": False, "opponent_id": None}
        replaced["test_opponents"] = changes.pop("opponents", ())
    changes["game_args"] = trained.game_args | changes.get("game_args", {})
    changes = {name: value for name, value in changes.items() if name in marked("test")}
    settings = replace(trained, **replaced | changes)
    return plan_test(trained, settings, checkpoint.weights, checkpoint.origin, asked)


def shared_opponents(plan: Plan) -> dict[str, Shared[codec.Packet]]:
    return {source: Shared(codec.encode(weights)) for source, weights in plan.saved.items()}


def _play_specialists(pattern: str, plan: Plan, dump_latents: bool) -> Outcomes:
    """Checkpoint i against opponent i."""
    settings = plan.settings
    if settings.opponent_switch_schedule or settings.opponent_switch_period_min or dump_latents:
        raise InputError("A set of specialists can neither switch opponents nor dump latents.")
    first = settings.opponent_id or 0
    paths = [pattern.replace(PLACEHOLDER, str(first + i)) for i in range(len(plan.test))]
    specialists = [read_checkpoint(path).weights for path in paths]
    parts, failures = [], Failures()
    for number, (path, weights) in enumerate(zip(paths, specialists, strict=True)):
        check_fits(weights, path, plan.test, "learner", plan.game.spec)
        own = replace(settings, seed=settings.seed + number)
        with closing(Evaluator(own, plan.test[number : number + 1])) as evaluator:
            parts.append(evaluator.play(weights, shared_opponents(plan)))
        failures.add(parts[-1].failures)
    return Outcomes(
        {name: np.hstack([part.figures[name] for part in parts]) for name in parts[0].figures},
        np.hstack([part.length for part in parts]),
        np.hstack([part.incomplete for part in parts]),
        np.full_like(np.hstack([part.identified for part in parts]), np.nan),
        latents={},
        failures=failures,
    )
