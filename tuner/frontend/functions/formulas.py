"""Functions of each element that are short formulas in other ones."""

from __future__ import annotations

import numpy as np

from tuner.frontend.functions.subset import delivered, known, refuse, rely_on
from tuner.frontend.functions.table import row
from tuner.frontend.values import Value


def _power_of_ten(n: Value) -> Value:
    """Exactly: by multiplications, each of which is exact."""
    if known(n > 22):
        refuse("rounding to more than 22 digits")
    return 10.0 * _power_of_ten(n - 1) if known(n > 0) else 1.0


@row(np.round, np.around, method="round", in_subset=True)
def _round(a: Value, decimals: Value = 0, out: Value = None) -> Value:
    a = np.asarray(a)
    if a.dtype.kind in "bc" or not isinstance(decimals, (int, np.integer)):
        refuse("this form of np.round")
    if known(decimals < 0):
        scale = _power_of_ten(-decimals)
        return delivered((np.rint(a / scale) * scale).astype(a.dtype), out)
    if a.dtype.kind != "f":
        return delivered(np.positive(a), out)
    if known(decimals == 0):
        return delivered(np.rint(a), out)
    scale = _power_of_ten(decimals)
    return delivered(np.rint(a * scale) / scale, out)


def _halves(x: Value) -> Value:
    """Two floats of at most 26 bits each, whose sum is `x`."""
    spread = x * 134217729.0
    high = spread - (spread - x)
    return high, x - high


def _rounded_float(x: Value, ndigits: Value) -> Value:
    """Python rounds the exact decimal value, so the product's own error decides a seeming tie."""
    scale = _power_of_ten(ndigits)
    y = x * scale
    rely_on(not 2.0**52 <= abs(y) < 2.0**55, "a float is rounded near its last digit")
    (p, q), (r, s) = _halves(x), _halves(scale)
    error = ((p * r - y) + p * s + q * r) + q * s
    nearest = np.rint(y)
    tied = abs(y - nearest) == 0.5 and error != 0
    nearest = np.copysign(y + np.copysign(0.5, error), y) if tied else nearest
    return float(nearest / scale if abs(y) < 2.0**52 else x)


@row(round, in_subset=True)
def _builtin_round(number: Value, ndigits: Value = None) -> Value:
    if not isinstance(number, (int, float, np.integer, np.floating)):
        refuse("round() of anything but a real number")
    if ndigits is None:
        return int(np.rint(number) if isinstance(number, (float, np.floating)) else number)
    if isinstance(number, np.generic):
        return np.round(number, ndigits)
    if not isinstance(ndigits, int) or known(ndigits < 0):
        refuse("round() to a negative number of digits")
    return int(number) if isinstance(number, int) else _rounded_float(number, ndigits)


@row(np.sinc, in_subset=True)
def _sinc(x: Value) -> Value:
    angle = np.pi * np.asarray(x)
    y = np.where(angle, angle, np.finfo(angle.dtype).eps)
    return np.sin(y) / y


@row(np.angle, in_subset=True)
def _angle(z: Value, deg: Value = False) -> Value:
    z = np.asarray(z)
    radians = np.arctan2(z.imag if z.dtype.kind == "c" else 0, z.real)
    return radians * (180 / np.pi) if known(deg) else radians


@row(np.divmod, in_subset=True)
def _divmod(x1: Value, x2: Value, /) -> Value:
    return np.floor_divide(x1, x2), np.remainder(x1, x2)


@row(np.modf, in_subset=True)
def _modf(x: Value, /) -> Value:
    real = np.copysign(x, x)
    whole = np.trunc(real)
    return np.copysign(np.where(np.isinf(real), 0, real - whole), real), whole


@row(np.isposinf, in_subset=True)
def _isposinf(x: Value) -> Value:
    return np.isinf(x) & ~np.signbit(x)


@row(np.isneginf, in_subset=True)
def _isneginf(x: Value) -> Value:
    return np.isinf(x) & np.signbit(x)


def _operand(value: Value) -> Value:
    """A sequence as an array. Python's numbers stay as they are, to promote weakly."""
    return value if np.isscalar(value) else np.asarray(value)


@row(np.isclose, in_subset=True)
def _isclose(
    a: Value, b: Value, rtol: Value = 1e-05, atol: Value = 1e-08, equal_nan: Value = False
) -> Value:
    x, y = _operand(a), _operand(b) * 1.0
    close = np.less_equal(abs(x - y), atol + rtol * abs(y)) & np.isfinite(y) | (x == y)
    return close | np.isnan(x) & np.isnan(y) if known(equal_nan) else close


@row(np.allclose, in_subset=True)
def _allclose(
    a: Value, b: Value, rtol: Value = 1e-05, atol: Value = 1e-08, equal_nan: Value = False
) -> Value:
    return bool(np.all(np.isclose(a, b, rtol, atol, equal_nan)))


@row(np.array_equal, in_subset=True)
def _array_equal(a1: Value, a2: Value, equal_nan: Value = False) -> Value:
    x, y = np.asarray(a1), np.asarray(a2)
    if x.shape != y.shape:
        return False
    return bool(np.all((x == y) | np.isnan(x) & np.isnan(y) if known(equal_nan) else x == y))


@row(np.nan_to_num, in_subset=True)
def _nan_to_num(
    x: Value, copy: Value = True, nan: Value = 0.0, posinf: Value = None, neginf: Value = None
) -> Value:
    result = np.array(x) if known(copy) else np.asarray(x)
    if result.dtype.kind in "fc":
        largest = np.finfo(result.dtype).max
        high, low = largest if posinf is None else posinf, -largest if neginf is None else neginf
        for part in (result.real, result.imag) if result.dtype.kind == "c" else (result,):
            bounded = np.where(np.isinf(part), np.where(part > 0, high, low), part)
            part[...] = np.where(np.isnan(part), nan, bounded)
    return result if result.ndim else result[()]


@row(np.select, in_subset=True)
def _select(condlist: Value, choicelist: Value, default: Value = 0) -> Value:
    if len(condlist) != len(choicelist) or len(condlist) == 0:
        raise ValueError("np.select needs as many choices as conditions, and at least one")
    choices = tuple(_operand(choice) for choice in (*choicelist, default))
    kind = np.result_type(*choices)
    result = np.asarray(choices[-1], kind)
    for condition, choice in zip(tuple(condlist)[::-1], choices[-2::-1], strict=True):
        if np.asarray(condition).dtype.kind != "b":
            raise TypeError("each condition should be a boolean array")
        result = np.where(condition, np.asarray(choice, kind), result)
    return result
