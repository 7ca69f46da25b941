"""Runs functions on the code that Kindred Tuner exported for them, or else as written."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from tuner.export.standalone.selection import contents
from tuner.partial.driver import Splitter
from tuner.runtime.binding import plain_function, twin_of
from tuner.runtime.device.errors import DeviceError
from tuner.runtime.dispatch import Function
from tuner.runtime.identity import code_digest
from tuner.runtime.options import Options
from tuner.transforms.errors import Unsupported

__all__ = ["DeviceError", "Unsupported", "compile", "jit"]


class Exported(Function):
    def _in_python(self) -> Callable[..., Any]:
        return self._in_pieces

    @functools.cached_property
    def _in_pieces(self) -> Callable[..., Any]:
        function = self._function
        known = contents()["functions"].get(code_digest(function.__code__))
        if not known or not known["stretches"]:
            return function
        self._splitter = Splitter(self.options, helpers=False)
        driver = self._splitter.driver(function, list(map(tuple, known["stretches"])))
        return twin_of(function, driver.code) if driver else function

    def explain(self) -> str:
        if self._splitter and (lines := self._splitter.explain()):
            return "\n".join([f"{self._function.__name__}: compiled in pieces.", *lines])
        return super().explain()


def jit(fn: Any = None, *, math: Any = None, **options: object) -> Any:
    """Without `math`, the mode is the one that the function was tuned in."""
    if fn is None:
        return functools.partial(jit, math=math)
    known = contents()["functions"].get(code_digest(plain_function(fn)[0].__code__), {})
    return Exported(fn, Options(math=math or known.get("math", "safe")))


def compile(fn: Any, /, *args: object, math: Any = None, **options: object) -> Any:
    return jit(fn, math=math)
