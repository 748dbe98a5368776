import json
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from sparring.protocols.checkpoint import find_checkpoint
from tests.support import TINY_KUHN, command, train


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    path = tmp_path_factory.mktemp("a run")
    train(path, **TINY_KUHN, steps=300, evaluators=0)
    return path


def refused(capfd, *arguments):
    status, out, err = command(capfd, *arguments)
    assert (status, out) == (2, "")
    assert "Traceback" not in err and err.count("sparring: ") == 1
    return err


@pytest.mark.slow
def test_json_is_one_object_with_the_promised_keys(run, capfd):
    status, out, _ = command(capfd, "test", run, "--test_pass", 3, "--test-episodes", 7, "--json")
    result = json.loads(out)
    assert status == 0 and result["weights_version"] > 0
    assert result["optimum"] == pytest.approx(0.0769, abs=1e-4)
    for name in ("reward", "showdown"):
        assert len(result[f"{name}_per_opponent"]) == 10 and result[f"{name}_stderr"] > 0
        assert len(result[f"cur_{name}"]) == 7
        assert result[f"cumul_{name}"][-1] == pytest.approx(result[name])
        assert np.mean(result[f"{name}_per_opponent"]) == pytest.approx(result[name])
    assert json.loads(Path(result["file"]).read_text())["reward"] == result["reward"]


@pytest.mark.slow
def test_the_test_prints_tables(run, capfd):
    _, out, _ = command(capfd, "test", run, "--opponents", "kuhn:0.25,0.67", "random")
    assert "kuhn:0.25,0.67" in out and "episode" in out and "±" in out


@pytest.mark.slow
def test_the_training_pool_and_its_latents(run, capfd):
    _, out, _ = command(capfd, "test", run, "--opponent-id", 3, "--dump-latents", "--json")
    result = json.loads(out)
    assert len(result["opponents"]) == 1 and len(result["cur_identification_accuracy"]) == 5
    latents = np.load(result["latents_file"])
    assert latents["latent"].shape == (round(result["episode_length"] * 100 * 5), 64)
    _, out, _ = command(capfd, "test", run, "--use-train-pool", "--test-pass", 1, "--json")
    assert json.loads(out)["opponents"][3] == result["opponents"][0]


@pytest.mark.slow
def test_specialists_each_meet_their_own_opponent(tmp_path, capfd):
    pool = ["tests.support:always_0", "tests.support:always_1"]
    for number, opponent in enumerate(pool):
        settings = {"seat": "guesser", "opponents": opponent, "steps": 1500, "evaluators": 0}
        settings |= {"levels": {}, "one_copy": False}  # These skip the survey of the game.
        train(tmp_path / f"peer{number}", game="tests.games:Guess", **settings)
    _, out, _ = command(
        capfd, "test", tmp_path / "peer{}", "--opponents", *pool, "--greedy", "--json"
    )
    assert json.loads(out)["reward_per_opponent"] == [1, 1]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--game kun", "Did you mean kuhn?"),
        ("--stpes 5", "Did you mean --steps?"),
        ("--steps -5", "--steps must be at least 1"),
        ("--actors -1", "--actors must be at least 0"),
        ("--device tpu", "auto, cpu, cuda"),
        ("--seat nobody", "Its seats are player_0, player_1"),
        ("--opponents kuhn:2,0", "from 0 to 1"),
        ("--opponents nowhere", "There is no opponent"),
        ("--obs-radius 1", "obs_radius"),
        ("--games-per-shard 1M", "--games-per-shard"),
        ("--game tests.games:Heavy --picture-side 0 --games-per-shard 5000", "GiB"),
        ("--game tests.games:Ragged", "cards"),
        ("--game tests.games:Faulty --actors 0", "NaN"),
        (
            "--game tests.games:Walkover --seat b --opponents random --actors 0 --shards 1",
            "gets turns",
        ),
        ("--game CartPole-v1 --opponents random", "one seat"),
        ("--game CartPole-v1 --network tests.support:always_0", "torch.nn.Module"),
        ("--resume nowhere", "There is no run"),
        ("missing.yaml", "cannot be read"),
    ],
)
@pytest.mark.slow
def test_bad_training_input_gets_one_message(tmp_path, capfd, flags, message):
    assert message in refused(capfd, "train", *flags.split(), "--out", tmp_path / "run")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--opponent-switch-schedule 2 2 --test-episodes 5", "sums to 4"),
        (
            "--opponent-switch-schedule 5 --opponent-switch-period-min 1 "
            "--opponent-switch-period-max 2",
            "not both",
        ),
        ("--opponent-switch-period-min 2", "or neither"),
        ("--opponent-switch-period-min 3 --opponent-switch-period-max 2", "above"),
        ("--opponent-id 40", "below 40"),
        ("--player-id 2", "below 2"),
        ("--use-train-pool --opponents random", "one or the other"),
        ("--has-meta-time-step", "cannot honour"),
        ("--last-episode-only --pop-oldest-episode", "nothing to drop"),
        ("--test-pass 1B", "50,000,000"),
        ("--test-pass 0", "at least 1"),
    ],
)
@pytest.mark.slow
def test_contradictory_test_options_are_refused(run, capfd, flags, message):
    assert message in refused(capfd, "test", run, *flags.split())


@pytest.mark.slow
def test_a_history_option_needs_a_history(tmp_path, capfd):
    train(tmp_path, **TINY_KUHN, encoder="none", steps=1, evaluators=0)
    assert "remembers none" in refused(capfd, "test", tmp_path, "--reward-drop-ratio", 0.5)
    assert "--encoder none" in refused(capfd, "test", tmp_path, "--dump-latents")


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
@pytest.mark.slow
def test_cuda_without_a_gpu(tmp_path, capfd):
    assert "--device cpu" in refused(capfd, "train", "--device", "cuda", "--out", tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_busy_port(tmp_path, capfd):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        assert str(port) in refused(capfd, "train", "--metrics-port", port, "--out", tmp_path)


@pytest.mark.slow
def test_an_existing_run_is_left_as_it_is(run, capfd):
    before = find_checkpoint(run).read_bytes()
    assert "--resume" in refused(capfd, "train", "--out", run)
    assert "--seed cannot change" in refused(capfd, "train", "--resume", run, "--seed", 9)
    assert find_checkpoint(run).read_bytes() == before


@pytest.mark.slow
def test_a_damaged_checkpoint(run, tmp_path, capfd):
    shutil.copytree(run, tmp_path / "copy")
    find_checkpoint(tmp_path / "copy").write_bytes(b"junk")
    assert "damaged" in refused(capfd, "test", tmp_path / "copy")
    assert "no checkpoint" in refused(capfd, "test", tmp_path)


@pytest.mark.slow
def test_an_error_in_the_users_game_shows_its_traceback(tmp_path, capfd):
    flags = "--game", "tests.games:Broken", "--actors", 0, "--out", tmp_path
    status, _, err = command(capfd, "train", *flags)
    assert status == 1 and "games.py" in err and "the simulator fell over" in err


@pytest.mark.parametrize(
    ("code", "heavy"),
    [
        (
            "import sparring.learner.cli as c; c.run_command(['train', '--stpes'])",
            "numpy torch ray",
        ),
        (
            "import sparring; sparring.test({run!r}, test_pass=1)",
            "torch ray sparring.actors.play.bots.interface",
        ),
        ("import sparring; sparring.load_agent({run!r})", "torch ray"),
    ],
)
@pytest.mark.slow
def test_heavy_libraries_load_only_when_needed(run, code, heavy):
    check = f"; import sys; sys.exit(' '.join(sys.modules.keys() & {heavy.split()}) or 0)"
    subprocess.run([sys.executable, "-c", code.format(run=str(run)) + check], check=True)
