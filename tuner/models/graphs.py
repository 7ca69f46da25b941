"""Reading and editing graphs of ATen operators, whose nodes carry fake tensors."""

from __future__ import annotations

import contextlib
import math
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch._guards import detect_fake_mode
from torch._ops import OpOverload
from torch.fx import Graph, GraphModule, Node, map_arg
from torch.utils._pytree import tree_leaves

aten = torch.ops.aten

DTYPES: dict[torch.dtype, str] = {
    getattr(torch, name): name
    for name in ("bool", "uint8", "int8", "int16", "int32", "int64", "float32", "float64")
}
"""Those that compiled code takes."""

ALLOCATIONS = (
    *(aten.empty, aten.empty_strided, aten.empty_permuted, aten.empty_like),
    *(aten.new_empty, aten.new_empty_strided),
)

_PROVENANCE = (
    "original_aten",
    "seq_nr",
    "from_node",
    "stack_trace",
    "partitioner_tag",
    "recompute",
)


def value(argument: Any) -> Any:
    """With the fake value of each node in its place."""
    return map_arg(argument, lambda node: node.meta.get("val"))


def tensors(values: Any) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, torch.Tensor)]


def is_tensor(argument: object) -> bool:
    return isinstance(argument, Node) and isinstance(value(argument), torch.Tensor)


def hint(extent: int | torch.SymInt) -> int | None:
    """Its value in the call that is being compiled. None if that depends on the data."""
    return extent.node.hint if isinstance(extent, torch.SymInt) else extent


def hints(sizes: Iterable[int | torch.SymInt]) -> list[int]:
    return [1 if (known := hint(size)) is None else known for size in sizes]


def elements(node: Node) -> int:
    return max((math.prod(hints(tensor.shape)) for tensor in tensors(value(node))), default=0)


def size(node: Node) -> int:
    """In bytes."""
    return sum(math.prod(hints(one.shape)) * one.itemsize for one in tensors(value(node)))


def same_sizes(first: Sequence[Any], second: Sequence[Any]) -> bool:
    """In every call, and without a guard."""
    return list(map(str, first)) == list(map(str, second))


def order(tensor: torch.Tensor) -> tuple[int, ...]:
    """Its axes from the largest stride to the smallest. Those of extent 1 keep their place."""
    sizes, strides = hints(tensor.shape), hints(tensor.stride())
    ranked = iter(sorted((k for k, n in enumerate(sizes) if n != 1), key=lambda k: -strides[k]))
    return tuple(k if n == 1 else next(ranked) for k, n in enumerate(sizes))


def inverse(axes: Sequence[int]) -> tuple[int, ...]:
    return tuple(sorted(range(len(axes)), key=axes.__getitem__))


def is_dense(tensor: torch.Tensor) -> bool:
    sizes, strides, step = hints(tensor.shape), hints(tensor.stride()), 1
    for axis in reversed(order(tensor)):
        if sizes[axis] > 1 and strides[axis] != step and 0 not in sizes:
            return False
        step *= sizes[axis]
    return True


def is_plain(tensor: torch.Tensor) -> bool:
    """Whether compiled code can take it."""
    return (
        tensor.dtype in DTYPES
        and tensor.layout == torch.strided
        and tensor.device.type in ("cpu", "cuda")
        and not (tensor.is_neg() or tensor.is_nested)
        and None not in map(hint, tensor.shape)
    )


def arguments(node: Node) -> dict[str, Any]:
    """By their names in the operator's schema, with the defaults."""
    assert isinstance(node.target, OpOverload)
    formal = node.target._schema.arguments
    given = dict(zip((one.name for one in formal), node.args, strict=False)) | dict(node.kwargs)
    return {one.name: given.get(one.name, one.default_value) for one in formal}


def operand(node: Node, position: int = 0) -> Node:
    found = node.args[position]
    assert isinstance(found, Node)
    return found


def packet(node: object) -> Any:
    """A node's operator, whatever the overload."""
    return getattr(getattr(node, "target", None), "overloadpacket", None)


def is_item(node: Node) -> bool:
    return node.target is operator.getitem


def is_alias(node: Node) -> bool:
    """Whether it shares the memory of its first argument."""
    if is_item(node):
        return is_alias(operand(node))
    return getattr(node.target, "is_view", False) or packet(node) is aten._unsafe_view


def owner(node: Node) -> Node:
    """The node whose memory it views, or else itself."""
    while is_alias(node):
        node = operand(node)
    return node


def consumers(node: Node) -> list[Node]:
    """Its users, and in place of a view, that one's."""
    return [last for user in node.users for last in (consumers(user) if is_alias(user) else [user])]


def is_effectful(node: Node) -> bool:
    """Whether it draws, writes or communicates, or may do so for all that we know."""
    target = node.target
    if not isinstance(target, OpOverload):
        return node.op == "call_function" and bool(tensors(value(node.args))) and not is_item(node)
    is_random = torch.Tag.nondeterministic_seeded in target.tags
    return is_random or target.namespace not in ("aten", "prims") or node.is_impure()


@contextlib.contextmanager
def faking(values: Any) -> Iterator[None]:
    mode = detect_fake_mode(tensors(values))
    with mode or contextlib.nullcontext(), enable_python_dispatcher(), torch.no_grad():
        yield


def evaluated(target: Callable[..., Any], args: Any, kwargs: Any, beside: Any = ()) -> Any:
    args, kwargs = value((args, kwargs))
    with faking((args, kwargs, beside)):
        return target(*args, **kwargs)


class Editor:
    """Adds operators just before one node, as parts of its operator of the user's, or `like`'s."""

    def __init__(self, place: Node, like: Node | None = None) -> None:
        self._place, self._like = place, like or place

    def __call__(self, target: Callable[..., Any], *args: Any, **kwargs: Any) -> Node:
        node = self._like
        result = evaluated(target, args, kwargs, value(node))
        with node.graph.inserting_before(self._place):
            new = node.graph.call_function(target, args, kwargs)
        new.meta = {key: node.meta[key] for key in _PROVENANCE if key in node.meta}
        new.meta["val"] = result
        return new

    def sizes(self, node: Node) -> list[Any]:
        shape = enumerate(value(node).shape)
        return [n if isinstance(n, int) else self(aten.sym_size.int, node, k) for k, n in shape]

    def laid_out(self, node: Node, axes: Sequence[int]) -> Node:
        """The same elements, packed with their axes in this order."""
        if is_dense(value(node)) and _moving(node, order(value(node))) == _moving(node, axes):
            return node
        turned = self(aten.permute.default, node, list(axes))
        packed = self(aten.clone.default, turned, memory_format=torch.contiguous_format)
        return self(aten.permute.default, packed, list(inverse(axes)))


def _moving(node: Node, axes: Sequence[int]) -> list[int]:
    return [k for k in axes if hint(value(node).shape[k]) != 1]


def cut_out(nodes: Sequence[Node], inputs: Sequence[Node], outputs: Sequence[Node]) -> GraphModule:
    """A module of these nodes, which are in order, from the inputs to a tuple of the outputs."""
    graph, copies = Graph(), dict[Node, Node]()
    for k, node in enumerate(inputs):
        copies[node] = graph.placeholder(f"x{k}")
        copies[node].meta = dict(node.meta)
    for node in nodes:
        copies[node] = graph.node_copy(node, copies.__getitem__)
    graph.output(tuple(copies[node] for node in outputs))
    return GraphModule(outputs[0].graph.owning_module or torch.nn.Module(), graph)


def borders(nodes: Sequence[Node]) -> tuple[list[Node], list[Node]]:
    """What these nodes take from others, and those of them that others use."""
    inside = set(nodes)
    taken = (given for node in nodes for given in node.all_input_nodes if given not in inside)
    return list(dict.fromkeys(taken)), [n for n in nodes if not inside.issuperset(n.users)]


def drop_unused(graph: Graph) -> None:
    """Draws stay, since later ones depend on them."""
    for node in reversed(graph.nodes):
        is_unused = node.op in ("call_function", "get_attr") and not node.users
        if is_unused and not is_effectful(node) and not node.is_impure():
            graph.erase_node(node)
