"""Along which axes each operator can be split.

Most are told by labels, as in `einsum`: the axes of one label are split together. An input without
that label is shared, and an output without it is a partial sum. An operator with no rule is whole.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from tuner.shard.graph import Op, Shape
from tuner.shard.layouts import Layout, Split, divides

Labels = tuple[Hashable, ...]
"""One for each axis of a tensor. None is for one that cannot be split."""
Strategy = tuple[Layout, ...]
"""For each input, and then each output."""

_ELEMENTWISE = frozenset(
    """
    contiguous clone to detach dropout expand gelu silu mish softplus hardtanh hardswish hardsigmoid
    elu selu relu6 leaky_relu masked_fill where square rsub log_sigmoid copy __and__ __or__
    """.split()  # noqa: SIM905
)
_ALONG = (
    "softmax",
    "log_softmax",
    "_softmax",
    "_log_softmax",
    "slice",
    "narrow",
    "cumsum",
    "cat",
    "split",
    "split_with_sizes",
    "chunk",
    "topk",
    "sort",
    "glu",
    "gather",
    "scatter",
)
_REDUCTIONS = (
    "sum",
    "mean",
    "amax",
    "amin",
    "var",
    "std",
    "logsumexp",
    "linalg_vector_norm",
    "argmax",
)
_BY_PLANE = ("max_pool", "avg_pool", "adaptive_avg_pool", "adaptive_max_pool", "upsample_")
_CONVOLUTIONS = ("conv1d", "conv2d", "conv3d")
PRODUCTS = ("linear", "addmm", "mm", "bmm", "matmul", "einsum", "embedding", *_CONVOLUTIONS)
SUMS = (*PRODUCTS, "sum")
"""Those whose result may be partial."""


@dataclass(frozen=True, slots=True)
class Signature:
    """A `bias` is the position of an input that is added to a sum, and so must count only once."""

    labels: tuple[Labels, ...]
    summed: frozenset[Hashable] = frozenset()
    bias: int | None = None


def _broadcast(shape: Shape, onto: Shape, labels: Sequence[Hashable]) -> Labels:
    start = len(onto) - len(shape)
    return tuple(
        label if n == m else None
        for n, m, label in zip(shape, onto[start:], labels[start:], strict=True)
    )


def _argument(op: Op, name: str) -> Any:
    default = next((x.default_value for x in op.target._schema.arguments if x.name == name), None)
    return op.arguments.get(name, default)


def signature(op: Op, shapes: Sequence[Shape]) -> Signature | None:
    """`shapes` are those of its inputs and then of its outputs."""
    if op.target is None or not op.inputs:
        return None
    name, first, result = op.name, shapes[0], shapes[len(op.inputs)]
    axes = range(len(result))
    if name in _ELEMENTWISE or torch.Tag.pointwise in op.target.tags:
        return Signature(tuple(_broadcast(shape, result, axes) for shape in shapes))
    if name == "permute":
        return Signature((tuple(axes), tuple(op.arguments["dims"])))
    if name in _ALONG and all(len(shape) == len(result) > 0 for shape in shapes):
        fixed = _argument(op, "dim") % len(result)
        own = tuple(k if k != fixed and len({s[k] for s in shapes}) == 1 else None for k in axes)
        return Signature((own,) * len(shapes))
    if name in ("select", "unbind", "stack") or (name in _REDUCTIONS and first):
        return _with_fewer_axes(op, shapes)
    if name in ("layer_norm", "rms_norm"):
        kept = len(result) - len(op.arguments["normalized_shape"])
        return _leading(op, shapes, kept)
    if name in ("group_norm", "cross_entropy_loss") or (
        name == "batch_norm" and not op.arguments["training"]
    ):
        return _rows(op, shapes)
    if name.startswith(_BY_PLANE) or name in ("pad", "constant_pad_nd"):
        spatial = (
            len(op.arguments["pad"]) // 2
            if "pad" in op.arguments
            else next((int(c) for c in name if c.isdigit()), len(result))
        )
        return _leading(op, shapes, len(result) - spatial)
    if (
        name == "scaled_dot_product_attention"
        and len(result) == 4
        and len({s[0] for s in shapes[:3]}) == 1
    ):
        own = (0, 1, None, None)
        return Signature(
            tuple(
                own if k != 3 or k == len(op.inputs) else _broadcast(s, result[:2] + s[-2:], own)
                for k, s in enumerate(shapes)
            )
        )
    return _PRODUCTS[name](op, shapes) if name in PRODUCTS else None


def _leading(op: Op, shapes: Sequence[Shape], count: int) -> Signature:
    """Only so many first axes, of the first input and the outputs."""
    own = tuple(k if k < count else None for k in range(len(shapes[0])))
    return Signature(
        tuple((None,) * len(s) if 0 < k < len(op.inputs) else own for k, s in enumerate(shapes))
    )


def _rows(op: Op, shapes: Sequence[Shape]) -> Signature | None:
    if op.name != "cross_entropy_loss":
        return _leading(op, shapes, 1)
    if len(shapes) != 3 or not shapes[2]:
        return None
    return Signature(tuple((0, *[None] * (len(shape) - 1)) for shape in shapes))


def _with_fewer_axes(op: Op, shapes: Sequence[Shape]) -> Signature | None:
    is_stack = op.name == "stack"
    rank, dims = len(shapes[-1 if is_stack else 0]), _argument(op, "dim")
    gone = {k % rank for k in ([dims] if isinstance(dims, int) else dims or range(rank))}
    sums = op.name == "sum"
    full = tuple(k if k not in gone or sums else None for k in range(rank))
    keeps = len(shapes[0 if is_stack else -1]) == rank
    rest = tuple(None if k in gone else k for k in range(rank) if keeps or k not in gone)
    labels = tuple(full if (k >= len(op.inputs)) == is_stack else rest for k in range(len(shapes)))
    return Signature(labels, frozenset(gone if sums else ()))


# Products. "in" is the label that is summed, and "out" the one that the weight brings.


def _linear(op: Op, shapes: Sequence[Shape]) -> Signature | None:
    if len(shapes[1]) != 2:
        return None
    rows = tuple(range(len(shapes[0]) - 1))
    bias = [_broadcast(shape, shapes[-1], (*rows, "out")) for shape in shapes[2:-1]]
    return Signature(((*rows, "in"), ("out", "in"), *bias, (*rows, "out")), frozenset({"in"}), 2)


def _addmm(op: Op, shapes: Sequence[Shape]) -> Signature:
    bias = _broadcast(shapes[0], shapes[-1], (0, "out"))
    return Signature((bias, (0, "in"), ("in", "out"), (0, "out")), frozenset({"in"}), 0)


def _matmul(op: Op, shapes: Sequence[Shape]) -> Signature | None:
    if min(map(len, shapes)) < 2:
        return None
    stack, row = range(len(shapes[2]) - 2), len(shapes[2]) - 2
    left, right = (_broadcast(shape[:-2], shapes[2][:-2], stack) for shape in shapes[:2])
    return Signature(
        ((*left, row, "in"), (*right, "in", "out"), (*stack, row, "out")), frozenset({"in"})
    )


def _einsum(op: Op, shapes: Sequence[Shape]) -> Signature | None:
    given, arrow, result = op.arguments["equation"].replace(" ", "").partition("->")
    terms = [*given.split(","), result]
    if not arrow or "." in given or any(len(set(term)) < len(term) for term in terms):
        return None
    sizes: dict[str, int] = {}
    for term, shape in zip(terms, shapes, strict=True):
        sizes |= {x: max(n, sizes.get(x, 0)) for x, n in zip(term, shape, strict=True)}
    labels = (
        tuple(x if n == sizes[x] else None for x, n in zip(*pair, strict=True))
        for pair in zip(terms, shapes, strict=True)
    )
    return Signature(tuple(labels), frozenset(sizes.keys() - set(result)))


def _embedding(op: Op, shapes: Sequence[Shape]) -> Signature | None:
    if _argument(op, "scale_grad_by_freq") or _argument(op, "sparse"):
        return None
    rows = tuple(range(len(shapes[1])))
    return Signature((("in", "out"), rows, (*rows, "out")), frozenset({"in"}))


def _convolution(op: Op, shapes: Sequence[Shape]) -> Signature | None:
    if len(shapes[0]) != len(shapes[1]):
        return None
    if _argument(op, "groups") != 1:
        return _leading(op, shapes, 1)
    plane, bias = (None,) * (len(shapes[0]) - 2), [("out",)] * (len(shapes) - 3)
    return Signature(
        ((0, "in", *plane), ("out", "in", *plane), *bias, (0, "out", *plane)), frozenset({"in"}), 2
    )


_PRODUCTS: dict[str, Callable[[Op, Sequence[Shape]], Signature | None]] = {
    "linear": _linear,
    "addmm": _addmm,
    "einsum": _einsum,
    "embedding": _embedding,
    **dict.fromkeys(("mm", "bmm", "matmul"), _matmul),
    **dict.fromkeys(_CONVOLUTIONS, _convolution),
}


@dataclass(frozen=True, slots=True)
class Rule:
    """An operator at given shapes."""

    op: Op
    shapes: tuple[Shape, ...]
    signature: Signature | None

    @staticmethod
    def of(op: Op, shapes: Sequence[Shape]) -> Rule:
        return Rule(op, tuple(shapes), signature(op, shapes))

    @property
    def whole(self) -> Strategy:
        return tuple("whole" for _ in self.shapes)

    @property
    def is_known(self) -> bool:
        return self.signature is not None or self.op.name == "reshape"

    def split(self, position: int, split: Split, count: int) -> Strategy | None:
        """The strategy in which the tensor at this position is split so, if there is one."""
        op, shapes = self.op, self.shapes
        found: Strategy | None = None
        if op.name == "reshape":
            other = _reshaped(split, shapes[position], shapes[1 - position])
            found = other and ((other, split) if position else (split, other))
        elif op.name == "chunk" and split.dim == op.arguments["dim"]:
            parts = len(op.outputs)
            each = Split(split.dim, split.outer if position else split.outer // parts)
            is_even = len(set(shapes[1:])) == 1 and (position or split.outer % parts == 0)
            found = (Split(split.dim, each.outer * parts), *[each] * parts) if is_even else None
        elif self.signature and (label := self.signature.labels[position][split.dim]) is not None:
            found = self._by_label(self.signature, label, split.outer)
        pairs = zip(shapes, found or (), strict=False)
        return (
            found if all(divides(s, x, count) for s, x in pairs if isinstance(x, Split)) else None
        )

    def _by_label(self, signature: Signature, label: Hashable, outer: int) -> Strategy | None:
        if label in signature.summed and self.op.name == "embedding" and outer != 1:
            return None

        def layout(position: int, labels: Labels) -> Layout:
            if label in labels:
                return Split(labels.index(label), outer)
            if position >= len(self.op.inputs):
                return "partial"
            return "whole" if position == signature.bias and label in signature.summed else "shared"

        return tuple(layout(*pair) for pair in enumerate(signature.labels))

    def operations(self) -> float:
        """Floating-point operations of the forward pass, where they matter more than the bytes."""
        name, shapes = self.op.name, self.shapes
        if name == "scaled_dot_product_attention":
            return 2.0 * math.prod(shapes[0][:-1]) * shapes[1][-2] * (shapes[0][-1] + shapes[2][-1])
        if name in _CONVOLUTIONS:
            return 2.0 * math.prod(shapes[-1]) * math.prod(shapes[1][1:])
        if name not in PRODUCTS or name == "embedding" or not self.signature:
            return 0.0
        pairs = (
            x
            for both in zip(self.signature.labels, shapes, strict=True)
            for x in zip(*both, strict=True)
        )
        return 2.0 * math.prod({label: n for label, n in pairs if label is not None}.values())


def _reshaped(split: Split, shape: Shape, other: Shape) -> Split | None:
    """The same elements are on each device if as many stretches come before the split."""
    stretches = math.prod(shape[: split.dim]) * split.outer
    for dim, size in enumerate(other):
        before = math.prod(other[:dim])
        if before <= stretches < before * size:
            return Split(dim, stretches // before) if stretches % before == 0 else None
    return None
