"""Arithmetic on Python integers that is done in 32 bits, where its range allows.

`77 * int(red) + 150 * int(green)` then takes twice the lanes, and has a vector multiplication.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce

from tuner.transforms import build, walk
from tuner.transforms.expr import (
    BOOL,
    INDEX,
    ITEMSIZE,
    Affine,
    Const,
    Expr,
    Op,
    Var,
    integer_range,
    is_integer,
)
from tuner.transforms.ir import Body, For, Let, Stmt

_NARROW = "int32"
_MONOTONE: dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "multiply": operator.mul,
    "minimum": min,
    "maximum": max,
    "floor_divide": operator.floordiv,
}
"""Operations whose extremes are at those of their operands."""


@dataclass(frozen=True, slots=True)
class _Small:
    expr: Expr
    least: int
    greatest: int


def narrowed(loop: For) -> For:
    known: dict[Expr, _Small] = {}

    def value(expr: Expr) -> Expr:
        if (found := _small(expr, known)) and not isinstance(expr, Const):
            return build.cast(found.expr, INDEX)
        if isinstance(expr, Op) and expr.name in build.COMPARISONS:
            first, second = (_small(arg, known) for arg in expr.args)
            if first and second:
                return build.compare(expr.name, first.expr, second.expr)
        return walk.with_operands(expr, tuple(map(value, walk.operands(expr))))

    def statement(stmt: Stmt) -> Body:
        if isinstance(stmt, Let) and (found := _small(stmt.value, known)):
            short = Var(f"{stmt.var.name}.narrow", _NARROW)
            known[stmt.var] = replace(found, expr=short)
            return (replace(stmt, var=short, value=found.expr),)
        stmt = walk.map_parts(stmt, value)
        return (walk.map_bodies(stmt, block),)

    def block(body: Body) -> Body:
        return tuple(new for stmt in body for new in statement(stmt))

    return replace(loop, body=block(loop.body))


def _small(expr: Expr, known: dict[Expr, _Small]) -> _Small | None:
    match expr:
        case _ if expr.dtype != INDEX or isinstance(expr, Var):
            return known.get(expr)
        case Const(value=int(number)):
            return _fitting(Const(number, _NARROW), number, number)
        case Affine(terms=terms, constant=constant):
            parts = [
                _small(atom if k == 1 else Op("multiply", (atom, Const(k)), INDEX), known)
                for atom, k in (*terms, *[(Const(constant), 1)] * bool(constant))
            ]
            return reduce(lambda a, b: _combined("add", a, b), parts)
        case Op(name="cast", args=(a,)) if a.dtype == BOOL or is_integer(a.dtype):
            is_short = ITEMSIZE[a.dtype] < ITEMSIZE[_NARROW]
            return _Small(build.cast(a, _NARROW), *integer_range(a.dtype)) if is_short else None
        case Op(name="absolute", args=(a,)) if one := _small(a, known):
            return _fitting(Op("absolute", (one.expr,), _NARROW), 0, max(-one.least, one.greatest))
        case Op(name=name, args=(a, b)) if name in _MONOTONE:
            return _combined(name, _small(a, known), _small(b, known))
    return None


def _combined(name: str, a: _Small | None, b: _Small | None) -> _Small | None:
    if a is None or b is None or (name == "floor_divide" and b.least <= 0):
        return None
    corners = itertools.product((a.least, a.greatest), (b.least, b.greatest))
    ends = list(itertools.starmap(_MONOTONE[name], corners))
    return _fitting(Op(name, (a.expr, b.expr), _NARROW), min(ends), max(ends))


def _fitting(expr: Expr, least: int, greatest: int) -> _Small | None:
    low, high = integer_range(_NARROW)
    return _Small(expr, least, greatest) if low <= least and greatest <= high else None
