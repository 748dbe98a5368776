"""Best responses to a test's opponents: exact where the game can tell, else trained and kept."""

import hashlib
import os
import re
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

from actors.play.code_player import Code
from learner.jobs.exact import exact_best_response
from learner.jobs.side_by_side import Task, side_by_side
from learner.setup import resolve
from learner.setup.opponents import Opponent
from learner.setup.plan import Plan
from learner.setup.titles import short_names
from learner.storage.run_folder import to_json
from protocols.consent import full
from protocols.errors import RunError
from protocols.messages import Lineup
from protocols.project import file_of
from protocols.settings import Settings
from protocols.settings.fields import part
from protocols.settings.files import for_json
from protocols.settings.game import GameSettings
from protocols.settings.league import ResponseSettings
from protocols.settings.schema import marked

ENOUGH_STEPS = 200_000

Seatings = Sequence[Lineup]  # one opponent's line-ups


def budget(plan: Plan, options: ResponseSettings) -> int:
    """One opponent is much less to learn than a pool."""
    steps = plan.settings.steps
    return options.response_steps or max(steps // 4, min(steps, ENOUGH_STEPS))


def exact_response(plan: Plan, seatings: Seatings) -> float | None:
    values = [_exact(plan, lineup) for lineup in seatings]
    known = [value for value in values if value is not None]
    return sum(known) / len(known) if len(known) == len(values) else None


def trained_responses(
    plan: Plan, opponents: dict[str, Seatings], options: ResponseSettings
) -> dict[str, Path]:
    """A run for each. None depends on the agent, so agents that are compared share them."""
    cache = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    folder = full(options.responses or f"{cache}/sparring/responses")
    tasks, runs = dict[Path, Task](), dict[str, Path]()
    for short, (name, seatings) in zip(short_names([*opponents]), opponents.items(), strict=True):
        settings = _settings(plan, seatings, budget(plan, options))
        run = runs[name] = folder / _key(plan, settings, seatings)
        tasks[run] = Task(replace(settings, out=str(run)), name=f"The response to {short}")
    inline = plan.settings.actors == 0 and not options.address
    actors = 0 if options.actors is None and inline else options.actors
    outcomes = side_by_side(
        [*tasks.values()], actors=actors, address=options.address, noun="best responses"
    )
    for task, outcome in zip(tasks.values(), outcomes, strict=True):
        if outcome.error:
            raise RunError(f"{task.name} failed: {outcome.error}\nThe others are kept in {folder}.")
    return runs


def _exact(plan: Plan, lineup: Lineup) -> float | None:
    others = {who for who in lineup.occupants if who.kind != "learner"}
    if len(others) > 1:
        return None
    if (who := others.pop()).kind == "script":
        return plan.game.optimum(who.source)
    if who.kind != "saved" or len(lineup.occupants) != 2:
        return None
    seat = plan.game.spec.seat_names[lineup.learning.index(True)]
    values = exact_best_response(plan.saved[who.source], [seat], plan.game, who.temperature)
    return values[0] if values else None


def _settings(plan: Plan, seatings: Seatings, steps: int) -> Settings:
    """The game as it is tested, and otherwise its defaults, however the agent was trained."""
    tested, names = plan.settings, plan.game.spec.seat_names
    by_seat = (
        {name: who for name, who in zip(names, one.occupants, strict=True) if who.kind != "learner"}
        for one in seatings
    )
    named = {
        **asdict(part(GameSettings, tested)),
        "opponents": tuple(Opponent("", seated).text for seated in by_seat),
        "use_train_pool": True,
        "steps": steps,
        "network": tested.network,
        "opponent_timeout_s": tested.opponent_timeout_s,
        "deadline_s": tested.deadline_s,
        "evaluators": 0,
        "keep_checkpoints": 1,
        "history_size": 1,
    }
    if _remembers(plan, seatings[0]):
        named["history_size"] = tested.history_size
    return resolve.sized(None, named)


def _remembers(plan: Plan, lineup: Lineup) -> bool:
    """Whether it shows that it carries something from one episode to the next."""
    specs = (spec for key in lineup.sources("saved") for spec in plan.saved[key].specs.values())
    return any(spec.settings.across_episodes for spec in specs) or any(
        Code(source).at_end is not None for source in lineup.sources("code")
    )


def _key(plan: Plan, settings: Settings, seatings: Seatings) -> str:
    """It changes with the settings, the opponent's weights, and the files of the user's code."""
    asked = {name: v for name, v in asdict(settings).items() if name not in marked("incidental")}
    digest = hashlib.sha256(to_json(asked | {"game_args": for_json(settings.game_args)}).encode())
    for source in sorted(seatings[0].sources("saved")):
        digest.update(plan.saved[source].sha256.encode())
    for code in (settings.game, settings.network or "", *sorted(seatings[0].sources("code"))):
        if ":" in code and (file := file_of(code.partition(":")[0])):
            digest.update(file.read_bytes())
    title = re.sub(r"\W+", "-", re.split(r"[/:]", settings.game)[-1])
    return f"{title[:60]}-{digest.hexdigest()[:16]}"
