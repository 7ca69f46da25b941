"""Recognises the `for` statements that simply count."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from tuner.c import syntax
from tuner.c.syntax import (
    INDEX,
    Apply,
    Assign,
    Body,
    Expr,
    Loop,
    Name,
    Number,
    Require,
    Stmt,
    cast,
    holds,
    is_float,
    limits,
)

_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "!=": "!="}
_FAR = 2**62


@dataclass(frozen=True, slots=True)
class Counted:
    """`unknown` has the variable if the statements do not leave it with its last value."""

    statements: Body
    unknown: set[str]


def _widened(value: Expr, counter: Name) -> bool:
    """Whether it is the counter, in a type no narrower."""
    while isinstance(value, Apply) and value.op == "cast":
        if is_float(value.dtype) or limits(value.dtype)[1] < limits(counter.dtype)[1]:
            return False
        value = value.args[0]
    return value == counter


def counted(
    start: Stmt, condition: Expr, step: Body, body: Body, fresh: Callable[[str], str], wraps: bool
) -> Counted | None:
    """`wraps` is whether signed integers do."""
    if not isinstance(start, Assign) or not isinstance(counter := start.target, Name):
        return None
    if is_float(counter.dtype) or counter.dtype == "bool":
        return None
    test, stride = _test(condition, counter, wraps), _stride(step, counter)
    if test is None or stride is None:
        return None
    (op, bound), (is_rising, size) = test, stride
    is_unit = isinstance(size, Number) and size.value == 1
    changing = {counter.name, *syntax.assigned(body)}
    if op[0] == (">" if is_rising else "<") or (op == "!=" and not is_unit):
        return None
    if counter.name in syntax.assigned(body) or changing & syntax.mentioned(bound, size):
        return None
    first, stop, size = cast(start.value, INDEX), cast(bound, INDEX), cast(size, INDEX)
    if op in ("<=", ">="):
        stop = Apply("+" if is_rising else "-", (stop, Number(1)), INDEX)
    own = Name(fresh(counter.name), INDEX)
    inner = syntax.everywhere(body, lambda x: cast(own, counter.dtype) if x == counter else x)
    loop = Loop(own, first, stop, size, is_rising, inner)
    before = _requirements(loop, counter.dtype, bound.dtype, op, wraps)
    has_moved = not syntax.mentioned(first).isdisjoint(syntax.assigned(body))
    if not is_unit or "break" in syntax.jumps(body) or has_moved:
        return Counted((*before, loop), {counter.name})
    last = Apply(
        "?", (Apply("<" if is_rising else ">", (first, stop), "int32"), stop, first), INDEX
    )
    return Counted((*before, loop, Assign(counter, cast(last, counter.dtype))), set())


def _test(condition: Expr, counter: Name, wraps: bool) -> tuple[str, Expr] | None:
    if not isinstance(condition, Apply) or condition.op not in _MIRRORED:
        return None
    left, right = condition.args
    if isinstance(left, Apply) and left.op in ("+", "-") and left.dtype in ("int32", "int64"):
        # `i + k < n` is `i < n - k`.
        own, other = (
            left.args if _widened(left.args[0], counter) or left.op == "-" else left.args[::-1]
        )
        if _widened(own, counter) and holds(left.dtype, counter.dtype) and not wraps:
            ends = cast(right, "int64"), cast(other, "int64")
            return condition.op, Apply("-" if left.op == "+" else "+", ends, "int64")
    if _widened(left, counter):
        return condition.op, right
    return (_MIRRORED[condition.op], left) if _widened(right, counter) else None


def _stride(step: Body, counter: Name) -> tuple[bool, Expr] | None:
    if len(step) != 1 or not isinstance(step[0], Assign) or step[0].target != counter:
        return None
    change = step[0].value
    if isinstance(change, Apply) and change.op == "cast":
        change = change.args[0]
    if not isinstance(change, Apply) or change.op not in ("+", "-") or is_float(change.dtype):
        return None
    if not _widened(change.args[0], counter):
        return None
    size = change.args[1]
    return None if isinstance(size, Number) and size.value < 1 else (change.op == "+", size)


def _requirements(loop: Loop, dtype: str, compared_as: str, op: str, wraps: bool) -> Body:
    """That the counter neither wraps nor is compared as another number."""
    found: list[Stmt] = []
    if not isinstance(loop.step, Number):
        found.append(Require(loop.step, 1, _FAR))
    if op == "!=":
        ends = (loop.stop, loop.start) if loop.is_rising else (loop.start, loop.stop)
        found.append(Require(Apply("-", ends, INDEX), 0, _FAR))
    wraps |= dtype.startswith("u") or not holds(dtype, "int32")
    if wraps or compared_as.startswith("u"):
        least = 0 if compared_as.startswith("u") else max(limits(dtype)[0], -_FAR)
        most = min(limits(dtype)[1], _FAR)
        past = Apply("-", (loop.step, Number(1)), INDEX)
        last = Apply("+" if loop.is_rising else "-", (loop.stop, past), INDEX)
        found += (Require(end, least, most) for end in dict.fromkeys([loop.start, loop.stop, last]))
    return tuple(found)
