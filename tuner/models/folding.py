"""Constant folding: what depends only on constants and frozen weights is worked out once."""

from __future__ import annotations

import ctypes
from collections.abc import Collection, Sequence
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node

from tuner.models import graphs
from tuner.models.graphs import aten, value

_FREE = (aten.full, aten.scalar_tensor)
"""Fused, these cost less than reading their results would."""
_SAMPLED_BYTES = 256
_GROWTH = 1 << 20
"""Elements by which a folded value may exceed its operands."""


def constants(graph: Graph, frozen: Collection[Node]) -> set[Node]:
    known = {*frozen, *(node for node in graph.nodes if node.op == "get_attr")}
    for node in graph.nodes:
        given = node.all_input_nodes
        if node.op != "call_function" or graphs.is_effectful(node) or not known.issuperset(given):
            continue
        results = graphs.tensors(value(node))
        is_fixed = results and all(type(n) is int for one in results for n in one.shape)
        is_small = graphs.elements(node) <= sum(map(graphs.elements, given)) + _GROWTH
        if is_fixed and is_small and graphs.packet(node) not in graphs.ALLOCATIONS:
            known.add(node)
    return {node for node in known if graphs.tensors(value(node))}


def foldable(graph: Graph, frozen: Collection[Node]) -> list[Node]:
    """In order. A result that the caller gets is new in each call, since it may be changed."""
    known = constants(graph, frozen)
    returned = {graphs.owner(node) for node in graph.output_node().all_input_nodes}
    chosen: dict[Node, None] = {}
    for node in graph.nodes:
        is_private = node.op == "call_function" and graphs.owner(node) not in returned
        if (
            node in known
            and is_private
            and all(one in chosen or one.op != "call_function" for one in node.all_input_nodes)
        ):
            chosen[node] = None
    for node in reversed(list(chosen)):
        is_free = graphs.packet(graphs.owner(node)) in _FREE
        is_whole = graphs.is_tensor(node) or all(user in chosen for user in node.users)
        if not is_whole or (is_free and not any(user in chosen for user in node.users)):
            del chosen[node]
    return list(chosen)


def _state(weight: torch.Tensor) -> object:
    """Fused optimisers, `.data` and inference mode write without a new version. Mostly it shows."""
    address, is_readable = weight.data_ptr(), weight.is_cpu and weight.is_contiguous()
    start = is_readable and ctypes.string_at(address, min(weight.nbytes, _SAMPLED_BYTES))
    return address, weight.is_inference() or weight._version, start


class Folded:
    """Works its results out again when an input is another tensor, or has been written to."""

    def __init__(self, work: GraphModule) -> None:
        self._work = work
        self._latest: tuple[object, Sequence[Any], Sequence[Any]] = None, (), ()

    def __call__(self, *given: torch.Tensor) -> Sequence[Any]:
        state = list(map(_state, given))
        latest = self._latest
        if state != latest[0]:
            # Holding the inputs' memory keeps its addresses from other tensors.
            with torch.inference_mode(False), torch.no_grad():
                latest = self._latest = state, [one.detach() for one in given], self._work(*given)
        return latest[2]
