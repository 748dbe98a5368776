"""Turns the occupants of a line-up into players."""

from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from functools import lru_cache

from actors.fleet import Shared
from actors.play.code_player import CodePlayer
from actors.play.handover import Handover
from actors.play.network_player import NetworkPlayer
from actors.play.player import Player, RandomPlayer, Slots
from actors.play.reflex_player import ReflexPlayer, is_reflex
from actors.policy.ops import Params
from actors.policy.policy import Policy
from envs.game import Batch
from protocols import codec
from protocols.messages import Occupant, Weights
from protocols.specs import SeatSpec

CACHED_WEIGHTS = 32

policy_of = lru_cache(CACHED_WEIGHTS)(Policy)

MakeLearner = Callable[[Slots, Policy, Params], Player]


class Cast:
    """A worker's weights: the current ones, and a bounded cache of saved opponents'."""

    weights: Weights

    def __init__(self, make_learner: MakeLearner) -> None:
        self.make_learner = make_learner
        self._saved: Mapping[str, Shared[codec.Packet]] = {}
        self._cache: OrderedDict[str, Weights] = OrderedDict()
        self._shared: dict[tuple[str, SeatSpec], Hashable] = {}  # the keys of saved occupants

    def use(self, weights: Weights, saved: Mapping[str, Shared[codec.Packet]]) -> None:
        """`saved` offers the weights of every saved occupant that is about to take a seat."""
        self.weights, self._saved = weights, saved

    def key(self, occupant: Occupant, seat: SeatSpec) -> Hashable:
        """Seats with equal keys share one player, and so one batch of inference."""
        if occupant.kind in ("learner", "self"):
            return occupant, self.weights.policy_for(seat)
        if occupant.kind == "saved" and not occupant.handover:
            if (place := (occupant.source, seat)) not in self._shared:
                weights = self._load(occupant.source)
                name = weights.policy_for(seat) or ""
                # Others keep a player for each seat, as the runs that were stored with them did.
                self._shared[place] = name if weights.specs[name].settings.fused else seat
            return occupant, self._shared[place]
        return occupant, seat.action if occupant.kind == "random" else seat

    def player(self, occupant: Occupant, seat: SeatSpec, table: Slots, batch: Batch) -> Player:
        if occupant.kind == "random":
            return RandomPlayer(table, seat)
        if occupant.kind == "code":
            return CodePlayer(table, batch, seat, occupant.source, occupant.timeout_s)
        if occupant.handover:
            both = replace(occupant, handover=0), Occupant("self")
            first, second = (self.player(who, seat, table, batch) for who in both)
            return Handover(table, first, second, occupant.handover)
        weights = self._load(occupant.source) if occupant.kind == "saved" else self.weights
        name = weights.policy_for(seat)
        assert name is not None  # The learner checks the spaces at start-up.
        policy, params = policy_of(weights.specs[name]), weights.arrays[name]
        if occupant.kind == "learner":
            return self.make_learner(table, policy, params)
        kind = ReflexPlayer if is_reflex(policy) else NetworkPlayer
        return kind(table, policy, params, temperature=occupant.temperature)

    def refresh(self, player: Player, occupant: Occupant, seat: SeatSpec) -> None:
        """Give a player that stays in its seat the current weights, if it plays those."""
        if isinstance(player, Handover):
            self.refresh(player.second, Occupant("self"), seat)
        if isinstance(player, NetworkPlayer) and occupant.kind != "saved":
            player.params = self.weights.arrays[self.weights.policy_for(seat) or ""]

    def _load(self, source: str) -> Weights:
        if source not in self._cache:
            self._cache[source] = codec.decode(self._saved[source].get(), Weights)
            if len(self._cache) > CACHED_WEIGHTS:
                self._cache.popitem(last=False)
        self._cache.move_to_end(source)
        return self._cache[source]


def at_random(table: Slots, policy: Policy, params: Params) -> Player:
    """A MakeLearner that puts a random mover in the agent's place."""
    return RandomPlayer(table, policy.spec.seat)
