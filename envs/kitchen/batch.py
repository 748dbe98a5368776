"""Steps many kitchens at once."""

from typing import NamedTuple

import numpy as np

from envs.compiled import Buffers, Record, buffers, compiled, give_turns, has_turn
from envs.game import Batch
from envs.kitchen import partner, rules
from envs.kitchen.layout import COOK, KITCHEN, PARTNER, in_lower_room
from envs.kitchen.observation import observe
from envs.kitchen.picture import draw
from envs.visits import VISITS, VisitBonus, note_visit, reset_visits
from protocols.arrays import Array, Bytes, Ints, Seeds
from protocols.specs import GameSpec


class Variant(NamedTuple):
    horizon: int
    visit_bonus: VisitBonus


class KitchenBatch(Batch):
    def __init__(self, spec: GameSpec, width: int, variant: Variant, reveal: bool) -> None:
        super().__init__(spec, width)
        self.kitchens = np.zeros(width, KITCHEN)  # [B]
        self._visits = np.zeros(width, VISITS)  # [B]
        self._arguments = self.kitchens, self._visits, buffers(self.view, self.obs), variant, reveal

    def begin_trial(self, games: Ints, seeds: Seeds) -> None:
        self._visits["paid"][games] = False

    def reset(self, games: Ints, seeds: Seeds) -> None:
        self.kitchens["luck"][games] = seeds
        _reset(np.ascontiguousarray(games, np.int64), *self._arguments)

    def step(self) -> None:
        _step(*self._arguments)

    def render(self, game: int) -> Bytes:
        scripted = self.view.scripted[PARTNER, game]
        recipe = int(self.view.script[PARTNER, game, 0]) if scripted else 0
        return draw(self.kitchens[game], recipe)


@compiled
def _reset(
    games: Ints, kitchens: Array, visits: Array, view: Buffers, variant: Variant, reveal: bool
) -> None:
    for game in games:
        rules.reset(kitchens[game])
        reset_visits(visits[game], variant.visit_bonus)
        _show(kitchens[game], visits[game], view, game, variant, reveal)


@compiled
def _step(kitchens: Array, visits: Array, view: Buffers, variant: Variant, reveal: bool) -> None:
    for game in range(len(kitchens)):
        if not has_turn(view, game):
            continue
        kitchen = kitchens[game]
        if view.scripted[PARTNER, game]:
            view.action[PARTNER, game, 0] = partner.act(kitchen, view.script[PARTNER, game])
            view.moved[PARTNER, game] = True
        actions = int(view.action[COOK, game, 0]), int(view.action[PARTNER, game, 0])
        reward = rules.step(kitchen, actions)
        bonus = note_visit(visits[game], variant.visit_bonus, in_lower_room(kitchen.position[COOK]))
        view.reward[COOK, game] += reward + bonus
        view.reward[PARTNER, game] += reward
        _show(kitchen, visits[game], view, game, variant, reveal)


@compiled
def _show(
    kitchen: Record, visits: Record, view: Buffers, game: int, variant: Variant, reveal: bool
) -> None:
    served = rules.is_served(kitchen)
    give_turns(view, game, served, kitchen.steps >= variant.horizon)
    view.statistics[game, 0], view.statistics[game, 1] = served, visits.count
    for seat in range(len(view.turn)):
        if reveal or not view.scripted[seat, game]:
            observe(kitchen, seat, view.obs[seat, game])
