"""Arithmetic on shapes, which exporters write as operators on small tensors.

It is done while tracing, on arrays of Python objects, so that symbolic extents stay symbolic.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tuner.onnx.movement import numbers
from tuner.onnx.table import dtype_of

Array = np.ndarray[Any, Any]

_LONGEST = 64
_WHOLE = (torch.int32, torch.int64, torch.bool)


@dataclass(frozen=True, slots=True)
class Sizes:
    """Whole numbers, of which one at least is symbolic."""

    items: Array
    dtype: torch.dtype = torch.int64

    def as_tensor(self) -> Tensor:
        each = [torch.scalar_tensor(item, dtype=self.dtype) for item in self.items.flat]
        return torch.stack(each).view(self.items.shape)

    def as_constant(self) -> Tensor:
        """For these extents alone: others then fail a guard."""
        return constant(np.frompyfunc(int, 1, 1)(self.items), self.dtype)


def constant(items: Any, dtype: torch.dtype) -> Tensor:
    with torch.utils._python_dispatch._disable_current_modes():
        return torch.tensor(np.asarray(items, object).tolist(), dtype=dtype)


def of(items: Any, dtype: torch.dtype = torch.int64) -> Sizes | Tensor:
    array = np.asarray(items, object)
    is_symbolic = any(isinstance(item, torch.SymInt) for item in array.flat)
    return Sizes(array, dtype) if is_symbolic else constant(array, dtype)


def _each(function: Callable[..., Any], count: int = 2) -> Any:
    return np.frompyfunc(function, count, 1)


def _quotient(a: Any, b: Any) -> Any:
    return a // b if bool(a >= 0) == bool(b > 0) else -(-a // b)


def _tuple(axes: Any) -> Any:
    return None if axes is None else tuple(np.ravel(axes))


def _slice(x: Array, starts: Any, ends: Any, axes: Any = None, steps: Any = None) -> Any:
    if x.ndim != 1 or (step := 1 if steps is None else int(steps[0])) < 0:
        return NotImplemented
    return x[int(starts[0]) : int(ends[0]) : step]


def _reshape(x: Array, shape: Any, allowzero: int = 0) -> Any:
    return x.reshape([int(n) for n in shape]) if 0 not in shape else NotImplemented


def _product(x: Array, axes: Any = None, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Any:
    if x.ndim != 1 or noop_with_empty_axes:
        return NotImplemented
    return [math.prod(x)] if keepdims else math.prod(x)


_RULES: dict[str, Callable[..., Any]] = {
    "Add": _each(operator.add),
    "Sub": _each(operator.sub),
    "Mul": _each(operator.mul),
    "Div": _each(_quotient),
    "Neg": _each(operator.neg, 1),
    "Max": _each(torch.sym_max),
    "Min": _each(torch.sym_min),
    "Slice": _slice,
    "Reshape": _reshape,
    "ReduceProd": _product,
    "Equal": _each(lambda a, b: bool(a == b)),
    "Less": _each(lambda a, b: bool(a < b)),
    "Greater": _each(lambda a, b: bool(a > b)),
    "Where": _each(lambda chosen, a, b: a if chosen else b, 3),
    "Mod": lambda a, b, fmod=0: NotImplemented if fmod else _each(operator.mod)(a, b),
    "Identity": lambda x: x,
    "Cast": lambda x, to, **_: x if dtype_of(to) in _WHOLE[:2] else NotImplemented,
    "Concat": lambda *every, axis: np.concatenate(every, axis),
    "Gather": lambda x, index, axis=0: np.take(x, index.astype(np.int64), axis),
    "Unsqueeze": lambda x, axes: np.expand_dims(x, _tuple(axes)),
    "Squeeze": lambda x, axes=None: np.squeeze(x, _tuple(axes)),
}


def worked_out(name: str, inputs: list[Any], attributes: dict[str, Any]) -> Sizes | Tensor | None:
    """The result for `Sizes` and constants, if it can stay symbolic."""
    tensors = [one for one in inputs if isinstance(one, Tensor)]
    if name not in _RULES or any(t.dtype not in _WHOLE or t.numel() > _LONGEST for t in tensors):
        return None
    if name in ("Max", "Min") and len(inputs) != 2:
        return None
    arrays = [
        np.asarray(numbers(one), object) if isinstance(one, Tensor) else one and one.items
        for one in inputs
    ]
    if (result := _RULES[name](*arrays, **attributes)) is NotImplemented:
        return None
    if name in ("Equal", "Less", "Greater"):
        return of(result, torch.bool)
    return of(
        result, dtype_of(attributes["to"]) if name == "Cast" else inputs[name == "Where"].dtype
    )
