"""Plays the watched trial, and yields it frame by frame."""

from collections.abc import Callable, Iterator
from contextlib import closing

import numpy as np

from sparring.actors.play.arena import Arena
from sparring.actors.play.player_factory import PlayerFactory
from sparring.actors.workers.isolation import isolated
from sparring.actors.workers.online_test.evaluator import evaluation_player_maker
from sparring.learner.config.names import short_names
from sparring.learner.evaluation.planning import encode_opponents
from sparring.learner.watch.frame import Belief, Frame
from sparring.learner.watch.match import Match
from sparring.protocols.arrays import Bytes, Floats, Ints
from sparring.protocols.errors import InputError, UserCodeError
from sparring.protocols.streams import Purpose, stream


def play_trial(
    match: Match, *, render: bool, every: int = 1, warn: Callable[[str], None] = print
) -> Iterator[Frame]:
    """Yield a frame for each episode's start, its end, and each `every`-th step between them."""
    settings, game = match.plan.settings, match.plan.game
    players = PlayerFactory(evaluation_player_maker(settings))
    players.use_weights(match.weights, encode_opponents(match.plan))
    rng = stream(settings.seed, Purpose.TEST)
    batch = game.batch(
        1, reveal=settings.needs_opponent_obs, step_cap=settings.step_cap, render=render
    )
    with isolated(rng), closing(batch):
        arena = Arena(game, batch, players, settings.history_size)
        arena.start([match.lineup], np.zeros((1, settings.episodes_per_pass), np.int64))
        recorder = FrameRecorder(match, arena, render, warn)
        while arena.running:
            arena.tick(rng)
            yield from recorder.take_frames(every)


class FrameRecorder:
    """Makes frames from an arena's callbacks. With one game, a slot's number is a seat's."""

    def __init__(
        self, match: Match, arena: Arena, render: bool, warn: Callable[[str], None]
    ) -> None:
        self.match, self.arena, self.render, self.warn = match, arena, render, warn
        self.seats, self.seat = arena.game.spec.seats, match.seat
        self.agent = arena.learners[match.weights.policy_for(self.seats[self.seat]) or ""]
        self.episode = self.step = 0
        self.earlier_returns = 0.0  # the sum over the episodes that have ended
        self.beliefs: list[Belief] = []
        self.has_bonus = match.plan.settings.bonus_weight > 0
        self.bonus: float | None = None
        self.observation = ""
        self._pending: list[Frame] = []
        self._done = False
        self.agent.on_latent = self._on_latent
        arena.on_moves, arena.on_endings = self._on_actions_chosen, self._on_episode_end

    def take_frames(self, every: int) -> list[Frame]:
        """Return the frames of the tick that has just been played."""
        arena, frames, self._pending = self.arena, self._pending, []
        self.step += 1
        # The arena adds a reward to the return only at the seat's next turn, or at the end.
        uncounted = 0 if self._done else arena.view.reward[self.seat, 0]
        episode_return = float(arena.returns[self.seat, 0] + uncounted)
        if self._done or self.step % every == 0:
            acted = np.flatnonzero(arena.view.moved[:, 0]).tolist()
            actions = {self.seats[seat].name: self._action_text(seat) for seat in acted}
            frames.append(self._frame(actions, episode_return))
        if self._done:
            self.episode, self.step, self._done = self.episode + 1, 0, False
            self.earlier_returns += episode_return
        return frames

    def _on_latent(self, slots: Ints, latent: Floats) -> None:
        """Read the beliefs and the bonus from the latent with which the agent is about to act."""
        if self.seat not in slots or not self.agent.policy.identifier:
            return
        watched = slots == self.seat
        slots, latent, self.beliefs = slots[watched], latent[watched], []
        others, labels = self.arena.buffers.others[self.seat].tolist(), self.agent.labels(slots)[0]
        for seat, label, [log_probs] in zip(
            others, labels, self.agent.beliefs(latent), strict=True
        ):
            if names := [self.match.opponent_name(seat, k) for k in range(len(log_probs))]:
                true_index = int(label) if label >= 0 else None
                self.beliefs.append(
                    Belief(self.seats[seat].name, short_names(names), np.exp(log_probs), true_index)
                )
        earns_bonus = self.has_bonus and labels.max() >= 0
        self.bonus = float(self.agent.bonus(slots, latent)[0]) if earns_bonus else None

    def _on_actions_chosen(self) -> None:
        """Note the agent's observation and an episode's first frame, before the game steps."""
        if self.arena.view.turn[self.seat, 0]:
            observation, _ = self.arena.batch.raw_observation(self.seat, 0)
            with np.printoptions(precision=3, suppress=True, threshold=40):
                self.observation = " ".join(str(observation).split())
        if self.step == 0:
            self._pending = [self._frame({}, 0.0)]

    def _on_episode_end(self, games: Ints) -> None:
        self._done = True

    def _frame(self, actions: dict[str, str], episode_return: float) -> Frame:
        return Frame(
            episode=self.episode,
            step=self.step,
            actions=actions,
            episode_return=episode_return,
            trial_return=self.earlier_returns + episode_return,
            done=self._done,
            beliefs=self.beliefs,
            has_bonus=self.has_bonus,
            bonus=self.bonus,
            observation=self.observation,
            image=self._render_image(),
        )

    def _action_text(self, seat: int) -> str:
        """Return the action's name if the game has one, and otherwise its numbers."""
        action = self.arena.view.action[seat, 0, : self.seats[seat].action.size]
        if names := getattr(self.arena.game, "action_names", None):
            return str(names[int(action[0])])
        discrete, continuous = np.split(action, [len(self.seats[seat].action.choices)])
        parts = [f"{index:.0f}" for index in discrete]
        parts += [f"{value:+.2f}" for value in continuous.clip(-1, 1)]
        return " ".join(parts)

    def _render_image(self) -> Bytes | None:
        """Return the game's image. If rendering fails, it warns once and tries no more."""
        try:
            return self.arena.batch.render(0) if self.render else None
        except (InputError, UserCodeError) as error:
            self.render = False
            self.warn(f"{error}\nIts observations are shown as text instead.")
            return None
