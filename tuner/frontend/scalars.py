"""Conversions between scalar types, and arithmetic between Python's own numbers."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from tuner.frontend.builder import Builder, Restart
from tuner.frontend.powers import small_power
from tuner.frontend.values import Array, Raises, Refusal, Scalar, Value, describe, number
from tuner.transforms import build
from tuner.transforms.expr import (
    BOOL,
    INDEX,
    Const,
    DType,
    Expr,
    Load,
    Op,
    Var,
    integer_range,
    is_complex,
    is_float,
    is_integer,
)

FLOAT = "float64"
_SAFE_INTEGER = 1 << 59
_LARGEST_UNROLLED_POWER = 4
"""Higher powers by repeated multiplication would not stay within 4 ulp."""

OPERATORS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "floor_divide": operator.floordiv,
    "remainder": operator.mod,
    "power": operator.pow,
    "left_shift": operator.lshift,
    "right_shift": operator.rshift,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "negative": operator.neg,
    "positive": operator.pos,
    "invert": lambda a: ~int(a),
    "absolute": abs,
    **build.COMPARISONS,
}


def promotion_type(dtype: DType, python: bool) -> Any:
    """What `np.result_type` should be given for such a scalar."""
    return np.dtype(dtype).type(0).item() if python else np.dtype(dtype)


_WIDENED = ContextVar[list[DType]]("widened")


@contextmanager
def widenings() -> Iterator[list[DType]]:
    """Collects the dtypes that scalars of different dtypes are joined to meanwhile."""
    found: list[DType] = []
    token = _WIDENED.set(found)
    try:
        yield found
    finally:
        _WIDENED.reset(token)


def joined(a: tuple[DType, bool], b: tuple[DType, bool]) -> tuple[DType, bool]:
    """The type of a variable that has either type, depending on the path."""
    dtype = np.result_type(promotion_type(*a), promotion_type(*b)).name
    if a[0] != b[0]:
        _WIDENED.get([]).append(dtype)
    return dtype, a[1] and b[1]


def as_scalar(b: Builder, value: Value) -> Scalar:
    if isinstance(value, Array) and not value.rank:
        return Scalar(b.let(value.at(())))
    if not isinstance(value, Scalar):
        raise Refusal(f"a number is needed here, not {describe(value)}")
    return value


def as_index(b: Builder, value: Value) -> Expr:
    """As `operator.index` would give it."""
    scalar = as_scalar(b, value)
    if not is_integer(scalar.dtype) and not (scalar.dtype == BOOL and scalar.python):
        raise Raises(TypeError, f"a {scalar.dtype} cannot be interpreted as an integer")
    return widened(b, scalar.expr)


def widened(b: Builder, expr: Expr) -> Expr:
    """An integer as int64, seeing through narrow arithmetic that cannot have wrapped."""
    source = b.assumed.definitions.get(expr) if isinstance(expr, Var) else None
    if expr.dtype not in (INDEX, "uint64") and isinstance(source, Op):
        integers = all(is_integer(arg.dtype) for arg in source.args)
        if integers and source.name in ("add", "subtract", "cast"):
            wide = build.op(source.name, [widened(b, arg) for arg in source.args], INDEX)
            if b.proves(in_range(wide, expr.dtype)):
                return wide
    return build.cast(expr, INDEX)


def in_range(expr: Expr, dtype: DType) -> Expr:
    low, high = integer_range(dtype)
    limits = [build.less_equal(low, expr)] if low > -(1 << 63) else []
    return build.all_of(*limits, *([build.less_equal(expr, high)] if high < (1 << 63) - 1 else []))


def is_true(expr: Expr) -> Expr:
    if expr.dtype == BOOL:
        return expr
    return build.compare("not_equal", expr, build.const(0, expr.dtype))


def is_finite(expr: Expr) -> Expr:
    if isinstance(expr, Const):
        return build.const(bool(np.isfinite(expr.value)), BOOL)
    return Op("isfinite", (expr,), BOOL)


def operand(b: Builder, scalar: Scalar, dtype: DType) -> Expr:
    """A scalar as an operand of a ufunc that computes in `dtype`."""
    if scalar.python and scalar.dtype == INDEX and is_integer(dtype):
        message = f"Python integer out of bounds for {dtype}"
        b.check(in_range(scalar.expr, dtype), OverflowError, message, deferrable=True)
    return converted(b, scalar.expr, dtype)


def narrowed(b: Builder, scalar: Scalar, dtype: DType) -> Expr:
    """A scalar in the type that it shares with others, where Python would keep its own."""
    if scalar.python and scalar.dtype == INDEX and is_integer(dtype):
        if not b.lessons.sentinels and abs(b.assumed.example(scalar.expr) or 0) >= 1 << 62:
            b.lessons.sentinels = True
            raise Restart
        b.abandon_unless(in_range(scalar.expr, dtype), f"a Python integer does not fit {dtype}")
    return converted(b, scalar.expr, dtype)


def converted(b: Builder, expr: Expr, dtype: DType) -> Expr:
    """A cast, without the detour through an integer where that came from a rounded float."""
    if is_float(dtype) and isinstance(expr, Op) and expr.name == "cast" and expr.dtype == INDEX:
        source = expr.args[0]
        made = b.assumed.definitions.get(source) if isinstance(source, Var) else None
        if isinstance(made, Op) and made.name == "whole":
            return build.cast(source, dtype)
    return build.cast(expr, dtype)


def to_integer(b: Builder, expr: Expr, rounding: str = "trunc") -> Expr:
    """Python's `int(x)`, `math.floor(x)` and their kin."""
    if is_complex(expr.dtype):
        raise Refusal("a complex number is converted to an integer", "take its real part")
    if expr.dtype == "uint64":
        fits = build.less(expr, Const(1 << 63, "uint64"))
        b.check(fits, OverflowError, "the integer does not fit in 64 bits", deferrable=True)
    if not is_float(expr.dtype):
        return widened(b, expr)
    if isinstance(expr, Const) and abs(expr.value) < 1 << 62:
        return Const(int(getattr(np, rounding)(expr.value)))
    b.check(
        Op("equal", (expr, expr), BOOL), ValueError, "cannot convert float NaN to integer", True
    )
    small = build.less(build.op("absolute", [expr]), build.const(2.0**63, expr.dtype))
    b.check(small, OverflowError, "cannot convert the float to a 64-bit integer", True)
    return build.cast(b.let(Op("whole", (Op(rounding, (expr,), expr.dtype),), expr.dtype)), INDEX)


def assigned(b: Builder, scalar: Scalar, dtype: DType) -> Expr:
    """A scalar as `array[...] = scalar` converts it."""
    expr = scalar.expr
    if expr.dtype == dtype or dtype == BOOL:
        return is_true(expr) if dtype == BOOL else expr
    if is_complex(expr.dtype) and not is_complex(dtype) and scalar.python:
        raise Raises(TypeError, "a complex number cannot be converted to a real type")
    # NumPy scalars reach signed elements by way of Python's int, and unsigned ones by a C cast.
    checked = scalar.python or dtype.startswith("int")
    if checked and is_integer(dtype) and not is_complex(expr.dtype):
        return operand(b, Scalar(to_integer(b, expr), python=True), dtype)
    return converted(b, expr, dtype)


def is_natural(b: Builder, expr: Expr, depth: int = 8) -> bool:
    """Whether a float is never below zero, by its form. It may be NaN."""
    expr = b.assumed.definitions.get(expr, expr) if isinstance(expr, Var) else expr
    match expr:
        case Const(value=float(value) | int(value)):
            return value >= 0
        case Op(name="square" | "absolute" | "sqrt" | "exp" | "hypot") if is_float(expr.dtype):
            return True
        case Op(name="multiply", args=(x, y)) if x == y and is_float(expr.dtype):
            return True
        case Op(name="add" | "multiply" | "cast", args=args) if depth and is_float(expr.dtype):
            return all(is_natural(b, arg, depth - 1) for arg in args)
    return False


def python_operation(b: Builder, name: str, operands: tuple[Scalar, ...]) -> Scalar:
    """An operator on bools, ints, floats and complexes, with Python's types and exceptions."""
    exprs = [scalar.expr for scalar in operands]
    if all(isinstance(expr, Const) for expr in exprs):
        return _folded(name, [expr.value for expr in exprs if isinstance(expr, Const)])
    kinds = {expr.dtype for expr in exprs}
    dtype = next((kind for kind in ("complex128", FLOAT) if kind in kinds), INDEX)
    if kinds == {BOOL} and name.startswith("bitwise"):
        logical = {"bitwise_and": "logical_and", "bitwise_or": "logical_or"}.get(name, "not_equal")
        return Scalar(b.let(build.op(logical, exprs)), python=True)
    if name == "power" and dtype == INDEX:
        natural = build.less_equal(0, build.cast(exprs[1], INDEX))
        dtype = FLOAT if b.proves(build.negate(natural)) else INDEX
    if name in ("divide", "floor_divide", "remainder"):
        b.check(is_true(exprs[1]), ZeroDivisionError, "division by zero", deferrable=True)
    dtype = FLOAT if name == "divide" and dtype == INDEX else dtype
    if name in build.COMPARISONS and kinds == {INDEX, FLOAT}:
        return Scalar(b.let(_compare_exactly(b, name, *exprs)), python=True)
    args = [converted(b, expr, dtype) for expr in exprs]
    if name == "positive":
        return Scalar(b.let(args[0]), python=True)
    result = _integer(b, name, args) if dtype == INDEX else _inexact(b, name, args)
    return Scalar(b.let(result), python=True)


def _compare_exactly(b: Builder, name: str, x: Expr, y: Expr) -> Expr:
    """An int with a float. Rounding the int can only make the two seem equal."""
    floats = converted(b, x, FLOAT), converted(b, y, FLOAT)
    rounded = build.compare(name, *floats)
    whole, real = (x, y) if x.dtype == INDEX else (y, x)
    small = isinstance(real, Const) and abs(real.value) < 1 << 53
    if small or _is_modest(b, whole, 1 << 53):
        return rounded
    beyond = build.COMPARISONS[name](*((0, 1) if whole is x else (1, 0)))
    as_integers = build.compare(name, build.cast(x, INDEX), build.cast(y, INDEX))
    fits = build.less(real, Const(2.0**63, FLOAT))
    tie = build.select(fits, as_integers, build.const(beyond, BOOL))
    return build.select(build.equal(*floats), tie, rounded)


def _folded(name: str, values: list[Any]) -> Scalar:
    integers = all(isinstance(value, int) for value in values)
    if integers and name in ("power", "left_shift") and values[1] > 4096:
        raise Refusal("the integer does not fit in 64 bits", "write it as a float")
    try:
        return number(OPERATORS[name](*values))
    except (ArithmeticError, TypeError, ValueError) as error:
        raise Raises(type(error), str(error)) from None


def _is_modest(b: Builder, expr: Expr, limit: int = _SAFE_INTEGER) -> bool:
    return b.at_most(expr, limit) and b.at_most(-limit, expr)


def _integer(b: Builder, name: str, args: list[Expr]) -> Expr:
    if name in ("left_shift", "right_shift"):
        b.check(build.less_equal(0, args[1]), ValueError, "negative shift count", deferrable=True)
    if name == "power":
        b.abandon_unless(build.less_equal(0, args[1]), "an integer has a negative exponent")
        if (count := build.integer_of(args[1])) is not None and count <= _LARGEST_UNROLLED_POWER:
            result: Expr = Const(1)
            for _ in range(count):
                result = _integer(b, "multiply", [result, args[0]])
            return result
    result = index_operation(b, name, args)
    message = "a Python integer needs more than 64 bits"
    negates = name in ("negative", "absolute") or (
        name == "floor_divide" and not b.at_most(0, args[1])
    )
    if negates and _may_be_sentinel(b, args[0]):
        b.check(
            build.less(integer_range(INDEX)[0], args[0]), OverflowError, message, deferrable=True
        )
    if _may_overflow(b, name, args, result):
        b.check(_fits(name, *args), OverflowError, message, deferrable=True)
    return result


def _fits(name: str, x: Expr, y: Expr) -> Expr:
    """Whether the result has 64 bits. Exact for sums, and a little cautious for products."""
    if name in ("add", "subtract"):
        low, high = integer_range(INDEX)
        x, y = (y, x) if name == "add" and isinstance(x, Const) else (x, y)
        step, natural = y if name == "add" else build.sub(0, y), build.less_equal(0, y)
        below = build.less_equal(x, build.sub(high, step))
        above = build.less_equal(build.sub(low, step), x)
        return build.select(natural, *((below, above) if name == "add" else (above, below)))
    floats = [build.cast(x, FLOAT), build.cast(y, FLOAT)]
    if name == "left_shift":
        name, floats[1] = "multiply", build.op("exp2", [floats[1]])
    return build.less(build.op("absolute", [build.op(name, floats)]), Const(2.0**63, FLOAT))


def _may_be_sentinel(b: Builder, expr: Expr) -> bool:
    """Whether an integer may lie at the end of its range without having been counted up to it."""
    source = b.assumed.definitions.get(expr) if isinstance(expr, Var) else None
    stored = isinstance(source, Load) and bool(source.index)
    given = expr in b.assumed.examples and expr not in b.assumed.extents
    suspect = b.lessons.sentinels or stored or given or isinstance(expr, Const)
    return suspect and not _is_modest(b, expr)


def _may_overflow(b: Builder, name: str, args: list[Expr], result: Expr) -> bool:
    """Counters and other sums with one small term are taken not to: that would need 2**32 steps."""
    if name in ("add", "subtract"):
        by_size = sorted(args, key=lambda arg: not isinstance(arg, Const))
        small = any(_is_modest(b, arg, 1 << 32) for arg in by_size)
        return not small or any(_may_be_sentinel(b, arg) for arg in args)
    if name == "multiply":
        return not (all(_is_modest(b, arg, 1 << 31) for arg in args) or _is_modest(b, result))
    return name in ("power", "left_shift")


def index_operation(b: Builder, name: str, args: list[Expr]) -> Expr:
    """An operation on int64, in the cheapest form that the operands' ranges allow."""
    if name == "remainder" and not all(isinstance(arg, Const) for arg in args):
        value, period = args
        if b.at_most(build.sub(0, period), value) and b.proves(
            build.less(value, build.mul(period, 2))
        ):
            return Op("wrap", (value, period), INDEX)
    if name in ("left_shift", "right_shift") and build.integer_of(args[1]) in range(32):
        factor = 1 << (build.integer_of(args[1]) or 0)
        return (build.mul if name == "left_shift" else build.floordiv)(args[0], factor)
    return build.op(name, args)


def _inexact(b: Builder, name: str, args: list[Expr]) -> Expr:
    complexes = is_complex(args[0].dtype)
    ordered = name in (
        "less",
        "less_equal",
        "greater",
        "greater_equal",
        "floor_divide",
        "remainder",
    )
    if name.startswith("bitwise") or name.endswith(("shift", "invert")) or (complexes and ordered):
        raise Raises(TypeError, f"unsupported operand type for {name}")
    if name == "absolute":
        return build.op(name, args, FLOAT)
    if name != "power":
        return build.op(name, args)
    base, exponent = args
    zero = build.const(0, base.dtype)
    if complexes:
        b.abandon_unless(is_true(base), "complex zero is raised to a power")
    else:
        pole = build.all_of(
            build.equal(base, zero), build.less(exponent, zero), is_finite(exponent)
        )
        b.check(build.negate(pole), ZeroDivisionError, "0.0 to a negative power", deferrable=True)
        if not _is_whole(exponent) and not is_natural(b, base):
            fraction = build.compare("not_equal", build.op("floor", [exponent]), exponent)
            imaginary = build.all_of(build.less(base, zero), fraction)
            b.abandon_unless(build.negate(imaginary), "a negative number has a complex power")
    result = b.let(small_power(base, exponent, b.math) or build.op("power", args))
    check_overflow(b, result, args)
    return result


def _is_whole(expr: Expr) -> bool:
    if isinstance(expr, Const):
        return math.isfinite(expr.value.real) and expr.value == int(expr.value.real)
    return isinstance(expr, Op) and expr.name == "cast" and is_integer(expr.args[0].dtype)


def check_overflow(b: Builder, result: Expr, args: list[Expr]) -> None:
    """Python raises where finite operands give an infinite result."""
    overflow = build.all_of(Op("isinf", (result,), BOOL), *map(is_finite, args))
    b.check(build.negate(overflow), OverflowError, "math range error", deferrable=True)
