"""Reads a model's file, and refuses by name whatever could not run."""

from __future__ import annotations

import os
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import torch
from onnx import AttributeProto, defs, helper, inliner, numpy_helper

from tuner.onnx import arithmetic, layers, movement, resizing
from tuner.onnx.errors import Form, ModelError
from tuner.onnx.table import NEWEST_OPSET, ROWS, Row, dtype_of

MODULES = arithmetic, layers, movement, resizing
"""Importing them fills the table."""
_STANDARD = ("", "ai.onnx")


@dataclass(frozen=True, slots=True)
class Port:
    """An input. An extent is a number, a name, or None for any; so is the shape for any rank."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | str | None, ...] | None


@dataclass(frozen=True, slots=True)
class Step:
    """A node. An input or output that is left out has an empty name."""

    label: str
    operator: str
    row: Row
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: dict[str, Any]


@dataclass(frozen=True, slots=True)
class Network:
    name: str
    inputs: tuple[Port, ...]
    outputs: tuple[str, ...]
    steps: tuple[Step, ...]
    weights: dict[str, torch.Tensor]


def read(source: str | os.PathLike[str] | onnx.ModelProto) -> Network:
    if isinstance(source, onnx.ModelProto):
        name, model = source.graph.name or "the model", source
    else:
        name, model = os.fspath(source), _loaded(os.fspath(source))
    try:
        return _network(name, inliner.inline_local_functions(model) if model.functions else model)
    except Form as form:
        raise ModelError(f"{name}: {form} is not supported") from None
    except (ValueError, TypeError, RuntimeError, onnx.checker.ValidationError) as error:
        raise ModelError(f"{name} is damaged: {error}") from error


def _loaded(path: str) -> onnx.ModelProto:
    with open(path, "rb") as file:
        content = file.read()
    try:
        model = onnx.load_model_from_string(content)
    except Exception as error:
        is_pointer = content.startswith(b"version https://git-lfs")
        why = "it is a pointer of Git LFS; run `git lfs pull`" if is_pointer else error
        raise ModelError(f"{path} is damaged, or no ONNX model: {why}") from error
    try:
        onnx.load_external_data_for_model(model, os.path.dirname(os.path.abspath(path)))
    except (OSError, ValueError, onnx.checker.ValidationError) as error:
        raise ModelError(f"{path}: its external weights cannot be read: {error}") from error
    return model


def _network(name: str, model: onnx.ModelProto) -> Network:
    graph = model.graph
    opset = max((one.version for one in model.opset_import if one.domain in _STANDARD), default=0)
    foreign = [_kind(node) for node in graph.node if _kind(node) not in ROWS]
    if not graph.output or not (opset or foreign):
        raise ValueError("it has no outputs" if not graph.output else "it names no opset")
    if opset > (newest := min(NEWEST_OPSET, defs.onnx_opset_version())):
        raise Form(f"opset {opset} (the newest here is {newest})")
    if foreign:
        raise Form(f"the operator {', '.join(dict.fromkeys(foreign))}")
    if graph.sparse_initializer:
        raise Form(f"the sparse weight {graph.sparse_initializer[0].values.name!r}")
    weights = {one.name: _tensor(one) for one in graph.initializer}
    inputs = tuple(_port(one) for one in graph.input if one.name not in weights)
    steps = tuple(_step(node, k, opset) for k, node in enumerate(graph.node))
    known = {"", *weights, *(port.name for port in inputs)}
    for step in steps:
        if missing := [one for one in step.inputs if one not in known]:
            raise ValueError(f"{step.label} reads {missing[0]!r}, which nothing before it gives")
        known.update(step.outputs)
    outputs = tuple(one.name for one in graph.output)
    if missing := [one for one in outputs if one not in known]:
        raise ValueError(f"nothing gives the output {missing[0]!r}")
    return Network(name, inputs, outputs, steps, weights)


def _kind(node: onnx.NodeProto) -> str:
    return str(node.op_type if node.domain in _STANDARD else f"{node.domain}.{node.op_type}")


def _port(given: onnx.ValueInfoProto) -> Port:
    if (kind := given.type.WhichOneof("value")) != "tensor_type":
        raise Form(f"the input {given.name!r}, of {kind},")
    tensor = given.type.tensor_type
    dtype_of(tensor.elem_type)
    shape = tuple(
        one.dim_value if one.HasField("dim_value") and one.dim_value >= 0 else one.dim_param or None
        for one in tensor.shape.dim
    )
    dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type)
    return Port(given.name, dtype, shape if tensor.HasField("shape") else None)


def _tensor(given: onnx.TensorProto) -> torch.Tensor:
    dtype_of(given.data_type)
    if given.data_location == onnx.TensorProto.EXTERNAL:
        raise ValueError(f"the external weight {given.name!r} has not been loaded")
    return as_tensor(numpy_helper.to_array(given))


def as_tensor(array: np.ndarray[Any, Any]) -> torch.Tensor:
    """It is never written to, so the array may be read-only."""
    if array.dtype.name == "bfloat16":
        return as_tensor(array.view(np.int16)).view(torch.bfloat16)
    array = np.require(array, requirements=["C", "A"])
    if array.flags.writeable:
        return torch.from_numpy(array)
    with warnings.catch_warnings(action="ignore"):
        return torch.from_numpy(array)


def as_array(tensor: torch.Tensor) -> np.ndarray[Any, Any]:
    if tensor.dtype == torch.bfloat16:
        dtype = helper.tensor_dtype_to_np_dtype(onnx.TensorProto.BFLOAT16)
        return tensor.view(torch.int16).numpy().view(dtype)
    return tensor.numpy()


def _attribute(given: AttributeProto) -> Any:
    value = helper.get_attribute_value(given)
    if given.type == AttributeProto.TENSOR:
        return _tensor(value)
    return value.decode() if isinstance(value, bytes) else value


def _step(node: onnx.NodeProto, position: int, opset: int) -> Step:
    label, row = f"{node.op_type} (node {node.name or position!r})", ROWS[node.op_type]
    try:
        version = defs.get_schema(node.op_type, opset).since_version
    except defs.SchemaError:
        version = 0
    if version < row.since:
        raise Form(f"{label} in opset {opset}")
    attributes = {one.name: _attribute(one) for one in node.attribute}
    for name in ("to", "stash_type"):
        dtype_of(attributes.get(name, 1))
    outputs = list(node.output)
    while outputs and not outputs[-1]:
        outputs.pop()
    extras = {"version": version, "outputs": len(outputs), "like": None}
    attributes |= {name: one for name, one in extras.items() if name in row.signature.parameters}
    try:
        row.signature.bind(*node.input, **attributes)
    except TypeError as error:
        raise Form(f"this form of {label} in opset {opset} ({error})") from None
    return Step(label, node.op_type, row, tuple(node.input), tuple(outputs), attributes)
