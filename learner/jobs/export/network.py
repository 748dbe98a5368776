"""The CNN or the user's own network, by way of torch's exporter."""

import copy
import io
import logging
import warnings
from collections.abc import Sequence

import numpy as np
import onnx
import onnxruntime
import torch

from actors.policy.ops import Params
from actors.policy.policy import BUFFERS
from actors.policy.torso import PREFIX, Torso
from learner.jobs.export.graph import BATCH, OPSET, Tensor
from protocols.arrays import Floats
from protocols.errors import InputError

TRACED_ROWS, TRIED_ROWS = 2, (1, 5)
TOLERANCE = 1e-3  # of the largest feature
REMEDY = (
    "Write it with operations that torch.onnx.export knows, and with no Python that depends on a "
    "tensor's values or on the number of rows. Or play it with actors.load_agent."
)


def through_network(
    torso: Torso, arrays: Params, floats: Tensor, images: Sequence[Tensor]
) -> Tensor:
    """[B, features] from floats [B, F] and images [B, height, width, channels] of 0 to 255."""
    inputs = {"floats": floats}
    inputs |= {f"image{i}": x.transpose(0, 3, 1, 2) / 255 for i, x in enumerate(images)}
    try:
        model = _traced(torso, arrays, list(inputs))
    except InputError:
        raise
    except Exception as error:  # The exporter, the runtime and the user's code each have their own.
        cause = str(error).strip().partition("\n")[0].rstrip(". ") or type(error).__name__
        raise InputError(f"{torso.name} cannot be exported: {cause}. {REMEDY}") from None
    return floats.graph.inline(model, inputs)


def _traced(torso: Torso, arrays: Params, names: list[str]) -> onnx.ModelProto:
    module = copy.deepcopy(torso.module)  # It may hold layers that the user goes on using.
    file, rng = io.BytesIO(), np.random.default_rng(0)
    own = {
        name.partition(".")[2]: torch.tensor(array)
        for name, array in arrays.items()
        if name.startswith((PREFIX, BUFFERS))
    }
    for name, tensor in (*module.named_parameters(), *module.named_buffers()):
        tensor.data = own.get(name, tensor.data)

    def sample(rows: int, scale: float = 1.0) -> list[Floats]:
        floats = scale * rng.standard_normal((rows, torso.spec.floats), np.float32)
        return [floats, *(rng.random((rows, c, h, w), np.float32) for h, w, c in torso.spec.images)]

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("ignore")
        warnings.simplefilter("always", torch.jit.TracerWarning)  # type: ignore[attr-defined]
        warnings.filterwarnings("ignore", module=r"torch\.")  # Its own layers only check shapes.
        torch.onnx.export(
            module,
            tuple(map(torch.tensor, sample(TRACED_ROWS))),
            file,  # type: ignore[arg-type]
            input_names=names,
            output_names=["features"],
            dynamic_axes={name: {0: BATCH} for name in [*names, "features"]},
            opset_version=OPSET,
            dynamo=False,  # The newer exporter needs another package, and many seconds.
        )

    # A trace holds one path through the Python, so it is tried on other inputs.
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    session = onnxruntime.InferenceSession(file.getvalue(), options, ["CPUExecutionProvider"])
    for rows, scale in zip(TRIED_ROWS, (1.0, -3.0), strict=True):
        given = dict(zip(names, sample(rows, scale), strict=True))
        with torch.no_grad():
            wanted = module(*map(torch.tensor, given.values())).numpy()
        (found,) = session.run(None, {used.name: given[used.name] for used in session.get_inputs()})
        slack = TOLERANCE * np.abs(np.nan_to_num(wanted)).max(initial=1e-3)
        if found.shape != wanted.shape or not np.allclose(found, wanted, 0, slack, equal_nan=True):
            raise InputError(f"{torso.name} gives other features once it is exported. {REMEDY}")
    if caught:
        logging.getLogger("sparring").warning(
            "Warning: %s reads a tensor in Python at %s:%s, and the file holds only what came of "
            "that for one input. That is harmless if it only checks a shape.",
            *(torso.name, caught[0].filename, caught[0].lineno),
        )
    return onnx.load_model_from_string(file.getvalue())
