"""`np.linalg`: norms and powers are compiled, and factorisations are left to LAPACK."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tuner.frontend import arrays
from tuner.frontend.builder import Builder
from tuner.frontend.functions import arguments
from tuner.frontend.functions.library import ask, given
from tuner.frontend.functions.reductions import squared_magnitude
from tuner.frontend.functions.subset import axes_of, intrinsic, known, refuse, rely_on
from tuner.frontend.functions.table import members, row
from tuner.frontend.values import Array, Index, Opaque, Refusal, Value, number
from tuner.transforms import build

_TRUE = number(True)


def _matrices(b: Builder, a: Value) -> Array:
    array = arrays.as_array(b, a)
    if array.rank < 2:
        raise Refusal("np.linalg is given an array of fewer than two dimensions", "pass a matrix")
    return array


def _factor(
    b: Builder,
    function: Callable[..., Any],
    operands: Sequence[Array],
    shapes: Sequence[Index | None],
    options: Mapping[str, Any] | None = None,
    cutoff: Value = None,
) -> Value:
    """Results of these shapes, in the types that NumPy gives for identity matrices.

    `options` are flags and strings. A result whose shape depends on the data is not available.
    """
    options = options or {}
    try:
        model = function(*(np.eye(2, dtype=operand.dtype) for operand in operands), **options)
    except (TypeError, ValueError) as error:
        raise Refusal(f"this form of np.linalg.{function.__name__} fails: {error}") from None
    parts = model if isinstance(model, tuple) else (model,)
    outputs = [
        None if shape is None else arrays.empty(b, shape, part.dtype.name)
        for shape, part in zip(shapes, parts, strict=True)
    ]
    passed = {name: number(x) if isinstance(x, bool) else x for name, x in options.items()}
    ask(b, function, operands, passed | given(rcond=cutoff), outputs)
    missing = Opaque(f"a result of np.linalg.{function.__name__} whose shape depends on the data")
    results = [arrays.unwrapped(b, output) if output else missing for output in outputs]
    if not isinstance(model, tuple):
        return results[0]
    record: Any = type(model)
    return tuple(results) if record is tuple else record(*results)


def _field(position: int, b: Builder, record: Value) -> Value:
    return record[position]


for _function in (np.linalg.eig, np.linalg.eigh, np.linalg.qr, np.linalg.svd, np.linalg.slogdet):
    _record: Any = type(_function(np.eye(1)))
    for _position, _name in enumerate(_record._fields):
        members((_record,), _name, is_attribute=True)(functools.partial(_field, _position))


@row(np.linalg.solve, in_library=True)
def _solve(b: Builder, a: Value, right: Value, /) -> Value:
    left, sides = _matrices(b, a), arrays.as_array(b, right)
    own = sides.shape if sides.rank == 1 else _matrices(b, sides).shape[-2:]
    shape = arrays.broadcast_shapes(b, left.shape[:-2], sides.shape[:-2]) + own
    return _factor(b, np.linalg.solve, [left, sides], [shape])


@row(np.linalg.lstsq, in_library=True)
def _lstsq(b: Builder, a: Value, right: Value, /, rcond: Value = None) -> Value:
    left, sides = _matrices(b, a), arrays.as_array(b, right)
    shapes = [left.shape[1:] + sides.shape[1:], None, (), (b.minimum(*left.shape[-2:]),)]
    return _factor(b, np.linalg.lstsq, [left, sides], shapes, cutoff=rcond)


def _of_square(
    function: Callable[..., Any], dropped: tuple[int, ...], b: Builder, a: Value, **options: Value
) -> Value:
    """Each result has the shape of `a`, less the last `dropped` axes."""
    array = _matrices(b, a)
    shapes = [array.shape[: array.rank - count] for count in dropped]
    settled = {k: x if isinstance(x, str) else arguments.flag(b, x) for k, x in options.items()}
    return _factor(b, function, [array], shapes, settled)


_SQUARE = {
    "inv": (0,),
    "cholesky": (0,),
    "det": (2,),
    "slogdet": (2, 2),
    "eigh": (1, 0),
    "eigvalsh": (1,),
}
for _name, _dropped in _SQUARE.items():
    _function = getattr(np.linalg, _name)
    row(_function, in_library=True)(functools.partial(_of_square, _function, _dropped))


@row(np.linalg.pinv, in_library=True)
def _pinv(b: Builder, a: Value, rcond: Value = None) -> Value:
    array = _matrices(b, a)
    b.abandon_unless(build.less(0, array.size), "the pseudo-inverse of an empty matrix")
    return _factor(
        b, np.linalg.pinv, [array], [array.shape[:-2] + array.shape[:-3:-1]], cutoff=rcond
    )


@row(np.linalg.qr, in_library=True)
def _qr(b: Builder, a: Value, mode: Value = "reduced") -> Value:
    if mode not in ("reduced", "complete", "r"):
        raise Refusal("this mode of np.linalg.qr is not supported")
    array = _matrices(b, a)
    *batch, m, n = array.shape
    k = m if mode == "complete" else b.minimum(m, n)
    shapes = [(*batch, m, k), (*batch, k, n)][mode == "r" :]
    return _factor(b, np.linalg.qr, [array], shapes, given(mode=mode))


@row(np.linalg.svd, in_library=True)
def _svd(b: Builder, a: Value, full_matrices: Value = _TRUE, compute_uv: Value = _TRUE) -> Value:
    array = _matrices(b, a)
    *batch, m, n = array.shape
    full, vectors = arguments.flag(b, full_matrices), arguments.flag(b, compute_uv)
    k = b.minimum(m, n)
    shapes = [(*batch, m, m if full else k), (*batch, k), (*batch, n if full else k, n)]
    options = {"full_matrices": full, "compute_uv": vectors}
    return _factor(b, np.linalg.svd, [array], shapes if vectors else shapes[1:2], options)


@row(np.linalg.matrix_power, in_subset=True)
def _matrix_power(a: Value, n: Value) -> Value:
    a = np.asarray(a)
    if a.ndim != 2:
        refuse("np.linalg.matrix_power of anything but one matrix")
    rely_on(a.shape[0] == a.shape[1], "the power of a matrix that is not square")
    if known(n == 0):
        return np.eye(len(a), dtype=a.dtype)
    if known(n < 0):
        return _natural_power(np.linalg.inv(a), -n)
    return _natural_power(a, n)


def _natural_power(a: Value, n: Value) -> Value:
    if known(n == 1):
        return a
    rest = _natural_power(a @ a, n // 2)
    return rest @ a if known(n % 2) else rest


@row(np.linalg.svdvals, in_subset=True, in_library=True)
def _svdvals(x: Value, /) -> Value:
    return np.linalg.svd(x, compute_uv=False)


@row(np.linalg.matrix_rank, in_subset=True, in_library=True)
def _matrix_rank(A: Value, tol: Value = None) -> Value:
    A = np.asarray(A)
    if A.ndim != 2:
        refuse("np.linalg.matrix_rank of anything but one matrix")
    values = np.linalg.svdvals(A)
    rely_on(len(values) > 0, "the rank of an empty matrix")
    least = values.max() * (max(A.shape) * np.finfo(values.dtype).eps) if tol is None else tol
    return np.count_nonzero(values > least, axis=-1)


@row(np.linalg.cond, in_subset=True, in_library=True)
def _cond(x: Value) -> Value:
    values = np.linalg.svdvals(x)
    rely_on(values.size > 0 and np.all(values[..., 0] > 0), "a matrix is empty or zero")
    return values[..., 0] / values[..., -1]


@row(np.linalg.multi_dot, in_subset=True)
def _multi_dot(arrays: Value) -> Value:
    if len(arrays) < 2 or any(np.ndim(a) != 2 for a in arrays[1:-1]):
        refuse("np.linalg.multi_dot of these arrays")
    product = arrays[-1]
    for a in arrays[-2::-1]:
        product = np.dot(a, product)
    return product


# Norms


@intrinsic
def _squares(b: Builder, x: Array) -> Value:
    return arrays.mapped(b, squared_magnitude, x)


@row(np.linalg.norm, in_subset=True)
def _norm(x: Value, ord: Value = None, axis: Value = None, keepdims: Value = False) -> Value:
    x = np.asarray(x)
    if x.dtype.kind not in "fc":
        x = x.astype(float)
    axes = axes_of(axis, x)
    if ord is None and (axis is None or 0 < len(axes) <= 2):
        return np.sqrt(np.sum(_squares(x), axes, keepdims=keepdims))
    if len(axes) == 1:
        return _vector_norm(x, ord, axes, keepdims)
    if len(axes) != 2:
        raise ValueError("Improper number of dimensions to norm.")
    # The last reduction is over one element, and drops the axes if they are not wanted.
    return np.sum(_matrix_norm(x, ord, axes[0], axes[1]), axes, keepdims=keepdims)


def _vector_norm(x: Value, ord: Value, axes: Value, keepdims: Value) -> Value:
    if isinstance(ord, str):
        raise ValueError("Invalid norm order for vectors")
    if known(ord == 2):
        return np.sqrt(np.sum(_squares(x), axes, keepdims=keepdims))
    size = np.abs(x)
    if known(ord == 1):
        return size.sum(axes, keepdims=keepdims)
    if known(ord == 0):
        return (x != 0).astype(size.dtype).sum(axes, keepdims=keepdims)
    if known(abs(ord) == np.inf):
        rely_on(x.size > 0, "the norm of an empty array")
        return (np.max if known(ord > 0) else np.min)(size, axes, keepdims=keepdims)
    return (size ** float(ord)).sum(axes, keepdims=keepdims) ** (1 / float(ord))


def _matrix_norm(x: Value, ord: Value, rows: Value, columns: Value) -> Value:
    if ord == "fro":
        return np.sqrt(np.sum(_squares(x), (rows, columns), keepdims=True))
    rely_on(x.size > 0, "the norm of an empty array")
    if ord == "nuc":
        return np.expand_dims(_singular_values(x, rows, columns).sum(-1), (rows, columns))
    if isinstance(ord, str):
        raise ValueError("Invalid norm order for matrices.")
    pick = np.max if known(ord > 0) else np.min
    if known(abs(ord) == 2):
        return np.expand_dims(pick(_singular_values(x, rows, columns), -1), (rows, columns))
    if known(abs(ord) == 1):
        return pick(np.abs(x).sum(rows, keepdims=True), columns, keepdims=True)
    if known(abs(ord) == np.inf):
        return pick(np.abs(x).sum(columns, keepdims=True), rows, keepdims=True)
    raise ValueError("Invalid norm order for matrices.")


def _singular_values(x: Value, rows: Value, columns: Value) -> Value:
    return np.linalg.svd(np.moveaxis(x, (rows, columns), (-2, -1)), compute_uv=False)
