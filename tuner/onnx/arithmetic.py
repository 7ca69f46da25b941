"""Rows for elementwise operators and reductions."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from tuner.onnx.errors import Form
from tuner.onnx.table import dtype_of, one, row

_SAME_NAME = "Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Floor IsNaN Log Neg"
_SAME_NAME += " Reciprocal Relu Round Sigmoid Sin Sinh Sqrt Tan Tanh"
_UNARY: dict[str, Callable[..., Tensor]] = {
    **{name: getattr(torch, name.lower()) for name in _SAME_NAME.split()},
    "Not": torch.logical_not,
    "BitwiseNot": torch.bitwise_not,
    "Identity": lambda x: x,
    "Mish": F.mish,
    "HardSwish": F.hardswish,
    "Softplus": F.softplus,
    "Softsign": F.softsign,
    "Sign": lambda x: torch.where(x.isnan(), x, x.sign()),
}
BINARY: dict[str, Callable[..., Any]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Equal": operator.eq,
    "Less": operator.lt,
    "LessOrEqual": operator.le,
    "Greater": operator.gt,
    "GreaterOrEqual": operator.ge,
    "And": operator.and_,
    "Or": operator.or_,
    "Xor": operator.xor,
    "BitwiseAnd": operator.and_,
    "BitwiseOr": operator.or_,
    "BitwiseXor": operator.xor,
}

for _name, _function in _UNARY.items():
    row(_name)(functools.partial(lambda function, x: function(x), _function))
for _name, _function in BINARY.items():
    row(_name)(functools.partial(lambda function, a, b: function(a, b), _function))

row("Max")(lambda *every: functools.reduce(torch.maximum, every))
row("Min")(lambda *every: functools.reduce(torch.minimum, every))
row("Sum")(lambda *every: functools.reduce(torch.add, every))
row("Mean")(lambda *every: functools.reduce(torch.add, every) / len(every))
row("Where")(lambda condition, x, y: torch.where(condition, x, y))
row("Elu")(lambda x, *, alpha=1.0: F.elu(x, alpha))
row("Celu")(lambda x, *, alpha=1.0: F.celu(x, alpha))
row("Selu")(lambda x, *, alpha=1.6732631922, gamma=1.0507010221: gamma * F.elu(x, alpha))
row("LeakyRelu")(lambda x, *, alpha=0.01: F.leaky_relu(x, alpha))
row("PRelu", since=7)(lambda x, slope: torch.where(x < 0, x * slope, x))
row("HardSigmoid")(lambda x, *, alpha=0.2, beta=0.5: (alpha * x + beta).clamp(0, 1))
row("ThresholdedRelu")(lambda x, *, alpha=1.0: torch.where(x > alpha, x, 0))
row("Gelu")(lambda x, *, approximate="none": F.gelu(x, approximate=approximate))
row("Swish")(lambda x, *, alpha=1.0: x * torch.sigmoid(alpha * x))
row("Cast", since=6)(lambda x, *, to, saturate=1, round_mode="up": x.to(dtype_of(to)))
row("CastLike")(lambda x, other, *, saturate=1, round_mode="up": x.to(other.dtype))


@row("Div")
def _divide(a: Tensor, b: Any) -> Tensor:
    return torch.div(a, b, rounding_mode=None if a.is_floating_point() else "trunc")


@row("Mod")
def _modulo(a: Tensor, b: Any, *, fmod: int = 0) -> Tensor:
    return torch.fmod(a, b) if fmod else torch.remainder(a, b)


@row("Pow")
def _power(a: Tensor, b: Any) -> Tensor:
    is_mixed = not a.is_floating_point() and torch.result_type(a, b).is_floating_point
    return torch.pow(a.double() if is_mixed else a, b).to(a.dtype)


@row("Clip")
def _clip(x: Tensor, min: Any = None, max: Any = None) -> Tensor:
    x = x if min is None else x.clamp(min=min)
    return x if max is None else x.clamp(max=max)


@row("Shrink")
def _shrink(x: Tensor, *, bias: float = 0.0, lambd: float = 0.5) -> Tensor:
    return torch.where(x < -lambd, x + bias, torch.where(x > lambd, x - bias, 0)).to(x.dtype)


@row("IsInf")
def _is_infinite(x: Tensor, *, detect_negative: int = 1, detect_positive: int = 1) -> Tensor:
    return x.isinf() & torch.where(x < 0, bool(detect_negative), bool(detect_positive))


@row("Dropout", 2, since=7)
def _dropout(
    x: Tensor, ratio: Any = None, training_mode: Any = False, *, seed: int = 0, outputs: int
) -> tuple[Tensor, ...]:
    if one(training_mode):
        raise Form("training mode")
    return (x, torch.ones_like(x, dtype=torch.bool))[:outputs]


# Reductions


def _extreme(is_greatest: bool, x: Tensor, axes: list[int], keeps: bool) -> Tensor:
    if all(x.shape[k] != 0 for k in axes):
        return x.amax(axes, keeps) if is_greatest else x.amin(axes, keeps)
    if x.is_floating_point():
        ends: tuple[Any, Any] = -math.inf, math.inf
    else:
        ends = (
            (0, 1)
            if x.dtype == torch.bool
            else (torch.iinfo(x.dtype).min, torch.iinfo(x.dtype).max)
        )
    return torch.full_like(x.sum(axes, keeps), ends[not is_greatest], dtype=x.dtype)


def _product(x: Tensor, axes: list[int], keeps: bool) -> Tensor:
    for axis in sorted(axes, reverse=True):
        x = x.prod(axis, keeps)
    return x


def _wide(x: Tensor) -> Tensor:
    return x.to(
        torch.promote_types(x.dtype, torch.float32) if x.is_floating_point() else torch.float64
    )


def _log_softmax(x: Tensor, axis: int) -> Tensor:
    """The greatest term stays out of the sum, so that a probability near 1 keeps its digits."""
    lowered = _wide(x) - x.amax(axis, True)
    ties = (lowered == 0).sum(axis, True) - 1
    others = torch.where(lowered == 0, 0, lowered.exp()).sum(axis, True)
    return (lowered - (others + ties).log1p()).to(x.dtype)


def _mean(x: Tensor, axes: list[int], keeps: bool) -> Tensor:
    return _wide(x).mean(axes, keeps)


_REDUCTIONS: dict[str, Callable[[Tensor, list[int], bool], Tensor]] = {
    "Sum": torch.sum,
    "Mean": _mean,
    "Prod": _product,
    "Max": functools.partial(_extreme, True),
    "Min": functools.partial(_extreme, False),
    "L1": lambda x, *over: x.abs().sum(*over),
    "L2": lambda x, *over: _wide(x).square().sum(*over).sqrt(),
    "SumSquare": lambda x, *over: (x * x).sum(*over),
    "LogSum": lambda x, *over: _wide(x).sum(*over).log(),
    "LogSumExp": lambda x, *over: _wide(x).logsumexp(*over),
}


def _reduce(
    how: Callable[[Tensor, list[int], bool], Tensor],
    x: Tensor,
    axes: list[int] | None = None,
    *,
    keepdims: int = 1,
    noop_with_empty_axes: int = 0,
) -> Tensor:
    if not x.ndim or (not axes and noop_with_empty_axes):
        return how(x[None], [0], False).to(x.dtype)
    return how(x, [k % x.ndim for k in axes or range(x.ndim)], bool(keepdims)).to(x.dtype)


def _position(
    how: Callable[..., Tensor],
    x: Tensor,
    *,
    axis: int = 0,
    keepdims: int = 1,
    select_last_index: int = 0,
) -> Any:
    if select_last_index:
        return x.shape[axis] - 1 - how(x.flip(axis), axis, bool(keepdims))
    return how(x, axis, bool(keepdims))


def _softmax(
    how: Callable[..., Tensor], x: Tensor, *, axis: int | None = None, version: int
) -> Tensor:
    """Before opset 13 it ran over all axes from `axis` on."""
    if version >= 13:
        return how(x, -1 if axis is None else axis)
    return how(x.flatten(1 if axis is None else axis), -1).reshape(x.shape)


for _name, _how in _REDUCTIONS.items():
    row(f"Reduce{_name}", 1)(functools.partial(_reduce, _how))
row("ArgMax")(functools.partial(_position, torch.argmax))
row("ArgMin")(functools.partial(_position, torch.argmin))
row("Softmax")(functools.partial(_softmax, torch.softmax))
row("LogSoftmax")(functools.partial(_softmax, _log_softmax))


@row("CumSum", 1)
def _running_sum(x: Tensor, axis: Any, *, exclusive: int = 0, reverse: int = 0) -> Tensor:
    axis = one(axis)
    x = x.flip(axis) if reverse else x
    if exclusive and x.shape[axis] != 0:
        x = torch.cat(
            [torch.zeros_like(x.narrow(axis, 0, 1)), x.narrow(axis, 0, x.shape[axis] - 1)], axis
        )
    total = x.cumsum(axis, dtype=x.dtype)
    return total.flip(axis) if reverse else total


@row("TopK", 1)
def _top(
    x: Tensor, k: Any, *, axis: int = -1, largest: int = 1, sorted: int = 1
) -> tuple[Tensor, ...]:
    """Of equal elements the first comes first, which only a stable sort promises."""
    ranked = torch.sort(x, dim=axis, descending=bool(largest), stable=True)
    return tuple(part.narrow(axis, 0, one(k)) for part in ranked)
