"""Plays a network as an opponent: a torch module or an ONNX graph."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from sparring.envs.spaces.masks import KNOWN_MASK_KEYS
from sparring.protocols.arrays import Array
from sparring.protocols.errors import InputError

ONNX_TYPES = {"float": "float32", "double": "float64"}  # The others have NumPy's names.
WRAP_IT = "Write a function that loads it and returns its action, and name that: bots.py:play."


def choose(
    output: Array, action_space: Any, action_mask: Array, rng: np.random.Generator | None
) -> Any:
    """Return the action for a network's `output`, which is an action or a score for each option.

    The best legal options are taken, or with `rng` drawn from the scores as logits or chances.
    """
    counts = np.ravel(getattr(action_space, "nvec", getattr(action_space, "n", ())))
    is_scores = output.dtype.kind == "f" and output.size == counts.sum() > len(counts)
    if not (is_scores and hasattr(action_space, "start")):
        return output
    scores, bounds = output.ravel().astype(float), np.cumsum(counts)[:-1]
    if np.isnan(scores).any():
        raise ValueError("Its output holds a NaN.")
    if rng is not None:
        sums = [part.sum() for part in np.split(scores, bounds)]
        if (scores >= 0).all() and np.allclose(sums, 1, atol=1e-4):
            scores = np.log(np.maximum(scores, 1e-300))
        scores = scores + rng.gumbel(size=len(scores))
    parts = np.split(np.where(action_mask, np.nan_to_num(scores), -np.inf), bounds)
    return np.reshape([part.argmax() for part in parts], action_space.shape) + action_space.start


def without_mask(observation: Any) -> Any:
    """Return the array of PettingZoo's {"observation": ..., "action_mask": ...}."""
    if isinstance(observation, Mapping):
        parts = [part for key, part in observation.items() if key not in KNOWN_MASK_KEYS]
        return parts[0] if len(parts) == 1 else observation
    return observation


class TorchBot:
    """A module whose `forward` takes a batch of observations. Its first output counts."""

    def __init__(self, module: Any, samples: bool = False) -> None:
        self.module, self.samples = module.eval(), samples

    def act(self, observation: Any, action_space: Any, action_mask: Array, rng: Any) -> Any:
        import torch

        batch = torch.tensor(np.asarray(without_mask(observation), np.float32))[None]
        with torch.no_grad():
            output = self.module(batch)
        output = output[0] if isinstance(output, tuple | list) else output
        if isinstance(output, torch.distributions.Distribution):
            output = output.sample()
        output = np.asarray(output)
        return choose(output, action_space, action_mask, rng if self.samples else None)


class OnnxBot:
    """A graph from the observation, and optionally the mask, to an action or to scores."""

    def __init__(self, path: Path, session: Any, samples: bool) -> None:
        self.path, self.session, self.samples = path, session, samples
        self.inputs = {port.name: (port.shape, _dtype(port.type)) for port in session.get_inputs()}
        outputs = [port.name for port in session.get_outputs()]
        self.output = next((name for name in outputs if "action" in name.lower()), outputs[0])

    def act(self, observation: Any, action_space: Any, action_mask: Array, rng: Any) -> Any:
        given = dict(observation) if isinstance(observation, Mapping) else {}
        given |= {name: action_mask for name in self.inputs if "mask" in name.lower()}
        if len(unnamed := [name for name in self.inputs if name not in given]) > 1:
            raise InputError(
                f"{self.path} has the inputs {', '.join(unnamed)}, and we know only the "
                f"observation and the mask. {WRAP_IT}"
            )
        given |= dict.fromkeys(unnamed, without_mask(observation))
        feed = {name: self._fit(name, given[name]) for name in self.inputs}
        (output,) = self.session.run([self.output], feed)
        return choose(output, action_space, action_mask, rng if self.samples else None)

    def _fit(self, name: str, value: Any) -> Array:
        """Return the value as a batch of one, flattened if the input is flat."""
        (shape, dtype), array = self.inputs[name], np.asarray(value)
        sizes = [size if isinstance(size, int) else 1 for size in shape]
        axes = [size for size in sizes if size != 1]
        is_same = array.squeeze().shape == tuple(axes) or axes == [array.size]
        if array.dtype == object or not is_same:
            raise InputError(
                f"{self.path} takes {name} of shape {shape}, and the game gives one of shape "
                f"{list(array.shape)}. {WRAP_IT}"
            )
        return array.astype(dtype).reshape(sizes)


class ExportedAgent:
    """The agent of `sparring export`, with its history."""

    def __init__(self, session: Any, about: Mapping[str, Any], samples: bool) -> None:
        self.session, self.samples = session, samples
        self.inputs, self.outputs = about["inputs"], about["outputs"]
        self.state = np.zeros(self.inputs["state"]["shape"], np.float32)

    def act(self, observation: Any, reward: float, action_mask: Array, rng: Any) -> Any:
        results = self._run(observation, reward, action_mask, rng, ended=False)
        action: dict[Any, Any] = {}
        for name, port in self.outputs.items():
            if name.partition(".")[0] == "action":
                keys: list[Any] = ["action", *port.get("path", ())]
                place = action
                for key in keys[:-1]:
                    place = place.setdefault(key, {})
                place[keys[-1]] = results[name][0]
        return _with_tuples(action["action"])

    def end_episode(self, observation: Any, reward: float, rng: Any) -> None:
        mask = np.ones(self.inputs.get("action_mask", {}).get("shape", 0))
        self._run(observation, reward, mask, rng, ended=True)

    def _run(
        self, observation: Any, reward: float, mask: Array, rng: Any, ended: bool
    ) -> dict[str, Array]:
        given = {"reward": reward, "ended": ended, "action_mask": mask, "state": self.state}
        feed = {}
        for name, port in self.inputs.items():
            if name in ("noise", "strategy"):
                value = rng.standard_normal(port["shape"]) * (self.samples or name != "noise")
            elif (value := given.get(name)) is None:
                value = observation
                for key in port.get("path", ()):
                    value = value[key]
            feed[name] = np.asarray(value, port["dtype"]).reshape(1, *port["shape"])
        results = dict(zip(self.outputs, self.session.run(list(self.outputs), feed), strict=True))
        self.state = results["next_state"][0]
        return results


def _dtype(onnx_type: str) -> str:
    name = onnx_type.removeprefix("tensor(").removesuffix(")")
    return ONNX_TYPES.get(name, name)


def _with_tuples(action: Any) -> Any:
    """Return a nested action with each dictionary by position as a tuple."""
    if not isinstance(action, dict):
        return action
    parts = {key: _with_tuples(part) for key, part in action.items()}
    return tuple(parts.values()) if list(parts) == list(range(len(parts))) else parts
