"""Players whose logged probabilities are those with which they really act."""

import math
from dataclasses import replace

import numpy as np

from actors.play.cast import Cast
from actors.play.network_player import NetworkPlayer
from actors.play.player import Player, Slots
from actors.policy.distribution import Distribution
from envs.game import Batch, Game
from envs.kuhn import rules, values
from protocols.arrays import Bools, Doubles, Ints
from protocols.messages import Lineup, Occupant
from protocols.specs import SeatSpec

KUHN_SCRIPT = "kuhn:"


def recordable(lineup: Lineup, recorded: Bools) -> Lineup:
    """Kuhn's scripts reply unseen, within the other seat's step. To be recorded they take turns."""
    occupants = (
        Occupant("code", who.source)
        if wanted and who.kind == "script" and who.source.startswith(KUHN_SCRIPT)
        else who
        for who, wanted in zip(lineup.occupants, recorded, strict=True)
    )
    return replace(lineup, occupants=tuple(occupants))


class RecordingCast(Cast):
    def __init__(self, game: Game) -> None:
        super().__init__(NetworkPlayer)
        self.game = game

    def player(self, occupant: Occupant, seat: SeatSpec, table: Slots, batch: Batch) -> Player:
        if occupant.kind == "code" and occupant.source.startswith(KUHN_SCRIPT):
            script = self.game.script(occupant.source, self.game.spec.seats.index(seat))
            return KuhnScript(table, seat, values.scripted_strategy(*script))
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


class KuhnScript(Player):
    def __init__(self, table: Slots, seat: SeatSpec, strategy: Doubles) -> None:
        """`strategy` [stage, card] is the chance of a bet or call."""
        stage, deal = np.nonzero(np.tile(rules.MOVER[:, None] == 1, len(rules.DEALS)))
        self.table, self.obs = table, table.obs(seat)
        self.sights = rules.OBSERVATIONS[1, stage, deal]  # [situations, O]
        self.chances = strategy[stage, rules.DEALS[deal, 1]]  # [situations]

    def act(self, slots: Ints, rng: np.random.Generator) -> None:
        chance = self.chances[(self.obs[slots] @ self.sights.T).argmax(1)]
        bets = rng.random(len(slots)) < chance
        self.table.action[slots, 0] = bets
        self.table.log_prob[slots] = np.log(np.where(bets, chance, 1 - chance))
