import shutil

import pytest

import sparring

TINY = {
    "actors": 0,
    "metrics_port": 0,
    "steps": 600,
    "history_size": 4,
    "shards": 1,
    "games_per_shard": 32,
    "minibatches": 1,
    "warm_up_steps": 0,
    "test_pass": 4,
    "test_every": 300,
    "hidden": [8],
    "history_width": 8,
}


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """Two seeds of Kuhn, and a baseline. Tests that write take copies."""
    folder = tmp_path_factory.mktemp("trained")
    for name, settings in {"a": {}, "b": {"seed": 2}, "blind": {"baseline": "no-history"}}.items():
        sparring.train(out=str(folder / name), **TINY, **settings)
    return folder


@pytest.fixture
def runs(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "runs")


@pytest.fixture(autouse=True)
def short_tests(monkeypatch):
    monkeypatch.setattr("sparring.learner.report.online_tests.MAX_PASSES", 5)


@pytest.fixture
def no_rendering(monkeypatch):
    """Skip laying out and rendering the plots, which takes most of a report's time."""
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)
