"""The options, opponents and pools of predator-prey."""

from collections.abc import Mapping

import numpy as np

from envs import options
from envs.built_in import BuiltInGame
from envs.predator_prey import observation
from envs.predator_prey.batch import PredatorPreyBatch
from envs.predator_prey.opponents import CHASE, PATHS, PATROL
from envs.predator_prey.pools import TEST_POOL_SIZE, draw_pools
from envs.predator_prey.world import MAX_PREDATORS, MAX_PREY, PREY_NAMES, Variant
from envs.visits import visit_bonus
from protocols.arrays import Doubles
from protocols.errors import InputError
from protocols.specs import ActionSpec, GameSpec, ObservationSpec, SeatSpec

PATH_NAMES = tuple(str(path) for path in range(len(PATHS)))


class PredatorPrey(BuiltInGame):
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
        prey = options.whole("num_good_agents", num_good_agents, 1, MAX_PREY)
        seats = options.whole(
            f"num_agents, with {prey} prey,", num_agents, prey + 1, prey + MAX_PREDATORS
        )
        self._variant = variant = Variant(
            seats=seats,
            predators=seats - prey,
            horizon=options.whole("horizon", horizon, 1),
            obs_radius=options.real("obs_radius", obs_radius, 0),
            init_radius=options.real("init_radius", init_radius, 0),
            shaped_reward=options.flag("shaped_reward", shaped_reward),
            collide_reward=options.flag("collide_reward", collide_reward),
            collide_reward_once=options.flag("collide_reward_once", collide_reward_once),
            watch_tower=options.flag("watch_tower", watch_tower),
            visit_bonus=visit_bonus(visit_reward_coef, visit_reward_type),
        )
        if not (shaped_reward or collide_reward):
            raise InputError("Nothing is rewarded. Turn on shaped_reward or collide_reward.")
        if visit_reward_coef and not watch_tower:
            raise InputError("visit_reward_coef pays for visits to a tower. Turn on watch_tower.")
        self._pools = draw_pools(
            seed=options.seed("pool_seed", pool_seed),
            train=train_pool_size,
            test=eval_pool_size,
            partners=variant.predators - 1,
            prey=prey,
            separate=options.flag("separate_patterns", separate_patterns),
        )
        self._has_limits = (
            (seats, prey, horizon, init_radius, visit_reward_coef) == (4, 2, 50, 1, 0)
            and (shaped_reward, collide_reward, collide_reward_once) == (True, False, True)
            and separate_patterns
            and len(self._pools["test"]) == TEST_POOL_SIZE
        )

        names = [f"predator_{index}" for index in range(variant.predators)]
        names += [f"prey_{index}" for index in range(prey)]
        size = observation.size(variant)
        seen = ObservationSpec(size, unscaled=((0, size),))
        self.spec = GameSpec(
            "predator-prey",
            tuple(SeatSpec(name, seen, ActionSpec((len(self.action_names),))) for name in names),
            max_steps=variant.horizon,
            statistics=("success_rate", "visits"),
            script_size=2,
            shuffles_opponents=options.flag("shuffle_agents", shuffle_agents),
        )

    def batch(self, width: int, *, reveal: bool = False, **_: object) -> PredatorPreyBatch:
        return PredatorPreyBatch(self.spec, width, self._variant, reveal)

    @property
    def pools(self) -> Mapping[str, tuple[str, ...]]:
        return self._pools

    def script(self, text: str, seat: int) -> Doubles:
        """`text` has a field for each seat but the first, which borrows the first partner's."""
        seats, predators = self._variant.seats, self._variant.predators
        prey_names = tuple(PREY_NAMES[: seats - predators])
        fields = self.script_fields(text)
        if len(fields) != seats - 1:
            raise self.bad_script(text)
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
        marks = {"idle": -5.06, "all-seeing chaser": -2.30}  # means of 96,000 episodes
        return {"reward": marks} if self._has_limits else {}
