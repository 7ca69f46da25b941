"""Rows for products, convolutions, pooling and normalisation."""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from tuner.onnx.errors import Form
from tuner.onnx.table import dtype_of, row

Sizes = Sequence[int]

row("MatMul")(lambda a, b: a @ b)
row("Einsum")(lambda *every, equation: torch.einsum(equation, *every))
row("GlobalAveragePool")(lambda x: x.mean(list(range(2, x.ndim)), True))
row("GlobalMaxPool")(lambda x: x.amax(list(range(2, x.ndim)), True))


@row("Gemm")
def _gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    a, b = a.mT if transA and a.ndim > 1 else a, b.T if transB else b
    if c is not None and alpha == beta == 1 and a.ndim == 2:
        return torch.addmm(c, a, b)
    scaled = a @ b if alpha == 1 else alpha * (a @ b)
    return (scaled if c is None or not beta else scaled + beta * c).to(a.dtype)


# Windows


class _Window:
    """The attributes that convolutions and pooling share. `pads` are pairs, by axis."""

    def __init__(
        self,
        x: Tensor,
        kernel: Sizes,
        auto_pad: str,
        pads: Sizes | None,
        strides: Sizes | None,
        dilations: Sizes | None,
    ) -> None:
        self.rank = rank = len(kernel)
        if not 1 <= rank <= 3:
            raise Form(f"a window of {rank} dimensions")
        self.kernel, self.strides = list(kernel), list(strides or [1] * rank)
        self.dilations = list(dilations or [1] * rank)
        self.spans = [(k - 1) * d + 1 for k, d in zip(kernel, self.dilations, strict=True)]
        given = pads if pads and auto_pad == "NOTSET" else [0] * 2 * rank
        self.pads = list(zip(given[:rank], given[rank:], strict=True))
        if auto_pad.startswith("SAME"):
            each = zip(x.shape[2:], self.strides, self.spans, strict=True)
            totals = (max(int((n - 1) // step * step + span - n), 0) for n, step, span in each)
            self.pads = [halves(total, auto_pad == "SAME_UPPER") for total in totals]

    def split(self, most: Sizes | None = None) -> tuple[list[int], list[int]]:
        """The padding that PyTorch's operator takes, or else that for `F.pad`."""
        pairs = zip(self.pads, most or [sys.maxsize] * self.rank, strict=True)
        if all(before == after <= limit for (before, after), limit in pairs):
            return [before for before, _ in self.pads], []
        return [0] * self.rank, flat(self.pads)

    def overhang(self, x: Tensor) -> list[tuple[int, int]]:
        """The further padding that lets a last, partial window count, if it starts inside."""
        extra = []
        for n, (before, after), step, span in zip(
            x.shape[2:], self.pads, self.strides, self.spans, strict=True
        ):
            last = -((span - n - before - after) // step)
            last -= int(last * step >= n + before)
            extra.append((0, int(last * step + span - n - before - after)))
        return extra


def halves(total: int, more_after: bool) -> tuple[int, int]:
    less = total // 2
    return (less, total - less) if more_after else (total - less, less)


def flat(pads: Sequence[tuple[int, int]]) -> list[int]:
    return [n for pair in pads[::-1] for n in pair]


@row("Conv")
def _convolution(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Sizes | None = None,
    group: int = 1,
    kernel_shape: Sizes | None = None,
    pads: Sizes | None = None,
    strides: Sizes | None = None,
) -> Tensor:
    window = _Window(x, weight.shape[2:], auto_pad, pads, strides, dilations)
    even, uneven = window.split()
    x = F.pad(x, uneven) if uneven else x
    return torch.convolution(
        x, weight, bias, window.strides, even, window.dilations, False, [0] * window.rank, group
    )


@row("ConvTranspose")
def _transposed_convolution(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Sizes | None = None,
    group: int = 1,
    kernel_shape: Sizes | None = None,
    output_padding: Sizes | None = None,
    output_shape: Sizes | None = None,
    pads: Sizes | None = None,
    strides: Sizes | None = None,
) -> Tensor:
    window = _Window(x, weight.shape[2:], "NOTSET", pads, strides, dilations)
    none = [0] * window.rank
    whole = torch.convolution(
        x, weight, None, window.strides, none, window.dilations, True, none, group
    )
    more = list(output_padding or none)
    if auto_pad.startswith("SAME") and not output_shape:
        output_shape = [n * step for n, step in zip(x.shape[2:], window.strides, strict=True)]
    cuts = window.pads
    if output_shape:
        each = zip(whole.shape[2:], more, output_shape[-window.rank :], strict=True)
        totals = [int(n + extra - wanted) for n, extra, wanted in each]
        cuts = [(0, n) if n < 0 else halves(n, auto_pad == "SAME_UPPER") for n in totals]
    widths = [(-before, extra - after) for (before, after), extra in zip(cuts, more, strict=True)]
    result = F.pad(whole, flat(widths)) if any(flat(widths)) else whole
    return result if bias is None else result + _by_channel(bias, result)


@row("MaxPool")
def _max_pool(
    x: Tensor,
    *,
    kernel_shape: Sizes,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Sizes | None = None,
    pads: Sizes | None = None,
    storage_order: int = 0,
    strides: Sizes | None = None,
    outputs: int,
) -> tuple[Tensor, ...]:
    window = _Window(x, kernel_shape, auto_pad, pads, strides, dilations)
    if ceil_mode and auto_pad == "NOTSET":
        pairs = zip(window.pads, window.overhang(x), strict=True)
        window.pads = [(before, after + extra) for (before, after), (_, extra) in pairs]
    even, uneven = window.split([k // 2 for k in window.kernel])
    real = x if x.is_floating_point() else x.float()
    real = F.pad(real, uneven, value=-math.inf) if uneven else real
    pool = getattr(F, f"max_pool{window.rank}d")
    best, places = pool(real, window.kernel, window.strides, even, window.dilations, False, True)
    if outputs == 1:
        return (best.to(x.dtype),)
    count, inner = x.numel(), list(range(2, x.ndim))
    numbered = torch.arange(count).view(x.shape)
    if storage_order:
        numbered = numbered.view(*x.shape[:2], *x.shape[:1:-1]).permute(0, 1, *inner[::-1])
    numbered = F.pad(numbered, uneven) if uneven else numbered
    return best.to(x.dtype), numbered.flatten(2).gather(2, places.flatten(2)).view(places.shape)


@row("AveragePool")
def _average_pool(
    x: Tensor,
    *,
    kernel_shape: Sizes,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Sizes | None = None,
    pads: Sizes | None = None,
    strides: Sizes | None = None,
) -> Tensor:
    """The mean over each padded window, over the share of the window that counts.

    Whether `count_include_pad` counts what `ceil_mode` adds is left open by the standard. It does
    not in PyTorch, whose windows have no dilation. For dilated ones, ONNX's reference counts it.
    """
    window = _Window(x, kernel_shape, auto_pad, pads, strides, dilations)
    beyond = flat(window.overhang(x)) if ceil_mode and auto_pad == "NOTSET" else []
    is_dilated = set(window.dilations) != {1}

    def means(image: Tensor, padding: float) -> Any:
        image = F.pad(image, flat(window.pads), value=padding) if any(flat(window.pads)) else image
        image = F.pad(image, beyond, value=padding * is_dilated) if any(beyond) else image
        if not is_dilated:
            return getattr(F, f"avg_pool{window.rank}d")(image, window.kernel, window.strides)
        for k in range(window.rank):
            image = image.unfold(2 + k, window.spans[k], window.strides[k])
            image = image[..., :: window.dilations[k]].mean(-1)
        return image

    if not any(beyond) and (count_include_pad or not any(flat(window.pads))):
        return means(x, 0)  # type: ignore[no-any-return]
    shares = means(torch.ones((1, 1, *x.shape[2:]), dtype=x.dtype), count_include_pad)
    return means(x, 0) / shares  # type: ignore[no-any-return]


# Normalisation


def _by_channel(vector: Tensor, x: Tensor) -> Tensor:
    return vector.reshape(-1, *[1] * (x.ndim - 2))


def _standardised(x: Tensor, axes: Sizes, epsilon: float) -> tuple[Tensor, Tensor, Tensor]:
    """With the mean, and the reciprocal of the deviation."""
    variance, mean = torch.var_mean(x, list(axes), correction=0, keepdim=True)
    scale = torch.rsqrt(variance + epsilon)
    return (x - mean) * scale, mean, scale


def _stashed(x: Tensor, stash_type: int) -> Tensor:
    return x.to(torch.promote_types(x.dtype, dtype_of(stash_type)))


@row("BatchNormalization", since=9)
def _batch_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: int = 0,
    outputs: int,
) -> tuple[Tensor, ...]:
    running: tuple[Tensor, ...] = ()
    if training_mode:
        now = torch.var_mean(x, [0, *range(2, x.ndim)], correction=0)[::-1]
        pairs = zip((mean, variance), now, strict=True)
        running = tuple(old * momentum + new * (1 - momentum) for old, new in pairs)
        mean, variance = now
    elif outputs > 1:
        raise Form("statistics as outputs without training_mode")
    factor = _by_channel(scale * torch.rsqrt(variance + epsilon), x)
    return ((x - _by_channel(mean, x)) * factor + _by_channel(bias, x)).to(x.dtype), *running


@row("InstanceNormalization")
def _instance_norm(x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float = 1e-5) -> Tensor:
    standard = _standardised(x, range(2, x.ndim), epsilon)[0]
    return standard * _by_channel(scale, x) + _by_channel(bias, x)


@row("GroupNormalization", since=21)
def _group_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    *,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Tensor:
    groups = _stashed(x, stash_type).reshape(x.shape[0], num_groups, -1)
    standard = _standardised(groups, [2], epsilon)[0].reshape(x.shape).to(x.dtype)
    return standard * _by_channel(scale, x) + _by_channel(bias, x)


@row("LayerNormalization")
def _layer_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> tuple[Tensor, ...]:
    axes = range(axis % x.ndim, x.ndim)
    standard, *statistics = _standardised(_stashed(x, stash_type), axes, epsilon)
    scaled = standard.to(x.dtype) * scale
    kept = (one.to(dtype_of(stash_type)) for one in statistics)
    return scaled if bias is None else scaled + bias, *kept


@row("RMSNormalization")
def _rms_norm(
    x: Tensor, scale: Tensor, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> Tensor:
    wide = _stashed(x, stash_type)
    squares = (wide * wide).mean(list(range(axis % x.ndim, x.ndim)), True)
    return ((wide * torch.rsqrt(squares + epsilon)).to(x.dtype) * scale).to(scale.dtype)


@row("LpNormalization")
def _lp_norm(x: Tensor, *, axis: int = -1, p: int = 2) -> Tensor:
    norm = x.abs().sum(axis, True) if p == 1 else (x * x).sum(axis, True).sqrt()
    return torch.where(norm == 0, 0, x / norm)
