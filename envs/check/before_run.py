"""The quick check before every run, which looks for what would silently mislead training.

What has one safe interpretation goes into the `AdapterOptions`, and what is ambiguous is refused.
The game is played in a forked process, so that it may crash, hang or be corrupted by a second copy
at no cost to the run.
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
from functools import partial
from itertools import islice
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Any, NamedTuple, NoReturn

from sparring.envs.adapter_options import AdapterOptions, Levels, MetricRules
from sparring.envs.adapters.adapted_game import AdaptedGame
from sparring.envs.adapters.batch import AdaptedBatch
from sparring.envs.adapters.concat_batch import ConcatBatch
from sparring.envs.check.play_log import PlayLog
from sparring.envs.game import Batch, Game
from sparring.envs.randomness import FAILED, random_play
from sparring.protocols.errors import InputError, UserCodeError

# The same for every run, so that all runs of a game lay its observations out alike.
SEED, MAX_STEPS = 0, 128
ENOUGH_PLAY = ((32, 0.15), (4, 1.5))  # (steps, seconds): a slow game stops once past either pair
EXTRA_STEPS, EXTRA_S = 1024, 0.5  # further play, to find metrics that only some endings have
CALL_TIMEOUT_S = 30.0  # for one call of the game
GRACE_S = 5.0  # Beside a second copy, a call may take 5 times as long as before, plus this.
STILL_PICTURES = (
    "Warning: The game's pictures hardly ever changed in random play, so an agent may see nothing "
    "in them. If the game draws only with a render mode, give --game-arg render_mode=rgb_array."
)

NOT_REPEATABLE = (
    "Warning: The same seed and actions gave two different episodes, so a seed may not give the "
    "same weights. Let reset(seed=...) seed every generator, and clear what the last episode left."
)


class CannotOpenInFork(Exception):
    """The game could be made in this process, but not in its fork."""


class Findings(NamedTuple):
    """The fields of `AdapterOptions` that the check decides."""

    levels: Levels
    one_copy: bool
    statistics: MetricRules


def check_before_run(game: Game, adapter_options: AdapterOptions) -> AdapterOptions:
    """Return `adapter_options`, with which `game` was loaded, with nothing left undecided."""
    found = _check_in_fork(game) if isinstance(game, AdaptedGame) else Findings({}, False, {})
    undecided = (name for name in found._fields if getattr(adapter_options, name) is None)
    return replace(adapter_options, **{name: getattr(found, name) for name in undecided})


def ask_in_fork(
    question: Callable[[Callable[[], None]], str], timeout_s: float = CALL_TIMEOUT_S
) -> str | None:
    """Return `question(heartbeat)` from a fork, or None if the game fails or stands still there."""

    def work(pipe: Connection) -> None:
        pipe.send(question(lambda: pipe.send(None)))

    answer: str | None = None
    with suppress(InputError, RuntimeError), _run_in_fork(work) as pipe:
        answer = _receive(pipe, timeout_s)[1]
    return answer


def _check_in_fork(game: AdaptedGame) -> Findings:
    """Collect what `_run_checks` sends. If a second copy hangs or crashes, copies interfere."""
    try:
        with _run_in_fork(lambda pipe: _run_checks(game, pipe.send)) as pipe:
            slowest_s, first = _receive(pipe, CALL_TIMEOUT_S)
            if first is not None:
                (levels, metrics), timeout_s = first, GRACE_S + 5 * slowest_s
                if _receive(pipe, timeout_s)[1] is not False:
                    return Findings(levels, True, metrics)
                return Findings(levels, False, _receive(pipe, timeout_s)[1] or metrics)
    except CannotOpenInFork:  # Some engines start once in a process's life, and CUDA does not fork.
        return _check_here(game)
    logging.getLogger("sparring").warning(
        f"{game.spec.name} crashed, or stood still for {CALL_TIMEOUT_S:.0f} s, in the check before "
        "the run. The run goes on unchecked."
    )
    return Findings(PlayLog(game).levels(), False, {})


def _check_here(game: AdaptedGame) -> Findings:
    """Run the checks in this process, for a game that a fork cannot make."""
    sent: list[Any] = []
    _run_checks(game, sent.append)
    findings = [finding for finding in sent if finding is not None]
    if isinstance(findings[0], CannotOpenInFork):  # Its engine does not start a second time.
        return Findings(PlayLog(game).levels(), True, {})
    (levels, metrics), interfere, *more_metrics = findings
    return Findings(levels, interfere, more_metrics[0] if more_metrics else metrics)


def _receive(pipe: Connection, timeout_s: float) -> tuple[float, Any]:
    """Return the longest wait between messages, and the next finding.

    The finding is None if the fork died, or sent nothing for `timeout_s`.
    """
    slowest_s, began = 0.0, time.perf_counter()
    with suppress(EOFError):
        while pipe.poll(timeout_s):
            finding = pipe.recv()
            slowest_s, began = max(slowest_s, time.perf_counter() - began), time.perf_counter()
            if isinstance(finding, Exception):
                raise finding
            if finding is not None:
                return slowest_s, finding
    return slowest_s, None


def _run_checks(game: AdaptedGame, send: Callable[[object], None]) -> None:
    """Play the game in the fork, and send up to three findings.

    They are the levels and the metrics, then whether two copies interfere, then the metrics after
    further play. In between, None is sent as a heartbeat.
    """
    log, digests = PlayLog(game), list[bytes]()
    beat = partial(send, None)
    try:
        game.running_statistics(beat)
        batch = game.batch(1)
    except (InputError, UserCodeError):
        send(CannotOpenInFork())
        return
    with _closing_quietly(batch):
        if find_metrics := game.adapter_options.statistics is None:
            _start_finding_metrics(batch)
        began, enough_steps = time.perf_counter(), None
        for digest in islice(random_play(batch, SEED, beat), MAX_STEPS):
            digests.append(digest)
            if digest != FAILED:
                log.record(batch)
            spent_s = time.perf_counter() - began
            if any(len(digests) >= moves and spent_s > seconds for moves, seconds in ENOUGH_PLAY):
                enough_steps = enough_steps or len(digests)
            # While levels are undecided, play on: they must not depend on the machine's speed.
            if enough_steps and not (game.adapter_options.levels is None and log.may_have_levels):
                break
        if game.adapter_options.levels is None:  # Otherwise the layout is already settled.
            log.check_precision()
            if log.pictures_stand_still:
                logging.getLogger("sparring").warning(STILL_PICTURES)
        digests, detect_one_copy = digests[:enough_steps], game.adapter_options.one_copy is None
        repeatable = (
            detect_one_copy
            and list(islice(random_play(batch, SEED, beat), len(digests))) == digests
        )
        if detect_one_copy and not repeatable:
            logging.getLogger("sparring").warning(NOT_REPEATABLE)
        send((log.levels(), _found_metrics(batch)))
        send(
            interfere := detect_one_copy
            and _copies_interfere(game, batch, digests, repeatable, beat)
        )
        if find_metrics and not interfere and spent_s < len(digests) * EXTRA_S:
            deadline = time.perf_counter() + EXTRA_S
            with suppress(InputError):  # Training reports it, if it ever gets that far.
                for _ in islice(random_play(batch, SEED + 1, beat), EXTRA_STEPS):
                    if time.perf_counter() > deadline:
                        break
            send(_found_metrics(batch))


def _start_finding_metrics(batch: Batch) -> None:
    if isinstance(batch, ConcatBatch):
        batch.call(0, _start_finding_metrics)
    elif isinstance(batch, AdaptedBatch):
        batch.start_finding_metrics()


def _found_metrics(batch: Batch) -> MetricRules:
    if isinstance(batch, ConcatBatch):
        return dict(batch.call(0, _found_metrics))
    return (
        batch.metric_finder.rules()
        if isinstance(batch, AdaptedBatch) and batch.metric_finder
        else {}
    )


def _copies_interfere(
    game: Game, first: Batch, digests: list[bytes], repeatable: bool, beat: Callable[[], None]
) -> bool:
    """Whether a second copy fails to open, or changes the `digests` of the first one's play."""
    try:
        second = game.batch(1)
        with _closing_quietly(second):
            both = zip(
                random_play(first, SEED, beat),
                random_play(second, SEED + 1, beat),
                strict=False,
            )
            ours, theirs = map(list, zip(*islice(both, len(digests)), strict=True))
    except (InputError, UserCodeError):
        return True
    never_started = set(theirs) == {FAILED} != set(digests)
    return never_started or (repeatable and ours != digests)


@contextmanager
def _closing_quietly(batch: Batch) -> Iterator[None]:
    """Close the batch and ignore its errors, since closing may fail once copies interfere."""
    try:
        yield
    finally:
        with suppress(UserCodeError):
            batch.close()


@contextmanager
def _run_in_fork(work: Callable[[Connection], None]) -> Iterator[Connection]:
    """Run `work` in a forked process, and yield the pipe on which it sends. Kill it afterwards."""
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
            ours.poll(GRACE_S)  # Wait for the fork to close its games and exit.
    finally:
        for kill in (os.killpg, os.kill):  # The group holds any engine that the game started.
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
