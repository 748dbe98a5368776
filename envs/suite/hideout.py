"""A search on foot: hide and seek in a house of three by four rooms.

The hider's first move picks its room for the episode, and it always picks the same. The seeker
starts in room 0, a corner, and sees only the room that it is in. Each of its six moves is to stay
or to go north, east, south or west, and earns 1 if it ends in the hider's room.
"""

from collections.abc import Sequence

import numpy as np

from sparring.envs.suite.episode import Episode, one_hot
from sparring.envs.suite.game import SuiteGame
from sparring.envs.suite.reference_scores import ReferenceScores
from sparring.protocols.arrays import Array, Doubles, Ints
from sparring.protocols.specs import ActionSpec

HOUSE = 3, 4
PLACES = np.indices(HOUSE).reshape(2, -1).T  # [room, row and column]
STEPS = np.array([(0, 0), (-1, 0), (0, 1), (1, 0), (0, -1)])
ROOMS, START, STAY = len(PLACES), 0, 0
NEXT = np.ravel_multi_index(tuple((PLACES + STEPS[:, None]).T), HOUSE, "clip")  # [room, move]


class Hideout(SuiteGame):
    """A seeker walks through a house to find a hider who always picks the same room."""

    seats = "seeker", "hider"
    actions = ActionSpec((len(STEPS),)), ActionSpec((ROOMS,))
    rounds = 6
    trial_length = 6
    observation_range = (0, 1)
    traits = (range(1, ROOMS),)  # the hiding place
    eval_pool_size = None

    def observe(self, episode: Episode, seat: int) -> Sequence[Array]:
        rooms = _rooms(episode)
        return one_hot(rooms[seat], ROOMS), rooms[0] == rooms[1], episode.round / self.rounds

    def opponent(self, episode: Episode, seat: int, traits: Doubles) -> Array:
        return traits[:, 0]

    def rewards(self, episode: Episode) -> Sequence[Array]:
        found = np.equal(*_rooms(episode)).astype(float)
        return found, -found

    def compute_reference_scores(self, pool: Doubles) -> ReferenceScores:
        hiders = one_hot(pool[:, 0], ROOMS).mean(0)
        prior = (np.arange(ROOMS) != START).astype(float)
        # Without history, every episode is a first one.
        blind, bayesian = self._search(hiders, 1), self._search(prior, self.trial_length)
        return ReferenceScores(float(blind @ hiders), float(bayesian @ hiders) / self.trial_length)

    def _search(self, weights: Doubles, episodes: int) -> Doubles:
        """Return the seeker's total [room] against a hider in each room, on its best route.

        The route is the first of the best for the prior `weights` [room]. The seeker follows it
        until it finds the hider. It then stays, and in later episodes goes straight there.
        """
        steps, rooms = episodes * self.rounds, np.arange(ROOMS)[:, None]
        later, played = np.divmod(np.arange(steps)[:, None], self.rounds)
        straight = self.rounds + 1 - PLACES.sum(1)
        prizes = self.rounds - played + (episodes - 1 - later) * straight  # [step, room] of a find

        searched = np.arange(1 << ROOMS)  # each set of rooms, as bits
        fresh, values, plans = (searched >> rooms & 1) == 0, np.zeros((ROOMS, len(searched))), []
        for step in reversed(range(steps)):
            standing = rooms if (step + 1) % self.rounds else START
            entering = values[standing, searched | 1 << rooms]
            entering += fresh * (weights * prizes[step])[:, None]
            options = entering[NEXT]  # [room, move, searched]
            values = options.max(1)
            plans.append(options.argmax(1).astype(np.int8))

        yields, room, seen = np.zeros(ROOMS), START, 0
        for step, plan in enumerate(reversed(plans)):
            room = room if step % self.rounds else START
            room = int(NEXT[room, plan[room, seen]])
            yields[room] += fresh[room, seen] * prizes[step, room]
            seen |= 1 << room
        return yields


def _rooms(episode: Episode) -> tuple[Ints, Ints]:
    """Return the seeker's room [B] and the hider's, which is NO_MOVE until it has hidden."""
    room = np.full(len(episode.round), START)
    for move in episode.moves[0].clip(STAY).T:
        room = NEXT[room, move]
    return room, episode.moves[1, :, 0]
