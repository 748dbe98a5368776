"""Works out and checks the settings of each cell: one method on one game, for all seeds."""

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from sparring.learner.config import resolve, stored
from sparring.learner.config.generated import INHERITED, own_kinds
from sparring.learner.config.plan import Plan, plan_training
from sparring.learner.config.probe import load_once, measure_game
from sparring.learner.config.rehearsal import rehearse
from sparring.learner.config.unused import warn_of_unused
from sparring.learner.config.validation import validation_exam
from sparring.learner.evaluation.online_test import with_enough_trials
from sparring.learner.evaluation.planning import plan_fingerprint, plan_saved_test
from sparring.learner.evaluation.scores import check_normalisable
from sparring.learner.experiment.config import (
    RESPONSE_OPTIONS,
    SHARE,
    ExperimentConfig,
    GameConfig,
    MethodConfig,
    Values,
    prefix_errors,
    setting_names,
)
from sparring.learner.metrics.loggers import check_loggers
from sparring.learner.training.devices import check_device
from sparring.learner.training.learners import initial_weights, make_learner
from sparring.protocols.checkpoint import Opened
from sparring.protocols.errors import InputError, suggestion
from sparring.protocols.origin import Origin
from sparring.protocols.settings import Settings
from sparring.protocols.settings.values import normalise_key

BATCH_SETTINGS = ("shards", "games_per_shard", "segment_length")  # They size an update's data.
MINIBATCH_SETTINGS = ("minibatches", "passes")  # They say how an algorithm goes through that data.
COMMON_METRICS = ("reward", SHARE, "episode_length")  # A game's own statistics come on top.
TEST_CHOICES = ("test_opponents", "use_train_pool", "opponent_id")
UNLIKE_PARTNERS = (
    "The methods differ in their steps or networks, and so do the generated partners of their "
    "tests. To give all the same, make them with `sparring pool --generated 100`, and name that "
    "pool as `test_opponents`."
)


@dataclass(frozen=True)
class Cell:
    """One method on one game. It has a run for each seed."""

    game: GameConfig
    method: MethodConfig
    settings: Settings  # Each run replaces the seed and the folder.
    inputs: dict[str, str]  # the fingerprints of what the settings name
    test_options: Values
    reference_scores: tuple[float, float] | None  # the values of the metric that score 0 and 1
    folder: Path = Path()

    def run_folder(self, seed: int) -> Path:
        return self.folder / f"seed-{seed}"


def plan_cells(
    config: ExperimentConfig, game: GameConfig, methods: Sequence[MethodConfig], flags: Values
) -> list[Cell]:
    """Return a cell for each of the `methods` on one game, or raise InputError.

    Equal batches are worked out from all the file's methods, so running only some of them gives
    the same runs as the whole experiment would.
    """
    shared_test = _shared_test(config, game, flags)
    with prefix_errors(game.name):
        shared = _merge_layers(config, game, {}, flags)
        reference = _batch_reference(config, game, flags) if config.equal_batches else None
    cells, populations = list[Cell](), set()
    for method in methods:
        with prefix_errors(f"{game.name}, {method.name}"):
            given = _merge_layers(config, game, method.settings, flags)
            test = {} if _chooses_test(game, method, given) else shared_test
            settings = resolve.resolve_for_game(None, given | test)
            if reference:
                explicit = {*setting_names(method.settings), *shared}
                settings = _match_batches(settings, reference, explicit)
            plan = plan_training(settings)
            warn_of_unused(plan, {key: given[key] for key in given.keys() - {"actors", "address"}})
            _check_can_start(plan)
            with prefix_errors("test"):
                options = game.test_options | method.test_options
                options |= {key: flags[key] for key in flags.keys() & {"test_pass", "greedy"}}
                options, test_plan = _plan_test(config, plan, options, game.metric == SHARE)
            if plan.partners and own_kinds(test_plan.test):
                shaping = (getattr(plan.partners.settings, name) for name in ("steps", *INHERITED))
                populations.add(repr(list(shaping)))
            _check_metric(game.metric, test_plan)
            scores = _reference_scores(game, test_plan)
            options["fingerprint"] = plan_fingerprint(test_plan)
            if all(cell.test_options["fingerprint"] != options["fingerprint"] for cell in cells):
                rehearse(test_plan.game, test_plan.test)
            cells.append(Cell(game, method, plan.settings, plan.provenance.inputs, options, scores))
    if len(populations) > 1:
        logging.getLogger("sparring").warning("Warning: %s: %s", game.name, UNLIKE_PARTNERS)
    return cells


def _chooses_test(game: GameConfig, method: MethodConfig, given: Values) -> bool:
    """Whether the file or the flags say whom this method is tested with."""
    options = {normalise_key(key) for key in game.test_options | method.test_options}
    return "opponents" in options or any(name in TEST_CHOICES for name in (*given, *options))


def _shared_test(config: ExperimentConfig, game: GameConfig, flags: Values) -> Values:
    """Return the setting that gives the methods one test pool, if their defaults would differ."""
    unchosen: dict[tuple[str, ...], tuple[str, Settings]] = {}
    for method in config.methods if len(config.methods) > 1 else ():
        with prefix_errors(name := f"{game.name}, {method.name}"):
            given = _merge_layers(config, game, method.settings, flags)
            if not _chooses_test(game, method, given):
                settings = resolve.resolve_for_game(None, given)
                unchosen.setdefault(settings.opponents, (name, settings))
    if len(unchosen) < 2:
        return {}
    pools, held_out = set(), []
    for name, settings in unchosen.values():
        with prefix_errors(name):
            plan = plan_training(settings)
        occupants = (who for lineup in plan.test for who in lineup.occupants)
        pools.add(frozenset(who for who in occupants if who.kind != "learner"))
        held_out += [plan.settings.test_opponents] if plan.settings.test_opponents else []
    if len(pools) > 1 and not held_out:
        raise InputError(
            f"{game.name}: The methods would each be tested with other opponents, and so could not "
            "be compared. Give the game its `test_opponents`, such as `generated` or your bot."
        )
    return {"test_opponents": held_out[0]} if len(pools) > 1 else {}


def _merge_layers(
    config: ExperimentConfig, game: GameConfig, method_settings: Values, flags: Values
) -> Values:
    """Merge the shared settings, the game's, the method's and the flags. Later ones win."""
    game_settings, _ = stored.read_given(game.settings_file, game.settings)
    game_settings = {k: value for k, value in game_settings.items() if k not in ("seed", "out")}
    game_name = game_settings["game"]
    layers = (
        _convert(config, config.settings, game_name),
        resolve.find_code_beside(config.folder, game_settings),
        _convert(config, method_settings, game_name),
        _convert(config, flags, game_name),
    )
    values: Values = {}
    for layer in layers:
        values = resolve.merged(values, layer)
    return values


def _convert(config: ExperimentConfig, values: Values, game_name: str) -> Values:
    """Convert settings for this game, and find the code that they name beside the file."""
    return resolve.find_code_beside(config.folder, stored.convert_overrides(values, game_name))


def _batch_reference(config: ExperimentConfig, game: GameConfig, flags: Values) -> Settings | None:
    """Return the settings whose steps and batches the other methods get, if there are others.

    They are those of the first method with a history, or else of the first. Steps and batch
    settings that this method sets itself hold for it alone, so they are left out.
    """
    if len(config.methods) < 2:
        return None
    shared, batch_names = (
        _merge_layers(config, game, {}, flags),
        BATCH_SETTINGS + MINIBATCH_SETTINGS,
    )
    candidates, with_history = {}, []
    for method in config.methods:
        with prefix_errors(method.name):
            given = _merge_layers(config, game, method.settings, flags)
            given = {key: value for key, value in given.items() if key not in batch_names}
            given |= {key: shared[key] for key in batch_names if key in shared}
            candidates[method.name] = given
            if resolve.resolve(None, given).across_episodes:
                with_history.append(method.name)
    name = with_history[0] if with_history else config.methods[0].name
    with prefix_errors(name):
        reference = plan_training(resolve.resolve_for_game(None, candidates[name])).settings
    if candidates[name].get("steps") == shared.get("steps"):
        return reference
    return replace(reference, steps=resolve.resolve_for_game(None, shared).steps)


def _match_batches(settings: Settings, reference: Settings, explicit: set[str]) -> Settings:
    """Give `settings` the reference's steps, in all and per update, but keep `explicit` ones."""
    names = {"steps", *BATCH_SETTINGS}
    if _algorithm(settings) == _algorithm(reference):
        names.update(MINIBATCH_SETTINGS)
    names -= explicit
    if settings.history_size > reference.history_size and not reference.segment_length:
        names.discard("segment_length")  # Longer trials than the reference's may need segments.
    settings = replace(settings, **{name: getattr(reference, name) for name in names})
    if explicit.intersection(BATCH_SETTINGS):
        return settings
    games = round(reference.games_per_shard * _steps_per_game_ratio(reference, settings))
    return replace(settings, games_per_shard=max(games, 1))


def _algorithm(settings: Settings) -> tuple[str, bool]:
    """Return what tells algorithms apart: the name, and whether the policy loss is clipped."""
    return settings.algo or "appo", settings.clip_ratio is not None


def _steps_per_game_ratio(reference: Settings, other: Settings) -> float:
    """Return the steps that a game adds to an update under `reference`, over those under `other`.

    They differ if the trials differ in length, or the line-ups in their number of learning seats.
    """
    relevant = "history_size", "segment_length", "seat", "player_id", "opponents", "frozen"
    if all(getattr(reference, name) == getattr(other, name) for name in relevant):
        return 1.0
    plans = plan_training(reference), plan_training(replace(other, games_per_shard=1))
    # The episodes' length cancels, unless one plan counts in segments and the other in trials.
    is_mixed = bool(plans[0].settings.segment_length) != bool(plans[1].settings.segment_length)
    episode_length = measure_game(load_once(reference)).mean_length if is_mixed else 1

    def steps_per_game(plan: Plan) -> float:
        steps_per_seat = plan.settings.segment_length or plan.settings.history_size * episode_length
        return steps_per_seat * sum(sum(lineup.learning) for lineup in plan.train) / len(plan.train)

    return steps_per_game(plans[0]) / steps_per_game(plans[1])


def _check_can_start(plan: Plan) -> None:
    """Raise now any InputError that the run would raise as it starts."""
    check_device(plan.settings.device)
    check_loggers(plan.settings)
    make_learner(plan, None)
    stored.record_use(plan.settings, plan.lineups)


def _plan_test(
    config: ExperimentConfig, plan: Plan, given: Values, normalise: bool
) -> tuple[Values, Plan]:
    """Check a cell's test on untrained weights. Return the test's options and its plan."""
    settings, options = plan.settings, dict(given)
    best = {"best": True} if options.pop("best", False) else {}
    if best and not validation_exam(settings, plan.game, plan.test, plan.validation):
        raise InputError(
            "There will be no best checkpoint. That takes evaluators, and validation_opponents "
            "who are not the test's."
        )
    response_options = {name: options.pop(name) for name in RESPONSE_OPTIONS if name in options}
    options = _convert(config, options, settings.game)
    untrained = Opened(
        asdict(settings), initial_weights(plan), provenance=plan.provenance, origin=Origin.of(".")
    )
    test_plan = plan_saved_test(untrained, options)
    if "opponents" in options and "test_pass" not in options:
        test_plan = with_enough_trials(test_plan)
    options = {"test_pass": test_plan.settings.test_pass} | options
    if own_kinds(test_plan.test) and not plan.partners:
        raise InputError(
            "This method generates no partners. Put `test_opponents: generated` in the shared "
            "settings, and all methods will be tested with the same."
        )
    if not normalise:
        return options | best, test_plan
    check_normalisable(test_plan)
    return options | best | response_options | {"normalise": True}, test_plan


def _check_metric(metric: str, test_plan: Plan) -> None:
    known = [*COMMON_METRICS, *test_plan.game.spec.statistics]
    if metric not in known:
        raise InputError(f"figure: There is no metric {metric!r}. The game has {', '.join(known)}.")


def _reference_scores(game: GameConfig, test_plan: Plan) -> tuple[float, float] | None:
    """Return the values that score 0 and 1, with names of known limits turned into numbers."""
    scores = game.reference_scores
    if not scores:
        return (0, 1) if game.metric == SHARE else None
    limits: Mapping[str, float] = {}
    names = [score for score in scores if isinstance(score, str)]
    # A game's known limits hold only against its standard test pool.
    opponents = tuple(lineup.name for lineup in test_plan.test)
    if names and opponents == test_plan.game.pools.get("test"):
        limits = test_plan.game.limits.get(game.metric, {})
    for name in names:
        if name not in limits:
            raise InputError(
                f"marks: No reference score {name!r} is known for this game's {game.metric} "
                f"against these opponents.{suggestion(name, limits) or ' Write a number.'}"
            )
    low, high = (float(limits[score] if isinstance(score, str) else score) for score in scores)
    if low == high or not math.isfinite(high - low):
        raise InputError("marks must be two finite numbers that differ.")
    return low, high
