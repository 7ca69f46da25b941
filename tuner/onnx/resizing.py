"""The row for `Resize`: along each axis, a weighted sum of a few gathered neighbours."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tuner.onnx.errors import Form
from tuner.onnx.table import row

Array = np.ndarray[Any, Any]

_ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "round_prefer_floor": lambda x: np.ceil(x - 0.5),
    "round_prefer_ceil": lambda x: np.floor(x + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}


@row("Resize", 1, 2, 3, since=11)
def _resize(
    x: Tensor,
    roi: list[float] | None = None,
    scales: list[float] | None = None,
    sizes: list[int] | None = None,
    *,
    antialias: int = 0,
    axes: list[int] | None = None,
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
) -> Tensor:
    chosen = [k % x.ndim for k in axes or range(x.ndim)]
    crops = coordinate_transformation_mode == "tf_crop_and_resize"
    ends = roi if crops and roi else [0.0] * len(chosen) + [1.0] * len(chosen)
    factors = _factors([x.shape[k] for k in chosen], scales, sizes, keep_aspect_ratio_policy, crops)
    result = x if mode == "nearest" or x.is_floating_point() else x.float()
    outside: list[tuple[int, Array]] = []
    for k, (axis, factor) in enumerate(zip(chosen, factors, strict=True)):
        if factor is None:
            continue
        size, (scale, count) = int(x.shape[axis]), factor
        span = ends[k], ends[len(chosen) + k]
        places = _places(coordinate_transformation_mode, size, count, scale, span)
        outside += [(axis, (places < 0) | (places > size - 1))] * crops
        if mode == "nearest":
            result = _taken(result, axis, _ROUNDINGS[nearest_mode](places), size)
            continue
        taps, weights = _weights(
            places.astype(float), mode, min(scale, 1) if antialias else 1, cubic_coeff_a
        )
        weights *= ((taps >= 0) & (taps < size)) | (not exclude_outside)
        terms = (
            _taken(result, axis, tap, size) * _along(weight, axis, x.ndim).to(result.dtype)
            for tap, weight in zip(taps, weights / weights.sum(0), strict=True)
        )
        result = sum(terms, next(terms))
    for axis, mask in outside:
        result = result.masked_fill(_along(mask, axis, x.ndim), extrapolation_value)
    if result.dtype != x.dtype:
        result = result.round().clamp(torch.iinfo(x.dtype).min, torch.iinfo(x.dtype).max)
    return result.to(x.dtype)


def _factors(
    given: list[int], scales: list[float] | None, sizes: list[int] | None, policy: str, crops: bool
) -> list[tuple[float, int] | None]:
    """The scale and the new extent of each axis. One that stays may keep a symbolic extent."""
    if not sizes:
        pairs = zip(given, scales or (), strict=True)
        return [
            None if s == 1 and not crops else (s, int(np.float32(int(n)) * np.float32(s)))
            for n, s in pairs
        ]
    if policy == "stretch":
        both = zip(given, sizes, strict=True)
        return [None if n == m and not crops else (int(m) / int(n), int(m)) for n, m in both]
    ratios = [int(m) / int(n) for n, m in zip(given, sizes, strict=True)]
    scale = min(ratios) if policy == "not_larger" else max(ratios)
    return [(scale, math.floor(int(n) * scale + 0.5)) for n in given]


def _places(mode: str, size: int, count: int, scale: float, span: tuple[float, float]) -> Array:
    """Where each new element lies among the old ones. Single precision decides the ties."""
    k, width = np.arange(count, dtype=np.float32), size * scale
    centred = (k + 0.5) / scale - 0.5
    steps = max(count - 1, 1)
    cropped = span[0] + (span[1] - span[0]) * (k / steps if count > 1 else k + 0.5)
    places: dict[str, Array] = {
        "half_pixel": centred,
        "half_pixel_symmetric": centred + size / 2 * (1 - count / width),
        "pytorch_half_pixel": centred if count > 1 else 0 * k,
        "tf_half_pixel_for_nn": centred + 0.5,
        "asymmetric": k / scale,
        "align_corners": k * (size - 1) / steps,
        "tf_crop_and_resize": cropped * (size - 1),
    }
    if mode not in places:
        raise Form(f"the coordinate_transformation_mode {mode!r}")
    return places[mode]


def _weights(places: Array, mode: str, shrink: float, a: float) -> tuple[Array, Array]:
    """A row for each tap. Against aliasing, the filter widens as the image shrinks."""
    if mode not in ("linear", "cubic"):
        raise Form(f"the mode {mode!r}")
    reach = math.ceil((1 if mode == "linear" else 2) / shrink)
    taps = np.floor(places) + np.arange(1 - reach, reach + 1)[:, None]
    d = np.abs(taps - places) * shrink
    if mode == "linear":
        return taps, np.maximum(1 - d, 0)
    near, far = ((a + 2) * d - (a + 3)) * d * d + 1, a * (((d - 5) * d + 8) * d - 4)
    return taps, np.where(d <= 1, near, np.where(d < 2, far, 0))


def _taken(x: Tensor, axis: int, places: Array, size: int) -> Tensor:
    return x.index_select(axis, torch.tensor(places.clip(0, size - 1).astype(np.int64).tolist()))


def _along(values: Array, axis: int, rank: int) -> Tensor:
    dtype = torch.bool if values.dtype == bool else torch.float64
    return torch.tensor(values.tolist(), dtype=dtype).view(-1, *[1] * (rank - 1 - axis))
