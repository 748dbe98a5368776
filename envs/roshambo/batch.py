"""Steps many matches at once."""

import random

import numpy as np

from envs.game import Batch
from envs.roshambo.bots import Bot, SharedStates, bot_names, make_bot, seed_bots
from envs.roshambo.picture import draw
from protocols.arrays import Bytes, Ints, Seeds
from protocols.specs import GameSpec

PAYOFF = np.array([[0, -1, 1], [1, 0, -1], [-1, 1, 0]])  # [own, other]: rock, paper, scissors
ONE_HOT = np.eye(3, dtype=np.float32)


class RoshamboBatch(Batch):
    """The bots' luck follows from the seeds of the latest reset, for the batch as a whole."""

    def __init__(self, spec: GameSpec, width: int) -> None:
        super().__init__(spec, width)
        self._names = bot_names()
        self._length = np.zeros(width, np.int64)  # [B] throws so far
        self._last = np.zeros((2, width), np.int64)  # [S, B] the last throws
        self._score = np.zeros(width, np.int64)  # [B] of the first seat
        self._bots: dict[int, tuple[Bot, SharedStates]] = {}  # by game
        self._luck = random.Random(0)

    def reset(self, games: Ints, seeds: Seeds) -> None:
        if not len(games):
            return
        view, states = self.view, SharedStates()
        self._luck.seed(seeds.tobytes())
        seed_bots(self._luck.getrandbits(32))
        for seat, index in np.argwhere(view.scripted[:, games]):
            game = int(games[index])
            self._bots[game] = make_bot(self._names[int(view.script[seat, game, 0])]), states
        self._length[games] = self._score[games] = self._last[:, games] = self.obs[:, games] = 0
        self._give_turns(games)

    def step(self) -> None:
        view = self.view
        running = view.turn[0] | view.turn[1]
        seed_bots(self._luck.getrandbits(32))  # Another batch may have drawn since the last step.
        for seat in range(2):
            self._let_bots_throw(seat, np.flatnonzero(running & view.scripted[seat]))

        games = np.flatnonzero(running)
        throws = self._last[:, games] = view.action[:, games, 0].astype(np.int64)  # [S, N]
        view.reward[:, games] += PAYOFF[throws, throws[::-1]]
        self._score[games] += PAYOFF[throws[0], throws[1]]
        self._length[games] += 1
        self.obs[:, games] = np.concatenate((ONE_HOT[throws], ONE_HOT[throws[::-1]]), axis=-1)
        self._give_turns(games)

    def _let_bots_throw(self, seat: int, games: Ints) -> None:
        if not len(games):
            return
        columns = games, self._length[games], self._last[1 - seat, games], self._last[seat, games]
        throws = []
        for game, length, other, own in np.transpose(columns).tolist():
            bot, states = self._bots[game]
            throws.append(bot.step(states.get(length, other, own)))
        self.view.action[seat, games, 0] = throws
        self.view.moved[seat, games] = True

    def _give_turns(self, games: Ints) -> None:
        # The last throw is the match's true end, so nothing is ever truncated.
        over = self.view.over[games] = self._length[games] == self.spec.max_steps
        self.view.turn[:, games] = ~(over | self.view.scripted[:, games])

    def render(self, game: int) -> Bytes:
        names = [
            self._names[int(script[0])] if scripted else seat.name
            for seat, scripted, script in zip(
                self.spec.seats, self.view.scripted[:, game], self.view.script[:, game], strict=True
            )
        ]
        return draw(names, self._last[:, game], self._length[game], self._score[game])
