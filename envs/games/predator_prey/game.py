"""Predator-prey's options, its opponents' SPECs, and its batch."""

from collections.abc import Mapping
from itertools import permutations

import numpy as np

from sparring.envs.game import Batch
from sparring.envs.games import options
from sparring.envs.games.base import BuiltInGame
from sparring.envs.games.predator_prey import opponents, rules
from sparring.envs.games.predator_prey.drawing import draw
from sparring.envs.games.predator_prey.opponents import (
    CHASE,
    PATHS,
    PATROL,
    TEST_POOL_SIZE,
    make_pools,
)
from sparring.envs.games.predator_prey.rules import (
    MAX_PREDATORS,
    MAX_PREY,
    PREY_NAMES,
    WORLD,
    Config,
    observe,
)
from sparring.envs.games.predator_prey.scene import scene
from sparring.envs.games.visits import VISITS, reset_visits, update_visits, visit_bonus
from sparring.envs.jit import Buffers, Record, buffers, compiled, give_turns, has_turn
from sparring.envs.scene import Scene
from sparring.protocols.arrays import Array, Bytes, Doubles, Floats, Ints, Seeds
from sparring.protocols.errors import InputError
from sparring.protocols.specs import ActionSpec, GameSpec, ObservationSpec, SeatSpec

PATH_NAMES = tuple(str(path) for path in range(len(PATHS)))


class PredatorPrey(BuiltInGame):
    """Predators chase faster prey, and see little unless they stand at a watch tower.

    docs/reference/games.md describes the options.
    """

    action_names = ("none", "+x", "-x", "+y", "-y")

    def __init__(
        self,
        *,
        pool_seed: int = 1,
        train_pool_size: int | None = None,
        eval_pool_size: int | None = None,
        horizon: int = 50,
        visit_reward_coef: float = 0.0,
        visit_reward_type: str = "episode",
        num_agents: int = 4,
        num_good_agents: int = 2,
        obs_radius: float = 0.2,
        init_radius: float = 1.0,
        shaped_reward: bool = True,
        collide_reward: bool = False,
        collide_reward_once: bool = True,
        watch_tower: bool = True,
        shuffle_agents: bool = False,
        separate_patterns: bool = True,
    ) -> None:
        prey = options.integer("num_good_agents", num_good_agents, 1, MAX_PREY)
        seats = options.integer(
            f"num_agents, with {prey} prey,", num_agents, prey + 1, prey + MAX_PREDATORS
        )
        self._config = config = Config(
            seats=seats,
            predators=seats - prey,
            horizon=options.integer("horizon", horizon, 1),
            obs_radius=options.number("obs_radius", obs_radius, 0),
            init_radius=options.number("init_radius", init_radius, 0),
            shaped_reward=options.boolean("shaped_reward", shaped_reward),
            collide_reward=options.boolean("collide_reward", collide_reward),
            collide_reward_once=options.boolean("collide_reward_once", collide_reward_once),
            watch_tower=options.boolean("watch_tower", watch_tower),
            visit_bonus=visit_bonus(visit_reward_coef, visit_reward_type),
        )
        if not (shaped_reward or collide_reward):
            raise InputError("Nothing is rewarded. Turn on shaped_reward or collide_reward.")
        if visit_reward_coef and not watch_tower:
            raise InputError("visit_reward_coef rewards visits to a tower. Turn on watch_tower.")
        self._pools = make_pools(
            seed=options.seed("pool_seed", pool_seed),
            train=train_pool_size,
            test=eval_pool_size,
            partners=config.predators - 1,
            prey=prey,
            separate=options.boolean("separate_patterns", separate_patterns),
        )
        self._has_reference_scores = (
            (seats, prey, horizon, init_radius, visit_reward_coef) == (4, 2, 50, 1, 0)
            and (shaped_reward, collide_reward, collide_reward_once) == (True, False, True)
            and separate_patterns
            and len(self._pools["test"]) == TEST_POOL_SIZE
        )

        names = [f"predator_{index}" for index in range(config.predators)]
        names += [f"prey_{index}" for index in range(prey)]
        size = rules.observation_size(config)
        seen = ObservationSpec(size, unscaled=((0, size),))
        self.spec = GameSpec(
            "predator-prey",
            tuple(SeatSpec(name, seen, ActionSpec((len(self.action_names),))) for name in names),
            max_steps=config.horizon,
            statistics=("success_rate", "visits"),
            script_size=2,
            shuffles_opponents=options.boolean("shuffle_agents", shuffle_agents),
        )

    def batch(self, width: int, *, reveal: bool = False, **_: object) -> "PredatorPreyBatch":
        return PredatorPreyBatch(self.spec, width, self._config, reveal)

    def scene(self, observation: Floats, seat: int) -> Scene:
        return scene(observation, seat, self._config, self.spec.shuffles_opponents)

    @property
    def pools(self) -> Mapping[str, tuple[str, ...]]:
        return self._pools

    def script(self, text: str, seat: int) -> Doubles:
        """Parse `text`, which has a field for each seat but the first. It uses the second's."""
        seats, predators = self._config.seats, self._config.predators
        prey_names = tuple(PREY_NAMES[: seats - predators])
        fields = self.script_fields(text)
        if len(fields) != seats - 1:
            raise self.script_error(text)
        for preference in fields[: predators - 1]:
            options.choice(f"The preferred prey in {text}", preference, prey_names)
        for path in fields[predators - 1 :]:
            options.choice(f"Each path in {text}", path, PATH_NAMES)

        if seat >= predators:
            return np.array([PATROL, int(fields[seat - 1])], float)
        if predators == 1:
            raise InputError(f"{text} only plays prey. Let predator_0 be the seat that learns.")
        return np.array([CHASE, prey_names.index(fields[max(seat - 1, 0)])], float)

    @property
    def limits(self) -> Mapping[str, Mapping[str, float]]:
        scores = {"idle": -5.06, "all-seeing chaser": -2.30}  # means of 96,000 episodes
        return {"reward": scores} if self._has_reference_scores else {}


class PredatorPreyBatch(Batch):
    """Steps many worlds at once, in compiled code."""

    def __init__(self, spec: GameSpec, width: int, config: Config, reveal: bool) -> None:
        super().__init__(spec, width)
        self.worlds = np.zeros(width, WORLD)  # [B]
        self._visits = np.zeros(width, VISITS)  # [B]
        self._config = config
        self._arguments = self.worlds, self._visits, buffers(self.view, self.obs), config, reveal
        others = range(1, config.seats)
        self._orders = np.array(list(permutations(others)) if spec.shuffles_opponents else [others])

    def begin_trial(self, games: Ints, seeds: Seeds) -> None:
        self._visits["rewarded"][games] = False
        self.view.order[games, 1:] = self._orders[seeds % len(self._orders)]

    def reset(self, games: Ints, seeds: Seeds) -> None:
        self.worlds["rng_state"][games] = seeds
        _reset(np.ascontiguousarray(games, np.int64), *self._arguments)

    def step(self) -> None:
        _step(*self._arguments)

    def render(self, game: int) -> Bytes:
        seats = np.flatnonzero(self.view.scripted[:, game])
        scripts = {int(seat): self.view.script[seat, game] for seat in seats}
        return draw(self.worlds[game], self._config, scripts)


@compiled
def _reset(
    games: Ints, worlds: Array, visits: Array, view: Buffers, config: Config, reveal: bool
) -> None:
    for game in games:
        rules.reset(worlds[game], config)
        reset_visits(visits[game], config.visit_bonus)
        _write_view(worlds[game], visits[game], view, game, config, reveal)


@compiled
def _step(worlds: Array, visits: Array, view: Buffers, config: Config, reveal: bool) -> None:
    for game in range(len(worlds)):
        if not has_turn(view, game):
            continue
        world = worlds[game]
        for seat in range(config.seats):
            if view.scripted[seat, game]:
                script = view.script[seat, game]
                view.action[seat, game, 0] = opponents.act(world, config, seat, script)
                view.moved[seat, game] = True
        reward = rules.step(world, config, view.action[:, game, 0])
        for seat in range(config.seats):
            view.reward[seat, game] += reward if seat < config.predators else -reward
        at_tower = rules.at_tower(world, config, 0)
        view.reward[0, game] += update_visits(visits[game], config.visit_bonus, at_tower)
        _write_view(world, visits[game], view, game, config, reveal)


@compiled
def _write_view(
    world: Record, visits: Record, view: Buffers, game: int, config: Config, reveal: bool
) -> None:
    """Write one game's turns, statistics and observations to the view."""
    success = rules.all_caught(world, config)
    give_turns(view, game, success and config.collide_reward_once, world.steps >= config.horizon)
    view.statistics[game, 0], view.statistics[game, 1] = success, visits.count
    for seat in range(config.seats):
        if reveal or not view.scripted[seat, game]:
            observe(world, config, seat, view.order[game], view.obs[seat, game])
