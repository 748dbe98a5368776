"""Plays the rules of any game of the suite, whoever sits in its seats."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from envs.game import Batch
from envs.suite.episode import NO_MOVE, Episode, one_hot
from envs.suite.picture import draw
from protocols.arrays import Bools, Bytes, Ints, Seeds

if TYPE_CHECKING:
    from envs.suite.game import SuiteGame


class SuiteBatch(Batch):
    def __init__(self, game: "SuiteGame", width: int, reveal: bool) -> None:
        super().__init__(game.spec, width)
        self.game, self._reveal = game, reveal
        seats, _, action_size = self.view.action.shape
        self.episode = Episode(seats, width, game.rounds, action_size)
        self._continuous = game.spec.seats[0].action.reals > 0
        self._movers = np.array([one_hot(np.array(t), seats).any(0) for t in game.turns]).T
        self._turn = np.zeros(width, np.int64)  # [B] within the round
        self._running = np.zeros(width, bool)  # [B]
        self._begun = np.zeros(width, np.int64)  # [B] episodes of this trial
        self._returns = np.zeros((seats, width))  # [S, B] for the picture

    def begin_trial(self, games: Ints, seeds: Seeds) -> None:
        self._begun[games] = 0

    def reset(self, games: Ints, seeds: Seeds) -> None:
        episode = self.episode
        episode.seed[games], episode.number[games] = seeds, self._begun[games]
        episode.round[games] = self._turn[games] = self._returns[:, games] = 0
        episode.action[:, games] = 0 if self._continuous else NO_MOVE
        episode.moves[:, games] = NO_MOVE
        self._begun[games] += 1
        self._running = np.asarray(self.view.turn.any(0))  # The loop may have abandoned some.
        self._running[games], self.view.over[games] = True, False
        self._go_on()

    def step(self) -> None:
        self._running = np.asarray(self.view.turn.any(0))
        self._play(self._running.copy())
        self._go_on()

    def _due(self) -> Bools:
        """[S, B] the seats that move next, scripted or not."""
        return np.asarray(self._movers.take(self._turn, 1) & self._running)

    def _go_on(self) -> None:
        """Play the turns in which only scripted seats move, and show where that has led."""
        view, game = self.view, self.game
        while (unattended := self._running & ~(self._due() & ~view.scripted).any(0)).any():
            self._play(unattended)
        view.turn[:] = self._due() & ~view.scripted
        for seat in range(len(view.turn)):
            if self._reveal or not view.scripted[seat].all():
                self.obs[seat] = np.column_stack(game.observe(self.episode, seat))
                if game.masked:
                    view.legal[seat] = game.legal(self.episode, seat)

    def _play(self, games: Bools) -> None:
        """One turn in each of `games`."""
        view, episode, due = self.view, self.episode, self._due() & games
        scripted = due & view.scripted
        for seat in np.flatnonzero(scripted.any(1)).tolist():
            moves = self.game.opponent(episode, seat, view.script[seat]).reshape(len(games), -1)
            np.copyto(view.action[seat], moves, where=scripted[seat, :, None])
        view.moved |= scripted
        action = view.action.clip(-1, 1) if self._continuous else view.action
        np.copyto(episode.action, action, where=due[..., None])
        seats, columns = np.nonzero(due)
        episode.moves[seats, columns, episode.round[columns]] = action[seats, columns, 0]

        self._turn += games
        complete = self._turn == len(self.game.turns)
        if complete.any():
            reward = np.where(complete, self.game.pay(episode), 0)
            view.reward += reward
            self._returns += reward
            self._turn[complete] = 0
            episode.round += complete
            ended = complete & (episode.round == self.game.rounds)
            view.over |= ended
            self._running &= ~ended

    def raw_observation(self, seat: int, game: int) -> tuple[Any, Mapping[str, Any]]:
        seen, info = super().raw_observation(seat, game)
        if self.game.masked:
            seen = {"observation": seen, "action_mask": self.view.legal[seat, game].astype(np.int8)}
        return seen, info

    def render(self, game: int) -> Bytes:
        view, episode, names = self.view, self.episode, self.game.action_names
        rows = []
        for index, seat in enumerate(self.spec.seats):
            if self._continuous:
                moves = [f"{x:+.2f}" for x in episode.action[index, game] if episode.round[game]]
            else:
                made = [move for move in episode.moves[index, game] if move != NO_MOVE]
                moves = [names[move] if names else str(move) for move in made]
            traits = ", ".join(f"{x:g}" for x in view.script[index, game])
            who = f"{seat.name} ({traits})" if view.scripted[index, game] else seat.name
            rows.append((who, moves, float(self._returns[index, game])))
        return draw(f"{self.spec.name}, episode {episode.number[game] + 1}", rows)
