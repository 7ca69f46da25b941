"""A region writes its result over a product's or a convolution's, if nothing needs that any more.

It halves what the cache must hold from one library call to the next.
"""

from __future__ import annotations

from collections.abc import Container, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.fx import Node

from tuner.models import graphs
from tuner.models.definitions import Array, laid_out
from tuner.models.graphs import aten, value
from tuner.models.lowering import sort_of

_FRESH = (aten.mm, aten.addmm, aten.bmm, aten.baddbmm, aten.convolution)
"""They keep no reference to their results or their arguments."""


@dataclass(frozen=True, slots=True)
class Reuse:
    """The positions of the input and of the result, and the order of their axes in memory."""

    given: int
    result: int
    axes: tuple[int, ...]

    def lent(self, tensor: Tensor) -> Array:
        """An array to write to. A library's result may have other strides than it foretold."""
        array = tensor.numpy()
        is_as_foretold = array.transpose(self.axes).flags.c_contiguous
        return array if is_as_foretold else laid_out(array, self.axes)


def reuse_of(
    nodes: Sequence[Node], inputs: Sequence[Node], outputs: Sequence[Node], done: Container[Node]
) -> Reuse | None:
    """For a region that computes these nodes, after all that are `done`."""
    if not all(map(_cannot_fail, nodes)):
        return None
    owners = [graphs.owner(node) for node in inputs]
    for k, (given, owner) in enumerate(zip(inputs, owners, strict=True)):
        if graphs.packet(owner) not in _FRESH or owners.count(owner) > 1:
            continue
        others = (one for one in graphs.consumers(owner) if one not in nodes)
        is_dead = all(x in done and (sort_of(x) or graphs.packet(x) in _FRESH) for x in others)
        if is_dead and not any(one in nodes and sort_of(one) == "view" for one in given.users):
            for j, output in enumerate(outputs):
                if not graphs.is_alias(output) and _are_alike(value(given), value(output)):
                    return Reuse(k, j, graphs.order(value(output)))
    return None


def _cannot_fail(node: Node) -> bool:
    """After a failure the region runs again in PyTorch, which needs the inputs as they were."""
    results = graphs.tensors(value(node))
    is_total = all(one.is_floating_point() or one.dtype == torch.bool for one in results)
    return sort_of(node) == "view" or (sort_of(node) in ("map", "reduction") and is_total)


def _are_alike(given: Tensor, result: object) -> bool:
    return (
        isinstance(result, Tensor)
        and given.is_cpu
        and given.dtype == result.dtype
        and graphs.same_sizes(given.shape, result.shape)
        and graphs.is_dense(given)
        and graphs.order(given) == graphs.order(result)
    )
