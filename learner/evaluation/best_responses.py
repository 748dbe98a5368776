"""Best responses to a test's opponents: exact if the game can compute one, else trained.

An opponent is given as its line-ups, one for each seat in which the agent meets it. A trained
response depends on the game, the opponent and the test's episodes, and not on the agent.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace

from sparring.learner.config import resolve
from sparring.learner.config.names import short_names
from sparring.learner.config.opponents import Opponent
from sparring.learner.config.plan import Plan
from sparring.learner.config.probe import measure_game
from sparring.learner.evaluation.exploitability import exact_best_response
from sparring.learner.evaluation.scales import MeanReturn, Scale
from sparring.learner.training.parallel_runs import RunTask, run_in_parallel
from sparring.protocols import fingerprint
from sparring.protocols.checkpoint import read_checkpoint
from sparring.protocols.errors import RunError
from sparring.protocols.messages import Lineup
from sparring.protocols.settings import Settings
from sparring.protocols.settings.fields import part
from sparring.protocols.settings.game import GameSettings
from sparring.protocols.settings.league import ResponseSettings

# The first response trains on so many trials, within these steps. A batched game affords more.
FIRST_TRIALS, FIRST_STEPS, BATCHED_FACTOR = 1000, (25_000, 1_000_000), 8
GROWTH, MAX_ATTEMPTS = 4, 5  # Each further attempt has GROWTH times the steps of the one before.
ATTEMPTS_WITHOUT_GAIN = 3  # After so many that play no better than at random, nothing can be won.
MIN_IMPROVEMENT = 0.03  # as a share of the lead over random play


def exact_response_return(plan: Plan, lineups: Sequence[Lineup]) -> float | None:
    """Return the exact best response's mean return in these line-ups, or None if one has none."""
    returns = [_exact_return(plan, lineup) for lineup in lineups]
    known = [value for value in returns if value is not None]
    return sum(known) / len(known) if len(known) == len(returns) else None


def train_responses(
    plan: Plan,
    scales: Mapping[str, Scale],
    agent_returns: Mapping[str, MeanReturn],
    options: ResponseSettings,
) -> list[str]:
    """Train and measure ever longer responses to each opponent, until they stop improving.

    Those that a scale knows are not trained again. Return the opponents whose responses were still
    improving at the last attempt.
    """
    budgets = [options.response_steps] if options.response_steps else _budgets(plan)
    titles = dict(zip(scales, short_names([*scales]), strict=True))
    improving = list(scales)
    for attempts, steps in enumerate(budgets, 1):
        # Two names may stand for the same opponent.
        missing = {scales[n].folder: n for n in improving if steps not in scales[n].responses}
        _train(plan, {titles[name]: scales[name] for name in missing.values()}, steps, options)
        # An agent that beats a response with more steps of its own shows that more would help.
        had_more_steps = plan.settings.steps > steps
        improving = [
            name
            for name in improving
            for returns in [[scales[name].responses[each] for each in budgets[:attempts]]]
            if is_improving(returns, scales[name].random)
            or (had_more_steps and agent_returns[name].exceeds(max(returns)))
        ]
    return [] if options.response_steps else improving


def is_improving(returns: Sequence[MeanReturn], random: MeanReturn) -> bool:
    """Return whether to try a longer response after those that earned these `returns`, in order."""
    *earlier, latest = returns
    if not earlier:
        return True
    if not max(returns).clearly_exceeds(random):
        return len(returns) < ATTEMPTS_WITHOUT_GAIN
    gain, lead = latest.value - max(earlier).value, latest.value - random.value
    return latest.exceeds(max(earlier), stderrs=1) and gain > MIN_IMPROVEMENT * lead


def _budgets(plan: Plan) -> list[int]:
    """Return the steps of each attempt."""
    trial_steps = measure_game(plan.game).mean_length * plan.settings.episodes_per_pass
    least, most = FIRST_STEPS
    first = max(FIRST_TRIALS * round(trial_steps), least)
    first = min(first * BATCHED_FACTOR if plan.game.cheap else first, most)
    return [first * GROWTH**attempt for attempt in range(MAX_ATTEMPTS)]


def _train(plan: Plan, scales: Mapping[str, Scale], steps: int, options: ResponseSettings) -> None:
    """Train a response of `steps` for each scale, several at once, and enter what it earns."""
    tasks = []
    for title, scale in scales.items():
        settings = _response_settings(plan, scale, steps)
        # An unfinished run with other paths or defaults could not be resumed.
        run = scale.folder / f"response-{steps}-{fingerprint.of_values(asdict(settings))[:8]}"
        name = f"The response to {title}, with {steps:,} steps,"
        tasks.append(RunTask(replace(settings, out=str(run)), name=name))
    inline = plan.settings.actors == 0 and not options.address
    actors = 0 if options.actors is None and inline else options.actors
    outcomes = run_in_parallel(tasks, actors=actors, address=options.address, noun="best responses")
    for task, scale, outcome in zip(tasks, scales.values(), outcomes, strict=True):
        if outcome.error:
            kept = f"The others are kept in {scale.folder.parent}."
            raise RunError(f"{task.name} failed: {outcome.error}\n{kept}")
        weights = read_checkpoint(outcome.run).weights
        scale.add_response(steps, outcome.run, weights, task.settings)


def _exact_return(plan: Plan, lineup: Lineup) -> float | None:
    opponents = {who for who in lineup.occupants if who.kind != "learner"}
    if len(opponents) > 1:
        return None
    opponent = opponents.pop()
    if opponent.kind == "script":
        return plan.game.optimum(opponent.source)
    if opponent.kind != "saved" or len(lineup.occupants) != 2:
        return None
    seat = plan.game.spec.seat_names[lineup.learning.index(True)]
    weights = plan.saved[opponent.source]
    returns = exact_best_response(weights, [seat], plan.game, opponent.temperature)
    return returns[0] if returns else None


def _response_settings(plan: Plan, scale: Scale, steps: int) -> Settings:
    """Return the game's default settings for training a response, in the game as it is tested."""
    tested = plan.settings

    def spec_of(lineup: Lineup) -> str:
        seats = zip(plan.game.spec.seat_names, lineup.occupants, strict=True)
        return Opponent("", {seat: who for seat, who in seats if who.kind != "learner"}).text

    history_size = scale.history_size if _may_remember(plan, scale.lineups[0]) else 1
    overrides = {
        **asdict(part(GameSettings, tested)),
        "levels": None,  # The agent's own network may have ruled these two out.
        "picture_side": None,
        "opponents": tuple(map(spec_of, scale.lineups)),
        "use_train_pool": True,
        "steps": steps,
        "opponent_timeout_s": tested.opponent_timeout_s,
        "deadline_s": tested.deadline_s,
        "evaluators": 0,
        "safety": 0,
        "keep_checkpoints": 1,
        "history_size": history_size,
    }
    if history_size == 1 and measure_game(plan.game).longest != 1:
        overrides["encoder"] = "recall"  # The episode's earlier steps may tell what is hidden now.
    return resolve.resolve_for_game(None, overrides)


def _may_remember(plan: Plan, lineup: Lineup) -> bool:
    """Return whether an opponent could carry anything from one episode to the next.

    Any code could, whatever methods it has.
    """
    specs = (spec for key in lineup.sources("saved") for spec in plan.saved[key].specs.values())
    is_code = any(who.kind not in ("learner", "random", "saved") for who in lineup.occupants)
    return is_code or any(spec.settings.across_episodes for spec in specs)
