"""The `math` module, which computes in float64 and raises where NumPy would give NaN."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

from tuner.frontend import scalars, ufuncs
from tuner.frontend.builder import Builder
from tuner.frontend.functions.builtin import as_float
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
    **dict.fromkeys(("log", "log2", "log10"), lambda x: build.less_equal(x, _real(0.0))),
    **dict.fromkeys(("asin", "acos"), lambda x: build.less(_real(1.0), _magnitude(x))),
    **dict.fromkeys(("sin", "cos", "tan"), lambda x: Op("isinf", (x,), BOOL)),
    "fmod": lambda x, y: build.any_of(
        build.all_of(Op("isinf", (x,), BOOL), Op("equal", (y, y), BOOL)),
        build.all_of(build.equal(y, _real(0.0)), Op("equal", (x, x), BOOL)),
    ),
}
_OVERFLOWING = ("exp", "exp2", "expm1", "sinh", "cosh", "gamma")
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
def _hypot(b: Builder, x: Value, y: Value, /, *more: Value) -> Scalar:
    args = (as_float(b, value).expr for value in (x, y, *more))
    return Scalar(b.let(functools.reduce(lambda p, q: build.op("hypot", [p, q]), args)), True)


@row(math.gcd)
def _gcd(b: Builder, x: Value, y: Value, /) -> Scalar:
    return integer(b.let(build.op("gcd", [scalars.as_index(b, x), scalars.as_index(b, y)])))


def _rounded(name: str, b: Builder, x: Value, /) -> Scalar:
    return integer(b.let(scalars.to_integer(b, scalars.as_scalar(b, x).expr, name)))


def _test(name: str, b: Builder, x: Value, /) -> Scalar:
    return Scalar(b.let(Op(name, (as_float(b, x).expr,), BOOL)), python=True)


for _name in ("floor", "ceil", "trunc"):
    row(getattr(math, _name))(functools.partial(_rounded, _name))
for _name in ("isnan", "isinf", "isfinite"):
    row(getattr(math, _name))(functools.partial(_test, _name))
