"""`math` and `cmath`, which compute in double precision and raise where NumPy would give NaN."""

from __future__ import annotations

import cmath
import functools
import math
from collections.abc import Callable

import numpy as np

from tuner.frontend import scalars, ufuncs
from tuner.frontend.builder import Builder
from tuner.frontend.functions.builtin import as_float
from tuner.frontend.functions.subset import intrinsic, rely_on
from tuner.frontend.functions.table import row
from tuner.frontend.values import Scalar, Value, integer
from tuner.transforms import build
from tuner.transforms.expr import BOOL, FALSE, Const, Expr, Op, Var

_DOMAIN = "math domain error"


def _real(value: float) -> Const:
    return Const(value, scalars.FLOAT)


def _magnitude(x: Expr) -> Expr:
    return build.op("absolute", [x])


def _is_pole(x: Expr) -> Expr:
    return build.all_of(build.less_equal(x, _real(0.0)), build.equal(build.op("floor", [x]), x))


_OUTSIDE: dict[str, Callable[..., Expr]] = {
    "sqrt": lambda x: build.less(x, _real(0.0)),
    "log1p": lambda x: build.less_equal(x, _real(-1.0)),
    "acosh": lambda x: build.less(x, _real(1.0)),
    "atanh": lambda x: build.less_equal(_real(1.0), _magnitude(x)),
    "gamma": _is_pole,
    "lgamma": lambda x: build.all_of(_is_pole(x), scalars.is_finite(x)),
    **dict.fromkeys(("log", "log2", "log10"), lambda x: build.less_equal(x, _real(0.0))),
    **dict.fromkeys(("asin", "acos"), lambda x: build.less(_real(1.0), _magnitude(x))),
    **dict.fromkeys(("sin", "cos", "tan"), lambda x: Op("isinf", (x,), BOOL)),
    "fmod": lambda x, y: build.any_of(
        build.all_of(Op("isinf", (x,), BOOL), Op("equal", (y, y), BOOL)),
        build.all_of(build.equal(y, _real(0.0)), Op("equal", (x, x), BOOL)),
    ),
}
_OVERFLOWING = ("exp", "exp2", "expm1", "sinh", "cosh", "gamma", "lgamma")
_TOTAL = ("tanh", "atan", "asinh", "cbrt", "erf", "erfc", "fabs", "atan2", "copysign")


def _is_negated_natural(b: Builder, expr: Expr) -> bool:
    made = b.assumed.definitions.get(expr) if isinstance(expr, Var) else expr
    if not isinstance(made, Op):
        return isinstance(made, Const) and made.value.real <= 0
    if made.name == "multiply":
        x, y = made.args
        pairs = ((x, y), (y, x))
        return any(_is_negated_natural(b, p) and scalars.is_natural(b, q) for p, q in pairs)
    return made.name == "negative" and scalars.is_natural(b, made.args[0])


def _function(name: str, b: Builder, *values: Value) -> Scalar:
    args = [as_float(b, value).expr for value in values]
    harmless = name == "sqrt" and scalars.is_natural(b, args[0])
    outside = _OUTSIDE[name](*args) if name in _OUTSIDE and not harmless else FALSE
    b.check(build.negate(outside), ValueError, _DOMAIN, deferrable=True)
    operation = f"arc{name[1:]}" if name[0] == "a" else name
    result = b.let(ufuncs.expression(b, operation, args, scalars.FLOAT))
    if name in _OVERFLOWING and not (name == "exp" and _is_negated_natural(b, args[0])):
        scalars.check_overflow(b, result, args)
    return Scalar(result, python=True)


def _register(name: str) -> None:
    if name in ("atan2", "copysign", "fmod"):
        row(getattr(math, name))(lambda b, x, y, /: _function(name, b, x, y))
    else:
        row(getattr(math, name))(lambda b, x, /: _function(name, b, x))


for _name in dict.fromkeys((*_OUTSIDE, *_OVERFLOWING, *_TOTAL, "degrees", "radians")):
    _register(_name)


@row(math.log)
def _log(b: Builder, x: Value, base: Value = None, /) -> Scalar:
    logs = tuple(_function("log", b, value) for value in (x, base) if value is not None)
    return logs[0] if base is None else scalars.python_operation(b, "divide", logs)


@row(math.pow)
def _pow(b: Builder, x: Value, y: Value, /) -> Scalar:
    base, exponent = args = [as_float(b, value).expr for value in (x, y)]
    zero, finite = _real(0.0), build.all_of(*map(scalars.is_finite, args))
    fraction = build.compare("not_equal", build.op("floor", [exponent]), exponent)
    outside = build.any_of(
        build.all_of(build.equal(base, zero), build.less(exponent, zero)),
        build.all_of(build.less(base, zero), fraction),
    )
    b.check(build.negate(build.all_of(finite, outside)), ValueError, _DOMAIN, deferrable=True)
    result = b.let(ufuncs.expression(b, "power", args, scalars.FLOAT))
    scalars.check_overflow(b, result, args)
    return Scalar(result, python=True)


@row(math.hypot)
def _hypot(b: Builder, *coordinates: Value) -> Scalar:
    args = [as_float(b, value).expr for value in coordinates]
    args += [_real(0.0)] * (2 - len(args))
    return Scalar(b.let(functools.reduce(lambda p, q: build.op("hypot", [p, q]), args)), True)


@row(math.gcd)
def _gcd(b: Builder, x: Value, y: Value, /, *more: Value) -> Scalar:
    args = (scalars.as_index(b, value) for value in (x, y, *more))
    return integer(b.let(functools.reduce(lambda p, q: build.op("gcd", [p, q]), args)))


def _rounded(name: str, b: Builder, x: Value, /) -> Scalar:
    return integer(b.let(scalars.to_integer(b, scalars.as_scalar(b, x).expr, name)))


def _test(name: str, b: Builder, x: Value, /) -> Scalar:
    return Scalar(b.let(Op(name, (as_float(b, x).expr,), BOOL)), python=True)


for _name in ("floor", "ceil", "trunc"):
    row(getattr(math, _name))(functools.partial(_rounded, _name))
for _name in ("isnan", "isinf", "isfinite"):
    row(getattr(math, _name))(functools.partial(_test, _name))


@row(math.modf, in_subset=True)
def _modf(x: Value, /) -> Value:
    fraction, whole = np.modf(math.copysign(x, x))
    return float(fraction), float(whole)


@row(math.isclose, in_subset=True)
def _isclose(a: Value, b: Value, *, rel_tol: Value = 1e-09, abs_tol: Value = 0.0) -> Value:
    x, y, relative, absolute = float(a), float(b), float(rel_tol), float(abs_tol)
    if relative < 0 or absolute < 0:
        raise ValueError("tolerances must be non-negative")
    gap = abs(x - y)
    near = gap <= abs(relative * x) or gap <= abs(relative * y) or gap <= absolute
    return x == y or (near and not math.isinf(x) and not math.isinf(y))


@row(math.dist, in_subset=True)
def _dist(p: Value, q: Value, /) -> Value:
    if len(p) != len(q):
        raise ValueError("both points must have the same number of dimensions")
    return math.hypot(*[float(x) - float(y) for x, y in zip(tuple(p), tuple(q), strict=True)])


@row(math.prod, in_subset=True)
def _prod(iterable: Value, /, *, start: Value = 1) -> Value:
    for item in iterable:
        start = start * item
    return start


# Integers


@intrinsic
def _natural(b: Builder, n: Value) -> Scalar:
    value = scalars.as_index(b, n)
    b.check(build.less_equal(0, value), ValueError, "the argument must not be negative")
    return integer(value)


@row(math.lcm, in_subset=True)
def _lcm(x: Value, y: Value, /) -> Value:
    divisor = max(math.gcd(x, y), 1)
    return abs(int(x) // divisor * int(y))


@row(math.isqrt, in_subset=True)
def _isqrt(n: Value, /) -> Value:
    square = _natural(n)
    # The square root of a float is at most one too large, and never too small.
    root = int(math.sqrt(square))
    return root - int(root * root > square)


@row(math.perm, in_subset=True)
def _perm(n: Value, k: Value = None, /) -> Value:
    total, chosen, result = _natural(n), _natural(n if k is None else k), 1
    if chosen > total:
        return 0
    for taken in range(chosen):
        result = result * (total - taken)
    return result


@row(math.factorial, in_subset=True)
def _factorial(n: Value, /) -> Value:
    return math.perm(n)


@row(math.comb, in_subset=True)
def _comb(n: Value, k: Value, /) -> Value:
    total, chosen, result = _natural(n), _natural(k), 1
    if chosen > total:
        return 0
    for taken in range(min(chosen, total - chosen)):
        # Dividing first keeps every step within the result.
        shared = math.gcd(result, taken + 1)
        result = result // shared * ((total - taken) // ((taken + 1) // shared))
    return result


# `cmath`, whose special cases for infinities and NaN are left to Python


def _finite(b: Builder, value: Expr) -> Expr:
    value = b.let(value)
    b.abandon_unless(scalars.is_finite(value), "a complex number is not finite")
    return value


def _as_complex(b: Builder, z: Value) -> Expr:
    return build.cast(scalars.as_scalar(b, z).expr, "complex128")


def _complex_function(name: str, b: Builder, z: Value, /) -> Scalar:
    return Scalar(_finite(b, Op(name, (_finite(b, _as_complex(b, z)),), "complex128")), python=True)


def _complex_test(name: str, b: Builder, z: Value, /) -> Scalar:
    return Scalar(b.let(Op(name, (_as_complex(b, z),), BOOL)), python=True)


for _name in ("exp", "log", "sqrt", "sin", "cos", "tan", "sinh", "cosh", "tanh"):
    row(getattr(cmath, _name))(functools.partial(_complex_function, _name))
for _name in ("isnan", "isinf", "isfinite"):
    row(getattr(cmath, _name))(functools.partial(_complex_test, _name))


@row(cmath.phase, in_subset=True)
def _phase(z: Value, /) -> Value:
    return math.atan2(complex(z).imag, complex(z).real)


@row(cmath.polar, in_subset=True)
def _polar(z: Value, /) -> Value:
    return abs(complex(z)), cmath.phase(z)


@row(cmath.rect, in_subset=True)
def _rect(r: Value, phi: Value, /) -> Value:
    rely_on(math.isfinite(r) and math.isfinite(phi), "a complex number is not finite")
    return complex(float(r) * math.cos(phi), float(r) * math.sin(phi))
