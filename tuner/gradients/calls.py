"""Runs a derivative of a function. Unlike the function itself, it has no Python to fall back on."""

from __future__ import annotations

import builtins
import warnings
from collections.abc import Sequence
from types import FunctionType
from typing import Any

import numpy as np

from tuner.gradients.formulas import total
from tuner.reports.quantities import size
from tuner.runtime.kernel import Failed, Rejected
from tuner.runtime.options import Options
from tuner.runtime.selection import Selector
from tuner.runtime.variants import Variant
from tuner.transforms.errors import Span, Unsupported


def _words(inputs: Sequence[Any]) -> list[Any]:
    """As the compiled code numbers them. An array is its place, its extents and its strides."""
    words: list[Any] = []
    for one in inputs:
        if isinstance(one, np.ndarray):
            words += None, *one.shape, *(stride // one.itemsize for stride in one.strides)
        elif isinstance(one, int | float | np.number | np.bool_):
            words.append(int(one) if isinstance(one, np.integer) else one)
    return words


class Compiled:
    """Takes a value for each parameter, then any cotangent. Gives `(value, aux, gradients)`."""

    def __init__(self, function: FunctionType, options: Options) -> None:
        self._function, self._selector = function, Selector(function, options)
        self._words: list[Any] = []

    @property
    def latest(self) -> Variant | None:
        latest = self._selector.latest
        return latest if isinstance(latest, Variant) else None

    @property
    def peak_bytes(self) -> int | None:
        variant = self.latest
        return total(variant.manifest.formula, self._words) if variant else None

    def explain(self) -> str | None:
        if not (variant := self.latest):
            return None
        if (peak := self.peak_bytes or 0) == variant.manifest.peak:
            return variant.manifest.explanation
        return (
            f"The latest call's peak memory is {size(peak)} ({peak} bytes). Its code was compiled "
            f"for other sizes, as follows.\n{variant.manifest.explanation}"
        )

    def __call__(self, values: tuple[Any, ...]) -> Any:
        variants = self._selector.variants
        while True:
            for variant in variants:
                if (inputs := variant.fetch(self._function, values)) is None:
                    continue
                try:
                    result = variant.kernel(inputs)
                except Rejected:
                    continue
                except Failed as failure:
                    raise self._error(failure) from None
                self._selector.latest, self._words = variant, _words(inputs)
                return result
            variants = [self.variant(values)]

    def variant(self, values: tuple[Any, ...]) -> Variant:
        known = self._selector.variants
        if not (found := self._selector.obtain(values, values, {})):
            raise self._refusal(f"it cannot be differentiated now: {self._selector.latest}")
        for doubt in () if found[0] in known else found[0].manifest.doubts:
            warnings.warn(doubt, RuntimeWarning, stacklevel=5)
        self._words = _words(found[0].fetch(self._function, values) or ())
        return found[0]

    def _error(self, failure: Failed) -> Exception:
        if failure.exception == "NotImplementedError" and failure.untouched:
            return self._refusal(f"this call cannot be differentiated: {failure.message}")
        error: Exception = getattr(builtins, failure.exception)(failure.message)
        return error

    def _refusal(self, problem: str) -> Unsupported:
        code = self._function.__code__
        return Unsupported(Span(code.co_filename, code.co_firstlineno), problem, "avoid that case")
