"""Differences, integrals, polynomials and convolutions of sampled values."""

from __future__ import annotations

import numpy as np

from tuner.frontend import arrays, scalars
from tuner.frontend.builder import Builder
from tuner.frontend.functions import arguments
from tuner.frontend.functions.elementwise import common_dtype
from tuner.frontend.functions.subset import axes_of, intrinsic, known, refuse, rely_on, settled
from tuner.frontend.functions.table import row
from tuner.frontend.values import Array, Index, Value
from tuner.transforms import build
from tuner.transforms.expr import ZERO, Expr


@row(np.diff, in_subset=True)
def _diff(
    a: Value, n: Value = 1, axis: Value = -1, prepend: Value = None, append: Value = None
) -> Value:
    if known(n == 0):
        return a
    a = np.asarray(a)
    if known(n < 0) or a.ndim == 0:
        raise ValueError("diff needs a non-negative order and at least one dimension")
    (at,) = axes_of((axis,), a)
    if prepend is not None:
        a = np.concatenate((_as_edge(prepend, a, at), a), at)
    if append is not None:
        a = np.concatenate((a, _as_edge(append, a, at)), at)
    later, earlier = _neighbours(a, at)
    return np.diff(later != earlier if a.dtype.kind == "b" else later - earlier, n - 1, at)


def _as_edge(values: Value, a: Value, axis: Value) -> Value:
    if np.ndim(values):
        return values
    return np.broadcast_to(values, (*a.shape[:axis], 1, *a.shape[axis + 1 :]))


def _neighbours(a: Value, axis: Value) -> Value:
    before = (slice(None),) * axis
    return a[(*before, slice(1, None))], a[(*before, slice(None, -1))]


@intrinsic
def _even_slope(b: Builder, f: Array, axis: Value, spacing: Value) -> Array:
    """Central differences, and one-sided ones at both ends."""
    at, gap = arguments.axis(b, axis, f.rank), scalars.as_scalar(b, spacing)
    dtype, last = common_dtype(f, gap), build.sub(f.shape[at], 1)
    single = b.let(build.cast(gap.expr, dtype))
    double = b.let(build.op("add", [single, single]))

    def entry(index: Index) -> Expr:
        def quotient(low: Expr, high: Expr, run: Expr) -> Expr:
            ends = (f.at((*index[:at], k, *index[at + 1 :])) for k in (high, low))
            rise = build.cast(build.op("subtract", ends), dtype)
            return build.cast(build.op("divide", [rise, run]), f.dtype)

        i = index[at]
        central = quotient(build.sub(i, 1), build.add(i, 1), double)
        later = build.choose(
            build.less(i, last), central, quotient(build.sub(last, 1), last, single)
        )
        return build.choose(build.less(i, 1), quotient(ZERO, build.const(1), single), later)

    return arrays.tabulate(b, f.shape, entry, arrays.memory_order(f))


def _uneven_slope(f: Value, axis: Value, coordinates: Value, second_order: Value) -> Value:
    x = np.asarray(coordinates)
    if x.ndim != 1 or len(x) != f.shape[axis]:
        raise ValueError("distances must be scalars, or match the length of the dimension")
    dx = np.diff(x if x.dtype.kind == "f" else x.astype(float))
    result = np.empty_like(f)
    y, out = np.moveaxis(f, axis, -1), np.moveaxis(result, axis, -1)
    if np.all(dx == dx[0]):
        out[..., 1:-1] = (y[..., 2:] - y[..., :-2]) / (2.0 * dx[0])
    else:
        p, q = dx[:-1], dx[1:]
        behind = -q / (p * (p + q)) * y[..., :-2] + (q - p) / (p * q) * y[..., 1:-1]
        out[..., 1:-1] = behind + p / (q * (p + q)) * y[..., 2:]
    out[..., 0] = _end_slope(y, dx, second_order)
    out[..., -1] = _end_slope(y[..., ::-1], -dx[::-1], second_order)
    return result


def _end_slope(y: Value, dx: Value, second_order: Value) -> Value:
    if not second_order:
        return (y[..., 1] - y[..., 0]) / dx[0]
    p, q = dx[0], dx[1]
    near = -(2.0 * p + q) / (p * (p + q)) * y[..., 0] + (p + q) / (p * q) * y[..., 1]
    return near - p / (q * (p + q)) * y[..., 2]


def _slope(f: Value, axis: Value, spacing: Value, second_order: Value) -> Value:
    if f.shape[axis] < 2 + second_order:
        raise ValueError("Shape of array too small to calculate a numerical gradient")
    if np.ndim(spacing):
        return _uneven_slope(f, axis, spacing, second_order)
    result = _even_slope(f, axis, spacing)
    if second_order:
        y, out = np.moveaxis(f, axis, 0), np.moveaxis(result, axis, 0)
        out[0] = -1.5 / spacing * y[0] + 2.0 / spacing * y[1] + -0.5 / spacing * y[2]
        out[-1] = 0.5 / spacing * y[-3] + -2.0 / spacing * y[-2] + 1.5 / spacing * y[-1]
    return result


@row(np.gradient, in_subset=True)
def _gradient(f: Value, *varargs: Value, axis: Value = None, edge_order: Value = 1) -> Value:
    f = np.asarray(f)
    second_order = known(edge_order == 2)
    if f.dtype.kind == "b" or not (second_order or known(edge_order == 1)):
        refuse("this form of np.gradient")
    f = f if f.dtype.kind in "fc" else f.astype(float)
    axes, spacings = axes_of(axis, f), varargs if varargs else (1.0,)
    if len(spacings) == 1 and np.ndim(spacings[0]) == 0:
        spacings = spacings * len(axes)
    if len(spacings) != len(axes):
        raise TypeError("invalid number of arguments")
    slopes = [_slope(f, k, dx, second_order) for k, dx in zip(axes, spacings, strict=True)]
    return slopes[0] if len(axes) == 1 else tuple(slopes)


@row(np.trapezoid, in_subset=True)
def _trapezoid(y: Value, x: Value = None, dx: Value = 1.0, axis: Value = -1) -> Value:
    y = np.asarray(y)
    (at,) = axes_of((axis,), y)
    if x is not None and np.ndim(x) == 1:
        dx = np.diff(x)[(slice(None), *(None,) * (y.ndim - 1 - at))]
    elif x is not None:
        dx = np.diff(x, axis=axis)
    later, earlier = _neighbours(y, at)
    return (dx * (later + earlier) / 2.0).sum(axis)


@row(np.polyval, in_subset=True)
def _polyval(p: Value, x: Value) -> Value:
    coefficients, x = np.asarray(p), np.asarray(x)
    if coefficients.ndim != 1:
        refuse("np.polyval with a matrix of coefficients")
    rely_on(len(coefficients) > 0, "a polynomial has no coefficients")
    y = np.zeros_like(x) * x + coefficients[0]
    for coefficient in tuple(coefficients[1:]):
        y = y * x + coefficient
    return y


def _sliding_products(signal: Value, weights: Value, mode: Value, mirrored: Value) -> Value:
    """The correlation of a signal with weights that are no longer than it."""
    n, m = len(signal), len(weights)
    if mode == "valid":
        return np.lib.stride_tricks.sliding_window_view(signal, m) @ weights
    if mode not in ("full", "same"):
        refuse("this mode of a convolution")
    # Each product with the padding must be zero.
    rely_on(np.isfinite(weights).all(), "a convolution's weights are not finite")
    left = m - 1 if mode == "full" else (m - 1) // 2 if mirrored else m // 2
    padded = np.zeros(n + (2 * (m - 1) if mode == "full" else m - 1), signal.dtype)
    padded[left : left + n] = signal
    return np.lib.stride_tricks.sliding_window_view(padded, m) @ weights


def _signal(a: Value) -> Value:
    signal = np.atleast_1d(a)
    if signal.ndim != 1 or len(signal) == 0:
        raise ValueError("the operands must be vectors, and not empty")
    return signal


@row(np.convolve, in_subset=True)
def _convolve(a: Value, v: Value, mode: Value = "full") -> Value:
    x, y = _signal(a), _signal(v)
    if settled(len(x) < len(y)):
        return _sliding_products(y, x[::-1], mode, False)
    return _sliding_products(x, y[::-1], mode, False)


@row(np.correlate, in_subset=True)
def _correlate(a: Value, v: Value, mode: Value = "valid") -> Value:
    if np.ndim(a) != 1 or np.ndim(v) != 1:
        raise ValueError("the operands must be vectors")
    x, y = _signal(a), _signal(v).conj()
    if settled(len(x) < len(y)):
        return _sliding_products(y[::-1], x[::-1], mode, True)
    return _sliding_products(x, y, mode, False)


@row(np.vander, in_subset=True)
def _vander(x: Value, N: Value = None, increasing: Value = False) -> Value:
    points = np.asarray(x)
    if points.ndim != 1:
        raise ValueError("x must be a one-dimensional array or sequence.")
    columns = len(points) if N is None else N
    factors = np.ones((len(points), columns), np.promote_types(points.dtype, int))
    factors[:, 1:] = points[:, None]
    powers = np.cumprod(factors, 1)
    return powers if known(increasing) else powers[:, ::-1].copy()


@row(np.unwrap, in_subset=True)
def _unwrap(
    p: Value, discont: Value = None, axis: Value = -1, *, period: Value = 2 * np.pi
) -> Value:
    phases = np.asarray(p)
    if phases.dtype.kind != "f":
        refuse("np.unwrap of anything but floats")
    (at,) = axes_of((axis,), phases)
    jumps, half = np.diff(phases, axis=at), period / 2
    least = (jumps + half) % period - half
    least = np.where((least == -half) & (jumps > 0), half, least)
    result = phases.astype(least.dtype)
    later, _ = _neighbours(result, at)
    later += np.where(abs(jumps) < (half if discont is None else discont), 0, least - jumps).cumsum(
        at
    )
    return result


def _window_angles(M: Value) -> Value:
    """From -pi to pi. One point alone is in the middle."""
    if not isinstance(M, (int, np.integer)):
        refuse("a window whose length is not an integer")
    return np.pi * np.arange(1 - int(M), int(M), 2) / max(int(M) - 1, 1)


@row(np.hanning, in_subset=True)
def _hanning(M: Value) -> Value:
    return 0.5 + 0.5 * np.cos(_window_angles(M))


@row(np.hamming, in_subset=True)
def _hamming(M: Value) -> Value:
    return 0.54 + 0.46 * np.cos(_window_angles(M))


@row(np.blackman, in_subset=True)
def _blackman(M: Value) -> Value:
    angles = _window_angles(M)
    return 0.42 + 0.5 * np.cos(angles) + 0.08 * np.cos(2 * angles)


@row(np.polyfit, in_subset=True)
def _polyfit(x: Value, y: Value, deg: Value, *, w: Value = None, cov: Value = False) -> Value:
    points, values, terms = np.asarray(x) + 0.0, np.asarray(y) + 0.0, int(deg) + 1
    if points.dtype != np.float64 or points.ndim != 1 or values.ndim != 1:
        refuse("np.polyfit of anything but two vectors, the first in double precision,")
    rely_on(0 < terms <= len(points) == len(values), "the points do not determine a polynomial")
    powers = np.vander(points, terms)
    if w is not None:
        rely_on(np.shape(w) == points.shape, "the weights do not match the points")
        powers, values = powers * np.asarray(w)[:, None], values * w
    scale = np.sqrt((powers * powers).sum(0))
    scaled = powers / scale
    solution = np.linalg.lstsq(scaled, values)[0]
    if cov is False:
        return solution / scale
    rely_on(np.linalg.matrix_rank(scaled) == terms < len(points), "a fit has no residuals")
    covariance = np.linalg.inv(scaled.T @ scaled) / np.outer(scale, scale)
    if cov is True:
        covariance *= ((values - scaled @ solution) ** 2).sum() / (len(points) - terms)
    elif cov != "unscaled":
        refuse("this `cov` of np.polyfit")
    return solution / scale, covariance
