"""Opens a model's file as an opponent, if that can be done without running a pickle."""

import json
import zipfile
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from sparring.actors.play.bots.models import WRAP_IT, ExportedAgent, OnnxBot, TorchBot
from sparring.protocols.errors import InputError, blame
from sparring.protocols.user_code import ModelFile


def open_model(file: ModelFile) -> Any:
    """Return the bot that plays the file, or a function that makes one for each trial."""
    path, samples = file.path, {"greedy": False, "sample": True}.get(file.mode)
    with blame(f"Reading {path}"):
        if path.suffix == ".onnx":
            return _open_onnx(path, samples)
        names = zipfile.ZipFile(path).namelist() if zipfile.is_zipfile(path) else []
        if {"data", "policy.pth"} <= {*names}:
            from sparring.actors.play.bots.stable_baselines import StableBaselinesBot

            return StableBaselinesBot(path, samples is not False)
        if any(name.endswith("/constants.pkl") for name in names):
            import torch

            return TorchBot(torch.jit.load(path, map_location="cpu"), bool(samples))
    raise InputError(
        f"{path} is no ONNX, TorchScript or Stable-Baselines3 file. Weights alone do not say what "
        f"the network is, and a pickle would run code as it is read. {WRAP_IT}"
    )


def _open_onnx(path: Path, samples: bool | None) -> OnnxBot | Callable[[], ExportedAgent]:
    if not find_spec("onnxruntime"):
        raise InputError(f"{path} needs onnxruntime. Run pip install '.[export]' in a checkout.")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # Actors already fill the cores.
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    if about := session.get_modelmeta().custom_metadata_map.get("sparring"):
        ports = json.loads(about)
        return lambda: ExportedAgent(session, ports, samples is not False)
    return OnnxBot(path, session, bool(samples))
