"""Decides which line-up a test meets in each episode, and checks the test's options."""

from collections import Counter
from collections.abc import Hashable, Sequence

import numpy as np

from sparring.protocols.arrays import Ints
from sparring.protocols.errors import InputError
from sparring.protocols.messages import Lineup
from sparring.protocols.settings import PolicySettings
from sparring.protocols.settings.schema import EvaluatorSettings
from sparring.protocols.streams import Purpose, stream

MAX_EPISODES = 50_000_000


def sides_of(lineups: Sequence[Lineup]) -> list[Hashable]:
    """Return a key for each line-up, which is equal where the agent has the same seats."""
    return [bytes(lineup.learning) for lineup in lineups]


def check_test(
    settings: EvaluatorSettings, trained: PolicySettings, lineups: Sequence[Lineup]
) -> None:
    """Refuse test options that contradict each other or the `trained` policy."""
    low, high = settings.opponent_switch_period_min, settings.opponent_switch_period_max
    durations, episodes = settings.opponent_switch_schedule, settings.episodes_per_pass
    selective = settings.pop_oldest_episode or settings.reward_drop_ratio is not None
    if (low is None) != (high is None):
        raise InputError("Give both --opponent-switch-period-min and -max, or neither.")
    if low and high and low > high:
        raise InputError("--opponent-switch-period-min is above its -max. Swap them.")
    if low and durations:
        raise InputError(
            "Switch either by --opponent-switch-period-min and -max or by "
            "--opponent-switch-schedule, not both."
        )
    if durations and sum(durations) != episodes:
        raise InputError(
            f"--opponent-switch-schedule sums to {sum(durations)}, but --test-episodes is "
            f"{episodes}. Make them equal."
        )
    if (low or durations) and min(Counter(sides_of(lineups)).values()) < 2:
        raise InputError(
            "Switching needs two opponents or more for each --seat of the agent, and the test has "
            "one. Test on a larger pool."
        )
    if (selective or settings.last_episode_only) and not trained.across_episodes:
        raise InputError(
            "--pop-oldest-episode, --reward-drop-ratio and --last-episode-only pick episodes from "
            "a history, and this policy remembers none. Leave them out, or train with an "
            "--encoder, --use-meta-episode and a --history-size above 1."
        )
    if trained.last_episode_only and trained.encoder != "mean":
        raise InputError(
            f"Training with --last-episode-only needs --encoder mean, not {trained.encoder}. Use "
            "that one, or give the option to the test alone."
        )
    if selective and settings.last_episode_only:
        raise InputError(
            "--last-episode-only keeps one episode, so --pop-oldest-episode and "
            "--reward-drop-ratio have nothing to drop. Leave them out."
        )
    if len(lineups) * settings.test_pass * episodes > MAX_EPISODES:
        raise InputError(
            f"A test may have {MAX_EPISODES:,} episodes. Lower --test-pass or --test-episodes."
        )


def make_schedule(settings: EvaluatorSettings, sides: Sequence[Hashable]) -> Ints:
    """Return the line-up [passes, line-ups, episodes] that each trial meets in each episode.

    A switch leads to the next line-up of the same side, so the agent keeps its seat and history.
    """
    shape = (settings.test_pass, len(sides), settings.episodes_per_pass)
    low, high = settings.opponent_switch_period_min, settings.opponent_switch_period_max
    shift = np.zeros(shape, np.int64)  # how many line-ups further on than the trial's first
    if durations := settings.opponent_switch_schedule:
        shift[:] = np.repeat(np.arange(len(durations)), durations)
    elif low and high:
        lengths = stream(settings.seed, Purpose.SWITCHES).integers(low, high + 1, shape)
        switches = np.cumsum(lengths, axis=2)
        passes, trials, _ = np.nonzero(switches < shape[2])
        shift[passes, trials, switches[switches < shape[2]]] = 1
        shift = np.cumsum(shift, axis=2) % 2
    groups: dict[Hashable, list[int]] = {}
    for number, side in enumerate(sides):
        groups.setdefault(side, []).append(number)
    schedule = np.empty_like(shift)
    for group in groups.values():
        places = (np.arange(len(group))[:, None] + shift[:, group]) % len(group)
        schedule[:, group] = np.take(group, places)
    return schedule
