"""The ways to watch: as a GIF, in the terminal, or from the opponent's seat."""

import sys
from collections import deque
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path

from rich.console import Console

from learner.jobs.watch import terminal
from learner.jobs.watch.gif import MOST_FRAMES, Film
from learner.jobs.watch.match import Match
from learner.jobs.watch.moment import Moment
from learner.jobs.watch.person import PERSON
from learner.jobs.watch.trial import play


def watch(match: Match, *, gif: Path | None, text: bool, fps: float, every: int) -> None:
    console, person = Console(), PERSON in match.lineup.occupants
    film = Film(match.title, gif, fps) if gif else None
    moving = console.is_terminal and not console.is_dumb_terminal and not (text or film or person)
    pictures = bool(film) or (moving and console.color_system is not None and not console.no_color)
    moments = play(match, pictures=pictures, every=every, announce=_warn)
    if film:
        moments = _filmed(moments, film)

    if person:
        _host(match, moments, console)
    elif moving:
        terminal.animate(match.title, moments, fps, console)
    elif text or not film:
        terminal.print_lines(match.title, moments)
    else:
        _last(takewhile(lambda _: not film.full, moments))
    if film and film.frames:
        film.save()
        print(f"Wrote {len(film.frames):,} frames to {film.path}")
        if film.full:
            _warn(f"A GIF ends at {MOST_FRAMES:,} frames. Skip steps with --every to see more.")


def _warn(message: str) -> None:
    print(message, file=sys.stderr)


def _filmed(moments: Iterator[Moment], film: Film) -> Iterator[Moment]:
    for moment in moments:
        if not film.full:
            film.add(moment)
        yield moment


def _last(moments: Iterator[Moment]) -> Moment | None:
    """Plays them all."""
    return next(iter(deque(moments, maxlen=1)), None)


def _host(match: Match, moments: Iterator[Moment], console: Console) -> None:
    """The agent's belief follows from its cards too, so it is told only when play is over."""
    settings = match.plan.settings
    episodes = settings.episodes_per_pass
    print(
        f"You play {settings.game} against the agent. Episodes: {episodes}, seed {settings.seed}\n"
    )
    if (last := _last(moments)) is None:
        print("You left before the first move.")
        return
    played = last.episode + last.over
    print(f"You end at {0 - last.total:+g}. Episodes played to their end: {played}.")
    for belief in last.beliefs:
        print("Of its training opponents, the agent took you for:")
        console.print(terminal.belief_table(belief))
