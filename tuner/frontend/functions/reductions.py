"""Reductions and scans along axes."""

from __future__ import annotations

import functools

import numpy as np

from tuner.frontend import arrays, indexing, scalars, ufuncs
from tuner.frontend.builder import Builder
from tuner.frontend.functions import arguments
from tuner.frontend.functions.elementwise import supported_name
from tuner.frontend.functions.shapes import flat
from tuner.frontend.functions.table import members, row
from tuner.frontend.values import Array, Index, Raises, Refusal, Scalar, Value, integer
from tuner.transforms import build
from tuner.transforms.expr import (
    BOOL,
    INDEX,
    ZERO,
    DType,
    Expr,
    Op,
    is_complex,
    is_float,
    is_inexact,
)

WIDER = {"float32": "float64", "complex64": "complex128"}
"""What single precision is summed in, to be as accurate as NumPy's pairwise sum in any order."""
_FEW_TERMS = 25
_FIRST_AXIS = integer(0)


def _default_dtype(name: str, dtype: DType) -> DType:
    if name.startswith("logical"):
        return BOOL
    if name in ("add", "multiply") and not is_inexact(dtype):
        return "uint64" if dtype.startswith("uint") else INDEX
    return dtype


def reduced(
    b: Builder,
    name: str,
    array: Array,
    axes: tuple[int, ...],
    dtype: DType,
    initial: Expr | None = None,
    mask: Array | None = None,
) -> Array:
    """A ufunc's reduction, without the reduced axes."""
    accumulate = ufuncs.operation_name(name, dtype)
    if accumulate not in build.ACCUMULATIONS or (is_complex(dtype) and name.endswith("imum")):
        raise Refusal(f"a reduction of {dtype} by np.{name} is not supported", "write it as a loop")
    order = arrays.memory_order(array)
    kept = tuple(k for k in range(array.rank) if k not in axes)
    if name.endswith("imum") and initial is None:
        filled = build.all_of(*(build.less(0, array.shape[k]) for k in axes))
        b.check(filled, ValueError, f"zero-size array to reduction operation {name}")
    summing = name == "add" and is_inexact(dtype)
    # Along any but the innermost axis NumPy adds one row after another, in the dtype itself.
    moving = [k for k in order if array.shape[k] != build.const(1)]
    terms = build.integer_of(build.product(array.shape[k] for k in axes))
    is_long = bool(moving) and moving[-1] in axes and (terms is None or terms > _FEW_TERMS)
    working = WIDER.get(dtype, dtype) if summing and is_long else dtype
    accumulate = "sum" if summing else accumulate

    def value(index: Index, counters: Index) -> Expr:
        full = dict(zip(kept + axes, index + counters, strict=True))
        place = tuple(full[k] for k in range(array.rank))
        term = build.cast(build.cast(array.at(place), dtype), working)
        return (
            build.select(mask.at(place), term, build.identity(accumulate, working))
            if mask
            else term
        )

    result = arrays.accumulated(
        b,
        tuple(array.shape[k] for k in kept),
        tuple(array.shape[k] for k in axes),
        accumulate,
        value,
        initial=initial and build.cast(initial, working),
        order=tuple(kept.index(k) for k in order if k in kept),
        inner=tuple(axes.index(k) for k in order if k in axes),
    )
    return arrays.as_array(b, result, dtype)


def finished(
    b: Builder, result: Array, axes: tuple[int, ...], keepdims: Value, out: Value
) -> Value:
    if arguments.flag(b, keepdims, "keepdims"):
        old = iter(range(result.rank))
        places = range(result.rank + len(axes))
        result = result.along(tuple(None if k in axes else next(old) for k in places))
    return arguments.delivered(b, arrays.unwrapped(b, result), out)


def reduction(
    name: str,
    b: Builder,
    a: Value,
    axis: Value = None,
    dtype: Value = None,
    out: Value = None,
    keepdims: Value = None,
    initial: Value = None,
    where: Value = None,
) -> Value:
    array = arrays.as_array(b, a)
    axes = arguments.axes(b, axis, array.rank)
    kind = arguments.dtype_of(dtype) or _default_dtype(name, array.dtype)
    start = initial and b.let(scalars.assigned(b, scalars.as_scalar(b, initial), kind))
    mask = _mask(b, where, array)
    if mask and name.endswith("imum") and initial is None:
        raise Raises(ValueError, f"to use a where mask with {name} one has to specify 'initial'")
    return finished(b, reduced(b, name, array, axes, kind, start, mask), axes, keepdims, out)


def _untyped(
    name: str,
    b: Builder,
    a: Value,
    axis: Value = None,
    out: Value = None,
    keepdims: Value = None,
    initial: Value = None,
    where: Value = None,
) -> Value:
    return reduction(name, b, a, axis, None, out, keepdims, initial, where)


row(np.sum, method="sum")(functools.partial(reduction, "add"))
row(np.prod, method="prod")(functools.partial(reduction, "multiply"))
row(np.min, np.amin, method="min")(functools.partial(_untyped, "minimum"))
row(np.max, np.amax, method="max")(functools.partial(_untyped, "maximum"))
row(np.any, method="any")(functools.partial(_untyped, "logical_or"))
row(np.all, method="all")(functools.partial(_untyped, "logical_and"))


@members((np.ufunc,), "reduce")
def _ufunc_reduce(
    b: Builder,
    ufunc: np.ufunc,
    array: Value,
    axis: Value = _FIRST_AXIS,
    dtype: Value = None,
    out: Value = None,
    keepdims: Value = None,
    initial: Value = None,
    where: Value = None,
) -> Value:
    return reduction(supported_name(ufunc), b, array, axis, dtype, out, keepdims, initial, where)


def _mean_dtype(array: Array, dtype: Value) -> DType:
    kind = arguments.dtype_of(dtype) or (array.dtype if is_inexact(array.dtype) else scalars.FLOAT)
    if not is_inexact(kind):
        raise Refusal("a mean in an integer dtype is not supported", "divide the sum yourself")
    return kind


def _mask(b: Builder, where: Value, array: Array) -> Array | None:
    if where is None:
        return None
    mask = arrays.broadcast_array(b, arrays.as_array(b, where), array.shape)
    if mask.dtype != BOOL:
        raise Refusal("`where` needs a boolean mask", "compare it with zero")
    return mask


def _average(
    b: Builder, array: Array, axes: tuple[int, ...], dtype: DType, where: Value, ddof: Expr = ZERO
) -> Array:
    wide, mask = WIDER.get(dtype, dtype), _mask(b, where, array)
    counts = mask and reduced(b, "add", mask, axes, INDEX)
    total = reduced(b, "add", array, axes, dtype, mask=mask)

    def quotient(index: Index) -> Expr:
        count = counts.at(index) if counts else build.product(array.shape[k] for k in axes)
        freedom = count if ddof == ZERO else build.maximum(build.sub(count, ddof), 0)
        parts = (build.cast(part, wide) for part in (total.at(index), freedom))
        return build.cast(build.op("divide", parts), dtype)

    return arrays.tabulate(b, total.shape, quotient, arrays.memory_order(total))


@row(np.mean, method="mean")
def _mean(
    b: Builder,
    a: Value,
    axis: Value = None,
    dtype: Value = None,
    out: Value = None,
    keepdims: Value = None,
    *,
    where: Value = None,
) -> Value:
    array = arrays.as_array(b, a)
    axes = arguments.axes(b, axis, array.rank)
    result = _average(b, array, axes, _mean_dtype(array, dtype), where)
    return finished(b, result, axes, keepdims, out)


def squared_magnitude(x: Expr) -> Expr:
    if not is_complex(x.dtype):
        return build.op("square", [x])
    halves = (build.op(part, [x], np.finfo(x.dtype).dtype.name) for part in ("real", "imag"))
    return build.op("add", [build.op("square", [half]) for half in halves])


def _spread(
    root: bool,
    b: Builder,
    a: Value,
    axis: Value = None,
    dtype: Value = None,
    out: Value = None,
    ddof: Value = None,
    keepdims: Value = None,
    *,
    where: Value = None,
) -> Value:
    array = arrays.as_array(b, a)
    axes = arguments.axes(b, axis, array.rank)
    if ddof and is_inexact(scalars.as_scalar(b, ddof).dtype):
        raise Refusal("a `ddof` that is not an integer is not supported", "convert it with int()")
    centre = _mean(b, array, axis, dtype, keepdims=True, where=where)
    centred = ufuncs.apply(b, "subtract", array, centre)
    squares = arrays.as_array(b, arrays.mapped(b, squared_magnitude, centred))
    lost = scalars.as_index(b, ddof or integer(0))
    result = _average(b, squares, axes, _mean_dtype(squares, dtype), where, lost)
    result = arrays.as_array(b, ufuncs.apply(b, "sqrt", result)) if root else result
    return finished(b, result, axes, keepdims, out)


row(np.var, method="var")(functools.partial(_spread, False))
row(np.std, method="std")(functools.partial(_spread, True))


def _position_of(
    name: str,
    b: Builder,
    a: Value,
    axis: Value = None,
    out: Value = None,
    *,
    keepdims: Value = None,
) -> Value:
    """The first position of the extreme value, or of a NaN: two reductions that both vectorise."""
    array = arrays.as_array(b, a)
    axes = arguments.axes(b, None if axis is None else (axis,), array.rank)
    best = finished(b, reduced(b, name, array, axes, array.dtype), axes, True, None)
    best = arrays.broadcast_to(b, best, array.shape)

    def candidate(index: Index) -> Expr:
        value = array.at(index)
        position: Expr = build.const(0)
        for k in axes:
            position = build.add(build.mul(position, array.shape[k]), index[k])
        found = build.equal(value, arrays.element(best, index))
        found = build.any_of(found, Op("isnan", (value,), BOOL)) if is_float(array.dtype) else found
        last = build.sub(build.product(array.shape[k] for k in axes), 1)
        return build.select(found, position, last)

    candidates = arrays.tabulate(b, array.shape, candidate, arrays.memory_order(array))
    return finished(b, reduced(b, "minimum", candidates, axes, INDEX), axes, keepdims, out)


row(np.argmin, method="argmin")(functools.partial(_position_of, "minimum"))
row(np.argmax, method="argmax")(functools.partial(_position_of, "maximum"))


@row(np.count_nonzero)
def _count_nonzero(b: Builder, a: Value, axis: Value = None, *, keepdims: Value = None) -> Value:
    flags = arrays.mapped(b, scalars.is_true, arrays.as_operand(b, a))
    count = reduction("add", b, flags, axis, keepdims=keepdims)
    python = (
        not isinstance(np.count_nonzero([1]), np.generic)
        and axis is None
        and isinstance(count, Scalar)
    )
    return integer(count.expr) if python else count


def _running(
    name: str, b: Builder, a: Value, axis: Value = None, dtype: Value = None, out: Value = None
) -> Value:
    array = flat(b, a) if axis is None else arrays.as_array(b, a)
    kind = arguments.dtype_of(dtype) or _default_dtype(name, array.dtype)
    operation = ufuncs.operation_name(name, kind)
    if operation not in build.ACCUMULATIONS or (is_complex(kind) and name.endswith("imum")):
        raise Refusal(f"a scan of {kind} by np.{name} is not supported", "write it as a loop")
    at = arguments.axis(b, axis or _FIRST_AXIS, array.rank)
    return arguments.delivered(b, arrays.scan(b, array, at, operation, kind), out)


row(np.cumsum, method="cumsum")(functools.partial(_running, "add"))
row(np.cumprod, method="cumprod")(functools.partial(_running, "multiply"))


@members((np.ufunc,), "accumulate")
def _ufunc_accumulate(
    b: Builder,
    ufunc: np.ufunc,
    array: Value,
    axis: Value = _FIRST_AXIS,
    dtype: Value = None,
    out: Value = None,
) -> Value:
    return _running(supported_name(ufunc), b, array, axis, dtype, out)


@members((np.ufunc,), "reduceat")
def _ufunc_reduceat(
    b: Builder, ufunc: np.ufunc, array: Value, indices: Value, axis: Value = _FIRST_AXIS
) -> Array:
    name = supported_name(ufunc)
    source, starts = arrays.as_array(b, array), arrays.as_array(b, indices)
    if starts.rank != 1 or not starts.dtype.startswith("int"):
        raise Refusal("`reduceat` is supported for a vector of signed integers only")
    at, starts = arguments.axis(b, axis, source.rank), arrays.as_array(b, starts, INDEX)
    extent, count, dtype = source.shape[at], starts.shape[0], _default_dtype(name, source.dtype)

    def inside(start: Expr) -> Expr:
        return build.all_of(build.less_equal(0, start), build.less(start, extent))

    arrays.check_each(b, starts, inside, IndexError, "an index of reduceat is out of bounds")
    out = arrays.empty(b, (*source.shape[:at], count, *source.shape[at + 1 :]), dtype)
    with b.loop(count) as k:
        start, following = b.let(starts.at((k,))), build.add(k, 1)
        stop = b.let(build.choose(build.less(following, count), starts.at((following,)), extent))
        piece = indexing.window(source, at, start, build.maximum(build.sub(stop, start), 1))
        arrays.assign(b, indexing.at_position(out, at, k), reduced(b, name, piece, (at,), dtype))
    return out
