"""Keeps images channels-last from one convolution to the next, which is how libraries want them.

What the caller or an unknown operator sees keeps the strides that it had.
"""

from __future__ import annotations

import torch
from torch.fx import Graph, Node

from tuner.models import graphs
from tuner.models.graphs import Editor, aten, operand, packet, value
from tuner.models.lowering import sort_of

_LAST = (0, 2, 3, 1)
_IMAGES: dict[object, tuple[int, ...]] = {
    aten.convolution.default: (0,),
    aten.convolution_backward.default: (0, 1),
}
"""The arguments that are images."""
_ANY_LAYOUT = (
    *(aten.mm, aten.addmm, aten.bmm, aten.sym_size, aten.sym_numel),
    *(aten.max_pool2d_with_indices, aten.max_pool2d_with_indices_backward),
    *(aten.avg_pool2d, aten.avg_pool2d_backward),
    *(aten._adaptive_avg_pool2d, aten._adaptive_avg_pool2d_backward),
)


def channels_last(graph: Graph) -> None:
    if not _pays(graph):
        return
    pinned = _pinned(graph)
    changed: set[Node] = set()
    packed: dict[Node, Node] = {}
    for node in list(graph.nodes):
        if node.op != "call_function":
            continue
        add, before = Editor(node), value(node)
        for k in _IMAGES.get(node.target, ()):
            if value(image := operand(node, k)).ndim == 4:
                packed[image] = packed.get(image) or add.laid_out(image, _LAST)
                node.update_arg(k, packed[image])
                changed.add(packed[image])
        if changed.isdisjoint(node.all_input_nodes) or not graphs.tensors(before):
            continue
        _work_out(node, add)
        changed.add(node)
        if node in pinned and isinstance(before, torch.Tensor):
            users = list(node.users)
            restored = Editor(node.next, node).laid_out(node, graphs.order(before))
            for user in users:
                user.replace_input_with(node, restored)


def _pays(graph: Graph) -> bool:
    """Changing the layout takes two passes, which one convolution does not repay."""
    weights = [
        value(node.args[1]) for node in graph.nodes if node.target is aten.convolution.default
    ]
    dense = [one for one in weights if one.ndim == 4 and graphs.hint(one.shape[1]) != 1]
    sizes = (n for node in graph.nodes for one in graphs.tensors(value(node)) for n in one.shape)
    return (
        len(dense) > 1 and all(one.is_cpu for one in dense) and None not in map(graphs.hint, sizes)
    )


def _pinned(graph: Graph) -> set[Node]:
    """The owners of the memory whose layout someone may rely on."""

    def is_indifferent(node: Node) -> bool:
        is_known = node.target in _IMAGES or packet(node) in _ANY_LAYOUT
        return is_known or graphs.is_item(node) or sort_of(node) is not None

    picky = (node for node in graph.nodes if not is_indifferent(node))
    return {graphs.owner(given) for node in picky for given in node.all_input_nodes}


def _work_out(node: Node, add: Editor) -> None:
    """Its strides, from those of its arguments. A reshape that is no longer a view gets a copy."""
    assert callable(node.target)
    if packet(node) in (aten.view, aten._unsafe_view):
        given = operand(node)
        with graphs.faking(value(given)):
            reshaped = value(given).reshape(value(node).shape)
        if reshaped.untyped_storage() is not value(given).untyped_storage():
            node.update_arg(0, add.laid_out(given, range(value(given).ndim)))
    node.meta["val"] = graphs.evaluated(node.target, node.args, node.kwargs)
    node.meta.pop("tensor_meta", None)
