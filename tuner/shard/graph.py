"""A traced model: operators in order, over numbered values."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, Literal

import torch

Shape = tuple[int, ...]


@dataclass(frozen=True, slots=True)
class Value:
    """It `is_learned` if it depends on a parameter, and `varies` if on an input of the model.

    What is not learned is worked out whole on every device.
    """

    shape: Shape
    dtype: torch.dtype
    origin: Literal["input", "parameter", "buffer", "constant", "operator"]
    name: str = ""
    is_learned: bool = False
    varies: bool = False
    has_gradient: bool = False

    @property
    def size(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


@dataclass(frozen=True, slots=True)
class Slot:
    """Among an operator's arguments, its input at this position."""

    position: int


@dataclass(frozen=True, slots=True)
class Op:
    """`arguments` are by their names in the schema. `module` is the one that was running."""

    target: Any
    arguments: dict[str, Any]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    module: str
    records_gradient: bool = True

    @property
    def name(self) -> str:
        return "output" if self.target is None else str(self.target.overloadpacket.__name__)


@dataclass(frozen=True, slots=True)
class Graph:
    """The last operator takes the model's results, which `form` puts together with `others`."""

    values: tuple[Value, ...]
    ops: tuple[Op, ...]
    constants: dict[int, torch.Tensor]
    form: Any
    others: tuple[Any, ...]

    def is_learned(self, op: Op) -> bool:
        return any(self.values[k].is_learned for k in op.inputs)
