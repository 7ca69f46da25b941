"""Runs a network's steps on fake tensors, which gives a graph of ATen operators.

A value is a constant (a real tensor), `Sizes`, or a fake tensor.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import FakeTensorMode, is_fake
from torch.fx import GraphModule
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.experimental.symbolic_shapes import DimDynamic, ShapeEnv, StatelessSymbolicContext
from torch.utils._python_dispatch import _disable_current_modes

from tuner.models import decompositions
from tuner.onnx import sizes, unsigned
from tuner.onnx.arithmetic import BINARY
from tuner.onnx.errors import Form, ModelError
from tuner.onnx.movement import numbers
from tuner.onnx.reading import Network, Step
from tuner.onnx.sizes import Sizes

_SIZES_OF = ("Shape", "Size")
_TAKE_SCALARS = {*BINARY, "Div", "Mod", "Pow", "Clip", "Gather"}
"""After their first input. As a number, a constant can shape the code."""


def deciding(network: Network) -> set[str]:
    """The values whose numbers, and not only whose shapes, some step needs while tracing."""
    names: set[str] = set()
    for step in reversed(network.steps):
        names.update(step.inputs[k] for k in step.row.numbers if k < len(step.inputs))
        if step.operator not in _SIZES_OF and not names.isdisjoint(step.outputs):
            names.update(step.inputs)
    return names - {""}


def folded(network: Network) -> Network:
    """With what the weights alone give among the weights."""
    values, steps = dict(network.weights), []
    for step in network.steps:
        if all(name in values for name in step.inputs if name):
            _perform(network, step, values, ())
        else:
            steps.append(step)
    used = {*network.outputs, *(name for step in steps for name in step.inputs)}
    weights = {name: value for name, value in values.items() if name in used}
    return Network(network.name, network.inputs, network.outputs, tuple(steps), weights)


def run(
    network: Network, given: Mapping[str, Tensor], decisive: Collection[str] = ()
) -> list[Tensor]:
    values: dict[str, Any] = {**network.weights, **given}
    for step in network.steps:
        _perform(network, step, values, decisive)
    return [_tensor(values[name]) for name in network.outputs]


def _tensor(value: Any) -> Any:
    return value.as_tensor() if isinstance(value, Sizes) else value


def _is_known(value: object) -> bool:
    return not isinstance(value, Tensor) or not is_fake(value)


def _perform(
    network: Network, step: Step, values: dict[str, Any], decisive: Collection[str]
) -> None:
    inputs = [values[name] if name else None for name in step.inputs]
    try:
        results = _results(step, inputs, any(name in decisive for name in step.outputs))
    except Form as form:
        raise ModelError(f"{network.name}: {step.label}: {form} is not supported") from None
    except (
        RuntimeError,
        ValueError,
        TypeError,
        LookupError,
        AssertionError,
        ArithmeticError,
    ) as error:
        reason = str(error).partition("\n")[0]
        raise ModelError(
            f"{network.name}: {step.label} cannot take its inputs: {reason}"
        ) from error
    results = results if isinstance(results, tuple) else (results,)
    if len(results) < len(step.outputs):
        raise ModelError(f"{network.name}: {step.label} has more outputs than are supported")
    values.update(zip(step.outputs, results, strict=False))


def _results(step: Step, inputs: list[Any], is_decisive: bool) -> Any:
    if step.operator in _SIZES_OF:
        return sizes.of(step.row.run(_tensor(inputs[0]), **step.attributes))
    if not all(map(_is_known, inputs)):
        return _applied(step, inputs)
    if any(isinstance(one, Sizes) for one in inputs):
        if (found := sizes.worked_out(step.operator, inputs, step.attributes)) is not None:
            return found
        if not is_decisive:
            return _applied(step, inputs)
        inputs = [one.as_constant() if isinstance(one, Sizes) else one for one in inputs]
    with _disable_current_modes():
        return _applied(step, inputs)


def _applied(step: Step, inputs: list[Any]) -> Any:
    attributes = step.attributes
    if "like" in attributes:
        attributes = attributes | {"like": inputs[0].dtype}
    given = [_argument(step, k, one) for k, one in enumerate(inputs)]
    run = functools.partial(step.row.run, **attributes)
    if any(getattr(one, "dtype", None) in unsigned.TYPES for one in given):
        return unsigned.widened(step.operator, run, given)
    return run(*given)


def _argument(step: Step, position: int, value: Any) -> Any:
    wants_numbers = position in step.row.numbers
    takes_scalar = position > 0 and step.operator in _TAKE_SCALARS
    if isinstance(value, Sizes):
        is_number = wants_numbers or (takes_scalar and not value.items.ndim)
        return value.items.tolist() if is_number else value.as_tensor()
    if value is None or not _is_known(value):
        return value
    is_scalar = not value.ndim and value.dtype not in (*unsigned.TYPES, torch.bool)
    return numbers(value) if wants_numbers or (takes_scalar and is_scalar) else value


@dataclass(frozen=True, slots=True)
class Traced:
    """`extents` are those of the inputs that may vary, in order."""

    module: GraphModule
    shapes: ShapeEnv
    extents: tuple[Any, ...]

    def guard(self) -> Callable[[Sequence[int]], bool]:
        """Whether other such extents agree with all that has been assumed so far."""
        shapes = self.shapes
        code = shapes.produce_guards_expression(self.extents)
        return lambda extents: not code or bool(shapes.evaluate_guards_expression(code, extents))


def trace(
    network: Network,
    given: Mapping[str, Tensor],
    free: Mapping[str, Iterable[int]],
    decisive: Collection[str],
) -> Traced:
    """The graph takes the inputs in `free`, at any extents along those axes. Others are fixed."""
    shapes = ShapeEnv(duck_shape=False)
    mode = FakeTensorMode(shape_env=shapes, static_shapes=True, allow_non_fake_inputs=True)
    fakes, extents = [], []
    for name, axes in free.items():
        # Another tensor, since one that is given twice would be traced as one input.
        tensor = torch.empty(given[name].shape, dtype=given[name].dtype)
        kinds = [DimDynamic.DYNAMIC if k in axes else DimDynamic.STATIC for k in range(tensor.ndim)]
        context: Any = StatelessSymbolicContext(dynamic_sizes=kinds)
        fakes.append(mode.from_tensor(tensor, static_shapes=False, symbolic_context=context))
        extents += [fakes[-1].shape[k] for k in axes]

    def forward(*inputs: Tensor) -> list[Tensor]:
        return run(network, {**given, **dict(zip(free, inputs, strict=True))}, decisive)

    def traced(function: Callable[..., Any]) -> GraphModule:
        with mode, torch.no_grad():
            return make_fx(function, decompositions.table(), "symbolic", True)(*fakes)

    module = traced(forward)
    if any(
        getattr(node.target, "_schema", None) and node.is_impure() for node in module.graph.nodes
    ):
        module = traced(torch.func.functionalize(module))
    for node in module.graph.find_nodes(op="get_attr"):
        node.meta["val"] = mode.from_tensor(getattr(module, node.target), static_shapes=True)
    return Traced(module, shapes, tuple(extents))
