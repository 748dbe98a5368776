"""Beat a rival who follows a rule: a guard and a smuggler pick one of four gates for five nights.

The guard earns 1 for each night on which they pick the same gate, and the smuggler loses 1.
"""

from itertools import product

import numpy as np
from gymnasium.spaces import Discrete, MultiDiscrete

from .common import Together, mean_return

SEAT, EPISODES = "guard", 6
GATES, NIGHTS = 4, 5
WHIM = 0.1  # The chance that the smuggler picks a gate at random, as it does on the first night.

# A rule counts gates round the wall: so many on after a catch, and so many after an escape.
# After an escape it counts from the smuggler's own gate or from the guard's.
RULES = tuple(product(range(GATES), range(GATES), (False, True)))


def follow(rule, guard, smuggler):
    caught, escaped, from_guard = rule
    if guard == smuggler:
        return (smuggler + caught) % GATES
    return ((guard if from_guard else smuggler) + escaped) % GATES


# The chance of each next gate, by rule and by the guard's and the smuggler's last gates.
NEXT = (
    WHIM / GATES
    + (1 - WHIM)
    * np.eye(GATES)[
        np.array([[[follow(r, g, s) for s in range(GATES)] for g in range(GATES)] for r in RULES])
    ]
)


class Game(Together):
    """Both see the night, and the guard's and the smuggler's last gates."""

    def __init__(self):
        seats = (SEAT, "smuggler")
        super().__init__(
            {seat: MultiDiscrete([NIGHTS + 1, GATES + 1, GATES + 1]) for seat in seats},
            {seat: Discrete(GATES) for seat in seats},
        )

    def deal(self):
        self.night, self.gates = 0, (GATES, GATES)

    def observe(self, agent):
        return np.array((self.night, *self.gates))

    def move(self, guard, smuggler):
        self.night, self.gates = self.night + 1, (int(guard), int(smuggler))
        pay = float(guard == smuggler)
        return (pay, -pay), self.night == NIGHTS


class Stranger:
    """Follows one of the 32 rules."""

    def __init__(self, rng):
        self.rng, self.rule = rng, RULES[rng.integers(len(RULES))]

    def act(self, observation):
        night, guard, smuggler = observation.tolist()
        if night == 0 or self.rng.random() < WHIM:
            return int(self.rng.integers(GATES))
        return follow(self.rule, guard, smuggler)


class Informed:
    """Weighs every rule, and guards the likeliest gate."""

    def __init__(self):
        self.belief, self.forecast = np.ones(len(RULES)), None

    def act(self, observation):
        night, guard, smuggler = observation.tolist()
        if night == 0:
            return 0
        if night > 1:
            self.belief *= self.forecast[:, smuggler]
        self.forecast = NEXT[:, guard, smuggler]
        return (self.belief @ self.forecast).argmax()

    def end_episode(self, observation):
        self.belief *= self.forecast[:, observation[2]]


def no_history(starts=150, sweeps=4):
    """Improve one night's table at a time with exact returns. Start again near the best so far."""
    rng, same, best = np.random.default_rng(0), np.eye(GATES), 0.0
    first = np.zeros((len(RULES), GATES, GATES))
    first[:, 0] = 1 / (GATES * len(RULES))  # By symmetry the first gate does not matter.
    kept = np.zeros((NIGHTS - 1, GATES, GATES), int)
    for _ in range(starts):
        redrawn = rng.random(kept.shape) < rng.random()
        tables = same[np.where(redrawn, rng.integers(GATES, size=kept.shape), kept)]
        for _ in range(sweeps):
            # The chance of each rule and pair of gates, before each later night.
            chances = [first]
            for table in tables[:-1]:
                chances.append(np.einsum("rgs,gsa,rgsn->ran", chances[-1], table, NEXT))
            value = np.zeros_like(first)
            for night in reversed(range(NIGHTS - 1)):
                worth = np.einsum("rgsn,ran->rgsa", NEXT, same + value)
                tables[night] = same[np.einsum("rgs,rgsa->gsa", chances[night], worth).argmax(-1)]
                value = np.einsum("rgsa,gsa->rgs", worth, tables[night])
        if (total := float((first * (same + value)).sum())) > best:
            best, kept = total, tables.argmax(-1)
    return best


def knows_the_kind(trials=1500):
    return mean_return(Game, SEAT, Informed, Stranger, EPISODES, trials)
