"""Plays a game briefly at random, and reports what it is, how fast, and which rules it breaks."""

import hashlib
import math
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import count

import numpy as np

from envs.adapters.audit import inspect
from envs.adapters.errors import one_line
from envs.adapters.game import AdaptedGame
from envs.adapters.random_play import act_at_random, episode, start
from envs.adapters.report import Report, SeatReport, counted
from envs.adapters.twins import NOTICE, original_of
from envs.game import Batch, Game
from protocols.arrays import Doubles, Ints
from protocols.errors import InputError, UserCodeError
from protocols.streams import Purpose, draw_seeds, stream

STEP_CAP = 10_000
MOST_FAILURES = 10  # in a row, as in training
FAST_STEPS_PER_S = 1_000  # Slower games are timed alone, since making many could take long.


@dataclass(frozen=True)
class _Episode:
    number: int
    moves: int  # steps of the batch
    steps: Ints  # [S]
    returns: Doubles  # [S]
    paid: bool  # whether any reward was
    ended: bool  # by the game's rules or its horizon, not by the clock or the step cap
    digest: bytes  # of all that the seats were shown and paid


def check_game(game: Game, seed: int = 0, seconds: float = 3.0) -> Report:
    """Takes about `seconds`: a third each to audit episodes, to replay them, and to time play."""
    cautions: dict[str, str] = {}  # the first of each kind
    breaches: list[str] = []
    episodes: list[_Episode] = []
    width, steps_per_s = 1, None
    alone = isinstance(game, AdaptedGame) and game.reading.one_copy
    try:
        with closing(_batch_of_one(game)) as batch:
            _audit(batch, seed, seconds / 3, episodes, cautions)
        if not _repeats(game, seed, episodes):
            breaches.append(
                "The same seed and actions gave two different episodes. Let reset(seed=...) "
                "seed every generator, and clear all that the last episode left behind."
            )
        steps = sum(episode.steps.sum() for episode in episodes)
        if steps > FAST_STEPS_PER_S * seconds / 3 and not alone:
            width = 256 if game.cheap else 32
        steps_per_s = _speed(game, width, seed, seconds / 3)
    except (InputError, UserCodeError) as error:
        breaches.append(str(error))

    ended = [episode for episode in episodes if episode.ended]
    original = original_of(game)
    return Report(
        game=game.spec.name,
        api=original.outline.api if isinstance(original, AdaptedGame) else "batched",
        seats=_seats(original, ended),
        max_steps=game.spec.max_steps,
        episodes=len(ended),
        mean_steps=float(np.mean([episode.steps.max() for episode in ended])) if ended else None,
        steps_per_s=steps_per_s,
        width=width,
        readings=(*[NOTICE] * (game is not original), *_readings(original)),
        cautions=(*_doubts(game, episodes), *cautions.values()),
        breaches=tuple(breaches),
    )


def _batch_of_one(game: Game) -> Batch:
    return game.batch(1, step_cap=None if game.spec.max_steps else STEP_CAP)


def _audit(
    batch: Batch, seed: int, seconds: float, episodes: list[_Episode], cautions: dict[str, str]
) -> None:
    with suppress(UserCodeError):
        _play(batch, seed, 0, most_moves=1)  # A first step may compile the game.
    deadline, failures = time.perf_counter() + seconds, 0
    for number in count():
        try:
            episodes.append(_play(batch, seed, number, cautions, deadline))
            failures = 0
        except UserCodeError as error:
            if (failures := failures + 1) == MOST_FAILURES:
                cautions.pop("raises", None)
                raise
            cautions.setdefault("raises", f"Training plays again where this happens: {error}")
        if not failures and time.perf_counter() > deadline:
            return


def _play(
    batch: Batch,
    seed: int,
    number: int,
    cautions: dict[str, str] | None = None,
    deadline: float = math.inf,
    most_moves: float = math.inf,
) -> _Episode:
    view, digest, paid = batch.view, hashlib.sha256(), False
    steps, returns = np.zeros(len(view.turn), np.int64), np.zeros(len(view.turn))
    for moves, shown in enumerate(episode(batch, seed, number)):
        digest.update(shown)
        for kind, caution in inspect(batch).items() if cautions is not None else ():
            cautions.setdefault(kind, caution)  # type: ignore[union-attr]
        returns += view.reward[:, 0]
        paid |= bool(view.reward.any())
        if moves >= most_moves or (moves and time.perf_counter() > deadline):
            break
        steps += view.turn[:, 0]
    ended = bool(view.over[0] and not view.incomplete[0])
    return _Episode(number, moves, steps, returns, paid, ended, digest.digest())


def _repeats(game: Game, seed: int, episodes: list[_Episode]) -> bool:
    """Replays in a new game and in reverse, to catch what lingers from earlier episodes too."""
    with closing(_batch_of_one(game)) as batch:
        for first in reversed(episodes):
            with suppress(UserCodeError):  # That it raises at times is told apart.
                if _play(batch, seed, first.number, most_moves=first.moves).digest != first.digest:
                    return False
    return True


def _readings(game: Game) -> Iterator[str]:
    if not isinstance(game, AdaptedGame):
        return
    if game.reading.one_copy:
        yield "It allows one copy in a process, so each copy gets a process of its own."
    if figures := game.spec.statistics:
        yield f"Its own figures, from info: {', '.join(figures)}."
    for path, (first, last) in (game.reading.levels or {}).items():
        yield f"{path} holds whole numbers from {first} to {last}, and is shown by level too."


def _doubts(game: Game, episodes: list[_Episode]) -> Iterator[str]:
    """What random play could not vouch for."""
    if not episodes:
        return
    steps = sum(episode.steps.max() for episode in episodes)
    unended = max((episode.steps.max() for episode in episodes if not episode.ended), default=0)
    none_ended = not any(episode.ended for episode in episodes)
    if game.spec.max_steps is None and (none_ended or unended >= STEP_CAP):
        yield (
            f"An episode had not ended after {counted(unended, 'step')} of random play. If it "
            "never does, truncate it in the game, or train with --horizon."
        )
    elif none_ended:
        yield "No episode was played to its end in the time, so endings were not checked."
    if not steps:
        yield "No agent was ever asked to act. Let reset put the agents in `agents`."
    elif not any(episode.paid for episode in episodes):
        yield (
            f"No reward was paid in {counted(steps, 'step')} of random play. If rewards are rare, "
            "learning will be slow to start; otherwise see that step returns them."
        )


def _speed(game: Game, width: int, seed: int, seconds: float) -> float:
    """Counts the time inside the batch only, and none for choosing actions."""
    rng = stream(seed, Purpose.CHECK)
    steps, spent_s = 0, 0.0
    with closing(game.batch(width)) as batch:
        view = batch.view
        deadline, failures = time.perf_counter() + seconds, 0
        while not spent_s or time.perf_counter() < deadline:
            try:
                if not view.turn.any():
                    start(batch, np.arange(width), rng)
                act_at_random(game.spec, view, rng)
                acting, began = int(view.turn.sum()), time.perf_counter()
                batch.step()
                if len(over := np.flatnonzero(view.over)):
                    batch.reset(over, draw_seeds(rng, len(over)))
                steps, spent_s = steps + acting, spent_s + time.perf_counter() - began
            except UserCodeError:
                if (failures := failures + 1) > MOST_FAILURES and not spent_s:
                    raise
                view.turn.fill(False)
    return steps / spent_s


def _seats(game: Game, ended: list[_Episode]) -> tuple[SeatReport, ...]:
    codecs = list(game.codecs.values()) if isinstance(game, AdaptedGame) else []
    return tuple(
        SeatReport(
            seat,
            one_line(codecs[index].observation_space) if codecs else None,
            one_line(codecs[index].action_space) if codecs else None,
            float(np.mean([episode.returns[index] for episode in ended])) if ended else None,
        )
        for index, seat in enumerate(game.spec.seats)
    )
