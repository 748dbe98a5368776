"""Makes a player for each occupant of a line-up."""

from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

from sparring.actors.fleet import Shared
from sparring.actors.play.network_player import NetworkPlayer, StatelessPlayer, is_stateless
from sparring.actors.play.player import Player, RandomPlayer
from sparring.actors.play.slots import SlotBuffers
from sparring.actors.policy.ops import Params
from sparring.actors.policy.policy import Policy
from sparring.envs.game import Batch
from sparring.protocols import codec
from sparring.protocols.errors import InputError
from sparring.protocols.messages import Occupant, Weights, adversary_name
from sparring.protocols.partners import GENERATED, NO_PARTNERS
from sparring.protocols.specs import SeatSpec

if TYPE_CHECKING:
    from sparring.actors.partners.generator import Generator
    from sparring.actors.play.bots.maker import BotMaker
    from sparring.actors.play.bots.memory import SharedMemory

CACHED_WEIGHTS = 32

# Builds the `Policy` of a `PolicySpec` once. A policy holds no weights, so players can share it.
cached_policy = lru_cache(CACHED_WEIGHTS)(Policy)

# Makes the player of a learning seat, which differs between training, tests and recording.
MakeLearner = Callable[[SlotBuffers, Policy, Params], Player]


class PlayerFactory:
    """Makes players from the current weights and a bounded cache of saved opponents' weights."""

    weights: Weights

    def __init__(self, make_learner: MakeLearner) -> None:
        self.make_learner = make_learner
        self._saved: Mapping[str, Shared[codec.Packet]] = {}
        self._cache: OrderedDict[str, Weights] = OrderedDict()
        self._saved_keys: dict[tuple[str, SeatSpec], Hashable] = {}
        self._generators: dict[tuple[str, SeatSpec], Generator] = {}
        self._bot_makers: dict[str, BotMaker] = {}

    @cached_property
    def bot_memory(self) -> "SharedMemory":
        from sparring.actors.play.bots.memory import SharedMemory

        return SharedMemory()

    def use_weights(self, weights: Weights, saved: Mapping[str, Shared[codec.Packet]]) -> None:
        """Set the current weights. `saved` must hold those of every saved occupant to come."""
        self.weights, self._saved = weights, saved

    def current_policy(self, occupant: Occupant, seat: SeatSpec) -> str:
        """Return the name of the policy in the current weights that the occupant would play."""
        is_adversary = occupant.kind == "adversary"
        return adversary_name(seat) if is_adversary else self.weights.policy_for(seat) or ""

    def key(self, occupant: Occupant, seat: SeatSpec) -> Hashable:
        """Return a key that is equal for seats that share a player, and so one inference batch."""
        if occupant.kind in ("learner", "self", "adversary"):
            return occupant, self.current_policy(occupant, seat)
        if occupant.kind == "generated":
            return occupant.kind, occupant.source, seat
        if occupant.kind == "saved":
            if (place := (occupant.source, seat)) not in self._saved_keys:
                weights = self._load(occupant.source)
                name = weights.policy_for(seat) or ""
                # Seats of one policy share a player if it is fused. Otherwise each has its own.
                self._saved_keys[place] = name if weights.specs[name].settings.fused else seat
            return occupant, self._saved_keys[place]
        return occupant, seat.action if occupant.kind == "random" else seat

    def player(
        self, occupant: Occupant, seat: SeatSpec, buffers: SlotBuffers, batch: Batch
    ) -> Player:
        """Make the player for an occupant that is not scripted."""
        if occupant.kind == "random":
            return RandomPlayer(buffers, seat)
        if occupant.kind == "code":
            return self._code_player(occupant, seat, buffers, batch)
        if occupant.kind == "generated":
            return self._generated_player(occupant.source, seat, buffers)
        is_saved = occupant.kind == "saved"
        weights = self._load(occupant.source) if is_saved else self.weights
        name = weights.policy_for(seat) if is_saved else self.current_policy(occupant, seat)
        assert name  # The learner checks the spaces at start-up.
        policy, params = cached_policy(weights.specs[name]), weights.arrays[name]
        if occupant.kind in ("learner", "adversary"):
            return self.make_learner(buffers, policy, params)
        kind = StatelessPlayer if is_stateless(policy) else NetworkPlayer
        return kind(buffers, policy, params, temperature=occupant.temperature)

    def refresh(self, player: Player, occupant: Occupant, seat: SeatSpec) -> None:
        """Prepare a player for a new job. One that plays with the current weights gets them."""
        player.begin_job()
        if isinstance(player, NetworkPlayer) and occupant.kind != "saved":
            player.params = self.weights.arrays[self.current_policy(occupant, seat)]

    def _code_player(
        self, occupant: Occupant, seat: SeatSpec, buffers: SlotBuffers, batch: Batch
    ) -> Player:
        # Imported here, so that a run without bots starts sooner.
        from sparring.actors.play.bots.maker import BotMaker
        from sparring.actors.play.code_player import CodePlayer

        if (source := occupant.source) not in self._bot_makers:
            self._bot_makers[source] = BotMaker(source, self.bot_memory)
        return CodePlayer(buffers, batch, seat, self._bot_makers[source], occupant.timeout_s)

    def _generated_player(self, source: str, seat: SeatSpec, buffers: SlotBuffers) -> Player:
        # Imported here, so that a run without generated partners starts sooner.
        from sparring.actors.partners.generator import Generator
        from sparring.actors.play.generated_player import GeneratedPlayer

        if source == GENERATED and source not in self._saved:
            raise InputError(NO_PARTNERS)
        if (source, seat) not in self._generators:
            self._generators[source, seat] = Generator(self._load(source), seat)
        return GeneratedPlayer(buffers, self._generators[source, seat])

    def _load(self, source: str) -> Weights:
        """Return a saved opponent's weights, evicting the least recently used from the cache."""
        if source not in self._cache:
            self._cache[source] = codec.decode(self._saved[source].get(), Weights)
            if len(self._cache) > CACHED_WEIGHTS:
                self._cache.popitem(last=False)
        self._cache.move_to_end(source)
        return self._cache[source]


def make_random_player(buffers: SlotBuffers, policy: Policy, params: Params) -> Player:
    """Put a random player in the agent's seat. This is a `MakeLearner`."""
    return RandomPlayer(buffers, policy.spec.seat)
