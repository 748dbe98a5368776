"""The kitchen's options, partners and pools."""

from collections.abc import Mapping

import numpy as np

from envs import options
from envs.built_in import BuiltInGame
from envs.kitchen import observation
from envs.kitchen.batch import KitchenBatch, Variant
from envs.kitchen.layout import KIND_NAMES, PARTNER, RECIPES
from envs.kitchen.pools import SIDE_DISHES, draw_pools
from envs.visits import visit_bonus
from protocols.arrays import Doubles
from protocols.errors import InputError
from protocols.specs import ActionSpec, GameSpec, ObservationSpec, SeatSpec

EXAMPLE = "potato,broccoli,0.236,0.0397"


class Kitchen(BuiltInGame):
    action_names = ("wait", "left", "right", "down", "up", "use")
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
        self._variant = Variant(
            options.whole("horizon", horizon, 1), visit_bonus(visit_reward_coef, visit_reward_type)
        )
        self._pools = draw_pools(
            seed=options.seed("pool_seed", pool_seed),
            train=options.whole("train_pool_size", train_pool_size, 1),
            test=options.whole("eval_pool_size", eval_pool_size, 1),
            max_sideways=options.real("p", p, 0, 1),
            side_dishes=options.choice("recipe_type", recipe_type, ("cross", "full")) == "full",
            unseen=options.choice("split", split, ("standard", "unseen")) == "unseen",
        )
        if rule_based_opponents is not None:
            # Unlike a smaller train_pool_size, this leaves the test pool as it is.
            kept = options.whole("rule_based_opponents", rule_based_opponents, 1, train_pool_size)
            self._pools["train"] = self._pools["train"][:kept]
        self._has_limits = (
            recipe_type == "cross" and split == "standard" and eval_pool_size % 9 == 0
        )

        seen = ObservationSpec(observation.SIZE, unscaled=((0, observation.SIZE),))
        action = ActionSpec((len(self.action_names),))
        self.spec = GameSpec(
            "kitchen",
            (SeatSpec("cook", seen, action), SeatSpec("partner", seen, action)),
            max_steps=self._variant.horizon,
            statistics=("success_rate", "visits"),
            script_size=3,
        )

    def batch(self, width: int, *, reveal: bool = False, **_: object) -> KitchenBatch:
        return KitchenBatch(self.spec, width, self._variant, reveal)

    @property
    def pools(self) -> Mapping[str, tuple[str, ...]]:
        return self._pools

    def script(self, text: str, seat: int) -> Doubles:
        if seat != PARTNER:
            raise InputError(
                f"{text} can only play the partner. Let the cook be the seat that learns."
            )
        fields = self.script_fields(text)
        names, chances = fields[:-2], self.script_chances(text, fields[-2:], EXAMPLE)
        if not names:
            raise self.bad_script(text, EXAMPLE)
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
        # A dish tests one first kind of three, so five episodes give at most 1/3 + 2/3 + 3.
        marks = {"best without history": 1 / 3, "best over five episodes": 0.8}
        return {"success_rate": marks} if self._has_limits else {}
