"""Functions that stand for a short loop or a few other calls."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from tuner.frontend import arrays
from tuner.frontend.builder import Builder
from tuner.frontend.functions import shapes
from tuner.frontend.functions.subset import axes_of, intrinsic, refuse, rely_on
from tuner.frontend.functions.table import members, methods, row
from tuner.frontend.values import Array, Flat, Scalar, Value, number

# Functions of the user's


@row(np.fromiter, in_subset=True)
def _fromiter(iter: Value, dtype: Value, count: Value = -1) -> Value:
    items = np.array(list(iter), dtype)
    if items.ndim != 1:
        refuse("np.fromiter of sequences")
    rely_on(count < 0 or count == len(items), "np.fromiter does not take all the items")
    return items


@row(np.fromfunction, in_subset=True)
def _fromfunction(function: Value, shape: Value, *, dtype: Value = float) -> Value:
    return function(*np.indices(shape, dtype))


@row(np.apply_along_axis, in_subset=True)
def _apply_along_axis(
    func1d: Value, axis: Value, arr: Value, *args: Value, **kwargs: Value
) -> Value:
    arr = np.asarray(arr)
    (at,) = axes_of(axis, arr)
    lanes = np.moveaxis(arr, at, -1)
    others = lanes.shape[:-1]
    rely_on(math.prod(others) > 0, "a function is applied along an empty array")
    first = np.asarray(func1d(lanes[(0,) * len(others)], *args, **kwargs))
    out = np.empty(others + first.shape, first.dtype)
    out[(0,) * len(others)] = first
    for k, index in enumerate(np.ndindex(others)):
        if k:
            out[index] = np.asarray(func1d(lanes[index], *args, **kwargs))
    made = tuple(range(len(others), out.ndim))
    return np.moveaxis(out, made, tuple(range(at, at + first.ndim)))


@row(np.piecewise, in_subset=True)
def _piecewise(x: Value, condlist: Value, funclist: Value) -> Value:
    x, conditions = np.asarray(x), list(condlist)
    if not x.ndim or not isinstance(condlist, (list, tuple)):
        refuse("np.piecewise of a scalar or of one condition")
    if len(funclist) == len(conditions) + 1:
        conditions.append(~np.any(np.array(conditions, bool), axis=0))
    y = np.zeros_like(x)
    for condition, piece in zip(conditions, funclist, strict=True):
        chosen = np.asarray(condition, bool)
        if _is_number(piece):
            y[chosen] = piece
        elif chosen.any():
            y[chosen] = piece(x[chosen])
    return y


_is_number = intrinsic(lambda b, value: number(isinstance(value, Scalar)))

# Arranging


@row(np.block, in_subset=True)
def _block(arrays: Value) -> Value:
    if not isinstance(arrays, list):
        refuse("np.block of anything but lists")
    nested = isinstance(arrays[0], list)
    if any(isinstance(line, list) != nested for line in arrays):
        raise ValueError("List depths are mismatched")
    rows = arrays if nested else [arrays]
    if any(isinstance(x, (list, tuple)) or np.ndim(x) > 2 for line in rows for x in line):
        refuse("np.block in more than two dimensions")
    if not nested and all(np.ndim(x) < 2 for x in arrays):
        return np.hstack(arrays)
    return np.vstack([np.hstack([np.atleast_2d(x) for x in line]) for line in rows])


@row(np.broadcast_arrays)
def _broadcast_arrays(b: Builder, *args: Value) -> Value:
    given = [arrays.as_array(b, arg) for arg in args]
    shape = arrays.broadcast_shapes(b, *(array.shape for array in given))
    return tuple(
        x if x.shape == shape else replace(arrays.broadcast_array(b, x, shape), writeable=False)
        for x in given
    )


@row(np.astype, in_subset=True)
def _astype(x: Value, dtype: Value, /) -> Value:
    return x.astype(dtype)


@row(np.extract, in_subset=True)
def _extract(condition: Value, arr: Value) -> Value:
    return np.ravel(arr)[np.flatnonzero(condition)]


@row(np.compress, in_subset=True)
def _compress(condition: Value, a: Value, axis: Value = None) -> Value:
    if np.ndim(condition) != 1:
        raise ValueError("condition must be a 1-d array")
    return np.take(a, np.flatnonzero(condition), axis)


@row(np.trim_zeros, in_subset=True)
def _trim_zeros(filt: Value, trim: Value = "fb") -> Value:
    if not isinstance(filt, np.ndarray) or filt.ndim != 1 or trim not in ("f", "b", "fb"):
        refuse("this form of np.trim_zeros")
    kept = np.flatnonzero(filt)
    start = kept[0] if len(kept) and "f" in trim else 0
    stop = 0 if not len(kept) else kept[-1] + 1 if "b" in trim else len(filt)
    return filt[start:stop]


@row(np.ediff1d, in_subset=True)
def _ediff1d(ary: Value) -> Value:
    values = np.ravel(ary)
    return values[1:] - values[:-1]


@row(np.putmask, in_subset=True)
def _putmask(a: Value, mask: Value, values: Value) -> None:
    if np.ndim(values) not in (0, a.ndim) or np.ndim(mask) != a.ndim:
        refuse("np.putmask with arrays of other ranks")
    if np.result_type(a, values) != a.dtype:
        refuse("np.putmask with values of a wider type")
    fits = np.shape(mask) == a.shape and (not np.ndim(values) or np.shape(values) == a.shape)
    rely_on(fits, "the arrays of np.putmask have different shapes")
    np.copyto(a, values, where=np.asarray(mask, bool))


@row(np.put, in_subset=True)
def _put(a: Value, ind: Value, v: Value) -> None:
    rely_on(
        np.all((np.asarray(ind) >= -a.size) & (np.asarray(ind) < a.size)),
        "an index is out of range",
    )
    a.flat[ind] = v


@row(np.choose, in_subset=True)
def _choose(a: Value, choices: Value) -> Value:
    index, options = np.asarray(a), tuple(choices)
    if index.dtype.kind not in "iub":
        refuse("np.choose by anything but integers")
    if np.any((index < 0) | (index >= len(options))):
        raise ValueError("invalid entry in choice array")
    return np.select([index == k for k, _ in enumerate(options)], options, options[0])[()]


@members((Array,), "flat", is_attribute=True)
def _flat(b: Builder, a: Array, /) -> Flat:
    return Flat(a)


@methods((Flat,), "__array__", in_subset=False)
def _flat_array(b: Builder, flat: Flat, dtype: Value) -> Array:
    return replace(arrays.as_array(b, shapes.flat(b, flat.array), dtype), writeable=False)


_underlying = intrinsic(lambda b, flat: flat.array)


def _places(a: Value, key: Value) -> Value:
    if not a.ndim or isinstance(key, tuple):
        refuse("this subscript of `.flat`")
    return np.unravel_index(np.arange(a.size)[key], a.shape)


@methods((Flat,), "__getitem__")
def _flat_item(flat: Value, key: Value, /) -> Value:
    a = _underlying(flat)
    if _is_number(key):
        return a[np.unravel_index(range(a.size)[key], a.shape)]
    return a[_places(a, key)]


@methods((Flat,), "__setitem__")
def _set_flat_item(flat: Value, key: Value, value: Value, /) -> None:
    a = _underlying(flat)
    if _is_number(key):
        a[np.unravel_index(range(a.size)[key], a.shape)] = value
    elif _is_number(value):
        a[_places(a, key)] = value
    else:
        places, values = _places(a, key), np.ravel(value)
        rely_on(len(values) == places[0].size, "the values for `.flat` are repeated")
        a[places] = values.reshape(places[0].shape)


# Numbers


@row(np.fix, in_subset=True)
def _fix(x: Value) -> Value:
    return np.trunc(x)


@row(np.isreal, in_subset=True)
def _isreal(x: Value) -> Value:
    return np.imag(x) == 0


@row(np.bartlett, in_subset=True)
def _bartlett(M: Value) -> Value:
    n = np.arange(1 - len(range(M)), M, 2)
    return np.where(M == 1, 1.0, 1 - np.abs(n) / max(M - 1, 1))


@row(np.spacing, in_subset=True)
def _spacing(x: Value) -> Value:
    x = np.add(x, 0.0)
    return np.nextafter(x, np.where(x < 0, -np.inf, np.inf).astype(x.dtype)) - x


@methods((Scalar,), "bit_length")
def _bit_length(n: Value, /) -> Value:
    if not isinstance(n, int):
        refuse("`.bit_length` of anything but a Python integer")
    count, rest = 0, abs(n)
    while rest:
        count, rest = count + 1, rest >> 1
    return count


@row(math.fsum, in_subset=True)
def _fsum(seq: Value, /) -> Value:
    """Shewchuk's exact partial sums, of which no more than 2098 can be apart, rounded once."""
    partials, count = np.empty(2100), 0
    for term in seq:
        x, kept = float(term), 0
        for k in range(count):
            high, low = _two_sum(x, float(partials[k]))
            partials[kept] = low
            x, kept = high, kept + (low != 0)
        rely_on(math.isfinite(x), "a sum is not finite")
        partials[kept] = x
        count = kept + (x != 0)
    total = low = 0.0
    while count and not low:
        count -= 1
        total, low = _two_sum(total, float(partials[count]))
    beyond = count > 0 and (low < 0) == (partials[count - 1] < 0)
    return total + 2 * low if beyond and (total + 2 * low) - total == 2 * low else total


def _two_sum(x: Value, y: Value) -> Value:
    large, small = (y, x) if abs(x) < abs(y) else (x, y)
    high = large + small
    return high, small - (high - large)
