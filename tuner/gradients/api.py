"""The public functions for gradients. Their conventions are JAX's."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Literal, TypedDict, Unpack

from tuner.gradients import products
from tuner.gradients.functions import Gradient, target_of
from tuner.runtime.options import Derivative, Options
from tuner.runtime.project import options_for

_UNITS = {"": 1} | {
    prefix + infix: base**power
    for power, prefix in enumerate("kmgt", 1)
    for infix, base in (("", 1000), ("i", 1024))
}


class Settings(TypedDict, total=False):
    """`memory_limit`, and the options of `jit`. A derivative is always compiled whole."""

    memory_limit: int | float | str | None
    db: Any
    target: str | None
    math: Literal["exact", "safe", "fast"] | None
    trials: int
    strict: bool


def grad(
    fn: Callable[..., Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    **settings: Unpack[Settings],
) -> Gradient:
    """A tuned function that gives the gradient of `fn`, which must return one real number.

    argnums       the positional argument to differentiate by, or a sequence for a tuple of
                  gradients. Each is floats, or tuples, lists and dicts of them.
    has_aux       `fn` returns `(number, aux)`, and the new function `(gradient, aux)`.
    memory_limit  the most that a call may allocate: bytes, or a text such as "2 GB".

    The options of `jit` apply too. The caller's arrays stay as they are, even if `fn` writes them.
    """
    derivative = Derivative("gradient", has_aux=bool(has_aux))
    return Gradient(fn, _options(fn, derivative, settings), argnums)


def value_and_grad(
    fn: Callable[..., Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    **settings: Unpack[Settings],
) -> Gradient:
    """Like `grad`, but gives `(value, gradient)`, or `((value, aux), gradient)`."""
    derivative = Derivative("gradient", has_aux=bool(has_aux), with_value=True)
    return Gradient(fn, _options(fn, derivative, settings), argnums)


def vjp(
    fn: Callable[..., Any],
    /,
    *primals: Any,
    argnums: int | Sequence[int] | None = None,
    has_aux: bool = False,
    **settings: Unpack[Settings],
) -> tuple[Any, ...]:
    """Calls `fn(*primals)`, and gives `(result, pullback)`, or `(result, pullback, aux)`.

    `pullback(cotangent)` takes values like the result, and gives a tuple with a gradient for each
    primal, or for those in `argnums`. The other options are those of `grad`.
    """
    count = len(primals)
    chosen = [argnums] if isinstance(argnums, int) else range(count) if argnums is None else argnums
    if not all(type(k) is int and -count <= k < count for k in chosen):
        raise TypeError(f"argnums={argnums!r} must be positions among the {count} primals")
    if len({k % count for k in chosen}) < len(chosen):
        raise ValueError(f"argnums={argnums!r} names an argument twice")
    options = _options(fn, Derivative("pullback", (), bool(has_aux)), settings)
    return products.vjp(fn, primals, [k % count for k in chosen], options)[: 3 if has_aux else 2]


def to_torch(fn: Callable[..., Any], **settings: Unpack[Settings]) -> Callable[..., Any]:
    """`fn` as the `apply` of a `torch.autograd.Function`: it takes tensors where `fn` takes arrays.

    `fn` must return an array, a number, or a tuple of them. The options are those of `grad`.
    """
    from tuner.gradients.autograd import operation

    return operation(fn, _options(fn, Derivative("pullback"), settings))


def _options(fn: Callable[..., Any], derivative: Derivative, settings: Settings) -> Options:
    if unknown := sorted(settings.keys() - Settings.__optional_keys__):
        raise TypeError(f"there is no option {unknown[0]!r}")
    chosen = settings.get("db"), settings.get("target"), settings.get("math")
    options = options_for(*chosen, settings.get("trials", 0), True)(target_of(fn)[0])
    limit = settings.get("memory_limit")
    return replace(
        options,
        derivative=replace(derivative, memory_limit=None if limit is None else as_bytes(limit)),
    )


def as_bytes(limit: Any) -> int:
    if isinstance(limit, str) and (
        found := re.fullmatch(r"\s*(\d+\.?\d*)\s*([kmgt]i?)?b?\s*", limit.lower())
    ):
        return int(float(found[1]) * _UNITS[found[2] or ""])
    is_number = hasattr(limit, "__index__") or isinstance(limit, float)
    if not is_number or isinstance(limit, bool) or not 0 <= limit < float("inf"):
        raise ValueError(f'memory_limit must be bytes, or a text such as "2 GB", not {limit!r}')
    return int(limit)
