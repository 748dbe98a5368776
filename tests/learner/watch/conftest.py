import pytest

import sparring

TINY = {
    "actors": 0,
    "metrics_port": 0,
    "evaluators": 0,
    "steps": 1,
    "history_size": 4,
    "shards": 1,
    "games_per_shard": 4,
    "minibatches": 1,
    "hidden": [8],
    "history_width": 8,
}


@pytest.fixture(scope="session")
def train(tmp_path_factory):
    def train(**settings):
        return sparring.train(out=str(tmp_path_factory.mktemp("run")), **TINY | settings)["run"]

    return train


@pytest.fixture(scope="session")
def kuhn(train):
    return train(opponents=["kuhn:0,0", "kuhn:1,1", "random"], bonus_weight=0.1)
