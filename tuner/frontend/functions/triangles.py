"""Diagonals and triangles of matrices."""

from __future__ import annotations

import functools
from dataclasses import replace

import numpy as np

from tuner.frontend import arrays, indexing, scalars
from tuner.frontend.builder import Builder
from tuner.frontend.functions import arguments
from tuner.frontend.functions.shapes import flat
from tuner.frontend.functions.table import row
from tuner.frontend.values import Array, Index, Raises, Refusal, Value, integer
from tuner.transforms import build
from tuner.transforms.expr import ZERO, Expr

_ZERO, _ONE = integer(0), integer(1)


def _triangle(comparison: str, b: Builder, m: Value, k: Value = _ZERO) -> Array:
    array, offset = arrays.as_array(b, m), scalars.as_index(b, k)
    if array.rank < 2:
        raise Refusal("the triangle of a vector is not supported", "pass a matrix")

    def entry(index: Index) -> Expr:
        inside = build.compare(comparison, index[-1], build.add(index[-2], offset))
        return build.select(inside, array.at(index), build.const(0, array.dtype))

    return arrays.tabulate(b, array.shape, entry)


row(np.tril)(functools.partial(_triangle, "less_equal"))
row(np.triu)(functools.partial(_triangle, "greater_equal"))


@row(np.tri, in_subset=True)
def _tri(N: Value, M: Value = None, k: Value = 0, dtype: Value = float) -> Value:
    return np.tril(np.ones((max(N, 0), max(N if M is None else M, 0)), dtype), k)


@row(np.tril_indices, in_subset=True)
def _tril_indices(n: Value, k: Value = 0, m: Value = None) -> Value:
    return np.nonzero(np.tri(n, m, k, bool))


@row(np.triu_indices, in_subset=True)
def _triu_indices(n: Value, k: Value = 0, m: Value = None) -> Value:
    return np.nonzero(~np.tri(n, m, k - 1, bool))


@row(np.diag_indices, in_subset=True)
def _diag_indices(n: Value, ndim: Value = 2) -> Value:
    return (np.arange(n),) * ndim


def _corner(b: Builder, offset: Value) -> tuple[Expr, Expr]:
    """The row and the column where a diagonal starts."""
    k = scalars.as_index(b, offset)
    return b.maximum(ZERO, build.sub(0, k)), b.maximum(ZERO, k)


@row(np.diagonal, method="diagonal")
def _diagonal(
    b: Builder, a: Value, offset: Value = _ZERO, axis1: Value = _ZERO, axis2: Value = _ONE
) -> Array:
    view = arrays.as_array(b, a)
    if view.rank < 2:
        raise Raises(ValueError, "diag requires an array of at least two dimensions")
    pair = arguments.axes(b, (axis1, axis2), view.rank)
    for axis, start in zip(pair, _corner(b, offset), strict=True):
        view = indexing.window(view, axis, start, build.sub(view.shape[axis], start))
    length = b.maximum(b.minimum(view.shape[pair[0]], view.shape[pair[1]]), ZERO)
    rest = view.along(tuple(k for k in range(view.rank) if k not in pair))
    move = view.moves[pair[0]] + view.moves[pair[1]]
    return replace(rest, shape=(*rest.shape, length), moves=(*rest.moves, move), writeable=False)


@row(np.diagflat)
def _diagflat(b: Builder, v: Value, k: Value = _ZERO) -> Array:
    vector, (top, left) = flat(b, v), _corner(b, k)
    extent, zero = build.add(vector.shape[0], top, left), build.const(0, vector.dtype)
    out = arrays.tabulate(b, (extent, extent), lambda _: zero)
    arrays.update(
        b, vector.shape, lambda i: out.at((build.add(i[0], top), build.add(i[0], left))), vector.at
    )
    return out


@row(np.diag)
def _diag(b: Builder, v: Value, k: Value = _ZERO) -> Array:
    array = arrays.as_array(b, v)
    if array.rank not in (1, 2):
        raise Raises(ValueError, "Input must be 1- or 2-d.")
    return _diagflat(b, array, k) if array.rank == 1 else _diagonal(b, array, k)


@row(np.trace, method="trace", in_subset=True)
def _trace(
    a: Value,
    offset: Value = 0,
    axis1: Value = 0,
    axis2: Value = 1,
    dtype: Value = None,
    out: Value = None,
) -> Value:
    return np.diagonal(a, offset, axis1, axis2).sum(-1, dtype, out)


def _matrix_shape(arr: Value) -> Value:
    if arr.ndim != 2:
        raise ValueError("input array must be 2-d")
    return arr.shape


@row(np.tril_indices_from, in_subset=True)
def _tril_indices_from(arr: Value, k: Value = 0) -> Value:
    rows, columns = _matrix_shape(arr)
    return np.tril_indices(rows, k, columns)


@row(np.triu_indices_from, in_subset=True)
def _triu_indices_from(arr: Value, k: Value = 0) -> Value:
    rows, columns = _matrix_shape(arr)
    return np.triu_indices(rows, k, columns)


@row(np.diag_indices_from, in_subset=True)
def _diag_indices_from(arr: Value) -> Value:
    if arr.ndim < 2 or arr.shape[1:] != arr.shape[:-1]:
        raise ValueError("the array must have two or more dimensions, all of equal length")
    return np.diag_indices(len(arr), arr.ndim)
