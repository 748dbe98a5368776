"""Fills Numba's cache before the tests, so that none of their deadlines includes a compilation."""

import tempfile

import sparring

TINY = {"steps": 200, "games_per_shard": 4, "actors": 0, "metrics_port": 0, "test_pass": 1}
RUNS = (
    {"game": "kuhn", "history_size": 2},
    {"game": "suite/naming", "history_size": 2},
    {"game": "suite/naming", "history_size": 2, "opponents": ["generated"]},
    {"game": "CartPole-v1"},
)

if __name__ == "__main__":
    for settings in RUNS:
        with tempfile.TemporaryDirectory() as folder:
            sparring.train(out=folder, **TINY | settings)
