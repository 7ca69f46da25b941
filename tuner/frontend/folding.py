"""Pure library functions without a row, evaluated while compiling for arguments known on entry."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from types import FunctionType
from typing import Any

import numpy as np

from tuner.frontend import arrays
from tuner.frontend.builder import Builder
from tuner.frontend.functions import arguments, library
from tuner.frontend.inputs import literal
from tuner.frontend.values import Array, List, Refusal, Scalar, Value, describe
from tuner.runtime.identity import library_name
from tuner.transforms import build
from tuner.transforms.expr import BOOL, INDEX, Const, Op, is_float
from tuner.transforms.walk import variables

_LONGEST_WRITTEN = 128
"""Elements. NumPy makes a longer table at run time, so that the C stays small."""
_SERIES = ("polynomial", "chebyshev", "legendre", "laguerre", "hermite", "hermite_e")
_MODULES = frozenset({"math", "cmath", *(f"numpy.polynomial.{name}" for name in _SERIES)})
_FUNCTIONS = (np.poly, np.polydiv, np.binary_repr, np.base_repr, np.broadcast_shapes)


def is_pure(function: Value) -> bool:
    """Whether it has no effects, and gives new values that depend on its arguments alone."""
    home = (library_name(function) or "").partition(":")[0]
    if home in _MODULES:
        return home in ("math", "cmath") or isinstance(function, FunctionType)
    return bool(home) and (isinstance(function, np.ufunc) or any(function is f for f in _FUNCTIONS))


def call(
    b: Builder, function: Callable[..., Any], args: Sequence[Value], kwargs: Mapping[str, Value]
) -> Value:
    name = str(library_name(function)).replace(":", ".")
    given = [_pinned(b, value, name) for value in args]
    named = {key: _pinned(b, value, name) for key, value in kwargs.items()}
    try:
        with warnings.catch_warnings(), np.errstate(all="raise", under="ignore"):
            warnings.simplefilter("error")
            result = function(*given, **named)
    except Exception as error:
        raise Refusal(f"`{name}` fails for these arguments: {error}", "correct them") from None
    tables = result if type(result) is tuple else (result,)
    if (
        all(type(t) is np.ndarray for t in tables)
        and sum(t.size for t in tables) > _LONGEST_WRITTEN
    ):
        outputs = tuple(_room(b, table) for table in tables)
        library.ask(b, function, args, kwargs, outputs)
        return outputs if type(result) is tuple else outputs[0]
    return _written(b, result, name)


def _pinned(b: Builder, value: Value, name: str) -> Any:
    """The argument in this call, which guards then require of every call."""
    if type(value) is tuple:
        return tuple(_pinned(b, item, name) for item in value)
    if isinstance(value, List):
        return [_pinned(b, item, name) for item in value.items]
    if value is None or isinstance(value, str | type | np.dtype):
        return value
    if not isinstance(value, Scalar) or (example := b.assumed.example(value.expr)) is None:
        problem = f"a call to `{name}` cannot be compiled for {describe(value)} that may vary"
        raise Refusal(problem, "give it constants or scalar arguments, or call it beforehand")
    if value.dtype == INDEX:
        b.constant(value.expr, "an argument")
    else:
        for word in sorted(variables(b.assumed.on_entry(value.expr) or value.expr), key=str):
            now = build.const(b.assumed.examples[word], word.dtype)
            if not b.assumed.decide(build.equal(word, now)):
                raise Refusal(f"`{name}` is given NaN", "call it beforehand")
            if is_float(word.dtype):
                b.assumed.decide(Op("signbit", (word,), BOOL))
    typed = np.dtype(value.dtype).type(example)
    return typed.item() if value.python else typed


def _room(b: Builder, table: np.ndarray[Any, Any]) -> Array:
    order = tuple(sorted(range(table.ndim), key=lambda axis: -abs(table.strides[axis])))
    dtype = str(arguments.dtype_of(table.dtype))
    return arrays.empty(b, tuple(map(Const, table.shape)), dtype, order)


def _written(b: Builder, result: Any, name: str) -> Value:
    """Arrays are filled anew each time, since the program may change or return them."""
    if type(result) is tuple:
        return tuple(_written(b, item, name) for item in result)
    if type(result) is np.ndarray and math.prod(result.shape) <= _LONGEST_WRITTEN:
        table = _room(b, result)
        for index, element in np.ndenumerate(result):
            b.store(table.at(tuple(map(Const, index))), build.const(element.item(), table.dtype))
        return table
    if isinstance(constant := literal(result), Scalar | str):
        return constant
    raise Refusal(f"the result of `{name}` cannot be compiled", "call it beforehand")
