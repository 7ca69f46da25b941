"""The mark of a function that `tuner.jit` has wrapped."""

from __future__ import annotations

from collections.abc import Callable
from types import FunctionType
from typing import Any

ARRIVED: dict[str, None] = {}
"""The texts of the files of functions that were unpickled. cloudpickle drops a file's name."""


class Wrapper:
    """Means the same as `__wrapped__`, so a compiled caller may inline that instead."""

    __wrapped__: Callable[..., Any]


def undecorated(value: object) -> object:
    """The function that a wrapper stands for, so that code serves with and without `jit`."""
    inner = value
    while isinstance(inner, Wrapper):
        inner = inner.__wrapped__
    return inner if isinstance(inner, FunctionType) else value
