"""Joining arrays, and splitting them."""

from __future__ import annotations

import functools
import itertools
from dataclasses import replace

import numpy as np

from tuner.frontend import arrays, containers, indexing, scalars
from tuner.frontend.builder import Builder
from tuner.frontend.functions import arguments, sequences
from tuner.frontend.functions.elementwise import common_dtype
from tuner.frontend.functions.grids import spaced
from tuner.frontend.functions.shapes import at_least, expand_dims, flat, reshaped
from tuner.frontend.functions.subset import axes_of, inlined, refuse, rely_on
from tuner.frontend.functions.table import members, row
from tuner.frontend.values import (
    Array,
    BoxedList,
    GrownList,
    List,
    Listing,
    Raises,
    Refusal,
    Scalar,
    Slice,
    Stream,
    Value,
    integer,
    number,
)
from tuner.transforms import build
from tuner.transforms.expr import ZERO, Expr, is_complex

_FIRST = integer(0)
_LONGEST_SPELT_OUT = 32


def _is_boxed(pieces: Value) -> bool:
    return isinstance(pieces, BoxedList) and not containers.is_record(pieces)


def _block(b: Builder, pieces: Value) -> Array | None:
    """Pieces whose number is known only at run time, along a new first axis."""
    return (
        arrays.as_array(b, pieces) if isinstance(pieces, GrownList) or _is_boxed(pieces) else None
    )


@row(np.concatenate)
def concatenate(
    b: Builder, pieces: Value, /, axis: Value = _FIRST, out: Value = None, *, dtype: Value = None
) -> Value:
    if _is_boxed(pieces) and axis is not None:
        whole = sequences.joined(b, pieces, axis, functools.partial(arrays.as_array, b))
        return concatenate(b, (whole,), axis, out, dtype=dtype) if out or dtype else whole
    if (block := _block(b, pieces)) and block.rank > 1 and axis is not None:
        at = arguments.axis(b, axis, block.rank - 1) + 1
        order = (*range(1, at), 0, *range(at, block.rank))
        shape = [
            *block.shape[1:at],
            build.mul(block.shape[0], block.shape[at]),
            *block.shape[at + 1 :],
        ]
        return concatenate(
            b, (reshaped(b, block.along(order), tuple(shape)),), axis, out, dtype=dtype
        )
    given = [arrays.as_operand(b, piece) for piece in containers.items(b, pieces)]
    if axis is None and any(isinstance(piece, Scalar) for piece in given):
        raise Refusal("np.concatenate of scalars is not supported", "use np.append or np.hstack")
    parts = [flat(b, piece) if axis is None else arrays.as_array(b, piece) for piece in given]
    if len({part.rank for part in parts}) != 1 or not parts[0].rank:
        raise Raises(ValueError, "the arrays must have the same number of dimensions, at least 1")
    at, shape = arguments.axis(b, axis or _FIRST, parts[0].rank), list(parts[0].shape)
    for part in parts[1:]:
        for k in (k for k in range(part.rank) if k != at):
            arrays.require_same(b, shape[k], part.shape[k], "the arrays' dimensions must match")
    shape[at] = build.add(*(part.shape[at] for part in parts))
    kind = arguments.dtype_of(dtype) or common_dtype(*parts)
    if not all(np.can_cast(part.dtype, kind, "same_kind") for part in parts):
        raise Raises(TypeError, f"cannot cast the arrays to {kind}")
    result = arrays.empty(b, tuple(shape), kind, arrays.common_order(len(shape), parts))
    start: Expr = ZERO
    for part in parts:
        arrays.assign(b, replace(indexing.window(result, at, start, ZERO), shape=part.shape), part)
        start = build.add(start, part.shape[at])
    return arguments.delivered(b, result, out)


@row(np.stack)
def _stack(
    b: Builder, pieces: Value, /, axis: Value = _FIRST, out: Value = None, *, dtype: Value = None
) -> Value:
    if block := _block(b, pieces):
        b.check(build.less(0, block.shape[0]), ValueError, "need at least one array to stack")
        at = arguments.axis(b, axis, block.rank)
        moved = block.along((*range(1, at + 1), 0, *range(at + 1, block.rank)))
        packed = arrays.copy(b, moved, order=tuple(range(block.rank)))
        return concatenate(b, (packed,), _FIRST, out, dtype=dtype)
    parts = [arrays.as_array(b, piece) for piece in containers.items(b, pieces)]
    return concatenate(b, tuple(expand_dims(b, p, axis) for p in parts), axis, out, dtype=dtype)


def _stacked(rank: int, axis: int, b: Builder, tup: Value, *, dtype: Value = None) -> Value:
    if isinstance(tup, GrownList) and tup.kind.sort == "array" and rank < 3:
        if tup.kind.rank < rank:
            return _stack(b, tup, dtype=dtype)
        return concatenate(b, tup, integer(axis if tup.kind.rank > 1 else 0), dtype=dtype)
    if _is_boxed(tup):
        piece = functools.partial(at_least, rank, b)
        b.check(build.less(0, containers.length(b, tup)), ValueError, "need at least one array")
        several = piece(containers.get_item(b, tup, _FIRST)).rank > 1
        whole = sequences.joined(b, tup, integer(axis * several), piece)
        return concatenate(b, (whole,), dtype=dtype)
    parts = tuple(at_least(rank, b, piece) for piece in containers.items(b, tup))
    along = axis if parts and parts[0].rank > 1 else 0
    return concatenate(b, parts, integer(along), dtype=dtype)


row(np.hstack)(functools.partial(_stacked, 1, 1))
row(np.vstack)(functools.partial(_stacked, 2, 0))
row(np.dstack)(functools.partial(_stacked, 3, 2))


def _column(b: Builder, piece: Value) -> Array:
    array = at_least(1, b, piece)
    return array.along((0, None)) if array.rank == 1 else array


@row(np.column_stack)
def _column_stack(b: Builder, tup: Value) -> Value:
    if isinstance(tup, GrownList) and tup.kind.sort == "array":
        return (_stack if tup.kind.rank == 1 else concatenate)(b, tup, integer(1))
    if _is_boxed(tup):
        return sequences.joined(b, tup, integer(1), functools.partial(_column, b))
    return concatenate(b, tuple(_column(b, p) for p in containers.items(b, tup)), integer(1))


@row(np.append)
def _append(b: Builder, arr: Value, values: Value, axis: Value = None) -> Value:
    return concatenate(b, (arrays.as_array(b, arr), arrays.as_array(b, values)), axis)


def _listed(columns: bool, b: Builder, owner: object, key: Value) -> Value:
    """`np.r_[...]` and `np.c_[...]`, in which Python's numbers promote weakly."""
    entries = key if isinstance(key, tuple) else (key,)
    steps = (x.step for x in entries if isinstance(x, Slice))
    if any(isinstance(step, Scalar) and is_complex(step.dtype) for step in steps):
        raise Refusal("an imaginary step is not supported here", "use np.linspace")
    given = [spaced(b, x) if isinstance(x, Slice) else arrays.as_operand(b, x) for x in entries]
    typed = [arrays.as_array(b, entry, common_dtype(*given)) for entry in given]
    parts = tuple(_column(b, part) if columns else at_least(1, b, part) for part in typed)
    return concatenate(b, parts, integer(-1 if columns else 0))


members((type(np.r_),), "__getitem__")(functools.partial(_listed, False))
members((type(np.c_),), "__getitem__")(functools.partial(_listed, True))


@inlined
def _bounds(extent: Value, cuts: Value, evenly: Value) -> Value:
    if np.ndim(cuts):
        given = np.asarray(cuts)
        if given.ndim != 1 or given.dtype.kind != "i":
            refuse("a split at anything but a vector of integers")
        return np.concatenate(([0], given, [extent]))
    rely_on(cuts > 0 and not (evenly and extent % cuts), "the number of sections does not fit")
    k = np.arange(int(cuts) + 1)
    return k * (extent // int(cuts)) + np.minimum(k, extent % int(cuts))


def _sections(b: Builder, ary: Array, axis: int, bounds: Array) -> Listing:
    def section(k: Expr) -> Array:
        start, stop = (integer(b.let(bounds.at((at,)))) for at in (k, build.add(k, 1)))
        window = indexing.slice_bounds(b, Slice(start, stop, None), ary.shape[axis])
        return indexing.window(ary, axis, *window)

    return Listing(Stream(build.sub(bounds.shape[0], 1), section), (ary, bounds))


def _split(
    evenly: bool, b: Builder, ary: Value, indices_or_sections: Value, axis: Value = _FIRST
) -> List | Listing:
    if not isinstance(ary, Array):
        raise Refusal("only arrays can be split", "convert it with np.asarray")
    at, cuts = arguments.axis(b, axis, ary.rank), indices_or_sections
    extent = ary.shape[at]
    wanted = (
        containers.length(b, cuts) if not isinstance(cuts, Scalar) else scalars.as_index(b, cuts)
    )
    if (known := b.assumed.example(wanted)) is None or known > _LONGEST_SPELT_OUT:
        return _sections(b, ary, at, b.call(_bounds, [integer(extent), cuts, number(evenly)], {}))
    if not isinstance(cuts, Scalar):
        bounds = itertools.pairwise([None, *containers.items(b, cuts), None])
        pieces = [indexing.slice_bounds(b, Slice(*pair, None), extent)[:2] for pair in bounds]
        return List([indexing.window(ary, at, *piece) for piece in pieces], b.tick())
    count = b.constant(scalars.as_index(b, cuts), "the number of sections")
    if not 0 < count <= containers.LONGEST_UNROLLED:
        raise Refusal(f"a split into {count} sections is not supported", "use reshape")
    size, extra = build.floordiv(extent, count), build.mod(extent, count)
    if evenly:
        if not b.same(build.mul(size, count), extent):
            b.check(build.equal(extra, 0), ValueError, "the split is not an equal division")
        extra = ZERO
    starts = [build.add(build.mul(size, k), build.minimum(extra, k)) for k in range(count + 1)]
    views = [indexing.window(ary, at, x, build.sub(y, x)) for x, y in itertools.pairwise(starts)]
    return List(views, b.tick())


row(np.split)(functools.partial(_split, True))
row(np.array_split)(functools.partial(_split, False))


@row(np.hsplit, in_subset=True)
def _hsplit(ary: Value, indices_or_sections: Value) -> Value:
    return np.split(ary, indices_or_sections, 1 if np.ndim(ary) > 1 else 0)


@row(np.vsplit, in_subset=True)
def _vsplit(ary: Value, indices_or_sections: Value) -> Value:
    if np.ndim(ary) < 2:
        raise ValueError("vsplit only works on arrays of 2 or more dimensions")
    return np.split(ary, indices_or_sections)


@row(np.delete, in_subset=True)
def _delete(arr: Value, obj: Value, axis: Value = None) -> Value:
    source = np.ravel(arr) if axis is None else np.asarray(arr)
    (at,) = axes_of((0 if axis is None else axis,), source)
    if isinstance(obj, tuple):
        refuse("np.delete with a tuple of positions")
    kept = np.ones(source.shape[at], bool)
    kept[obj] = False
    return source[(*(slice(None),) * at, kept)].copy()


@row(np.insert, in_subset=True)
def _insert(arr: Value, obj: Value, values: Value, axis: Value = None) -> Value:
    source = np.ravel(arr) if axis is None else np.asarray(arr)
    if not isinstance(obj, (int, np.integer)) or np.ndim(values) > 1:
        refuse("np.insert at several places, or of a matrix,")
    (at,) = axes_of((0 if axis is None else axis,), source)
    if not -source.shape[at] <= obj <= source.shape[at]:
        raise IndexError("index is out of bounds")
    new = np.atleast_1d(np.asarray(values, source.dtype))
    if source.ndim > 1:
        others = (*source.shape[:at], *source.shape[at + 1 :])
        new = np.expand_dims(np.broadcast_to(new, others), at)
    head, tail = np.split(source, [obj], at)
    return np.concatenate((head, new, tail), at)
