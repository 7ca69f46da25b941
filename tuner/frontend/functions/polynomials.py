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
