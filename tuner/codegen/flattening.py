"""Rows that follow each other in memory run as one vector loop, with one remainder in all."""

from __future__ import annotations

from dataclasses import replace

from tuner.transforms import build, walk
from tuner.transforms.expr import ONE, ZERO, Const, Expr, Load, Var
from tuner.transforms.ir import Alloc, Body, For, Let, Overlaps, Store
from tuner.transforms.loops import coefficient, elements, extent
from tuner.transforms.renaming import binders
from tuner.transforms.scope import Scope


def flattened(rows: For, overlaps: Overlaps) -> Body | None:
    """`for i in (a, b): for j in (0, n): S(i, j)` becomes `for j in (0, (b - a) * n): S(a, j)`.

    Its subscripts run past the end of a row, so no analysis may follow. Nothing runs if `a >= b`.
    """
    if not rows.body or not isinstance(row := rows.body[-1], For) or row.kind != "vector":
        return None
    lets, bounds = rows.body[:-1], (rows.lower, rows.upper, row.lower, row.upper)
    if not all(isinstance(let, Let) and not walk.loads(let.value) for let in lets):
        return None
    if walk.loads(*bounds) or isinstance(extent(row), Const) or row.ahead:
        return None
    if rows.var.name in walk.free((*lets, replace(row, body=()))):
        return None
    if not _is_elementwise(rows, row, overlaps):
        return None
    count = build.mul(build.maximum(extent(rows), 0), build.maximum(extent(row), 0))
    body = walk.Substitution({rows.var: rows.lower}).body(row.body)
    return (*lets, replace(row, upper=build.add(row.lower, count), body=body))


def _is_elementwise(rows: For, row: For, overlaps: Overlaps) -> bool:
    """Whether the counters only move all accesses alike, and iterations share nothing written."""
    if not all(isinstance(stmt, Let | Alloc | Store) for stmt in row.body):
        return False
    local, counters = set(binders(row.body)), {rows.var, row.var}
    places = {Load(one.buffer, one.index) for one in elements(row.body) if one.buffer not in local}
    values = (stmt.value for stmt in row.body if isinstance(stmt, Let | Store))
    if any(counters & _outside(value) for value in values):
        return False
    if any(one.index for one in elements(row.body) if one.buffer in local):
        return False
    changed = walk.written(row.body)
    for place in places:
        if walk.loads(*place.index) or walk.variables(*place.index) & local:
            return False
        down, along = _step(place, rows.var), _step(place, row.var)
        if along not in (ZERO, ONE) or down != build.mul(along or ZERO, extent(row)):
            return False
        sharing = Scope(overlaps=overlaps).sharing([place.buffer.name])
        alone = all(other == place for other in places if other.buffer.name in sharing)
        if place.buffer.name in changed and not (alone and along == ONE):
            return False
    return True


def _outside(value: Expr) -> set[Var]:
    """The variables that a value uses other than in subscripts."""
    if isinstance(value, Load):
        return set()
    if isinstance(value, Var):
        return {value}
    return set().union(*map(_outside, walk.operands(value)))


def _step(place: Load, counter: Var) -> Expr | None:
    """How many elements further on the access is in the next iteration."""
    factors = [coefficient(subscript, counter) for subscript in place.index]
    if None in factors:
        return None
    strides = build.strides_of(place.buffer)
    return build.add(
        *(build.mul(s, factor or 0) for s, factor in zip(strides, factors, strict=True))
    )
