"""Matrix products and the other contractions."""

from __future__ import annotations

import functools
from collections.abc import Hashable, Sequence

import numpy as np

from tuner.frontend import arrays, ufuncs
from tuner.frontend.builder import Builder
from tuner.frontend.functions import arguments
from tuner.frontend.functions.reductions import WIDER
from tuner.frontend.functions.shapes import flat, reshaped
from tuner.frontend.functions.subset import known, refuse
from tuner.frontend.functions.table import row
from tuner.frontend.values import Array, Index, Raises, Refusal, Value
from tuner.transforms import build
from tuner.transforms.expr import Expr, is_complex, is_inexact

Labels = Sequence[Hashable]

_LONGEST_NARROW_SUM = 4096
"""Terms. A longer sum in single precision would lose digits that BLAS keeps."""
_MISALIGNED = "the operands' dimensions are not aligned"


def contract(b: Builder, factors: Sequence[tuple[Array, Labels]], kept: Labels) -> Array:
    """The sum of the factors' product over every label that is not kept."""
    extents: dict[Hashable, Expr] = {}
    for array, labels in factors:
        for label, extent in zip(labels, array.shape, strict=True):
            arrays.require_same(b, extents.setdefault(label, extent), extent, _MISALIGNED)
    summed = [label for label in extents if label not in kept]
    over = tuple(extents[label] for label in summed)
    dtype = np.result_type(*(array.dtype for array, _ in factors)).name
    narrow = dtype not in WIDER or (kept and b.at_most(build.product(over), _LONGEST_NARROW_SUM))
    working = dtype if narrow else WIDER[dtype]
    times = ufuncs.operation_name("multiply", dtype)

    def value(index: Index, counters: Index) -> Expr:
        at = dict(zip([*kept, *summed], index + counters, strict=True))
        terms = (build.cast(a.at(tuple(at[k] for k in labels)), dtype) for a, labels in factors)
        return build.cast(functools.reduce(lambda x, y: build.op(times, [x, y]), terms), working)

    shape = tuple(extents[label] for label in kept)
    if not summed:
        return arrays.as_array(b, arrays.tabulate(b, shape, lambda i: value(i, ())), dtype)
    plus = "sum" if is_inexact(dtype) else ufuncs.operation_name("add", dtype)
    return arrays.as_array(b, arrays.accumulated(b, shape, over, plus, value), dtype)


@row(np.matmul)
def matmul(b: Builder, x1: Value, x2: Value, /, out: Value = None) -> Value:
    left, right = arrays.as_array(b, x1), arrays.as_array(b, x2)
    if not left.rank or not right.rank:
        raise Raises(ValueError, "matmul: an operand does not have enough dimensions")
    batch = arrays.broadcast_shapes(b, left.shape[:-2], right.shape[:-2])
    rows, columns = ["row"] * (left.rank > 1), ["column"] * (right.rank > 1)
    factors = [
        (arrays.broadcast_array(b, array, batch + array.shape[-2:]), [*range(len(batch)), *labels])
        for array, labels in ((left, [*rows, "inner"]), (right, ["inner", *columns]))
    ]
    result = contract(b, factors, [*range(len(batch)), *rows, *columns])
    return arguments.delivered(b, arrays.unwrapped(b, result), out)


def _paired(b: Builder, x: Array, y: Array, mine: Sequence[int], theirs: Sequence[int]) -> Array:
    left = [("summed", mine.index(k)) if k in mine else ("left", k) for k in range(x.rank)]
    right = [("summed", theirs.index(k)) if k in theirs else ("right", k) for k in range(y.rank)]
    kept = [label for label in left + right if label[0] != "summed"]
    return contract(b, [(x, left), (y, right)], kept)


def _product_along(from_end: int, b: Builder, a: Value, c: Value, /, out: Value = None) -> Value:
    x, y = arrays.as_array(b, a), arrays.as_array(b, c)
    if not x.rank or not y.rank:
        return arguments.delivered(b, ufuncs.apply(b, "multiply", x, y), out)
    result = _paired(b, x, y, [x.rank - 1], [max(y.rank - from_end, 0)])
    return arguments.delivered(b, arrays.unwrapped(b, result), out)


row(np.dot, method="dot")(functools.partial(_product_along, 2))
row(np.inner)(functools.partial(_product_along, 1))


@row(np.vdot)
def _vdot(b: Builder, x: Value, y: Value, /) -> Value:
    left = flat(b, x)
    return matmul(
        b, ufuncs.apply(b, "conjugate", left) if is_complex(left.dtype) else left, flat(b, y)
    )


@row(np.outer)
def _outer(b: Builder, x: Value, y: Value, /, out: Value = None) -> Value:
    return ufuncs.apply(b, "multiply", flat(b, x).along((0, None)), flat(b, y), out=out)


@row(np.tensordot)
def _tensordot(b: Builder, a: Value, c: Value, /, axes: Value = None) -> Array:
    x, y = arrays.as_array(b, a), arrays.as_array(b, c)
    given = [] if axes is None else arguments.one_or_many(b, axes)
    if len(given) == 2:
        mine, theirs = arguments.axes(b, given[0], x.rank), arguments.axes(b, given[1], y.rank)
    else:
        count = arguments.constant(b, axes, "the axes of np.tensordot") if given else 2
        mine, theirs = tuple(range(x.rank - count, x.rank)), tuple(range(count))
    if len(mine) != len(theirs) or min(mine, default=0) < 0 or max(theirs, default=-1) >= y.rank:
        raise Raises(ValueError, "shape-mismatch for sum")
    return _paired(b, x, y, mine, theirs)


@row(np.vecdot, in_subset=True)
def _vecdot(x1: Value, x2: Value, /, *, axis: Value = -1) -> Value:
    x, y = np.moveaxis(np.asarray(x1), axis, -1), np.moveaxis(np.asarray(x2), axis, -1)
    if x.shape[-1] != y.shape[-1]:
        raise ValueError("the operands' dimensions are not aligned")
    return np.einsum("...k,...k->...", x.conj(), y)


@row(np.cross, in_subset=True)
def _cross(a: Value, b: Value, *, axis: Value = -1) -> Value:
    x, y = np.moveaxis(np.asarray(a), axis, -1), np.moveaxis(np.asarray(b), axis, -1)
    if not known(x.shape[-1] == 3 and y.shape[-1] == 3):
        refuse("np.cross of vectors that do not have three components")
    parts = [x[..., i] * y[..., j] - x[..., j] * y[..., i] for i, j in ((1, 2), (2, 0), (0, 1))]
    return np.moveaxis(np.stack(parts, -1), -1, axis)


@row(np.kron)
def _kron(b: Builder, first: Value, second: Value, /) -> Value:
    x, y = arrays.as_array(b, first), arrays.as_array(b, second)
    if not x.rank or not y.rank:
        raise Refusal("np.kron of a scalar is not supported", "multiply by it")
    rank = max(x.rank, y.rank)
    x, y = (v.along((*(None,) * (rank - v.rank), *range(v.rank))) for v in (x, y))
    factors = [(x, range(0, 2 * rank, 2)), (y, range(1, 2 * rank, 2))]
    return reshaped(
        b, contract(b, factors, range(2 * rank)), tuple(map(build.mul, x.shape, y.shape))
    )
