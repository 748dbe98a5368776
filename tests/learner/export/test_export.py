"""An exported agent acts as `load_agent` does, and what cannot be exported is refused."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch

import sparring
from sparring import make_env
from sparring.actors.policy.policy import Policy
from sparring.protocols.checkpoint import (
    Checkpoint,
    best_path,
    checkpoint_path,
    read_checkpoint,
    write_checkpoint,
)
from sparring.protocols.messages import PolicySpec, Weights
from sparring.protocols.registries import ENCODERS
from sparring.protocols.settings import PolicySettings
from sparring.protocols.specs import ActionSpec, GameSpec, ObservationSpec, SeatSpec
from tests.faults.projects import forge
from tests.learner.export import cases
from tests.learner.export.comparing import compare, save_agent
from tests.released.using import STORED
from tests.support import command

pytestmark = pytest.mark.slow  # Tracing an agent takes about half a second.

PAGE = Path(__file__).parents[3] / "docs/export.md"
EXTRA_FEATURES = {
    "all_has_all_time_steps": True,
    "all_has_rew_done": True,
    "all_has_last_action": True,
    "reward_change_gain": 0.7,
    "has_meta_time_step": True,
}


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True, scope="module")
def _on_one_thread():
    """On such small inputs, torch's other threads only spin."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


def save_random_agent(kind="plain", path=Path("agent.ckpt"), **settings):
    game = {"game": f"{cases.__name__}:RandomSpaces", "game_args": {"kind": kind}}
    return save_agent(path, **game, **{"encoder": "recall", "recall_window": 5} | settings)


@pytest.mark.parametrize("encoder", [*ENCODERS, "none"])
def test_each_encoder_acts_alike_through_a_trial_and_into_the_next(encoder):
    compare(save_random_agent(encoder=encoder, **EXTRA_FEATURES), "agent.onnx")


def test_pictures_shrink_inside_the_export():
    compare(save_random_agent("picture", picture_side=7), "agent.onnx")


def test_without_noise_the_action_is_the_greedy_one():
    compare(save_random_agent("reals", encoder="none"), "agent.onnx", sampled=False)
    compare(save_random_agent("choices", encoder="gru"), "agent.onnx", sampled=False)


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("plain", {"ensemble": "simple", "history_size": 1, "recall_window": 1}),
        ("reals", {"ensemble": "implicit", "encoder": "gru"} | EXTRA_FEATURES),
        ("plain", {"use_meta_episode": False, "encoder": "gru"} | EXTRA_FEATURES),
        ("plain", {"encoder": "mean", "has_rew_done": False, "has_episode_count": False}),
        ("plain", {"encoder": "mean", "last_episode_only": True}),
        ("plain", {"algo": "dqn", "encoder": "multiscale"}),
        ("choices", {"algo": "apex", "encoder": "none", "history_size": 1}),
        ("choices", {"fused": False}),
        ("nested", {"max_items": 3, "encoder": "gru"} | EXTRA_FEATURES),
        ("unsigned", {"encoder": "none"}),
        ("picture", {"encoder": "none"}),
        ("pictures", {"encoder": "multiscale"} | EXTRA_FEATURES),
    ],
)
def test_spaces_and_settings(kind, settings):
    metadata = compare(run := save_random_agent(kind, **settings), "agent.onnx")
    if kind in ("choices", "pictures"):
        assert any(read_checkpoint(run).settings["levels"].values())
    if kind == "choices":
        names = "observation.observation reward ended state noise action_mask"
        assert set(metadata["inputs"]) == set(names.split())


def test_a_seat_that_shares_its_policy_keeps_its_flag():
    game = {"game": "tests.envs.adapters.users_games:Grid", "seat": ["plant_0", "plant_1"]}
    run = save_agent(Path("grid.ckpt"), **game, ensemble="simple", all_has_last_action=True)
    compare(run, "agent.onnx", seat="plant_1")


@pytest.mark.parametrize("algo", ["vdn", "qmix"])
def test_a_teams_seats(algo):
    settings = {"game": f"{cases.__name__}:Team", "seat": ["small", "large"], "history_size": 1}
    metadata = compare(
        save_agent(Path("team.ckpt"), algo=algo, **settings), "agent.onnx", seat="large"
    )
    assert (metadata["seat"], metadata["choices"]) == ("large", [3])


@pytest.mark.parametrize("name", ["mean", "gru", "simple", "implicit", "no-encoder", "pendulum"])
def test_released_runs(name):
    compare(shutil.copytree(STORED / "f8dd204" / name, name), "agent.onnx")


def test_without_spaces_or_a_game_the_observation_is_the_flat_row(caplog):
    save_random_agent(path=checkpoint_path(Path("run"), 1), encoder="none")
    metadata = sparring.export(forge("run", spaces=None, game="gone.py:Game"), "agent.onnx")
    assert metadata["inputs"]["observation"]["shape"] == [3] and "count from 0" in caplog.text


def test_a_batched_games_row_of_floats_and_pictures_is_given_in_parts():
    seen = ObservationSpec(2, ((8, 6, 1),))
    seat, rng = SeatSpec("a", seen, ActionSpec((3,))), np.random.default_rng(0)
    policy = Policy(spec := PolicySpec(seat, PolicySettings()))
    arrays = policy.initial(rng)
    arrays["actor.2.weight"] *= 100
    weights = Weights(0, GameSpec("own", (seat,)), {"a": "p"}, {"p": spec}, {"p": arrays})
    write_checkpoint(Path("own.ckpt"), Checkpoint({}, weights, None, {}))
    metadata = sparring.export("own.ckpt", "agent.onnx")
    assert (
        metadata["inputs"]["observation.images.0"]["meaning"] == "the row's bytes from 8 up to 56"
    )

    rows = rng.integers(256, size=(4, seen.size), dtype=np.uint8)
    floats, (image,) = seen.split(rows)
    floats[:] = rng.standard_normal((4, 2))
    feed = {name: np.ones([4, *x["shape"]], x["dtype"]) for name, x in metadata["inputs"].items()}
    feed |= {"observation.floats": floats.copy(), "observation.images.0": image.copy()}
    (found,) = onnxruntime.InferenceSession("agent.onnx").run(["probabilities"], feed)
    expected = policy.distribution(arrays, policy.features(arrays, rows, None), None, found > -1)
    np.testing.assert_allclose(found, np.exp(expected.log_probs[0]), 0, 1e-5)


@pytest.mark.parametrize("network", ["Attending", "Recurrent"])
def test_a_users_network(network):
    compare(save_random_agent(encoder="none", network=f"{cases.__name__}:{network}"), "agent.onnx")


def test_a_users_encoder_that_is_written_with_layers_and_ops():
    example = PAGE.parents[1] / "examples/extending/last_entry.py"
    compare(save_random_agent(encoder=f"{example}:LastEntry"), "agent.onnx")


def test_a_network_that_was_a_python_object_is_given_again():
    def network(spec):
        return torch.nn.Linear(spec.floats, 5)

    compare(save_random_agent(encoder="none", network=network), "agent.onnx", network=network)


def test_a_network_may_assert_something_of_its_values():
    compare(save_random_agent(encoder="none", network=f"{cases.__name__}:Checking"), "agent.onnx")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"network": f"{cases.__name__}:Unsupported"}, "lgamma.*Write it with"),
        ({"network": f"{cases.__name__}:RarelyBranching"}, r"values in Python at \S+cases.py:\d+"),
        ({"network": f"{cases.__name__}:Branching"}, "other results.*Write it with"),
        ({"encoder": f"{cases.__name__}:NumpyEncoder"}, "encoder .*NumpyEncoder.*Write it with"),
    ],
)
def test_code_that_cannot_be_exported_is_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        sparring.export(save_random_agent(**{"encoder": "none"} | settings), "agent.onnx")
    assert not Path("agent.onnx").exists()


def test_a_history_with_the_opponents_view_is_refused():
    run = save_agent(Path("agent.ckpt"), game="kuhn", encoder="mean", self_action_mode=False)
    with pytest.raises(ValueError, match=r"what its opponents saw or did.*--self-action-mode"):
        sparring.export(run, "agent.onnx")


def test_a_strangers_network_needs_trust(capfd, monkeypatch, tmp_path):
    run = save_random_agent(encoder="none", network=(network := f"{cases.__name__}:Checking"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    status, _, err = command(capfd, "export", run, "--out", "agent.onnx")
    assert status == 2 and "--trust" in err
    assert command(capfd, "export", run, "--out", "agent.onnx", "--trust", network)[0] == 0


def test_the_command_takes_the_best_and_replaces_only_onnx_files(capfd):
    newest = save_random_agent(path=checkpoint_path(Path("run"), 1), encoder="mean")
    best = save_random_agent(path=best_path(Path("run")), encoder="gru")
    for name, encoder in ("run", "mean"), ("run:best", "gru"):
        status, out, _ = command(capfd, "export", name, "--out", "new/agent", "--json")
        assert (status, json.loads(out)["encoder"]) == (0, encoder)
    assert "noise: float32 [batch, 4]" in command(capfd, "export", "run", "--out", "a.onnx")[1]

    shutil.copy(best, "copy.onnx")
    Path("notes.txt").write_text("mine")
    before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    for words, cause in [
        ([newest], "is a checkpoint"),
        ([checkpoint_path(Path("run"), 2)], "would be taken for one"),
        (["copy.onnx"], "is a checkpoint"),
        (["notes.txt"], "no ONNX file"),
        (["notes.txt/agent.onnx"], "cannot be written"),
        (["run"], "is a folder"),
        (["b.onnx", "--seat", "nobody"], "Name one of ['agent']"),
    ]:
        status, _, err = command(capfd, "export", "run", "--out", *words)
        assert status == 2 and cause in err
    assert before == {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


REPLAY = """
import sys
agent = Agent("agent.onnx", greedy=True)
actions = [agent.act(*call) for call in json.load(sys.stdin)]
assert not {"sparring", "torch", "onnx", "gymnasium"} & {*sys.modules}
print(json.dumps([action if action is None else int(action) for action in actions]))
"""


def test_the_manuals_agent_plays_kuhn_with_onnxruntime_and_numpy_alone():
    run = save_agent(Path("agent.ckpt"), game="kuhn", encoder="recall", history_size=8)
    sparring.export(run, "agent.onnx")
    agent, env = sparring.load_agent(run, greedy=True), make_env("kuhn")
    calls, actions, rng = [], [], np.random.default_rng(0)
    for seed in range(20):
        env.reset(seed=seed)
        for seat in env.agent_iter():
            seen, reward, ended, _, info = env.last()
            if seat == agent.seat:
                calls.append([seen.tolist(), float(reward), bool(ended)])
                actions.append(agent.act(seen, reward, ended, False, info))
            env.step(actions[-1] if seat == agent.seat else None if ended else rng.integers(2))
    program = re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)[0] + REPLAY
    line = [sys.executable, "-I", "-c", program]
    done = subprocess.run(line, input=json.dumps(calls), capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert json.loads(done.stdout) == actions and set(actions) == {0, 1, None}


def test_the_manuals_loop_plays_a_whole_trial():
    run = save_agent(Path("agent.ckpt"), game="classic/rps-v2", seat="player_0", opponents="random")
    sparring.export(run, "agent.onnx")
    exec("".join(re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)), names := {})
    assert names["episode"] == 2 and not names["agent"].state.any()
