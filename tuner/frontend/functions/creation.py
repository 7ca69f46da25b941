"""New arrays, copies, and functions that fill an array."""

from __future__ import annotations

import functools

import numpy as np

from tuner.frontend import arrays, scalars
from tuner.frontend.builder import Builder
from tuner.frontend.functions import arguments
from tuner.frontend.functions.elementwise import common_dtype
from tuner.frontend.functions.shapes import is_packed
from tuner.frontend.functions.table import row
from tuner.frontend.values import Array, Index, Raises, Refusal, Scalar, Value, number
from tuner.transforms import build
from tuner.transforms.expr import BOOL, INDEX, ZERO, DType, Expr, is_float, is_integer

_FILLS = {"empty": None, "zeros": 0, "ones": 1}


def _filled(b: Builder, shape: Index, dtype: DType, order: arrays.Order, fill: Value) -> Array:
    if fill is None:
        return arrays.empty(b, shape, dtype, order)
    value = arrays.as_operand(b, fill)
    if isinstance(value, Scalar) and value.python and value.dtype == INDEX:
        value = Scalar(b.let(scalars.operand(b, value, dtype)))
    source = arrays.broadcast_to(b, value, shape)
    return arrays.tabulate(b, shape, lambda i: build.cast(arrays.element(source, i), dtype), order)


def _new(fill: Value, b: Builder, shape: Value, dtype: Value = None, order: Value = "C") -> Array:
    extents = arguments.shape(b, shape)
    kind = arguments.dtype_of(dtype) or scalars.FLOAT
    return _filled(b, extents, kind, arguments.layout(order, len(extents)), fill)


@row(np.ndarray)
def _constructed(b: Builder, shape: Value, dtype: Value = None, *, order: Value = None) -> Array:
    return _new(None, b, shape, dtype, order or "C")


def _like(
    fill: Value,
    b: Builder,
    a: Value,
    dtype: Value = None,
    order: Value = "K",
    *,
    shape: Value = None,
) -> Array:
    model = arrays.as_array(b, a)
    extents = model.shape if shape is None else arguments.shape(b, shape)
    kind = arguments.dtype_of(dtype) or model.dtype
    return _filled(b, extents, kind, arguments.layout(order, len(extents), model), fill)


for _name, _fill in _FILLS.items():
    _value = None if _fill is None else number(_fill)
    row(getattr(np, _name))(functools.partial(_new, _value))
    row(getattr(np, f"{_name}_like"))(functools.partial(_like, _value))


@row(np.full)
def _full(
    b: Builder, shape: Value, fill_value: Value, dtype: Value = None, order: Value = "C"
) -> Array:
    fill = arrays.as_operand(b, fill_value)
    return _new(fill, b, shape, fill.dtype if dtype is None else dtype, order)


@row(np.full_like)
def _full_like(
    b: Builder, a: Value, fill_value: Value, dtype: Value = None, *, shape: Value = None
) -> Array:
    return _like(arrays.as_operand(b, fill_value), b, a, dtype, shape=shape)


@row(np.array)
def _array(
    b: Builder, object: Value, dtype: Value = None, *, copy: Value = True, order: Value = "K"
) -> Array:
    if not arguments.flag(b, copy):
        raise Refusal("np.array without copying is not supported", "use np.asarray")
    kind = arguments.dtype_of(dtype)
    if not isinstance(object, Array) and order != "F":
        return arrays.as_array(b, object, kind)
    source = arrays.as_array(b, object)
    return arrays.copy(b, source, kind, arguments.layout(order, source.rank, source))


@row(np.asarray, np.asanyarray)
def _asarray(b: Builder, a: Value, dtype: Value = None) -> Array:
    return arrays.as_array(b, a, arguments.dtype_of(dtype))


def _as_contiguous(order: str, b: Builder, a: Value, dtype: Value = None) -> Array:
    source = arrays.as_array(b, a)
    source = source if source.rank else source.along((None,))
    kind, wanted = arguments.dtype_of(dtype) or source.dtype, arguments.layout(order, source.rank)
    if kind == source.dtype and is_packed(b, source.along(wanted)):
        return source
    return arrays.copy(b, source, kind, wanted)


row(np.ascontiguousarray)(functools.partial(_as_contiguous, "C"))
row(np.asfortranarray)(functools.partial(_as_contiguous, "F"))


@row(np.copy)
def _copy(b: Builder, a: Value, order: Value = "K") -> Array:
    return _array(b, a, order=order)


@row(method="copy")
def _copy_method(b: Builder, a: Value, order: Value = "C") -> Value:
    return a if isinstance(a, Scalar) else _array(b, a, order=order)


@row(np.arange)
def arange(
    b: Builder, start: Value, stop: Value = None, step: Value = None, dtype: Value = None
) -> Array:
    given = (number(0), start) if stop is None else (start, stop)
    bounds = [scalars.as_scalar(b, value) for value in (*given, step or number(1))]
    kind = arguments.dtype_of(dtype) or common_dtype(*bounds, Scalar(ZERO))
    b.check(scalars.is_true(bounds[2].expr), ZeroDivisionError, "division by zero")
    if all(is_integer(bound.dtype) for bound in bounds):
        first, last, stride = (scalars.as_index(b, bound) for bound in bounds)
        count = b.maximum(build.sub(0, build.floordiv(build.sub(first, last), stride)), ZERO)
        count = b.maximum(build.sub(last, first), ZERO) if b.same(stride, 1) else count
        return arrays.tabulate(
            b, (count,), lambda i: build.cast(build.add(first, build.mul(i[0], stride)), kind)
        )
    if not is_float(kind) or any(bound.dtype not in (INDEX, scalars.FLOAT) for bound in bounds):
        raise Refusal("np.arange with these types is not supported", "use np.linspace, or astype")
    low, high, gap = (build.cast(bound.expr, scalars.FLOAT) for bound in bounds)
    steps = b.let(build.op("divide", [build.op("subtract", [high, low]), gap]))
    b.abandon_unless(scalars.is_finite(steps), "the length of np.arange cannot be computed")
    count = b.maximum(b.let(scalars.to_integer(b, steps, "ceil")), ZERO)
    # NumPy takes the difference of the first two elements for the step.
    origin = b.let(build.cast(low, kind))
    delta = b.let(build.op("subtract", [build.cast(build.op("add", [low, gap]), kind), origin]))
    return arrays.tabulate(
        b,
        (count,),
        lambda i: build.op("add", [origin, build.op("multiply", [build.cast(i[0], kind), delta])]),
    )


@row(np.eye)
def _eye(b: Builder, N: Value, M: Value = None, k: Value = None, dtype: Value = None) -> Array:
    shape = arguments.shape(b, (N, N if M is None else M))
    offset, kind = scalars.as_index(b, k or number(0)), arguments.dtype_of(dtype) or scalars.FLOAT

    def entry(index: Index) -> Expr:
        on_diagonal = build.equal(build.add(index[0], offset), index[1])
        return build.select(on_diagonal, build.const(1, kind), build.const(0, kind))

    return arrays.tabulate(b, shape, entry)


@row(np.identity)
def _identity(b: Builder, n: Value, dtype: Value = None) -> Array:
    return _eye(b, n, dtype=dtype)


@row(method="fill")
def _fill_method(b: Builder, a: Value, value: Value, /) -> None:
    if isinstance(a, Array):
        arrays.assign(b, a, scalars.as_scalar(b, value))


@row(np.fill_diagonal)
def _fill_diagonal(b: Builder, a: Value, val: Value) -> None:
    if not isinstance(a, Array) or a.rank != 2:
        raise Refusal("np.fill_diagonal is supported for matrices only", "assign in a loop")
    length = a.shape[0] if b.same(*a.shape) else b.minimum(*a.shape)
    diagonal = Array(a.buffer, (length,), a.origin, (a.moves[0] + a.moves[1],), a.writeable)
    source = arrays.as_operand(b, val)
    if isinstance(source, Array) and source.rank:
        if source.rank > 1:
            raise Raises(ValueError, arrays.MISMATCH)
        b.abandon_unless(build.equal(source.shape[0], length), "the diagonal's values repeat")
    arrays.assign(b, diagonal, source)


@row(np.copyto)
def _copyto(b: Builder, dst: Value, src: Value, *, where: Value = None) -> None:
    if not isinstance(dst, Array):
        raise Raises(TypeError, "copyto() argument 1 must be an array")
    source, mask = arrays.as_operand(b, src), where and arrays.as_operand(b, where)
    weak = isinstance(source, Scalar) and source.python
    if not np.can_cast(common_dtype(dst, source) if weak else source.dtype, dst.dtype, "same_kind"):
        raise Raises(TypeError, f"cannot cast {source.dtype} to {dst.dtype}")
    if mask and mask.dtype != BOOL:
        raise Refusal("`where` needs a boolean mask", "compare it with zero")
    arrays.assign(b, dst, source if weak else arrays.as_array(b, source), mask)
