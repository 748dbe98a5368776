"""Plans the adversary of --safety, which learns beside the agent to take all that it can from it.

This is the restricted Nash response (Johanson et al., 2007), over whole trials. The agent cannot
tell the adversary's trials from the others, except by what happens in them.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from sparring.envs.game import Game
from sparring.learner.config.probe import measure_game
from sparring.learner.config.seating import LEARNER, is_self_play
from sparring.protocols.errors import InputError
from sparring.protocols.messages import Lineup, Occupant, PolicySpec, adversary_name
from sparring.protocols.settings import Settings

ADVERSARY = Occupant("adversary")
DEFAULT_SAFETY = 0.33
# A short view lets it keep up with the agent. Other opponents lead the agent on for it.
ADVERSARY_EPISODE_DISCOUNT = 0.9
# It must keep trying moves that do not pay yet, but each costs it, and gives it away to the agent.
ADVERSARY_BARRIER, FINAL_ADVERSARY_BARRIER = 0.1, 0.05


def default_safety(settings: Settings, game: Game) -> float:
    """Return the --safety of a run that names none. Only an agent that adapts can be led."""
    adapts = settings.history_size > 1 or settings.encoder not in ("none", "stack")
    can_be_led = adapts and not (settings.frozen or _obstacle(settings, game))
    return DEFAULT_SAFETY if can_be_led and measure_game(game).opposed else 0.0


def _obstacle(settings: Settings, game: Game) -> str | None:
    """Return the reason why this run can have no adversary, if there is one."""
    has_opponents = (settings.opponents or "train" in game.pools) and not is_self_play(settings)
    if len(game.spec.seats) != 2:
        return f"{game.spec.name} does not have two seats"
    if len(set(settings.seat)) == 2 or not has_opponents:
        return "the agent plays both seats itself"
    if settings.greedy_values:
        return f"--algo {settings.algo} cannot mix its play, as a safe agent must"
    if not ((measured := measure_game(game)).opposed or measured.relation == "unknown"):
        return f"in random play of {game.spec.name} one seat's gain was not the other's loss"
    return None


def adversary_lineups(settings: Settings, game: Game, train: Sequence[Lineup]) -> list[Lineup]:
    """Return a line-up for each seat that the agent takes in `train`, with that seat's weight."""
    if not settings.safety:
        return []
    if obstacle := _obstacle(settings, game):
        raise InputError(f"--safety trains against an adversary, but {obstacle}. Give --safety 0.")
    weights = defaultdict[int, float](float)
    for lineup in train:
        weights[lineup.learning.index(True)] += lineup.weight
    seatings = (LEARNER, ADVERSARY), (ADVERSARY, LEARNER)
    return [Lineup("adversary", seatings[seat], (-1, -1), weights[seat]) for seat in weights]


def adversary_specs(
    lineups: Sequence[Lineup], game: Game, agents: Mapping[str, PolicySpec]
) -> dict[str, PolicySpec]:
    """Return the adversary's policy for each of its seats: the agent's, for that seat's spaces."""
    agent, specs = next(iter(agents.values())), {}
    for lineup in lineups:
        ours, theirs = (game.spec.seats[lineup.occupants.index(x)] for x in (LEARNER, ADVERSARY))
        others = (ours,) * len(agent.others)
        spec = replace(agent, seat=theirs, others=others, classes=(), flagged_seats=())
        if spec.variables:  # They are those of the agent's seat.
            spec = replace(spec, settings=replace(spec.settings, encoder="recall"), variables=())
        specs[adversary_name(theirs)] = spec
    return specs


def adversary_settings(agent: Settings) -> Settings:
    """Return how the adversary learns: as the agent does, but only to win."""
    return replace(
        agent,
        episode_discount=ADVERSARY_EPISODE_DISCOUNT,
        minibatches=math.ceil(min(2 * agent.safety, 1) * agent.minibatches),
        barrier_weight=ADVERSARY_BARRIER,
        final_barrier_weight=FINAL_ADVERSARY_BARRIER,
        habit_weight=0.0,
        population=(),
        loss_terms=(),
        reward_terms=(),
    )
