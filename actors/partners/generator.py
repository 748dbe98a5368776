"""Turns a seed and a kind into a partner: a script, or a member of the trained population."""

from dataclasses import astuple
from typing import NamedTuple

import numpy as np

from sparring.actors.partners.draws import hashed_uniform, mix
from sparring.actors.partners.flaws import FLAWS, draw_flaws
from sparring.actors.partners.orders import describe_list
from sparring.actors.partners.reciprocity import RECIPROCITY, draw_reciprocity
from sparring.actors.partners.scripts import SCRIPT, draw_script, draw_sense
from sparring.actors.partners.variables import Variables, find_variables
from sparring.actors.policy.policy import Policy
from sparring.actors.policy.population import GOAL_DRAWS, Population, draw_goals
from sparring.envs.jit import compiled
from sparring.protocols.arrays import Array, Doubles, Floats, Ints
from sparring.protocols.messages import Weights
from sparring.protocols.partners import KINDS, Payoffs, Sample, stages_of
from sparring.protocols.specs import SeatSpec

CHANCES = np.array([astuple(kind)[1:] for kind in KINDS.values()], float)  # [kinds, 7]
SCRIPT_CHANCE, MEMORY_CHANCE, GOAL_CHANCE, FLAW_CHANCE = range(4)
HEEDLESS_CHANCE, NOVICE_CHANCE, SWITCHES = range(4, 7)
ORDER_CHANCE = 0.8  # The rest read a list as it stands, since its order may mean something.
FICKLE_CHANCE = 0.5

PARTNER = np.dtype(
    [
        # These are given:
        ("seed", np.uint64),  # the number in its name, or else its trial's seed
        ("trial_seed", np.uint64),  # of its noise, which differs from trial to trial
        ("seat", np.int64),
        ("kind", np.int64),  # a place in KINDS
        ("episode", np.int64),  # since it sat down
        ("held_out", np.bool_),
        # These are drawn:
        ("is_script", np.bool_),
        ("is_flawed", np.bool_),
        ("has_goals", np.bool_),
        ("is_heedless", np.bool_),
        ("heedless_seed", np.uint64),  # of where it imagines the others to be
        ("order_seed", np.uint64),  # of the order in which it reads a list; 0 for the game's own
        ("is_fickle", np.bool_),  # It takes another order in each episode.
        ("head", np.int64),
        ("stage", np.int64),  # of the population's learning; 0 is its last
        ("goal_draws", np.float64, GOAL_DRAWS),
        ("envy_draw", np.float64),
        ("leaves", np.int64),  # the episode in which another takes its place, or -1
    ],
    align=True,
)


class Records(NamedTuple):
    """All that makes up the partner in each of N slots."""

    partners: Array  # [N] of PARTNER
    scripts: Array
    tempers: Array
    flaws: Array

    @staticmethod
    def empty(count: int) -> "Records":
        return Records(*(np.zeros(count, kind) for kind in (PARTNER, SCRIPT, RECIPROCITY, FLAWS)))


class Generator:
    """The supply of partners for one seat. It keeps nothing of those that it has made."""

    def __init__(self, weights: Weights, seat: SeatSpec) -> None:
        name, sample = weights.policy_of_seat[seat.name], Sample.read(weights, seat.name)
        assert sample  # The learner checks that at start-up.
        self.seat, self.trial_length = seat, max(sample.trial_length, 2)
        self.idle, self.choices = np.array(sample.idle), np.array(seat.action.choices, np.int64)
        self.variables = find_variables(sample.situations, sample.at_turn, seat)
        self.moved_by_others = np.flatnonzero(sample.moved_by_others)
        seen = sample.situations[:, : seat.observation.floats]
        self.listing = describe_list(seen, sample.listed)
        self.payoffs, self.dilemma = sample.payoffs, sample.dilemma
        self.policy = Policy(weights.specs[name])
        assert isinstance(self.policy.actor, Population)
        self.population = self.policy.actor
        self.stages = [self.policy.prepare_for_acting(own) for own in stages_of(weights, name)]

    def draw(self, records: Records, slots: Ints) -> None:
        """Draw the records of `slots`, from those fields of `partners` that are given."""
        sizes = self.population.heads, len(self.stages), self.trial_length, self.seat.action.size
        known = self.variables, self.payoffs, self.dilemma.share
        _draw_partners(records, slots, CHANCES, *known, *sizes)

    def strategies(self, partners: Array) -> Floats:
        """Return [N, any] what tells the population's network to be these N partners."""
        goals = draw_goals(partners["goal_draws"], self.seat) * partners["has_goals"][:, None]
        return self.population.strategies(partners["head"], goals, partners["envy_draw"])


@compiled
def _draw_partners(
    records: Records,
    slots: Ints,
    chances: Doubles,
    variables: Variables,
    payoffs: Payoffs,
    reciprocal_share: float,
    heads: int,
    stages: int,
    trial_length: int,
    parts: int,
) -> None:
    partners, scripts, tempers, flaws = records
    for slot in slots:
        partner = partners[slot]
        chance, team = chances[partner.kind], mix(partner.seed, 2 * partner.kind + partner.held_out)
        partner.leaves = -1
        if chance[SWITCHES]:
            head_start = 1 + int(hashed_uniform(team, 0) * (trial_length - 1))
            switches = (partner.episode + head_start) // trial_length
            team, partner.leaves = mix(team, switches), (switches + 1) * trial_length - head_start
        # The partners of one game are a team: they share a convention and an order, and no more.
        own = mix(team, 1 + partner.seat)
        partner.is_script = hashed_uniform(own, 4) < chance[SCRIPT_CHANCE]
        partner.is_flawed = hashed_uniform(own, 5) < chance[FLAW_CHANCE]
        partner.has_goals = hashed_uniform(own, 6) < chance[GOAL_CHANCE]
        partner.head = 0 if partner.has_goals else draw_head(team, partner.held_out, heads)
        for index in range(GOAL_DRAWS):
            partner.goal_draws[index] = hashed_uniform(own, 8 + index)
        partner.envy_draw = hashed_uniform(own, 8 + GOAL_DRAWS)
        partner.is_heedless = hashed_uniform(own, 9 + GOAL_DRAWS) < chance[HEEDLESS_CHANCE]
        partner.heedless_seed = mix(own, 10 + GOAL_DRAWS)
        is_novice = hashed_uniform(own, 11 + GOAL_DRAWS) < chance[NOVICE_CHANCE]
        partner.stage = is_novice * np.ceil(hashed_uniform(own, 12 + GOAL_DRAWS) * (stages - 1))
        order = mix(team, 0)
        partner.order_seed = mix(order, 0) if hashed_uniform(order, 1) < ORDER_CHANCE else 0
        partner.is_fickle = hashed_uniform(order, 2) < FICKLE_CHANCE
        if partner.is_script:
            remembers = hashed_uniform(own, 7) < chance[MEMORY_CHANCE]
            draw_script(scripts[slot], own, remembers, parts, variables)
            draw_sense(scripts[slot], payoffs)
            draw_reciprocity(tempers[slot], own, reciprocal_share)
        draw_flaws(flaws[slot], own)
        noise = mix(partner.trial_seed ^ own, partner.episode)
        scripts[slot].rng_state, flaws[slot].rng_state = noise, mix(noise, 0)
        tempers[slot].rng_state = mix(noise, 1)


@compiled
def draw_head(seed: np.uint64, held_out: bool, heads: int) -> int:
    """Return a convention. The last quarter of the `heads` are kept for tests."""
    trained, luck = heads - heads // 4, hashed_uniform(seed, 0)
    return min(trained + int(luck * (heads // 4)), heads - 1) if held_out else int(luck * trained)
