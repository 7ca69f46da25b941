"""Questions about types, all answered while compiling."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from tuner.frontend import arrays, scalars
from tuner.frontend.builder import Builder
from tuner.frontend.functions import arguments
from tuner.frontend.functions.table import row
from tuner.frontend.values import Array, List, Raises, Refusal, Scalar, Value, describe, number
from tuner.transforms.expr import is_complex


@row(np.dtype)
def _dtype(b: Builder, dtype: Value, /) -> Value:
    return np.dtype(arguments.dtype_of(dtype))


def _limits(function: Callable[..., Any], b: Builder, dtype: Value, /) -> Value:
    try:
        return function(_dtype(b, dtype))
    except ValueError as error:
        raise Raises(ValueError, str(error)) from None


row(np.finfo)(functools.partial(_limits, np.finfo))
row(np.iinfo)(functools.partial(_limits, np.iinfo))


@row(np.result_type)
def _result_type(b: Builder, first: Value, /, *others: Value) -> Value:
    def kind(value: Value) -> Any:
        if isinstance(value, Scalar | Array):
            return scalars.promotion_type(value.dtype, isinstance(value, Scalar) and value.python)
        return _dtype(b, value)

    return np.result_type(*map(kind, (first, *others)))


@row(np.promote_types)
def _promote_types(b: Builder, type1: Value, type2: Value, /) -> Value:
    return np.promote_types(_dtype(b, type1), _dtype(b, type2))


@row(np.issubdtype)
def _issubdtype(b: Builder, arg1: Value, arg2: Value) -> Scalar:
    kinds = (kind if isinstance(kind, type) else _dtype(b, kind) for kind in (arg1, arg2))
    return number(np.issubdtype(*kinds))


@row(np.isscalar)
def _isscalar(b: Builder, element: Value) -> Scalar:
    if element is not None and not isinstance(element, Scalar | Array | List | tuple | str):
        raise Refusal(f"np.isscalar of {describe(element)} is not supported")
    return number(isinstance(element, Scalar | str))


@row(np.iscomplexobj)
def _iscomplexobj(b: Builder, x: Value) -> Scalar:
    return number(is_complex(arrays.as_operand(b, x).dtype))


@row(np.isrealobj, in_subset=True)
def _isrealobj(x: Value) -> Value:
    return not np.iscomplexobj(x)
