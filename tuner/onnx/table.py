"""One row for each ONNX operator: the PyTorch that means the same.

A row takes the node's inputs by position and its attributes by name, so one row serves the opsets
in which `axes`, say, is an attribute and those in which it is an input. Where it wants numbers and
not a tensor, it gets Python's: a list, or one number for rank 0.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import torch

from tuner.onnx.errors import Form

Implementation = TypeVar("Implementation", bound=Callable[..., Any])

NEWEST_OPSET = 29
"""Whose operators the rows have been checked against."""

TYPES: dict[int, torch.dtype] = {
    1: torch.float32,
    2: torch.uint8,
    3: torch.int8,
    4: torch.uint16,
    5: torch.int16,
    6: torch.int32,
    7: torch.int64,
    9: torch.bool,
    10: torch.float16,
    11: torch.float64,
    12: torch.uint32,
    13: torch.uint64,
    16: torch.bfloat16,
}
"""By the numbers of `TensorProto.DataType`."""


@dataclass(frozen=True, slots=True)
class Row:
    """`numbers` are the positions of the inputs that it wants as numbers.

    A parameter `outputs` gets the number of the node's outputs, and `version` the opset in which
    the operator last changed, which must be `since` or later.
    """

    run: Callable[..., Any]
    signature: inspect.Signature
    numbers: tuple[int, ...]
    since: int


ROWS: dict[str, Row] = {}


def row(names: str, *numbers: int, since: int = 1) -> Callable[[Implementation], Implementation]:
    def register(run: Implementation) -> Implementation:
        ROWS.update(dict.fromkeys(names.split(), Row(run, inspect.signature(run), numbers, since)))
        return run

    return register


def dtype_of(number: int) -> torch.dtype:
    from onnx import TensorProto

    if number not in TYPES:
        names = {value: name for name, value in TensorProto.DataType.items()}
        raise Form(f"the element type {names.get(number, number)}")
    return TYPES[number]


def one(numbers: Any) -> Any:
    """A number that exporters also give as a list of one."""
    return numbers[0] if isinstance(numbers, list) else numbers
