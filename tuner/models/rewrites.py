"""Rewrites of a graph that save passes over memory. Each gives a node's replacement, or None."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import Graph, Node
from torch.utils._sympy.interp import sympy_interp
from torch.utils._sympy.reference import PythonReferenceAnalysis

from tuner.models import folding, graphs
from tuner.models.graphs import Editor, aten, operand, packet, value
from tuner.models.lowering import sort_of

_RESHAPES = (aten.view.default, aten._unsafe_view.default)
_PRODUCTS = (aten.mm.default, aten.bmm.default)
_ARITHMETIC = (aten.add, aten.sub, aten.mul, aten.div)


@dataclass(frozen=True, slots=True)
class _Context:
    constants: set[Node]
    may_round: bool
    """Whether factors may be applied in another order."""


_Rewrite = Callable[[Node, Editor, _Context], Node | None]


def rewrite(graph: Graph, frozen: Collection[Node], mode: str) -> None:
    graphs.drop_unused(graph)
    _merge_equals(graph)
    context = _Context(folding.constants(graph, frozen), mode != "exact")
    for rules in _PASSES:
        for node in list(graph.nodes):
            if node.op != "call_function" or not node.users:
                continue
            for rule in rules:
                if (new := rule(node, Editor(node), context)) is not None:
                    node.replace_all_uses_with(new)
                    _erase(node)
                    break
        graphs.drop_unused(graph)
    _sizes_from_inputs(graph)
    graphs.drop_unused(graph)


def _merge_equals(graph: Graph) -> None:
    seen: dict[str, Node] = {}
    for node in list(graph.nodes):
        if sort_of(node) and not _is_returned(node):
            first = seen.setdefault(repr((node.target, node.args, node.kwargs)), node)
            if first is not node:
                node.replace_all_uses_with(first)
                graph.erase_node(node)


def _erase(node: Node) -> None:
    """With what only it used, so that counts of users stay true."""
    given = node.all_input_nodes
    node.graph.erase_node(node)
    for one in given:
        if one.op == "call_function" and not one.users and not graphs.is_effectful(one):
            _erase(one) if not one._erased else None


def _is_fused(node: Node) -> bool:
    return sort_of(node) in ("map", "reduction", "other")


def _is_returned(node: Node) -> bool:
    return any(user.op == "output" for user in graphs.consumers(node))


def _is_addressed(node: Node) -> bool:
    """Whether something reaches into its memory by strides and an offset."""
    return any(
        "as_strided" in str(user.target) or (graphs.is_alias(user) and _is_addressed(user))
        for user in node.users
    )


def _sole_views(node: Node) -> tuple[Node, list[Node]]:
    """What a node is a view of, and the views from there, as far as each has one user."""
    views: list[Node] = []
    while sort_of(node) == "view" and len(node.users) == 1:
        views.insert(0, node)
        node = operand(node)
    return node, views


def _viewed(add: Editor, node: Node, views: list[Node]) -> Node:
    for view in views:
        assert callable(view.target)
        node = add(view.target, node, *view.args[1:], **view.kwargs)
    return node


def _same_layout(first: torch.Tensor, second: torch.Tensor) -> bool:
    return (
        first.dtype == second.dtype
        and graphs.same_sizes(first.shape, second.shape)
        and graphs.same_sizes(first.stride(), second.stride())
    )


# Views and copies


def _idle_view(node: Node, add: Editor, context: _Context) -> Node | None:
    if packet(node) not in (aten.view, aten._unsafe_view, aten.expand, aten.alias, aten.detach):
        return None
    if any(user.op == "output" for user in node.users) or sort_of(node) != "view":
        return None
    given = operand(node)
    while node.target in _RESHAPES and given.target in _RESHAPES:
        given = operand(given)
    if _same_layout(value(given), value(node)):
        return given
    return None if given is operand(node) else add(aten.view.default, given, node.args[1])


def _idle_copy(node: Node, add: Editor, context: _Context) -> Node | None:
    """Nothing in a graph is written to, so a copy matters only if it is returned or reordered."""
    if packet(node) not in (aten.clone, aten._to_copy) or sort_of(node) is None:
        return None
    is_seen = _is_addressed(node) or _is_returned(node)
    is_safe = not any(map(graphs.is_effectful, graphs.consumers(node)))
    return (
        operand(node)
        if _same_layout(value(operand(node)), value(node)) and is_safe and not is_seen
        else None
    )


def _sum_before_reshape(node: Node, add: Editor, context: _Context) -> Node | None:
    """`x.view(-1, n).sum(0)` sums over the leading axes of `x`, in the loops that compute `x`."""
    if node.target is not aten.sum.dim_IntList or operand(node).target not in _RESHAPES:
        return None
    flat, whole = value(operand(node)), operand(operand(node))
    leading = list(range(value(whole).ndim - 1))
    if flat.ndim != 2 or node.args[1] != [0] or node.kwargs or not leading:
        return None
    if not graphs.same_sizes(flat.shape[1:], value(whole).shape[-1:]):
        return None
    summed = add(aten.sum.dim_IntList, whole, leading)
    return add(aten.unsqueeze.default, summed, 0) if value(node).ndim == 2 else summed


def _gather_before_arithmetic(node: Node, add: Editor, context: _Context) -> Node | None:
    """Only the elements that are gathered are worked out."""
    if node.target is not aten.gather.default or not sort_of(node):
        return None
    whole, axis, index = operand(node), node.args[1], operand(node, 2)
    if packet(whole) not in _ARITHMETIC or len(whole.users) > 1 or sort_of(whole) != "map":
        return None
    assert isinstance(axis, int) and callable(whole.target)
    shape = list(value(whole).shape)
    flat = [1 if k == axis % len(shape) else n for k, n in enumerate(shape)]
    if not graphs.is_tensor(whole.args[1]) or not graphs.same_sizes(value(index).shape, flat):
        return None
    first, second = operand(whole), operand(whole, 1)
    if not graphs.same_sizes([*value(first).shape, *value(second).shape], shape + flat):
        return None
    return add(whole.target, add(aten.gather.default, first, axis, index), second, **whole.kwargs)


# Products


def _transposed_operand(node: Node, add: Editor, context: _Context) -> Node | None:
    """A library reads a transposed matrix where it lies."""
    if packet(node) is not aten.clone or not sort_of(node) or value(node).ndim not in (2, 3):
        return None
    given = operand(node)
    if not all(user.target in (*_PRODUCTS, aten.addmm.default) for user in node.users):
        return None
    return (
        given
        if graphs.is_dense(value(given)) and 1 in graphs.hints(value(given).stride()[-2:])
        else None
    )


def _transposed_result(node: Node, add: Editor, context: _Context) -> Node | None:
    """`(a @ b).T.contiguous()` is `b.T @ a.T`."""
    if packet(node) is not aten.clone or not sort_of(node):
        return None
    product, views = _sole_views(operand(node))
    if product.target not in _PRODUCTS or len(product.users) > 1:
        return None
    if any(packet(view) not in (aten.t, aten.transpose, aten.permute) for view in views):
        return None
    rank = value(product).ndim
    turned = (*range(rank - 2), rank - 1, rank - 2)
    if graphs.order(value(operand(node))) != turned or graphs.order(value(node)) != tuple(
        range(rank)
    ):
        return None
    if 1 in graphs.hints(value(node).shape):
        return None
    assert callable(product.target)
    swapped = (add(aten.transpose.int, operand(product, k), -1, -2) for k in (1, 0))
    return add(product.target, *swapped)


def _factor(node: Node) -> float | None:
    """The constant by which a node scales its argument, if that can neither overflow nor vanish."""
    if packet(node) not in (aten.mul, aten.div) or node.kwargs or sort_of(node) != "map":
        return None
    number = node.args[1]
    if not isinstance(number, int | float) or not 2**-10 <= abs(number) <= 2**10:
        return None
    is_same = value(node).is_floating_point() and _same_layout(value(node), value(operand(node)))
    return None if not is_same else number if packet(node) is aten.mul else 1 / number


def _scaled_product(add: Editor, left: Node, right: Node, factor: float) -> Node:
    like = value(left)
    unused = add(aten.empty.memory_format, [], dtype=like.dtype, device=like.device)
    target = aten.addmm.default if like.ndim == 2 else aten.baddbmm.default
    return add(target, unused, left, right, beta=0, alpha=factor)


def _scale_in_product(node: Node, add: Editor, context: _Context) -> Node | None:
    """A factor before or after a product, which would otherwise take a pass of its own."""
    if not context.may_round:
        return None
    if (after := _factor(node)) is not None and not any(map(_is_fused, graphs.consumers(node))):
        product, views = _sole_views(operand(node))
        if product.target in _PRODUCTS and len(product.users) == 1:
            scaled = _scaled_product(add, operand(product), operand(product, 1), after)
            return _viewed(add, scaled, views)
    if node.target not in _PRODUCTS:
        return None
    sides, total = [operand(node), operand(node, 1)], 1.0
    for k, side in enumerate(sides):
        scaled, views = _sole_views(side)
        before = _factor(scaled) if len(scaled.users) == 1 else None
        if before is not None and not _is_fused(graphs.owner(operand(scaled))):
            sides[k], total = _viewed(add, operand(scaled), views), total * before
    return None if sides == list(node.args) else _scaled_product(add, sides[0], sides[1], total)


def _bias_as_epilogue(node: Node, add: Editor, context: _Context) -> Node | None:
    """`addmm` first copies the bias into its result. A region that follows adds it for nothing."""
    if node.target is not aten.addmm.default or node.kwargs or sort_of(node) is None:
        return None
    bias = operand(node)
    if value(bias).ndim != 1 or not all(map(_is_fused, graphs.consumers(node))):
        return None
    product = add(aten.mm.default, *node.args[1:])
    for view in list(node.users):
        if view.target in _RESHAPES and graphs.same_sizes(
            value(view).shape[-1:], value(node).shape[1:]
        ):
            there = Editor(view, node)
            summed = there(aten.add.Tensor, there(aten.view.default, product, view.args[1]), bias)
            view.replace_all_uses_with(summed)
            view.graph.erase_node(view)
    return add(aten.add.Tensor, product, bias)


def _into_weights(node: Node, add: Editor, context: _Context) -> Node | None:
    """Constant arithmetic on each channel, such as a batch norm's, goes into constant weights."""
    if packet(node) not in (aten.add, aten.sub, aten.mul) or node.kwargs or len(node.args) != 2:
        return None
    layer, term = node.args
    if not context.may_round or not isinstance(layer, Node) or term not in context.constants:
        return None
    is_convolution = layer.target is aten.convolution.default and not layer.args[6]
    if not (is_convolution or layer.target is aten.addmm.default) or layer.kwargs:
        return None
    places = (1, 2) if is_convolution else (2, 0)
    weight, bias = (layer.args[k] for k in places)
    if len(layer.users) > 1 or not context.constants.issuperset({weight, bias} - {None}):
        return None
    assert isinstance(term, Node) and isinstance(weight, Node) and callable(node.target)
    result, shape = value(node), value(term).shape
    channels, every = result.shape[1], [1] * (result.ndim - len(shape)) + list(shape)
    is_alike = _same_layout(result, value(layer)) and value(term).dtype == result.dtype
    if not is_alike or result.dtype not in graphs.DTYPES or math.prod(shape) != every[1]:
        return None

    def constant(target: Any, *args: Any, **kwargs: Any) -> Node:
        context.constants.add(made := add(target, *args, **kwargs))
        return made

    each = constant(aten.expand.default, constant(aten.view.default, term, [-1]), [channels])
    if packet(node) is aten.mul:
        along = [-1] + [1] * (result.ndim - 1) if is_convolution else [1, -1]
        weight = constant(node.target, weight, constant(aten.view.default, each, along))
    bias = constant(node.target, bias or constant(aten.zeros_like.default, each), each)
    args = list(layer.args)
    args[places[0]], args[places[1]] = weight, bias
    assert callable(layer.target)
    return add(layer.target, *args)


_PASSES: tuple[tuple[_Rewrite, ...], ...] = (
    (_idle_copy, _idle_view, _sum_before_reshape),
    (_into_weights, _transposed_operand, _transposed_result, _gather_before_arithmetic),
    (_gather_before_arithmetic, _scale_in_product),
    (_bias_as_epilogue,),
)


def _sizes_from_inputs(graph: Graph) -> None:
    """A size that is read from an intermediate would make that an array of its own."""
    asked = [node for node in graph.nodes if packet(node) in (aten.sym_size, aten.sym_numel)]
    asked = [node for node in asked if operand(node).op != "placeholder"]
    inputs = graph.find_nodes(op="placeholder")
    if not asked or not inputs:
        return
    known: dict[Any, Node] = {}
    tracer = torch.fx.proxy.GraphAppendingTracer(graph)
    start = next(node for node in graph.nodes if node.op != "placeholder")
    for node in inputs:
        given = value(node)
        sizes = Editor(start).sizes(node) if isinstance(given, torch.Tensor) else [node]
        for size in sizes:
            if isinstance(size, Node) and isinstance(value(size), torch.SymInt):
                known.setdefault(value(size).node.expr, size)
    for node in asked:
        size = value(node)
        if not isinstance(size, torch.SymInt) or not size.node.expr.free_symbols:
            continue
        if size.node.expr in known:
            node.replace_all_uses_with(known[size.node.expr])
        elif size.node.expr.free_symbols <= known.keys():
            with graph.inserting_before(node):
                proxies = {s: torch.fx.Proxy(known[s], tracer) for s in size.node.expr.free_symbols}
                made = sympy_interp(PythonReferenceAnalysis, proxies, size.node.expr).node
            made.meta["val"] = size
            node.replace_all_uses_with(made)
