"""Builds an ONNX graph from expressions that read as NumPy's. Axis 0, B, is always the batch."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NotRequired, TypeAlias, TypedDict

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import helper, numpy_helper

from protocols.arrays import Array

OPSET, IR_VERSION = 17, 8  # old enough for most runtimes
PRODUCER = "sparring"
BATCH = "batch"
LAST = np.iinfo(np.int64).max

Operand: TypeAlias = "Tensor | ArrayLike"
Keys: TypeAlias = tuple[object, ...]


class Port(TypedDict):
    """An input or an output."""

    dtype: str
    shape: list[int]  # after the batch axis
    meaning: str
    path: NotRequired[list[int | str]]  # the keys to this part of an observation or an action


class Graph:
    def __init__(self) -> None:
        self.inputs: dict[str, Port] = {}
        self.outputs: dict[str, Port] = {}
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._known: dict[tuple[object, ...], Tensor] = {}
        self._names = map("/{}".format, itertools.count())

    def input(
        self,
        name: str,
        dtype: DTypeLike,
        shape: Sequence[int],
        meaning: str,
        keys: Keys | None = None,
    ) -> "Tensor":
        return Tensor(self, _declare(self.inputs, name, dtype, shape, meaning, keys), dtype)

    def output(
        self, name: str, x: "Tensor", shape: Sequence[int], meaning: str, keys: Keys | None = None
    ) -> None:
        name = _declare(self.outputs, name, x.dtype, shape, meaning, keys)
        self._nodes.append(helper.make_node("Identity", [x.name], [name]))

    def constant(self, value: Operand, dtype: DTypeLike = np.float32) -> "Tensor":
        if isinstance(value, Tensor):
            return value
        array = np.asarray(value, dtype)
        if (key := (array.dtype, array.shape, array.tobytes())) not in self._known:
            self._known[key] = Tensor(self, next(self._names), dtype)
            self._constants.append(numpy_helper.from_array(array, self._known[key].name))
        return self._known[key]

    def node(self, op: str, inputs: Sequence["Tensor"], dtype: DTypeLike, **given: Any) -> "Tensor":
        name = next(self._names)
        self._nodes.append(helper.make_node(op, [x.name for x in inputs], [name], **given))
        return Tensor(self, name, dtype)

    def inline(self, model: onnx.ModelProto, inputs: Mapping[str, "Tensor"]) -> "Tensor":
        """The one output of another model, which has our OPSET."""
        prefix = f"{next(self._names)}/"
        inner = onnx.compose.add_prefix(model, prefix).graph
        for used in inner.input:
            given = inputs[used.name.removeprefix(prefix)]
            self._nodes.append(helper.make_node("Identity", [given.name], [used.name]))
        self._nodes += inner.node
        self._constants += inner.initializer
        return Tensor(self, inner.output[0].name, np.float32)

    def model(self) -> onnx.ModelProto:
        ports = _value_infos(self.inputs), _value_infos(self.outputs)
        return helper.make_model(
            helper.make_graph(self._nodes, "agent", *ports, self._constants),
            opset_imports=[helper.make_opsetid("", OPSET)],
            ir_version=IR_VERSION,
            producer_name=PRODUCER,
        )


class Constants(dict[str, "Tensor"]):
    """A policy's weights. Only those that are looked up enter the graph."""

    def __init__(self, graph: Graph, arrays: Mapping[str, Array]) -> None:
        self.graph, self.arrays = graph, arrays

    def __missing__(self, name: str) -> "Tensor":
        return self.graph.constant(self.arrays[name])


class Tensor:
    """It has what actors.policy.ops calls on torch's tensors, so our layers take it as it is."""

    __array_ufunc__ = None  # An array on the left leaves the operator to us.

    def __init__(self, graph: Graph, name: str, dtype: DTypeLike) -> None:
        self.graph, self.name, self.dtype = graph, name, np.dtype(dtype)

    def op(
        self, op: str, *others: Operand, dtype: DTypeLike | None = None, **given: Any
    ) -> "Tensor":
        """Plain numbers and arrays take this tensor's dtype, as does the result by default."""
        inputs = [self, *map(self.like, others)]
        return self.graph.node(op, inputs, self.dtype if dtype is None else dtype, **given)

    def like(self, value: Operand) -> "Tensor":
        return self.graph.constant(value, self.dtype)

    def __add__(self, other: Operand) -> "Tensor":
        return self.op("Add", other)

    def __mul__(self, other: Operand) -> "Tensor":
        return self.op("Mul", other)

    __radd__, __rmul__ = __add__, __mul__

    def __sub__(self, other: Operand) -> "Tensor":
        return self.op("Sub", other)

    def __truediv__(self, other: Operand) -> "Tensor":
        return self.op("Div", other)

    def __rtruediv__(self, other: Operand) -> "Tensor":
        return self.like(other) / self

    def __neg__(self) -> "Tensor":
        return self.op("Neg")

    def __gt__(self, other: Operand) -> "Tensor":
        return self.op("Greater", other, dtype=bool)

    def __and__(self, other: "Tensor") -> "Tensor":
        return self.op("And", other)

    def equals(self, other: Operand) -> "Tensor":
        return self.op("Equal", other, dtype=bool)

    def __len__(self) -> int:
        """In a new shape, ONNX reads 0 as "what this axis was", which suits a batch of any size."""
        return 0

    def __getitem__(self, index: tuple[slice | int | None, ...]) -> "Tensor":
        x, axis = self, 0
        for part in index:
            if part is None:
                x = x.op("Unsqueeze", self._ints([axis]))
            elif isinstance(part, int):
                x = x.take(part, axis)
                continue
            elif part != slice(None):
                bounds = part.start or 0, LAST if part.stop is None else part.stop, axis
                x = x.op("Slice", *(self._ints([bound]) for bound in bounds))
            axis += 1
        return x

    def take(self, indices: Operand, axis: int) -> "Tensor":
        return self.op("Gather", self._ints(indices), axis=axis)

    def reshape(self, *shape: int) -> "Tensor":
        return self.op("Reshape", self._ints(shape))

    def unflatten(self, *shape: int) -> "Tensor":
        """[B, *shape]"""
        return self.reshape(len(self), *shape)

    def flatten(self) -> "Tensor":
        """[B, any]"""
        return self.op("Flatten", axis=1)

    def transpose(self, *axes: int) -> "Tensor":
        return self.op("Transpose", perm=axes)

    def astype(self, dtype: DTypeLike) -> "Tensor":
        if self.dtype == dtype:
            return self
        return self.op("Cast", dtype=dtype, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def sum(self, axis: int, keepdims: bool = False) -> "Tensor":
        return self.op("ReduceSum", self._ints([axis]), keepdims=int(keepdims))

    def argmax(self) -> "Tensor":
        """[B, 1] of [B, any]. The first of equals wins."""
        return self.op("ArgMax", dtype=np.int64, axis=1)

    def clip(self, low: "Operand | None", high: "Operand | None") -> "Tensor":
        x = self if low is None else self.op("Max", low)
        return x if high is None else x.op("Min", high)

    def addmm(self, x: "Tensor", weight: "Tensor") -> "Tensor":
        return x.op("Gemm", weight, self)

    def log_softmax(self, axis: int) -> "Tensor":
        return self.op("LogSoftmax", axis=axis)

    def relu_(self) -> "Tensor":
        return self.op("Relu")

    def sigmoid(self) -> "Tensor":
        return self.op("Sigmoid")

    def tanh(self) -> "Tensor":
        return self.op("Tanh")

    def exp(self) -> "Tensor":
        return self.op("Exp")

    def log(self) -> "Tensor":
        return self.op("Log")

    def sqrt(self) -> "Tensor":
        return self.op("Sqrt")

    def float(self) -> "Tensor":
        return self.astype(np.float32)

    def _ints(self, values: Operand) -> "Tensor":
        return self.graph.constant(values, np.int64)


def concat(parts: Sequence[Tensor], axis: int = 1) -> Tensor:
    return parts[0].op("Concat", *parts[1:], axis=axis) if len(parts) > 1 else parts[0]


def where(condition: Tensor, x: Operand, otherwise: Operand) -> Tensor:
    """Of floats."""
    if x is otherwise and isinstance(x, Tensor):
        return x
    graph = condition.graph
    return graph.node("Where", [condition, *map(graph.constant, (x, otherwise))], np.float32)


def zeros(rows: Tensor, width: int) -> Tensor:
    """[B, width], with as many rows as `rows`."""
    shape = concat([rows.op("Shape", dtype=np.int64, end=1), rows.graph.constant([width], "i8")], 0)
    return shape.op("ConstantOfShape", dtype=np.float32)


def one_hot(index: Tensor, size: int) -> Tensor:
    """[B, size] from whole numbers [B, 1]."""
    return index.equals(np.arange(size)).float()


def _declare(
    ports: dict[str, Port],
    name: str,
    dtype: DTypeLike,
    shape: Sequence[int],
    meaning: str,
    keys: Keys | None,
) -> str:
    port = Port(dtype=np.dtype(dtype).name, shape=list(map(int, shape)), meaning=meaning)
    if keys is not None:
        port["path"] = [key if isinstance(key, int) else str(key) for key in keys]
        name = ".".join([name, *map(str, keys)])
    while name in ports:  # The keys 1 and "1" read alike.
        name += "_"
    ports[name] = port
    return name


def _value_infos(ports: Mapping[str, Port]) -> list[onnx.ValueInfoProto]:
    return [
        helper.make_tensor_value_info(
            name,
            helper.np_dtype_to_tensor_dtype(np.dtype(port["dtype"])),
            [BATCH, *port["shape"]],
            port["meaning"],
        )
        for name, port in ports.items()
    ]
