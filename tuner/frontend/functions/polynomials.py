"""Polynomials as vectors of coefficients, and Gauss's quadratures, which are eigenproblems."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from tuner.frontend import arrays, scalars
from tuner.frontend.builder import Builder
from tuner.frontend.functions import library
from tuner.frontend.functions.subset import known, refuse, rely_on
from tuner.frontend.functions.table import row
from tuner.frontend.values import Value
from tuner.transforms import build


def _coefficients(p: Value) -> Value:
    if np.ndim(p) != 1:
        refuse("a polynomial that is not a vector")
    return np.asarray(p)


@row(np.polyder, in_subset=True)
def _polyder(p: Value, m: Value = 1) -> Value:
    p = _coefficients(p)
    if known(m < 1):
        refuse("a derivative of this order")
    derivative = p[:-1] * np.arange(len(p) - 1, 0, -1)
    return derivative if known(m == 1) else _polyder(derivative, m - 1)


@row(np.polyint, in_subset=True)
def _polyint(p: Value) -> Value:
    p = _coefficients(p)
    return np.concatenate((p / np.arange(len(p), 0, -1), np.zeros(1)))


def _aligned(p: Value, other: Value) -> Value:
    p = _coefficients(p)
    return np.concatenate((np.zeros(max(len(other) - len(p), 0), p.dtype), p))


@row(np.polyadd, in_subset=True)
def _polyadd(a1: Value, a2: Value) -> Value:
    return _aligned(a1, a2) + _aligned(a2, a1)


@row(np.polysub, in_subset=True)
def _polysub(a1: Value, a2: Value) -> Value:
    return _aligned(a1, a2) - _aligned(a2, a1)


@row(np.polymul, in_subset=True)
def _polymul(a1: Value, a2: Value) -> Value:
    p, q = np.trim_zeros(_coefficients(a1), "f"), np.trim_zeros(_coefficients(a2), "f")
    rely_on(len(p) > 0 and len(q) > 0, "a polynomial is zero")
    return np.convolve(p, q)


@row(np.poly1d, in_subset=True)
def _poly1d(c_or_r: Value) -> Value:
    """Only to be called."""
    p = np.trim_zeros(_coefficients(c_or_r), "f")
    rely_on(len(p) > 0, "a polynomial is zero")
    return lambda x: np.polyval(p, x)


@row(np.polynomial.polynomial.polyval, in_subset=True)
def _ascending_polyval(x: Value, c: Value) -> Value:
    c, x = _coefficients(c) + 0.0, np.asarray(x) if isinstance(x, (tuple, list)) else x
    y = c[-1] + x * 0
    for coefficient in c[-2::-1]:
        y = coefficient + y * x
    return y


def _clenshaw(step: Value, last: Value, x: Value, c: Value) -> Value:
    """Sums a series by NumPy's recurrence. `step` takes the degree and the two running terms."""
    c, x = _coefficients(c), np.asarray(x) if isinstance(x, (tuple, list)) else x
    if c.dtype.kind == "c" or c.dtype == np.float32:
        refuse("a series whose coefficients are complex or in single precision")
    if np.asarray(x).dtype != np.float64:
        refuse("a series at points that are not in double precision")
    c = c.astype(np.float64)
    if known(len(c) == 1):
        return c[0] + last(0, x)
    level = np.ones_like(x, np.float64)[()]
    low, high = c[-2] * level, c[-1] * level
    for degree in range(len(c) - 2, 0, -1):
        low, high = step(c[degree - 1], degree, low, high, x)
    return low + last(high, x)


@row(np.polynomial.chebyshev.chebval, in_subset=True)
def _chebval(x: Value, c: Value) -> Value:
    return _clenshaw(lambda a, n, p, q, x: (a - q, p + q * (2 * x)), lambda q, x: q * x, x, c)


@row(np.polynomial.legendre.legval, in_subset=True)
def _legval(x: Value, c: Value) -> Value:
    def step(a: Value, n: Value, p: Value, q: Value, x: Value) -> Value:
        return a - q * (n / (n + 1)), p + q * x * ((2 * n + 1) / (n + 1))

    return _clenshaw(step, lambda q, x: q * x, x, c)


@row(np.polynomial.hermite.hermval, in_subset=True)
def _hermval(x: Value, c: Value) -> Value:
    def step(a: Value, n: Value, p: Value, q: Value, x: Value) -> Value:
        return a - q * (2 * n), p + q * (x * 2)

    return _clenshaw(step, lambda q, x: q * (x * 2), x, c)


@row(np.polynomial.hermite_e.hermeval, in_subset=True)
def _hermeval(x: Value, c: Value) -> Value:
    return _clenshaw(lambda a, n, p, q, x: (a - q * n, p + q * x), lambda q, x: q * x, x, c)


def _quadrature(function: Callable[..., Any], b: Builder, deg: Value) -> Value:
    count = scalars.as_index(b, deg)
    b.check(build.less(0, count), ValueError, "deg must be a positive integer")
    outputs = tuple(arrays.empty(b, (count,), scalars.FLOAT) for _ in range(2))
    library.ask(b, function, [deg], {}, outputs)
    return outputs


for _function in (
    np.polynomial.legendre.leggauss,
    np.polynomial.hermite.hermgauss,
    np.polynomial.laguerre.laggauss,
):
    row(_function, in_library=True)(functools.partial(_quadrature, _function))
