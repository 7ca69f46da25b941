"""Rows for the operators that make, shape, index and join tensors."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from tuner.onnx.errors import Form
from tuner.onnx.table import one, row

_FAR = 2**31 - 1
"""Exporters write this, or more, for the end of an axis."""

row("Concat")(lambda *every, axis: torch.cat(every, axis))
row("Tile", 1, since=6)(lambda x, repeats: x.repeat(repeats))
row("Expand", 1)(lambda x, shape: x.expand(torch.broadcast_shapes(x.shape, shape)))
row("Transpose")(lambda x, *, perm=None: x.permute(perm or list(range(x.ndim))[::-1]))
row("Shape")(lambda x, *, start=0, end=None: list(x.shape[start:end]))
row("Size")(lambda x: x.numel())


@row("Constant")
def _constant(
    *,
    value: Tensor | None = None,
    value_float: float | None = None,
    value_floats: list[float] | None = None,
    value_int: int | None = None,
    value_ints: list[int] | None = None,
) -> Tensor:
    if value is not None:
        return value
    if value_int is not None or value_ints is not None:
        return torch.tensor(value_ints if value_int is None else value_int, dtype=torch.int64)
    return torch.tensor(value_floats if value_float is None else value_float, dtype=torch.float32)


@row("ConstantOfShape", 0)
def _filled(shape: list[int], *, value: Tensor | None = None) -> Tensor:
    if value is None:
        return torch.zeros(shape, dtype=torch.float32)
    return torch.full(shape, one(numbers(value)), dtype=value.dtype)


def numbers(constant: Tensor) -> Any:
    """Those of a real tensor, even while fake ones are being traced."""
    with torch.utils._python_dispatch._disable_current_modes():
        return constant.tolist()


@row("Range", 0, 1, 2)
def _range(start: Any, limit: Any, delta: Any, *, stash_type: int = 1, like: torch.dtype) -> Any:
    start, limit, delta = map(one, (start, limit, delta))
    if like.is_floating_point:
        steps = torch.arange(max(math.ceil((limit - start) / delta), 0), dtype=torch.float64)
        return (start + steps * delta).to(like)
    is_empty = limit <= start if delta > 0 else limit >= start
    return torch.arange(start, start if is_empty else limit, delta, dtype=like)


@row("Reshape", 1)
def _reshape(x: Tensor, shape: list[int], *, allowzero: int = 0) -> Tensor:
    return x.reshape([x.shape[k] if n == 0 and not allowzero else n for k, n in enumerate(shape)])


@row("Flatten")
def _flatten(x: Tensor, *, axis: int = 1) -> Tensor:
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


@row("Squeeze", 1)
def _squeeze(x: Tensor, axes: list[int] | None = None) -> Tensor:
    if axes is not None and any(x.shape[k] != 1 for k in axes):
        raise ValueError(f"the axes {axes} of the shape {tuple(x.shape)} are not all 1")
    return x.squeeze(axes) if axes else x.squeeze() if axes is None else x


@row("Unsqueeze", 1)
def _unsqueeze(x: Tensor, axes: Any) -> Tensor:
    axes = axes if isinstance(axes, list) else [axes]
    for axis in sorted(k % (x.ndim + len(axes)) for k in axes):
        x = x.unsqueeze(axis)
    return x


@row("Split", 1)
def _split(
    x: Tensor, split: list[int] | None = None, *, axis: int = 0, num_outputs: int = 0, outputs: int
) -> tuple[Tensor, ...]:
    each = (x.shape[axis] + outputs - 1) // outputs
    split = split or [*[each] * (outputs - 1), x.shape[axis] - each * (outputs - 1)]
    return tuple(x.split_with_sizes(split, axis))


@row("Slice", 1, 2, 3, 4)
def _slice(
    x: Tensor,
    starts: list[int],
    ends: list[int],
    axes: list[int] | None = None,
    steps: list[int] | None = None,
) -> Tensor:
    every = zip(starts, ends, axes or range(len(starts)), steps or [1] * len(starts), strict=True)
    for start, end, axis, step in every:
        if step < 0:
            # Seen from the far end. A start before the front still takes the first element.
            first = torch.sym_max(start + x.shape[axis], 0) if start < 0 else start
            start = torch.sym_max(x.shape[axis] - 1 - first, 0)
            end = -1 - end if end < 0 else torch.sym_max(x.shape[axis] - 1 - end, 0)
            x, step = x.flip(axis), -step
        is_open = isinstance(end, int) and end >= _FAR
        x = torch.ops.aten.slice(x, axis, start, None if is_open else end, min(step, _FAR))
    return x


def _from_front(index: Tensor, size: int) -> Tensor:
    return torch.where(index < 0, index + size, index).long()


@row("Gather")
def _gather(x: Tensor, index: Any, *, axis: int = 0) -> Tensor:
    if not isinstance(index, Tensor):
        return x.select(axis, index)
    picked = torch.ops.aten.index(x, [None] * (axis % x.ndim) + [index.reshape(index.shape or 1)])
    return picked if index.ndim else picked.squeeze(axis)  # type: ignore[no-any-return]


@row("GatherElements")
def _gather_elements(x: Tensor, index: Tensor, *, axis: int = 0) -> Tensor:
    return x.gather(axis, _from_front(index, x.shape[axis]))


@row("GatherND")
def _gather_points(x: Tensor, index: Tensor, *, batch_dims: int = 0) -> Tensor:
    trailing = (index.ndim - 2 - k for k in range(batch_dims))
    batches = (torch.arange(x.shape[k]).view(-1, *[1] * n) for k, n in enumerate(trailing))
    return x[(*batches, *index.unbind(-1))]


_COMBINED = {"add": "sum", "mul": "prod", "max": "amax", "min": "amin", "mean": "mean"}


@row("ScatterElements")
def _scatter_elements(
    x: Tensor, index: Tensor, updates: Tensor, *, axis: int = 0, reduction: str = "none"
) -> Tensor:
    index = _from_front(index, x.shape[axis])
    if reduction == "none":
        return x.scatter(axis, index, updates)
    return x.scatter_reduce(axis, index, updates, _COMBINED[reduction])


@row("ScatterND")
def _scatter_points(
    x: Tensor, index: Tensor, updates: Tensor, *, reduction: str = "none"
) -> Tensor:
    parts = index.unbind(-1)
    if parts and reduction in ("none", "add"):
        return x.index_put(parts, updates, reduction == "add")
    places = torch.arange(x.numel()).view(x.shape)[parts].expand(updates.shape).flatten()
    if reduction == "none":
        return x.flatten().scatter(0, places, updates.flatten()).view(x.shape)
    return (
        x.flatten().scatter_reduce(0, places, updates.flatten(), _COMBINED[reduction]).view(x.shape)
    )


@row("Pad", 1, 2, 3, since=2)
def _pad(
    x: Tensor,
    pads: list[int],
    value: Any = 0,
    axes: list[int] | None = None,
    *,
    mode: str = "constant",
) -> Tensor:
    widths = [(0, 0)] * x.ndim
    for k, axis in enumerate(axes or range(x.ndim)):
        widths[axis] = pads[k], pads[len(pads) // 2 + k]
    if mode == "constant":
        flat = [n for pair in widths[::-1] for n in pair]
        wider = F.pad(x, [0 if n < 0 else n for n in flat], value=one(value) or 0)
        cuts = [n if n < 0 else 0 for n in flat]
        return F.pad(wider, cuts) if any(cuts) else wider
    for axis, (before, after) in enumerate(widths):
        if before < 0 or after < 0:
            kept = x.shape[axis] + min(before, 0) + min(after, 0)
            x, before, after = x.narrow(axis, max(-before, 0), kept), max(before, 0), max(after, 0)
        if before or after:
            places = torch.arange(-before, x.shape[axis] + after)
            x = x.index_select(axis, _inside(places, x.shape[axis], mode))
    return x


def _inside(places: Tensor, size: int, mode: str) -> Tensor:
    if mode == "edge" or size == 1:
        return places.clamp(0, size - 1)
    if mode == "wrap":
        return places % size
    if mode == "reflect":
        return size - 1 - (places % (2 * size - 2) - (size - 1)).abs()
    raise Form(f"the mode {mode!r}")


@row("Trilu", 1)
def _triangle(x: Tensor, k: Any = 0, *, upper: int = 1) -> Tensor:
    return x.triu(one(k) or 0) if upper else x.tril(one(k) or 0)


@row("DepthToSpace")
def _depth_to_space(x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    if mode == "DCR":
        x = x.unflatten(1, (blocksize**2, -1)).transpose(1, 2).flatten(1, 2)
    return F.pixel_shuffle(x, blocksize)


@row("SpaceToDepth")
def _space_to_depth(x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    x = F.pixel_unshuffle(x, blocksize)
    return x.unflatten(1, (-1, blocksize**2)).transpose(1, 2).flatten(1, 2) if mode == "DCR" else x
