"""Operators that take more than an expression, in the NumPy that the compiler takes.

Each gives new arrays. Where they differ, PyTorch's meaning holds and not NumPy's.
"""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

Array = np.ndarray[Any, Any]
Sizes = tuple[int, ...]


def _turned_back(x: Array, axes: Sizes) -> Array:
    return np.moveaxis(x, tuple(range(x.ndim)), axes)


def laid_out(x: Array, axes: Sizes) -> Array:
    return _turned_back(np.ascontiguousarray(x.transpose(axes)), axes)


def counted(x: Array, axes: Sizes) -> int:
    count = 1
    for k in axes:
        count *= x.shape[k]
    return count


def variance(x: Array, axes: Sizes, correction: float, keepdims: bool) -> Any:
    count = counted(x, axes)
    apart = x - x.sum(axes, keepdims=True) / count
    return (apart * apart).sum(axes, keepdims=keepdims) / max(count - correction, 0)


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


def _taps(
    x: Array, kernel: Sizes, stride: Sizes, padding: Sizes, dilation: Sizes, axes: Sizes, fill: Any
) -> list[Array]:
    """For each place in the window, row by row, what every window has there."""
    wide = padded(x, (padding[1], padding[1], padding[0], padding[0]), axes, "constant", fill)
    rows = (wide.shape[-2] - dilation[0] * (kernel[0] - 1) - 1) // stride[0] + 1
    columns = (wide.shape[-1] - dilation[1] * (kernel[1] - 1) - 1) // stride[1] + 1
    return [
        wide[
            ...,
            i * dilation[0] : i * dilation[0] + (rows - 1) * stride[0] + 1 : stride[0],
            j * dilation[1] : j * dilation[1] + (columns - 1) * stride[1] + 1 : stride[1],
        ]
        for i, j in itertools.product(range(kernel[0]), range(kernel[1]))
    ]


def window_maxima(
    x: Array, kernel: Sizes, stride: Sizes, padding: Sizes, axes: Sizes
) -> tuple[Array, Array]:
    """With the position of each in its plane: of the first, or of the last NaN."""
    taps = _taps(x, kernel, stride, padding, (1, 1), axes, -np.inf)
    best, winner = taps[0].copy("K"), np.zeros_like(taps[0], np.int32)
    for k, tap in enumerate(taps[1:], 1):
        wins = (tap > best) | np.isnan(tap)
        best, winner = np.where(wins, tap, best), np.where(wins, np.int32(k), winner)
    # Padding wins only where all is -inf, and then the first element does.
    row = winner // kernel[1] + (np.arange(best.shape[-2]) * stride[0] - padding[0])[:, None]
    column = winner % kernel[1] + (np.arange(best.shape[-1]) * stride[1] - padding[1])
    return best, np.maximum(row, 0) * x.shape[-1] + np.maximum(column, 0)


def window_means(x: Array, kernel: Sizes, stride: Sizes, padding: Sizes, axes: Sizes) -> Any:
    return sum(_taps(x, kernel, stride, padding, (1, 1), axes, 0)) / (kernel[0] * kernel[1])


def depthwise(
    x: Array, weight: Array, bias: Any, stride: Sizes, padding: Sizes, kernel: Sizes, axes: Sizes
) -> Array:
    taps = _taps(x, kernel, stride, padding, (1, 1), axes, 0)
    factors = np.ascontiguousarray(weight.reshape(-1, len(taps)).T)[:, :, None, None]
    out: Array = taps[0] * factors[0]
    for k, tap in enumerate(taps[1:], 1):
        out = out + tap * factors[k]
    return out if bias is None else out + bias[:, None, None]


def depthwise_backward(
    seed: Array, x: Array, weight: Array, padding: Sizes, kernel: Sizes, axes: Sizes
) -> tuple[Array, Array, Array]:
    """For a stride of 1."""
    around = (kernel[0] - 1 - padding[0], kernel[1] - 1 - padding[1])
    flipped = np.ascontiguousarray(weight[:, :, ::-1, ::-1])
    taps = _taps(x, kernel, (1, 1), padding, (1, 1), axes, 0)
    sums = np.stack([(seed * tap).sum((0, 2, 3)) for tap in taps], 1)
    by_x = depthwise(seed, flipped, None, (1, 1), around, kernel, axes)
    return by_x, sums.reshape(weight.shape), seed.sum((0, 2, 3))
