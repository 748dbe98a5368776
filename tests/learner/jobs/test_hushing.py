import logging

import pytest

from learner.jobs.hushing import each_warning


@pytest.mark.parametrize(("at_most", "heard"), [(0, []), (1, ["one", "two"])])
def test_warnings_are_held_back_only_meanwhile(at_most, heard, caplog):
    warn = logging.getLogger("sparring").warning
    with each_warning(at_most=at_most):
        for text in ("one", "two", "one"):
            warn(text)
    warn("one")
    assert caplog.messages == [*heard, "one"]
