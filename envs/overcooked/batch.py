"""Steps many kitchens at once."""

from collections.abc import Sequence

import numpy as np

from envs.compiled import Buffers, below, buffers, compiled, give_turns
from envs.game import Batch
from envs.overcooked import rules
from envs.overcooked.conventions import read_plan
from envs.overcooked.layout import COOKS, read_layout
from envs.overcooked.observation import observe
from envs.overcooked.picture import draw
from envs.overcooked.rules import KITCHEN, Variant
from envs.overcooked.stranger import MIND, NOWHERE, choose
from protocols.arrays import Array, Bytes, Ints, Seeds
from protocols.specs import GameSpec


class OvercookedBatch(Batch):
    def __init__(self, spec: GameSpec, width: int, rows: Sequence[str], variant: Variant) -> None:
        super().__init__(spec, width)
        self.kitchens, self._grid = np.zeros(width, KITCHEN), rows  # [B]
        layouts = read_layout(rows)
        self._arguments = self.kitchens, layouts, buffers(self.view, self.obs), variant
        self._minds, self._plans = np.zeros((COOKS, width), MIND), read_plan(layouts[0])

    def reset(self, games: Ints, seeds: Seeds) -> None:
        games = np.ascontiguousarray(games, np.int64)
        self.kitchens["luck"][games] = seeds
        self._minds[:, games] = 0, NOWHERE
        _reset(games, *self._arguments)
        _show(games, *self._arguments)

    def step(self) -> None:
        (games,) = np.logical_or.reduce(self.view.turn).nonzero()
        if self.view.scripted.any():  # Otherwise the strangers need not even be compiled.
            _play_scripts(games, *self._arguments[:3], self._plans, self._minds)
        _step(games, *self._arguments)
        _show(games, *self._arguments)

    def render(self, game: int) -> Bytes:
        return draw(self.kitchens[game], self._grid)


@compiled
def _reset(games: Ints, kitchens: Array, layouts: Array, view: Buffers, variant: Variant) -> None:
    for game in games:
        kitchen = kitchens[game]
        rules.reset(kitchen, layouts[0])
        kitchen.first_seat = below(kitchen, COOKS) if variant.shuffle_seats else 0


@compiled
def _play_scripts(
    games: Ints, kitchens: Array, layouts: Array, view: Buffers, plans: Array, minds: Array
) -> None:
    for game in games:
        kitchen = kitchens[game]
        for seat in range(COOKS):
            if view.scripted[seat, game]:
                mind, cook, script = (
                    minds[seat, game],
                    seat ^ kitchen.first_seat,
                    view.script[seat, game],
                )
                view.action[seat, game, 0] = choose(
                    kitchen, layouts[0], plans[0], mind, cook, script
                )
                view.moved[seat, game] = True


@compiled
def _step(games: Ints, kitchens: Array, layouts: Array, view: Buffers, variant: Variant) -> None:
    action, reward = view.action, view.reward
    for game in games:
        kitchen = kitchens[game]
        first = kitchen.first_seat
        actions = int(action[first, game, 0]), int(action[1 - first, game, 0])
        shared = rules.step(kitchen, layouts[0], actions, variant.auto_start)
        for seat in range(COOKS):
            reward[seat, game] += shared + variant.shaping * kitchen.bonus[seat ^ first]


@compiled
def _show(games: Ints, kitchens: Array, layouts: Array, view: Buffers, variant: Variant) -> None:
    for game in games:
        kitchen = kitchens[game]
        give_turns(view, game, False, kitchen.steps >= variant.horizon)
        view.statistics[game, 0] = kitchen.soups
        for seat in range(COOKS):
            observe(kitchen, layouts[0], seat ^ kitchen.first_seat, view.obs[seat, game])
