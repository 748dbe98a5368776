"""Who is met in which episode, and whether the test's options make sense together."""

from collections import Counter
from collections.abc import Hashable, Sequence

import numpy as np

from protocols.arrays import Ints
from protocols.errors import InputError
from protocols.messages import Lineup
from protocols.settings import PolicySettings
from protocols.settings.schema import EvaluatorSettings
from protocols.streams import Purpose, stream

MAX_EPISODES = 50_000_000


def sides_of(lineups: Sequence[Lineup]) -> list[Hashable]:
    """Equal for line-ups in which the agent has the same seats."""
    return [bytes(lineup.learning) for lineup in lineups]


def check_test(
    settings: EvaluatorSettings, trained: PolicySettings, lineups: Sequence[Lineup]
) -> None:
    """Refuse a test that contradicts itself, or the policy that it is for."""
    low, high = settings.opponent_switch_period_min, settings.opponent_switch_period_max
    stays, episodes = settings.opponent_switch_schedule, settings.episodes_per_pass
    selective = settings.pop_oldest_episode or settings.reward_drop_ratio is not None
    problems = {
        "Give both --opponent-switch-period-min and -max, or neither.": (low is None)
        != (high is None),
        "--opponent-switch-period-min is above its -max. Swap them.": low and high and low > high,
        "Switch either by --opponent-switch-period-min and -max or by --opponent-switch-schedule, "
        "not both.": low and stays,
        f"--opponent-switch-schedule sums to {sum(stays)}, but --test-episodes is {episodes}. "
        "Make them equal.": stays and sum(stays) != episodes,
        "Switching needs two opponents or more for each --seat of the agent, and the test has "
        "one. Test on a larger pool.": (
            (low or stays) and min(Counter(sides_of(lineups)).values()) < 2
        ),
        "--pop-oldest-episode, --reward-drop-ratio and --last-episode-only pick episodes from a "
        "history, and this policy remembers none. Leave them out, or train with an --encoder, "
        "--use-meta-episode and a --history-size above 1.": (
            (selective or settings.last_episode_only) and not trained.across_episodes
        ),
        f"Training with --last-episode-only needs --encoder mean, not {trained.encoder}. Use that "
        "one, or give the option to the test alone.": (
            trained.last_episode_only and trained.encoder != "mean"
        ),
        "--last-episode-only keeps one episode, so --pop-oldest-episode and --reward-drop-ratio "
        "have nothing to drop. Leave them out.": selective and settings.last_episode_only,
        f"A test may have {MAX_EPISODES:,} episodes. Lower --test-pass or --test-episodes.": (
            len(lineups) * settings.test_pass * episodes > MAX_EPISODES
        ),
    }
    for message, applies in problems.items():
        if applies:
            raise InputError(message)


def make_schedule(settings: EvaluatorSettings, sides: Sequence[Hashable]) -> Ints:
    """[passes, line-ups, episodes]: the line-up that each trial meets in each episode.

    A switch leads to the next line-up of the same side, so the agent keeps its seat and history.
    """
    shape = (settings.test_pass, len(sides), settings.episodes_per_pass)
    low, high = settings.opponent_switch_period_min, settings.opponent_switch_period_max
    shift = np.zeros(shape, np.int64)
    if stays := settings.opponent_switch_schedule:
        shift[:] = np.repeat(np.arange(len(stays)), stays)
    elif low and high:
        lengths = stream(settings.seed, Purpose.SWITCHES).integers(low, high + 1, shape)
        switches = np.cumsum(lengths, axis=2)
        passes, trials, _ = np.nonzero(switches < shape[2])
        shift[passes, trials, switches[switches < shape[2]]] = 1
        shift = np.cumsum(shift, axis=2) % 2
    groups: dict[Hashable, list[int]] = {}
    for number, side in enumerate(sides):
        groups.setdefault(side, []).append(number)
    for group in groups.values():
        places = (np.arange(len(group))[:, None] + shift[:, group]) % len(group)
        shift[:, group] = np.take(group, places)
    return shift
