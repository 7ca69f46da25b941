"""The mark of a function that `tuner.jit` has wrapped."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


class Wrapper:
    """Means the same as `__wrapped__`, so a compiled caller may inline that instead."""

    __wrapped__: Callable[..., Any]
