"""A loaded model: arrays in, a list of arrays out."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import torch
from numpy.typing import ArrayLike

from tuner.models import accounts, graphs, layouts, settings
from tuner.models.assembly import assemble
from tuner.onnx import reading, tracing
from tuner.onnx.reading import Network, Port

Array = np.ndarray[Any, Any]

_MOST_GRAPHS = 64
_REMEMBERED_SHAPES = 1024


def load(source: str | os.PathLike[str] | onnx.ModelProto, **options: Any) -> Model:
    """Reads an ONNX file, with any external weights beside it. It takes the options of `jit`.

    Raises `ModelError` for a damaged file, and for an operator or opset that is not supported.
    """
    if unknown := sorted(options.keys() & {"freeze", "backward"}):
        raise TypeError(f"there is no option {unknown[0]!r} for ONNX models")
    chosen = settings.parse(options)
    return Model(tracing.folded(reading.read(source)), chosen)


@dataclass(frozen=True, slots=True)
class _Graph:
    """It serves the calls of one `kind` whose extents it `accepts`."""

    kind: Hashable
    accepts: Callable[[Sequence[int]], bool]
    run: Callable[[list[torch.Tensor]], Sequence[torch.Tensor]]
    account: accounts.Closed


class Model:
    """Call it with an array for each of `inputs`, by position or by name.

    It compiles at the first call. That code serves other extents of symbolic dimensions too.
    """

    def __init__(self, network: Network, chosen: settings.Settings) -> None:
        self._network, self._settings = network, chosen
        self._decisive = tracing.deciding(network)
        self._graphs: list[_Graph] = []
        self._by_shapes: dict[Hashable, _Graph] = {}
        self._latest: _Graph | None = None
        self._compiling = threading.Lock()

    @property
    def inputs(self) -> tuple[Port, ...]:
        """Each has a `name`, a `dtype`, and a `shape` with names for symbolic dimensions."""
        return self._network.inputs

    @property
    def outputs(self) -> tuple[str, ...]:
        return self._network.outputs

    def __call__(self, /, *args: ArrayLike, **kwargs: ArrayLike) -> list[Array]:
        arrays = self._bound(args, kwargs)
        given = {name: reading.as_tensor(array) for name, array in arrays.items()}
        fixed = tuple(array.tobytes() for name, array in arrays.items() if name in self._decisive)
        key = fixed, tuple(array.shape for array in arrays.values())
        graph = self._latest = self._by_shapes.get(key) or self._found(given, key)
        with torch.no_grad():
            results = graph.run([one for name, one in given.items() if name not in self._decisive])
        return list(map(reading.as_array, results))

    def explain(self) -> str:
        """For the latest call: what runs in PyTorch, and each region with its recipes."""
        if self._latest is None:
            return (
                f"{self._network.name}: It has not been called yet, so nothing has been compiled."
            )
        return "\n".join(self._latest.account.lines())

    def _bound(self, args: Sequence[ArrayLike], kwargs: dict[str, ArrayLike]) -> dict[str, Array]:
        names = [port.name for port in self.inputs]
        if len(args) > len(names) or sorted(kwargs) != sorted(names[len(args) :]):
            got = ", ".join([f"{len(args)} by position"] * bool(args) + list(kwargs)) or "none"
            raise TypeError(f"{self._network.name} takes {', '.join(names)}, but got {got}")
        given = dict(zip(names, args, strict=False)) | kwargs
        return {port.name: _checked(port, given[port.name]) for port in self.inputs}

    def _found(self, given: dict[str, torch.Tensor], key: tuple[Hashable, Hashable]) -> _Graph:
        """Extents of 0 and 1 get graphs of their own, as they do in PyTorch."""
        free = {
            port.name: [
                k for k, n in enumerate(given[port.name].shape) if n > 1 and _varies(port, k)
            ]
            for port in self.inputs
            if port.name not in self._decisive
        }
        outlines = (
            tuple(None if k in free.get(name, ()) else n for k, n in enumerate(one.shape))
            for name, one in given.items()
        )
        kind = key[0], tuple(outlines)
        extents = [given[name].shape[k] for name, axes in free.items() for k in axes]
        with self._compiling:
            graph = next((g for g in self._graphs if g.kind == kind and g.accepts(extents)), None)
            if graph is None:
                graph = self._compiled(given, free, kind)
                self._graphs = [graph, *self._graphs][:_MOST_GRAPHS]
            if len(self._by_shapes) == _REMEMBERED_SHAPES or len(self._graphs) == _MOST_GRAPHS:
                self._by_shapes.clear()
            self._by_shapes[key] = graph
        return graph

    def _compiled(
        self, given: dict[str, torch.Tensor], free: dict[str, list[int]], kind: Hashable
    ) -> _Graph:
        fixed = {name: one if name in free else one.clone() for name, one in given.items()}
        traced = tracing.trace(self._network, fixed, free, self._decisive)
        _own_results(traced.module.graph)
        layouts.channels_last(traced.module.graph)
        module, account = assemble(traced.module, self._settings, self._network.name)
        accounts.record(account)
        return _Graph(kind, traced.guard(), module.forward, account)


def _varies(port: Port, axis: int) -> bool:
    return port.shape is None or not isinstance(port.shape[axis], int)


def _checked(port: Port, given: ArrayLike) -> Array:
    """Lists and numbers are converted, but an array never changes its type unasked."""
    array = np.asarray(given)
    if not hasattr(given, "dtype") and np.can_cast(array.dtype, port.dtype, "same_kind"):
        array = np.asarray(given, port.dtype)
    if array.dtype != port.dtype:
        raise TypeError(f"the input {port.name!r} must be {port.dtype}, not {array.dtype}")
    if port.shape is not None:
        pairs = zip(port.shape, array.shape, strict=False)
        if array.ndim != len(port.shape) or any(isinstance(n, int) and n != m for n, m in pairs):
            raise ValueError(
                f"the input {port.name!r} must have the shape {port.shape}, not {array.shape}"
            )
    return array


def _own_results(graph: torch.fx.Graph) -> None:
    """Each is packed, and shares no memory with an input, a weight or another result."""
    output = graph.output_node()
    add, seen = graphs.Editor(output), set()

    def owned(node: torch.fx.Node) -> torch.fx.Node:
        owner = graphs.owner(node)
        is_fresh = owner.op == "call_function" and owner not in seen
        seen.add(owner)
        if is_fresh and graphs.value(node).is_contiguous():
            return node
        return add(graphs.aten.clone.default, node, memory_format=torch.contiguous_format)

    output.args = torch.fx.map_arg(output.args, owned)
