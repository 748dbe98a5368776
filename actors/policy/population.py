"""A whole population in one network: an output layer for each convention, and goals as inputs.

A strategy is a one-hot that picks the head, a weight for each event, and its envy. Head 0 is the
common convention. It gets most of the practice, so its features teach the other heads, and it alone
learns to follow goals. The heads share no output weights, so each settles on its own convention.
"""

import numpy as np

from sparring.actors.policy import ops
from sparring.actors.policy.distribution import one_hot
from sparring.actors.policy.ensembles import HEAD_GAIN, ActorNetwork
from sparring.actors.policy.layers import Mlp
from sparring.actors.policy.ops import Params, Values
from sparring.protocols.arrays import Doubles, Floats, Ints, Seeds
from sparring.protocols.messages import PolicySpec
from sparring.protocols.specs import SeatSpec

MAX_WATCHED = 128  # The events are those of so many of the observation's floats.
MAX_GOALS = 3
GOAL_DRAWS = 4 * MAX_GOALS  # the uniform numbers that `draw_goals` takes for a partner
GOAL_SIZES = 0.3, 4.0  # from a taste that breaks ties, to an aim that outweighs the game's reward
COMMON_SHARE = 0.55  # of the games
GOAL_CHANCE = 0.6  # for each seat of those games
ENVIOUS_SHARE, ENVIES = 0.7, (0.3, 4.0)  # about as Fehr and Schmidt (1999) found in people


class Population(ActorNetwork):
    """All seats of a game share a convention. Each has goals of its own, or none."""

    def __init__(self, spec: PolicySpec, inputs: int, outputs: int) -> None:
        self.heads, self.seat, self.outputs = spec.settings.ensemble_size, spec.seat, outputs
        events = event_count(spec.seat)
        self.strategy_size = self.heads + events + 1
        sizes = [inputs + events + 1, *spec.settings.hidden, self.heads * outputs]
        self.network = Mlp("actor", sizes, HEAD_GAIN)

    def initial(self, rng: np.random.Generator) -> dict[str, Floats]:
        return self.network.initial(rng)

    def sample_strategies(self, rng: np.random.Generator, seeds: Seeds) -> Floats:
        is_common = seeds / 2**64 < COMMON_SHARE
        head = np.where(is_common, 0, seeds % self.heads).astype(np.int64)
        has_goals = (head == 0) & (rng.random(len(seeds)) < GOAL_CHANCE)
        goals = draw_goals(rng.random((len(seeds), GOAL_DRAWS)), self.seat)
        return self.strategies(head, goals * has_goals[:, None], rng.random(len(seeds)))

    def strategies(self, head: Ints, goals: Floats, envy_draw: Doubles) -> Floats:
        """Return [N, strategy_size] for heads [N], goals [N, E] and uniform numbers [N]."""
        low, high = ENVIES
        envy = low * (high / low) ** (envy_draw / ENVIOUS_SHARE) * (envy_draw < ENVIOUS_SHARE)
        parts = one_hot(head, self.heads), goals, (envy / (1 + envy))[:, None]
        return np.hstack(parts, dtype=np.float32)

    def __call__(self, params: Params, x: Values, strategy: Values) -> Values:
        heads = self.network(params, ops.concat([x, strategy[:, self.heads :]]))
        by_head = heads.reshape(-1, self.heads, self.outputs)
        if ops.on_host(by_head):
            return ops.pick(by_head, strategy[:, : self.heads].argmax(1))
        return (by_head * strategy[:, : self.heads, None]).sum(1)


def watched_floats(seat: SeatSpec) -> Ints:
    """Return the indices [W] of the observation's floats that goals can be about."""
    floats = seat.observation.floats
    return np.linspace(0, floats, min(floats, MAX_WATCHED), endpoint=False, dtype=np.int64)


def event_count(seat: SeatSpec) -> int:
    """Return E: two events for each watched float, then one for each option and real action."""
    return 2 * len(watched_floats(seat)) + seat.action.options + seat.action.reals


def draw_goals(uniforms: Doubles, seat: SeatSpec) -> Floats:
    """Turn uniform numbers [N, GOAL_DRAWS] into a few likes and dislikes [N, E] for events."""
    count, events = len(uniforms), event_count(seat)
    seen = 2 * len(watched_floats(seat))
    where, size, sign, extent = uniforms.reshape(count, 4, MAX_GOALS).transpose(1, 0, 2)
    # A quarter of the goals are about actions, however many floats the observation has.
    about_actions = (where < 0.25) | (seen == 0)
    event = np.where(about_actions, seen + 4 * where % 1 * (events - seen), 4 * where % 1 * seen)
    weight = GOAL_SIZES[0] * (GOAL_SIZES[1] / GOAL_SIZES[0]) ** size * np.where(sign < 0.6, 1, -1)
    weight *= 2 * extent % 1 < 0.4 ** np.arange(MAX_GOALS)  # Most partners have a single goal.
    goals, rows = np.zeros((count, events), np.float32), np.arange(count)[:, None]
    # Neighbouring floats are often the coordinates of one place, so half the goals span two.
    neighbour = np.where(about_actions | (extent < 0.5), event, np.minimum(event + 1, seen - 1))
    for column in (event, neighbour):
        for goal in reversed(range(MAX_GOALS)):
            goals[rows, column[:, [goal]].astype(np.int64)] = weight[:, [goal]]
    return goals
