"""`np.vectorize`, as a loop that gives the function Python's numbers."""

from __future__ import annotations

import numpy as np

from tuner.frontend import arrays, containers, scalars
from tuner.frontend.builder import Builder
from tuner.frontend.functions import arguments
from tuner.frontend.functions.subset import inlined, intrinsic
from tuner.frontend.functions.table import row
from tuner.frontend.values import Array, Bound, Refusal, Scalar, Value, describe
from tuner.transforms import build
from tuner.transforms.expr import ZERO


@row(np.vectorize)
def vectorize(b: Builder, pyfunc: Value, otypes: Value = None) -> Bound:
    if otypes is None:
        return Bound(_apply, (pyfunc, None))
    kinds = list(otypes) if isinstance(otypes, str) else containers.items(b, otypes)
    if len(kinds) != 1:
        raise Refusal("np.vectorize with several outputs is not supported", "write a loop")
    return Bound(_apply, (pyfunc, np.dtype(arguments.dtype_of(kinds[0]))))


@intrinsic
def _apply(b: Builder, made: Value, first: Value, /, *others: Value) -> Value:
    function, dtype = made
    if not all(isinstance(value, Array | Scalar) for value in (first, *others)):
        raise Refusal("a vectorised function is given more than arrays and numbers", "pass arrays")
    operands = tuple(arrays.as_array(b, value) for value in (first, *others))
    if any(arrays.memory_order(x) != tuple(range(x.rank)) for x in operands):
        raise Refusal("a vectorised function is given an array that is not in C order", "copy it")
    return b.call(_each, [function, dtype or _first_dtype(b, function, operands), operands], {})


def _first_dtype(b: Builder, function: Value, operands: tuple[Array, ...]) -> Value:
    """NumPy takes the dtype from one more call, with the first elements."""
    filled = build.all_of(*(build.less(0, extent) for x in operands for extent in x.shape))
    b.check(filled, ValueError, "cannot call `vectorize` on size 0 inputs unless `otypes` is set")
    firsts: list[Value] = [Scalar(b.let(x.at((ZERO,) * x.rank))) for x in operands]
    with scalars.widenings() as widened:
        result = b.call(function, firsts, {})
    if not isinstance(result, Scalar):
        raise Refusal(f"a vectorised function returns {describe(result)}", "return one number")
    if widened:
        raise Refusal("the type of a vectorised function's result may vary", "give `otypes`")
    return np.dtype(result.dtype)


@inlined
def _each(function: Value, dtype: Value, operands: Value) -> Value:
    grids = np.broadcast_arrays(*operands)
    flat = tuple(grid.ravel() for grid in grids)
    out = np.empty(grids[0].size, dtype)
    for k in range(len(out)):
        out[k] = function(*[vector[k].item() for vector in flat])
    return out.reshape(grids[0].shape)
