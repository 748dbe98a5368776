"""The quick check before every run. It plays a little, and looks for what would mislead.

What has one safe reading is put in the `Reading`, and what is ambiguous is refused. The play is
in a fork, so that a game may crash, hang or be spoilt by a second copy at no cost to the run.
"""

import logging
import os
import signal
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from itertools import count, islice
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Any, NamedTuple, NoReturn

from envs.adapters.batch import AdaptedBatch
from envs.adapters.game import AdaptedGame
from envs.adapters.joined import JoinedBatch
from envs.adapters.random_play import episode
from envs.adapters.reading import Levels, Reading, Rules
from envs.adapters.samples import Samples
from envs.game import Batch, Game
from protocols.errors import InputError, UserCodeError

# The same for every run, so that all runs of a game lay its observations out alike.
SEED, MOVES = 0, 128
ENOUGH = ((32, 0.15), (4, 1.5))  # moves in seconds; a slower game is played less
MORE_MOVES, MORE_S = 1024, 0.5  # at most, for figures that only some endings have
PATIENCE_S = 30.0  # for one call of the game
SECOND_COPY_S = 5.0  # by which a call may be slower beside another copy, besides being 5 times so
FAILED = b"failed"


class Unopened(Exception):
    """The game could be made in this process, but not in its fork."""


class Findings(NamedTuple):
    levels: Levels
    one_copy: bool
    statistics: Rules


def survey(game: Game, reading: Reading) -> Reading:
    """`reading`, with nothing left undecided. `game` was loaded by it."""
    found = _findings(game) if isinstance(game, AdaptedGame) else Findings({}, False, {})
    undecided = (name for name in found._fields if getattr(reading, name) is None)
    return replace(reading, **{name: getattr(found, name) for name in undecided})


def _findings(game: AdaptedGame) -> Findings:
    try:
        with _forked(lambda pipe: _examine(game, pipe.send)) as pipe:
            slowest_s, first = _listen(pipe, PATIENCE_S)
            if first is not None:
                (levels, figures), patience_s = first, SECOND_COPY_S + 5 * slowest_s
                if _listen(pipe, patience_s)[1] is not False:
                    return Findings(levels, True, figures)
                return Findings(levels, False, _listen(pipe, patience_s)[1] or figures)
        trouble = f"crashed, or stood still for {PATIENCE_S:.0f} s,"
    except Unopened:  # Some engines start once in a process's life, and CUDA does not fork.
        try:
            game.batch(1).close()
        except (InputError, UserCodeError):
            return Findings(Samples(game).levels(), True, {})
        trouble = "cannot be made in a forked process, as is done"
    logging.getLogger("sparring").warning(
        f"{game.spec.name} {trouble} in the check before the run. The run goes on unchecked."
    )
    return Findings(Samples(game).levels(), False, {})


def _listen(pipe: Connection, patience_s: float) -> tuple[float, Any]:
    """The longest silence, and the next finding: None if the fork died or fell silent."""
    slowest_s, began = 0.0, time.perf_counter()
    with suppress(EOFError):
        while pipe.poll(patience_s):
            finding = pipe.recv()
            slowest_s, began = max(slowest_s, time.perf_counter() - began), time.perf_counter()
            if isinstance(finding, Exception):
                raise finding
            if finding is not None:
                return slowest_s, finding
    return slowest_s, None


def _examine(game: AdaptedGame, send: Callable[[object], None]) -> None:
    """Sends levels and figures, whether copies clash, more figures, and None as a sign of life."""
    samples, alone = Samples(game), list[bytes]()
    try:
        batch = game.batch(1)
    except (InputError, UserCodeError):
        send(Unopened())
        return
    with _closed(batch):
        if seeks_figures := game.reading.statistics is None:
            _start_listening(batch)
        began, enough = time.perf_counter(), None
        for digest in islice(_play(batch, SEED, send), MOVES):
            alone.append(digest)
            if digest != FAILED:
                samples.take(batch)
            spent_s = time.perf_counter() - began
            if any(len(alone) >= moves and spent_s > seconds for moves, seconds in ENOUGH):
                enough = enough or len(alone)
            # The levels must not depend on the clock.
            if enough and not (game.reading.levels is None and samples.may_have_levels):
                break
        if game.reading.levels is None:  # Stored runs have theirs, and go on as they are.
            samples.check_precision()
        alone, asked = alone[:enough], game.reading.one_copy is None
        repeats = asked and list(islice(_play(batch, SEED, send), len(alone))) == alone
        send((samples.levels(), _heard(batch)))
        send(clashes := asked and _clashes(game, batch, alone, repeats, send))
        if seeks_figures and not clashes and spent_s < len(alone) * MORE_S:
            deadline = time.perf_counter() + MORE_S
            with suppress(InputError):  # Training will say so, if it gets there.
                for _ in islice(_play(batch, SEED + 1, send), MORE_MOVES):
                    if time.perf_counter() > deadline:
                        break
            send(_heard(batch))


def _start_listening(batch: Batch) -> None:
    if isinstance(batch, JoinedBatch):
        batch.ask(0, _start_listening)
    elif isinstance(batch, AdaptedBatch):
        batch.listen()


def _heard(batch: Batch) -> Rules:
    if isinstance(batch, JoinedBatch):
        return dict(batch.ask(0, _heard))
    return batch.listener.rules() if isinstance(batch, AdaptedBatch) and batch.listener else {}


def _clashes(
    game: Game, first: Batch, alone: list[bytes], repeats: bool, send: Callable[[object], None]
) -> bool:
    """Whether a second copy fails to open, or changes how the first one plays."""
    try:
        second = game.batch(1)
        with _closed(second):
            both = zip(_play(first, SEED, send), _play(second, SEED + 1, send), strict=False)
            ours, theirs = map(list, zip(*islice(both, len(alone)), strict=True))
    except (InputError, UserCodeError):
        return True
    never_started = set(theirs) == {FAILED} != set(alone)
    return never_started or (repeats and ours != alone)


def _play(batch: Batch, seed: int, send: Callable[[object], None]) -> Iterator[bytes]:
    """Episode after episode. One in which the game raises is given up, as in training."""
    for number in count():
        try:
            for digest in episode(batch, seed, number):
                send(None)
                yield digest
        except UserCodeError:
            send(None)
            yield FAILED


@contextmanager
def _closed(batch: Batch) -> Iterator[None]:
    """Closing may fail once copies have clashed."""
    try:
        yield
    finally:
        with suppress(UserCodeError):
            batch.close()


@contextmanager
def _forked(work: Callable[[Connection], None]) -> Iterator[Connection]:
    ours, theirs = Pipe(duplex=False)
    sys.stdout.flush()
    sys.stderr.flush()
    if not (child := os.fork()):
        ours.close()
        _work_and_exit(work, theirs)
    theirs.close()
    try:
        with closing(ours):
            yield ours
            ours.poll(SECOND_COPY_S)  # Its end closes the pipe. Let it close its games first.
    finally:
        for kill in (os.killpg, os.kill):  # with any engine that it has started
            with suppress(ProcessLookupError):
                kill(child, signal.SIGKILL)
        os.waitpid(child, 0)


def _work_and_exit(work: Callable[[Connection], None], pipe: Connection) -> NoReturn:
    try:
        os.setsid()
        os.dup2(2, 1)  # Standard output belongs to the command.
        work(pipe)
    except (InputError, UserCodeError) as error:
        pipe.send(error)
    except Exception as error:  # Our own fault, which must not pass for the game's.
        pipe.send(RuntimeError("".join(traceback.format_exception(error))))
    finally:
        os._exit(0)
