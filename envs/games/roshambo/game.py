"""Roshambo's options, batch and pictures."""

import random
from collections.abc import Mapping, Sequence

import numpy as np

from sparring.envs.game import Batch
from sparring.envs.games import options
from sparring.envs.games.base import BuiltInGame
from sparring.envs.games.drawing import OTHER, OWN, PAPER, Canvas, Point
from sparring.envs.games.roshambo.bots import (
    MATCH_LENGTH,
    Bot,
    SharedStates,
    bot_names,
    make_bot,
    seed_bots,
)
from sparring.envs.games.roshambo.scene import THROWS, scene
from sparring.envs.scene import Scene
from sparring.protocols.arrays import Bytes, Doubles, Floats, Ints, Seeds
from sparring.protocols.specs import ActionSpec, GameSpec, ObservationSpec, SeatSpec

HELD_OUT_BOTS, SPLIT_SEED = 10, 1
PAYOFF = np.array([[0, -1, 1], [1, 0, -1], [-1, 1, 0]])  # [own, other]: rock, paper, scissors
ONE_HOT = np.eye(3, dtype=np.float32)
ROCK, SHEET = 0, 1  # The throw is SHEET here, because PAPER is the canvas's colour.


class Roshambo(BuiltInGame):
    """Repeated rock-paper-scissors. The opponent `roshambo:NAME` is one of OpenSpiel's bots."""

    action_names = THROWS
    observation_range = (0, 1)

    def __init__(self, *, horizon: int = MATCH_LENGTH, split: str = "all") -> None:
        self._unseen = options.choice("split", split, ("all", "unseen")) == "unseen"
        seats = (SeatSpec(f"player_{i}", ObservationSpec(6), ActionSpec((3,))) for i in range(2))
        throws = options.integer("horizon", horizon, 1, MATCH_LENGTH)
        self.spec = GameSpec("roshambo", tuple(seats), max_steps=throws, script_size=1)
        self._names = bot_names()

    def batch(self, width: int, **_: object) -> "RoshamboBatch":
        return RoshamboBatch(self.spec, width)

    def scene(self, observation: Floats, seat: int) -> Scene:
        return scene(observation)

    @property
    def pools(self) -> Mapping[str, tuple[str, ...]]:
        train = test = tuple(f"roshambo:{name}" for name in self._names)
        if self._unseen:
            shuffled = np.random.RandomState(SPLIT_SEED).permutation(test).tolist()
            test = tuple(sorted(shuffled[:HELD_OUT_BOTS]))
            train = tuple(sorted(shuffled[HELD_OUT_BOTS:]))
        # There are no further bots, so validation uses the training bots.
        return {"train": train, "test": test, "validation": train}

    def script(self, text: str, seat: int) -> Doubles:
        name = options.choice("A bot of roshambo", text.partition(":")[2].strip(), self._names)
        return np.array([self._names.index(name)], float)

    def value(self, seat: int) -> float:
        return 0.0

    @property
    def limits(self) -> Mapping[str, Mapping[str, float]]:
        is_standard = self.spec.max_steps == MATCH_LENGTH and not self._unseen
        return {"reward": {"greenberg, the best bot": 286}} if is_standard else {}


class RoshamboBatch(Batch):
    """Plays many matches at once.

    The bots share one random generator, so only the batch as a whole repeats from the seeds of its
    latest reset. A single match does not.
    """

    def __init__(self, spec: GameSpec, width: int) -> None:
        super().__init__(spec, width)
        self._names = bot_names()
        self._length = np.zeros(width, np.int64)  # [B] throws so far
        self._last = np.zeros((2, width), np.int64)  # [S, B] the last throws
        self._score = np.zeros(width, np.int64)  # [B] of the first seat
        self._bots: dict[tuple[int, int], tuple[Bot, SharedStates]] = {}  # by seat and game
        self._rng = random.Random(0)

    def reset(self, games: Ints, seeds: Seeds) -> None:
        if not len(games):
            return
        view, states = self.view, SharedStates()
        self._rng.seed(seeds.tobytes())
        seed_bots(self._rng.getrandbits(32))
        for seat, index in np.argwhere(view.scripted[:, games]).tolist():
            game = int(games[index])
            self._bots[seat, game] = make_bot(self._names[int(view.script[seat, game, 0])]), states
        self._length[games] = self._score[games] = self._last[:, games] = self.obs[:, games] = 0
        self._give_turns(games)

    def step(self) -> None:
        view = self.view
        running = view.turn[0] | view.turn[1]
        seed_bots(self._rng.getrandbits(32))  # Another batch may have drawn since the last step.
        for seat in range(2):
            self._play_bots(seat, np.flatnonzero(running & view.scripted[seat]))

        games = np.flatnonzero(running)
        throws = self._last[:, games] = view.action[:, games, 0].astype(np.int64)  # [S, N]
        view.reward[:, games] += PAYOFF[throws, throws[::-1]]
        self._score[games] += PAYOFF[throws[0], throws[1]]
        self._length[games] += 1
        self.obs[:, games] = np.concatenate((ONE_HOT[throws], ONE_HOT[throws[::-1]]), axis=-1)
        self._give_turns(games)

    def _play_bots(self, seat: int, games: Ints) -> None:
        if not len(games):
            return
        columns = games, self._length[games], self._last[1 - seat, games], self._last[seat, games]
        throws = []
        for game, length, other, own in np.transpose(columns).tolist():
            bot, states = self._bots[seat, game]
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


def draw(names: Sequence[str], throws: Ints, length: int, score: int) -> Bytes:
    """Draw the last throws. `names` and `throws` are by seat, and `score` is the first seat's."""
    canvas = Canvas(8, 5, unit_px=40)
    for name, throw, x, colour in zip(names, throws, (2.2, 5.8), (OWN, OTHER), strict=True):
        canvas.text((x, 0.5), name, 16, colour)
        if length:
            _draw_throw(canvas, (x, 2.3), throw, colour)
    canvas.text((4, 4.3), f"throw {length}   score {score:+}", 16)
    return canvas.picture()


def _draw_throw(canvas: Canvas, centre: Point, throw: int, colour: str) -> None:
    x, y = centre
    if throw == ROCK:
        canvas.disc(centre, 0.9, colour)
    elif throw == SHEET:
        canvas.box(centre, (1.6, 2.1), colour)
    else:
        for side in (-0.55, 0.55):
            canvas.line((x + side, y + 0.7), (x - side, y - 1.05), colour, 7)
            canvas.disc((x + side, y + 0.7), 0.36, colour)
            canvas.disc((x + side, y + 0.7), 0.2, PAPER)
