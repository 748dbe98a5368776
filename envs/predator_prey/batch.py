"""Steps many worlds at once."""

from itertools import permutations

import numpy as np

from envs.compiled import Buffers, Record, buffers, compiled, give_turns, has_turn
from envs.game import Batch
from envs.predator_prey import opponents, rules
from envs.predator_prey.observation import observe
from envs.predator_prey.picture import draw
from envs.predator_prey.world import WORLD, Variant
from envs.visits import VISITS, note_visit, reset_visits
from protocols.arrays import Array, Bytes, Ints, Seeds
from protocols.specs import GameSpec


class PredatorPreyBatch(Batch):
    def __init__(self, spec: GameSpec, width: int, variant: Variant, reveal: bool) -> None:
        super().__init__(spec, width)
        self.worlds = np.zeros(width, WORLD)  # [B]
        self._visits = np.zeros(width, VISITS)  # [B]
        self._variant = variant
        self._arguments = self.worlds, self._visits, buffers(self.view, self.obs), variant, reveal
        others = range(1, variant.seats)
        self._orders = np.array(list(permutations(others)) if spec.shuffles_opponents else [others])

    def begin_trial(self, games: Ints, seeds: Seeds) -> None:
        self._visits["paid"][games] = False
        self.view.order[games, 1:] = self._orders[seeds % len(self._orders)]

    def reset(self, games: Ints, seeds: Seeds) -> None:
        self.worlds["luck"][games] = seeds
        _reset(np.ascontiguousarray(games, np.int64), *self._arguments)

    def step(self) -> None:
        _step(*self._arguments)

    def render(self, game: int) -> Bytes:
        seats = np.flatnonzero(self.view.scripted[:, game])
        scripts = {int(seat): self.view.script[seat, game] for seat in seats}
        return draw(self.worlds[game], self._variant, scripts)


@compiled
def _reset(
    games: Ints, worlds: Array, visits: Array, view: Buffers, variant: Variant, reveal: bool
) -> None:
    for game in games:
        rules.reset(worlds[game], variant)
        reset_visits(visits[game], variant.visit_bonus)
        _show(worlds[game], visits[game], view, game, variant, reveal)


@compiled
def _step(worlds: Array, visits: Array, view: Buffers, variant: Variant, reveal: bool) -> None:
    for game in range(len(worlds)):
        if not has_turn(view, game):
            continue
        world = worlds[game]
        for seat in range(variant.seats):
            if view.scripted[seat, game]:
                script = view.script[seat, game]
                view.action[seat, game, 0] = opponents.act(world, variant, seat, script)
                view.moved[seat, game] = True
        reward = rules.step(world, variant, view.action[:, game, 0])
        for seat in range(variant.seats):
            view.reward[seat, game] += reward if seat < variant.predators else -reward
        at_tower = rules.at_tower(world, variant, 0)
        view.reward[0, game] += note_visit(visits[game], variant.visit_bonus, at_tower)
        _show(world, visits[game], view, game, variant, reveal)


@compiled
def _show(
    world: Record, visits: Record, view: Buffers, game: int, variant: Variant, reveal: bool
) -> None:
    success = rules.all_caught(world, variant)
    give_turns(view, game, success and variant.collide_reward_once, world.steps >= variant.horizon)
    view.statistics[game, 0], view.statistics[game, 1] = success, visits.count
    for seat in range(variant.seats):
        if reveal or not view.scripted[seat, game]:
            observe(world, variant, seat, view.order[game], view.obs[seat, game])
