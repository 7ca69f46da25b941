"""Operators that are taken apart into those of the table, so that their parts fuse or recompute.

Most are taken apart by PyTorch's own rules. Those here have a form that does less work.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._decomp import get_decompositions

from tuner.models import graphs
from tuner.models.graphs import aten

_BY_TORCH = """
    _log_softmax_backward_data _native_batch_norm_legit _native_batch_norm_legit_functional
    _native_batch_norm_legit_no_training _prelu_kernel _prelu_kernel_backward _weight_norm_interface
    addcdiv addcmul arange binary_cross_entropy_backward
    binary_cross_entropy_with_logits celu deg2rad elu elu_backward fill frac gelu gelu_backward glu
    glu_backward hardshrink hardsigmoid hardsigmoid_backward hardswish hardswish_backward hardtanh
    hardtanh_backward huber_loss huber_loss_backward leaky_relu leaky_relu_backward lerp
    linalg_vector_norm log_sigmoid_backward log_sigmoid_forward logaddexp logit logit_backward
    logsumexp masked_fill mse_loss mse_loss_backward nan_to_num native_batch_norm
    native_batch_norm_backward native_dropout_backward native_group_norm native_group_norm_backward
    native_layer_norm native_layer_norm_backward new_full new_ones new_zeros nll_loss_forward
    nll_loss2d_forward ones ones_like pixel_shuffle pixel_unshuffle rad2deg select_backward
    sigmoid_backward silu silu_backward slice_backward smooth_l1_loss smooth_l1_loss_backward
    softplus softplus_backward softshrink stack std tanh_backward threshold threshold_backward tril
    triu xlogy zero zeros zeros_like _fused_rms_norm _fused_rms_norm_backward
"""
_FLAT = 20.0
"""Beyond it, Mish is the identity in double precision."""

_Rule = Callable[..., Any]
_OWN: dict[Any, _Rule] = {}


@functools.cache
def table() -> dict[Any, _Rule]:
    names = (name for name in _BY_TORCH.split() if hasattr(aten, name))
    rules = dict(get_decompositions([getattr(aten, name) for name in names])) | _OWN
    return {operator: _if_plain(rule) for operator, rule in rules.items()}


def _if_plain(rule: _Rule) -> _Rule:
    """What stays in PyTorch for its types is quicker and rounds less in one piece."""

    @functools.wraps(rule)
    def guarded(*args: Any, **kwargs: Any) -> Any:
        is_plain = all(map(graphs.is_plain, graphs.tensors((args, kwargs))))
        return rule(*args, **kwargs) if is_plain else NotImplemented

    return guarded


def _rule(*operators: Any) -> Callable[[_Rule], _Rule]:
    def register(rule: _Rule) -> _Rule:
        _OWN.update(dict.fromkeys(operators, rule))
        return rule

    return register


@_rule(aten.native_dropout.default)
def _dropout(x: Tensor, p: float, train: bool | None) -> Any:
    """The mask is PyTorch's own draw, in the order of memory, as it is in eager mode."""
    if not x.is_cpu or train is False or not isinstance(p, float) or not 0 < p < 1:
        return NotImplemented
    axes = graphs.order(x) if 0 not in graphs.hints(x.stride()) else tuple(range(x.ndim))
    blank = torch.empty([x.shape[k] for k in axes], dtype=torch.bool)
    kept = aten.bernoulli.p(blank, 1 - p).permute(graphs.inverse(axes))
    return x * (kept.to(x.dtype) * (1 / (1 - p))), kept


def _has_rows(x: Tensor) -> bool:
    return bool(x.ndim) and 0 not in graphs.hints(x.shape)


@_rule(aten._softmax.default)
def _softmax(x: Tensor, dim: int, half_to_float: bool) -> Any:
    if not _has_rows(x):
        return NotImplemented
    powers = (x - x.amax(dim, True)).exp()
    return (powers * powers.sum(dim, True).reciprocal()).contiguous()


@_rule(aten._safe_softmax.default)
def _safe_softmax(x: Tensor, dim: int, dtype: torch.dtype | None = None) -> Any:
    """A row that is masked out whole gives zeros."""
    if not _has_rows(x) or dtype not in (None, x.dtype):
        return NotImplemented
    top = x.amax(dim, True)
    powers = (x - top.masked_fill(top == -math.inf, 0)).exp()
    total = powers.sum(dim, True)
    return (powers * total.reciprocal().masked_fill(total == 0, 0)).contiguous()


@_rule(aten._softmax_backward_data.default)
def _softmax_backward(seed: Tensor, y: Tensor, dim: int, dtype: torch.dtype) -> Any:
    if not _has_rows(y) or dtype != y.dtype:
        return NotImplemented
    return ((seed - (seed * y).sum(dim, True)) * y).contiguous()


@_rule(aten._log_softmax.default)
def _log_softmax(x: Tensor, dim: int, half_to_float: bool) -> Any:
    if not _has_rows(x):
        return NotImplemented
    lowered = x - x.amax(dim, True)
    return (lowered - lowered.exp().sum(dim, True).log()).contiguous()


@_rule(aten.nll_loss_backward.default)
def _nll_loss_backward(
    seed: Tensor,
    x: Tensor,
    target: Tensor,
    weight: Tensor | None,
    reduction: int,
    ignored: int,
    total_weight: Tensor,
) -> Any:
    """A comparison with each class, where a scatter would need an array of zeros."""
    if x.ndim != 2:
        return NotImplemented
    counts = target != ignored
    each = -(seed / total_weight if reduction == 1 else seed)
    each = each if weight is None else each * weight[target * counts]
    is_target = (
        torch.arange(x.shape[1], device=x.device) == torch.where(counts, target, -1)[:, None]
    )
    return torch.where(is_target, each.expand(target.shape)[:, None], 0)


def _mish_parts(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """With `e = exp(x)` and `n = e (e + 2)`, `tanh(softplus(x))` is `n / (n + 2)`."""
    tame = x.clamp(max=_FLAT)
    e = tame.exp()
    return tame, e, e * (e + 2)


@_rule(aten.mish.default)
def _mish(x: Tensor) -> Tensor:
    n = _mish_parts(x)[2]
    return x * (n / (n + 2))


@_rule(aten.mish_backward.default)
def _mish_backward(seed: Tensor, x: Tensor) -> Tensor:
    tame, e, n = _mish_parts(x)
    over = (n + 2).reciprocal()
    return seed * ((n + tame * 4 * (e * (e + 1) * over)) * over)


@_rule(aten.var_mean.correction)
def _var_mean(x: Tensor, dim: Any = None, *, correction: Any = None, keepdim: bool = False) -> Any:
    if not _has_rows(x):
        return NotImplemented
    axes = list(dim or range(x.ndim))
    count = math.prod(x.shape[k] for k in axes) - (1 if correction is None else correction)
    mean = x.mean(axes, True)
    apart = x - mean
    variance = (apart * apart).sum(axes, keepdim) / torch.sym_max(count, 0)
    return variance, mean if keepdim else mean.squeeze(axes)


@_rule(aten.var.correction)
def _variance(x: Tensor, *args: Any, **kwargs: Any) -> Any:
    return _var_mean(x, *args, **kwargs)[0] if _has_rows(x) else NotImplemented


@_rule(aten.constant_pad_nd.default)
def _cropped(x: Tensor, widths: Sequence[int], value: float = 0) -> Any:
    """Negative widths, as in the backward pass of a padding."""
    if not all(type(n) is int for n in widths) or min(widths, default=0) >= 0:
        return NotImplemented
    for k, (before, after) in enumerate(zip(widths[::2], widths[1::2], strict=True)):
        x = x.narrow(-1 - k, max(-before, 0), x.shape[-1 - k] + min(before, 0) + min(after, 0))
    return aten.constant_pad_nd(x, [max(n, 0) for n in widths], value)


@_rule(aten.split_with_sizes.default)
def _split_with_sizes(x: Tensor, sizes: Sequence[int], dim: int = 0) -> list[Tensor]:
    edges = itertools.pairwise(itertools.accumulate(sizes, initial=0))
    return [aten.slice.Tensor(x, dim, start, end) for start, end in edges]


@_rule(aten.split.Tensor)
def _split(x: Tensor, size: int, dim: int = 0) -> Any:
    if not _has_rows(x):
        return NotImplemented
    count = int((x.shape[dim] + size - 1) // size)
    return [aten.slice.Tensor(x, dim, k * size, (k + 1) * size) for k in range(count)]


@_rule(aten.unbind.int)
def _unbind(x: Tensor, dim: int = 0) -> list[Tensor]:
    return [x.select(dim, k) for k in range(int(x.shape[dim]))]


@_rule(aten._adaptive_avg_pool2d.default)
def _adaptive_mean(x: Tensor, sizes: Sequence[int]) -> Any:
    given = x.shape[-2:]
    if not all(type(n) is int and n for n in (*given, *sizes)):
        return NotImplemented
    if given[0] % sizes[0] or given[1] % sizes[1]:
        return NotImplemented
    return aten.avg_pool2d(x, [given[0] // sizes[0], given[1] // sizes[1]])
