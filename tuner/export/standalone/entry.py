"""Runs functions on the code that Kindred Tuner exported for them, or else as written."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import FunctionType
from typing import Any

from tuner.export.standalone.selection import contents
from tuner.partial.driver import Splitter, Stretch
from tuner.runtime.binding import twin_of
from tuner.runtime.device.errors import DeviceError
from tuner.runtime.dispatch import Function
from tuner.runtime.identity import code_digest
from tuner.runtime.options import Options
from tuner.transforms.errors import Unsupported

__all__ = ["DeviceError", "Unsupported", "compile", "in_place", "jit"]


class Exported(Function):
    def _in_python(self) -> Callable[..., Any]:
        return self._in_pieces

    @functools.cached_property
    def _in_pieces(self) -> Callable[..., Any]:
        if not (stretches := _stretches(self._function, self.options.math)):
            return self._function
        self._splitter = Splitter(self.options, helpers=False)
        driver = self._splitter.driver(self._function, stretches)
        return twin_of(self._function, driver.code) if driver else self._function

    def explain(self) -> str:
        if self._splitter and (lines := self._splitter.explain()):
            return "\n".join([f"{self._function.__name__}: compiled in pieces.", *lines])
        return super().explain()


def _stretches(function: FunctionType, math: str) -> list[Stretch]:
    found = contents()["stretches"].get(f"{code_digest(function.__code__)}.{math}", ())
    return [(start, end) for start, end in found]


def jit(fn: Any = None, *, math: Any = None, **options: object) -> Any:
    """Without `math`, an exported function keeps its mode, and any other its bits."""
    if fn is None:
        return functools.partial(jit, math=math)
    own = fn.options.math if isinstance(fn, Exported) else "exact"
    return Exported(fn, Options(math=math or own))


def in_place(math: Any) -> Callable[[FunctionType], FunctionType]:
    """A decorator that gives back the function itself, with code that enters the compiled parts."""

    def exchange(function: FunctionType) -> FunctionType:
        splitter = Splitter(Options(math=math), helpers=False)
        if driver := splitter.driver(function, _stretches(function, math) or None):
            function.__code__ = driver.code
        return function

    return exchange


def compile(fn: Any, /, *args: object, math: Any = None, **options: object) -> Any:
    return jit(fn, math=math)
