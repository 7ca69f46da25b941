"""Matches a call's arguments to a function's parameters."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from types import CodeType, FunctionType, MethodType
from typing import Any

from tuner.runtime.wrapper import Wrapper
from tuner.transforms.errors import Span, Unsupported


def plain_function(function: Callable[..., Any]) -> tuple[FunctionType, tuple[Any, ...]]:
    """The Python function behind a callable, and the arguments that come before the caller's."""
    if isinstance(function, Wrapper):
        return plain_function(function.__wrapped__)
    if isinstance(function, MethodType):
        inner, leading = plain_function(function.__func__)
        return inner, (*leading, function.__self__)
    if not isinstance(function, FunctionType):
        problem = f"{function!r} is not a function written in Python"
        raise Unsupported(Span(), problem, "wrap the call in a function of your own")
    return function, ()


def twin_of(function: FunctionType, code: CodeType) -> FunctionType:
    """A function with the same surroundings and defaults."""
    parts = function.__name__, function.__defaults__, function.__closure__
    twin = FunctionType(code, function.__globals__, *parts)
    twin.__kwdefaults__ = function.__kwdefaults__
    return twin


class Binder:
    """Gives one value for each parameter, in order, with the function's present defaults."""

    def __init__(self, function: FunctionType) -> None:
        self._function, code = function, function.__code__
        starred = code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)
        self._positional = -1 if starred else code.co_argcount
        self._names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        self._by_position = code.co_posonlyargcount

    def __call__(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> tuple[Any, ...]:
        given = len(args)
        if not kwargs and self._positional == len(self._names):
            if given == self._positional:
                return args
            trailing = self._function.__defaults__ or ()
            if 0 < self._positional - given <= len(trailing):
                return args + trailing[given - self._positional :]
        if self._by_position <= given <= self._positional:
            defaults = self._function.__defaults__ or ()
            known = dict(
                zip(self._names[self._positional - len(defaults) :], defaults, strict=False)
            )
            known.update(self._function.__kwdefaults__ or (), **kwargs)
            rest = self._names[given:]
            if all(name in rest for name in kwargs) and all(name in known for name in rest):
                return (*args, *[known[name] for name in rest])
        bound = inspect.signature(self._function, follow_wrapped=False).bind(*args, **kwargs)
        bound.apply_defaults()
        return tuple(bound.arguments.values())
