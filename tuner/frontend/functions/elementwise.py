"""Functions of each element: ufuncs, `where`, `clip`, conversions, and the parts of complexes."""

from __future__ import annotations

import functools
from dataclasses import replace

import numpy as np

from tuner.frontend import arrays, indexing, scalars, ufuncs
from tuner.frontend.arrays import Operand
from tuner.frontend.builder import Builder
from tuner.frontend.functions import arguments
from tuner.frontend.functions.table import NUMERIC, ROWS, Row, members, row
from tuner.frontend.values import Array, Raises, Refusal, Scalar, Value
from tuner.runtime.identity import SPECIAL
from tuner.transforms import build
from tuner.transforms.expr import (
    BOOL,
    ITEMSIZE,
    ONE,
    Buffer,
    Const,
    Expr,
    is_complex,
    is_float,
    real_part,
)
from tuner.transforms.ir import Alias


def _ufunc(
    name: str,
    b: Builder,
    *values: Value,
    out: Value = None,
    where: Value = None,
    dtype: Value = None,
) -> Operand:
    count = getattr(np, name).nin
    if len(values) == count + 1 and out is None:
        out = values[-1]
    elif len(values) != count:
        raise Raises(TypeError, f"{name}() takes {count} positional arguments")
    out = out[0] if isinstance(out, tuple) and len(out) == 1 else out
    if out is not None and not isinstance(out, Array):
        raise Raises(TypeError, "return arrays must be of ArrayType")
    mask = None if where is None else arrays.as_operand(b, where)
    if mask and (out is None or mask.dtype != BOOL):
        raise Refusal("`where` needs a boolean mask, and `out`", "use np.where")
    return ufuncs.apply(
        b, name, *values[:count], out=out, where=mask, dtype=arguments.dtype_of(dtype)
    )


for _name in sorted(ufuncs.SUPPORTED):
    row(getattr(np, _name))(functools.partial(_ufunc, _name))


def _special(name: str, b: Builder, x: Value, /) -> Operand:
    operand = arrays.as_operand(b, x)
    if not is_float(operand.dtype):
        raise Refusal(f"scipy.special.{name} of {operand.dtype} is not supported", "pass floats")
    return arrays.mapped(b, lambda element: build.op(name, [element]), operand)


for _name in SPECIAL:
    ROWS[f"scipy.special:{_name}"] = Row(
        f"scipy.special.{_name}", functools.partial(_special, _name)
    )


def common_dtype(*operands: Operand) -> str:
    weak = (isinstance(operand, Scalar) and operand.python for operand in operands)
    kinds = map(scalars.promotion_type, (operand.dtype for operand in operands), weak)
    return np.result_type(*kinds).name


@row(np.where)
def _where(b: Builder, condition: Value, x: Value = None, y: Value = None, /) -> Value:
    if x is None and y is None:
        return nonzero(b, condition)
    operands = [arrays.as_operand(b, value) for value in (condition, x, y)]
    dtype = common_dtype(*operands[1:])
    operands[1:] = (
        Scalar(scalars.narrowed(b, arm, dtype)) if isinstance(arm, Scalar) else arm
        for arm in operands[1:]
    )

    def chosen(test: Expr, p: Expr, q: Expr) -> Expr:
        return build.select(scalars.is_true(test), build.cast(p, dtype), build.cast(q, dtype))

    return arrays.as_array(b, arrays.mapped(b, chosen, *operands))


@row(np.nonzero, method="nonzero")
def nonzero(b: Builder, a: Value) -> Value:
    array = arrays.as_array(b, a)
    if not array.rank:
        raise Raises(ValueError, "Calling nonzero on 0d arrays is not allowed")
    return indexing.nonzero(b, array)


@row(np.clip, method="clip")
def _clip(
    b: Builder,
    a: Value,
    a_min: Value = None,
    a_max: Value = None,
    out: Value = None,
    *,
    min: Value = None,
    max: Value = None,
) -> Value:
    value = arrays.as_operand(b, a)
    given = {"maximum": a_min or min, "minimum": a_max or max}
    limits = {name: arrays.as_operand(b, limit) for name, limit in given.items() if limit}
    value = replace(value, python=False) if isinstance(value, Scalar) else value
    dtype = common_dtype(value, *limits.values())
    for name, limit in limits.items():
        ready = Scalar(scalars.narrowed(b, limit, dtype)) if isinstance(limit, Scalar) else limit
        value = ufuncs.apply(b, name, value, ready, dtype=dtype)
    return arguments.delivered(b, value if limits else ufuncs.apply(b, "positive", value), out)


@row(method="astype")
def _astype(
    b: Builder, a: Operand, dtype: Value, order: Value = "K", *, copy: Value = True
) -> Value:
    wanted = arguments.dtype_of(dtype) or scalars.FLOAT
    if isinstance(a, Scalar):
        return Scalar(b.let(build.cast(a.expr, wanted)))
    if wanted == a.dtype and order == "K" and not arguments.flag(b, copy):
        return a
    return arrays.copy(b, a, wanted, arguments.layout(order, a.rank, a))


def _construct(dtype: str, b: Builder, value: Value, /) -> Value:
    if isinstance(value, Scalar) and value.python:
        return Scalar(b.let(scalars.assigned(b, value, dtype)))
    if isinstance(value, Scalar):
        return Scalar(b.let(build.cast(value.expr, dtype)))
    return arrays.unwrapped(b, arrays.as_array(b, value, dtype))


for _name in ITEMSIZE:
    if hasattr(np, _name):
        row(getattr(np, _name))(functools.partial(_construct, _name))


@row(method="item")
def _item(b: Builder, a: Operand, /) -> Scalar:
    if isinstance(a, Array):
        b.check(build.equal(a.size, 1), ValueError, "can only convert an array of size 1")
    expr = b.let(arrays.element(a, (Const(0),) * len(arrays.shape_of(a))))
    kind = np.dtype(a.dtype).kind
    wide = {"b": BOOL, "f": "float64", "c": "complex128"}.get(kind)
    return Scalar(b.let(build.cast(expr, wide) if wide else scalars.to_integer(b, expr)), True)


def _part(name: str, b: Builder, val: Value) -> Value:
    value = arrays.as_operand(b, val)
    if not is_complex(value.dtype):
        zero = build.const(0, value.dtype)
        if isinstance(value, Scalar):
            return value if name == "real" else replace(value, expr=zero)
        zeros = replace(arrays.tabulate(b, value.shape, lambda _: zero), writeable=False)
        return value if name == "real" else zeros
    dtype = real_part(value.dtype)
    if isinstance(value, Scalar):
        return replace(value, expr=b.let(build.op(name, [value.expr], dtype)))
    order = arrays.memory_order(value)
    laid_out = value.along(order)
    strides = (*(build.mul(stride, 2) for stride in laid_out.strides), ONE)
    halves = Buffer(b.name("parts"), dtype, (*laid_out.shape, Const(2)), strides)
    b.emit(Alias(halves, value.address))
    both = replace(Array.whole(halves, (*order, value.rank)), writeable=value.writeable)
    return indexing.at_position(both, value.rank, Const(int(name == "imag")))


for _name in ("real", "imag"):
    row(getattr(np, _name))(functools.partial(_part, _name))
    members(NUMERIC, _name, is_attribute=True)(functools.partial(_part, _name))


@row(method="conj")
@row(method="conjugate")
def _conjugate(b: Builder, a: Operand, /) -> Value:
    if not is_complex(a.dtype):
        return a
    result = ufuncs.apply(b, "conjugate", a)
    return (
        replace(result, python=a.python)
        if isinstance(result, Scalar) and isinstance(a, Scalar)
        else result
    )


@members((np.ufunc,), "outer")
def ufunc_outer(b: Builder, ufunc: np.ufunc, x: Value, y: Value, /) -> Value:
    left, right = arrays.as_array(b, x), arrays.as_array(b, y)
    spread = left.along((*range(left.rank), *(None,) * right.rank))
    return ufuncs.apply(b, supported_name(ufunc), spread, right)


def supported_name(ufunc: np.ufunc) -> str:
    if ufunc.__name__ not in ufuncs.SUPPORTED or ufunc.nin != 2:
        raise Refusal(f"this method of np.{ufunc.__name__} is not supported")
    return ufunc.__name__


@members((np.ufunc,), "at")
def _ufunc_at(b: Builder, ufunc: np.ufunc, a: Value, indices: Value, values: Value, /) -> None:
    if not isinstance(a, Array):
        raise Raises(TypeError, "first operand must be array")
    arrays.require_writeable(a)
    name, chosen = supported_name(ufunc), indexing.selection(b, a, indices)
    source = arrays.broadcast_array(b, arrays.as_array(b, values), chosen.shape)
    loop = ufuncs.signature(name, [a, source])
    safe = arrays.copy(b, source)

    def step(index: tuple[Expr, ...]) -> None:
        place = chosen.place(index)
        place = replace(place, index=tuple(map(b.let, place.index)))
        args = [build.cast(place, loop[0]), build.cast(safe.at(index), loop[1])]
        b.store(place, build.cast(ufuncs.expression(b, name, args, loop[2]), a.dtype))

    arrays.for_each(b, chosen.shape, step)
