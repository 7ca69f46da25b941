"""The elements that a statement uses, with what is known at each use, and how far they reach."""

from __future__ import annotations

import bisect
from collections.abc import Iterator
from dataclasses import dataclass, replace

from tuner.transforms import build, walk
from tuner.transforms.accesses import READ, WRITE
from tuner.transforms.bounds import Facts
from tuner.transforms.expr import INDEX, Buffer, Expr, Load, Op, Var
from tuner.transforms.ir import Body, For, Let, Stmt, Store

FARTHEST = 32
"""How many places away an element may be and still count as a neighbour."""


@dataclass(frozen=True, slots=True)
class Use:
    """A load or a store within `stmt`. Integer `Let`s have been substituted into `index`.

    `facts` leave out what an `if` tells, since later steps may turn an `if` into a mask.
    """

    buffer: Buffer
    index: tuple[Expr, ...]
    mode: str
    stmt: Stmt
    loops: tuple[For, ...]
    facts: Facts


def uses(stmt: Stmt, facts: Facts) -> list[Use]:
    return list(_in_block((stmt,), (), facts, {}))


def _in_block(
    body: Body, loops: tuple[For, ...], facts: Facts, lets: dict[Var, Expr]
) -> Iterator[Use]:
    def plain(expr: Expr) -> Expr:
        return walk.substitute(expr, lets) if lets else expr

    for stmt in body:
        for expr in walk.expressions(stmt):
            for load, known in _loads(plain(expr), facts):
                yield Use(load.buffer, load.index, READ, stmt, loops, known)
        if isinstance(stmt, Store):
            mode = build.ACCUMULATIONS[stmt.accumulate] if stmt.accumulate else WRITE
            yield Use(stmt.buffer, tuple(map(plain, stmt.index)), mode, stmt, loops, facts)
        elif isinstance(stmt, Let) and stmt.var.dtype == INDEX and not walk.loads(stmt.value):
            lets = {**lets, stmt.var: plain(stmt.value)}
        elif isinstance(stmt, For):
            ends = plain(stmt.lower), plain(stmt.upper)
            inside = facts if walk.loads(*ends) else facts.within(stmt.var, *ends)
            yield from _in_block(stmt.body, (*loops, stmt), inside, lets)
        else:
            for inner in walk.bodies(stmt):
                yield from _in_block(inner, loops, facts, lets)


def _loads(expr: Expr, facts: Facts) -> Iterator[tuple[Load, Facts]]:
    if isinstance(expr, Load):
        yield expr, facts
    if isinstance(expr, Op) and expr.name == "choose":
        yield from _loads(expr.args[0], facts)
        for arm, known in _cases(expr, facts):
            yield from _loads(arm, known)
    else:
        for operand in walk.operands(expr):
            yield from _loads(operand, facts)


def _cases(choice: Op, facts: Facts) -> list[tuple[Expr, Facts]]:
    """Each value that a choice may have, with what is known when it has that one."""
    *conditions, a, b = choice.args
    if conditions:
        (condition,) = conditions
    else:
        condition = build.less(a, b) if choice.name == "minimum" else build.less(b, a)
    if walk.loads(condition):
        return [(a, facts), (b, facts)]
    return [(a, facts.assuming(condition)), (b, facts.assuming(build.negate(condition)))]


@dataclass(frozen=True, slots=True)
class Reach:
    """The least and the greatest value of a small offset."""

    low: int
    high: int

    def __or__(self, other: Reach) -> Reach:
        return Reach(min(self.low, other.low), max(self.high, other.high))


def reach(offset: Expr, facts: Facts) -> Reach | None:
    """None if the offset cannot be shown to stay near zero."""
    terms, constant = build.linear(offset)
    if not terms:
        return Reach(constant, constant) if abs(constant) <= FARTHEST else None
    for atom, factor in terms.items():
        if isinstance(atom, Op) and atom.name in ("choose", "select", "minimum", "maximum"):
            rest = build.affine({**terms, atom: 0}, constant)
            a, b = (
                reach(build.add(rest, build.mul(value, factor)), known)
                for value, known in _cases(atom, facts)
            )
            return a and b and a | b
    high, negated = greatest(offset, facts), greatest(build.sub(0, offset), facts)
    return None if high is None or negated is None else Reach(min(-negated, high), high)


def greatest(expr: Expr, facts: Facts) -> int | None:
    """A small bound on the expression, as low as can be shown."""
    if walk.loads(expr) or not facts.at_most(expr, FARTHEST):
        return None
    limits = range(-FARTHEST, FARTHEST)
    return bisect.bisect_left(limits, True, key=lambda limit: facts.at_most(expr, limit)) - FARTHEST


def unwrapped(use: Use, dimension: int) -> tuple[Use, tuple[Expr, Expr] | None]:
    """The use as if its subscript did not wrap around, with the value and period if it does."""
    subscript = use.index[dimension]
    if not isinstance(subscript, Op) or subscript.name not in ("wrap", "remainder"):
        return use, None
    value, period = subscript.args
    index = (*use.index[:dimension], value, *use.index[dimension + 1 :])
    return replace(use, index=index), (value, period)
