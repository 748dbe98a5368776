"""Who is met in which episode, and whether the test's options make sense together."""

import numpy as np

from protocols.arrays import Ints
from protocols.errors import InputError
from protocols.settings import PolicySettings
from protocols.settings.schema import EvaluatorSettings
from protocols.streams import Purpose, stream

MAX_EPISODES = 50_000_000


def check_test(settings: EvaluatorSettings, trained: PolicySettings, opponents: int) -> None:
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
        "Switching needs two opponents or more, and the test has one. Test on a larger pool.": (
            (low or stays) and opponents < 2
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
            opponents * settings.test_pass * episodes > MAX_EPISODES
        ),
    }
    for message, applies in problems.items():
        if applies:
            raise InputError(message)


def make_schedule(settings: EvaluatorSettings, opponents: int) -> Ints:
    """[passes, opponents, episodes]: the opponent that each trial meets in each episode."""
    shape = (settings.test_pass, opponents, settings.episodes_per_pass)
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
    return (np.arange(opponents)[:, None] + shift) % opponents
