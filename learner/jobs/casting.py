"""Who is recorded, and against whom."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from actors.workers.games import open_game
from envs.catalogue import BUILT_IN
from envs.game import Game
from learner.jobs.options import with_opponents
from learner.jobs.test import plan_saved_test
from learner.setup import resolve
from learner.setup.checks import check_fits
from learner.setup.opponents import read_occupant
from learner.setup.plan import Plan, plan_training
from protocols.checkpoint import read_checkpoint, run_of
from protocols.errors import InputError
from protocols.messages import Lineup, Occupant, Weights

OUR_CHOICES = ("actors", "address", "history_size")  # those that a test does not take


@dataclass(frozen=True)
class Casting:
    """The plan's test line-ups hold a learner in the player's place."""

    plan: Plan
    player: Occupant
    weights: Weights
    saved: dict[str, Weights]

    def lineups(self, temperature: float | None) -> list[Lineup]:
        player = self.player
        if temperature is not None:
            if player.kind not in ("learner", "saved"):
                raise InputError(
                    "Only a network has a temperature. Drop --temperature and --greedy."
                )
            player = replace(player, temperature=temperature)
        # Without a run, a copy of the learner is a copy of the player.
        stands_for = {"learner"} if player.kind == "learner" else {"learner", "self"}

        def seated(occupant: Occupant) -> Occupant:
            return player if occupant.kind in stands_for else occupant

        lineups = [
            replace(one, occupants=tuple(map(seated, one.occupants))) for one in self.plan.test
        ]
        if any(all(who.kind == "script" for who in lineup.occupants) for lineup in lineups):
            raise InputError(
                "The game's own scripts only answer others' moves, so they cannot fill every seat. "
                "Give --opponents random, a run or your own code."
            )
        return lineups


def cast(player: str, overrides: Mapping[str, Any]) -> Casting:
    """`player` is a run, a checkpoint or an opponent's SPEC."""
    path = run_of(player)
    return (_cast_run if path.exists() and path.suffix != ".py" else _cast_spec)(player, overrides)


def _cast_run(run: str, overrides: Mapping[str, Any]) -> Casting:
    checkpoint = read_checkpoint(run)
    ours = {name: value for name, value in overrides.items() if name in OUR_CHOICES}
    plan = plan_saved_test(checkpoint, {k: v for k, v in overrides.items() if k not in ours})
    here = replace(plan.settings, actors=None, address=None)  # not where the run was trained
    plan = replace(plan, settings=replace(here, **ours))
    return Casting(plan, Occupant("learner"), checkpoint.weights, plan.saved)


def _cast_spec(spec: str, overrides: Mapping[str, Any]) -> Casting:
    prefix = spec.partition(":")[0]
    if "game" not in overrides and prefix not in BUILT_IN:
        raise InputError(f"There is no run {spec}. If it is an opponent's SPEC, add --game.")
    settings = resolve.resolve(None, {"game": prefix} | dict(overrides))
    game = open_game(settings)
    player = read_occupant(spec, game)
    if player.kind == "self":
        raise InputError(f"{spec} stands for a run's own weights. Name the run instead.")
    if player.kind == "script":
        settings = replace(settings, opponents=settings.opponents or ("random",))
        if not settings.seat and settings.player_id is None:
            settings = replace(settings, seat=(_scripted_seat(spec, game),))
    settings = with_opponents(settings, game)

    # The player takes the place of a run's learner, against that run's test pool.
    plan = plan_training(replace(settings, actors=None, use_train_pool=bool(settings.opponents)))
    saved = dict(plan.saved)
    if player.kind == "saved":
        saved[player.source] = read_checkpoint(player.source).weights
        check_fits(saved[player.source], spec, plan.test, "learner", game.spec)
    if player.kind == "code":
        source = replace(plan.test[0], occupants=(player,) * len(game.spec.seats))
        plan = replace(plan, train=(source,))  # so that the workers are sent its file
    plan = replace(plan, settings=replace(plan.settings, actors=settings.actors))
    return Casting(plan, player, Weights(0, game.spec, {}, {}, {}), saved)


def _scripted_seat(spec: str, game: Game) -> str:
    *others, last = game.spec.seat_names
    for number, name in enumerate(others):
        with suppress(InputError):
            game.script(spec, number)
            return name
    game.script(spec, len(others))
    return last
