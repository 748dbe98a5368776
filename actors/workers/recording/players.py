"""Players whose logged probabilities are those with which they really act."""

import math
from dataclasses import replace

import numpy as np

from actors.play.cast import Cast
from actors.play.network_player import NetworkPlayer
from actors.play.player import Player, Slots
from actors.policy.distribution import Distribution
from envs.game import Batch, Chances, Game
from protocols.arrays import Bools, Ints
from protocols.messages import Lineup, Occupant
from protocols.specs import SeatSpec


def recordable(game: Game, lineup: Lineup, recorded: Bools) -> Lineup:
    """Some scripts reply unseen, within another seat's step. To be recorded they take turns."""
    occupants = list(lineup.occupants)
    for seat, who in enumerate(occupants):
        if recorded[seat] and who.kind == "script" and game.script_policy(who.source, seat):
            occupants[seat] = Occupant("code", who.source)
    return replace(lineup, occupants=tuple(occupants))


class RecordingCast(Cast):
    def __init__(self, game: Game) -> None:
        super().__init__(NetworkPlayer)
        self.game = game

    def player(self, occupant: Occupant, seat: SeatSpec, table: Slots, batch: Batch) -> Player:
        spec, text = self.game.spec, occupant.source
        own = occupant.kind == "code" and text.startswith(f"{spec.name}:")
        if own and (chances := self.game.script_policy(text, spec.seats.index(seat))):
            return Script(table, seat, chances)
        player = super().player(occupant, seat, table, batch)
        if isinstance(player, NetworkPlayer) and occupant.temperature != 1:
            return Tempered(table, player.policy, player.params, temperature=occupant.temperature)
        return player


class Tempered(NetworkPlayer):
    """Logs the probabilities at its temperature, instead of the network's own."""

    def act(self, slots: Ints, rng: np.random.Generator) -> None:
        spec, heat, plain = self.action_spec, self.temperature, self.decide(slots, rng)
        action = plain.sample(rng, heat)
        if heat:
            outputs = np.hstack([*(part / heat for part in plain.log_probs), plain.mean])
            legal = self.table.legal[slots, : spec.options]
            tempered = Distribution(spec, outputs, plain.log_std + math.log(heat), legal)
            self.commit(slots, action, tempered.log_prob(action))
        else:  # A choice is certain, and a point among the reals has no density.
            self.commit(slots, action, np.full(len(slots), np.nan if spec.reals else 0, np.float32))


class Script(Player):
    def __init__(self, table: Slots, seat: SeatSpec, chances: Chances) -> None:
        self.table, self.obs, self.chances = table, table.obs(seat), chances

    def act(self, slots: Ints, rng: np.random.Generator) -> None:
        chances = self.chances(self.obs[slots])  # [N, L]
        action = (rng.random((len(slots), 1)) < chances[:, :0:-1].cumsum(1)).sum(1)
        self.table.action[slots, 0] = action
        self.table.log_prob[slots] = np.log(chances[np.arange(len(slots)), action])
