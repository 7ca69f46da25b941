"""NumPy's ufuncs on arrays and scalars. NumPy itself says which types each computes in."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tuner.frontend import arrays, scalars
from tuner.frontend.arrays import Operand
from tuner.frontend.builder import Builder
from tuner.frontend.powers import small_power
from tuner.frontend.values import Array, Raises, Refusal, Scalar, Value
from tuner.transforms import build
from tuner.transforms.expr import (
    BOOL,
    FALSE,
    INDEX,
    ITEMSIZE,
    TRUE,
    Const,
    DType,
    Expr,
    Op,
    is_complex,
    is_float,
    is_inexact,
    is_integer,
)
from tuner.transforms.operations import COMPLEX_OPERATIONS, OPERATIONS

_ON_BOOLS = {
    "add": "logical_or",
    "maximum": "logical_or",
    "bitwise_or": "logical_or",
    "multiply": "logical_and",
    "minimum": "logical_and",
    "bitwise_and": "logical_and",
    "invert": "logical_not",
    "bitwise_xor": "not_equal",
}
_SAME_ON_INTEGERS = frozenset({"floor", "ceil", "trunc", "conjugate", "positive"})
_RENAMED = {"fabs": "absolute", "float_power": "power", "deg2rad": "radians", "rad2deg": "degrees"}


def _logaddexp(x: Expr, y: Expr) -> Expr:
    gap = build.op("negative", [build.op("absolute", [build.op("subtract", [x, y])])])
    rise = build.op("log1p", [build.op("exp", [gap])])
    rise = build.select(build.equal(x, y), build.const(math.log(2), x.dtype), rise)
    return build.op("add", [build.op("maximum", [x, y]), rise])


def _heaviside(x: Expr, at_zero: Expr) -> Expr:
    zero = build.const(0, x.dtype)
    step = build.op("maximum", [build.op("sign", [x]), zero])
    return build.select(build.equal(x, zero), at_zero, step)


def _lcm(x: Expr, y: Expr) -> Expr:
    share = build.op("floor_divide", [build.op("absolute", [x]), build.op("gcd", [x, y])])
    return build.op("multiply", [share, build.op("absolute", [y])])


_COMPOSED: dict[str, Callable[..., Expr]] = {
    "logaddexp": _logaddexp,
    "heaviside": _heaviside,
    "lcm": _lcm,
    "positive": lambda x: x,
    "radians": lambda x: build.op("multiply", [x, build.const(math.pi / 180, x.dtype)]),
    "degrees": lambda x: build.op("multiply", [x, build.const(180 / math.pi, x.dtype)]),
    "reciprocal": lambda x: build.op("divide", [build.const(1, x.dtype), x]),
    "logical_xor": lambda x, y: build.compare("not_equal", x, y),
}
SUPPORTED = frozenset(
    name
    for name in {*OPERATIONS, *_RENAMED, *_COMPOSED}
    if isinstance(vars(np).get(name), np.ufunc)
)


def operation_name(name: str, dtype: DType) -> str:
    """The IR's name for a ufunc that computes in `dtype`."""
    if name in ("fmin", "fmax") and not is_inexact(dtype):
        name = "minimum" if name == "fmin" else "maximum"
    return _ON_BOOLS.get(name, name) if dtype == BOOL else _RENAMED.get(name, name)


def expression(b: Builder, name: str, args: Sequence[Expr], dtype: DType) -> Expr:
    """One ufunc on operands that have its types."""
    kind = args[0].dtype
    name = operation_name(name, kind)
    if name.startswith("logical"):
        args, kind = [scalars.is_true(arg) for arg in args], BOOL
    if not is_inexact(kind):
        if name in _SAME_ON_INTEGERS or (name == "absolute" and not kind.startswith("int")):
            return args[0]
        if name in ("isnan", "isinf", "isfinite"):
            return TRUE if name == "isfinite" else FALSE
        if name == "reciprocal":
            raise Refusal("np.reciprocal of integers is not supported", "convert them to floats")
    if name == "conjugate" and is_float(kind):
        return args[0]
    if name in _COMPOSED:
        return _COMPOSED[name](*args)
    if name == "power" and (simple := _simple_power(b, *args)):
        return simple
    if is_complex(kind) and name not in COMPLEX_OPERATIONS:
        raise Refusal(f"np.{name} of complex numbers is not supported")
    if dtype == INDEX and name in ("remainder", "left_shift", "right_shift"):
        return scalars.index_operation(b, name, list(args))
    return build.op(name, args, dtype)


def _simple_power(b: Builder, base: Expr, exponent: Expr) -> Expr | None:
    if not isinstance(exponent, Const):
        return None
    if exponent.value == 2:
        return build.op("square", [base])
    return small_power(base, exponent, b.math) if is_float(base.dtype) else None


def signature(
    name: str, operands: Sequence[Operand], dtype: DType | None = None, out: DType | None = None
) -> tuple[DType, ...]:
    """The types of a ufunc's operands and of its result."""
    ufunc = getattr(np, name)
    given = [_dispatch_type(operand) for operand in operands]
    fixed = {"signature": (None,) * ufunc.nin + (np.dtype(dtype),)} if dtype else {}
    if ufunc.nin == 1 or (name in build.COMPARISONS and set(given) <= {int, float, complex}):
        given = [np.dtype(kind) for kind in given]
    try:
        loop = ufunc.resolve_dtypes((*given, out and np.dtype(out)), **fixed)
    except TypeError as error:
        raise Raises(TypeError, str(error)) from None
    if unknown := [kind.name for kind in loop if kind.name not in ITEMSIZE]:
        problem = f"np.{name} would compute in {unknown[0]}"
        raise Refusal(problem, "convert the operand to float32 first")
    return tuple(kind.name for kind in loop)


def _dispatch_type(operand: Operand) -> Any:
    if isinstance(operand, Scalar) and operand.python and operand.dtype != BOOL:
        return type(scalars.promotion_type(operand.dtype, python=True))
    return np.dtype(operand.dtype)


def _compare_integers(name: str, x: Expr, y: Expr) -> Expr:
    """Exactly, whatever their widths and signs."""
    if x.dtype == y.dtype:
        return build.compare(name, x, y)
    for constant, other in ((x, y), (y, x)):
        if (
            isinstance(constant, Const)
            and build.const(constant.value, other.dtype).value == constant.value
        ):
            return build.compare(name, build.cast(x, other.dtype), build.cast(y, other.dtype))
    if "uint64" not in (x.dtype, y.dtype):
        return build.compare(name, build.cast(x, INDEX), build.cast(y, INDEX))
    signed, below = (y, (1, 0)) if x.dtype == "uint64" else (x, (0, 1))
    unsigned = build.compare(name, build.cast(x, "uint64"), build.cast(y, "uint64"))
    negative = build.less(build.cast(signed, INDEX), 0)
    return build.select(negative, build.const(build.COMPARISONS[name](*below), BOOL), unsigned)


def elementwise(
    b: Builder, name: str, operands: Sequence[Operand], loop: tuple[DType, ...]
) -> tuple[list[Operand], Callable[..., Expr]]:
    """The operands with their scalars converted, and the function of their elements."""
    if name in build.COMPARISONS and all(is_integer(operand.dtype) for operand in operands):
        return list(operands), lambda x, y: _compare_integers(name, x, y)
    if name == "power":
        operands = [operands[0], _exponent(b, operands[1], loop[1])]
    ready = [
        Scalar(b.let(scalars.operand(b, operand, kind))) if isinstance(operand, Scalar) else operand
        for operand, kind in zip(operands, loop, strict=False)
    ]
    half = Const(0.5, loop[-1])
    root = name == "power" and isinstance(ready[0], Array) and ready[1] == Scalar(half)

    def function(*elements: Expr) -> Expr:
        args = [build.cast(expr, kind) for expr, kind in zip(elements, loop, strict=False)]
        return Op("sqrt", (args[0],), loop[-1]) if root else expression(b, name, args, loop[-1])

    return ready, function


def _exponent(b: Builder, exponent: Operand, dtype: DType) -> Operand:
    def natural(expr: Expr) -> Expr:
        return build.less_equal(0, build.cast(expr, INDEX))

    message = "Integers to negative integer powers are not allowed."
    if dtype.startswith("int") and isinstance(exponent, Array):
        arrays.check_each(b, exponent, natural, ValueError, message)
    elif dtype.startswith("int") and isinstance(exponent, Scalar):
        b.check(natural(exponent.expr), ValueError, message)
    if isinstance(exponent, Scalar) and b.speculate:
        # An exponent passed as an argument is mostly 2, and then worth specialising for.
        two = build.const(2, exponent.dtype)
        if b.assumed.example(exponent.expr) == 2:
            b.assumed.decide(build.equal(exponent.expr, two))
            return Scalar(two, exponent.python)
    if isinstance(exponent, Scalar) and is_float(exponent.dtype):
        # NumPy takes a root instead, which differs at minus infinity.
        half = Const(0.5, exponent.dtype)
        if b.assumed.decide(build.equal(exponent.expr, half)):
            return Scalar(half, exponent.python)
    return exponent


def apply(
    b: Builder,
    name: str,
    *values: Value,
    out: Array | None = None,
    where: Operand | None = None,
    dtype: DType | None = None,
) -> Operand:
    operands = [arrays.as_operand(b, value) for value in values]
    loop = signature(name, operands, dtype, out.dtype if out else None)
    operands, function = elementwise(b, name, operands, loop)
    if out is None:
        return arrays.mapped(b, function, *operands)
    arrays.require_writeable(out)
    views = [arrays.broadcast_to(b, operand, out.shape) for operand in operands]
    mask = where and arrays.broadcast_to(b, where, out.shape)
    arrays.update(
        b,
        out.shape,
        out.at,
        lambda i: build.cast(function(*(arrays.element(view, i) for view in views)), out.dtype),
        mask=(lambda i: arrays.element(mask, i)) if mask else None,
        order=arrays.memory_order(out),
    )
    return out


def operator(b: Builder, name: str, *values: Value) -> Operand:
    """What Python's operator does: it is the ufunc unless all operands are Python numbers."""
    if all(isinstance(value, Scalar) and value.python for value in values):
        return scalars.python_operation(b, name, values)
    first, last = values[0], values[-1]
    # np.float64 is a subclass of float, so Python's complex takes it for one.
    imaginary = isinstance(first, Scalar) and first.python and is_complex(first.dtype)
    if imaginary and isinstance(last, Scalar) and last.dtype == "float64":
        return scalars.python_operation(b, name, values)
    if name == "power" and isinstance(first, Array) and _is_squared(b, first, last):
        return apply(b, "square", first)
    return apply(b, name, *values)


def _is_squared(b: Builder, base: Array, exponent: Value) -> bool:
    """`** 2` is `np.square`, which for booleans has another type than `np.power`."""
    if not (isinstance(exponent, Scalar) and exponent.python and exponent.dtype == INDEX):
        return False
    two = build.equal(exponent.expr, 2)
    return b.decide(two, "the type of a power of booleans") if base.dtype == BOOL else two == TRUE
