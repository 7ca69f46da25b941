"""A tuned function: runs the variant whose guards hold for each call, or else runs in pieces."""

from __future__ import annotations

import builtins
import functools
import sys
import warnings
from collections.abc import Callable
from types import MethodType
from typing import TYPE_CHECKING, Any

from tuner.runtime.binding import Binder, plain_function
from tuner.runtime.device.errors import DeviceError
from tuner.runtime.errstate import is_quiet
from tuner.runtime.kernel import Failed, Rejected
from tuner.runtime.options import Options
from tuner.runtime.selection import Selector
from tuner.runtime.variants import Variant
from tuner.runtime.wrapper import Wrapper
from tuner.transforms.errors import Unsupported

if TYPE_CHECKING:
    from tuner.partial.driver import Splitter
    from tuner.runtime.device.borrowing import Borrower


class Function(Wrapper):
    """What `tuner.jit` and `tuner.compile` give. Call it like the original."""

    def __init__(self, function: Callable[..., Any], options: Options) -> None:
        self._function, self._leading = plain_function(function)
        original = function.__wrapped__ if isinstance(function, Wrapper) else function
        functools.update_wrapper(self, original)
        self.options = options
        self._bind = Binder(self._function)
        self._selector = Selector(self._function, options)
        self._splitter: Splitter | None = None
        self._borrower: Borrower | None = None
        if options.target == "cuda":
            from tuner.runtime.device import borrowing

            self._borrower = borrowing.Borrower(self._function, self._selector, options)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self._borrower and self._borrower.takes(args, kwargs):
            return self._borrower.call(self._leading, args, kwargs, self.__wrapped__)
        every, selector = self._leading + args, self._selector
        try:
            values = self._bind(every, kwargs)
        except TypeError:
            values = None
        if values is None or not (self.options.strict or is_quiet()):
            return self.__wrapped__(*args, **kwargs)
        variants, last_chance = selector.variants, False
        while True:
            for variant in variants:
                inputs = variant.fetch(self._function, values)
                if inputs is None:
                    continue
                selector.latest = variant
                if variant.manifest.original_wins and not self.options.strict:
                    return self.__wrapped__(*args, **kwargs)
                try:
                    return variant.kernel(inputs)
                except Rejected:
                    continue
                except (Failed, DeviceError) as error:
                    failure = error
                return self._after(failure, args, kwargs)
            if last_chance:
                return self._in_python()(*every, **kwargs)
            variants, last_chance = selector.obtain(values, every, kwargs), True

    def _in_python(self) -> Callable[..., Any]:
        if not isinstance(self._selector.latest, Unsupported):
            return self._function
        if self._splitter is None:
            from tuner.partial.driver import Splitter

            self._splitter = Splitter(self.options)
        return self._splitter.split(self._function)

    def _after(
        self, failure: Failed | DeviceError, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        if isinstance(failure, DeviceError):
            if self.options.strict or not failure.untouched:
                raise failure
            what = f"ran as written in this call, because {failure}"
            warnings.warn(f"{self._function.__qualname__} {what}", RuntimeWarning, stacklevel=3)
            return self.__wrapped__(*args, **kwargs)
        if not failure.untouched:
            raise getattr(builtins, failure.exception)(failure.message)
        result = self.__wrapped__(*args, **kwargs)
        if self.options.strict:
            what = f"ran as written in this call, because {failure.message}"
            warnings.warn(f"{self._function.__qualname__} {what}", RuntimeWarning, stacklevel=3)
        return result

    @property
    def source(self) -> str | None:
        """The C that the latest call used, or that of each piece. None if nothing was compiled."""
        latest = self._selector.latest
        if isinstance(latest, Variant):
            return latest.manifest.source
        return self._splitter.source() if self._splitter else None

    def explain(self) -> str:
        """What was compiled for the latest call and with which recipes, and what was not."""
        latest, name = self._selector.latest, self._function.__name__
        if isinstance(latest, Variant):
            return latest.manifest.explanation
        if isinstance(latest, str):
            return f"{name}: {latest}"
        if self._splitter and self._splitter.source():
            return "\n".join(
                [f"{name}: compiled in pieces.", *self._splitter.explain(), str(latest)]
            )
        later = "" if self._splitter else " Its pieces are compiled when a call reaches them."
        return f"{name}: runs as written.{later}\n{latest}"

    def prepare(self, *args: Any, **kwargs: Any) -> None:
        """Compiles for such a call, without making it."""
        if self._borrower and self._borrower.takes(args, kwargs):
            self._borrower.prepare(self._leading, args, kwargs)
            return
        every = self._leading + args
        self._selector.obtain(self._bind(every, kwargs), every, kwargs, afresh=True)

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
