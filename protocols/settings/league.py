"""Settings: the league, the user's opponents, the making of a pool, and best responses."""

from typing import Literal

from sparring.protocols.registries import POOL_RECIPES
from sparring.protocols.settings.fields import section, setting


@section()
class LeagueSettings:
    """The league, and opponents of your own."""

    snapshot_every: int = setting(20, "updates between the league's snapshots", low=1)
    matchmaking: Literal["uniform", "latest", "prioritised"] = setting(
        "prioritised", "meet all snapshots alike, the newest, or mostly the hardest"
    )
    snapshots_per_shard: int = setting(2, "snapshots that a shard meets at a time", low=1, high=16)
    league_size: int = setting(256, "snapshots in play; more are thinned out", low=2, high=1024)
    safety: float = setting(
        0.0,
        "share of the trials against an adversary that learns too; more is safer, and gains less",
        auto="0.33 for an agent with a history against one rival, else 0",
        low=0,
        high=1,
    )
    opponent_timeout_s: float | None = setting(
        60.0,
        "seconds that one call of your opponent may take; none waits",
        "resume test incidental",
        above=0,
        high=1e6,
        alias="opponent_timeout",
    )


@section()
class PoolSettings:
    """The pool."""

    recipe: str | None = setting(
        None,
        "how members are made",
        choices=POOL_RECIPES,
        auto="fcp for a team, else habits",
    )
    generated: int | None = setting(
        None, "freeze so many generated partners, and train no seeds", low=2, high=1_000_000
    )
    seeds: int = setting(7, "training runs of --steps each, from --seed upwards", low=2, high=1000)
    held_out: int | None = setting(
        None, "seeds or partners kept for the test", low=1, unset="a third; 3 of 7 or 8 seeds"
    )
    held_out_recipe: str | None = setting(
        None, "the recipe for those seeds", choices=POOL_RECIPES, unset="--recipe"
    )
    stages: int = setting(3, "members taken from each run, from weak to trained", low=1, high=100)
    temperatures: tuple[float, ...] | None = setting(
        None, "given to the members in turn; 0 is greedy", low=0, unset="1; for habits 0 0.5 1"
    )
    cross_play_passes: int | None = setting(
        None,
        "trials of each pair in each seating",
        low=1,
        auto="fitted to --steps, --seeds and the game",
    )


@section()
class ResponseSettings:
    """Scores relative to a best response."""

    normalise: bool = setting(False, "score as a share of each opponent's best response")
    response_steps: int | None = setting(
        None,
        "steps that each response trains for",
        low=1,
        unset="more and more, until it stops improving",
    )
    responses: str | None = setting(
        None, "the folder that keeps them", unset="~/.cache/sparring/responses"
    )
    actors: int | None = setting(None, "responses that train at once", low=0, unset="as in the run")
    address: str | None = setting(None, "a Ray cluster to train them on")
