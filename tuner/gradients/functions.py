"""What `tuner.grad` and `tuner.value_and_grad` give."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import replace
from types import FunctionType
from typing import Any

from tuner.gradients.calls import Compiled
from tuner.runtime import trees
from tuner.runtime.binding import Binder, plain_function
from tuner.runtime.options import Derivative, Options
from tuner.transforms.errors import Span, Unsupported


def target_of(function: Callable[..., Any]) -> tuple[FunctionType, tuple[Any, ...]]:
    """`plain_function`, which also knows objects with a `__call__` of their own."""
    if isinstance(function, Gradient):
        problem = "a gradient cannot be differentiated again"
        raise Unsupported(Span(), problem, "take finite differences of the gradient")
    call = inspect.getattr_static(type(function), "__call__", None)
    if isinstance(call, FunctionType) and not hasattr(function, "__wrapped__"):
        return call, (function,)
    return plain_function(function)


def paths_of(function: FunctionType, positions: Sequence[int]) -> tuple[tuple[int, ...], ...]:
    """Where positional arguments are among the values of the parameters. `*args` comes next."""
    code = function.__code__
    named = code.co_argcount
    if beyond := [k for k in positions if k >= named and not code.co_flags & inspect.CO_VARARGS]:
        raise TypeError(f"{function.__name__} has no positional argument {beyond[0]}")
    return tuple((k,) if k < named else (named, k - named) for k in positions)


def shaped(
    values: tuple[Any, ...], paths: Sequence[tuple[int, ...]], flat: Sequence[Any]
) -> tuple[Any, ...]:
    """The gradients, in the containers of the arguments that they are for."""
    each = iter(flat)
    return tuple(trees.mapped(lambda _: next(each), trees.at(values, path)) for path in paths)


class Gradient:
    """Call it like the original."""

    def __init__(
        self,
        function: Callable[..., Any],
        options: Options,
        argnums: int | Sequence[int],
    ) -> None:
        self._function, self._leading = target_of(function)
        functools.update_wrapper(self, self._function, updated=())
        del self.__wrapped__  # type: ignore[attr-defined]
        self._arguments = function, options, argnums
        self._is_single = not isinstance(argnums, tuple | list | range)
        self._argnums: tuple[Any, ...] = (argnums,) if self._is_single else tuple(argnums)  # type: ignore[arg-type]
        if not self._argnums or any(type(k) is not int for k in self._argnums):
            raise TypeError(f"argnums must be an int or a sequence of ints, not {argnums!r}")
        self._options, self._bind = options, Binder(self._function)
        self._by_count: dict[int, tuple[Compiled, Derivative]] = {}
        self._latest: Compiled | None = None

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        compiled, derivative = self._for(len(args))
        values = self._bind(self._leading + args, kwargs)
        value, aux, flat = compiled(values)
        gradients = shaped(values, derivative.arguments, flat)
        gradient = gradients[0] if self._is_single else gradients
        if derivative.with_value:
            return ((value, aux) if derivative.has_aux else value), gradient
        return (gradient, aux) if derivative.has_aux else gradient

    def prepare(self, *args: Any, **kwargs: Any) -> None:
        """Compiles for such a call, without making it."""
        self._for(len(args))[0].variant(self._bind(self._leading + args, kwargs))

    def _for(self, count: int) -> tuple[Compiled, Derivative]:
        if count not in self._by_count:
            if not all(-count <= k < count for k in self._argnums):
                given = f"{self._function.__name__} was given {count} by position"
                raise TypeError(f"argnums={self._arguments[2]!r} needs more arguments: {given}")
            positions = [len(self._leading) + k % count for k in self._argnums]
            if len(set(positions)) < len(positions):
                raise ValueError(f"argnums={self._arguments[2]!r} names an argument twice")
            assert self._options.derivative
            derivative = replace(
                self._options.derivative, arguments=paths_of(self._function, positions)
            )
            options = replace(self._options, derivative=derivative)
            self._by_count[count] = Compiled(self._function, options), derivative
        self._latest = self._by_count[count][0]
        return self._by_count[count]

    @property
    def source(self) -> str | None:
        """The C that the latest call used."""
        variant = self._latest and self._latest.latest
        return variant.manifest.source if variant else None

    @property
    def peak_bytes(self) -> int | None:
        """The most memory that the latest call allocates."""
        return self._latest.peak_bytes if self._latest else None

    def explain(self) -> str:
        """For the latest call: what is stored and recomputed, the peak memory, and the recipes."""
        if self._latest and (explanation := self._latest.explain()):
            return explanation
        return f"the gradient of {self._function.__name__}: nothing has been compiled yet."

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._arguments

    def __repr__(self) -> str:
        return f"<tuned gradient of {self._function.__qualname__}>"
