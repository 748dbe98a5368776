"""Plays a game briefly at random, and reports what it is, how fast, and which rules it breaks."""

import hashlib
import math
import textwrap
import time
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from envs.adapters.audit import Audit
from envs.adapters.errors import one_line
from envs.adapters.game import AdaptedGame
from envs.game import Batch, Game, View
from protocols.arrays import Doubles, Ints
from protocols.errors import InputError, UserCodeError
from protocols.specs import ActionSpec, GameSpec, ObservationSpec, SeatSpec
from protocols.streams import Purpose, draw_seeds, stream

STEP_CAP = 10_000
SUSPICIOUS_LENGTH = 1_000  # A shorter episode that the clock stopped says nothing of the game.
FAST_STEPS_PER_S = 1_000  # Slower games are timed alone, since making many could take long.


@dataclass(frozen=True)
class SeatReport:
    spec: SeatSpec
    observation_space: str | None  # as the game declares it; None for a built-in game
    action_space: str | None
    mean_return: float | None  # of random play, if any episode ended


@dataclass(frozen=True)
class Report:
    """`str(report)` is the text for the user."""

    game: str
    api: str
    seats: tuple[SeatReport, ...]
    max_steps: int | None
    episodes: int  # that were played to their end
    mean_steps: float | None  # of the busiest seat in those episodes
    steps_per_s: float | None  # of all seats together, resets included; None if play failed
    width: int  # the games in the batch that was timed
    breaches: tuple[str, ...]  # each with its remedy

    @property
    def ok(self) -> bool:
        return not self.breaches

    def __str__(self) -> str:
        length = (
            f"at most {_count(self.max_steps, 'step')}" if self.max_steps else "no declared limit"
        )
        if self.mean_steps is not None:
            length += f"; {self.mean_steps:,.1f} on average in {self.episodes:,} played at random"
        else:
            length += "; none was played to its end"
        lines = [f"{self.game} ({self.api})", "", *self._seat_lines(), f"Episodes: {length}"]
        if self.steps_per_s is not None:
            lines.append(f"Speed: {self.steps_per_s:,.0f} steps/s in a batch of {self.width}")
        lines += ["", "No breach of the API was found." if self.ok else "Breaches of the API:"]
        lines += [f"- {textwrap.indent(breach, '  ').lstrip()}" for breach in self.breaches]
        return "\n".join(lines)

    def _seat_lines(self) -> list[str]:
        alike: dict[tuple[str, str], list[SeatReport]] = {}
        for seat in self.seats:
            sees = _as(seat.observation_space, _describe_observation(seat.spec.observation))
            plays = _as(seat.action_space, _describe_action(seat.spec.action))
            alike.setdefault((sees, plays), []).append(seat)
        lines = []
        for (sees, plays), seats in alike.items():
            lines.append(", ".join(seat.spec.name for seat in seats))
            lines += [f"  observation    {sees}", f"  action         {plays}"]
            if self.episodes:
                returns = ", ".join(f"{seat.mean_return:.4g}" for seat in seats)
                lines.append(f"  random return  {returns}")
            lines.append("")
        return lines


@dataclass(frozen=True)
class _Episode:
    number: int
    moves: int  # steps of the batch
    steps: Ints  # [S]
    returns: Doubles  # [S]
    ended: bool  # by the game's rules or its horizon, not by the clock or the step cap
    digest: bytes  # of all that the seats were shown and paid


def check_game(game: Game, seed: int = 0, seconds: float = 3.0) -> Report:
    """Takes about `seconds`: a third each to audit episodes, to replay them, and to time play."""
    audit = Audit()
    episodes: list[_Episode] = []
    width, steps_per_s = 1, None
    try:
        with closing(game.batch(1, step_cap=None if game.spec.max_steps else STEP_CAP)) as batch:
            _play(game.spec, batch, seed, 0, most_moves=1)  # A first step may compile the game.
            deadline = time.perf_counter() + seconds / 3
            while not episodes or time.perf_counter() < deadline:
                episodes.append(_play(game.spec, batch, seed, len(episodes), audit, deadline))
        _check_ending(game.spec, episodes, audit)
        _check_repetition(game, seed, episodes, audit)
        if sum(episode.steps.sum() for episode in episodes) > FAST_STEPS_PER_S * seconds / 3:
            width = 256 if game.cheap else 32
        steps_per_s = _speed(game, width, seed, seconds / 3)
    except (InputError, UserCodeError) as error:
        audit.note("error", str(error))

    ended = [episode for episode in episodes if episode.ended]
    return Report(
        game=game.spec.name,
        api=game.driver.api if isinstance(game, AdaptedGame) else "batched",
        seats=_seats(game, ended),
        max_steps=game.spec.max_steps,
        episodes=len(ended),
        mean_steps=float(np.mean([episode.steps.max() for episode in ended])) if ended else None,
        steps_per_s=steps_per_s,
        width=width,
        breaches=audit.breaches,
    )


def act_at_random(spec: GameSpec, view: View, rng: np.random.Generator) -> None:
    """Write a uniform legal action for every seat of every game."""
    for index, seat in enumerate(spec.seats):
        choices, action = seat.action.choices, view.action[index]  # [B, A]
        legal = view.legal[index]  # [B, L]
        draws = np.split(legal + rng.random(legal.shape), np.cumsum(choices, dtype=int), axis=1)
        for choice in range(len(choices)):
            action[:, choice] = draws[choice].argmax(axis=1)
        reals = action[:, len(choices) : seat.action.size]
        reals[:] = rng.uniform(-1, 1, reals.shape)


def _play(
    spec: GameSpec,
    batch: Batch,
    seed: int,
    number: int,
    audit: Audit | None = None,
    deadline: float = math.inf,
    most_moves: float = math.inf,
) -> _Episode:
    """One episode in a batch of one. Its deal and its actions follow from `seed` and `number`."""
    view, rng = batch.view, stream(seed, Purpose.CHECK, number)
    digest, moves = hashlib.sha256(), 0
    steps, returns = np.zeros(len(spec.seats), np.int64), np.zeros(len(spec.seats))
    view.reward.fill(0)
    _start(batch, np.arange(1), rng)
    while True:
        due = np.flatnonzero(view.turn[:, 0] | view.over[0])
        for index in due:
            digest.update(view.obs(spec.seats[index].observation)[index, 0].tobytes())
        digest.update(view.turn.tobytes() + view.legal[view.turn].tobytes() + view.reward.tobytes())
        if audit is not None:
            audit.inspect(batch)
        returns[due] += view.reward[due, 0]
        view.reward[due] = 0
        if view.over[0] or moves >= most_moves or (moves and time.perf_counter() > deadline):
            ended = bool(view.over[0] and not view.incomplete[0])
            return _Episode(number, moves, steps, returns, ended, digest.digest())
        steps += view.turn[:, 0]
        moves += 1
        act_at_random(spec, view, rng)
        batch.step()


def _start(batch: Batch, games: Ints, rng: np.random.Generator) -> None:
    batch.begin_trial(games, draw_seeds(rng, len(games)))
    batch.reset(games, draw_seeds(rng, len(games)))


def _check_ending(spec: GameSpec, episodes: list[_Episode], audit: Audit) -> None:
    unended = max((episode.steps.max() for episode in episodes if not episode.ended), default=0)
    enough = STEP_CAP if any(episode.ended for episode in episodes) else SUSPICIOUS_LENGTH
    if spec.max_steps is None and unended >= enough:
        audit.note(
            "endless",
            f"An episode had not ended after {unended:,} steps of random play. "
            "Truncate long episodes in the game, or train with --horizon.",
        )


def _check_repetition(game: Game, seed: int, episodes: list[_Episode], audit: Audit) -> None:
    """Replays in a new game and in reverse, to catch what lingers from earlier episodes too."""
    with closing(game.batch(1, step_cap=None if game.spec.max_steps else STEP_CAP)) as batch:
        for episode in reversed(episodes):
            replay = _play(game.spec, batch, seed, episode.number, most_moves=episode.moves)
            if replay.digest != episode.digest:
                audit.note(
                    "repetition",
                    "The same seed and actions gave two different episodes. Let reset(seed=...) "
                    "seed every generator, and clear all that the last episode left behind.",
                )
                return


def _speed(game: Game, width: int, seed: int, seconds: float) -> float:
    """Counts the time inside the batch only, and none for choosing actions."""
    rng = stream(seed, Purpose.CHECK)
    steps, spent_s = 0, 0.0
    with closing(game.batch(width)) as batch:
        view = batch.view
        _start(batch, np.arange(width), rng)
        deadline = time.perf_counter() + seconds
        while not spent_s or time.perf_counter() < deadline:
            act_at_random(game.spec, view, rng)
            steps += int(view.turn.sum())
            start = time.perf_counter()
            batch.step()
            if len(over := np.flatnonzero(view.over)):
                batch.reset(over, draw_seeds(rng, len(over)))
            spent_s += time.perf_counter() - start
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


def _describe_observation(spec: ObservationSpec) -> str:
    parts = [f"a {'×'.join(map(str, shape))} image" for shape in spec.images]
    if spec.floats or not parts:
        normalised = sum(stop - start for start, stop in spec.unscaled)
        note = f" ({normalised} normalised)" if normalised else ""
        parts.append(_count(spec.floats, "float") + note)
    return " and ".join(parts)


def _describe_action(spec: ActionSpec) -> str:
    parts = [_count(spec.reals, "real")] if spec.reals else []
    if spec.choices:
        counts = " or ".join(map(str, sorted(set(spec.choices))))
        parts.insert(0, f"{_count(len(spec.choices), 'choice')} among {counts}")
    return " and ".join(parts)


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _as(space: str | None, encoding: str) -> str:
    return encoding if space is None else f"{space}, as {encoding}"
