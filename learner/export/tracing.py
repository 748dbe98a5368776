"""Turns an agent's step into an ONNX model with `torch.onnx.export`, and checks the result."""

import io
import linecache
import sys
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from onnx import helper
from torch.overrides import TorchFunctionMode

from sparring.actors.policy import ops
from sparring.learner.export.ports import Port, Ports, traced_dtype
from sparring.learner.export.step import AgentStep
from sparring.protocols.arrays import Array
from sparring.protocols.errors import InputError
from sparring.protocols.registries import ENCODERS

OPSET = 17  # It is old enough for most runtimes.
BATCH = "batch"
TRACED_ROWS = 2
# The number of rows and the scale of the floats, for each series of calls that checks a model.
CHECKS = (1, 1.0), (5, -10.0)
CALLS_PER_CHECK = 4
TOLERANCE = 1e-3  # as a share of an output's largest value
# The calls by which Python reads a tensor's values.
VALUE_READS = {
    "__bool__",
    "__int__",
    "__float__",
    "__index__",
    "item",
    "tolist",
    "equal",
    "allclose",
}
REMEDY = (
    "Write it with operations that torch.onnx.export knows, and with no Python that depends on a "
    "tensor's values or on the number of rows. Or play it with sparring.load_agent."
)


def to_onnx(step: AgentStep) -> tuple[onnx.ModelProto, Ports]:
    """Return the step's model, and the description of its inputs and outputs.

    A trace holds only one path through the Python. So if the step has a user's network or encoder,
    that is refused if it reads a tensor's values, or if the model differs from it on other inputs.
    """
    culprit = _name_user_code(step)
    try:
        # Without gradients, torch's attention layers use fast kernels that ONNX lacks.
        with torch.enable_grad():
            with _ValueReads() as reads:
                ports = step.run(Ports())
            model = _trace(step, ports)
            agrees = not culprit or _agrees(model, step, ports)
    except Exception as error:  # The exporter, the runtime and users' code each raise their own.
        if not culprit:
            raise
        cause = str(error).strip().partition("\n")[0].rstrip(". ") or type(error).__name__
        raise InputError(f"{culprit} cannot be exported: {cause}. {REMEDY}") from None
    if not agrees:
        raise InputError(f"{culprit} gives other results once it is exported. {REMEDY}")
    if culprit and reads.places:
        raise InputError(
            f"{culprit} reads a tensor's values in Python at {reads.places[0]}, and the file would "
            f"hold only what came of that for one input. {REMEDY}"
        )
    return model, ports


class _ValueReads(TorchFunctionMode):
    """Notes where users' code reads a tensor's values. An `assert` changes no result, so it may."""

    def __init__(self) -> None:
        super().__init__()
        self.places: list[str] = []

    def __torch_function__(
        self, func: Callable[..., Any], types: object, args: Any = (), kwargs: Any = None
    ) -> Any:
        if getattr(func, "__name__", "") in VALUE_READS:
            caller = sys._getframe(1)
            file, line = caller.f_code.co_filename, caller.f_lineno
            is_ours = caller.f_globals.get("__name__", "").startswith(("torch.", "sparring."))
            if not (is_ours or linecache.getline(file, line).lstrip().startswith("assert ")):
                self.places.append(f"{file}:{line}")
        return func(*args, **kwargs or {})


def _name_user_code(step: AgentStep) -> str:
    """Return the name of the user's code in the step, for messages, or "" if there is none."""
    network, encoder = step.settings.network, step.settings.encoder
    names = [f"network {network}"] if network else []
    if encoder not in ("none", *ENCODERS):
        names.append(f"encoder {encoder}")
    return "The " + " or the ".join(names) if names else ""


def _trace(step: AgentStep, ports: Ports) -> onnx.ModelProto:
    inputs = [f"/input{i}" for i in range(len(ports.inputs))]
    outputs = [f"/output{i}" for i in range(len(ports.outputs))]
    example = _random_inputs(ports, np.random.default_rng(0), TRACED_ROWS, scale=1.0)
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # The tracer also warns of reading a shape.
        torch.onnx.export(
            step,
            _to_tensors(example.values()),
            file,  # type: ignore[arg-type]
            input_names=inputs,
            output_names=outputs,
            dynamic_axes={name: {0: BATCH} for name in [*inputs, *outputs]},
            opset_version=OPSET,
            dynamo=False,  # The newer exporter needs another package, and many seconds.
        )
    model = onnx.load_model_from_string(file.getvalue())
    _install_ports(model.graph, ports, inputs, outputs)
    return model


def _install_ports(
    graph: onnx.GraphProto, ports: Ports, traced_inputs: list[str], traced_outputs: list[str]
) -> None:
    """Give the graph the declared inputs and outputs, with a cast between each and the traced one.

    This also restores the inputs that the exporter drops because nothing reads them.
    """
    casts_in = [
        helper.make_node("Cast", [name], [traced], to=_onnx_type(traced_dtype(port["dtype"])))
        for traced, (name, port) in zip(traced_inputs, ports.inputs.items(), strict=True)
    ]
    casts_out = [
        helper.make_node("Cast", [traced], [name], to=_onnx_type(np.dtype(port["dtype"])))
        for traced, (name, port) in zip(traced_outputs, ports.outputs.items(), strict=True)
    ]
    nodes = [*casts_in, *graph.node, *casts_out]
    inputs, outputs = _value_infos(ports.inputs), _value_infos(ports.outputs)
    graph.CopyFrom(helper.make_graph(nodes, "agent", inputs, outputs, graph.initializer))


def _value_infos(ports: Mapping[str, Port]) -> list[onnx.ValueInfoProto]:
    return [
        helper.make_tensor_value_info(
            name, _onnx_type(np.dtype(port["dtype"])), [BATCH, *port["shape"]], port["meaning"]
        )
        for name, port in ports.items()
    ]


def _onnx_type(dtype: np.dtype[np.generic]) -> int:
    return helper.np_dtype_to_tensor_dtype(dtype)


def _agrees(model: onnx.ModelProto, step: AgentStep, ports: Ports) -> bool:
    """Whether the model gives the step's outputs, in short games with random inputs."""
    options, rng = onnxruntime.SessionOptions(), np.random.default_rng(1)
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    providers = ["CPUExecutionProvider"]
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, providers)
    for rows, scale in CHECKS:
        carried: dict[str, Array] = {}
        for _ in range(CALLS_PER_CHECK):
            inputs = _random_inputs(ports, rng, rows, scale) | carried
            results = session.run(None, inputs)
            expected = map(ops.to_host, step(*_to_tensors(inputs.values())))
            if not all(_is_close(x, y) for x, y in zip(results, expected, strict=True)):
                return False
            carried = {"state": results[list(ports.outputs).index("next_state")]}
    return True


def _is_close(result: Array, expected: Array) -> bool:
    slack = TOLERANCE * np.abs(np.nan_to_num(expected.astype(float))).max(initial=1e-3)
    same_shape = result.shape == expected.shape
    return same_shape and np.allclose(result, expected, rtol=0, atol=slack, equal_nan=True)


def _random_inputs(
    ports: Ports, rng: np.random.Generator, rows: int, scale: float
) -> dict[str, Array]:
    """Return random inputs with an empty state. Floats have the standard deviation |scale|."""
    inputs = {}
    for name, port in ports.inputs.items():
        dtype, shape = np.dtype(port["dtype"]), (rows, *port["shape"])
        if dtype.kind == "f":
            inputs[name] = (scale * rng.standard_normal(shape)).astype(dtype)
        else:
            stop = {"bool": 2, "uint8": 256}.get(dtype.name, 4)
            inputs[name] = rng.integers(stop, size=shape).astype(dtype)
    return inputs | {"state": np.zeros_like(inputs["state"])}


def _to_tensors(arrays: Iterable[Array]) -> tuple[torch.Tensor, ...]:
    return tuple(torch.tensor(array.astype(traced_dtype(array.dtype))) for array in arrays)
