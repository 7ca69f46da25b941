"""A tuned function: runs the variant whose guards hold for each call, or else runs in pieces."""

from __future__ import annotations

import builtins
import functools
import linecache
import sys
import warnings
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any, SupportsIndex

from tuner.runtime.binding import Binder, plain_function, twin_of
from tuner.runtime.device.errors import DeviceError
from tuner.runtime.errstate import is_quiet
from tuner.runtime.kernel import Failed, Rejected
from tuner.runtime.options import Options
from tuner.runtime.selection import Selector
from tuner.runtime.variants import Variant
from tuner.runtime.wrapper import ARRIVED, Wrapper
from tuner.transforms.errors import BEYOND_LIMITS, Unsupported

if TYPE_CHECKING:
    from tuner.partial.driver import Splitter
    from tuner.runtime.device.borrowing import Borrower

_PORTABLE = "._portable"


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

    def _may_be_split(self) -> bool:
        latest = self._selector.latest
        return isinstance(latest, Unsupported) and latest.hint != BEYOND_LIMITS

    def _in_python(self) -> Callable[..., Any]:
        if not self._may_be_split():
            return self._function
        if self._splitter is None:
            from tuner.partial.driver import Splitter

            self._splitter = Splitter(self.options)
        return self._splitter.split(self._function)

    def _after(
        self, failure: Failed | DeviceError, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        on_device = isinstance(failure, DeviceError)
        if isinstance(failure, DeviceError):
            if self.options.strict or not failure.untouched:
                raise failure
        elif not failure.untouched:
            raise getattr(builtins, failure.exception)(failure.message)
        result = self.__wrapped__(*args, **kwargs)
        if on_device or self.options.strict:
            reason = failure.message if isinstance(failure, Failed) else failure
            what = f"ran as written in this call, because {reason}"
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
        is_pending = self._may_be_split() and not self._splitter
        later = " Its pieces are compiled when a call reaches them." * is_pending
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

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        found = _named(self._function.__module__, self._function.__qualname__)
        source = {"text": "".join(linecache.getlines(self._function.__code__.co_filename))}
        if found is not self:
            # Where its name means another wrapper, pickle can reach the original only through that.
            is_shadowed = isinstance(found, Function) and found.__wrapped__ is self.__wrapped__
            return type(self), (found if is_shadowed else self.__wrapped__, self.options), source
        # Older protocols would pickle the twin by way of this very object.
        if self._function.__module__ != "__main__" or int(protocol) < 4:
            return self._function.__qualname__
        return _revived, (type(self), self._portable, self.options), source

    def __setstate__(self, source: dict[str, str]) -> None:
        if not linecache.getlines(self._function.__code__.co_filename):
            ARRIVED[source["text"]] = None

    @functools.cached_property
    def _portable(self) -> FunctionType:
        """A twin that pickle finds by this name, and that cloudpickle sends by value.

        The workers of joblib and Dask have another `__main__`, in which a name means nothing.
        """
        twin = twin_of(self._function, self._function.__code__)
        twin.__module__, twin.__qualname__ = "__main__", self._function.__qualname__ + _PORTABLE
        return twin

    def __repr__(self) -> str:
        return f"<tuned function {self._function.__qualname__}>"


def _named(module: str, name: str) -> object:
    found: object = sys.modules.get(module)
    for part in name.split("."):
        found = getattr(found, part, None)
    return found


def _revived(kind: type[Function], twin: FunctionType, options: Options) -> Function:
    name = twin.__qualname__.removesuffix(_PORTABLE)
    found = _named("__main__", name)
    if isinstance(found, Function) and _named("__main__", twin.__qualname__) is twin:
        return found
    twin.__qualname__ = name
    return kind(twin, options)
