import pytest

from tests.learner.offline.logs import TWO_STEPS, tabular_run


@pytest.fixture(scope="session")
def two_step_run(tmp_path_factory):
    """A run that takes action 1 with probability 0.9 and then 0.3, and so earns 0.9."""
    return tabular_run(tmp_path_factory.mktemp("run"), [[0], [1]], [0.9, 0.3], **TWO_STEPS)
