"""Finding, picking and counting elements."""

from __future__ import annotations

import numpy as np

from tuner.frontend import arrays, scalars
from tuner.frontend.builder import Builder
from tuner.frontend.functions import arguments
from tuner.frontend.functions.reductions import reduced
from tuner.frontend.functions.subset import axes_of, delivered, known, refuse, rely_on
from tuner.frontend.functions.table import row
from tuner.frontend.values import Array, Index, Raises, Refusal, Value, integer
from tuner.transforms import build
from tuner.transforms.expr import INDEX, Const


@row(np.take, method="take", in_subset=True)
def _take(
    a: Value, indices: Value, axis: Value = None, out: Value = None, mode: Value = "raise"
) -> Value:
    source, picks = np.ravel(a) if axis is None else np.asarray(a), np.asarray(indices)
    if picks.dtype.kind not in "iub" or mode not in ("raise", "wrap", "clip"):
        refuse("this form of np.take")
    (at,) = axes_of((0 if axis is None else axis,), source)
    picks, n = picks.astype(int), source.shape[at]
    rely_on(source.size > 0, "elements are taken from an empty array")
    if mode != "raise":
        picks = picks % n if mode == "wrap" else np.clip(picks, 0, n - 1)
    taken = source[(*(slice(None),) * at, picks)]
    return delivered(taken.copy(), out)


def _along_axis(arr: Value, indices: Value, axis: Value) -> Value:
    """The subscript that takes `indices` along one axis, and every position along the others."""
    if indices.dtype.kind not in "iu":
        raise IndexError("`indices` must be an integer array")
    if arr.ndim != indices.ndim:
        raise ValueError("`indices` and `arr` must have the same number of dimensions")
    (at,) = axes_of((axis,), arr)
    grid = np.indices(arr.shape, sparse=True)
    return (*grid[:at], indices, *grid[at + 1 :])


@row(np.take_along_axis, in_subset=True)
def _take_along_axis(arr: Value, indices: Value, axis: Value = -1) -> Value:
    source = arr.ravel() if axis is None else arr
    return source[_along_axis(source, indices, 0 if axis is None else axis)]


@row(np.put_along_axis, in_subset=True)
def _put_along_axis(arr: Value, indices: Value, values: Value, axis: Value) -> None:
    arr[_along_axis(arr, indices, axis)] = values


@row(np.flatnonzero, in_subset=True)
def _flatnonzero(a: Value) -> Value:
    return np.nonzero(np.ravel(a))[0]


@row(np.argwhere, in_subset=True)
def _argwhere(a: Value) -> Value:
    if np.ndim(a) == 0:
        refuse("np.argwhere of a scalar")
    return np.stack(np.nonzero(a)).T


@row(np.unravel_index, in_subset=True)
def _unravel_index(indices: Value, shape: Value) -> Value:
    rest, extents = np.asarray(indices), tuple(shape) if np.ndim(shape) else (shape,)
    if rest.dtype.kind not in "iu":
        refuse("np.unravel_index of anything but integers")
    rest, found = rest.astype(int), []
    for extent in extents[::-1]:
        rely_on(extent > 0, "an index is unravelled into an empty shape")
        found.append(rest % int(extent))
        rest = rest // int(extent)
    if np.any(rest != 0):
        raise ValueError("index is out of bounds for an array of that size")
    return tuple(found[::-1])


@row(np.bincount)
def _bincount(b: Builder, x: Value, /, weights: Value = None, minlength: Value = None) -> Array:
    given = arrays.as_array(b, x)
    terms = None if weights is None else arrays.as_array(b, weights)
    if given.rank != 1 or (terms and terms.rank != 1):
        raise Raises(ValueError, "np.bincount needs vectors")
    if not np.can_cast(given.dtype, INDEX) or (terms and not np.can_cast(terms.dtype, "float64")):
        raise Refusal("np.bincount of these types is not supported", "convert them with astype")
    least = arguments.extent(b, scalars.as_index(b, minlength or integer(0)))
    if terms:
        arrays.require_same(b, terms.shape[0], given.shape[0], "the weights have another length")
        b.abandon_unless(build.less(0, given.shape[0]), "np.bincount of nothing has no weights")
    bins = arrays.as_array(b, given, INDEX)
    arrays.check_each(b, bins, lambda k: build.less_equal(0, k), ValueError, "a negative bin")
    length = least
    if not minlength or not arrays.holds_for_each(b, bins, lambda k: build.less(k, least)):
        top = b.let(reduced(b, "maximum", bins, (0,), INDEX, Const(-1)).at(()))
        b.abandon_unless(build.less(top, 1 << 40), "np.bincount has too many bins")
        length = b.let(build.maximum(build.add(top, 1), least))
    dtype = scalars.FLOAT if terms else INDEX
    counts = arrays.tabulate(b, (length,), lambda _: build.const(0, dtype))

    def count(index: Index) -> None:
        place = counts.at((b.let(bins.at(index)),))
        term = build.cast(terms.at(index), dtype) if terms else Const(1)
        b.store(place, build.op("add", [place, term]))

    arrays.for_each(b, bins.shape, count)
    return counts


def _precedes(x: Value, y: Value) -> Value:
    """In sorted order, where NaN comes last."""
    return (x < y) | ((y != y) & (x == x))


def insertion_point(a: Value, key: Value, right: Value) -> Value:
    low, high = 0, len(a)
    while low < high:
        middle = (low + high) >> 1
        item = a[middle]
        beyond = ~_precedes(key, item) if right else _precedes(item, key)
        low = middle + 1 if beyond else low
        high = high if beyond else middle
    return low


@row(np.searchsorted, method="searchsorted", in_subset=True)
def _searchsorted(a: Value, v: Value, side: Value = "left") -> Value:
    table, keys = np.asarray(a), np.asarray(v)
    kind = np.result_type(table, keys)
    if table.ndim != 1 or side not in ("left", "right"):
        raise ValueError("np.searchsorted needs a vector, and a side that is left or right")
    if kind.kind == "c":
        refuse("np.searchsorted of complex numbers")
    table, listed = np.asarray(table, kind), np.asarray(keys, kind).ravel()
    if keys.ndim == 0:
        return np.int64(insertion_point(table, listed[0], side == "right"))
    places = np.empty(len(listed), int)
    for k in range(len(listed)):
        places[k] = insertion_point(table, listed[k], side == "right")
    return places.reshape(keys.shape)


@row(np.digitize, in_subset=True)
def _digitize(x: Value, bins: Value, right: Value = False) -> Value:
    edges = np.asarray(bins)
    side = "left" if known(right) else "right"
    rely_on(np.all(edges == edges), "a bin's edge is NaN")
    rising = np.all(edges[:-1] <= edges[1:])
    if not (rising | np.all(edges[:-1] >= edges[1:])):
        raise ValueError("bins must be monotonically increasing or decreasing")
    places = np.searchsorted(np.where(rising, edges, edges[::-1]), x, side)  # type: ignore[call-overload]
    return np.where(rising, places, len(edges) - places)[()]


def _interpolated(x: Value, xp: Value, fp: Value, left: Value, right: Value) -> Value:
    j = insertion_point(xp, x, True) - 1
    if x != x and len(xp) > 1:
        return x
    if j < 0:
        return left
    if j == len(xp) - 1:
        return right if x > xp[j] else fp[j]
    slope = (fp[j + 1] - fp[j]) / (xp[j + 1] - xp[j])
    y = fp[j] if x == xp[j] else slope * (x - xp[j]) + fp[j]
    if y != y and x != xp[j]:
        y = slope * (x - xp[j + 1]) + fp[j + 1]
        y = fp[j] if y != y and fp[j] == fp[j + 1] else y
    return y


@row(np.interp, in_subset=True)
def _interp(x: Value, xp: Value, fp: Value, left: Value = None, right: Value = None) -> Value:
    if np.iscomplexobj(x) or np.iscomplexobj(xp) or np.iscomplexobj(fp):
        refuse("np.interp of complex numbers")
    at, knots, values = np.asarray(x, float), np.asarray(xp, float), np.asarray(fp, float)
    if knots.ndim != 1 or values.ndim != 1 or len(knots) != len(values):
        raise ValueError("xp and fp must be vectors of the same length")
    rely_on(len(knots) > 0, "np.interp has no sample points")
    below = values[0] if left is None else np.float64(left)
    above = values[-1] if right is None else np.float64(right)
    if at.ndim == 0:
        return _interpolated(at[()], knots, values, below, above)
    listed = at.ravel()
    result = np.empty(len(listed))
    for k in range(len(listed)):
        result[k] = _interpolated(listed[k], knots, values, below, above)
    return result.reshape(at.shape)


def _unique_lines(a: Value, axis: Value, wanted: Value) -> Value:
    """Each line gets its rank among the distinct ones, one column after another."""
    if a.ndim != 2 or a.dtype.kind == "c":
        refuse("np.unique along an axis of anything but a real matrix")
    lines = np.moveaxis(a, axis, 0)
    rely_on(lines.size > 0 and np.all(lines == lines), "lines are empty or hold NaN")
    ranks = np.zeros(len(lines), int)
    for column in lines.T:
        later = np.unique(column, return_inverse=True)[1]
        ranks = np.unique(ranks * len(lines) + later, return_inverse=True)[1]
    found = np.unique(ranks, True, True, True)
    results = [np.moveaxis(lines[found[1]], 0, axis)]
    results += [part for part, flag in zip(found[1:], wanted, strict=True) if known(flag)]
    return results[0] if len(results) == 1 else tuple(results)


@row(np.unique, in_subset=True)
def _unique(
    ar: Value,
    return_index: Value = False,
    return_inverse: Value = False,
    return_counts: Value = False,
    axis: Value = None,
) -> Value:
    if axis is not None and np.ndim(ar) > 1:
        return _unique_lines(np.asarray(ar), axis, (return_index, return_inverse, return_counts))
    if axis is not None and not known(axis in (0, -1)):
        refuse("this axis of np.unique")
    items = np.ravel(ar)
    if items.dtype.kind == "c":
        refuse("np.unique of complex numbers")
    if known(return_index) or known(return_inverse):
        order = np.argsort(items, kind="stable")
        items = items[order]
    else:
        items = np.sort(items)
    first = np.ones(len(items), bool)
    first[1:] = _precedes(items[:-1], items[1:])
    starts = np.flatnonzero(first)
    results = [items[starts]]
    if known(return_index):
        results.append(order[starts])
    if known(return_inverse):
        inverse = np.empty(len(items), int)
        inverse[order] = np.cumsum(first) - 1
        results.append(inverse.reshape(np.shape(ar)))
    if known(return_counts):
        results.append(np.diff(starts, append=len(items)))
    return results[0] if len(results) == 1 else tuple(results)


@row(np.isin, in_subset=True)
def _isin(element: Value, test_elements: Value, *, invert: Value = False) -> Value:
    items, pool = np.asarray(element), np.sort(np.ravel(test_elements))
    if items.ndim == 0:
        refuse("np.isin of a scalar")
    rely_on(len(pool) > 0, "np.isin searches an empty array")
    if np.result_type(items, pool).kind == "f" and "f" not in (items.dtype.kind, pool.dtype.kind):
        refuse("np.isin of these types")
    nearest = pool[np.minimum(np.searchsorted(pool, items), len(pool) - 1)]
    return nearest != items if known(invert) else nearest == items


@row(np.ravel_multi_index, in_subset=True)
def _ravel_multi_index(multi_index: Value, dims: Value) -> Value:
    if len(multi_index) != len(dims) or len(dims) == 0:
        raise ValueError("there must be one index for each dimension")
    position: Value = 0
    for index, extent in zip(tuple(multi_index), tuple(dims), strict=True):
        along = np.asarray(index)
        if along.dtype.kind not in "iu":
            refuse("np.ravel_multi_index of anything but integers")
        if np.any((along < 0) | (along >= extent)):
            raise ValueError("invalid entry in coordinates array")
        position = position * int(extent) + along.astype(int)
    return position


@row(np.union1d, in_subset=True)
def _union1d(ar1: Value, ar2: Value) -> Value:
    return np.unique(np.concatenate((np.ravel(ar1), np.ravel(ar2))))


@row(np.setdiff1d, in_subset=True)
def _setdiff1d(ar1: Value, ar2: Value) -> Value:
    distinct = np.unique(ar1)
    return distinct[~np.isin(distinct, ar2)]


@row(np.intersect1d, in_subset=True)
def _intersect1d(ar1: Value, ar2: Value) -> Value:
    both = np.sort(np.concatenate((np.unique(ar1), np.unique(ar2))))
    return both[:-1][both[1:] == both[:-1]]
