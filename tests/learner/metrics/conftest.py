import os
import shutil

import pytest


@pytest.fixture(scope="session")
def prometheus_installed():
    if not (shutil.which("prometheus") and shutil.which("promtool")):
        reason = "needs Prometheus: apt-get install --no-install-recommends prometheus"
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)
