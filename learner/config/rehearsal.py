"""Tries the user's test opponents before training, so that a broken one does not cost a run."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from time import perf_counter

import numpy as np

from sparring.actors.play.arena import Arena
from sparring.actors.play.network_player import NetworkPlayer
from sparring.actors.play.player_factory import PlayerFactory
from sparring.actors.workers.isolation import Failures, isolated
from sparring.envs.game import Game
from sparring.protocols.errors import InputError, UserCodeError
from sparring.protocols.messages import Lineup, Occupant, Weights, sources_in
from sparring.protocols.streams import Purpose, stream

EPISODES, MAX_TICKS = 3, 32  # for each line-up
SECONDS = 2.0  # Slow opponents, or very many, are not all tried.
PATIENCE_S = 5.0  # for one move. What takes longer is left to the test.
ONE_SEAT = "\nIt is tested in every seat. If it fits only one, name that seat, as in SEAT=SPEC."


def rehearse(game: Game, lineups: Sequence[Lineup]) -> None:
    """Raise InputError if the code in some line-up fails every time that it meets random play."""
    if not sources_in(lineups, "code"):
        return
    from sparring.envs.check.before_run import ask_in_fork  # It imports Gymnasium.

    # In a fork, whatever the opponents remember of this is lost.
    if error := ask_in_fork(partial(_first_error, game, lineups), PATIENCE_S):
        raise InputError(error)


def _first_error(game: Game, lineups: Sequence[Lineup], heartbeat: Callable[[], None]) -> str:
    began = perf_counter()
    for lineup in lineups:
        if (code := lineup.sources("code")) and perf_counter() - began < SECONDS:
            try:
                Failures().retry(partial(_play, game, lineup, heartbeat), lambda: None)
            except (InputError, UserCodeError) as error:
                changes_seats = sum(other.sources("code") == code for other in lineups) > 1
                return str(error) + ONE_SEAT * changes_seats
    return ""


def _play(game: Game, lineup: Lineup, heartbeat: Callable[[], None], attempt: int) -> None:
    """Play a few turns, with random players in all the seats that hold no code."""
    seated = (who if who.kind == "code" else Occupant("random") for who in lineup.occupants)
    rng, player_factory = stream(0, Purpose.MEASURES, attempt), PlayerFactory(NetworkPlayer)
    player_factory.use_weights(Weights(0, game.spec, {}, {}, {}), {})
    with isolated(rng), closing(game.batch(1)) as batch:
        arena = Arena(game, batch, player_factory, EPISODES)
        arena.start([replace(lineup, occupants=tuple(seated))], np.zeros((1, EPISODES), np.int64))
        while arena.running and arena.buffers.tick < MAX_TICKS:
            arena.tick(rng)
            heartbeat()
