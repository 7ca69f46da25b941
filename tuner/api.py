"""`tuner.jit` and `tuner.compile`."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any, Literal, overload

from tuner.runtime.binding import plain_function
from tuner.runtime.dispatch import Function
from tuner.runtime.project import options_for

_Database = str | os.PathLike[str] | None
_Math = Literal["exact", "safe", "fast"]


@overload
def jit(
    fn: Callable[..., Any],
    *,
    db: _Database = None,
    target: str | None = None,
    math: _Math | None = None,
    trials: int = 0,
    strict: bool = False,
) -> Function: ...
@overload
def jit(
    *,
    db: _Database = None,
    target: str | None = None,
    math: _Math | None = None,
    trials: int = 0,
    strict: bool = False,
) -> Callable[[Callable[..., Any]], Function]: ...
def jit(
    fn: Callable[..., Any] | None = None,
    *,
    db: _Database = None,
    target: str | None = None,
    math: _Math | None = None,
    trials: int = 0,
    strict: bool = False,
) -> Function | Callable[[Callable[..., Any]], Function]:
    """Compiles a function at its first call with each kind of arguments. Also a decorator.

    db      the tuning database: a path or URL. By default $TUNER_DB, else the user's own.
    target  "cpu" (the default), or "cuda" or "opencl" for a GPU.
    math    "exact" keeps the bits of written arithmetic, "safe" (the default) may reorder
            accumulations, and "fast" may reassociate anything.
    trials  how many candidates to time first. With 0 the stored recipes are used, else those
            that the neighbours predict.
    strict  raise `Unsupported` rather than run anything as Python.

    `db`, `target` and `math` may also be set in `[tool.tuner]` of the function's pyproject.toml.
    """
    configured = options_for(db, target, math, trials, strict)

    def wrap(function: Callable[..., Any]) -> Function:
        return Function(function, configured(plain_function(function)[0]))

    return wrap if fn is None else wrap(fn)


def compile(
    fn: Callable[..., Any],
    /,
    *args: Any,
    db: _Database = None,
    target: str | None = None,
    math: _Math | None = None,
    trials: int = 0,
    strict: bool = False,
    **kwargs: Any,
) -> Function:
    """Like `jit`, but compiles now, for a call with these arguments. They are left unchanged."""
    function = jit(fn, db=db, target=target, math=math, trials=trials, strict=strict)
    function.prepare(*args, **kwargs)
    return function
