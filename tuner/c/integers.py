"""Turns C's integer arithmetic in subscripts and bounds into that of whole numbers, where it is."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection
from dataclasses import replace

from tuner.c import syntax
from tuner.c.syntax import (
    COMPARISONS,
    INDEX,
    Apply,
    Assign,
    Body,
    Element,
    Expr,
    Loop,
    Name,
    Number,
    Require,
    Stmt,
    holds,
    is_float,
    limits,
)

_RING = ("+", "-", "*", "neg")
_LARGEST_SUBSTITUTED = 200


def substituted(body: Body, kept: Collection[str], steady: Collection[str]) -> Body:
    """Integers that are set once, from counters and what is `steady`, give way to their values.

    Those in `kept` are seen from outside, or before they are set.
    """
    counts, values = Counter(syntax.assigned(body)), dict[str, Expr]()
    known = {*steady, *(s.counter.name for s in syntax.statements(body) if isinstance(s, Loop))}

    def look_up(expr: Expr) -> Expr:
        return values.get(expr.name, expr) if isinstance(expr, Name) else expr

    def block(stmts: Body) -> Body:
        result = []
        for stmt in stmts:
            stmt = syntax.with_expressions(stmt, lambda expr: syntax.rewritten(expr, look_up))
            if isinstance(stmt, Assign) and isinstance(name := stmt.target, Name):
                is_single = counts[name.name] == 1 and name.name not in kept
                is_short = sum(1 for _ in syntax.parts(stmt.value)) <= _LARGEST_SUBSTITUTED
                is_whole = not any(is_float(part.dtype) for part in syntax.parts(stmt.value))
                if is_single and is_short and is_whole and known >= syntax.mentioned(stmt.value):
                    values[name.name] = stmt.value
                    continue
            result.append(syntax.with_bodies(stmt, block))
        return tuple(result)

    return block(body)


def without_dead(body: Body, wanted: Collection[str]) -> Body:
    """Without the assignments to scalars that nothing reads."""
    while True:
        if body and isinstance(body[-1], Assign):  # No read in the nest comes after it.
            body = body[:-1] + _only(body[-1:], set(wanted))
        every = (x for stmt in syntax.statements(body) for x in syntax.expressions(stmt))
        if (fewer := _only(body, syntax.mentioned(*every).union(wanted))) == body:
            return body
        body = fewer


def _only(body: Body, read: set[str]) -> Body:
    return tuple(
        syntax.with_bodies(stmt, lambda inner: _only(inner, read))
        for stmt in body
        if not (isinstance(stmt, Assign) and isinstance(stmt.target, Name))
        or stmt.target.name in read
    )


class Exact:
    """`steady` are the scalars that never change in the nest. Counters are whole already.

    Signed integers cannot overflow, unless the compiler is told that this `wraps`.
    """

    def __init__(self, steady: Collection[str], wraps: bool) -> None:
        self._steady, self._wraps = steady, wraps
        self._needs: list[Require] = []

    def block(self, body: Body) -> Body:
        result: list[Stmt] = []
        for stmt in body:
            stmt = syntax.with_expressions(stmt, self._typed)
            needs, self._needs = dict.fromkeys(self._needs), []
            result += (replace(need, line=stmt.line) for need in needs)
            if not (isinstance(stmt, Require) and _is_sure(stmt)):
                result.append(syntax.with_bodies(stmt, self.block))
        return tuple(result)

    def _counts(self, expr: Expr) -> bool:
        """Whether it is made of counters, steady integers and constants alone."""
        return all(
            not is_float(part.dtype)
            and not isinstance(part, Element)
            and (not isinstance(part, Name) or part.dtype == INDEX or part.name in self._steady)
            for part in syntax.parts(expr)
        )

    def _typed(self, expr: Expr) -> Expr:
        """The same value in the same type."""
        if expr.dtype == INDEX:
            return self._whole(expr)
        if isinstance(expr, Element):
            return replace(expr, index=tuple(map(self._whole, expr.index)))
        if not isinstance(expr, Apply):
            return expr
        is_signed = expr.args[0].dtype in ("int32", "int64", INDEX)
        wide = (x for x in syntax.parts(expr) if isinstance(x, Apply) and x.dtype == "int64")
        is_signed &= not (self._wraps and any(one.op in _RING for one in wide))
        if expr.op in COMPARISONS and is_signed and self._counts(expr):
            return replace(expr, args=tuple(map(self._whole, expr.args)))
        return replace(expr, args=tuple(map(self._typed, expr.args)))

    def _whole(self, expr: Expr) -> Expr:
        """Its value. That of a 64-bit unsigned one is taken as signed, as a subscript takes it."""
        if isinstance(expr, Number) and isinstance(expr.value, int):
            return Number(expr.value - 2**64 * (expr.value >= 2**63))
        if isinstance(expr, Name) and expr.dtype == INDEX:
            return expr
        if isinstance(expr, Apply) and (found := self._distributed(expr)) is not None:
            return found
        return Apply("cast", (self._typed(expr),), INDEX)

    def _distributed(self, expr: Apply) -> Expr | None:
        op, dtype, first = expr.op, expr.dtype, expr.args[0]
        is_full = dtype in (INDEX, "int64", "uint64")
        if op == "?":
            return Apply(op, (self._typed(first), *map(self._whole, expr.args[1:])), INDEX)
        if op == "cast" and not is_float(first.dtype):
            # Only a counter, or the value that it ends with, is whole before this.
            if is_full or first.dtype == INDEX or holds(dtype, first.dtype):
                return self._whole(first)
            return (
                self._checked(self._whole(first), expr)
                if dtype != "bool" and self._counts(expr)
                else None
            )
        is_sure = is_full or (dtype == "int32" and not self._wraps)
        if op in _RING and (is_sure or self._counts(expr)):
            exact = Apply(op, tuple(map(self._whole, expr.args)), INDEX)
            return exact if is_sure else self._checked(exact, expr)
        if op in ("/", "%", "fabs") and dtype in ("int32", "int64"):
            return Apply(op, tuple(map(self._whole, expr.args)), INDEX)
        return None

    def _checked(self, exact: Expr, original: Expr) -> Expr | None:
        """Where the arithmetic looks like a hash, its wrapping is meant."""
        numbers = (part.value for part in syntax.parts(original) if isinstance(part, Number))
        divides = any(isinstance(x, Apply) and x.op in ("/", "%") for x in syntax.parts(original))
        if divides or not holds(original.dtype, "uint16") or any(abs(n) > 1 << 24 for n in numbers):
            return None
        self._needs.append(Require(exact, *limits(original.dtype)))
        return exact


def _is_sure(need: Require) -> bool:
    value = need.value
    if isinstance(value, Apply) and value.op == "cast" and not is_float(value.args[0].dtype):
        least, most = limits(value.args[0].dtype)
        return need.least <= least and most <= need.most
    return isinstance(value, Number) and need.least <= value.value <= need.most
