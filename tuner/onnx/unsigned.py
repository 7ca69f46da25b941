"""Unsigned integers of 16 bits and more, for which PyTorch has storage but no arithmetic."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from tuner.onnx.errors import Form

TYPES = (torch.uint16, torch.uint32, torch.uint64)

_TOP = -(2**63)
_ORDERED = (
    "Less LessOrEqual Greater GreaterOrEqual Max Min Clip TopK ArgMax ArgMin ReduceMax ReduceMin"
)
_NEED_VALUES = (
    "Abs Sign Shrink PRelu Gemm Resize ReduceMean ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp"
)
_TYPED = ("Cast", "CastLike", "Shape", "Size", "Pow")


def widened(operator: str, run: Callable[..., Any], inputs: Sequence[Any]) -> Any:
    """Runs a row on int64 in their place. 64 bits are reinterpreted, and then compare shifted."""
    dtype = next(one.dtype for one in inputs if getattr(one, "dtype", None) in TYPES)
    if operator == "Pow":
        return run(*(one.long() if getattr(one, "dtype", None) == dtype else one for one in inputs))
    if operator in _TYPED:
        return run(*inputs)
    is_full = dtype == torch.uint64
    if is_full and operator in _NEED_VALUES.split():
        raise Form("the element type UINT64")
    shifts = is_full and operator in _ORDERED.split()
    given = [
        one.long() ^ (_TOP * shifts) if getattr(one, "dtype", None) == dtype else one
        for one in inputs
    ]
    if is_full and operator in ("Div", "Mod"):
        quotient = _quotient(*given)
        return (quotient if operator == "Div" else given[0] - quotient * given[1]).to(dtype)
    results = run(*given)
    first, *others = results if isinstance(results, tuple) else (results,)
    if first.dtype != torch.int64 or operator.startswith("Arg"):
        return results
    others = others if operator == "TopK" else [one.to(dtype) for one in others]
    return (first ^ (_TOP * shifts)).to(dtype), *others


def _quotient(a: Tensor, b: Tensor) -> Tensor:
    """Of half of `a`, which is positive, and then one step more."""
    twice = torch.where(b < 0, 0, ((a >> 1) & ~_TOP) // b * 2)
    return twice + ((a - twice * b) ^ _TOP >= b ^ _TOP)
