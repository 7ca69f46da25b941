"""A C loop nest with C's conversions spelt out, and pointers resolved to arrays and subscripts."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import TypeAlias, assert_never

INDEX = "index"
"""The type of whole numbers that never wrap. Other types have NumPy's names."""
COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")


class NotUnderstood(Exception):
    """Why a nest stays as it is written."""

    def __init__(self, line: int, what: str) -> None:
        super().__init__(line, what)
        self.line, self.what = line, what


@dataclass(frozen=True, slots=True)
class Number:
    value: int | float
    dtype: str = INDEX


@dataclass(frozen=True, slots=True)
class Name:
    name: str
    dtype: str


@dataclass(frozen=True, slots=True)
class Element:
    array: str
    index: tuple[Expr, ...]
    dtype: str


@dataclass(frozen=True, slots=True)
class Apply:
    """`op` is C's binary operator, a function of math.h, or `cast`, `neg`, `~`, `!` or `?`."""

    op: str
    args: tuple[Expr, ...]
    dtype: str


Expr: TypeAlias = Number | Name | Element | Apply


@dataclass(frozen=True, slots=True)
class _Located:
    line: int = field(default=0, compare=False, repr=False, kw_only=True)


@dataclass(frozen=True, slots=True)
class Assign(_Located):
    target: Name | Element
    value: Expr


@dataclass(frozen=True, slots=True)
class Rebind(_Located):
    """`pointer = array`"""

    pointer: str
    array: str


@dataclass(frozen=True, slots=True)
class Declare(_Located):
    """An array that is local to the nest."""

    array: str


@dataclass(frozen=True, slots=True)
class Require(_Located):
    """What C's arithmetic needs in order not to wrap. It is checked before the nest begins."""

    value: Expr
    least: int
    most: int


@dataclass(frozen=True, slots=True)
class Loop(_Located):
    """From `start` up, or down, to just before `stop`. `step` is positive."""

    counter: Name
    start: Expr
    stop: Expr
    step: Expr
    is_rising: bool
    body: Body


@dataclass(frozen=True, slots=True)
class While(_Located):
    condition: Expr
    body: Body


@dataclass(frozen=True, slots=True)
class If(_Located):
    condition: Expr
    then: Body
    otherwise: Body = ()


@dataclass(frozen=True, slots=True)
class Jump(_Located):
    word: str
    """`break` or `continue`."""


Stmt: TypeAlias = Assign | Rebind | Declare | Require | Loop | While | If | Jump
Body: TypeAlias = tuple[Stmt, ...]


@dataclass(frozen=True, slots=True)
class Outside:
    """Something that the nest gets from around it, as C that is valid where the nest begins.

    `text` may be read only if none of the pointers in `needs` is null. If it `is_in_memory`, a
    store through a pointer could change it.
    """

    text: str
    needs: tuple[str, ...] = ()
    is_in_memory: bool = False


@dataclass(frozen=True, slots=True)
class Array:
    """An extent is None where only the subscripts tell it. `strides` are in elements."""

    dtype: str
    extents: tuple[Expr | None, ...]
    strides: tuple[Expr, ...] = ()
    is_walked: bool = False
    """Whether pointer arithmetic may take a subscript beyond its declared extent."""


@dataclass(frozen=True, slots=True)
class Nest:
    """`given` are the arrays and scalars that it takes, and `changed` what it must hand back."""

    body: Body
    arrays: dict[str, Array]
    scalars: dict[str, str]
    """The types of those that are given or changed."""
    outside: dict[str, Outside]
    given: tuple[str, ...]
    changed: tuple[str, ...]


def is_float(dtype: str) -> bool:
    return dtype.startswith("float")


def limits(dtype: str) -> tuple[int, int]:
    if dtype == "bool":
        return 0, 1
    bits = 64 if dtype == INDEX else int(dtype.removeprefix("u").removeprefix("int"))
    return (0, 2**bits - 1) if dtype.startswith("u") else (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)


def holds(wide: str, narrow: str) -> bool:
    """Whether one integer type has every value of another."""
    if is_float(wide) or is_float(narrow):
        return False
    return limits(wide)[0] <= limits(narrow)[0] and limits(narrow)[1] <= limits(wide)[1]


def cast(value: Expr, dtype: str) -> Expr:
    if value.dtype == dtype:
        return value
    if isinstance(value, Number) and isinstance(value.value, int):
        if is_float(dtype) and abs(value.value) < 2**24:
            return Number(float(value.value), dtype)
        if not is_float(dtype) and limits(dtype)[0] <= value.value <= limits(dtype)[1]:
            return Number(value.value, dtype)
    return Apply("cast", (value,), dtype)


def parts(*exprs: Expr) -> Iterator[Expr]:
    for expr in exprs:
        yield expr
        if isinstance(expr, Element | Apply):
            yield from parts(*(expr.index if isinstance(expr, Element) else expr.args))


def mentioned(*exprs: Expr) -> set[str]:
    """The scalars and arrays that they read."""
    found = (part for part in parts(*exprs) if isinstance(part, Name | Element))
    return {part.name if isinstance(part, Name) else part.array for part in found}


def rewritten(expr: Expr, rule: Callable[[Expr], Expr]) -> Expr:
    """Operands first."""
    if isinstance(expr, Element):
        expr = replace(expr, index=tuple(rewritten(one, rule) for one in expr.index))
    elif isinstance(expr, Apply):
        expr = replace(expr, args=tuple(rewritten(one, rule) for one in expr.args))
    return rule(expr)


def bodies(stmt: Stmt) -> tuple[Body, ...]:
    if isinstance(stmt, If):
        return stmt.then, stmt.otherwise
    return (stmt.body,) if isinstance(stmt, Loop | While) else ()


def statements(body: Iterable[Stmt]) -> Iterator[Stmt]:
    for stmt in body:
        yield stmt
        for inner in bodies(stmt):
            yield from statements(inner)


def expressions(stmt: Stmt) -> tuple[Expr, ...]:
    """Its own. A scalar that it assigns is not among them, but an element is."""
    match stmt:
        case Assign(target, value):
            return (value,) if isinstance(target, Name) else (value, target)
        case Loop(_, start, stop, step):
            return start, stop, step
        case While(condition) | If(condition) | Require(condition):
            return (condition,)
        case Rebind() | Declare() | Jump():
            return ()
        case _:
            assert_never(stmt)


def with_bodies(stmt: Stmt, change: Callable[[Body], Body]) -> Stmt:
    if isinstance(stmt, If):
        return replace(stmt, then=change(stmt.then), otherwise=change(stmt.otherwise))
    return replace(stmt, body=change(stmt.body)) if isinstance(stmt, Loop | While) else stmt


def with_expressions(stmt: Stmt, change: Callable[[Expr], Expr]) -> Stmt:
    match stmt:
        case Assign(target, value):
            place = target if isinstance(target, Name) else change(target)
            assert isinstance(place, Name | Element)
            return replace(stmt, target=place, value=change(value))
        case Loop(_, start, stop, step):
            return replace(stmt, start=change(start), stop=change(stop), step=change(step))
        case While() | If():
            return replace(stmt, condition=change(stmt.condition))
        case Require():
            return replace(stmt, value=change(stmt.value))
    return stmt


def everywhere(body: Body, rule: Callable[[Expr], Expr]) -> Body:
    changed = (with_expressions(stmt, lambda expr: rewritten(expr, rule)) for stmt in body)
    return tuple(with_bodies(stmt, lambda inner: everywhere(inner, rule)) for stmt in changed)


def assigned(body: Iterable[Stmt]) -> list[str]:
    """The scalars, arrays and pointers that it changes, once for each statement."""
    found = []
    for stmt in statements(body):
        if isinstance(stmt, Assign):
            found.append(stmt.target.name if isinstance(stmt.target, Name) else stmt.target.array)
        elif isinstance(stmt, Rebind):
            found.append(stmt.pointer)
    return found


def jumps(body: Iterable[Stmt]) -> set[str]:
    """Those that belong to the loop around it."""
    found: set[str] = set()
    for stmt in body:
        if isinstance(stmt, Jump):
            found.add(stmt.word)
        elif isinstance(stmt, If):
            found |= jumps(stmt.then + stmt.otherwise)
    return found


def exposed(body: Body, known: set[str]) -> set[str]:
    """What it may read before giving it a value. `known` grows by what it is sure to set."""
    found: set[str] = set()
    for stmt in body:
        found |= (
            {stmt.array} if isinstance(stmt, Rebind) else mentioned(*expressions(stmt))
        ) - known
        inside = [
            known | ({stmt.counter.name} if isinstance(stmt, Loop) else set()) for _ in bodies(stmt)
        ]
        for inner, there in zip(bodies(stmt), inside, strict=True):
            found |= exposed(inner, there)
        if isinstance(stmt, If):
            known |= inside[0] & inside[1]
        elif isinstance(stmt, Declare):
            known.add(stmt.array)
        elif isinstance(stmt, Rebind) or (
            isinstance(stmt, Assign) and isinstance(stmt.target, Name)
        ):
            known.update(assigned([stmt]))
    return found


def families(body: Body, arrays: Iterable[str]) -> dict[str, frozenset[str]]:
    """For each array, those that pointers exchange it with."""
    found = {name: frozenset({name}) for name in arrays}
    for stmt in statements(body):
        if isinstance(stmt, Rebind):
            joined = found[stmt.pointer] | found[stmt.array]
            found |= dict.fromkeys(joined, joined)
    return found


def written(nest: Nest) -> set[str]:
    """The arrays that may be stored to, under any of their names."""
    kin = families(nest.body, nest.arrays)
    targets = (stmt.target for stmt in statements(nest.body) if isinstance(stmt, Assign))
    return {name for one in targets if isinstance(one, Element) for name in kin[one.array]}
