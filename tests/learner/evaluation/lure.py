"""A game in which an adaptive agent can be led, and an agent whose weakness in it is known."""

from dataclasses import replace
from functools import cache

import numpy as np
from gymnasium.spaces import Discrete

from sparring.learner.training.learners import initial_weights
from tests.game_forms import Together
from tests.learner.evaluation.agents import NO_SURVEY, save_agent
from tests.support import CONSTANTS, make_plan

SAFE, BOLD = WEAK, TRAP = 0, 1
PAYOFF = np.array([[1, 0], [2, -3]])  # the agent's, by its move and the rival's
LURE = {"game": "tests.learner.evaluation.lure:Lure", "seat": "agent", "history_size": 4}
LURE |= {"opponents": CONSTANTS, "shards": 1, "games_per_shard": 48, "minibatches": 2} | NO_SURVEY


class Lure(Together):
    """Bold play takes more from a weak rival, and loses to a trap. The game's value is 0.

    The terminal observation shows the rival's move.
    """

    possible_agents = ("agent", "rival")
    observations = Discrete(3)

    def observe(self, agent):
        return self.shown if self.t else 2

    def reward(self, agent, actions):
        self.shown = actions["rival"]
        return float(PAYOFF[actions["agent"], self.shown] * (1 if agent == "agent" else -1))


def fictitious_play(counts):
    """Return the best response to the rival's moves so far. A tie goes to safe play."""
    return int((PAYOFF @ counts).argmax())


@cache
def worst_returns(episodes, counts=(0, 0)):
    """Return what `fictitious_play` earns in each episode against its worst rival of all."""
    if not episodes:
        return ()
    later = {WEAK: (counts[0] + 1, counts[1]), TRAP: (counts[0], counts[1] + 1)}
    now = PAYOFF[fictitious_play(counts)]
    return min(((now[move], *worst_returns(episodes - 1, later[move])) for move in later), key=sum)


def save_fictitious_player(folder):
    """Save weights that play `fictitious_play`: the mean encoder gives them the frequencies."""
    plan = make_plan(**LURE, encoder="mean", hidden=2, history_width=2)
    weights = initial_weights(plan)
    arrays = dict(weights.arrays["shared"])
    for name in arrays:
        if name.startswith(("encoder", "actor")) and name.endswith("weight"):
            arrays[name] = np.eye(*arrays[name].shape, dtype=np.float32)
    arrays["actor.0.weight"] = np.roll(arrays["actor.0.weight"], 3, 0)  # past the observation
    arrays["actor.1.weight"] = np.array(1e4 * PAYOFF.T, np.float32)
    arrays["actor.1.bias"] = np.array([50, 0], np.float32)
    return save_agent(plan, replace(weights, arrays={"shared": arrays}), folder)
