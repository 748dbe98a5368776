"""`sparring check`: plays a game at random, and reports its spaces, speed and API breaches."""

import hashlib
import math
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
from gymnasium import spaces

from sparring.envs.adapters.adapted_game import AdaptedGame
from sparring.envs.adapters.concat_batch import ConcatBatch
from sparring.envs.adapters.driver_batch import DriverBatch
from sparring.envs.adapters.pettingzoo import AECDriver, ParallelDriver
from sparring.envs.check.report import CheckReport, SeatReport, count_noun
from sparring.envs.compiled import TWIN_NOTICE, original_of
from sparring.envs.errors import one_line
from sparring.envs.game import Batch, Game
from sparring.envs.randomness import act_at_random, random_episode, start_trials
from sparring.envs.spaces.masks import MASK_KEY, find_ignored_mask_method
from sparring.protocols.arrays import Doubles, Ints
from sparring.protocols.errors import InputError, UserCodeError
from sparring.protocols.streams import Purpose, draw_seeds, stream

STEP_CAP = 10_000
MAX_FAILURES = 10  # in a row, as in training
FAST_STEPS_PER_S = 1_000  # Slower games are timed alone, since making many could take long.


@dataclass(frozen=True)
class _Episode:
    number: int
    moves: int  # steps of the batch
    steps: Ints  # [S]
    returns: Doubles  # [S]
    rewarded: bool  # whether any reward was not zero
    ended: bool  # by the game's rules or its horizon, not by the clock or the step cap
    digest: bytes  # of all observations, masks and rewards


def check_game(game: Game, seed: int = 0, seconds: float = 3.0) -> CheckReport:
    """Check the game for about `seconds`: a third each to audit, to replay and to time it."""
    cautions: dict[str, str] = {}  # the first of each kind
    breaches: list[str] = []
    episodes: list[_Episode] = []
    width, steps_per_s = 1, None
    one_copy = isinstance(game, AdaptedGame) and game.adapter_options.one_copy
    try:
        with closing(_batch_of_one(game)) as batch:
            _audit_episodes(batch, seed, seconds / 3, episodes, cautions)
        if not _is_repeatable(game, seed, episodes):
            breaches.append(
                "The same seed and actions gave two different episodes. Let reset(seed=...) "
                "seed every generator, and clear all that the last episode left behind."
            )
        steps = sum(episode.steps.sum() for episode in episodes)
        if steps > FAST_STEPS_PER_S * seconds / 3 and not one_copy:
            width = 256 if game.cheap else 32
        steps_per_s = _measure_speed(game, width, seed, seconds / 3)
    except (InputError, UserCodeError) as error:
        breaches.append(str(error))

    ended = [episode for episode in episodes if episode.ended]
    original = original_of(game)
    return CheckReport(
        game=game.spec.name,
        api=original.env_info.api if isinstance(original, AdaptedGame) else "batched",
        seats=_seat_reports(original, ended),
        max_steps=game.spec.max_steps,
        episodes=len(ended),
        mean_steps=float(np.mean([episode.steps.max() for episode in ended])) if ended else None,
        steps_per_s=steps_per_s,
        width=width,
        readings=(*[TWIN_NOTICE] * (game is not original), *_describe_options(original)),
        cautions=(*_coverage_cautions(game, episodes), *cautions.values()),
        breaches=tuple(breaches),
    )


def _batch_of_one(game: Game) -> Batch:
    return game.batch(1, step_cap=None if game.spec.max_steps else STEP_CAP)


def _audit_episodes(
    batch: Batch, seed: int, seconds: float, episodes: list[_Episode], cautions: dict[str, str]
) -> None:
    """Play for `seconds`, adding to `episodes` and `cautions`, which so survive an error."""
    with suppress(UserCodeError):
        _play_episode(batch, seed, 0, max_moves=1)  # A first step may compile the game.
    deadline, failures = time.perf_counter() + seconds, 0
    for number in count():
        try:
            episodes.append(_play_episode(batch, seed, number, cautions, deadline))
            failures = 0
        except UserCodeError as error:
            if (failures := failures + 1) == MAX_FAILURES:
                cautions.pop("raises", None)
                raise
            cautions.setdefault("raises", f"Training plays again where this happens: {error}")
        if not failures and time.perf_counter() > deadline:
            return


def _play_episode(
    batch: Batch,
    seed: int,
    number: int,
    cautions: dict[str, str] | None = None,
    deadline: float = math.inf,
    max_moves: float = math.inf,
) -> _Episode:
    view, digest, rewarded = batch.view, hashlib.sha256(), False
    steps, returns = np.zeros(len(view.turn), np.int64), np.zeros(len(view.turn))
    for moves, step_digest in enumerate(random_episode(batch, seed, number)):
        digest.update(step_digest)
        for kind, caution in _step_cautions(batch).items() if cautions is not None else ():
            cautions.setdefault(kind, caution)  # type: ignore[union-attr]
        returns += view.reward[:, 0]
        rewarded |= bool(view.reward.any())
        if moves >= max_moves or (moves and time.perf_counter() > deadline):
            break
        steps += view.turn[:, 0]
    ended = bool(view.over[0] and not view.incomplete[0])
    return _Episode(number, moves, steps, returns, rewarded, ended, digest.digest())


def _is_repeatable(game: Game, seed: int, episodes: list[_Episode]) -> bool:
    """Replay the episodes in a new game, in reverse to catch state that outlives a reset."""
    with closing(_batch_of_one(game)) as batch:
        for first in reversed(episodes):
            with suppress(UserCodeError):  # The audit reports a game that sometimes raises.
                if (
                    _play_episode(batch, seed, first.number, max_moves=first.moves).digest
                    != first.digest
                ):
                    return False
    return True


def _describe_options(game: Game) -> Iterator[str]:
    """Yield a sentence for each thing that the check before the run decided."""
    if not isinstance(game, AdaptedGame):
        return
    if game.adapter_options.one_copy:
        yield "It allows one copy in a process, so each copy gets a process of its own."
    yield from game.notices
    if metrics := game.spec.statistics:
        yield f"Its own metrics, from info: {', '.join(metrics)}."
    for path, (first, last) in (game.adapter_options.levels or {}).items():
        yield f"{path} holds whole numbers from {first} to {last}, and is shown by level too."
    images = (image for codec in game.codecs.values() for image in codec.layout.images)
    for shape, small in {x.shape: x.shape_in_row for x in images if x.factors != (1, 1)}.items():
        yield "Pictures of {} by {} pixels are shrunk to {} by {}.".format(*shape[:2], *small[:2])


def _coverage_cautions(game: Game, episodes: list[_Episode]) -> Iterator[str]:
    """Yield a caution for each thing that random play could not check."""
    if not episodes:
        return
    steps = sum(episode.steps.max() for episode in episodes)
    unended = max((episode.steps.max() for episode in episodes if not episode.ended), default=0)
    none_ended = not any(episode.ended for episode in episodes)
    if game.spec.max_steps is None and (none_ended or unended >= STEP_CAP):
        yield (
            f"An episode had not ended after {count_noun(unended, 'step')} of random play. If it "
            "never does, truncate it in the game, or train with --horizon."
        )
    elif none_ended:
        yield "No episode was played to its end in the time, so endings were not checked."
    if not steps:
        yield "No agent was ever asked to act. Let reset put the agents in `agents`."
    elif not any(episode.rewarded for episode in episodes):
        yield (
            f"No reward was paid in {count_noun(steps, 'step')} of random play. If rewards are "
            "rare, learning will be slow to start; otherwise see that step returns them."
        )


def _measure_speed(game: Game, width: int, seed: int, seconds: float) -> float:
    """Return steps per second, counting the time in the batch and not that of choosing actions."""
    rng = stream(seed, Purpose.CHECK)
    steps, spent_s = 0, 0.0
    with closing(game.batch(width)) as batch:
        view = batch.view
        deadline, failures = time.perf_counter() + seconds, 0
        while not spent_s or time.perf_counter() < deadline:
            try:
                if not view.turn.any():
                    start_trials(batch, np.arange(width), rng)
                act_at_random(game.spec, view, rng)
                acting, began = int(view.turn.sum()), time.perf_counter()
                batch.step()
                if len(over := np.flatnonzero(view.over)):
                    batch.reset(over, draw_seeds(rng, len(over)))
                steps, spent_s = steps + acting, spent_s + time.perf_counter() - began
            except UserCodeError:
                if (failures := failures + 1) > MAX_FAILURES and not spent_s:
                    raise
                view.turn.fill(False)
    return steps / spent_s


def _seat_reports(game: Game, ended: list[_Episode]) -> tuple[SeatReport, ...]:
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


def _step_cautions(batch: Batch) -> dict[str, str]:
    """Return cautions by kind about a batch of one game, from checks too slow for training."""
    if isinstance(batch, ConcatBatch):
        return dict(batch.call(0, _step_cautions))
    if not isinstance(batch, DriverBatch):
        return {}
    (driver,), found, step = batch.drivers, {}, batch.steps.max()
    lists_agents = type(driver) in (AECDriver, ParallelDriver) and not batch.view.over[0]
    for seat in driver.seats.values():
        who, codec = f"{seat.agent}, step {step}", seat.codec
        if batch.view.turn[seat.index, 0]:  # Terminal observations may well leave the space.
            if fault := _why_outside_space(
                codec.observation_space, seat.observation, "its observation"
            ):
                found["space"] = f"{who}: {fault}. Fix the observation or the space it declares."
            unmasked = codec.mask_names and codec.mask(seat.observation, seat.info) is None
            if not step and unmasked and (method := find_ignored_mask_method(driver.env)):
                found["mask"] = (
                    f"{seat.agent} may play any action, though the game has {method}. To forbid "
                    f"some, give a flag for each action in info[{MASK_KEY!r}]."
                )
        elif seat.ended and lists_agents and seat.agent in driver.env.agents:
            found["lingering"] = f"{who}: it has ended. Remove it from `agents`."
    return found


def _why_outside_space(space: spaces.Space[Any], value: Any, part: str) -> str | None:
    """Say which part of `value` is outside `space`, or None. Its shape is known to be right."""
    if space.contains(value):
        return None
    inner: Mapping[Any, spaces.Space[Any]] = {}
    if isinstance(space, spaces.Dict):
        inner = {key: child for key, child in space.spaces.items() if key in value}
    elif isinstance(space, spaces.Tuple):
        inner = dict(enumerate(space.spaces))
    elif isinstance(space, spaces.Box) and np.shape(value) == space.shape:
        array = np.asarray(value)
        if (outside := (array < space.low) | (array > space.high)).any():
            index = tuple(np.argwhere(outside)[0])
            bounds = f"{space.low[index]} to {space.high[index]}"
            return f"{part} holds {array[index]} where its space allows {bounds}"
        return f"{part} is {array.dtype}, but its space is {space.dtype}"
    faults = (
        _why_outside_space(child, value[key], f"{part}[{key!r}]") for key, child in inner.items()
    )
    return next(filter(None, faults), f"{part} is not in {one_line(space)}")
