"""What a row written in the supported subset may call, besides NumPy."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

from tuner.frontend import operators
from tuner.frontend.builder import Builder
from tuner.frontend.functions import arguments
from tuner.frontend.functions.table import Row
from tuner.frontend.values import Refusal, Scalar, Value, integer, number


def intrinsic(implementation: Callable[..., Value]) -> Any:
    """Lets code in the subset call a function that takes the builder."""
    return Row(implementation.__name__, implementation)


def inlined(definition: Callable[..., Value], name: str = "") -> Any:
    """Lets a function that takes the builder call code in the subset, with `Builder.call`."""
    return Row(name or definition.__name__, definition, in_subset=True, takes_none=True)


@intrinsic
def refuse(b: Builder, what: str) -> NoReturn:
    raise Refusal(f"{what} is not supported")


@intrinsic
def known(b: Builder, condition: Value) -> Scalar:
    """A condition as a constant, for which the code is then specialised."""
    return number(b.decide(operators.truth(b, condition), "an option of this function"))


@intrinsic
def settled(b: Builder, condition: Value) -> Scalar:
    """Like `known`, but a condition that is not decided on entry stays as it is."""
    holds = operators.truth(b, condition)
    verdict = b.assumed.decide(holds)
    return operators.boolean(holds) if verdict is None else number(verdict)


@intrinsic
def rely_on(b: Builder, condition: Value, otherwise: str) -> None:
    """Leaves the call to Python unless the condition holds."""
    b.abandon_unless(operators.truth(b, condition), otherwise)


@intrinsic
def axes_of(b: Builder, axis: Value, a: Value) -> Value:
    """An `axis` argument as a tuple of constants, none of them negative."""
    return tuple(map(integer, arguments.axes(b, axis, a.rank)))


delivered = intrinsic(arguments.delivered)
