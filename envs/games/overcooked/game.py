"""Overcooked's options, its batch, and a game for each layout."""

from collections.abc import Mapping, Sequence
from functools import cached_property, partial

import numpy as np

from sparring.envs.game import Batch
from sparring.envs.games import options
from sparring.envs.games.base import BuiltInGame, parse_stranger, stranger_pool
from sparring.envs.games.overcooked import LAYOUTS, rules
from sparring.envs.games.overcooked.drawing import draw
from sparring.envs.games.overcooked.rules import COOKS, KITCHEN, Config, observe, parse_layout
from sparring.envs.games.overcooked.scene import ACTIONS, KitchenScenes
from sparring.envs.games.overcooked.strangers import (
    CONVENTIONS,
    CONVENTIONS_OF_LAYOUT,
    MEMORY,
    NOWHERE,
    SCRIPT_SIZE,
    act,
    build_routes,
)
from sparring.envs.jit import Buffers, buffers, compiled, give_turns, randint
from sparring.envs.scene import Scene
from sparring.protocols.arrays import Array, Bytes, Doubles, Floats, Ints, Seeds
from sparring.protocols.specs import ActionSpec, GameSpec, ObservationSpec, SeatSpec


class Overcooked(BuiltInGame):
    """Two cooks make onion soup in one of the `LAYOUTS`.

    Its scripted partners are only for tests, so both seats learn unless opponents are named.
    docs/reference/games.md describes the options.
    """

    action_names = ACTIONS
    observation_range = (0, 1)

    def __init__(
        self,
        layout: str,
        *,
        horizon: int = 400,
        shaping: float = 0.0,
        auto_start: bool = False,
        shuffle_seats: bool = True,
    ) -> None:
        self._rows, self._names = LAYOUTS[layout], CONVENTIONS_OF_LAYOUT[layout]
        self._config = Config(
            options.integer("horizon", horizon, 1, 2**31),
            options.number("shaping", shaping, 0),
            options.boolean("auto_start", auto_start),
            options.boolean("shuffle_seats", shuffle_seats),
        )
        self.score = "soups" if shaping else None
        seen = ObservationSpec(rules.observation_size(parse_layout(self._rows)[0]))
        action = ActionSpec((len(self.action_names),))
        self.spec = GameSpec(
            f"overcooked/{layout}",
            tuple(SeatSpec(f"cook_{seat}", seen, action) for seat in range(COOKS)),
            max_steps=self._config.horizon,
            statistics=("soups",),
            script_size=SCRIPT_SIZE,
        )

    def batch(self, width: int, **_: object) -> "OvercookedBatch":
        return OvercookedBatch(self.spec, width, self._rows, self._config)

    def scene(self, observation: Floats, seat: int) -> Scene:
        return self._scenes.scene(observation)

    @cached_property
    def _scenes(self) -> KitchenScenes:
        return KitchenScenes(self._rows, self._config.auto_start)

    @property
    def pools(self) -> Mapping[str, tuple[str, ...]]:
        return stranger_pool(self.spec.name, self._names)

    def script(self, text: str, seat: int) -> Doubles:
        name, noise = parse_stranger(text, self.spec.name, self._names)
        return np.array([*CONVENTIONS[name], noise], float)


class OvercookedBatch(Batch):
    """Steps many kitchens at once, in compiled code."""

    def __init__(self, spec: GameSpec, width: int, rows: Sequence[str], config: Config) -> None:
        super().__init__(spec, width)
        self.kitchens, self._grid = np.zeros(width, KITCHEN), rows  # [B]
        layouts = parse_layout(rows)
        self._arguments = self.kitchens, layouts, buffers(self.view, self.obs), config
        self._memories, self._routes = np.zeros((COOKS, width), MEMORY), build_routes(layouts[0])

    def reset(self, games: Ints, seeds: Seeds) -> None:
        games = np.ascontiguousarray(games, np.int64)
        self.kitchens["rng_state"][games] = seeds
        self._memories[:, games] = 0, NOWHERE
        _reset(games, *self._arguments)
        _write_view(games, *self._arguments)

    def step(self) -> None:
        (games,) = np.logical_or.reduce(self.view.turn).nonzero()
        if self.view.scripted.any():  # Otherwise the strangers need not even be compiled.
            _play_scripts(games, *self._arguments[:3], self._routes, self._memories)
        _step(games, *self._arguments)
        _write_view(games, *self._arguments)

    def render(self, game: int) -> Bytes:
        return draw(self.kitchens[game], self._grid)


@compiled
def _reset(games: Ints, kitchens: Array, layouts: Array, view: Buffers, config: Config) -> None:
    for game in games:
        kitchen = kitchens[game]
        rules.reset(kitchen, layouts[0])
        kitchen.first_seat = randint(kitchen, COOKS) if config.shuffle_seats else 0


@compiled
def _play_scripts(
    games: Ints, kitchens: Array, layouts: Array, view: Buffers, all_routes: Array, memories: Array
) -> None:
    """Write the actions of the scripted seats."""
    for game in games:
        kitchen = kitchens[game]
        for seat in range(COOKS):
            if view.scripted[seat, game]:
                memory, script = memories[seat, game], view.script[seat, game]
                cook = seat ^ kitchen.first_seat
                action = act(kitchen, layouts[0], all_routes[0], memory, cook, script)
                view.action[seat, game, 0] = action
                view.moved[seat, game] = True


@compiled
def _step(games: Ints, kitchens: Array, layouts: Array, view: Buffers, config: Config) -> None:
    action, reward = view.action, view.reward
    for game in games:
        kitchen = kitchens[game]
        first = kitchen.first_seat
        actions = int(action[first, game, 0]), int(action[1 - first, game, 0])
        shared = rules.step(kitchen, layouts[0], actions, config.auto_start)
        for seat in range(COOKS):
            reward[seat, game] += shared + config.shaping * kitchen.bonus[seat ^ first]


@compiled
def _write_view(
    games: Ints, kitchens: Array, layouts: Array, view: Buffers, config: Config
) -> None:
    """Write the games' turns, statistics and observations to the view."""
    for game in games:
        kitchen = kitchens[game]
        give_turns(view, game, False, kitchen.steps >= config.horizon)
        view.statistics[game, 0] = kitchen.soups
        for seat in range(COOKS):
            observe(kitchen, layouts[0], seat ^ kitchen.first_seat, view.obs[seat, game])


# The catalogue makes each layout's game through one of these.
cramped_room = partial(Overcooked, "cramped_room")
asymmetric_advantages = partial(Overcooked, "asymmetric_advantages")
coordination_ring = partial(Overcooked, "coordination_ring")
forced_coordination = partial(Overcooked, "forced_coordination")
counter_circuit = partial(Overcooked, "counter_circuit")
