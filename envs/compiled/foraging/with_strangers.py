"""Adds the scripted strangers to a foraging game, whether it is the twin or the original."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from sparring.envs.adapters.adapted_game import AdaptedGame
from sparring.envs.adapters.driver_batch import DriverBatch
from sparring.envs.compiled.foraging import strangers
from sparring.envs.compiled.foraging.scene import scene
from sparring.envs.compiled.foraging.state import FIELD, ForagingRules, copy_field, read_rules
from sparring.envs.game import Batch, Game, View
from sparring.envs.games.base import parse_stranger, stranger_pool
from sparring.envs.scene import Scene
from sparring.protocols.arrays import Array, Doubles, Ints, Seeds

MIN_SIDE = 5  # of a field that always has room for a food


class StrangersMixin(Game):
    """The parts of `Game` that describe foraging's strangers."""

    rules: ForagingRules

    def add_strangers(self, raw_env: Any) -> None:
        self.rules = read_rules(raw_env)
        self.spec = replace(self.spec, script_size=strangers.SCRIPT_SIZE)

    @property
    def pools(self) -> Mapping[str, tuple[str, ...]]:
        return stranger_pool(self.spec.name, strangers.CONVENTIONS)

    def script(self, text: str, seat: int) -> Doubles:
        name, slip = parse_stranger(text, self.spec.name, strangers.CONVENTIONS)
        return np.array([strangers.CONVENTIONS.index(name), slip])

    def optimum(self, text: str) -> float | None:
        """Known only if every food needs both of two players, who have time to collect them all.

        A cleared field gives a reward of 1, split by the players' levels, which are drawn alike.
        """
        rules, sides = self.rules, (self.rules.rows, self.rules.columns)
        is_known = (
            (rules.players, rules.coop, rules.highest_food, rules.normalised) == (2, True, 0, True)
            and rules.same_level_bounds
            and rules.penalty >= 0
            and MIN_SIDE <= min(sides) <= max(sides) <= rules.sight + 1
            and rules.foods * sum(sides) <= (self.spec.max_steps or 0)
            and not self.script(text, 1)[1]
        )
        return 0.5 if is_known else None

    def scene(self, observation: Any, seat: int) -> Scene | None:
        is_grid = np.ndim(observation) > 1  # The page lays those out itself.
        return None if is_grid else scene(np.asarray(observation), self.rules)

    def play_scripts(self, states: Array, games: Ints, view: View) -> None:
        buffers = view.scripted, view.script, view.action, view.moved
        strangers.act(states, games, self.rules, *buffers)


class OriginalForaging(StrangersMixin, AdaptedGame):
    """lbforaging's own game. The strangers read a copy of its field."""

    def __init__(self, plain: AdaptedGame, raw_env: Any) -> None:
        vars(self).update(vars(plain))
        self.add_strangers(raw_env)

    def batch(self, width: int, **options: Any) -> Batch:
        return OriginalForagingBatch(self, AdaptedGame.batch(self, width, **options))


class OriginalForagingBatch(DriverBatch):
    def __init__(self, game: OriginalForaging, plain: Batch) -> None:
        vars(self).update(vars(plain))
        self.game, self.fields = game, np.zeros(len(self.drivers), FIELD)  # [B]

    def reset(self, games: Ints, seeds: Seeds) -> None:
        super().reset(games, seeds)
        self.fields["rng_state"][games] = seeds
        strangers.reset_strangers(
            self.fields, np.ascontiguousarray(games, np.int64), self.game.rules
        )
        self.view.turn &= ~self.view.scripted

    def step(self) -> None:
        view = self.view
        if len(games := np.flatnonzero(view.turn.any(0) & view.scripted.any(0))):
            for game in games:
                copy_field(self.drivers[game].env.unwrapped, self.fields[game])
            self.game.play_scripts(self.fields, games, view)
        super().step()
        view.turn &= ~view.scripted
