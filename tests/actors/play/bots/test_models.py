"""Models in files as opponents."""

import io
import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch

import sparring
from sparring.protocols import fingerprint
from sparring.protocols.errors import InputError
from tests.actors.play.bots import table
from tests.actors.play.bots.test_plain_loop import moves, trials
from tests.support import train

WEIGHTS = np.float32([[0.4, -0.9, 0.3], [-0.7, 0.5, 0.2], [0.1, 0.15, -0.8]])


def linear():
    layer = torch.nn.Linear(3, 3, bias=False)
    layer.weight.data = torch.tensor(WEIGHTS)
    return layer


MODULE = linear()


def write_onnx(path, width=3):
    ports = [
        onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["batch", size])
        for name, size in (("x", width), ("logits", 3))
    ]
    weights = onnx.numpy_helper.from_array(WEIGHTS.T[:width], "w")
    node = onnx.helper.make_node("MatMul", ["x", "w"], ["logits"])
    graph = onnx.helper.make_graph([node], "policy", ports[:1], ports[1:], [weights])
    opset = onnx.helper.make_opsetid("", 17)
    onnx.save(onnx.helper.make_model(graph, opset_imports=[opset], ir_version=8), path)


def write_archive(path, module="stable_baselines3.common.policies"):
    """Write a PPO model as Stable-Baselines3 lays it out, with pickles that cannot be loaded."""
    hidden = {"weight": 0.5 * torch.eye(3), "bias": torch.ones(3)}
    last = {"weight": torch.tensor(2 * WEIGHTS), "bias": torch.tensor(-2 * WEIGHTS.sum(1))}
    layers = {"mlp_extractor.policy_net.0": hidden, "action_net": last}
    weights = {f"{name}.{key}": x for name, layer in layers.items() for key, x in layer.items()}
    torch.save(weights, file := io.BytesIO())
    options = {":serialized:": "!", "activation_fn": str(torch.nn.ReLU)}
    data = {"policy_class": {":serialized:": "!", "__module__": module}, "policy_kwargs": options}
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("data", json.dumps(data))
        archive.writestr("policy.pth", file.getvalue())


def observations(episode):
    env, (seed, rounds) = table.Signs(), episode
    seen = [env.reset(seed=seed)[0]["bot"]]
    return seen + [env.step(actions)[0]["bot"] for actions in rounds]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    write_onnx(folder / "model.onnx")
    write_onnx(folder / "narrow.onnx", 2)
    write_archive(folder / "model.zip")
    write_archive(folder / "custom.zip", "my_project.policies")
    torch.jit.trace(linear(), torch.zeros(1, 3)).save(folder / "model.pt")
    torch.save(linear().state_dict(), folder / "weights.pth")
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("name", ["model.onnx", "model.pt", "model.zip:greedy", None])
def test_a_model_takes_its_best_action(folder, name):
    for episodes in trials(f"{folder}/{name}" if name else f"{__name__}:MODULE"):
        best = [(np.array(observations(one)[:-1]) @ WEIGHTS.T).argmax(1) for one in episodes]
        assert moves(episodes) == np.array(best).tolist()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["model.onnx:sample", "model.zip"])
def test_a_model_that_samples_follows_its_softmax(folder, name):
    episodes = [one for game in trials(f"{folder}/{name}", history_size=20) for one in game]
    logits = np.concatenate([observations(one)[:-1] for one in episodes]) @ WEIGHTS.T
    chances = torch.tensor(logits).softmax(1).numpy()
    played = chances[np.arange(len(chances)), np.ravel(moves(episodes))]
    assert played.mean() == pytest.approx((chances**2).sum(1).mean(), abs=0.025)


def test_a_model_is_known_by_its_bytes(folder):
    write_onnx(folder / "copy.onnx")
    model, copy, other = (
        fingerprint.of_code(f"{folder}/{name}.onnx:model") for name in ("model", "copy", "narrow")
    )
    assert model == copy != other


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("weights.pth", "Weights alone do not say"),
        ("trap.pt", "a pickle would run code"),
        ("trap.pkl", "a pickle would run code"),
        ("custom.zip", "without running its pickles"),
        ("narrow.onnx", r"takes x of shape \['batch', 2\].*\[3\]"),
        ("gone.onnx", "There is no file"),
        ("model.onnx:best", ":greedy, :sample or neither"),
    ],
)
def test_a_model_that_cannot_be_read_is_refused_and_runs_nothing(folder, name, cause):
    torch.save(Trap(folder / "sprung"), folder / "trap.pt")
    (folder / "trap.pkl").write_bytes(pickle.dumps(Trap(folder / "sprung")))
    with pytest.raises(InputError, match=cause):
        trials(f"{folder}/{name}")
    assert not (folder / "sprung").exists()


@pytest.mark.slow
def test_an_exported_or_a_loaded_agent_plays_as_its_run_does(tmp_path):
    game, run = f"{table.__name__}:Signs", tmp_path / "run"
    settings = {"seat": "bot", "history_size": 2, "encoder": "mean", "steps": 400, "evaluators": 0}
    train(run, game=game, opponents="random", **settings)
    sparring.export(run, tmp_path / "agent.onnx")
    for spec in (f"{tmp_path}/agent.onnx:greedy", sparring.load_agent(run, greedy=True)):
        for episodes in trials(spec):
            agent = sparring.load_agent(run, greedy=True)
            for episode in episodes:
                rewards = [0, *(actions["lead"] for actions in episode[1])]
                steps = enumerate(zip(observations(episode), rewards, strict=True))
                played = [agent.act(*step, number == table.ROUNDS) for number, step in steps]
                assert [played[:-1]] == moves([episode])
