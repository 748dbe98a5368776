"""A person in the opponent's seat. All that they are told comes from that seat's observations."""

import sys
from collections.abc import Callable, Sequence

import numpy as np

from actors.play.cast import Cast
from actors.play.player import Player, Slots
from envs.catalogue import built_in
from envs.game import Batch, Scene
from protocols.arrays import Doubles, Floats, Ints
from protocols.errors import InputError
from protocols.messages import Occupant
from protocols.specs import SeatSpec

PERSON = Occupant("code", "a person")


class Left(Exception):
    """The person has left the table."""


def check_playable(name: str) -> Callable[[Floats, int, bool], Scene]:
    """Returns what puts the game's observations in words."""
    if (game := built_in(name)) and game.scene:
        return game.scene
    raise InputError(f"{name} has no words for a person to play by. Watch it with --opponent.")


def ask(moves: Sequence[str]) -> int:
    """The number of the move that the person types, in full or by its first letters."""
    menu = ", ".join(f"[{move[0]}]{move[1:]}" for move in moves)
    while True:
        print(f"  {menu} or [q]uit? ", end="", flush=True)
        try:
            line = sys.stdin.readline()
        except KeyboardInterrupt:
            line = ""
        except UnicodeDecodeError:
            line = "?\n"
        word = line.strip().lower()
        if not line.endswith("\n") or not sys.stdin.isatty():
            print()  # No terminal has echoed the end of the line.
        if not line or (word and "quit".startswith(word)):
            raise Left
        if word and (meant := [k for k, move in enumerate(moves) if move.startswith(word)]):
            return meant[0]
        print(f"  Type {' or '.join(move[0] for move in moves)}, then Enter.")


class Person(Player):
    """Sits in an arena of one game, in which a slot's number is its seat's."""

    def __init__(self, table: Slots, batch: Batch, game: str) -> None:
        self.table, self.batch, self.describe = table, batch, check_playable(game)
        self.episodes, self.total = 0, 0.0

    def act(self, slots: Ints, rng: np.random.Generator) -> None:
        scene = self._scene(slots.item(), over=False)
        print(scene.text)
        self.batch.put_raw_action(slots.item(), 0, ask(scene.moves))
        self.table.log_prob[slots] = np.nan

    def finish(self, slots: Ints, scores: Doubles) -> None:
        score = scores.item()
        self.episodes, self.total = self.episodes + 1, self.total + score
        outcome = f"You {'win' if score > 0 else 'lose'} {abs(score):g}" if score else "A draw"
        print(self._scene(slots.item(), over=True).text, end=" ")
        print(f"{outcome}, and stand at {self.total:+g} after episode {self.episodes}.\n")

    def _scene(self, seat: int, over: bool) -> Scene:
        return self.describe(self.batch.raw_observation(seat, 0)[0], seat, over)


class CastWithPerson(Cast):
    def player(self, occupant: Occupant, seat: SeatSpec, table: Slots, batch: Batch) -> Player:
        if occupant == PERSON:
            return Person(table, batch, self.weights.game.name)
        return super().player(occupant, seat, table, batch)
