"""Eigenvalues and roots, which NumPy gives as real numbers if they all are, and else as complex.

Their parts, magnitudes, order and items can be taken, and they can be returned, either way. Any
other use takes them to be real, and leaves the call to Python if they are not.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from tuner.frontend import arrays
from tuner.frontend.builder import Builder
from tuner.frontend.functions.library import request
from tuner.frontend.functions.subset import refuse, rely_on
from tuner.frontend.functions.table import row
from tuner.frontend.values import Index, Refusal, Spectral, Value
from tuner.transforms.expr import BOOL, is_complex


def _solved(b: Builder, name: str, a: Value, dropped: tuple[int, ...]) -> tuple[Value, ...]:
    array = arrays.as_array(b, a)
    if array.rank < 2:
        raise Refusal("np.linalg is given an array of fewer than two dimensions", "pass a matrix")
    single = array.dtype in ("float32", "complex64")
    shapes: list[Index] = [array.shape[: array.rank - count] for count in dropped]
    outputs = [arrays.empty(b, shape, "complex64" if single else "complex128") for shape in shapes]
    real = arrays.empty(b, (), BOOL)
    request(b, f"tuner.runtime.spectra:{name}", [array], {}, [real, *outputs])
    if is_complex(array.dtype):
        return tuple(outputs)
    return tuple(Spectral(output, b.let(real.at(()), "real")) for output in outputs)


@row(np.linalg.eig, in_library=True)
def _eig(b: Builder, a: Value) -> Value:
    return RESULT(*_solved(b, "eig", a, (1, 0)))


RESULT: Any = type(np.linalg.eig(np.eye(1)))


@row(np.linalg.eigvals, in_library=True)
def _eigvals(b: Builder, a: Value) -> Value:
    return _solved(b, "eigvals", a, (1,))[0]


@row(np.roots, in_subset=True, in_library=True)
def _roots(p: Value) -> Value:
    p = np.asarray(p)
    if p.ndim != 1:
        refuse("a polynomial that is not a vector")
    rely_on(len(p) > 1 and p[0] != 0 and p[-1] != 0, "a polynomial starts or ends with zero")
    p = p if p.dtype.kind in "fc" else p.astype(float)
    companion = np.diag(np.ones(len(p) - 2, p.dtype), -1)
    companion[0, :] = -p[1:] / p[0]
    return np.linalg.eigvals(companion)
