"""Shapes and views, and the functions that move elements without computing."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from tuner.frontend import arrays, containers, indexing
from tuner.frontend.builder import Builder
from tuner.frontend.functions import arguments
from tuner.frontend.functions.table import NUMERIC, members, row
from tuner.frontend.values import Array, Index, Raises, Refusal, Scalar, Value, integer
from tuner.transforms import build
from tuner.transforms.expr import INDEX, ITEMSIZE, ZERO, Buffer, Const, Expr, Op
from tuner.transforms.ir import Alias


@row(np.shape)
@members(NUMERIC, "shape", is_attribute=True)
def _shape(b: Builder, a: Value) -> Value:
    return tuple(map(integer, arrays.shape_of(arrays.as_operand(b, a))))


@row(np.ndim)
@members(NUMERIC, "ndim", is_attribute=True)
def _ndim(b: Builder, a: Value) -> Scalar:
    return integer(len(_shape(b, a)))


@row(np.size)
@members(NUMERIC, "size", is_attribute=True)
def _size(b: Builder, a: Value, axis: Value = None) -> Scalar:
    shape = arrays.shape_of(arrays.as_operand(b, a))
    return integer(build.product(shape[k] for k in arguments.axes(b, axis, len(shape))))


@members(NUMERIC, "dtype", is_attribute=True)
def _dtype(b: Builder, a: Value) -> Value:
    return np.dtype(a.dtype)


@members(NUMERIC, "itemsize", is_attribute=True)
def _itemsize(b: Builder, a: Value) -> Scalar:
    return integer(ITEMSIZE[a.dtype])


@members(NUMERIC, "nbytes", is_attribute=True)
def _nbytes(b: Builder, a: Value) -> Scalar:
    return integer(build.mul(_size(b, a).expr, ITEMSIZE[a.dtype]))


@row(np.transpose)
@members(NUMERIC, "T", is_attribute=True)
def transpose(b: Builder, a: Value, axes: Value = None) -> Value:
    array = arrays.as_array(b, a)
    order = tuple(range(array.rank))[::-1] if axes is None else arguments.axes(b, axes, array.rank)
    if len(order) != array.rank:
        raise Raises(ValueError, "axes don't match array")
    return a if isinstance(a, Scalar) and not a.python else array.along(order)


@row(method="transpose")
def _transpose_method(b: Builder, a: Value, *axes: Value) -> Value:
    return transpose(b, a, axes[0] if len(axes) == 1 else axes or None)


@row(np.swapaxes, method="swapaxes")
def _swapaxes(b: Builder, a: Value, axis1: Value, axis2: Value) -> Array:
    array = arrays.as_array(b, a)
    x, y = (arguments.axis(b, axis, array.rank) for axis in (axis1, axis2))
    return array.along(tuple({x: y, y: x}.get(k, k) for k in range(array.rank)))


@members((Array,), "mT", is_attribute=True)
def _matrix_transpose(b: Builder, a: Array) -> Array:
    if a.rank < 2:
        raise Raises(ValueError, "matrix transpose with ndim < 2 is undefined")
    return _swapaxes(b, a, integer(-1), integer(-2))


@row(np.expand_dims)
def expand_dims(b: Builder, a: Value, axis: Value) -> Array:
    array = arrays.as_array(b, a)
    rank = array.rank + len(arguments.one_or_many(b, axis))
    new, old = arguments.axes(b, axis, rank), iter(range(array.rank))
    return array.along(tuple(None if k in new else next(old) for k in range(rank)))


@row(np.moveaxis)
def _moveaxis(b: Builder, a: Value, source: Value, destination: Value) -> Array:
    array = arrays.as_array(b, a)
    old, new = (arguments.axes(b, axes, array.rank) for axes in (source, destination))
    if len(old) != len(new):
        raise Raises(ValueError, "`source` and `destination` must have the same length")
    rest = (k for k in range(array.rank) if k not in old)
    return array.along(
        tuple(old[new.index(k)] if k in new else next(rest) for k in range(array.rank))
    )


@row(np.squeeze, method="squeeze")
def _squeeze(b: Builder, a: Value, axis: Value = None) -> Value:
    if isinstance(a, Scalar) and not a.python and axis is None:
        return a
    array = arrays.as_array(b, a)
    single = {k: build.equal(array.shape[k], 1) for k in arguments.axes(b, axis, array.rank)}
    if axis is None:
        single = {k: test for k, test in single.items() if b.decide(test, "the rank of a squeeze")}
    b.check(build.all_of(*single.values()), ValueError, "cannot squeeze an axis longer than one")
    dropped = array.along(tuple(k for k in range(array.rank) if k not in single))
    return dropped if single else array


def at_least(rank: int, b: Builder, a: Value, /) -> Array:
    array = arrays.as_array(b, a)
    missing = rank - array.rank
    if missing <= 0:
        return array
    after = int(rank == 3)
    return array.along((*(None,) * (missing - after), *range(array.rank), *(None,) * after))


for _rank in (1, 2, 3):
    row(getattr(np, f"atleast_{_rank}d"))(functools.partial(at_least, _rank))


@row(np.broadcast_to)
def _broadcast_to(b: Builder, array: Value, shape: Value) -> Array:
    view = arrays.broadcast_array(b, arrays.as_array(b, array), arguments.shape(b, shape))
    return replace(view, writeable=False)


@row(np.flip)
def _flip(b: Builder, m: Value, axis: Value = None) -> Array:
    view = arrays.as_array(b, m)
    if not view.rank:
        raise Refusal("np.flip of a scalar is not supported")
    for k in arguments.axes(b, axis, view.rank):
        view = indexing.window(view, k, build.sub(view.shape[k], 1), view.shape[k], Const(-1))
    return view


@row(np.flipud, in_subset=True)
def _flipud(m: Value) -> Value:
    if np.ndim(m) < 1:
        raise ValueError("Input must be >= 1-d.")
    return np.flip(m, 0)


@row(np.fliplr, in_subset=True)
def _fliplr(m: Value) -> Value:
    if np.ndim(m) < 2:
        raise ValueError("Input must be >= 2-d.")
    return np.flip(m, 1)


@row(np.rot90)
def _rot90(b: Builder, m: Value, k: Value = None, axes: Value = None) -> Array:
    view = arrays.as_array(b, m)
    plane = (integer(0), integer(1)) if axes is None else tuple(containers.items(b, axes))
    if len(plane) != 2 or len(arguments.axes(b, plane, view.rank)) != 2:
        raise Raises(ValueError, "len(axes) must be 2.")
    for _ in range(1 if k is None else arguments.constant(b, k, "the number of turns") % 4):
        view = _swapaxes(b, _flip(b, view, plane[1]), *plane)
    return view


# Reshaping


def _is_zero(b: Builder, gap: Expr, what: str) -> bool:
    gap = build.expanded(gap)
    return b.same(gap, 0) or b.decide(build.equal(gap, 0), what)


def _long_axes(b: Builder, shape: Index) -> list[int]:
    return [k for k, extent in enumerate(shape) if not b.same(extent, 1)]


def _joins(b: Builder, array: Array, axes: list[int]) -> bool:
    """Whether these axes step through memory like one."""
    strides, what = array.strides, "whether a reshape copies"
    joined = all(
        _is_zero(b, build.sub(strides[outer], build.mul(strides[inner], array.shape[inner])), what)
        for outer, inner in itertools.pairwise(axes)
    )
    if not joined:
        _keep_long(b, array, axes)
    return joined


def _keep_long(b: Builder, array: Array, axes: list[int]) -> None:
    """Guards a verdict that an extent of 1, whose stride does not count, could overturn."""
    for axis in axes:
        b.assumed.decide(build.equal(array.shape[axis], 1))


def is_packed(b: Builder, array: Array) -> bool:
    axes = _long_axes(b, array.shape)
    unit = not axes or _is_zero(b, build.sub(array.strides[axes[-1]], 1), "an array's layout")
    if not unit:
        _keep_long(b, array, axes)
    return unit and _joins(b, array, axes)


def _groups(b: Builder, old: Index, new: Index) -> list[tuple[list[int], list[int]]]:
    """Runs of old and of new axes that hold the same number of elements."""
    left, right = _long_axes(b, old), _long_axes(b, new)
    groups: list[tuple[list[int], list[int]]] = []
    while left and right:
        cuts = ((i, j) for i in range(1, len(left) + 1) for j in range(1, len(right) + 1))
        whole = len(left), len(right)
        i, j = next(
            (i, j)
            for i, j in cuts
            if (i, j) == whole
            or (
                i < whole[0]
                and j < whole[1]
                and _as_many(b, [old[k] for k in left[:i]], [new[k] for k in right[:j]])
            )
        )
        groups.append((left[:i], right[:j]))
        left, right = left[i:], right[j:]
    return groups


def _as_many(b: Builder, x: list[Expr], y: list[Expr]) -> bool:
    return b.same(build.expanded(build.sub(build.product(x), build.product(y))), 0)


def reshaped(b: Builder, array: Array, shape: Index) -> Array:
    """A view where NumPy gives one, else a copy. The sizes are known to agree."""
    groups = _groups(b, array.shape, shape)
    if all(len(old) == len(new) == 1 for old, new in groups):
        sources = {new[0]: old[0] for old, new in groups}
        return replace(array.along(tuple(map(sources.get, range(len(shape))))), shape=shape)
    if not all(_joins(b, array, old) for old, _ in groups):
        return reshaped(b, arrays.copy(b, array, order=tuple(range(array.rank))), shape)
    if not all(array.moves[k] for old, _ in groups for k in old):
        raise Refusal("a broadcast view is reshaped", "copy it first")
    strides: list[Expr] = [ZERO] * len(shape)
    places: dict[int, int] = {}
    ranks = arrays.memory_order(array)
    for old, new in groups:
        for position, k in enumerate(new):
            inner = build.product(shape[later] for later in new[position + 1 :])
            strides[k], places[k] = build.mul(array.strides[old[-1]], inner), ranks.index(old[-1])
    ranked = iter(sorted(places, key=lambda k: (places[k], k)))
    order = tuple(next(ranked) if k in places else k for k in range(len(shape)))
    buffer = Buffer(b.name("reshaped"), array.dtype, tuple(shape[k] for k in order))
    pairs = zip(order, build.strides_of(buffer), strict=True)
    if not all(k not in places or _as_many(b, [strides[k]], [packed]) for k, packed in pairs):
        buffer = replace(buffer, strides=tuple(strides[k] for k in order))
    b.emit(Alias(buffer, array.address))
    return replace(Array.whole(buffer, order), writeable=array.writeable)


def _remaining(size: Index, known: list[Expr]) -> Expr:
    """The size divided by the known extents, cancelling where it can."""
    above, below = list(size), []
    for extent in known:
        above.remove(extent) if extent in above else below.append(extent)
    return build.floordiv(build.product(above), build.product(below))


def _is_fortran(order: Value) -> bool:
    if order not in ("C", "F"):
        raise Refusal("this `order` is not supported", 'use "C" or "F"')
    return bool(order == "F")


def _reversed_axes(array: Array) -> Array:
    return array.along(tuple(range(array.rank))[::-1])


@row(np.reshape)
def _reshape(b: Builder, a: Value, shape: Value, order: Value = "C") -> Array:
    if _is_fortran(order):
        backwards = tuple(arguments.one_or_many(b, shape))[::-1]
        return _reversed_axes(_reshape(b, _reversed_axes(arrays.as_array(b, a)), backwards))
    array, wanted = arrays.as_array(b, a), list(arguments.integers(b, shape))
    unknown = [k for k, e in enumerate(wanted) if not b.at_most(0, e) and b.at_most(e, -1)]
    known = [extent for k, extent in enumerate(wanted) if k not in unknown[:1]]
    b.abandon_unless(build.all_of(*(build.less_equal(0, e) for e in known)), "a negative extent")
    mismatch = "cannot reshape the array into that shape"
    if unknown:
        b.check(build.less(0, build.product(known)), ValueError, mismatch)
        wanted[unknown[0]] = _remaining(array.shape, known)
    if not _as_many(b, list(array.shape), wanted):
        b.check(build.equal(array.size, build.product(wanted)), ValueError, mismatch)
    if b.assumed.example(array.size) == 0 and b.decide(build.equal(array.size, 0), "emptiness"):
        return arrays.empty(b, tuple(wanted), array.dtype)
    return reshaped(b, array, tuple(wanted))


@row(method="reshape")
def _reshape_method(b: Builder, a: Value, first: Value, *rest: Value, order: Value = "C") -> Array:
    return _reshape(b, a, (first, *rest) if rest else first, order)


@row(method="flatten")
def _flatten(b: Builder, a: Value, order: Value = "C") -> Array:
    array = arrays.as_array(b, a)
    array = _reversed_axes(array) if _is_fortran(order) else array
    return reshaped(b, arrays.copy(b, array, order=tuple(range(array.rank))), (array.size,))


@row(np.ravel, method="ravel")
def ravel(b: Builder, a: Value, order: Value = "C") -> Array:
    array = arrays.as_array(b, a)
    array = _reversed_axes(array) if _is_fortran(order) else array
    return reshaped(b, array, (array.size,)) if is_packed(b, array) else _flatten(b, array)


def flat(b: Builder, a: Value) -> Array:
    """One axis, for reading only: it need not be a copy where NumPy's is."""
    array = arrays.as_array(b, a)
    return array if array.rank == 1 else ravel(b, array)


# Shifts


@row(np.roll)
def _roll(b: Builder, a: Value, shift: Value, axis: Value = None) -> Array:
    array = arrays.as_array(b, a)
    if axis is None:
        return reshaped(b, _roll(b, flat(b, array), shift, integer(0)), array.shape)
    shifts = arguments.integers(b, shift)
    axes = [arguments.axis(b, item, array.rank) for item in arguments.one_or_many(b, axis)]
    if len(shifts) != len(axes) and 1 not in (len(shifts), len(axes)):
        raise Raises(ValueError, "'shift' and 'axis' should be scalars or 1D sequences")
    totals: dict[int, Expr] = {}
    for k in range(max(len(shifts), len(axes))):
        at = axes[k % len(axes)]
        totals[at] = build.add(totals.get(at, ZERO), shifts[k % len(shifts)])
    return rolled(b, array, totals)


def rolled(b: Builder, array: Array, shifts: Mapping[int, Expr]) -> Array:
    totals = dict(shifts)
    for at, total in shifts.items():
        extent = array.shape[at]
        if not (b.at_most(total, extent) and b.at_most(build.sub(0, extent), total)):
            totals[at] = b.let(build.mod(total, extent))

    def source(k: int, position: Expr) -> Expr:
        moved = build.sub(position, totals.get(k, ZERO))
        return position if moved == position else Op("wrap", (moved, array.shape[k]), INDEX)

    order = arrays.memory_order(array)
    return arrays.tabulate(
        b, array.shape, lambda i: array.at(tuple(map(source, range(len(i)), i))), order
    )
