"""Settings: the online test."""

from protocols.settings.fields import section, setting


@section("test")
class TestSettings:
    """The online test."""

    __test__ = False  # Not one of pytest's.

    test_pass: int = setting(
        100, "repeats against each opponent (100; 8 in long games)", "incidental", low=1
    )
    test_episodes: int | None = setting(None, "episodes in each pass (--history-size)", low=1)
    greedy: bool = setting(False, "take the likeliest action instead of sampling", "watch record")
    use_train_pool: bool = setting(False, "test on the training pool", "record decided")
    opponent_id: int | None = setting(
        None, "test on this one training opponent", "watch record", low=0
    )
    pop_oldest_episode: bool = setting(False, "a full history slides instead of clearing", "watch")
    reward_drop_ratio: float | None = setting(
        None, "keep only the newest episode when its score drops", "watch", low=0, high=1
    )
    opponent_switch_period_min: int | None = setting(None, "shortest stay, in episodes", low=1)
    opponent_switch_period_max: int | None = setting(None, "longest stay, in episodes", low=1)
    opponent_switch_schedule: tuple[int, ...] = setting((), "the length of each stay", low=1)
