"""Finds the row for a node of a graph, if compiled code can take the node."""

from __future__ import annotations

import string
from dataclasses import dataclass
from typing import Any

import torch
from torch._ops import OpOverload
from torch.fx import Node
from torch.utils._pytree import tree_leaves

from tuner.models import graphs
from tuner.models.graphs import aten, value
from tuner.models.table import ROWS, Given, Row, Sort

_COMPARISONS = (aten.eq, aten.ne, aten.lt, aten.le, aten.gt, aten.ge)
_LIBRARY = ("mm", "bmm", "addmm", "baddbmm", "addbmm", "mv", "addmv", "dot")
_NUMBERS = (bool, int, float, torch.SymInt, torch.SymFloat)


@dataclass(frozen=True, slots=True)
class Lowered:
    """A row's text for one node, what its fields stand for, and the type that it computes in."""

    row: Row
    text: str
    fields: dict[str, Any]
    dtype: torch.dtype


def is_library(node: Node) -> bool:
    """Whether it is a product, a convolution or an attention."""
    name = getattr(graphs.packet(node), "__name__", "")
    return name in _LIBRARY or "convolution" in name or "attention" in name


def sort_of(node: Node) -> Sort | None:
    found = lowered(graphs.operand(node) if graphs.is_item(node) else node)
    return found.row.sort if found else None


def lowered(node: Node) -> Lowered | None:
    target = node.target
    if not isinstance(target, OpOverload) or target._schema.is_mutable:
        return None
    row = ROWS.get(target) or ROWS.get(target.overloadpacket)
    results = graphs.tensors(value(node))
    if row is None or not results or not _takes(node, row):
        return None
    fields = _fields(node)
    given = Given(**value(fields), result=results[0])
    is_comparison = target.overloadpacket in _COMPARISONS
    dtype = _compared_as(given.self, given.other) if is_comparison else results[0].dtype
    kind = "f" if dtype.is_floating_point else "b" if dtype == torch.bool else "i"
    text = row.text if isinstance(row.text, str) else row.text(given)
    if text is None or kind not in row.kinds or dtype not in graphs.DTYPES:
        return None
    parts = string.Formatter().parse(text)
    used = {name.partition("[")[0] for _, name, _, _ in parts if name}
    if not all(_fits(getattr(given, name), dtype) for name in used.intersection(row.operands)):
        return None
    fields |= {"dtype": results[0].dtype, "axes": graphs.order(results[0])}
    return Lowered(row, text, {name: fields[name] for name in fields if name in used}, dtype)


def _takes(node: Node, row: Row) -> bool:
    given, results = value(node.all_input_nodes), graphs.tensors(value(node))
    every = [*graphs.tensors(given), *results]
    sizes = (one for one in given if isinstance(one, torch.SymInt))
    return (
        all(isinstance(one, (torch.Tensor, *_NUMBERS)) for one in given)
        and not any(isinstance(one, complex) for one in tree_leaves(node.args))
        and None not in map(graphs.hint, sizes)
        and all(map(graphs.is_plain, every))
        and len({one.device for one in every}) == 1
        # On a GPU, the arguments tell compiled code which one it is.
        and (every[0].device.type == "cpu" or len(every) > len(results))
        and (row.sort == "view" or all(map(graphs.is_dense, results)))
        and not node.kwargs.get("pin_memory")
    )


def _fields(node: Node) -> dict[str, Any]:
    """With axes that count from the front, and a value for what may be left out."""
    fields: dict[str, Any] = {"keepdim": False} | graphs.arguments(node)
    first = graphs.tensors(value(node.args)) or graphs.tensors(value(node))
    rank = first[0].ndim
    if graphs.packet(node) in (aten.unsqueeze, aten.cat):
        rank = value(node).ndim
    if isinstance(dim := fields.get("dim"), int):
        fields["dim"] = dim % max(rank, 1)
    chosen = fields.get("dims", [dim] if isinstance(dim, int) else dim or range(rank))
    fields["dims"] = tuple(k % max(rank, 1) for k in chosen)
    if "indices" in fields and isinstance(fields["indices"], list | tuple):
        fields["indices"] = [slice(None) if one is None else one for one in fields["indices"]]
    return fields


def _compared_as(left: Any, right: Any) -> torch.dtype:
    plain = {torch.SymInt: 0, torch.SymFloat: 0.0}
    return torch.result_type(plain.get(type(left), left), plain.get(type(right), right))


def _fits(number: object, dtype: torch.dtype) -> bool:
    """PyTorch wraps or refuses other numbers, by rules of each operator's own."""
    if not isinstance(number, _NUMBERS) or dtype == torch.float64:
        return True
    if isinstance(number, torch.SymInt | torch.SymFloat):
        return dtype.is_floating_point or (
            dtype == torch.int64 and isinstance(number, torch.SymInt)
        )
    if dtype.is_floating_point:
        return not torch.finfo(dtype).max < abs(number) < float("inf")
    least, most = (
        (0, 1) if dtype == torch.bool else (torch.iinfo(dtype).min, torch.iinfo(dtype).max)
    )
    return least <= number <= most and number == int(number)
