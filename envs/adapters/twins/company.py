"""Seats foraging's strangers, at the twin and at the original alike."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from envs.adapters.game import AdaptedGame
from envs.adapters.separate import DriverBatch
from envs.adapters.twins import foragers
from envs.adapters.twins.field import FIELD, Variant, copy_field, read_variant
from envs.game import Batch, Game, View
from envs.strangers import pool_of, read_stranger
from protocols.arrays import Array, Doubles, Ints, Seeds

SMALLEST_SIDE = 5  # of a field that always has room for a food


class Company(Game):
    """What a foraging game says of its strangers."""

    variant: Variant

    def invite(self, core: Any) -> None:
        self.variant = read_variant(core)
        self.spec = replace(self.spec, script_size=foragers.SCRIPT_SIZE)

    @property
    def pools(self) -> Mapping[str, tuple[str, ...]]:
        return pool_of(self.spec.name, foragers.CONVENTIONS)

    def script(self, text: str, seat: int) -> Doubles:
        name, slip = read_stranger(text, self.spec.name, foragers.CONVENTIONS)
        return np.array([foragers.CONVENTIONS.index(name), slip])

    def optimum(self, text: str) -> float | None:
        """Known where every food takes both of two players, who have the time to fetch them all.

        A cleared field pays 1, split by their levels, which are drawn alike.
        """
        rules, sides = self.variant, (self.variant.rows, self.variant.columns)
        is_known = (
            (rules.players, rules.coop, rules.highest_food, rules.normalised) == (2, True, 0, True)
            and rules.alike
            and rules.penalty >= 0
            and SMALLEST_SIDE <= min(sides) <= max(sides) <= rules.sight + 1
            and rules.foods * sum(sides) <= (self.spec.max_steps or 0)
            and not self.script(text, 1)[1]
        )
        return 0.5 if is_known else None

    def play_scripts(self, states: Array, games: Ints, view: View) -> None:
        buffers = view.scripted, view.script, view.action, view.moved
        foragers.act(states, games, self.variant, *buffers)


class Original(Company, AdaptedGame):
    """lbforaging's own game. The strangers read a copy of its field."""

    def __init__(self, plain: AdaptedGame, core: Any) -> None:
        vars(self).update(vars(plain))
        self.invite(core)

    def batch(self, width: int, **options: Any) -> Batch:
        return OriginalBatch(self, AdaptedGame.batch(self, width, **options))


class OriginalBatch(DriverBatch):
    def __init__(self, game: Original, plain: Batch) -> None:
        vars(self).update(vars(plain))
        self.game, self.fields = game, np.zeros(len(self.drivers), FIELD)  # [B]

    def reset(self, games: Ints, seeds: Seeds) -> None:
        super().reset(games, seeds)
        self.fields["luck"][games] = seeds
        foragers.forget(self.fields, np.ascontiguousarray(games, np.int64), self.game.variant)
        self.view.turn &= ~self.view.scripted

    def step(self) -> None:
        view = self.view
        if len(games := np.flatnonzero(view.turn.any(0) & view.scripted.any(0))):
            for game in games:
                copy_field(self.drivers[game].env.unwrapped, self.fields[game])
            self.game.play_scripts(self.fields, games, view)
        super().step()
        view.turn &= ~view.scripted
