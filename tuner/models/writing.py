"""Writes a group of operators as a NumPy function, which the compiler then takes like any other.

The text has only numbers and names of our own, and is the same for every repetition of a layer.
"""

from __future__ import annotations

import functools
import linecache
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from types import FunctionType
from typing import Any

import torch
from scipy import special
from torch.fx import Node

from tuner.models import definitions, graphs
from tuner.models.graphs import aten, value
from tuner.models.lowering import lowered, sort_of
from tuner.runtime.identity import digest

_END = 2**62
"""A slice that runs to the end says so with a huge number."""


@dataclass(frozen=True, slots=True)
class Written:
    """`nodes` are those that it computes, in order, with the views that they look through."""

    lines: tuple[str, ...]
    results: tuple[str, ...]
    inputs: tuple[Node, ...]
    nodes: tuple[Node, ...]

    @property
    def text(self) -> str:
        parameters = ", ".join(f"x{k}" for k in range(len(self.inputs)))
        body = "".join(f"    {line}\n" for line in (*self.lines, f"return {_Listed(self.results)}"))
        return f"def region({parameters}):\n{body}"

    def overwriting(self, given: int, result: int) -> Written:
        """With that result stored in that input."""
        results = tuple(f"x{given}" if k == result else x for k, x in enumerate(self.results))
        lines = (*self.lines, f"x{given}[...] = {self.results[result]}")
        return replace(self, lines=lines, results=results)


class _Listed(tuple[str, ...]):
    def __format__(self, specification: str) -> str:
        return f"({', '.join(self)}{',' * (len(self) == 1)})"


def write(members: Sequence[Node], outputs: Sequence[Node], inputs: Sequence[Node] = ()) -> Written:
    """Given `inputs`, it takes those and no others."""
    writer = _Writer(members, outputs, bool(inputs))
    for node in (*inputs, *members):
        writer.name(node)
    results = tuple(map(writer.name, outputs))
    return Written(tuple(writer.lines), results, tuple(writer.inputs), tuple(writer.nodes))


@functools.cache
def function_of(text: str) -> FunctionType:
    path = f"<region {digest(text)[:8]}>"
    linecache.cache[path] = len(text), None, text.splitlines(keepends=True), path
    scope = vars(definitions) | {"erf": special.erf, "erfc": special.erfc}
    exec(compile(text, path, "exec", dont_inherit=True), scope)
    function: FunctionType = scope["region"]
    return function


class _Writer:
    def __init__(self, members: Sequence[Node], outputs: Sequence[Node], is_whole: bool) -> None:
        self._is_whole = is_whole
        self._members, self._outputs = set(members), set(outputs)
        self._names: dict[Node, str] = {}
        self.inputs: list[Node] = []
        self.nodes: list[Node] = []
        self.lines: list[str] = []

    def name(self, node: Node) -> str:
        if node in self._names:
            return self._names[node]
        if node in self._members or self._looks_through(node):
            for given in node.all_input_nodes:
                self.name(given)
            text = self._finished(node, self._expression(node))
            self._names[node] = f"v{len(self.nodes)}"
            self.lines.append(f"{self._names[node]} = {text}")
            self.nodes.append(node)
        else:
            self._names[node] = f"x{len(self.inputs)}"
            self.inputs.append(node)
        return self._names[node]

    def _looks_through(self, node: Node) -> bool:
        """An input is reshaped beforehand, for the compiler to see one array under one name."""
        is_reshape = graphs.packet(node) in (aten.view, aten._unsafe_view)
        is_inside = self._is_whole or graphs.owner(node) in self._members
        return sort_of(node) == "view" and (is_inside or not is_reshape)

    def _expression(self, node: Node) -> str:
        if graphs.is_item(node):
            return f"{self.name(graphs.operand(node))}[{node.args[1]}]"
        found = lowered(node)
        assert found, node
        fields = dict(found.fields)
        if isinstance(fields.get("end"), int) and fields["end"] >= _END:
            fields["end"] = None
        operands = found.row.operands
        return found.text.format_map(
            {k: self._text(v, found.dtype if k in operands else None) for k, v in fields.items()}
        )

    def _finished(self, node: Node, text: str) -> str:
        """An array even at rank 0. One that may be stored has the strides that PyTorch gives it."""
        if not graphs.is_tensor(node):
            return text
        if not value(node).ndim:
            return f"np.asarray({text})"
        is_shared = value(node).ndim > 1 and node in self._members and len(node.users) > 1
        if node in self._outputs or is_shared:
            return f"laid_out({text}, {graphs.order(value(node))})"
        return text

    def _text(self, given: Any, dtype: torch.dtype | None) -> Any:
        if isinstance(given, list | tuple):
            return _Listed(self._text(part, dtype) for part in given)
        if isinstance(given, torch.dtype):
            return f"np.{graphs.DTYPES[given]}"
        if graphs.is_tensor(given):
            is_ready = dtype in (None, value(given).dtype)
            return self.name(given) + ("" if is_ready else f".astype({self._text(dtype, None)})")
        if isinstance(given, Node):
            text = self.name(given)
        elif isinstance(given, float) and not math.isfinite(given):
            text = repr(given).replace("inf", "np.inf").replace("nan", "np.nan")
        elif given == -(2**63) and isinstance(given, int):
            text = f"~{2**63 - 1}"  # Its magnitude has no literal of 64 bits.
        else:
            assert isinstance(given, int | float | slice | None), given
            text = repr(given)
        return text if dtype is None else f"{self._text(dtype, None)}({text})"
