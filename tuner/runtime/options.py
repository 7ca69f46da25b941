"""The options of `tuner.jit` and `tuner.compile`."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import Literal

TARGETS = ("cpu", "cuda", "opencl")


@dataclass(frozen=True, slots=True)
class Derivative:
    """What to compile in place of a function. None of these writes the caller's arrays.

    gradient  the gradients, and `with_value` also the value
    pullback  the gradients for a cotangent, which follows the values of the parameters
    value     the function's value alone

    Each of the `arguments` is a parameter's position, and then for `*args` an item's.
    """

    kind: Literal["gradient", "pullback", "value"]
    arguments: tuple[tuple[int, ...], ...] = ()
    has_aux: bool = False
    memory_limit: int | None = None
    with_value: bool = False

    def name_for(self, function: str) -> str:
        return function if self.kind == "value" else f"{self.kind} of {function}"


@dataclass(frozen=True, slots=True)
class Options:
    """`resident` is for the calls whose arguments are on the device, which never use the CPU."""

    db: str | os.PathLike[str] | None = None
    target: str = "cpu"
    math: Literal["exact", "safe", "fast"] = "safe"
    trials: int = 0
    strict: bool = False
    resident: bool = False
    derivative: Derivative | None = None

    def __post_init__(self) -> None:
        if self.math not in ("exact", "safe", "fast"):
            raise ValueError(f'math must be "exact", "safe" or "fast", not {self.math!r}')
        if self.target not in TARGETS:
            raise ValueError(f'target must be "cpu", "cuda" or "opencl", not {self.target!r}')
        if isinstance(self.trials, bool) or not isinstance(self.trials, int) or self.trials < 0:
            raise ValueError(f"trials must be a whole number, 0 or more, not {self.trials!r}")
        if not isinstance(self.db, str | os.PathLike | None):
            raise TypeError(f"db must be a path or a URL, not {type(self.db).__name__}")
