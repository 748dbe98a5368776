"""Saves an agent with random weights, and compares its ONNX file with `load_agent`."""

import json
from dataclasses import asdict, replace
from statistics import NormalDist
from unittest.mock import patch

import numpy as np
import onnx
import onnxruntime
from gymnasium import spaces
from gymnasium.vector.utils import iterate

import sparring
from sparring.actors.policy.distribution import Distribution
from sparring.envs.spaces.actions import ActionLayout, ContinuousPart
from sparring.learner.config.stored import record_use
from sparring.learner.export.actions import flatten_parts
from sparring.protocols.checkpoint import Checkpoint, write_checkpoint
from tests.support import lively_weights, make_plan

# Each game's steps in each episode. In those of 0 the seat never moves.
LENGTHS = [(3, 0, 7, 2, 1, 0, 0, 2), (0, 9, 1, 0, 4, 2, 3), (1, 1, 0, 5, 8, 2)]


def save_agent(path, **settings):
    plan = make_plan(**{"history_size": 3, "history_width": 12, "hidden": (16, 8)} | settings)
    weights, rng = lively_weights(plan), np.random.default_rng(1)

    record_use(plan.settings)

    def scaled(name, array):
        array = np.asarray(array)
        if name == "reward_moments":
            return np.float32([0.4, 0.3])
        return array * rng.uniform(0.5, 3, array.shape).astype("f") if "scale" in name else array

    arrays = {p: {n: scaled(n, a) for n, a in own.items()} for p, own in weights.arrays.items()}
    weights = replace(weights, arrays=arrays)
    write_checkpoint(path, Checkpoint(asdict(plan.settings), weights, None, plan.spaces))
    return path


class FixedNoise:
    """Gives `Distribution.sample` the numbers that the file is given."""

    def __init__(self, normals):
        self.normals = iter(normals.astype(float))

    def standard_normal(self, shape):
        return np.array([[next(self.normals) for _ in range(shape[1])]])

    def random(self, shape):
        return np.vectorize(NormalDist().cdf)(self.standard_normal(shape))


def play_calls(agent, lengths, seed, sampled):
    """Play episodes of the given lengths, and yield each call's inputs, action and distribution."""
    rng, codec, player = np.random.default_rng(seed), agent._codec, agent._player
    spec, latest = player.action_spec, {}

    class Recorded(Distribution):
        def sample(self, *_):
            latest["distribution"] = self
            return super().sample(FixedNoise(latest["noise"]), float(sampled))

    codec.observation_space.seed(seed)
    # Observations repeat, so that recall finds similar situations.
    observations = [codec.observation_space.sample() for _ in range(4)]
    for length in lengths:
        for step in range(length + 1):
            seen, reward = observations[rng.integers(4)], np.float32(2 * rng.standard_normal())
            mask, ended = rng.random(spec.options) < 0.7, step == length
            for own in np.split(mask, np.cumsum(spec.choices, dtype=int))[:-1]:
                own[-1] |= not own.any()
            if isinstance(seen, dict) and "action_mask" in seen:
                seen = seen | {"action_mask": mask}
            if isinstance(seen, dict) and "some" in seen:
                seen = seen | {"some": seen["some"][: rng.integers(4)]}
            noise = latest["noise"] = sampled * rng.standard_normal(spec.options + spec.reals, "f")
            with patch("sparring.actors.play.network_player.Distribution", Recorded):
                action = agent.act(seen, reward, ended, False, {"action_mask": mask})
            # Only an episode's first `strategy` counts.
            strategy = rng.standard_normal(player.draw.shape[1]) if step else player.draw[0].copy()
            given = {"observation": seen, "reward": reward, "ended": ended, "action_mask": mask}
            yield given | {"noise": noise, "strategy": strategy}, action, latest.get("distribution")


def part_of(value, space, path, port):
    """Return what docs/export.md says that a port holds, or None where it is ignored."""
    if not path:
        return value
    key, *rest = path
    if isinstance(space, spaces.OneOf):
        if key == "branch":
            return value[0]
        return part_of(value[1], space.spaces[key], rest, port) if key == value[0] else None
    if isinstance(space, spaces.Sequence):
        items = list(iterate(space.stacked_feature_space, value) if space.stack else value)
        if key == "length":
            return len(items)
        padded = np.ones(port["shape"])
        for i, item in enumerate(items):
            padded[i] = part_of(item, space.feature_space, rest, port)
        return padded
    return part_of(value[key], space[key], rest, port)


def compare(run, file, *, seat=None, sampled=True, **code):
    """Export the run, and compare both agents in games whose episodes end at different times."""
    metadata = sparring.export(run, file, seat=seat, **code)
    onnx.checker.check_model(file, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(file, options)
    stored = json.loads(session.get_modelmeta().custom_metadata_map["sparring"])
    assert stored | {"file": str(file)} == metadata

    agents = [sparring.load_agent(run, seat, greedy=True, seed=0, **code) for _ in LENGTHS]
    games = [play_calls(agent, LENGTHS[i], i, sampled) for i, agent in enumerate(agents)]
    codec, inputs = agents[0]._codec, metadata["inputs"]

    def input_value(given, name):
        port = inputs[name]
        if "path" not in port:
            return given[name]
        part = part_of(given["observation"], codec.observation_space, port["path"], port)
        return np.ones(port["shape"]) if part is None else part

    state, compared = np.zeros((len(games), *inputs["state"]["shape"]), np.float32), 0
    for turn in zip(*games, strict=False):
        feed = {
            name: np.array([input_value(given, name) for given, *_ in turn], inputs[name]["dtype"])
            for name in inputs.keys() - {"state"}
        }
        found = dict(
            zip(metadata["outputs"], session.run(None, feed | {"state": state}), strict=True)
        )
        state = found["next_state"]
        for row, (given, action, distribution) in enumerate(turn):
            if not given["ended"]:
                own = {name: values[row] for name, values in found.items()}
                _check(own, metadata["outputs"], codec.action_space, action, distribution)
                compared += 1
    assert compared > 40
    return metadata


def _check(found, ports, space, action, distribution):
    for name, port in ports.items():
        assert (found[name].dtype, list(found[name].shape)) == (port["dtype"], port["shape"])
        if "path" in port and (part := part_of(action, space, port["path"], port)) is not None:
            assert found[name].dtype == part.dtype and found[name].shape == part.shape
            np.testing.assert_allclose(found[name], part, 1e-4, 1e-4)
    if distribution.log_probs:
        expected = np.exp(np.hstack(distribution.log_probs))[0]
        np.testing.assert_allclose(found["probabilities"], expected, 0, 1e-5)
    if distribution.spec.reals:
        parts = flatten_parts(ActionLayout(space, "").root, ())
        boxes = [
            [part.centre, part.radius] for _, part in parts if isinstance(part, ContinuousPart)
        ]
        centre, radius = np.hstack(boxes)
        np.testing.assert_allclose((found["mean"] - centre) / radius, distribution.mean[0], 0, 1e-4)
        np.testing.assert_allclose(found["spread"] / radius, np.exp(distribution.log_std), 1e-5)
