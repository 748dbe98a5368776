"""A run that has learned from replay serves wherever an actor-critic's does."""

import json

import pytest

from tests.support import command

SMALL = "--steps 300 --shards 1 --games-per-shard 16 --actors 0 --test-pass 1 --metrics-port 0"
TRAIN = f"train --game kuhn --history-size 1 {SMALL} --test-every 1B"
BOTH = "--seat player_0 player_1"


@pytest.mark.slow
def test_every_command_takes_a_q_learning_run(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    for line in (
        f"{TRAIN} {BOTH} --algo apex --ensemble simple --minibatches 2 --out values",
        f"{TRAIN} {BOTH} --out policy",
        f"{TRAIN} --seat player_0 --opponents values --out against-values",
        f"{TRAIN} --algo dqn --opponents policy league --snapshot-every 2 --out against-policy",
        "test values --opponents policy --seat player_0 --test-pass 2",
        f"exploit values {SMALL} --algo dqn",
        "record values --episodes 50 --actors 0 --out logs",
        "estimate values logs --estimators fqe",
        "clone logs --steps 200 --out clone",
        "watch values --episodes 1",
        "report values --no-tests",
        f"pool --game kuhn --algo dqn {SMALL} --seeds 3 --cross-play-passes 1 --out pool",
    ):
        status, _, err = command(capfd, *line.split())
        assert status == 0 or "members are incompetent" in err, f"{line}\n{err}"
    row = json.loads((tmp_path / "values/metrics.jsonl").read_text().splitlines()[0])
    assert "action_value" in row["policies"]["shared"]
