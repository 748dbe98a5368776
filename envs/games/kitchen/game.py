"""The kitchen's options, its partners' SPECs, and its batch."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from sparring.envs.game import Batch
from sparring.envs.games import options
from sparring.envs.games.base import BuiltInGame
from sparring.envs.games.kitchen import partner, rules
from sparring.envs.games.kitchen.drawing import draw
from sparring.envs.games.kitchen.partner import SIDE_DISHES, make_pools
from sparring.envs.games.kitchen.rules import (
    COOK,
    KIND_NAMES,
    KITCHEN,
    PARTNER,
    RECIPES,
    in_lower_room,
    observe,
)
from sparring.envs.games.kitchen.scene import ACTIONS, scene
from sparring.envs.games.visits import VISITS, VisitBonus, reset_visits, update_visits, visit_bonus
from sparring.envs.jit import Buffers, Record, buffers, compiled, give_turns, has_turn
from sparring.envs.scene import Scene
from sparring.protocols.arrays import Array, Bytes, Doubles, Floats, Ints, Seeds
from sparring.protocols.errors import InputError
from sparring.protocols.specs import ActionSpec, GameSpec, ObservationSpec, SeatSpec

EXAMPLE = "potato,broccoli,0.236,0.0397"


class Kitchen(BuiltInGame):
    """A cook prepares a dish for a partner who serves only its own secret recipe.

    docs/reference/games.md describes the options.
    """

    action_names = ACTIONS
    score = "success_rate"
    observation_range = (-1, 1)

    def __init__(
        self,
        *,
        pool_seed: int = 1,
        train_pool_size: int = 18,
        eval_pool_size: int = 9,
        horizon: int = 40,
        visit_reward_coef: float = 0.0,
        visit_reward_type: str = "episode",
        p: float = 1.0,
        recipe_type: str = "cross",
        rule_based_opponents: int | None = None,
        split: str = "standard",
    ) -> None:
        self._config = Config(
            options.integer("horizon", horizon, 1),
            visit_bonus(visit_reward_coef, visit_reward_type),
        )
        self._pools = make_pools(
            seed=options.seed("pool_seed", pool_seed),
            train=options.integer("train_pool_size", train_pool_size, 1),
            test=options.integer("eval_pool_size", eval_pool_size, 1),
            max_sideways=options.number("p", p, 0, 1),
            side_dishes=options.choice("recipe_type", recipe_type, ("cross", "full")) == "full",
            unseen=options.choice("split", split, ("standard", "unseen")) == "unseen",
        )
        if rule_based_opponents is not None:
            # Unlike a smaller train_pool_size, this leaves the test pool as it is.
            kept = options.integer("rule_based_opponents", rule_based_opponents, 1, train_pool_size)
            self._pools["train"] = self._pools["train"][:kept]
        self._has_reference_scores = (
            recipe_type == "cross" and split == "standard" and eval_pool_size % 9 == 0
        )

        seen = ObservationSpec(rules.OBSERVATION_SIZE, unscaled=((0, rules.OBSERVATION_SIZE),))
        action = ActionSpec((len(self.action_names),))
        self.spec = GameSpec(
            "kitchen",
            (SeatSpec("cook", seen, action), SeatSpec("partner", seen, action)),
            max_steps=self._config.horizon,
            statistics=("success_rate", "visits"),
            script_size=3,
        )

    def batch(self, width: int, *, reveal: bool = False, **_: object) -> "KitchenBatch":
        return KitchenBatch(self.spec, width, self._config, reveal)

    def scene(self, observation: Floats, seat: int) -> Scene:
        return scene(observation, seat)

    @property
    def pools(self) -> Mapping[str, tuple[str, ...]]:
        return self._pools

    def script(self, text: str, seat: int) -> Doubles:
        if seat != PARTNER:
            raise InputError(
                f"{text} can only play the partner. Let the cook be the seat that learns."
            )
        fields = self.script_fields(text)
        names, chances = fields[:-2], self.script_probabilities(text, fields[-2:], EXAMPLE)
        if not names:
            raise self.script_error(text, EXAMPLE)
        for name in names:
            options.choice(f"Each ingredient of {text}", name, KIND_NAMES)
        recipe = sum(1 << KIND_NAMES.index(name) for name in set(names))
        if recipe not in RECIPES + SIDE_DISHES or len(set(names)) < len(names):
            raise InputError(
                f"{text} names no recipe. Pair one of {', '.join(KIND_NAMES[:3])} "
                f"with one of {', '.join(KIND_NAMES[3:])}."
            )
        return np.array([recipe, *chances])

    @property
    def limits(self) -> Mapping[str, Mapping[str, float]]:
        # Each dish tries one of the three first kinds, so five episodes bring at most
        # 1/3 + 2/3 + 1 + 1 + 1 successes.
        scores = {"best without history": 1 / 3, "best over five episodes": 0.8}
        return {"success_rate": scores} if self._has_reference_scores else {}


class Config(NamedTuple):
    """The game's options, in a form that compiled code can take."""

    horizon: int
    visit_bonus: VisitBonus


class KitchenBatch(Batch):
    """Steps many kitchens at once, in compiled code."""

    def __init__(self, spec: GameSpec, width: int, config: Config, reveal: bool) -> None:
        super().__init__(spec, width)
        self.kitchens = np.zeros(width, KITCHEN)  # [B]
        self._visits = np.zeros(width, VISITS)  # [B]
        self._arguments = self.kitchens, self._visits, buffers(self.view, self.obs), config, reveal

    def begin_trial(self, games: Ints, seeds: Seeds) -> None:
        self._visits["rewarded"][games] = False

    def reset(self, games: Ints, seeds: Seeds) -> None:
        self.kitchens["rng_state"][games] = seeds
        _reset(np.ascontiguousarray(games, np.int64), *self._arguments)

    def step(self) -> None:
        _step(*self._arguments)

    def render(self, game: int) -> Bytes:
        scripted = self.view.scripted[PARTNER, game]
        recipe = int(self.view.script[PARTNER, game, 0]) if scripted else 0
        return draw(self.kitchens[game], recipe)


@compiled
def _reset(
    games: Ints, kitchens: Array, visits: Array, view: Buffers, config: Config, reveal: bool
) -> None:
    for game in games:
        rules.reset(kitchens[game])
        reset_visits(visits[game], config.visit_bonus)
        _write_view(kitchens[game], visits[game], view, game, config, reveal)


@compiled
def _step(kitchens: Array, visits: Array, view: Buffers, config: Config, reveal: bool) -> None:
    for game in range(len(kitchens)):
        if not has_turn(view, game):
            continue
        kitchen = kitchens[game]
        if view.scripted[PARTNER, game]:
            view.action[PARTNER, game, 0] = partner.act(kitchen, view.script[PARTNER, game])
            view.moved[PARTNER, game] = True
        actions = int(view.action[COOK, game, 0]), int(view.action[PARTNER, game, 0])
        reward = rules.step(kitchen, actions)
        bonus = update_visits(
            visits[game], config.visit_bonus, in_lower_room(kitchen.position[COOK])
        )
        view.reward[COOK, game] += reward + bonus
        view.reward[PARTNER, game] += reward
        _write_view(kitchen, visits[game], view, game, config, reveal)


@compiled
def _write_view(
    kitchen: Record, visits: Record, view: Buffers, game: int, config: Config, reveal: bool
) -> None:
    """Write one game's turns, statistics and observations to the view."""
    served = rules.is_served(kitchen)
    give_turns(view, game, served, kitchen.steps >= config.horizon)
    view.statistics[game, 0], view.statistics[game, 1] = served, visits.count
    for seat in range(len(view.turn)):
        if reveal or not view.scripted[seat, game]:
            observe(kitchen, seat, view.obs[seat, game])
