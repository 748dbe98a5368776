import logging

import pytest

from sparring.learner.metrics.terminal import limit_warnings
from sparring.learner.metrics.text import describe_memory
from sparring.protocols.settings import PolicySettings


@pytest.mark.parametrize(("at_most", "logged"), [(0, []), (1, ["one", "two"])])
def test_warnings_are_limited_only_inside_the_block(at_most, logged, caplog):
    warn = logging.getLogger("sparring").warning
    with limit_warnings(at_most=at_most):
        for text in ("one", "two", "one"):
            warn(text)
    warn("one")
    assert caplog.messages == [*logged, "one"]


@pytest.mark.parametrize(
    ("settings", "start"),
    [
        ({}, "nothing. --encoder recall"),
        ({"history_size": 5}, "nothing."),
        ({"encoder": "gru"}, "the episode so far. --history-size"),
        ({"encoder": "gru", "history_size": 5, "use_meta_episode": False}, "the episode so far."),
        ({"encoder": "recall", "history_size": 5}, "up to 5 episodes"),
    ],
)
def test_a_line_says_what_the_agent_remembers(settings, start):
    assert describe_memory(PolicySettings(**settings)).startswith(f"The agent remembers {start}")
