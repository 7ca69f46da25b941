"""Averages, order statistics, covariances and histograms, and reductions that pass over NaN."""

from __future__ import annotations

import numpy as np

from tuner.frontend.functions.searching import insertion_point
from tuner.frontend.functions.subset import axes_of, delivered, known, refuse, rely_on
from tuner.frontend.functions.table import row
from tuner.frontend.values import Value


@row(np.ptp, in_subset=True)
def _ptp(a: Value, axis: Value = None, out: Value = None, keepdims: Value = False) -> Value:
    ends = np.max(a, axis, keepdims=keepdims), np.min(a, axis, keepdims=keepdims)
    return delivered(np.subtract(*ends), out)


@row(np.average, in_subset=True)
def _average(
    a: Value, axis: Value = None, weights: Value = None, *, keepdims: Value = False
) -> Value:
    a = np.asarray(a)
    if weights is None:
        return a.mean(axis, keepdims=keepdims)
    w, axes = np.asarray(weights), axes_of(axis, a)
    if w.ndim == 1 and a.ndim > 1 and axis is not None and len(axes) == 1:
        rely_on(len(w) == a.shape[axes[0]], "the weights do not match the axis")
        w = w[(*(None,) * axes[0], slice(None), *(None,) * (a.ndim - 1 - axes[0]))]
    elif w.ndim != a.ndim:
        refuse("this shape of weights")
    else:
        rely_on(w.shape == a.shape, "the weights have another shape")
    kind = np.result_type(a, w) if a.dtype.kind in "fc" else np.result_type(a, w, np.float64)
    scale = w.sum(axis, kind, keepdims=keepdims)
    if np.any(scale == 0):
        raise ZeroDivisionError("Weights sum to zero, can't be normalized")
    return np.multiply(a, w, dtype=kind).sum(axis, keepdims=keepdims) / scale


# Order statistics


def _sorted_last(a: Value, axes: Value) -> Value:
    """With the given axes made into one, which comes last and is sorted."""
    if a.ndim == 0 or a.dtype.kind in "bc":
        refuse("an order statistic of a scalar, or of booleans or complex numbers,")
    rely_on(a.size > 0, "an order statistic of an empty array")
    kept = a.ndim - len(axes)
    moved = np.moveaxis(a, axes, tuple(range(kept, a.ndim)))
    return np.sort(moved if len(axes) == 1 else moved.reshape((*moved.shape[:kept], -1)))


def _unless_nan(result: Value, greatest: Value) -> Value:
    return np.where(np.isnan(greatest), np.nan, result)


@row(np.median, in_subset=True)
def _median(a: Value, axis: Value = None, out: Value = None, *, keepdims: Value = False) -> Value:
    a = np.asarray(a)
    axes = axes_of(axis, a)
    ranked = _sorted_last(a, axes)
    n = ranked.shape[-1]
    result = _unless_nan(ranked[..., (n - 1) // 2 : n // 2 + 1].mean(-1), ranked[..., -1])
    return delivered(np.expand_dims(result, axes) if known(keepdims) else result[()], out)


def _interpolated_ranks(a: Value, q: Value, weak: Value, axis: Value, keepdims: Value) -> Value:
    axes, fractions = axes_of(axis, a), np.asarray(q)
    if fractions.dtype != np.float64 or fractions.ndim > 1:
        refuse("a quantile that is not a float64, or a vector of them,")
    if not np.all((fractions >= 0) & (fractions <= 1)):
        raise ValueError("Quantiles must be in the range [0, 1]")
    ranked = np.moveaxis(_sorted_last(a, axes), -1, 0)
    place = (len(ranked) - 1) * fractions
    below = np.floor(place).astype(int)
    low, high = ranked[below], ranked[np.minimum(below + 1, len(ranked) - 1)]
    t = np.asarray(place - below)[(..., *(None,) * (ranked.ndim - 1))]
    t = t.astype(a.dtype) if weak and a.dtype.kind == "f" else t
    between = np.where(t >= 0.5, high - (high - low) * (1 - t), low + (high - low) * t)
    result = _unless_nan(between, ranked[-1])
    if known(keepdims):
        return np.expand_dims(result, tuple(k + fractions.ndim for k in axes))
    return result[()]


def _is_python_number(q: Value) -> Value:
    return isinstance(q, (int, float)) and not isinstance(q, np.generic)


@row(np.quantile, in_subset=True)
def _quantile(a: Value, q: Value, axis: Value = None, *, keepdims: Value = False) -> Value:
    return _interpolated_ranks(np.asarray(a), q, _is_python_number(q), axis, keepdims)


@row(np.percentile, in_subset=True)
def _percentile(a: Value, q: Value, axis: Value = None, *, keepdims: Value = False) -> Value:
    fractions = np.divide(q, 100)
    return _interpolated_ranks(np.asarray(a), fractions, _is_python_number(q), axis, keepdims)


# Without NaN


def _of_numbers(statistic: Value, a: Value, axis: Value, leading: Value) -> Value:
    """A statistic of what is not NaN in each lane. It has `leading` axes, which come first."""
    a = np.asarray(a)
    if a.dtype != np.float64 or isinstance(axis, tuple):
        refuse("an order statistic without NaN of another dtype than float64, or of several axes,")
    rely_on(a.size > 0, "an order statistic of an empty array")

    def of_lane(lane: Value) -> Value:
        kept = lane[~np.isnan(lane)]
        return statistic(kept if len(kept) else lane)

    if axis is None or a.ndim == 1:
        return of_lane(a.ravel())
    found = np.apply_along_axis(of_lane, axis, a)
    return np.moveaxis(found, axes_of(axis, a)[0], 0) if leading else found


@row(np.nanmedian, in_subset=True)
def _nanmedian(a: Value, axis: Value = None, *, keepdims: Value = False) -> Value:
    axes, found = axes_of(axis, np.asarray(a)), _of_numbers(np.median, a, axis, 0)
    return np.expand_dims(found, axes) if known(keepdims) else found


@row(np.nanquantile, in_subset=True)
def _nanquantile(a: Value, q: Value, axis: Value = None) -> Value:
    return _of_numbers(lambda lane: np.quantile(lane, q), a, axis, np.ndim(q))


@row(np.nanpercentile, in_subset=True)
def _nanpercentile(a: Value, q: Value, axis: Value = None) -> Value:
    return _of_numbers(lambda lane: np.percentile(lane, q), a, axis, np.ndim(q))


def _filled(a: Value, fill: Value) -> Value:
    a = np.asarray(a)
    return np.where(np.isnan(a), fill, a) if a.dtype.kind in "fc" else a


@row(np.nansum, in_subset=True)
def _nansum(
    a: Value, axis: Value = None, dtype: Value = None, out: Value = None, keepdims: Value = False
) -> Value:
    return np.sum(_filled(a, 0), axis, dtype, out, keepdims)


@row(np.nanprod, in_subset=True)
def _nanprod(
    a: Value, axis: Value = None, dtype: Value = None, out: Value = None, keepdims: Value = False
) -> Value:
    return np.prod(_filled(a, 1), axis, dtype, out, keepdims)


@row(np.nancumsum, in_subset=True)
def _nancumsum(a: Value, axis: Value = None, dtype: Value = None, out: Value = None) -> Value:
    return np.cumsum(_filled(a, 0), axis, dtype, out)


@row(np.nanmean, in_subset=True)
def _nanmean(
    a: Value, axis: Value = None, dtype: Value = None, out: Value = None, keepdims: Value = False
) -> Value:
    return np.mean(a, axis, dtype, out, keepdims, where=~np.isnan(a))


@row(np.nanvar, in_subset=True)
def _nanvar(a: Value, axis: Value = None, *, ddof: Value = 0, keepdims: Value = False) -> Value:
    a = np.asarray(a)
    if a.dtype.kind not in "fc":
        return np.var(a, axis, ddof=ddof, keepdims=keepdims)
    present = ~np.isnan(a)
    spread = np.var(a, axis, ddof=ddof, keepdims=keepdims, where=present)
    return np.where(np.sum(present, axis, keepdims=keepdims) > ddof, spread, np.nan)[()]


@row(np.nanstd, in_subset=True)
def _nanstd(a: Value, axis: Value = None, *, ddof: Value = 0, keepdims: Value = False) -> Value:
    return np.sqrt(np.nanvar(a, axis, ddof=ddof, keepdims=keepdims))


def _extreme(pick: Value, fill: Value, a: Value, axis: Value, keepdims: Value) -> Value:
    best = pick(_filled(a, fill), axis, keepdims=keepdims)
    if best.dtype.kind != "f":
        return best
    return np.where(np.all(np.isnan(a), axis, keepdims=keepdims), np.nan, best)[()]


@row(np.nanmin, in_subset=True)
def _nanmin(a: Value, axis: Value = None, out: Value = None, keepdims: Value = False) -> Value:
    return delivered(_extreme(np.min, np.inf, a, axis, keepdims), out)


@row(np.nanmax, in_subset=True)
def _nanmax(a: Value, axis: Value = None, out: Value = None, keepdims: Value = False) -> Value:
    return delivered(_extreme(np.max, -np.inf, a, axis, keepdims), out)


def _position(pick: Value, fill: Value, a: Value, axis: Value) -> Value:
    if np.any(np.all(np.isnan(a), axis)):
        raise ValueError("All-NaN slice encountered")
    return pick(_filled(a, fill), axis)


@row(np.nanargmin, in_subset=True)
def _nanargmin(a: Value, axis: Value = None) -> Value:
    return _position(np.argmin, np.inf, a, axis)


@row(np.nanargmax, in_subset=True)
def _nanargmax(a: Value, axis: Value = None) -> Value:
    return _position(np.argmax, -np.inf, a, axis)


# Covariance


def _variables(m: Value, rowvar: Value) -> Value:
    """One in each row."""
    m = np.asarray(m)
    if m.ndim > 2:
        raise ValueError("the array has more than 2 dimensions")
    rely_on(m.size > 0, "the covariance of an empty array")
    return m.T if m.ndim == 2 and not known(rowvar) else np.atleast_2d(m)


@row(np.cov, in_subset=True)
def _cov(
    m: Value, y: Value = None, rowvar: Value = True, bias: Value = False, ddof: Value = None
) -> Value:
    x = _variables(m, rowvar)
    if y is not None:
        rely_on(known(rowvar) or np.ndim(y) < 2 or len(y) > 1, "`y` is one observation")
        x = np.concatenate((x, _variables(y, rowvar)))
    if ddof is None:
        ddof = 0 if known(bias) else 1
    rely_on(ddof % 1 == 0, "`ddof` is not an integer")
    x = x.astype(np.result_type(x, np.float64))
    centred = x - x.mean(1, keepdims=True)
    return (centred @ centred.T.conj() * np.divide(1, max(x.shape[1] - ddof, 0))).squeeze()


@row(np.corrcoef, in_subset=True)
def _corrcoef(x: Value, y: Value = None, rowvar: Value = True) -> Value:
    c = np.cov(x, y, rowvar)
    if c.ndim == 0:
        return c / c
    if c.dtype.kind == "c":
        refuse("np.corrcoef of complex numbers")
    spread = np.sqrt(np.diag(c))
    return np.clip(c / spread[:, None] / spread, -1, 1)


# Histograms


def _even_edges(a: Value, count: Value, limits: Value) -> Value:
    if count < 1:
        raise ValueError("`bins` must be positive, when an integer")
    if limits is None:
        rely_on(len(a) > 0, "the range of an empty array")
        limits = a.min(), a.max()
    first, last = limits
    rely_on(first <= last and np.isfinite(first) and np.isfinite(last), "the range is not valid")
    margin = 0.5 * float(first == last)
    edges = np.linspace(first - margin, last + margin, count + 1)
    edges = edges.astype(np.result_type(first, last, a))
    if np.any(edges[:-1] >= edges[1:]):
        raise ValueError("Too many bins for data range")
    return edges, first - margin, last + margin


def _even_counts(a: Value, weights: Value, count: Value, limits: Value) -> Value:
    a = a if a.dtype.kind == "f" else a.astype(float)
    edges, first, last = _even_edges(a, count, limits)
    totals, scale = np.zeros(count, weights.dtype), count / (np.float64(last) - np.float64(first))
    for k in range(len(a)):
        x = a[k]
        if first <= x <= last:
            # The estimate may be one off, by rounding.
            place = max(min(int((np.float64(x) - np.float64(first)) * scale), count - 1), 0)
            place -= int(x < edges[place] and place > 0)
            place += int(x >= edges[place + 1] and place < count - 1)
            totals[place] += weights[k]
    return totals, edges


def _bin(edges: Value, x: Value) -> Value:
    """The last bin holds both its edges."""
    return min(insertion_point(edges, x, True), len(edges) - 1) - 1


def _checked_edges(bins: Value) -> Value:
    edges = np.asarray(bins)
    rely_on(edges.ndim == 1 and len(edges) > 1, "a histogram has no bins")
    rely_on(np.all(edges[:-1] <= edges[1:]), "the edges of the bins do not increase")
    return edges


def _counts_between(a: Value, weights: Value, edges: Value) -> Value:
    totals = np.zeros(len(edges) - 1, weights.dtype)
    for k in range(len(a)):
        if edges[0] <= a[k] <= edges[-1]:
            totals[_bin(edges, a[k])] += weights[k]
    return totals, edges


@row(np.histogram, in_subset=True)
def _histogram(
    a: Value, bins: Value = 10, range: Value = None, density: Value = None, weights: Value = None
) -> Value:
    values = np.ravel(a)
    if weights is None:
        terms = np.ones(len(values), int)
    else:
        rely_on(np.shape(weights) == np.shape(a), "the weights have another shape")
        terms = np.ravel(weights)
    if values.dtype.kind in "bc" or terms.dtype.kind not in "if" or isinstance(bins, str):
        refuse("this form of np.histogram")
    wide = terms.astype(float) if terms.dtype.kind == "f" else terms
    if np.ndim(bins):
        rely_on(np.isfinite(wide).all(), "a weight is not finite")
        totals, edges = _counts_between(values, wide, _checked_edges(bins))
    else:
        totals, edges = _even_counts(values, wide, bins, range)
    totals = totals.astype(terms.dtype)
    if known(density):
        return totals / np.diff(edges).astype(float) / totals.sum(), edges
    return totals, edges


def _edges_along(a: Value, bins: Value, limits: Value) -> Value:
    if np.ndim(bins):
        return _checked_edges(bins)
    if a.dtype != np.float64:
        refuse("np.histogram2d with a number of bins, of anything but float64,")
    return _even_edges(a, bins, limits)[0]


@row(np.histogram2d, in_subset=True)
def _histogram2d(
    x: Value, y: Value, bins: Value = 10, range: Value = None, *, weights: Value = None
) -> Value:
    if np.ndim(x) != 1 or np.ndim(y) != 1 or not isinstance(bins, (int, tuple, list)):
        refuse("this form of np.histogram2d")
    rely_on(len(x) == len(y), "x and y have different lengths")
    p, q = np.stack((x, y))
    pair = (bins, bins) if isinstance(bins, int) or len(bins) != 2 else bins
    limits = (None, None) if range is None else range
    rows, columns = _edges_along(p, pair[0], limits[0]), _edges_along(q, pair[1], limits[1])
    terms = np.ones(len(p)) if weights is None else np.asarray(weights)
    rely_on(terms.shape == p.shape, "the weights have another shape")
    if p.dtype.kind == "c" or terms.dtype.kind == "c":
        refuse("np.histogram2d of complex numbers")
    totals = np.zeros((len(rows) - 1, len(columns) - 1))
    for u, v, term in zip(p, q, terms, strict=True):
        if rows[0] <= u <= rows[-1] and columns[0] <= v <= columns[-1]:
            totals[_bin(rows, u), _bin(columns, v)] += term
    return totals, rows, columns
