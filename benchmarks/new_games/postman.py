"""Foresee where a partner walks: a porter holds an umbrella over a postman in a 5 by 5 town.

Both start in the middle with one of three mailbags, and move at once for five steps. Both earn
0.2 for each step that ends with them on one square.
"""

from functools import cache

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete

from .common import Together, mean_return

SEAT, EPISODES = "porter", 10
BAGS, STEPS, EDGE = 3, 5, 2
PAUSE = 0.1  # The chance that the postman stands still for a step.
MOVES = ((0, 0), (1, 0), (-1, 0), (0, 1), (0, -1))
MIDDLE = (0, 0)

# A route goes straight to the edge and then turns to a corner. It gives the move on each square.
ROUTES = [
    {MIDDLE: out, (x, y): out, (2 * x, 2 * y): turn, (2 * x + u, 2 * y + v): turn}
    for out, (x, y) in enumerate(MOVES)
    for turn, (u, v) in enumerate(MOVES)
    if out and turn and x * u + y * v == 0
]
EVERY_ROUTE = tuple(range(len(ROUTES)))


@cache
def walk(square, move):
    return tuple(max(-EDGE, min(EDGE, a + b)) for a, b in zip(square, MOVES[move], strict=True))


class Game(Together):
    """A seat sees the bag, the time, its own square and the other's."""

    def __init__(self):
        seats = (SEAT, "postman")
        squares = Box(-EDGE, EDGE, (2, 2), np.int64)
        space = Dict(bag=Discrete(BAGS), time=Discrete(STEPS + 1), squares=squares)
        actions = {seat: Discrete(len(MOVES)) for seat in seats}
        super().__init__(dict.fromkeys(seats, space), actions)

    def deal(self):
        self.bag, self.time, self.squares = self.rng.randrange(BAGS), 0, (MIDDLE, MIDDLE)

    def observe(self, agent):
        squares = np.array(self.squares if agent == SEAT else self.squares[::-1])
        return {"bag": np.int64(self.bag), "time": np.int64(self.time), "squares": squares}

    def move(self, porter, postman):
        self.squares = walk(self.squares[0], int(porter)), walk(self.squares[1], int(postman))
        self.time += 1
        pay = (self.squares[0] == self.squares[1]) / STEPS
        return (pay, pay), self.time == STEPS


class Stranger:
    """Has a route of its own for each bag, and ignores the porter."""

    def __init__(self, rng):
        self.rng, self.routes = rng, rng.integers(len(ROUTES), size=BAGS)

    def act(self, observation):
        if self.rng.random() < PAUSE:
            return 0
        route = ROUTES[self.routes[observation["bag"]]]
        return route.get(tuple(observation["squares"][0].tolist()), 0)


@cache
def narrow(routes, before, after):
    """The routes that fit a step of the postman."""
    if before == after:
        return routes
    return tuple(r for r in routes if walk(before, ROUTES[r].get(before, 0)) == after)


@cache
def plan(routes, porter, postman, time):
    """The best return to come and its move, if each of `routes` is as likely."""
    if time == STEPS:
        return 0.0, 0
    chances = {postman: PAUSE}
    for route in routes:
        square = walk(postman, ROUTES[route].get(postman, 0))
        chances[square] = chances.get(square, 0) + (1 - PAUSE) / len(routes)

    def worth(own):
        return chances.get(own, 0) / STEPS + sum(
            chance * plan(narrow(routes, postman, square), own, square, time + 1)[0]
            for square, chance in chances.items()
        )

    return max((worth(walk(porter, move)), move) for move in range(len(MOVES)))


class Informed:
    """Keeps the routes that fit each bag so far, and plans for those."""

    def __init__(self):
        self.routes, self.postman = [EVERY_ROUTE] * BAGS, MIDDLE

    def watch(self, observation):
        bag, (porter, postman) = observation["bag"], map(tuple, observation["squares"].tolist())
        self.routes[bag] = narrow(self.routes[bag], self.postman, postman)
        self.postman = postman
        return self.routes[bag], porter, postman

    def act(self, observation):
        return plan(*self.watch(observation), int(observation["time"]))[1]

    def end_episode(self, observation):
        self.watch(observation)
        self.postman = MIDDLE


def no_history():
    """The postman's square tells all that its walk so far could, so this plan needs no memory."""
    return plan(EVERY_ROUTE, MIDDLE, MIDDLE, 0)[0]


def knows_the_kind(trials=800):
    return mean_return(Game, SEAT, Informed, Stranger, EPISODES, trials)
