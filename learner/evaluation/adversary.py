"""`sparring exploit`: trains an adversary against a frozen agent, and measures what it wins."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from sparring.actors.workers.online_test.evaluator import Evaluator
from sparring.actors.workers.online_test.results import summarise
from sparring.learner.config import resolve, stored
from sparring.learner.config.plan import plan_training
from sparring.learner.config.probe import load_once, measure_game, probing_once
from sparring.learner.evaluation.exploitability import (
    NoExactValue,
    adversary_sides,
    exact_values,
    game_value,
)
from sparring.learner.evaluation.online_test import results_folder
from sparring.learner.evaluation.planning import encode_opponents, plan_saved_test, stop_if_hung
from sparring.learner.storage.locks import FolderInUse
from sparring.learner.storage.run_folder import RunFolder, write_json
from sparring.learner.training.parallel_runs import check_same_run, finish_run
from sparring.protocols.checkpoint import Opened, find_checkpoint, read_checkpoint
from sparring.protocols.errors import InputError
from sparring.protocols.import_paths import absolute_path
from sparring.protocols.results import NO_RIVAL, ExploitResult, TestMetric, metrics_of
from sparring.protocols.rows import Summary
from sparring.protocols.settings import Settings
from sparring.protocols.settings.fields import flag
from sparring.protocols.settings.schema import settings_tagged

RESULT_FILE = "exploit.json"  # in the adversary's run, once it is trained and tested
MIN_STEPS = 200_000
TEST_FRACTION = 0.1  # of the number of episodes that the adversary trained on
MIN_TEST_PASSES = 20


@probing_once()
def exploit(run: str | Path, file: str | Path | None = None, **given: Any) -> ExploitResult:
    """Train and test an adversary against `run`, and return what `--json` prints.

    `file` and the keywords are the adversary's settings, and `seat` names the seats that it takes.
    Repeating the call goes on with an adversary that was interrupted.
    """
    path = find_checkpoint(run).resolve()
    checkpoint = read_checkpoint(path)
    overrides, user_chosen = stored.read_given(file, given)
    weights, trained = checkpoint.weights, stored.checked_settings(checkpoint)
    sides = adversary_sides(weights, overrides.pop("seat", ()))
    settings = _adversary_settings(trained, overrides)
    if (relation := measure_game(load_once(trained)).relation) != "rivals":
        logging.getLogger("sparring").warning("Warning: %s", NO_RIVAL[relation])
    settings = replace(
        settings,
        opponents=tuple(_lineup_spec(path, weights.game.seat_names, side) for side in sides),
        use_train_pool=True,
        # Only --stop-reward needs tests during training.
        evaluators=user_chosen.get("evaluators", int(settings.stop_reward is not None)),
    )
    with _claim_folder(path, settings) as folder:
        settings = replace(settings, out=str(folder.path))
        summary = finish_run(settings, folder, user_chosen)
        result = _test_adversary(summary, settings, overrides, checkpoint, sides)
        with folder.writing():
            write_json(folder.path / RESULT_FILE, result)
    return result


def _test_adversary(
    summary: Summary,
    settings: Settings,
    overrides: Mapping[str, Any],
    agent: Opened,
    sides: Sequence[Sequence[str]],
) -> ExploitResult:
    weights, game = agent.weights, load_once(stored.checked_settings(agent))
    trials = TEST_FRACTION * summary["episodes"] / settings.episodes_per_pass
    passes = overrides.get("test_pass", max(round(trials / len(sides)), MIN_TEST_PASSES))
    own, agents = _play(summary["run"], passes)
    result: ExploitResult = {
        "reward": own.mean,
        "lower_bound": True,
        "reward_stderr": own.stderr,
        "seats": ["+".join(side) for side in sides],
        "reward_per_seat": own.by_opponent,
        "weights_version": weights.version,
        "steps": summary["steps"],
        "passes": passes,
        "adversary": summary["run"],
        "relation": measure_game(game).relation,
        "agent_reward": agents.mean,
        "agent_reward_stderr": agents.stderr,
        "agent_reward_by_episode": agents.by_episode,
        "agent_reward_by_episode_stderr": agents.by_episode_stderr,
    }
    if result["relation"] == "rivals" and len(names := game.spec.seat_names) == 2:
        # Two rivals' values add up to the game's constant sum.
        value: float | None = (own.mean + agents.mean) / 2
        if len(sides) == 1:
            value = game_value(game, 1 - names.index(sides[0][0]))
        if value is not None:
            result |= {"value": value, "beyond_value": value - agents.mean}
    with suppress(NoExactValue):
        exact = exact_values(weights, game, sides)
        result |= {"exact": exact["exact"], "exact_per_seat": exact["exact_per_seat"]}
    return result


def _play(adversary: str, passes: int) -> tuple[TestMetric, TestMetric]:
    """Play fresh trials, and return the adversary's return in them and the agent's."""
    checkpoint = read_checkpoint(find_checkpoint(adversary))
    plan = plan_saved_test(checkpoint, {"test_pass": passes})
    evaluator = Evaluator(plan.settings, plan.test)
    with closing(evaluator), stop_if_hung(plan.settings.deadline_s):
        outcomes = evaluator.play(checkpoint.weights, encode_opponents(plan))
    is_agents = ~np.array([lineup.learning for lineup in plan.test])[evaluator.schedule]
    agents = (outcomes.returns * is_agents).sum(3) / is_agents.sum(3)  # [passes, sides, episodes]
    both = {"reward": outcomes.metrics["reward"], "agent": agents}
    metrics = metrics_of(summarise(replace(outcomes, metrics=both)))
    return metrics["reward"], metrics["agent"]


def _adversary_settings(trained: Settings, overrides: Mapping[str, Any]) -> Settings:
    """Return settings that inherit only the game and the shape of its batches from the agent.

    The rest are the game's defaults, so that a badly trained agent does not get a bad adversary.
    """
    for name in overrides.keys() & settings_tagged("decided"):
        raise InputError(f"{flag(name)} follows from the run that is exploited. Leave it out.")
    named = {name: getattr(trained, name) for name in settings_tagged("adversary")}
    named |= {"steps": max(trained.steps, MIN_STEPS), "safety": 0}
    if trained.across_episodes:
        # An adversary that teaches gives up reward now, and must know when to turn.
        named["episode_discount"] = 1.0  # To teach, it must look to the trial's end.
        named["has_meta_time_step"] = True
    elif trained.encoder != "none":
        named["encoder"] = "recall"  # The agent can be led within an episode.
    return resolve.resolve_for_game(None, named | dict(overrides))


def _lineup_spec(agent: Path, seats: Sequence[str], adversary_seats: Sequence[str]) -> str:
    """Return the SPEC that puts the agent in every seat but the adversary's."""
    return "+".join(f"{seat}={agent}" for seat in seats if seat not in adversary_seats)


@contextmanager
def _claim_folder(checkpoint: Path, settings: Settings) -> Iterator[RunFolder]:
    """Lock --out, or else the first of the run's exploits/ that is new or holds ours unfinished."""
    plan = plan_training(settings)

    def is_free(folder: Path) -> bool:
        try:
            check_same_run(plan, folder)
        except InputError:
            return False
        return not (folder / RESULT_FILE).exists()

    exploits = results_folder(checkpoint) / "exploits"
    numbered = (exploits / f"{checkpoint.stem}-{number}" for number in count(1))
    for folder in filter(is_free, [absolute_path(settings.out)] if settings.out else numbered):
        with suppress(FolderInUse), RunFolder.claim(folder) as claimed:
            if is_free(folder):  # Another command may have used it since.
                yield claimed
                return
    raise InputError(f"{settings.out} already exists, or is in use. Choose another --out.")
