"""One row for each library function, method and attribute that can be compiled."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from tuner.frontend.values import Array, Scalar, Value
from tuner.runtime.identity import library_name

Implementation = TypeVar("Implementation", bound=Callable[..., Value])

NUMERIC = (Array, Scalar)
_OF_PYTHON_NUMBERS = ("real", "imag", "conjugate", "bit_length")


@dataclass(frozen=True, slots=True)
class Row:
    """`implementation` takes the builder and then the call's arguments, as front-end values.

    One that is `in_subset` is instead plain NumPy code, inlined like a helper of the user's.
    One that is `in_library` has compiled code call NumPy.
    """

    name: str
    implementation: Callable[..., Value]
    in_subset: bool = False
    is_attribute: bool = False
    in_library: bool = False
    takes_none: bool = False
    """Whether a positional argument may be a value that is None on some paths."""


ROWS: dict[str, Row] = {}
"""By `library_name`."""
MEMBERS: dict[tuple[type, str], Row] = {}
"""By the class of the front-end value and the name."""


def row(
    *functions: object, method: str | None = None, in_subset: bool = False, in_library: bool = False
) -> Callable[[Implementation], Implementation]:
    """Registers the implementation of library functions, and of an array method like them."""

    def register(implementation: Implementation) -> Implementation:
        for function in functions:
            name = library_name(function)
            assert name, function
            shown = name.removeprefix("builtins:").replace(":", ".")
            ROWS[name] = Row(shown, implementation, in_subset, in_library=in_library)
        for owner in NUMERIC if method else ():
            MEMBERS[owner, str(method)] = Row(
                f".{method}", implementation, in_subset, in_library=in_library
            )
        return implementation

    return register


def members(
    owners: tuple[type, ...], name: str, is_attribute: bool = False
) -> Callable[[Implementation], Implementation]:
    """Registers a method or an attribute. Its owner is the first argument."""

    def register(implementation: Implementation) -> Implementation:
        for owner in owners:
            MEMBERS[owner, name] = Row(f".{name}", implementation, is_attribute=is_attribute)
        return implementation

    return register


def methods(
    owners: tuple[type, ...], *names: str, in_subset: bool = True, takes_none: bool = False
) -> Callable[[Implementation], Implementation]:
    """Registers methods of containers and strings. Operators go by their special names."""

    def register(implementation: Implementation) -> Implementation:
        for owner, name in itertools.product(owners, names):
            MEMBERS[owner, name] = Row(f".{name}", implementation, in_subset, takes_none=takes_none)
        return implementation

    return register


def member(owner: Value, name: str) -> Row | None:
    if isinstance(owner, Scalar) and owner.python and name not in _OF_PYTHON_NUMBERS:
        return None
    return MEMBERS.get((type(owner), name))
