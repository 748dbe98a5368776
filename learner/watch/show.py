"""Chooses how a trial is shown: as a GIF, or in the terminal."""

import sys
from collections import deque
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path

from rich.console import Console

from sparring.learner.watch import terminal
from sparring.learner.watch.frame import Frame
from sparring.learner.watch.gif import MAX_FRAMES, GifWriter
from sparring.learner.watch.match import Match
from sparring.learner.watch.trial import play_trial


def show_trial(match: Match, *, gif: Path | None, text: bool, fps: float, every: int) -> None:
    """Play the match and show it. The keywords are the flags of `sparring watch`."""
    console = Console()
    writer = GifWriter(match.title, gif, fps) if gif else None
    animated = console.is_terminal and not (console.is_dumb_terminal or text or writer)
    has_colour = console.color_system is not None and not console.no_color
    render = writer is not None or (animated and has_colour)
    frames = play_trial(match, render=render, every=every, warn=_warn)
    if writer:
        frames = _also_add_to(writer, frames)

    if animated:
        terminal.animate(match.title, frames, fps, console)
    elif text or not writer:
        terminal.print_lines(match.title, frames)
    else:
        deque(takewhile(lambda _: not writer.is_full, frames), maxlen=0)  # This plays the trial.
    if writer and writer.images:
        writer.save()
        print(f"Wrote {len(writer.images):,} frames to {writer.path}")
        if writer.is_full:
            _warn(f"A GIF ends at {MAX_FRAMES:,} frames. Skip steps with --every to see more.")


def _warn(message: str) -> None:
    print(message, file=sys.stderr)


def _also_add_to(writer: GifWriter, frames: Iterator[Frame]) -> Iterator[Frame]:
    for frame in frames:
        if not writer.is_full:
            writer.add(frame)
        yield frame
