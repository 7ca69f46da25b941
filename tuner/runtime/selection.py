"""Finds the variant of a function that accepts a call, or has one compiled."""

from __future__ import annotations

import logging
import os
import threading
import warnings
from collections import Counter
from collections.abc import Hashable, Mapping
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from tuner.runtime import refusals
from tuner.runtime.identity import code_digest, is_watched
from tuner.runtime.options import Options
from tuner.runtime.shelves import Shelf
from tuner.runtime.variants import Variant
from tuner.transforms.errors import Span, Unsupported

_SPECIALISED_VARIANTS = 3
_SPECULATIVE_VARIANTS = 6
"""For one kind of arguments. Later variants assume less, so that they serve more calls."""
_MOST_VARIANTS = 32

_log = logging.getLogger(__name__)
_compiling = threading.RLock()


def _forget_lock() -> None:
    global _compiling
    _compiling = threading.RLock()


os.register_at_fork(after_in_child=_forget_lock)


class Selector:
    """`latest` is the variant that the latest call used, or why there was none."""

    def __init__(self, function: FunctionType, options: Options) -> None:
        self._function, self._options = function, options
        self.variants: list[Variant] = []
        self.latest: Variant | Unsupported | str
        self.latest = "It has not been called yet, so nothing has been compiled."
        self._refusals: dict[Hashable, Unsupported | str] = {}
        self._compiled: Counter[Hashable] = Counter()

    def obtain(
        self,
        values: tuple[Any, ...],
        args: tuple[Any, ...],
        kwargs: Mapping[str, Any],
        afresh: bool = False,
    ) -> list[Variant]:
        """A variant that accepts the call, or none. `afresh` ignores earlier refusals."""
        kind = self._function.__code__, _kind(values)
        if kind in self._refusals and not afresh:
            self.latest = self._refusals[kind]
            return []
        if is_watched(kind[0]):
            self.latest = "runs as written while `tune --run` watches."
            return []
        with _compiling:
            try:
                variant = self._found(values) or self._built(kind, values, args, kwargs, afresh)
            except Exception as error:
                if self._options.strict:
                    raise
                self.latest = self._refusals[kind] = self._refusal(error)
                return []
            if variant is None:
                self.latest = "ran as written: an array that it writes is read-only or repeats."
                return []
            if variant not in self.variants:
                self.variants = [variant, *self.variants]
            self.latest = variant
            return [variant]

    def _refusal(self, error: Exception) -> Unsupported | str:
        if isinstance(error, Unsupported):
            _log.info("%s is not compiled whole: %s", self._function.__qualname__, error.brief())
            return error.detached()
        _log.debug("%s could not be compiled", self._function.__qualname__, exc_info=error)
        text = f"runs as written: {type(error).__name__}: {error}"
        warnings.warn(f"{self._function.__qualname__} {text}", RuntimeWarning, stacklevel=4)
        return text

    def _shelf(self) -> Shelf:
        return Shelf(code_digest(self._function.__code__), self._options)

    def _accepts(self, variant: Variant, values: tuple[Any, ...]) -> bool:
        inputs = variant.fetch(self._function, values)
        return inputs is not None and variant.kernel.accepts(inputs)

    def _found(self, values: tuple[Any, ...]) -> Variant | None:
        """Another thread may have been here first, or an earlier process."""
        for variant in self.variants:
            if self._accepts(variant, values):
                return variant
        for variant in map(Variant, self._shelf().current()):
            if self._accepts(variant, values):
                _log.debug("%s: found in the cache", self._function.__qualname__)
                return variant
        return None

    def _built(
        self,
        kind: tuple[CodeType, Hashable],
        values: tuple[Any, ...],
        args: tuple[Any, ...],
        kwargs: Mapping[str, Any],
        afresh: bool,
    ) -> Variant | None:
        code, strict = kind[0], self._options.strict
        record = refusals.Record(self._shelf().folder, code, kind[1])
        if not strict and not afresh and (earlier := record.read()):
            raise earlier
        if self._compiled[kind] >= _MOST_VARIANTS and not strict:
            problem = f"it was compiled {_MOST_VARIANTS} times for values that keep changing"
            where = Span(code.co_filename, code.co_firstlineno)
            raise Unsupported(where, problem, "pass them in arrays")
        from tuner.compilation import compile_variant

        bold = (self._compiled[kind] < n for n in (_SPECULATIVE_VARIANTS, _SPECIALISED_VARIANTS))
        try:
            manifest = compile_variant(self._function, args, kwargs, self._options, *bold)
        except Unsupported as refusal:
            record.write(refusal)
            raise
        variant = Variant(manifest)
        if not self._accepts(variant, values):
            return None
        self._compiled[kind] += 1
        self._shelf().add(manifest)
        _log.info("%s", manifest.explanation)
        return variant


def _kind(value: object) -> Any:
    """What two calls share if what refuses one is likely to refuse the other."""
    if isinstance(value, np.ndarray):
        return type(value), value.dtype.str, value.ndim, value.flags.aligned
    if (type(value) is tuple or type(value) is list) and len(value) <= 32:
        return tuple(map(_kind, value))
    if isinstance(value, int) and not isinstance(value, bool):
        return int, value.bit_length() < 64
    if isinstance(value, FunctionType):
        return value.__code__.co_filename, value.__code__.co_firstlineno
    return value if isinstance(value, bool) or type(value) is str else type(value)
