"""A tuned function: finds the variant whose guards hold for each call, or has one compiled."""

from __future__ import annotations

import builtins
import functools
import os
import sys
import threading
import warnings
from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from types import MethodType
from typing import Any

import numpy as np

from tuner.runtime.binding import Binder, plain_function
from tuner.runtime.identity import code_digest
from tuner.runtime.kernel import Failed, Rejected
from tuner.runtime.options import Options
from tuner.runtime.variants import Manifest, Shelf, Variant, current_stamps
from tuner.runtime.wrapper import Wrapper
from tuner.transforms.errors import Span, Unsupported

_SPECULATIVE_VARIANTS = 6
"""For one kind of arguments. Later variants assume less, so that they serve more calls."""
_MOST_VARIANTS = 32

_compiling = threading.RLock()


def _forget_lock() -> None:
    global _compiling
    _compiling = threading.RLock()


os.register_at_fork(after_in_child=_forget_lock)


class Function(Wrapper):
    """What `tuner.jit` and `tuner.compile` give. Call it like the original."""

    def __init__(self, function: Callable[..., Any], options: Options) -> None:
        self._function, self._leading = plain_function(function)
        original = function.__wrapped__ if isinstance(function, Wrapper) else function
        functools.update_wrapper(self, original)
        self.options = options
        self._bind = Binder(self._function)
        self._variants: list[Variant] = []
        self._refusals: dict[Hashable, str] = {}
        self._compiled: Counter[Hashable] = Counter()
        self._latest: Variant | str = "It has not been called yet, so nothing has been compiled."

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        try:
            values = self._bind(self._leading + args, kwargs)
        except TypeError:
            values = None
        if values is None:
            return self.__wrapped__(*args, **kwargs)
        variants, last_chance = self._variants, False
        while True:
            for variant in variants:
                inputs = variant.fetch(self._function, values)
                if inputs is None:
                    continue
                self._latest = variant
                if variant.manifest.original_wins and not self.options.strict:
                    return self.__wrapped__(*args, **kwargs)
                try:
                    return variant.kernel(inputs)
                except Rejected:
                    continue
                except Failed as error:
                    failure = error
                return self._after(failure, args, kwargs)
            if last_chance:
                return self.__wrapped__(*args, **kwargs)
            variants, last_chance = self._obtain(values, args, kwargs), True

    def _after(self, failure: Failed, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if not failure.untouched:
            raise getattr(builtins, failure.exception)(failure.message)
        result = self.__wrapped__(*args, **kwargs)
        if self.options.strict:
            self._warn(f"ran as written in this call, because {failure.message}")
        return result

    @property
    def source(self) -> str | None:
        """The C that the latest call used. None if that was not compiled."""
        return self._latest.manifest.source if isinstance(self._latest, Variant) else None

    def explain(self) -> str:
        """What was compiled for the latest call and with which recipes, or why it was not."""
        if isinstance(self._latest, Variant):
            return self._latest.manifest.explanation
        return f"{self._function.__name__}: {self._latest}"

    def prepare(self, *args: Any, **kwargs: Any) -> None:
        """Compiles for such a call, without making it."""
        self._obtain(self._bind(self._leading + args, kwargs), args, kwargs)

    # A miss

    def _obtain(
        self, values: tuple[Any, ...], args: tuple[Any, ...], kwargs: Mapping[str, Any]
    ) -> list[Variant]:
        """A variant that accepts the call, or none."""
        kind = self._function.__code__, _kind(values)
        with _compiling:
            if kind in self._refusals:
                self._latest = self._refusals[kind]
                return []
            try:
                variant = self._found(values) or self._built(kind, values, args, kwargs)
            except Exception as error:
                if self.options.strict:
                    raise
                if not isinstance(error, Unsupported):
                    self._warn(f"runs as written: {type(error).__name__}: {error}")
                self._latest = self._refusals[kind] = f"runs as written.\n{error}"
                return []
            if variant is None:
                self._latest = "ran as written: an array that it writes is read-only or repeats."
                return []
            if variant not in self._variants:
                self._variants = [variant, *self._variants]
            self._latest = variant
            return [variant]

    def _shelf(self) -> Shelf:
        return Shelf(code_digest(self._function.__code__), self.options.math, self.options.target)

    def _accepts(self, variant: Variant, values: tuple[Any, ...]) -> bool:
        inputs = variant.fetch(self._function, values)
        return inputs is not None and variant.kernel.accepts(inputs)

    def _found(self, values: tuple[Any, ...]) -> Variant | None:
        """Another thread may have been here first, or an earlier process."""
        stamps = functools.cache(functools.partial(current_stamps, self.options))

        def is_current(manifest: Manifest) -> bool:
            return manifest.trials >= self.options.trials and manifest.stamps == stamps(
                manifest.program
            )

        for variant in self._variants:
            if self._accepts(variant, values):
                return variant
        shelved = map(Variant, filter(is_current, self._shelf()))
        return next((variant for variant in shelved if self._accepts(variant, values)), None)

    def _built(
        self,
        kind: Hashable,
        values: tuple[Any, ...],
        args: tuple[Any, ...],
        kwargs: Mapping[str, Any],
    ) -> Variant | None:
        from tuner.compilation import compile_variant

        if self._compiled[kind] >= _MOST_VARIANTS and not self.options.strict:
            code = self._function.__code__
            problem = f"it was compiled {_MOST_VARIANTS} times for values that keep changing"
            raise Unsupported(
                Span(code.co_filename, code.co_firstlineno), problem, "pass them in arrays"
            )
        speculate = self._compiled[kind] < _SPECULATIVE_VARIANTS
        manifest = compile_variant(
            self._function, self._leading + args, kwargs, self.options, speculate
        )
        variant = Variant(manifest)
        if not self._accepts(variant, values):
            return None
        self._compiled[kind] += 1
        self._shelf().add(manifest)
        return variant

    def _warn(self, what: str) -> None:
        warnings.warn(f"{self._function.__qualname__} {what}", RuntimeWarning, stacklevel=4)

    # Like a function

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> str | tuple[Any, ...]:
        found: object = sys.modules.get(self._function.__module__)
        for part in self._function.__qualname__.split("."):
            found = getattr(found, part, None)
        return (
            self._function.__qualname__
            if found is self
            else (Function, (self.__wrapped__, self.options))
        )

    def __repr__(self) -> str:
        return f"<tuned function {self._function.__qualname__}>"


def _kind(value: object) -> Hashable:
    """What two calls share if what refuses one is likely to refuse the other."""
    if isinstance(value, np.ndarray):
        return type(value), value.dtype.str, value.ndim, value.flags.aligned
    if isinstance(value, tuple | list) and len(value) <= 32:
        return tuple(map(_kind, value))
    if isinstance(value, int) and not isinstance(value, bool):
        return int, value.bit_length() < 64
    return value if isinstance(value, str | bool) else getattr(value, "__code__", type(value))
