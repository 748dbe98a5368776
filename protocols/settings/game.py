"""Settings: the game, its arguments and its limits."""

from dataclasses import asdict
from typing import Any, Literal

from sparring.protocols.settings.fields import part, section, setting


@section("test check record clone adversary")
class GameOptions:
    """Options of the built-in games."""

    pool_seed: int | None = setting(None, "seed of the standard pools", low=0, high=2**32 - 1)
    train_pool_size: int | None = setting(None, "training opponents", low=1, high=10_000)
    eval_pool_size: int | None = setting(None, "test opponents", low=1, high=10_000)
    split: Literal["standard", "all", "unseen"] | None = setting(
        None, "kitchen, roshambo: unseen holds test recipes or bots out of training"
    )
    visit_reward_coef: float | None = setting(None, "bonus for the lower room or a tower")
    visit_reward_type: Literal["step", "episode", "interaction"] | None = setting(
        None, "pay it every step, once an episode or once a trial"
    )
    rule_based_opponents: int | None = setting(None, "kitchen: training partners to keep", low=1)
    p: float | None = setting(
        None, "kitchen: highest chance that a partner goes sideways", low=0, high=1
    )
    recipe_type: Literal["cross", "full"] | None = setting(None, "kitchen: the partners' recipes")
    num_agents: int | None = setting(None, "predator-prey: predators plus prey", low=2)
    num_good_agents: int | None = setting(None, "predator-prey: prey", low=1)
    obs_radius: float | None = setting(None, "predator-prey: sight range", low=0, infinite=True)
    init_radius: float | None = setting(None, "predator-prey: half-width of the start", low=0)
    shaped_reward: bool | None = setting(None, "predator-prey: the distance penalty")
    collide_reward: bool | None = setting(None, "predator-prey: +10 for each contact")
    collide_reward_once: bool | None = setting(None, "predator-prey: each prey is caught once")
    watch_tower: bool | None = setting(None, "predator-prey: add towers")
    shuffle_agents: bool | None = setting(None, "predator-prey: permute opponents in each trial")
    separate_patterns: bool | None = setting(None, "predator-prey: test paths are unseen")


@section("check record clone adversary")
class ReadingSettings:
    """How your own game is read."""

    action_mask: str | None = setting(
        None, "the key or method that gives the legal actions", unset="the usual ones"
    )
    aec_rewards: Literal["agreed", "rewards", "last"] = setting(
        "agreed", "where a turn-based game reports its rewards"
    )
    max_items: int | None = setting(None, "the most items in a Sequence space", low=1, high=10_000)
    one_copy: bool | None = setting(
        None,
        "give each copy of the game a process of its own",
        auto="on if two copies disturb each other",
    )
    levels: dict[str, tuple[int, ...]] | None = setting(
        None,
        "PART=LOW,HIGH: integer codes to one-hot encode as well",
        auto="those that random play finds",
    )
    picture_side: int | None = setting(
        None,
        "shrink pictures until no side has more pixels; 0 keeps their size",
        auto="84; 0 with a --network; that of a saved opponent or of --start-from",
        low=0,
    )
    statistics: dict[str, Literal["last", "sum", "flag"]] | None = setting(
        None,
        "KEY=last|sum|flag: metrics to take from info",
        "test resume incidental",
        auto="those that random play finds",
    )


@section("adversary")
class GameSettings(GameOptions, ReadingSettings):
    """The game."""

    game: str = setting(
        "kuhn",
        "a built-in game, an id, module:factory or file.py:factory",
        "record clone decided",
        code=True,
    )
    game_args: dict[str, Any] = setting(
        {}, "a keyword for the game", "test check watch record clone", alias="game_arg"
    )
    horizon: int | None = setting(
        None, "truncate episodes after this many steps", "test check watch record clone", low=1
    )
    step_cap: int = setting(
        10_000, "steps after which an episode is cut as incomplete", "test watch record", low=1
    )
    twin: bool = setting(True, "play the game's compiled twin, if any", "test check watch record")

    @property
    def game_keywords(self) -> dict[str, Any]:
        """The game's keyword arguments: --game-args, and the built-in options that are set."""
        options = asdict(part(GameOptions, self))
        return self.game_args | {key: value for key, value in options.items() if value is not None}
