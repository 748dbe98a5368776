"""Settings: the league, the user's opponents, and the making of a pool."""

from typing import Literal

from protocols.settings.fields import section, setting


@section()
class LeagueSettings:
    """The league, and opponents of your own."""

    snapshot_every: int = setting(20, "updates between the league's snapshots", low=1)
    matchmaking: Literal["uniform", "latest", "prioritised"] = setting(
        "prioritised", "meet all snapshots alike, the newest, or mostly the hardest"
    )
    snapshots_per_shard: int = setting(2, "snapshots that a shard meets at a time", low=1, high=16)
    league_size: int = setting(256, "snapshots in play; more are thinned out", low=2, high=1024)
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

    seeds: int = setting(6, "training runs, from --seed upwards", low=2, high=1000)
    held_out: int | None = setting(None, "seeds kept for the test (a third)", low=1)
    stages: int = setting(3, "members taken from each run, from untrained to trained", low=1)
    temperatures: tuple[float, ...] = setting(
        (0.0, 0.5, 1.0), "dealt to the members in turn; 0 is greedy", low=0
    )
    cross_play_passes: int = setting(50, "trials of each pair in each seating", low=1)
