"""One person's way through the page: trials, and in a study the instructions and questions.

A visit outlives its connection, which is why a reload resumes the same trial.
"""

import asyncio
import logging
import secrets
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import msgspec

from sparring.learner.browser import messages
from sparring.learner.browser.archive import Archive
from sparring.learner.browser.controls import Keyboard
from sparring.learner.browser.expectation import Probe
from sparring.learner.browser.match import Match
from sparring.learner.browser.messages import RateLimit, Refusal
from sparring.learner.browser.study import Study, check_answers
from sparring.learner.browser.trial import Trial
from sparring.learner.storage.play_folder import TrialRecord
from sparring.protocols.arrays import Floats
from sparring.protocols.errors import InputError, RunError
from sparring.protocols.streams import Purpose, stream

Phase = Literal[
    "instructions", "paused", "playing", "episode_over", "trial_over", "questions", "done", "failed"
]
WATCHED_ENDING_S = 1.5  # for which a watched episode's end stays on the page

_encoder = msgspec.json.Encoder(enc_hook=lambda value: value.item())  # for NumPy's scalars


@dataclass(frozen=True)
class Site:
    """What all the visits of one server share."""

    title: str
    matches: Sequence[Match]
    archive: Archive
    rate: float  # steps a second, or 0 if the game waits for the person
    seed: int | None = None  # Without one, each trial is dealt anew.
    study: Study | None = None
    probe: Probe | None = None


class Visit:
    """Holds one person's game. `state` is all of it that their browser is sent."""

    def __init__(self, site: Site, participant: str | None = None) -> None:
        self.site, self.participant = site, participant
        self.phase: Phase = "instructions"
        self.state = b""  # as JSON, once the visit is open
        self.changed = asyncio.Event()  # set whenever `state` is new
        self.rate_limit = RateLimit()
        self.trial: Trial | None = None
        self.has_moved = False  # in this trial
        self._record: TrialRecord | None = None
        self._turn = 0  # counts the states, so that a message can name the one that it answers
        self._shown: dict[str, Any] = {}
        self._keyboard = Keyboard(has_idle=False)
        self._lock = asyncio.Lock()
        self._clock: asyncio.Task[None] | None = None

    @property
    def is_in_mid_trial(self) -> bool:
        """Whether something would be lost if this visit were forgotten."""
        return bool(self.trial and self.has_moved and not self.trial.is_finished)

    async def open(self) -> None:
        """Begin the first trial, or go to where the participant left off, unless that is done."""
        if self.state:
            return
        if not self.participant:
            await self._guarded(self._begin_trial)
            return
        self._record = record = next(reversed(self.site.archive.trials_of(self.participant)), None)
        if record and record.is_finished and record.answers is None:
            self._enter("questions")
        else:
            is_done = self._finished_agents() == len(self.site.matches)
            self._enter("done" if is_done else "instructions")

    async def handle(self, message: messages.Message) -> None:
        """Act on a browser's message, or raise Refusal."""
        await self._guarded(partial(self._dispatch, message))

    async def pause(self) -> None:
        """Stop a real-time game, as when its connection is lost."""
        async with self._lock:
            self._pause()

    async def close(self) -> None:
        async with self._lock:  # An episode that is being saved is saved whole.
            if self._clock:
                self._clock.cancel()
            self._close_trial()

    def _describe(self) -> dict[str, Any]:
        site, match, study = self.site, self.site.matches[0], self.site.study
        state: dict[str, Any] = {"phase": self.phase, "turn": self._turn, "title": site.title}
        if study:
            agents = len(site.matches)
            state["subtitle"] = f"Agent {min(self._finished_agents() + 1, agents)} of {agents}"
            state["study"] = {
                "instructions": study.instructions,
                "questions": study.questions if self.phase == "questions" else (),
                "closing": study.closing if self.phase == "done" else "",
            }
        else:
            state["subtitle"] = _subtitle(match)
        if self.trial:
            state |= self._shown | {
                "episodes": match.episodes,
                "max_steps": match.game.spec.max_steps,
                "rate": site.rate,
                "is_watching": not match.has_person,
                "has_expectations": site.probe is not None,
            }
        return state

    async def _guarded(self, work: Callable[[], Awaitable[None]]) -> None:
        """Do `work` while nothing else touches this visit. If it fails, only this trial ends."""
        async with self._lock:
            try:
                await work()
            except Refusal:
                raise
            except Exception as error:
                # The cause goes to the terminal alone, since it may name the agent or its cards.
                is_explained = isinstance(error, InputError | RunError | OSError)
                log = logging.getLogger("sparring")
                log.error("A trial has stopped: %s", error, exc_info=not is_explained)
                self._close_trial()
                self._enter("failed")

    async def _dispatch(self, message: messages.Message) -> None:
        match message:
            case messages.Move():
                await self._move(message)
            case messages.Release():
                self._keyboard.release()
            case messages.Pause():
                self._pause()
            case messages.Continue() if message.turn == self._turn:
                await self._continue()
            case messages.Answers():
                await self._answer(message.answers)

    async def _move(self, move: messages.Move) -> None:
        trial, is_real_time = self.trial, self.site.rate > 0
        if not (trial and trial.awaits_person) or not (is_real_time or move.turn == self._turn):
            raise Refusal("It is not your turn.")
        action = trial.controls.to_row(move.action, trial.legal)
        if not is_real_time:
            await self._step(action)
            return
        self._keyboard.press(action, asyncio.get_running_loop().time(), hold=move.hold)
        if self.phase == "paused":
            self._start_clock()

    async def _continue(self) -> None:
        if self.phase == "paused":
            self._start_clock()
        elif self.phase == "episode_over":
            await self._begin_episode()
        elif self.phase == "trial_over" and self.site.study:
            self._close_trial()
            self._enter("questions")
            if not self.site.study.questions:
                await self._answer([])
        elif self.phase in ("instructions", "trial_over", "failed"):
            await self._begin_trial()
        else:
            raise Refusal("There is nothing to go on to yet.")

    async def _answer(self, answers: list[int | str]) -> None:
        study, record = self.site.study, self._record
        if not (study and record and self.phase == "questions"):
            raise Refusal("There are no questions now.")
        if not check_answers(study.questions, answers):
            raise Refusal("Answer each question, and keep any text short.")
        record.answers = answers
        try:
            await asyncio.to_thread(self.site.archive.save_trial, record)
        except OSError as error:
            record.answers = None
            logging.getLogger("sparring").error("Answers could not be saved: %s", error)
            raise Refusal("The answers could not be saved. Tell whoever runs the study.") from None
        if self._finished_agents() == len(self.site.matches):
            self._enter("done")
        else:
            await self._begin_trial()

    def _finished_agents(self) -> int:
        trials = self.site.archive.trials_of(self.participant or "")
        return sum(trial.answers is not None for trial in trials)

    async def _begin_trial(self) -> None:
        site, archive, match, order = self.site, self.site.archive, self.site.matches[0], []
        self._close_trial()
        if self.participant:
            by_name = {one.name: one for one in site.matches}
            order = archive.order_of(self.participant, list(by_name))
            match = by_name[order[self._finished_agents()]]
        number, seed = archive.next_number(), secrets.randbits(48)
        if site.seed is not None:
            seed = int(stream(site.seed, Purpose.TEST, number).integers(2**48))
        self.trial, self.has_moved = Trial(match, seed, site.probe), False
        self._record = TrialRecord(
            trial=number,
            agent=match.name,
            weights_sha256=match.weights.sha256 if match.checkpoint else None,
            seat=match.game.spec.seat_names[match.seat] if match.has_person else None,
            rate=site.rate,
            seed=seed,
            agent_seeds=self.trial.agent_seeds,
            episodes=match.episodes,
            participant=self.participant,
            order=order,
        )
        if self.participant:  # The order counts as taken from now on.
            archive.add(self._record)
            await asyncio.to_thread(archive.save_trial, self._record)
        await self._begin_episode()

    async def _begin_episode(self) -> None:
        assert self.trial
        self.trial.begin_episode()
        is_watched = not self.trial.match.has_person
        await self._show("paused" if self.site.rate and not is_watched else "playing")
        has_idle = self.trial.scene.idle is not None and self.trial.controls.is_single_choice
        self._keyboard = Keyboard(has_idle=has_idle)
        if is_watched and self.phase == "playing":
            self._start_clock()

    async def _step(self, action: Floats | None) -> None:
        assert self.trial
        self.has_moved = True
        self.trial.tick(action)
        await self._show("playing")

    async def _show(self, phase: Phase) -> None:
        """Let the others move until it is the person's turn, and show the game as it then is."""
        trial, record = self.trial, self._record
        assert trial and record
        while trial.match.has_person and not (trial.awaits_person or trial.is_over):
            await asyncio.sleep(0)  # Other visits get their steps in between.
            trial.tick()
        if trial.is_over:
            phase = "trial_over" if trial.is_finished else "episode_over"
            record.scores = trial.scores.copy()
            record.statistics = {name: [*values] for name, values in trial.statistics.items()}
            # The person sees an episode end only once it is on the disk.
            episode = trial.match, record, trial.recordings(record.trial)
            await asyncio.to_thread(self.site.archive.save_episode, *episode)
        self._shown = trial.look()
        self._enter(phase)

    def _enter(self, phase: Phase) -> None:
        self.phase, self._turn = phase, self._turn + 1
        self.state = _encoder.encode(self._describe())
        self.changed.set()

    def _pause(self) -> None:
        if self.phase == "playing" and self.site.rate:
            self._keyboard.clear()
            self._enter("paused")

    def _start_clock(self) -> None:
        self._enter("playing")
        if self._clock is None or self._clock.done():
            self._clock = asyncio.create_task(self._run_clock())

    async def _run_clock(self) -> None:
        loop, period = asyncio.get_running_loop(), 1 / self.site.rate
        is_watched, due = not self.site.matches[0].has_person, loop.time()
        while self.phase == "playing" or (is_watched and self.phase == "episode_over"):
            # After a stall the game goes on from now, since a burst of steps cannot be played.
            wait_s = period if self.phase == "playing" else WATCHED_ENDING_S
            due = max(due + wait_s, loop.time())
            await asyncio.sleep(due - loop.time())
            await self._guarded(self._beat)

    async def _beat(self) -> None:
        if not (trial := self.trial):
            return
        if trial.match.has_person and self.phase == "playing":
            wanted = self._keyboard.take(asyncio.get_running_loop().time())
            idle = trial.scene.idle if trial.controls.is_single_choice else None
            await self._step(trial.controls.nearest_legal(wanted, trial.legal, idle))
        elif self.phase == "playing":
            await self._step(None)
        elif self.phase == "episode_over" and not trial.match.has_person:
            await self._begin_episode()

    def _close_trial(self) -> None:
        trial, self.trial, self._shown = self.trial, None, {}
        with suppress(InputError, RunError):  # A game that has failed may fail to close too.
            if trial:
                trial.close()


def _subtitle(match: Match) -> str:
    """Name the seat, and the agent if it is a run. A SPEC may spell out an opponent's secret."""
    seat = match.game.spec.seat_names[match.seat]
    agent = f", with {match.name}" if match.checkpoint and match.agent_seats else ""
    return f"You play {seat}{agent}" if match.has_person else f"Watching from the seat of {seat}"
