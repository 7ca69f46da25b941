"""The arguments that many NumPy functions share: dtypes, shapes, axes and flags."""

from __future__ import annotations

import numpy as np

from tuner.frontend import arrays, containers, scalars
from tuner.frontend.builder import Builder
from tuner.frontend.values import Array, Index, Raises, Refusal, Scalar, Value, describe
from tuner.transforms import build
from tuner.transforms.expr import ITEMSIZE, DType, Expr


def dtype_of(value: Value) -> DType | None:
    if value is None:
        return None
    if not isinstance(value, str | type | np.dtype):
        raise Refusal(f"{describe(value)} is used as a dtype", "name a NumPy type")
    try:
        dtype = np.dtype(value)
    except TypeError as error:
        raise Raises(TypeError, str(error)) from None
    if dtype.name not in ITEMSIZE or not dtype.isnative:
        raise Refusal(
            f"the dtype {dtype} is not supported", "use a bool, integer, float or complex"
        )
    return dtype.name


def one_or_many(b: Builder, value: Value) -> list[Value]:
    single = isinstance(value, Scalar) or (isinstance(value, Array) and not value.rank)
    return [value] if single else containers.items(b, value)


def integers(b: Builder, value: Value) -> Index:
    return tuple(scalars.as_index(b, item) for item in one_or_many(b, value))


def extent(b: Builder, value: Expr) -> Expr:
    b.check(build.less_equal(0, value), ValueError, "negative dimensions are not allowed")
    return value


def shape(b: Builder, value: Value) -> Index:
    return tuple(extent(b, length) for length in integers(b, value))


def constant(b: Builder, value: Value, what: str) -> int:
    return b.constant(scalars.as_index(b, value), what)


def axis(b: Builder, value: Value, rank: int) -> int:
    number = constant(b, value, "an axis")
    if not -rank <= number < rank:
        raise Refusal(f"axis {number} is out of bounds for an array of rank {rank}", "correct it")
    return number % rank


def axes(b: Builder, value: Value, rank: int) -> tuple[int, ...]:
    """None means all of them."""
    if value is None:
        return tuple(range(rank))
    found = tuple(axis(b, item, rank) for item in one_or_many(b, value))
    if len(set(found)) < len(found):
        raise Raises(ValueError, "repeated axis")
    return found


def flag(b: Builder, value: Value, what: str = "a flag") -> bool:
    if value is None or isinstance(value, bool):
        return bool(value)
    return b.decide(scalars.is_true(scalars.as_scalar(b, value).expr), what)


def layout(order: Value, rank: int, like: Array | None = None) -> arrays.Order:
    if order == "K" and like is not None and like.rank == rank:
        return arrays.memory_order(like)
    if order not in ("C", "F", "K"):
        raise Refusal(f"order={order!r} is not supported", 'use "C", "F" or "K"')
    return tuple(range(rank))[:: -1 if order == "F" else 1]


def delivered(b: Builder, result: Value, out: Value) -> Value:
    """A result, written to `out` if that is given."""
    if out is None:
        return result
    if not isinstance(out, Array) or out.dtype != result.dtype:
        raise Refusal("`out` is not an array of the result's dtype", "assign the result instead")
    if out.rank != len(arrays.shape_of(result)):
        raise Raises(ValueError, "output parameter has the wrong number of dimensions")
    for mine, theirs in zip(out.shape, arrays.shape_of(result), strict=True):
        if not b.same(mine, theirs):
            b.abandon_unless(build.equal(mine, theirs), "`out` has another shape than the result")
    arrays.assign(b, out, result)
    return out
