"""Evenly spaced values, and grids of coordinates."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from tuner.frontend import arrays, indexing, scalars, ufuncs
from tuner.frontend.builder import Builder
from tuner.frontend.functions import arguments
from tuner.frontend.functions.creation import arange
from tuner.frontend.functions.elementwise import common_dtype
from tuner.frontend.functions.shapes import flat
from tuner.frontend.functions.subset import known, refuse, rely_on
from tuner.frontend.functions.table import members, row
from tuner.frontend.values import Array, Index, Raises, Refusal, Scalar, Slice, Value, number
from tuner.transforms import build
from tuner.transforms.expr import BOOL, INDEX, Const, Expr, is_complex, is_integer

_TRUE = number(True)


@row(np.linspace, in_subset=True)
def _linspace(
    start: Value,
    stop: Value,
    num: Value = 50,
    endpoint: Value = True,
    retstep: Value = False,
    dtype: Value = None,
) -> Value:
    first, last = (x if np.isscalar(x) else np.asarray(x) for x in (start, stop))
    kind = np.result_type(first, last, 1.0)
    if not isinstance(num, (int, np.integer)):
        raise TypeError("the number of samples must be an integer")
    if num < 0:
        raise ValueError("the number of samples must be non-negative")
    first, last, closed = (
        np.asarray(first, kind)[()],
        np.asarray(last, kind)[()],
        int(known(endpoint)),
    )
    step = (last - first) / max(int(num) - closed, 1)
    rely_on(np.all((step != 0) | (first == last)), "the step of np.linspace underflows")
    k = np.arange(int(num))[(..., *(None,) * np.ndim(step))]
    y = k.astype(kind) * step + first
    if closed:
        y = np.where(k == max(int(num) - 1, 1), last, y)
    if dtype is not None:
        y = (np.floor(y) if np.dtype(dtype).kind in "iu" else y).astype(dtype)
    if known(retstep):
        rely_on(num > closed, "np.linspace has no step")
        return y, step
    return y


@row(np.logspace, in_subset=True)
def _logspace(
    start: Value,
    stop: Value,
    num: Value = 50,
    endpoint: Value = True,
    base: Value = 10.0,
    dtype: Value = None,
) -> Value:
    if np.ndim(base):
        refuse("np.logspace with an array of bases")
    y = np.power(base, np.linspace(start, stop, num, endpoint))
    return y if dtype is None else y.astype(dtype)


@row(np.geomspace, in_subset=True)
def _geomspace(start: Value, stop: Value, num: Value = 50, endpoint: Value = True) -> Value:
    if np.ndim(start) or np.ndim(stop) or np.result_type(start, stop, 1.0) != np.float64:
        refuse("np.geomspace between anything but two real numbers in double precision")
    first, last = float(start), float(stop)
    rely_on(first > 0 and last > 0, "np.geomspace between numbers that are not positive")
    y = np.logspace(np.log10(first), np.log10(last), num, endpoint)
    if known(endpoint):
        y[-1:] = last
    y[:1] = first
    return y


def _open_grid(vectors: list[Array]) -> list[Array]:
    places = range(len(vectors))
    return [
        v.along(tuple(0 if k == own else None for k in places)) for own, v in enumerate(vectors)
    ]


def _dense_grid(b: Builder, vectors: list[Array], dtype: str) -> Array:
    """The coordinates of each point, along a new first axis."""

    def entry(index: Index) -> Expr:
        value: Expr = build.const(0, dtype)
        for k, vector in enumerate(vectors):
            mine = build.cast(vector.at((index[k + 1],)), dtype)
            value = build.select(build.equal(index[0], k), mine, value) if k else mine
        return value

    return arrays.tabulate(b, (Const(len(vectors)), *(v.shape[0] for v in vectors)), entry)


@row(np.meshgrid)
def _meshgrid(
    b: Builder, *xi: Value, copy: Value = _TRUE, sparse: Value = None, indexing: Value = "xy"
) -> Value:
    if indexing not in ("xy", "ij"):
        raise Raises(ValueError, "Valid values for `indexing` are 'xy' and 'ij'.")
    if not arguments.flag(b, copy):
        raise Refusal("np.meshgrid without copying is not supported", "leave `copy` out")
    views = _open_grid([flat(b, x) for x in xi])
    if indexing == "xy" and len(xi) > 1:
        views = [view.along((1, 0, *range(2, len(xi)))) for view in views]
    if not arguments.flag(b, sparse):
        shape = arrays.broadcast_shapes(b, *(view.shape for view in views))
        views = [arrays.broadcast_array(b, view, shape) for view in views]
    return tuple(arrays.copy(b, view, order=tuple(range(len(xi)))) for view in views)


@row(np.indices)
def _indices(b: Builder, dimensions: Value, dtype: Value = None, sparse: Value = None) -> Value:
    kind = arguments.dtype_of(dtype) or INDEX
    vectors = [
        arrays.tabulate(b, (extent,), lambda i: build.cast(i[0], kind))
        for extent in arguments.shape(b, dimensions)
    ]
    return (
        tuple(_open_grid(vectors)) if arguments.flag(b, sparse) else _dense_grid(b, vectors, kind)
    )


@row(np.ix_)
def _ix(b: Builder, *args: Value) -> Value:
    vectors = [arrays.as_array(b, arg) for arg in args]
    if any(vector.rank != 1 for vector in vectors):
        raise Raises(ValueError, "Cross index must be 1 dimensional")
    if not all(is_integer(v.dtype) or v.dtype == BOOL for v in vectors):
        raise Refusal("np.ix_ is supported for integers and masks only")
    return tuple(_open_grid([indexing.nonzero(b, v)[0] if v.dtype == BOOL else v for v in vectors]))


def spaced(b: Builder, piece: Slice, alone: bool = True) -> Array:
    """What a slice stands for in `np.mgrid` and `np.r_`. An imaginary step counts the points.

    One slice `alone` is `np.arange`, which rounds differently from multiples of the step.
    """
    start, stop, step = (
        scalars.as_scalar(b, bound)
        for bound in (piece.start or number(0), piece.stop, piece.step or number(1))
    )
    if any(
        bound.dtype not in (INDEX, scalars.FLOAT, "complex128") for bound in (start, stop, step)
    ):
        raise Refusal("a grid is supported for Python's numbers, int64 and float64 only")
    if is_complex(step.dtype):
        size = scalars.as_scalar(b, ufuncs.operator(b, "absolute", step))
        count = arguments.extent(b, b.let(scalars.to_integer(b, size.expr)))
        reach = ufuncs.apply(b, "subtract", stop, start)
        gap = ufuncs.apply(b, "divide", reach, Scalar(build.maximum(build.sub(count, 1), 1)))
    else:
        values = arange(b, start, stop, step)
        if alone or values.dtype == INDEX:
            return values
        count, gap = values.shape[0], step
    counted = arrays.tabulate(b, (count,), lambda i: build.cast(i[0], scalars.FLOAT))
    offsets = ufuncs.apply(b, "multiply", counted, gap)
    return arrays.as_array(b, ufuncs.apply(b, "add", offsets, start))


@members((type(np.mgrid), type(np.ogrid)), "__getitem__")
def _grid(b: Builder, owner: Any, key: Value) -> Value:
    if isinstance(key, Slice):
        return spaced(b, key)
    if not isinstance(key, tuple) or not all(isinstance(piece, Slice) for piece in key):
        raise Refusal("a grid is indexed by something else than slices")
    vectors = [spaced(b, piece, alone=False) for piece in key]
    dtype = common_dtype(*vectors)
    if owner.sparse:
        return tuple(_open_grid([arrays.as_array(b, vector, dtype) for vector in vectors]))
    b.abandon_unless(build.all_of(*(build.less(0, v.size) for v in vectors)), "an empty grid")
    return _dense_grid(b, vectors, dtype)


@row(np.lib.stride_tricks.sliding_window_view)
def _sliding_window_view(b: Builder, x: Value, window_shape: Value, axis: Value = None) -> Array:
    view, lengths = arrays.as_array(b, x), arguments.shape(b, window_shape)
    given = [] if axis is None else arguments.one_or_many(b, axis)
    axes = [arguments.axis(b, k, view.rank) for k in given] or list(range(view.rank))
    if len(axes) != len(lengths):
        raise Raises(ValueError, "the window must have one length for each axis")
    shape = list(view.shape)
    for k, length in zip(axes, lengths, strict=True):
        b.check(build.less_equal(length, shape[k]), ValueError, "the window is too large")
        shape[k] = build.add(build.sub(shape[k], length), 1)
    moves = view.moves + tuple(view.moves[k] for k in axes)
    return replace(view, shape=(*shape, *lengths), moves=moves, writeable=False)
