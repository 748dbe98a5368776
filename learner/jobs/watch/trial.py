"""Plays the trial that is watched, and tells it moment by moment."""

from collections.abc import Callable, Iterator
from contextlib import closing

import numpy as np

from actors.play.arena import Arena
from actors.workers.isolation import isolated
from actors.workers.online_test.evaluator import under_test
from learner.jobs.test import shared_opponents
from learner.jobs.watch.match import Match
from learner.jobs.watch.moment import Belief, Moment
from learner.jobs.watch.person import CastWithPerson, Left
from learner.setup.titles import short_names
from protocols.arrays import Bytes, Floats, Ints
from protocols.errors import InputError, UserCodeError
from protocols.streams import Purpose, stream


def play(
    match: Match, *, pictures: bool, every: int = 1, announce: Callable[[str], None] = print
) -> Iterator[Moment]:
    """Each episode's start, its end, and every `every`-th step between them."""
    settings, game = match.plan.settings, match.plan.game
    cast = CastWithPerson(under_test(settings))
    cast.use(match.weights, shared_opponents(match.plan))
    rng = stream(settings.seed, Purpose.TEST)
    batch = game.batch(
        1, reveal=settings.needs_opponent_obs, step_cap=settings.step_cap, render=pictures
    )
    with isolated(rng), closing(batch):
        arena = Arena(game, batch, cast, settings.history_size)
        arena.start([match.lineup], np.zeros((1, settings.episodes_per_pass), np.int64))
        onlooker = Onlooker(match, arena, pictures, announce)
        while arena.running:
            try:
                arena.tick(rng)
            except Left:
                return
            yield from onlooker.moments(every)


class Onlooker:
    """Follows an arena of one game, in which a slot's number is therefore its seat's."""

    def __init__(
        self, match: Match, arena: Arena, pictures: bool, announce: Callable[[str], None]
    ) -> None:
        self.match, self.arena, self.pictures, self.announce = match, arena, pictures, announce
        self.seats, self.seat = arena.game.spec.seats, match.seat
        self.agent = arena.learners[match.weights.policy_for(self.seats[self.seat]) or ""]
        self.episode = self.step = 0
        self.earlier = 0.0  # the returns of the episodes that are over
        self.beliefs: list[Belief] = []
        self.has_bonus = match.plan.settings.bonus_weight > 0
        self.bonus: float | None = None
        self.observation = ""
        self._start: list[Moment] = []
        self._over = False
        self.agent.witness = self._note_latent
        arena.on_moves, arena.on_endings = self._note_moves, self._note_ending

    def moments(self, every: int) -> list[Moment]:
        """Those of the tick that has just been played."""
        arena, moments, self._start = self.arena, self._start, []
        self.step += 1
        # The loop adds a reward to the return at the seat's next turn, or at the end.
        pending = 0 if self._over else arena.view.reward[self.seat, 0]
        reward = float(arena.returns[self.seat, 0] + pending)
        if self._over or self.step % every == 0:
            moved = np.flatnonzero(arena.view.moved[:, 0]).tolist()
            moments.append(self._moment({self.seats[s].name: self._move(s) for s in moved}, reward))
        if self._over:
            self.episode, self.step, self._over = self.episode + 1, 0, False
            self.earlier += reward
        return moments

    def _note_latent(self, slots: Ints, latent: Floats) -> None:
        if self.seat not in slots or not self.agent.policy.identifier:
            return
        own = slots == self.seat
        slots, latent, self.beliefs = slots[own], latent[own], []
        others, labels = self.arena.table.others[self.seat].tolist(), self.agent.labels(slots)[0]
        for seat, label, [log_probs] in zip(
            others, labels, self.agent.beliefs(latent), strict=True
        ):
            if names := [self.match.class_name(seat, k) for k in range(len(log_probs))]:
                truth = int(label) if label >= 0 else None
                chances, names = np.exp(log_probs), short_names(names)
                self.beliefs.append(Belief(self.seats[seat].name, names, chances, truth))
        paid = self.has_bonus and labels.max() >= 0
        self.bonus = float(self.agent.bonus(slots, latent)[0]) if paid else None

    def _note_moves(self) -> None:
        if self.arena.view.turn[self.seat, 0]:
            seen, _ = self.arena.batch.raw_observation(self.seat, 0)
            with np.printoptions(precision=3, suppress=True, threshold=40):
                self.observation = " ".join(str(seen).split())
        if self.step == 0:
            self._start = [self._moment({}, 0.0)]

    def _note_ending(self, games: Ints) -> None:
        self._over = True

    def _moment(self, moves: dict[str, str], reward: float) -> Moment:
        return Moment(
            episode=self.episode,
            step=self.step,
            moves=moves,
            reward=reward,
            total=self.earlier + reward,
            over=self._over,
            beliefs=self.beliefs,
            has_bonus=self.has_bonus,
            bonus=self.bonus,
            observation=self.observation,
            picture=self._picture(),
        )

    def _move(self, seat: int) -> str:
        action = self.arena.view.action[seat, 0, : self.seats[seat].action.size]
        if names := getattr(self.arena.game, "action_names", None):
            return str(names[int(action[0])])
        choices, reals = np.split(action, [len(self.seats[seat].action.choices)])
        return " ".join([*(f"{c:.0f}" for c in choices), *(f"{r:+.2f}" for r in reals.clip(-1, 1))])

    def _picture(self) -> Bytes | None:
        try:
            return self.arena.batch.render(0) if self.pictures else None
        except (InputError, UserCodeError) as error:
            self.pictures = False
            self.announce(f"{error}\nIts observations are shown as text instead.")
            return None
