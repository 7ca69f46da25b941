"""Operators that take more than an expression, in the NumPy that the compiler takes.

Each gives new arrays. Where they differ, PyTorch's meaning holds and not NumPy's.
"""

from __future__ import annotations

from typing import Any

import numpy as np

Array = np.ndarray[Any, Any]
Sizes = tuple[int, ...]

_BITS = 8
"""Enough for a place along any side of a window."""


def _turned_back(x: Array, axes: Sizes) -> Array:
    return np.moveaxis(x, tuple(range(x.ndim)), axes)


def laid_out(x: Array, axes: Sizes) -> Array:
    return _turned_back(np.ascontiguousarray(x.transpose(axes)), axes)


def counted(x: Array, axes: Sizes) -> int:
    count = 1
    for k in axes:
        count *= x.shape[k]
    return count


def column_sums(x: Array, first: Sizes, axes: Sizes, keepdims: bool) -> Any:
    """For axes that leave the innermost one, along which NumPy adds one row after another.

    Short sums along `first` keep the accuracy, and leave the outer axes free for threads.
    """
    partial = x.sum(first, keepdims=True) if first else x
    return partial.sum(axes, np.float64, keepdims=keepdims).astype(x.dtype)


def unsigned(index: Array) -> Array:
    """For the operators in which an index does not count from the end."""
    if (index < 0).any():
        raise IndexError("index out of range")
    return index


def _places(index: Array, axis: int) -> tuple[Any, ...]:
    grids = np.ix_(*[np.arange(n) for n in index.shape])
    return (*grids[:axis], unsigned(index), *grids[axis + 1 :])


def gathered(x: Array, axis: int, index: Array) -> Any:
    return x[_places(index, axis)]


def scattered(x: Array, axis: int, index: Array, source: Any, adds: bool) -> Array:
    if np.ndim(source):
        source = source[tuple([slice(n) for n in index.shape])]
    return put(x, _places(index, axis), source, adds)


def put(x: Array, where: Any, source: Any, adds: bool) -> Array:
    out = x.copy("K")
    if adds:
        np.add.at(out, where, source)
    else:
        out[where] = source
    return out


def put_along(x: Array, axis: int, part: Any, source: Array, adds: bool) -> Array:
    return put(x, (slice(None),) * axis + (part,), source, adds)


def summed_rows(rows: Array, index: Array, count: int, skipped: int) -> Array:
    flat, each = unsigned(index.reshape(-1)), rows.reshape(index.size, rows.shape[-1])
    out = np.zeros((count, each.shape[1]), rows.dtype)
    for k in range(len(flat)):
        if flat[k] != skipped:
            out[flat[k]] += each[k]
    return out


def padded(x: Array, widths: Sizes, axes: Sizes, mode: str, fill: Any) -> Any:
    """`widths` are two for each axis, from the last. The result's axes lie in the order `axes`."""
    every = widths + (0, 0) * x.ndim
    pairs = [(every[2 * (x.ndim - 1 - k)], every[2 * (x.ndim - 1 - k) + 1]) for k in axes]
    if mode == "constant":
        return _turned_back(np.pad(x.transpose(axes), pairs, constant_values=fill), axes)
    return _turned_back(np.pad(x.transpose(axes), pairs, mode), axes)  # type: ignore[call-overload]


# Windows over the last two axes. Each of their sizes is a pair.


def _windows(
    x: Array, kernel: Sizes, stride: Sizes, padding: Sizes, axes: Sizes, fill: Any
) -> Array:
    """With two more axes, for the places within each window."""
    wide = padded(x, (padding[1], padding[1], padding[0], padding[0]), axes, "constant", fill)
    every = np.lib.stride_tricks.sliding_window_view(wide, kernel, (-2, -1))
    return every[..., :: stride[0], :: stride[1], :, :]


def window_maxima(
    x: Array, kernel: Sizes, stride: Sizes, padding: Sizes, axes: Sizes
) -> tuple[Array, Array]:
    """With the position of each in its plane: of the first, or of the last NaN."""
    windows = _windows(x, kernel, stride, padding, axes, -np.inf)
    best = laid_out(windows.max((-2, -1)), axes)
    rows, columns = np.arange(kernel[0], dtype=np.int32), np.arange(kernel[1], dtype=np.int32)
    codes = (rows[:, None] << _BITS) + columns
    ranks = np.where(windows == best[..., None, None], codes, 1 << 2 * _BITS)
    least = np.where(np.isnan(windows), ~codes, ranks).min((-2, -1))
    winner = np.where(least < 0, ~least, least)
    # Padding wins only where all is -inf, and then the first element does.
    row = (winner >> _BITS) + (np.arange(best.shape[-2]) * stride[0] - padding[0])[:, None]
    column = (winner & (1 << _BITS) - 1) + (np.arange(best.shape[-1]) * stride[1] - padding[1])
    return best, np.maximum(row, 0) * x.shape[-1] + np.maximum(column, 0)


def window_means(x: Array, kernel: Sizes, stride: Sizes, padding: Sizes, axes: Sizes) -> Any:
    return _windows(x, kernel, stride, padding, axes, 0).sum((-2, -1)) / (kernel[0] * kernel[1])


def depthwise(
    x: Array, weight: Array, bias: Any, stride: Sizes, padding: Sizes, kernel: Sizes, axes: Sizes
) -> Any:
    factors = laid_out(weight[:, 0], (1, 2, 0))[:, None, None]
    out = (_windows(x, kernel, stride, padding, axes, 0) * factors).sum((-2, -1))
    return out if bias is None else out + bias[:, None, None]


def depthwise_backward(
    seed: Array, x: Array, weight: Array, padding: Sizes, kernel: Sizes, axes: Sizes
) -> tuple[Array, Array, Array]:
    """For a stride of 1."""
    around = (kernel[0] - 1 - padding[0], kernel[1] - 1 - padding[1])
    by_x = depthwise(seed, weight[:, :, ::-1, ::-1], None, (1, 1), around, kernel, axes)
    terms = _windows(x, kernel, (1, 1), padding, axes, 0) * seed[..., None, None]
    by_weight = column_sums(terms, (2, 3), (0, 2, 3), False)
    return by_x, by_weight[:, None].copy(), column_sums(seed, (2, 3), (0, 2, 3), False)


# A convolution whose window is one point is a product over the channels.


def _as_rows(x: Array) -> Array:
    return x.transpose(0, 2, 3, 1).reshape(x.shape[0] * x.shape[2] * x.shape[3], x.shape[1])


def pointwise(x: Array, weight: Array, bias: Any, stride: Sizes, axes: Sizes) -> Any:
    points, matrix = x[:, :, :: stride[0], :: stride[1]], weight[:, :, 0, 0]
    count, given, height, width = points.shape
    if axes[-1] == 1:
        rows = _as_rows(points) @ matrix.T
        out = rows.reshape(count, height, width, len(matrix)).transpose(0, 3, 1, 2)
    else:
        planes = matrix @ points.reshape(count, given, height * width)
        out = planes.reshape(count, len(matrix), height, width)
    return out if bias is None else out + bias[:, None, None]


def pointwise_backward(
    seed: Array, x: Array, weight: Array, axes: Sizes
) -> tuple[Array, Array, Array]:
    """For a stride of 1."""
    by_x = pointwise(seed, weight.transpose(1, 0, 2, 3), None, (1, 1), axes)
    by_weight = (_as_rows(seed).T @ _as_rows(x)).reshape(weight.shape)
    return by_x, by_weight, column_sums(seed, (2, 3), (0, 2, 3), False)
